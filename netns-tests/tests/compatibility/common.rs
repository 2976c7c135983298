//! What several groups of tests do alike.

use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{iter, thread};

use netns_tests::Family::{self, V4};
use netns_tests::Implementation::Ours;
use netns_tests::{
    Capture, Daemon, End, Link, Namespace, PATIENCE, exchange_datagrams, wait_until, wire,
};

pub const OK: &str = "errno=0\n";

pub fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

/// An unconfigured daemon on a host of its own.
pub fn lone_daemon() -> Daemon {
    Daemon::start(&Namespace::new(), Ours)
}

/// Both ends of a TCP connection through the tunnel.
pub fn open_stream(from: &End, to: &End) -> (TcpStream, TcpStream) {
    let listener = to.namespace.enter(|| TcpListener::bind((to.inner(V4), 0)));
    let listener = listener.unwrap();
    let address = listener.local_addr().unwrap();
    let sender = from.namespace.enter(|| TcpStream::connect(address));
    let (sender, (receiver, _)) = (sender.unwrap(), listener.accept().unwrap());
    receiver.set_read_timeout(Some(PATIENCE)).unwrap();
    (sender, receiver)
}

/// Does `work` while datagrams cross the tunnel and return, of which none may be lost.
pub fn without_loss(from: &End, to: &End, work: impl FnOnce()) {
    struct SetOnDrop<'a>(&'a AtomicBool);
    impl Drop for SetOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let done = AtomicBool::new(false);
    let sizes = iter::from_fn(|| {
        thread::sleep(Duration::from_millis(2));
        (!done.load(Relaxed)).then_some(100)
    });
    let sizes = iter::once(100).chain(sizes);
    thread::scope(|scope| {
        scope.spawn(|| exchange_datagrams(&from.namespace, &to.namespace, to.inner(V4), sizes));
        let _done = SetOnDrop(&done);
        work();
    });
}

/// Floods `target` with pings until `count` are answered. The deadline keeps
/// `ping` from giving up on the last of them after two round trips.
#[track_caller]
pub fn flood_ping(from: &Namespace, target: IpAddr, count: u32) {
    assert!(from.ping(target, count, "-f -w 30") >= count);
}

pub fn is_bound(namespace: &Namespace, port: u16) -> bool {
    let sockets = namespace.run(&format!("ss -Haun sport = {port}"));
    !sockets.is_empty()
}

/// Whether a transfer to `to` crosses its wire in UDP GSO batches.
pub fn sends_batches(from: &End, to: &End) -> bool {
    let capture = Capture::start(&from.namespace, &to.link.name);
    from.transfer(to, V4, 1 << 18);
    let datagrams = capture.datagrams();
    datagrams.iter().any(|sent| sent.payload.len() > 2000)
}

/// The sender and length of each transport message that is not a keepalive.
pub fn data_messages(capture: &Capture) -> Vec<(SocketAddr, usize)> {
    let datagrams = capture.datagrams().into_iter();
    datagrams
        .filter(|seen| seen.payload.len() > 32 && seen.payload[0] == wire::TRANSPORT)
        .map(|seen| (seen.source, seen.payload.len()))
        .collect()
}

/// The kernel's counts for a link.
pub struct LinkCounts {
    pub received_bytes: u64,
    pub received_packets: u64,
    pub sent_bytes: u64,
    pub unsent_packets: u64,
}

pub fn link_counts(daemon: &Daemon) -> LinkCounts {
    let line = format!("grep -F '{}:' /proc/net/dev | cut -d: -f2", daemon.name);
    let line = daemon.namespace.run(&line);
    let count = |at| line.split_whitespace().nth(at).unwrap().parse().unwrap();
    LinkCounts {
        received_bytes: count(0),
        received_packets: count(1),
        sent_bytes: count(8),
        unsent_packets: count(11),
    }
}

/// Makes `router` forward, and hide what leaves by `link` behind its own address.
pub fn masquerade(router: &Namespace, link: &str) {
    forward(router);
    router.run(&format!(
        "nft 'add table inet nat
              add chain inet nat out {{ type nat hook postrouting priority 100; }}
              add rule inet nat out oifname \"{link}\" masquerade'"
    ));
}

pub fn forward(router: &Namespace) {
    router.sysctl("net/ipv4/ip_forward", "1");
    router.sysctl("net/ipv6/conf/all/forwarding", "1");
}

pub fn route_by_default(host: &Namespace, gateway: &Link) {
    for family in Family::BOTH {
        let gateway = gateway.address(family);
        host.run(&format!("ip route add default via {gateway}"));
    }
}

/// Asserts that the daemon, left alone, takes next to no processor time.
#[track_caller]
pub fn assert_idle(daemon: &Daemon) {
    wait_until("an idle second", || {
        let before = daemon.process.cpu_time();
        thread::sleep(Duration::from_secs(1));
        daemon.process.cpu_time() - before < Duration::from_millis(15)
    });
}

/// How many lines of the daemon's log hold `text`.
pub fn log_lines(daemon: &Daemon, text: &str) -> usize {
    let log = daemon.process.log();
    log.lines().filter(|line| line.contains(text)).count()
}
