//! The commands, the systemd unit and the package, as an operator uses them.

mod diagnosis;
mod dns;
mod endings;
mod faults;
mod health;
mod host;
mod install;
mod key_file;
mod kill_switch;
mod logs;
mod metrics;
mod monitoring;
mod names;
mod package;
mod recipes;
mod reload;
mod run_directory;
mod saving;
mod setup;
mod site;
mod status;
mod streams;
mod systemd;
mod up_down;
mod upgrade;
