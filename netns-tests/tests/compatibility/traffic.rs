//! The whole range of traffic, over each kind of path.

use std::net::IpAddr;
use std::thread;

use netns_tests::Family::{self, V4};
use netns_tests::Implementation::{Go, Ours};
use netns_tests::{
    Daemon, Key, Launch, Namespace, Tunnel, exchange_datagrams, transfer, wait_until, while_paused,
};

use crate::common::{flood_ping, ip};

/// Ping, UDP up to `mtu` and beyond, and TCP in parallel streams.
fn exercise(from: &Namespace, to: &Namespace, target: IpAddr, mtu: usize) {
    flood_ping(from, target, 10);
    exchange_datagrams(from, to, target, [0, 1, mtu - 48, mtu - 28, mtu + 1]);
    for streams in [1, 4, 5, 50] {
        thread::scope(|scope| {
            for _ in 0..streams {
                scope.spawn(|| transfer(from, to, target, (1 << 19) / streams));
            }
        });
    }
}

fn exercise_both_ways(outer: Family, mtu: usize) {
    let tunnel = Tunnel::builder(Launch::ours().env("WG_THREADS", "2"), Go).outer(outer);
    let Tunnel { client, server } = tunnel.preshared_key(Key::random()).connect();
    for end in [&client, &server] {
        end.namespace.run(&format!(
            "ip link set veth0 mtu {}; ip link set {} mtu {mtu}",
            mtu + 80,
            end.name
        ));
    }
    for family in Family::BOTH {
        exercise(
            &client.namespace,
            &server.namespace,
            server.inner(family),
            mtu,
        );
        exercise(
            &server.namespace,
            &client.namespace,
            client.inner(family),
            mtu,
        );
    }
}

#[test]
fn everything_crosses_over_ipv4() {
    exercise_both_ways(V4, 1420);
}

#[test]
fn everything_crosses_over_ipv6() {
    exercise_both_ways(Family::V6, 1420);
}

#[test]
fn everything_crosses_with_a_huge_mtu() {
    for outer in Family::BOTH {
        exercise_both_ways(outer, 34_736);
    }
}

#[test]
fn everything_crosses_a_tunnel_inside_a_tunnel() {
    let Tunnel { client, server } = Tunnel::new(Ours, Ours);
    let [near, far] = [&client, &server].map(|end| Daemon::start(&end.namespace, Ours));
    for (inner, host, other) in [(&near, 1, &far), (&far, 2, &near)] {
        inner.up(
            7000,
            &[&format!("10.1.0.{host}/24"), &format!("fd01::{host}/64")],
        );
        inner.set(&format!(
            "peer {} allowed-ips 10.1.0.0/24,fd01::/64 endpoint 10.0.0.{}:7000",
            other.keys.public,
            3 - host
        ));
    }
    // The second does not fit the outer tunnel, so its datagrams are fragmented.
    for mtu in [1340, 1420] {
        for inner in [&near, &far] {
            inner
                .namespace
                .run(&format!("ip link set {} mtu {mtu}", inner.name));
        }
        for target in ["10.1.0.2", "fd01::2"] {
            exercise(&client.namespace, &server.namespace, ip(target), mtu);
        }
    }
}

#[test]
fn every_flow_keeps_its_order_with_more_workers_than_cores() {
    const FLOWS: u32 = 6;
    /// Few enough for the link's queue, and enough for several batches.
    const BURST: u32 = 420;
    let launch = Launch::ours().env("WG_THREADS", "16");
    let Tunnel { client, server } = Tunnel::new(launch.clone(), launch);
    let socket = |end: &netns_tests::End| end.namespace.udp((end.inner(V4), 0));
    let flows: Vec<_> = (0..FLOWS)
        .map(|_| (socket(&client), socket(&server)))
        .collect();
    for round in 0..30 {
        // One flow alone spills over to idle workers; several spread over the queues.
        let flows = &flows[..if round % 2 == 0 { 1 } else { flows.len() }];
        let numbers = 0..BURST / flows.len() as u32;
        let send = || {
            for number in numbers.clone() {
                let payload = number.to_be_bytes().repeat(1 + number as usize * 37 % 300);
                for (near, far) in flows {
                    near.send_to(&payload, far.local_addr().unwrap()).unwrap();
                }
            }
        };
        match round % 3 {
            0 => send(),
            1 => while_paused(&client, send),
            _ => while_paused(&server, || {
                let sent = || client.peer(server.keys.public).sent;
                let before = sent();
                send();
                wait_until("a backlog", || sent() > before + u64::from(BURST) * 300);
            }),
        }
        for (_, far) in flows {
            for expected in numbers.clone() {
                let mut number = [0; 4];
                far.recv(&mut number).unwrap();
                assert_eq!(u32::from_be_bytes(number), expected, "round {round}");
            }
        }
    }
}
