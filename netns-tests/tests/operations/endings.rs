//! However a tunnel ends, the host is as it was.

use netns_tests::{Namespace, Signal};

use crate::site::{FULL_TUNNEL, SPLIT_TUNNEL, Site, assert_has, assert_same};

/// A kill switch made of hooks, whose PreDown has to ask the daemon for the mark.
pub fn kill_switch_hooks() -> String {
    let rule = "OUTPUT ! -o %i -m mark ! --mark $(wg show %i fwmark) \
                -m addrtype ! --dst-type LOCAL -j REJECT";
    format!("PostUp = iptables -I {rule}\nPreDown = iptables -D {rule}")
}

fn rejecting_rules(site: &Site) -> usize {
    site.run("iptables -S OUTPUT").matches("REJECT").count()
}

#[test]
fn down_hooks_can_ask_for_the_mark_however_the_tunnel_ended() {
    let site = Site::new();
    site.configure(&kill_switch_hooks(), FULL_TUNNEL);
    for (ending, then) in [
        ("kill -KILL MANAGER", "wg-daemon down wg0"),
        ("kill -KILL DAEMON", "wg-daemon down wg0"),
        ("kill -KILL DAEMON", "wg-daemon up wg0; wg-daemon down wg0"),
        ("kill -TERM DAEMON MANAGER", ""),
        ("kill -TERM DAEMON", ""),
        ("ip link delete wg0", ""),
    ] {
        site.run("wg-daemon up wg0");
        assert_eq!(rejecting_rules(&site), 1);
        let [manager, daemon] = [0, 1].map(|index| site.processes()[index].to_string());
        site.run(
            &ending
                .replace("MANAGER", &manager)
                .replace("DAEMON", &daemon),
        );
        site.expect_processes(0);
        site.run(then);
        assert_eq!(rejecting_rules(&site), 0, "{ending}; {then}");
        assert_eq!(site.run("ls -A run/wireguard"), "");
        site.expect_processes(0);
    }
}

#[test]
fn a_container_that_lost_its_run_directory_gets_the_same_mark() {
    let site = Site::up(&kill_switch_hooks(), FULL_TUNNEL);
    site.crash();
    let mark = site.run("rm -r run/wireguard; wg-daemon up wg0; wg show wg0 fwmark");
    assert_eq!(mark, "0xca6c");
    site.namespace.reach("10.0.0.2".parse().unwrap());
}

#[test]
fn the_mark_of_a_crashed_tunnel_is_not_given_to_another() {
    let site = Site::up("", FULL_TUNNEL);
    site.crash();
    site.run("cp wireguard/wg0.conf wireguard/wg1.conf; wg-daemon up wg1; wg-daemon down wg0");
    assert_has(&site.run("ip route get 192.0.2.1"), &["dev wg1"]);
}

#[test]
fn a_firewall_that_never_came_does_not_block_the_next_start() {
    let site = Site::new();
    let before = site.surroundings();
    let broken = "#!/bin/sh\necho 'no kernel support' >&2; echo 'load nf_tables' >&2; exit 1";
    site.write("bin/nft", broken, 0o755);
    site.configure("", FULL_TUNNEL);
    site.refuse("wg-daemon up wg0", "no kernel support | load nf_tables");
    site.configure("", SPLIT_TUNNEL);
    assert_eq!(site.run("wg-daemon up wg0 -v warn 2>&1"), "");
    site.reach_server();
    site.run("wg-daemon down wg0; rm bin/nft");
    assert_same(&site.surroundings(), &before, "down");
}

#[test]
fn a_step_that_cannot_be_undone_is_reported_until_it_is_and_blocks_no_start() {
    let site = Site::up("PostDown = echo ran >>$SITE/hooks", FULL_TUNNEL);
    site.write("bin/nft", "#!/bin/sh\nexit 1", 0o755);
    site.refuse("wg-daemon down wg0", "cannot remove the firewall rules");
    site.refuse("wg-daemon down wg0", "cannot remove the firewall rules");
    site.configure("", SPLIT_TUNNEL);
    site.run("wg-daemon up wg0; rm bin/nft; wg-daemon down wg0");
    assert_eq!(site.run("nft list tables; cat hooks"), "ran");
}

#[test]
fn down_ends_a_tunnel_whose_link_a_hook_moved_or_renamed() {
    let (site, elsewhere) = (Site::new(), Namespace::new());
    for hook in [
        format!("ip link set %i netns {}", elsewhere.path()),
        "ip link set %i down; ip link set %i name other".into(),
    ] {
        site.configure(&format!("SaveConfig = true\nPostUp = {hook}"), SPLIT_TUNNEL);
        site.run("wg-daemon up wg0; wg-daemon down wg0");
        assert!(!elsewhere.has_link("wg0") && !site.namespace.has_link("other"));
        site.expect_processes(0);
        assert_has(&site.read("wireguard/wg0.conf"), &["10.0.0.1/24"]);
    }
}

#[test]
fn rules_that_a_hook_points_at_the_table_go_with_it() {
    let hook =
        "PostUp = ip rule add from 10.9.0.0/16 table 51820; ip -6 rule add oif lo table 51820";
    let site = Site::new();
    site.configure(hook, "AllowedIPs = 0.0.0.0/0");
    let before = site.surroundings();
    site.run("wg-daemon up wg0; wg-daemon down wg0");
    assert_same(&site.surroundings(), &before, "down");
}

#[test]
fn a_read_only_run_directory_does_not_stop_a_signal() {
    let site = Site::new();
    site.configure("DNS = 10.0.0.2", FULL_TUNNEL);
    let before = site.surroundings();
    site.run("wg-daemon up wg0");
    let manager = site.processes()[0];
    let remount = "mount --no-mtab -o remount,bind,ro /run";
    site.namespace
        .run(&format!("nsenter -t {manager} --mount {remount}"));
    site.signal(manager, Signal::SIGTERM);
    site.expect_processes(0);
    site.run("rm -r run/wireguard");
    assert_same(&site.surroundings(), &before, "stopped");
}

#[test]
fn status_names_what_a_crash_left_until_down() {
    let site = Site::up("DNS = 10.0.0.2", FULL_TUNNEL);
    assert!(!site.run("wg-daemon status").contains("left-over"));
    site.crash();
    let said = site.refuse("wg-daemon status wg0", "not up");
    assert_has(
        &said,
        &["left-over", "DNS", "routing rules", "wg-daemon down wg0"],
    );
    let all: serde_json::Value = site.run("wg-daemon status --json").parse().unwrap();
    assert_eq!(all["problems"][0]["code"], "left-over");
    assert_eq!(all["problems"][0]["interface"], "wg0");
    let after = site.run("wg-daemon down wg0; wg-daemon status");
    assert_eq!(after, "wg-daemon serves no interface");
}
