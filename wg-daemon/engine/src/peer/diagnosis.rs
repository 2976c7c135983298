//! Infers a peer's [`Problem`]s from what happens to its handshakes and packets.
//!
//! Nothing in the protocol reads this state.

use std::net::IpAddr;

use crate::{Instant, Problem};

#[derive(Default)]
pub(super) struct Diagnosis {
    /// Why there is no handshake. The next one clears it.
    handshake: Option<(Problem, Instant)>,
    refused_source: Option<(IpAddr, Instant)>,
    /// Responses in a row whose keys the initiator has not used.
    unused_responses: u8,
    /// Whether the last event about the peer said that it is connected.
    pub connected: bool,
}

impl Diagnosis {
    /// Each problem, with when it was last seen.
    pub fn problems(&self) -> impl Iterator<Item = (Problem, Instant)> {
        let refused = self.refused_source;
        let refused = refused.map(|(source, when)| (Problem::SourceNotAllowed(source), when));
        self.handshake.into_iter().chain(refused)
    }

    pub fn has(&self, problem: Problem) -> bool {
        self.problems().any(|(known, _)| known == problem)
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
    }
}
