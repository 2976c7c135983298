//! What the packet process is told by whoever starts it.

use std::net::SocketAddr;
use std::os::fd::RawFd;

use crate::platform::log;

#[derive(Clone)]
pub struct Settings {
    pub foreground: bool,
    pub log: log::Settings,
    pub workers: usize,
    /// The TUN device has several queues, over which the kernel spreads the flows.
    pub multi_queue: bool,
    pub tun_offload: bool,
    pub tun_merge: bool,
    pub udp_offload: bool,
    /// An only peer gets a connected socket.
    pub connected_udp: bool,
    /// The cipher uses no vector instructions.
    pub portable_cipher: bool,
    /// Where to serve metrics.
    pub metrics: Option<SocketAddr>,
}

/// What the caller has left open for the process. A negative number stands for none.
#[derive(Default)]
pub struct Descriptors {
    /// The queues of a TUN device.
    pub tun: Vec<RawFd>,
    /// A control socket, listening or connected.
    pub uapi: Option<RawFd>,
    /// A pipe to the manager, which waits to hear that the control socket listens.
    pub ready: Option<RawFd>,
    /// A socket to the manager, which then decides when the process stops. A signal is
    /// passed on to it as one byte, and closing it stops the process.
    pub manager: Option<RawFd>,
    /// The queues are those of `run` or `proxy`, whose link is always up and has this MTU.
    pub fixed_mtu: Option<usize>,
}
