//! The Go package under the race detector: its own tests, and its example on a real TUN device.

use std::process::Command;
use std::sync::LazyLock;

use netns_tests::Family::{V4, V6};
use netns_tests::Implementation::{Go, Ours};
use netns_tests::{
    Capture, Launch, Namespace, Signal, Tunnel, add_spoke, exchange_datagrams, wait_until,
    while_paused,
};

use crate::interoperation::interoperate;

/// `make test` builds the programs beforehand, so that nothing is built as root.
static ROOT: LazyLock<String> = LazyLock::new(|| {
    std::env::var("WG_INSTALLED").unwrap_or_else(|_| {
        let root = format!("{}/go", env!("CARGO_TARGET_TMPDIR"));
        let script = r#"cargo build --package wg-ffi
                        scripts/install-go-example "$0/../../debug" "$0" --with-tests"#;
        std::fs::create_dir_all(&root).unwrap();
        let status = Command::new("sh")
            .args(["-ec", script, &root])
            .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
            .status();
        assert!(status.unwrap().success());
        root
    })
});

/// A race ends it, and so fails the test.
fn example() -> Launch {
    let program = format!("{}/bin/go-example", *ROOT);
    Launch::from(Go)
        .program(program)
        .env("GORACE", "halt_on_error=1")
}

#[test]
fn the_tests_of_the_go_package_pass() {
    let (program, host) = (format!("{}/bin/go-tests", *ROOT), Namespace::new());
    let output = host
        .command(program)
        .args(["-test.v", "-test.timeout=5m"])
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success() && report.contains("--- PASS"),
        "{report}"
    );
}

#[test]
fn the_go_package_calls_wireguard_go() {
    interoperate(example(), Go);
}

#[test]
fn wireguard_go_calls_the_go_package() {
    interoperate(Go, example());
}

#[test]
fn the_go_package_follows_a_peer_that_roams_and_an_mtu_that_changes() {
    let Tunnel { client, server } = &Tunnel::new(Go, example());
    let (key, endpoint) = (server.keys.public, server.endpoint(V6));
    client.set(&format!("peer {key} endpoint {endpoint}"));
    client.reach(server);
    let seen = server.peer(client.keys.public).endpoint;
    assert_eq!(seen, Some(client.endpoint(V6)));

    let set_mtu = |mtu| {
        for end in [client, server] {
            let script = format!(
                "ip link set veth0 mtu 9100; ip link set {} mtu {mtu}",
                end.name
            );
            end.namespace.run(&script);
        }
    };
    set_mtu(9001);
    client.transfer(server, V4, 1 << 20);
    server.transfer(client, V6, 1 << 20);
    let capture = Capture::start(&client.namespace, &client.link.name);
    set_mtu(1301);
    // Padding stops at the MTU, once the event has arrived.
    wait_until("a datagram that is padded to the new MTU", || {
        exchange_datagrams(
            &client.namespace,
            &server.namespace,
            server.inner(V4),
            [1300 - 28],
        );
        let datagrams = capture.datagrams();
        let mut answers = datagrams.iter().filter(|d| d.source == endpoint);
        answers.any(|answer| answer.payload.len() == 1301 + 32)
    });
}

/// Has the client find UDP packets of these lengths waiting. Those that fit a datagram must arrive
/// in order. Returns how many messages the client sent them in.
fn send_burst(Tunnel { client, server }: &Tunnel, lengths: &[usize]) -> usize {
    const LONGEST: usize = 65_400;
    let sink = server.namespace.udp((server.inner(V4), 0));
    let source = client.namespace.udp((client.inner(V4), 0));
    source.connect(sink.local_addr().unwrap()).unwrap();
    let capture = Capture::start(&client.namespace, &client.link.name);
    let payloads = || {
        (0..)
            .zip(lengths)
            .map(|(n, &len): (u16, _)| n.to_be_bytes().repeat(len / 2))
    };
    while_paused(client, || {
        payloads().for_each(|payload| _ = source.send(&payload).unwrap());
    });
    let mut buffer = vec![0; LONGEST];
    for payload in payloads().filter(|payload| payload.len() <= LONGEST) {
        let len = sink.recv(&mut buffer).unwrap();
        assert_eq!(buffer[..len], payload);
    }
    capture.datagrams().len()
}

#[test]
fn the_go_package_sends_waiting_packets_together_and_keeps_none_back() {
    // Twice the bind's batch size, and a remainder that nothing follows.
    let messages = send_burst(&Tunnel::new(example(), Ours), &[2; 300]);
    assert!(messages < 30, "{messages}");
}

#[test]
fn a_datagram_that_is_too_long_for_the_path_costs_the_go_package_no_other() {
    let tunnel = &Tunnel::new(example(), Ours);
    let Tunnel { client, server } = tunnel;
    for end in [client, server] {
        end.namespace.run("ip link set veth0 mtu 1400");
    }
    send_burst(tunnel, &[100, 100, 1392, 1392, 1392, 100]);
    client.transfer(server, V4, 1 << 20);
    let widen = format!("ip link set {} mtu 65535", client.name);
    client.namespace.run(&widen);
    send_burst(tunnel, &[100, 100, 65_500, 200, 200]);
}

#[test]
fn the_go_package_serves_peers_over_both_families_in_turn() {
    let Tunnel {
        client: hub,
        server,
    } = &Tunnel::new(example(), Ours);
    let spoke = add_spoke(hub, 3, V6);
    let answered = (0..20).filter(|_| {
        hub.reach(server);
        hub.namespace.ping(spoke.inner(V4), 1, "-W 1") == 1
    });
    // The race detector now and then drops the address that the bind would have reused.
    assert!(answered.count() >= 15);
}

#[test]
fn the_go_package_ends_with_its_link_or_on_a_signal() {
    let Tunnel {
        mut client,
        mut server,
    } = Tunnel::new(example(), example());
    let delete = format!("ip link delete {}", client.name);
    client.namespace.run(&delete);
    server.process.signal(Signal::SIGTERM);
    for end in [&mut client, &mut server] {
        assert!(end.process.wait().success());
        assert!(!end.socket_path().exists());
    }
}
