//! The control protocol, which `wg` speaks: its socket, a server, a client, and the
//! one report that passes between them.
//!
//! Keys pass only through buffers that are erased afterwards, and no error quotes a
//! request. Server and client may be of different releases.

mod client;
mod error;
mod events;
pub mod lines;
mod reply;
mod report;
pub mod request;
mod server;
mod socket;
mod user;

#[cfg(test)]
mod tests;

pub use client::{Client, Request};
pub use error::Error;
pub use events::History;
pub use report::{Report, Stranger};
pub use server::{Backend, serve};
pub use socket::{
    ControlSocket, USUAL_DIRECTORY, check_directory, directory, directory_of, ensure_unclaimed,
    interfaces, interfaces_named, is_claimed, socket_path,
};
pub use user::{
    make_user_directory, user_directories, user_directory, user_tunnel_file, user_tunnel_name,
};
pub use wg_engine::PeerReport;
pub use wg_engine::uapi::Settings;
