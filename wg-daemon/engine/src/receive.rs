//! From the network to the TUN device, in two steps.
//!
//! [`Device::receive`] decrypts, outside every lock and changing nothing.
//! [`Device::accept`] then takes each peer's lock once for a whole run of
//! authentic messages and decides which of their packets the host gets.

use std::ops::Range;
use std::sync::Arc;

use wg_glue::{Header, Opened, Session, TRANSPORT_OVERHEAD};

use super::keys::{NextKeys, Role, is_expired};
use super::limits::REKEY_ON_RECEIVE_TIME;
use super::peer::LockedPeer;
use super::{Context, Device, DropReason, Endpoint, Peer, Trouble};
use crate::packet::{ecn, ip};

/// How a datagram came.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arrival {
    pub from: Endpoint,
    pub traffic_class: u8,
}

/// A batch of decrypted messages. It allocates only when it is made.
pub struct Inbound {
    plaintext: Box<[u8]>,
    used: usize,
    runs: Vec<Run>,
    messages: Vec<Message>,
    /// The packets that have passed every check.
    packets: Vec<Range<usize>>,
}

/// Consecutive messages under the same keys that came the same way.
struct Run {
    peer: Arc<Peer>,
    session: Arc<Session>,
    index: u32,
    arrival: Arrival,
    messages: Range<usize>,
}

struct Message {
    start: usize,
    opened: Opened,
    /// Passed the replay window.
    fresh: bool,
}

impl Inbound {
    /// `bytes` must be enough for the largest datagram.
    pub fn new(bytes: usize, messages: usize) -> Self {
        Self {
            plaintext: vec![0; bytes].into(),
            used: 0,
            runs: Vec::with_capacity(messages),
            messages: Vec::with_capacity(messages),
            packets: Vec::with_capacity(messages),
        }
    }

    pub fn has_room_for(&self, datagram: &[u8]) -> bool {
        self.messages.len() < self.messages.capacity()
            && self.used + datagram.len() <= self.plaintext.len()
    }

    fn push(&mut self, opened: Opened) {
        self.messages.push(Message {
            start: self.used,
            opened,
            fresh: false,
        });
        self.used += opened.len();
        if let Some(run) = self.runs.last_mut() {
            run.messages.end = self.messages.len();
        }
    }
}

/// The packets of a batch that the host is to get, in order.
#[derive(Clone)]
pub struct Packets<'a> {
    plaintext: &'a [u8],
    ranges: std::slice::Iter<'a, Range<usize>>,
}

impl<'a> Iterator for Packets<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        Some(&self.plaintext[self.ranges.next()?.clone()])
    }
}

impl Device {
    /// Takes one datagram, for which `batch` must have room.
    pub fn receive(
        &self,
        datagram: &[u8],
        arrival: &Arrival,
        batch: &mut Inbound,
        cx: &mut Context,
    ) {
        let result = match Header::parse(datagram) {
            Some(Header::Transport { receiver }) => {
                self.open(receiver, datagram, arrival, batch, cx)
            }
            Some(Header::Initiation | Header::Response { .. }) => {
                self.admit(datagram, arrival.from, cx)
            }
            Some(Header::CookieReply { receiver }) => self.receive_cookie(receiver, datagram, cx),
            None => Err(DropReason::Malformed),
        };
        if let Err(reason) = result {
            self.count_drops(reason, 1);
        }
    }

    fn open(
        &self,
        index: u32,
        datagram: &[u8],
        arrival: &Arrival,
        batch: &mut Inbound,
        cx: &mut Context,
    ) -> Result<(), DropReason> {
        let out = &mut batch.plaintext[batch.used..];
        let opened = match batch.runs.last() {
            Some(run) if run.index == index && run.arrival == *arrival => {
                run.session.open(datagram, out)?
            }
            _ => {
                let peer = self.indices.peer(index).ok_or(DropReason::UnknownIndex)?;
                let mut locked = self.lock(&peer, cx);
                let confirming = locked.confirm(index, datagram, arrival.from, out)?;
                let session = locked.receiving_session(index)?;
                drop(locked);
                let opened = confirming.map_or_else(|| session.open(datagram, out), Ok)?;
                batch.runs.push(Run {
                    peer,
                    session,
                    index,
                    arrival: *arrival,
                    messages: batch.messages.len()..batch.messages.len(),
                });
                opened
            }
        };
        batch.push(opened);
        Ok(())
    }

    /// Applies the batch's messages to their peers and empties it.
    pub fn accept<'a>(&self, batch: &'a mut Inbound, cx: &mut Context) -> Packets<'a> {
        batch.packets.clear();
        for run in batch.runs.drain(..) {
            let messages = &mut batch.messages[run.messages.clone()];
            self.lock(&run.peer, cx).accept_run(&run, messages);

            let config = self.config.read();
            let mut allowed_source = None;
            for message in messages.iter().filter(|m| m.fresh && !m.opened.is_empty()) {
                let padded = &mut batch.plaintext[message.start..][..message.opened.len()];
                let Some(header) = ip::Header::parse(padded) else {
                    self.count_drops(DropReason::BadPacket, 1);
                    continue;
                };
                if allowed_source != Some(header.source) {
                    let owner = config.allowed_ips.lookup(header.source);
                    if !owner.is_some_and(|owner| Arc::ptr_eq(owner, &run.peer)) {
                        self.count_drops(DropReason::SourceNotAllowed, 1);
                        let trouble = Trouble::SourceNotAllowed(header.source);
                        self.lock(&run.peer, cx).note(trouble);
                        continue;
                    }
                    allowed_source = Some(header.source);
                }
                if ecn::decapsulate(&header, padded, run.arrival.traffic_class) {
                    let start = message.start;
                    batch.packets.push(start..start + header.total_len);
                } else {
                    self.count_drops(DropReason::Congestion, 1);
                }
            }
        }
        batch.messages.clear();
        batch.used = 0;
        Packets {
            plaintext: &batch.plaintext,
            ranges: batch.packets.iter(),
        }
    }
}

impl LockedPeer<'_, '_> {
    /// If `index` names keys that await their first message, opens it and so
    /// completes the handshake.
    fn confirm(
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
                self.install(session, index, born, Role::Responder);
                self.roam(from);
                self.complete_handshake();
                Ok(Some(opened))
            }
            Err((keys, reject)) => {
                *slot = Some(Box::new(NextKeys { keys, index, born }));
                Err(reject.into())
            }
        }
    }

    fn receiving_session(&mut self, index: u32) -> Result<Arc<Session>, DropReason> {
        let now = self.now();
        let keypair = self.state.keys.by_index(index);
        let live = keypair.filter(|keypair| !is_expired(keypair.born, now));
        Ok(Arc::clone(&live.ok_or(DropReason::ExpiredKey)?.session))
    }

    fn accept_run(&mut self, run: &Run, messages: &mut [Message]) {
        // The keys may have been wiped while the run was being decrypted.
        let keypair = self.state.keys.by_index(run.index);
        let Some(keypair) = keypair.filter(|pair| Arc::ptr_eq(&pair.session, &run.session)) else {
            return self
                .device
                .count_drops(DropReason::ExpiredKey, messages.len());
        };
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
            return;
        }
        self.message_received(run.arrival.from, padded_len + fresh * TRANSPORT_OVERHEAD);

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
    }

    /// Accounts for authentic messages that are not replays.
    pub fn message_received(&mut self, from: Endpoint, len: usize) {
        let now = self.now();
        self.roam(from);
        self.state.rx_bytes += len as u64;
        self.state.timers.message_received(now);
    }
}
