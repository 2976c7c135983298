//! The receiver indices by which messages find their peer (whitepaper, section 5.4).
//!
//! An index is in this table exactly while a peer holds it. A peer holds at most four: one
//! for each of its three sets of keys, and one for an initiation.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use parking_lot::RwLock;

use crate::{Context, Peer};

#[derive(Default)]
pub(crate) struct Indices(RwLock<HashMap<u32, Arc<Peer>>>);

impl Indices {
    /// A fresh index, random so that it can be neither guessed nor counted.
    pub fn claim(&self, peer: &Arc<Peer>, cx: &mut Context) -> u32 {
        loop {
            let index = cx.random_u32();
            if let Entry::Vacant(entry) = self.0.write().entry(index) {
                entry.insert(Arc::clone(peer));
                return index;
            }
        }
    }

    pub fn release(&self, index: u32) {
        self.0.write().remove(&index);
    }

    pub fn peer(&self, index: u32) -> Option<Arc<Peer>> {
        self.0.read().get(&index).cloned()
    }

    pub fn len(&self) -> usize {
        self.0.read().len()
    }
}
