use std::io::{Read, Write};
use std::net::TcpStream;

use netns_tests::{Launch, Namespace, PATIENCE, Tunnel, wire};

use crate::site::{SPLIT_TUNNEL, Site, assert_has};

fn connect(namespace: &Namespace) -> TcpStream {
    namespace
        .enter(|| TcpStream::connect("127.0.0.1:9586"))
        .unwrap()
}

pub fn get(namespace: &Namespace, path: &str) -> String {
    let (mut stream, mut answer) = (connect(namespace), String::new());
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    write!(stream, "GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

#[test]
fn a_scrape_gives_traffic_handshakes_and_drops() {
    let Tunnel { client, server } =
        Tunnel::new(Launch::ours(), Launch::ours().env("WG_METRICS", "9586"));
    assert_eq!(client.namespace.run("ss -Hltn"), "", "off by default");
    assert_has(&server.namespace.run("ss -Hltn"), &["127.0.0.1:9586"]);
    let socket = client.namespace.udp(([198, 18, 0, 1], 0));
    socket
        .send_to(&wire::noise(9, 40), "198.18.0.2:51820")
        .unwrap();
    server.expect_drops("malformed", 1);

    // More silent clients than it keeps must not hold up a scrape.
    let _silent: Vec<_> = (0..40).map(|_| connect(&server.namespace)).collect();
    let before = server.peer(client.keys.public);
    let page = get(&server.namespace, "/metrics");
    let after = server.peer(client.keys.public);
    let (name, key) = (&server.name, client.keys.public);
    let value = |metric: &str, labels: &str| -> u64 {
        let series = format!("wg_daemon_{metric}{{interface=\"{name}\"{labels}}} ");
        let value = page.lines().find_map(|line| line.strip_prefix(&series));
        value
            .unwrap_or_else(|| panic!("no {series} in {page}"))
            .parse()
            .unwrap()
    };
    let peer = format!(",public_key=\"{key}\",name=\"\"");
    assert_eq!(value("handshakes_total", ""), 1);
    assert_eq!(value("dropped_packets_total", ",reason=\"malformed\""), 1);
    assert!(
        (before.received..=after.received).contains(&value("peer_received_bytes_total", &peer))
    );
    assert!((before.sent..=after.sent).contains(&value("peer_sent_bytes_total", &peer)));
    assert_eq!(
        value("peer_last_handshake_timestamp_seconds", &peer),
        after.last_handshake
    );
    assert_has(&get(&server.namespace, "/"), &["404 Not Found"]);
}

#[test]
fn a_name_cannot_break_out_of_its_label() {
    let site = Site::new();
    site.configure("", SPLIT_TUNNEL);
    site.edit("= server", r#"= a"} 1\n"#);
    site.run("wg-daemon up wg0 --metrics 127.0.0.1:9586");
    assert_has(
        &get(&site.namespace, "/metrics?x"),
        &[r#",name="a\"} 1\\n"} 0"#],
    );
}

#[test]
fn the_page_can_be_on_the_tunnels_own_address() {
    for address in ["10.0.0.1:9586", "[fd00::1]:9586"] {
        let site = Site::new();
        site.configure("", SPLIT_TUNNEL);
        site.run(&format!("wg-daemon up wg0 --metrics '{address}'"));
        site.reach_server();
        let peer = &site.server.namespace;
        peer.enter(|| TcpStream::connect(address)).unwrap();
    }
}
