//! One simulated host: a device, its clocks and what it has emitted.

use std::fmt::Debug;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use wg_glue::{Entropy, PrivateKey, PublicKey, TRANSPORT_OVERHEAD};

use super::seconds;
use crate::allowed_ips::Owner;
use crate::packet::segment::{Frame, PADDING};
use crate::packet::vnet;
use crate::{
    Arrival, Changes, Context, Device, Endpoint, Instant, Now, Output, PeerChange, PeerReport,
    Problem, ReceiveBatch, Route,
};

pub struct Random(pub fastrand::Rng);

impl Entropy for Random {
    fn fill(&mut self, bytes: &mut [u8]) {
        self.0.fill(bytes);
    }
}

#[derive(Default)]
pub struct Outbox {
    pub datagrams: Vec<(SocketAddr, Vec<u8>)>,
    /// What the host got from the device.
    pub packets: Vec<Vec<u8>>,
    pub dedicated: Vec<SocketAddr>,
    /// Where the driver has no room for more packets.
    pub backlogged: Option<SocketAddr>,
    woken: bool,
}

impl Output for Outbox {
    fn datagram(&mut self, route: &Route, len: usize) -> &mut [u8] {
        let datagram = (route.endpoint.remote, vec![0; len]);
        &mut self.datagrams.push_mut(datagram).1
    }

    fn is_backlogged(&mut self, remote: SocketAddr) -> bool {
        self.backlogged == Some(remote)
    }

    fn inject(&mut self, packet: &[u8]) {
        self.packets.push(packet.to_vec());
    }

    fn path_confirmed(&mut self, path: Endpoint, is_idle: bool) {
        self.dedicated.extend(is_idle.then_some(path.remote));
    }

    fn wake(&mut self) {
        self.woken = true;
    }
}

pub struct Node {
    pub device: Device,
    pub key: PublicKey,
    pub address: SocketAddr,
    pub inner: IpAddr,
    pub now: Now,
    pub out: Outbox,
    /// Calls of `service`.
    pub wakeups: usize,
    deadline: Option<Instant>,
    random: Random,
    inbound: ReceiveBatch,
}

pub fn private_key(number: usize) -> PrivateKey {
    PrivateKey::from_bytes(&[number as u8 + 1; 32])
}

impl Node {
    /// A host whose link is up and that has a key but no peer.
    pub fn new(number: usize, seed: u64) -> Self {
        let host = number as u8 + 1;
        let mut node = Self {
            device: Device::new(),
            key: private_key(number).public_key(),
            address: ([192, 0, 2, host], 51820).into(),
            inner: [10, 0, 0, host].into(),
            now: Now {
                instant: Instant::from_boot(seconds(1000)),
                unix: seconds(1_800_000_000),
            },
            out: Outbox::default(),
            wakeups: 0,
            deadline: None,
            random: Random(fastrand::Rng::with_seed(seed << 8 | u64::from(host))),
            inbound: ReceiveBatch::new(1 << 16, 4),
        };
        node.set_private_key(private_key(number));
        node.with(|device, cx| device.set_up(true, cx));
        node
    }

    pub fn with<T>(&mut self, work: impl FnOnce(&Device, &mut Context) -> T) -> T {
        let mut cx = Context {
            now: self.now,
            rng: &mut self.random,
            out: &mut self.out,
        };
        work(&self.device, &mut cx)
    }

    pub fn configure(&mut self, changes: Changes) {
        self.with(|device, cx| device.configure(changes, cx).unwrap());
    }

    pub fn set_private_key(&mut self, key: PrivateKey) {
        self.configure(Changes {
            private_key: Some(Some(key)),
            ..Changes::default()
        });
    }

    pub fn change_peer(&mut self, key: PublicKey, edit: impl FnOnce(&mut PeerChange)) {
        let mut change = PeerChange::new(key);
        edit(&mut change);
        self.configure(Changes {
            peers: vec![change],
            ..Changes::default()
        });
    }

    pub fn send(&mut self, packet: &[u8]) {
        let mut buffer = [packet, &[0; PADDING]].concat();
        let frame = Frame::parse(vnet::Header::default(), &mut buffer, packet.len());
        // Tests read the counters for what was dropped.
        let _ = self.with(|device, cx| device.send_frame(frame.unwrap(), cx));
    }

    /// An authentic message for the first peer, whatever the plaintext, if there are keys.
    pub fn seal(&self, plaintext: &[u8]) -> Option<Vec<u8>> {
        let config = self.device.config.read();
        let peer = config.peers.values().min_by_key(|peer| peer.serial())?;
        let session = peer.session(self.now.instant)?;
        let mut message = vec![0; plaintext.len() + TRANSPORT_OVERHEAD];
        let ticket = session.reserve(1)?.next()?;
        ticket.seal(plaintext, &mut message).ok()?;
        Some(message)
    }

    pub fn receive(&mut self, remote: SocketAddr, datagram: &[u8]) {
        self.receive_batch(remote, 0, &[datagram]);
    }

    pub fn receive_batch(&mut self, remote: SocketAddr, traffic_class: u8, batch: &[&[u8]]) {
        let arrival = Arrival::new(remote, traffic_class);
        let mut inbound = std::mem::replace(&mut self.inbound, ReceiveBatch::new(0, 0));
        self.with(|device, cx| {
            for datagram in batch {
                assert!(inbound.has_room_for(datagram));
                device.receive_batched(datagram, &arrival, &mut inbound, cx);
            }
            for packet in device.accept(&mut inbound, cx) {
                cx.out.inject(packet);
            }
        });
        self.inbound = inbound;
    }

    /// Plays the service thread, which runs only when woken or due.
    /// Returns how long it would then sleep.
    pub fn serve(&mut self) -> Option<Duration> {
        let is_due = |node: &Self| node.deadline.is_some_and(|due| due <= node.now.instant);
        let limit = self.wakeups + 10_000;
        while std::mem::take(&mut self.out.woken) || is_due(self) {
            self.wakeups += 1;
            assert!(self.wakeups < limit, "the service thread spins");
            self.deadline = self.with(|device, cx| device.service(cx));
        }
        self.deadline.map(|due| due - self.now.instant)
    }

    pub fn advance(&mut self, time: Duration) {
        self.now.instant = self.now.instant + time;
        self.now.unix += time;
    }

    /// The first peer.
    pub fn peer(&self) -> PeerReport {
        self.device.peer_reports(self.now.instant).next().unwrap()
    }

    /// What only an authentic message may change.
    pub fn footprint(&self) -> impl Debug + Eq + use<> {
        let peer = self.peer();
        let traffic = (peer.rx_bytes, peer.tx_bytes, self.out.packets.len());
        let keys = (peer.last_handshake, self.device.live_indices());
        (peer.endpoint, traffic, keys)
    }

    pub fn problems(&self) -> Vec<Problem> {
        let problems = self.peer().problems;
        problems.into_iter().map(|(problem, _)| problem).collect()
    }
}
