//! The queues in which handshake messages wait, and the judgement that the device is under
//! load. Every queue has a bound.
//!
//! A cookie costs an honest peer five seconds, so a crowd that can be served sooner is not
//! asked for one. A flood is told from a crowd by its few sources, its failures or its size.

use std::collections::{HashMap, VecDeque};
use std::net::IpAddr;
use std::time::Duration;

use arrayvec::ArrayVec;
use wg_glue::INITIATION_LEN;

use crate::limits::{
    MAX_QUEUED_COOKIELESS, MAX_QUEUED_HANDSHAKES, REKEY_TIMEOUT, UNDER_LOAD_DEPTH,
    UNDER_LOAD_LINGER, UNDER_LOAD_WAIT,
};
use crate::rate_limit::network_of;
use crate::{DropReason, Endpoint, Instant};

/// Once the cookie queue is half full, the places that one source may take in it.
const FAIR_SHARE: usize = 8;
/// The places in the main queue that only a message with a cookie can have.
const COOKIE_RESERVE: usize = MAX_QUEUED_HANDSHAKES / 8;
/// When failures lead successes by this many within [`FAILURE_WINDOW`], a queue is taken for a
/// flood for a while. Removed clients that go on dialling fail far more slowly.
const SUSPICIOUS_FAILURES: u32 = 64;
const FAILURE_WINDOW: Duration = Duration::from_millis(250);
const SUSPICION_TIME: Duration = Duration::from_secs(10);

pub(super) struct Queued {
    pub message: ArrayVec<u8, INITIATION_LEN>,
    pub from: Endpoint,
    pub since: Instant,
}

#[derive(Default)]
pub(super) struct Queues {
    /// Responses that we asked for.
    pub expected: Queue,
    /// Other messages that will get a Diffie-Hellman.
    pub admitted: Queue,
    /// Messages that will get a cookie reply.
    pub cookieless: Queue,
    under_load_until: Instant,
    failures: u32,
    window_end: Instant,
    suspicious_until: Instant,
}

#[derive(Default)]
pub(super) struct Queue {
    messages: VecDeque<Queued>,
    by_source: HashMap<IpAddr, usize>,
}

impl Queues {
    pub fn is_empty(&self) -> bool {
        self.expected.len() + self.admitted.len() + self.cookieless.len() == 0
    }

    /// Whether `next` must show a cookie.
    pub fn is_under_load(&mut self, next: &Queued) -> bool {
        let (now, admitted) = (next.since, &self.admitted);
        let is_flood = admitted.len() >= UNDER_LOAD_DEPTH
            && (admitted.len() >= MAX_QUEUED_HANDSHAKES - COOKIE_RESERVE
                || admitted.longest_wait(now) >= UNDER_LOAD_WAIT
                || admitted.share_of(next) >= UNDER_LOAD_DEPTH
                || now < self.suspicious_until);
        if is_flood || self.cookieless.len() >= UNDER_LOAD_DEPTH {
            self.under_load_until = now + UNDER_LOAD_LINGER;
        }
        now < self.under_load_until
    }

    pub fn push_cookieless(&mut self, queued: Queued) -> Result<(), DropReason> {
        let limit = if self.cookieless.share_of(&queued) < FAIR_SHARE {
            MAX_QUEUED_COOKIELESS
        } else {
            MAX_QUEUED_COOKIELESS / 2
        };
        self.cookieless.push(queued, limit)
    }

    /// Drops admitted messages whose senders have given up on them, and returns how many.
    pub fn drop_abandoned(&mut self, now: Instant) -> usize {
        let (queue, mut dropped) = (&mut self.admitted, 0);
        while queue.len() >= UNDER_LOAD_DEPTH && queue.longest_wait(now) >= REKEY_TIMEOUT {
            queue.pop();
            dropped += 1;
        }
        dropped
    }

    /// Notes how an admitted message fared.
    pub fn note_outcome(&mut self, succeeded: bool, now: Instant) {
        if now >= self.window_end {
            (self.failures, self.window_end) = (0, now + FAILURE_WINDOW);
        }
        self.failures = match succeeded {
            true => self.failures.saturating_sub(1),
            false => self.failures + 1,
        };
        if self.failures >= SUSPICIOUS_FAILURES {
            (self.failures, self.suspicious_until) = (0, now + SUSPICION_TIME);
        }
    }
}

impl Queue {
    pub fn len(&self) -> usize {
        self.messages.len()
    }

    pub fn push(&mut self, queued: Queued, limit: usize) -> Result<(), DropReason> {
        if self.len() >= limit {
            return Err(DropReason::HandshakeQueueFull);
        }
        *self.by_source.entry(queued.source()).or_default() += 1;
        self.messages.push_back(queued);
        Ok(())
    }

    pub fn pop(&mut self) -> Option<Queued> {
        let queued = self.messages.pop_front()?;
        if let Some(share @ 2..) = self.by_source.remove(&queued.source()) {
            self.by_source.insert(queued.source(), share - 1);
        }
        // The memory that a crowd took goes back.
        if self.messages.is_empty() && self.messages.capacity() > MAX_QUEUED_COOKIELESS {
            *self = Self::default();
        }
        Some(queued)
    }

    /// How many of the waiting messages came from the same source as `queued`.
    fn share_of(&self, queued: &Queued) -> usize {
        self.by_source.get(&queued.source()).map_or(0, |n| *n)
    }

    fn longest_wait(&self, now: Instant) -> Duration {
        let first = self.messages.front();
        first.map_or(Duration::ZERO, |first| now - first.since)
    }
}

impl Queued {
    fn source(&self) -> IpAddr {
        network_of(self.from.remote.ip())
    }
}
