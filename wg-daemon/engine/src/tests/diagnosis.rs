//! The problems that are inferred from traffic, and traffic that must raise none.

use std::net::IpAddr;

use super::network::Network;
use super::{CLIENT, SERVER, millis, seconds};
use crate::packet::samples;
use crate::{Event, PrefixChange, Problem};

const FAR: IpAddr = IpAddr::V4(std::net::Ipv4Addr::new(198, 51, 100, 1));

/// The client sends everything to the server.
fn full_tunnel() -> Network {
    let mut network = Network::connected();
    let everything = PrefixChange::Add("0.0.0.0/0".parse().unwrap());
    network.change(CLIENT, |peer| peer.allowed_ips.push(everything));
    network
}

/// The client tries to open a connection to `FAR` once a second.
fn knock(network: &mut Network, times: usize) {
    for _ in 0..times {
        let client = &mut network.nodes[CLIENT];
        client.send(&samples::syn(client.inner, FAR));
        network.run(seconds(1));
    }
}

fn answer_from(network: &mut Network, source: IpAddr) {
    let packet = samples::tcp(source, network.nodes[CLIENT].inner, 1, b"");
    network.nodes[SERVER].send(&packet);
    network.run(millis(100));
}

fn problems(network: &Network) -> [Vec<Problem>; 2] {
    [CLIENT, SERVER].map(|node| network.nodes[node].problems())
}

const NONE: [Vec<Problem>; 2] = [Vec::new(), Vec::new()];

#[test]
fn unanswered_requests_show_on_both_ends_until_something_comes_back_from_beyond() {
    let mut network = full_tunnel();
    knock(&mut network, 3);
    network.run(seconds(1));
    assert_eq!(problems(&network), [vec![], vec![Problem::Unanswered(FAR)]]);
    network.run(seconds(10));
    let both = [Problem::NoReturnTraffic(FAR), Problem::Unanswered(FAR)].map(|it| vec![it]);
    assert_eq!(problems(&network), both);

    assert!(network.carries(CLIENT) && network.carries(SERVER));
    assert_eq!(problems(&network), both, "the server itself is not beyond");
    answer_from(&mut network, [203, 0, 113, 1].into());
    assert_eq!(problems(&network), NONE);
}

#[test]
fn a_silent_port_is_no_problem_for_a_while_after_the_way_beyond_has_worked() {
    let mut network = full_tunnel();
    assert!(network.carries(CLIENT));
    network.run(seconds(1));
    answer_from(&mut network, FAR);
    for _ in 0..20 {
        knock(&mut network, 1);
        assert_eq!(problems(&network), NONE);
    }
    network.run(seconds(600));
    knock(&mut network, 5);
    assert_eq!(problems(&network)[SERVER], [Problem::Unanswered(FAR)]);
}

#[test]
fn unanswered_requests_are_forgotten() {
    let mut network = full_tunnel();
    knock(&mut network, 3);
    network.run(seconds(120));
    assert_eq!(problems(&network), NONE);
}

#[test]
fn a_one_way_stream_a_lost_request_and_slow_answers_are_no_problem() {
    let mut network = full_tunnel();
    for round in 0..600 {
        let client = &mut network.nodes[CLIENT];
        client.send(&samples::udp(client.inner, FAR, b"log line"));
        knock(&mut network, usize::from(round == 5));
        network.run(millis(500));
        assert_eq!(problems(&network), NONE);
    }
    for _ in 0..100 {
        knock(&mut network, 1);
        assert_eq!(problems(&network), NONE);
        answer_from(&mut network, FAR);
    }
}

#[test]
fn requests_that_are_lost_with_the_tunnel_are_not_blamed_on_what_lies_beyond() {
    let mut network = full_tunnel();
    network.path.loss = 1.0;
    knock(&mut network, 10);
    assert_eq!(problems(&network), NONE);
    network.run(seconds(15));
    assert_eq!(problems(&network)[CLIENT], [Problem::NoResponse]);
    network.path.loss = 0.0;
    network.run(seconds(10));
    assert_eq!(problems(&network), NONE);
}

#[test]
fn two_devices_with_one_key_are_reported_once() {
    let mut network = Network::connected();
    let [mut other, _] = Network::new(2).nodes;
    other.address.set_port(7);
    for _ in 0..20 {
        other.now = network.nodes[CLIENT].now;
        std::mem::swap(&mut network.nodes[CLIENT], &mut other);
        assert!(network.carries(CLIENT));
    }
    let server = &network.nodes[SERVER];
    assert_eq!(server.problems(), [Problem::KeyInUseTwice(other.address)]);
    let events: Vec<_> = std::iter::from_fn(|| server.device.poll_event()).collect();
    let count = |is_it: fn(&&Event) -> bool| events.iter().filter(is_it).count();
    assert_eq!(count(|it| matches!(it, Event::KeyInUseTwice(..))), 1);
    assert_eq!(count(|it| matches!(it, Event::Roamed(..))), 4);

    network.run(seconds(60));
    assert_eq!(problems(&network), NONE);
}

#[test]
fn one_device_that_swings_between_two_addresses_is_no_problem() {
    let mut network = Network::connected();
    for round in 0..1000 {
        network.nodes[CLIENT].address.set_port(7 + round % 2);
        assert!(network.carries(CLIENT) && network.carries(SERVER));
        assert_eq!(problems(&network), NONE);
    }
}

#[test]
fn the_latest_destinations_without_a_peer_are_listed_until_one_has_them() {
    let mut network = Network::connected();
    let client = &mut network.nodes[CLIENT];
    let hosts = (1..=9).chain([5]).map(|host| [10, 9, 0, host]);
    for destination in hosts.chain([[224, 0, 0, 251], [255; 4]]) {
        client.send(&samples::udp(client.inner, destination.into(), b""));
    }
    let routed = PrefixChange::Add("10.9.0.6/31".parse().unwrap());
    network.change(CLIENT, |peer| peer.allowed_ips.push(routed));
    let client = &network.nodes[CLIENT];
    let expected = [5, 9, 8, 4, 3, 2].map(|host| ([10, 9, 0, host].into(), seconds(0)));
    assert_eq!(client.device.unroutable(client.now.instant), expected);
}
