//! `--private-key-file`: a key that stays out of the configuration file.

use netns_tests::{Key, KeyPair};
use serde_json::json;

use crate::site::{SPLIT_TUNNEL, Site, assert_has};

/// A site whose key is in `secret`, as Windows would save it, and nowhere else.
fn keyless(interface: &str) -> Site {
    let site = Site::new();
    site.configure(interface, SPLIT_TUNNEL);
    site.edit(&format!("PrivateKey = {}\n", site.keys.private), "");
    site.write(
        "secret",
        format!("\u{feff}{}\r\n", site.keys.private),
        0o400,
    );
    site
}

#[track_caller]
fn assert_key(site: &Site, keys: KeyPair) {
    assert_eq!(site.run("wg show wg0 public-key"), keys.public.to_string());
}

#[test]
fn reload_reads_the_key_again_and_no_file_ever_holds_it() {
    let (site, next, added) = (
        keyless("SaveConfig = true"),
        KeyPair::generate(),
        Key::random(),
    );
    site.run("mv secret first; ln -s first secret; WG_PRIVATE_KEY_FILE=secret wg-daemon up wg0 --log log");
    site.reach_server();
    assert!(!site.read("log").contains("warn"), "{}", site.read("log"));
    assert_eq!(site.status()["problems"], json!([]));
    assert!(
        !site
            .run("wg-daemon check wg0 2>&1; wg-daemon reload wg0 2>&1")
            .contains("ey")
    );

    site.write("second", next.private.to_string(), 0o400);
    site.run("ln -sf second secret");
    assert_eq!(site.status()["problems"][0]["code"], "file-changed");
    assert_has(
        &site.run("cd /; wg-daemon reload wg0"),
        &["change the private key"],
    );
    assert_key(&site, next);
    site.run("rm second");
    site.refuse("wg-daemon reload wg0", "/secret: No such file");
    assert_key(&site, next);

    let stored = site.run("cat run/wireguard/wg0.state");
    let said = site.run(&format!("wg set wg0 peer {added}; wg-daemon down wg0 2>&1"));
    assert_eq!(said, "");
    let saved = site.read("wireguard/wg0.conf");
    assert!(
        saved.contains(&added.to_string()) && !saved.contains("PrivateKey"),
        "{saved}"
    );
    for key in [site.keys.private, next.private] {
        assert!(!stored.contains(&key.to_string()) && !stored.contains(&key.hex()));
    }
}

#[test]
fn a_key_from_a_pipe_outlasts_a_reload_and_the_files_own_key_is_only_kept() {
    let own = KeyPair::generate();
    let site = keyless(&format!("PrivateKey = {}\nSaveConfig = true", own.private));
    for source in ["<(cat secret)", "/dev/stdin <secret"] {
        let said = site.run(&format!(
            "wg-daemon up wg0 --private-key-file {source} 2>&1"
        ));
        assert_has(&said, &["PrivateKey is ignored"]);
        assert_has(
            &site.run("wg-daemon check wg0 2>&1"),
            &["PrivateKey is ignored"],
        );
        site.run("wg-daemon reload wg0");
        assert_key(&site, site.keys);
        site.run("wg-daemon down wg0");
        let saved = site.run("sed -n 's/PrivateKey = //p' wireguard/wg0.conf | wg pubkey");
        assert_eq!(saved, own.public.to_string());
    }
}

#[test]
fn check_and_peer_add_work_before_up_and_after_it() {
    let site = keyless("ListenPort = 4000");
    let (add, public) = (
        "wg-daemon peer add wg0 --endpoint a.example",
        site.keys.public.to_string(),
    );
    assert_has(&site.run("wg-daemon check wg0 2>&1"), &["no PrivateKey"]);
    assert_has(
        &site.run("WG_PRIVATE_KEY_FILE= wg-daemon check wg0 2>&1"),
        &["no PrivateKey"],
    );
    let checked = site.run("wg-daemon check wg0 --private-key-file secret 2>&1");
    assert_eq!(checked, "/etc/wireguard/wg0.conf: valid, with 1 peer(s)");
    site.refuse(&format!("{add} a"), "--private-key-file");
    assert_has(
        &site.run(&format!("{add} a --private-key-file secret")),
        &[&public],
    );

    site.edit(
        "[Interface]",
        &format!("[Interface]\nPrivateKey = {}", Key::random()),
    );
    site.run("wg-daemon up wg0 --private-key-file secret");
    assert_has(&site.run(&format!("{add} b")), &[&public]);
    assert_eq!(site.status()["problems"], json!([]));
}

#[test]
fn a_file_without_a_key_is_named_but_not_quoted_and_raises_nothing() {
    let site = keyless("");
    let (before, key) = (site.surroundings(), site.keys.private.to_string());
    for (contents, cause) in [
        (String::new(), "44 characters"),
        (format!("PrivateKey = {key}"), "44 characters"),
        (format!("\"{key}\""), "quotes"),
        ("A".repeat(43) + "=", "zeros"),
    ] {
        site.write("secret", contents, 0o600);
        for command in ["up", "check"] {
            let said = site.refuse(
                &format!("wg-daemon {command} wg0 --private-key-file secret"),
                cause,
            );
            assert!(
                said.contains("secret does not hold") && !said.contains(&key),
                "{said}"
            );
        }
    }
    assert_eq!(site.surroundings(), before);
}
