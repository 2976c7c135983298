//! Crowds of peers, and changes of configuration that take long.

use std::net::SocketAddr;
use std::time::Duration;

use wg_glue::{PrivateKey, PublicKey};

use super::network::Network;
use super::node::{Node, Random};
use super::{CLIENT, INITIATION, RESPONSE, SERVER, millis, seconds};
use crate::limits::{MAX_QUEUED_HANDSHAKES, UNDER_LOAD_DEPTH, UNDER_LOAD_WAIT};
use crate::{Changes, Context, Device, DropReason, Output, PeerChange, PrefixChange, Route};

/// More than the depth at which a flood is asked for cookies.
const CROWD: usize = 3 * UNDER_LOAD_DEPTH;

fn key_bytes(number: usize) -> [u8; 32] {
    let mut bytes = [7; 32];
    bytes[8..12].copy_from_slice(&(number as u32).to_le_bytes());
    bytes
}

fn address(number: usize) -> SocketAddr {
    ([198, 18, (number >> 8) as u8, number as u8], 51820).into()
}

fn dial(peer: &mut PeerChange, endpoint: SocketAddr) {
    peer.endpoint = Some(endpoint);
    peer.keepalive_seconds = Some(25);
}

/// A hub and its spokes, each at an address of its own. Nobody knows an endpoint yet.
fn hub_and_spokes(count: usize) -> (Node, Vec<Node>) {
    let mut hub = Node::new(SERVER, 1);
    let spoke = |number| {
        let mut spoke = Node::new(CLIENT, number as u64);
        let key = PrivateKey::from_bytes(&key_bytes(number));
        (spoke.key, spoke.address) = (key.public_key(), address(number));
        spoke.set_private_key(key);
        spoke.change_peer(hub.key, |_| {});
        hub.change_peer(spoke.key, |_| {});
        spoke
    };
    let spokes = (0..count).map(spoke).collect();
    (hub, spokes)
}

/// Has each spoke dial the hub, which queues their initiations.
fn knock(hub: &mut Node, spokes: &mut [Node]) {
    for spoke in spokes {
        spoke.change_peer(hub.key, |peer| dial(peer, hub.address));
        spoke.serve();
        hub.receive(spoke.address, &spoke.out.datagrams.remove(0).1);
    }
}

fn count_sent(node: &Node, kind: u8) -> usize {
    let sent = node.out.datagrams.iter();
    sent.filter(|(_, bytes)| bytes[0] == kind).count()
}

fn cookies(node: &Node) -> u64 {
    node.device.drops(DropReason::CookieRequired)
}

/// An initiation with a true mac1 from somebody who is no peer.
fn junk_for(hub: &Node) -> Vec<u8> {
    let mut stranger = Node::new(5, 1);
    stranger.change_peer(hub.key, |peer| dial(peer, hub.address));
    stranger.serve();
    stranger.out.datagrams.remove(0).1
}

#[test]
fn a_crowd_that_reconnects_at_once_is_served_without_cookies() {
    let (mut hub, mut spokes) = hub_and_spokes(CROWD);
    knock(&mut hub, &mut spokes);
    hub.serve();
    assert_eq!((count_sent(&hub, RESPONSE), cookies(&hub)), (CROWD, 0));
}

#[test]
fn removed_clients_that_go_on_dialling_cost_a_crowd_nothing() {
    let (mut hub, mut spokes) = hub_and_spokes(CROWD);
    let junk = junk_for(&hub);
    for number in 0..200 {
        hub.receive(address(CROWD + number), &junk);
        hub.serve();
        hub.advance(millis(10));
    }
    knock(&mut hub, &mut spokes);
    hub.serve();
    assert_eq!((count_sent(&hub, RESPONSE), cookies(&hub)), (CROWD, 0));
}

#[test]
fn a_queue_that_drains_slowly_means_load() {
    for (wait, expected) in [(UNDER_LOAD_WAIT - millis(1), 0), (UNDER_LOAD_WAIT, 1)] {
        let (mut hub, mut spokes) = hub_and_spokes(UNDER_LOAD_DEPTH + 1);
        knock(&mut hub, &mut spokes[1..]);
        hub.advance(wait);
        knock(&mut hub, &mut spokes[..1]);
        hub.serve();
        assert_eq!(cookies(&hub), expected);
    }
}

#[test]
fn a_flood_from_many_addresses_fills_the_queue_only_once() {
    let mut hub = Node::new(SERVER, 1);
    let junk = junk_for(&hub);
    let mut flood = |count, wait: Duration| {
        let before = hub.device.drops(DropReason::UnknownPeer);
        (0..count).for_each(|number| hub.receive(address(number), &junk));
        hub.advance(wait);
        hub.serve();
        hub.advance(seconds(2));
        let served = hub.device.drops(DropReason::UnknownPeer) - before;
        (served as usize, cookies(&hub))
    };
    // Nothing is known against it yet, but it fills the queue. What has waited until its
    // sender would have tried again gets no Diffie-Hellman.
    let (served, cookies) = flood(MAX_QUEUED_HANDSHAKES, seconds(5));
    assert!(served < UNDER_LOAD_DEPTH && cookies > 0);
    assert_eq!(flood(CROWD, Duration::ZERO).0, UNDER_LOAD_DEPTH);
}

#[test]
fn a_hub_that_dials_a_crowd_takes_every_response_even_in_a_flood() {
    let (mut hub, mut spokes) = hub_and_spokes(CROWD + 1);
    let last = spokes.pop().unwrap();
    for spoke in &spokes {
        hub.change_peer(spoke.key, |peer| dial(peer, spoke.address));
    }
    hub.serve();
    let junk = junk_for(&hub);
    (0..=UNDER_LOAD_DEPTH).for_each(|_| hub.receive(last.address, &junk));
    for (to, initiation) in std::mem::take(&mut hub.out.datagrams) {
        let spoke = spokes.iter_mut().find(|it| it.address == to).unwrap();
        spoke.receive(hub.address, &initiation);
        spoke.serve();
        hub.receive(to, &spoke.out.datagrams[0].1);
    }
    // Only the first response to an initiation is let past.
    hub.receive(spokes[0].address, &spokes[0].out.datagrams[0].1);

    hub.change_peer(last.key, |peer| dial(peer, last.address));
    while hub.device.handshakes() < CROWD as u64 {
        assert_eq!(
            count_sent(&hub, INITIATION),
            0,
            "dialled with answers waiting"
        );
        let deadline = hub.with(|device, cx| device.service(cx));
        assert_eq!(deadline, Some(hub.now.instant));
    }
    hub.serve();
    assert_eq!((count_sent(&hub, INITIATION), cookies(&hub)), (1, 2));
}

#[test]
fn packets_for_a_backlogged_peer_are_counted_and_never_sealed() {
    let mut network = Network::connected();
    network.nodes[CLIENT].out.backlogged = Some(network.nodes[SERVER].address);
    let before = network.nodes[CLIENT].peer().tx_bytes;
    assert!(!network.carries(CLIENT));
    let client = &network.nodes[CLIENT];
    assert_eq!(client.device.drops(DropReason::PeerBacklog), 1);
    assert_eq!(client.peer().tx_bytes, before);
    network.run(seconds(16));
    assert_eq!(network.sent(CLIENT, INITIATION).len(), 1);
    network.nodes[CLIENT].out.backlogged = Some(address(1));
    assert!(network.carries(CLIENT));
}

/// Notes, whenever a change wakes the driver, what a packet would find at that moment.
struct Watcher<'a> {
    device: &'a Device,
    /// The number of peers, or `None` if the packet would have to wait.
    seen: Vec<Option<usize>>,
}

impl Output for Watcher<'_> {
    fn datagram(&mut self, _: &Route, _: usize) -> &mut [u8] {
        unreachable!("no peer has keys");
    }

    fn wake(&mut self) {
        let config = self.device.config.try_read();
        self.seen.push(config.map(|config| config.peers.len()));
    }
}

#[test]
fn packets_see_the_old_tables_throughout_any_large_change() {
    const MANY: usize = 2000;
    let peer = |number| PeerChange::new(PublicKey::from_bytes(key_bytes(number)));
    let prefix = |number| PrefixChange::Add(address(number).ip().into());
    let of_peers = |peers| Changes {
        peers,
        ..Changes::default()
    };
    let with = |edit: &dyn Fn(&mut PeerChange)| {
        let mut change = peer(0);
        edit(&mut change);
        of_peers(vec![change])
    };
    let all = || of_peers((0..MANY).map(peer).collect());
    let many_prefixes = || with(&|it| it.allowed_ips = (0..MANY).map(prefix).collect());
    let replace_all = Changes {
        replace_peers: true,
        ..Changes::default()
    };
    let new_key = Changes {
        private_key: Some(None),
        ..Changes::default()
    };
    for (mut changes, found, peers_after) in [
        (all(), Some(MANY), MANY + 1),
        (many_prefixes(), Some(MANY), MANY + 1),
        (
            with(&|it| it.replace_allowed_ips = true),
            Some(MANY),
            MANY + 1,
        ),
        (with(&|it| it.remove = true), Some(MANY), MANY),
        (replace_all, Some(MANY), 1),
        (new_key, Some(MANY), MANY + 1),
        // A small change is not worth a copy.
        (Changes::default(), None, MANY + 1),
    ] {
        let mut node = Node::new(SERVER, 1);
        node.configure(all());
        node.configure(many_prefixes());
        // A timer that starts wakes the driver.
        dial(changes.peers.push_mut(peer(MANY)), address(0));
        let (device, seen) = (&node.device, Vec::new());
        let (mut watcher, mut random) = (
            Watcher { device, seen },
            Random(fastrand::Rng::with_seed(1)),
        );
        let cx = &mut Context::new(node.now, &mut random, &mut watcher);
        device.configure(changes, cx).unwrap();
        watcher.seen.dedup();
        assert_eq!(
            (watcher.seen, device.peer_count()),
            (vec![found], peers_after)
        );
    }
}

#[test]
fn a_large_change_keeps_the_sessions_of_peers_that_stay_and_ends_the_others() {
    let mut network = Network::connected();
    for replace_peers in [false, true] {
        let keys = (0..2000).map(key_bytes).map(PublicKey::from_bytes);
        network.nodes[SERVER].configure(Changes {
            replace_peers,
            peers: keys.map(PeerChange::new).collect(),
            ..Changes::default()
        });
        assert_eq!(network.carries(CLIENT), !replace_peers);
    }
    assert_eq!(network.nodes[SERVER].device.live_indices(), 0);
    assert!(network.sent(CLIENT, INITIATION).is_empty());
}
