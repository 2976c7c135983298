//! `status --probe`: finds the largest packet that reaches a peer and comes back.
//!
//! WireGuard has no message that a peer must answer at once, so the probe pings an address
//! behind the peer, through the tunnel. A size counts as too large only if several pings
//! of it are lost while the small one that follows each is answered. Pings go one at a time,
//! so that they fill no queue and no offload joins them.

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use futures_util::future::select_ok;
use futures_util::{StreamExt, TryStreamExt, stream};
use ipnet::IpNet;
use serde::Serialize;
use tokio::time::timeout;
use wg_engine::PublicKey;

use crate::cli::error::Error;
use crate::diagnosis::{Host, owner};
use crate::platform::ping::Pinger;
use crate::platform::{self, errno};
use crate::uapi::{PeerReport, Report};

/// Packets are padded to a multiple of this, so no finer difference can be seen.
const STEP: usize = 16;
const SMALL: usize = 4 * STEP;
const MAX_PEERS: usize = 256;
const PEERS_AT_ONCE: usize = 32;
const MAX_TARGETS: usize = 8;
/// How many small pings in a row may be lost before the probe gives up.
const SMALL_ATTEMPTS: usize = 3;
/// How many pings of a size have to be lost for it to be too large.
const LARGE_ATTEMPTS: usize = 5;
const TIMEOUT: Duration = Duration::from_secs(1);
/// How much longer than two round trips a large ping is waited for.
const SLACK: Duration = Duration::from_millis(30);

#[derive(Clone, Copy)]
pub enum Scope {
    /// Every peer that has an endpoint, up to a limit.
    Peers,
    /// The peer that has this address, by pinging just that.
    Address(IpAddr),
}

impl From<Option<IpAddr>> for Scope {
    fn from(address: Option<IpAddr>) -> Self {
        address.map_or(Self::Peers, Self::Address)
    }
}

/// Both are `None` if nothing answered.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Outcome {
    pub address: Option<IpAddr>,
    pub mtu: Option<usize>,
}

pub async fn run(
    host: &Host,
    report: &Report,
    scope: Scope,
) -> Result<HashMap<PublicKey, Outcome>, Error> {
    let mut chosen = Vec::new();
    if let Scope::Address(address) = scope {
        chosen.extend(owner(report, address).map(|peer| (peer.public_key, vec![address])));
    } else {
        let mut peers = report.peers.iter().filter(|peer| peer.endpoint.is_some());
        for peer in peers.by_ref().take(MAX_PEERS) {
            let (key, mut targets) = (peer.public_key, targets(peer, &host.addresses));
            // Another peer may have a narrower prefix.
            targets.retain(|ip| owner(report, *ip).is_some_and(|it| it.public_key == key));
            chosen.push((key, targets));
        }
        if peers.next().is_some() {
            log::warn!("only {MAX_PEERS} peers are probed; name another with --probe=ADDRESS");
        }
    }
    let probes = stream::iter(chosen).map(async |(key, targets)| {
        let outcome = measure(host.name(), host.mtu, &targets).await;
        outcome.map(|outcome| (key, outcome))
    });
    let outcomes = probes.buffer_unordered(PEERS_AT_ONCE).try_collect().await;
    Ok(outcomes.map_err(platform::Error::doing(
        "send pings, which needs CAP_NET_RAW",
    ))?)
}

/// The addresses that the peer probably has itself, the likeliest first. `own` are the link's.
fn targets(peer: &PeerReport, own: &[IpNet]) -> Vec<IpAddr> {
    let nets = || peer.allowed_ips.iter();
    let hosts = nets().filter(|net| net.prefix_len() == net.max_prefix_len());
    // By custom a server has the first address of its network.
    let networks = own.iter().chain(nets()).filter(|net| net.prefix_len() >= 8);
    let firsts = networks.filter_map(|net| net.hosts().find(|ip| *ip != net.network()));
    // A full tunnel carries packets for the server's public address too.
    let public = peer.endpoint.map(|endpoint| endpoint.ip());
    let mut targets = Vec::new();
    for ip in hosts.map(IpNet::addr).chain(public).chain(firsts) {
        let is_new = !targets.contains(&ip) && own.iter().all(|net| net.addr() != ip);
        if targets.len() < MAX_TARGETS && is_new && nets().any(|net| net.contains(&ip)) {
            targets.push(ip);
        }
    }
    targets
}

/// Probes with the first of `targets` that answers. It fails only if we may not ping at all.
async fn measure(link: &str, link_mtu: usize, targets: &[IpAddr]) -> io::Result<Outcome> {
    let mut probes = Vec::new();
    for &address in targets {
        match Pinger::connect(link, address).await {
            Ok(pinger) => probes.push(Box::pin(Probe::start(address, pinger))),
            Err(error) if error.raw_os_error() == Some(errno::EPERM) => return Err(error),
            // The link has no address or route of this family.
            Err(_) => {}
        }
    }
    if probes.is_empty() {
        return Ok(Outcome::default());
    }
    let Ok((mut probe, _)) = select_ok(probes).await else {
        return Ok(Outcome::default());
    };
    let mtu = probe.largest(link_mtu).await.ok();
    let address = mtu.map(|_| probe.address);
    Ok(Outcome { address, mtu })
}

struct Probe {
    address: IpAddr,
    pinger: Pinger,
    /// That of the latest small ping.
    round_trip: Duration,
}

impl Probe {
    /// Succeeds if the address answers.
    async fn start(address: IpAddr, pinger: Pinger) -> io::Result<Self> {
        let mut probe = Self {
            address,
            pinger,
            round_trip: Duration::ZERO,
        };
        probe.passes(SMALL).await?;
        Ok(probe)
    }

    async fn largest(&mut self, link_mtu: usize) -> io::Result<usize> {
        if self.passes(link_mtu).await? {
            return Ok(link_mtu);
        }
        let (mut good, mut bad) = (SMALL / STEP, link_mtu.div_ceil(STEP));
        while good + 1 < bad {
            let middle = good.midpoint(bad);
            match self.passes(middle * STEP).await? {
                true => good = middle,
                false => bad = middle,
            }
        }
        Ok(good * STEP)
    }

    /// Fails if not even small pings are answered.
    async fn passes(&mut self, size: usize) -> io::Result<bool> {
        for _ in 0..LARGE_ATTEMPTS {
            let first = self.ping(size, size, 2 * self.round_trip + SLACK).await?;
            if first == Some(size) || self.ping_small(size).await? == size {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns the size of the first reply: a small ping's, or a late one to the `large`.
    async fn ping_small(&mut self, large: usize) -> io::Result<usize> {
        for _ in 0..SMALL_ATTEMPTS {
            let sent = Instant::now();
            if let Some(size) = self.ping(SMALL, large, TIMEOUT).await? {
                self.round_trip = sent.elapsed();
                return Ok(size);
            }
        }
        Err(io::ErrorKind::TimedOut.into())
    }

    /// Sends a ping, and waits for a reply of that size or of the `other`.
    async fn ping(&self, size: usize, other: usize, limit: Duration) -> io::Result<Option<usize>> {
        self.pinger.send(size).await?;
        let reply = async {
            loop {
                let replied = self.pinger.reply().await?;
                if replied == size || replied == other {
                    return Ok(replied);
                }
            }
        };
        timeout(limit, reply).await.ok().transpose()
    }
}

#[test]
fn only_addresses_that_lead_to_the_peer_are_tried() {
    let tried = |allowed: &str, own: &str| {
        let mut peer = PeerReport::new(wg_engine::PublicKey::from_bytes([1; 32]));
        peer.endpoint = "192.0.2.7:1".parse().ok();
        peer.allowed_ips = allowed.split(' ').map(|it| it.parse().unwrap()).collect();
        let targets = targets(&peer, &[own.parse().unwrap()]);
        Vec::from_iter(targets.iter().map(IpAddr::to_string)).join(" ")
    };
    assert_eq!(tried("0.0.0.0/0", "10.0.0.9/24"), "192.0.2.7 10.0.0.1");
    assert_eq!(tried("0.0.0.0/0 ::/0", "10.0.0.9/32"), "192.0.2.7");
    assert_eq!(tried("10.0.0.2/32", "10.0.0.1/24"), "10.0.0.2");
    assert_eq!(tried("fd00::/64 10.1.0.0/16", "fd00::1/64"), "10.1.0.1");
}
