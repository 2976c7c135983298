//! `status --check`, `/healthz` and the series of problems, which must agree.

use netns_tests::{Key, Link, Namespace, wait_until};

use crate::metrics::get;
use crate::site::{SPLIT_TUNNEL, Site, assert_has};

fn monitored(interface: &str) -> Site {
    let site = Site::new();
    site.configure(interface, SPLIT_TUNNEL);
    site.run("wg-daemon up wg0 --metrics 9586");
    site
}

#[track_caller]
fn assert_healthy(site: &Site) {
    assert_eq!(site.run("wg-daemon status --check"), "wg0: ok");
    assert_has(
        &get(&site.namespace, "/healthz"),
        &["200 OK", "\r\n\r\nok\n"],
    );
    let page = get(&site.namespace, "/metrics");
    assert_has(&page, &["wg_daemon_healthy{interface=\"wg0\"} 1"]);
    assert!(!page.contains("wg_daemon_peer_problem{"), "{page}");
}

/// Waits until `/healthz` gives this reason. Returns the metrics.
#[track_caller]
fn expect_unhealthy(site: &Site, reason: &str) -> String {
    let health = || get(&site.namespace, "/healthz");
    wait_until(reason, || health().contains(reason));
    assert_has(&health(), &["503 Service Unavailable"]);
    for command in [
        "wg-daemon status --check",
        "wg-daemon status wg0 --check --json",
    ] {
        assert_has(&site.refuse(command, reason), &["not healthy: wg0"]);
    }
    let page = get(&site.namespace, "/metrics");
    assert_has(&page, &["wg_daemon_healthy{interface=\"wg0\"} 0"]);
    page
}

fn count(code: &str, count: u32) -> String {
    format!("wg_daemon_problems{{interface=\"wg0\",code=\"{code}\"}} {count}\n")
}

#[test]
fn a_missing_or_crashed_interface_fails_the_check() {
    let site = Site::new();
    site.refuse("wg-daemon status --check", "serves no interface");
    site.refuse("wg-daemon status wg0 --check", "wg0 is not up");
    site.configure("PostDown = true", SPLIT_TUNNEL);
    site.run("wg-daemon up wg0");
    site.refuse("wg-daemon status wg1 --check", "wg1 is not up");
    site.crash();
    site.run("wg-daemon wg1; wg set wg1 private-key <(wg genkey); ip link set wg1 up");
    assert_has(
        &site.refuse("wg-daemon status --check", "left-over"),
        &["wg1: ok"],
    );
}

#[test]
fn a_peers_problem_is_unhealthy_until_it_is_mended() {
    let site = monitored("");
    assert_healthy(&site);
    assert_has(
        &get(&site.namespace, "/metrics"),
        &[&count("wrong-preshared-key", 0)],
    );

    let (server, secret) = (site.server.keys.public, Key::random());
    site.run(&format!(
        "wg set wg0 peer {server} preshared-key <(echo {secret}); ping -c 1 -W 0.1 10.0.0.2 || true"
    ));
    let page = expect_unhealthy(&site, "wrong-preshared-key");
    let series = format!(
        "wg_daemon_peer_problem{{interface=\"wg0\",public_key=\"{server}\",name=\"server\",\
         code=\"wrong-preshared-key\"}} 1\n"
    );
    assert_has(&page, &[&series, &count("wrong-preshared-key", 1)]);

    site.run(&format!("wg set wg0 peer {server} preshared-key /dev/null"));
    site.reach_server();
    assert_healthy(&site);
}

#[test]
fn an_interface_that_can_carry_nothing_is_unhealthy() {
    let site = monitored("");
    for (fault, reason, cure) in [
        ("ip link set wg0 down", "link is down", "ip link set wg0 up"),
        (
            "wg set wg0 private-key /dev/null",
            "no private key",
            "wg-daemon reload wg0",
        ),
    ] {
        site.run(fault);
        let page = expect_unhealthy(&site, reason);
        assert_has(&page, &["wg_daemon_outage{interface=\"wg0\"} 1"]);
        site.run(cure);
        assert_healthy(&site);
    }

    let worker = site.worker_thread();
    let tracer = std::thread::spawn(move || crate::systemd::hold_until_killed(worker));
    wait_until("the stuck thread to show", || {
        get(&site.namespace, "/healthz").contains("stuck")
    });
    site.refuse("wg-daemon status --check", "stuck");
    site.crash();
    tracer.join().unwrap();
}

#[test]
fn strangers_stray_packets_and_an_edit_are_counted_but_are_no_fault() {
    let site = monitored("ListenPort = 4000");
    site.reach_server();
    let stranger = Key::random();
    site.server.set(&format!(
        "peer {stranger} endpoint 198.18.0.1:4000 persistent-keepalive 25"
    ));
    site.edit("[Interface]", "[Interface]\nMTU = 1300");
    site.run("ping -c 1 -W 0.1 10.0.0.9 || true; ping -bc 1 -W 0.1 10.0.0.255 || true");
    wait_until("the counts", || {
        let page = get(&site.namespace, "/metrics");
        page.contains(&count("no-route", 1)) && page.contains(&count("wrong-server-key", 1))
    });
    assert_healthy(&site);
}

/// The daemon is in its sandbox, and must still see what `status` sees of the host.
#[test]
fn the_daemon_knows_the_hosts_addresses_and_forwarding() {
    let site = monitored("");
    site.reach_server();
    let server = &site.server.namespace;
    site.namespace.sysctl("net/ipv4/ip_forward", "0");
    site.namespace.sysctl("net/ipv4/icmp_echo_ignore_all", "1");
    assert_eq!(server.ping([10, 0, 0, 1].into(), 4, "-i 0.2 -W 0.2"), 0);
    wait_until("the engine to notice", || {
        site.request("stats=1").contains("trouble=unanswered")
    });
    assert_healthy(&site);
    site.namespace.sysctl("net/ipv4/icmp_echo_ignore_all", "0");
    server.reach([10, 0, 0, 1].into());

    let beyond = Namespace::new();
    Link::join(&site.namespace, &beyond, 1);
    let (key, link) = (site.keys.public, &site.server.name);
    site.server
        .set(&format!("peer {key} allowed-ips 10.0.0.1,198.18.1.2"));
    server.run(&format!("ip route add 198.18.1.2 dev {link}"));
    for (forwarding, code) in [("0", "forwarding-off"), ("1", "no-return-traffic")] {
        site.namespace.sysctl("net/ipv4/ip_forward", forwarding);
        assert_eq!(server.ping([198, 18, 1, 2].into(), 4, "-i 0.2 -W 0.2"), 0);
        assert_has(&expect_unhealthy(&site, code), &[&count(code, 1)]);
    }
}

#[test]
fn ipv6_that_a_full_tunnel_swallows_and_a_silent_port_are_no_fault() {
    let site = Site::new();
    site.configure("", "AllowedIPs = 10.0.0.2\nEndpoint = 198.18.0.2:51820");
    site.edit(", fd00::1/64", "");
    site.run("wg-daemon up wg0 --metrics 9586");
    let (client, link) = (&site.server.namespace, &site.server.name);
    site.namespace.reach([10, 0, 0, 2].into());
    site.server.set(&format!(
        "peer {} allowed-ips 0.0.0.0/0,::/0",
        site.keys.public
    ));
    client.run(&format!(
        "ip address add fe80::2/64 dev {link} nodad; ip route add 198.18.1.2 dev {link}"
    ));
    let refused = |source: &str| {
        client.run(&format!("ping -c 1 -W 0.1 {source} || true"));
        let source = source.split(' ').nth(1).unwrap().split('%').next().unwrap();
        wait_until("the refusal", || {
            site.request("stats=1").contains(&format!(",{source}\n"))
        });
    };
    refused(&format!("-I fe80::2%{link} fe80::1%{link}"));
    assert_healthy(&site);
    refused("-I fd00::2 fd00::1");
    assert_healthy(&site);
    // Once the tunnel has IPv6, somebody has forgotten the peer's address.
    site.run("ip address add fd00::1/64 dev wg0");
    expect_unhealthy(&site, "source-not-allowed");
    site.run("ip address delete fd00::1/64 dev wg0");

    let beyond = Namespace::new();
    Link::join(&site.namespace, &beyond, 1);
    site.namespace.sysctl("net/ipv4/ip_forward", "1");
    beyond.run(
        "ip route add default via 198.18.1.1
         nft 'add table ip t; add chain ip t c { type filter hook input priority 0; }
              add rule ip t c tcp dport 81 drop'",
    );
    assert_eq!(client.ping([198, 18, 1, 2].into(), 8, "-i 0.3 -w 30"), 8);
    client.run("timeout 5 bash -c ': </dev/tcp/198.18.1.2/81' || true");
    assert_healthy(&site);
}
