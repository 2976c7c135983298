//! Our host inside the tunnel: its addresses, its ports, and the way from a packet to its owner.
//!
//! It is given the time and does no I/O. Neither a packet nor a timer makes it look at any
//! connection but the one concerned.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ipnet::IpNet;
use smoltcp::iface::SocketSet;
use smoltcp::phy::ChecksumCapabilities;
use smoltcp::wire::{IpProtocol, TcpControl, UDP_HEADER_LEN, UdpPacket, UdpRepr};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use wg_engine::offload::HEADER_LEN;

use super::connection::Connection;
use super::fragments::Fragments;
use super::interface::Interface;
use super::memory::Pool;
use super::packets::{Flow, Outbox, Packet};

pub const MAX_CONNECTIONS: usize = 4096;
pub const MAX_DATAGRAM_LEN: usize = 65_507;
const MAX_UDP_PORTS: usize = 8192;
/// Linux's range for ports that nobody asked for.
const FREE_PORTS: RangeInclusive<u16> = 32768..=60999;
/// Connections get no turn while so much waits to leave. One turn adds at most a window.
const OUTBOX_FULL: usize = 256 << 10;
/// Beyond this, packets that would draw an answer are dropped, and so are our datagrams.
const OUTBOX_LIMIT: usize = 4 << 20;
/// How many datagrams may wait for one socket's reader, and how many bytes for all readers.
const UDP_QUEUE_LEN: usize = 1024;
const UDP_QUEUE_BYTES: usize = 8 << 20;
/// No timer is set for sooner, so that one which is always due cannot keep us busy.
const TICK: Duration = Duration::from_millis(1);

pub struct Datagram {
    pub flow: Flow,
    pub bytes: Vec<u8>,
    _room: OwnedSemaphorePermit,
}

pub struct Host {
    pub outbox: Outbox,
    addresses: Vec<IpNet>,
    interface: Interface,
    /// Has no sockets. It answers pings, and refuses what nobody listens for.
    responder: Interface,
    fragments: Fragments,
    pool: Rc<Pool>,
    connections: HashMap<Flow, Box<Entry>>,
    /// The connections that may have something to send.
    due: VecDeque<Flow>,
    timers: BTreeSet<(Instant, Flow)>,
    listeners: HashMap<SocketAddr, mpsc::UnboundedSender<Flow>>,
    udp_ports: HashMap<u16, mpsc::Sender<Datagram>>,
    udp_room: Arc<Semaphore>,
    last_port: u16,
}

struct Entry {
    connection: Connection,
    is_due: bool,
    /// Its place in the timers, which may be earlier than it needs.
    timer: Option<Instant>,
}

impl Host {
    /// `seed` makes ports and sequence numbers differ from run to run.
    pub fn new(addresses: &[IpNet], mtu: usize, seed: [u64; 2]) -> Self {
        Self {
            outbox: Outbox::new(mtu, (seed[1] >> 32) as u32),
            addresses: addresses.into(),
            interface: Interface::new(ChecksumCapabilities::ignored(), seed[0]),
            responder: Interface::new(ChecksumCapabilities::default(), 0),
            fragments: Fragments::default(),
            pool: Rc::default(),
            connections: HashMap::new(),
            due: VecDeque::new(),
            timers: BTreeSet::new(),
            listeners: HashMap::new(),
            udp_ports: HashMap::new(),
            udp_room: Semaphore::new(UDP_QUEUE_BYTES).into(),
            last_port: FREE_PORTS.start() + seed[1] as u16 % FREE_PORTS.len() as u16,
        }
    }

    /// Our address in the same network as `to`, or else our first of that family.
    pub fn source_for(&self, to: IpAddr) -> Option<IpAddr> {
        let own = self.addresses.iter();
        let own = own.filter(|net| net.addr().is_ipv4() == to.is_ipv4());
        own.min_by_key(|net| !net.contains(&to)).map(IpNet::addr)
    }

    fn free_port(&mut self, is_taken: impl Fn(&Self, u16) -> bool) -> u16 {
        // There are more ports than either table has room for.
        loop {
            let next = Some(self.last_port + 1).filter(|port| FREE_PORTS.contains(port));
            self.last_port = next.unwrap_or(*FREE_PORTS.start());
            if !is_taken(self, self.last_port) {
                return self.last_port;
            }
        }
    }

    pub fn call(&mut self, remote: SocketAddr, now: Instant) -> io::Result<Flow> {
        let source = self.source_for(remote.ip());
        let source = source.ok_or(ErrorKind::NetworkUnreachable)?;
        let flow = |port| Flow {
            local: SocketAddr::new(source, port),
            remote: SocketAddr::new(remote.ip(), remote.port()),
        };
        let flow = flow(self.free_port(|host, port| host.connections.contains_key(&flow(port))));
        self.add(flow, now, Connection::call)?;
        Ok(flow)
    }

    fn add(
        &mut self,
        flow: Flow,
        now: Instant,
        begin: impl FnOnce(&mut Connection, &mut Interface),
    ) -> io::Result<()> {
        if self.connections.len() >= MAX_CONNECTIONS {
            let message = format!("there are {MAX_CONNECTIONS} connections already");
            return Err(io::Error::other(message));
        }
        let mut connection = Connection::new(flow, &self.pool, now);
        begin(&mut connection, &mut self.interface);
        let entry = Entry {
            connection,
            is_due: false,
            timer: None,
        };
        self.connections.insert(flow, entry.into());
        self.make_due(flow);
        Ok(())
    }

    /// A connection is there until it has been abandoned.
    pub fn connection(&mut self, flow: Flow) -> Option<&mut Connection> {
        Some(&mut self.connections.get_mut(&flow)?.connection)
    }

    /// Returns whether any connection was still open.
    pub fn reset_all(&mut self) -> bool {
        let mut open = Vec::new();
        for (flow, entry) in &mut self.connections {
            if !entry.connection.is_over() {
                entry.connection.fail(ErrorKind::ConnectionAborted);
                open.push(*flow);
            }
        }
        open.iter().for_each(|flow| self.make_due(*flow));
        !open.is_empty()
    }

    pub fn make_due(&mut self, flow: Flow) {
        if let Some(entry) = self.connections.get_mut(&flow)
            && !std::mem::replace(&mut entry.is_due, true)
        {
            self.due.push_back(flow);
        }
    }

    /// Each flow that comes out is a connection to be answered or abandoned. Without an address,
    /// calls to any of ours count.
    pub fn listen(
        &mut self,
        address: Option<IpAddr>,
        port: u16,
    ) -> io::Result<mpsc::UnboundedReceiver<Flow>> {
        // The limit on connections bounds it.
        let (calls, receiver) = mpsc::unbounded_channel();
        let own = self.addresses.iter().map(IpNet::addr);
        for ip in own.filter(|ip| address.is_none_or(|wanted| wanted == *ip)) {
            let other = self.listeners.insert((ip, port).into(), calls.clone());
            if other.is_some_and(|other| !other.same_channel(&calls)) {
                return Err(ErrorKind::AddrInUse.into());
            }
        }
        Ok(receiver)
    }

    /// Takes a UDP port on all our addresses; zero for any.
    pub fn bind(&mut self, port: u16) -> io::Result<(u16, mpsc::Receiver<Datagram>)> {
        if self.udp_ports.len() >= MAX_UDP_PORTS || self.udp_ports.contains_key(&port) {
            return Err(ErrorKind::AddrInUse.into());
        }
        let port = match port {
            0 => self.free_port(|host, port| host.udp_ports.contains_key(&port)),
            _ => port,
        };
        let (queue, receiver) = mpsc::channel(UDP_QUEUE_LEN);
        self.udp_ports.insert(port, queue);
        Ok((port, receiver))
    }

    pub fn unbind(&mut self, port: u16) {
        self.udp_ports.remove(&port);
    }

    /// As on any network, the datagram may be lost.
    pub fn send_datagram(&mut self, flow: Flow, bytes: &[u8]) {
        if bytes.len() > MAX_DATAGRAM_LEN || self.outbox.bytes() > OUTBOX_LIMIT {
            return;
        }
        let (source, destination) = (flow.local.ip(), flow.remote.ip());
        let mut payload = vec![0; UDP_HEADER_LEN + bytes.len()];
        let header = UdpRepr {
            src_port: flow.local.port(),
            dst_port: flow.remote.port(),
        };
        header.emit(
            &mut UdpPacket::new_unchecked(&mut payload[..]),
            &source.into(),
            &destination.into(),
            bytes.len(),
            |room| room.copy_from_slice(bytes),
            &ChecksumCapabilities::default(),
        );
        self.outbox.push_packet(Packet {
            source,
            destination,
            protocol: IpProtocol::Udp,
            payload: &payload,
            fragment: None,
        });
    }

    /// Takes a frame from the packet process.
    pub fn receive(&mut self, frame: &[u8], now: Instant) -> Option<()> {
        let (offload, bytes) = frame.split_first_chunk::<HEADER_LEN>()?;
        let mut packet = Packet::parse(bytes)?;
        let is_ours = |net: &IpNet| net.addr() == packet.destination;
        if !self.addresses.iter().any(is_ours) || self.outbox.bytes() > OUTBOX_LIMIT {
            return None;
        }
        if let Some(fragment) = packet.fragment.take() {
            let payload = &self.fragments.add(&packet, fragment, now)?;
            let (packet, mut bytes) = (Packet { payload, ..packet }, Vec::new());
            packet.write(&mut bytes);
            return self.deliver(packet, &bytes, &ChecksumCapabilities::default(), now);
        }
        // Only merged segments have an offload header, and merging has checked their sums.
        let checksums = match *offload == [0; HEADER_LEN] {
            true => ChecksumCapabilities::default(),
            false => ChecksumCapabilities::ignored(),
        };
        self.deliver(packet, bytes, &checksums, now)
    }

    fn deliver(
        &mut self,
        packet: Packet,
        bytes: &[u8],
        checksums: &ChecksumCapabilities,
        now: Instant,
    ) -> Option<()> {
        let (remote, local) = packet.ends()?;
        let flow = Flow { local, remote };
        match packet.protocol {
            IpProtocol::Tcp => {
                let segment = packet.segment(checksums)?;
                if segment.control == TcpControl::Syn && segment.ack_number.is_none() {
                    self.take_call(flow, now);
                }
                if let Some(entry) = self.connections.get_mut(&flow) {
                    let (interface, outbox) = (&mut self.interface, &mut self.outbox);
                    let connection = &mut entry.connection;
                    connection.receive((bytes, &segment), interface, outbox, now);
                    self.make_due(flow);
                    return Some(());
                }
            }
            IpProtocol::Udp if self.udp_ports.contains_key(&local.port()) => {
                return self.queue_datagram(flow, packet.payload, checksums);
            }
            IpProtocol::Icmp | IpProtocol::Icmpv6 => _ = self.take_error(packet),
            _ => {}
        }
        let (mut none, clock) = (SocketSet::new(Vec::new()), smoltcp::time::Instant::ZERO);
        let mut emit = |answer: Packet| self.outbox.push_packet(answer);
        self.responder.receive(bytes, &mut none, clock, &mut emit);
        Some(())
    }

    fn take_call(&mut self, flow: Flow, now: Instant) {
        if let Some(listener) = self.listeners.get(&flow.local).cloned()
            && !listener.is_closed()
            && !self.connections.contains_key(&flow)
            && self.add(flow, now, |new, _| new.hold()).is_ok()
        {
            // It is open, as we have just seen.
            let _ = listener.send(flow);
        }
    }

    fn queue_datagram(
        &mut self,
        flow: Flow,
        payload: &[u8],
        checksums: &ChecksumCapabilities,
    ) -> Option<()> {
        let datagram = UdpPacket::new_checked(payload).ok()?;
        let (from, to) = (flow.remote.ip().into(), flow.local.ip().into());
        UdpRepr::parse(&datagram, &from, &to, checksums).ok()?;
        let cost = payload.len() + size_of::<Datagram>();
        let room = self.udp_room.clone().try_acquire_many_owned(cost as u32);
        let datagram = Datagram {
            flow,
            bytes: datagram.payload().into(),
            _room: room.ok()?,
        };
        let queue = self.udp_ports.get(&flow.local.port())?;
        queue.try_send(datagram).ok()
    }

    /// Tells a connection of an ICMP error about one of its segments.
    fn take_error(&mut self, packet: Packet) -> Option<()> {
        let (&[kind, code, _, _, _, _, high, low], quoted) = packet.payload.split_first_chunk()?;
        let quoted = Packet::parse(quoted).filter(|it| it.protocol == IpProtocol::Tcp)?;
        let (local, remote) = quoted.ends()?;
        let flow = Flow { local, remote };
        let connection = self.connection(flow)?;
        match (packet.source.is_ipv4(), kind, code) {
            (true, 3, 4) | (false, 2, _) => {
                connection.on_too_big(u16::from_be_bytes([high, low]).into());
            }
            (true, 3, 3) | (false, 1, 4) => connection.on_unreachable(ErrorKind::ConnectionRefused),
            (true, 3, _) | (false, 1, _) => connection.on_unreachable(ErrorKind::HostUnreachable),
            _ => return None,
        }
        self.make_due(flow);
        Some(())
    }

    /// Gives connections their turns until the outbox is full. Returns whether any is left.
    pub fn send(&mut self, now: Instant) -> bool {
        while let Some(&(_, flow)) = self.timers.first().filter(|(at, _)| *at <= now) {
            self.timers.pop_first();
            if let Some(entry) = self.connections.get_mut(&flow) {
                entry.timer = None;
            }
            self.make_due(flow);
        }
        while self.outbox.bytes() < OUTBOX_FULL
            && let Some(flow) = self.due.pop_front()
        {
            self.take_turn(flow, now);
        }
        !self.due.is_empty()
    }

    fn take_turn(&mut self, flow: Flow, now: Instant) -> Option<()> {
        let entry = self.connections.get_mut(&flow)?;
        entry.is_due = false;
        let next = (entry.connection).send(&mut self.interface, &mut self.outbox, now);
        let next = next.map(|at| at.max(now + TICK));
        // A timer is only ever moved forward, so a busy connection does not touch the set.
        if next.is_none() || entry.timer.is_none() || next < entry.timer {
            if let Some(old) = std::mem::replace(&mut entry.timer, next) {
                self.timers.remove(&(old, flow));
            }
            self.timers.extend(next.map(|at| (at, flow)));
        }
        if entry.connection.can_be_forgotten() {
            self.connections.remove(&flow);
        }
        Some(())
    }

    /// When to call [`Self::send`] again.
    pub fn deadline(&self) -> Option<Instant> {
        self.timers.first().map(|(at, _)| *at)
    }
}
