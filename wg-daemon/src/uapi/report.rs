//! All that a daemon tells of itself: its server prints this, its client parses it, and
//! its metrics read it.
//!
//! Keys and codes that the parser does not know are passed over, since the daemon may be
//! of another release than the command.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use tokio::io::AsyncRead;
use wg_engine::uapi::{Hex, parse_key, parse_secret};
use wg_engine::{PeerReport, PresharedKey, PrivateKey, Problem, PublicKey};

use super::events::PeerEvent;
use super::lines::Lines;
use crate::platform::errno;

/// What `get`, `stats` and `events` say between them. Each leaves the others' parts empty.
#[derive(Default)]
pub struct Report {
    pub version: String,
    pub private_key: Option<Box<PrivateKey>>,
    pub public_key: Option<PublicKey>,
    pub listen_port: u16,
    pub fwmark: u32,
    pub link_up: bool,
    /// The inode of the daemon's network namespace, if its link is there too.
    pub namespace: Option<u64>,
    pub cipher: String,
    pub workers: u32,
    pub offloads: BTreeMap<String, bool>,
    /// How many `set` requests have been applied.
    pub changes: u64,
    pub handshakes: u64,
    pub live_indices: usize,
    pub drops: BTreeMap<String, u64>,
    /// The oldest first.
    pub strangers: Vec<Stranger>,
    /// Destinations that no peer has, the latest first, each with the time since it was seen.
    pub unroutable: Vec<(IpAddr, Duration)>,
    /// The oldest first.
    pub events: Vec<PeerEvent>,
    /// How many came before `events`, and were not kept.
    pub lost_events: u64,
    /// The daemon leaves this empty, and reads each peer only when it writes it out.
    pub peers: Vec<PeerReport>,
}

/// Somebody whose initiations are refused.
pub struct Stranger {
    /// The sender's key, unless it has ours wrong.
    pub key: Option<PublicKey>,
    pub from: SocketAddr,
    pub attempts: u64,
    pub seconds_ago: u64,
}

impl Report {
    /// Reads a reply up to its closing empty line. A refusal becomes its errno.
    pub async fn read(lines: &mut Lines<impl AsyncRead + Unpin>) -> io::Result<Self> {
        let mut report = Self::default();
        let mut errno = errno::EPROTO;
        loop {
            let line = lines.next().await?.ok_or(io::ErrorKind::UnexpectedEof)?;
            if line.is_empty() {
                return match errno {
                    0 => Ok(report),
                    _ => Err(io::Error::from_raw_os_error(errno.saturating_abs())),
                };
            }
            let pair = str::from_utf8(line).ok().and_then(|l| l.split_once('='));
            let understood = pair.and_then(|(key, value)| match key {
                "errno" => value.parse().ok().map(|value| errno = value),
                _ => report.parse_line(key, value),
            });
            if understood.is_none() {
                // A daemon that dies may be cut off in mid-line.
                return Err(match lines.has_ended() {
                    true => io::ErrorKind::UnexpectedEof.into(),
                    false => io::ErrorKind::InvalidData.into(),
                });
            }
        }
    }

    /// Reads a whole reply.
    #[cfg(test)]
    pub fn parse(reply: &str) -> io::Result<Self> {
        crate::platform::runtime()?.block_on(Self::read(&mut Lines::new(reply.as_bytes())))
    }

    fn parse_line(&mut self, key: &str, value: &str) -> Option<()> {
        if key == "public_key" {
            self.peers.push(PeerReport::new(public_key(value)?));
            return Some(());
        }
        if let Some(peer) = self.peers.last_mut() {
            return parse_peer_line(peer, key, value);
        }
        match key {
            "version" => self.version = value.into(),
            "private_key" => {
                let key = parse_secret(value).ok()?;
                self.private_key = key.map(|key| Box::new(PrivateKey::from_bytes(&key)));
            }
            "own_public_key" => self.public_key = Some(public_key(value)?),
            "listen_port" => self.listen_port = value.parse().ok()?,
            "fwmark" => self.fwmark = value.parse().ok()?,
            "link_up" => self.link_up = value.parse().ok()?,
            "namespace" => self.namespace = Some(value.parse().ok()?),
            "no_route" => {
                let (age, destination) = value.split_once(',')?;
                let age = Duration::from_secs(age.parse().ok()?);
                self.unroutable.push((destination.parse().ok()?, age));
            }
            "cipher" => self.cipher = value.into(),
            "workers" => self.workers = value.parse().ok()?,
            "tun_offload" | "tun_merge" | "udp_gso" | "udp_gro" => {
                self.offloads.insert(key.into(), value.parse().ok()?);
            }
            "changes" => self.changes = value.parse().ok()?,
            "handshakes" => self.handshakes = value.parse().ok()?,
            "live_indices" => self.live_indices = value.parse().ok()?,
            "event" => self.events.push(PeerEvent::parse(value)?),
            "lost_events" => self.lost_events = value.parse().ok()?,
            "stranger" => self.strangers.push(Stranger::parse(value)?),
            _ => {
                if let Some(reason) = key.strip_prefix("drop_") {
                    self.drops.insert(reason.into(), value.parse().ok()?);
                }
            }
        }
        Some(())
    }
}

fn parse_peer_line(peer: &mut PeerReport, key: &str, value: &str) -> Option<()> {
    match key {
        // A report that is served again shows no name that its daemon would have hidden.
        "name" => (peer.name, peer.name_is_private) = (value.into(), true),
        "preshared_key" => {
            let key = parse_secret(value).ok()?;
            peer.preshared_key = key.map(|key| Box::new(PresharedKey::from_bytes(&key)));
        }
        "endpoint" => peer.endpoint = Some(value.parse().ok()?),
        "last_handshake_time_sec" => {
            let seconds = value.parse().ok()?;
            peer.last_handshake = (seconds != 0).then(|| Duration::from_secs(seconds));
        }
        "last_handshake_time_nsec" => {
            let fraction = Duration::from_nanos(value.parse().ok()?);
            peer.last_handshake = peer.last_handshake.map(|at| at.saturating_add(fraction));
        }
        "rx_bytes" => peer.rx_bytes = value.parse().ok()?,
        "tx_bytes" => peer.tx_bytes = value.parse().ok()?,
        "persistent_keepalive_interval" => peer.keepalive_seconds = value.parse().ok()?,
        "allowed_ip" => peer.allowed_ips.push(value.parse().ok()?),
        "trouble" => {
            let mut fields = value.split(',');
            let name = fields.next()?;
            let age = Duration::from_secs(fields.next()?.parse().ok()?);
            let problem = Problem::from_parts(name, fields.next());
            peer.problems.extend(problem.map(|problem| (problem, age)));
        }
        _ => {}
    }
    Some(())
}

impl Stranger {
    /// The stable name in reports.
    pub fn code(&self) -> &'static str {
        match self.key {
            Some(_) => "unknown-peer",
            None => "wrong-server-key",
        }
    }

    fn parse(value: &str) -> Option<Self> {
        let mut fields = value.split(',').skip(1);
        Some(Self {
            seconds_ago: fields.next()?.parse().ok()?,
            attempts: fields.next()?.parse().ok()?,
            from: fields.next()?.parse().ok()?,
            key: fields.next().and_then(public_key),
        })
    }
}

/// The value of a `stranger` line.
impl Display for Stranger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (code, age) = (self.code(), self.seconds_ago);
        write!(f, "{code},{age},{},{}", self.attempts, self.from)?;
        self.key
            .map_or(Ok(()), |key| write!(f, ",{}", Hex(key.as_bytes())))
    }
}

fn public_key(value: &str) -> Option<PublicKey> {
    parse_key(value).ok().map(|key| PublicKey::from_bytes(*key))
}
