//! Our daemon against the Linux kernel's WireGuard, in both roles.

mod rootless;

use std::io::{Read, Write};
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::thread;

use netns_tests::Implementation::Ours;
use netns_tests::{
    Architecture, Capture, Daemon, Guest, Key, KeyPair, Namespace, PATIENCE, PORT, wait_for, wire,
};

/// Our address and the guest's, for IPv4 and for IPv6.
const OUTER: [[&str; 2]; 2] = [["198.18.0.1", "198.18.0.2"], ["2001:db8::1", "2001:db8::2"]];
const INNER: [[&str; 2]; 2] = [["10.0.0.1", "10.0.0.2"], ["fd00::1", "fd00::2"]];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Initiator {
    Daemon,
    Kernel,
}

/// One test, because booting takes longer than all the rest.
#[test]
fn the_kernel_and_the_daemon_call_each_other() {
    let host = Namespace::new();
    let mut guest = Guest::boot(&host, Architecture::Amd64, None);
    host.run("ip address add 198.18.0.1/24 dev tap0; ip address add 2001:db8::1/64 dev tap0");
    guest.run(
        "echo 0 > /proc/sys/net/ipv6/conf/eth0/accept_dad
         ip link set eth0 up
         ip address add 198.18.0.2/24 dev eth0
         ip address add 2001:db8::2/64 dev eth0",
    );
    for initiator in [Initiator::Daemon, Initiator::Kernel] {
        for (outer, preshared) in OUTER.into_iter().zip([Key([0; 32]), Key::random()]) {
            println!("{initiator:?} initiates, between {outer:?}");
            host.reach(address(outer[1]));
            interoperate(&host, &mut guest, initiator, outer, preshared);
        }
    }
    rootless::a_user_reaches_the_kernel(&host, &mut guest);
}

fn interoperate(
    host: &Namespace,
    guest: &mut Guest,
    initiator: Initiator,
    outer: [&str; 2],
    preshared: Key,
) {
    let [ours, theirs] = outer.map(|text| SocketAddr::new(address(text), PORT));
    let (daemon, kernel) = (Daemon::start(host, Ours), KeyPair::generate());
    let (our_key, their_key, their_secret) = (daemon.keys.public, kernel.public, kernel.private);
    daemon.up(PORT, &["10.0.0.1/24", "fd00::1/64"]);
    daemon.set(&format!(
        "peer {their_key} allowed-ips 10.0.0.2,fd00::2 preshared-key <(echo {preshared})"
    ));
    guest.run(&format!(
        "echo {their_secret} > /tmp/private
         echo {preshared} > /tmp/preshared
         ip link add wg0 type wireguard
         wg set wg0 listen-port {PORT} private-key /tmp/private
         wg set wg0 peer {our_key} allowed-ips 10.0.0.1,fd00::1 preshared-key /tmp/preshared
         ip address add 10.0.0.2/24 dev wg0
         ip address add fd00::2/64 dev wg0
         ip link set wg0 up"
    ));

    let capture = Capture::start(host, "tap0");
    let caller = match initiator {
        Initiator::Daemon => {
            daemon.set(&format!("peer {their_key} endpoint {theirs}"));
            host.reach(address("10.0.0.2"));
            ours
        }
        Initiator::Kernel => {
            guest.run(&format!(
                "wg set wg0 peer {our_key} endpoint {ours}; ping -c 1 -W 30 10.0.0.1"
            ));
            theirs
        }
    };
    let initiation = capture
        .datagrams()
        .into_iter()
        .find(|d| d.payload[0] == wire::INITIATION);
    assert_eq!(initiation.map(|datagram| datagram.source), Some(caller));
    drop(capture);

    for [ours, _] in INNER {
        echo(host, guest, address(ours));
    }
    guest.run("wg set wg0 listen-port 40000; ping -c 1 -W 30 10.0.0.1");
    assert_eq!(
        daemon.peer(their_key).endpoint,
        Some(SocketAddr::new(theirs.ip(), 40000))
    );
    assert_eq!(daemon.drops("bad_tag") + daemon.drops("bad_packet"), 0);
    guest.run("ip link delete wg0");
}

/// Has the guest send a stream back to us, and compares it.
fn echo(host: &Namespace, guest: &mut Guest, ours: IpAddr) {
    let listener = host.enter(|| TcpListener::bind((ours, 0))).unwrap();
    listener.set_nonblocking(true).unwrap();
    guest.run(&format!(
        "nc {ours} {} -e cat &",
        listener.local_addr().unwrap().port()
    ));
    let (stream, _) = wait_for("the guest to connect", || listener.accept().ok());
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.set_write_timeout(Some(PATIENCE)).unwrap();

    let sent = wire::noise(0, 256 << 10);
    let mut received = vec![0; sent.len()];
    thread::scope(|scope| {
        scope.spawn(|| (&stream).write_all(&sent).unwrap());
        (&stream).read_exact(&mut received).unwrap();
    });
    assert!(
        received == sent,
        "the stream changed on its way through the guest"
    );
}

fn address(text: &str) -> IpAddr {
    text.parse().unwrap()
}
