//! Reads a reply. Keys that it does not know are passed over, since the daemon
//! may be of another release than the command.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::net::SocketAddr;

use ipnet::IpNet;
use wg_glue::{PresharedKey, PrivateKey, PublicKey};

use crate::uapi::{Lines, hex_key, hex_secret};

/// What `get` and `stats` say between them; each leaves the other's part empty.
#[derive(Default)]
pub struct Report {
    pub version: String,
    pub private_key: Option<Box<PrivateKey>>,
    pub public_key: Option<PublicKey>,
    pub listen_port: u16,
    pub fwmark: u32,
    pub link_up: bool,
    pub cipher: String,
    pub workers: u32,
    pub offloads: BTreeMap<String, bool>,
    pub changes: u64,
    pub handshakes: u64,
    pub drops: BTreeMap<String, u64>,
    pub strangers: Vec<Stranger>,
    pub peers: Vec<PeerReport>,
}

pub struct PeerReport {
    pub key: PublicKey,
    pub name: String,
    pub preshared_key: Option<Box<PresharedKey>>,
    pub endpoint: Option<SocketAddr>,
    /// Unix time; zero for never.
    pub last_handshake: u64,
    pub rx_bytes: u64,
    pub tx_bytes: u64,
    pub keepalive_seconds: u16,
    pub allowed_ips: Vec<IpNet>,
    pub faults: Vec<Fault>,
}

pub struct Fault {
    pub code: String,
    pub seconds_ago: u64,
    /// An address or an errno, by the code; often empty.
    pub detail: String,
}

pub struct Stranger {
    pub code: String,
    pub seconds_ago: u64,
    pub attempts: u64,
    pub from: SocketAddr,
    pub key: Option<PublicKey>,
}

impl Report {
    /// Reads up to the closing empty line. A refusal becomes its errno.
    pub fn read(lines: &mut Lines<impl Read>) -> io::Result<Self> {
        let mut report = Self::default();
        let mut errno = libc::EPROTO;
        loop {
            let line = lines.next()?.ok_or(io::ErrorKind::UnexpectedEof)?;
            if line.is_empty() {
                return match errno {
                    0 => Ok(report),
                    _ => Err(io::Error::from_raw_os_error(errno.saturating_abs())),
                };
            }
            let pair = str::from_utf8(line).ok().and_then(|l| l.split_once('='));
            let understood = pair.and_then(|(key, value)| match key {
                "errno" => value.parse().ok().map(|value| errno = value),
                _ => report.take(key, value),
            });
            understood.ok_or(io::ErrorKind::InvalidData)?;
        }
    }

    fn take(&mut self, key: &str, value: &str) -> Option<()> {
        if key == "public_key" {
            self.peers.push(PeerReport::new(public_key(value)?));
            return Some(());
        }
        if let Some(peer) = self.peers.last_mut() {
            return peer.take(key, value);
        }
        match key {
            "version" => self.version = value.into(),
            "private_key" => {
                let key = hex_secret(value).ok()?;
                self.private_key = key.map(|key| Box::new(PrivateKey::from_bytes(&key)));
            }
            "own_public_key" => self.public_key = Some(public_key(value)?),
            "listen_port" => self.listen_port = value.parse().ok()?,
            "fwmark" => self.fwmark = value.parse().ok()?,
            "link_up" => self.link_up = value.parse().ok()?,
            "cipher" => self.cipher = value.into(),
            "workers" => self.workers = value.parse().ok()?,
            "tun_offload" | "tun_merge" | "udp_gso" | "udp_gro" => {
                self.offloads.insert(key.into(), value.parse().ok()?);
            }
            "changes" => self.changes = value.parse().ok()?,
            "handshakes" => self.handshakes = value.parse().ok()?,
            "stranger" => {
                let mut fields = value.split(',');
                self.strangers.push(Stranger {
                    code: fields.next()?.into(),
                    seconds_ago: fields.next()?.parse().ok()?,
                    attempts: fields.next()?.parse().ok()?,
                    from: fields.next()?.parse().ok()?,
                    key: fields.next().and_then(public_key),
                });
            }
            _ => {
                if let Some(reason) = key.strip_prefix("drop_") {
                    self.drops.insert(reason.into(), value.parse().ok()?);
                }
            }
        }
        Some(())
    }
}

impl PeerReport {
    /// A peer as the daemon creates it.
    pub fn new(key: PublicKey) -> Self {
        Self {
            key,
            name: String::new(),
            preshared_key: None,
            endpoint: None,
            last_handshake: 0,
            rx_bytes: 0,
            tx_bytes: 0,
            keepalive_seconds: 0,
            allowed_ips: Vec::new(),
            faults: Vec::new(),
        }
    }

    fn take(&mut self, key: &str, value: &str) -> Option<()> {
        match key {
            "name" => self.name = value.into(),
            "preshared_key" => {
                let key = hex_secret(value).ok()?;
                self.preshared_key = key.map(|key| Box::new(PresharedKey::from_bytes(&key)));
            }
            "endpoint" => self.endpoint = Some(value.parse().ok()?),
            "last_handshake_time_sec" => self.last_handshake = value.parse().ok()?,
            "rx_bytes" => self.rx_bytes = value.parse().ok()?,
            "tx_bytes" => self.tx_bytes = value.parse().ok()?,
            "persistent_keepalive_interval" => self.keepalive_seconds = value.parse().ok()?,
            "allowed_ip" => self.allowed_ips.push(value.parse().ok()?),
            "trouble" => {
                let mut fields = value.split(',');
                self.faults.push(Fault {
                    code: fields.next()?.into(),
                    seconds_ago: fields.next()?.parse().ok()?,
                    detail: fields.next().unwrap_or_default().into(),
                });
            }
            _ => {}
        }
        Some(())
    }
}

fn public_key(value: &str) -> Option<PublicKey> {
    hex_key(value).ok().map(|key| PublicKey::from_bytes(*key))
}
