//! When handshake messages are made and believed. What is in them is the
//! generated core's business.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use wg_glue::{
    Cookie, INITIATION_LEN, Identity, InitiationReceived, InitiationSent, RESPONSE_LEN, Reject,
    Remote, SentMac, Timestamp,
};

use super::config::Config;
use super::keys::{NextKeys, Role};
use super::limits::{COOKIE_LIFETIME, MIN_INITIATION_INTERVAL};
use super::peer::LockedPeer;
use super::{Context, Device, DropReason, Endpoint, Instant, Now, Trouble};

/// DSCP AF41, as the Linux driver marks handshakes.
const TRAFFIC_CLASS: u8 = 0x88;

#[derive(Default)]
pub(super) struct Handshake {
    /// Costs a Diffie-Hellman, so it is made when first needed.
    pub remote: Option<Arc<Remote>>,
    initiation: Option<Box<Initiation>>,
    /// The message that a cookie reply may answer, and its sender index.
    last_sent: Option<(SentMac, u32)>,
    /// How that message began, by which it is known should it be routed back to us.
    pub last_start: [u8; 8],
    cookie: Option<Box<(Cookie, Instant)>>,
    sent_timestamp: Option<Timestamp>,
    /// The last initiation accepted: its timestamp, and when it came.
    accepted: Option<(Timestamp, Instant)>,
}

struct Initiation {
    state: InitiationSent,
    index: u32,
}

impl Handshake {
    fn cookie(&self, now: Instant) -> Option<&Cookie> {
        let (cookie, received) = self.cookie.as_deref()?;
        (now < *received + COOKIE_LIFETIME).then_some(cookie)
    }
}

/// Unix time that never goes back while the process lives. Peers would take the
/// initiations after a backward step for replays.
#[derive(Default)]
pub(super) struct Calendar {
    boot_time: Duration,
}

impl Calendar {
    fn read(&mut self, now: Now) -> Duration {
        let uptime = now.instant.since_boot();
        self.boot_time = self.boot_time.max(now.unix.saturating_sub(uptime));
        self.boot_time + uptime
    }
}

impl Device {
    pub(super) fn receive_initiation(
        &self,
        config: &Config,
        identity: &Identity,
        message: &[u8],
        from: Endpoint,
        cx: &mut Context,
    ) -> Result<(), DropReason> {
        let received = identity.receive_initiation(message, |key| {
            self.lock(config.peers.get(key)?, cx).remote(identity)
        });
        if let Err(Reject::UnknownPeer(key)) = received {
            let mut strangers = self.strangers.lock();
            strangers.note(Some(key), from.remote, cx.now.instant);
        }
        let received = received?;
        let peer = config.peers.get(&received.peer());
        let peer = peer.ok_or(DropReason::UnknownPeer)?;
        self.lock(peer, cx).respond(config, received, from)
    }

    pub(super) fn receive_response(
        &self,
        config: &Config,
        identity: &Identity,
        index: u32,
        message: &[u8],
        from: Endpoint,
        cx: &mut Context,
    ) -> Result<(), DropReason> {
        let peer = self.indices.peer(index).ok_or(DropReason::UnknownIndex)?;
        let mut peer = self.lock(&peer, cx);
        peer.finish_initiation(config, identity, index, message, from)
    }

    /// Keeps the cookie for the next attempt. Anybody who saw our message could
    /// have made the reply, so it changes neither endpoint nor timers.
    pub(super) fn receive_cookie(
        &self,
        index: u32,
        message: &[u8],
        cx: &mut Context,
    ) -> Result<(), DropReason> {
        let peer = self.indices.peer(index).ok_or(DropReason::UnknownIndex)?;
        let handshake = &mut peer.state.lock().handshake;
        let last_sent = handshake.last_sent.filter(|sent| sent.1 == index);
        let (Some((mac, _)), Some(remote)) = (last_sent, &handshake.remote) else {
            return Err(DropReason::UnknownIndex);
        };
        let cookie = mac.open_cookie_reply(remote, message)?;
        handshake.cookie = Some(Box::new((cookie, cx.now.instant)));
        handshake.last_sent = None;
        Ok(())
    }
}

impl LockedPeer<'_, '_> {
    /// `None` for a public key of low order, to which nothing is ever sent.
    fn remote(&mut self, identity: &Identity) -> Option<Arc<Remote>> {
        let state = &mut *self.state;
        if state.handshake.remote.is_none() {
            let remote = Remote::new(identity, self.peer.key, state.preshared_key.as_deref());
            state.handshake.remote = remote.ok().map(Arc::new);
        }
        state.handshake.remote.clone()
    }

    /// Sends an initiation with a new ephemeral key. Returns whether it could.
    pub fn initiate(&mut self, identity: &Identity) -> bool {
        if self.state.endpoint.is_none() {
            self.note(Trouble::NoEndpoint);
            return false;
        }
        let Some(remote) = self.remote(identity) else {
            return false;
        };
        let timestamp = self.next_timestamp();
        let index = self.device.indices.claim(self.peer, self.cx);
        let cookie = self.state.handshake.cookie(self.cx.now.instant);
        let mut message = [0; INITIATION_LEN];
        let sent = identity.initiate(&remote, index, timestamp, cookie, self.cx.rng, &mut message);
        let Ok((state, mac)) = sent else {
            self.device.indices.release(index);
            return false;
        };
        log::debug!("{self}: sending an initiation");
        self.state.handshake.initiation = Some(Box::new(Initiation { state, index }));
        self.send_handshake_message(&message, mac, index);
        true
    }

    fn next_timestamp(&mut self) -> Timestamp {
        let now = Timestamp::from_unix(self.device.calendar.lock().read(self.cx.now));
        let last = &mut self.state.handshake.sent_timestamp;
        *last.insert(last.map_or(now, |last| last.successor().max(now)))
    }

    /// Erases the ephemeral key of an unanswered initiation. Returns whether there was one.
    pub fn abandon_initiation(&mut self) -> bool {
        let initiation = self.state.handshake.initiation.take();
        initiation
            .inspect(|initiation| self.device.indices.release(initiation.index))
            .is_some()
    }

    fn respond(
        &mut self,
        config: &Config,
        received: InitiationReceived,
        from: Endpoint,
    ) -> Result<(), DropReason> {
        let now = self.now();
        let timestamp = received.timestamp();
        if let Some((last, when)) = self.state.handshake.accepted {
            if timestamp < last {
                self.note(Trouble::StaleTimestamp);
            }
            if timestamp <= last {
                return Err(DropReason::StaleTimestamp);
            }
            if now < when + MIN_INITIATION_INTERVAL {
                return Err(DropReason::RateLimited);
            }
        }
        let index = self.device.indices.claim(self.peer, self.cx);
        let cookie = self.state.handshake.cookie(now);
        let mut message = [0; RESPONSE_LEN];
        let (keys, mac) = received
            .respond(index, cookie, self.cx.rng, &mut message)
            .inspect_err(|_| self.device.indices.release(index))?;

        log::debug!("{self}: answering an initiation from {}", from.remote);
        self.confirm_path(config, from);
        self.state.handshake.accepted = Some((timestamp, now));
        self.message_received(from, INITIATION_LEN);
        self.response_sent();
        self.set_next_keys(Some(Box::new(NextKeys {
            keys,
            index,
            born: now,
        })));
        self.state.timers.keys_derived(now);
        self.send_handshake_message(&message, mac, index);
        Ok(())
    }

    fn finish_initiation(
        &mut self,
        config: &Config,
        identity: &Identity,
        index: u32,
        message: &[u8],
        from: Endpoint,
    ) -> Result<(), DropReason> {
        let remote = self.remote(identity).ok_or(DropReason::UnknownIndex)?;
        let pending = &mut self.state.handshake.initiation;
        let initiation = pending.take_if(|initiation| initiation.index == index);
        let state = initiation.ok_or(DropReason::UnknownIndex)?.state;
        let session = match state.receive_response(identity, &remote, message) {
            Ok(session) => session,
            Err((state, reject)) => {
                *pending = Some(Box::new(Initiation { state, index }));
                if reject == Reject::BadResponse {
                    self.note(Trouble::WrongPresharedKey);
                }
                return Err(reject.into());
            }
        };
        let now = self.now();
        self.confirm_path(config, from);
        self.install(session, index, now, Role::Initiator);
        self.state.timers.keys_derived(now);
        self.message_received(from, RESPONSE_LEN);
        // The responder cannot send until it has seen the new keys in use.
        let nothing_held = self.state.held.is_empty();
        self.complete_handshake();
        if nothing_held {
            self.send_keepalive();
        }
        Ok(())
    }

    /// `from` is where an authentic handshake message came from. While there are no
    /// keys, no packets are in flight that later ones could overtake.
    fn confirm_path(&mut self, config: &Config, from: Endpoint) {
        let has_keys = self.state.keys.for_sending(self.now()).is_some();
        let is_alone = config.peers.len() == 1;
        self.cx.out.confirm_path(from, is_alone && !has_keys);
    }

    /// Both ends now hold the keys that were just installed.
    pub fn complete_handshake(&mut self) {
        self.abandon_initiation();
        self.state.timers.handshake_completed();
        self.state.last_handshake = Some(self.cx.now.unix);
        self.device.counters.handshakes.fetch_add(1, Relaxed);
        self.peer.try_batches_again();
        self.connected();
        self.send_held();
    }

    /// The device has another private key, so nothing more may be sent in the old one's name.
    pub fn identity_changed(&mut self) {
        self.stop_sending();
        self.retry_now();
    }

    fn send_handshake_message(&mut self, message: &[u8], mac: SentMac, index: u32) {
        if let Some(route) = self.state.route(self.peer, TRAFFIC_CLASS) {
            let datagram = self.cx.out.datagram(&route, message.len());
            datagram.copy_from_slice(message);
            self.state.tx_bytes += message.len() as u64;
        }
        self.state.handshake.last_sent = Some((mac, index));
        self.state.handshake.last_start = message.first_chunk().copied().unwrap_or_default();
        self.handshake_message_sent();
    }
}
