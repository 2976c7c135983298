//! Interoperation with boringtun's protocol engine, in memory and in both roles.
//!
//! These tests also stand in for the theorems where those are silent: the mutation test of the
//! model, in `owlc/tests/wireguard`, requires that they fail for each fault that the proof allows.

mod common;

use std::net::IpAddr;
use std::sync::Arc;

use boringtun::noise::rate_limiter::RateLimiter;
use boringtun::noise::{Tunn, TunnResult};
use boringtun::x25519;
use common::*;
use wg_glue::{COOKIE_REPLY_LEN, CookieSecret, Header, PublicKey, Reject, Remote, Session};

const PRESHARED_KEYS: [Option<[u8; 32]>; 2] = [None, Some([0x5a; 32])];

/// An IPv4 header and twelve bytes of payload.
const PACKET: &[u8; 32] = b"\x45\0\0\x20\0\0\0\0\x40\xfd\0\0\x0a\0\0\x01\x0a\0\0\x02hello, world";

/// Bob, played by boringtun.
struct Other(Tunn);

impl Other {
    fn new(psk: Option<[u8; 32]>, under_load: bool) -> Self {
        let secret = x25519::StaticSecret::from([BOB; 32]);
        let limiter = under_load.then(|| Arc::new(RateLimiter::new(&(&secret).into(), 0)));
        let alice = x25519::PublicKey::from(*public_key(ALICE).as_bytes());
        Self(Tunn::new(secret, alice, psk, None, 7, limiter))
    }

    fn initiate(&mut self) -> Vec<u8> {
        written(self.0.format_handshake_initiation(&mut [0; 256], true))
    }

    fn send(&mut self, packet: &[u8]) -> Vec<u8> {
        written(self.0.encapsulate(packet, &mut [0; 256]))
    }

    fn receive(&mut self, datagram: &[u8]) -> Vec<u8> {
        let source = IpAddr::from([192, 0, 2, 1]);
        written(self.0.decapsulate(Some(source), datagram, &mut [0; 256]))
    }

    fn exchange_packets(&mut self, session: &Session) {
        for _ in 0..3 {
            assert_eq!(self.receive(&seal(session, PACKET)), PACKET);
            assert_eq!(open(session, &self.send(PACKET)).unwrap(), PACKET);
        }
    }
}

fn written(result: TunnResult<'_>) -> Vec<u8> {
    match result {
        TunnResult::WriteToNetwork(bytes) | TunnResult::WriteToTunnelV4(bytes, _) => bytes.to_vec(),
        TunnResult::Done => Vec::new(),
        other => panic!("boringtun answered {other:?}"),
    }
}

#[test]
fn we_initiate() {
    for psk in PRESHARED_KEYS {
        let (mut alice, mut bob) = (Host::new(ALICE, BOB, psk), Other::new(psk, false));
        let (sent, _, initiation) = alice.initiate();
        let session = alice.finish(sent, &bob.receive(&initiation));
        bob.exchange_packets(&session);
    }
}

#[test]
fn we_respond() {
    for psk in PRESHARED_KEYS {
        let (mut alice, mut bob) = (Host::new(ALICE, BOB, psk), Other::new(psk, false));
        let (unconfirmed, _, response) = alice.respond(&bob.initiate());
        let keepalive = bob.receive(&response);
        let (session, opened) = stateless(unconfirmed.confirm(&keepalive, &mut [])).unwrap();
        assert!(opened.is_empty());
        bob.exchange_packets(&session);
    }
}

#[test]
fn we_use_its_cookie_in_an_initiation() {
    let (mut alice, mut bob) = (Host::new(ALICE, BOB, None), Other::new(None, true));
    let (_, mac, initiation) = alice.initiate();
    let reply = bob.receive(&initiation);
    alice.cookie = Some(mac.open_cookie_reply(&alice.remote, &reply).unwrap());

    let (sent, _, initiation) = alice.initiate();
    let session = alice.finish(sent, &bob.receive(&initiation));
    bob.exchange_packets(&session);
}

#[test]
fn we_use_its_cookie_in_a_response() {
    let (mut alice, mut bob) = (Host::new(ALICE, BOB, None), Other::new(None, true));
    let initiation = bob.initiate();
    let (_, mac, response) = alice.respond(&initiation);
    let reply = bob.receive(&response);
    alice.cookie = Some(mac.open_cookie_reply(&alice.remote, &reply).unwrap());

    let keepalive = bob.receive(&alice.respond(&initiation).2);
    assert_eq!(
        Header::parse(&keepalive),
        Some(Header::Transport {
            receiver: alice.index
        })
    );
}

/// Answers `first` with a cookie, which boringtun must put in the message that `again` has it make.
fn demand_cookie(
    alice: &mut Host,
    bob: &mut Other,
    first: &[u8],
    again: fn(&mut Host, &mut Other) -> Vec<u8>,
) {
    let (secret, source) = (CookieSecret::generate(&mut alice.rng), b"address and port");
    let mut reply = [0; COOKIE_REPLY_LEN];
    let mut answer = |message: &[u8]| {
        (alice.identity).cookie_reply(&secret, message, source, &mut alice.rng, &mut reply)
    };
    assert_eq!(answer(&flipped(first, 20)), Err(Reject::BadMac1));
    assert_eq!(answer(&first[1..]), Err(Reject::Malformed));
    assert_eq!(answer(first), Ok(()));
    assert!(bob.receive(&reply).is_empty());

    let second = again(alice, bob);
    let check = |message: &[u8]| alice.identity.check_mac2(&secret, message, source);
    assert_eq!(check(first), Err(Reject::BadMac2));
    assert_eq!(check(&second[1..]), Err(Reject::Malformed));
    assert_eq!(check(&second), Ok(()));
}

#[test]
fn it_uses_our_cookie_in_either_message() {
    let initiation = |_: &mut Host, bob: &mut Other| bob.initiate();
    let response = |alice: &mut Host, bob: &mut Other| bob.receive(&alice.initiate().2);
    for message in [initiation, response] {
        let (mut alice, mut bob) = (Host::new(ALICE, BOB, None), Other::new(None, false));
        let first = message(&mut alice, &mut bob);
        demand_cookie(&mut alice, &mut bob, &first, message);
    }
}

/// Copies of a handshake message to Alice that are cut short, have a wrong mac1, have a wrong
/// tag, and have an ephemeral of small order at `ephemeral`.
fn damaged(message: &[u8], ephemeral: usize, bad_tag: Reject) -> Vec<(Vec<u8>, Reject)> {
    let mac1 = message.len() - 32;
    let mut weak = message.to_vec();
    weak[ephemeral..][..32].fill(0);
    vec![
        (message[..mac1].to_vec(), Reject::Malformed),
        (flipped(message, mac1), Reject::BadMac1),
        (
            with_valid_mac1(flipped(message, ephemeral + 32), ALICE),
            bad_tag,
        ),
        (with_valid_mac1(flipped(message, mac1 - 1), ALICE), bad_tag),
        (with_valid_mac1(weak, ALICE), Reject::WeakKey),
    ]
}

fn damaged_transport(message: &[u8]) -> [(Vec<u8>, Reject); 3] {
    [
        (flipped(message, 0), Reject::Malformed),
        (flipped(message, 8), Reject::BadTag),
        (flipped(message, 16), Reject::BadTag),
    ]
}

#[test]
fn as_responder_we_refuse_its_damaged_messages() {
    let (mut alice, mut bob) = (Host::new(ALICE, BOB, None), Other::new(None, false));
    let initiation = bob.initiate();
    assert_eq!(Header::parse(&initiation), Some(Header::Initiation));
    for (message, reason) in damaged(&initiation, 8, Reject::BadInitiation) {
        assert_eq!(alice.receive_initiation(&message).err(), Some(reason));
        let is_early = matches!(reason, Reject::Malformed | Reject::BadMac1);
        assert_eq!(
            alice.identity.check_mac1(&message).err(),
            is_early.then_some(reason)
        );
    }

    let (mut unconfirmed, _, response) = alice.respond(&initiation);
    // Neither side has a cookie, so both leave mac2 blank.
    assert_eq!(response.last_chunk::<16>(), initiation.last_chunk());
    assert_eq!(
        alice.initiate().2.last_chunk::<16>(),
        initiation.last_chunk()
    );
    for (message, expected) in damaged_transport(&bob.receive(&response)) {
        let reason;
        (unconfirmed, reason) = unconfirmed.confirm(&message, &mut []).err().unwrap();
        assert_eq!(reason, expected);
    }
}

#[test]
fn as_initiator_we_refuse_its_damaged_messages() {
    let (mut alice, mut bob) = (Host::new(ALICE, BOB, None), Other::new(None, false));
    let (mut sent, _, initiation) = alice.initiate();
    let (response, receiver) = (bob.receive(&initiation), alice.index);
    assert_eq!(
        Header::parse(&response),
        Some(Header::Response { receiver })
    );
    for (message, expected) in damaged(&response, 12, Reject::BadResponse) {
        let reason;
        let result = sent.receive_response(&alice.identity, &alice.remote, &message);
        (sent, reason) = result.err().unwrap();
        assert_eq!(reason, expected);
    }

    let session = alice.finish(sent, &response);
    bob.exchange_packets(&session);
    let transport = bob.send(PACKET);
    assert_eq!(
        Header::parse(&transport),
        Some(Header::Transport { receiver })
    );
    for (message, reason) in damaged_transport(&transport) {
        assert_eq!(open(&session, &message), Err(reason));
    }
}

#[test]
fn we_refuse_its_damaged_cookie_reply() {
    let (mut alice, mut bob) = (Host::new(ALICE, BOB, None), Other::new(None, true));
    let (_, mac, initiation) = alice.initiate();
    let (reply, receiver) = (bob.receive(&initiation), alice.index);
    assert_eq!(
        Header::parse(&reply),
        Some(Header::CookieReply { receiver })
    );
    let refusal = |message: &[u8]| mac.open_cookie_reply(&alice.remote, message).err();
    assert_eq!(refusal(&reply[1..]), Some(Reject::Malformed));
    assert_eq!(refusal(&flipped(&reply, 40)), Some(Reject::BadCookieReply));
}

#[test]
fn we_refuse_a_peer_of_small_order() {
    let alice = Host::new(ALICE, BOB, None);
    let remote = Remote::new(&alice.identity, PublicKey::from_bytes([0; 32]), None);
    assert_eq!(remote.err(), Some(Reject::WeakKey));
}
