//! The timer state machine (whitepaper, section 6).
//!
//! The rest of the peer says what has happened, and this file alone decides what follows
//! from it and when. A timer that is `None` is not running.

use std::time::Duration;

use wg_glue::Identity;

use super::{Direction, LockedPeer};
use crate::Instant;
use crate::limits::{
    KEEPALIVE_TIMEOUT, MAX_INITIATIONS, MAX_JITTER_MS, REKEY_TIMEOUT, WIPE_AFTER_TIME,
};

#[derive(Default)]
pub(super) struct Timers {
    /// Send an initiation, the first or a further one.
    initiate: Option<Instant>,
    /// Data came in and nothing has gone out since: send a keepalive (section 6.5).
    keepalive: Option<Instant>,
    /// Data went out and nothing has come in since: start a handshake (section 6.5).
    unanswered: Option<Instant>,
    /// Send a keepalive, to hold a path through NAT open.
    persistent: Option<Instant>,
    /// No handshake has succeeded for long: erase all keys (section 6.3).
    wipe: Option<Instant>,
    /// When we last sent an initiation or a response.
    handshake_sent: Option<Instant>,
    /// Initiations since somebody last asked for keys.
    attempts: u8,
    /// Drawn with each handshake message, so that the data path needs no randomness.
    jitter_ms: u16,
    pub persistent_seconds: u16,
    /// `unanswered` has run out, and still nothing has come in.
    pub silent: bool,
}

impl Timers {
    /// Every packet asks, so this takes no branch for each timer.
    #[inline]
    pub fn next_deadline(&self) -> Option<Instant> {
        let due = |timer: Option<Instant>| timer.unwrap_or(Instant::NEVER);
        let next = due(self.initiate)
            .min(due(self.keepalive))
            .min(due(self.unanswered))
            .min(due(self.persistent))
            .min(due(self.wipe));
        (next != Instant::NEVER).then_some(next)
    }

    pub fn jitter(&self) -> Duration {
        Duration::from_millis(self.jitter_ms.into())
    }

    pub fn stop(&mut self) {
        *self = Self {
            persistent_seconds: self.persistent_seconds,
            ..Self::default()
        };
    }

    pub fn data_sent(&mut self, now: Instant) {
        let due = now + KEEPALIVE_TIMEOUT + REKEY_TIMEOUT + self.jitter();
        self.unanswered.get_or_insert(due);
    }

    /// Whether data has gone this way for a while, and nothing has gone the other.
    #[inline]
    pub fn is_one_way(&self, direction: Direction, now: Instant) -> bool {
        const A_WHILE: Duration = Duration::from_millis(150);
        let (timer, length) = match direction {
            Direction::Sent => (
                self.unanswered,
                KEEPALIVE_TIMEOUT + REKEY_TIMEOUT + self.jitter(),
            ),
            Direction::Received => (self.keepalive, KEEPALIVE_TIMEOUT),
        };
        timer.is_some_and(|due| due + A_WHILE <= now + length)
    }

    pub fn data_received(&mut self, now: Instant) {
        self.keepalive.get_or_insert(now + KEEPALIVE_TIMEOUT);
    }

    /// Any message but a cookie reply, which proves nothing about its sender.
    pub fn message_sent(&mut self, now: Instant) {
        self.keepalive = None;
        self.postpone_persistent(now);
    }

    pub fn message_received(&mut self, now: Instant) {
        self.unanswered = None;
        self.silent = false;
        self.postpone_persistent(now);
    }

    pub fn keys_derived(&mut self, now: Instant) {
        self.wipe = Some(now + WIPE_AFTER_TIME);
    }

    pub fn handshake_completed(&mut self) {
        self.initiate = None;
        self.attempts = 0;
    }

    /// Asks for a handshake, no sooner than the rekey timeout after the last (section 6.1).
    pub fn keys_wanted(&mut self, now: Instant) {
        self.attempts = 0;
        let earliest = self
            .handshake_sent
            .map_or(now, |sent| sent + REKEY_TIMEOUT + self.jitter());
        self.initiate.get_or_insert(earliest.max(now));
    }

    fn postpone_persistent(&mut self, now: Instant) {
        let interval = Duration::from_secs(self.persistent_seconds.into());
        self.persistent = (!interval.is_zero()).then(|| now + interval);
    }
}

impl LockedPeer<'_, '_> {
    /// The device has come up, so a persistent keepalive is due at once.
    pub fn start(&mut self) {
        if self.state.timers.persistent_seconds != 0 {
            self.state.timers.persistent = Some(self.now());
        }
    }

    pub(super) fn set_persistent_keepalive(&mut self, seconds: u16) {
        let now = self.now();
        let timers = &mut self.state.timers;
        match std::mem::replace(&mut timers.persistent_seconds, seconds) {
            old if old == seconds => {}
            0 => self.start(),
            _ => timers.postpone_persistent(now),
        }
    }

    /// Skips the wait between initiations, because the endpoint or our key has changed.
    pub(super) fn retry_now(&mut self) {
        let now = self.now();
        let timers = &mut self.state.timers;
        timers.handshake_sent = None;
        timers.initiate = timers.initiate.map(|_| now);
        self.start();
    }

    pub(super) fn handshake_message_sent(&mut self) {
        let now = self.now();
        let jitter_ms = self.cx.random_u32() % u32::from(MAX_JITTER_MS + 1);
        let timers = &mut self.state.timers;
        timers.jitter_ms = jitter_ms as u16;
        timers.handshake_sent = Some(now);
        timers.message_sent(now);
    }

    /// Acts on every timer that is due. Each is cleared first, so none can fire
    /// twice however far the clock has jumped.
    pub fn run_timers(&mut self, identity: Option<&Identity>) {
        let now = self.now();
        let expired = |timer: &mut Option<Instant>| timer.take_if(|due| *due <= now).is_some();
        self.reschedule(None);
        if !self.is_running() {
            return;
        }

        if expired(&mut self.state.timers.wipe) {
            self.erase_keys();
            self.went_quiet();
        }
        if expired(&mut self.state.timers.unanswered) {
            self.forget_local_address();
            self.state.timers.silent = true;
            self.state.timers.keys_wanted(now);
        }
        let persistent = expired(&mut self.state.timers.persistent);
        if persistent {
            self.state.timers.postpone_persistent(now);
        }
        if expired(&mut self.state.timers.keepalive) | persistent {
            self.send_keepalive();
        }
        if expired(&mut self.state.timers.initiate) {
            self.attempt_handshake(identity);
        }
    }

    /// Starts the attempts afresh, without waiting for the rekey timeout.
    pub fn initiate_now(&mut self, identity: Option<&Identity>) {
        self.abandon_initiation();
        self.state.timers.attempts = 0;
        self.attempt_handshake(identity);
    }

    /// Sends the next initiation, or gives up and drops the held packets (section 6.4).
    fn attempt_handshake(&mut self, identity: Option<&Identity>) {
        let now = self.now();
        if self.abandon_initiation() {
            self.forget_local_address();
            if let Some(sent) = self.state.timers.handshake_sent {
                self.state.diagnosis.initiation_unanswered(sent, now);
                self.went_quiet();
            }
        }
        if self.state.timers.attempts < MAX_INITIATIONS
            && identity.is_some_and(|identity| self.initiate(identity))
        {
            let timers = &mut self.state.timers;
            timers.attempts += 1;
            timers.initiate = Some(now + REKEY_TIMEOUT + timers.jitter());
        } else {
            self.drop_held();
            self.state.timers.wipe.get_or_insert(now + WIPE_AFTER_TIME);
        }
    }
}
