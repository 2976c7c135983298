//! What `status` says of the path beyond the handshake, and when it must say nothing.

use netns_tests::Implementation::Go;
use netns_tests::{Capture, Daemon, Family, Key, KeyPair, Link, Namespace, PORT, wait_until};
use serde_json::{Value, json};

use crate::site::{FULL_TUNNEL, SPLIT_TUNNEL, Site, assert_has};
use crate::status::{expect_problem, server_status};

fn codes(status: &Value) -> Vec<&str> {
    let peers = status["peers"].as_array().unwrap().iter();
    let lists = peers.chain([status]).map(|it| &it["problems"]);
    let problems = lists.flat_map(|list| list.as_array().unwrap());
    problems.map(|it| it["code"].as_str().unwrap()).collect()
}

#[track_caller]
fn assert_no_problem(site: &Site) {
    for status in [site.status(), server_status(site)] {
        assert!(codes(&status).is_empty(), "{status}");
    }
}

fn message(problem: &Value) -> &str {
    problem["message"].as_str().unwrap()
}

fn probe(site: &Site) -> Value {
    let status = site.run("wg-daemon status wg0 --json --probe");
    status.parse::<Value>().unwrap()["interfaces"][0].take()
}

/// A host behind the server, which has no route to the tunnel's addresses.
fn host_beyond(site: &Site) -> (Namespace, Link) {
    let beyond = Namespace::new();
    let [_, link] = Link::join(&site.server.namespace, &beyond, 1);
    (beyond, link)
}

fn forward(site: &Site) {
    let server = &site.server.namespace;
    server.sysctl("net/ipv4/ip_forward", "1");
    server.sysctl("net/ipv6/conf/all/forwarding", "1");
}

fn masquerade(site: &Site) {
    site.server.namespace.run(
        "nft 'add table inet nat
              add chain inet nat out { type nat hook postrouting priority 100; }
              add rule inet nat out oifname veth1 masquerade'",
    );
}

#[test]
fn an_endpoint_inside_the_tunnel_is_a_routing_loop() {
    let site = Site::new();
    site.configure("", FULL_TUNNEL);
    site.edit("0.0.0.0/0, ::/0", "0.0.0.0/1, 128.0.0.0/1, fd00::2");
    site.run("wg-daemon up wg0; ping -c 1 -W 0.1 10.0.0.2 || true");
    let problem = expect_problem(|| site.status(), "routing-loop");
    assert_has(message(&problem), &["198.19.0.1", "AllowedIPs"]);
    assert_eq!(codes(&site.status()), ["routing-loop"]);

    site.run("ip route add 198.19.0.1 via 198.18.0.2");
    site.reach_server();
    assert_no_problem(&site);
}

#[test]
fn two_full_tunnels_that_route_through_each_other_are_told_to_share_a_mark() {
    let site = Site::new();
    let configure = |first: &str, second: &str| {
        site.configure(first, FULL_TUNNEL);
        let (private, public) = (Key::random(), KeyPair::generate().public);
        let text = format!(
            "[Interface]\nPrivateKey = {private}\nAddress = 10.1.0.1/24\n{second}\n\
             [Peer]\nPublicKey = {public}\nAllowedIPs = 0.0.0.0/0\nEndpoint = 198.19.0.1:9\n"
        );
        site.write("wireguard/wg1.conf", text, 0o600);
        site.run("wg-daemon up wg0; wg-daemon up wg1");
    };
    configure("", "");
    site.run("ping -c 1 -W 0.1 10.0.0.2 || true");
    let problem = expect_problem(|| site.status(), "routing-loop");
    assert_has(message(&problem), &["wg1", "FwMark"]);
    assert_eq!(codes(&site.status()), ["routing-loop"]);
    assert_has(&site.run("wg-daemon status wg1"), &["routing-loop", "wg0"]);

    site.run("wg-daemon down wg1; wg-daemon down wg0");
    configure("FwMark = 77", "FwMark = 77\nTable = 78");
    site.reach_server();
    assert!(!site.run("wg-daemon status").contains("routing-loop"));
}

#[test]
fn a_server_that_does_not_forward_or_translate_is_pointed_out() {
    for family in Family::BOTH {
        let site = Site::up("", FULL_TUNNEL);
        let (_beyond, link) = host_beyond(&site);
        let target = link.address(family);
        let knock = || site.namespace.ping(target, 4, "-i 0.2 -W 0.2");
        assert_eq!(knock(), 0);
        let problem = expect_problem(|| server_status(&site), "forwarding-off");
        assert_eq!(problem["destination"], target.to_string());
        assert_has(message(&problem), &["sysctl", "forward"]);

        forward(&site);
        assert_eq!(knock(), 0);
        let problem = expect_problem(|| server_status(&site), "no-return-traffic");
        assert_has(message(&problem), &["NAT", &target.to_string()]);
        if family == Family::V4 {
            // This takes the server's keepalive, ten seconds on.
            expect_problem(|| site.status(), "no-return-traffic");
        }

        masquerade(&site);
        site.namespace.reach(target);
        assert_no_problem(&site);
    }
}

#[test]
fn a_destination_outside_allowed_ips_is_named() {
    let site = Site::up("", SPLIT_TUNNEL);
    site.run("ping -c 1 -W 0.1 10.0.0.9 || true");
    let problem = expect_problem(|| site.status(), "no-route");
    assert_eq!(problem["destination"], "10.0.0.9");
    assert_has(message(&problem), &["10.0.0.9", "AllowedIPs"]);
    site.edit("10.0.0.2,", "10.0.0.2, 10.0.0.9,");
    site.run("wg-daemon reload wg0");
    assert_no_problem(&site);
}

#[test]
fn a_probe_finds_the_mtu_of_a_path_that_drops_large_packets_in_silence() {
    let site = Site::up("", FULL_TUNNEL);
    assert_eq!(probe(&site)["peers"][0]["probe"]["mtu"], 1420);
    // Only the way back is narrow, as when downloads hang.
    site.namespace.run(
        "nft 'add table ip narrow
              add chain ip narrow in { type filter hook prerouting priority -500; }
              add rule ip narrow in iifname veth0 ip length > 1400 drop'",
    );
    assert_no_problem(&site);
    let problem = expect_problem(|| probe(&site), "mtu-too-large");
    // 1400 less 60 of headers, rounded down to the padding.
    assert_eq!(problem["mtu"], 1328);
    assert_has(message(&problem), &["MTU = 1328"]);

    for (host, link) in [
        (&site.namespace, "wg0"),
        (&site.server.namespace, &site.server.name),
    ] {
        host.run(&format!("ip link set {link} mtu 1328"));
    }
    assert!(codes(&probe(&site)).is_empty());
    assert_has(&site.run("wg-daemon status --probe"), &["probe: 1328"]);
}

#[test]
fn a_probe_that_gets_no_answer_blames_nothing_and_takes_another_address() {
    let site = Site::up("", SPLIT_TUNNEL);
    let server = &site.server.namespace;
    server.sysctl("net/ipv4/icmp_echo_ignore_all", "1");
    let expected = json!({"address": "fd00::2", "mtu": 1420});
    assert_eq!(probe(&site)["peers"][0]["probe"], expected);

    let status = site.run("wg-daemon status --json --probe=10.0.0.2");
    let status = &status.parse::<Value>().unwrap()["interfaces"][0];
    let expected = json!({"address": null, "mtu": null});
    assert_eq!(status["peers"][0]["probe"], expected);
    assert!(!codes(status).contains(&"mtu-too-large"));
    site.refuse("wg-daemon status --probe=10.9.9.9", "no peer");
}

#[test]
fn one_key_on_two_devices_is_seen_by_the_server_and_logged_once() {
    let site = Site::up("", SPLIT_TUNNEL);
    let other = Namespace::new();
    let [gateway, _] = Link::join(&site.server.namespace, &other, 1);
    let mut twin = Daemon::start(&other, Go);
    twin.keys = site.keys;
    twin.up(PORT, &["10.0.0.1/24"]);
    let (key, gateway) = (site.server.keys.public, gateway.address(Family::V4));
    twin.set(&format!(
        "peer {key} allowed-ips 10.0.0.2 endpoint {gateway}:{PORT}"
    ));
    let server = site.server.inner(Family::V4);
    other.reach(server);
    // Only one of them is answered at a time.
    let sockets = [&site.namespace, &other].map(|host| host.udp(([10, 0, 0, 1], 0)));
    let endpoint = || site.server.peer(site.keys.public).endpoint;
    for socket in sockets.iter().cycle().take(20) {
        let before = endpoint();
        socket.send_to(b"mine", (server, 9)).unwrap();
        wait_until("the endpoint to move", || endpoint() != before);
    }
    let problem = expect_problem(|| server_status(&site), "key-in-use-twice");
    assert_has(message(&problem), &["198.18.0.1:", "198.18.1.2:"]);
    let log = site.server.process.log();
    assert_eq!(log.matches("two devices").count(), 1);
    assert!(log.matches("roamed").count() < 10, "{log}");
}

#[test]
fn a_keepalive_without_an_endpoint_is_not_taken_for_traffic() {
    let site = Site::new();
    site.configure("", "AllowedIPs = 10.0.0.2\nPersistentKeepalive = 25");
    site.run("wg-daemon up wg0");
    let problem = expect_problem(|| site.status(), "no-endpoint");
    assert_has(message(&problem), &["PersistentKeepalive"]);
    assert!(!message(&problem).contains("traffic"));
}

#[test]
fn a_healthy_tunnel_shows_no_problem_idle_or_busy() {
    let site = Site::up("", FULL_TUNNEL);
    let (beyond, link) = host_beyond(&site);
    forward(&site);
    masquerade(&site);
    assert_no_problem(&site);
    for family in Family::BOTH {
        netns_tests::transfer(&site.namespace, &beyond, link.address(family), 1 << 20);
        assert_no_problem(&site);
    }

    // A stream that flows one way, until the server has had to send a keepalive.
    let sink = beyond.udp((link.address(Family::V4), 0));
    let source = site.namespace.udp(([10, 0, 0, 1], 0));
    let received = || site.status()["peers"][0]["rx_bytes"].take();
    let before = received();
    wait_until("a keepalive", || {
        source.send_to(b"line", sink.local_addr().unwrap()).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(300));
        received() != before
    });
    assert_no_problem(&site);

    // Discovery protocols call to everybody, and no peer has those addresses.
    let (server, name) = (&site.server.namespace, &site.server.name);
    site.server
        .set(&format!("peer {} allowed-ips 10.0.0.1", site.keys.public));
    for everybody in ["10.0.0.255", "224.0.0.251", "ff02::1"] {
        server.run(&format!("ping -bc 1 -W 0.1 -I {name} {everybody} || true"));
    }
    wait_until("the drops", || site.server.drops("no_route") >= 3);
    assert_no_problem(&site);
}

#[test]
fn status_sends_nothing_unless_it_probes() {
    let site = Site::new();
    site.configure("", FULL_TUNNEL);
    site.run("wg-daemon up wg0");
    let capture = Capture::start(&site.server.namespace, "veth0");
    assert_no_problem(&site);
    assert_eq!(capture.datagrams().len(), 0);
    assert_eq!(probe(&site)["peers"][0]["probe"]["mtu"], 1420);
    assert_ne!(capture.datagrams().len(), 0);
}
