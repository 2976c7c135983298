//! What an up hook did to the daemon, as `PostUp = wg addconf %i peers.conf` does.
//!
//! Those settings belong to the hook, not to the file. So a reload leaves them as they are, and
//! SaveConfig does not write them. Of a key, only the fact that the hook set it is kept.

use std::collections::{BTreeMap, HashMap, HashSet};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::state_files::is_default;
use crate::config::{Config, PeerConfig, show_key};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct HookChanges {
    pub hook: String,
    private_key: bool,
    pub listen_port: bool,
    /// The mark that it set.
    pub fwmark: Option<u32>,
    /// By public key.
    peers: BTreeMap<String, PeerChange>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum PeerChange {
    Added,
    Removed,
    Edited(PeerEdit),
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct PeerEdit {
    preshared_key: bool,
    keepalive: bool,
    added_ips: Vec<IpNet>,
    removed_ips: Vec<IpNet>,
}

fn name_of(peer: &PeerConfig) -> String {
    show_key(peer.key.as_bytes())
}

fn by_key(config: &Config) -> HashMap<String, &PeerConfig> {
    config.peers.iter().map(|p| (name_of(p), p)).collect()
}

fn difference(nets: &[IpNet], others: &[IpNet]) -> Vec<IpNet> {
    let others: HashSet<_> = others.iter().collect();
    let nets = nets.iter().filter(|net| !others.contains(net));
    nets.copied().collect()
}

impl HookChanges {
    /// Compares the daemon's configuration before and after. Endpoints are left out, since they
    /// also change by themselves.
    pub fn between(hook: &str, before: &Config, after: &Config) -> Self {
        let mut remaining = by_key(before);
        let mut peers = BTreeMap::new();
        for new in &after.peers {
            let Some(old) = remaining.remove(&name_of(new)) else {
                peers.insert(name_of(new), PeerChange::Added);
                continue;
            };
            let edit = PeerEdit {
                preshared_key: old.preshared_key != new.preshared_key,
                keepalive: old.keepalive_seconds != new.keepalive_seconds,
                added_ips: difference(&new.allowed_ips, &old.allowed_ips),
                removed_ips: difference(&old.allowed_ips, &new.allowed_ips),
            };
            if !is_default(&edit) {
                peers.insert(name_of(new), PeerChange::Edited(edit));
            }
        }
        peers.extend(remaining.into_keys().map(|key| (key, PeerChange::Removed)));
        Self {
            hook: hook.into(),
            private_key: before.private_key != after.private_key,
            listen_port: before.listen_port != after.listen_port,
            fwmark: (before.fwmark != after.fwmark).then(|| after.fwmark.unwrap_or(0)),
            peers,
        }
    }

    /// Forgets what the file then overrides, as it does after PreUp.
    pub fn give_way_to(&mut self, file: &Config) {
        self.private_key &= file.private_key.is_none();
        self.listen_port &= file.listen_port.is_none();
        self.fwmark = self.fwmark.filter(|_| file.fwmark.is_none());
        for peer in &file.peers {
            if self.peers.remove(&name_of(peer)).is_some() && peer.preshared_key.is_none() {
                let edit = PeerEdit {
                    preshared_key: true,
                    ..PeerEdit::default()
                };
                self.peers.insert(name_of(peer), PeerChange::Edited(edit));
            }
        }
    }

    /// Makes `wanted`, which began as the file, what it would be after the hook.
    pub fn redo(&self, wanted: &mut Config, running: &Config) {
        self.copy(wanted, running, Direction::Redo);
    }

    /// Makes `running` what it would be without the hook.
    pub fn undo(&self, running: &mut Config, file: &Config) {
        self.copy(running, file, Direction::Undo);
    }

    /// Gives `to` the values that `from` has for all that the hook touched.
    fn copy(&self, to: &mut Config, from: &Config, direction: Direction) {
        if self.private_key {
            to.private_key.clone_from(&from.private_key);
        }
        if self.listen_port {
            to.listen_port = from.listen_port;
        }
        if self.fwmark.is_some() {
            to.fwmark = from.fwmark;
        }
        let (going, coming) = match direction {
            Direction::Redo => (PeerChange::Removed, PeerChange::Added),
            Direction::Undo => (PeerChange::Added, PeerChange::Removed),
        };
        let mut sources = by_key(from);
        to.peers.retain_mut(|peer| {
            let source = sources.remove(&name_of(peer));
            match (self.peers.get(&name_of(peer)), source) {
                (Some(PeerChange::Edited(edit)), _) => edit.copy(peer, source, direction),
                // The file has since taken the peer in, but the key is still the hook's.
                (Some(PeerChange::Added), Some(source)) if direction == Direction::Undo => {
                    peer.preshared_key.clone_from(&source.preshared_key);
                }
                (change, _) => return change != Some(&going),
            }
            true
        });
        let is_coming = |peer: &&PeerConfig| {
            let key = name_of(peer);
            sources.contains_key(&key) && self.peers.get(&key) == Some(&coming)
        };
        to.peers
            .extend(from.peers.iter().filter(is_coming).cloned());
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Redo,
    Undo,
}

impl PeerEdit {
    fn copy(&self, to: &mut PeerConfig, from: Option<&PeerConfig>, direction: Direction) {
        if self.preshared_key {
            to.preshared_key = from.and_then(|from| from.preshared_key.clone());
        }
        let Some(from) = from else { return };
        if self.keepalive {
            to.keepalive_seconds = from.keepalive_seconds;
        }
        let (going, coming) = match direction {
            Direction::Redo => (&self.removed_ips, &self.added_ips),
            Direction::Undo => (&self.added_ips, &self.removed_ips),
        };
        let going = difference(going, &from.allowed_ips);
        let lost_since = difference(coming, &from.allowed_ips);
        let coming = difference(&difference(coming, &lost_since), &to.allowed_ips);
        to.allowed_ips = [difference(&to.allowed_ips, &going), coming].concat();
    }
}
