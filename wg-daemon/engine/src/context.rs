//! What the device is given in place of a clock, a random source and sockets.

use std::net::{IpAddr, SocketAddr};
use std::ops::{Add, Sub};
use std::sync::Arc;
use std::time::Duration;

use wg_glue::Entropy;

use super::Peer;

pub struct Context<'a> {
    pub now: Now,
    pub rng: &'a mut dyn Entropy,
    pub out: &'a mut dyn Output,
}

impl Context<'_> {
    pub(super) fn random_u32(&mut self) -> u32 {
        let mut bytes = [0; 4];
        self.rng.fill(&mut bytes);
        u32::from_le_bytes(bytes)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub instant: Instant,
    /// The calendar, which may jump either way.
    pub unix: Duration,
}

/// Nanoseconds on a clock that never goes back and keeps running during suspend.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant(u64);

impl Instant {
    pub fn from_boot(elapsed: Duration) -> Self {
        Self::default() + elapsed
    }

    pub fn since_boot(self) -> Duration {
        Duration::from_nanos(self.0)
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_nanos() as u64))
    }
}

/// Saturates, since one thread's "now" may be behind what another has recorded.
impl Sub for Instant {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

/// The two ends of a path outside the tunnel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub remote: SocketAddr,
    /// Where the remote end last wrote to, which is where answers must come from.
    pub local: Option<LocalAddress>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LocalAddress {
    pub ip: IpAddr,
    /// The index of the interface that the datagram came in by.
    pub interface: u32,
}

/// Where and how a datagram travels.
#[derive(Clone, Copy)]
pub struct Route<'a> {
    pub endpoint: Endpoint,
    pub traffic_class: u8,
    /// Whom to tell how sending went. A cookie reply has nobody.
    pub peer: Option<&'a Arc<Peer>>,
}

/// The device's way out. The device may hold locks while it calls these, except
/// where [`super::Device::send`] says otherwise.
pub trait Output {
    /// Room for a datagram of `len` bytes, all of which the caller fills.
    fn datagram(&mut self, route: &Route, len: usize) -> &mut [u8];

    /// Sends what is pending, ahead of anything that another thread makes later.
    fn flush(&mut self);

    /// Hands the host an IP packet that the device made up.
    fn inject(&mut self, packet: &[u8]);

    /// An authentic handshake message came along `path`. With `may_dedicate`, it is from the
    /// device's only peer, which has nothing in flight that a change of socket could reorder.
    fn confirm_path(&mut self, path: Endpoint, may_dedicate: bool);

    /// Asks for [`super::Device::service`] to be called.
    fn wake(&mut self);
}
