//! A userspace WireGuard daemon. This crate is the program; its interfaces are
//! the command line and the control socket.

mod cli;
mod config;
mod daemon;
mod diagnosis;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod manager;
mod rootless;
mod uapi;

use wg_platform as platform;

pub use cli::main;
