//! A rig for running real WireGuard daemons against each other.
//!
//! Every host is a network namespace that the rig made, so no packet leaves the
//! machine and the host's own network is never touched. Everything is undone on
//! drop. A step that fails panics with its cause, as an assertion does, and a
//! failing test prints the logs of its daemons. It needs root.
//!
//! The usual start is [`Tunnel::new`]. Other topologies are built from
//! [`Namespace`], [`Link`] and [`Daemon`].

mod capture;
mod daemon;
mod guest;
mod implementation;
mod key;
mod machine;
mod namespace;
mod process;
mod release;
mod threads;
mod traffic;
mod tunnel;
mod user;
mod wait;
pub mod wire;

pub use capture::{Capture, Datagram};
pub use daemon::{Daemon, Launch, PeerState};
pub use guest::{Architecture, Guest};
pub use implementation::{Implementation, cache_directory};
pub use key::{Key, KeyPair};
pub use machine::Machine;
pub use namespace::{Family, Link, Namespace, unique_name};
pub use nix::sys::signal::Signal;
pub use process::Process;
pub use release::Release;
pub use threads::{thread_status, while_paused};
pub use traffic::{exchange_datagrams, transfer};
pub use tunnel::{End, PORT, Tunnel, TunnelBuilder, add_spoke};
pub use user::User;
pub use wait::{PATIENCE, wait_for, wait_until};
