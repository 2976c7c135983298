//! Prometheus metrics, made from the same report as the status.

mod http;

use std::fmt::{self, Display, Write};

use crate::config::show_key;
use crate::uapi::client::{PeerReport, Report};

pub use http::{listen, parse_address, serve};

struct Page<'a> {
    text: &'a mut String,
    interface: Label<'a>,
}

fn render(interface: &str, report: &Report) -> Result<String, fmt::Error> {
    let mut text = String::new();
    let mut page = Page {
        text: &mut text,
        interface: Label("interface", interface),
    };
    let (version, cipher) = (&report.version, &report.cipher);
    let build = format!("{}{}", Label("version", version), Label("cipher", cipher));
    page.family("info", "The release and the cipher in use.", [(build, 1)])?;
    let single = |value: u64| [("", value)];
    let up = single(report.link_up.into());
    page.family("link_up", "Whether the link is up.", up)?;
    let peers = single(report.peers.len() as u64);
    page.family("peers", "Configured peers.", peers)?;
    let handshakes = single(report.handshakes);
    page.family("handshakes_total", "Completed handshakes.", handshakes)?;
    let drops = report.drops.iter();
    page.family(
        "dropped_packets_total",
        "Packets dropped, by reason.",
        drops.map(|(reason, count)| (Label("reason", reason), *count)),
    )?;

    let each = |value: fn(&PeerReport) -> u64| {
        report.peers.iter().map(move |peer| {
            let key = show_key(peer.key.as_bytes());
            let (key, name) = (Label("public_key", &key), Label("name", &peer.name));
            (format!("{key}{name}"), value(peer))
        })
    };
    page.family(
        "peer_received_bytes_total",
        "UDP payload received from the peer.",
        each(|peer| peer.rx_bytes),
    )?;
    page.family(
        "peer_sent_bytes_total",
        "UDP payload sent to the peer.",
        each(|peer| peer.tx_bytes),
    )?;
    page.family(
        "peer_last_handshake_timestamp_seconds",
        "Unix time of the last handshake with the peer, or 0.",
        each(|peer| peer.last_handshake),
    )?;
    Ok(text)
}

impl Page<'_> {
    fn family(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (impl Display, u64)>,
    ) -> fmt::Result {
        let is_counter = name.ends_with("_total");
        let kind = if is_counter { "counter" } else { "gauge" };
        writeln!(self.text, "# HELP wg_daemon_{name} {help}")?;
        writeln!(self.text, "# TYPE wg_daemon_{name} {kind}")?;
        let interface = self.interface.to_string();
        let first = interface.trim_start_matches(',');
        samples.into_iter().try_for_each(|(labels, value)| {
            writeln!(self.text, "wg_daemon_{name}{{{first}{labels}}} {value}")
        })
    }
}

/// A label with its leading comma.
struct Label<'a>(&'a str, &'a str);

impl Display for Label<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = self.1.replace('\\', r"\\");
        let value = value.replace('"', "\\\"").replace('\n', r"\n");
        write!(f, ",{}=\"{value}\"", self.0)
    }
}
