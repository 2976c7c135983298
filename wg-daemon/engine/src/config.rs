//! The device's configuration, and changes to it.
//!
//! A change applies whole or not at all, under an exclusive lock, so a packet sees the old
//! configuration or the new. Our own key is never a peer's, and every allowed IP belongs to
//! one configured peer.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use ipnet::IpNet;
use parking_lot::RwLockUpgradableReadGuard;
use wg_glue::{Identity, PresharedKey, PrivateKey, PublicKey};

use crate::allowed_ips::AllowedIps;
use crate::limits::{MAX_ALLOWED_IPS, MAX_PEERS};
use crate::{Context, Device, Event, Peer};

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
    /// A name for events and reports. An empty one clears it.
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
}

#[derive(Default)]
pub(crate) struct Config {
    pub private_key: Option<PrivateKey>,
    pub identity: Option<Identity>,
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
            let prefix_changes = change.allowed_ips.iter();
            prefixes += prefix_changes
                .filter(|change| matches!(change, PrefixChange::Add(_)))
                .count();
        }
        peers <= MAX_PEERS && prefixes <= MAX_ALLOWED_IPS
    }
}

impl Device {
    /// Applies all of `changes` at one instant, or fails and changes nothing.
    pub fn configure(&self, changes: Changes, cx: &mut Context) -> Result<(), ConfigError> {
        // Packets keep moving during the check, but no other change can come between.
        let config = self.config.upgradable_read();
        if !config.has_room_for(&changes) {
            return Err(ConfigError::TooLarge);
        }
        let mut config = RwLockUpgradableReadGuard::upgrade(config);
        if changes.replace_peers {
            config.allowed_ips = AllowedIps::default();
            for peer in std::mem::take(&mut config.peers).into_values() {
                self.lock(&peer, cx).remove();
            }
        }
        if let Some(key) = changes.private_key {
            self.set_private_key(&mut config, key, cx);
        }
        for change in changes.peers {
            self.change_peer(&mut config, change, cx);
        }
        Ok(())
    }

    fn set_private_key(&self, config: &mut Config, key: Option<PrivateKey>, cx: &mut Context) {
        if config.private_key == key {
            return;
        }
        config.identity = key.as_ref().map(Identity::new);
        config.private_key = key;
        if let Some(own_key) = config.identity.as_ref().map(Identity::public_key) {
            self.remove_peer(config, &own_key, cx);
        }
        for peer in config.peers.values() {
            self.lock(peer, cx).identity_changed();
        }
    }

    fn remove_peer(&self, config: &mut Config, key: &PublicKey, cx: &mut Context) {
        if let Some(peer) = config.peers.remove(key) {
            config.allowed_ips.remove_all(&peer);
            let mut peer = self.lock(&peer, cx);
            peer.report(Event::Removed);
            peer.remove();
        }
    }

    fn change_peer(&self, config: &mut Config, mut change: PeerChange, cx: &mut Context) {
        if change.remove {
            return self.remove_peer(config, &change.public_key, cx);
        }
        let is_own_key =
            config.identity.as_ref().map(Identity::public_key) == Some(change.public_key);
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
        self.lock(peer, cx).change(change);
    }
}
