//! Short hashes of each part of a configuration. They tell later which parts of a file somebody
//! has edited, without the record holding a key.
//!
//! They are stored, so the bytes that are hashed must stay the same from release to release.

use std::collections::BTreeMap;
use std::fmt::Display;

use blake2::{Blake2s256, Digest};
use serde::{Deserialize, Serialize};

use crate::config::{Config, PeerConfig, Table, show_key};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fingerprints {
    pub private_key: u64,
    pub listen_port: u64,
    pub fwmark: u64,
    pub addresses: u64,
    pub mtu: u64,
    /// All that only the file can change: DNS, Table, SaveConfig and the hooks.
    pub rest: u64,
    /// By public key.
    pub peers: BTreeMap<String, u64>,
}

impl Fingerprints {
    pub fn of(config: &Config) -> Self {
        let key = config.private_key.as_ref().map(|key| key.to_bytes());
        let table = match config.table {
            Table::Auto => None,
            Table::Off => Some(-1),
            Table::Number(number) => Some(i64::from(number)),
        };
        let (dns, hooks) = (&config.dns, &config.hooks);
        let rest = Hasher::default().list(table).list([config.save]);
        let rest = rest.list(&dns.servers).list(&dns.search);
        let rest = rest.list(&hooks.pre_up).list(&hooks.post_up);
        let peers = config.peers.iter();
        let peers = peers.map(|peer| (show_key(peer.key.as_bytes()), of_peer(peer)));
        Self {
            private_key: Hasher::default().key(key.as_deref()).finish(),
            listen_port: Hasher::default().list(config.listen_port).finish(),
            fwmark: Hasher::default().list(config.fwmark).finish(),
            addresses: Hasher::default().list(&config.addresses).finish(),
            mtu: Hasher::default().list(config.mtu).finish(),
            rest: rest.list(&hooks.pre_down).list(&hooks.post_down).finish(),
            peers: peers.collect(),
        }
    }
}

pub fn of_peer(peer: &PeerConfig) -> u64 {
    let key = peer.preshared_key.as_ref().map(|key| key.to_bytes());
    let hasher = Hasher::default().list([&peer.name]).list(&peer.endpoint);
    let hasher = hasher
        .list([peer.keepalive_seconds])
        .list(&peer.allowed_ips);
    hasher.key(key.as_deref()).finish()
}

#[derive(Default)]
struct Hasher(Blake2s256);

impl Hasher {
    /// No value has a line break in it, so line breaks keep items and lists apart.
    fn list(mut self, items: impl IntoIterator<Item: Display>) -> Self {
        for item in items {
            self.0.update(format!("={item}\n"));
        }
        self.0.update("\n");
        self
    }

    fn key(mut self, key: Option<&[u8; 32]>) -> Self {
        self.0.update(key.unwrap_or(&[0; 32]));
        self
    }

    fn finish(self) -> u64 {
        let digest: [u8; 32] = self.0.finalize().into();
        u64::from_le_bytes(std::array::from_fn(|index| digest[index]))
    }
}
