//! What a connection has sent and not seen acknowledged, and which of it is to be sent again.
//!
//! smoltcp ignores selective acknowledgments, and waits a second or more for a second loss in one
//! window. This finds losses by time instead (RACK-TLP, RFC 8985). Places in the stream are
//! offsets from the SYN, and the FIN takes one as a byte does.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::congestion::Cubic;

/// These two make the first timeout a second, as RFC 6298 has it.
const FIRST_ROUND_TRIP: Duration = Duration::from_millis(300);
const FIRST_VARIATION: Duration = Duration::from_millis(175);
/// As in Linux.
const LEAST_MARGIN: Duration = Duration::from_millis(200);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(30);
const PROBE_MARGIN: Duration = Duration::from_millis(10);
/// A receiver holds back its acknowledgment of a lone segment for about this long.
const DELAYED_ACK: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq)]
enum State {
    Travelling,
    Lost,
    /// Acknowledged selectively.
    Delivered,
}

struct Segment {
    range: Range<u64>,
    sent_at: Instant,
    /// Counts transmissions, so that two in one instant still have an order.
    serial: u64,
    state: State,
    is_repeat: bool,
}

pub struct Flight {
    pub mss: usize,
    /// All before this is acknowledged.
    pub acked: u64,
    /// All before this has been sent.
    pub sent: u64,
    /// They cover `acked..sent`, in order.
    segments: VecDeque<Segment>,
    /// By [`State`].
    bytes: [u64; 3],
    last_serial: u64,
    /// The serial of the latest transmission that has arrived, and how long it took.
    delivered: (u64, Duration),
    round_trip: RoundTrip,
    congestion: Cubic,
    /// Losses before this belong to the last reduction of the window.
    recovery_end: u64,
    /// One repeat may leave although the window is full.
    has_credit: bool,
    /// Half the window or more was in use after the last transmission.
    is_window_limited: bool,
    /// When the timeout began to run.
    progress_at: Instant,
    has_probed: bool,
    timeouts: u32,
    /// When a segment that has been overtaken will count as lost.
    overdue_at: Option<Instant>,
}

struct RoundTrip {
    smoothed: Duration,
    variation: Duration,
    least: Option<Duration>,
}

impl Flight {
    pub fn new(mss: usize, now: Instant) -> Self {
        Self {
            mss,
            acked: 1,
            sent: 1,
            segments: VecDeque::new(),
            bytes: [0; 3],
            last_serial: 0,
            delivered: (0, Duration::ZERO),
            round_trip: RoundTrip {
                smoothed: FIRST_ROUND_TRIP,
                variation: FIRST_VARIATION,
                least: None,
            },
            congestion: Cubic::new(),
            recovery_end: 0,
            has_credit: false,
            is_window_limited: false,
            progress_at: now,
            has_probed: false,
            timeouts: 0,
            overdue_at: None,
        }
    }

    /// How many more whole segments may leave, if the list is to stay within `max_segments`
    /// and all before `written` has yet to.
    pub fn room(&self, written: u64, max_segments: usize) -> usize {
        let pending = written.saturating_sub(self.acked + self.bytes[State::Delivered as usize]);
        let by_window = self.window().saturating_sub(pending) as usize / self.mss;
        let unsent = written.saturating_sub(self.sent) as usize / self.mss;
        by_window.min(max_segments.saturating_sub(self.segments.len() + unsent))
    }

    fn window(&self) -> u64 {
        (self.congestion.segments() * self.mss) as u64
    }

    /// All up to `end` has now been sent.
    pub fn extend(&mut self, end: u64, now: Instant) {
        if self.segments.is_empty() {
            self.progress_at = now;
        }
        while self.sent < end {
            let range = self.sent..end.min(self.sent + self.mss as u64);
            self.bytes[State::Travelling as usize] += range.end - range.start;
            self.sent = range.end;
            self.last_serial += 1;
            self.segments.push_back(Segment {
                range,
                sent_at: now,
                serial: self.last_serial,
                state: State::Travelling,
                is_repeat: false,
            });
        }
        self.is_window_limited = 2 * (self.sent - self.acked) >= self.window();
    }

    pub fn on_ack(&mut self, acked: u64, blocks: impl Iterator<Item = Range<u64>>, now: Instant) {
        let (mut sample, before) = (None, self.undelivered());
        while let Some(first) = self.segments.front_mut() {
            if first.range.end > acked {
                let part = acked.saturating_sub(first.range.start);
                self.bytes[first.state as usize] -= part;
                first.range.start += part;
                break;
            }
            sample = self.deliver(0, now).or(sample);
            let range = self.segments.pop_front().map_or(0..0, |first| first.range);
            self.bytes[State::Delivered as usize] -= range.end - range.start;
        }
        for block in blocks {
            let first = self
                .segments
                .partition_point(|it| it.range.start < block.start);
            let end = self
                .segments
                .partition_point(|it| it.range.end <= block.end);
            for index in first..end {
                sample = self.deliver(index, now).or(sample);
            }
        }
        if let Some(sample) = sample {
            self.round_trip.add(sample);
        }
        if acked > self.acked {
            // A probe of a closed window is not listed, but may be taken.
            (self.acked, self.sent) = (acked, self.sent.max(acked));
            (self.progress_at, self.has_probed, self.timeouts) = (now, false, 0);
        }
        let may_grow = self.acked >= self.recovery_end || self.congestion.is_in_slow_start();
        if may_grow && self.is_window_limited {
            let segments = (before - self.undelivered()) as f64 / self.mss as f64;
            self.congestion
                .grow(segments, self.round_trip.smoothed, now);
        }
    }

    fn undelivered(&self) -> u64 {
        self.bytes[State::Travelling as usize] + self.bytes[State::Lost as usize]
    }

    /// Returns the round trip, if it is beyond doubt.
    fn deliver(&mut self, index: usize, now: Instant) -> Option<Duration> {
        if self.set_state(index, State::Delivered) == State::Delivered {
            return None;
        }
        let segment = &self.segments[index];
        let took = now - segment.sent_at;
        // An answer that comes too soon for the repeat is to the original.
        if !segment.is_repeat || Some(took) >= self.round_trip.least {
            self.delivered = self.delivered.max((segment.serial, took));
        }
        (!segment.is_repeat).then_some(took)
    }

    /// Returns the state before.
    fn set_state(&mut self, index: usize, state: State) -> State {
        let segment = &mut self.segments[index];
        let len = segment.range.end - segment.range.start;
        self.bytes[segment.state as usize] -= len;
        self.bytes[state as usize] += len;
        std::mem::replace(&mut segment.state, state)
    }

    /// The path takes only shorter segments, so those under way will not arrive.
    pub fn narrow(&mut self, mss: usize) {
        if mss < self.mss {
            self.mss = mss;
            self.lose_all(false);
            self.has_credit = true;
        }
    }

    fn lose_all(&mut self, even_delivered: bool) {
        for index in 0..self.segments.len() {
            if even_delivered || self.segments[index].state == State::Travelling {
                self.set_state(index, State::Lost);
            }
        }
    }

    /// What to send again now, in order. It counts as sent.
    pub fn take_repeats(&mut self, now: Instant) -> Vec<Range<u64>> {
        let mut repeats: Vec<Range<u64>> = Vec::new();
        self.find_losses(now);
        if self.timeout_at().is_some_and(|at| at <= now) {
            self.time_out(now);
        }
        for index in 0..self.segments.len() {
            let is_full = self.bytes[State::Travelling as usize] >= self.window();
            if self.bytes[State::Lost as usize] == 0 || is_full && !self.has_credit {
                break;
            }
            if self.segments[index].state != State::Lost {
                continue;
            }
            self.has_credit = false;
            self.set_state(index, State::Travelling);
            self.last_serial += 1;
            let segment = &mut self.segments[index];
            (segment.sent_at, segment.serial, segment.is_repeat) = (now, self.last_serial, true);
            match repeats.last_mut() {
                Some(last) if last.end == segment.range.start => last.end = segment.range.end,
                _ => repeats.push(segment.range.clone()),
            }
        }
        repeats
    }

    fn find_losses(&mut self, now: Instant) {
        self.overdue_at = None;
        if self.bytes[State::Delivered as usize] == 0 && self.acked >= self.recovery_end {
            return;
        }
        let (serial, took) = self.delivered;
        let patience = took + self.round_trip.least.unwrap_or_default() / 4;
        for index in 0..self.segments.len() {
            let segment = &self.segments[index];
            if segment.state != State::Travelling || segment.serial >= serial {
                continue;
            }
            let at = segment.sent_at + patience;
            if at > now {
                self.overdue_at = Some(self.overdue_at.map_or(at, |other| other.min(at)));
                continue;
            }
            if segment.range.start >= self.recovery_end {
                self.begin_recovery();
            }
            self.set_state(index, State::Lost);
        }
    }

    fn begin_recovery(&mut self) {
        self.congestion.on_loss();
        (self.recovery_end, self.has_credit) = (self.sent, true);
    }

    /// First the last segment goes again, whose answer shows what else is missing. If that
    /// brings nothing, all is taken for lost.
    fn time_out(&mut self, now: Instant) {
        (self.progress_at, self.has_credit) = (now, true);
        if !std::mem::replace(&mut self.has_probed, true) {
            let mut states = self.segments.iter().map(|segment| segment.state);
            if let Some(last) = states.rposition(|state| state == State::Travelling) {
                self.set_state(last, State::Lost);
            }
            return;
        }
        if self.acked >= self.recovery_end {
            self.begin_recovery();
        }
        self.congestion.on_timeout();
        // A receiver may throw away what it has acknowledged selectively.
        self.lose_all(self.timeouts > 0);
        self.timeouts += 1;
    }

    fn timeout_at(&self) -> Option<Instant> {
        let trip = &self.round_trip;
        let wait = match self.segments.len() {
            0 => return None,
            _ if self.has_probed => {
                let first = trip.smoothed + LEAST_MARGIN.max(4 * trip.variation);
                first * (1 << self.timeouts.min(8))
            }
            1 => 2 * trip.smoothed + DELAYED_ACK,
            _ => 2 * trip.smoothed + PROBE_MARGIN,
        };
        Some(self.progress_at + wait.min(LONGEST_TIMEOUT))
    }

    /// When to ask for repeats again.
    pub fn deadline(&self) -> Option<Instant> {
        self.timeout_at().into_iter().chain(self.overdue_at).min()
    }

    /// Frees the room that a large window's list took.
    pub fn shrink(&mut self) {
        self.segments.shrink_to_fit();
    }
}

impl RoundTrip {
    fn add(&mut self, sample: Duration) {
        (self.smoothed, self.variation) = match self.least {
            None => (sample, sample / 2),
            Some(_) => (
                (7 * self.smoothed + sample) / 8,
                (3 * self.variation + self.smoothed.abs_diff(sample)) / 4,
            ),
        };
        self.least = Some(self.least.map_or(sample, |least| least.min(sample)));
    }
}
