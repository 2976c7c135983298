//! The contender as a hub. Its spokes are the same whoever it is.

use std::net::{Ipv4Addr, UdpSocket};
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use netns_tests::Family::V4;
use netns_tests::{End, Link, Namespace};
use nix::sys::socket::{setsockopt, sockopt};

use super::metrics::*;
use super::{Turn, megabytes, scale};
use crate::contender::Contender;
use crate::crowd::{self, Counts, Crowd, Speaker};
use crate::iperf::Iperf;
use crate::pinger::Pinger;
use crate::results::Reading;

/// Beside the traffic, this many peers each send a keepalive every second.
const ACTIVE_PEERS: usize = 2000;
const BATCH: usize = 64;
/// One offer of UDP lasts this long. Its first third fills the queues, and is not counted.
const OFFER_TIME: Duration = Duration::from_millis(360);
/// The datagrams of an offer are sealed beforehand, and this many take 480 MB.
const MAX_OFFER: f64 = 3e6;
const CONNECT_PATIENCE: Duration = Duration::from_secs(20);

pub fn udp(turn: Turn) -> Vec<Reading> {
    let hub = start_hub(turn);
    let mut crowd = active_crowd(&hub);
    let speaker = crowd.split_off();
    let counts = crowd.start();
    let offer = |rate| offer(&speaker, &counts, rate);

    // The rate doubles until the hub falls behind, and is then tried near what got through.
    let (mut rate, mut peak) = (100e3, 0.0_f64);
    loop {
        let (_, delivered) = offer(rate);
        peak = peak.max(delivered);
        if delivered < 0.8 * rate {
            break;
        }
        rate *= 2.0;
    }
    peak = peak.max(offer(1.1 * peak).1);
    let (offered, delivered) = offer(5.0 * peak);
    vec![
        (PACKET_RATE, delivered / 1e3),
        (PEAK_RATE, peak / 1e3),
        (OVERLOAD, offered / peak),
        (PEAK_MEMORY, megabytes(hub.process.peak_memory())),
    ]
}

pub fn tcp(turn: Turn) -> Vec<Reading> {
    let hub = start_hub(turn);
    let [from, to] = [2, 3].map(|host| add_spoke(turn, &hub, host));
    let _crowd = active_crowd(&hub).start();
    let before = hub.process.cpu_time();
    let transfer = Iperf::start(
        &from.namespace,
        &to.namespace,
        to.inner(V4),
        turn.seconds,
        "",
    );
    let delivered = transfer.finish();
    let spent = (hub.process.cpu_time() - before).as_secs_f64();
    vec![
        (THROUGHPUT, delivered.gigabits()),
        (HUB_CPU, spent / (delivered.bytes / 1e9)),
        (PEAK_MEMORY, megabytes(hub.process.peak_memory())),
    ]
}

pub fn beside_full_link(turn: Turn) -> Vec<Reading> {
    beside(turn, |hub, _| {
        hub.namespace.run(
            "tc qdisc add dev veth3 root handle 1: htb default 1
             tc class add dev veth3 parent 1: classid 1:1 htb rate 20mbit
             tc qdisc add dev veth3 parent 1:1 pfifo limit 1000",
        );
    })
}

pub fn beside_dead_link(turn: Turn) -> Vec<Reading> {
    beside(turn, |hub, gone| {
        gone.namespace.run("ip address flush dev veth3");
        // The kernel keeps as much for it as for a hundred vanished neighbours.
        let queue = "net/ipv4/neigh/veth3/unres_qlen_bytes";
        hub.namespace.sysctl(queue, "21299200");
        hub.namespace.run("ip neighbour flush dev veth3");
    })
}

pub fn reconnect(turn: Turn) -> Vec<Reading> {
    const PEERS: usize = 5000;
    let hub = start_hub(turn);
    let mut crowd = Crowd::new(&hub, PEERS);
    hub.configure("addconf", &crowd.sections(false));
    crowd.dial(0..PEERS, 25);
    time_to_connect(Instant::now(), &crowd.start(), PEERS)
}

pub fn dial(turn: Turn) -> Vec<Reading> {
    const PEERS: usize = 3000;
    let hub = start_hub(turn);
    let mut crowd = Crowd::new(&hub, PEERS);
    crowd.delay = Duration::from_millis(50);
    let sections = crowd.sections(true);
    let (counts, start) = (crowd.start(), Instant::now());
    thread::scope(|scope| {
        scope.spawn(|| hub.configure("addconf", &sections));
        time_to_connect(start, &counts, PEERS)
    })
}

pub fn syncconf(turn: Turn) -> Vec<Reading> {
    let hub = start_hub(turn);
    let spoke = add_spoke(turn, &hub, 2);
    hub.configure("addconf", &scale::idle_peers(100_000 - 1));
    let file = tempfile::NamedTempFile::new().expect("create a configuration file");
    let (name, path) = (&hub.name, file.path().display());
    hub.namespace.run(&format!("wg showconf {name} > {path}"));
    let pinger = Pinger::start(&spoke.namespace, hub.inner(V4), Duration::from_millis(1));
    hub.namespace.run(&format!("wg syncconf {name} {path}"));
    let pings = pinger.stop();
    vec![
        (LONGEST_PAUSE, pings.round_trip(1.0) / 1e3),
        (PINGS_ANSWERED, pings.percent_answered()),
    ]
}

/// A daemon on a host that forwards.
fn start_hub(turn: Turn) -> End {
    let host = Namespace::new();
    // An end needs a wire, but each spoke brings its own.
    let [link, _] = Link::join(&host, &Namespace::new(), 0);
    host.sysctl("net/ipv4/ip_forward", "1");
    let hub = End::start(&host, link, 1, turn.launch());
    for scope in ["all", &hub.name] {
        host.sysctl(&format!("net/ipv4/conf/{scope}/send_redirects"), "0");
    }
    // A first peer that was alone would get a socket of its own, which a hub's peers lack.
    hub.configure("addconf", &scale::idle_peers(1));
    hub
}

/// A daemon of ours on wire `host`, which has reached the hub.
fn add_spoke(turn: Turn, hub: &End, host: u8) -> End {
    let namespace = Namespace::new();
    let [near, far] = Link::join(&hub.namespace, &namespace, host);
    let launch = Contender::named("ours").launch(turn.builds);
    let spoke = End::start(&namespace, far, host, launch);
    hub.add_peer(&spoke, "");
    let (key, address, port) = (hub.keys.public, near.address(V4), netns_tests::PORT);
    spoke.set(&format!(
        "peer {key} allowed-ips 10.0.0.0/24 endpoint {address}:{port}"
    ));
    namespace.reach(hub.inner(V4));
    spoke
}

fn active_crowd(hub: &End) -> Crowd {
    let mut crowd = Crowd::new(hub, ACTIVE_PEERS);
    hub.configure("addconf", &crowd.sections(false));
    crowd.connect(1);
    crowd
}

/// Sends the first member packets at `rate`. Returns how many a second left, and arrived.
fn offer(speaker: &Speaker, counts: &Counts, rate: f64) -> (f64, f64) {
    let count = (rate * OFFER_TIME.as_secs_f64()).min(MAX_OFFER) as usize;
    let datagrams = speaker.seal(
        &udp_packet(speaker.address(), crowd::inner_address(0)),
        count,
    );
    let (len, arrived) = (datagrams.len() / count, || counts.packets.load(Relaxed));
    let (start, mut counted_from) = (Instant::now(), None);
    for (number, batch) in datagrams.chunks(BATCH * len).enumerate() {
        let due = Duration::from_secs_f64((number * BATCH) as f64 / rate);
        thread::sleep(due.saturating_sub(start.elapsed()));
        if number * BATCH >= count / 3 {
            counted_from.get_or_insert_with(|| (Instant::now(), arrived()));
        }
        speaker.send(batch, len);
    }
    let (since, before) = counted_from.expect("three batches or more");
    let delivered = (arrived() - before) as f64 / since.elapsed().as_secs_f64();
    let offered = count as f64 / start.elapsed().as_secs_f64();
    // What is still queued must not count towards the next offer.
    let mut seen = 0;
    while std::mem::replace(&mut seen, arrived()) != seen {
        thread::sleep(Duration::from_millis(30));
    }
    (offered, delivered)
}

/// An IPv4 packet with 100 bytes of UDP payload, which may not be fragmented.
fn udp_packet(from: Ipv4Addr, to: Ipv4Addr) -> Vec<u8> {
    let checksum = |bytes: &[u8]| {
        let words = bytes.as_chunks().0.iter();
        let sum: u32 = words.map(|word| u32::from(u16::from_be_bytes(*word))).sum();
        (!((sum % 0xffff) as u16)).to_be_bytes()
    };
    let addresses = [from.octets(), to.octets()].concat();
    let mut ip = [
        &[0x45, 0, 0, 128, 0, 0, 0x40, 0, 64, 17, 0, 0],
        &addresses[..],
    ]
    .concat();
    let mut udp = [&[0, 9, 0, 9, 0, 108, 0, 0][..], &[0; 100]].concat();
    let sums = (
        checksum(&ip),
        checksum(&[&addresses[..], &[0, 17, 0, 108], &udp].concat()),
    );
    ip[10..12].copy_from_slice(&sums.0);
    udp[6..8].copy_from_slice(&sums.1);
    [ip, udp].concat()
}

/// Pings a healthy spoke while another, whose link `spoil` has spoilt, is sent 96 Mbit/s.
fn beside(turn: Turn, spoil: impl FnOnce(&End, &End)) -> Vec<Reading> {
    let hub = start_hub(turn);
    let [healthy, other] = [2, 3].map(|host| add_spoke(turn, &hub, host));
    let _sink = other.namespace.udp((other.inner(V4), 9));
    let socket = hub.namespace.udp((hub.inner(V4), 0));
    socket
        .connect((other.inner(V4), 9))
        .expect("aim the socket");
    setsockopt(&socket, sockopt::UdpGsoSegment, &1200).expect("ask for GSO");
    spoil(&hub, &other);

    // This is long enough to fill a send buffer of 8 MB.
    send_bulk(&socket, Duration::from_millis(1200));
    let pinger = Pinger::start(&hub.namespace, healthy.inner(V4), Duration::from_millis(3));
    send_bulk(&socket, Duration::from_millis(1500));
    let pings = pinger.stop();
    let answered = pings.percent_answered();
    let slowest = if answered > 0.0 {
        pings.round_trip(0.99)
    } else {
        f64::NAN
    };
    vec![(PINGS_ANSWERED, answered), (SLOW_ROUND_TRIP, slowest)]
}

/// Sends 24,000 bytes every 2 ms.
fn send_bulk(socket: &UdpSocket, time: Duration) {
    let start = Instant::now();
    for due in (0..time.as_millis() as u64).step_by(2) {
        thread::sleep(Duration::from_millis(due).saturating_sub(start.elapsed()));
        // One that cannot be sent is one that is lost.
        let _ = socket.send(&[0; 24_000]);
    }
}

/// A hub that takes longer than our patience gets that as its time.
fn time_to_connect(start: Instant, counts: &Counts, peers: usize) -> Vec<Reading> {
    let connected = || counts.connected.load(Relaxed);
    let mut early = None;
    while connected() < peers && start.elapsed() < CONNECT_PATIENCE {
        if start.elapsed() >= Duration::from_secs(4) {
            early.get_or_insert_with(connected);
        }
        thread::sleep(Duration::from_millis(10));
    }
    let early = 100.0 * early.unwrap_or(peers) as f64 / peers as f64;
    vec![
        (ALL_UP_TIME, start.elapsed().as_secs_f64()),
        (UP_EARLY, early),
    ]
}
