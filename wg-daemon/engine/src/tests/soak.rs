//! A simulated day at a time.

use std::collections::HashSet;
use std::time::Duration;

use super::network::{Network, Path};
use super::{CLIENT, INITIATION, SERVER, TRANSPORT, millis, seconds};

const DAY: Duration = seconds(24 * 3600);

/// Two ends that both know where the other is, and both keep the path open.
fn symmetric(seed: u64) -> Network {
    let mut network = Network::new(seed);
    network.tell_endpoint(SERVER);
    for node in [CLIENT, SERVER] {
        network.change(node, |peer| peer.keepalive_seconds = Some(25));
    }
    network
}

fn assert_nothing_twice(network: &Network) {
    for node in [CLIENT, SERVER] {
        let mut nonces = HashSet::new();
        for datagram in network.sent(node, TRANSPORT) {
            let index_and_counter = datagram.bytes[4..16].to_vec();
            assert!(nonces.insert(index_and_counter), "a nonce was used twice");
        }
        let packets = &network.nodes[node].out.packets;
        assert_eq!(packets.iter().collect::<HashSet<_>>().len(), packets.len());
        assert!(network.nodes[node].device.live_indices() <= 4);
    }
}

#[test]
fn a_day_of_one_way_traffic_loses_nothing_and_rekeys_every_two_minutes() {
    let mut network = symmetric(1);
    let mut sent = Vec::new();
    while network.elapsed < DAY {
        sent.push(network.send(SERVER));
        network.run(seconds(3));
    }
    assert!(network.nodes[CLIENT].out.packets == sent);
    let initiations = [CLIENT, SERVER].map(|node| network.sent(node, INITIATION).len());
    let initiations = initiations[0] + initiations[1];
    assert!((650..=760).contains(&initiations), "{initiations}");
    assert_nothing_twice(&network);
}

#[test]
fn a_day_of_faults_repeats_nothing_and_always_recovers() {
    for seed in 1..=2 {
        let mut network = symmetric(seed);
        let mut random = fastrand::Rng::with_seed(seed);
        let clean = network.path;
        while network.elapsed < DAY {
            network.path = Path {
                delay: millis(random.u64(1..400)),
                jitter: millis(random.u64(0..3000)),
                loss: [0.0, 0.05, 0.5, 1.0][random.usize(..4)],
                duplication: random.f64() / 2.0,
            };
            for _ in 0..random.u32(1..150) {
                disturb(&mut network, &mut random);
                network.run(millis(random.u64(..8000)));
            }

            // The worst case is keys that only one end has: 15 s of silence, then a retry.
            network.path = clean;
            for _ in 0..25 {
                network.send(CLIENT);
                network.send(SERVER);
                network.run(seconds(1));
            }
            let recovered = network.carries(CLIENT) && network.carries(SERVER);
            assert!(recovered, "seed {seed}, at {:?}", network.elapsed);
        }
        assert_nothing_twice(&network);
    }
}

/// Traffic mostly, and now and then something worse.
fn disturb(network: &mut Network, random: &mut fastrand::Rng) {
    let number = random.usize(..2);
    let node = &mut network.nodes[number];
    match random.u32(..200) {
        0 => node.advance(seconds(random.u64(1..700))),
        1 => node.now.unix -= seconds(random.u64(1..100_000)),
        2 => node.now.unix += seconds(random.u64(1..100_000)),
        3 => {
            node.with(|device, cx| device.set_up(false, cx));
            node.with(|device, cx| device.set_up(true, cx));
        }
        4..50 => {
            network.send(CLIENT);
            network.send(SERVER);
        }
        _ => drop(network.send(number)),
    }
}
