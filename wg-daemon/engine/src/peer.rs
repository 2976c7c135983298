//! A peer, and the guard through which its state changes.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::time::Duration;

use base64ct::{Base64, Encoding};
use parking_lot::{Mutex, MutexGuard};
use wg_glue::{PresharedKey, PublicKey};

use super::allowed_ips::Owner;
use super::diagnosis::Troubles;
use super::handshake::Handshake;
use super::held::Held;
use super::keys::Keys;
use super::timers::Timers;
use super::{Context, Device, DropReason, Endpoint, Instant, Route};

pub struct Peer {
    pub(super) key: PublicKey,
    /// Counts up in order of creation.
    pub(super) serial: u64,
    pub(super) state: Mutex<State>,
    // What the sockets have learnt about the path. They may report it while the
    // state is locked, so it stands outside.
    source_is_stale: AtomicBool,
    refuses_batches: AtomicBool,
    send_errno: AtomicI32,
}

#[derive(Default)]
pub(super) struct State {
    pub name: Box<str>,
    pub preshared_key: Option<Box<PresharedKey>>,
    pub endpoint: Option<Endpoint>,
    pub handshake: Handshake,
    pub keys: Keys,
    pub timers: Timers,
    pub held: Held,
    pub troubles: Troubles,
    /// Unix time.
    pub last_handshake: Option<Duration>,
    pub tx_bytes: u64,
    pub rx_bytes: u64,
    /// The peer's place in the device's schedule: no later than its first timer.
    pub scheduled: Option<Instant>,
    /// Out of the configuration, though a batch in flight may still refer to it.
    retired: bool,
}

impl State {
    pub fn route<'a>(&self, peer: &'a Arc<Peer>, traffic_class: u8) -> Option<Route<'a>> {
        Some(Route {
            endpoint: self.endpoint?,
            traffic_class,
            peer: Some(peer),
        })
    }
}

impl Peer {
    pub(super) fn new(key: PublicKey, serial: u64) -> Self {
        Self {
            key,
            serial,
            state: Mutex::default(),
            source_is_stale: AtomicBool::new(false),
            refuses_batches: AtomicBool::new(false),
            send_errno: AtomicI32::new(0),
        }
    }

    /// The remembered local address no longer works: let the kernel choose.
    pub fn forget_source(&self) {
        self.source_is_stale.store(true, Relaxed);
    }

    /// The path drops UDP GSO batches. Believed until the next handshake or move.
    pub fn refuse_batches(&self) {
        self.refuses_batches.store(true, Relaxed);
    }

    pub fn takes_batches(&self) -> bool {
        !self.refuses_batches.load(Relaxed)
    }

    /// Records how the latest send ended; zero is success.
    pub fn set_send_errno(&self, errno: i32) {
        self.send_errno.store(errno, Relaxed);
    }

    pub(super) fn send_errno(&self) -> i32 {
        self.send_errno.load(Relaxed)
    }

    pub(super) fn try_batches_again(&self) {
        self.refuses_batches.store(false, Relaxed);
    }
}

impl Owner for Arc<Peer> {
    fn serial(&self) -> u64 {
        self.serial
    }
}

/// A peer being worked on. Letting go of it brings the schedule up to date, so
/// no change of a timer can be missed.
pub(super) struct LockedPeer<'a, 'cx> {
    pub device: &'a Device,
    pub peer: &'a Arc<Peer>,
    pub state: MutexGuard<'a, State>,
    pub cx: &'a mut Context<'cx>,
}

impl Device {
    pub(super) fn lock<'a, 'cx>(
        &'a self,
        peer: &'a Arc<Peer>,
        cx: &'a mut Context<'cx>,
    ) -> LockedPeer<'a, 'cx> {
        let mut peer = LockedPeer {
            device: self,
            peer,
            state: peer.state.lock(),
            cx,
        };
        if peer.peer.source_is_stale.load(Relaxed) {
            peer.peer.source_is_stale.store(false, Relaxed);
            peer.forget_source();
        }
        peer
    }
}

impl LockedPeer<'_, '_> {
    pub fn now(&self) -> Instant {
        self.cx.now.instant
    }

    pub fn is_running(&self) -> bool {
        self.device.is_up() && !self.state.retired
    }

    /// Follows the source of an authentic message (whitepaper, section 2.1).
    pub fn roam(&mut self, from: Endpoint) {
        if let Some(old) = self.state.endpoint
            && old.remote != from.remote
            && self.state.troubles.connected
        {
            log::info!("{self} roamed from {} to {}", old.remote, from.remote);
        }
        self.move_to(from);
    }

    pub fn move_to(&mut self, endpoint: Endpoint) {
        let old = self.state.endpoint.replace(endpoint);
        if old.is_some_and(|old| old.remote != endpoint.remote) {
            self.peer.try_batches_again();
        }
        if old.is_none_or(|old| old.remote != endpoint.remote) {
            self.device.moves.add();
        }
    }

    pub fn forget_source(&mut self) {
        if let Some(endpoint) = &mut self.state.endpoint {
            endpoint.local = None;
        }
    }

    /// Leaves the peer as if it had just been configured, but for its counters
    /// and the timestamps that guard against replay.
    pub fn stop(&mut self) {
        self.wipe_keys();
        self.drop_held();
        self.state.timers.stop();
        self.state.troubles = Troubles::default();
        self.device.schedule.set(self.peer, &mut self.state, None);
    }

    pub fn retire(&mut self) {
        self.state.retired = true;
        self.stop();
    }

    pub fn drop_held(&mut self) {
        let held = self.state.held.take(&self.device.held_bytes);
        self.device.count_drops(DropReason::NoKeys, held.len());
    }
}

impl Drop for LockedPeer<'_, '_> {
    fn drop(&mut self) {
        // Traffic mostly pushes timers later. The peer then keeps its place and
        // is woken for nothing once, which is cheaper than moving it each time.
        if let Some(due) = self.state.timers.next_deadline()
            && self.state.scheduled.is_none_or(|scheduled| due < scheduled)
            && self.is_running()
            && self
                .device
                .schedule
                .set(self.peer, &mut self.state, Some(due))
        {
            self.cx.out.wake();
        }
    }
}

impl fmt::Display for LockedPeer<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = Base64::encode_string(self.peer.key.as_bytes());
        write!(f, "peer {key}")?;
        if !self.state.name.is_empty() {
            write!(f, " ({:?})", self.state.name)?;
        }
        Ok(())
    }
}
