use netns_tests::{Key, KeyPair, Signal, wait_until};

use crate::site::{FULL_TUNNEL, SPLIT_TUNNEL, Site, assert_has, assert_same};

#[test]
fn an_untouched_peer_keeps_its_keys_and_loses_no_packet() {
    let site = Site::up("", FULL_TUNNEL);
    let before = site.status();
    let mut ping = site.namespace.spawn("ping -n -i 0.005 -w 60 10.0.0.2");
    let original = site.read("wireguard/wg0.conf");
    for round in 0..10 {
        let (key, address) = (
            Key::random(),
            format!("[Interface]\nAddress = 10.9.{round}.1/24"),
        );
        let more = format!("[Peer]\nPublicKey = {key}\nAllowedIPs = 10.8.{round}.0/24\n{address}");
        site.write("wireguard/wg0.conf", original.clone() + &more, 0o600);
        assert_has(
            &site.run("wg-daemon reload wg0"),
            &["1 peer(s) added, 0 changed"],
        );
    }
    let replies = || ping.log().matches("icmp_seq=").count();
    let so_far = replies();
    wait_until("later replies", || replies() > so_far + 2);
    ping.signal(Signal::SIGINT);
    ping.wait();
    let log = ping.log();
    for (sequence, line) in (1..).zip(log.lines().filter(|line| line.contains("icmp_seq="))) {
        assert_has(line, &[&format!("icmp_seq={sequence} ttl")]);
    }
    let after = site.status();
    for field in [
        "/listen_port",
        "/fwmark",
        "/handshakes",
        "/peers/0/last_handshake",
    ] {
        assert_eq!(after.pointer(field), before.pointer(field), "{field}");
    }
    assert!(after["peers"][0]["rx_bytes"].as_u64() > before["peers"][0]["rx_bytes"].as_u64());
}

#[test]
fn a_reload_ends_where_a_fresh_start_would() {
    let site = Site::up("FwMark = 9\nListenPort = 4000", SPLIT_TUNNEL);
    let state = || {
        let state = site.surroundings()
            + &site.run("wg showconf wg0; ip link show wg0 | grep -o 'mtu [0-9]*'");
        // A rule's priority depends on which others there were.
        let mut lines: Vec<_> = state
            .lines()
            .map(|l| l.rsplit(":\t").next().unwrap())
            .collect();
        lines.sort_unstable();
        lines.join("\n")
    };
    let extras = format!("PersistentKeepalive = 25\nPresharedKey = {}", Key::random());
    let with_extras = format!("10.7.0.0/16\n{extras}");
    for (from, to) in [
        ("10.0.0.2, fd00::2", with_extras.as_str()),
        (&extras, ""),
        ("10.0.0.1/24, fd00::1/64", "10.0.0.5/24, fd00::1/80"),
        ("4000", "4001\nMTU = 1300\nDNS = 10.0.0.2"),
        ("10.7.0.0/16", "10.7.0.0/16, 0.0.0.0/0, ::/0"),
        ("FwMark = 9", "FwMark = 10\nDNS = 10.0.0.3"),
        (", 0.0.0.0/0", ""),
        ("MTU = 1300\nDNS = 10.0.0.2", "Table = 1234"),
        ("DNS = 10.0.0.3", "Table = off"),
        ("198.18.0.2", "198.19.0.1"),
        (
            &site.keys.private.to_string(),
            &KeyPair::generate().private.to_string(),
        ),
    ] {
        site.edit(from, to);
        site.run("wg-daemon reload wg0");
        let reloaded = state();
        site.run("wg-daemon down wg0; wg-daemon up wg0");
        site.expect_processes(2);
        assert_same(&reloaded, &state(), to);
    }
}

#[test]
fn a_bad_file_changes_nothing() {
    let site = Site::up("DNS = 10.0.0.2", FULL_TUNNEL);
    let _busy = site.namespace.udp(([0, 0, 0, 0], 4000));
    let state = || site.surroundings() + &site.run("wg showconf wg0; ip link show wg0");
    let before = state();
    let changes = "DNS = 10.0.0.3\nMTU = 1300\nAddress = 10.9.0.1/24\nFwMark = 5";
    for (interface, server, cause) in [
        ("ListenProt = 1", "", "did you mean ListenPort"),
        ("ListenPort = 4000", "", "listen on port 4000"),
        ("", "AllowedIPs = 198.18.0.0/24", "another link has"),
    ] {
        let server = format!("AllowedIPs = 0.0.0.0/0, 10.7.0.0/28\n{server}");
        site.configure(&format!("{changes}\n{interface}"), &server);
        site.refuse("wg-daemon reload wg0", cause);
        assert_same(&state(), &before, cause);
    }
    site.reach_server();
    assert_eq!(site.status()["handshakes"], 1);
}

#[test]
fn a_roamed_endpoint_and_keys_from_a_hook_stay() {
    let site = Site::new();
    let (private, secret) = (site.keys.private, Key::random());
    let (us, server) = (site.keys.public, site.server.keys.public);
    site.server
        .set(&format!("peer {us} preshared-key <(echo {secret})"));
    let hook = format!(
        "PostUp = wg set %i private-key <(echo {private}) peer {server} \
         preshared-key <(echo {secret}) endpoint 198.19.0.1:51820"
    );
    site.configure(&hook, SPLIT_TUNNEL);
    site.edit("PrivateKey", "#");
    site.run("wg-daemon up wg0");
    site.reach_server();
    let before = site.run("wg showconf wg0");
    assert_has(&site.run("wg-daemon reload wg0"), &["0 changed"]);
    assert_eq!(site.run("wg showconf wg0"), before);
}

#[test]
fn a_new_address_in_the_same_subnet_keeps_the_routes_of_others() {
    let site = Site::up("", SPLIT_TUNNEL);
    site.run(
        "sysctl -q net.ipv4.conf.{all,wg0}.promote_secondaries=0; ip route add 10.7.0.0/16 dev wg0",
    );
    site.edit("10.0.0.1/24", "10.0.0.5/24");
    assert_has(
        &site.run("wg-daemon reload wg0; ip route"),
        &["10.7.0.0/16 dev wg0"],
    );
}

#[test]
fn what_could_not_be_removed_is_reported_and_tried_again() {
    let site = Site::up("DNS = 10.0.0.2", SPLIT_TUNNEL);
    site.edit("DNS = 10.0.0.2", "");
    site.write("refuse-dns", "", 0o600);
    site.refuse("wg-daemon reload wg0", "cannot remove DNS");
    site.run("test -e resolvconf/wg0; rm refuse-dns; wg-daemon down wg0; test ! -e resolvconf/wg0");
}

#[test]
fn a_flushed_firewall_is_put_back() {
    let site = Site::up("", FULL_TUNNEL);
    let before = site.surroundings();
    assert_has(&before, &["wg-quick-wg0"]);
    for family in ["", "ip", "ip6"] {
        site.run(&format!("nft flush ruleset {family}; wg-daemon reload wg0"));
        assert_same(&site.surroundings(), &before, family);
    }
}

#[test]
fn what_an_up_hook_configured_stays_as_long_as_the_hook() {
    let (site, extra) = (Site::new(), Key::random());
    let server = site.server.keys.public;
    let peers = format!(
        "[Interface]\nListenPort = 4001\n[Peer]\nPublicKey = {extra}\nAllowedIPs = 10.7.0.0/16\n\
         [Peer]\nPublicKey = {server}\nAllowedIPs = 10.0.0.2, fd00::2, 10.8.0.0/16\n\
         PersistentKeepalive = 25"
    );
    site.write("peers.conf", peers, 0o600);
    let hook = "PostUp = wg addconf %i $SITE/peers.conf";
    site.configure(&format!("ListenPort = 4000\n{hook}"), SPLIT_TUNNEL);
    site.run("wg-daemon up wg0");
    let state = || site.surroundings() + &site.run("wg showconf wg0");
    let raised = state();
    let said = site.run("wg-daemon reload wg0");
    assert_eq!(said, "reloaded wg0: 0 peer(s) added, 0 changed, 0 removed");
    assert_same(&state(), &raised, "unchanged");

    site.edit("10.0.0.2, fd00::2", "10.0.0.2, fd00::2, 10.9.0.0/16");
    let nets = site.run("wg-daemon reload wg0; wg show wg0 allowed-ips");
    assert_has(&nets, &["10.7.0.0/16", "10.8.0.0/16", "10.9.0.0/16"]);

    site.edit(hook, "");
    let said = site.run("wg-daemon reload wg0");
    assert_has(&said, &["1 changed, 1 removed", "port from 4001 to 4000"]);
}

#[test]
fn a_reload_lists_what_it_does_and_a_dry_run_only_lists() {
    let (old, new) = (Key::random(), Key::random());
    let site = Site::up(&format!("[Peer]\nPublicKey = {old}"), SPLIT_TUNNEL);
    let problems = || site.status()["problems"].to_string();
    site.edit("[Interface]", "# A comment is no change.\n[Interface]");
    assert_eq!(problems(), "[]");

    let private = KeyPair::generate().private.to_string();
    site.edit(&site.keys.private.to_string(), &private);
    site.edit(&old.to_string(), &new.to_string());
    site.edit(
        "[Interface]",
        "[Interface]\nMTU = 1300\nPostUp = touch $SITE/hooks",
    );
    site.edit("10.0.0.2, fd00::2", "10.7.0.0/16");
    assert_has(&problems(), &["file-changed", "wg-daemon reload"]);
    let state = || site.surroundings() + &site.run("wg showconf wg0; cat run/wireguard/wg0.state");
    let before = state();
    let listed = site.run("wg-daemon reload wg0 --dry-run");
    assert_same(&state(), &before, "a dry run");
    assert_has(
        &listed,
        &[
            "would reload wg0: 1 peer(s) added, 1 changed, 1 removed",
            &format!("add peer {new}"),
            &format!("remove peer {old}"),
            "(\"server\"): AllowedIPs",
            "change the private key",
            "set the MTU to 1300",
            "set up the route to 10.7.0.0/16",
            "skip PostUp command 1",
        ],
    );
    assert!(!listed.contains(&private));
    let done = site.run("wg-daemon reload wg0; test ! -e hooks");
    assert_eq!(done, listed.replace("would reload", "reloaded"));
    assert_eq!(problems(), "[]");
}
