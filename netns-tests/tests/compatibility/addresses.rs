//! Which addresses datagrams go to and come from.

use std::net::{IpAddr, SocketAddr};

use netns_tests::Family::{self, V4, V6};
use netns_tests::Implementation::{Go, Ours};
use netns_tests::{
    Capture, Daemon, End, Link, Namespace, PORT, Tunnel, add_spoke, wait_until, while_paused,
};
use nix::errno::Errno;
use nix::libc;

use crate::common::{OK, data_messages, flood_ping, ip, log_lines, sends_batches, without_loss};
use crate::faults::refusing;

/// An address for the wire's network, with its prefix length.
fn on_the_wire(family: Family, host: u8) -> (IpAddr, u8) {
    match family {
        V4 => (ip(&format!("198.18.0.{host}")), 24),
        V6 => (ip(&format!("2001:db8::{host}")), 64),
    }
}

fn point_at(client: &End, server: &End, address: IpAddr) {
    let endpoint = SocketAddr::new(address, PORT);
    client.set(&format!("peer {} endpoint {endpoint}", server.keys.public));
}

/// Where `peer` believes that `end` is.
fn seen_at(end: &End, peer: &End) -> IpAddr {
    peer.peer(end.keys.public).endpoint.unwrap().ip()
}

#[test]
fn every_reply_comes_from_the_address_that_was_dialled() {
    for family in Family::BOTH {
        let Tunnel { client, server } = Tunnel::builder(Ours, Ours).configure();
        let (second, len) = on_the_wire(family, 9);
        let elsewhere = ip(if family == V4 {
            "203.0.113.1"
        } else {
            "2001:db8:ff::1"
        });
        server.namespace.run(&format!(
            "ip address add {second}/{len} dev veth0
             ip address add {elsewhere} dev lo"
        ));
        let first = server.link.address(family);
        client.namespace.run(&format!(
            "ip route add {elsewhere} via {first}
             nft 'add table inet filter
                  add chain inet filter in {{ type filter hook input priority 0; }}
                  add rule inet filter in iifname veth0 meta l4proto udp ct state new drop'"
        ));
        // The kernel would choose one of them itself, so all are tried.
        for dialled in [second, first, elsewhere] {
            point_at(&client, &server, dialled);
            let capture = Capture::start(&client.namespace, "veth0");
            assert_eq!(client.namespace.ping(server.inner(V4), 1, ""), 1);
            client.transfer(&server, V4, 1 << 18);
            let mut datagrams = capture.datagrams();
            datagrams.retain(|seen| seen.source != client.endpoint(family));
            assert!(datagrams.len() > 2);
            for reply in datagrams {
                assert_eq!(reply.source.ip(), dialled);
            }
            wait_until("the connection to close", || {
                server.namespace.run("ss -Ht state last-ack").is_empty()
            });
        }
    }
}

#[test]
fn a_new_mark_or_port_forgets_the_address_that_was_dialled() {
    for change in ["fwmark 7", "listen-port 4000"] {
        let Tunnel { client, server } = Tunnel::builder(Ours, Ours).configure();
        let (second, len) = on_the_wire(V4, 9);
        server
            .namespace
            .run(&format!("ip address add {second}/{len} dev veth0"));
        point_at(&client, &server, second);
        client.reach(&server);
        assert_eq!(seen_at(&server, &client), second);
        server.set(change);
        server.reach(&client);
        assert_eq!(
            seen_at(&server, &client),
            server.link.address(V4),
            "{change}"
        );
    }
}

#[test]
fn a_peer_that_cannot_be_sent_to_costs_the_rest_of_the_batch_nothing() {
    let Tunnel { client, server } = Tunnel::new(Ours, Ours);
    let lost = add_spoke(&client, 3, V4);
    client.reach(&lost);
    let address = lost.link.address(V4);
    client
        .namespace
        .run(&format!("ip route add unreachable {address}"));
    let [near, far] = [&client, &server].map(|end| end.namespace.udp((end.inner(V4), 9000)));
    while_paused(&client, || {
        for (number, peer) in [(1, &server), (2, &lost), (3, &server)] {
            near.send_to(&[number], (peer.inner(V4), 9000)).unwrap();
        }
    });
    for expected in [1, 3] {
        let mut number = [0];
        far.recv(&mut number).unwrap();
        assert_eq!(number, [expected]);
    }
    assert!(client.drops("send_failed") > 0);
}

#[test]
fn datagrams_may_be_fragmented_on_their_way() {
    let Tunnel { client, server } = Tunnel::new(Ours, Ours);
    let capture = Capture::start(&server.namespace, "veth0");
    client.transfer(&server, V4, 1 << 16);
    let mut packets = capture.packets();
    packets.retain(|packet| packet[0] >> 4 == 4 && packet[9] == 17);
    assert!(packets.len() > 2);
    const DONT_FRAGMENT: u8 = 0x40;
    assert!(packets.iter().all(|packet| packet[6] & DONT_FRAGMENT == 0));
}

#[test]
fn a_source_address_that_is_deleted_is_replaced_without_loss() {
    for family in Family::BOTH {
        let Tunnel { client, server } = Tunnel::builder(Ours, Go).outer(family).connect();
        let ((old, len), (new, _)) = (on_the_wire(family, 1), on_the_wire(family, 9));
        let host = &client.namespace;
        host.sysctl("net/ipv4/conf/veth0/promote_secondaries", "1");
        host.run(&format!("ip address add {new}/{len} dev veth0"));
        assert_eq!(host.ping(server.inner(V4), 1, ""), 1);
        assert_eq!(seen_at(&client, &server), old);

        host.run(&format!("ip address del {old}/{len} dev veth0"));
        assert_eq!(host.ping(server.inner(V4), 1, ""), 1);
        assert_eq!(seen_at(&client, &server), new);
        assert!(sends_batches(&client, &server));
        assert_eq!(client.stat("handshakes"), "1");
    }
}

#[test]
fn a_better_route_by_another_link_changes_the_source() {
    for family in Family::BOTH {
        let Tunnel { client, server } = Tunnel::builder(Ours, Ours).outer(family).connect();
        let [near, far] = Link::join(&client.namespace, &server.namespace, 1);
        assert_eq!(client.namespace.ping(server.inner(V4), 1, ""), 1);
        assert_eq!(seen_at(&client, &server), client.link.address(family));

        let (target, gateway) = (server.link.address(family), far.address(family));
        let route = format!("ip route replace {target} via {gateway}");
        let mut metrics = (1..1000).rev();
        wait_until("the source to change", || {
            // An answer in flight may bring the old source back, until the routes change again.
            let metric = metrics.next().unwrap();
            client.namespace.run(&format!("{route} metric {metric}"));
            client.namespace.ping(server.inner(V4), 1, "-W 1") == 1
                && seen_at(&client, &server) == near.address(family)
        });
        assert_eq!(client.stat("handshakes"), "1");
    }
}

#[test]
fn peers_of_both_families_are_served_in_turn_and_may_change_family() {
    let Tunnel { client, server } = Tunnel::new(Ours, Ours);
    let other = add_spoke(&client, 3, V6);
    without_loss(&client, &other, || {
        without_loss(&client, &server, || {
            flood_ping(&client.namespace, server.inner(V4), 50);
            let capture = Capture::start(&client.namespace, "veth0");
            // An answer in flight may move the endpoint back.
            wait_until("the move to IPv6", || {
                point_at(&client, &server, server.link.address(V6));
                let senders = data_messages(&capture);
                senders.iter().any(|(from, _)| *from == server.endpoint(V6))
            });
        });
    });
}

#[test]
fn a_link_local_endpoint_keeps_its_zone() {
    let Tunnel { client, server } = Tunnel::builder(Ours, Ours).configure();
    // A second link with the same network, which the zone must rule out.
    let other = Namespace::new();
    Link::join(&client.namespace, &other, 1);
    client
        .namespace
        .run("ip route add fe80::/64 dev veth1 metric 1");
    server.namespace.run("ip address add fe80::2/64 dev veth0");
    let peer = server.keys.public.hex();
    let request = format!("set=1\npublic_key={peer}\nendpoint=[fe80::2%veth0]:{PORT}");
    assert_eq!(client.request(&request), OK);
    client.reach(&server);
    assert!(
        client
            .show("endpoints")
            .ends_with(&format!("[fe80::2%veth0]:{PORT}"))
    );
}

#[test]
fn a_kernel_without_ipv6_costs_one_line() {
    let (host, far) = (Namespace::new(), Namespace::new());
    let [link, far_link] = Link::join(&host, &far, 0);
    let server = End::start(&far, far_link, 2, Go);
    let ipv6_socket = (libc::SYS_socket, &[(0, libc::AF_INET6 as u64)][..]);
    let client = refusing(&[ipv6_socket], Errno::EAFNOSUPPORT, || {
        Daemon::start(&host, Ours)
    });
    client.up(PORT, &["10.0.0.1/24"]);
    client.set("listen-port 7000");
    let (near, far) = (client.keys.public, server.keys.public);
    client.set(&format!("peer {far} allowed-ips 10.0.0.2"));
    let address = link.address(V4);
    server.set(&format!(
        "peer {near} allowed-ips 10.0.0.1 endpoint {address}:7000"
    ));
    server.namespace.reach(ip("10.0.0.1"));

    client.set(&format!("peer {far} endpoint {}", server.endpoint(V6)));
    host.ping(server.inner(V4), 1, "-W 0.1");
    client.expect_drops("send_failed", 1);
    assert_eq!(log_lines(&client, "IPv6"), 1);
}
