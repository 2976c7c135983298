//! One TCP connection: a smoltcp socket, with our two halves around it.
//!
//! smoltcp keeps the state, the data and its order. It cannot be asked to send a given range
//! again, but at its timeout it sends all that is unacknowledged. So each connection has its own
//! clock, which jumps to that timeout when a repeat is due, and [`Sending::pass`] picks it out.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use smoltcp::iface::{SocketHandle, SocketSet};
use smoltcp::phy::ChecksumCapabilities;
use smoltcp::socket::tcp::{Socket, SocketBuffer, State};
use smoltcp::wire::{TcpControl, TcpRepr, TcpSeqNumber};

use super::flight::Flight;
use super::interface::Interface;
use super::memory::{Lease, Pool, RING};
use super::packets::{self, Flow, Outbox, Packet};
use super::receiving::Receiving;
use super::sending::Sending;

const OPENING_PATIENCE: Duration = Duration::from_secs(30);
const KEEPALIVE: Duration = Duration::from_secs(60);
/// A peer that has missed three keepalives is gone.
const SILENCE_PATIENCE: Duration = Duration::from_secs(200);
/// How long a connection that nobody holds may go without progress.
const ORPHAN_PATIENCE: Duration = Duration::from_secs(60);
const REVIEW_INTERVAL: Duration = Duration::from_secs(1);
/// What a peer takes if its SYN does not say, and the least that we believe.
const DEFAULT_MSS: usize = 536;
const LEAST_MSS: usize = 64;
/// A frame of so much data makes at most one GSO message on the UDP socket.
const FRAME_LEN: usize = 60 << 10;

pub struct Connection {
    sockets: SocketSet<'static>,
    handle: SocketHandle,
    halves: Halves,
    /// When smoltcp's clock showed zero, but for its jumps.
    origin: Instant,
    jumped: smoltcp::time::Duration,
    /// The peer has called, and is not answered until we know whether to refuse.
    is_held: bool,
    has_opened: bool,
    has_peers_fin: bool,
    /// Nothing more is to be sent.
    is_over: bool,
    is_orphan: bool,
    error: Option<ErrorKind>,
    /// When to give up, unless the peer is heard from.
    expires_at: Instant,
    review_at: Instant,
    reader: Option<Waker>,
    writer: Option<Waker>,
}

/// All that a segment passes on its way out of smoltcp.
struct Halves {
    flow: Flow,
    sending: Sending,
    receiving: Receiving,
}

impl Connection {
    /// It is closed until [`Self::call`] or [`Self::hold`].
    pub fn new(flow: Flow, pool: &Rc<Pool>, now: Instant) -> Self {
        let ring = || SocketBuffer::new(vec![0; RING]);
        let mut socket = Socket::new(ring(), ring());
        // Data is acknowledged once for each batch, and the writer's TCP has done the waiting.
        socket.set_ack_delay(None);
        socket.set_nagle_enabled(false);
        socket.set_keep_alive(Some(KEEPALIVE.into()));
        let mut sockets = SocketSet::new(Vec::with_capacity(1));
        Self {
            handle: sockets.add(socket),
            sockets,
            halves: Halves {
                flow,
                sending: Sending::new(Flight::new(DEFAULT_MSS, now), Lease::new(pool)),
                receiving: Receiving::new(Lease::new(pool)),
            },
            origin: now,
            jumped: smoltcp::time::Duration::ZERO,
            is_held: false,
            has_opened: false,
            has_peers_fin: false,
            is_over: false,
            is_orphan: false,
            error: None,
            expires_at: now + OPENING_PATIENCE,
            review_at: now + REVIEW_INTERVAL,
            reader: None,
            writer: None,
        }
    }

    pub fn call(&mut self, interface: &mut Interface) {
        let Flow { local, remote } = self.halves.flow;
        let called = self
            .socket_mut()
            .connect(interface.context(), remote, local);
        if called.is_err() {
            self.fail(ErrorKind::InvalidInput);
        }
    }

    /// Makes ready for the peer's SYN, which is answered after [`Self::answer`].
    pub fn hold(&mut self) {
        let local = self.halves.flow.local;
        self.is_held = self.socket_mut().listen(local).is_ok();
    }

    pub fn answer(&mut self) {
        self.is_held = false;
    }

    fn socket(&self) -> &Socket<'static> {
        self.sockets.get(self.handle)
    }

    fn socket_mut(&mut self) -> &mut Socket<'static> {
        self.sockets.get_mut(self.handle)
    }

    fn clock(&self, now: Instant) -> smoltcp::time::Instant {
        smoltcp::time::Instant::ZERO + (now - self.origin).into() + self.jumped
    }

    /// `bytes` is the packet that holds `segment`.
    pub fn receive(
        &mut self,
        (bytes, segment): (&[u8], &TcpRepr),
        interface: &mut Interface,
        outbox: &mut Outbox,
        now: Instant,
    ) {
        let before = self.socket().state();
        let is_first = matches!(before, State::Listen | State::SynSent);
        let mut syn = Vec::new();
        if is_first && segment.control == TcpControl::Syn {
            self.halves.take_syn(segment, outbox.mtu, &mut syn);
        } else if self.error.is_some() || !self.halves.receiving.admits(segment) {
            return;
        }
        let (clock, halves) = (self.clock(now), &mut self.halves);
        let bytes = if syn.is_empty() { bytes } else { &syn };
        let mut emit = |packet: Packet| halves.pass(packet, &[], outbox, now);
        interface.receive(bytes, &mut self.sockets, clock, &mut emit);

        let (socket, acked) = (
            self.sockets.get::<Socket>(self.handle),
            halves.sending.flight.acked,
        );
        let state = socket.state();
        if segment.control == TcpControl::Rst {
            match (before, state) {
                (State::SynSent, State::Closed) => self.fail(ErrorKind::ConnectionRefused),
                (State::TimeWait | State::Closed, _) => {}
                (_, State::Closed | State::Listen) => self.fail(ErrorKind::ConnectionReset),
                _ => {}
            }
            return;
        }
        if matches!(state, State::Listen | State::SynSent | State::SynReceived) {
            return;
        }
        let is_done = matches!(state, State::FinWait2 | State::TimeWait | State::Closed);
        halves.sending.on_segment(segment, socket, is_done, now);
        self.has_opened = true;
        self.has_peers_fin |= matches!(state, State::CloseWait | State::Closing | State::TimeWait);
        if !self.is_orphan {
            self.expires_at = now + SILENCE_PATIENCE;
        } else if halves.receiving.unread(socket) > 0 {
            self.fail(ErrorKind::ConnectionAborted);
        } else if halves.sending.flight.acked > acked {
            self.expires_at = now + ORPHAN_PATIENCE;
        }
        // The handshake ends before the caller learns that it has. If the caller reset the
        // connection first, the peer's program would never see it.
        if before == State::SynSent {
            self.poll(interface, outbox, &[], now);
        }
        self.wake();
    }

    /// An ICMP error ends only a connection that has not opened yet (RFC 5461).
    pub fn on_unreachable(&mut self, why: ErrorKind) {
        if self.socket().state() == State::SynSent {
            self.fail(why);
        }
    }

    pub fn on_too_big(&mut self, mtu: usize) {
        let mss = packets::segment_room(mtu, self.halves.flow.remote.ip());
        self.halves.sending.flight.narrow(mss.max(DEFAULT_MSS));
    }

    /// Sends all that is due, and returns when to be called again.
    pub fn send(
        &mut self,
        interface: &mut Interface,
        outbox: &mut Outbox,
        now: Instant,
    ) -> Option<Instant> {
        if self.is_over {
            return None;
        }
        if now >= self.expires_at {
            self.fail(ErrorKind::TimedOut);
        }
        if self.is_held {
            return Some(self.expires_at);
        }
        let mut timer = self.poll(interface, outbox, &[], now);
        let repeats = self.halves.sending.flight.take_repeats(now);
        if let Some(timeout) = timer.filter(|_| !repeats.is_empty()) {
            self.jumped += timeout.max(self.clock(now)) - self.clock(now);
            timer = self.poll(interface, outbox, &repeats, now);
        }
        // smoltcp is not left to finish TIME-WAIT, at whose end it throws unread data away.
        if matches!(self.socket().state(), State::Closed | State::TimeWait) {
            self.is_over = true;
            self.wake();
            return None;
        }
        let review = self.review(now);
        if self.has_opened {
            self.halves.send_news(outbox);
        }
        let clock = self.clock(now);
        let timer = timer.map(|at| now + Duration::from(at.max(clock) - clock));
        let repeat = self.halves.sending.flight.deadline();
        let deadlines = [timer, repeat, review, Some(self.expires_at)];
        deadlines.into_iter().flatten().min()
    }

    fn poll(
        &mut self,
        interface: &mut Interface,
        outbox: &mut Outbox,
        repeats: &[Range<u64>],
        now: Instant,
    ) -> Option<smoltcp::time::Instant> {
        let (clock, halves) = (self.clock(now), &mut self.halves);
        let mut emit = |packet: Packet| halves.pass(packet, repeats, outbox, now);
        interface.send(&mut self.sockets, clock, &mut emit)
    }

    /// Gives back memory that is not in use. Returns when to look again, if there is a point.
    fn review(&mut self, now: Instant) -> Option<Instant> {
        let (socket, halves) = (self.sockets.get_mut(self.handle), &mut self.halves);
        if now >= self.review_at {
            self.review_at = now + REVIEW_INTERVAL;
            halves.sending.review(socket);
            halves.receiving.review();
        }
        let has_borrowed = halves.sending.has_borrowed(socket) || halves.receiving.has_borrowed();
        has_borrowed.then_some(self.review_at)
    }

    /// Ends the connection at once, with a reset if the peer still has it.
    pub fn fail(&mut self, why: ErrorKind) {
        self.error.get_or_insert(why);
        self.is_held = false;
        self.socket_mut().abort();
        self.wake();
    }

    /// Nobody holds it any more. As with a kernel's socket, what was written is still delivered,
    /// and data that nobody will read draws a reset.
    pub fn abandon(&mut self, now: Instant) {
        (self.is_orphan, self.expires_at) = (true, now + ORPHAN_PATIENCE);
        if self.has_opened && self.halves.receiving.unread(self.socket()) == 0 {
            self.close();
        } else {
            self.fail(ErrorKind::ConnectionAborted);
        }
    }

    pub fn is_over(&self) -> bool {
        self.is_over
    }

    pub fn can_be_forgotten(&self) -> bool {
        self.is_orphan && self.is_over
    }

    /// Sends a FIN after all that was written.
    pub fn close(&mut self) {
        self.socket_mut().close();
    }

    fn wake(&mut self) {
        let wakers = [self.reader.take(), self.writer.take()];
        wakers.into_iter().flatten().for_each(Waker::wake);
    }

    pub fn poll_open(&mut self, cx: &Context) -> Poll<io::Result<()>> {
        self.poll_until(cx, self.has_opened)
    }

    /// Ready once both sides have closed, and all is acknowledged.
    pub fn poll_end(&mut self, cx: &Context) -> Poll<io::Result<()>> {
        self.poll_until(cx, self.is_over && self.error.is_none())
    }

    fn poll_until(&mut self, cx: &Context, is_done: bool) -> Poll<io::Result<()>> {
        match self.error {
            _ if is_done => Poll::Ready(Ok(())),
            Some(error) => Poll::Ready(Err(error.into())),
            None => {
                self.writer = Some(cx.waker().clone());
                Poll::Pending
            }
        }
    }

    /// As [`Receiving::read`]. At the end of the stream it gives zero without calling `take`.
    pub fn poll_read(
        &mut self,
        waker: &Waker,
        take: impl FnOnce(&[u8]) -> Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        let (socket, receiving) = (
            self.sockets.get_mut(self.handle),
            &mut self.halves.receiving,
        );
        match self.error {
            _ if receiving.unread(socket) > 0 => receiving.read(socket, take),
            _ if self.has_peers_fin => Poll::Ready(Ok(0)),
            Some(error) => Poll::Ready(Err(error.into())),
            None => {
                self.reader = Some(waker.clone());
                Poll::Pending
            }
        }
    }

    /// As [`Sending::write`].
    pub fn poll_write(
        &mut self,
        waker: &Waker,
        fill: impl FnOnce(&mut [u8]) -> Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        if let Some(error) = self.error {
            return Poll::Ready(Err(error.into()));
        }
        self.writer = Some(waker.clone());
        let socket = self.sockets.get_mut(self.handle);
        self.halves.sending.write(socket, fill)
    }
}

impl Halves {
    /// Writes the peer's SYN to `out` as smoltcp is to see it: asking for whole frames.
    fn take_syn(&mut self, syn: &TcpRepr, mtu: usize, out: &mut Vec<u8>) {
        let (from, to) = (self.flow.remote.ip(), self.flow.local.ip());
        let asked = syn.max_seg_size.map_or(DEFAULT_MSS, usize::from);
        let mss = asked.max(LEAST_MSS).min(packets::segment_room(mtu, to));
        self.sending.flight.mss = mss;
        self.receiving.on_syn(syn);
        let syn = TcpRepr {
            max_seg_size: Some((FRAME_LEN / mss * mss) as u16),
            payload: &[],
            ..*syn
        };
        packets::write_segment(out, from, to, &syn);
    }

    fn pass(&mut self, packet: Packet, repeats: &[Range<u64>], outbox: &mut Outbox, now: Instant) {
        let Some(mut segment) = packet.segment(&ChecksumCapabilities::ignored()) else {
            return;
        };
        let own_mss = packets::segment_room(outbox.mtu, packet.source) as u16;
        segment.max_seg_size = segment.max_seg_size.and(Some(own_mss));
        self.receiving.note(&segment);
        let mss = self.sending.flight.mss;
        self.sending.pass(segment, repeats, now, |mut part| {
            self.receiving.stamp(&mut part);
            outbox.push_segment(self.flow, &part, mss);
        });
    }

    /// smoltcp knows neither that a segment of its was held back, nor that our window has grown.
    fn send_news(&mut self, outbox: &mut Outbox) {
        let mss = self.sending.flight.mss;
        if let Some(ack) = self.receiving.news(mss) {
            let mut segment = bare_segment(self.flow, self.sending.next_number(), ack);
            self.receiving.stamp(&mut segment);
            outbox.push_segment(self.flow, &segment, mss);
        }
    }
}

/// An acknowledgment, with no window yet.
pub fn bare_segment(flow: Flow, number: TcpSeqNumber, ack: TcpSeqNumber) -> TcpRepr<'static> {
    TcpRepr {
        src_port: flow.local.port(),
        dst_port: flow.remote.port(),
        control: TcpControl::None,
        seq_number: number,
        ack_number: Some(ack),
        window_len: 0,
        window_scale: None,
        max_seg_size: None,
        sack_permitted: false,
        sack_ranges: [None; 3],
        timestamp: None,
        payload: &[],
    }
}
