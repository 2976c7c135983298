//! One peer's state, and the guard through which it changes.
//!
//! The state is private to this module and its children, and changes only through a
//! [`LockedPeer`]. Whenever no guard exists, all of this holds:
//!
//! 1. **Indices.** The device's table maps an index to the peer exactly while the peer's
//!    initiation or one of its three sets of keys has that index.
//! 2. **Schedule.** If the peer is running and has a timer, it is in the device's schedule no
//!    later than that timer, or [`Device::service`] has just taken it out to run its timers.
//!    Dropping the guard sees to this, so other code sets timers freely.
//! 3. **Held packets** are charged to the device's budget. They leave in order, before any
//!    newer packet, or are counted as dropped.
//! 4. **Keys.** A peer that is removed, or whose device is down, has no keys, no initiation
//!    and no held packets. Nothing is sent under keys that have expired, or that were derived
//!    from an earlier private key.
//! 5. **The endpoint** changes only by configuration, or to the source of an authentic
//!    message that is no replay.
//! 6. **Timestamps** of the initiations that we send, and of those that we accept, only rise
//!    for as long as the peer is configured.
//!
//! The guard's methods are grouped by the whitepaper's three topics: [`handshake`],
//! [`transport`] and [`timers`]. This file has those for configuration and the endpoint.

mod diagnosis;
mod handshake;
mod held;
mod keys;
mod timers;
mod transport;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32};
use std::time::Duration;

use ipnet::IpNet;
use parking_lot::{Mutex, MutexGuard};
use wg_glue::{PresharedKey, PublicKey};

use crate::allowed_ips::Owner;
use crate::limits::{KEEPALIVE_TIMEOUT, REKEY_TIMEOUT};
use crate::{
    Context, Device, DropReason, Endpoint, Event, Instant, PeerChange, PeerLabel, PeerReport,
    Problem, Route,
};
use diagnosis::News;

pub(crate) use diagnosis::Direction;
pub(crate) use held::HeldBudget;
pub(crate) use transport::{Message, seal};

/// A peer, as the driver meets it in a [`Route`]. The driver may keep it, to say later how
/// sending went. None of its methods takes a lock.
pub struct Peer {
    public_key: PublicKey,
    /// Counts up in order of creation.
    serial: u64,
    state: Mutex<State>,
    // The driver may write these three while the state is locked, so they stand outside it.
    local_address_is_stale: AtomicBool,
    send_error: AtomicI32,
    path_notes: AtomicU32,
}

#[derive(Default)]
struct State {
    name: Arc<str>,
    name_is_private: bool,
    preshared_key: Option<Box<PresharedKey>>,
    endpoint: Option<Endpoint>,
    handshake: handshake::Handshake,
    keys: keys::Keys,
    timers: timers::Timers,
    held: held::Held,
    diagnosis: diagnosis::Diagnosis,
    /// Unix time.
    last_handshake: Option<Duration>,
    tx_bytes: u64,
    rx_bytes: u64,
    /// The peer's place in the device's schedule.
    scheduled: Option<Instant>,
    /// It has left the configuration, though a batch in flight may still refer to it.
    removed: bool,
}

impl Peer {
    /// The peer's key.
    pub fn public_key(&self) -> PublicKey {
        self.public_key
    }

    /// Says that [`Endpoint::local`] no longer works. Routes then leave it out until the
    /// peer is next heard from.
    pub fn forget_local_address(&self) {
        self.local_address_is_stale.store(true, Relaxed);
    }

    /// Records the system's error number for the latest datagram, or zero if it was sent.
    /// Reports show it as [`Problem::SendFailed`].
    pub fn set_send_error(&self, errno: i32) {
        self.send_error.store(errno, Relaxed);
    }

    /// A word in which the driver keeps what it has learnt about the path to this peer. The
    /// device never reads it, and zeroes it when the peer moves or completes a handshake.
    pub fn path_notes(&self) -> &AtomicU32 {
        &self.path_notes
    }

    pub(crate) fn new(public_key: PublicKey, serial: u64) -> Self {
        Self {
            public_key,
            serial,
            state: Mutex::default(),
            local_address_is_stale: false.into(),
            send_error: 0.into(),
            path_notes: 0.into(),
        }
    }

    pub(crate) fn endpoint(&self) -> Option<Endpoint> {
        self.state.lock().endpoint
    }

    pub(crate) fn report(&self, allowed_ips: Vec<IpNet>, now: Instant) -> PeerReport {
        let state = self.state.lock();
        let errno = self.send_error.load(Relaxed);
        let send_failed = (errno != 0).then_some((Problem::SendFailed(errno), now));
        let inferred = state.diagnosis.problems(state.rx_bytes, now);
        // A loop that lasts is met again at each attempt, until the peer counts as silent.
        let is_working = !state.timers.silent && state.keys.for_sending(now).is_some();
        let is_over = |&(problem, when): &(Problem, Instant)| {
            problem == Problem::RoutingLoop
                && is_working
                && now > when + KEEPALIVE_TIMEOUT + REKEY_TIMEOUT
        };
        let problems = send_failed
            .into_iter()
            .chain(inferred.filter(|it| !is_over(it)));
        PeerReport {
            public_key: self.public_key,
            name: (*state.name).into(),
            name_is_private: state.name_is_private,
            preshared_key: state.preshared_key.clone(),
            endpoint: state.endpoint.map(|endpoint| endpoint.remote),
            last_handshake: state.last_handshake,
            tx_bytes: state.tx_bytes,
            rx_bytes: state.rx_bytes,
            keepalive_seconds: state.timers.persistent_seconds,
            allowed_ips,
            problems: problems.map(|(what, when)| (what, now - when)).collect(),
        }
    }

    /// Lets a test seal what an honest sender would not.
    #[cfg(any(test, feature = "simulation"))]
    pub(crate) fn session(&self, now: Instant) -> Option<Arc<wg_glue::Session>> {
        let state = self.state.lock();
        Some(Arc::clone(&state.keys.for_sending(now)?.session))
    }
}

impl Owner for Arc<Peer> {
    fn serial(&self) -> u64 {
        self.serial
    }
}

/// A peer whose lock is held, with all that a change to it may need.
pub(crate) struct LockedPeer<'a, 'cx> {
    device: &'a Device,
    peer: &'a Arc<Peer>,
    state: MutexGuard<'a, State>,
    cx: &'a mut Context<'cx>,
}

impl Device {
    #[inline]
    pub(crate) fn lock<'a, 'cx>(
        &'a self,
        peer: &'a Arc<Peer>,
        cx: &'a mut Context<'cx>,
    ) -> LockedPeer<'a, 'cx> {
        let mut locked = LockedPeer {
            device: self,
            peer,
            state: peer.state.lock(),
            cx,
        };
        if peer.local_address_is_stale.load(Relaxed) {
            peer.local_address_is_stale.store(false, Relaxed);
            locked.forget_local_address();
        }
        locked
    }
}

impl<'a> LockedPeer<'a, '_> {
    pub fn is_running(&self) -> bool {
        self.device.is_up() && !self.state.removed
    }

    pub fn endpoint(&self) -> Option<Endpoint> {
        self.state.endpoint
    }

    pub fn note(&mut self, problem: Problem) {
        let now = self.now();
        self.state.diagnosis.note(problem, now);
    }

    /// Whether the diagnosis wants to [`observe`](Self::observe) the packets that go this
    /// way now. While the traffic is answered, it wants only a sample now and then.
    #[inline]
    pub fn wants_to_observe(&self, direction: Direction) -> bool {
        self.seeks_requests(direction) || self.state.diagnosis.wants_sample(direction, self.now())
    }

    #[inline]
    fn seeks_requests(&self, direction: Direction) -> bool {
        self.state.diagnosis.has_waiting_requests
            || self.state.timers.is_one_way(direction, self.now())
    }

    #[inline]
    pub fn observe(&mut self, direction: Direction, packet: &[u8]) {
        let (rx_bytes, now) = (self.state.rx_bytes, self.now());
        if !self
            .state
            .diagnosis
            .can_learn_from((direction, packet), now)
        {
            return;
        }
        self.state.diagnosis.sample((direction, packet), now);
        if !self.seeks_requests(direction) {
            return;
        }
        self.state
            .diagnosis
            .observe((direction, packet), rx_bytes, now);
    }

    /// Applies all of `change` but the allowed IPs, which are in the device's table.
    pub fn change(&mut self, change: PeerChange) {
        if let Some(name) = change.name {
            self.state.name = name.into();
            self.state.name_is_private = change.name_is_private;
        }
        if let Some(key) = change.preshared_key
            && key != self.state.preshared_key
        {
            self.state.preshared_key = key;
            self.state.handshake.remote = None;
        }
        if let Some(remote) = change.endpoint
            && self.state.endpoint.map(|endpoint| endpoint.remote) != Some(remote)
        {
            self.move_to(remote.into());
            self.retry_now();
        }
        if let Some(seconds) = change.keepalive_seconds {
            self.set_persistent_keepalive(seconds);
        }
        if change.handshake && self.is_running() {
            let now = self.now();
            self.state.timers.keys_wanted(now);
            // The host may have changed networks, and the handshake may have to wait for the
            // rekey timeout. If there are keys, a keepalive shows the peer our address at once.
            self.forget_local_address();
            self.send_keepalive();
        }
    }

    /// Leaves the peer as if it had just been configured, but for its counters
    /// and the timestamps that guard against replay.
    pub fn stop(&mut self) {
        self.erase_keys();
        self.drop_held();
        self.state.timers.stop();
        self.state.diagnosis = diagnosis::Diagnosis::default();
        self.reschedule(None);
    }

    /// Stops the peer for good.
    pub fn remove(&mut self) {
        self.state.removed = true;
        self.device
            .timestamp_floor
            .raise(self.state.handshake.sent_timestamp);
        self.stop();
    }

    fn route(&self, traffic_class: u8) -> Option<Route<'a>> {
        Some(Route::to_peer(
            self.peer,
            self.state.endpoint?,
            traffic_class,
        ))
    }

    fn now(&self) -> Instant {
        self.cx.now.instant
    }

    pub fn report(&mut self, event: impl FnOnce(PeerLabel) -> Event) {
        let label = PeerLabel {
            public_key: self.peer.public_key,
            name: Arc::clone(&self.state.name),
        };
        self.device.events.push(event(label), self.cx.out);
    }

    /// Follows the source of an authentic message, which belongs to the keys with this
    /// index (whitepaper, section 2.1).
    #[cold]
    fn roam(&mut self, from: Endpoint, index: u32) {
        if let Some(old) = self.state.endpoint
            && old.remote != from.remote
        {
            let (old, new, now) = (old.remote, from.remote, self.now());
            match self.state.diagnosis.moved((old, new), index, now) {
                News::Roamed if self.state.diagnosis.connected => {
                    self.report(|peer| Event::Roamed(peer, old, new));
                }
                News::KeyInUseTwice => self.report(|peer| Event::KeyInUseTwice(peer, old, new)),
                News::Roamed | News::None => {}
            }
        }
        self.move_to(from);
    }

    fn move_to(&mut self, endpoint: Endpoint) {
        let old = self.state.endpoint.replace(endpoint);
        if old.is_none_or(|old| old.remote != endpoint.remote) {
            self.peer.path_notes.store(0, Relaxed);
            self.device
                .events
                .push(Event::EndpointsChanged, self.cx.out);
        }
    }

    fn forget_local_address(&mut self) {
        if let Some(endpoint) = &mut self.state.endpoint {
            endpoint.local = None;
        }
    }

    fn went_quiet(&mut self) {
        if std::mem::take(&mut self.state.diagnosis.connected) {
            self.report(Event::WentQuiet);
        }
    }

    /// Erases everything that was derived from the configured keys.
    fn erase_keys(&mut self) {
        self.abandon_initiation();
        self.state.handshake.remote = None;
        self.state.keys.erase(&self.device.indices);
    }

    fn drop_held(&mut self) {
        let held = self.state.held.take(&self.device.held_budget);
        self.device.count_drops(DropReason::NoKeys, held.len());
    }

    /// Returns whether the peer is now the first in the schedule.
    #[inline(never)]
    fn reschedule(&mut self, due: Option<Instant>) -> bool {
        let place = &mut self.state.scheduled;
        self.device.schedule.set(self.peer, place, due)
    }
}

impl Drop for LockedPeer<'_, '_> {
    #[inline]
    fn drop(&mut self) {
        // Traffic mostly pushes timers later. The peer then keeps its place and
        // is woken for nothing once, which is cheaper than moving it each time.
        if let Some(due) = self.state.timers.next_deadline()
            && self.state.scheduled.is_none_or(|scheduled| due < scheduled)
            && self.is_running()
            && self.reschedule(Some(due))
        {
            self.cx.out.wake();
        }
    }
}
