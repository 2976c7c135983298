//! SaveConfig loses no peer and no edit, and spills no key.

use netns_tests::{Key, Signal, wait_until};

use crate::site::{FULL_TUNNEL, SPLIT_TUNNEL, Site, assert_has};

const SAVE: &str = "SaveConfig = true";
const FILE: &str = "wireguard/wg0.conf";

/// Puts a directory on a small disk of its own, which `fill` then fills.
pub const SMALL_DISK: &str = "
    shrink() { mkdir -p $1; cp -a $1 held; mount -t tmpfs -o size=256k tmpfs $1; cp -a held/. $1; rm -r held; }
    fill() { head -c 1M /dev/zero >$1/filler 2>/dev/null || true; }";

fn keys<const N: usize>() -> [String; N] {
    std::array::from_fn(|_| Key::random().to_string())
}

#[test]
fn a_shutdown_that_signals_both_processes_saves() {
    let site = Site::new();
    site.configure(SAVE, SPLIT_TUNNEL);
    for peer in keys::<5>() {
        site.run(&format!("wg-daemon up wg0; wg set wg0 peer {peer}"));
        let [manager, daemon] = site.processes()[..] else {
            panic!("not two processes")
        };
        // The manager is held back, so the packet process has every chance to go first.
        site.run(&format!(
            "kill -STOP {manager}; kill -TERM {daemon} {manager}; sleep 0.1; kill -CONT {manager}"
        ));
        site.expect_processes(0);
        assert_has(&site.read(FILE), &[&peer]);
    }
}

#[test]
fn edits_and_changes_at_run_time_are_merged() {
    let [revoked, dropped, written, set] = keys();
    let section = |key: &str| format!("[Peer]\nPublicKey = {key}\n");
    let interface = format!(
        "{SAVE}\nPreDown = true\n{}{}",
        section(&revoked),
        section(&dropped)
    );
    let site = Site::up(&interface, SPLIT_TUNNEL);
    site.run(&format!("wg set wg0 peer {set} peer {dropped} remove"));
    site.edit(
        &section(&revoked),
        &format!("MTU = 1300\n{}", section(&written)),
    );
    site.edit("10.0.0.2, fd00::2", "10.0.0.2, 10.7.0.0/16");
    assert_has(&site.run("wg-daemon down wg0 2>&1"), &["edits are merged"]);
    let saved = site.read(FILE);
    assert_has(&saved, &[&written, &set, "MTU = 1300", "10.7.0.0/16"]);
    assert!(
        !saved.contains(&revoked) && !saved.contains(&dropped),
        "{saved}"
    );
}

#[test]
fn a_full_disk_refuses_down_before_its_hooks_and_a_signal_saves_elsewhere() {
    let (site, [peer]) = (Site::new(), keys());
    site.configure(
        &format!("{SAVE}\nPreDown = echo ran >>$SITE/hooks"),
        SPLIT_TUNNEL,
    );
    // There is room for the file as it is, but not for what it has to become.
    let said = site.run(&format!(
        "{SMALL_DISK}; shrink /etc/wireguard; mkdir spare; export STATE_DIRECTORY=$SITE/spare
         wg-daemon up wg0 --log log
         wg set wg0 peer {peer} allowed-ips $(seq -f 10.8.%g.0/24 -s, 0 255),$(seq -f 10.9.%g.0/24 -s, 0 255)
         fill /etc/wireguard; truncate -s -4096 /etc/wireguard/filler
         wg-daemon down wg0 2>&1 && exit 1; test ! -e hooks"
    ));
    assert_has(&said, &["No space left", "stays up"]);
    site.reach_server();
    site.signal(site.processes()[0], Signal::SIGTERM);
    site.expect_processes(0);
    let copy = site.run("echo $SITE/spare/*");
    assert_has(&site.read("log"), &[&copy]);
    let saved = site.run(&format!("stat -c 'mode %a' {copy}; cat {copy} hooks"));
    assert_has(&saved, &["mode 600", &peer, "10.9.255.0/24", "ran"]);
}

#[test]
fn a_disk_that_fills_during_pre_down_does_not_keep_the_link() {
    let (site, [early, late]) = (Site::new(), keys());
    let hook = format!("PreDown = wg set %i peer {late}; fill /etc/wireguard");
    site.configure(&format!("{SAVE}\n{hook}"), SPLIT_TUNNEL);
    let saved = site.run(&format!(
        "{SMALL_DISK}; export -f fill; shrink /etc/wireguard; mkdir spare
         wg-daemon up wg0; wg set wg0 peer {early}
         STATE_DIRECTORY=$SITE/spare wg-daemon down wg0 && exit 1; cat /etc/wireguard/wg0.conf"
    ));
    assert!(!site.namespace.has_link("wg0"));
    assert_has(&saved, &[&early]);
    assert_has(&site.run("cat spare/*"), &[&early, &late]);
}

#[test]
fn a_reload_on_a_nearly_full_run_directory_is_all_or_nothing() {
    let site = Site::new();
    site.configure("", FULL_TUNNEL);
    // With so many peers the new record needs more blocks than the old one.
    let peers = keys::<60>().map(|key| format!("[Peer]\nPublicKey = {key}\n"));
    site.write("more", peers.concat() + "AllowedIPs = 10.7.0.0/16\n", 0o600);
    let outcomes = site.run(&format!(
        "{SMALL_DISK}; shrink /run/wireguard; wg-daemon up wg0
         cat more >>{FILE}
         fill /run/wireguard
         for _ in {{1..8}}; do
             wg-daemon reload wg0 &>/dev/null && status=0 || status=$?
             echo $status $(wg show wg0 peers | wc -l) $(ip route show 10.7.0.0/16 | wc -l)
             if [ $status = 0 ]; then break; fi
             truncate -s -4096 /run/wireguard/filler
         done"
    ));
    let mut outcomes: Vec<_> = outcomes.lines().collect();
    outcomes.dedup();
    assert_eq!(outcomes, ["1 1 0", "0 61 1"]);
}

#[test]
fn what_a_hook_loaded_is_not_written() {
    let (site, [shared, hooked, set]) = (Site::new(), keys());
    let (private, server) = (site.keys.private.to_string(), site.server.keys.public);
    site.write("private", &private, 0o600);
    site.write("shared", &shared, 0o600);
    let hooks = format!(
        "PreUp = wg set %i private-key $SITE/private\n\
         PostUp = wg set %i peer {server} preshared-key $SITE/shared\n\
         PostUp = wg set %i peer $(cat $SITE/hooked) preshared-key $SITE/shared"
    );
    site.write("hooked", &hooked, 0o600);
    site.configure(&format!("{SAVE}\n{hooks}"), SPLIT_TUNNEL);
    site.edit(&format!("PrivateKey = {private}"), "");
    site.run(&format!(
        "wg-daemon up wg0; wg set wg0 peer {set}; wg-daemon reload wg0 --dry-run; wg-daemon down wg0"
    ));
    let saved = site.read(FILE);
    assert_has(&saved, &[&set]);
    for absent in ["PrivateKey", &shared, &hooked] {
        assert!(!saved.contains(absent), "{absent} in {saved}");
    }
}

#[test]
fn a_save_that_is_killed_leaves_no_copy_of_the_key() {
    let site = Site::new();
    site.configure(SAVE, SPLIT_TUNNEL);
    for (call, [peer]) in ["fsync", "linkat", "rename,renameat"].map(|call| (call, keys())) {
        let files = site.run(&format!(
            "wg-daemon up wg0; wg set wg0 peer {peer}
             strace -qq -o /dev/null -e inject={call}:signal=KILL wg-daemon down wg0 && exit 1
             ls -A wireguard"
        ));
        // Only between its last two system calls does the new file have a name of its own.
        assert!(files == "wg0.conf" || call.starts_with("rename"), "{files}");
        assert_eq!(site.run("wg-daemon down wg0; ls -A wireguard"), "wg0.conf");
        assert_has(&site.read(FILE), &[&peer]);
        site.expect_processes(0);
    }
}

#[test]
fn a_link_that_is_down_or_vanishes_during_the_save_costs_the_file_no_address() {
    let site = Site::new();
    site.configure("SaveConfig = true", SPLIT_TUNNEL);
    let assert_whole = |case: &str| {
        let saved = site.read("wireguard/wg0.conf");
        assert!(
            saved.contains("10.0.0.1/24") && saved.contains("fd00::1/64"),
            "{case}: {saved}"
        );
    };
    site.run("wg-daemon up wg0; ip link set wg0 down; wg-daemon down wg0");
    assert_whole("down");
    // The save asks the daemon and the kernel a few questions, and the link goes after each.
    for question in 1..=6 {
        site.expect_processes(0);
        site.run("wg-daemon up wg0; : >trace");
        let daemon = site.processes()[1];
        let stop = format!("-e trace=sendto -e inject=sendto:signal=STOP:when={question}");
        let mut down = site.spawn(&format!("strace -o trace {stop} wg-daemon down wg0"));
        wait_until("down to stop", || {
            site.read("trace").contains("stopped by SIGSTOP")
        });
        site.signal(daemon, Signal::SIGKILL);
        wait_until("the link to go", || !site.namespace.has_link("wg0"));
        site.run(&format!("kill -CONT $(pgrep -P {})", down.pid()));
        down.wait();
        assert_whole(&format!("after question {question}"));
        assert!(!down.log().contains("stays up"), "{}", down.log());
    }
}

#[test]
fn down_by_name_uses_the_file_that_raised_the_interface() {
    let site = Site::new();
    site.configure(&format!("{SAVE}\nPostDown = echo mine"), SPLIT_TUNNEL);
    site.run("cp wireguard/wg0.conf .");
    site.edit("echo mine", "echo other");
    for before in ["", "rm wireguard/wg0.conf"] {
        site.run(before);
        let (other, added) = (site.read(FILE), Key::random());
        site.run(&format!("wg-daemon up ./wg0.conf; wg set wg0 peer {added}"));
        if !other.is_empty() {
            let listed = site.run("wg-daemon reload wg0 --dry-run");
            assert_has(
                &listed,
                &["run from \"/etc/wireguard/wg0.conf\" in place of"],
            );
        }
        assert_eq!(site.run("wg-daemon down wg0"), "mine");
        assert_has(&site.read("wg0.conf"), &[&added.to_string()]);
        assert_eq!(site.read(FILE), other);
        site.expect_processes(0);
    }
}
