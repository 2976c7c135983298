//! A WireGuard interface without its I/O: peers, keys, timers and routing.
//!
//! Time, randomness and the way out come with each call, in a [`Context`], so
//! devices can run against each other on a virtual clock. Any number of threads
//! may move packets at once; handshakes and timers run in [`Device::service`].
//!
//! Locks are taken in this order: the configuration, one peer, then any one of
//! the smaller tables.

mod admission;
mod allowed_ips;
mod config;
mod context;
mod counters;
mod diagnosis;
mod handshake;
mod held;
mod keys;
pub mod limits;
mod loops;
mod moves;
pub mod packet;
mod peer;
mod rate_limit;
mod receive;
mod report;
mod schedule;
mod send;
mod timers;

#[cfg(any(test, fuzzing, feature = "simulation"))]
pub mod simulation;
#[cfg(test)]
mod tests;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicUsize};

use parking_lot::{Mutex, RwLock};

pub use config::{Changes, PeerChange, PrefixChange};
pub use context::{Context, Endpoint, Instant, LocalAddress, Now, Output, Route};
pub use counters::DropReason;
pub use diagnosis::{Stranger, Trouble};
pub use peer::Peer;
pub use rate_limit::Bucket;
pub use receive::{Arrival, Inbound, Packets};
pub use report::PeerReport;

/// Handshake messages and timers handled by one call of [`Device::service`].
const SERVICE_SLICE: usize = 16;

#[derive(Default)]
pub struct Device {
    config: RwLock<config::Config>,
    indices: keys::Indices,
    schedule: schedule::Schedule,
    admission: Mutex<admission::Admission>,
    held_bytes: held::Budget,
    calendar: Mutex<handshake::Calendar>,
    icmp_rate: Mutex<Bucket>,
    strangers: Mutex<diagnosis::Strangers>,
    counters: counters::Counters,
    pub moves: moves::Moves,
    up: AtomicBool,
    mtu: AtomicUsize,
    listen_port: AtomicU16,
}

impl Device {
    /// A device without a key or peers, its link down.
    pub fn new() -> Self {
        let device = Self::default();
        device.set_mtu(limits::DEFAULT_MTU);
        device
    }

    /// Does a bounded slice of the work that is kept off the data path.
    /// Returns when to call again, unless [`Output::wake`] asks sooner.
    pub fn service(&self, cx: &mut Context) -> Option<Instant> {
        let more_messages = (0..SERVICE_SLICE).all(|_| self.serve_handshake_queue(cx));
        for _ in 0..SERVICE_SLICE {
            let Some(peer) = self.schedule.pop_due(cx.now.instant) else {
                break;
            };
            let config = self.config.read();
            self.lock(&peer, cx).run_timers(config.identity.as_ref());
        }
        if more_messages {
            Some(cx.now.instant)
        } else {
            self.schedule.next_deadline()
        }
    }

    /// Follows the link. Going down wipes keys and stops timers; configuration
    /// and counters stay.
    pub fn set_up(&self, up: bool, cx: &mut Context) {
        // Exclusive, so that no handshake finishes behind the wipe.
        let config = self.config.write();
        if self.up.swap(up, Relaxed) == up {
            return;
        }
        for peer in config.peers.values() {
            let mut peer = self.lock(peer, cx);
            if up { peer.start() } else { peer.stop() }
        }
    }

    pub fn is_up(&self) -> bool {
        self.up.load(Relaxed)
    }

    pub fn set_mtu(&self, mtu: usize) {
        self.mtu.store(mtu, Relaxed);
    }

    /// The port that datagrams leave from, by which the device knows its own
    /// should they be routed back into it.
    pub fn set_listen_port(&self, port: u16) {
        self.listen_port.store(port, Relaxed);
    }

    pub fn count_drops(&self, reason: DropReason, packets: usize) {
        self.counters.add_drops(reason, packets);
    }
}
