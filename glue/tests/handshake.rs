//! Handshakes that succeed, and every way in which one is refused.

mod common;

use common::*;
use proptest::prelude::*;
use wg_glue::{CookieSecret, Header, PublicKey, Reject, Remote};

/// The u-coordinates 0, 1, the two of order 8, p - 1, p and p + 1, each also with the
/// top bit that X25519 ignores.
fn small_order_points() -> Vec<[u8; 32]> {
    let points = [
        (0, 0),
        (0x01 << 120, 0),
        (
            0xe0eb7a7c3b41b8ae1656e3faf19fc46a,
            0xda098deb9c32b1fd866205165f49b800,
        ),
        (
            0x5f9c95bca3508c24b1d0b1559c83ef5b,
            0x04445cc4581c8e86d8224eddd09f1157,
        ),
        (0xecffffffffffffffffffffffffffffff, u128::MAX - 0x80),
        (0xedffffffffffffffffffffffffffffff, u128::MAX - 0x80),
        (0xeeffffffffffffffffffffffffffffff, u128::MAX - 0x80),
    ];
    let bytes = |first: u128, second: u128| {
        let halves = [first.to_be_bytes(), second.to_be_bytes()];
        halves.concat().try_into().unwrap()
    };
    points
        .into_iter()
        .flat_map(|(first, second)| [bytes(first, second), bytes(first, second | 0x80)])
        .collect()
}

#[test]
fn either_host_can_initiate_with_or_without_a_preshared_key() {
    for psk in [None, Some([5; 32])] {
        let (mut initiator, mut responder) = pair(psk);
        for _ in 0..2 {
            let (ours, unconfirmed) = handshake(&mut initiator, &mut responder);
            let mut packet = [0; 4];
            let first = seal(&ours, b"ping");
            let (theirs, opened) = stateless(unconfirmed.confirm(&first, &mut packet)).unwrap();
            assert_eq!((&packet, opened.len(), opened.counter()), (b"ping", 4, 0));
            assert_eq!(open(&ours, &seal(&theirs, b"pong")).unwrap(), b"pong");
            std::mem::swap(&mut initiator, &mut responder);
        }
    }
}

#[test]
fn an_initiation_yields_its_sender_and_timestamp() {
    let (mut alice, bob) = pair(None);
    let received = bob.receive_initiation(&alice.initiate().2).unwrap();
    assert_eq!(received.peer(), alice.identity.public_key());
    assert_eq!(received.timestamp(), timestamp());
}

#[test]
fn each_message_is_addressed_to_the_index_that_its_receiver_chose() {
    let (mut alice, mut bob) = pair(None);
    let (sent, _, initiation) = alice.initiate();
    assert_eq!(Header::parse(&initiation), Some(Header::Initiation));
    let (unconfirmed, _, response) = bob.respond(&initiation);
    let receiver = alice.index;
    assert_eq!(
        Header::parse(&response),
        Some(Header::Response { receiver })
    );

    let first = seal(&alice.finish(sent, &response), &[]);
    assert_eq!(
        Header::parse(&first),
        Some(Header::Transport {
            receiver: bob.index
        })
    );
    let (session, _) = stateless(unconfirmed.confirm(&first, &mut [])).unwrap();
    assert_eq!(
        Header::parse(&seal(&session, &[])),
        Some(Header::Transport { receiver })
    );
}

#[test]
fn a_header_needs_the_exact_type_and_length() {
    for kind in [0, 1, 2, 3, 4, 5, 0x0101, 0x0100_0004u32] {
        for length in 0..200 {
            let mut datagram = kind.to_le_bytes().to_vec();
            datagram.resize(length, 0);
            let valid = matches!((kind, length), (1, 148) | (2, 92) | (3, 64) | (4, 32..));
            assert_eq!(
                Header::parse(&datagram).is_some(),
                valid,
                "{kind}, {length} bytes"
            );
        }
    }
}

#[test]
fn every_handshake_has_new_ephemeral_keys() {
    let (mut alice, mut bob) = pair(None);
    let (first, second) = (alice.initiate().2, alice.initiate().2);
    assert_ne!(first[8..40], second[8..40]);
    assert_ne!(bob.respond(&first).2[12..44], bob.respond(&first).2[12..44]);
}

#[test]
fn a_changed_initiation_fails_mac1_or_else_decryption() {
    let (mut alice, bob) = pair(None);
    let initiation = alice.initiate().2;
    let reason = |message: &[u8]| bob.receive_initiation(message).err();
    for position in 0..initiation.len() {
        let changed = flipped(&initiation, position);
        let expected = match position {
            0..4 => Some(Reject::Malformed),
            4..132 => Some(Reject::BadMac1),
            _ => None,
        };
        assert_eq!(reason(&changed), expected, "byte {position}");
        assert_eq!(bob.identity.check_mac1(&changed).err(), expected);
        if (8..116).contains(&position) {
            let forged = with_valid_mac1(changed, BOB);
            assert_eq!(
                reason(&forged),
                Some(Reject::BadInitiation),
                "byte {position}"
            );
        }
    }
    assert_eq!(reason(&initiation[..147]), Some(Reject::Malformed));
    assert_eq!(
        reason(&[&initiation[..], &[0]].concat()),
        Some(Reject::Malformed)
    );
}

#[test]
fn a_stranger_is_named_and_cannot_pass_for_a_peer() {
    let (_, bob) = pair(None);
    let initiation = Host::new(STRANGER, BOB, None).initiate().2;
    let unknown = Some(Reject::UnknownPeer(public_key(STRANGER)));
    assert_eq!(bob.receive_initiation(&initiation).err(), unknown);
    let careless = |_: &PublicKey| Some(bob.remote.clone());
    assert_eq!(
        bob.identity.receive_initiation(&initiation, careless).err(),
        unknown
    );
}

#[test]
fn forged_responses_do_not_cost_the_handshake() {
    let (mut alice, mut bob) = pair(None);
    let (mut state, _, initiation) = alice.initiate();
    let response = bob.respond(&initiation).2;

    let mut forgeries = vec![(response[..91].to_vec(), Reject::Malformed)];
    forgeries.extend((4..76).map(|at| (flipped(&response, at), Reject::BadMac1)));
    forgeries.extend((12..60).map(|at| {
        (
            with_valid_mac1(flipped(&response, at), ALICE),
            Reject::BadResponse,
        )
    }));
    forgeries.push((
        bob.respond(&alice.initiate().2).2.to_vec(),
        Reject::BadResponse,
    ));
    for point in small_order_points() {
        let weak = [&response[..12], &point, &response[44..]].concat();
        forgeries.push((with_valid_mac1(weak, ALICE), Reject::WeakKey));
    }

    for (forgery, expected) in forgeries {
        let result = state.receive_response(&alice.identity, &alice.remote, &forgery);
        let (returned, reason) = result.err().unwrap();
        assert_eq!(reason, expected);
        state = returned;
    }
    assert_eq!(alice.finish(state, &response).sent(), 0);
}

#[test]
fn preshared_keys_must_agree_and_zeros_mean_none() {
    for (ours, theirs, expected) in [
        (Some([1; 32]), Some([2; 32]), Some(Reject::BadResponse)),
        (Some([1; 32]), None, Some(Reject::BadResponse)),
        (None, Some([1; 32]), Some(Reject::BadResponse)),
        (Some([0; 32]), None, None),
    ] {
        let mut alice = Host::new(ALICE, BOB, ours);
        let (sent, _, initiation) = alice.initiate();
        let response = Host::new(BOB, ALICE, theirs).respond(&initiation).2;
        let result = sent.receive_response(&alice.identity, &alice.remote, &response);
        assert_eq!(stateless(result).err(), expected);
    }
}

#[test]
fn a_point_of_small_order_is_neither_a_peer_nor_an_ephemeral() {
    let (mut alice, bob) = pair(None);
    let initiation = alice.initiate().2;
    for point in small_order_points() {
        let remote = Remote::new(&bob.identity, PublicKey::from_bytes(point), None);
        assert_eq!(remote.err(), Some(Reject::WeakKey));

        let weak = [&initiation[..8], &point, &initiation[40..]].concat();
        assert_eq!(bob.receive_initiation(&weak).err(), Some(Reject::BadMac1));
        let weak = with_valid_mac1(weak, BOB);
        assert_eq!(bob.receive_initiation(&weak).err(), Some(Reject::WeakKey));
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn noise_is_refused_everywhere(
        kind in 0..6u32,
        length in prop_oneof![Just(148), Just(92), Just(64), 0..200usize],
        noise in prop::collection::vec(any::<u8>(), 200),
    ) {
        let datagram = &[&kind.to_le_bytes()[..], &noise].concat()[..length];
        let (mut alice, mut bob) = pair(None);
        let (sent, mac, _) = alice.initiate();
        let (session, unconfirmed) = handshake(&mut alice, &mut bob);
        let secret = CookieSecret::generate(&mut bob.rng);

        prop_assert!(bob.identity.check_mac1(datagram).is_err());
        prop_assert!(bob.identity.check_mac2(&secret, datagram, b"source").is_err());
        prop_assert!(bob.receive_initiation(datagram).is_err());
        prop_assert!(mac.open_cookie_reply(&alice.remote, datagram).is_err());
        prop_assert!(sent.receive_response(&alice.identity, &alice.remote, datagram).is_err());
        prop_assert!(unconfirmed.confirm(datagram, &mut [0; 200]).is_err());
        prop_assert!(open(&session, datagram).is_err());
    }
}
