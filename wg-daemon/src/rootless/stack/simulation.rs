//! Two hosts with one connection between them, on a virtual clock and a wire that the caller
//! controls. It serves the tests and the fuzz target.

use std::collections::VecDeque;
use std::io;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use ipnet::IpNet;
use smoltcp::phy::ChecksumCapabilities;
use smoltcp::wire::{TcpControl, TcpRepr};
use wg_engine::offload::HEADER_LEN;

use super::connection::Connection;
use super::host::Host;
use super::packets::{Flow, Outbox, Packet};

pub const MTU: usize = 1420;
const PORT: u16 = 7;

pub struct End {
    pub host: Host,
    pub flow: Flow,
    /// Frames on their way to this end, each with the time of its arrival.
    pub wire: VecDeque<(Instant, Vec<u8>)>,
    pub written: usize,
    pub read: usize,
    /// Whether all that was read is what the other end wrote.
    pub is_intact: bool,
}

pub struct Pair {
    pub ends: [End; 2],
    pub now: Instant,
    pub delay: Duration,
}

/// The byte at an offset of either stream. Its period divides no buffer's or segment's size.
fn pattern(offset: usize) -> u8 {
    (offset % 251) as u8
}

impl End {
    pub fn change<T>(&mut self, work: impl FnOnce(&mut Connection) -> T) -> Option<T> {
        self.host.make_due(self.flow);
        self.host.connection(self.flow).map(work)
    }

    /// Writes until so much has been written in all, or there is no room.
    pub fn write_until(&mut self, total: usize) {
        while self.written < total {
            let offsets = self.written..total;
            let fill = |room: &mut [u8]| {
                let places = room.iter_mut().zip(offsets);
                Poll::Ready(Ok(places.map(|(byte, at)| *byte = pattern(at)).count()))
            };
            match self.change(|it| it.poll_write(Waker::noop(), fill)) {
                Some(Poll::Ready(Ok(len))) => self.written += len,
                _ => return,
            }
        }
    }

    /// Reads until so much has been read in all. Ready once the stream has ended.
    pub fn read_until(&mut self, total: usize) -> Poll<io::Result<()>> {
        while self.read < total {
            let (offsets, mut is_intact) = (self.read..total, true);
            let take = |bytes: &[u8]| {
                let places = bytes.iter().zip(offsets);
                let checked = places.map(|(byte, at)| is_intact &= *byte == pattern(at));
                Poll::Ready(Ok(checked.count()))
            };
            match self.change(|it| it.poll_read(Waker::noop(), take)) {
                Some(Poll::Ready(Ok(len @ 1..))) => self.read += len,
                Some(other) => return other.map_ok(drop),
                None => break,
            }
            self.is_intact &= is_intact;
        }
        Poll::Pending
    }

    #[cfg(test)]
    pub fn poll_end(&mut self) -> Poll<io::Result<()>> {
        let cx = std::task::Context::from_waker(Waker::noop());
        let ended = self.change(|it| it.poll_end(&cx));
        ended.unwrap_or(Poll::Pending)
    }
}

impl Pair {
    /// The first end has called and the second has answered, which the first has yet to hear.
    pub fn new(is_ipv6: bool, delay: Duration) -> Self {
        let texts = match is_ipv6 {
            true => ["fd00::1/64", "fd00::2/64"],
            false => ["10.0.0.1/24", "10.0.0.2/24"],
        };
        let addresses = texts.map(|text| text.parse::<IpNet>().expect("a prefix"));
        let [mut caller, mut called] = addresses.map(|it| Host::new(&[it], MTU, [7, 11]));
        let now = Instant::now();
        let mut calls = called.listen(None, PORT).expect("a free port");
        let flow = caller.call((addresses[1].addr(), PORT).into(), now);
        caller.send(now);
        called.receive(&caller.outbox.pop().expect("a SYN"), now);
        let flows = [flow.expect("a call"), calls.try_recv().expect("a call")];
        let mut ends = [(caller, flows[0]), (called, flows[1])].map(|(host, flow)| End {
            host,
            flow,
            wire: VecDeque::new(),
            written: 0,
            read: 0,
            is_intact: true,
        });
        ends[1].change(Connection::answer);
        Self { ends, now, delay }
    }

    /// Puts all that the hosts have to send on the wire, except what `passes` refuses. That is
    /// given the sender's index and each packet's frame.
    pub fn send(&mut self, mut passes: impl FnMut(usize, &[u8]) -> bool) {
        for from in 0..2 {
            self.ends[from].host.send(self.now);
            while let Some(frame) = self.ends[from].host.outbox.pop() {
                let frames = split(frame).into_iter().filter(|it| passes(from, it));
                let arrivals = frames.map(|frame| (self.now + self.delay, frame));
                self.ends[1 - from].wire.extend(arrivals);
            }
        }
    }

    /// Moves the clock to the next arrival or timer, and delivers what has arrived by then.
    pub fn advance(&mut self) {
        let next = |end: &End| [end.wire.front().map(|it| it.0), end.host.deadline()];
        let next = self.ends.iter().flat_map(next).flatten().min();
        self.now = next.map_or(self.now + Duration::from_secs(1), |at| at.max(self.now));
        for end in &mut self.ends {
            while let Some((_, frame)) = end.wire.pop_front_if(|it| it.0 <= self.now) {
                end.host.receive(&frame, self.now);
            }
        }
    }
}

/// Does to a frame what the packet process would.
fn split(frame: Vec<u8>) -> Vec<Vec<u8>> {
    let mss = usize::from(u16::from_ne_bytes([frame[4], frame[5]]));
    if mss == 0 {
        return vec![frame];
    }
    let packet = Packet::parse(&frame[HEADER_LEN..]).expect("a packet");
    let whole = packet.segment(&ChecksumCapabilities::ignored());
    let (whole, (local, remote)) = whole.zip(packet.ends()).expect("a segment");
    let mut parts = Outbox::new(MTU, 0);
    for (number, payload) in whole.payload.chunks(mss).enumerate() {
        let is_last = (number + 1) * mss >= whole.payload.len();
        let part = TcpRepr {
            seq_number: whole.seq_number + number * mss,
            control: if is_last {
                whole.control
            } else {
                TcpControl::None
            },
            payload,
            ..whole
        };
        parts.push_segment(Flow { local, remote }, &part, mss);
    }
    std::iter::from_fn(|| parts.pop()).collect()
}

/// Reads `input` as steps of four bytes, in which the two ends use their connection while the
/// wire loses, repeats, reorders and alters packets. Unless it has altered one, the streams must
/// arrive intact.
pub fn fuzz(input: &[u8]) {
    let Some((&family, steps)) = input.split_first() else {
        return;
    };
    let mut pair = Pair::new(family & 1 == 1, Duration::from_millis(5));
    let _sockets = pair.ends.each_mut().map(|end| end.host.bind(PORT));
    let mut is_altered = false;
    for &[kind, side, a, b] in steps.as_chunks().0 {
        let (now, end) = (pair.now, &mut pair.ends[usize::from(side & 1)]);
        let amount = usize::from(u16::from_le_bytes([a, b]));
        let index = usize::from(side >> 1) % end.wire.len().max(1);
        match kind % 32 {
            0..5 => end.write_until(end.written + amount),
            5..9 => _ = end.read_until(end.read + amount),
            9 if a == 0 => _ = end.change(Connection::close),
            10 if amount == 0 => _ = end.change(|it| it.abandon(now)),
            11 => _ = end.wire.remove(index),
            12 => end.wire.extend(end.wire.get(index).cloned()),
            13 => end.wire.rotate_left(index),
            14 => end.host.send_datagram(end.flow, &vec![0; amount]),
            15 => pair.now += Duration::from_millis(amount as u64),
            16..19 if family & 2 == 2 => {
                if let Some((_, frame)) = end.wire.get_mut(index) {
                    let at = HEADER_LEN + usize::from(a) % 80 % (frame.len() - HEADER_LEN);
                    // With an offload header the checksums count as checked.
                    (frame[0], frame[at], is_altered) = (1, frame[at] ^ b, true);
                }
            }
            _ => pair.advance(),
        }
        pair.send(|_, _| true);
    }
    assert!(is_altered || pair.ends.iter().all(|end| end.is_intact));
    pair.ends[0].host.receive(input, pair.now);
}
