//! `-L`, `-R` and `--stdio`, and how a connection's endings pass through them.

use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;

use netns_tests::{Signal, wire};

use crate::site::*;

#[test]
fn streams_cross_whole_in_both_directions_and_families() {
    let site = Site::new();
    let _dns = site.start_dns();
    serve(&site.user.namespace, "127.0.0.1:7", echo);
    let _proxy =
        site.proxy("-L 4000:10.0.0.2:7 -L 4001:[fd00::2]:7 -L 4002:six:7 -R 70:localhost:7");
    for port in 4000..=4002 {
        expect_echo(&site.connect(port), 5 << 20);
    }
    for address in ["10.0.0.1:70", "[fd00::1]:70"] {
        expect_echo(&connect(&site.server.namespace, address).unwrap(), 5 << 20);
    }
    site.server.namespace.reach([10, 0, 0, 1].into());
    site.server.namespace.reach("fd00::1".parse().unwrap());
    assert!(connect(&site.server.namespace, "198.18.0.1:4000").is_err());
}

#[test]
fn streams_cross_a_lossy_and_a_narrow_path() {
    let site = Site::new();
    let _proxy = site.proxy("--wait 30 -L 4000:10.0.0.2:7 -L 4001:10.0.0.130:7");
    let (server, inner) = (&site.server.namespace, netns_tests::Namespace::new());
    server.run(&format!(
        "sysctl -qw net.ipv4.ip_forward=1; ip link add narrow mtu 1000 type veth peer netns {}
         ip address add 10.0.0.129/25 dev narrow; ip link set narrow up",
        inner.path()
    ));
    // The far host offers full segments, so only the router's errors tell of the narrow link.
    inner.run(
        "ip address add 10.0.0.130/25 dev veth0; ip link set veth0 up
         ip route add default via 10.0.0.129 advmss 1380 mtu 1000",
    );
    serve(&inner, "[::]:7", echo);
    expect_echo(&site.connect(4001), 1 << 20);

    for host in [server, &site.user.namespace] {
        host.run(
            "nft 'add table inet t; add chain inet t in { type filter hook input priority 0; }'
             nft 'add rule inet t in iif veth0 meta l4proto udp numgen inc mod 20 0 counter drop'",
        );
    }
    expect_echo(&site.connect(4000), 2 << 20);
    assert!(!server.run("nft list ruleset").contains("packets 0 "));
}

#[test]
fn half_closes_resets_and_refusals_pass_through() {
    let site = Site::new();
    let (user, server) = (&site.user.namespace, &site.server.namespace);
    let (far, near) = (listen(server, "10.0.0.2:9"), listen(user, "127.0.0.1:9"));
    let _proxy = site.proxy(
        "--wait 30 -L 4000:10.0.0.2:9 -L 4001:10.0.0.2:1 -R 90:127.0.0.1:9 -R 91:127.0.0.1:1",
    );
    let inward = || (site.connect(4000), far.accept().unwrap().0);
    let outward = || {
        (
            connect(server, "10.0.0.1:90").unwrap(),
            near.accept().unwrap().0,
        )
    };
    let swapped = |(a, b)| (b, a);
    let each_way = || [inward(), swapped(inward()), outward(), swapped(outward())];

    for (mut closer, mut other) in each_way() {
        closer.shutdown(Shutdown::Write).unwrap();
        assert_eq!(other.read(&mut [0]).unwrap(), 0);
        other.write_all(b"still heard").unwrap();
        drop(other);
        assert_eq!(std::io::read_to_string(&mut closer).unwrap(), "still heard");
    }
    for (mut resetter, mut other) in each_way() {
        resetter.write_all(b"x").unwrap();
        other.read_exact(&mut [0]).unwrap();
        reset(resetter);
        expect_reset(&other);
    }
    match connect(user, "127.0.0.1:4001") {
        Ok(stream) => expect_reset(&stream),
        Err(error) => assert_eq!(error.kind(), ErrorKind::ConnectionReset),
    }
    for closed in ["10.0.0.1:91", "10.0.0.1:92"] {
        let refusal = connect(server, closed).unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::ConnectionRefused);
    }
}

#[test]
fn datagrams_of_any_size_come_back_to_their_own_sender() {
    let site = Site::new();
    let (user, server) = (&site.user.namespace, &site.server.namespace);
    let _dns = site.start_dns();
    serve_udp_echo(server, "[::]:7");
    serve_udp_echo(user, "127.0.0.1:7");
    let _proxy = site.proxy(
        "--wait 30 -L 4000:10.0.0.2:7/udp -L 4001:six.corp:7/udp -R 70:localhost:7/udp \
         -L 5353:10.0.0.2:53/udp",
    );
    for (host, target) in [
        (user, "127.0.0.1:4000"),
        (user, "127.0.0.1:4001"),
        (server, "10.0.0.1:70"),
        (server, "[fd00::1]:70"),
    ] {
        let senders = [1, 2].map(|_| host.udp(([0u16; 8], 0)));
        for len in [0, 1, 1372, 1373, 1393, 9000, 65_000] {
            let sent = [1, 2].map(|seed| wire::noise(seed, len));
            for (sender, bytes) in senders.iter().zip(&sent) {
                sender.send_to(bytes, target).unwrap();
                assert!(receive(sender) == *bytes, "{len} bytes to {target}");
            }
        }
    }
    let answer = site.user.run("dig +short -p 5353 @127.0.0.1 web.corp");
    assert_eq!(answer, "10.0.0.2");
}

#[test]
fn stdio_is_a_proxy_command() {
    let site = Site::new();
    let _dns = site.start_dns();
    // socat, as ssh may, gives the command one socket for both its input and its output.
    let output = site.user.run(
        r"head -c 3000000 /dev/urandom >sent
          wg-daemon proxy wg0.conf --stdio web:7 <sent 2>&1 | cmp - sent",
    );
    assert_eq!(output + &site.files(), "");
    site.add_client("wg1.conf", 3);
    site.user.run(
        r"socat -t 30 - 'EXEC:wg-daemon proxy wg1.conf --stdio fd00\:\:2\:7' <sent | cmp - sent",
    );
    site.add_client("wg2.conf", 4);
    let refused = site
        .user
        .try_run("wg-daemon proxy wg2.conf --stdio 10.0.0.2:1");
    expect_text(
        &refused.unwrap_err(),
        &["cannot reach 10.0.0.2:1: connection refused"],
    );
}

#[test]
fn what_could_never_work_is_refused_at_the_start() {
    let site = Site::new();
    let _busy = listen(&site.user.namespace, "127.0.0.1:4000");
    for (options, cause) in [
        ("", "--socks5"),
        ("-L 5432", "[ADDRESS:]PORT:HOST:PORT"),
        (
            "-L 4001:198.18.0.2:7",
            "198.18.0.2 is outside every peer's AllowedIPs",
        ),
        (
            "-L 4000:10.0.0.2:7",
            "cannot listen on 127.0.0.1:4000: Address",
        ),
        ("-R 10.0.0.9:1:localhost:1", "not an Address in the file"),
        (
            "-R 1:localhost:1 -R 1:localhost:2",
            "cannot listen on port 1 in the tunnel",
        ),
        ("--socks5 0.0.0.0:1080", "--no-password"),
        ("--http [::]:1080", "WG_PROXY_PASSWORD"),
        ("--http 1080 --password-file /dev/null", "it is empty"),
    ] {
        let refused = site
            .user
            .try_run(&format!("wg-daemon proxy wg0.conf {options}"));
        expect_text(&refused.unwrap_err(), &[cause]);
    }
    assert_eq!(site.files(), "");
}

#[test]
fn a_proxy_that_is_stopped_resets_both_sides() {
    let site = Site::new();
    let far = listen(&site.server.namespace, "10.0.0.2:9");
    let mut proxy = site.proxy("-L 4000:10.0.0.2:9");
    let (near, far) = (site.connect(4000), far.accept().unwrap().0);
    proxy.signal(Signal::SIGTERM);
    expect_reset(&near);
    expect_reset(&far);
    assert!(proxy.wait().success());
}
