//! The package and its unit among a host's other packages and policies.

use std::fs;

use netns_tests::{Implementation, Machine, cache_directory, wait_until};

use crate::site::{SPLIT_TUNNEL, Site, assert_has};
use crate::systemd::{boot, property};

/// Unpacks openresolv, unbound, dnsmasq and AppArmor, which `make setup` has downloaded.
fn unpack_neighbours(machine: &Machine) {
    let packages = fs::read_dir(cache_directory().join("packages")).expect("use `make setup`");
    let paths = packages.map(|entry| entry.unwrap().path());
    for package in paths.filter(|path| path.extension().is_some_and(|end| end == "deb")) {
        machine.copy_in(&package, "/run/package.deb");
        machine
            .run("dpkg-deb --fsys-tarfile /run/package.deb | tar -x --keep-directory-symlink -C /");
    }
}

#[test]
fn the_package_obeys_policy_rc_d_and_adds_its_rules_to_the_profile_of_wg() {
    let site = Site::new();
    site.configure("", SPLIT_TUNNEL);
    let machine = boot(&site);
    unpack_neighbours(&machine);
    // It has the shape of Ubuntu's, and an administrator has added a rule without a line's end.
    machine.run(
        "printf '%s\n' 'include <tunables/global>' 'profile wg /usr/bin/wg {' \
             'include <abstractions/base>' 'include if exists <local/wg>' '}' >/etc/apparmor.d/wg
         printf '/srv/keys/* r,' >/etc/apparmor.d/local/wg
         printf '#!/bin/sh\necho $* >>/run/asked; exit 101\n' >/usr/sbin/policy-rc.d
         chmod +x /usr/sbin/policy-rc.d; systemctl start wg-daemon@wg0",
    );
    // The parser compiles the profile and lists its rules, but loads nothing.
    let rules = || {
        let parse = "apparmor_parser --skip-kernel-load --skip-cache /etc/apparmor.d/wg";
        machine.run(&format!("{parse}; {parse} --debug"))
    };
    assert!(!rules().contains("wireguard"));
    let first_run = property(&machine, "InvocationID");

    machine.upgrade(&Implementation::Ours.program());
    assert_has(
        &rules(),
        &["/srv/keys/*", "/wireguard/)", "/wireguard/*.sock"],
    );
    machine.run("dpkg --install /share/*.deb");
    assert_eq!(
        machine.run("grep -c wg-daemon /etc/apparmor.d/local/wg"),
        "1"
    );

    machine.run("dpkg --purge wg-daemon");
    assert_eq!(
        machine.run("cat /etc/apparmor.d/local/wg"),
        "/srv/keys/* r,"
    );
    assert!(!rules().contains("wireguard"));
    assert_eq!(
        machine.run("sort -u /run/asked"),
        "wg-daemon@wg0.service stop\nwg-daemon@wg0.service try-restart"
    );
    assert_eq!(property(&machine, "InvocationID"), first_run);
    site.reach_server();
}

#[test]
fn under_the_unit_openresolv_updates_unbound_and_dnsmasq() {
    let site = Site::new();
    site.configure("DNS = 10.0.0.2, corp.test", SPLIT_TUNNEL);
    let machine = boot(&site);
    unpack_neighbours(&machine);
    // Debian's settings, and the manual's for dnsmasq's domains. Neither server runs as root.
    machine.run(
        "echo dnsmasq_conf=/etc/dnsmasq-conf.conf >>/etc/resolvconf.conf
         touch /etc/resolv.conf /etc/dnsmasq-conf.conf /etc/dnsmasq.conf
         install -d -o nobody /run/dnsmasq; rm /etc/unbound/unbound.conf.d/*
         printf 'server:\n username: nobody\n interface: 127.0.0.1\n do-ip6: no\nremote-control:
             control-enable: yes\n control-interface: /run/unbound.ctl\n' >/etc/unbound/unbound.conf.d/test.conf
         rm /usr/lib/systemd/system/unbound*.service /etc/init.d/unbound; systemctl daemon-reload
         systemd-run --unit unbound --service-type notify unbound -d -p
         systemd-run --unit dnsmasq --service-type exec dnsmasq --keep-in-foreground --user=nobody --port=5353 \
             --log-facility=/run/dnsmasq.log --conf-file=/etc/dnsmasq-conf.conf \
             --resolv-file=/run/dnsmasq/resolv.conf",
    );
    let unbound_forwards = || {
        let listing = machine.try_run("unbound-control list_forwards");
        listing.map(|zones| zones.contains(". IN forward 10.0.0.2"))
    };
    let dnsmasq_files = "cat /run/dnsmasq/resolv.conf /etc/dnsmasq-conf.conf";

    machine.run("systemctl start wg-daemon@wg0");
    wait_until("unbound to forward", || unbound_forwards() == Ok(true));
    wait_until("dnsmasq to forward", || {
        let log = machine.run("cat /run/dnsmasq.log || true");
        log.contains("10.0.0.2#53\n") && log.contains("10.0.0.2#53 for domain corp.test")
    });

    machine.run("systemctl stop wg-daemon@wg0");
    wait_until("unbound to forget", || unbound_forwards() == Ok(false));
    assert!(!machine.run(dnsmasq_files).contains("10.0.0.2"));
}
