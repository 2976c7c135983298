//! The receiving half of a connection. It offers the peer only as much of smoltcp's window as its
//! lease covers, and gives the pages that have been read back to the kernel.

use std::io;
use std::task::Poll;

use smoltcp::socket::tcp::Socket;
use smoltcp::wire::{TcpControl, TcpRepr, TcpSeqNumber};

use super::memory::{BASE, Lease, RING};
use crate::platform::pages;

pub struct Receiving {
    lease: Lease,
    /// The number of the next byte that the reader gets.
    next: TcpSeqNumber,
    /// Bytes that were read, but stay in the buffer until the rest of their page is.
    kept: usize,
    /// Where in the buffer those begin.
    position: usize,
    /// How far beyond `next` data may have come.
    filled: usize,
    /// How far beyond `next` the peer was ever told that it may send.
    promised: usize,
    /// How much has been read since the last review.
    used: usize,
    /// By how many bits windows are scaled, if the peer agrees to it.
    own_scale: u8,
    is_scaled: bool,
    /// The acknowledgment and the window in smoltcp's last segment.
    offered: Option<(TcpSeqNumber, usize)>,
    /// Those in the last segment that went to the peer.
    told: Option<(TcpSeqNumber, usize)>,
}

/// How far `number` lies beyond `start`; zero if it lies before.
fn beyond(start: TcpSeqNumber, number: TcpSeqNumber) -> usize {
    number.0.wrapping_sub(start.0).max(0) as usize
}

impl Receiving {
    pub fn new(lease: Lease) -> Self {
        Self {
            lease,
            next: TcpSeqNumber(0),
            kept: 0,
            position: 0,
            filled: 0,
            promised: 0,
            used: 0,
            own_scale: 0,
            is_scaled: false,
            offered: None,
            told: None,
        }
    }

    pub fn on_syn(&mut self, syn: &TcpRepr) {
        self.next = syn.seq_number + 1;
        self.is_scaled = syn.window_scale.is_some();
    }

    /// Whether the lease covers a segment. It grows back for one that we once made room for.
    pub fn admits(&mut self, segment: &TcpRepr) -> bool {
        if segment.payload.is_empty() {
            return true;
        }
        let end = beyond(self.next, segment.seq_number + segment.payload.len());
        if end > self.lease.size() && end <= self.promised {
            self.lease.resize(end);
        }
        let fits = end <= self.lease.size();
        match fits {
            true => self.filled = self.filled.max(end),
            // The peer is told the window again.
            false => self.told = None,
        }
        fits
    }

    pub fn unread(&self, socket: &Socket) -> usize {
        socket.recv_queue() - self.kept
    }

    /// Lends `take` the next unread bytes, of which there must be some. It returns how many it
    /// has taken.
    pub fn read(
        &mut self,
        socket: &mut Socket,
        take: impl FnOnce(&[u8]) -> Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        let outcome = socket.recv(|bytes| match take(&bytes[self.kept..]) {
            Poll::Ready(Ok(len)) => (self.advance(bytes, len), Poll::Ready(Ok(len))),
            other => (0, other),
        });
        outcome.unwrap_or(Poll::Ready(Err(io::ErrorKind::NotConnected.into())))
    }

    /// Returns how many of `bytes` may leave the buffer.
    fn advance(&mut self, bytes: &mut [u8], len: usize) -> usize {
        self.next += len;
        self.used += len;
        self.filled = self.filled.saturating_sub(len);
        self.promised = self.promised.saturating_sub(len);
        // Thus the window doubles as often as it is read, and its far edge never comes nearer.
        let size = self.lease.size();
        let fair = self
            .lease
            .share()
            .clamp(size.saturating_sub(len), size + len);
        self.lease.resize(fair);

        let read = self.kept + len;
        let mut done = read;
        if !self.lease.keeps_pages() {
            let whole_pages = pages::discard(&mut bytes[..read]);
            if self.position + read < RING {
                done = whole_pages;
            }
        }
        (self.kept, self.position) = (read - done, (self.position + done) % RING);
        done
    }

    /// Gives back the part of the lease that is not being used.
    pub fn review(&mut self) {
        let needed = self.filled.max(2 * std::mem::take(&mut self.used));
        self.lease.resize(needed.min(self.lease.size()));
    }

    pub fn has_borrowed(&self) -> bool {
        self.lease.size() > BASE
    }

    /// Notes what smoltcp means to tell the peer.
    pub fn note(&mut self, segment: &TcpRepr) {
        self.own_scale = segment.window_scale.unwrap_or(self.own_scale);
        let window = usize::from(segment.window_len) << self.scale(segment.control);
        self.offered = segment.ack_number.map(|ack| (ack, window));
    }

    /// Puts our window into a segment that is about to leave.
    pub fn stamp(&mut self, segment: &mut TcpRepr) {
        let window = self.window();
        segment.window_len = (window >> self.scale(segment.control)) as u16;
        self.told = segment.ack_number.map(|ack| (ack, window));
        let unread = self.told.map_or(0, |(ack, _)| beyond(self.next, ack));
        self.promised = self.promised.max(unread + window);
    }

    /// The acknowledgment to send, if the peer has missed it or the window has doubled.
    pub fn news(&self, mss: usize) -> Option<TcpSeqNumber> {
        let (ack, _) = self.offered?;
        let is_known = |(told, window): (TcpSeqNumber, usize)| {
            told == ack && self.window() < window + window.max(mss.min(BASE / 2))
        };
        (!self.told.is_some_and(is_known)).then_some(ack)
    }

    fn window(&self) -> usize {
        self.offered.map_or(BASE, |(ack, window)| {
            window.min(self.lease.size().saturating_sub(beyond(self.next, ack)))
        })
    }

    fn scale(&self, control: TcpControl) -> u8 {
        match self.is_scaled && control != TcpControl::Syn {
            true => self.own_scale,
            false => 0,
        }
    }
}
