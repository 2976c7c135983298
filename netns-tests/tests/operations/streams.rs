//! `status --events` and `status --watch`, which go on until they are stopped.

use netns_tests::Implementation::Go;
use netns_tests::{Key, Process, wait_for, wait_until};
use serde_json::{Value, json};

use crate::site::{SPLIT_TUNNEL, Site, assert_has};

/// The lines so far, without their times. Each must be JSON.
fn events(stream: &Process) -> Vec<Value> {
    let log = stream.log();
    let lines = log.split_inclusive('\n').filter(|it| it.ends_with('\n'));
    let parse = |line: &str| {
        let mut event: Value = line.parse().unwrap_or_else(|_| panic!("{log}"));
        let time = event.as_object_mut().unwrap().remove("time");
        assert!(time.unwrap().as_u64() > Some(1_600_000_000));
        event
    };
    lines.map(parse).collect()
}

/// Waits for the `number`th event of this kind.
#[track_caller]
fn expect_event(stream: &Process, kind: &str, number: usize) -> Value {
    wait_for(kind, || {
        let events = events(stream).into_iter();
        events.filter(|it| it["event"] == kind).nth(number - 1)
    })
}

#[test]
fn events_tell_a_peers_life_and_outlast_the_interface() {
    let site = Site::new();
    site.configure("", SPLIT_TUNNEL);
    site.edit("= server", "= a, \"b\"");
    let stream = site.spawn("wg-daemon status --events");
    site.run("wg-daemon up wg0");
    assert_eq!(
        expect_event(&stream, "up", 1),
        json!({"interface": "wg0", "event": "up"})
    );

    site.reach_server();
    let key = site.server.keys.public.to_string();
    let mut expected = json!({
        "interface": "wg0", "event": "connected", "public_key": key, "name": "a, \"b\"",
        "endpoint": "198.18.0.2:51820",
    });
    assert_eq!(expect_event(&stream, "connected", 1), expected);
    site.server.set("listen-port 4000");
    site.server.namespace.reach([10, 0, 0, 1].into());
    expected["event"] = "roamed".into();
    expected["previous_endpoint"] = expected["endpoint"].take();
    expected["endpoint"] = "198.18.0.2:4000".into();
    assert_eq!(expect_event(&stream, "roamed", 1), expected);

    site.run("wg set wg0 private-key <(wg genkey); ping -c 1 -W 0.1 10.0.0.2 || true");
    assert_eq!(expect_event(&stream, "quiet", 1)["public_key"], key);
    let problem = expect_event(&stream, "problem", 1);
    assert_eq!(problem["problem"]["code"], "no-response");
    assert_eq!(problem["public_key"], key);
    site.run(&format!(
        "wg set wg0 private-key <(echo {})",
        site.keys.private
    ));
    site.reach_server();
    assert_eq!(
        expect_event(&stream, "resolved", 1)["problem"]["code"],
        "no-response"
    );

    // The new daemon connects at once, sooner than the stream can find it.
    site.server.set("listen-port 51820");
    site.edit("Endpoint", "PersistentKeepalive = 25\nEndpoint");
    assert_eq!(
        expect_event(&stream, "problem", 2)["problem"]["code"],
        "file-changed"
    );
    site.run("wg-daemon down wg0; wg-daemon up wg0");
    expect_event(&stream, "connected", 3);
    site.run(&format!("wg set wg0 peer {key} remove"));
    expect_event(&stream, "removed", 1);
    let all = events(&stream);
    let kinds = Vec::from_iter(all.iter().map(|it| it["event"].as_str().unwrap()));
    assert!(
        kinds.ends_with(&["down", "up", "connected", "removed"]),
        "{kinds:?}"
    );
}

#[test]
fn a_new_stream_gives_the_present_problems_but_not_the_past_and_ends_with_its_reader() {
    let site = Site::up("", SPLIT_TUNNEL);
    site.run("ping -c 1 -W 0.1 10.0.0.9 || true");
    let mut stream = site.spawn("bash -o pipefail -c 'wg-daemon status wg0 --events | head -n 2'");
    assert_eq!(
        expect_event(&stream, "problem", 1)["problem"]["destination"],
        "10.0.0.9"
    );
    assert_eq!(events(&stream)[0]["event"], "up");
    wait_until("the stream to end", || {
        let peer = Key::random();
        site.run(&format!(
            "wg set wg0 peer {peer}; wg set wg0 peer {peer} remove"
        ));
        stream.exited().is_some()
    });
    assert!(stream.wait().success());
}

#[test]
fn another_implementation_is_passed_over_or_refused_by_name() {
    let site = Site::up("", SPLIT_TUNNEL);
    let _other = site.spawn(&format!("{} -f other", Go.program().display()));
    wait_until("its socket", || {
        site.path("run/wireguard/other.sock").exists()
    });
    let stream = site.spawn("wg-daemon status --events");
    expect_event(&stream, "up", 1);
    for flag in ["--events", "--watch"] {
        site.refuse(
            &format!("wg-daemon status other {flag}"),
            "another implementation",
        );
    }
    assert_eq!(
        events(&stream),
        [json!({"interface": "wg0", "event": "up"})]
    );
}

#[test]
fn watch_puts_the_busiest_peer_first_and_fits_a_terminal() {
    let site = Site::new();
    site.configure("", SPLIT_TUNNEL);
    let idle = |number| {
        format!(
            "[Peer]\n# Name = idle{number}\nPublicKey = {}\n",
            Key::random()
        )
    };
    site.edit("[Peer]", &(String::from_iter((1..=9).map(idle)) + "[Peer]"));
    let watch = site.spawn("wg-daemon status wg0 --watch");
    wait_until("a word on the missing interface", || {
        watch.log().contains("not up")
    });
    site.run("wg-daemon up wg0");
    let _traffic = site
        .namespace
        .spawn("ping -q -i 0.02 -s 1000 -w 120 10.0.0.2");
    let table = wait_for("a rate", || {
        let log = watch.log();
        let mut tables = log
            .split_inclusive("\n\n")
            .filter(|it| it.ends_with("\n\n"));
        tables
            .find(|it| it.matches("KiB/s").count() == 2)
            .map(String::from)
    });
    let lines = Vec::from_iter(table.trim_end().lines());
    assert_has(lines[1], &["wg0", "server", "KiB/s", "198.18.0.2:51820"]);
    assert!(lines.len() == 11 && !table.contains('\x1b'), "{table}");

    let on_terminal =
        site.spawn("script -qfc 'stty rows 8; exec wg-daemon status --watch' /dev/null");
    wait_until("a screen", || on_terminal.log().contains("and 5 more"));
    assert_has(&on_terminal.log(), &["\x1b[H"]);
}
