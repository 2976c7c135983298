//! Merges what changed at run time with what somebody changed in the file meanwhile.
//!
//! Each peer and each setting of the interface comes from the file if it was edited there since
//! the baseline, and from the running interface otherwise. So an edit always survives, and a
//! peer that was deleted on either side stays deleted unless the file has a new version of it.

use std::collections::{HashMap, HashSet};

use super::fingerprint::{Fingerprints, of_peer};
use crate::config::{Config, show_key};

pub fn merge(baseline: &Fingerprints, file: &Config, running: Config) -> Config {
    let now = Fingerprints::of(file);
    let mut merged = running;
    if now.private_key != baseline.private_key {
        merged.private_key.clone_from(&file.private_key);
    }
    if now.listen_port != baseline.listen_port {
        merged.listen_port = file.listen_port;
    }
    if now.fwmark != baseline.fwmark {
        merged.fwmark = file.fwmark;
    }
    if now.addresses != baseline.addresses {
        merged.addresses.clone_from(&file.addresses);
    }
    if now.mtu != baseline.mtu {
        merged.mtu = file.mtu;
    }

    let is_edited = |key: &[u8; 32]| {
        let key = show_key(key);
        now.peers.get(&key) != baseline.peers.get(&key)
    };
    let edited = || file.peers.iter().filter(|p| is_edited(p.key.as_bytes()));
    let claimed: HashSet<_> = edited().flat_map(|peer| &peer.allowed_ips).collect();
    let mut unplaced: HashMap<_, _> = edited().map(|peer| (peer.key, peer)).collect();
    merged.peers.retain_mut(|peer| {
        if let Some(edited) = unplaced.remove(&peer.key) {
            // A new name alone is no reason to forget what changed at run time.
            let mut renamed_back = edited.clone();
            renamed_back.name.clone_from(&peer.name);
            if baseline.peers.get(&show_key(peer.key.as_bytes())) == Some(&of_peer(&renamed_back)) {
                peer.name.clone_from(&edited.name);
                peer.allowed_ips
                    .retain(|net| !claimed.contains(net) || edited.allowed_ips.contains(net));
            } else {
                peer.clone_from(edited);
            }
            return true;
        }
        // No two peers may have the same prefix.
        peer.allowed_ips.retain(|net| !claimed.contains(net));
        !is_edited(peer.key.as_bytes())
    });
    let added = edited().filter(|peer| unplaced.contains_key(&peer.key));
    merged.peers.extend(added.cloned());
    merged
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::PeerConfig;

    /// Each peer is a number for its key, and the last byte of its one allowed IP.
    fn config(port: u16, peers: &[(u8, u8)]) -> Config {
        let peer = |&(key, host): &(u8, u8)| PeerConfig {
            key: wg_engine::PublicKey::from_bytes([key; 32]),
            name: String::new(),
            preshared_key: None,
            endpoint: None,
            keepalive_seconds: 0,
            allowed_ips: vec![format!("10.0.0.{host}/32").parse().unwrap()],
        };
        Config {
            listen_port: Some(port),
            peers: peers.iter().map(peer).collect(),
            ..Config::default()
        }
    }

    #[test]
    fn both_sides_keep_their_changes() {
        let baseline = Fingerprints::of(&config(1, &[(1, 1), (2, 2), (3, 3), (4, 4)]));
        let file = config(2, &[(2, 2), (3, 33), (4, 4), (5, 5)]);
        let running = config(1, &[(1, 1), (3, 3), (4, 44), (6, 6)]);
        let expected = config(2, &[(3, 33), (4, 44), (6, 6), (5, 5)]);
        let next_baseline = Fingerprints::of(&running);
        assert_eq!(merge(&baseline, &file, running.clone()), expected);
        // A second save must not take the edits for changes that were undone at run time.
        assert_eq!(merge(&next_baseline, &expected, running), expected);
    }

    #[test]
    fn a_peer_that_was_only_renamed_keeps_what_changed_at_run_time() {
        let baseline = Fingerprints::of(&config(1, &[(1, 1)]));
        let (mut file, mut expected) = (config(1, &[(1, 1)]), config(1, &[(1, 2)]));
        let running = expected.clone();
        (file.peers[0].name, expected.peers[0].name) = ("new".into(), "new".into());
        assert_eq!(merge(&baseline, &file, running), expected);
    }

    #[test]
    fn the_file_wins_a_prefix_that_both_sides_gave_away() {
        let baseline = Fingerprints::of(&config(1, &[]));
        let merged = merge(&baseline, &config(1, &[(1, 9)]), config(1, &[(2, 9)]));
        let counts: Vec<_> = merged.peers.iter().map(|p| p.allowed_ips.len()).collect();
        assert_eq!(counts, [0, 1]);
    }

    /// A running interface may have been recorded by an earlier release.
    #[test]
    fn fingerprints_do_not_change() {
        let prints = Fingerprints::of(&config(1, &[(1, 1)]));
        assert_eq!(prints.listen_port, 0xd4188dc8044437bd);
        assert_eq!(prints.peers.into_values().next(), Some(0x1d48513c16ba6be7));
    }
}
