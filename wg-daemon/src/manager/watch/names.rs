//! Looks names up again for peers that do not answer, and stores endpoints for a restart.
//!
//! A peer that answers is never moved, wherever it has roamed, unless a reload gave it a new name.

use std::collections::HashMap;
use std::convert::Infallible;
use std::fs;
use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant, SystemTime};

use wg_engine::Problem;
use wg_engine::limits::REKEY_TIMEOUT;

use super::turns::{RETRY_PAUSE, rest_after};
use crate::config::{Endpoint, parse_endpoint, show_key};
use crate::manager::error::{Error, warn_of};
use crate::manager::host::{Host, Step};
use crate::manager::names::{Bypass, LastSeen, Name, Resolver};
use crate::manager::record::Record;
use crate::manager::state_files;
use crate::platform::netlink::Rule;
use crate::uapi::{Client, PeerReport, Report, Request};

/// The pause between look-ups for a peer that has no address at all.
const UNRESOLVED_INTERVAL: Duration = Duration::from_secs(2);

/// A peer whose endpoint is a name.
#[derive(Default)]
struct NamedPeer {
    name: Name,
    asked: Option<Instant>,
    /// The addresses that have failed since the peer last answered.
    tried: Vec<SocketAddr>,
    /// The log has said that the name does not resolve.
    is_reported: bool,
    /// The peer's address is not from this name, so it must move even if it answers.
    is_outdated: bool,
}

struct NameWatcher<'a> {
    interface: &'a str,
    resolver: Resolver,
    bypass: Bypass,
    /// The record's inode and time, which tell when a reload has replaced it.
    record_version: Option<(u64, SystemTime)>,
    /// By public key.
    peers: HashMap<String, NamedPeer>,
    /// What the endpoints file holds, if we keep one.
    stored: Option<LastSeen>,
    /// The rules that would let DNS around a full tunnel.
    exemptions: Vec<Rule>,
    /// Whether they are in place. It is unknown after a restart or a reload.
    is_exempt: Option<bool>,
}

pub async fn follow(interface: &str, notes_endpoints: bool) -> Infallible {
    let mut watcher = NameWatcher {
        interface,
        resolver: Resolver::new(),
        bypass: Bypass::default(),
        record_version: None,
        peers: HashMap::new(),
        stored: notes_endpoints.then(LastSeen::default),
        exemptions: Vec::new(),
        is_exempt: None,
    };
    loop {
        let Err(error) = watcher.run().await;
        log::debug!("{error}");
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}

impl NameWatcher<'_> {
    async fn run(&mut self) -> Result<Infallible, Error> {
        let mut client = Client::connect(self.interface).await?;
        loop {
            self.follow_record()?;
            let turn = Instant::now();
            let mut is_stranded = false;
            if !self.peers.is_empty() || self.stored.is_some() {
                // Answers are held against a report that is newer than they are, so that a peer
                // which has meanwhile come back is left alone.
                let answers = std::iter::from_fn(|| self.resolver.ready_answer()).collect();
                let report = client.statistics().await?;
                self.store_endpoints(&report);
                is_stranded = report.peers.iter().any(|peer| self.is_stranded(peer));
                self.resolve(&mut client, &report, &answers).await?;
            }
            let rest = rest_after(turn);
            self.exempt_dns(is_stranded && self.bypass.needs_exemption())
                .await?;
            rest.await;
            client.watch().await?;
        }
    }

    fn store_endpoints(&mut self, report: &Report) {
        if let Some(stored) = &mut self.stored {
            let seen = LastSeen::from_report(report);
            if seen != *stored {
                warn_of(seen.store(self.interface));
                *stored = seen;
            }
        }
    }

    fn follow_record(&mut self) -> Result<(), Error> {
        let file = fs::metadata(Record::path(self.interface)).ok();
        let version = file.and_then(|file| Some((file.ino(), file.modified().ok()?)));
        if version == self.record_version {
            return Ok(());
        }
        let record = Record::load(self.interface)?.unwrap_or_default();
        self.bypass = Bypass::new(&record.name_servers, &record.steps);
        self.exemptions = record.steps.iter().flat_map(Step::dns_exemptions).collect();
        self.is_exempt = None;
        let peers = record.peers.into_iter().filter_map(|(key, peer)| {
            let Ok(Endpoint::Name(host, port)) = parse_endpoint(&peer.endpoint?) else {
                return None;
            };
            let name = (host, port);
            let earlier = self.peers.remove(&key).filter(|named| named.name == name);
            let named = NamedPeer {
                name,
                is_outdated: peer.is_outdated,
                ..earlier.unwrap_or_default()
            };
            Some((key, named))
        });
        self.peers = peers.collect();
        self.record_version = version;
        Ok(())
    }

    /// Whether the peer takes all traffic, DNS included, and its name has never resolved.
    fn is_stranded(&self, peer: &PeerReport) -> bool {
        peer.endpoint.is_none()
            && peer.allowed_ips.iter().any(|net| net.prefix_len() == 0)
            && self
                .peers
                .contains_key(&show_key(peer.public_key.as_bytes()))
    }

    /// A forwarder on this host cannot be made to mark its queries. So until the tunnel has an
    /// endpoint at all, DNS goes the way that it went before `up`.
    async fn exempt_dns(&mut self, is_wanted: bool) -> Result<(), Error> {
        if self.exemptions.is_empty() || self.is_exempt == Some(is_wanted) {
            return Ok(());
        }
        let host = Host::new(self.interface, 0)?;
        let changed = if is_wanted {
            let _lock = state_files::lock(self.interface).await?;
            self.follow_record()?;
            log::warn!("letting DNS go around the tunnel until its endpoint has resolved");
            host.add_rules(&self.exemptions).await
        } else {
            host.delete_rules(&self.exemptions).await
        };
        changed.map_err(Error::doing("change the rules for DNS"))?;
        self.is_exempt = Some(is_wanted);
        Ok(())
    }

    async fn resolve(
        &mut self,
        client: &mut Client,
        report: &Report,
        answers: &HashMap<Name, std::io::Result<Vec<SocketAddr>>>,
    ) -> Result<(), Error> {
        let now = Instant::now();
        for peer in &report.peers {
            let Some(named) = self.peers.get_mut(&show_key(peer.public_key.as_bytes())) else {
                continue;
            };
            let outdated = named.is_outdated.then_some(Duration::ZERO);
            let Some(failed_ago) = outdated.or(last_failure(peer)) else {
                (named.asked, named.is_reported) = (None, false);
                named.tried.clear();
                continue;
            };
            match answers.get(&named.name) {
                Some(Ok(addresses)) => {
                    let is_there = peer.endpoint.is_some_and(|at| addresses.contains(&at));
                    if std::mem::take(&mut named.is_outdated) && is_there {
                        continue;
                    }
                    if let Some(next) = named.next_address(addresses, peer.endpoint) {
                        log::info!("trying {next} for {}", named.name.0);
                        let mut request = Request::default();
                        request.peer(&peer.public_key).line("update_only", true);
                        request.line("endpoint", next).line("handshake", true);
                        let set = client.set(&request).await;
                        set.map_err(Error::doing("set an endpoint"))?;
                        named.asked = Some(now);
                    }
                }
                Some(Err(error)) if !std::mem::replace(&mut named.is_reported, true) => {
                    log::warn!("cannot resolve {}: {error}; trying again", named.name.0);
                }
                _ if named.is_due(peer, failed_ago, now) => {
                    named.asked = Some(now);
                    let bypass = self.bypass.around(&peer.allowed_ips);
                    self.resolver
                        .ask(named.name.clone(), bypass, Duration::ZERO);
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// How long ago the peer last could not be reached, unless it has answered since.
fn last_failure(peer: &PeerReport) -> Option<Duration> {
    let is_silence = |problem| matches!(problem, Problem::NoResponse | Problem::SendFailed(_));
    let silences = peer
        .problems
        .iter()
        .filter(|(problem, _)| is_silence(*problem));
    let unresolved = peer.endpoint.is_none().then_some(Duration::ZERO);
    unresolved.or(silences.map(|(_, ago)| *ago).min())
}

impl NamedPeer {
    /// Each address gets one handshake's time, and only a new failure counts.
    fn is_due(&self, peer: &PeerReport, failed_ago: Duration, now: Instant) -> bool {
        let interval = peer.endpoint.map_or(UNRESOLVED_INTERVAL, |_| REKEY_TIMEOUT);
        self.asked
            .is_none_or(|asked| now - asked >= interval.max(failed_ago + Duration::from_secs(1)))
    }

    /// Takes turns among all addresses of both families, in whatever order they come.
    fn next_address(
        &mut self,
        addresses: &[SocketAddr],
        failing: Option<SocketAddr>,
    ) -> Option<SocketAddr> {
        self.is_reported = false;
        self.tried
            .retain(|tried| addresses.contains(tried) && Some(*tried) != failing);
        self.tried.extend(failing);
        let untried = addresses
            .iter()
            .find(|address| !self.tried.contains(address));
        let next = untried.or(self.tried.first()).copied();
        next.filter(|next| Some(*next) != failing)
    }
}

#[test]
fn every_address_gets_its_turn_however_the_answers_are_ordered() {
    let [a, b, c] = ["192.0.2.1:1", "192.0.2.2:1", "[2001:db8::1]:1"].map(|a| a.parse().unwrap());
    let mut named = NamedPeer::default();
    assert_eq!(named.next_address(&[a, b, c], None), Some(a));
    assert_eq!(named.next_address(&[b, a, c], Some(a)), Some(b));
    assert_eq!(named.next_address(&[a, b, c], Some(b)), Some(c));
    assert_eq!(named.next_address(&[b, a, c], Some(c)), Some(a));
    assert_eq!(named.next_address(&[a], Some(a)), None);
}
