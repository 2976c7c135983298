//! The request that takes a daemon's peers to a file's. It names no peer that stays the same, so
//! those keep their sessions and lose no packet.

use std::collections::{HashMap, HashSet};

use super::names::Endpoints;
use super::record::Record;
use super::summary::Summary;
use crate::config::Config;
use crate::uapi::{PeerReport, Report, Request};

pub fn write_difference(
    (request, summary): (&mut Request, &mut Summary),
    config: &Config,
    endpoints: &Endpoints,
    live: &Report,
    record: &Record,
) {
    let mut unlisted: HashMap<_, _> = live.peers.iter().map(|p| (p.public_key, p)).collect();
    for peer in &config.peers {
        let (found, blank) = (unlisted.remove(&peer.key), PeerReport::new(peer.key));
        let live = found.unwrap_or(&blank);
        // A key that the file never had came from somewhere else, and stays.
        let had_key = record.peer(&peer.key).is_some_and(|p| p.has_preshared_key);
        let new_key =
            peer.preshared_key != live.preshared_key && (peer.preshared_key.is_some() || had_key);
        let endpoint = endpoints.addresses.get(&peer.key);
        let endpoint = endpoint.filter(|endpoint| Some(**endpoint) != live.endpoint);
        let new_nets =
            HashSet::<_>::from_iter(&peer.allowed_ips) != HashSet::from_iter(&live.allowed_ips);
        let differences = [
            ("name", *peer.name != *live.name),
            ("PresharedKey", new_key),
            ("AllowedIPs", new_nets),
            ("Endpoint", endpoint.is_some()),
            (
                "PersistentKeepalive",
                peer.keepalive_seconds != live.keepalive_seconds,
            ),
        ];
        let changed: Vec<_> = differences.iter().filter(|d| d.1).map(|d| d.0).collect();
        match found {
            None => summary.add_peer(&peer.key, &peer.name),
            Some(_) if changed.is_empty() => continue,
            Some(_) => summary.change_peer(&peer.key, &peer.name, &changed),
        }

        request.peer(&peer.key).line("name", &peer.name);
        request.line("persistent_keepalive_interval", peer.keepalive_seconds);
        if new_key {
            let key = peer.preshared_key.as_ref().map(|key| key.to_bytes());
            request.key("preshared_key", &key.unwrap_or_default());
        }
        if let Some(endpoint) = endpoint {
            request.line("endpoint", endpoint);
        }
        if new_nets {
            request.line("replace_allowed_ips", true);
            for net in &peer.allowed_ips {
                request.line("allowed_ip", net);
            }
        }
    }
    let removed = live.peers.iter();
    for peer in removed.filter(|peer| unlisted.contains_key(&peer.public_key)) {
        request.peer(&peer.public_key).line("remove", true);
        summary.remove_peer(&peer.public_key, &peer.name);
    }
}
