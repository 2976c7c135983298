//! `wg-daemon status`. These structures are the JSON output, field for field.

mod advice;
mod text;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::net::SocketAddr;

use ipnet::IpNet;
use serde::Serialize;

use super::error::Error;
use crate::config::show_key;
use crate::manager::{self, Record};
use crate::platform::{self, clock};
use crate::uapi::{self, Client, DIRECTORY, Report};
use advice::Advice;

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
    problems: Vec<Advice>,
}

/// Shows one interface, or all of ours. One that fails hides none of the others.
pub fn run(name: Option<&str>, json: bool) -> Result<(), Error> {
    let now = clock::now().unix.as_secs();
    let mut outcome = Ok(());
    let mut interfaces = Vec::new();
    match name {
        Some(name) => match inspect(name, now) {
            Err(error @ Error::Control(uapi::Error::NotUp(_))) => outcome = Err(error),
            inspected => interfaces.push(inspected?),
        },
        None => {
            for name in socket_names()? {
                match inspect(&name, now) {
                    Ok(interface) => interfaces.push(interface),
                    Err(Error::Control(uapi::Error::NotUp(_) | uapi::Error::OtherDaemon(_))) => {}
                    Err(error) => outcome = outcome.and(Err(error)),
                }
            }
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
        text::write(&mut out, &status, now)
    };
    Error::of_output(written.and_then(|()| out.flush())).and(outcome)
}

fn socket_names() -> Result<Vec<String>, Error> {
    let entries = match std::fs::read_dir(DIRECTORY) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.map_err(platform::Error::doing(format!("list {DIRECTORY}")))?,
    };
    let files = entries.flatten().map(|entry| entry.file_name());
    let mut names: Vec<String> = files
        .filter_map(|file| Some(file.to_str()?.strip_suffix(".sock")?.into()))
        .collect();
    names.sort();
    Ok(names)
}

fn inspect(name: &str, now: u64) -> Result<InterfaceStatus, Error> {
    let runtime = platform::runtime().map_err(platform::Error::doing("start the runtime"))?;
    let report = runtime.block_on(async { Client::connect(name).await?.statistics().await })?;
    // The record only adds detail, so status works without it.
    let record = Record::load(name).ok().flatten();
    Ok(describe(name, report, record.as_ref(), now))
}

fn describe(name: &str, report: Report, record: Option<&Record>, now: u64) -> InterfaceStatus {
    let changed_file = record.and_then(manager::changed_file);
    let mut problems = Vec::from_iter(changed_file.map(advice::of_changed_file));
    problems.extend(advice::of_strangers(&report, now));
    let peers = report.peers.into_iter().map(|peer| {
        let filed = record.and_then(|record| record.peer(&peer.public_key));
        let configured_endpoint = filed.and_then(|filed| filed.endpoint.clone());
        PeerStatus {
            problems: advice::of_peer(&peer, configured_endpoint.as_deref()),
            public_key: show_key(peer.public_key.as_bytes()),
            name: given(peer.name.into()),
            endpoint: peer.endpoint,
            configured_endpoint,
            allowed_ips: peer.allowed_ips,
            persistent_keepalive: given(peer.keepalive_seconds),
            last_handshake: peer.last_handshake.map(|at| at.as_secs()),
            rx_bytes: peer.rx_bytes,
            tx_bytes: peer.tx_bytes,
        }
    });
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
        peers: peers.collect(),
    }
}

/// The control socket writes "none" as zero or as nothing.
fn given<T: Default + PartialEq>(value: T) -> Option<T> {
    (value != T::default()).then_some(value)
}
