//! The report in Prometheus's text format. A user's text cannot leave its label.

use std::iter;

use futures_util::{Stream, StreamExt, stream};

use super::health::{Examination, Verdict};
use crate::config::show_key;
use crate::uapi::{PeerReport, Report};

/// The name and help of a metric that each peer has, and how to read it.
type PeerMetric = (&'static str, &'static str, fn(&PeerReport) -> u64);

const PEER_METRICS: [PeerMetric; 3] = [
    (
        "peer_received_bytes_total",
        "UDP payload received from the peer.",
        |peer| peer.rx_bytes,
    ),
    (
        "peer_sent_bytes_total",
        "UDP payload sent to the peer.",
        |peer| peer.tx_bytes,
    ),
    (
        "peer_last_handshake_timestamp_seconds",
        "Unix time of the last handshake with the peer, or 0.",
        |peer| peer.last_handshake.unwrap_or_default().as_secs(),
    ),
];

/// The first part of the page, a line or a few at a time. The format keeps the samples of one metric
/// together, so the peers are gone through once for each.
pub fn counters<P: Iterator<Item = PeerReport>, F: Fn() -> P>(
    name: &str,
    report: &Report,
    peer_count: usize,
    peers: F,
) -> impl Iterator<Item = String> + use<P, F> {
    let interface = label("interface", name);
    let head = of_interface(&interface, report, peer_count);
    let of_peers = PEER_METRICS
        .into_iter()
        .flat_map(move |(name, help, read)| {
            let interface = interface.clone();
            let samples = peers()
                .map(move |peer| sample(name, &[&interface, &peer_labels(&peer)], read(&peer)));
            iter::once(heading(name, help)).chain(samples)
        });
    iter::once(head).chain(of_peers)
}

/// The rest of the page: each peer's problems, then their sums and the verdict.
pub fn problems(name: &str, examination: Examination) -> impl Stream<Item = String> + use<> {
    const METRIC: &str = "peer_problem";
    let head = heading(
        METRIC,
        "Present while the peer has a problem with this code.",
    );
    let start = Some((examination, label("interface", name)));
    let rest = stream::unfold(start, |state| async move {
        let (mut examination, interface) = state?;
        let Some((peer, problems)) = examination.next().await else {
            return Some((of_verdict(&interface, &examination.finish().await), None));
        };
        let peer = peer_labels(&peer);
        let codes = problems.iter().map(|problem| label("code", &problem.code));
        let text =
            String::from_iter(codes.map(|code| sample(METRIC, &[&interface, &peer, &code], 1)));
        Some((text, Some((examination, interface))))
    });
    stream::iter([head]).chain(rest)
}

fn of_verdict(interface: &str, verdict: &Verdict) -> String {
    let mut text = heading(
        "problems",
        "Problems of the interface and its peers, by code.",
    );
    for (code, count) in &verdict.counts {
        text += &sample("problems", &[interface, &label("code", code)], *count);
    }
    text += &heading(
        "outage",
        "Whether the link is down, the key missing or a thread stuck.",
    );
    text += &sample("outage", &[interface], verdict.outage.is_some().into());
    text += &heading("healthy", "Whether /healthz answers with success.");
    text + &sample("healthy", &[interface], verdict.is_healthy.into())
}

fn peer_labels(peer: &PeerReport) -> String {
    let key = label("public_key", &show_key(peer.public_key.as_bytes()));
    format!("{key},{}", label("name", &peer.name))
}

fn of_interface(interface: &str, report: &Report, peer_count: usize) -> String {
    let mut text = heading("info", "The release and the cipher in use.");
    let version = label("version", &report.version);
    let cipher = label("cipher", &report.cipher);
    text += &sample("info", &[interface, &version, &cipher], 1);
    for (name, help, value) in [
        ("link_up", "Whether the link is up.", report.link_up.into()),
        ("peers", "Configured peers.", peer_count as u64),
        (
            "handshakes_total",
            "Completed handshakes.",
            report.handshakes,
        ),
    ] {
        text += &heading(name, help);
        text += &sample(name, &[interface], value);
    }
    let name = "dropped_packets_total";
    text += &heading(name, "Packets dropped, by reason.");
    for (reason, count) in &report.drops {
        text += &sample(name, &[interface, &label("reason", reason)], *count);
    }
    text
}

fn heading(name: &str, help: &str) -> String {
    let is_counter = name.ends_with("_total");
    let kind = if is_counter { "counter" } else { "gauge" };
    format!("# HELP wg_daemon_{name} {help}\n# TYPE wg_daemon_{name} {kind}\n")
}

fn sample(name: &str, labels: &[&str], value: u64) -> String {
    format!("wg_daemon_{name}{{{}}} {value}\n", labels.join(","))
}

fn label(name: &str, value: &str) -> String {
    let value = value.replace('\\', r"\\");
    let value = value.replace('"', "\\\"").replace('\n', r"\n");
    format!("{name}=\"{value}\"")
}
