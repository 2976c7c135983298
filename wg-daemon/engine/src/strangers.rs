//! Who has lately tried a handshake without being a peer.
//!
//! Anybody can add to this record, so it has a bound and nothing in the protocol reads it.

use std::collections::VecDeque;
use std::net::SocketAddr;

use wg_glue::PublicKey;

use crate::Instant;
use crate::limits::MAX_STRANGERS;

/// Somebody whose initiations we refuse. None of this is authenticated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stranger {
    /// The key that the sender claims. It is `None` if the sender has our own key wrong.
    pub key: Option<PublicKey>,
    /// Where the last initiation came from.
    pub from: SocketAddr,
    /// When it came.
    pub last_seen: Instant,
    /// How many have come.
    pub attempts: u64,
}

/// The most recently seen strangers, oldest first.
#[derive(Default)]
pub(crate) struct Strangers(pub VecDeque<Stranger>);

impl Strangers {
    pub fn note(&mut self, key: Option<PublicKey>, from: SocketAddr, now: Instant) {
        let same =
            |seen: &Stranger| seen.key == key && (key.is_some() || seen.from.ip() == from.ip());
        let earlier = self
            .0
            .iter()
            .position(same)
            .and_then(|at| self.0.remove(at));
        if self.0.len() >= MAX_STRANGERS {
            // Junk is cheaper to send than a real initiation, so it gives way first.
            let junk = self.0.iter().position(|seen| seen.key.is_none());
            self.0.remove(junk.unwrap_or(0));
        }
        self.0.push_back(Stranger {
            key,
            from,
            last_seen: now,
            attempts: earlier.map_or(1, |earlier| earlier.attempts + 1),
        });
    }
}
