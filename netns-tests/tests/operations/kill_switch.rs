//! `up --kill-switch` and `--exclude`, judged by what a capture of the uplinks shows.

use std::net::IpAddr;

use netns_tests::{Capture, Link, Signal, wait_until};

use crate::dns::NameServer;
use crate::site::{FULL_TUNNEL, Site, assert_has, assert_same};

const HIDE_NFT: &str = "mount --bind /dev/null $(command -v nft)";

/// Whether an IP packet is anything but WireGuard, neighbour discovery or a listener report.
fn is_plain(packet: &[u8]) -> bool {
    const UDP: u8 = 17;
    const HOP_BY_HOP: u8 = 0;
    const ICMP_V6: u8 = 58;
    let has_server_port = |udp: &[u8]| udp.chunks(2).take(2).any(|p| p == 51820_u16.to_be_bytes());
    match packet[0] >> 4 {
        4 => !(packet[9] == UDP && has_server_port(&packet[20..])),
        6 if packet[6] == HOP_BY_HOP => !matches!(packet[48], 131 | 143),
        6 => !(packet[6] == ICMP_V6 && matches!(packet[40], 133 | 135 | 136)),
        // ARP
        _ => false,
    }
}

/// The plain packets from the site, whose addresses all end in 1 on the wires and in the tunnel.
fn leaks(capture: &Capture) -> Vec<Vec<u8>> {
    let is_from_site = |packet: &[u8]| match packet[0] >> 4 {
        4 => packet[15] == 1 && packet[12..14] != [198, 19],
        _ => packet[23] == 1,
    };
    let mut packets = capture.packets();
    packets.retain(|packet| is_plain(packet) && is_from_site(packet));
    packets
}

fn nothing_leaks_until_down(prelude: &str) {
    let site = Site::new();
    let gateway = &site.server.namespace;
    Link::join(&site.namespace, gateway, 1);
    site.configure("", FULL_TUNNEL);
    let run = |script: &str| site.run(&format!("{prelude}\n{script}"));
    run("wg-daemon up wg0 --kill-switch");
    site.reach_server();
    let captures = ["veth0", "veth1"].map(|uplink| Capture::start(gateway, uplink));
    // Each send looks its route up anew, and goes on whatever the error.
    let sender = "for _ in {1..6000}; do for to in 192.0.2.1 2001:db8:9::1 198.18.0.2; do \
                  echo >/dev/udp/$to/9; done; sleep 0.02; done";
    let _sender = site
        .namespace
        .spawn(&format!("bash -c '{sender}' 2>/dev/null"));
    let assert_tight = |after: &str| {
        site.run("sleep 0.3");
        let leaked: Vec<_> = captures.iter().flat_map(leaks).collect();
        assert!(leaked.is_empty(), "after {after}: {leaked:02x?}");
    };

    for victim in [0, 1] {
        site.signal(site.processes()[victim], Signal::SIGKILL);
        site.expect_processes(0);
        assert_tight("a crash");
        site.refuse("wg-daemon status wg0", "the kill switch");
        // Neither a start that fails nor one without the flag opens it.
        site.edit("[Interface]", "[Interface]\nPostUp = false");
        site.refuse(&format!("{prelude}\nwg-daemon up wg0"), "PostUp command 1");
        site.edit("\nPostUp = false", "");
        run("wg-daemon up wg0");
        site.reach_server();
        assert_tight("a new start");
    }
    site.run("ip route replace default via 198.18.1.2; ip route replace default via 2001:db8:1::2");
    site.reach_server();
    assert_tight("a change of network");
    site.run("ip link delete wg0");
    site.expect_processes(0);
    assert_tight("the link was deleted");

    run("wg-daemon down wg0");
    wait_until("the capture to see the plain route", || {
        !leaks(&captures[1]).is_empty()
    });
    let left = site.run("nft list ruleset; iptables-save; ip6tables-save; ls -A run/wireguard");
    assert!(!left.contains("wg0"), "{left}");
}

#[test]
fn nothing_leaks_until_down_with_nft() {
    nothing_leaks_until_down("");
}

#[test]
fn nothing_leaks_until_down_with_iptables() {
    nothing_leaks_until_down(HIDE_NFT);
}

#[test]
fn loopback_dhcp_and_excluded_prefixes_pass() {
    for prelude in ["", HIDE_NFT] {
        let site = Site::new();
        site.configure("", FULL_TUNNEL);
        let gateway = &site.server.namespace;
        gateway.run("ip address add 192.0.2.1 dev lo; ip address add 2001:db8:9::1 dev lo");
        site.namespace.sysctl("net/ipv4/conf/all/rp_filter", "1");
        let rules = site.run("ip rule; ip -6 rule");
        site.run(&format!(
            "{prelude}\nWG_KILL_SWITCH=1 WG_EXCLUDE='192.0.2.0/25, 2001:db8:9::1' wg-daemon up wg0
             wg-daemon reload wg0"
        ));
        // A start without the flags keeps the exclusions with the kill switch.
        site.crash();
        site.run(&format!("{prelude}\nwg-daemon up wg0"));
        site.reach_server();
        for address in ["127.0.0.1", "::1", "192.0.2.1", "2001:db8:9::1"] {
            site.namespace.reach(address.parse().unwrap());
            assert!(!site.run(&format!("ip route get {address}")).contains("wg0"));
        }
        assert_has(&site.run("ip route get 192.0.2.200"), &["wg0"]);
        let neighbour: IpAddr = "198.18.0.2".parse().unwrap();
        let server = gateway.udp((neighbour, 67));
        let send_from = |port| {
            site.namespace
                .udp(([0; 4], port))
                .send_to(b"lease", (neighbour, 67))
        };
        assert!(send_from(69).is_err() && send_from(68).is_ok());
        assert_eq!(server.recv_from(&mut [0; 8]).unwrap().1.port(), 68);
        let after = site.run(&format!(
            "{prelude}\nwg-daemon down wg0; ip rule; ip -6 rule"
        ));
        assert_eq!(after, rules);
    }
}

#[test]
fn it_survives_a_flush_and_lets_the_endpoint_resolve_after_a_crash() {
    let site = Site::new();
    let dns = NameServer::start(&site);
    dns.set("vpn.example", &["198.18.0.2"]);
    site.configure(
        "",
        "AllowedIPs = 10.0.0.2, fd00::2\nEndpoint = vpn.example:51820",
    );
    let before = site.surroundings();
    site.run("wg-daemon up wg0 --kill-switch; nft flush ruleset");
    wait_until("the kill switch", || {
        site.run("nft list tables").contains("kill-switch")
    });
    site.crash();
    site.run("wg-daemon up wg0 --kill-switch");
    site.reach_server();
    site.signal(site.processes()[0], Signal::SIGTERM);
    site.expect_processes(0);
    assert_same(&site.surroundings(), &before, "stopped");
}

#[test]
fn it_is_armed_while_up_waits_for_a_name_and_goes_if_up_fails() {
    let site = Site::new();
    let dns = NameServer::start(&site);
    let by_name = "AllowedIPs = 0.0.0.0/0, ::/0\nEndpoint = slow.example:51820";
    site.configure("", by_name);
    let before = site.surroundings();
    let up = site.spawn("wg-daemon up --foreground wg0 --kill-switch");
    wait_until("the first query", || dns.queries() > 0);
    let socket = site.namespace.udp(([0; 4], 0));
    assert!(socket.send_to(b"plain", ("198.18.0.2", 9)).is_err());
    site.refuse("wg-daemon status wg0 --check", "");
    site.signal(site.processes()[0], Signal::SIGTERM);
    site.expect_processes(0);
    drop(up);
    assert_same(&site.surroundings(), &before, "interrupted");

    dns.set("vpn.example", &["198.19.0.1"]);
    site.configure("PostUp = false", &by_name.replace("slow", "vpn"));
    site.refuse("wg-daemon up wg0 --kill-switch", "PostUp command 1");
    assert_same(&site.surroundings(), &before, "failed");
    site.edit("PostUp = false", "");
    assert_eq!(site.run("wg-daemon up wg0 --kill-switch -v warn 2>&1"), "");
    site.reach_server();
}

#[test]
fn it_waits_for_a_name_that_only_a_forwarder_on_the_host_can_find() {
    let site = Site::new();
    let dns = NameServer::start(&site);
    dns.forward_from(&site);
    dns.set("vpn.example", &["198.19.0.1"]);
    site.write("resolv.conf", "nameserver 127.0.0.1\n", 0o644);
    site.configure("", &FULL_TUNNEL.replace("198.19.0.1", "vpn.example"));
    site.run("wg-daemon up wg0 --kill-switch");
    site.reach_server();
    assert_has(&site.run("nft list tables"), &["kill-switch"]);
}

#[test]
fn down_removes_one_whose_record_was_lost() {
    let site = Site::new();
    site.configure("", FULL_TUNNEL);
    let state = || site.run("nft list tables; ip rule; ip -6 rule");
    let before = state();
    for starts_again in [false, true] {
        site.run("wg-daemon up wg0 --kill-switch --exclude 198.18.0.0/24");
        site.crash();
        site.run("rm -r run/wireguard");
        if starts_again {
            assert_has(
                &site.run("wg-daemon up wg0 2>&1"),
                &["keeping the kill switch"],
            );
            site.reach_server();
            site.run("nft flush ruleset");
            wait_until("the kill switch", || state().contains("kill-switch"));
            site.namespace.reach([198, 18, 0, 2].into());
        }
        site.run("wg-daemon down wg0");
        assert_same(&state(), &before, "down");
    }
}

#[test]
fn a_wrong_prefix_is_named() {
    let site = Site::new();
    let said = site.run("wg-daemon up wg0 --exclude 10.0.0.0/8,lan 2>&1 && exit 1; test $? = 2");
    assert_has(&said, &["\"lan\" is not an address"]);
}
