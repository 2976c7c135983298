//! A record of why a tunnel is silent. It is for people: nothing in the protocol
//! depends on it, so it may note things that are not authenticated.

use std::collections::VecDeque;
use std::net::{IpAddr, SocketAddr};

use wg_glue::PublicKey;

use super::Instant;
use super::limits::MAX_STRANGERS;
use super::peer::LockedPeer;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    NoEndpoint,
    NoResponse,
    /// A response did not decrypt, or ours go unused.
    WrongPresharedKey,
    StaleTimestamp,
    SourceNotAllowed(IpAddr),
    /// With the errno.
    SendFailed(i32),
}

#[derive(Default)]
pub(super) struct Troubles {
    /// Why there is no handshake; cleared by the next one.
    pub handshake: Option<(Trouble, Instant)>,
    pub refused_source: Option<(IpAddr, Instant)>,
    /// Responses in a row whose keys the initiator has not used.
    unused_responses: u8,
    /// What the log last said of this peer.
    pub connected: bool,
}

impl LockedPeer<'_, '_> {
    pub fn note(&mut self, trouble: Trouble) {
        let now = self.now();
        let known = self.state.troubles.handshake.map(|(known, _)| known);
        if trouble == Trouble::StaleTimestamp && known != Some(trouble) {
            log::warn!(
                "refusing an initiation from {self} that is older than its last: either it is a \
                 replay, or that peer's clock has gone back and needs setting"
            );
        }
        let troubles = &mut self.state.troubles;
        match trouble {
            Trouble::SourceNotAllowed(source) => troubles.refused_source = Some((source, now)),
            _ => troubles.handshake = Some((trouble, now)),
        }
    }

    pub fn response_sent(&mut self) {
        let unused = &mut self.state.troubles.unused_responses;
        *unused = unused.saturating_add(1);
        // One may have been lost, and the latest has had no time yet.
        if *unused > 2 {
            self.note(Trouble::WrongPresharedKey);
        }
    }

    /// `sent` is when the initiation went out. What was learnt since says more
    /// than the silence does.
    pub fn initiation_unanswered(&mut self, sent: Instant) {
        let known = self.state.troubles.handshake;
        if known.is_none_or(|(trouble, when)| trouble == Trouble::NoResponse || when < sent) {
            self.note(Trouble::NoResponse);
        }
        self.went_quiet();
    }

    pub fn connected(&mut self) {
        let troubles = &mut self.state.troubles;
        troubles.handshake = None;
        troubles.unused_responses = 0;
        let news = !std::mem::replace(&mut troubles.connected, true);
        match self.state.endpoint {
            Some(endpoint) if news => log::info!("{self} connected from {}", endpoint.remote),
            _ => log::debug!("{self}: handshake complete"),
        }
    }

    pub fn went_quiet(&mut self) {
        if std::mem::take(&mut self.state.troubles.connected) {
            log::info!("{self} went quiet");
        }
    }
}

/// Somebody whose initiations we refuse.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stranger {
    /// The key that is not a peer's; `None` if the sender has our own key wrong.
    pub key: Option<PublicKey>,
    pub from: SocketAddr,
    pub last_seen: Instant,
    pub attempts: u64,
}

/// The most recently seen strangers, oldest first.
#[derive(Default)]
pub(super) struct Strangers(pub VecDeque<Stranger>);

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
