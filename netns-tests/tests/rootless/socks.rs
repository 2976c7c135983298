//! The SOCKS proxy, and what the proxies share: names and the bounds of the tunnel.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::site::*;

pub const GREETING: &[u8] = &[5, 1, 0];

/// Sends all at once, and returns the status and the port of the reply.
pub fn request(mut stream: &TcpStream, request: &[u8]) -> (u8, u16) {
    stream.write_all(&[GREETING, request].concat()).unwrap();
    let mut reply = [0; 12];
    stream.read_exact(&mut reply).unwrap();
    (reply[3], u16::from_be_bytes([reply[10], reply[11]]))
}

#[test]
fn curl_reaches_addresses_and_names_in_the_tunnel_only() {
    let site = Site::new();
    let _dns = site.start_dns();
    let host_dns = start_dns(&site.user.namespace, "127.0.0.53", "--address=/#/10.0.0.2");
    site.user
        .run_as_root("echo nameserver 127.0.0.53 >/etc/resolv.conf");
    site.server.namespace.run(&format!(
        "for host in {{100..149}}; do ip address add fd00::$host dev {}; done",
        site.server.name
    ));
    let proxy = site.proxy("--socks5 1080");
    let curl = |host| {
        site.user.try_run(&format!(
            "curl -sSg -x socks5h://localhost:1080 http://{host}/"
        ))
    };
    for (host, source) in [
        ("10.0.0.2", "10.0.0.1"),
        ("[fd00::2]", "fd00::1"),
        ("web.corp", "10.0.0.1"),
        ("WEB", "10.0.0.1"),
        ("six.corp.", "fd00::1"),
        // Its first address does not answer.
        ("half.corp", "fd00::1"),
        // Its answer is too long for UDP.
        ("many.corp", "fd00::1"),
    ] {
        expect_text(&curl(host).unwrap(), &[&format!("from {source}\n")]);
    }
    // The web server listens on the wire too, so a direct call would have been answered.
    site.user.run("curl -sS http://198.18.0.2/");
    for (host, status) in [
        ("198.18.0.2", "(2)"),
        ("10.0.0.1", "(2)"),
        ("outside.corp", "(2)"),
        ("nowhere.example", "(4)"),
        ("10.0.0.2:1", "(5)"),
    ] {
        expect_text(&curl(host).unwrap_err(), &[status]);
    }
    netns_tests::wait_until("the refusal", || {
        proxy.log().contains("cannot reach outside.corp")
    });
    expect_text(
        &proxy.log(),
        &["cannot reach outside.corp:80: 198.18.0.2 is outside"],
    );
    assert!(!host_dns.log().contains("query["), "{}", host_dns.log());
}

#[test]
fn without_a_dns_server_in_the_tunnel_no_name_resolves() {
    let site = Site::new();
    let outside = start_dns(
        &site.server.namespace,
        "198.18.0.2",
        "--address=/#/10.0.0.2",
    );
    site.edit("s/^DNS.*/DNS = 198.18.0.2/");
    let proxy = site.proxy("--socks5 1080");
    assert_eq!(
        request(&site.connect(1080), b"\x05\x01\0\x03\x03web\0\x50").0,
        4
    );
    netns_tests::wait_until("the refusal", || proxy.log().contains("cannot reach web"));
    expect_text(
        &proxy.log(),
        &["not using the DNS server 198.18.0.2", "no DNS server"],
    );
    assert!(!outside.log().contains("query["));
}

#[test]
fn data_may_follow_the_request_at_once() {
    let site = Site::new();
    let _proxy = site.proxy("--socks5 1080");
    let mut stream = site.connect(1080);
    assert_eq!(
        request(&stream, b"\x05\x01\0\x01\x0a\0\0\x02\0\x07early").0,
        0
    );
    let mut echoed = [0; 5];
    stream.read_exact(&mut echoed).unwrap();
    assert_eq!(&echoed, b"early");
    expect_echo(&stream, 1 << 20);
}

#[test]
fn an_association_relays_its_own_clients_datagrams_while_it_lasts() {
    let site = Site::new();
    let (user, _dns) = (&site.user.namespace, site.start_dns());
    serve_udp_echo(&site.server.namespace, "[::]:7");
    let _proxy = site.proxy("--socks5 1080");
    let control = site.connect(1080);
    let (status, port) = request(&control, &[5, 3, 0, 1, 0, 0, 0, 0, 0, 0]);
    assert_eq!(status, 0);
    let [client, stranger] = [(); 2].map(|()| user.udp(([127, 0, 0, 1], 0)));
    let send = |from: &std::net::UdpSocket, bytes: &[u8]| {
        from.send_to(bytes, ("127.0.0.1", port)).unwrap()
    };

    send(&client, b"\0\0\0\x03\x03web\0\x07by name");
    assert_eq!(receive(&client), b"\0\0\0\x01\x0a\0\0\x02\0\x07by name");
    send(&stranger, b"\0\0\0\x01\x0a\0\0\x02\0\x07another's");
    send(&client, b"\0\0\x01\x01\x0a\0\0\x02\0\x07a fragment");
    send(&client, b"\0\0\0\x01\xc6\x12\0\x02\0\x07outside the tunnel");
    send(&client, b"\0\0");
    let ipv6 = [&b"\0\0\0\x04\xfd"[..], &[0; 14], b"\x02\0\x07by IPv6"].concat();
    send(&client, &ipv6);
    assert_eq!(receive(&client), ipv6);

    drop(control);
    netns_tests::wait_until("the port to close", || {
        user.run(&format!("ss -Hlun sport = {port}")).is_empty()
    });
}

#[test]
fn a_password_guards_both_proxies() {
    let site = Site::new();
    site.user.write("secret", "\u{feff}a: b\r\n");
    let both = "--socks5 0.0.0.0:1080 --http 0.0.0.0:8080";
    let curl = |proxy: &str, login: &str| {
        let line = format!("curl -sSf -x {proxy} {login} http://10.0.0.2/");
        site.server.namespace.try_run(&format!("env -i {line}"))
    };
    let proxies = [
        "socks5://198.18.0.1:1080",
        "http://198.18.0.1:8080",
        "http://198.18.0.1:8080 -p",
    ];
    let proxy = site.proxy(&format!("{both} --password-file secret"));
    for address in proxies {
        let page = curl(address, "-U 'anybody:a: b'").unwrap();
        assert!(page.contains("from 10.0.0.1") && !page.contains("Authorization"));
        assert!(curl(address, "-U 'anybody:a: c'").is_err() && curl(address, "").is_err());
    }
    assert!(!proxy.log().contains("a: "));

    site.add_client("wg1.conf", 3);
    site.add_client("wg2.conf", 4);
    let by_variable = site
        .user
        .spawn("env WG_PROXY_PASSWORD=x wg-daemon proxy wg1.conf --http [::]:8081");
    let _open = site
        .user
        .start_proxy("wg2.conf --socks5 198.18.0.1:1081 --no-password");
    netns_tests::wait_until("the proxy", || by_variable.log().contains("listening"));
    expect_text(&curl("http://198.18.0.1:8081", "").unwrap_err(), &["407"]);
    curl("http://198.18.0.1:8081", "-U a:x").unwrap();
    curl("socks5://198.18.0.1:1081", "").unwrap();
}
