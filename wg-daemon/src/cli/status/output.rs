//! What `status` shows. These structures are the JSON output, field for field, so no field
//! may go or change its meaning.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Instant;

use ipnet::IpNet;
use serde::Serialize;

use super::probe;
use crate::diagnosis::Advice;

/// Changes only when a field goes or takes another meaning.
pub const FORMAT: u32 = 1;

#[derive(Serialize)]
pub struct Status {
    pub format: u32,
    pub interfaces: Vec<InterfaceStatus>,
    /// The problems of interfaces that are not up.
    pub problems: Vec<Advice>,
}

#[derive(Serialize)]
pub struct InterfaceStatus {
    pub name: String,
    pub version: String,
    pub public_key: Option<String>,
    pub listen_port: Option<u16>,
    pub fwmark: Option<u32>,
    pub link_up: bool,
    pub cipher: String,
    pub workers: u32,
    pub offloads: BTreeMap<String, bool>,
    pub handshakes: u64,
    pub drops: BTreeMap<String, u64>,
    pub problems: Vec<Advice>,
    pub peers: Vec<PeerStatus>,
    /// Why it can carry nothing at all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outage: Option<&'static str>,
    #[serde(skip)]
    pub read_at: Instant,
}

#[derive(Default, Serialize)]
pub struct PeerStatus {
    pub public_key: String,
    pub name: Option<String>,
    pub endpoint: Option<SocketAddr>,
    pub configured_endpoint: Option<String>,
    pub allowed_ips: Vec<IpNet>,
    pub persistent_keepalive: Option<u16>,
    pub last_handshake: Option<u64>,
    pub rx_bytes: u64,
    pub tx_bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probe: Option<probe::Outcome>,
    pub problems: Vec<Advice>,
}
