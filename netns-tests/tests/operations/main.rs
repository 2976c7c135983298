//! The commands, the systemd unit and the package, as an operator uses them.

mod diagnosis;
mod dns;
mod endings;
mod faults;
mod host;
mod install;
mod kill_switch;
mod logs;
mod metrics;
mod names;
mod reload;
mod run_directory;
mod saving;
mod setup;
mod site;
mod status;
mod systemd;
mod up_down;
mod upgrade;
