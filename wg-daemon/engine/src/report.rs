//! Reading the device's state.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ipnet::IpNet;
use wg_glue::{Identity, PresharedKey, PrivateKey, PublicKey};

use super::{Device, DropReason, Endpoint, Instant, LocalAddress, Peer, Stranger, Trouble};

/// One peer at one moment.
pub struct PeerReport {
    pub key: PublicKey,
    pub name: Box<str>,
    pub preshared_key: Option<Box<PresharedKey>>,
    pub endpoint: Option<SocketAddr>,
    /// Unix time.
    pub last_handshake: Option<Duration>,
    pub tx_bytes: u64,
    pub rx_bytes: u64,
    pub keepalive_seconds: u16,
    pub allowed_ips: Vec<IpNet>,
    /// Each with the time since it was last seen.
    pub troubles: Vec<(Trouble, Duration)>,
}

impl Device {
    pub fn private_key(&self) -> Option<PrivateKey> {
        self.config.read().private_key.clone()
    }

    pub fn public_key(&self) -> Option<PublicKey> {
        self.config
            .read()
            .identity
            .as_ref()
            .map(Identity::public_key)
    }

    /// The peers in order of creation. No lock is held between two of them, so
    /// the caller may be as slow as it likes; a peer removed meanwhile is left out.
    pub fn peer_reports(&self, now: Instant) -> impl Iterator<Item = PeerReport> {
        let mut peers = self.peers();
        peers.sort_unstable_by_key(|peer| peer.serial);
        peers
            .into_iter()
            .filter_map(move |peer| self.report(&peer, now))
    }

    fn report(&self, peer: &Arc<Peer>, now: Instant) -> Option<PeerReport> {
        let config = self.config.read();
        let configured = config.peers.get(&peer.key);
        configured.filter(|configured| Arc::ptr_eq(configured, peer))?;
        let allowed_ips = config.allowed_ips.of(peer).collect();

        let state = peer.state.lock();
        let errno = peer.send_errno();
        let refused_source = state.troubles.refused_source;
        let troubles = [
            (errno != 0).then_some((Trouble::SendFailed(errno), now)),
            state.troubles.handshake,
            refused_source.map(|(source, when)| (Trouble::SourceNotAllowed(source), when)),
        ];
        let troubles = troubles.into_iter().flatten();
        Some(PeerReport {
            key: peer.key,
            name: state.name.clone(),
            preshared_key: state.preshared_key.clone(),
            endpoint: state.endpoint.map(|endpoint| endpoint.remote),
            last_handshake: state.last_handshake,
            tx_bytes: state.tx_bytes,
            rx_bytes: state.rx_bytes,
            keepalive_seconds: state.timers.persistent_seconds,
            allowed_ips,
            troubles: troubles.map(|(what, when)| (what, now - when)).collect(),
        })
    }

    /// Forgets the local address of each peer for which `is_stale` says so.
    pub fn review_sources(&self, mut is_stale: impl FnMut(LocalAddress, SocketAddr) -> bool) {
        for peer in self.peers() {
            let endpoint = peer.state.lock().endpoint;
            if let Some(Endpoint {
                remote,
                local: Some(local),
            }) = endpoint
                && is_stale(local, remote)
            {
                peer.forget_source();
            }
        }
    }

    pub fn has_peers(&self) -> bool {
        !self.config.read().peers.is_empty()
    }

    fn peers(&self) -> Vec<Arc<Peer>> {
        self.config.read().peers.values().cloned().collect()
    }

    /// Those who are still strangers, oldest first.
    pub fn strangers(&self) -> Vec<Stranger> {
        let config = self.config.read();
        let mut strangers = Vec::from(self.strangers.lock().0.clone());
        strangers.retain(|seen| !seen.key.is_some_and(|key| config.peers.contains_key(&key)));
        strangers
    }

    pub fn drops(&self, reason: DropReason) -> u64 {
        self.counters.drops(reason)
    }

    pub fn handshakes(&self) -> u64 {
        self.counters.handshakes.load(Relaxed)
    }

    /// Sets of keys, confirmed or not, and initiations that await a response.
    pub fn live_indices(&self) -> usize {
        self.indices.len()
    }
}
