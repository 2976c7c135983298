//! What the manager does while the tunnel runs: it looks names up again for peers
//! that do not answer, and keeps note of endpoints for a restart.

use std::collections::HashMap;
use std::fs;
use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

use super::blocking::{Client, PeerReport, Report, Request};
use super::bypass::Bypass;
use super::endpoints::Known;
use super::record::{self, Record};
use super::resolver::{Name, Resolver};
use super::warn_of;
use crate::config::{Endpoint, parse_endpoint, show_key};
use crate::error::Error;
use wg_engine::limits::REKEY_TIMEOUT;

/// A round reads every peer, so with many of them it gets only this share of the time.
const REST: u32 = 20;
/// Between lookups for a peer that has no address at all.
const UNRESOLVED_INTERVAL: Duration = Duration::from_secs(2);

/// Writes the endpoints file, until it is closed.
pub struct Notebook {
    interface: String,
    /// What the file holds; `None` once nothing more may be written.
    written: Mutex<Option<Known>>,
}

impl Notebook {
    pub fn new(interface: &str, is_wanted: bool) -> Self {
        Self {
            interface: interface.into(),
            written: Mutex::new(is_wanted.then(Known::default)),
        }
    }

    pub fn note(&self, report: &Report) {
        if let Some(written) = &mut *self.written.lock() {
            let known = Known::from_report(report);
            if known != *written {
                warn_of(record::store(&Known::path(&self.interface), &known));
                *written = known;
            }
        }
    }

    pub fn close(&self) {
        *self.written.lock() = None;
    }
}

/// A peer whose endpoint is a name.
struct Named {
    name: Name,
    asked: Option<Instant>,
    /// Addresses that have failed since the peer last answered.
    tried: Vec<SocketAddr>,
    /// The log has said that the name does not resolve.
    reported: bool,
    /// The peer's address is not from this name, so it must move even if it answers.
    is_outdated: bool,
}

struct Tender<'a> {
    notebook: &'a Notebook,
    resolver: Resolver,
    bypass: Bypass,
    /// Tells when a reload has replaced the record.
    record_version: Option<(u64, SystemTime)>,
    /// By public key.
    named: HashMap<String, Named>,
}

pub fn run(notebook: &Notebook) -> ! {
    let mut tender = Tender {
        notebook,
        resolver: Resolver::new(),
        bypass: Bypass::default(),
        record_version: None,
        named: HashMap::new(),
    };
    loop {
        if let Err(error) = tender.attend() {
            log::debug!("{error}");
        }
        std::thread::sleep(Duration::from_secs(1));
    }
}

impl Tender<'_> {
    fn attend(&mut self) -> Result<(), Error> {
        let client = Client::connect(&self.notebook.interface)?;
        loop {
            self.follow_record()?;
            let start = Instant::now();
            if !self.named.is_empty() || self.notebook.written.lock().is_some() {
                let report = client.statistics()?;
                self.notebook.note(&report);
                self.resolve(&client, &report)?;
            }
            std::thread::sleep((start.elapsed() * REST).min(Duration::from_secs(10)));
            client.watch()?;
        }
    }

    fn follow_record(&mut self) -> Result<(), Error> {
        let interface = &self.notebook.interface;
        let file = fs::metadata(Record::path(interface)).ok();
        let version = file.and_then(|file| Some((file.ino(), file.modified().ok()?)));
        if version != self.record_version {
            let record = Record::load(interface)?.unwrap_or_default();
            self.bypass = record.bypass();
            let named = record.peers.into_iter().filter_map(|(key, peer)| {
                let Ok(Endpoint::Name(host, port)) = parse_endpoint(&peer.endpoint?) else {
                    return None;
                };
                let name = (host, port);
                let earlier = self.named.remove(&key).filter(|named| named.name == name);
                let fresh = Named {
                    name,
                    asked: None,
                    tried: Vec::new(),
                    reported: false,
                    is_outdated: false,
                };
                let named = Named {
                    is_outdated: peer.is_outdated,
                    ..earlier.unwrap_or(fresh)
                };
                Some((key, named))
            });
            self.named = named.collect();
            self.record_version = version;
        }
        Ok(())
    }

    /// Answers are held against a report that is newer than they are, so a peer that
    /// has meanwhile come back, from wherever, is left alone.
    fn resolve(&mut self, client: &Client, report: &Report) -> Result<(), Error> {
        let now = Instant::now();
        let answers: HashMap<_, _> =
            std::iter::from_fn(|| self.resolver.next_answer(now)).collect();
        for peer in &report.peers {
            let Some(named) = self.named.get_mut(&show_key(peer.public_key.as_bytes())) else {
                continue;
            };
            let outdated = named.is_outdated.then_some(Duration::ZERO);
            let Some(failed_ago) = outdated.or(last_failure(peer)) else {
                (named.asked, named.reported) = (None, false);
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
                        client
                            .set(&request)
                            .map_err(Error::system("set an endpoint"))?;
                        named.asked = Some(now);
                    }
                }
                Some(Err(error)) if !std::mem::replace(&mut named.reported, true) => {
                    log::warn!("cannot resolve {}: {error}; trying again", named.name.0);
                }
                _ if named.is_due(peer, failed_ago, now) => {
                    named.asked = Some(now);
                    let bypass = self.bypass.around(&peer.allowed_ips);
                    self.resolver.ask(named.name.clone(), bypass);
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// How long ago the peer last could not be reached, unless it has answered since.
fn last_failure(peer: &PeerReport) -> Option<Duration> {
    let is_silence = |code: &str| matches!(code, "no-response" | "send-failed");
    let faults = peer.problems.iter().filter(|it| is_silence(it.0.name()));
    let seconds = faults.map(|it| it.1.as_secs()).min();
    let unresolved = peer.endpoint.is_none().then_some(0);
    unresolved.or(seconds).map(Duration::from_secs)
}

impl Named {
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
        self.reported = false;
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
    let mut named = Named {
        name: Name::default(),
        asked: None,
        tried: Vec::new(),
        reported: false,
        is_outdated: false,
    };
    assert_eq!(named.next_address(&[a, b, c], None), Some(a));
    assert_eq!(named.next_address(&[b, a, c], Some(a)), Some(b));
    assert_eq!(named.next_address(&[a, b, c], Some(b)), Some(c));
    assert_eq!(named.next_address(&[b, a, c], Some(c)), Some(a));
    assert_eq!(named.next_address(&[a], Some(a)), None);
}
