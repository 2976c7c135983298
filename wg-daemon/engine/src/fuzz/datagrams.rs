//! Datagrams from anybody, and from a peer that holds the keys.

use blake2::digest::Mac;
use blake2::digest::consts::U16;
use blake2::{Blake2s256, Blake2sMac, Digest};
use wg_glue::{Header, PublicKey};

use super::{Choices, inner_address};
use crate::PrefixChange;
use crate::limits::UNDER_LOAD_DEPTH;
use crate::packet::merge::Merged;
use crate::packet::{ip, samples};
use crate::simulation::network::Network;
use crate::simulation::{CLIENT, SERVER, millis, seconds};

const MAX_STEPS: usize = 24;

/// Reads `input` as a series of things that happen to two devices.
pub fn datagrams(input: &[u8]) {
    let mut choices = Choices(input);
    let mut network = Network::new(1);
    for node in [CLIENT, SERVER] {
        let other = inner_address(1 - node, true).into();
        network.change(node, |peer| peer.allowed_ips.push(PrefixChange::Add(other)));
    }
    network.send(CLIENT);
    // From before the initiation to after the first transport message.
    network.run(millis(choices.below(40) as u64));
    for _ in 0..MAX_STEPS {
        if choices.0.is_empty() {
            break;
        }
        step(&mut network, &mut choices);
        assert!(network.nodes.iter().all(|n| n.device.live_indices() <= 4));
    }

    let works = |network: &mut Network| network.carries(CLIENT) && network.carries(SERVER);
    assert!((0..60).any(|_| works(&mut network)), "no recovery");
}

fn step(network: &mut Network, choices: &mut Choices) {
    let node = choices.below(2);
    match choices.below(8) {
        0 => forgery(network, node, choices.bytes()),
        1 | 2 => damaged_copy(network, choices),
        3 | 4 => authentic_batch(network, node, choices),
        5 => drop(network.send(node)),
        6 => network.run(millis(choices.word().into())),
        _ => match choices.below(4) {
            0 => network.nodes[node].advance(seconds(choices.byte().into())),
            1 => {
                network.nodes[node].with(|device, cx| device.set_up(false, cx));
                network.nodes[node].with(|device, cx| device.set_up(true, cx));
            }
            2 => drop(network.intercept(millis(choices.word().into()))),
            _ => flood(network),
        },
    }
}

/// Must change nothing, having been made without the keys.
fn forgery(network: &mut Network, node: usize, datagram: &[u8]) {
    // Comparisons can teach the fuzzer a true message, which is a replay instead.
    let is_true = |sent: &[u8]| sent.get(..32) == datagram.get(..32);
    if network.log.iter().any(|sent| is_true(&sent.bytes)) {
        return;
    }
    let node = &mut network.nodes[node];
    node.serve();
    let before = node.footprint();
    node.receive(([203, 0, 113, 1], 1).into(), datagram);
    node.serve();
    assert_eq!(node.footprint(), before);
}

/// Something that was sent earlier, changed or not, with a mac1 to match.
fn damaged_copy(network: &mut Network, choices: &mut Choices) {
    let Some(sent) = network.log.iter().rev().nth(choices.below(16)) else {
        return;
    };
    let (node, mut message) = (&mut network.nodes[1 - sent.sender], sent.bytes.clone());
    choices.damage(&mut message);
    if let Some(Header::Initiation | Header::Response { .. }) = Header::parse(&message) {
        set_mac1(&mut message, &node.key);
    }
    node.receive(sent.from, &message);
    node.serve();
}

/// Anybody who knows the receiver's public key can do this (whitepaper, section 5.4.4).
fn set_mac1(message: &mut [u8], receiver: &PublicKey) {
    let key = Blake2s256::new().chain_update("mac1----");
    let key = key.chain_update(receiver.as_bytes()).finalize();
    let (body, macs) = message.split_at_mut(message.len() - 32);
    let mac = Blake2sMac::<U16>::new_from_slice(&key).unwrap();
    macs[..16].copy_from_slice(&mac.chain_update(body).finalize().into_bytes());
}

/// Whatever a peer encrypts, the host gets only whole packets from that peer's addresses.
fn authentic_batch(network: &mut Network, sender: usize, choices: &mut Choices) {
    let v6 = choices.below(2) == 1;
    let (from, to) = (inner_address(sender, v6), inner_address(1 - sender, v6));
    let mut batch = Vec::new();
    for number in 0..=choices.below(4) as u32 {
        let mut plaintext = match choices.below(4) {
            0 => choices.bytes().to_vec(),
            _ => samples::tcp(from, to, number * 8, &[7; 8]),
        };
        choices.damage(&mut plaintext);
        batch.extend(network.nodes[sender].seal(&plaintext));
    }
    let batch: Vec<_> = batch.iter().map(Vec::as_slice).collect();
    let address = network.nodes[sender].address;
    let receiver = &mut network.nodes[1 - sender];
    receiver.out.packets.clear();
    receiver.receive_batch(address, choices.byte(), &batch);

    let packets = &receiver.out.packets;
    for (at, packet) in packets.iter().enumerate() {
        let header = ip::Header::parse(packet).unwrap();
        assert_eq!(header.total_len, packet.len());
        assert_eq!(header.source, inner_address(sender, !header.is_v4()));
        let merged = Merged::new(packets[at..].iter().map(Vec::as_slice));
        assert!(merged.is_none_or(|merged| at + merged.count <= packets.len()));
    }
}

/// Puts the server under load, with initiations that are refused early.
fn flood(network: &mut Network) {
    let server = &mut network.nodes[SERVER];
    let mut initiation = [0; wg_glue::INITIATION_LEN];
    initiation[0] = 1;
    set_mac1(&mut initiation, &server.key);
    for _ in 0..=UNDER_LOAD_DEPTH {
        server.receive(([203, 0, 113, 1], 1).into(), &initiation);
    }
}
