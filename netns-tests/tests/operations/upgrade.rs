//! The current build takes over what each earlier release raised and stored.

use netns_tests::{Implementation, Key, Machine, Release, Signal, wait_until};
use serde_json::Value;

use crate::site::{FULL_TUNNEL, Site, assert_has, assert_same};

const INTERFACE: &str = "ListenPort = 4000\nDNS = 10.0.0.2\nPostDown = echo down >>/run/hooks";

/// A full tunnel that `release` serves, and the host as it was before.
fn raised_by(release: Release, more: &str) -> (Site, String) {
    let site = Site::new();
    site.configure(&format!("{INTERFACE}\n{more}"), FULL_TUNNEL);
    let before = site.surroundings();
    site.run(&format!("{} up wg0", release.program().display()));
    site.reach_server();
    (site, before)
}

/// Every field of `old` is in `new` too, with a value of the same type.
#[track_caller]
fn assert_keeps_fields(old: &Value, new: &Value, path: &str) {
    match old {
        Value::Object(fields) => fields.iter().for_each(|(name, old)| {
            let new = new.get(name).unwrap_or_else(|| panic!("no {path}/{name}"));
            assert_keeps_fields(old, new, &format!("{path}/{name}"));
        }),
        Value::Array(items) => items.iter().enumerate().for_each(|(index, old)| {
            assert_keeps_fields(old, &new[index], &format!("{path}/{index}"));
        }),
        Value::Number(_) => assert!(new.is_number(), "{path} is {new}"),
        _ if path.ends_with("/version") => assert!(new.is_string(), "{path} is {new}"),
        _ => assert_eq!(new, old, "{path}"),
    }
}

fn status_by(release: Release, site: &Site) -> Value {
    let program = release.program();
    let status = site.run(&format!("{} status wg0 --json", program.display()));
    status.parse::<Value>().unwrap()["interfaces"][0].take()
}

#[test]
fn a_running_release_is_shown_reloaded_and_taken_down() {
    for release in Release::all() {
        let (site, before) = raised_by(release, "SaveConfig = true");
        assert_keeps_fields(&status_by(release, &site), &site.status(), "");
        assert_has(&site.run("wg-daemon status"), &["name: server"]);

        let (filed, added) = (Key::random(), Key::random());
        let peer = format!("[Peer]\n# Name = new\nPublicKey = {filed}\nAllowedIPs = 10.7.0.0/16\n");
        let edited = site.read("wireguard/wg0.conf") + &peer;
        site.write("wireguard/wg0.conf", edited, 0o600);
        site.edit("DNS = 10.0.0.2", "DNS = 10.0.0.3");
        site.run("wg-daemon reload wg0");
        site.reach_server();
        assert_has(&site.surroundings(), &["10.7.0.0/16 dev wg0", "10.0.0.3"]);
        assert_eq!(site.status()["peers"][1]["name"], "new");

        site.run(&format!("wg set wg0 peer {added}; wg-daemon down wg0"));
        site.expect_processes(0);
        assert_same(&site.surroundings(), &before, release.commit());
        assert_eq!(site.read("run/hooks"), "down\n");
        let saved = site.read("wireguard/wg0.conf");
        assert_has(&saved, &[&filed.to_string(), &added.to_string()]);
    }
}

/// The release's manager is still running, and must understand what the reload stored.
#[test]
fn a_release_cleans_up_after_our_reload() {
    for release in Release::all() {
        let (site, before) = raised_by(release, "");
        site.edit("DNS = 10.0.0.2", "DNS = 10.0.0.3\nAddress = 10.9.0.1/24");
        site.run("wg-daemon reload wg0");
        site.signal(site.processes()[0], Signal::SIGTERM);
        site.expect_processes(0);
        assert_same(&site.surroundings(), &before, release.commit());
    }
}

#[test]
fn what_a_crashed_release_left_is_undone() {
    for release in Release::all() {
        let (site, before) = raised_by(release, "");
        site.signal(site.processes()[0], Signal::SIGKILL);
        site.expect_processes(0);
        assert_ne!(site.surroundings(), before);
        site.run("wg-daemon down wg0");
        assert_same(&site.surroundings(), &before, release.commit());
        assert_eq!(site.read("run/hooks"), "down\n");
    }
}

#[test]
fn a_file_that_a_release_saved_gives_the_same_interface() {
    for release in Release::all() {
        let (site, _) = raised_by(release, "SaveConfig = true");
        let (peer, secret, program) = (Key::random(), Key::random(), release.program());
        site.run(&format!(
            "wg set wg0 peer {peer} preshared-key <(echo {secret}) allowed-ips 10.0.0.9 \
             endpoint [2001:db8::9]:9 persistent-keepalive 600"
        ));
        let state = || site.run("wg showconf wg0; ip -brief address show wg0; ip rule");
        let (raised, status) = (state(), status_by(release, &site));
        site.run(&format!("{} down wg0; wg-daemon up wg0", program.display()));
        site.reach_server();
        assert_same(&state(), &raised, release.commit());
        assert_eq!(site.status()["peers"][0]["name"], "server");
        assert_keeps_fields(&status["drops"], &site.status()["drops"], "/drops");
    }
}

#[test]
fn a_new_package_restarts_the_unit_on_the_same_link() {
    for release in Release::all() {
        let site = Site::new();
        let hooks = "PostUp = echo up >>/run/hooks\nPostDown = echo down >>/run/hooks";
        site.configure(
            &format!("ListenPort = 4000\n{hooks}"),
            "AllowedIPs = 0.0.0.0/0, ::/0",
        );
        let before = site.surroundings();
        let machine = Machine::boot_release(&site.namespace, release);
        machine.configure(&site.read("wireguard/wg0.conf"));
        machine.run("systemctl start wg-daemon@wg0");
        let key = site.keys.public;
        site.server
            .set(&format!("peer {key} endpoint 198.18.0.1:4000"));
        site.server.namespace.reach("10.0.0.1".parse().unwrap());
        let noted = "grep -q 198.18.0.2: /run/wireguard/wg0.endpoints";
        wait_until("the endpoint to be noted", || {
            machine.try_run(noted).is_ok()
        });
        let state = || site.surroundings() + &machine.run("ip link show wg0; wg showconf wg0");
        let raised = state();

        machine.upgrade(&Implementation::Ours.program());
        // A process of the release would be running a file that dpkg has replaced.
        machine.run("for pid in $(pgrep --exact wg-daemon); do test /proc/$pid/exe -ef /usr/bin/wg-daemon; done");
        // The file has no endpoint, so the one in this state came from the release's note.
        assert_same(&state(), &raised, release.commit());
        site.reach_server();

        machine.run("systemctl reload wg-daemon@wg0; systemctl stop wg-daemon@wg0");
        assert_same(&site.surroundings(), &before, release.commit());
        let left = machine.run("cat /run/hooks; ls -A /run/wireguard");
        assert_eq!(left, "up\ndown");
    }
}
