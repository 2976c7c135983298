//! The device's configuration, and changes to it.
//!
//! A change applies whole or not at all, and a packet sees the old tables or the new. A small
//! change edits them under an exclusive lock. A large one edits a copy while packets go on, and
//! takes the lock only to swap the two. Our own key is never a peer's, and every allowed IP
//! belongs to one configured peer.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use ipnet::IpNet;
use wg_glue::{Identity, PresharedKey, PrivateKey, PublicKey};

use crate::allowed_ips::AllowedIps;
use crate::limits::{MAX_ALLOWED_IPS, MAX_NAME_LEN, MAX_PEERS};
use crate::{Context, Device, Event, Peer};

/// The most peers and prefixes that a change may touch while packets wait.
const MAX_WORK_IN_PLACE: usize = 512;

/// Changes to a device's configuration. The default changes nothing.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Changes {
    /// The device's key. `Some(None)` clears it.
    pub private_key: Option<Option<PrivateKey>>,
    /// Removes all peers first.
    pub replace_peers: bool,
    /// These apply in order.
    pub peers: Vec<PeerChange>,
}

/// Changes to one peer. A field that is `None` keeps its value.
#[derive(Debug)]
#[non_exhaustive]
pub struct PeerChange {
    /// Which peer to change.
    pub public_key: PublicKey,
    /// Removes the peer, and ignores the other fields.
    pub remove: bool,
    /// Does nothing unless the peer exists.
    pub update_only: bool,
    /// Starts a handshake without waiting for traffic, and lets the host choose our source
    /// address anew. If there are keys, the peer also gets a keepalive at once.
    pub handshake: bool,
    /// `Some(None)` clears the key. It is boxed, so that a growing list of changes leaves
    /// no copy of it behind.
    pub preshared_key: Option<Option<Box<PresharedKey>>>,
    /// Where to send, until the peer is heard from another address.
    pub endpoint: Option<SocketAddr>,
    /// The interval of the persistent keepalive. Zero turns it off.
    pub keepalive_seconds: Option<u16>,
    /// A name for events and reports, of at most [`MAX_NAME_LEN`] bytes and with no control
    /// character. An empty one clears it.
    pub name: Option<Box<str>>,
    /// Keeps that name out of the reply to `get`, whose readers may know only standard keys.
    pub name_is_private: bool,
    /// Removes all of the peer's allowed IPs first.
    pub replace_allowed_ips: bool,
    /// These apply in order.
    pub allowed_ips: Vec<PrefixChange>,
}

/// A change to a peer's allowed IPs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PrefixChange {
    /// Gives the peer this prefix, taking it from any other peer that has it.
    Add(IpNet),
    /// Removes exactly this prefix, if the peer has it.
    Remove(IpNet),
}

/// Why changes were refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// They could exceed [`MAX_PEERS`] or [`MAX_ALLOWED_IPS`].
    #[error("too many peers or allowed IPs")]
    TooLarge,
    /// A peer's name would not stay one line of a log or of the control protocol.
    #[error("{NAME_RULE}")]
    BadName,
}

pub(crate) const NAME_RULE: &str = "a name has at most 255 bytes and no control character";

pub(crate) fn is_name(text: &str) -> bool {
    text.len() <= MAX_NAME_LEN && !text.contains(char::is_control)
}

impl PeerChange {
    /// Creates the peer if need be, and changes nothing else.
    pub fn new(public_key: PublicKey) -> Self {
        Self {
            public_key,
            remove: false,
            update_only: false,
            handshake: false,
            preshared_key: None,
            endpoint: None,
            keepalive_seconds: None,
            name: None,
            name_is_private: false,
            replace_allowed_ips: false,
            allowed_ips: Vec::new(),
        }
    }

    fn added_prefixes(&self) -> impl Iterator<Item = IpNet> {
        self.allowed_ips.iter().filter_map(|change| match change {
            PrefixChange::Add(prefix) => Some(*prefix),
            PrefixChange::Remove(_) => None,
        })
    }
}

#[derive(Clone, Default)]
pub(crate) struct Config {
    // A copy of the configuration shares these two, so that it leaves no key behind.
    pub private_key: Option<Arc<PrivateKey>>,
    pub identity: Option<Arc<Identity>>,
    pub peers: HashMap<PublicKey, Arc<Peer>>,
    pub allowed_ips: AllowedIps<Arc<Peer>>,
    peers_created: u64,
}

impl Config {
    /// Whether the tables stay within their bounds throughout `changes`.
    /// Removals are not subtracted, so this may refuse a little early.
    fn has_room_for(&self, changes: &Changes) -> bool {
        let keeps = !changes.replace_peers;
        let (mut peers, mut prefixes) = if keeps {
            (self.peers.len(), self.allowed_ips.len())
        } else {
            (0, 0)
        };
        for change in changes.peers.iter().filter(|change| !change.remove) {
            let exists = keeps && self.peers.contains_key(&change.public_key);
            peers += usize::from(!exists && !change.update_only);
            prefixes += change.added_prefixes().count();
        }
        peers <= MAX_PEERS && prefixes <= MAX_ALLOWED_IPS
    }

    /// Whether `changes` are quick enough to make while packets wait.
    fn can_edit_in_place(&self, changes: &Changes) -> bool {
        let new_key = changes.private_key.as_ref().map(Option::as_ref);
        let added = changes.peers.iter().flat_map(PeerChange::added_prefixes);
        // A table that grows moves every entry.
        let touches_all = changes.replace_peers
            || new_key.is_some_and(|key| key != self.private_key.as_deref())
            || self.peers.len() + changes.peers.len() > self.peers.capacity()
            || self.allowed_ips.may_grow(added);
        let mut work = match touches_all {
            true => self.peers.len() + self.allowed_ips.len(),
            false => 0,
        };
        for change in changes.peers.iter().take(MAX_WORK_IN_PLACE + 1) {
            work += 1 + change.allowed_ips.len();
            if work <= MAX_WORK_IN_PLACE
                && (change.remove || change.replace_allowed_ips)
                && let Some(peer) = self.peers.get(&change.public_key)
            {
                work += self.allowed_ips.of(peer).take(MAX_WORK_IN_PLACE).count();
            }
        }
        work <= MAX_WORK_IN_PLACE
    }
}

/// A configuration that is being changed.
struct Edit<'a, 'cx> {
    device: &'a Device,
    config: &'a mut Config,
    cx: &'a mut Context<'cx>,
    /// Peers that have left the tables. They carry packets until the new tables are in use.
    removed: Vec<Arc<Peer>>,
}

impl Device {
    /// Applies all of `changes`, or fails and changes nothing. As in other implementations, a
    /// peer with the device's own key is left out.
    ///
    /// The peers and their allowed IPs change at one instant, and no handshake sees half of a
    /// change. However large it is, other threads go on moving packets. An existing peer's new
    /// endpoint may then be in use a moment before the rest.
    pub fn configure(&self, changes: Changes, cx: &mut Context) -> Result<(), ConfigError> {
        let mut names = changes.peers.iter().flat_map(|peer| &peer.name);
        if !names.all(|name| is_name(name)) {
            return Err(ConfigError::BadName);
        }
        let _control = self.control.write();
        let current = self.config.read();
        if !current.has_room_for(&changes) {
            return Err(ConfigError::TooLarge);
        }
        let removed = if current.can_edit_in_place(&changes) {
            drop(current);
            Edit::apply(self, &mut self.config.write(), changes, cx)
        } else {
            let mut copy = current.clone();
            drop(current);
            let removed = Edit::apply(self, &mut copy, changes, cx);
            std::mem::swap(&mut *self.config.write(), &mut copy);
            removed
        };
        for peer in removed {
            self.lock(&peer, cx).remove();
        }
        Ok(())
    }
}

impl<'a, 'cx> Edit<'a, 'cx> {
    /// Returns the peers that are to be stopped.
    fn apply(
        device: &'a Device,
        config: &'a mut Config,
        changes: Changes,
        cx: &'a mut Context<'cx>,
    ) -> Vec<Arc<Peer>> {
        let mut removed = Vec::new();
        if changes.replace_peers {
            config.allowed_ips = AllowedIps::default();
            removed.extend(std::mem::take(&mut config.peers).into_values());
        }
        let mut edit = Self {
            device,
            config,
            cx,
            removed,
        };
        if let Some(key) = changes.private_key {
            edit.set_private_key(key);
        }
        for change in changes.peers {
            edit.change_peer(change);
        }
        edit.removed
    }

    fn set_private_key(&mut self, key: Option<PrivateKey>) {
        let config = &mut *self.config;
        if config.private_key.as_deref() == key.as_ref() {
            return;
        }
        config.identity = key.as_ref().map(Identity::new).map(Arc::new);
        config.private_key = key.map(Arc::new);
        if let Some(own_key) = config.identity.as_deref().map(Identity::public_key) {
            self.remove_peer(&own_key);
        }
        for peer in self.config.peers.values() {
            self.device.lock(peer, self.cx).identity_changed();
        }
    }

    fn remove_peer(&mut self, key: &PublicKey) {
        if let Some(peer) = self.config.peers.remove(key) {
            self.config.allowed_ips.remove_all(&peer);
            self.device.lock(&peer, self.cx).report(Event::Removed);
            self.removed.push(peer);
        }
    }

    fn change_peer(&mut self, mut change: PeerChange) {
        if change.remove {
            return self.remove_peer(&change.public_key);
        }
        let config = &mut *self.config;
        let is_own_key =
            config.identity.as_deref().map(Identity::public_key) == Some(change.public_key);
        if is_own_key || change.update_only && !config.peers.contains_key(&change.public_key) {
            return;
        }
        let peer = config.peers.entry(change.public_key).or_insert_with(|| {
            config.peers_created += 1;
            Arc::new(Peer::new(change.public_key, config.peers_created))
        });
        if change.replace_allowed_ips {
            config.allowed_ips.remove_all(peer);
        }
        for prefix in std::mem::take(&mut change.allowed_ips) {
            match prefix {
                PrefixChange::Add(prefix) => config.allowed_ips.insert(prefix, peer),
                PrefixChange::Remove(prefix) => config.allowed_ips.remove(prefix, peer),
            }
        }
        self.device.lock(peer, self.cx).change(change);
    }
}
