//! Events, and the calls that take one plain packet at a time.

use super::network::Network;
use super::node::Node;
use super::{CLIENT, INITIATION, SERVER, millis, seconds};
use crate::limits::{MAX_PEERS, MAX_QUEUED_EVENTS, TRANSPORT_OVERHEAD};
use crate::offload::{Frame, Header};
use crate::packet::samples;
use crate::{
    Arrival, Changes, ConfigError, DropReason, Event, PeerChange, PublicKey, ReceiveBatch,
};

fn events(node: &Node) -> Vec<Event> {
    std::iter::from_fn(|| node.device.poll_event()).collect()
}

#[test]
fn a_peers_life_is_told_in_events() {
    let mut network = Network::new(1);
    network.change(SERVER, |peer| peer.name = Some("lap\"top".into()));
    assert!(network.carries(CLIENT));
    network.nodes[CLIENT].address.set_port(7);
    assert!(network.carries(CLIENT));
    network.run(seconds(600));
    let told: Vec<_> = events(&network.nodes[SERVER])
        .iter()
        .map(Event::to_string)
        .collect();
    let peer = r#"peer pOCSkrZRwni5dyxWn1+puxPZBrRqtoyd+dwrRAn4ogk= ("lap\"top")"#;
    let expected = [
        "an endpoint has changed".into(),
        format!("{peer}: answering an initiation from 192.0.2.1:51820"),
        format!("{peer} connected from 192.0.2.1:51820"),
        format!("{peer} roamed from 192.0.2.1:51820 to 192.0.2.1:7"),
        format!("{peer} went quiet"),
    ];
    assert_eq!(told, expected);
}

#[test]
fn events_that_nobody_reads_are_bounded_and_counted() {
    let mut network = Network::connected();
    events(&network.nodes[SERVER]);
    for port in 1..=MAX_QUEUED_EVENTS + 5 {
        network.nodes[CLIENT].address.set_port(port as u16);
        network.send(CLIENT);
        network.run(millis(11));
    }
    let told = events(&network.nodes[SERVER]);
    assert_eq!(told.len(), MAX_QUEUED_EVENTS + 2);
    assert_eq!(told.first(), Some(&Event::EndpointsChanged));
    assert_eq!(told.last(), Some(&Event::Lost(5)));
}

#[test]
fn an_event_outside_service_wakes_the_driver() {
    let mut network = Network::connected();
    let message = network.nodes[CLIENT].seal(b"").unwrap();
    let server = &mut network.nodes[SERVER];
    events(server);
    let wakeups = server.wakeups;
    server.receive(([203, 0, 113, 1], 1).into(), &message);
    server.serve();
    assert_eq!(server.wakeups, wakeups + 1);
}

#[test]
fn refused_changes_change_nothing() {
    let mut network = Network::connected();
    let client = &mut network.nodes[CLIENT];
    let change = || PeerChange::new(PublicKey::from_bytes([9; 32]));
    let changes = Changes {
        private_key: Some(None),
        replace_peers: true,
        peers: std::iter::repeat_with(change).take(MAX_PEERS + 1).collect(),
    };
    let result = client.with(|device, cx| device.configure(changes, cx));
    assert_eq!(result, Err(ConfigError::TooLarge));
    assert_eq!(client.device.public_key(), Some(client.key));
    assert!(network.carries(CLIENT));
}

#[test]
fn a_name_that_would_not_stay_one_line_is_refused() {
    let mut network = Network::connected();
    let client = &mut network.nodes[CLIENT];
    for name in ["laptop\nallowed_ip=0.0.0.0/0", &"x".repeat(256)] {
        let mut changes = Changes::default();
        let peer = PeerChange::new(PublicKey::from_bytes([9; 32]));
        changes.peers.push_mut(peer).name = Some(name.into());
        let result = client.with(|device, cx| device.configure(changes, cx));
        assert_eq!(result, Err(ConfigError::BadName));
    }
    assert_eq!(client.device.peer_count(), 1);
}

#[test]
fn impossible_sizes_cause_no_panic_and_no_batch_without_room() {
    assert!(Frame::parse(Header::default(), &mut [0; 100], usize::MAX).is_none());
    assert!(ReceiveBatch::new(2000, 0).has_room_for(&[0; 32]));
}

#[test]
fn plain_packets_are_padded_and_come_out_as_they_went_in() {
    let mut network = Network::connected();
    let [client, server] = &mut network.nodes;
    let arrival = Arrival::new(client.address, 0);
    for (len, mtu, padded) in [
        (28, 1420, 32),
        (64, 1420, 64),
        (1419, 1420, 1420),
        (1421, 1420, 1421),
        (1537, 9000, 1552),
        (65_535, usize::MAX, 65_536),
    ] {
        let packet = samples::udp(client.inner, server.inner, &vec![7; len - 28]);
        client.device.set_mtu(mtu);
        assert_eq!(client.with(|device, cx| device.send(&packet, cx)), Ok(()));
        let (_, datagram) = client.out.datagrams.pop().unwrap();
        assert_eq!(datagram.len(), padded + TRANSPORT_OVERHEAD);

        let mut receive = |out: &mut [u8]| {
            let result = server.with(|device, cx| device.receive(&datagram, &arrival, out, cx));
            result.map(|packet| packet.map(<[u8]>::to_vec))
        };
        let mut out = vec![0xee; padded];
        assert_eq!(receive(&mut out[1..]), Err(DropReason::Malformed));
        assert_eq!(receive(&mut out), Ok(Some(packet)));
        assert!(out[len..].iter().all(|byte| *byte == 0));
        assert_eq!(receive(&mut out), Err(DropReason::Replay));
    }
    assert_eq!(server.device.drops(DropReason::Replay), 6);
}

#[test]
fn single_calls_say_why_they_drop_and_count_it_once() {
    let mut network = Network::connected();
    let [client, server] = &mut network.nodes;
    let stranger = [10, 9, 9, 9].into();
    for (packet, reason) in [
        (vec![0x45; 19], DropReason::BadPacket),
        (
            samples::udp(client.inner, stranger, b""),
            DropReason::NoRoute,
        ),
    ] {
        assert_eq!(
            client.with(|device, cx| device.send(&packet, cx)),
            Err(reason)
        );
        assert_eq!(client.device.drops(reason), 1);
    }
    let forged = samples::udp(stranger, server.inner, b"");
    let arrival = Arrival::new(client.address, 0);
    for (datagram, reason) in [
        (vec![9], DropReason::Malformed),
        (client.seal(b"no packet").unwrap(), DropReason::BadPacket),
        (client.seal(&forged).unwrap(), DropReason::SourceNotAllowed),
    ] {
        let out = &mut [0; 64];
        let result = server.with(|device, cx| device.receive(&datagram, &arrival, out, cx));
        assert_eq!((result, server.device.drops(reason)), (Err(reason), 1));
    }
}

#[test]
fn asking_for_a_handshake_shows_the_peer_a_new_address_at_once() {
    let mut network = Network::connected();
    network.nodes[CLIENT].address.set_port(7);
    network.change(CLIENT, |peer| peer.handshake = true);
    network.run(millis(11));
    assert!(
        network.sent(CLIENT, INITIATION).is_empty(),
        "within the rekey timeout"
    );
    let address = network.nodes[CLIENT].address;
    assert_eq!(network.nodes[SERVER].peer().endpoint, Some(address));
    network.run(seconds(5));
    assert_eq!(network.sent(CLIENT, INITIATION).len(), 1);
}

#[test]
fn indices_keep_their_prefix_and_running_out_of_them_does_not_hang() {
    let mut node = Node::new(0, 1);
    node.device.set_index_prefix(0xffab_cdef);
    for number in 0..300_u16 {
        let mut key = [9; 32];
        key[..2].copy_from_slice(&number.to_le_bytes());
        let key = PublicKey::from_bytes(key);
        node.change_peer(key, |peer| peer.endpoint = Some(([192, 0, 2, 9], 1).into()));
        node.with(|device, cx| device.initiate(&key, cx));
    }
    let sent = &node.out.datagrams;
    assert!((200..=256).contains(&sent.len()) && sent.len() == node.device.live_indices());
    assert!(
        sent.iter()
            .all(|(_, bytes)| bytes[5..8] == [0xef, 0xcd, 0xab])
    );
}
