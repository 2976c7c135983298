//! The report in Prometheus's text format. A user's text cannot leave its label.

use std::iter;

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

/// The page, a line or a few at a time. The format keeps the samples of one metric
/// together, so the peers are gone through once for each.
pub fn lines<P: Iterator<Item = PeerReport>, F: Fn() -> P>(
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
            let samples = peers().map(move |peer| {
                let key = label("public_key", &show_key(peer.public_key.as_bytes()));
                let labels = [&*interface, &key, &label("name", &peer.name)];
                sample(name, &labels, read(&peer))
            });
            iter::once(heading(name, help)).chain(samples)
        });
    iter::once(head).chain(of_peers)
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
