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
pub use reply::{Hex, statistics};
pub use request::{Settings, hex_key, secret as hex_secret};
pub use server::{Server, serve};
pub use socket::{ControlSocket, DIRECTORY, ensure_unclaimed, socket_path};
