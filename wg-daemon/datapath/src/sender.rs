//! Collects the device's datagrams into GSO messages and sends them, falling
//! back step by step when the kernel refuses.
//!
//! Datagrams keep their order, and each is either sent or counted as dropped.

use std::net::{SocketAddr, UdpSocket};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Once};

use super::inputs::Turn;
use super::lanes::{self, Crowding};
use super::{Datapath, tun_writer};
use wg_engine::{Context, DropReason, Endpoint, Output, Peer, Route};
use wg_platform::datagram::{self, Addressing, MAX_BATCH, Outgoing, SendError};
use wg_platform::udp::{Family, Sockets};
use wg_platform::{OsEntropy, clock};

/// Room for what a batch from the TUN device makes, headers included.
const BUFFER_LEN: usize = 400 << 10;
/// About what the kernel charges a socket for a message, beyond its bytes.
const MESSAGE_OVERHEAD: usize = 1024;
/// The limits on one GSO message. Newer kernels take more segments, but a receiver on the same
/// host gets the message whole, and wireguard-go has room for no more.
pub(super) const MAX_GSO_SEGMENTS: usize = 64;
const MAX_GSO_LEN: usize = 65_507;
/// In a peer's path notes: its path refuses GSO. The engine clears the notes at the peer's
/// next handshake or move, and GSO is then tried again.
const REFUSES_GSO: u32 = 1;

pub struct Sender<'a> {
    datapath: &'a Datapath,
    /// Whose sockets to use.
    worker: usize,
    buffer: Box<[u8]>,
    messages: Vec<Message>,
    crowding: Crowding,
    /// Nothing is sent before this turn has come.
    pub(super) turn: Option<Turn<'a>>,
}

/// The sockets that a message may leave by.
#[derive(Clone, Copy)]
struct Exits<'a> {
    shared: &'a Sockets,
    /// If its destination has a lane, no other socket is tried.
    lane: Option<&'a UdpSocket>,
}

/// Datagrams that leave together.
struct Message {
    bytes: Range<usize>,
    segment_len: usize,
    /// Datagrams that may still join.
    room: usize,
    endpoint: Endpoint,
    traffic_class: u8,
    peer: Option<Arc<Peer>>,
}

impl<'a> Sender<'a> {
    pub fn new(datapath: &'a Datapath, worker: usize) -> Self {
        Self {
            datapath,
            worker,
            buffer: vec![0; BUFFER_LEN].into(),
            messages: Vec::with_capacity(MAX_BATCH),
            crowding: Crowding::default(),
            turn: None,
        }
    }

    /// Lends `work` the real clock, randomness and this sender, then sends what it made.
    pub fn with_context<T>(&mut self, work: impl FnOnce(&mut Context) -> T) -> T {
        let result = self.gather(work);
        self.flush();
        result
    }

    /// Does the same, but what `work` made waits for the next flush.
    pub fn gather<T>(&mut self, work: impl FnOnce(&mut Context) -> T) -> T {
        work(&mut Context::new(clock::now(), &mut OsEntropy, self))
    }

    /// The bytes that wait for the next flush.
    pub fn gathered(&self) -> usize {
        self.messages.last().map_or(0, |last| last.bytes.end)
    }

    fn send_all(&self, shared: &Sockets) {
        if !self.crowding.needs_lanes(self.datapath) {
            return self.send_messages(Exits { shared, lane: None }, &self.messages);
        }
        let same_remote = |a: &Message, b: &Message| a.endpoint.remote == b.endpoint.remote;
        for messages in self.messages.chunk_by(same_remote) {
            let remote = messages[0].endpoint.remote;
            let lane = self.crowding.lane(self.datapath, shared, remote);
            self.send_messages(Exits { shared, lane }, messages);
        }
    }

    fn send_messages(&self, exits: Exits, mut rest: &[Message]) {
        while let Some(first) = rest.first() {
            let whole = rest
                .iter()
                .take_while(|message| message.can_go_whole(exits.shared));
            let result = self.send(exits, whole.map(|message| message.outgoing(&self.buffer)));
            let sent = *result.as_ref().unwrap_or(&0);
            for message in &rest[..sent] {
                message.tell_peer(|peer| peer.set_send_error(0));
            }
            if sent == 0 {
                self.send_with_fallbacks(exits, first, result.err());
            }
            rest = &rest[sent.max(1)..];
        }
    }

    /// Sends the first messages, as far as they share a socket, and returns how many.
    fn send<'b>(
        &self,
        exits: Exits,
        messages: impl Iterator<Item = Outgoing<'b>> + Clone,
    ) -> Result<usize, SendError> {
        let sockets = exits.shared;
        let Some(Outgoing { endpoint, .. }) = messages.clone().next() else {
            return Ok(0);
        };
        if let Some(lane) = exits.lane {
            return datagram::send(lane, Addressing::ByMessage, messages);
        }
        let way = |endpoint: &Endpoint| {
            let is_connected = sockets.connected_along(endpoint).is_some();
            (Family::of(endpoint.remote), is_connected)
        };
        let first = way(&endpoint);
        let alike = messages.take_while(|message| way(&message.endpoint) == first);
        if let Some(socket) = sockets.connected_along(&endpoint) {
            match datagram::send(socket, Addressing::BySocket, alike.clone()) {
                // It may be an ICMP error about an earlier datagram, which anybody can
                // forge. A wildcard socket reports only what is wrong with this one.
                Err(error) if error != SendError::SOCKET_FULL => {}
                result => return result,
            }
        }
        let socket = sockets.get(Family::of(endpoint.remote), self.worker);
        let socket = socket.ok_or(SendError::NO_SOCKET)?;
        datagram::send(socket, Addressing::ByMessage, alike)
    }

    /// Sends a message that cannot go whole, or was refused with `refusal`.
    fn send_with_fallbacks(&self, exits: Exits, message: &Message, refusal: Option<SendError>) {
        let whole = message.outgoing(&self.buffer);
        let mut unsent = whole;
        if refusal == Some(SendError::INVALID) && self.send_in_shorter_batch(exits, &mut unsent) {
            let _ = self.send_singly(exits, &mut unsent);
            return self.count_unsent(&unsent);
        }
        let mut result = self.send_singly(exits, &mut unsent);
        if whole.endpoint.local.is_some() && result.is_err_and(SendError::may_be_source) {
            unsent.endpoint.local = None;
            result = self.send_singly(exits, &mut unsent);
            message.tell_peer(Peer::forget_local_address);
        } else if result.is_ok() && message.is_batch() && refusal.is_some_and(SendError::may_be_gso)
        {
            // The same bytes went the same way, so batching itself was refused:
            // by a path too narrow, or a device without checksum offload.
            message.tell_peer(|peer| peer.path_notes().store(REFUSES_GSO, Relaxed));
            static LOGGED: Once = Once::new();
            LOGGED.call_once(|| {
                let to = whole.endpoint.remote;
                log::warn!("the path to {to} refuses UDP GSO; such paths get single datagrams");
            });
        }
        // A full socket buffer is congestion, not a fault of this peer.
        if !result.is_err_and(SendError::is_congestion) {
            let errno = result.err().map_or(0, SendError::errno);
            message.tell_peer(|peer| peer.set_send_error(errno));
        }
        self.count_unsent(&unsent);
    }

    /// Before Linux 5.16 the headers count against the most segments, which leaves room for one
    /// fewer. Returns whether that was why `unsent` was refused, and then leaves the rest in it.
    fn send_in_shorter_batch(&self, exits: Exits, unsent: &mut Outgoing) -> bool {
        const FEWER: usize = MAX_GSO_SEGMENTS - 1;
        let parts = unsent.bytes.split_at_checked(FEWER * unsent.segment_len);
        let Some((bytes, rest @ [_, ..])) = parts else {
            return false;
        };
        let shorter = Outgoing { bytes, ..*unsent };
        let is_sent = self.send(exits, [shorter].into_iter()) == Ok(1);
        if is_sent {
            self.datapath.gso_segments.store(FEWER, Relaxed);
            unsent.bytes = rest;
        }
        is_sent
    }

    /// Sends each datagram as a message of its own, leaving in `unsent` those that did not go.
    fn send_singly(&self, exits: Exits, unsent: &mut Outgoing) -> Result<(), SendError> {
        while !unsent.bytes.is_empty() {
            let singles = unsent.bytes.chunks(unsent.segment_len);
            let sent = self.send(exits, singles.map(|bytes| Outgoing { bytes, ..*unsent }))?;
            let rest = unsent.bytes.get(sent * unsent.segment_len..);
            unsent.bytes = rest.unwrap_or_default();
        }
        Ok(())
    }

    fn count_unsent(&self, unsent: &Outgoing) {
        let datagrams = unsent.bytes.len().div_ceil(unsent.segment_len);
        let device = &self.datapath.device;
        device.count_drops(DropReason::SendFailed, datagrams);
    }
}

impl Output for Sender<'_> {
    fn datagram(&mut self, route: &Route, len: usize) -> &mut [u8] {
        let used = self.gathered();
        let fits = used + len <= self.buffer.len();
        if let Some(last) = self.messages.last_mut()
            && fits
            && last.try_extend(route, len)
        {
            return &mut self.buffer[used..used + len];
        }
        let start = if fits && self.messages.len() < MAX_BATCH {
            used
        } else {
            self.flush();
            0
        };
        self.messages.push(Message {
            bytes: start..start + len,
            segment_len: len,
            // A cookie reply goes alone: with no peer, a refusal could not be remembered.
            room: route
                .peer
                .map_or(0, |_| self.datapath.gso_segments.load(Relaxed) - 1),
            endpoint: route.endpoint,
            traffic_class: route.traffic_class,
            peer: route.peer.cloned(),
        });
        &mut self.buffer[start..start + len]
    }

    fn flush(&mut self) {
        let Some(last) = self.messages.last() else {
            return;
        };
        let cost = last.bytes.end + self.messages.len() * MESSAGE_OVERHEAD;
        if let Some(turn) = &self.turn {
            turn.wait();
        }
        match self.datapath.sockets() {
            Some(sockets) => {
                self.send_all(&sockets);
                self.crowding
                    .note_sent(self.datapath, &sockets, self.worker, cost);
            }
            None => {
                for message in &self.messages {
                    self.count_unsent(&message.outgoing(&self.buffer));
                }
            }
        }
        self.messages.clear();
    }

    fn is_backlogged(&mut self, remote: SocketAddr) -> bool {
        lanes::is_full(self.datapath, remote)
    }

    fn inject(&mut self, packet: &[u8]) {
        tun_writer::write_one(self.datapath, packet);
    }

    fn path_confirmed(&mut self, path: Endpoint, is_idle: bool) {
        if let Err(error) = self.datapath.connect(path, is_idle) {
            log::debug!("cannot connect a socket to {}: {error}", path.remote);
        }
    }

    fn wake(&mut self) {
        self.datapath.service_thread.wake();
    }
}

impl Message {
    fn try_extend(&mut self, route: &Route, len: usize) -> bool {
        let joins = self.room > 0
            && len <= self.segment_len
            && self.bytes.len() + len <= MAX_GSO_LEN
            && self.traffic_class == route.traffic_class
            && self.peer.as_ref().map(Arc::as_ptr) == route.peer.map(Arc::as_ptr)
            && self.endpoint == route.endpoint;
        if joins {
            self.bytes.end += len;
            // Only the last datagram may be short.
            self.room = if len == self.segment_len {
                self.room - 1
            } else {
                0
            };
        }
        joins
    }

    fn is_batch(&self) -> bool {
        self.bytes.len() > self.segment_len
    }

    fn can_go_whole(&self, sockets: &Sockets) -> bool {
        let takes_gso = |peer: &Peer| peer.path_notes().load(Relaxed) != REFUSES_GSO;
        !self.is_batch() || sockets.gso && self.peer.as_deref().is_some_and(takes_gso)
    }

    fn outgoing<'b>(&self, buffer: &'b [u8]) -> Outgoing<'b> {
        Outgoing {
            bytes: &buffer[self.bytes.clone()],
            segment_len: self.segment_len,
            endpoint: self.endpoint,
            traffic_class: self.traffic_class,
        }
    }

    fn tell_peer(&self, news: impl FnOnce(&Peer)) {
        if let Some(peer) = &self.peer {
            news(peer);
        }
    }
}
