//! When a peer's handshake messages are made and believed (whitepaper, section 5.4). What is
//! in them is up to the generated core.
//!
//! At most one initiation awaits a response, and each has a new ephemeral key. A message
//! that is refused changes nothing but the diagnosis.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use wg_glue::{
    Cookie, INITIATION_LEN, Identity, InitiationReceived, InitiationSent, LatestTimestamp,
    RESPONSE_LEN, Reject, Remote, SentMac, StaleTimestamp, Timestamp,
};

use super::LockedPeer;
use super::keys::{Keypair, NextKeys, Role};
use crate::limits::{COOKIE_LIFETIME, MIN_INITIATION_INTERVAL};
use crate::{DropReason, Endpoint, Event, Instant, Problem};

/// DSCP AF41, as the Linux driver marks handshakes.
const TRAFFIC_CLASS: u8 = 0x88;

#[derive(Default)]
pub(super) struct Handshake {
    /// Costs two Diffie-Hellmans, so it is made when first needed.
    pub remote: Option<Arc<Remote>>,
    initiation: Option<Box<Initiation>>,
    /// The message that a cookie reply may answer, and its sender index.
    last_sent: Option<(SentMac, u32)>,
    /// How that message began, by which it is known should it be routed back to us.
    pub last_start: [u8; 8],
    cookie: Option<Box<(Cookie, Instant)>>,
    pub sent_timestamp: Option<Timestamp>,
    /// The timestamp of the last initiation that was answered, and when that was.
    latest_timestamp: LatestTimestamp,
    answered_at: Option<Instant>,
}

struct Initiation {
    state: InitiationSent,
    index: u32,
    /// No response has come yet, true or false.
    is_unanswered: bool,
}

impl Handshake {
    fn cookie(&self, now: Instant) -> Option<&Cookie> {
        let (cookie, received) = self.cookie.as_deref()?;
        (now < *received + COOKIE_LIFETIME).then_some(cookie)
    }
}

impl LockedPeer<'_, '_> {
    /// `None` for a public key of low order or an encoding of our own, to which nothing is
    /// ever sent.
    pub fn remote(&mut self, identity: &Identity) -> Option<Arc<Remote>> {
        let state = &mut *self.state;
        if state.handshake.remote.is_none() {
            let remote = Remote::new(
                identity,
                self.peer.public_key,
                state.preshared_key.as_deref(),
            );
            state.handshake.remote = remote.ok().map(Arc::new);
        }
        state.handshake.remote.clone()
    }

    /// Sends an initiation with a new ephemeral key. Returns whether it could.
    pub(super) fn initiate(&mut self, identity: &Identity) -> bool {
        if self.state.endpoint.is_none() {
            self.note(Problem::NoEndpoint);
            return false;
        }
        let Some(remote) = self.remote(identity) else {
            return false;
        };
        let timestamp = self.next_timestamp();
        let Some(index) = self.device.indices.claim(self.peer, self.cx) else {
            return false;
        };
        let cookie = self.state.handshake.cookie(self.cx.now.instant);
        let mut message = [0; INITIATION_LEN];
        let sent = identity.initiate(&remote, index, timestamp, cookie, self.cx.rng, &mut message);
        let Ok((state, mac)) = sent else {
            self.device.indices.release(index);
            return false;
        };
        self.report(Event::InitiationSent);
        self.state.handshake.initiation = Some(Box::new(Initiation {
            state,
            index,
            is_unanswered: true,
        }));
        self.send_handshake_message(&message, mac, index);
        true
    }

    /// Each is later than the last, or the peer would take it for a replay (section 5.1).
    /// After the calendar has stepped back they rise by one tick, until it has caught up.
    fn next_timestamp(&mut self) -> Timestamp {
        let now = Timestamp::from_unix(self.cx.now.unix);
        let sent = &mut self.state.handshake.sent_timestamp;
        let last = sent.or_else(|| self.device.timestamp_floor.get());
        *sent.insert(last.map_or(now, |last| last.successor().max(now)))
    }

    /// Erases the ephemeral key of an unanswered initiation. Returns whether there was one.
    pub(super) fn abandon_initiation(&mut self) -> bool {
        let initiation = self.state.handshake.initiation.take();
        initiation
            .inspect(|initiation| self.device.indices.release(initiation.index))
            .is_some()
    }

    /// Answers an authentic initiation, unless it may be a replay (section 5.1).
    pub fn respond(
        &mut self,
        received: InitiationReceived,
        from: Endpoint,
        is_only_peer: bool,
    ) -> Result<(), DropReason> {
        let now = self.now();
        // A copy, so that an initiation that goes unanswered is not recorded.
        let mut latest = self.state.handshake.latest_timestamp;
        if let Err(stale) = latest.accept(received.timestamp()) {
            if stale == StaleTimestamp::Older {
                if !self.state.diagnosis.has_stale_timestamp() {
                    self.report(Event::StaleTimestamp);
                }
                self.note(Problem::StaleTimestamp);
            }
            return Err(DropReason::StaleTimestamp);
        }
        if let Some(when) = self.state.handshake.answered_at
            && now < when + MIN_INITIATION_INTERVAL
        {
            return Err(DropReason::RateLimited);
        }
        let index = self.device.indices.claim(self.peer, self.cx);
        let index = index.ok_or(DropReason::RateLimited)?;
        let cookie = self.state.handshake.cookie(now);
        let mut message = [0; RESPONSE_LEN];
        let (keys, mac) = received
            .respond(index, cookie, self.cx.rng, &mut message)
            .inspect_err(|_| self.device.indices.release(index))?;

        self.report(|peer| Event::InitiationAnswered(peer, from.remote));
        self.confirm_path(from, is_only_peer);
        self.state.handshake.latest_timestamp = latest;
        self.state.handshake.answered_at = Some(now);
        self.message_received(from, index, INITIATION_LEN);
        self.state.diagnosis.response_sent(now);
        let next = Box::new(NextKeys {
            keys,
            index,
            born: now,
        });
        self.state.keys.set_next(Some(next), &self.device.indices);
        self.state.timers.keys_derived(now);
        self.send_handshake_message(&message, mac, index);
        Ok(())
    }

    /// Returns true once for each initiation: for the first response that names its index.
    pub fn claim_response(&mut self, index: u32) -> bool {
        let initiation = self.state.handshake.initiation.as_mut();
        initiation.is_some_and(|it| it.index == index && std::mem::take(&mut it.is_unanswered))
    }

    /// Finishes the handshake that we began under `index` (section 5.4.3).
    pub fn receive_response(
        &mut self,
        identity: &Identity,
        index: u32,
        message: &[u8],
        from: Endpoint,
        is_only_peer: bool,
    ) -> Result<(), DropReason> {
        let remote = self.remote(identity).ok_or(DropReason::UnknownIndex)?;
        let pending = &mut self.state.handshake.initiation;
        let initiation = pending.take_if(|initiation| initiation.index == index);
        let state = initiation.ok_or(DropReason::UnknownIndex)?.state;
        let session = match state.receive_response(identity, &remote, message) {
            Ok(session) => session,
            Err((state, reject)) => {
                *pending = Some(Box::new(Initiation {
                    state,
                    index,
                    is_unanswered: false,
                }));
                if reject == Reject::BadResponse {
                    self.note(Problem::WrongPresharedKey);
                }
                return Err(reject.into());
            }
        };
        let now = self.now();
        self.confirm_path(from, is_only_peer);
        let keypair = Keypair::new(session, index, now, Role::Initiator);
        self.state.keys.install(keypair, &self.device.indices);
        self.state.timers.keys_derived(now);
        self.message_received(from, index, RESPONSE_LEN);
        // The responder cannot send until it has seen the new keys in use (section 5.1).
        let nothing_held = self.state.held.is_empty();
        self.complete_handshake();
        if nothing_held {
            self.send_keepalive();
        }
        Ok(())
    }

    /// Keeps the cookie for the next attempt (section 6.6). Anybody who saw our message could
    /// have made the reply, so it changes neither the endpoint nor a timer.
    pub fn receive_cookie(&mut self, index: u32, message: &[u8]) -> Result<(), DropReason> {
        let now = self.now();
        let handshake = &mut self.state.handshake;
        let last_sent = handshake.last_sent.filter(|sent| sent.1 == index);
        let (Some((mac, _)), Some(remote)) = (last_sent, &handshake.remote) else {
            return Err(DropReason::UnknownIndex);
        };
        let cookie = mac.open_cookie_reply(remote, message)?;
        handshake.cookie = Some(Box::new((cookie, now)));
        handshake.last_sent = None;
        Ok(())
    }

    fn confirm_path(&mut self, from: Endpoint, is_only_peer: bool) {
        // While there are no keys, no packets are in flight.
        let has_keys = self.state.keys.for_sending(self.now()).is_some();
        self.cx.out.path_confirmed(from, is_only_peer && !has_keys);
    }

    /// Both ends now hold the keys that were just installed.
    pub(super) fn complete_handshake(&mut self) {
        self.abandon_initiation();
        self.state.timers.handshake_completed();
        self.state.last_handshake = Some(self.cx.now.unix);
        self.device.counters.handshakes.fetch_add(1, Relaxed);
        self.peer.path_notes.store(0, Relaxed);
        self.state.diagnosis.handshake_completed();
        let was_connected = std::mem::replace(&mut self.state.diagnosis.connected, true);
        match self.state.endpoint.filter(|_| !was_connected) {
            Some(endpoint) => self.report(|peer| Event::Connected(peer, endpoint.remote)),
            None => self.report(Event::Rekeyed),
        }
        self.send_held();
    }

    /// The device has another private key, so nothing more may be sent in the old one's name.
    pub fn identity_changed(&mut self) {
        self.abandon_initiation();
        self.state.handshake.remote = None;
        self.state.keys.stop_sending(&self.device.indices);
        self.retry_now();
    }

    fn send_handshake_message(&mut self, message: &[u8], mac: SentMac, index: u32) {
        if let Some(route) = self.route(TRAFFIC_CLASS) {
            let datagram = self.cx.out.datagram(&route, message.len());
            datagram.copy_from_slice(message);
            self.state.tx_bytes += message.len() as u64;
        }
        self.state.handshake.last_sent = Some((mac, index));
        self.state.handshake.last_start = message.first_chunk().copied().unwrap_or_default();
        self.handshake_message_sent();
    }
}
