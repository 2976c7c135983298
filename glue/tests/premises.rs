//! What the model's theorems require of a caller, this crate enforces.

mod common;

use std::sync::Arc;

use common::*;
use curve25519_dalek::constants::EIGHT_TORSION;
use curve25519_dalek::{MontgomeryPoint, Scalar};
use wg_glue::{INITIATION_LEN, Identity, PresharedKey, PrivateKey, PublicKey, Reject, Remote};

fn identity(name: u8) -> Identity {
    Identity::new(&PrivateKey::from_bytes(&[name; 32]))
}

fn refusal(identity: &Identity, key: [u8; 32]) -> Option<Reject> {
    Remote::new(identity, PublicKey::from_bytes(key), None).err()
}

fn with_top_bit(mut key: [u8; 32]) -> [u8; 32] {
    key[31] |= 0x80;
    key
}

/// The key plus each point of small order, with and without the top bit.
fn encodings(key: PublicKey) -> Vec<[u8; 32]> {
    let point = MontgomeryPoint(*key.as_bytes()).to_edwards(0).unwrap();
    let shifted = EIGHT_TORSION.map(|small| (point + small).to_montgomery().0);
    let mut all = [shifted, shifted.map(with_top_bit)].concat();
    all.sort();
    all.dedup();
    assert_eq!(all.len(), 16);
    all
}

#[test]
fn no_encoding_of_our_own_key_is_a_peer() {
    let (alice, bob) = (identity(ALICE), identity(BOB));
    for key in encodings(alice.public_key()) {
        assert_eq!(refusal(&alice, key), Some(Reject::WeakKey));
        assert_eq!(refusal(&bob, key), None);
    }
}

/// Only a key below 19 can also be written with the prime added. The base point, 9, is one.
#[test]
fn nor_is_our_own_key_when_it_is_not_reduced() {
    // Five times the group's order less one, which clamping leaves as it is.
    let order_less_one = (-Scalar::ONE).to_bytes();
    let (mut private, mut carry) = ([0; 32], 4);
    for (byte, digit) in private.iter_mut().zip(order_less_one) {
        [*byte, carry] = (5 * u16::from(digit) + u16::from(carry)).to_le_bytes();
    }
    let identity = Identity::new(&PrivateKey::from_bytes(&private));
    let mut nine = [0; 32];
    nine[0] = 9;
    assert_eq!(identity.public_key().as_bytes(), &nine);

    let mut unreduced = [0xff; 32];
    (unreduced[0], unreduced[31]) = (0xed + 9, 0x7f);
    for key in [unreduced, with_top_bit(unreduced)] {
        assert_eq!(refusal(&identity, key), Some(Reject::WeakKey));
    }
}

#[test]
fn a_peer_of_another_identity_is_unknown() {
    let (alice, mut bob) = pair(None);
    let strangers_bob = Host::new(STRANGER, BOB, None).remote;
    let unknown = Some(Reject::UnknownPeer(public_key(BOB)));

    let (rng, out) = (&mut Seeded::new(0), &mut [0; INITIATION_LEN]);
    let sent = (alice.identity).initiate(&strangers_bob, 1, timestamp(), None, rng, out);
    assert_eq!(sent.err(), unknown);

    let lookup = |_: &PublicKey| Some(Arc::clone(&strangers_bob));
    let received = alice.identity.receive_initiation(&bob.initiate().2, lookup);
    assert_eq!(received.err(), unknown);
    assert!(alice.receive_initiation(&bob.initiate().2).is_ok());
}

#[test]
fn a_handshake_ends_between_the_keys_that_began_it() {
    let (mut alice, mut bob) = pair(None);
    let (mut sent, _, initiation) = alice.initiate();
    let response = bob.respond(&initiation).2;

    let (stranger, to_stranger) = (
        Host::new(STRANGER, BOB, None),
        Host::new(ALICE, STRANGER, None),
    );
    for (identity, other) in [
        (&alice.identity, &to_stranger),
        (&alice.identity, &stranger),
        (&stranger.identity, &stranger),
    ] {
        let reason;
        (sent, reason) = sent
            .receive_response(identity, &other.remote, &response)
            .err()
            .unwrap();
        assert_eq!(reason, Reject::UnknownPeer(other.peer));
    }
    alice.finish(sent, &response);
}

#[test]
fn the_preshared_key_may_change_during_a_handshake() {
    let (mut alice, mut bob) = (
        Host::new(ALICE, BOB, None),
        Host::new(BOB, ALICE, Some([7; 32])),
    );
    let (sent, _, initiation) = alice.initiate();
    let psk = PresharedKey::from_bytes(&[7; 32]);
    alice.remote = Arc::new(Remote::new(&alice.identity, alice.peer, Some(&psk)).unwrap());
    alice.finish(sent, &bob.respond(&initiation).2);
}
