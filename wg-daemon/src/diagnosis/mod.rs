//! Turns a daemon's report into the problems that people are shown, each with a stable code.
//!
//! `status` and the metrics listener both come here, so they judge an interface alike. It
//! changes nothing, and sends no packet.

pub mod advice;
mod host;

use std::net::IpAddr;

use crate::uapi::{PeerReport, Report};

pub use advice::Advice;
pub use host::{Host, HostAccess, owner};

/// Every code that a report can give without the file, the record or a probe.
pub const CODES_OF_REPORTS: [&str; 13] = [
    "forwarding-off",
    "key-in-use-twice",
    "no-endpoint",
    "no-response",
    "no-return-traffic",
    "no-route",
    "routing-loop",
    "send-failed",
    "source-not-allowed",
    "stale-timestamp",
    "unknown-peer",
    "wrong-preshared-key",
    "wrong-server-key",
];

/// A peer as logs and reports name it. An empty `name` is none.
pub fn label(public_key: &str, name: &str) -> String {
    match name {
        "" => format!("peer {public_key}"),
        name => format!("peer {public_key} ({name:?})"),
    }
}

/// Why the interface can carry nothing for any peer. With the peers' problems, this decides
/// its health. The interface's own problems do not, since any stranger can cause one.
pub fn outage(report: &Report, is_responsive: bool) -> Option<&'static str> {
    let causes = [
        (!is_responsive, "a thread of its daemon is stuck"),
        (!report.link_up, "its link is down"),
        (report.public_key.is_none(), "it has no private key"),
    ];
    causes.into_iter().find_map(|(is, why)| is.then_some(why))
}

/// Of the report's peers, only those at a stranger's address matter here.
pub fn of_interface(report: &Report, host: Option<&Host>, now: u64) -> Vec<Advice> {
    let is_broadcast = |to| host.is_some_and(|host| host.is_broadcast(to));
    let unroutable = advice::of_unroutable(report);
    let mut problems = advice::of_strangers(report, now);
    problems.extend(unroutable.filter(|it| !it.destination.is_some_and(is_broadcast)));
    problems
}

/// `configured` is the peer's endpoint as the file gives it.
pub async fn of_peer(
    peer: &mut PeerReport,
    configured: Option<&str>,
    mut host: Option<&mut Host>,
) -> Vec<Advice> {
    if let (None, Some(endpoint), Some(host)) = (peer.endpoint, configured, &mut host) {
        let servers = host.enclosed_name_servers().await;
        // A server behind another peer can answer while this one is lost.
        let is_behind_peer = |ip: &IpAddr| peer.allowed_ips.iter().any(|net| net.contains(ip));
        if !servers.is_empty() && servers.iter().all(is_behind_peer) {
            return vec![advice::of_enclosed_dns(endpoint, servers)];
        }
    }
    let mut problems = match host {
        Some(host) => host.explain(peer).await,
        None => Vec::new(),
    };
    problems.extend(advice::of_peer(peer, configured));
    problems
}

#[test]
fn the_manual_has_a_cure_for_every_code() {
    let manual = include_str!("../../../docs/troubleshooting.md");
    let headings = manual.lines().filter_map(|it| it.strip_prefix("### `"));
    let mut described = Vec::from_iter(headings.map(|it| it.trim_end_matches('`')));
    let others = ["file-changed", "left-over", "mtu-too-large"];
    let mut codes = [&CODES_OF_REPORTS[..], &others].concat();
    described.sort_unstable();
    codes.sort_unstable();
    assert_eq!(described, codes);
}
