//! Which peer's timers are due next.
//!
//! A running peer with timers has one entry, at or before the earliest of them. A peer
//! without timers has none, and so costs nothing here.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::allowed_ips::Owner;
use crate::{Instant, Peer};

/// At most one entry for each peer, under its deadline and serial number.
#[derive(Default)]
pub(crate) struct Schedule(Mutex<BTreeMap<(Instant, u64), Arc<Peer>>>);

impl Schedule {
    /// Moves or removes a peer's entry. `place` is the peer's own record of its entry.
    /// Returns whether the entry is now the first.
    pub fn set(&self, peer: &Arc<Peer>, place: &mut Option<Instant>, due: Option<Instant>) -> bool {
        let mut entries = self.0.lock();
        if let Some(old) = std::mem::replace(place, due) {
            entries.remove(&(old, peer.serial()));
        }
        due.is_some_and(|due| {
            entries.insert((due, peer.serial()), Arc::clone(peer));
            entries.keys().next() == Some(&(due, peer.serial()))
        })
    }

    pub fn pop_due(&self, now: Instant) -> Option<Arc<Peer>> {
        let mut entries = self.0.lock();
        let first = entries.first_entry()?;
        (first.key().0 <= now).then(|| first.remove())
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.0.lock().keys().next().map(|(due, _)| *due)
    }
}
