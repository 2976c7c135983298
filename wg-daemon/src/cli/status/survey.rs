//! Finds the interfaces that `status` is about, and describes each.

use std::collections::HashMap;
use std::fs;
use std::time::{Duration, Instant, SystemTime};

use super::output::{FORMAT, InterfaceStatus, PeerStatus, Status};
use super::probe::{self, Scope};
use crate::cli::error::Error;
use crate::config::show_key;
use crate::diagnosis::{self, Advice, Host, HostAccess, advice};
use crate::manager::{self, Record};
use crate::platform::clock;
use crate::uapi::Error::{NotUp, OtherDaemon};
use crate::uapi::{self, Client, PeerReport, Report};

/// How often a status that goes on looks again.
pub const INTERVAL: Duration = Duration::from_secs(1);
/// A look reads every peer, so with many it is followed by a rest this many times as long.
const REST: u32 = 4;
const MAX_REST: Duration = Duration::from_secs(10);

/// What is done besides reading the report.
#[derive(Clone, Copy, Default)]
pub struct Depth {
    pub probe: Option<Scope>,
    pub checks_threads: bool,
}

pub struct Survey {
    /// `None` for all of ours.
    pub name: Option<String>,
    /// Daemons that do not understand us, and would log every further request as an error.
    /// Each is known by when it made its socket.
    passed_over: HashMap<String, Option<SystemTime>>,
}

impl Survey {
    pub fn new(name: Option<String>) -> Self {
        let passed_over = HashMap::new();
        Self { name, passed_over }
    }

    pub fn names(&mut self) -> Result<Vec<String>, Error> {
        self.passed_over.retain(|name, made| *made == made_at(name));
        let mut names = match &self.name {
            Some(name) => uapi::interfaces_named(name),
            None => uapi::interfaces()?,
        };
        names.retain(|name| !self.passed_over.contains_key(name));
        Ok(names)
    }

    /// Leaves this interface out until another daemon serves it.
    pub fn pass_over(&mut self, name: &str) {
        self.passed_over.insert(name.into(), made_at(name));
    }

    /// Returns the status, and the first failure: an interface that fails hides no other.
    pub async fn take(&mut self, depth: Depth) -> Result<(Status, Result<(), Error>), Error> {
        let (mut interfaces, mut outcome) = (Vec::new(), Ok(()));
        let is_of_all = self.name.is_none();
        for name in self.names()? {
            match inspect(&name, depth, &mut outcome).await {
                Ok(interface) => interfaces.push(interface),
                Err(Error::Control(NotUp(_))) if is_of_all => {}
                Err(Error::Control(OtherDaemon(_))) if is_of_all => self.pass_over(&name),
                Err(error) => outcome = outcome.and(Err(error)),
            }
        }
        if let Some(Scope::Address(address)) = depth.probe {
            let mut peers = interfaces.iter().flat_map(|interface| &interface.peers);
            if peers.all(|peer| peer.probe.is_none()) {
                outcome = outcome.and(Err(Error::ProbeAddress(address)));
            }
        }
        let is_wanted = |other: &str| self.name.as_ref().is_none_or(|name| name == other);
        let left_over = manager::left_over(is_wanted).into_iter();
        let problems = left_over.map(|it| advice::of_left_over(it.interface, &it.remains));
        let status = Status {
            format: FORMAT,
            interfaces,
            problems: problems.collect(),
        };
        Ok((status, outcome))
    }
}

fn made_at(name: &str) -> Option<SystemTime> {
    fs::metadata(uapi::socket_path(name)).ok()?.modified().ok()
}

/// How long to wait after a look that began at `start`.
pub fn rest_after(start: Instant) -> Duration {
    (start.elapsed() * REST).clamp(INTERVAL, MAX_REST)
}

/// Whether asking again later would fail as well. A daemon that is down or stuck may come back.
pub fn is_lasting(error: &Error) -> bool {
    match error {
        Error::Control(uapi::Error::Platform(error)) => {
            error.cause.kind() == std::io::ErrorKind::PermissionDenied
        }
        Error::Control(NotUp(_) | uapi::Error::HungUp(_)) => false,
        _ => true,
    }
}

/// Describes one interface. A probe that fails leaves its error in `outcome`, since the
/// rest is still worth showing.
pub async fn inspect(
    name: &str,
    depth: Depth,
    outcome: &mut Result<(), Error>,
) -> Result<InterfaceStatus, Error> {
    let mut client = Client::connect(name).await?;
    let mut report = client.statistics().await?;
    let (read_at, now) = (Instant::now(), clock::now().unix.as_secs());
    let is_responsive = !depth.checks_threads || client.check_health().await.is_ok();
    let mut host = Host::of(HostAccess::open(name), &report).await;
    let mut probes = HashMap::new();
    if let Some(scope) = depth.probe {
        let probed = match &host {
            Some(host) => probe::run(host, &report, scope).await,
            None => Err(Error::ProbeElsewhere(name.into())),
        };
        match probed {
            Ok(found) => probes = found,
            Err(error) if outcome.is_ok() => *outcome = Err(error),
            Err(_) => {}
        }
    }
    // The record only adds detail, so status works without it.
    let record = Record::load(name).ok().flatten();
    // The name servers only explain a missing endpoint, so their files are not read otherwise.
    if let (Some(host), Some(record)) = (&mut host, &record)
        && report.peers.iter().any(|peer| peer.endpoint.is_none())
    {
        host.name_servers = manager::name_servers(record);
    }
    let changed_file = record.as_ref().and_then(manager::changed_file);
    let mut problems = Vec::from_iter(changed_file.map(advice::of_changed_file));
    problems.extend(diagnosis::of_interface(&report, host.as_ref(), now));

    let mut peers = Vec::new();
    for peer in std::mem::take(&mut report.peers) {
        let probe = probes.remove(&peer.public_key);
        peers.push(describe_peer(peer, record.as_ref(), host.as_mut(), probe).await);
    }
    Ok(InterfaceStatus {
        outage: diagnosis::outage(&report, is_responsive),
        ..describe(name, (report, read_at), problems, peers)
    })
}

async fn describe_peer(
    mut peer: PeerReport,
    record: Option<&Record>,
    host: Option<&mut Host>,
    probe: Option<probe::Outcome>,
) -> PeerStatus {
    let filed = record.and_then(|record| record.peer(&peer.public_key));
    let configured_endpoint = filed.and_then(|filed| filed.endpoint.clone());
    let mtus = probe
        .and_then(|it| it.mtu)
        .zip(host.as_ref().map(|it| it.mtu));
    let mut problems = diagnosis::of_peer(&mut peer, configured_endpoint.as_deref(), host).await;
    let narrow = mtus.filter(|(path, link)| path < link);
    problems.extend(narrow.map(|(path, link)| advice::of_mtu(path, link)));
    PeerStatus {
        public_key: show_key(peer.public_key.as_bytes()),
        name: given(peer.name.into()),
        endpoint: peer.endpoint,
        configured_endpoint,
        allowed_ips: peer.allowed_ips,
        persistent_keepalive: given(peer.keepalive_seconds),
        last_handshake: peer.last_handshake.map(|at| at.as_secs()),
        rx_bytes: peer.rx_bytes,
        tx_bytes: peer.tx_bytes,
        probe,
        problems,
    }
}

pub fn describe(
    name: &str,
    (report, read_at): (Report, Instant),
    problems: Vec<Advice>,
    peers: Vec<PeerStatus>,
) -> InterfaceStatus {
    InterfaceStatus {
        name: name.into(),
        version: report.version,
        public_key: report.public_key.map(|key| show_key(key.as_bytes())),
        listen_port: given(report.listen_port),
        fwmark: given(report.fwmark),
        link_up: report.link_up,
        cipher: report.cipher,
        workers: report.workers,
        offloads: report.offloads,
        handshakes: report.handshakes,
        drops: report.drops,
        problems,
        peers,
        outage: None,
        read_at,
    }
}

/// The control socket writes "none" as zero or as nothing.
pub fn given<T: Default + PartialEq>(value: T) -> Option<T> {
    (value != T::default()).then_some(value)
}
