//! The device's configuration, and changes to it.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use ipnet::IpNet;
use wg_glue::{Identity, PresharedKey, PrivateKey, PublicKey};

use super::allowed_ips::AllowedIps;
use super::limits::{MAX_ALLOWED_IPS, MAX_PEERS};
use super::peer::LockedPeer;
use super::{Context, Device, Endpoint, Peer};

/// Changes that apply in order, all at one instant.
#[derive(Default)]
pub struct Changes {
    /// The inner `None` clears the key.
    pub private_key: Option<Option<PrivateKey>>,
    pub replace_peers: bool,
    pub peers: Vec<PeerChange>,
}

pub struct PeerChange {
    pub key: PublicKey,
    pub remove: bool,
    pub update_only: bool,
    /// Start a handshake without waiting for traffic.
    pub handshake: bool,
    /// The inner `None` clears the key. Boxed, so that a growing list of changes
    /// leaves no copy of it behind.
    pub preshared_key: Option<Option<Box<PresharedKey>>>,
    pub endpoint: Option<SocketAddr>,
    pub keepalive_seconds: Option<u16>,
    /// For people to read; empty for none.
    pub name: Option<Box<str>>,
    pub replace_allowed_ips: bool,
    pub allowed_ips: Vec<PrefixChange>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PrefixChange {
    Add(IpNet),
    Remove(IpNet),
}

impl PeerChange {
    /// Creates the peer if need be, and changes nothing else.
    pub fn new(key: PublicKey) -> Self {
        Self {
            key,
            remove: false,
            update_only: false,
            handshake: false,
            preshared_key: None,
            endpoint: None,
            keepalive_seconds: None,
            name: None,
            replace_allowed_ips: false,
            allowed_ips: Vec::new(),
        }
    }
}

#[derive(Default)]
pub(super) struct Config {
    pub private_key: Option<PrivateKey>,
    pub identity: Option<Identity>,
    pub peers: HashMap<PublicKey, Arc<Peer>>,
    pub allowed_ips: AllowedIps<Arc<Peer>>,
    peers_created: u64,
}

impl Device {
    /// Whether the tables stay within their bounds throughout `changes`.
    /// Removals earn no credit, so this may refuse a little early.
    pub fn has_room_for(&self, changes: &Changes) -> bool {
        let config = self.config.read();
        let keeps = !changes.replace_peers;
        let (mut peers, mut prefixes) = if keeps {
            (config.peers.len(), config.allowed_ips.len())
        } else {
            (0, 0)
        };
        for change in changes.peers.iter().filter(|change| !change.remove) {
            let exists = keeps && config.peers.contains_key(&change.key);
            peers += usize::from(!exists && !change.update_only);
            let prefix_changes = change.allowed_ips.iter();
            prefixes += prefix_changes
                .filter(|change| matches!(change, PrefixChange::Add(_)))
                .count();
        }
        peers <= MAX_PEERS && prefixes <= MAX_ALLOWED_IPS
    }

    /// Applies changes that [`Self::has_room_for`] has passed. Packets see the
    /// configuration before or after, never in between.
    pub fn configure(&self, changes: Changes, cx: &mut Context) {
        let mut config = self.config.write();
        if changes.replace_peers {
            config.allowed_ips = AllowedIps::default();
            for peer in std::mem::take(&mut config.peers).into_values() {
                self.lock(&peer, cx).retire();
            }
        }
        if let Some(key) = changes.private_key {
            self.set_private_key(&mut config, key, cx);
        }
        for change in changes.peers {
            self.change_peer(&mut config, change, cx);
        }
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
            self.lock(&peer, cx).retire();
        }
    }

    fn change_peer(&self, config: &mut Config, mut change: PeerChange, cx: &mut Context) {
        if change.remove {
            return self.remove_peer(config, &change.key, cx);
        }
        let is_own_key = config.identity.as_ref().map(Identity::public_key) == Some(change.key);
        if is_own_key || change.update_only && !config.peers.contains_key(&change.key) {
            return;
        }
        let peer = config.peers.entry(change.key).or_insert_with(|| {
            config.peers_created += 1;
            Arc::new(Peer::new(change.key, config.peers_created))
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

impl LockedPeer<'_, '_> {
    fn change(&mut self, change: PeerChange) {
        if let Some(name) = change.name {
            self.state.name = name;
        }
        if let Some(key) = change.preshared_key
            && key != self.state.preshared_key
        {
            self.state.preshared_key = key;
            self.state.handshake.remote = None;
        }
        if let Some(remote) = change.endpoint
            && self.state.endpoint.map(|endpoint| endpoint.remote) != Some(remote)
        {
            self.move_to(Endpoint {
                remote,
                local: None,
            });
            self.retry_now();
        }
        if let Some(seconds) = change.keepalive_seconds {
            self.set_persistent_keepalive(seconds);
        }
        if change.handshake && self.is_running() {
            let now = self.now();
            self.state.timers.keys_wanted(now);
        }
    }
}
