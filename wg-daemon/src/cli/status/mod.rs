//! `wg-daemon status`. These structures are the JSON output, field for field.

mod advice;
mod host;
mod probe;
mod text;

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::net::SocketAddr;

use ipnet::IpNet;
use serde::Serialize;

use super::error::Error;
use crate::config::show_key;
use crate::manager::{self, Record};
use crate::platform::{self, clock};
use crate::uapi::{self, Client, PeerReport, Report};
use advice::Advice;
use host::Host;
use probe::Scope;

/// Changes only when a field goes or takes another meaning.
const FORMAT: u32 = 1;

#[derive(Serialize)]
struct Status {
    format: u32,
    interfaces: Vec<InterfaceStatus>,
    /// The problems of interfaces that are not up.
    problems: Vec<Advice>,
}

#[derive(Serialize)]
struct InterfaceStatus {
    name: String,
    version: String,
    public_key: Option<String>,
    listen_port: Option<u16>,
    fwmark: Option<u32>,
    link_up: bool,
    cipher: String,
    workers: u32,
    offloads: BTreeMap<String, bool>,
    handshakes: u64,
    drops: BTreeMap<String, u64>,
    problems: Vec<Advice>,
    peers: Vec<PeerStatus>,
}

#[derive(Serialize)]
struct PeerStatus {
    public_key: String,
    name: Option<String>,
    endpoint: Option<SocketAddr>,
    configured_endpoint: Option<String>,
    allowed_ips: Vec<IpNet>,
    persistent_keepalive: Option<u16>,
    last_handshake: Option<u64>,
    rx_bytes: u64,
    tx_bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    probe: Option<probe::Outcome>,
    problems: Vec<Advice>,
}

/// Shows one interface, or all of ours. One that fails hides none of the others.
pub fn run(name: Option<&str>, json: bool, probe: Option<Scope>) -> Result<(), Error> {
    use uapi::Error::{NotUp, OtherDaemon};
    let runtime = platform::runtime().map_err(platform::Error::doing("start the runtime"))?;
    let names = match name {
        Some(name) => vec![name.into()],
        None => uapi::interfaces()?,
    };
    let mut outcome = Ok(());
    let mut interfaces = Vec::new();
    for each in &names {
        match runtime.block_on(inspect(each, probe, &mut outcome)) {
            Ok(interface) => interfaces.push(interface),
            Err(Error::Control(NotUp(_) | OtherDaemon(_))) if name.is_none() => {}
            // What an earlier run has left may still be worth showing.
            Err(error @ Error::Control(NotUp(_))) => outcome = Err(error),
            Err(error) if name.is_some() => return Err(error),
            Err(error) => outcome = outcome.and(Err(error)),
        }
    }
    if let Some(Scope::Address(address)) = probe {
        let mut peers = interfaces.iter().flat_map(|interface| &interface.peers);
        if peers.all(|peer| peer.probe.is_none()) {
            outcome = outcome.and(Err(Error::ProbeAddress(address)));
        }
    }
    let is_wanted = |other: &str| name.is_none_or(|name| name == other);
    let problems: Vec<_> = manager::left_over(is_wanted)
        .iter()
        .map(advice::of_left_over)
        .collect();
    if name.is_some() && interfaces.is_empty() && problems.is_empty() {
        return outcome;
    }
    let status = Status {
        format: FORMAT,
        interfaces,
        problems,
    };
    let mut out = io::BufWriter::new(io::stdout().lock());
    let written = if json {
        let written = serde_json::to_writer_pretty(&mut out, &status);
        written.map_err(Into::into).and_then(|()| writeln!(out))
    } else if status.interfaces.is_empty() && status.problems.is_empty() && outcome.is_ok() {
        writeln!(out, "wg-daemon serves no interface")
    } else {
        text::write(&mut out, &status, clock::now().unix.as_secs())
    };
    Error::of_output(written.and_then(|()| out.flush())).and(outcome)
}

/// Describes one interface. A probe that fails leaves its error in `outcome`, since the
/// rest is still worth showing.
async fn inspect(
    name: &str,
    probe: Option<Scope>,
    outcome: &mut Result<(), Error>,
) -> Result<InterfaceStatus, Error> {
    let mut report = Client::connect(name).await?.statistics().await?;
    let now = clock::now().unix.as_secs();
    let mut host = Host::of(name, &report).await;
    let mut probes = HashMap::new();
    if let Some(scope) = probe {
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
    let changed_file = record.as_ref().and_then(manager::changed_file);
    let mut problems = Vec::from_iter(changed_file.map(advice::of_changed_file));
    problems.extend(advice::of_strangers(&report, now));
    if let Some(host) = &host {
        report.unroutable.retain(|(to, _)| !host.is_broadcast(*to));
    }
    problems.extend(advice::of_unroutable(&report));

    let mut peers = Vec::new();
    for peer in std::mem::take(&mut report.peers) {
        let probe = probes.remove(&peer.public_key);
        peers.push(describe_peer(peer, record.as_ref(), host.as_mut(), probe).await);
    }
    Ok(describe(name, report, problems, peers))
}

async fn describe_peer(
    mut peer: PeerReport,
    record: Option<&Record>,
    host: Option<&mut Host>,
    probe: Option<probe::Outcome>,
) -> PeerStatus {
    let filed = record.and_then(|record| record.peer(&peer.public_key));
    let configured_endpoint = filed.and_then(|filed| filed.endpoint.clone());
    let mut problems = Vec::new();
    if let Some(host) = host {
        problems = host.explain(&mut peer).await;
        let narrow = probe.and_then(|it| it.mtu).filter(|mtu| *mtu < host.mtu);
        problems.extend(narrow.map(|mtu| advice::of_mtu(mtu, host.mtu)));
    }
    problems.extend(advice::of_peer(&peer, configured_endpoint.as_deref()));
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

fn describe(
    name: &str,
    report: Report,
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
    }
}

/// The control socket writes "none" as zero or as nothing.
fn given<T: Default + PartialEq>(value: T) -> Option<T> {
    (value != T::default()).then_some(value)
}
