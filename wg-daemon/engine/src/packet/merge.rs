//! Joins consecutive TCP segments, or UDP datagrams, of one flow into one write to the TUN device.
//!
//! The packets are left as they are, so they can still be written singly if
//! the kernel refuses the joined frame.

use super::checksum::Sum;
use super::transport::{self, ACK, PSH, TCP_CHECKSUM, TCP_FLAGS, TCP_SEQUENCE};
use super::transport::{UDP_CHECKSUM, UDP_HEADER_LEN, UDP_LENGTH};
use super::{get_u16, get_u32, ip, put_u16, vnet};

/// The most packets in one frame.
pub const MAX_SEGMENTS: usize = 512;
/// The most that every kernel takes in a frame of UDP.
const MAX_UDP_SEGMENTS: usize = 64;
const MAX_HEADERS_LEN: usize = ip::V6_HEADER_LEN + 60;

/// The front of a joined frame. The payloads of its packets follow it.
#[derive(Debug)]
pub struct Merged {
    front: [u8; vnet::HEADER_LEN + MAX_HEADERS_LEN],
    /// Where the payload starts in each packet.
    pub payload_start: usize,
    /// How many packets were joined: two or more.
    pub count: usize,
}

impl Merged {
    /// Joins as many TCP segments as possible from the start of `packets`. Returns `None` unless
    /// that is two or more.
    pub fn new<'a>(packets: impl Iterator<Item = &'a [u8]>) -> Option<Self> {
        Self::join(packets, false)
    }

    /// Does as [`new`](Self::new), and joins UDP datagrams too. Before Linux 6.8.5 the host loses
    /// those that are bound for a tunnel such as VXLAN.
    pub fn with_udp<'a>(packets: impl Iterator<Item = &'a [u8]>) -> Option<Self> {
        Self::join(packets, true)
    }

    fn join<'a>(mut packets: impl Iterator<Item = &'a [u8]>, udp: bool) -> Option<Self> {
        let first = packets.next()?;
        let mut packets = packets.take(MAX_SEGMENTS - 1).peekable();
        packets.peek()?;
        let mut run = Run::start(first, udp)?;
        for packet in packets {
            if !run.extend(packet) {
                break;
            }
        }
        (run.count > 1 && run.checksums_hold(first)).then(|| run.finish())
    }

    /// Whether the packets are UDP datagrams.
    pub fn is_udp(&self) -> bool {
        self.front[1] == vnet::GSO_UDP
    }

    /// The offload header, then the IP and transport headers.
    pub fn front(&self) -> &[u8] {
        &self.front[..vnet::HEADER_LEN + self.payload_start]
    }
}

struct Run<'a> {
    first: &'a [u8],
    header: ip::Header,
    pseudo: Sum,
    payload_start: usize,
    total_len: usize,
    count: usize,
    /// A short or pushed segment can only be the last.
    closed: bool,
    last_flags: u8,
}

impl<'a> Run<'a> {
    fn start(first: &'a [u8], udp: bool) -> Option<Self> {
        let header = ip::Header::parse(first)?;
        let plain = !header.is_v4()
            || header.len == ip::V4_HEADER_LEN
                && get_u16(first, ip::V4_FRAGMENT) & !ip::V4_DONT_FRAGMENT == 0;
        if !plain || header.total_len != first.len() {
            return None;
        }
        let upper = &first[header.len..];
        let upper_len = match header.protocol {
            ip::TCP => transport::tcp_header_len(upper).filter(|_| upper[TCP_FLAGS] == ACK)?,
            ip::UDP if udp && is_whole_udp(upper) => UDP_HEADER_LEN,
            _ => return None,
        };
        let payload_start = header.len + upper_len;
        (first.len() > payload_start).then(|| Self {
            first,
            header,
            pseudo: header.pseudo_sum(first, header.protocol),
            payload_start,
            total_len: first.len(),
            count: 1,
            closed: false,
            last_flags: ACK,
        })
    }

    fn extend(&mut self, packet: &[u8]) -> bool {
        let payload_len = packet.len().saturating_sub(self.payload_start);
        let fits = !self.closed
            && payload_len > 0
            && packet.len() <= self.first.len()
            && self.total_len + payload_len <= ip::MAX_PACKET_LEN
            && self.ip_continues(packet)
            && match self.is_tcp() {
                true => self.tcp_continues(packet),
                false => self.udp_continues(packet),
            }
            && self.checksums_hold(packet);
        if fits {
            if self.is_tcp() {
                self.last_flags = packet[self.header.len + TCP_FLAGS];
            }
            self.closed = packet.len() < self.first.len() || self.last_flags != ACK;
            self.total_len += payload_len;
            self.count += 1;
        }
        fits
    }

    fn is_tcp(&self) -> bool {
        self.header.protocol == ip::TCP
    }

    /// Whether segmenting the joined frame would give this IP header back.
    fn ip_continues(&self, packet: &[u8]) -> bool {
        let first = self.first;
        if self.header.is_v4() {
            // The identification of a packet that cannot be fragmented means nothing (RFC 6864).
            let next_id = get_u16(first, ip::V4_ID).wrapping_add(self.count as u16);
            let id_holds = get_u16(first, ip::V4_FRAGMENT) == ip::V4_DONT_FRAGMENT
                || get_u16(packet, ip::V4_ID) == next_id;
            id_holds
                && usize::from(get_u16(packet, 2)) == packet.len()
                && packet[..2] == first[..2]
                && packet[6..10] == first[6..10]
                && packet[12..20] == first[12..20]
        } else {
            usize::from(get_u16(packet, 4)) + ip::V6_HEADER_LEN == packet.len()
                && packet[..4] == first[..4]
                && packet[6..40] == first[6..40]
        }
    }

    fn tcp_continues(&self, packet: &[u8]) -> bool {
        let tcp = &packet[self.header.len..self.payload_start];
        let first = &self.first[self.header.len..self.payload_start];
        let sent = (self.total_len - self.payload_start) as u32;
        get_u32(tcp, TCP_SEQUENCE) == get_u32(first, TCP_SEQUENCE).wrapping_add(sent)
            && tcp[TCP_FLAGS] & !PSH == ACK
            && tcp[..4] == first[..4]
            && tcp[8..13] == first[8..13]
            && tcp[14..16] == first[14..16]
            && tcp[18..] == first[18..]
    }

    fn udp_continues(&self, packet: &[u8]) -> bool {
        let (udp, first) = (&packet[self.header.len..], &self.first[self.header.len..]);
        self.count < MAX_UDP_SEGMENTS && udp[..4] == first[..4] && is_whole_udp(udp)
    }

    /// The kernel does not check a joined frame, so a damaged packet must stay out of it.
    fn checksums_hold(&self, packet: &[u8]) -> bool {
        let (header, upper) = packet.split_at(self.header.len);
        (!self.header.is_v4() || Sum::default().bytes(header).is_valid())
            && self.pseudo.word(upper.len() as u16).bytes(upper).is_valid()
    }

    fn finish(&self) -> Merged {
        let (gso_type, checksum_at) = match (self.is_tcp(), self.header.is_v4()) {
            (true, true) => (vnet::GSO_TCP_V4, TCP_CHECKSUM),
            (true, false) => (vnet::GSO_TCP_V6, TCP_CHECKSUM),
            (false, _) => (vnet::GSO_UDP, UDP_CHECKSUM),
        };
        let offload = vnet::Header {
            flags: vnet::NEEDS_CHECKSUM,
            gso_type,
            headers_len: self.payload_start as u16,
            segment_len: (self.first.len() - self.payload_start) as u16,
            checksum_start: self.header.len as u16,
            checksum_offset: checksum_at as u16,
        };
        let mut front = [0; vnet::HEADER_LEN + MAX_HEADERS_LEN];
        front[..vnet::HEADER_LEN].copy_from_slice(&offload.to_bytes());

        let headers = &mut front[vnet::HEADER_LEN..][..self.payload_start];
        headers.copy_from_slice(&self.first[..self.payload_start]);
        self.header.set_total_len(headers, self.total_len);
        let upper = &mut headers[self.header.len..];
        let upper_len = (self.total_len - self.header.len) as u16;
        if self.is_tcp() {
            upper[TCP_FLAGS] = self.last_flags;
        } else {
            put_u16(upper, UDP_LENGTH, upper_len);
        }
        put_u16(upper, checksum_at, self.pseudo.word(upper_len).fold());
        Merged {
            front,
            payload_start: self.payload_start,
            count: self.count,
        }
    }
}

/// Whether a datagram fills `udp` and has a checksum, as each that comes out of a frame does.
fn is_whole_udp(udp: &[u8]) -> bool {
    udp.len() >= UDP_HEADER_LEN
        && usize::from(get_u16(udp, UDP_LENGTH)) == udp.len()
        && get_u16(udp, UDP_CHECKSUM) != 0
}
