//! A peer's transport messages (whitepaper, section 5.4.6): the part of sending and
//! receiving that needs the peer's lock.
//!
//! The cipher runs after the lock is released, except for keepalives, held packets, the
//! message that confirms new keys, and one that is received outside a batch. Only an authentic
//! message that is no replay moves the endpoint or a timer.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use wg_glue::{Header, Opened, REKEY_AFTER_MESSAGES, Session, TRANSPORT_OVERHEAD, Ticket};

use super::LockedPeer;
use super::keys::{Keypair, NextKeys, Role, is_expired};
use crate::limits::{REKEY_AFTER_TIME, REKEY_ON_RECEIVE_TIME};
use crate::packet::segment::Frame;
use crate::{DropReason, Endpoint, Event, Output, Problem, Route};

/// A transport message that has been decrypted.
pub(crate) struct Message {
    /// Where its plaintext starts in the receiver's buffer.
    pub start: usize,
    pub opened: Opened,
    /// It has passed the replay window.
    pub fresh: bool,
}

impl Message {
    pub fn new(start: usize, opened: Opened) -> Self {
        Self {
            start,
            opened,
            fresh: false,
        }
    }
}

impl LockedPeer<'_, '_> {
    /// The keys to send with. Asks for new ones if these are missing or getting old
    /// (section 6.2).
    pub fn sending_session(&mut self) -> Option<Arc<Session>> {
        let now = self.now();
        let state = &mut *self.state;
        // The jitter keeps two ends that both initiated from crossing again.
        let rekey_age = REKEY_AFTER_TIME + state.timers.jitter();
        let keypair = state.keys.for_sending(now);
        if keypair.is_none_or(|keypair| {
            keypair.session.sent() >= REKEY_AFTER_MESSAGES
                || keypair.role == Role::Initiator && now >= keypair.born + rekey_age
        }) {
            state.timers.keys_wanted(now);
        }
        keypair.map(|keypair| Arc::clone(&keypair.session))
    }

    /// Whether the driver has no room for packets to `remote`. They count as unanswered all the
    /// same, so that a dead path ends in a handshake and a diagnosis.
    #[inline]
    pub fn is_backlogged(&mut self, remote: SocketAddr) -> bool {
        let is_backlogged = self.cx.out.is_backlogged(remote);
        if is_backlogged {
            self.state.timers.data_sent(self.cx.now.instant);
        }
        is_backlogged
    }

    /// Keeps the frame's packets until there are keys.
    pub fn hold(&mut self, frame: Frame, traffic_class: u8, mtu: usize) {
        frame.emit(mtu, |padded| {
            let budget = &self.device.held_budget;
            let dropped = self.state.held.push(padded, traffic_class, budget);
            self.device.count_drops(DropReason::NoKeys, dropped);
        });
    }

    /// Sends what waited for keys, ahead of any newer packet.
    pub(super) fn send_held(&mut self) {
        for packet in self.state.held.take(&self.device.held_budget) {
            if !self.send_one(&packet.padded, packet.traffic_class) {
                self.device.count_drops(DropReason::NoKeys, 1);
            }
        }
        self.cx.out.flush();
    }

    /// Without keys this starts a handshake, which ends in a keepalive of its own.
    pub fn send_keepalive(&mut self) {
        self.send_one(&[], 0);
    }

    fn send_one(&mut self, padded: &[u8], traffic_class: u8) -> bool {
        let session = self.sending_session();
        let tickets = session.as_ref().and_then(|session| session.reserve(1));
        let (Some(mut tickets), Some(route)) = (tickets, self.route(traffic_class)) else {
            return false;
        };
        self.transport_sent(1, padded.len());
        seal(tickets.next(), padded, &route, self.cx.out);
        true
    }

    /// Accounts for messages whose nonces have been reserved.
    pub fn transport_sent(&mut self, messages: usize, padded_len: usize) {
        let now = self.now();
        self.state.tx_bytes += (padded_len + messages * TRANSPORT_OVERHEAD) as u64;
        self.state.timers.message_sent(now);
        if padded_len > 0 {
            self.state.timers.data_sent(now);
        }
    }

    /// Refuses a frame that is going round a routing loop, and counts it. Each pass through a
    /// tunnel gives a packet a new hop limit, so nothing else would end the loop.
    pub fn check_for_loop(&mut self, frame: &Frame, remote: SocketAddr) -> Result<(), DropReason> {
        let (header, packet) = (frame.header(), frame.packet());
        let Some(payload) = header.udp_payload(packet) else {
            return Ok(());
        };
        let (port, counters) = (self.device.listen_port.load(Relaxed), &self.device.counters);
        if header.is_udp_between(packet, port, remote) && self.is_our_message(payload) {
            if counters.add_drops(DropReason::RoutingLoop, frame.count()) {
                self.report(|peer| Event::RoutingLoop(peer, remote));
            }
            self.note(Problem::RoutingLoop);
            return Err(DropReason::RoutingLoop);
        }

        // Two tunnels that are routed through each other wrap one packet for ever, and it
        // multiplies as it fragments. The only sign is that neither peer ever answers.
        if self.state.timers.silent
            && matches!(Header::parse(payload), Some(Header::Transport { .. }))
        {
            counters.add_drops(DropReason::SuspectedLoop, frame.count());
            self.state.timers.keys_wanted(self.cx.now.instant);
            return Err(DropReason::SuspectedLoop);
        }
        Ok(())
    }

    /// Addresses and ports alone do not tell: a host behind us may be a client of
    /// the same server, from the same port.
    fn is_our_message(&self, payload: &[u8]) -> bool {
        match Header::parse(payload) {
            Some(Header::Transport { receiver }) => {
                let keypair = self.state.keys.for_sending(self.now());
                keypair.is_some_and(|keypair| keypair.session.peer_index() == receiver)
            }
            Some(_) => payload.starts_with(&self.state.handshake.last_start),
            None => false,
        }
    }

    /// If `index` names keys that await their first message, opens it and so
    /// completes the handshake (section 5.1).
    pub fn confirm(
        &mut self,
        index: u32,
        datagram: &[u8],
        from: Endpoint,
        out: &mut [u8],
    ) -> Result<Option<Opened>, DropReason> {
        let now = self.now();
        let slot = &mut self.state.keys.next;
        let Some(next) = slot.take_if(|next| next.index == index && !is_expired(next.born, now))
        else {
            return Ok(None);
        };
        let NextKeys { keys, born, .. } = *next;
        match keys.confirm(datagram, out) {
            Ok((session, opened)) => {
                let keypair = Keypair::new(session, index, born, Role::Responder);
                self.state.keys.install(keypair, &self.device.indices);
                self.roam(from, index);
                self.complete_handshake();
                Ok(Some(opened))
            }
            Err((keys, reject)) => {
                *slot = Some(Box::new(NextKeys { keys, index, born }));
                Err(reject.into())
            }
        }
    }

    /// The keys with this receiver index, unless they have expired (section 6.2).
    pub fn receiving_session(&mut self, index: u32) -> Result<&Arc<Session>, DropReason> {
        let now = self.now();
        let keypair = self.state.keys.by_index(index);
        let live = keypair.filter(|keypair| !is_expired(keypair.born, now));
        Ok(&live.ok_or(DropReason::ExpiredKey)?.session)
    }

    /// Decrypts a transport message into `out`, under this lock.
    #[inline]
    pub fn open(
        &mut self,
        index: u32,
        datagram: &[u8],
        from: Endpoint,
        out: &mut [u8],
    ) -> Result<Opened, DropReason> {
        match self.confirm(index, datagram, from, out)? {
            Some(opened) => Ok(opened),
            None => Ok(self.receiving_session(index)?.open(datagram, out)?),
        }
    }

    /// Does [`accept_messages`](Self::accept_messages) for messages that were opened with
    /// `session` outside this lock.
    pub fn accept_run(
        &mut self,
        index: u32,
        session: &Arc<Session>,
        from: Endpoint,
        messages: &mut [Message],
    ) -> Result<(), DropReason> {
        // The keys may have been erased while the run was being decrypted.
        let keypair = self.state.keys.by_index(index);
        if !keypair.is_some_and(|keypair| Arc::ptr_eq(&keypair.session, session)) {
            self.device
                .count_drops(DropReason::ExpiredKey, messages.len());
            return Err(DropReason::ExpiredKey);
        }
        self.accept_messages(index, from, messages)
    }

    /// Marks the messages that are no replays as fresh, and accounts for them (section 5.4.6).
    /// All were opened with the keys of `index`, and came along `from`. Counts the others as
    /// dropped.
    #[inline]
    pub fn accept_messages(
        &mut self,
        index: u32,
        from: Endpoint,
        messages: &mut [Message],
    ) -> Result<(), DropReason> {
        let keypair = self.state.keys.by_index(index);
        let keypair = keypair.ok_or(DropReason::ExpiredKey)?;
        let (mut fresh, mut padded_len) = (0, 0);
        for message in messages {
            message.fresh = keypair.window.accept(&message.opened);
            if message.fresh {
                fresh += 1;
                padded_len += message.opened.len();
            } else {
                self.device.count_drops(DropReason::Replay, 1);
            }
        }
        if fresh == 0 {
            return Err(DropReason::Replay);
        }
        self.message_received(from, index, padded_len + fresh * TRANSPORT_OVERHEAD);

        let now = self.now();
        let state = &mut *self.state;
        if padded_len > 0 {
            state.timers.data_received(now);
        }
        if let Some(current) = state.keys.for_sending(now)
            && current.role == Role::Initiator
            && now >= current.born + REKEY_ON_RECEIVE_TIME
        {
            state.timers.keys_wanted(now);
        }
        Ok(())
    }

    /// Accounts for authentic messages that are not replays.
    pub(super) fn message_received(&mut self, from: Endpoint, index: u32, len: usize) {
        let now = self.now();
        if self.state.endpoint != Some(from) {
            self.roam(from, index);
        }
        self.state.rx_bytes += len as u64;
        self.state.timers.message_received(now);
    }
}

/// Writes one transport message into the driver's buffer.
pub(crate) fn seal(ticket: Option<Ticket>, padded: &[u8], route: &Route, out: &mut dyn Output) {
    let ticket = ticket.expect("a ticket was reserved for each packet");
    let datagram = out.datagram(route, padded.len() + TRANSPORT_OVERHEAD);
    let sealed = ticket.seal(padded, datagram);
    sealed.expect("the datagram was sized for its packet");
}
