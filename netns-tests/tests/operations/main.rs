//! The commands, the systemd unit and the package, as an operator uses them.

mod dns;
mod install;
mod logs;
mod metrics;
mod names;
mod reload;
mod site;
mod status;
mod systemd;
mod up_down;
mod upgrade;
