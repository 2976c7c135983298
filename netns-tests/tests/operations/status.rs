use std::os::unix::net::UnixListener;

use netns_tests::{Capture, Key, KeyPair, wait_for, wait_until};
use serde_json::{Value, json};

use crate::site::{SPLIT_TUNNEL, Site, assert_has};

/// Waits for a problem with this code, and gives it.
pub fn expect_problem(status: impl Fn() -> Value, code: &str) -> Value {
    wait_for(code, || {
        let status = status();
        let lists = [&status["problems"], &status["peers"][0]["problems"]];
        let mut problems = lists.into_iter().flat_map(|list| list.as_array().unwrap());
        problems.find(|problem| problem["code"] == code).cloned()
    })
}

pub fn server_status(site: &Site) -> Value {
    let program = site.path("bin/wg-daemon");
    let command = format!("{} status --json {}", program.display(), site.server.name);
    site.server
        .namespace
        .run(&command)
        .parse::<Value>()
        .unwrap()["interfaces"][0]
        .take()
}

/// A site that has tried to reach the server once, after `spoil` has had its way.
fn spoilt(spoil: impl FnOnce(&Site)) -> Site {
    let site = Site::new();
    site.configure("", SPLIT_TUNNEL);
    spoil(&site);
    site.run("wg-daemon up wg0; ping -c 1 -W 0.1 10.0.0.2 || true");
    site
}

#[test]
fn a_working_tunnel_is_described_without_a_secret() {
    let (site, secret) = (Site::new(), Key::random());
    site.server.set(&format!(
        "peer {} preshared-key <(echo {secret})",
        site.keys.public
    ));
    site.configure(
        "ListenPort = 4000",
        &format!("{SPLIT_TUNNEL}\nPresharedKey = {secret}"),
    );
    site.edit("= server", "= \"a\\b\" \x1b[2J é");
    assert_eq!(
        site.run("wg-daemon status"),
        "wg-daemon serves no interface"
    );
    site.refuse("wg-daemon status wg0", "not up");
    site.run("wg-daemon up wg0");
    site.reach_server();

    let mut status = site.status();
    let peer = &mut status["peers"][0];
    for varying in ["last_handshake", "rx_bytes", "tx_bytes"] {
        assert!(peer[varying].take().as_u64() > Some(0), "{varying}");
    }
    let name = r#""a\b" \u{1b}[2J é"#;
    let expected = json!({
        "public_key": site.server.keys.public.to_string(), "name": name,
        "endpoint": "198.18.0.2:51820", "configured_endpoint": "198.18.0.2:51820",
        "allowed_ips": ["10.0.0.2/32", "fd00::2/128"], "persistent_keepalive": null,
        "last_handshake": null, "rx_bytes": null, "tx_bytes": null, "problems": [],
    });
    assert_eq!(*peer, expected);
    assert_eq!(status["public_key"], site.keys.public.to_string());
    assert_eq!(status["listen_port"], 4000);
    assert_eq!(status["offloads"]["tun_offload"], true);
    assert_eq!(status["cipher"], site.server.stat("cipher"));

    let text = site.run("wg-daemon status");
    assert_has(
        &text,
        &[
            "interface: wg0",
            name,
            "cipher: ",
            "tun_offload",
            " received, ",
        ],
    );
    let all = text + &site.run("wg-daemon status --json; cat run/wireguard/wg0.state");
    for key in [secret, site.keys.private] {
        assert!(!all.contains(&key.to_string()) && !all.contains(&key.hex()));
    }
}

#[test]
fn an_unknown_peer_is_named_and_hears_no_response() {
    let stranger = KeyPair::generate();
    let site = spoilt(|site| {
        site.edit(
            &site.keys.private.to_string(),
            &stranger.private.to_string(),
        )
    });
    let problem = expect_problem(|| server_status(&site), "unknown-peer");
    assert_eq!(problem["public_key"], stranger.public.to_string());
    expect_problem(|| site.status(), "no-response");
    let text = site.run("wg-daemon status wg0");
    assert_has(&text, &["problem: no-response", "Probably"]);

    site.server.set(&format!(
        "peer {} allowed-ips 10.0.0.1,fd00::1",
        stranger.public
    ));
    site.reach_server();
    assert_eq!(server_status(&site)["problems"], json!([]));
    assert_eq!(site.status()["peers"][0]["problems"], json!([]));
}

#[test]
fn a_wrong_server_key_is_seen_by_the_server() {
    let wrong = KeyPair::generate().public.to_string();
    let site = spoilt(|site| site.edit(&site.server.keys.public.to_string(), &wrong));
    let problem = expect_problem(|| server_status(&site), "wrong-server-key");
    let right = site.server.keys.public.to_string();
    assert_has(problem["message"].as_str().unwrap(), &["probably", &right]);
}

#[test]
fn a_wrong_preshared_key_is_seen_by_the_client() {
    let line = format!("PresharedKey = {}\nEndpoint", Key::random());
    let site = spoilt(|site| site.edit("Endpoint", &line));
    expect_problem(|| site.status(), "wrong-preshared-key");
}

#[test]
fn a_peer_without_an_endpoint_is_pointed_out() {
    let site = spoilt(|site| site.edit("Endpoint", "#"));
    expect_problem(|| site.status(), "no-endpoint");
}

#[test]
fn a_refused_source_is_named() {
    let site = spoilt(|site| site.edit("10.0.0.1/24", "10.0.9.1/16"));
    let problem = expect_problem(|| server_status(&site), "source-not-allowed");
    assert_eq!(problem["source"], "10.0.9.1");
}

#[test]
fn a_failed_send_gives_its_error() {
    let site = spoilt(|site| drop(site.run("ip route flush dev veth0")));
    let problem = expect_problem(|| site.status(), "send-failed");
    assert_has(problem["message"].as_str().unwrap(), &["unreachable"]);
}

#[test]
fn an_initiation_from_the_past_is_a_stale_timestamp() {
    let site = Site::new();
    site.configure("", &format!("{SPLIT_TUNNEL}\nPersistentKeepalive = 25"));
    let capture = Capture::start(&site.server.namespace, "veth0");
    site.run("wg-daemon up wg0");
    site.reach_server();
    let first = capture
        .datagrams()
        .into_iter()
        .find(|d| d.payload.len() == 148)
        .unwrap();
    site.run("wg-daemon down wg0; wg-daemon up wg0");
    wait_until("a later handshake", || {
        site.server.stat("handshakes") == "2"
    });
    let socket = site.namespace.udp(([198, 18, 0, 1], 0));
    socket.send_to(&first.payload, "198.18.0.2:51820").unwrap();
    expect_problem(|| server_status(&site), "stale-timestamp");
}

#[test]
fn a_files_names_are_in_stats_and_only_a_clients_own_are_in_get() {
    let site = Site::new();
    site.configure("", SPLIT_TUNNEL);
    site.edit("= server", "= CN=office");
    site.run("wg-daemon up wg0");
    let names = |request: &str| {
        let reply = site.request(request);
        let names = reply.lines().filter(|line| line.starts_with("name="));
        Vec::from_iter(names.map(String::from))
    };
    assert_eq!(names("get=1"), [""; 0]);
    assert_eq!(names("stats=1"), ["name=CN=office"]);
    assert_has(&site.run("wg-daemon reload wg0 2>&1"), &["0 changed"]);

    let peer = site.server.keys.public.hex();
    let set_and_get = format!("set=1\npublic_key={peer}\nname=mine\n\nget=1");
    assert_eq!(names(&set_and_get), ["name=mine"]);
    site.run("wg-daemon reload wg0");
    assert_eq!(names("get=1\n\nstats=1"), ["name=CN=office"]);
}

#[test]
fn a_daemon_that_dies_in_mid_request_is_not_taken_for_another_implementation() {
    for (dies, expected) in [(true, "hung up"), (false, "another implementation")] {
        let site = Site::new();
        site.run("mkdir run/wireguard");
        let path = site.path("run/wireguard/wg0.sock");
        let listener = UnixListener::bind(&path).unwrap();
        // It hangs up on each client, and either ends after the first or stays for a third.
        let daemon = std::thread::spawn(move || {
            let clients = listener.incoming().take(if dies { 1 } else { 3 });
            clients.for_each(drop);
        });
        site.refuse("wg-daemon status wg0", expected);
        daemon.join().unwrap();
    }
}
