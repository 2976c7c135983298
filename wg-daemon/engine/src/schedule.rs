//! Which peer needs attention next. A peer without a timer costs nothing here.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::peer::State;
use super::{Instant, Peer};

/// At most one entry for each peer, under its deadline and serial number.
#[derive(Default)]
pub(super) struct Schedule(Mutex<BTreeMap<(Instant, u64), Arc<Peer>>>);

impl Schedule {
    /// Moves or removes a peer's entry. Returns whether it is now the first.
    pub fn set(&self, peer: &Arc<Peer>, state: &mut State, due: Option<Instant>) -> bool {
        let mut entries = self.0.lock();
        if let Some(old) = std::mem::replace(&mut state.scheduled, due) {
            entries.remove(&(old, peer.serial));
        }
        due.is_some_and(|due| {
            entries.insert((due, peer.serial), Arc::clone(peer));
            entries.keys().next() == Some(&(due, peer.serial))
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
