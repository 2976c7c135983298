//! The receiver indices by which messages find their peer (whitepaper, section 5.4).
//!
//! An index is in this table exactly while a peer holds it. A peer holds at most four: one
//! for each of its three sets of keys, and one for an initiation.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};

use crate::{Context, Peer};

/// With a prefix there are only 256 indices, so a claim must be able to give up.
const MAX_DRAWS: usize = 32;

#[derive(Default)]
pub(crate) struct Indices {
    /// We draw the keys ourselves, so nobody can choose them to collide.
    peers: RwLock<HashMap<u32, Arc<Peer>>>,
    /// The high 24 bits of every new index.
    pub prefix: Mutex<Option<u32>>,
}

impl Indices {
    /// A fresh index, random so that it can be neither guessed nor counted.
    pub fn claim(&self, peer: &Arc<Peer>, cx: &mut Context) -> Option<u32> {
        let prefix = *self.prefix.lock();
        for _ in 0..MAX_DRAWS {
            let random = cx.random_u32();
            let index = prefix.map_or(random, |prefix| prefix << 8 | random & 0xff);
            if let Entry::Vacant(entry) = self.peers.write().entry(index) {
                entry.insert(Arc::clone(peer));
                return Some(index);
            }
        }
        None
    }

    pub fn release(&self, index: u32) {
        self.peers.write().remove(&index);
    }

    #[inline]
    pub fn peer(&self, index: u32) -> Option<Arc<Peer>> {
        self.peers.read().get(&index).cloned()
    }

    pub fn len(&self) -> usize {
        self.peers.read().len()
    }
}
