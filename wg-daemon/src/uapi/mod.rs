//! The control socket and its protocol, which `wg` speaks.

pub mod client;
pub mod lines;
mod reply;
mod report;
pub mod request;
mod server;
mod socket;

#[cfg(test)]
mod tests;

pub use lines::Lines;
pub use reply::statistics;
pub use server::{Server, serve};
pub use socket::{ControlSocket, DIRECTORY, ensure_unclaimed, socket_path};
pub use wg_engine::uapi::{Hex, Settings, parse_key as hex_key, parse_secret as hex_secret};
