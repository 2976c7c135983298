//! The request that takes a daemon's peers to a file's, and names no other peer.

use std::collections::{HashMap, HashSet};
use std::fmt;

use super::blocking::{PeerReport, Report, Request};
use super::endpoints::Endpoints;
use super::record::Record;
use crate::config::Config;

#[derive(Default)]
pub struct Tally {
    added: usize,
    changed: usize,
    removed: usize,
}

pub fn write_difference(
    request: &mut Request,
    config: &Config,
    endpoints: &Endpoints,
    live: &Report,
    record: &Record,
) -> Tally {
    let mut tally = Tally::default();
    let mut unlisted: HashMap<_, _> = live
        .peers
        .iter()
        .map(|peer| (peer.public_key, peer))
        .collect();
    for peer in &config.peers {
        let (found, blank) = (unlisted.remove(&peer.key), PeerReport::new(peer.key));
        let live = found.unwrap_or(&blank);
        // A key that the file never had came from a hook, and stays.
        let had_key = record.peer(&peer.key).is_some_and(|p| p.has_preshared_key);
        let new_key =
            peer.preshared_key != live.preshared_key && (peer.preshared_key.is_some() || had_key);
        let endpoint = endpoints.addresses.get(&peer.key);
        let endpoint = endpoint.filter(|endpoint| Some(**endpoint) != live.endpoint);
        let new_nets =
            HashSet::<_>::from_iter(&peer.allowed_ips) != HashSet::from_iter(&live.allowed_ips);
        let new_details =
            (&*peer.name, peer.keepalive_seconds) != (&*live.name, live.keepalive_seconds);
        match found {
            None => tally.added += 1,
            Some(_) if new_key || endpoint.is_some() || new_nets || new_details => {
                tally.changed += 1
            }
            Some(_) => continue,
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
    for key in unlisted.keys() {
        request.peer(key).line("remove", true);
        tally.removed += 1;
    }
    tally
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            added,
            changed,
            removed,
        } = self;
        write!(
            f,
            "{added} peer(s) added, {changed} changed, {removed} removed"
        )
    }
}
