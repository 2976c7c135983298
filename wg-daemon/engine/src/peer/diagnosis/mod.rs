//! Infers a peer's [`Problem`]s from what happens to its handshakes and packets.
//!
//! Nothing in the protocol reads this state.

mod moves;
mod requests;

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use crate::packet::{ip, request};
use crate::{Instant, Problem};
use moves::Move;
use requests::{Crossings, Requests};

pub(crate) use requests::Direction;

const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Diagnosis {
    /// Why there is no handshake. The next one clears it.
    handshake: Option<(Problem, Instant)>,
    refused_source: Option<(IpAddr, Instant)>,
    /// Responses in a row whose keys the initiator has not used.
    unused_responses: u8,
    /// Whether the last event about the peer said that it is connected.
    pub connected: bool,
    /// Made at the first handshake, so that an idle peer stays small and no packet allocates.
    traffic: Option<Box<Traffic>>,
    /// Whether `traffic` has requests. The data path asks, and should not have to look there.
    pub has_waiting_requests: bool,
    /// For each direction, when a packet is next wanted for `crossings`.
    next_sample: [Instant; 2],
}

#[derive(Default)]
struct Traffic {
    requests: Option<Requests>,
    crossings: Crossings,
    last_move: Option<Move>,
}

impl Diagnosis {
    /// Each problem, with when it was last seen.
    pub fn problems(
        &self,
        rx_bytes: u64,
        now: Instant,
    ) -> impl Iterator<Item = (Problem, Instant)> {
        let refused = self.refused_source;
        let refused = refused.map(|(source, when)| (Problem::SourceNotAllowed(source), when));
        let traffic = self.traffic.as_deref();
        let shared_key = traffic.and_then(|traffic| traffic.last_move.as_ref()?.problem(now));
        // Either of these explains by itself why requests get no answer.
        let traffic = traffic.filter(|_| self.handshake.is_none() && shared_key.is_none());
        let unanswered =
            traffic.and_then(|it| it.requests.as_ref()?.problem(&it.crossings, rx_bytes, now));
        let problems = [self.handshake, refused, shared_key, unanswered];
        problems.into_iter().flatten()
    }

    pub fn has_stale_timestamp(&self) -> bool {
        matches!(self.handshake, Some((Problem::StaleTimestamp, _)))
    }

    pub fn note(&mut self, problem: Problem, now: Instant) {
        match problem {
            Problem::SourceNotAllowed(source) => self.refused_source = Some((source, now)),
            _ => self.handshake = Some((problem, now)),
        }
    }

    pub fn response_sent(&mut self, now: Instant) {
        self.unused_responses = self.unused_responses.saturating_add(1);
        // Two prove nothing: one may have been lost, and the latest has had no time yet.
        if self.unused_responses > 2 {
            self.note(Problem::WrongPresharedKey, now);
        }
    }

    /// A problem that was noted after the initiation was `sent` is more exact than "no
    /// response", and so it stays.
    pub fn initiation_unanswered(&mut self, sent: Instant, now: Instant) {
        let known = self.handshake;
        if known.is_none_or(|(problem, when)| problem == Problem::NoResponse || when < sent) {
            self.note(Problem::NoResponse, now);
        }
    }

    pub fn handshake_completed(&mut self) {
        self.handshake = None;
        self.unused_responses = 0;
        // What was sent under the old keys may have been lost with them.
        let requests = &mut self.traffic.get_or_insert_default().requests;
        requests.take_if(|requests| requests.direction == Direction::Sent);
        self.has_waiting_requests = requests.is_some();
    }

    #[inline]
    pub fn wants_sample(&self, direction: Direction, now: Instant) -> bool {
        now >= self.next_sample[direction as usize]
    }

    /// False for most packets of a stream that flows one way only.
    #[inline]
    pub fn can_learn_from(&self, (direction, packet): (Direction, &[u8]), now: Instant) -> bool {
        let is_request = |header| request::expects_answer(&header, packet);
        self.has_waiting_requests
            || self.wants_sample(direction, now)
            || ip::Header::parse(packet).is_some_and(is_request)
    }

    #[cold]
    pub fn sample(&mut self, (direction, packet): (Direction, &[u8]), now: Instant) {
        self.next_sample[direction as usize] = now + SAMPLE_INTERVAL;
        if let Some(traffic) = &mut self.traffic {
            traffic.crossings.note(direction, packet, now);
        }
    }

    #[cold]
    pub fn observe(&mut self, packet: (Direction, &[u8]), rx_bytes: u64, now: Instant) {
        if let Some(traffic) = &mut self.traffic {
            requests::observe(&mut traffic.requests, packet, rx_bytes, now);
            self.has_waiting_requests = traffic.requests.is_some();
        }
    }

    /// The endpoint has moved along `path`, by a message under the keys with this index.
    #[cold]
    pub fn moved(&mut self, path: (SocketAddr, SocketAddr), index: u32, now: Instant) -> News {
        let Some(Traffic { last_move, .. }) = self.traffic.as_deref_mut() else {
            return News::Roamed;
        };
        let is_shared = |it: &Move| it.problem(now).is_some();
        let was_shared = last_move.as_ref().is_some_and(is_shared);
        let this = Move::after(last_move.as_ref(), path, index, now);
        match (was_shared, is_shared(last_move.insert(this))) {
            (_, false) => News::Roamed,
            (false, true) => News::KeyInUseTwice,
            (true, true) => News::None,
        }
    }
}

/// What a move of the endpoint has to tell.
pub(super) enum News {
    Roamed,
    KeyInUseTwice,
    None,
}
