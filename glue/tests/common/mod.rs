//! Two hosts that know each other, with repeatable randomness.

#![allow(dead_code, reason = "each test binary uses a part")]

use std::sync::Arc;
use std::time::Duration;

use blake2::digest::consts::U16;
use blake2::digest::{Digest, Mac};
use blake2::{Blake2s256, Blake2sMac};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use wg_glue::{
    Cookie, Entropy, INITIATION_LEN, Identity, InitiationReceived, InitiationSent, PresharedKey,
    PrivateKey, PublicKey, RESPONSE_LEN, Reject, Remote, SentMac, Session, TRANSPORT_OVERHEAD,
    Timestamp, Unconfirmed,
};

pub const ALICE: u8 = 0x11;
pub const BOB: u8 = 0x22;
pub const STRANGER: u8 = 0x33;

pub struct Seeded(TestRng);

impl Seeded {
    pub fn new(seed: u8) -> Self {
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]))
    }
}

impl Entropy for Seeded {
    fn fill(&mut self, bytes: &mut [u8]) {
        self.0.fill_bytes(bytes);
    }
}

pub fn public_key(name: u8) -> PublicKey {
    PrivateKey::from_bytes(&[name; 32]).public_key()
}

pub fn timestamp() -> Timestamp {
    Timestamp::from_unix(Duration::from_secs(1_700_000_000))
}

/// A host with one peer. Its private key is its name, repeated.
pub struct Host {
    pub identity: Identity,
    pub remote: Arc<Remote>,
    pub peer: PublicKey,
    pub index: u32,
    pub cookie: Option<Cookie>,
    pub rng: Seeded,
    next_timestamp: Timestamp,
}

impl Host {
    pub fn new(name: u8, peer: u8, psk: Option<[u8; 32]>) -> Self {
        let identity = Identity::new(&PrivateKey::from_bytes(&[name; 32]));
        let peer = public_key(peer);
        let psk = psk.as_ref().map(PresharedKey::from_bytes);
        let remote = Remote::new(&identity, peer, psk.as_ref()).unwrap();
        Self {
            identity,
            remote: Arc::new(remote),
            peer,
            index: 0x0102_0300 + u32::from(name),
            cookie: None,
            rng: Seeded::new(name),
            next_timestamp: timestamp(),
        }
    }

    pub fn initiate(&mut self) -> (InitiationSent, SentMac, [u8; INITIATION_LEN]) {
        let mut message = [0; INITIATION_LEN];
        let cookie = self.cookie.as_ref();
        let (state, mac) = self
            .identity
            .initiate(
                &self.remote,
                self.index,
                self.next_timestamp,
                cookie,
                &mut self.rng,
                &mut message,
            )
            .unwrap();
        self.next_timestamp = self.next_timestamp.successor();
        (state, mac, message)
    }

    pub fn receive_initiation(&self, datagram: &[u8]) -> Result<InitiationReceived, Reject> {
        let lookup = |key: &PublicKey| (*key == self.peer).then(|| self.remote.clone());
        self.identity.receive_initiation(datagram, lookup)
    }

    pub fn respond(&mut self, initiation: &[u8]) -> (Unconfirmed, SentMac, [u8; RESPONSE_LEN]) {
        let mut message = [0; RESPONSE_LEN];
        let cookie = self.cookie.as_ref();
        let (state, mac) = self
            .receive_initiation(initiation)
            .unwrap()
            .respond(self.index, cookie, &mut self.rng, &mut message)
            .unwrap();
        (state, mac, message)
    }

    pub fn finish(&self, state: InitiationSent, response: &[u8]) -> Session {
        stateless(state.receive_response(&self.identity, &self.remote, response)).unwrap()
    }
}

/// Alice and Bob.
pub fn pair(psk: Option<[u8; 32]>) -> (Host, Host) {
    (Host::new(ALICE, BOB, psk), Host::new(BOB, ALICE, psk))
}

pub fn handshake(initiator: &mut Host, responder: &mut Host) -> (Session, Unconfirmed) {
    let (sent, _, initiation) = initiator.initiate();
    let (unconfirmed, _, response) = responder.respond(&initiation);
    (initiator.finish(sent, &response), unconfirmed)
}

/// The initiator's and the responder's session, after one keepalive.
pub fn sessions() -> (Session, Session) {
    let (mut alice, mut bob) = pair(None);
    let (initiator, unconfirmed) = handshake(&mut alice, &mut bob);
    let (responder, _) = stateless(unconfirmed.confirm(&seal(&initiator, &[]), &mut [])).unwrap();
    (initiator, responder)
}

/// Drops the state that a failure hands back.
pub fn stateless<T, State>(result: Result<T, (State, Reject)>) -> Result<T, Reject> {
    result.map_err(|(_, reason)| reason)
}

pub fn seal(session: &Session, plaintext: &[u8]) -> Vec<u8> {
    let mut message = vec![0; plaintext.len() + TRANSPORT_OVERHEAD];
    let ticket = session.reserve(1).unwrap().next().unwrap();
    assert_eq!(ticket.seal(plaintext, &mut message), Ok(message.len()));
    message
}

pub fn open(session: &Session, message: &[u8]) -> Result<Vec<u8>, Reject> {
    let mut plaintext = vec![0; message.len()];
    let opened = session.open(message, &mut plaintext)?;
    plaintext.truncate(opened.len());
    Ok(plaintext)
}

pub fn flipped(message: &[u8], position: usize) -> Vec<u8> {
    let mut changed = message.to_vec();
    changed[position] ^= 0x10;
    changed
}

/// Recomputes mac1 after a change, as anyone who knows the receiver's public key can.
pub fn with_valid_mac1(mut message: Vec<u8>, receiver: u8) -> Vec<u8> {
    let key = Blake2s256::new_with_prefix("mac1----")
        .chain_update(public_key(receiver).as_bytes())
        .finalize();
    let body = message.len() - 32;
    let mac = Blake2sMac::<U16>::new_from_slice(&key).unwrap();
    let tag = mac.chain_update(&message[..body]).finalize().into_bytes();
    message[body..body + 16].copy_from_slice(&tag);
    message
}
