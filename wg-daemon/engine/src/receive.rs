//! From the network to the host.
//!
//! A batch is decrypted outside every lock, and then takes the peer's lock once for a whole
//! run of authentic messages. A single message takes that lock once for everything, which is
//! cheaper than taking it twice. Either way, the host gets a packet only if its message is
//! authentic and no replay, and its source belongs to the peer that sent it (whitepaper,
//! sections 2 and 5.4.6).

use std::net::IpAddr;
use std::ops::Range;
use std::sync::Arc;

use wg_glue::{Header, Opened, Session};

use crate::config::Config;
use crate::packet::{ecn, ip};
use crate::peer::{Direction, Message};
use crate::{Arrival, Context, Device, DropReason, Peer, Problem};

/// Decrypted messages that await [`Device::accept`]. It allocates only when it is made.
pub struct ReceiveBatch {
    plaintext: Box<[u8]>,
    used: usize,
    /// Each run, with its part of `messages`.
    runs: Vec<(Run, Range<usize>)>,
    messages: Vec<Message>,
    /// The packets that have passed every check.
    packets: Vec<Range<usize>>,
}

/// What consecutive messages share if they are under the same keys and came the same way.
struct Run {
    peer: Arc<Peer>,
    session: Arc<Session>,
    index: u32,
    arrival: Arrival,
}

impl ReceiveBatch {
    /// Room for so many datagrams, of so many bytes together. That must be enough for the
    /// longest single one.
    pub fn new(bytes: usize, datagrams: usize) -> Self {
        // A driver relies on an empty batch to have room.
        let datagrams = datagrams.max(1);
        Self {
            plaintext: vec![0; bytes].into(),
            used: 0,
            runs: Vec::with_capacity(datagrams),
            messages: Vec::with_capacity(datagrams),
            packets: Vec::with_capacity(datagrams),
        }
    }

    /// If this is false, call [`Device::accept`] before adding the datagram.
    pub fn has_room_for(&self, datagram: &[u8]) -> bool {
        self.messages.len() < self.messages.capacity()
            && self.used + datagram.len() <= self.plaintext.len()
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
    /// Takes one UDP datagram, and returns the IP packet in it. That is decrypted to the start
    /// of `out`, which needs the datagram's length less [`TRANSPORT_OVERHEAD`]. A keepalive or
    /// a handshake message gives `None`; the latter waits for [`service`](Self::service).
    ///
    /// An error only says why the datagram was dropped. It has been counted, and the driver
    /// need do nothing. Calls for one peer take turns; to spread a peer over several threads,
    /// use [`receive_batched`](Self::receive_batched).
    ///
    /// [`TRANSPORT_OVERHEAD`]: crate::limits::TRANSPORT_OVERHEAD
    pub fn receive<'a>(
        &self,
        datagram: &[u8],
        arrival: &Arrival,
        out: &'a mut [u8],
        cx: &mut Context,
    ) -> Result<Option<&'a [u8]>, DropReason> {
        let count = |reason| self.dropped(reason, 1);
        let Some(index) = self.sort(datagram, arrival, cx).map_err(count)? else {
            return Ok(None);
        };
        let peer = self.indices.peer(index).ok_or(DropReason::UnknownIndex);
        let peer = peer.map_err(count)?;
        let config = self.config.read();
        let mut locked = self.lock(&peer, cx);
        let opened = locked.open(index, datagram, arrival.from, out);
        let opened = opened.map_err(count)?;
        locked.accept_messages(index, arrival.from, &mut [Message::new(0, opened)])?;
        if opened.is_empty() {
            return Ok(None);
        }
        let padded = &mut out[..opened.len()];
        let note = |problem| locked.note(problem);
        let len = check_packet(&config, (&peer, arrival), padded, &mut None, note);
        let packet = &padded[..len.map_err(count)?];
        if locked.wants_to_observe(Direction::Received) {
            locked.observe(Direction::Received, packet);
        }
        Ok(Some(packet))
    }

    /// Does the first half of [`receive`](Self::receive): decrypts a datagram into `batch`,
    /// which must have room for it. Threads can do this side by side, and then call
    /// [`accept`](Self::accept) in the order in which their datagrams came.
    pub fn receive_batched(
        &self,
        datagram: &[u8],
        arrival: &Arrival,
        batch: &mut ReceiveBatch,
        cx: &mut Context,
    ) {
        let result = self.sort(datagram, arrival, cx).and_then(|index| {
            index.map_or(Ok(()), |index| {
                self.open(index, datagram, arrival, batch, cx)
            })
        });
        if let Err(reason) = result {
            self.count_drops(reason, 1);
        }
    }

    /// Empties the batch, and returns the packets in it that the host is to get.
    pub fn accept<'a>(&self, batch: &'a mut ReceiveBatch, cx: &mut Context) -> Packets<'a> {
        batch.packets.clear();
        for (run, messages) in batch.runs.drain(..) {
            let (messages, from) = (&mut batch.messages[messages], run.arrival.from);
            let mut peer = self.lock(&run.peer, cx);
            if peer
                .accept_run(run.index, &run.session, from, messages)
                .is_err()
            {
                continue;
            }
            let observed_from = peer
                .wants_to_observe(Direction::Received)
                .then_some(batch.packets.len());
            drop(peer);

            let config = self.config.read();
            let mut allowed_source = None;
            for message in messages.iter().filter(|m| m.fresh && !m.opened.is_empty()) {
                let start = message.start;
                let padded = &mut batch.plaintext[start..][..message.opened.len()];
                let note = |problem| self.lock(&run.peer, cx).note(problem);
                let origin = (&run.peer, &run.arrival);
                match check_packet(&config, origin, padded, &mut allowed_source, note) {
                    Ok(len) => batch.packets.push(start..start + len),
                    Err(reason) => self.count_drops(reason, 1),
                }
            }
            if let Some(first) = observed_from {
                let mut peer = self.lock(&run.peer, cx);
                for packet in &batch.packets[first..] {
                    peer.observe(Direction::Received, &batch.plaintext[packet.clone()]);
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

    /// Returns the receiver index of a transport message, and deals with any other datagram.
    #[inline]
    fn sort(
        &self,
        datagram: &[u8],
        arrival: &Arrival,
        cx: &mut Context,
    ) -> Result<Option<u32>, DropReason> {
        match Header::parse(datagram).ok_or(DropReason::Malformed)? {
            Header::Transport { receiver } => return Ok(Some(receiver)),
            Header::Initiation | Header::Response { .. } => {
                self.admit(datagram, arrival.from, cx)?;
            }
            Header::CookieReply { receiver } => {
                let peer = self
                    .indices
                    .peer(receiver)
                    .ok_or(DropReason::UnknownIndex)?;
                self.lock(&peer, cx).receive_cookie(receiver, datagram)?;
            }
        }
        Ok(None)
    }

    /// Adds a transport message to the batch's last run, or starts another.
    fn open(
        &self,
        index: u32,
        datagram: &[u8],
        arrival: &Arrival,
        batch: &mut ReceiveBatch,
        cx: &mut Context,
    ) -> Result<(), DropReason> {
        let (out, number) = (&mut batch.plaintext[batch.used..], batch.messages.len());
        let opened = match batch.runs.last_mut() {
            Some((run, messages)) if run.index == index && run.arrival == *arrival => {
                let opened = run.session.open(datagram, out)?;
                messages.end += 1;
                opened
            }
            _ => {
                let (run, opened) = self.start_run(index, datagram, arrival, out, cx)?;
                batch.runs.push((run, number..number + 1));
                opened
            }
        };
        batch.messages.push(Message::new(batch.used, opened));
        batch.used += opened.len();
        Ok(())
    }

    /// Finds the keys of a transport message, and decrypts it into `out`.
    #[inline]
    fn start_run(
        &self,
        index: u32,
        datagram: &[u8],
        arrival: &Arrival,
        out: &mut [u8],
        cx: &mut Context,
    ) -> Result<(Run, Opened), DropReason> {
        let peer = self.indices.peer(index).ok_or(DropReason::UnknownIndex)?;
        let mut locked = self.lock(&peer, cx);
        let confirming = locked.confirm(index, datagram, arrival.from, out)?;
        let session = Arc::clone(locked.receiving_session(index)?);
        drop(locked);
        let opened = confirming.map_or_else(|| session.open(datagram, out), Ok)?;
        let run = Run {
            peer,
            session,
            index,
            arrival: *arrival,
        };
        Ok((run, opened))
    }
}

/// Returns the length of the packet in `padded`, if the host may have it from this peer.
/// `allowed_source` is the last source that passed in this run, which saves a lookup.
#[inline]
fn check_packet(
    config: &Config,
    (peer, arrival): (&Arc<Peer>, &Arrival),
    padded: &mut [u8],
    allowed_source: &mut Option<IpAddr>,
    note: impl FnOnce(Problem),
) -> Result<usize, DropReason> {
    let header = ip::Header::parse(padded).ok_or(DropReason::BadPacket)?;
    if *allowed_source != Some(header.source) {
        let owner = config.allowed_ips.lookup(header.source);
        if !owner.is_some_and(|owner| Arc::ptr_eq(owner, peer)) {
            note(Problem::SourceNotAllowed(header.source));
            return Err(DropReason::SourceNotAllowed);
        }
        *allowed_source = Some(header.source);
    }
    if ecn::decapsulate(&header, padded, arrival.traffic_class) {
        Ok(header.total_len)
    } else {
        Err(DropReason::Congestion)
    }
}
