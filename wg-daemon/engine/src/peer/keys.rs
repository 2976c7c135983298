//! A peer's transport keys, in the three slots of the whitepaper's section 6.3.
//!
//! Keys that leave their last slot give their receiver index back at once. Keys that the
//! initiator has not yet used have a type of their own, with which nothing can be sent.

use std::sync::Arc;

use wg_glue::{ReplayWindow, Session, Unconfirmed};

use crate::Instant;
use crate::indices::Indices;
use crate::limits::REJECT_AFTER_TIME;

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

/// Whitepaper, section 6.2.
pub(super) fn is_expired(born: Instant, now: Instant) -> bool {
    now >= born + REJECT_AFTER_TIME
}

impl Keys {
    /// The current keys, unless they have expired.
    pub fn for_sending(&self, now: Instant) -> Option<&Keypair> {
        let current = self.current.as_deref();
        current.filter(|keypair| !is_expired(keypair.born, now))
    }

    pub fn by_index(&mut self, index: u32) -> Option<&mut Keypair> {
        let both = [self.current.as_deref_mut(), self.previous.as_deref_mut()];
        both.into_iter().flatten().find(|pair| pair.index == index)
    }

    /// Takes confirmed keys into use.
    pub fn install(&mut self, keypair: Keypair, indices: &Indices) {
        // When handshakes cross, each end confirms the older one last. Were both
        // to switch to it, both would be responders and neither would rekey.
        let is_newer = |current: &Keypair| current.born < keypair.born;
        let replaces =
            keypair.role == Role::Initiator || self.current.as_deref().is_none_or(is_newer);
        let mut keypair = Some(Box::new(keypair));
        if replaces {
            std::mem::swap(&mut self.current, &mut keypair);
        }
        self.demote(keypair, indices);
    }

    pub fn set_next(&mut self, next: Option<Box<NextKeys>>, indices: &Indices) {
        if let Some(old) = std::mem::replace(&mut self.next, next) {
            indices.release(old.index);
        }
    }

    /// Keeps only what is needed to receive the messages that are in flight.
    pub fn stop_sending(&mut self, indices: &Indices) {
        self.set_next(None, indices);
        let current = self.current.take();
        self.demote(current, indices);
    }

    pub fn erase(&mut self, indices: &Indices) {
        self.stop_sending(indices);
        if let Some(last) = self.previous.take() {
            indices.release(last.index);
        }
    }

    fn demote(&mut self, keypair: Option<Box<Keypair>>, indices: &Indices) {
        if let Some(oldest) = keypair.and_then(|pair| self.previous.replace(pair)) {
            indices.release(oldest.index);
        }
    }
}

impl Keypair {
    pub fn new(session: Session, index: u32, born: Instant, role: Role) -> Self {
        Self {
            session: Arc::new(session),
            index,
            born,
            role,
            window: ReplayWindow::default(),
        }
    }
}
