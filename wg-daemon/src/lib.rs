//! A userspace WireGuard daemon. This crate is the program; its interfaces are
//! the command line and the control socket.

mod cli;
mod config;
mod daemon;
mod diagnosis;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod manager;
mod platform;
mod rootless;
mod uapi;

pub use cli::main;
