//! The daemon as its users meet it: real peers, real traffic, stock tools.

mod allocations;
mod example;
mod fallbacks;
mod go_package;
mod hostile;
mod interoperation;
mod lifecycle;
mod peers;
mod wg_quick;
