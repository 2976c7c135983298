//! Following the link: up, down, its MTU and its namespace.

use std::net::Ipv4Addr;

use netns_tests::Family::V4;
use netns_tests::Implementation::{Go, Ours};
use netns_tests::{Capture, End, Namespace, PORT, Tunnel, transfer, wait_until, while_paused};

use crate::common::{data_messages, is_bound, log_lines, lone_daemon};

/// Waits until a packet of 1,300 bytes from `inside` is padded to `expected`.
/// It makes no control request, which would itself prompt a look at the link.
#[track_caller]
fn expect_padding(inside: &Namespace, client: &End, server: &End, expected: usize) {
    let capture = Capture::start(&client.namespace, "veth0");
    wait_until("padding to follow the MTU", || {
        inside.ping(server.inner(V4), 1, "-W 1 -s 1272");
        data_messages(&capture).contains(&(client.endpoint(V4), expected + 32))
    });
}

#[test]
fn a_new_link_looks_like_the_linux_drivers() {
    let daemon = lone_daemon();
    let (host, name) = (&daemon.namespace, &daemon.name);
    let link = host.run(&format!("ip address show {name}"));
    assert!(
        link.contains("mtu 1420") && link.contains("state DOWN"),
        "{link}"
    );
    let link = host.run(&format!("ip link set {name} up; ip address show {name}"));
    assert!(!link.contains("inet6"), "{link}");
    let redirects = format!("cat /proc/sys/net/ipv4/conf/{{all,{name}}}/send_redirects");
    assert_eq!(host.run(&redirects), "0\n0");
    wait_until("a random port", || !host.run("ss -Hlun").is_empty());
    assert!(is_bound(host, daemon.show("listen-port").parse().unwrap()));
}

#[test]
fn going_down_frees_the_port_and_wipes_the_keys_but_keeps_the_rest() {
    let Tunnel { client, server } = Tunnel::new(Ours, Go);
    let (host, name, peer) = (&client.namespace, &client.name, server.keys.public);
    let before = client.peer(peer);
    host.run(&format!("ip link set {name} down"));
    wait_until("the port to close", || !is_bound(host, PORT));
    assert_eq!(client.stat("live_indices"), "0");
    let after = client.peer(peer);
    assert!(after.sent >= before.sent && after.endpoint == before.endpoint);

    client.set(&format!("peer {peer} persistent-keepalive 600"));
    host.run(&format!("ip link set {name} up"));
    wait_until("the port to open", || is_bound(host, PORT));
    wait_until("an unasked handshake", || client.stat("handshakes") == "2");
    server.namespace.reach(client.inner(V4));
}

#[test]
fn a_port_taken_while_the_link_was_down_is_bound_once_it_is_free() {
    let Tunnel { client, server } = Tunnel::new(Ours, Go);
    let (host, name) = (&client.namespace, &client.name);
    host.run(&format!("ip link set {name} down"));
    wait_until("the port to close", || !is_bound(host, PORT));
    let taken = host.udp((Ipv4Addr::UNSPECIFIED, PORT));
    host.run(&format!("ip link set {name} up"));
    assert_eq!(client.stat("link_up"), "false");
    drop(taken);
    host.reach(server.inner(V4));
    assert_eq!(log_lines(&client, "cannot listen"), 1);
}

#[test]
fn padding_follows_the_mtu_but_receiving_is_not_limited_by_it() {
    let Tunnel { client, server } = Tunnel::new(Ours, Go);
    let (host, name) = (&client.namespace, &client.name);
    expect_padding(host, &client, &server, 1312);
    host.run(&format!("ip link set {name} mtu 1305"));
    expect_padding(host, &client, &server, 1305);
    let full_size = "-M do -s 1392";
    assert_eq!(server.namespace.ping(client.inner(V4), 1, full_size), 1);
}

#[test]
fn a_link_is_followed_under_a_new_name_into_another_namespace() {
    let Tunnel { mut client, server } = Tunnel::new(Ours, Go);
    let (home, abroad, name) = (client.namespace.clone(), Namespace::new(), &client.name);
    home.run(&format!("ip link set {name} netns {}", abroad.path()));
    wait_until("the port to close", || !is_bound(&home, PORT));
    abroad.run(&format!(
        "ip link set {name} name moved
         ip address add 10.0.0.1/24 dev moved
         ip link set moved mtu 1305 up"
    ));
    expect_padding(&abroad, &client, &server, 1305);
    assert!(is_bound(&home, PORT) && !is_bound(&abroad, PORT));
    transfer(&abroad, &server.namespace, server.inner(V4), 1 << 18);

    client.set("listen-port 7000");
    assert!(is_bound(&home, 7000) && !is_bound(&abroad, 7000));
    abroad.run("ip link set moved down");
    wait_until("the port to close", || !is_bound(&home, 7000));

    drop(abroad);
    assert_eq!(client.process.wait().code(), Some(0));
    assert!(!client.socket_path().exists());
}

#[test]
fn news_that_is_lost_to_an_overrun_is_made_up_for() {
    let Tunnel { client, server } = Tunnel::new(Ours, Go);
    let (host, name) = (&client.namespace, &client.name);
    while_paused(&client, || {
        host.run(&format!(
            "for n in {{1000..1999}}; do
                 echo address add 2001:db8:ff::$n dev lo
                 echo link set lo mtu 6$n
             done | ip -batch -
             ip link set {name} mtu 1305"
        ));
        let overruns = host.run("awk 'NR > 1 && $9 > 0' /proc/net/netlink");
        assert_ne!(overruns, "", "nothing was lost");
    });
    expect_padding(host, &client, &server, 1305);
}
