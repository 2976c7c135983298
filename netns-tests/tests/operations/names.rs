use std::time::Duration;

use netns_tests::{Key, wait_until};

use crate::dns::NameServer;
use crate::site::{Site, assert_has};

const NAMED: &str = "AllowedIPs = 10.0.0.2, fd00::2\nEndpoint = vpn.example:51820";

/// A site that has reached its server as vpn.example.
fn up_by_name() -> (Site, NameServer) {
    let site = Site::new();
    let dns = NameServer::start(&site);
    dns.set("vpn.example", &["198.18.0.2"]);
    site.configure("", NAMED);
    site.run("wg-daemon up wg0");
    site.reach_server();
    (site, dns)
}

#[test]
fn a_changed_record_is_followed_through_all_its_addresses() {
    let site = Site::new();
    let dns = NameServer::start(&site);
    dns.set("vpn.example", &["198.18.0.77"]);
    site.configure("SaveConfig = true", NAMED);
    site.run("wg-daemon up wg0");
    assert_eq!(site.status()["peers"][0]["endpoint"], "198.18.0.77:51820");
    dns.set(
        "vpn.example",
        &["198.18.0.77", "198.18.0.78", "2001:db8::2"],
    );
    site.reach_server();
    assert_eq!(site.status()["peers"][0]["endpoint"], "[2001:db8::2]:51820");
    site.run("wg-daemon down wg0");
    assert_has(&site.read("wireguard/wg0.conf"), &["vpn.example:51820"]);
}

#[test]
fn a_peer_that_works_is_left_where_it_roamed() {
    let (site, dns) = up_by_name();
    let queries = dns.queries();
    site.server.set("listen-port 4000");
    site.server.namespace.reach("10.0.0.1".parse().unwrap());
    site.run("wg-daemon reload wg0; ping -c 30 -i 0.1 10.0.0.2");
    assert_eq!(site.status()["peers"][0]["endpoint"], "198.18.0.2:4000");
    assert_eq!(dns.queries(), queries);
}

#[test]
fn names_that_do_not_resolve_hold_up_nobody() {
    let site = Site::new();
    let dns = NameServer::start(&site);
    dns.set("vpn.example", &["198.18.0.2"]);
    // Longer than the rig waits for anything, so waiting for this name would fail.
    let patient = "nameserver 198.19.0.1\noptions timeout:30 attempts:5\n";
    site.write("resolv.conf", patient, 0o644);
    let peer = |host| {
        format!(
            "[Peer]\nPublicKey = {}\nEndpoint = {host}:1\n",
            Key::random()
        )
    };
    site.configure(&(peer("slow.example") + &peer("late.example")), NAMED);
    let said = site.run("timeout 30 wg-daemon up wg0 2>&1");
    assert_has(&said, &["slow.example has not", "late.example has not"]);
    site.reach_server();
    let late = || site.status()["peers"][1].take();
    assert_eq!(late()["problems"][0]["code"], "no-endpoint");

    dns.set("late.example", &["198.18.0.9"]);
    wait_until("the late name", || late()["endpoint"] == "198.18.0.9:1");
}

#[test]
fn a_full_tunnel_finds_its_own_peer_although_dns_leads_through_it() {
    let site = Site::new();
    let dns = NameServer::start(&site);
    site.configure("", &format!("{NAMED}\nAllowedIPs = 0.0.0.0/0"));
    assert_has(&site.run("wg-daemon up wg0 2>&1"), &["vpn.example has not"]);
    assert_has(&site.run("ip route get 198.19.0.1"), &["dev wg0"]);
    dns.set("vpn.example", &["198.19.0.1"]);
    site.reach_server();
}

#[test]
fn a_new_name_that_resolves_late_still_moves_a_working_peer() {
    let (site, dns) = up_by_name();
    site.edit("vpn.example", "late.example");
    assert_has(
        &site.run("wg-daemon reload wg0 2>&1"),
        &["late.example has not"],
    );
    site.reach_server();
    dns.set("late.example", &["198.19.0.1"]);
    let endpoint = || site.status()["peers"][0]["endpoint"].take();
    wait_until("the new server", || endpoint() == "198.19.0.1:51820");
}

#[test]
fn a_split_tunnel_finds_the_peer_that_holds_its_name_server() {
    let site = Site::new();
    let dns = NameServer::start(&site);
    let switch = "PostUp = echo nameserver 10.0.0.2 >/etc/resolv.conf";
    site.configure(&format!("DNS = 10.0.0.2\n{switch}"), NAMED);
    assert_has(&site.run("wg-daemon up wg0 2>&1"), &["vpn.example has not"]);
    dns.set("vpn.example", &["198.18.0.2"]);
    site.reach_server();
}

const FULL_BY_NAME: &str = "AllowedIPs = 0.0.0.0/0, ::/0\nEndpoint = vpn.example:51820";

#[test]
fn a_full_tunnel_waits_for_slow_dns_and_its_own_queries_do_too() {
    let site = Site::new();
    let dns = NameServer::start(&site);
    dns.delay(Duration::from_millis(1300));
    site.configure("", FULL_BY_NAME);
    assert_has(&site.run("wg-daemon up wg0 2>&1"), &["vpn.example has not"]);
    dns.set("vpn.example", &["198.19.0.1"]);
    site.reach_server();
    assert_eq!(
        site.run("wg-daemon down wg0; wg-daemon up wg0 -v warn 2>&1"),
        ""
    );
    site.reach_server();
}

#[test]
fn a_full_tunnel_uses_name_servers_that_the_host_learns_later() {
    let site = Site::new();
    let dns = NameServer::start(&site);
    dns.set("vpn.example", &["198.19.0.1"]);
    site.configure("", &FULL_BY_NAME.replace(".example", ""));
    let fill = "printf 'nameserver 198.19.0.1\\nsearch example\\n' >resolv.conf";
    // First while `up` still waits, and then after it has given up.
    for script in [
        format!("(sleep 2; {fill}) & wg-daemon up wg0; wait"),
        format!("wg-daemon up wg0; {fill}"),
    ] {
        site.run(&format!(": >resolv.conf; {script}"));
        site.reach_server();
        site.run("wg-daemon down wg0");
    }
}

#[test]
fn a_full_tunnel_finds_its_peer_through_a_forwarder_on_the_host() {
    let site = Site::new();
    let dns = NameServer::start(&site);
    dns.forward_from(&site);
    site.write("resolv.conf", "nameserver 127.0.0.1\n", 0o644);
    site.configure("", FULL_BY_NAME);
    let before = site.surroundings();
    let is_exempt = || site.run("ip rule").contains("dport 53");
    site.run("wg-daemon up wg0");
    wait_until("the exemption", is_exempt);
    site.crash();
    site.run("wg-daemon down wg0");
    assert_eq!(site.surroundings(), before);

    site.run("wg-daemon up wg0");
    dns.set("vpn.example", &["198.19.0.1"]);
    site.reach_server();
    wait_until("the end of the exemption", || !is_exempt());
}

#[test]
fn status_says_when_every_name_server_is_inside_the_tunnel() {
    let (inside, other) = ("--add-host vpn.example:ADDRESS", "Check its spelling");
    let cases = [
        ("10.0.0.2", "", NAMED, inside),
        ("10.8.0.1", "DNS = 10.8.0.1", FULL_BY_NAME, inside),
        // A marked query reaches these.
        ("198.19.0.1", "DNS = 198.19.0.1", FULL_BY_NAME, other),
        ("198.19.0.1", "DNS = 10.0.0.2", FULL_BY_NAME, other),
    ];
    let check = |(server, interface, peer, expected): (&str, &str, &str, &str)| {
        let site = Site::new();
        let _dns = NameServer::start(&site);
        site.write("resolv.conf", format!("nameserver {server}\n"), 0o644);
        site.configure(interface, peer);
        site.run("wg-daemon up wg0");
        let said = site.refuse("wg-daemon status wg0 --check", "no-endpoint");
        assert_has(&said, &[expected]);
    };
    // They run side by side, since `up` waits ten seconds for a server that is out of reach.
    std::thread::scope(|scope| {
        for case in cases {
            scope.spawn(move || check(case));
        }
    });
}
