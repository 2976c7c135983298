//! Where each peer is to be sought when a file is applied.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use wg_glue::PublicKey;

use super::blocking::Report;
use super::bypass::Bypass;
use super::record::{Record, runtime_path};
use super::resolver::{Name, Resolver};
use crate::config::{Config, Endpoint, PeerConfig as Peer, show_key};
use crate::platform::clock;
use wg_engine::limits::REJECT_AFTER_TIME;

/// A name that takes longer is left to the manager.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Endpoints {
    pub addresses: HashMap<PublicKey, SocketAddr>,
    /// Peers left at an earlier address, because their new name has not resolved.
    pub outdated: HashSet<PublicKey>,
}

/// Where peers were last seen, by public key. Stored, under systemd, for a restart.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Known(BTreeMap<String, Sighting>);

#[derive(PartialEq, Serialize, Deserialize)]
struct Sighting {
    endpoint: SocketAddr,
    /// Unix time; zero for never.
    last_handshake: u64,
}

impl Known {
    pub fn path(interface: &str) -> PathBuf {
        runtime_path(interface, "endpoints")
    }

    pub fn from_report(report: &Report) -> Self {
        let sightings = report.peers.iter().filter_map(|peer| {
            let sighting = Sighting {
                endpoint: peer.endpoint?,
                last_handshake: peer.last_handshake.unwrap_or_default().as_secs(),
            };
            Some((show_key(peer.public_key.as_bytes()), sighting))
        });
        Self(sightings.collect())
    }

    /// A peer stays where it was seen, unless the file now says something else than
    /// before, or gives an address while that place has fallen silent.
    pub fn choose(&self, config: &Config, record: &Record) -> Endpoints {
        let now = clock::now().unix.as_secs();
        let mut chosen = Endpoints::default();
        let mut names = HashMap::<Name, Vec<&Peer>>::new();
        for peer in &config.peers {
            let seen = self.0.get(&show_key(peer.key.as_bytes()));
            chosen
                .addresses
                .extend(seen.map(|seen| (peer.key, seen.endpoint)));
            let written = peer.endpoint.as_ref().map(ToString::to_string);
            let is_unchanged = record
                .peer(&peer.key)
                .is_some_and(|p| p.endpoint == written && !p.is_outdated);
            let is_live = |seen: &Sighting| now < seen.last_handshake + REJECT_AFTER_TIME.as_secs();
            match &peer.endpoint {
                Some(Endpoint::Address(address))
                    if !(is_unchanged && seen.is_some_and(is_live)) =>
                {
                    chosen.addresses.insert(peer.key, *address);
                }
                Some(Endpoint::Name(host, port)) if !(is_unchanged && seen.is_some()) => {
                    names.entry((host.clone(), *port)).or_default().push(peer);
                }
                _ => {}
            }
        }
        resolve(names, &record.bypass(), &mut chosen);
        chosen
    }
}

fn resolve(mut names: HashMap<Name, Vec<&Peer>>, bypass: &Bypass, chosen: &mut Endpoints) {
    let mut resolver = Resolver::new();
    for (name, peers) in &names {
        let allowed_ips = peers.iter().flat_map(|peer| &peer.allowed_ips);
        resolver.ask(name.clone(), bypass.around(allowed_ips));
    }
    let deadline = Instant::now() + PATIENCE;
    while let Some((name, answer)) = resolver.next_answer(deadline) {
        if let Some(&address) = answer.unwrap_or_default().first() {
            let peers = names.remove(&name).unwrap_or_default();
            chosen
                .addresses
                .extend(peers.iter().map(|peer| (peer.key, address)));
        }
    }
    for ((host, _), peers) in names {
        log::warn!("{host} has not resolved; going on without it for now");
        let keys = peers.iter().map(|peer| peer.key);
        chosen
            .outdated
            .extend(keys.filter(|key| chosen.addresses.contains_key(key)));
    }
}
