//! Drives an engine with one peer the way that boringtun's callers expect: each call gives at
//! most one datagram or packet, and a handshake message is answered within its call.
//!
//! The caller knows where the peer is and which addresses it may use. So the engine's peer
//! has every address as its allowed IPs, and a placeholder as its endpoint.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4};
use std::time::Duration;

use wg_engine::limits::{REJECT_AFTER_TIME, TRANSPORT_OVERHEAD};
use wg_engine::{
    Arrival, Changes, Context, Device, DropReason, Event, Instant, IpNet, Now, PeerChange,
    PrefixChange, PresharedKey, PrivateKey, PublicKey,
};

use super::result_type::{self, *};
use super::statistics::{INITIATION, RESPONSE, Statistics, TRANSPORT};
use super::wireguard_error::{self, *};
use crate::sink::{Backlog, Datagram, Sink, Written};
use crate::system;

const ENDPOINT: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, 0));
const INITIATION_LEN: usize = 148;
/// Without the sender's address no cookie can be made, so a flood is met with a plain limit.
const HANDSHAKE_MESSAGES_PER_SECOND: u32 = 10;
/// A tunnel that nothing has used for this long counts as expired.
const UNUSED_LIFETIME: Duration = REJECT_AFTER_TIME.saturating_mul(3);

pub(super) type Outcome = Result<(result_type, usize), wireguard_error>;

pub(super) struct State {
    peer: PublicKey,
    backlog: Backlog,
    pub statistics: Statistics,
    pub clock: system::RecentInstant,
    /// The engine has run handshakes or timers since its events were last read.
    pub may_have_events: bool,
    /// From then on, to have no keys and no initiation is to be expired.
    expirable_from: Instant,
    /// When the current second began, and the handshake messages that it has had.
    handshake_rate: (Instant, u32),
}

impl State {
    /// Configures and starts `engine` with our private key, the peer's and the preshared one.
    pub fn new(
        engine: &Device,
        (private, public, preshared): (&[u8; 32], [u8; 32], Option<&[u8; 32]>),
        keepalive_seconds: u16,
        now: Now,
    ) -> Option<Self> {
        let peer = PublicKey::from_bytes(public);
        let mut change = PeerChange::new(peer);
        change.preshared_key = Some(preshared.map(|key| Box::new(PresharedKey::from_bytes(key))));
        change.endpoint = Some(ENDPOINT);
        change.keepalive_seconds = Some(keepalive_seconds);
        for any in [Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into()] {
            change
                .allowed_ips
                .push(PrefixChange::Add(IpNet::new(any, 0).ok()?));
        }
        let mut changes = Changes::default();
        changes.private_key = Some(Some(PrivateKey::from_bytes(private)));
        changes.peers.push(change);
        // Callers size `dst` for a datagram without padding.
        engine.set_mtu(0);
        Sink::default().run(now, |cx| {
            engine.set_up(true, cx);
            engine.configure(changes, cx).ok()
        })?;
        // The engine takes no peer with our own key.
        (engine.peer_count() == 1).then(|| Self {
            peer,
            backlog: Backlog::default(),
            statistics: Statistics::default(),
            clock: system::RecentInstant::default(),
            may_have_events: false,
            expirable_from: now.instant + UNUSED_LIFETIME,
            handshake_rate: (now.instant, 0),
        })
    }

    #[inline]
    pub fn write(
        &mut self,
        engine: &Device,
        packet: &[u8],
        dst: &mut [u8],
        now: Instant,
    ) -> Outcome {
        if dst.len() < packet.len() + TRANSPORT_OVERHEAD {
            return Err(WIREGUARD_BUFFER_TOO_SMALL);
        }
        let mut sink = Sink::new(dst);
        let sent = sink.run(without_calendar(now), |cx| match packet {
            [] => {
                engine.send_keepalive(&self.peer, cx);
                Ok(())
            }
            _ => engine.send(packet, cx),
        });
        sent.map_err(|_| WIREGUARD_INVALID_PACKET)?;
        if let Some(Written::Datagram { len, .. }) = sink.written {
            self.statistics.sent(&dst[..len]);
            return Ok((WRITE_TO_NETWORK, len));
        }
        self.run(engine, now, |cx| engine.service(cx));
        self.next_datagram(dst)
    }

    #[inline]
    pub fn read(
        &mut self,
        engine: &Device,
        datagram: &[u8],
        dst: &mut [u8],
        now: Instant,
    ) -> Outcome {
        match datagram.first() {
            None => self.next_datagram(dst),
            Some(&TRANSPORT) => self.open(engine, datagram, dst, now),
            Some(&kind) => self.handshake(engine, kind, datagram, dst, now),
        }
    }

    pub fn tick(&mut self, engine: &Device, dst: &mut [u8], now: Instant) -> Outcome {
        self.run(engine, now, |cx| engine.service(cx));
        if self.backlog.is_empty() && engine.live_indices() == 0 && now >= self.expirable_from {
            return Err(WIREGUARD_CONNECTION_EXPIRED);
        }
        self.next_datagram(dst)
    }

    pub fn force_handshake(&mut self, engine: &Device, dst: &mut [u8], now: Instant) -> Outcome {
        if dst.len() < INITIATION_LEN {
            return Err(WIREGUARD_BUFFER_TOO_SMALL);
        }
        let (peer, mut sink) = (self.peer, Sink::new(dst));
        sink.run(with_calendar(now), |cx| engine.initiate(&peer, cx));
        self.may_have_events = true;
        let Some(Written::Datagram { len, .. }) = sink.written else {
            return Err(WIREGUARD_WRONG_KEY);
        };
        self.expirable_from = now;
        self.statistics.sent(&dst[..len]);
        Ok((WRITE_TO_NETWORK, len))
    }

    #[inline]
    fn open(&mut self, engine: &Device, datagram: &[u8], dst: &mut [u8], now: Instant) -> Outcome {
        if dst.len() + TRANSPORT_OVERHEAD < datagram.len() {
            return Err(WIREGUARD_BUFFER_TOO_SMALL);
        }
        let (arrival, mut sink) = (Arrival::new(ENDPOINT, 0), Sink::default());
        let result = sink.run(without_calendar(now), |cx| {
            engine.receive(datagram, &arrival, dst, cx)
        });
        // The first message under new keys completes the handshake, and frees the held packets.
        if self.statistics.follow_handshakes(engine.handshakes(), now) {
            self.backlog.extend(sink.waiting, engine);
            self.may_have_events = true;
        }
        let packet = result
            .map_err(|reason| error(reason, TRANSPORT))?
            .unwrap_or_default();
        self.statistics.opened(datagram, packet.len());
        let op = match packet.first().map(|byte| byte >> 4) {
            // A keepalive leaves the result free for a packet that has waited.
            None if !self.backlog.is_empty() => return self.next_datagram(dst),
            None => WIREGUARD_DONE,
            Some(4) => WRITE_TO_TUNNEL_IPV4,
            Some(_) => WRITE_TO_TUNNEL_IPV6,
        };
        Ok((op, packet.len()))
    }

    fn handshake(
        &mut self,
        engine: &Device,
        kind: u8,
        message: &[u8],
        dst: &mut [u8],
        now: Instant,
    ) -> Outcome {
        if now - self.handshake_rate.0 >= Duration::from_secs(1) {
            self.handshake_rate = (now, 0);
        }
        let is_costly = matches!(kind, INITIATION | RESPONSE);
        if is_costly && self.handshake_rate.1 >= HANDSHAKE_MESSAGES_PER_SECOND {
            return Err(WIREGUARD_UNDER_LOAD);
        }
        let arrival = Arrival::new(ENDPOINT, 0);
        let queued = self.run(engine, now, |cx| {
            engine.receive(message, &arrival, &mut [], cx).map(drop)
        });
        queued.map_err(|reason| error(reason, kind))?;
        if !is_costly {
            return Ok((WIREGUARD_DONE, 0));
        }
        self.handshake_rate.1 += 1;

        // The engine tells what became of a queued message only through its counters.
        let refusals = || REFUSALS.map(|reason| engine.drops(reason));
        let (before, mut sink) = (refusals(), Sink::default());
        sink.run(with_calendar(now), |cx| engine.service(cx));
        let datagrams = sink.waiting;
        if self.statistics.follow_handshakes(engine.handshakes(), now) {
            self.statistics.response_accepted(now);
            // Callers expect a keepalive first, and may have left room for no more than that.
            if datagrams
                .first()
                .is_some_and(|first| first.bytes.len() > TRANSPORT_OVERHEAD)
            {
                let peer = self.peer;
                self.run(engine, now, |cx| engine.send_keepalive(&peer, cx));
            }
        }
        self.keep(engine, datagrams, now);
        let mut counts = REFUSALS.into_iter().zip(before.into_iter().zip(refusals()));
        match counts.find(|(_, (before, after))| before != after) {
            Some((reason, _)) => Err(error(reason, kind)),
            None => self.next_datagram(dst),
        }
    }

    /// Runs `work`, and puts the datagrams that it makes into the backlog.
    fn run<T>(&mut self, engine: &Device, now: Instant, work: impl FnOnce(&mut Context) -> T) -> T {
        let mut sink = Sink::default();
        let result = sink.run(with_calendar(now), work);
        self.keep(engine, sink.waiting, now);
        result
    }

    fn keep(&mut self, engine: &Device, datagrams: Vec<Datagram>, now: Instant) {
        if !datagrams.is_empty() {
            self.expirable_from = now;
        }
        self.backlog.extend(datagrams, engine);
        self.may_have_events = true;
    }

    fn next_datagram(&mut self, dst: &mut [u8]) -> Outcome {
        match self.backlog.pop_into(dst) {
            Ok(Some(Written::Datagram { len, .. })) => {
                self.statistics.sent(&dst[..len]);
                Ok((WRITE_TO_NETWORK, len))
            }
            Ok(_) => Ok((WIREGUARD_DONE, 0)),
            Err(_) => Err(WIREGUARD_BUFFER_TOO_SMALL),
        }
    }
}

/// The ways in which the engine refuses a handshake message that it had queued.
const REFUSALS: [DropReason; 5] = [
    DropReason::BadHandshake,
    DropReason::UnknownPeer,
    DropReason::UnknownIndex,
    DropReason::StaleTimestamp,
    DropReason::RateLimited,
];

fn error(reason: DropReason, kind: u8) -> wireguard_error {
    match reason {
        DropReason::BadMac1 => WIREGUARD_INVALID_MAC,
        DropReason::BadHandshake | DropReason::BadTag => WIREGUARD_INVALID_TAG,
        DropReason::UnknownPeer => WIREGUARD_WRONG_KEY,
        DropReason::StaleTimestamp => WIREGUARD_WRONG_TIMESTAMP,
        DropReason::RateLimited => WIREGUARD_UNDER_LOAD,
        DropReason::Replay => WIREGUARD_DUPLICATE_COUNTER,
        DropReason::UnknownIndex if kind != TRANSPORT => WIREGUARD_UNEXPECTED_PACKET,
        DropReason::UnknownIndex | DropReason::ExpiredKey => WIREGUARD_NO_CURRENT_SESSION,
        _ => WIREGUARD_INVALID_PACKET,
    }
}

/// An event as a line for the log, without the placeholder that stands for the endpoint.
pub(super) fn describe(event: &Event) -> Option<String> {
    match event {
        Event::EndpointsChanged => None,
        Event::Connected(peer, _) => Some(format!("{peer} connected")),
        Event::InitiationAnswered(peer, _) => Some(format!("{peer}: answering an initiation")),
        _ => Some(event.to_string()),
    }
}

fn with_calendar(instant: Instant) -> Now {
    Now {
        instant,
        ..system::now()
    }
}

/// Saves a packet one reading of a clock. For a packet the engine needs the calendar only to
/// date a handshake in its reports, which this interface does not show.
fn without_calendar(instant: Instant) -> Now {
    Now {
        instant,
        unix: Duration::ZERO,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_eleventh_handshake_message_of_a_second_is_refused() {
        let (start, keys) = (system::now(), [[1; 32], [2; 32]]);
        let [(ours, mut alice), (theirs, mut bob)] = [0, 1].map(|end| {
            let (engine, peer) = (
                Device::new(),
                PrivateKey::from_bytes(&keys[1 - end]).public_key(),
            );
            let state = State::new(&engine, (&keys[end], *peer.as_bytes(), None), 0, start);
            (engine, state.unwrap())
        });
        let (initiation, dst) = (&mut [0; 148], &mut [0; 148]);
        for number in 0..=20 {
            let now = start.instant + Duration::from_millis(50 * number);
            alice.force_handshake(&ours, initiation, now).unwrap();
            let expected = match number {
                10..20 => Err(WIREGUARD_UNDER_LOAD),
                _ => Ok((WRITE_TO_NETWORK, 92)),
            };
            assert_eq!(
                bob.read(&theirs, initiation, dst, now),
                expected,
                "{number}"
            );
        }
    }

    #[test]
    fn a_tunnel_expires_when_unused_or_unanswered_and_a_write_revives_it() {
        let (engine, start, dst) = (Device::new(), system::now(), &mut [0; 148]);
        let mut state = State::new(&engine, (&[1; 32], [9; 32], None), 0, start).unwrap();
        let at = |seconds| start.instant + Duration::from_secs(seconds);
        let (initiation, expired) = (
            Ok((WRITE_TO_NETWORK, 148)),
            Err(WIREGUARD_CONNECTION_EXPIRED),
        );
        assert_eq!(state.tick(&engine, dst, at(539)), Ok((WIREGUARD_DONE, 0)));
        assert_eq!(state.tick(&engine, dst, at(540)), expired);

        assert_eq!(state.write(&engine, &[], dst, at(600)), initiation);
        for attempt in 1..20 {
            assert_eq!(state.tick(&engine, dst, at(600 + 6 * attempt)), initiation);
        }
        assert_eq!(state.tick(&engine, dst, at(720)), expired);
        assert_eq!(state.write(&engine, &[], dst, at(730)), initiation);
    }
}
