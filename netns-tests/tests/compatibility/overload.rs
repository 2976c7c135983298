//! Who loses what when there is too much, and that all of it is counted.
//!
//! A daemon that is paused finds its whole load waiting, however fast or busy the machine is.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, UdpSocket};

use netns_tests::Family::{self, V4};
use netns_tests::Implementation::Ours;
use netns_tests::{
    Capture, End, Launch, PORT, Tunnel, add_spoke, exchange_datagrams, wait_until, while_paused,
    wire,
};
use nix::errno::Errno;
use nix::libc;
use nix::sys::socket::{setsockopt, sockopt};
use socket2::{SockFilter, SockRef};

use crate::common::{forward, link_counts, log_lines, open_stream};
use crate::faults::Tracer;

/// One flow of numbered datagrams through a tunnel.
struct Flow {
    socket: UdpSocket,
    len: usize,
    sent: u32,
}

impl Flow {
    fn new(from: &End, to: &UdpSocket, len: usize) -> Self {
        let socket = from.namespace.udp((from.inner(V4), 0));
        socket.connect(to.local_addr().unwrap()).unwrap();
        setsockopt(&socket, sockopt::UdpGsoSegment, &(len as i32)).unwrap();
        Self {
            socket,
            len,
            sent: 0,
        }
    }

    /// Sends so many frames, each of so many datagrams.
    fn send(&mut self, frames: usize, datagrams: usize) {
        let mut frame = vec![0; datagrams * self.len];
        for _ in 0..frames {
            for datagram in frame.chunks_mut(self.len) {
                datagram[..4].copy_from_slice(&self.sent.to_be_bytes());
                self.sent += 1;
            }
            self.socket.send(&frame).unwrap();
        }
    }

    /// Waits until the daemon of `from` has sent all that the flow has, to `peer`.
    fn await_sent(&self, from: &End, peer: &End) {
        let bytes = u64::from(self.sent) * (self.len as u64 + 60);
        wait_until("the flow to be sent", || {
            from.peer(peer.keys.public).sent >= bytes
        });
        assert_eq!(from.request("health=1"), "errno=0\n");
    }
}

fn sink(end: &End) -> UdpSocket {
    end.namespace.udp((end.inner(V4), 0))
}

/// The number and the length of the next datagram.
fn next(sink: &UdpSocket) -> (u32, usize) {
    let mut buffer = [0; 2000];
    let len = sink.recv(&mut buffer).unwrap();
    (u32::from_be_bytes(*buffer.first_chunk().unwrap()), len)
}

/// A hub with two spokes that reach each other through it. Neither has a connected socket there.
fn star(launch: Launch) -> (Tunnel, [End; 2]) {
    let tunnel = Tunnel::new(launch, Ours);
    let hub = &tunnel.client;
    forward(&hub.namespace);
    let spokes = [3, 4].map(|host| {
        let spoke = add_spoke(hub, host, V4);
        spoke.set(&format!("peer {} allowed-ips 10.0.0.0/24", hub.keys.public));
        hub.namespace.reach(spoke.inner(V4));
        spoke
    });
    (tunnel, spokes)
}

#[test]
fn a_hub_forwards_all_that_it_decrypts_and_in_order() {
    for (workers, merge) in [("1", "1"), ("1", "0"), ("3", "0")] {
        let launch = Launch::ours().env("WG_THREADS", workers);
        let (tunnel, [from, to]) = star(launch.env("WG_TUN_MERGE", merge));
        let (hub, sink) = (&tunnel.client, sink(&to));
        let mut flow = Flow::new(&from, &sink, 100);
        while_paused(hub, || {
            flow.send(60, 64);
            flow.await_sent(&from, hub);
        });
        for number in 0..flow.sent {
            assert_eq!(next(&sink), (number, 100));
        }
        assert_eq!(link_counts(hub).unsent_packets, 0);
    }
}

#[test]
fn only_the_peer_that_sends_too_much_is_shed() {
    let (tunnel, [greedy, modest]) = star(Launch::ours().env("WG_THREADS", "1"));
    let (hub, sink) = (&tunnel.client, sink(&tunnel.client));
    let (mut bulk, mut sparse) = (
        Flow::new(&greedy, &sink, 1300),
        Flow::new(&modest, &sink, 10),
    );
    // Three quarters of the socket's buffer, with the other peer's datagrams among them.
    while_paused(hub, || {
        for _ in 0..10 {
            bulk.send(10, 45);
            bulk.await_sent(&greedy, hub);
            sparse.send(1, 1);
            sparse.await_sent(&modest, hub);
        }
    });
    let mut bulk_arrived = 0;
    for expected in 0..sparse.sent {
        let mut datagrams = std::iter::repeat_with(|| next(&sink));
        let found = datagrams.find(|&(_, len)| {
            bulk_arrived += u64::from(len == bulk.len);
            len == sparse.len
        });
        assert_eq!(found, Some((expected, sparse.len)));
    }
    assert!(hub.drops("overload") > 0);
    assert_eq!(bulk_arrived + hub.drops("overload"), bulk.sent.into());
}

#[test]
fn what_overflows_the_socket_or_the_links_queue_is_counted() {
    const JUNK: u64 = 6000;
    let Tunnel { client, server } = Tunnel::new(Ours, Ours);
    let (sink, local) = (
        sink(&server),
        client.namespace.udp((Ipv4Addr::LOCALHOST, 0)),
    );
    let mut flow = Flow::new(&client, &sink, 10);
    let junk = wire::noise(0, 1400);
    while_paused(&client, || {
        flow.send(1500, 1);
        for _ in 0..JUNK {
            local.send_to(&junk, (Ipv4Addr::LOCALHOST, PORT)).unwrap();
        }
    });
    let (overflow, unsent) = (client.drops("socket_full"), client.drops("tun_queue_full"));
    assert!(overflow > 0 && unsent > 0);
    client.expect_drops("malformed", JUNK - overflow);
    for number in 0..flow.sent - unsent as u32 {
        assert_eq!(next(&sink).0, number);
    }
    flow.send(1, 1);
    assert_eq!(next(&sink).0, flow.sent - 1);
    // The count outlives the sockets.
    client.set("listen-port 51821");
    assert_eq!(client.drops("socket_full"), overflow);
}

#[test]
fn what_waits_in_a_socket_when_it_closes_is_counted() {
    const JUNK: u64 = 2000;
    let Tunnel { client, .. } = Tunnel::new(Ours, Ours);
    let local = client.namespace.udp((Ipv4Addr::LOCALHOST, 0));
    let junk = wire::noise(0, 100);
    while_paused(&client, || {
        for _ in 0..JUNK {
            local.send_to(&junk, (Ipv4Addr::LOCALHOST, PORT)).unwrap();
        }
        let down = format!("ip link set {} down", client.name);
        client.namespace.run(&down);
    });
    wait_until("every datagram to be counted", || {
        client.drops("malformed") + client.drops("socket_full") == JUNK
    });
}

#[test]
fn sparse_flows_overtake_a_bulk_one() {
    const SPARSE: usize = 40;
    let Tunnel { client, server } = Tunnel::new(Launch::ours().env("WG_THREADS", "1"), Ours);
    let sink = sink(&server);
    while_paused(&client, || {
        Flow::new(&client, &sink, 1300).send(400, 1);
        (0..SPARSE).for_each(|_| Flow::new(&client, &sink, 10).send(1, 1));
    });
    // One flow in eight shares the bulk one's queue.
    let early = (0..200).filter(|_| next(&sink).1 == 10).count();
    assert!(early > SPARSE / 2, "{early}");
}

#[test]
fn overtaking_loses_nothing_and_keeps_each_flow_in_order() {
    let Tunnel { client, server } = Tunnel::new(Launch::ours().env("WG_THREADS", "1"), Ours);
    let sink = sink(&server);
    // A flow's length tells it from the others.
    let mut flows = [1300, 1200, 10, 11, 12, 13].map(|len| Flow::new(&client, &sink, len));
    while_paused(&client, || {
        for _ in 0..10 {
            for flow in &mut flows {
                flow.send(1, 40);
                flow.send(3, 1);
            }
        }
    });
    let mut expected = HashMap::new();
    for _ in 0..flows.iter().map(|flow| flow.sent).sum() {
        let (number, len) = next(&sink);
        assert_eq!(number, expected.insert(len, number + 1).unwrap_or(0));
    }
}

#[test]
fn a_peer_whose_datagrams_are_held_up_costs_another_nothing() {
    let slow_link = "tc qdisc add dev veth3 root handle 1: htb default 1
                     tc class add dev veth3 parent 1: classid 1:1 htb rate 80kbit
                     tc qdisc add dev veth3 parent 1:1 pfifo limit 100000";
    let no_neighbour = "ip neighbour flush dev veth3";
    for (family, script) in [(V4, slow_link), (Family::V6, slow_link), (V4, no_neighbour)] {
        // The first peer has the connected socket, so it is neither of these.
        let Tunnel { client: hub, .. } = Tunnel::new(Ours, Ours);
        let [stuck, healthy] = [3, 4].map(|host| add_spoke(&hub, host, family));
        hub.reach(&healthy);
        hub.reach(&stuck);
        let seen_before = healthy.peer(hub.keys.public).endpoint;
        let mut flow = Flow::new(&hub, &sink(&stuck), 1300);
        if script == no_neighbour {
            stuck.namespace.run("ip address flush dev veth3");
            for setting in ["unres_qlen_bytes", "retrans_time_ms"] {
                let name = format!("net/ipv4/neigh/veth3/{setting}");
                hub.namespace.sysctl(&name, "100000000");
            }
        }
        hub.namespace.run(script);
        // No error from the far end may stop the flow.
        stuck
            .namespace
            .run(&format!("ip link set {} down", stuck.name));

        // Twice what the shared socket holds.
        for _ in 0..20 {
            flow.send(15, 45);
            let sizes = [10, 1300, 9000];
            exchange_datagrams(&hub.namespace, &healthy.namespace, healthy.inner(V4), sizes);
        }
        wait_until("the excess to be shed", || hub.drops("peer_backlog") > 5000);
        hub.transfer(&healthy, V4, 4 << 20);
        assert_eq!(hub.drops("send_failed"), 0);
        assert_eq!(healthy.peer(hub.keys.public).endpoint, seen_before);

        hub.set("fwmark 0x77");
        let sockets = hub.namespace.run(&format!("ss -Haune sport = {PORT}"));
        assert!(
            sockets.lines().all(|line| line.contains("fwmark:0x77")),
            "{sockets}"
        );
        assert!(
            hub.namespace
                .enter(|| UdpSocket::bind(("0.0.0.0", PORT)))
                .is_err()
        );

        if script == slow_link {
            hub.namespace.run("tc qdisc delete dev veth3 root");
            stuck
                .namespace
                .run(&format!("ip link set {} up", stuck.name));
            hub.namespace.reach(stuck.inner(V4));
        }
    }
}

/// Its segments are then cut into more fragments than the link's queue holds.
#[test]
fn a_stream_survives_a_moment_of_the_least_mtu() {
    let Tunnel { client, server } = Tunnel::new(Ours, Ours);
    let (mut sender, mut receiver) = open_stream(&client, &server);
    setsockopt(&sender, sockopt::SndBufForce, &(8 << 20)).unwrap();

    // The first part opens the window.
    let mut bytes = vec![7; 2 << 20];
    sender.write_all(&bytes).unwrap();
    receiver.read_exact(&mut bytes).unwrap();
    bytes.truncate(100 << 10);
    let set_mtu = |mtu| {
        client
            .namespace
            .run(&format!("ip link set {} mtu {mtu}", client.name))
    };
    // With a short queue it takes less of a window to overflow.
    client
        .namespace
        .run(&format!("ip link set {} txqueuelen 30", client.name));
    set_mtu(68);
    sender.write_all(&bytes).unwrap();
    wait_until("the queue to overflow", || {
        link_counts(&client).unsent_packets > 0
    });
    set_mtu(1420);
    client
        .namespace
        .run(&format!("ip link set {} txqueuelen 500", client.name));
    receiver.read_exact(&mut bytes).unwrap();
}

#[test]
fn packets_enter_the_host_by_a_queue_that_exists() {
    let Tunnel { client, server } = Tunnel::new(Ours, Launch::ours().env("WG_THREADS", "4"));
    let shown = server
        .namespace
        .run(&format!("ip -d link show {}", server.name));
    let mut words = shown.split(' ').skip_while(|word| *word != "numqueues");
    let queues: usize = words.nth(1).unwrap().parse().unwrap();

    // The filter cuts each datagram to one byte more than the number of its queue.
    let sink = sink(&server);
    let step = |code: u32, value: i32| SockFilter::new(code as u16, 0, 0, value as u32);
    let filter = [
        step(
            libc::BPF_LD | libc::BPF_ABS,
            libc::SKF_AD_OFF + libc::SKF_AD_QUEUE,
        ),
        step(libc::BPF_ALU | libc::BPF_ADD, 8),
        step(libc::BPF_RET | libc::BPF_A, 0),
    ];
    SockRef::from(&sink).attach_filter(&filter).unwrap();
    Flow::new(&client, &sink, 100).send(1, 1);
    let len = sink.recv(&mut [0; 100]).unwrap();
    assert!(
        (1..=queues).contains(&len),
        "queue {len} of {queues}, from 1"
    );
}

#[test]
fn a_kernel_that_takes_fewer_segments_still_gets_batches() {
    let Tunnel { client, server } = Tunnel::new(Launch::ours().env("WG_THREADS", "1"), Ours);
    let sink = sink(&server);
    let mut flow = Flow::new(&client, &sink, 100);
    let capture = Capture::start(&client.namespace, "veth0");
    // The connected socket is tried first, and then a wildcard one.
    let tracer = Tracer::fail(&client, "sendmmsg", Errno::EINVAL, 2);
    for first in [0, 64] {
        flow.send(1, 64);
        (first..first + 64).for_each(|number| assert_eq!(next(&sink).0, number));
    }
    assert!(tracer.detach().contains("INJECTED"));
    let datagrams = capture.datagrams().into_iter();
    let segments = datagrams
        .map(|sent| sent.payload.len() / 160)
        .filter(|n| *n > 0);
    assert_eq!(segments.collect::<Vec<_>>(), [63, 1, 63, 1]);
    assert_eq!(log_lines(&client, "refuses UDP GSO"), 0);
}
