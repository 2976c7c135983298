//! The HTTP proxy.

use std::io::{Read, Write};

use crate::site::*;

#[test]
fn curl_makes_plain_requests_and_tunnels() {
    let site = Site::new();
    let _dns = site.start_dns();
    let _proxy = site.proxy("--http 8080");
    let curl = |rest: &str| {
        site.user
            .run(&format!("curl -sSg -x localhost:8080 {rest}"))
    };

    let page = curl("-H 'Connection: x-hop' -H 'X-Hop: 1' -H 'X-kept: 1' -H 'Host: a' 'web/a?b'");
    expect_text(
        &page,
        &[
            "from 10.0.0.1\nGET /a?b HTTP/1.1\n",
            "Host: web\n",
            "X-kept: 1",
        ],
    );
    assert!(
        !page.contains("X-Hop") && !page.contains("Proxy-"),
        "{page}"
    );
    // One connection to the proxy serves two hosts.
    let pages = curl("-w 'new=%{num_connects}' http://web.corp/ http://[fd00::2]/");
    expect_text(&pages, &["from 10.0.0.1", "new=1from fd00::1", "new=0"]);
    expect_text(&curl("-p http://six.corp/"), &["from fd00::1"]);
    site.user.run("seq 400000 >sent");
    curl("--data-binary @sent http://web/ | tail -n 400000 | cmp - sent");

    for (url, status, cause) in [
        ("198.18.0.2", "403", "outside every peer's AllowedIPs"),
        ("10.0.0.2:1", "502", "connection refused"),
        ("nowhere.example", "502", "the name has no address"),
        ("ftp://web/", "400", "this is a proxy"),
    ] {
        expect_text(&curl(&format!("-w %{{http_code}} {url}")), &[status, cause]);
    }
}

#[test]
fn a_tunnel_takes_early_data_and_a_half_close() {
    let site = Site::new();
    let _proxy = site.proxy("--http 8080");
    let mut stream = site.connect(8080);
    (stream.write_all(b"CONNECT 10.0.0.2:7 HTTP/1.1\r\n\r\nearly")).unwrap();
    let mut answer = Vec::new();
    while !answer.ends_with(b"\r\n\r\nearly") {
        let mut byte = [0];
        stream.read_exact(&mut byte).unwrap();
        answer.extend(byte);
    }
    assert!(answer.starts_with(b"HTTP/1.1 200"));
    expect_echo(&stream, 1 << 20);
}
