//! The manager among a host's other routes, rules and tools.

use netns_tests::{Link, Namespace, wait_until};

use crate::site::{FULL_TUNNEL, SPLIT_TUNNEL, Site, assert_has, assert_same};

/// Longer than the manager takes to react, for tests in which it must not.
const WHILE: &str = "sleep 1.5";

#[test]
fn rules_and_routes_that_vanish_are_put_back() {
    let site = Site::new();
    site.configure("", &format!("{FULL_TUNNEL}\nAllowedIPs = 10.7.0.0/16"));
    site.run("wg-daemon up wg0 --log log --exclude 192.0.2.0/25");
    site.reach_server();
    // Routes are listed in the order in which they came.
    let state = || {
        let mut lines: Vec<_> = site.surroundings().lines().map(String::from).collect();
        lines.sort();
        lines.join("\n")
    };
    let raised = state();
    for damage in [
        "for ip in -4 -6; do ip $ip rule delete table 51820; done",
        "ip rule delete suppress_prefixlength 0; ip rule delete to 192.0.2.0/25",
        "ip route delete 10.7.0.0/16; ip -6 route flush table 51820",
        "ip link set wg0 down; ip link set wg0 up",
        "ip link set wg0 down; sleep 0.5; ip link set wg0 up",
    ] {
        let lines = || site.read("log").matches("put back").count();
        let before = lines();
        site.run(damage);
        wait_until(damage, || lines() > before && state() == raised);
    }
    site.reach_server();
}

#[test]
fn what_a_hook_moved_and_what_table_off_leaves_out_stay_so() {
    let moves = "PostUp = ip rule delete table 51820; ip rule delete suppress_prefixlength 0\n\
                 PostUp = ip rule add priority 91 not fwmark 51820 table 51820\n\
                 PostUp = ip rule add priority 80 table main suppress_prefixlength 0\n\
                 PostUp = ip -6 rule delete table 51820; ip route delete 10.7.0.0/16";
    let site = Site::new();
    let before = site.surroundings();
    for interface in [moves, "Table = off"] {
        site.configure(
            interface,
            &format!("{FULL_TUNNEL}\nAllowedIPs = 10.7.0.0/16"),
        );
        site.run("wg-daemon up wg0");
        let raised = site.surroundings();
        assert!(!raised.contains("10.7.0.0/16"));
        site.run(&format!(
            "ip route add 10.8.0.0/16 dev veth0; ip route delete 10.8.0.0/16; {WHILE}
             wg-daemon reload wg0"
        ));
        assert_same(&site.surroundings(), &raised, interface);
        site.run("wg-daemon down wg0");
        assert_same(&site.surroundings(), &before, interface);
    }
}

#[test]
fn a_change_of_network_reaches_the_peer_and_the_mtu() {
    let site = Site::up("", FULL_TUNNEL);
    let mtu = || site.run("ip link show wg0 | grep -o 'mtu [0-9]*'");
    assert_eq!(mtu(), "mtu 1420");
    Link::join(&site.namespace, &site.server.namespace, 1);
    // Nothing is being sent, so only the manager can tell the server.
    site.run(
        "ip link set veth1 mtu 1400; ip link delete veth0; ip route add default via 198.18.1.2",
    );
    let seen_at = || site.server.show("endpoints");
    wait_until("the new address", || seen_at().contains("198.18.1.1:"));
    wait_until("the new MTU", || mtu() == "mtu 1320");
    site.reach_server();

    site.run(&format!(
        "ip link set wg0 mtu 1300; ip link set veth1 mtu 1500; {WHILE}"
    ));
    assert_eq!(mtu(), "mtu 1300");
}

#[test]
fn a_narrow_uplink_still_carries_ipv6() {
    let site = Site::new();
    site.configure("", FULL_TUNNEL);
    site.edit(", fd00::1/64", "");
    let said = site.run("ip link set veth0 mtu 1340; wg-daemon up wg0 2>&1; ip link show wg0");
    assert_has(&said, &["IPv6 needs an MTU of at least 1280", "mtu 1280"]);
}

#[test]
fn resolvectl_is_given_the_plain_name() {
    let site = Site::new();
    site.configure("DNS = 10.0.0.2", SPLIT_TUNNEL);
    site.write(
        "bin/resolvectl",
        "#!/bin/sh\necho $1 $2 >>$SITE/calls",
        0o755,
    );
    let calls = |install: &str| {
        site.run(&format!(
            "mkdir -p upper/resolvconf; echo 'tun*' >upper/resolvconf/interface-order
             cp -r wireguard upper; mount -t overlay -o lowerdir=upper:/etc overlay /etc
             rm -f calls bin/resolvconf; {install}; wg-daemon up wg0; wg-daemon down wg0; cat calls"
        ))
    };
    assert_eq!(
        calls("cp bin/resolvectl bin/resolvconf"),
        "-a tun.wg0\n-d tun.wg0"
    );
    assert_eq!(calls("ln -s resolvectl bin/resolvconf"), "-a wg0\n-d wg0");
}

#[test]
fn check_names_the_tools_that_are_missing() {
    let site = Site::new();
    site.configure("DNS = 10.0.0.2\nPostUp = true", FULL_TUNNEL);
    assert!(
        !site
            .run("wg-daemon check wg0 2>&1")
            .contains("not installed")
    );
    let said = site.run(
        "rm bin/resolvconf
         for tool in $(type -aP resolvconf nft iptables-restore bash | xargs realpath | sort -u); do
             mount --bind /dev/null $tool
         done
         wg-daemon check wg0 2>&1",
    );
    assert_has(
        &said,
        &["need bash", "needs resolvconf", "needs nft or", "valid"],
    );
}

#[test]
fn a_reload_knows_its_routes_while_others_change() {
    let nets: Vec<_> = (0..2000).map(|n| format!("fd07:{n}::/32")).collect();
    let site = Site::up(
        "",
        &format!("{SPLIT_TUNNEL}\nAllowedIPs = {}", nets.join(",")),
    );
    let routes = |verb| -> String {
        let line = |n| format!("route {verb} fd05:{n}::/32 dev veth0\n");
        (0..50).map(line).collect()
    };
    site.write(
        "churn",
        (routes("add") + &routes("delete")).repeat(500),
        0o600,
    );
    let churn = site.path("churn");
    let churn = format!(
        "bash -c 'for _ in {{1..200}}; do ip -6 -batch {}; done'",
        churn.display()
    );
    let _churn = site.namespace.spawn(&churn);
    site.run("for _ in {1..10}; do wg-daemon reload wg0; done");

    site.edit("fd07:0::/32", "fd08::/32");
    site.run("ip route add fd08::/32 dev veth0");
    site.refuse("wg-daemon reload wg0", "another link has");
    assert!(!site.run("ip -6 route show fd08::/32").contains("wg0"));
}

#[test]
fn a_rule_of_somebody_else_need_not_parse() {
    let site = Site::new();
    site.configure("", FULL_TUNNEL);
    site.run(r"ip rule add iif $'\xff\xfe' table 7; wg-daemon up wg0");
    site.reach_server();
    assert_eq!(
        site.run("wg-daemon down wg0; ip rule | grep -ac 'lookup 7'"),
        "1"
    );
}

#[test]
fn the_routes_of_others_are_never_read() {
    let site = Site::new();
    let line = |n: u32| {
        format!(
            "route add 100.{}.{}.0/24 dev veth0\n",
            64 + n / 256,
            n % 256
        )
    };
    site.write("routes", (0..10_000).map(line).collect::<String>(), 0o600);
    site.configure("PostUp = true", "AllowedIPs = 0.0.0.0/0, ::/0, 10.7.0.0/16");
    // Each route would be a message of some 60 bytes.
    let received = site.run(
        "ip -batch routes
         for command in up reload down; do
             strace -D -f -ff -qq -o trace.$command -e trace=recvfrom -e verbose=none \
                 wg-daemon $command wg0 &>/dev/null
         done
         cat trace.* | awk '$NF ~ /^[0-9]+$/ { sum += $NF } END { print sum }'",
    );
    let received: u32 = received.parse().unwrap();
    assert!((1_000..300_000).contains(&received), "{received} bytes");
}

#[test]
fn up_returns_to_a_caller_that_captures_its_log() {
    let site = Site::new();
    site.configure("", SPLIT_TUNNEL);
    let said = site.run("timeout 30 bash -c 'echo \"$(LOG_LEVEL=info wg-daemon up wg0 2>&1)\"'");
    assert_has(&said, &["wg0 is up"]);
    site.reach_server();
}

#[test]
fn a_name_in_use_elsewhere_is_traced_to_its_namespace() {
    let site = Site::up("", SPLIT_TUNNEL);
    let (ours, other) = (site.namespace.path(), Namespace::new());
    let up = format!("nsenter --net={} wg-daemon up wg0", other.path());
    let inode = site.run("readlink /proc/self/ns/net");
    assert_has(&site.refuse(&up, "already up"), &[&inode, "share"]);
    let name =
        format!("mkdir /run/netns; touch /run/netns/blue; mount --bind {ours} /run/netns/blue");
    site.refuse(&format!("{name}; {up}"), "namespace \"blue\"");
}

#[test]
fn a_server_whose_way_to_a_client_changes_stays_at_the_address_that_was_dialled() {
    let site = Site::new();
    site.configure("ListenPort = 4000", "AllowedIPs = 10.0.0.2");
    let (client, key) = (&site.server, site.keys.public);
    Link::join(&site.namespace, &client.namespace, 1);
    site.run("ip address add 192.0.2.1 dev lo; wg-daemon up wg0 --log log");
    client
        .namespace
        .run("ip route add 192.0.2.1 via 198.18.0.1");
    client.set(&format!("peer {key} endpoint 192.0.2.1:4000"));
    client.namespace.reach([10, 0, 0, 1].into());
    // The manager notes the way at the first change, and compares at the next.
    for gateway in ["dev veth0", "via 198.18.1.2", "dev veth0", "via 198.18.1.2"] {
        site.run(&format!("ip route replace 198.18.0.2 {gateway}; sleep 0.7"));
    }
    assert!(
        !site.read("log").contains("contacting"),
        "{}",
        site.read("log")
    );
    assert_eq!(client.peer(key).endpoint, "192.0.2.1:4000".parse().ok());
}

#[test]
fn the_last_of_two_full_tunnels_switches_off_what_the_first_switched_on() {
    let site = Site::new();
    site.configure("", FULL_TUNNEL);
    let before = site.surroundings();
    site.run(
        "sed 's/10.0.0.1/10.1.0.1/; s/fd00::1/fd01::1/' wireguard/wg0.conf >wg1.conf; chmod 600 wg1.conf
         wg-daemon up wg0; wg-daemon up ./wg1.conf; wg-daemon down wg0; wg-daemon down wg1",
    );
    site.expect_processes(0);
    assert_same(&site.surroundings(), &before, "down");
}

#[test]
fn a_read_only_setting_is_refused_with_the_flag_for_a_container() {
    let site = Site::new();
    site.configure("", FULL_TUNNEL);
    site.namespace
        .sysctl("net/ipv4/conf/all/src_valid_mark", "0");
    let up = "mount --bind -o ro /proc/sys /proc/sys; wg-daemon up wg0";
    site.refuse(up, "with --sysctl net.ipv4.conf.all.src_valid_mark=1");
}
