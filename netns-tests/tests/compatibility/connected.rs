//! The connected socket of an interface's only peer.

use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::AsRawFd;

use netns_tests::Family::{V4, V6};
use netns_tests::Implementation::{Go, Ours};
use netns_tests::{End, Launch, PORT, Tunnel, add_spoke, wait_until, while_paused};
use nix::errno::Errno;
use nix::libc;
use nix::sys::socket::{
    AddressFamily, SockFlag, SockType, SockaddrStorage, bind, setsockopt, socket, sockopt,
};

use crate::common::{OK, assert_idle, log_lines, sends_batches, without_loss};
use crate::faults::{Tracer, refusing};

/// One column of `ss` for each connected socket: 1 is the bytes waiting, 3 and 4 the addresses.
fn connected(end: &End, column: usize) -> String {
    let script = format!("ss -Hun | awk '{{ print ${column} }}'");
    end.namespace.run(&script)
}

/// Replaces `end`'s peers with `peer` at `endpoint` in one request, which drops the keys.
fn start_afresh(end: &End, peer: &End, endpoint: &str) {
    let key = peer.keys.public.hex();
    let request = format!(
        "set=1\nreplace_peers=true\npublic_key={key}\nendpoint={endpoint}\n\
         allowed_ip=0.0.0.0/0\nallowed_ip=::/0"
    );
    assert_eq!(end.request(&request), OK);
}

#[test]
fn it_carries_the_tunnel_both_ways_at_both_ends() {
    for workers in ["1", "3"] {
        let launch = || Launch::ours().env("WG_THREADS", workers);
        let Tunnel { client, server } = &Tunnel::new(launch(), launch());
        for (end, other) in [(client, server), (server, client)] {
            assert_eq!(connected(end, 3), end.endpoint(V4).to_string());
            assert_eq!(connected(end, 4), other.endpoint(V4).to_string());

            let [near, far] = [end, other].map(|end| end.namespace.udp((end.inner(V4), 0)));
            let tracer = Tracer::attach(end, "-e trace=sendmmsg");
            while_paused(other, || {
                near.send_to(b"sent", far.local_addr().unwrap()).unwrap();
                wait_until("the datagram to wait", || connected(other, 1) != "0");
            });
            assert_eq!(far.recv(&mut [0; 9]).unwrap(), 4);
            let trace = tracer.detach();
            assert!(trace.contains("msg_name=NULL"), "{trace}");
            assert!(sends_batches(end, other));
        }
    }
}

#[test]
fn there_is_none_over_ipv6_with_several_peers_or_when_turned_off() {
    let verbose = Launch::ours().env("LOG_LEVEL", "debug");
    let Tunnel { client, server } = Tunnel::builder(verbose, Ours).outer(V6).connect();
    assert_eq!([connected(&client, 4), connected(&server, 4)], ["", ""]);
    assert_eq!(log_lines(&client, "cannot connect"), 0);

    let by_flag = Launch::ours().arg("--disable-connected-udp");
    let by_variable = Launch::ours().env("WG_DISABLE_CONNECTED_UDP", "1");
    let Tunnel { client, server } = Tunnel::new(by_flag, by_variable);
    assert_eq!([connected(&client, 4), connected(&server, 4)], ["", ""]);

    let Tunnel { client, server } = Tunnel::builder(Ours, Ours).configure();
    let spoke = add_spoke(&client, 3, V4);
    client.reach(&server);
    client.reach(&spoke);
    assert_eq!(connected(&client, 4), "");
}

#[test]
fn a_peer_that_moves_is_followed_and_its_next_tunnel_takes_the_socket() {
    let Tunnel { client, server } = Tunnel::new(Go, Ours);
    client.set("listen-port 4000");
    client.reach(&server);
    server.transfer(&client, V4, 1 << 18);
    assert_eq!(connected(&server, 4), client.endpoint(V4).to_string());

    let moved = format!("{}:4000", client.link.address(V4));
    start_afresh(&server, &client, &moved);
    server.reach(&client);
    wait_until("one socket", || connected(&server, 4) == moved);
}

#[test]
fn it_outlasts_further_peers_and_goes_with_the_last() {
    let Tunnel { client, server } = Tunnel::new(Ours, Ours);
    without_loss(&server, &client, || {
        let spoke = add_spoke(&client, 3, V4);
        client.reach(&spoke);
        client.set(&format!("peer {} remove", spoke.keys.public));
    });
    assert_eq!(connected(&client, 4), server.endpoint(V4).to_string());
    client.set(&format!("peer {} remove", server.keys.public));
    assert_eq!(connected(&client, 4), "");
}

/// The kernel would not forward what matches it to the address's next owner.
#[test]
fn it_goes_with_its_address() {
    let Tunnel { client, .. } = &Tunnel::new(Ours, Ours);
    assert_ne!(connected(client, 4), "");
    let flush = format!("ip -4 address flush dev {}", client.link.name);
    client.namespace.run(&flush);
    wait_until("it to close", || connected(client, 4).is_empty());
}

#[test]
fn a_handshake_takes_it_off_a_gateway_that_has_failed() {
    let Tunnel { client, server } = Tunnel::builder(Ours, Ours).configure();
    let (host, link) = (&client.namespace, &client.link.name);
    let show = format!(
        "ip -br link show {} | awk '{{ print $3 }}'",
        server.link.name
    );
    let hardware = server.namespace.run(&show);
    let use_gateway = |good: u8, bad: u8| {
        host.run(&format!(
            "ip neighbour replace 100.64.0.{good} dev {link} lladdr {hardware} nud permanent
             ip neighbour replace 100.64.0.{bad} dev {link} nud failed"
        ))
    };
    host.sysctl("net/ipv4/fib_multipath_use_neigh", "1");
    let hops = [1, 2].map(|hop| format!("nexthop via 100.64.0.{hop} dev {link} onlink"));
    let target = server.link.address(V4);
    host.run(&format!("ip route add {target} {}", hops.join(" ")));
    use_gateway(1, 2);
    client.reach(&server);

    use_gateway(2, 1);
    start_afresh(&server, &client, &client.endpoint(V4).to_string());
    server.reach(&client);
    assert_eq!(connected(&client, 4), server.endpoint(V4).to_string());
}

#[test]
fn it_lets_no_other_program_share_the_port() {
    let Tunnel { client, server } = Tunnel::new(Launch::ours().env("WG_THREADS", "1"), Ours);
    assert_ne!(connected(&client, 4), "");
    for address in [client.link.address(V4), Ipv4Addr::UNSPECIFIED.into()] {
        let bound = client.namespace.enter(|| {
            let (family, kind) = (AddressFamily::Inet, SockType::Datagram);
            let other = socket(family, kind, SockFlag::SOCK_CLOEXEC, None).unwrap();
            setsockopt(&other, sockopt::ReusePort, &true).unwrap();
            let address = SockaddrStorage::from(SocketAddr::new(address, PORT));
            bind(other.as_raw_fd(), &address)
        });
        assert_eq!(bound, Err(Errno::EADDRINUSE));
    }
    client.reach(&server);
}

#[test]
fn it_follows_the_mark_and_goes_with_the_port() {
    let Tunnel { client, server } = Tunnel::builder(Ours, Ours).configure();
    let socket = || client.namespace.run("ss -Hune");
    client.set("fwmark 7");
    client.reach(&server);
    assert!(socket().contains("fwmark:0x7"), "{}", socket());
    client.set("fwmark 9");
    assert!(socket().contains("fwmark:0x9"), "{}", socket());

    client.set("listen-port 4000");
    assert_eq!(socket(), "");
    client.namespace.udp((client.link.address(V4), PORT));
    client.reach(&server);
}

#[test]
fn an_icmp_error_costs_no_packet_and_no_processor_time() {
    let Tunnel { client, server } = Tunnel::new(Ours, Ours);
    let [near, far] = [&client, &server].map(|end| end.namespace.udp((end.inner(V4), 0)));
    // Each error comes back within the send that causes it, and waits for the next call.
    server.namespace.run(
        "nft 'add table inet filter
              add chain inet filter in { type filter hook input priority 0; }
              add rule inet filter in iifname veth0 udp length { 150-199, 350-399, 550-599 } reject'",
    );
    // Rising lengths keep the datagrams from being joined.
    while_paused(&client, || {
        for len in [100, 200, 300, 400, 500] {
            near.send_to(&vec![0; len], far.local_addr().unwrap())
                .unwrap();
        }
    });
    for len in [200, 400] {
        assert_eq!(far.recv(&mut [0; 999]).unwrap(), len);
    }
    assert_idle(&client);
    assert_eq!(client.drops("send_failed"), 0);
}

#[test]
fn its_errors_are_not_held_against_the_path() {
    let Tunnel { client, server } = Tunnel::new(Launch::ours().env("WG_THREADS", "1"), Ours);
    let [near, far] = [&client, &server].map(|end| end.namespace.udp((end.inner(V4), 0)));
    let tracer = Tracer::fail(&client, "sendmmsg", Errno::EMSGSIZE, 1);
    setsockopt(&near, sockopt::UdpGsoSegment, &100).unwrap();
    near.send_to(&[0; 200], far.local_addr().unwrap()).unwrap();
    for _ in 0..2 {
        assert_eq!(far.recv(&mut [0; 200]).unwrap(), 100);
    }
    assert!(tracer.detach().contains("INJECTED"));
    assert_eq!(log_lines(&client, "refuses UDP GSO"), 0);
}

#[test]
fn a_kernel_that_refuses_it_costs_nothing() {
    let share = [(1, libc::SOL_SOCKET as u64), (2, libc::SO_REUSEPORT as u64)];
    let launch = Launch::ours().env("WG_THREADS", "1");
    let tunnel = refusing(&[(libc::SYS_setsockopt, &share)], Errno::EPERM, || {
        Tunnel::new(launch, Go)
    });
    assert_eq!(connected(&tunnel.client, 4), "");
    tunnel.transfer_every_way(1 << 16);
}
