//! Every implementation against ours, as initiator and as responder.

use std::thread;

use netns_tests::Implementation::*;
use netns_tests::{Capture, Family, Key, Launch, Tunnel, exchange_datagrams, wire};

/// Runs once over IPv4 without a preshared key, and once over IPv6 with one.
pub fn interoperate(initiator: impl Into<Launch>, responder: impl Into<Launch>) {
    let (initiator, responder) = (initiator.into(), responder.into());
    let plain = Tunnel::builder(initiator.clone(), responder.clone());
    let keyed = Tunnel::builder(initiator, responder)
        .outer(Family::V6)
        .preshared_key(Key::random());
    for (builder, outer) in [(plain, Family::V4), (keyed, Family::V6)] {
        let tunnel = builder.configure();
        let Tunnel { client, server } = &tunnel;
        let capture = Capture::start(&server.namespace, &server.link.name);
        client.reach(server);

        let seen = capture.datagrams();
        let sender_of = |kind| seen.iter().find(|d| d.payload[0] == kind).map(|d| d.source);
        assert_eq!(sender_of(wire::INITIATION), Some(client.endpoint(outer)));
        assert_eq!(sender_of(wire::RESPONSE), Some(server.endpoint(outer)));
        drop(capture);

        for inner in Family::BOTH {
            let sizes = [0, 1, 15, 16, 17, 1000, 1372, 4000];
            exchange_datagrams(
                &client.namespace,
                &server.namespace,
                server.inner(inner),
                sizes,
            );
        }
        tunnel.transfer_every_way(1 << 20);
    }
}

/// The control: if this fails, the fault is the rig's.
#[test]
fn wireguard_go_calls_wireguard_go() {
    interoperate(Go, Go);
}

#[test]
fn ours_calls_ours() {
    interoperate(Ours, Ours);
}

#[test]
fn ours_calls_wireguard_go() {
    interoperate(Ours, Go);
}

#[test]
fn wireguard_go_calls_ours() {
    interoperate(Go, Ours);
}

#[test]
fn ours_calls_boringtun() {
    interoperate(Ours, Boringtun);
}

#[test]
fn boringtun_calls_ours() {
    interoperate(Boringtun, Ours);
}

#[test]
fn ours_calls_gotatun() {
    interoperate(Ours, Gotatun);
}

#[test]
fn gotatun_calls_ours() {
    interoperate(Gotatun, Ours);
}

#[test]
fn large_transfers_in_both_directions_at_once_keep_their_hash() {
    for peer in [Ours, Go] {
        let Tunnel { client, server } = &Tunnel::new(Ours, peer);
        thread::scope(|scope| {
            scope.spawn(|| client.transfer(server, Family::V4, 64 << 20));
            server.transfer(client, Family::V6, 64 << 20);
        });
        let counted = client.peer(server.keys.public);
        assert!(
            counted.sent > 64 << 20 && counted.received > 64 << 20,
            "{counted:?}"
        );
        assert_eq!(client.drops("bad_tag"), 0);
    }
}

#[test]
fn messages_are_padded_to_sixteen_bytes_but_not_past_the_mtu() {
    const HEADERS: usize = 20 + 8;
    let Tunnel { client, server } = Tunnel::new(Ours, Go);
    let capture = Capture::start(&server.namespace, &server.link.name);
    let lengths: Vec<usize> = (HEADERS..=70).chain(1390..=1420).collect();
    let payloads = lengths.iter().map(|length| length - HEADERS);
    exchange_datagrams(
        &client.namespace,
        &server.namespace,
        server.inner(Family::V4),
        payloads,
    );

    let on_the_wire: Vec<usize> = capture
        .datagrams()
        .iter()
        .filter(|d| d.source == client.endpoint(Family::V4) && d.payload[0] == wire::TRANSPORT)
        .map(|datagram| datagram.payload.len())
        .collect();
    let padded = lengths
        .iter()
        .map(|length| 32 + length.next_multiple_of(16).min(1420));
    assert_eq!(on_the_wire, padded.collect::<Vec<_>>());
}
