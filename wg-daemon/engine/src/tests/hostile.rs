use std::net::SocketAddr;

use super::network::Network;
use super::node::{Node, private_key};
use super::{CLIENT, COOKIE_REPLY, INITIATION, RESPONSE, SERVER, millis, seconds};
use crate::limits::{MAX_STRANGERS, UNDER_LOAD_DEPTH};
use crate::packet::samples;
use crate::{DropReason, PrefixChange, Problem};

fn elsewhere(port: u16) -> SocketAddr {
    ([203, 0, 113, 1], port).into()
}

fn total_drops(node: &Node) -> u64 {
    let reasons = DropReason::ALL.iter();
    reasons.map(|reason| node.device.drops(*reason)).sum()
}

/// Gives `node` a datagram that must be counted, unanswered and without effect.
fn assert_ignored(node: &mut Node, datagram: &[u8]) {
    let (before, drops) = (node.footprint(), total_drops(node));
    node.receive(elsewhere(1), datagram);
    node.serve();
    assert_eq!((node.footprint(), total_drops(node)), (before, drops + 1));
    assert!(node.out.datagrams.is_empty());
}

/// An initiation for the server from somebody who is not its peer.
fn strangers_initiation(network: &Network, number: usize) -> Vec<u8> {
    let mut stranger = Node::new(number, 1);
    stranger.change_peer(network.nodes[SERVER].key, |peer| {
        peer.endpoint = Some(network.nodes[SERVER].address);
        peer.keepalive_seconds = Some(25);
    });
    stranger.serve();
    stranger.out.datagrams.remove(0).1
}

/// Keeps the server under load for `time`, which this takes.
fn flood(network: &mut Network, time: std::time::Duration) {
    let initiation = strangers_initiation(network, 5);
    let end = network.elapsed + time;
    while network.elapsed < end {
        for _ in 0..=UNDER_LOAD_DEPTH {
            network.nodes[SERVER].receive(elsewhere(1), &initiation);
        }
        network.run(millis(500));
    }
}

#[test]
fn every_damaged_message_is_ignored_and_the_true_one_still_works() {
    let mut network = Network::new(1);
    let packet = network.send(CLIENT);
    // Initiation, response, first transport message.
    for receiver in [SERVER, CLIENT, SERVER] {
        let message = network.intercept(millis(30)).remove(0);
        let node = &mut network.nodes[receiver];
        // Without load, mac2 is not looked at.
        let is_handshake = matches!(message.bytes[0], INITIATION | RESPONSE);
        for at in 0..message.bytes.len() - if is_handshake { 16 } else { 0 } {
            let mut damaged = message.bytes.clone();
            damaged[at] ^= 0x10;
            assert_ignored(node, &damaged);
            assert_ignored(node, &message.bytes[..at]);
        }
        assert_ignored(node, &[&message.bytes[..], &[0]].concat());
        node.receive(message.from, &message.bytes);
    }
    assert_eq!(network.nodes[SERVER].out.packets, [packet]);
}

#[test]
fn no_replay_has_any_effect() {
    let mut network = Network::new(1);
    assert!(network.carries(CLIENT) && network.carries(SERVER));
    for datagram in &network.log {
        assert_ignored(&mut network.nodes[1 - datagram.sender], &datagram.bytes);
    }
    let server = &network.nodes[SERVER].device;
    assert_eq!(server.drops(DropReason::StaleTimestamp), 1);
    assert_eq!(server.drops(DropReason::Replay), 1);
}

#[test]
fn an_initiator_whose_clock_is_behind_after_a_restart_is_refused_with_the_reason() {
    let mut network = Network::connected();
    network.nodes[CLIENT] = Network::new(2).nodes.into_iter().next().unwrap();
    network.nodes[CLIENT].now.unix -= seconds(3600);
    assert!(!network.carries(CLIENT));
    assert_eq!(network.nodes[SERVER].problems(), [Problem::StaleTimestamp]);
}

#[test]
fn a_source_of_a_more_specific_peer_is_refused_but_the_endpoint_follows() {
    let mut network = Network::connected();
    let stolen = [10, 0, 0, 77].into();
    let wide = "10.0.0.0/24".parse().unwrap();
    network.change(SERVER, |peer| {
        peer.allowed_ips.push(PrefixChange::Add(wide))
    });
    let packet = samples::udp(stolen, network.nodes[SERVER].inner, b"");
    network.nodes[SERVER].change_peer(private_key(5).public_key(), |peer| {
        peer.allowed_ips
            .push(PrefixChange::Add(std::net::IpAddr::into(stolen)));
    });
    network.nodes[CLIENT].address = elsewhere(9);
    network.nodes[CLIENT].send(&packet);
    network.run(seconds(1));
    let server = &network.nodes[SERVER];
    assert!(!server.out.packets.contains(&packet));
    assert_eq!(server.problems(), [Problem::SourceNotAllowed(stolen)]);
    assert_eq!(server.peer().endpoint, Some(elsewhere(9)));
    assert!(network.carries(SERVER));
}

#[test]
fn under_load_a_client_connects_by_cookie_on_its_second_attempt() {
    let mut network = Network::new(1);
    flood(&mut network, millis(500));
    let packet = network.send(CLIENT);
    flood(&mut network, seconds(6));
    assert_eq!(network.nodes[SERVER].out.packets, [packet]);
    let initiations = network.sent(CLIENT, INITIATION);
    let has_mac2: Vec<_> = initiations
        .iter()
        .map(|sent| sent.bytes[132..] != [0; 16])
        .collect();
    assert_eq!(has_mac2, [false, true]);
    assert_eq!(network.sent(SERVER, RESPONSE).len(), 1);
}

#[test]
fn under_load_several_clients_behind_one_address_all_connect() {
    let mut network = Network::new(1);
    let junk = strangers_initiation(&network, 5);
    let server = &mut network.nodes[SERVER];
    let mut clients: Vec<_> = (10..18).map(|number| Node::new(number, 1)).collect();
    for (port, client) in (4000..).zip(&mut clients) {
        client.address = ([198, 51, 100, 1], port).into();
        server.change_peer(client.key, |_| {});
        client.change_peer(server.key, |peer| {
            peer.endpoint = Some(server.address);
            peer.keepalive_seconds = Some(25);
        });
    }
    for tick in 0..120 {
        if tick % 5 == 0 {
            (0..=UNDER_LOAD_DEPTH).for_each(|_| server.receive(elsewhere(1), &junk));
        }
        for client in &mut clients {
            client.serve();
            for (_, datagram) in client.out.datagrams.drain(..) {
                server.receive(client.address, &datagram);
            }
            client.advance(millis(100));
        }
        server.serve();
        for (to, datagram) in server.out.datagrams.drain(..) {
            if let Some(client) = clients.iter_mut().find(|client| client.address == to) {
                client.receive(server.address, &datagram);
            }
        }
        server.advance(millis(100));
        if tick == 40 {
            assert_eq!(server.device.handshakes(), 0, "a cookie was not demanded");
        }
    }
    assert_eq!(server.device.handshakes(), 8);
}

#[test]
fn a_cookie_is_good_for_one_port_and_moves_no_endpoint() {
    let mut network = Network::new(1);
    flood(&mut network, millis(500));
    network.send(CLIENT);
    network.run(millis(5));
    let reply = network.intercept(millis(10)).remove(0);
    assert_eq!(reply.bytes[0], COOKIE_REPLY);
    network.nodes[CLIENT].receive(elsewhere(2), &reply.bytes);
    assert_eq!(network.nodes[CLIENT].peer().endpoint, Some(reply.from));

    network.nodes[CLIENT].address.set_port(4242);
    flood(&mut network, seconds(6));
    assert_ne!(network.sent(CLIENT, INITIATION)[1].bytes[132..], [0; 16]);
    assert!(network.sent(SERVER, RESPONSE).is_empty());
    flood(&mut network, seconds(6));
    assert_eq!(network.sent(SERVER, RESPONSE).len(), 1);
}

#[test]
fn one_flooding_source_cannot_keep_another_from_its_cookie() {
    let mut network = Network::new(1);
    network.send(CLIENT);
    let initiation = network.intercept(millis(1)).remove(0);
    let junk = strangers_initiation(&network, 5);
    let server = &mut network.nodes[SERVER];
    (0..3000).for_each(|port| server.receive(elsewhere(port), &junk));
    assert!(server.device.drops(DropReason::HandshakeQueueFull) > 0);
    server.receive(initiation.from, &initiation.bytes);
    server.serve();
    assert!(
        server
            .out
            .datagrams
            .iter()
            .any(|(to, _)| *to == initiation.from)
    );
}

#[test]
fn strangers_are_remembered_within_a_bound() {
    let mut network = Network::new(1);
    let mut initiation = strangers_initiation(&network, 5);
    let server = &mut network.nodes[SERVER];
    assert_ignored(server, &initiation);
    initiation[116] ^= 1;
    for host in 0..=255 {
        server.receive(([198, 51, 100, host], 1).into(), &initiation);
    }
    let strangers = server.device.strangers();
    assert_eq!(strangers.len(), MAX_STRANGERS);
    assert_eq!(strangers[0].key, Some(private_key(5).public_key()));
    assert!(strangers[1..].iter().all(|seen| seen.key.is_none()));
}
