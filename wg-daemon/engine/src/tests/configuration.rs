use wg_glue::{PresharedKey, PublicKey};

use super::network::Network;
use super::node::private_key;
use super::{CLIENT, INITIATION, SERVER, TRANSPORT, millis, seconds};
use crate::limits::{HELD_RESERVE_BYTES, MAX_HELD_BYTES};
use crate::packet::{ip, samples};
use crate::{Changes, DropReason, PrefixChange, Problem};

fn set_preshared_key(network: &mut Network, node: usize, byte: u8) {
    let key = Box::new(PresharedKey::from_bytes(&[byte; 32]));
    network.change(node, |peer| peer.preshared_key = Some(Some(key)));
}

#[test]
fn a_preshared_key_counts_from_the_next_handshake() {
    let mut network = Network::connected();
    set_preshared_key(&mut network, CLIENT, 7);
    assert!(network.carries(CLIENT));
    network.run(seconds(200));
    assert!(!network.carries(CLIENT));
    network.run(seconds(11));
    for node in &network.nodes {
        assert_eq!(node.problems(), [Problem::WrongPresharedKey]);
    }
    set_preshared_key(&mut network, SERVER, 7);
    network.run(seconds(6));
    assert!(network.carries(CLIENT));
}

#[test]
fn traffic_resumes_at_once_under_a_new_private_key() {
    let mut network = Network::connected();
    let (key, inner) = (private_key(9), network.nodes[CLIENT].inner);
    network.nodes[CLIENT].key = key.public_key();
    network.nodes[CLIENT].set_private_key(key);
    network.change(SERVER, |peer| {
        peer.allowed_ips.push(PrefixChange::Add(inner.into()))
    });
    assert!(network.carries(CLIENT));
    assert_eq!(network.log[0].bytes[0], INITIATION);
}

#[test]
fn our_own_key_is_never_a_peer() {
    let mut network = Network::connected();
    let client = &mut network.nodes[CLIENT];
    client.change_peer(client.key, |_| {});
    assert_eq!(client.device.peer_reports(client.now.instant).count(), 1);
    client.set_private_key(private_key(SERVER));
    assert_eq!(client.device.peer_reports(client.now.instant).count(), 0);
}

#[test]
fn another_encoding_of_our_own_key_gets_no_handshake() {
    for (owner, initiations) in [(CLIENT, 0), (SERVER, 1)] {
        let mut network = Network::new(1);
        let mut key = *network.nodes[owner].key.as_bytes();
        key[31] |= 0x80;
        let (address, inner) = (network.nodes[SERVER].address, network.nodes[SERVER].inner);
        network.nodes[CLIENT].change_peer(PublicKey::from_bytes(key), |peer| {
            peer.endpoint = Some(address);
            peer.allowed_ips.push(PrefixChange::Add(inner.into()));
        });
        assert!(!network.carries(CLIENT));
        assert_eq!(network.sent(CLIENT, INITIATION).len(), initiations);
    }
}

#[test]
fn a_removed_peer_leaves_no_index_or_timer() {
    let mut network = Network::connected();
    network.change(CLIENT, |peer| peer.remove = true);
    network.nodes[SERVER].configure(Changes {
        replace_peers: true,
        ..Changes::default()
    });
    network.run(seconds(20));
    for node in &mut network.nodes {
        assert_eq!((node.device.live_indices(), node.serve()), (0, None));
    }
    assert!(network.log.is_empty());
}

#[test]
fn a_link_that_goes_down_loses_its_keys_but_not_its_counters() {
    let mut network = Network::connected();
    network.change(CLIENT, |peer| peer.keepalive_seconds = Some(5));
    let client = &mut network.nodes[CLIENT];
    let before = client.peer().tx_bytes;
    client.with(|device, cx| device.set_up(false, cx));
    assert_eq!(
        (client.device.live_indices(), client.peer().tx_bytes),
        (0, before)
    );
    network.run(seconds(9));
    assert!(network.log.is_empty());
    network.nodes[CLIENT].with(|device, cx| device.set_up(true, cx));
    network.run(millis(100));
    assert!(network.carries(SERVER));
}

#[test]
fn a_packet_without_a_route_or_an_endpoint_is_answered_unreachable() {
    let mut network = Network::new(1);
    network.send(SERVER);
    let server = &mut network.nodes[SERVER];
    server.send(&samples::udp(server.inner, [10, 9, 9, 9].into(), b""));
    assert_eq!(server.device.drops(DropReason::NoEndpoint), 1);
    assert_eq!(server.device.drops(DropReason::NoRoute), 1);
    assert_eq!(server.problems(), [Problem::NoEndpoint]);
    assert_eq!(server.out.packets.len(), 2);
    for packet in &server.out.packets {
        assert_eq!(ip::Header::parse(packet).unwrap().protocol, ip::ICMP);
    }
}

#[test]
fn our_own_datagrams_are_not_sent_through_the_tunnel_again_but_another_hosts_are() {
    let [mut network, other] = [1, 2].map(|seed| {
        let mut network = Network::new(seed);
        // The ports of the sample packets.
        network.nodes[CLIENT].device.set_listen_port(1000);
        network.nodes[SERVER].address.set_port(2000);
        network.tell_endpoint(CLIENT);
        let everything = PrefixChange::Add("0.0.0.0/0".parse().unwrap());
        network.change(CLIENT, |peer| peer.allowed_ips.push(everything));
        assert!(network.carries(CLIENT));
        network
    });
    for (log, loops) in [(other.log, 0), (network.log.clone(), 2)] {
        let client = &mut network.nodes[CLIENT];
        // An initiation and a transport message.
        for sent in log.iter().filter(|sent| sent.sender == CLIENT) {
            client.send(&samples::udp(client.inner, sent.to.ip(), &sent.bytes));
        }
        assert_eq!(client.device.drops(DropReason::RoutingLoop), loops);
        assert_eq!(client.out.datagrams.len(), 2);
    }
}

#[test]
fn another_tunnels_messages_pass_only_while_the_peer_answers() {
    let mut network = Network::connected();
    let nested = network.nodes[SERVER].seal(b"").unwrap();
    let [client, server] = [CLIENT, SERVER].map(|node| network.nodes[node].inner);
    let nested = samples::udp(client, server, &nested);
    for _ in 0..20 {
        network.nodes[CLIENT].send(&nested);
        network.intercept(seconds(1));
    }
    assert_eq!(network.sent(CLIENT, TRANSPORT).len(), 16);
    let drops = network.nodes[CLIENT]
        .device
        .drops(DropReason::SuspectedLoop);
    assert_eq!(drops, 4);

    // Even after the attempts have ended, such a message alone brings the tunnel back.
    network.intercept(seconds(200));
    for _ in 0..2 {
        network.nodes[CLIENT].send(&nested);
        network.run(seconds(1));
    }
    assert_eq!(network.nodes[SERVER].out.packets.last(), Some(&nested));
}

#[test]
fn indices_are_drawn_from_the_random_source() {
    let indices = [1, 2, 3].map(|seed| {
        let mut network = Network::new(seed);
        network.send(CLIENT);
        network.intercept(millis(1))[0].bytes[4..8].to_vec()
    });
    for at in 0..4 {
        assert!(indices.iter().any(|index| index[at] != indices[0][at]));
    }
}

#[test]
fn nothing_is_sent_to_a_key_of_low_order() {
    let mut network = Network::new(1);
    network.nodes[SERVER].key = PublicKey::from_bytes([0; 32]);
    let inner = network.nodes[SERVER].inner;
    network.change(CLIENT, |peer| {
        peer.allowed_ips.push(PrefixChange::Add(inner.into()))
    });
    network.tell_endpoint(CLIENT);
    network.send(CLIENT);
    assert!(network.intercept(seconds(60)).is_empty());
    assert_eq!(network.nodes[CLIENT].device.drops(DropReason::NoKeys), 1);
}

#[test]
fn dead_peers_hold_bounded_memory_and_cost_a_live_one_nothing() {
    const PACKET_LEN: usize = 1408;
    let mut network = Network::new(1);
    let client = &mut network.nodes[CLIENT];
    for number in 0..100 {
        let inner = [10, 1, 0, number].into();
        client.change_peer(private_key(10 + usize::from(number)).public_key(), |peer| {
            peer.endpoint = Some(([198, 51, 100, number], 1).into());
            peer.allowed_ips
                .push(PrefixChange::Add(std::net::IpAddr::into(inner)));
        });
        let packet = samples::udp(client.inner, inner, &[0; PACKET_LEN - 28]);
        (0..128).for_each(|_| client.send(&packet));
    }
    let held = 100 * 128 - client.device.drops(DropReason::NoKeys) as usize;
    assert!(held * PACKET_LEN <= MAX_HELD_BYTES + HELD_RESERVE_BYTES);
    assert!(network.carries(CLIENT));
}
