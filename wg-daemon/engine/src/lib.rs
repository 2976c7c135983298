//! A WireGuard interface without its I/O: peers, keys, timers and cryptokey routing.
//!
//! Every message is built and checked by code that is generated from a model of the
//! protocol. This crate decides when. It reads no clock, opens no socket, starts no thread
//! and writes no log. The program that embeds it, called the *driver*, does all of that.
//!
//! # Driving a device
//!
//! Each call takes a [`Context`]: the time, a random source and the driver's [`Output`],
//! into whose buffers the device writes its datagrams.
//!
//! | When | Call |
//! |---|---|
//! | At the start | [`Device::configure`], then [`Device::set_up`] |
//! | The host has an IP packet | [`Device::send`] |
//! | A UDP datagram has arrived | [`Device::receive`], and give the host what it returns |
//! | [`Output::wake`] was called, or the deadline has come | [`Device::service`], which returns the next deadline, then [`Device::poll_event`] until it is empty |
//!
//! `examples/tunnel.rs` is a whole driver. A faster one moves many packets at a time, with
//! [`Device::send_frame`], [`Device::receive_batched`] and the [`offload`] module.
//! [`uapi`] reads and writes a configuration as the text that `wg` uses.
//!
//! # What a driver can rely on
//!
//! - Any number of threads may call one device at once.
//! - No datagram and no packet can cause a panic.
//! - Every queue and table has a bound.
//! - A packet of an established session causes no Diffie-Hellman. It causes no allocation
//!   either, unless it starts a timer or the peer has moved.

#![forbid(unsafe_code)]

mod admission;
mod allowed_ips;
mod config;
mod context;
mod counters;
mod device;
mod event;
mod indices;
pub mod limits;
mod packet;
mod peer;
mod problem;
mod rate_limit;
mod receive;
mod report;
mod schedule;
mod send;
mod strangers;
mod time;
pub mod uapi;
mod unroutable;

// These two serve this project's own tests and fuzz targets, and may change at any time.
#[cfg(any(test, feature = "simulation"))]
#[doc(hidden)]
pub mod fuzz;
#[cfg(any(test, feature = "simulation"))]
#[doc(hidden)]
pub mod simulation;

#[cfg(clippy)]
mod banned;
#[cfg(test)]
mod tests;

pub use ipnet::IpNet;
pub use wg_glue::{Entropy, PresharedKey, PrivateKey, PublicKey, cipher_name, force_portable};

pub use config::{Changes, ConfigError, PeerChange, PrefixChange};
pub use context::{Arrival, Context, Endpoint, LocalAddress, Output, Route};
pub use counters::DropReason;
pub use device::Device;
pub use event::{Event, PeerLabel};
pub use peer::Peer;
pub use problem::Problem;
pub use receive::{Packets, ReceiveBatch};
pub use report::PeerReport;
pub use strangers::Stranger;
pub use time::{Instant, Now};

/// For a Linux TUN device with offloads, whose every read and write is a *frame*: a
/// [`Header`](offload::Header), then one packet or many that share their headers.
pub mod offload {
    pub use crate::packet::merge::{MAX_SEGMENTS, Merged};
    pub use crate::packet::segment::{Frame, MAX_FRAME_LEN, PADDING};
    pub use crate::packet::vnet::{HEADER_LEN, Header};
}
