//! A peer's transport keys, and the indices by which messages find them.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use parking_lot::RwLock;
use wg_glue::{ReplayWindow, Session, Unconfirmed};

use super::limits::REJECT_AFTER_TIME;
use super::peer::LockedPeer;
use super::{Context, Instant, Peer};

/// Receiver indices in use. A peer has at most four: one for each of its
/// [`Keys`] and one for an initiation.
#[derive(Default)]
pub(super) struct Indices(RwLock<HashMap<u32, Arc<Peer>>>);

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

/// The three slots of the whitepaper's section 6.3.
#[derive(Default)]
pub(super) struct Keys {
    /// Still accepted, for messages in flight.
    previous: Option<Box<Keypair>>,
    current: Option<Box<Keypair>>,
    /// We responded, and the initiator has yet to use the keys.
    pub next: Option<Box<NextKeys>>,
}

pub(super) struct Keypair {
    pub session: Arc<Session>,
    pub index: u32,
    pub born: Instant,
    pub role: Role,
    pub window: ReplayWindow,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Initiator,
    Responder,
}

pub(super) struct NextKeys {
    pub keys: Unconfirmed,
    pub index: u32,
    pub born: Instant,
}

pub(super) fn is_expired(born: Instant, now: Instant) -> bool {
    now >= born + REJECT_AFTER_TIME
}

impl Keys {
    pub fn for_sending(&self, now: Instant) -> Option<&Keypair> {
        let current = self.current.as_deref();
        current.filter(|keypair| !is_expired(keypair.born, now))
    }

    pub fn by_index(&mut self, index: u32) -> Option<&mut Keypair> {
        let both = [self.current.as_deref_mut(), self.previous.as_deref_mut()];
        both.into_iter().flatten().find(|pair| pair.index == index)
    }
}

impl LockedPeer<'_, '_> {
    /// Takes confirmed keys into use.
    pub fn install(&mut self, session: Session, index: u32, born: Instant, role: Role) {
        let mut keypair = Some(Box::new(Keypair {
            session: Arc::new(session),
            index,
            born,
            role,
            window: ReplayWindow::default(),
        }));
        // When handshakes cross, each end confirms the older one last. Were both
        // to switch to it, both would be responders and neither would rekey.
        let current = &mut self.state.keys.current;
        if role == Role::Initiator || current.as_ref().is_none_or(|pair| pair.born < born) {
            std::mem::swap(current, &mut keypair);
        }
        self.demote(keypair);
    }

    /// Keeps only what is needed to receive messages that are in flight.
    pub fn stop_sending(&mut self) {
        self.abandon_initiation();
        self.state.handshake.remote = None;
        self.set_next_keys(None);
        let current = self.state.keys.current.take();
        self.demote(current);
    }

    fn demote(&mut self, keypair: Option<Box<Keypair>>) {
        if let Some(oldest) = keypair.and_then(|pair| self.state.keys.previous.replace(pair)) {
            self.device.indices.release(oldest.index);
        }
    }

    pub fn set_next_keys(&mut self, next: Option<Box<NextKeys>>) {
        if let Some(old) = std::mem::replace(&mut self.state.keys.next, next) {
            self.device.indices.release(old.index);
        }
    }

    /// Erases everything that was derived from the configured keys.
    pub fn wipe_keys(&mut self) {
        self.stop_sending();
        if let Some(last) = self.state.keys.previous.take() {
            self.device.indices.release(last.index);
        }
    }
}
