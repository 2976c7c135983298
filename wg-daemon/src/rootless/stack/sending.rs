//! The sending half of a connection, on both sides of smoltcp.
//!
//! Before it, data is let into the buffer only when the congestion window and the lease have
//! room, so the writer's own socket is the queue. After it, only what is new or lost goes on to
//! the peer.

use std::io;
use std::ops::Range;
use std::task::Poll;
use std::time::Instant;

use smoltcp::socket::tcp::Socket;
use smoltcp::wire::{TcpControl, TcpRepr, TcpSeqNumber};

use super::flight::Flight;
use super::memory::{BASE, Lease, RING};
use crate::platform::pages;

/// The list of segments may have an entry for so many bytes of the lease.
const BYTES_PER_SEGMENT: usize = 256;

pub struct Sending {
    pub flight: Flight,
    /// The number of our SYN, which has the offset zero.
    first: TcpSeqNumber,
    /// The offset of the next byte to be written.
    written: u64,
    lease: Lease,
    /// Where in the buffer that byte goes. smoltcp starts an empty buffer from its beginning.
    position: usize,
    /// How much has been written since the last review.
    used: usize,
    is_window_closed: bool,
}

impl Sending {
    pub fn new(flight: Flight, lease: Lease) -> Self {
        Self {
            flight,
            first: TcpSeqNumber(0),
            written: 1,
            lease,
            position: 0,
            used: 0,
            is_window_closed: false,
        }
    }

    /// Lends `fill` room in the buffer, if there is any. It returns how much it has filled.
    pub fn write(
        &mut self,
        socket: &mut Socket,
        fill: impl FnOnce(&mut [u8]) -> Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        let most = self.lease.size() / BYTES_PER_SEGMENT;
        let by_window = self.flight.room(self.written, most) * self.flight.mss;
        let limit = by_window.min(self.room_in_lease(socket));
        let mut filled = 0;
        let outcome = socket.send(|room| {
            let len = room.len().min(limit);
            let outcome = match len {
                0 => Poll::Pending,
                _ => fill(&mut room[..len]),
            };
            if let Poll::Ready(Ok(len)) = outcome {
                filled = len;
            }
            (filled, outcome)
        });
        self.written += filled as u64;
        self.position = (self.position + filled) % RING;
        self.used += filled;
        outcome.unwrap_or(Poll::Ready(Err(io::ErrorKind::BrokenPipe.into())))
    }

    /// A lease that is smaller than the buffer is its first bytes. When they are used up and the
    /// lease cannot grow, the writer waits for the buffer to empty.
    fn room_in_lease(&mut self, socket: &mut Socket) -> usize {
        let is_greedy = self.lease.size() > 2 * self.lease.share();
        if socket.send_queue() == 0 {
            self.position = 0;
            if is_greedy {
                self.release(socket);
            }
        } else if is_greedy {
            return 0;
        }
        let size = self.lease.size();
        if self.position == size {
            self.lease.resize(self.lease.share().clamp(size, 2 * size));
        }
        match self.lease.size() {
            RING => RING,
            size => size - self.position,
        }
    }

    /// The buffer must be empty.
    fn release(&mut self, socket: &mut Socket) {
        if socket.send(|all| (0, pages::discard(all))).is_ok() {
            self.lease.resize(BASE);
            self.flight.shrink();
        }
    }

    /// Gives back a lease that is hardly used.
    pub fn review(&mut self, socket: &mut Socket) {
        let used = std::mem::take(&mut self.used);
        if self.has_borrowed(socket) && 2 * used < self.lease.size() && socket.send_queue() == 0 {
            self.release(socket);
        }
    }

    /// Whether there is anything that a review could give back.
    pub fn has_borrowed(&self, socket: &Socket) -> bool {
        self.lease.size() > BASE && socket.may_send()
    }

    /// Follows a segment from the peer, which smoltcp has seen and so judged.
    pub fn on_segment(&mut self, segment: &TcpRepr, socket: &Socket, is_done: bool, now: Instant) {
        let acked = self.written - socket.send_queue() as u64 + u64::from(is_done);
        let blocks = segment.sack_ranges.map(|block| {
            let offset = |edge: u32| self.offset(TcpSeqNumber(edge.cast_signed()));
            block.map(|(left, right)| offset(left)..offset(right))
        });
        self.flight.on_ack(acked, blocks.into_iter().flatten(), now);
        self.is_window_closed = segment.window_len == 0;
    }

    /// Passes on the parts of one of smoltcp's segments that are new or among `repeats`.
    pub fn pass(
        &mut self,
        segment: TcpRepr,
        repeats: &[Range<u64>],
        now: Instant,
        mut send: impl FnMut(TcpRepr),
    ) {
        if segment.control == TcpControl::Syn {
            self.first = segment.seq_number;
        }
        let start = self.offset(segment.seq_number);
        let end = start + segment.segment_len() as u64;
        let is_probe = self.is_window_closed && segment.payload.len() == 1;
        // A SYN and a keepalive lie before all data.
        if start == end || start < self.flight.acked || is_probe {
            return send(segment);
        }
        let new = self.flight.sent..end;
        for wanted in repeats.iter().chain([&new]) {
            let (from, to) = (wanted.start.max(start), wanted.end.min(end));
            if from < to {
                let (from, len) = ((from - start) as usize, segment.payload.len());
                let control = if to == end {
                    segment.control
                } else {
                    TcpControl::None
                };
                send(TcpRepr {
                    seq_number: segment.seq_number + from,
                    payload: &segment.payload[from..len.min((to - start) as usize)],
                    control,
                    ..segment
                });
            }
        }
        self.flight.extend(end, now);
    }

    pub fn next_number(&self) -> TcpSeqNumber {
        self.number(self.flight.sent)
    }

    fn number(&self, offset: u64) -> TcpSeqNumber {
        TcpSeqNumber(self.first.0.wrapping_add(offset as i32))
    }

    fn offset(&self, number: TcpSeqNumber) -> u64 {
        let acked = self.flight.acked;
        acked.saturating_add_signed(number.0.wrapping_sub(self.number(acked).0).into())
    }
}
