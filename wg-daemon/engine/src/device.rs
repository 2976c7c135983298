//! The device: the tables that all peers share, and the work that is kept off the data path.
//!
//! Locks are taken in one order: the control lock, the configuration, one peer, then any one of
//! the smaller tables. No call holds two peers at once, and none waits for anything but these
//! locks. Packets never take the control lock, and the others are held only briefly.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicUsize};

use parking_lot::{Mutex, RwLock};

use crate::admission::Admission;
use crate::config::Config;
use crate::counters::Counters;
use crate::event::Events;
use crate::indices::Indices;
use crate::limits::DEFAULT_MTU;
use crate::peer::HeldBudget;
use crate::rate_limit::Bucket;
use crate::schedule::Schedule;
use crate::strangers::Strangers;
use crate::time::TimestampFloor;
use crate::unroutable::Unroutable;
use crate::{Context, DropReason, Event, Instant, PublicKey};

/// Handshake messages and timers handled by one call of [`Device::service`].
const SERVICE_SLICE: usize = 16;

/// One WireGuard interface: a private key and any number of peers.
pub struct Device {
    /// Exclusive for the whole of a change, and shared by whatever makes handshakes or runs
    /// timers. Those therefore never see a change half done.
    pub(crate) control: RwLock<()>,
    pub(crate) config: RwLock<Config>,
    pub(crate) indices: Indices,
    pub(crate) schedule: Schedule,
    pub(crate) admission: Mutex<Admission>,
    pub(crate) held_budget: HeldBudget,
    pub(crate) timestamp_floor: TimestampFloor,
    pub(crate) unroutable: Mutex<Unroutable>,
    pub(crate) icmp_rate: Mutex<Bucket>,
    pub(crate) strangers: Mutex<Strangers>,
    pub(crate) events: Events,
    pub(crate) counters: Counters,
    pub(crate) mtu: AtomicUsize,
    pub(crate) listen_port: AtomicU16,
    up: AtomicBool,
}

impl Default for Device {
    fn default() -> Self {
        Self::new()
    }
}

impl Device {
    /// A device that is down, and has no key and no peers.
    pub fn new() -> Self {
        Self {
            control: RwLock::default(),
            config: RwLock::default(),
            indices: Indices::default(),
            schedule: Schedule::default(),
            admission: Mutex::default(),
            held_budget: HeldBudget::default(),
            timestamp_floor: TimestampFloor::default(),
            unroutable: Mutex::default(),
            icmp_rate: Mutex::default(),
            strangers: Mutex::default(),
            events: Events::default(),
            counters: Counters::default(),
            mtu: DEFAULT_MTU.into(),
            listen_port: 0.into(),
            up: false.into(),
        }
    }

    /// Handles a bounded number of handshake messages and timers. Their Diffie-Hellmans take
    /// long beside a packet, so a busy driver gives this call a thread of its own. It also waits
    /// for a [`configure`](Self::configure) on another thread, which packets do not.
    ///
    /// Returns when to call again, unless [`Output::wake`](crate::Output::wake) asks sooner.
    /// That is now if work is left, and `None` if no timer runs.
    pub fn service(&self, cx: &mut Context) -> Option<Instant> {
        let _control = self.control.read();
        self.events.expect_poll();
        let more_messages = (0..SERVICE_SLICE).all(|_| self.serve_handshake_queues(cx));
        // No more handshakes are begun while the answers to earlier ones wait.
        if more_messages && self.has_expected_responses() {
            return Some(cx.now.instant);
        }
        for _ in 0..SERVICE_SLICE {
            let Some(peer) = self.schedule.pop_due(cx.now.instant) else {
                break;
            };
            let config = self.config.read();
            self.lock(&peer, cx).run_timers(config.identity.as_deref());
        }
        if more_messages {
            Some(cx.now.instant)
        } else {
            self.schedule.next_deadline()
        }
    }

    /// Takes the oldest event. Call it until it returns `None` after each
    /// [`service`](Self::service). A driver with no use for events need never call it.
    pub fn poll_event(&self) -> Option<Event> {
        self.events.pop()
    }

    /// Sends a peer a keepalive or, if there are no keys, starts a handshake that ends in one.
    /// Does nothing if the device is down or has no such peer.
    pub fn send_keepalive(&self, peer: &PublicKey, cx: &mut Context) {
        let config = self.config.read();
        if let Some(peer) = config.peers.get(peer).filter(|_| self.is_up()) {
            self.lock(peer, cx).send_keepalive();
        }
    }

    /// Sends a peer a handshake initiation now, even if it was sent one a moment ago. Does
    /// nothing if the device is down or has no such peer.
    ///
    /// A device starts its handshakes by itself, and [`PeerChange::handshake`] asks for one
    /// at the protocol's pace. This is for a driver that must skip that wait.
    ///
    /// [`PeerChange::handshake`]: crate::PeerChange::handshake
    pub fn initiate(&self, peer: &PublicKey, cx: &mut Context) {
        let (_control, config) = (self.control.read(), self.config.read());
        if let Some(peer) = config.peers.get(peer).filter(|_| self.is_up()) {
            self.lock(peer, cx).initiate_now(config.identity.as_deref());
        }
    }

    /// Starts or stops the device. Stopping erases all session keys and ends all timers.
    /// The configuration and the counters stay.
    pub fn set_up(&self, up: bool, cx: &mut Context) {
        // The lock is exclusive, so that no handshake finishes after the keys are erased.
        let (_control, config) = (self.control.write(), self.config.read());
        if self.up.swap(up, Relaxed) == up {
            return;
        }
        for peer in config.peers.values() {
            let mut peer = self.lock(peer, cx);
            if up { peer.start() } else { peer.stop() }
        }
    }

    /// Whether the device has been started.
    pub fn is_up(&self) -> bool {
        self.up.load(Relaxed)
    }

    /// Sets the length that padding never takes a packet past. Longer packets are still sent.
    pub fn set_mtu(&self, mtu: usize) {
        self.mtu.store(mtu, Relaxed);
    }

    /// Tells the device the port that its datagrams leave from. It then recognises and drops
    /// any that the host routes back into the tunnel.
    pub fn set_listen_port(&self, port: u16) {
        self.listen_port.store(port, Relaxed);
    }

    /// Makes the low 24 bits of `prefix` the high 24 bits of every new receiver index, so that
    /// several devices can share a socket. That leaves 256 indices, and a peer needs up to
    /// four, so it suits a device with few peers. A handshake that finds none free fails.
    pub fn set_index_prefix(&self, prefix: u32) {
        *self.indices.prefix.lock() = Some(prefix);
    }

    /// Adds packets that the driver has lost to the device's own counts.
    pub fn count_drops(&self, reason: DropReason, packets: usize) {
        self.counters.add_drops(reason, packets);
    }
}
