//! Reading the device's state. No lock is held while the driver's code runs.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ipnet::IpNet;
use wg_glue::{Identity, PresharedKey, PrivateKey, PublicKey};

use crate::allowed_ips::Owner;
use crate::{Device, DropReason, Endpoint, Instant, LocalAddress, Peer, Problem, Stranger};

/// One peer at one moment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PeerReport {
    /// The peer's key.
    pub public_key: PublicKey,
    /// The name that it was configured with, or an empty one.
    pub name: Box<str>,
    /// Whether the reply to `get` leaves the name out.
    pub name_is_private: bool,
    /// The key that its handshakes mix in.
    pub preshared_key: Option<Box<PresharedKey>>,
    /// Where its datagrams are sent.
    pub endpoint: Option<SocketAddr>,
    /// When its last handshake completed, as Unix time.
    pub last_handshake: Option<Duration>,
    /// The bytes of all messages to it.
    pub tx_bytes: u64,
    /// The bytes of all authentic messages from it.
    pub rx_bytes: u64,
    /// The interval of its persistent keepalive, or zero.
    pub keepalive_seconds: u16,
    /// Its prefixes, in the order in which they were added.
    pub allowed_ips: Vec<IpNet>,
    /// What seems to be wrong, each with the time since it was last seen.
    pub problems: Vec<(Problem, Duration)>,
}

impl PeerReport {
    /// A peer that has just been created, for a program that reads reports from text.
    pub fn new(public_key: PublicKey) -> Self {
        Peer::new(public_key, 0).report(Vec::new(), Instant::default())
    }
}

impl Device {
    /// The key that the device was configured with.
    pub fn private_key(&self) -> Option<PrivateKey> {
        self.config.read().private_key.as_deref().cloned()
    }

    /// The key that peers know the device by.
    pub fn public_key(&self) -> Option<PublicKey> {
        self.config
            .read()
            .identity
            .as_deref()
            .map(Identity::public_key)
    }

    /// The peers in order of creation. No lock is held between two of them, so
    /// the caller may be as slow as it likes; a peer removed meanwhile is left out.
    pub fn peer_reports(&self, now: Instant) -> impl Iterator<Item = PeerReport> {
        let mut peers = self.peers();
        peers.sort_unstable_by_key(|peer| peer.serial());
        peers
            .into_iter()
            .filter_map(move |peer| self.report(&peer, now))
    }

    fn report(&self, peer: &Arc<Peer>, now: Instant) -> Option<PeerReport> {
        let config = self.config.read();
        let configured = config.peers.get(&peer.public_key());
        configured.filter(|configured| Arc::ptr_eq(configured, peer))?;
        Some(peer.report(config.allowed_ips.of(peer).collect(), now))
    }

    /// Forgets the local address of each peer for which `is_stale`, given that and the remote
    /// address, says so. A driver calls this when the host's addresses or routes change.
    pub fn forget_local_addresses(
        &self,
        mut is_stale: impl FnMut(LocalAddress, SocketAddr) -> bool,
    ) {
        for peer in self.peers() {
            if let Some(endpoint) = peer.endpoint()
                && endpoint
                    .local
                    .is_some_and(|local| is_stale(local, endpoint.remote))
            {
                peer.forget_local_address();
            }
        }
    }

    /// The endpoint of every peer that has one, in no order.
    pub fn endpoints(&self) -> Vec<Endpoint> {
        let peers = self.peers();
        peers.iter().filter_map(|peer| peer.endpoint()).collect()
    }

    /// How many peers are configured.
    pub fn peer_count(&self) -> usize {
        self.config.read().peers.len()
    }

    fn peers(&self) -> Vec<Arc<Peer>> {
        self.config.read().peers.values().cloned().collect()
    }

    /// Who has lately tried a handshake and is still not a peer, oldest first.
    pub fn strangers(&self) -> Vec<Stranger> {
        let config = self.config.read();
        let mut strangers = Vec::from(self.strangers.lock().0.clone());
        strangers.retain(|seen| !seen.key.is_some_and(|key| config.peers.contains_key(&key)));
        strangers
    }

    /// The latest destinations that no peer had and still none has, the latest first. Each
    /// comes with the time since it was last seen.
    pub fn unroutable(&self, now: Instant) -> Vec<(IpAddr, Duration)> {
        let config = self.config.read();
        let seen = self.unroutable.lock().0.into_iter().flatten();
        let current = seen.filter(|(ip, _)| config.allowed_ips.lookup(*ip).is_none());
        current.map(|(ip, when)| (ip, now - when)).collect()
    }

    /// How many packets and datagrams have been dropped for `reason`.
    pub fn drops(&self, reason: DropReason) -> u64 {
        self.counters.drops(reason)
    }

    /// How many handshakes have completed.
    pub fn handshakes(&self) -> u64 {
        self.counters.handshakes.load(Relaxed)
    }

    /// How many sets of keys, confirmed or not, and unanswered initiations the device holds.
    pub fn live_indices(&self) -> usize {
        self.indices.len()
    }
}
