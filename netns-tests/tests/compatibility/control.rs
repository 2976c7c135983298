//! The control socket's connections and limits.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, Shutdown};
use std::os::unix::net::UnixStream;

use netns_tests::Implementation::{Go, Ours};
use netns_tests::{Daemon, Key, Launch, Namespace, PATIENCE, PORT, Tunnel, wait_until};

use crate::common::{OK, is_bound, lone_daemon};

const BUSY: &str = "errno=-98\n";

pub fn connect(daemon: &Daemon, first_bytes: &str) -> UnixStream {
    let mut stream = UnixStream::connect(daemon.socket_path()).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.set_write_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(first_bytes.as_bytes()).unwrap();
    stream
}

/// All that the daemon answers to `text`, after which nothing more is sent.
pub fn converse(daemon: &Daemon, text: &str) -> String {
    let (mut stream, mut replies) = (connect(daemon, text), String::new());
    stream.shutdown(Shutdown::Write).unwrap();
    stream.read_to_string(&mut replies).unwrap();
    replies
}

#[test]
fn pipelined_requests_are_all_answered_in_order() {
    let daemon = lone_daemon();
    let replies = converse(
        &daemon,
        "set=1\nfwmark=5\n\nget=1\n\nset=1\nfwmark\n\nset=1\nreplace_peers=false\nfwmark=6",
    );
    let expected = "errno=0\n\nfwmark=5\nerrno=0\n\nerrno=-71\n\nerrno=0\n\n";
    assert_eq!(replies, expected);
    assert_eq!(daemon.show("fwmark"), "0x6");
    assert_eq!(converse(&daemon, "get=2\n\n"), "");
}

#[test]
fn a_get_lists_every_field_in_the_usual_order() {
    let daemon = lone_daemon();
    let [private, peer, preshared] =
        [daemon.keys.private, Key::random(), Key::random()].map(|key| key.hex());
    let head = format!(
        "private_key={private}\nlisten_port=7\nfwmark=8\npublic_key={peer}\n\
         preshared_key={preshared}\nprotocol_version=1\nendpoint=[2001:db8::1]:9\n"
    );
    let counters =
        "last_handshake_time_sec=0\nlast_handshake_time_nsec=0\ntx_bytes=0\nrx_bytes=0\n";
    let tail = "persistent_keepalive_interval=10\nname=A = b\nallowed_ip=10.0.0.0/8\n";
    assert_eq!(daemon.request(&format!("set=1\n{head}{tail}")), OK);
    assert_eq!(
        daemon.request("get=1"),
        format!("{head}{counters}{tail}{OK}")
    );
    assert_eq!(daemon.show("peers").lines().count(), 1, "wg skips the name");
}

#[test]
fn a_set_that_fails_changes_nothing() {
    let Tunnel { client, server } = Tunnel::new(Ours, Go);
    let _taken = client.namespace.udp((Ipv4Addr::UNSPECIFIED, 7000));
    let _taken_on_ipv6 = client.namespace.udp((Ipv6Addr::LOCALHOST, 7001));
    let configuration = || {
        client
            .namespace
            .run(&format!("wg showconf {}", client.name))
    };
    let (before, key) = (configuration(), Key::random().hex());
    let changes = format!("private_key={key}\nfwmark=9\nreplace_peers=true\npublic_key={key}");
    for (port, last_line, expected) in [
        (7000, "", BUSY),
        (7001, "", BUSY),
        (7002, "allowed_ip=10.0.0.0/33", "errno=-22\n"),
    ] {
        let request = format!("set=1\nlisten_port={port}\n{changes}\n{last_line}");
        assert_eq!(client.request(&request), expected);
        assert_eq!(configuration(), before);
    }
    assert!(!client.namespace.run("ss -Haune").contains("fwmark"));
    server.reach(&client);
    assert_eq!(client.stat("handshakes"), "1");
}

#[test]
fn a_port_is_shared_with_no_other_daemon() {
    let (host, launch) = (Namespace::new(), Launch::ours().env("WG_THREADS", "4"));
    let [first, second] = [(); 2].map(|()| Daemon::start(&host, launch.clone()));
    first.up(PORT, &[]);
    assert_eq!(second.request(&format!("set=1\nlisten_port={PORT}")), BUSY);
}

#[test]
fn a_random_port_is_one_that_is_free_in_both_families() {
    let daemon = lone_daemon();
    let host = &daemon.namespace;
    host.sysctl("net/ipv4/ip_local_port_range", "40000 40003");
    let _taken = [40000, 40001].map(|port| host.udp((Ipv6Addr::LOCALHOST, port)));
    let mut last = 0;
    for _ in 0..10 {
        daemon.set("listen-port 0");
        let port = daemon.show("listen-port").parse().unwrap();
        assert!(port >= 40002 && port != last && is_bound(host, port));
        last = port;
    }
}

#[test]
fn stalled_clients_hold_up_nobody() {
    let daemon = lone_daemon();
    let peers = (0..5000).map(|_| format!("public_key={}\n", Key::random().hex()));
    assert_eq!(
        daemon.request(&format!("set=1\n{}", String::from_iter(peers))),
        OK
    );
    let mut writing = connect(&daemon, "set=1\nfwmark=1\n");
    let mut not_reading = connect(&daemon, "get=1\n\n");
    not_reading.read_exact(&mut [0]).unwrap();

    assert_eq!(daemon.request("set=1\nreplace_peers=true"), OK);
    assert_eq!(daemon.request("get=1"), OK);
    writing.write_all(b"\n").unwrap();
    writing.read_exact(&mut [0]).unwrap();
    assert_eq!(daemon.show("fwmark"), "0x1");
}

#[test]
fn too_many_clients_cost_the_oldest_its_connection_and_its_half_request() {
    let daemon = lone_daemon();
    let mut oldest = connect(&daemon, "set=1\nfwmark=1\n");
    let _others: Vec<_> = (0..256).map(|_| connect(&daemon, "")).collect();
    assert!(!matches!(oldest.read(&mut [0]), Ok(1)));
    wait_until("the request to be refused", || {
        daemon.process.log().contains("refused")
    });
    assert_eq!(daemon.request("get=1"), OK);
}

#[test]
fn an_endless_line_or_request_is_refused_in_little_memory() {
    let daemon = lone_daemon();
    let piece = "x".repeat(60_000);
    for (piece, limit, expected) in [
        (piece.clone(), 64 << 10, "errno=-5"),
        (piece + "\n", 256 << 20, "errno=-7"),
    ] {
        let mut stream = connect(&daemon, "set=1\nfwmark=1\n");
        let pieces = (0..5000).take_while(|_| stream.write_all(piece.as_bytes()).is_ok());
        let taken = pieces.count() * piece.len();
        assert!(taken < limit + (8 << 20), "{taken} bytes were taken");
        let reply = BufReader::new(stream).lines().next().unwrap().unwrap();
        assert_eq!(reply, expected);
    }
    assert_eq!(daemon.request("get=1"), OK);
    assert!(daemon.process.peak_memory() < 32 << 20);
}
