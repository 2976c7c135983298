//! The proxy's TCP/IP stack, which stands where a TUN device and the kernel otherwise would.
//!
//! smoltcp supplies the formats and TCP's state machine. It is made for a few sockets with small
//! fixed buffers, so around it are the things that many fast connections need: a table of flows
//! ([`host`]), shared memory ([`memory`]), and quick recovery from loss ([`flight`]).
//!
//! Only [`sockets`] does I/O or reads the clock. No packet can cause a panic, and every queue
//! and table has a bound.

mod congestion;
mod connection;
mod flight;
mod fragments;
mod host;
mod interface;
mod memory;
mod packets;
mod receiving;
mod sending;
#[cfg(any(test, fuzzing))]
pub mod simulation;
mod sockets;
#[cfg(test)]
mod tests;

pub use host::{Host, MAX_CONNECTIONS, MAX_DATAGRAM_LEN};
pub use sockets::{Call, Stack, TcpListener, TcpStream, UdpSocket};
