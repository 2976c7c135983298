//! Reads the IP packets that come out of the tunnel, and builds the frames that go into it.
//!
//! A frame is what a TUN device with offloads would carry, so the packet process splits a long
//! TCP segment and sums its parts exactly as it does for the kernel.

use std::collections::VecDeque;
use std::net::{IpAddr, SocketAddr};

use smoltcp::phy::ChecksumCapabilities;
use smoltcp::wire::{
    IPV4_HEADER_LEN, IPV6_HEADER_LEN, IpProtocol, IpRepr, Ipv4Packet, Ipv6Packet, TCP_HEADER_LEN,
    TcpPacket, TcpRepr,
};
use wg_engine::offload::HEADER_LEN;

const HOP_LIMIT: u8 = 64;
const FRAGMENT_HEADER_LEN: usize = 8;
/// The kinds of segmentation in an offload header.
const GSO_TCP_V4: u8 = 1;
const GSO_TCP_V6: u8 = 4;

/// The two ends of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Flow {
    pub local: SocketAddr,
    pub remote: SocketAddr,
}

#[derive(Clone, Copy)]
pub struct Packet<'a> {
    pub source: IpAddr,
    pub destination: IpAddr,
    pub protocol: IpProtocol,
    pub payload: &'a [u8],
    pub fragment: Option<Fragment>,
}

#[derive(Clone, Copy)]
pub struct Fragment {
    pub id: u32,
    pub offset: usize,
    pub is_last: bool,
}

impl<'a> Packet<'a> {
    /// The payload is the rest of `bytes`: the engine has cut a packet to its length, and one
    /// that an ICMP error quotes is shorter than it says.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        match bytes.first()? >> 4 {
            4 => Self::parse_v4(bytes),
            6 => Self::parse_v6(bytes),
            _ => None,
        }
    }

    fn parse_v4(bytes: &'a [u8]) -> Option<Self> {
        let header = Ipv4Packet::new_unchecked(bytes.get(..IPV4_HEADER_LEN)?);
        let fragment = Fragment {
            id: header.ident().into(),
            offset: header.frag_offset().into(),
            is_last: !header.more_frags(),
        };
        Some(Self {
            source: header.src_addr().into(),
            destination: header.dst_addr().into(),
            protocol: header.next_header(),
            payload: bytes.get(IPV4_HEADER_LEN.max(header.header_len().into())..)?,
            fragment: (fragment.offset > 0 || !fragment.is_last).then_some(fragment),
        })
    }

    fn parse_v6(bytes: &'a [u8]) -> Option<Self> {
        let (header, payload) = bytes.split_at_checked(IPV6_HEADER_LEN)?;
        let header = Ipv6Packet::new_unchecked(header);
        let mut packet = Self {
            source: header.src_addr().into(),
            destination: header.dst_addr().into(),
            protocol: header.next_header(),
            payload,
            fragment: None,
        };
        if packet.protocol == IpProtocol::Ipv6Frag {
            let (&[next, _, high, low, id @ ..], rest) =
                payload.split_first_chunk::<FRAGMENT_HEADER_LEN>()?;
            (packet.protocol, packet.payload) = (next.into(), rest);
            packet.fragment = Some(Fragment {
                id: u32::from_be_bytes(id),
                offset: u16::from_be_bytes([high, low & !7]).into(),
                is_last: low & 1 == 0,
            });
        }
        Some(packet)
    }

    /// The ports that open a TCP or UDP payload, as its source and its destination.
    pub fn ends(&self) -> Option<(SocketAddr, SocketAddr)> {
        let &[a, b, c, d] = self.payload.first_chunk()?;
        let source = SocketAddr::new(self.source, u16::from_be_bytes([a, b]));
        let destination = SocketAddr::new(self.destination, u16::from_be_bytes([c, d]));
        Some((source, destination))
    }

    pub fn segment(&self, checksums: &ChecksumCapabilities) -> Option<TcpRepr<'a>> {
        let segment = TcpPacket::new_checked(self.payload).ok()?;
        let (source, destination) = (self.source.into(), self.destination.into());
        TcpRepr::parse(&segment, &source, &destination, checksums).ok()
    }

    /// Appends the packet, with a fragment's place in its header if it has one.
    pub fn write(&self, out: &mut Vec<u8>) {
        let (start, len) = (out.len(), self.payload.len());
        let (source, destination) = (self.source, self.destination);
        match self.fragment {
            None => write_header(out, source, destination, self.protocol, len),
            Some(fragment) if source.is_ipv4() => {
                write_header(out, source, destination, self.protocol, len);
                let mut header = Ipv4Packet::new_unchecked(&mut out[start..]);
                header.set_ident(fragment.id as u16);
                header.set_dont_frag(false);
                header.set_more_frags(!fragment.is_last);
                header.set_frag_offset(fragment.offset as u16);
                header.fill_checksum();
            }
            Some(fragment) => {
                let len = FRAGMENT_HEADER_LEN + len;
                write_header(out, source, destination, IpProtocol::Ipv6Frag, len);
                let place = fragment.offset as u16 | u16::from(!fragment.is_last);
                out.extend([u8::from(self.protocol), 0]);
                out.extend(place.to_be_bytes());
                out.extend(fragment.id.to_be_bytes());
            }
        }
        out.extend_from_slice(self.payload);
    }
}

pub fn header_len(address: IpAddr) -> usize {
    match address {
        IpAddr::V4(_) => IPV4_HEADER_LEN,
        IpAddr::V6(_) => IPV6_HEADER_LEN,
    }
}

/// The most data that fits a TCP segment without options.
pub fn segment_room(mtu: usize, address: IpAddr) -> usize {
    mtu.saturating_sub(header_len(address) + TCP_HEADER_LEN)
}

fn write_header(out: &mut Vec<u8>, from: IpAddr, to: IpAddr, protocol: IpProtocol, len: usize) {
    let header = IpRepr::new(from.into(), to.into(), protocol, len, HOP_LIMIT);
    let start = out.len();
    out.resize(start + header.header_len(), 0);
    header.emit(&mut out[start..], &ChecksumCapabilities::default());
}

/// Appends a whole IP packet, without the segment's checksum.
pub fn write_segment(out: &mut Vec<u8>, from: IpAddr, to: IpAddr, segment: &TcpRepr) {
    write_header(out, from, to, IpProtocol::Tcp, segment.buffer_len());
    let start = out.len();
    out.resize(start + segment.header_len(), 0);
    let header = TcpRepr {
        payload: &[],
        ..*segment
    };
    let mut room = TcpPacket::new_unchecked(&mut out[start..]);
    let unsummed = ChecksumCapabilities::ignored();
    header.emit(&mut room, &from.into(), &to.into(), &unsummed);
    out.extend_from_slice(segment.payload);
}

/// The frames that wait for the packet process. Whoever adds to it looks at its size first.
pub struct Outbox {
    pub mtu: usize,
    frames: VecDeque<Vec<u8>>,
    bytes: usize,
    last_fragment_id: u32,
}

impl Outbox {
    pub fn new(mtu: usize, first_fragment_id: u32) -> Self {
        Self {
            mtu,
            frames: VecDeque::new(),
            bytes: 0,
            last_fragment_id: first_fragment_id,
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn first(&self) -> Option<&[u8]> {
        self.frames.front().map(Vec::as_slice)
    }

    pub fn pop(&mut self) -> Option<Vec<u8>> {
        let frame = self.frames.pop_front()?;
        self.bytes -= frame.len();
        Some(frame)
    }

    /// The segment leaves in parts of `mss` bytes.
    pub fn push_segment(&mut self, flow: Flow, segment: &TcpRepr, mss: usize) {
        let (from, to) = (flow.local.ip(), flow.remote.ip());
        let start = HEADER_LEN + header_len(from);
        let mut frame = Vec::with_capacity(start + segment.buffer_len());
        frame.resize(HEADER_LEN, 0);
        write_segment(&mut frame, from, to, segment);
        if segment.payload.len() > mss {
            frame[1] = if to.is_ipv4() { GSO_TCP_V4 } else { GSO_TCP_V6 };
            frame[4..6].copy_from_slice(&(mss as u16).to_ne_bytes());
        } else {
            TcpPacket::new_unchecked(&mut frame[start..]).fill_checksum(&from.into(), &to.into());
        }
        self.push(frame);
    }

    /// The packet leaves in fragments if it is longer than the MTU.
    pub fn push_packet(&mut self, packet: Packet) {
        let room = self.mtu - header_len(packet.source);
        if packet.payload.len() <= room {
            return self.push_whole(packet);
        }
        self.last_fragment_id = self.last_fragment_id.wrapping_add(1);
        let step = (room - FRAGMENT_HEADER_LEN) & !7;
        for (number, payload) in packet.payload.chunks(step).enumerate() {
            let fragment = Some(Fragment {
                id: self.last_fragment_id,
                offset: number * step,
                is_last: (number + 1) * step >= packet.payload.len(),
            });
            self.push_whole(Packet {
                payload,
                fragment,
                ..packet
            });
        }
    }

    fn push_whole(&mut self, packet: Packet) {
        let mut frame = vec![0; HEADER_LEN];
        packet.write(&mut frame);
        self.push(frame);
    }

    fn push(&mut self, frame: Vec<u8>) {
        self.bytes += frame.len();
        self.frames.push_back(frame);
    }
}
