//! What each problem means, and its likely cure.

use std::fmt::Display;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use serde::Serialize;
use wg_engine::Problem;

use crate::config::{printable, show_key};
use crate::platform::errno;
use crate::uapi::{PeerReport, Report, Stranger};

/// No later event shows that a refused sender has been mended, so after this
/// long without a recurrence it is taken to be.
const STALE_SECONDS: u64 = 300;

#[derive(Clone, Default, Serialize)]
pub struct Advice {
    pub code: String,
    pub message: String,
    pub seconds_ago: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    public_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<SocketAddr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    attempts: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<IpAddr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interface: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub destination: Option<IpAddr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mtu: Option<usize>,
}

pub fn of_changed_file(path: &str) -> Advice {
    let path = printable(path);
    Advice {
        code: "file-changed".into(),
        message: format!(
            "The file has changed since it was applied. Run `wg-daemon reload {path}`, or add \
             --dry-run to see what that would do."
        ),
        ..Advice::default()
    }
}

pub fn of_left_over(interface: String, remains: &[String]) -> Advice {
    let (name, remains) = (printable(&interface), remains.join(", "));
    Advice {
        code: "left-over".into(),
        message: format!(
            "{name} is not up, but an earlier run has left behind {remains}. Run `wg-daemon down \
             {name}`."
        ),
        interface: Some(interface),
        ..Advice::default()
    }
}

/// `tunnels` are the others that a datagram for `endpoint` passes before it is back.
pub fn of_loop(endpoint: IpAddr, tunnels: &[String]) -> Advice {
    let message = match printable(&tunnels.join(" and ")) {
        none if none.is_empty() => explain_loop(endpoint),
        others => format!(
            "Datagrams for {endpoint} are routed into {others}, and from there back into this \
             tunnel. Give the tunnels one shared FwMark, and all but one of them a Table of its own."
        ),
    };
    Advice {
        code: Problem::RoutingLoop.name().into(),
        message,
        ..Advice::default()
    }
}

fn explain_loop(endpoint: impl Display) -> String {
    format!(
        "Datagrams for {endpoint} are routed back into this tunnel. Take that address out of \
         AllowedIPs, route it outside the tunnel, or write a full tunnel as 0.0.0.0/0 and ::/0. If \
         `wg syncconf` has cleared a full tunnel's mark, put FwMark in the file."
    )
}

pub fn of_forwarding(link: &str, destination: IpAddr, age: Duration) -> Advice {
    let setting = match destination {
        IpAddr::V4(_) => "net.ipv4.ip_forward",
        IpAddr::V6(_) => "net.ipv6.conf.all.forwarding",
    };
    Advice {
        code: "forwarding-off".into(),
        message: format!(
            "This peer sends to {destination}, which is not this host, but forwarding from {} is \
             off. If the peer may go there, run `sysctl -w {setting}=1`.",
            printable(link)
        ),
        seconds_ago: age.as_secs(),
        destination: Some(destination),
        ..Advice::default()
    }
}

/// `endpoint` is a name and a port, and `servers` are all the host's name servers.
pub fn of_enclosed_dns(endpoint: &str, servers: &[IpAddr]) -> Advice {
    let name = endpoint.rsplit_once(':').map_or(endpoint, |(name, _)| name);
    let servers = Vec::from_iter(servers.iter().map(IpAddr::to_string)).join(", ");
    Advice {
        code: Problem::NoEndpoint.name().into(),
        message: format!(
            "The name in {endpoint} cannot resolve, because every name server of this host \
             ({servers}) lies inside the tunnel. Write an address as the Endpoint, or put the name \
             in /etc/hosts; for a container, start it with --add-host {name}:ADDRESS."
        ),
        ..Advice::default()
    }
}

pub fn of_mtu(mtu: usize, link_mtu: usize) -> Advice {
    const IPV6_MINIMUM: usize = 1280;
    let mut message = format!(
        "Packets of {mtu} bytes pass, but larger ones are lost, and the MTU is {link_mtu}. Set \
         MTU = {mtu} on both ends."
    );
    if mtu < IPV6_MINIMUM {
        message += " That is too small for IPv6 inside the tunnel.";
    }
    Advice {
        code: "mtu-too-large".into(),
        message,
        mtu: Some(mtu),
        ..Advice::default()
    }
}

/// The latest first.
pub fn of_unroutable(report: &Report) -> impl Iterator<Item = Advice> {
    let seen = report.unroutable.iter();
    let current = seen.filter(|(_, age)| age.as_secs() < STALE_SECONDS);
    current.map(|&(destination, age)| Advice {
        code: "no-route".into(),
        message: format!(
            "Packets for {destination} enter the tunnel, but no peer has that address. Add it to \
             a peer's AllowedIPs, or route it elsewhere."
        ),
        seconds_ago: age.as_secs(),
        destination: Some(destination),
        ..Advice::default()
    })
}

/// The latest first.
pub fn of_strangers(report: &Report, now: u64) -> Vec<Advice> {
    let has_since_connected = |stranger: &Stranger| {
        let seen = now.saturating_sub(stranger.seconds_ago);
        let mut peers = report.peers.iter();
        peers.any(|peer| {
            peer.endpoint == Some(stranger.from)
                && peer.last_handshake.unwrap_or_default().as_secs() >= seen
        })
    };
    let current = report.strangers.iter().rev();
    let current = current.filter(|s| s.seconds_ago < STALE_SECONDS && !has_since_connected(s));
    current.map(|s| of_stranger(s, report)).collect()
}

fn of_stranger(stranger: &Stranger, report: &Report) -> Advice {
    let from = stranger.from;
    let public_key = stranger.key.map(|key| show_key(key.as_bytes()));
    let message = match (&public_key, report.public_key) {
        (Some(key), _) => format!(
            "{from} tried to connect as {key}, which is not a peer. If it is yours, add a [Peer] \
             with that PublicKey unless the file has one, and reload."
        ),
        (None, Some(own)) => format!(
            "{from} probably has the wrong public key for this interface. Its [Peer] section \
             needs PublicKey = {}.",
            show_key(own.as_bytes())
        ),
        (None, None) => format!("{from} tried to connect, but there is no PrivateKey. Set one."),
    };
    Advice {
        code: stranger.code().into(),
        message,
        seconds_ago: stranger.seconds_ago,
        public_key,
        from: Some(from),
        attempts: Some(stranger.attempts),
        ..Advice::default()
    }
}

/// `configured` is the endpoint as the file gives it.
pub fn of_peer(peer: &PeerReport, configured: Option<&str>) -> Vec<Advice> {
    if let (None, Some(name)) = (peer.endpoint, configured) {
        return vec![Advice {
            code: "no-endpoint".into(),
            message: format!(
                "The name in {name} has not resolved; it is being tried again. Check its spelling \
                 and this host's DNS."
            ),
            ..Advice::default()
        }];
    }
    let is_current = |(problem, age): &&(Problem, Duration)| match *problem {
        Problem::NoEndpoint => peer.endpoint.is_none(),
        Problem::SourceNotAllowed(source) => {
            let is_allowed = peer.allowed_ips.contains(&source.into());
            age.as_secs() < STALE_SECONDS && !is_allowed && !is_of_link_alone(source)
        }
        // The two devices spoil each other's handshakes.
        Problem::WrongPresharedKey | Problem::StaleTimestamp => !peer
            .problems
            .iter()
            .any(|it| matches!(it.0, Problem::KeyInUseTwice(_))),
        _ => true,
    };
    let current = peer.problems.iter().filter(is_current);
    let advice = current.map(|&(problem, age)| Advice {
        code: match problem {
            Problem::Unanswered(to) => Problem::NoReturnTraffic(to).name().into(),
            _ => problem.name().into(),
        },
        destination: match problem {
            Problem::Unanswered(to) | Problem::NoReturnTraffic(to) => Some(to),
            _ => None,
        },
        message: explain(problem, peer),
        seconds_ago: age.as_secs(),
        source: match problem {
            Problem::SourceNotAllowed(source) => Some(source),
            _ => None,
        },
        ..Advice::default()
    });
    advice.collect()
}

/// A host sends from these by itself, to look for routers and to join groups.
pub fn is_of_link_alone(address: IpAddr) -> bool {
    address.is_unspecified() || matches!(address, IpAddr::V6(ip) if ip.is_unicast_link_local())
}

fn explain(problem: Problem, peer: &PeerReport) -> String {
    let endpoint = peer.endpoint.map(|endpoint| endpoint.to_string());
    let endpoint = endpoint.unwrap_or_default();
    match problem {
        Problem::NoEndpoint if peer.keepalive_seconds != 0 => {
            "This peer has a PersistentKeepalive, but no address to send it to. Give it an \
             Endpoint, or move the PersistentKeepalive to its side."
                .into()
        }
        Problem::NoEndpoint => {
            "There is traffic for this peer, but no address to send it to. Give it an \
             Endpoint, or have it connect first."
                .into()
        }
        Problem::NoResponse => format!(
            "{endpoint} does not answer handshakes. Probably it is down, a firewall drops UDP, \
             the Endpoint is wrong, or one side has the other's public key wrong; look at the \
             status there."
        ),
        Problem::WrongPresharedKey => {
            "Handshakes are answered but never complete, probably because \
                                  the preshared keys differ. Give both sides the same \
                                  PresharedKey, or neither."
                .into()
        }
        Problem::StaleTimestamp => "This peer's handshakes are dated before one already accepted. \
                              Probably its clock went back, or two machines share its key; set \
                              its clock, or remove the peer and add it again."
            .into(),
        Problem::SourceNotAllowed(source) => format!(
            "This peer sent packets from {source}, which its AllowedIPs do not give it. Add that \
             address to them, or correct the peer's Address."
        ),
        Problem::SendFailed(errno) => {
            let cure = match errno {
                errno::EPERM | errno::EACCES => "Check this host's firewall and routing rules",
                errno::EAFNOSUPPORT => "This host has no IPv6, so use an IPv4 Endpoint",
                errno::ENOBUFS | errno::EAGAIN => "The outgoing link is probably overloaded",
                _ => "Check that this host has a route to it outside the tunnel",
            };
            let error = io::Error::from_raw_os_error(errno);
            format!("Sending to {endpoint} fails: {error}. {cure}.")
        }
        Problem::RoutingLoop => explain_loop(endpoint),
        Problem::NoReturnTraffic(to) => format!(
            "This peer is alive, but requests through it to {to} get no answer. Probably it does \
             not forward or lacks NAT, or that host is down; look at the status there."
        ),
        Problem::Unanswered(to) => format!(
            "This peer's requests to {to} get no answer. Probably NAT is missing here: masquerade \
             the tunnel's addresses, or give that network a route back to them. A firewall, or a \
             host that is down, looks the same."
        ),
        Problem::KeyInUseTwice(other) => format!(
            "Two devices use this key, at {endpoint} and {other}, and take the tunnel from each \
             other. Give each a key, an Address and a [Peer] of its own."
        ),
        _ => "See the manual for this code.".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: u64 = 1000;

    /// The codes shown for `strangers` and for one peer with these further lines.
    fn codes(strangers: &str, peer: &str) -> Vec<String> {
        let key = "01".repeat(32);
        let reply = format!("{strangers}public_key={key}\nendpoint=[::1]:1\n{peer}errno=0\n\n");
        let report = Report::parse(&reply).unwrap();
        let mut problems = of_strangers(&report, NOW);
        problems.extend(of_peer(&report.peers[0], None));
        problems.into_iter().map(|problem| problem.code).collect()
    }

    #[test]
    fn a_stranger_is_forgotten_once_it_connects_or_falls_silent() {
        let seen = |age: u64| format!("stranger=wrong-server-key,{age},1,[::1]:1\n");
        let before = "last_handshake_time_sec=980\n";
        assert_eq!(codes(&seen(10), before), ["wrong-server-key"]);
        assert!(codes(&seen(30), before).is_empty());
        assert!(codes(&seen(STALE_SECONDS), "").is_empty());
    }

    #[test]
    fn a_mended_fault_is_not_shown() {
        let refused = "trouble=source-not-allowed,1,10.0.0.9\n";
        assert_eq!(codes("", refused), ["source-not-allowed"]);
        assert!(codes("", &format!("allowed_ip=10.0.0.9/32\n{refused}")).is_empty());
        assert!(codes("", "trouble=source-not-allowed,1,fe80::1\n").is_empty());
        assert!(codes("", "trouble=no-endpoint,1\n").is_empty());
    }
}
