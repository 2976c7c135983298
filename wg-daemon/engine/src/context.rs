//! What the driver lends the device in place of a clock, a random source and a network.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use wg_glue::Entropy;

use crate::{Now, Peer};

/// All that a call may use of the outside world. One context may serve a batch of calls.
pub struct Context<'a> {
    pub(crate) now: Now,
    pub(crate) rng: &'a mut dyn Entropy,
    pub(crate) out: &'a mut dyn Output,
}

impl<'a> Context<'a> {
    /// Keys are drawn from `rng`, so it must be a cryptographic source, such as the kernel's.
    pub fn new(now: Now, rng: &'a mut dyn Entropy, out: &'a mut dyn Output) -> Self {
        Self { now, rng, out }
    }

    pub(crate) fn random_u32(&mut self) -> u32 {
        let mut bytes = [0; 4];
        self.rng.fill(&mut bytes);
        u32::from_le_bytes(bytes)
    }
}

/// The device's way out, which the driver implements.
///
/// The device may hold its locks while it calls these methods. They must not call the
/// device, except for [`Device::count_drops`](crate::Device::count_drops).
pub trait Output {
    /// Returns room for a datagram of exactly `len` bytes, all of which the device fills.
    /// The driver sends it along `route` at any time after the device's next call here, or
    /// after the device has returned. Datagrams should leave in the order of these calls.
    /// The device may panic if the room has another length.
    fn datagram(&mut self, route: &Route, len: usize) -> &mut [u8];

    /// Asks for [`Device::service`](crate::Device::service) to be called soon.
    fn wake(&mut self);

    /// Whether so many datagrams for `remote` still wait to leave that more would be lost. The
    /// device then drops packets for it, before it has paid for encrypting them. Handshake
    /// messages and keepalives are always sent.
    fn is_backlogged(&mut self, _remote: SocketAddr) -> bool {
        false
    }

    /// Gives the host an ICMP error about a packet that no peer can take. By default it is
    /// dropped, and the packet's sender waits for a timeout instead.
    fn inject(&mut self, _packet: &[u8]) {}

    /// A driver with several threads sends its pending datagrams now. They waited for a
    /// handshake, and newer ones from another thread would otherwise overtake them.
    fn flush(&mut self) {}

    /// An authentic handshake message came along `path`, and its answer is about to be made.
    /// `is_idle` says that it is from the device's only peer, which has no packets in flight,
    /// so the driver can change how it sends without reordering any.
    fn path_confirmed(&mut self, _path: Endpoint, _is_idle: bool) {}
}

/// Collects each datagram with its destination, at the cost of an allocation. Call
/// [`service`](crate::Device::service) after each call to the device, and then send what it holds.
/// It keeps no local address, traffic class or ICMP error.
impl Output for Vec<(SocketAddr, Vec<u8>)> {
    fn datagram(&mut self, route: &Route, len: usize) -> &mut [u8] {
        &mut self.push_mut((route.endpoint.remote, vec![0; len])).1
    }

    fn wake(&mut self) {}
}

/// The two ends of a path outside the tunnel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Endpoint {
    /// The other end's address.
    pub remote: SocketAddr,
    /// The address that the other end last wrote to. On a host with several, answers must
    /// come from it. A driver that cannot tell leaves it out.
    pub local: Option<LocalAddress>,
}

impl From<SocketAddr> for Endpoint {
    fn from(remote: SocketAddr) -> Self {
        Self {
            remote,
            local: None,
        }
    }
}

/// Where a datagram reached this host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LocalAddress {
    /// The datagram's destination.
    pub ip: IpAddr,
    /// The index of the network interface that it came in by.
    pub interface: u32,
}

/// How a datagram came.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Arrival {
    /// The path that it took.
    pub from: Endpoint,
    /// The DSCP and ECN bits of its IP header.
    pub traffic_class: u8,
}

impl Arrival {
    /// A driver that cannot read the traffic class gives zero. A socket for both families reports
    /// IPv4 addresses as mapped ones. Undo that with [`IpAddr::to_canonical`], or a peer seems to
    /// roam from its configured endpoint.
    pub fn new(from: impl Into<Endpoint>, traffic_class: u8) -> Self {
        Self {
            from: from.into(),
            traffic_class,
        }
    }
}

/// Where and how a datagram is to travel.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Route<'a> {
    /// The path to take.
    pub endpoint: Endpoint,
    /// The DSCP and ECN bits for its IP header.
    pub traffic_class: u8,
    /// The peer that it is for. A cookie reply has none.
    pub peer: Option<&'a Arc<Peer>>,
}

impl<'a> Route<'a> {
    pub(crate) fn to_peer(peer: &'a Arc<Peer>, endpoint: Endpoint, traffic_class: u8) -> Self {
        Self {
            endpoint,
            traffic_class,
            peer: Some(peer),
        }
    }
}
