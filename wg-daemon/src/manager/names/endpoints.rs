//! Where each peer is to be sought when a file is applied. A name that does not resolve in time
//! fails nothing: it is left to the manager.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};
use wg_engine::PublicKey;
use wg_engine::limits::REJECT_AFTER_TIME;

use super::bypass::Bypass;
use super::resolver::{Name, Resolver};
use crate::config::{Config, Endpoint, PeerConfig, show_key};
use crate::manager::error::Error;
use crate::manager::record::{Record, Stage};
use crate::manager::state_files;
use crate::platform::clock;
use crate::uapi::Report;

/// How long a command waits for names.
const PATIENCE: Duration = Duration::from_secs(1);
/// How long `up` waits for the name of a peer that it is about to send DNS through. Until then
/// the host resolves names in its usual way, unless a kill switch is in place.
const LAST_CHANCE: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Endpoints {
    pub addresses: HashMap<PublicKey, SocketAddr>,
    /// Peers left at an earlier address, because their new name has not resolved.
    pub outdated: HashSet<PublicKey>,
}

impl Endpoints {
    pub fn distinct_ips(&self) -> Vec<IpAddr> {
        let ips: HashSet<_> = self.addresses.values().map(SocketAddr::ip).collect();
        ips.into_iter().collect()
    }
}

/// Where peers were last seen, by public key. Under systemd it is stored for the next run.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct LastSeen(BTreeMap<String, Sighting>);

#[derive(PartialEq, Serialize, Deserialize)]
struct Sighting {
    endpoint: SocketAddr,
    /// Unix time; zero for never.
    last_handshake: u64,
}

impl LastSeen {
    /// A file that is missing or unusable only costs time, so it counts as empty.
    pub fn load(interface: &str) -> Self {
        let loaded = state_files::load(&state_files::path(interface, state_files::ENDPOINTS));
        loaded.ok().flatten().unwrap_or_default()
    }

    pub fn store(&self, interface: &str) -> Result<(), Error> {
        state_files::store(&state_files::path(interface, state_files::ENDPOINTS), self)
    }

    pub fn from_report(report: &Report) -> Self {
        let sightings = report.peers.iter().filter_map(|peer| {
            let sighting = Sighting {
                endpoint: peer.endpoint?,
                last_handshake: peer.last_handshake.map_or(0, |time| time.as_secs()),
            };
            Some((show_key(peer.public_key.as_bytes()), sighting))
        });
        Self(sightings.collect())
    }

    /// A peer stays where it was seen, unless the file now says something other than before, or
    /// gives an address while that place has fallen silent.
    pub async fn choose(&self, config: &Config, record: &Record) -> Endpoints {
        let now = clock::now().unix.as_secs();
        let mut chosen = Endpoints::default();
        let mut names = HashMap::<Name, Vec<&PeerConfig>>::new();
        for peer in &config.peers {
            let seen = self.0.get(&show_key(peer.key.as_bytes()));
            let addresses = &mut chosen.addresses;
            addresses.extend(seen.map(|seen| (peer.key, seen.endpoint)));
            let written = peer.endpoint.as_ref().map(ToString::to_string);
            let recorded = record.peer(&peer.key);
            let is_unchanged = recorded.is_some_and(|p| p.endpoint == written && !p.is_outdated);
            let is_live = |seen: &Sighting| now < seen.last_handshake + REJECT_AFTER_TIME.as_secs();
            match &peer.endpoint {
                Some(Endpoint::Address(address))
                    if !(is_unchanged && seen.is_some_and(is_live)) =>
                {
                    addresses.insert(peer.key, *address);
                }
                Some(Endpoint::Name(host, port)) if !(is_unchanged && seen.is_some()) => {
                    names.entry((host.clone(), *port)).or_default().push(peer);
                }
                _ => {}
            }
        }
        resolve(names, config, record, &mut chosen).await;
        chosen
    }
}

async fn resolve(
    mut names: HashMap<Name, Vec<&PeerConfig>>,
    config: &Config,
    record: &Record,
    chosen: &mut Endpoints,
) {
    // Without steps nothing is in the system resolver's way, and it alone is asked.
    let bypass =
        (!record.steps.is_empty()).then(|| Bypass::new(&record.name_servers, &record.steps));
    let way_around = |peers: &[&PeerConfig]| {
        let allowed_ips = peers.iter().flat_map(|peer| &peer.allowed_ips);
        bypass.as_ref()?.around(allowed_ips)
    };
    let mut resolver = Resolver::new();
    let mut vital = HashSet::new();
    for (name, peers) in &names {
        resolver.ask(name.clone(), way_around(peers), Duration::ZERO);
        if record.stage == Stage::Starting && peers.iter().any(|p| will_carry_dns(p, config)) {
            vital.insert(name.clone());
        }
    }
    let start = Instant::now();
    loop {
        let patience = if vital.is_empty() {
            PATIENCE
        } else {
            LAST_CHANCE
        };
        let Ok(Some((name, answer))) = timeout_at(start + patience, resolver.next_answer()).await
        else {
            break;
        };
        let may_pass = |error: &io::Error| error.kind() != io::ErrorKind::NotFound;
        if answer.as_ref().is_err_and(may_pass) && vital.contains(&name) {
            let bypass = way_around(&names[&name]);
            resolver.ask(name, bypass, RETRY_PAUSE);
            continue;
        }
        vital.remove(&name);
        if let Some(&address) = answer.unwrap_or_default().first() {
            let peers = names.remove(&name).unwrap_or_default();
            let addresses = &mut chosen.addresses;
            addresses.extend(peers.iter().map(|peer| (peer.key, address)));
        }
    }
    for ((host, _), peers) in names {
        log::warn!("{host} has not resolved; going on without it for now");
        let keys = peers.iter().map(|peer| peer.key);
        let outdated = &mut chosen.outdated;
        outdated.extend(keys.filter(|key| chosen.addresses.contains_key(key)));
    }
}

/// A prefix of one bit counts, since two of those are the usual way to write a whole family.
fn will_carry_dns(peer: &PeerConfig, config: &Config) -> bool {
    let servers = || {
        config
            .dns
            .servers
            .iter()
            .filter_map(|ip| ip.parse::<IpAddr>().ok())
    };
    let carries = |net: &IpNet| net.prefix_len() <= 1 || servers().any(|ip| net.contains(&ip));
    peer.allowed_ips.iter().any(carries)
}
