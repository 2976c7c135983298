//! Two nodes and the path between them.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use super::node::Node;
use super::{CLIENT, SERVER, millis};
use crate::packet::samples;
use crate::{PeerChange, PrefixChange};

/// What the path does to each datagram.
#[derive(Clone, Copy, Default)]
pub struct Path {
    pub delay: Duration,
    /// Further delay up to this, which reorders.
    pub jitter: Duration,
    pub loss: f64,
    pub duplication: f64,
}

#[derive(Clone)]
pub struct Datagram {
    pub sender: usize,
    pub from: SocketAddr,
    pub to: SocketAddr,
    pub sent_at: Duration,
    pub bytes: Vec<u8>,
}

pub struct Network {
    pub nodes: [Node; 2],
    pub path: Path,
    pub elapsed: Duration,
    /// All that was sent, whether or not it arrived.
    pub log: Vec<Datagram>,
    in_flight: BTreeMap<(Duration, usize), Datagram>,
    random: fastrand::Rng,
    packets_sent: u64,
}

impl Network {
    /// Peers of each other that have exchanged nothing yet.
    pub fn new(seed: u64) -> Self {
        let mut network = Self {
            nodes: [CLIENT, SERVER].map(|number| Node::new(number, seed)),
            path: Path {
                delay: millis(10),
                ..Path::default()
            },
            elapsed: Duration::ZERO,
            log: Vec::new(),
            in_flight: BTreeMap::new(),
            random: fastrand::Rng::with_seed(seed),
            packets_sent: 0,
        };
        for node in [CLIENT, SERVER] {
            let inner = network.nodes[1 - node].inner;
            network.change(node, |peer| {
                peer.allowed_ips.push(PrefixChange::Add(inner.into()))
            });
        }
        network.tell_endpoint(CLIENT);
        network
    }

    /// After a handshake and a packet each way, at one second, with the log empty.
    pub fn connected() -> Self {
        let mut network = Self::new(1);
        assert!(network.carries(CLIENT) && network.carries(SERVER));
        network.log.clear();
        network
    }

    /// Changes what `node` knows of the other.
    pub fn change(&mut self, node: usize, edit: impl FnOnce(&mut PeerChange)) {
        let key = self.nodes[1 - node].key;
        self.nodes[node].change_peer(key, edit);
    }

    pub fn tell_endpoint(&mut self, node: usize) {
        let address = self.nodes[1 - node].address;
        self.change(node, |peer| peer.endpoint = Some(address));
    }

    /// Sends the other node a packet unlike any before, and returns it.
    pub fn send(&mut self, from: usize) -> Vec<u8> {
        self.packets_sent += 1;
        let (source, destination) = (self.nodes[from].inner, self.nodes[1 - from].inner);
        let packet = samples::udp(source, destination, &self.packets_sent.to_be_bytes());
        self.nodes[from].send(&packet);
        packet
    }

    /// Whether a packet gets through in half a second, which this takes.
    pub fn carries(&mut self, from: usize) -> bool {
        let packet = self.send(from);
        self.run(millis(500));
        self.nodes[1 - from].out.packets.last() == Some(&packet)
    }

    pub fn run(&mut self, time: Duration) {
        let end = self.elapsed + time;
        loop {
            let sleeps = [CLIENT, SERVER].map(|node| self.serve(node));
            if self.elapsed == end {
                return;
            }
            let arrival = self.in_flight.keys().next().map(|key| key.0 - self.elapsed);
            let events = sleeps.into_iter().chain([arrival]).flatten();
            let step = events.fold(end - self.elapsed, Duration::min);
            self.elapsed += step;
            self.nodes.iter_mut().for_each(|node| node.advance(step));
            while let Some(entry) = self.in_flight.first_entry()
                && entry.key().0 <= self.elapsed
            {
                let datagram = entry.remove();
                if let Some(node) = self
                    .nodes
                    .iter_mut()
                    .find(|node| node.address == datagram.to)
                {
                    node.receive(datagram.from, &datagram.bytes);
                }
            }
        }
    }

    fn serve(&mut self, sender: usize) -> Option<Duration> {
        let node = &mut self.nodes[sender];
        let sleep = node.serve();
        for (to, bytes) in node.out.datagrams.drain(..) {
            let datagram = Datagram {
                sender,
                from: node.address,
                to,
                sent_at: self.elapsed,
                bytes,
            };
            for copy in 0..1 + usize::from(self.random.f64() < self.path.duplication) {
                let delay = self.path.delay + self.path.jitter.mul_f64(self.random.f64());
                if self.random.f64() >= self.path.loss {
                    let key = (self.elapsed + delay, 2 * self.log.len() + copy);
                    self.in_flight.insert(key, datagram.clone());
                }
            }
            self.log.push(datagram);
        }
        sleep
    }

    /// The logged messages of one type from one node.
    pub fn sent(&self, sender: usize, kind: u8) -> Vec<Datagram> {
        let log = self.log.iter();
        log.filter(|datagram| datagram.sender == sender && datagram.bytes[0] == kind)
            .cloned()
            .collect()
    }

    /// Runs `time` with the path cut, and returns what was sent into the void.
    pub fn intercept(&mut self, time: Duration) -> Vec<Datagram> {
        let (start, loss) = (self.log.len(), std::mem::replace(&mut self.path.loss, 1.0));
        self.run(time);
        self.path.loss = loss;
        self.log[start..].to_vec()
    }
}
