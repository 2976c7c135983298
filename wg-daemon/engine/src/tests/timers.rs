use super::network::Network;
use super::{CLIENT, INITIATION, RESPONSE, SERVER, TRANSPORT, millis, seconds};
use crate::{DropReason, Problem};

#[test]
fn the_first_packets_wait_for_the_handshake_and_keep_their_order() {
    let mut network = Network::new(1);
    let packets: Vec<_> = (0..130).map(|_| network.send(CLIENT)).collect();
    network.run(seconds(1));
    assert_eq!(network.nodes[SERVER].out.packets, packets[2..]);
    assert_eq!(network.nodes[CLIENT].device.drops(DropReason::NoKeys), 2);
    let peer = network.nodes[CLIENT].peer();
    assert_eq!((peer.tx_bytes, peer.rx_bytes), (148 + 128 * (48 + 32), 92));
    let peer = network.nodes[SERVER].peer();
    assert_eq!((peer.rx_bytes, peer.tx_bytes), (148 + 128 * (48 + 32), 92));
}

#[test]
fn a_responder_sends_nothing_until_the_keys_are_confirmed() {
    let mut network = Network::new(1);
    network.send(CLIENT);
    network.run(millis(15));
    let early = network.send(SERVER);
    network.run(millis(10));
    assert!(network.sent(SERVER, TRANSPORT).is_empty());
    assert_eq!(network.nodes[SERVER].peer().last_handshake, None);
    network.run(seconds(8));
    assert_eq!(network.nodes[CLIENT].out.packets, [early]);
    assert!(network.sent(SERVER, INITIATION).is_empty());
}

#[test]
fn an_unanswered_initiation_is_made_anew_twenty_times() {
    let mut network = Network::new(1);
    network.send(CLIENT);
    let sent = network.intercept(seconds(600));
    assert_eq!(sent.len(), 20);
    for pair in sent.windows(2) {
        let gap = pair[1].sent_at - pair[0].sent_at;
        assert!((millis(5000)..=millis(5333)).contains(&gap), "{gap:?}");
        assert_ne!(pair[0].bytes[8..40], pair[1].bytes[8..40], "ephemeral key");
    }
    let client = &network.nodes[CLIENT];
    assert_eq!(client.device.drops(DropReason::NoKeys), 1);
    assert_eq!(client.device.live_indices(), 0);
    assert_eq!(client.problems(), [Problem::NoResponse]);
    assert!(network.carries(CLIENT));
    assert_eq!(network.nodes[CLIENT].problems(), []);
}

#[test]
fn a_slow_response_is_still_accepted() {
    let mut network = Network::new(1);
    network.path.delay = seconds(2);
    let packet = network.send(CLIENT);
    network.run(seconds(7));
    assert_eq!(network.nodes[SERVER].out.packets, [packet]);
    assert_eq!(network.sent(CLIENT, INITIATION).len(), 1);
}

#[test]
fn data_draws_one_keepalive_and_a_keepalive_draws_none() {
    let mut network = Network::connected();
    network.run(seconds(500));
    let [keepalive] = &network.log[..] else {
        panic!("{} datagrams", network.log.len());
    };
    assert_eq!((keepalive.sender, keepalive.bytes.len()), (CLIENT, 32));
    assert_eq!(keepalive.sent_at, millis(10_510));
}

#[test]
fn idle_keys_are_wiped_and_then_nothing_wakes_the_device() {
    let mut network = Network::connected();
    network.run(seconds(538));
    assert_eq!(network.nodes[SERVER].device.live_indices(), 1);
    network.run(seconds(2));
    for node in &mut network.nodes {
        assert_eq!(node.device.live_indices(), 0);
        assert_eq!(node.serve(), None);
    }
}

#[test]
fn data_without_an_answer_starts_a_handshake_after_fifteen_seconds() {
    let mut network = Network::connected();
    network.send(CLIENT);
    network.intercept(seconds(16));
    let delay = network.sent(CLIENT, INITIATION)[0].sent_at - seconds(1);
    assert!((millis(15_000)..=millis(15_333)).contains(&delay));
}

#[test]
fn only_the_initiator_rekeys_and_at_the_right_age() {
    for (sender, age) in [(CLIENT, 120), (SERVER, 165)] {
        let mut network = Network::connected();
        // A keepalive is sent with the keys too, so the client must have none due.
        network.run(seconds(age - 3));
        for _ in 0..10 {
            assert!(network.carries(sender));
        }
        let initiations = network.sent(CLIENT, INITIATION);
        assert_eq!(initiations.len(), 1);
        assert_eq!(initiations[0].sent_at.as_secs(), age);
        assert!(network.sent(SERVER, INITIATION).is_empty());
    }
}

#[test]
fn expired_keys_receive_nothing() {
    let mut network = Network::connected();
    network.send(CLIENT);
    let late = network.intercept(millis(1)).remove(0);
    let server = &mut network.nodes[SERVER];
    server.advance(seconds(180));
    server.receive(late.from, &late.bytes);
    assert_eq!(server.device.drops(DropReason::ExpiredKey), 1);
    assert_eq!(server.out.packets.len(), 1);
}

#[test]
fn a_persistent_keepalive_starts_at_once_and_fills_every_silence() {
    let mut network = Network::new(1);
    network.change(CLIENT, |peer| peer.keepalive_seconds = Some(25));
    network.run(seconds(101));
    let keepalives = network.sent(CLIENT, TRANSPORT);
    let times: Vec<_> = keepalives
        .iter()
        .map(|sent| sent.sent_at.as_secs())
        .collect();
    assert_eq!(times, [0, 25, 50, 75, 100]);
    network.change(CLIENT, |peer| peer.keepalive_seconds = Some(0));
    assert!(network.intercept(seconds(600)).is_empty());
}

#[test]
fn after_a_long_sleep_the_first_packet_starts_a_handshake_and_nothing_spins() {
    for sleep in [200, 600] {
        // The client owes a keepalive as it falls asleep.
        let mut network = Network::connected();
        network
            .nodes
            .iter_mut()
            .for_each(|node| node.advance(seconds(sleep)));
        let wakeups = network.nodes[CLIENT].wakeups;
        assert!(network.carries(CLIENT));
        assert_eq!(network.log[0].bytes[0], INITIATION);
        network.run(seconds(100));
        assert_eq!(network.sent(CLIENT, INITIATION).len(), 1);
        assert!(network.nodes[CLIENT].wakeups - wakeups < 12);
    }
}

#[test]
fn timestamps_rise_although_the_calendar_steps_back() {
    let mut network = Network::connected();
    network.run(seconds(200));
    network.nodes[CLIENT].now.unix -= seconds(86_400);
    assert!(network.carries(CLIENT));
    assert_eq!(network.sent(SERVER, RESPONSE).len(), 1);
}

#[test]
fn timestamps_rise_for_a_peer_that_is_added_again_after_the_calendar_stepped_back() {
    let mut network = Network::connected();
    network.nodes[CLIENT].now.unix -= seconds(86_400);
    network.change(CLIENT, |peer| peer.remove = true);
    let inner = network.nodes[SERVER].inner;
    network.change(CLIENT, |peer| {
        peer.allowed_ips
            .push(crate::PrefixChange::Add(inner.into()))
    });
    network.tell_endpoint(CLIENT);
    assert!(network.carries(CLIENT));
}

#[test]
fn timestamps_return_to_a_corrected_calendar_once_it_has_caught_up() {
    let (mut network, two_hours) = (Network::new(1), seconds(7200));
    network.nodes[CLIENT].now.unix += two_hours;
    assert!(network.carries(CLIENT));
    network.nodes[CLIENT].now.unix -= two_hours;
    for _ in 0..2 {
        network.run(seconds(3601));
        assert!(network.carries(CLIENT));
    }

    // A new run of the same host knows nothing but its calendar.
    network.run(seconds(1));
    let [mut restarted, _] = Network::new(2).nodes;
    restarted.now = network.nodes[CLIENT].now;
    network.nodes[CLIENT] = restarted;
    assert!(network.carries(CLIENT));
}

#[test]
fn crossed_initiations_lose_nothing_and_do_not_cross_again() {
    let mut network = Network::new(1);
    network.tell_endpoint(SERVER);
    for _ in 0..6000 {
        network.send(CLIENT);
        network.send(SERVER);
        network.run(millis(100));
    }
    assert!(
        network
            .nodes
            .iter()
            .all(|node| node.out.packets.len() == 6000)
    );
    let initiations = [CLIENT, SERVER].map(|node| network.sent(node, INITIATION).len());
    assert_eq!(initiations[0] + initiations[1], 2 + 4);
}

#[test]
fn a_path_is_dedicated_only_while_no_keys_are_in_use() {
    let mut network = Network::connected();
    let dedicated = |network: &Network, times| {
        for (end, other) in [(CLIENT, SERVER), (SERVER, CLIENT)] {
            let path = network.nodes[other].address;
            assert_eq!(network.nodes[end].out.dedicated, vec![path; times]);
        }
    };
    dedicated(&network, 1);
    network.run(seconds(130));
    assert!(network.carries(CLIENT));
    assert_eq!(network.sent(SERVER, RESPONSE).len(), 1, "a rekey");
    dedicated(&network, 1);
    network.run(seconds(200));
    assert!(network.carries(CLIENT));
    dedicated(&network, 2);
}
