//! Thousands of peers of one hub, for which there is no room as daemons.
//!
//! Each member is a device of the engine, with a key and an outer address of its own. All share
//! one socket and one thread.

use std::collections::VecDeque;
use std::fmt::Write;
use std::io::{IoSlice, IoSliceMut};
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4, UdpSocket};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::thread;
use std::time::{Duration, SystemTime};

use netns_tests::{End, Family::V4, Key, Link, Namespace, PATIENCE};
use nix::libc::{in_addr, in_pktinfo};
use nix::sys::socket::{
    ControlMessage, ControlMessageOwned, MsgFlags, SockaddrIn, recvmsg, sendmsg, setsockopt,
    sockopt,
};
use wg_engine::{
    Arrival, Changes, Context, Device, Entropy, Instant, Now, Output, PeerChange, PrefixChange,
    PrivateKey, PublicKey, Route,
};

const OUTER: Ipv4Addr = Ipv4Addr::new(198, 19, 0, 1);
const INNER: Ipv4Addr = Ipv4Addr::new(10, 64, 0, 1);
/// The networks that hold them.
const OUTER_NETWORK: &str = "198.19.0.0/16";
const INNER_NETWORK: &str = "10.64.0.0/16";
/// How often the members' timers are looked at.
const TICK: Duration = Duration::from_millis(5);

pub struct Crowd {
    members: Vec<Member>,
    wire: Wire,
    /// What members have made, with the time at which it is to leave.
    leaving: VecDeque<(Instant, usize, Vec<u8>)>,
    /// How long the members' datagrams take to leave.
    pub delay: Duration,
    counts: Arc<Counts>,
}

struct Member {
    device: Device,
    deadline: Option<Instant>,
}

/// The members' way to the hub.
struct Wire {
    host: Namespace,
    socket: UdpSocket,
    hub: SocketAddrV4,
    hub_key: PublicKey,
}

/// What a crowd has seen. It runs until the last other holder drops this.
#[derive(Default)]
pub struct Counts {
    /// Members that have completed a handshake.
    pub connected: AtomicUsize,
    /// Packets that have reached a member.
    pub packets: AtomicU64,
}

/// Datagrams, end to end.
#[derive(Default)]
struct Outbox {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Output for Outbox {
    fn datagram(&mut self, _: &Route, len: usize) -> &mut [u8] {
        let start = self.bytes.len();
        self.bytes.resize(start + len, 0);
        self.ends.push(start + len);
        &mut self.bytes[start..]
    }

    fn wake(&mut self) {}
}

struct Random;

impl Entropy for Random {
    fn fill(&mut self, bytes: &mut [u8]) {
        getrandom::fill(bytes).expect("read random bytes");
    }
}

/// A benchmark is too short for the calendar's jumps to matter, so it serves as both clocks.
fn now() -> Now {
    let unix = SystemTime::UNIX_EPOCH.elapsed().expect("a time after 1970");
    let instant = Instant::from_boot(unix);
    Now { instant, unix }
}

fn nth(first: Ipv4Addr, number: usize) -> Ipv4Addr {
    Ipv4Addr::from_bits(first.to_bits() + number as u32)
}

/// A member's address inside the tunnel.
pub fn inner_address(number: usize) -> Ipv4Addr {
    nth(INNER, number)
}

impl Crowd {
    /// So many members on a host that a new wire joins to `hub`. Nobody has dialled yet, and the
    /// hub does not know them.
    pub fn new(hub: &End, count: usize) -> Self {
        let host = Namespace::new();
        let [near, far] = Link::join(&hub.namespace, &host, 9);
        host.run(&format!("ip route add local {OUTER_NETWORK} dev lo"));
        hub.namespace.run(&format!(
            "ip route add {OUTER_NETWORK} via {}
             ip route add {INNER_NETWORK} dev {}",
            far.address(V4),
            hub.name
        ));
        let socket = host.udp((Ipv4Addr::UNSPECIFIED, 0));
        setsockopt(&socket, sockopt::Ipv4PacketInfo, &true).expect("ask for addresses");
        setsockopt(&socket, sockopt::UdpGroSegment, &true).expect("ask for GRO");
        socket.set_read_timeout(Some(TICK)).expect("set a timeout");
        let SocketAddr::V4(address) = (near.address(V4), netns_tests::PORT).into() else {
            unreachable!("the address is IPv4");
        };
        let hub_key = PublicKey::from_bytes(hub.keys.public.0);
        Self {
            members: (0..count).map(|_| Member::new(hub_key)).collect(),
            wire: Wire {
                host,
                socket,
                hub: address,
                hub_key,
            },
            leaving: VecDeque::new(),
            delay: Duration::ZERO,
            counts: Arc::default(),
        }
    }

    /// The hub's configuration of the members. With `dials`, it calls each at once.
    pub fn sections(&self, dials: bool) -> String {
        let port = self.wire.socket.local_addr().expect("an address").port();
        let mut text = String::new();
        for (number, member) in self.members.iter().enumerate() {
            let key = Key(*member.device.public_key().expect("a key").as_bytes());
            let (inner, outer) = (inner_address(number), nth(OUTER, number));
            let _ = writeln!(text, "[Peer]\nPublicKey={key}\nAllowedIPs={inner}");
            if dials {
                let _ = writeln!(text, "Endpoint={outer}:{port}\nPersistentKeepalive=25");
            }
        }
        text
    }

    /// Has these members make their initiations. All leave together once the crowd runs.
    pub fn dial(&mut self, members: Range<usize>, keepalive_seconds: u16) {
        for number in members {
            let mut peer = PeerChange::new(self.wire.hub_key);
            peer.endpoint = Some(self.wire.hub.into());
            peer.keepalive_seconds = Some(keepalive_seconds);
            self.serve(number, |device, cx| configure(device, None, peer, cx));
        }
    }

    /// Connects all members, in groups so small that no hub takes them for a flood.
    pub fn connect(&mut self, keepalive_seconds: u16) {
        const GROUP: usize = 100;
        let (start, counts) = (std::time::Instant::now(), Arc::clone(&self.counts));
        for first in (0..self.members.len()).step_by(GROUP) {
            let end = self.members.len().min(first + GROUP);
            self.dial(first..end, keepalive_seconds);
            self.run_while(|| {
                assert!(start.elapsed() < PATIENCE, "the crowd did not connect");
                counts.connected.load(Relaxed) < end
            });
        }
    }

    /// Takes the last member out, to send as its caller likes. It receives nothing more.
    pub fn split_off(&mut self) -> Speaker {
        let socket = self.wire.socket.try_clone().expect("share the socket");
        Speaker {
            device: self.members.pop().expect("a member").device,
            number: self.members.len(),
            wire: Wire {
                host: self.wire.host.clone(),
                socket,
                ..self.wire
            },
        }
    }

    /// Runs the crowd on a thread of its own.
    pub fn start(mut self) -> Arc<Counts> {
        let counts = Arc::clone(&self.counts);
        let owners = Arc::downgrade(&counts);
        thread::spawn(move || self.run_while(|| owners.strong_count() > 1));
        counts
    }

    fn run_while(&mut self, goes_on: impl Fn() -> bool) {
        let (mut buffer, mut packet) = (vec![0; 1 << 16], vec![0; 1 << 16]);
        let mut next_tick = Instant::default();
        loop {
            let now = now().instant;
            if now >= next_tick {
                for number in 0..self.members.len() {
                    if self.members[number].deadline.is_some_and(|due| due <= now) {
                        self.serve(number, |_, _| {});
                    }
                }
                next_tick = now + TICK;
            }
            while let Some((_, number, bytes)) = self.leaving.pop_front_if(|it| it.0 <= now) {
                self.wire.send(number, &bytes, bytes.len());
            }
            if !goes_on() {
                return;
            }
            let received = self.wire.receive(&mut buffer);
            let Some((number, len, segment)) = received.filter(|it| it.0 < self.members.len())
            else {
                continue;
            };
            // Only the first of a batch is decrypted, or the crowd would be the bottleneck.
            let (arrival, mut is_packet) = (Arrival::new(SocketAddr::V4(self.wire.hub), 0), false);
            self.serve(number, |device, cx| {
                let opened = device.receive(&buffer[..segment], &arrival, &mut packet, cx);
                is_packet = matches!(opened, Ok(Some(_)));
            });
            if is_packet {
                let packets = len.div_ceil(segment) as u64;
                self.counts.packets.fetch_add(packets, Relaxed);
            }
        }
    }

    /// Does `work` and then the member's timers and handshakes.
    fn serve(&mut self, number: usize, work: impl FnOnce(&Device, &mut Context)) {
        let (member, now) = (&mut self.members[number], now());
        let (mut outbox, mut random) = (Outbox::default(), Random);
        let cx = &mut Context::new(now, &mut random, &mut outbox);
        let was_connected = member.device.handshakes() > 0;
        work(&member.device, cx);
        member.deadline = member.device.service(cx);
        if !was_connected && member.device.handshakes() > 0 {
            self.counts.connected.fetch_add(1, Relaxed);
        }
        let mut start = 0;
        for end in outbox.ends {
            let datagram = outbox.bytes[start..end].to_vec();
            self.leaving
                .push_back((now.instant + self.delay, number, datagram));
            start = end;
        }
    }
}

impl Member {
    fn new(hub: PublicKey) -> Self {
        let (device, mut peer) = (Device::new(), PeerChange::new(hub));
        let everything = "0.0.0.0/0".parse().expect("a prefix");
        peer.allowed_ips.push(PrefixChange::Add(everything));
        let (mut outbox, mut random) = (Outbox::default(), Random);
        let cx = &mut Context::new(now(), &mut random, &mut outbox);
        configure(
            &device,
            Some(PrivateKey::from_bytes(&Key::random().0)),
            peer,
            cx,
        );
        device.set_up(true, cx);
        Self {
            device,
            deadline: None,
        }
    }
}

fn configure(device: &Device, key: Option<PrivateKey>, peer: PeerChange, cx: &mut Context) {
    let mut changes = Changes::default();
    changes.private_key = key.map(Some);
    changes.peers.push(peer);
    device.configure(changes, cx).expect("configure a member");
}

/// A connected member that only sends.
pub struct Speaker {
    device: Device,
    number: usize,
    wire: Wire,
}

impl Speaker {
    pub fn address(&self) -> Ipv4Addr {
        inner_address(self.number)
    }

    /// The datagrams for `count` copies of a packet, end to end.
    pub fn seal(&self, packet: &[u8], count: usize) -> Vec<u8> {
        let (mut outbox, mut random) = (Outbox::default(), Random);
        outbox.bytes.reserve(count * (packet.len() + 48));
        let cx = &mut Context::new(now(), &mut random, &mut outbox);
        for _ in 0..count {
            self.device.send(packet, cx).expect("seal a packet");
        }
        outbox.bytes
    }

    /// Sends datagrams of one length in one call.
    pub fn send(&self, datagrams: &[u8], len: usize) {
        self.wire.send(self.number, datagrams, len);
    }
}

impl Wire {
    fn send(&self, number: usize, bytes: &[u8], segment: usize) {
        let s_addr = u32::from_ne_bytes(nth(OUTER, number).octets());
        let source = in_pktinfo {
            ipi_ifindex: 0,
            ipi_spec_dst: in_addr { s_addr },
            ipi_addr: in_addr { s_addr: 0 },
        };
        let segment = segment as u16;
        let control = [
            ControlMessage::Ipv4PacketInfo(&source),
            ControlMessage::UdpGsoSegments(&segment),
        ];
        let (fd, to) = (self.socket.as_raw_fd(), SockaddrIn::from(self.hub));
        // One that cannot be sent is one that is lost.
        let _ = sendmsg(
            fd,
            &[IoSlice::new(bytes)],
            &control,
            MsgFlags::empty(),
            Some(&to),
        );
    }

    /// The member that a message is for, its length, and that of each datagram in it.
    fn receive(&self, buffer: &mut [u8]) -> Option<(usize, usize, usize)> {
        let (mut parts, mut control) = ([IoSliceMut::new(buffer)], [0; 128]);
        let (fd, flags) = (self.socket.as_raw_fd(), MsgFlags::empty());
        let message = recvmsg::<()>(fd, &mut parts, Some(&mut control), flags).ok()?;
        let (mut number, mut segment) = (None, message.bytes);
        for control in message.cmsgs().ok()? {
            match control {
                ControlMessageOwned::Ipv4PacketInfo(info) => {
                    number = u32::from_be(info.ipi_addr.s_addr).checked_sub(OUTER.to_bits());
                }
                ControlMessageOwned::UdpGroSegments(len) => segment = len as usize,
                _ => {}
            }
        }
        Some((number? as usize, message.bytes, segment))
    }
}
