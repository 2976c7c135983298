//! What somebody who comes from another WireGuard relies on, and the conditions
//! under which those are known to fail.

mod addresses;
mod clients;
mod common;
mod configuration;
mod connected;
mod control;
mod faults;
mod launch;
mod link;
mod load;
mod logs;
mod marks;
mod offloads;
mod overload;
mod privileges;
mod routing;
mod traffic;
