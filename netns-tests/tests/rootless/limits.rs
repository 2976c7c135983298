//! Slow, many and misbehaving clients.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use netns_tests::{wait_until, wire};

use crate::site::*;
use crate::socks::{GREETING, request};

const TO_ECHO: &[u8] = b"\x05\x01\0\x01\x0a\0\0\x02\0\x07";

/// Writes until nothing more is taken for a second, and returns how much was.
fn fill(mut stream: &TcpStream) -> usize {
    stream
        .set_write_timeout(Some(Duration::from_secs(1)))
        .unwrap();
    let (chunk, mut total) = (vec![7; 1 << 16], 0);
    while let Ok(len) = stream.write(&chunk) {
        total += len;
        assert!(total < 200 << 20, "nothing holds the sender back");
    }
    total
}

#[test]
fn a_slow_reader_slows_its_sender_and_nobody_else() {
    let site = Site::new();
    let far = listen(&site.server.namespace, "10.0.0.2:9");
    let proxy = site.proxy("-L 4000:10.0.0.2:9 -L 4001:10.0.0.2:7");
    let (near, before) = (site.connect(4000), proxy.memory());
    let far = far.accept().unwrap().0;
    for (sender, receiver) in [(&near, &far), (&far, &near)] {
        let sent = fill(sender) as u64;
        expect_echo(&site.connect(4001), 100_000);
        let mut taken = receiver.take(sent);
        assert_eq!(
            std::io::copy(&mut taken, &mut std::io::sink()).unwrap(),
            sent
        );
    }
    assert!(proxy.peak_memory() < before + (12 << 20));
}

#[test]
fn memory_follows_what_is_waiting_and_not_what_has_passed() {
    const CONNECTIONS: usize = 200;
    let site = Site::new();
    let proxy = site.proxy("-L 4000:10.0.0.2:7");
    let (before, bytes) = (proxy.memory(), wire::noise(0, 50_000));
    let streams: Vec<_> = (0..CONNECTIONS).map(|_| site.connect(4000)).collect();
    let mut echoed = vec![0; bytes.len()];
    for _ in 0..4 {
        streams
            .iter()
            .for_each(|mut it| it.write_all(&bytes).unwrap());
        for mut stream in &streams {
            stream.read_exact(&mut echoed).unwrap();
            assert!(echoed == bytes);
        }
    }
    // Each has had 200 kB in both its buffers.
    let allowed = before + CONNECTIONS as u64 * 60_000;
    wait_until("the memory to be given back", || proxy.memory() < allowed);
}

#[test]
fn malformed_oversized_and_idle_clients_are_dropped_alone() {
    let site = Site::new();
    let mut proxy = site.proxy("--socks5 1080 --http 8080");
    let served = site.connect(1080);
    assert_eq!(request(&served, TO_ECHO).0, 0);
    let long_head = format!(
        "GET http://10.0.0.2/ HTTP/1.1\r\nA: {}",
        "a".repeat(100_000)
    );
    let inputs: [&[u8]; 8] = [
        b"",
        b"\x05",
        b"\x04\x01\0\x50\x0a\0\0\x02\0",
        b"\x05\x01\0\x05\x02\0\x01\0\0\0\0\0\0",
        b"\x05\x01\0\x05\x01\0\x03\x04a\nb\x1b\0\x50",
        b"GET / HTTP/1.1\r\n",
        long_head.as_bytes(),
        &wire::noise(0, 5000),
    ];
    let clients = [1080, 8080].map(|port| {
        inputs.map(|input| {
            let mut client = site.connect(port);
            // It may have been dropped before it has finished.
            let _ = client.write_all(input);
            client
        })
    });
    for mut client in clients.into_iter().flatten() {
        let ended = client
            .read_to_end(&mut Vec::new())
            .map_err(|error| error.kind());
        assert!(
            matches!(ended, Ok(_) | Err(ErrorKind::ConnectionReset)),
            "{ended:?}"
        );
    }
    expect_echo(&served, 1000);
    assert!(proxy.exited().is_none() && !proxy.log().contains('\x1b'));
}

#[test]
fn a_crowd_of_silent_clients_keeps_nobody_out() {
    let site = Site::new();
    let proxy = site
        .user
        .spawn("prlimit --nofile=100 wg-daemon proxy wg0.conf --socks5 1080");
    wait_until("the proxy", || proxy.log().contains("listening"));
    let served = site.connect(1080);
    assert_eq!(request(&served, TO_ECHO).0, 0);
    let join = |_| {
        let mut client = site.connect(1080);
        client.write_all(GREETING).unwrap();
        client
    };
    let _crowd: Vec<_> = (0..200).map(join).collect();
    let late = site.connect(1080);
    assert_eq!(request(&late, TO_ECHO).0, 0);
    expect_echo(&late, 1000);
    expect_echo(&served, 1000);
    assert!(!proxy.log().contains("no request"), "it had to wait");
}
