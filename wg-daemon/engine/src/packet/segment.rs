//! Turns a frame from the TUN device into finished, padded IP packets.
//!
//! No payload of a frame is copied. Each segment's headers are written just before its
//! payload, over bytes of earlier segments that have already been handed on.

use super::checksum::Sum;
use super::transport::{self, CWR, FIN, PSH, TCP_FLAGS, TCP_SEQUENCE, UDP_LENGTH};
use super::{get_u16, get_u32, ip, put_u16, vnet};

/// Packets are padded to a multiple of this (whitepaper, section 5.4.6), so a
/// frame's buffer must have this much room after the frame.
pub const PADDING: usize = 16;
/// IP, extension and transport headers of a frame that is to be segmented.
const MAX_HEADERS_LEN: usize = 512;

/// The longest frame that a TUN device delivers, with its offload header.
pub const MAX_FRAME_LEN: usize = vnet::HEADER_LEN + MAX_IP_LEN;
const MAX_IP_LEN: usize = ip::MAX_PACKET_LEN + ip::V6_HEADER_LEN;

/// One read from a TUN device, checked: a packet, or a super-packet that stands for many.
pub struct Frame<'a> {
    bytes: Bytes<'a>,
    header: ip::Header,
    segments: Option<Segments>,
}

enum Bytes<'a> {
    /// The frame and at least [`PADDING`] spare bytes, all of which may be written.
    WithRoom(&'a mut [u8]),
    /// One complete packet, which must be copied if it needs padding.
    Plain(&'a [u8]),
}

/// How a super-packet divides.
#[derive(Clone, Copy)]
struct Segments {
    protocol: u8,
    transport_start: usize,
    checksum_at: usize,
    payload_start: usize,
    payload_len: usize,
    /// The pseudo-header without its length.
    pseudo: Sum,
}

impl<'a> Frame<'a> {
    /// `buffer` holds an IP packet of `len` bytes and [`PADDING`] spare ones, and sending
    /// overwrites it. Returns `None` if the packet is malformed or `offload` does not fit it.
    pub fn parse(offload: vnet::Header, buffer: &'a mut [u8], len: usize) -> Option<Self> {
        let buffer = buffer.get_mut(..len.checked_add(PADDING)?)?;
        let header = ip::Header::parse(&buffer[..len])?;
        let packet = &mut buffer[..header.total_len];
        let segments = if offload.gso_type == vnet::GSO_NONE {
            if offload.flags & vnet::NEEDS_CHECKSUM != 0 {
                complete_checksum(offload, &header, packet)?;
            }
            None
        } else {
            Some(Segments::parse(offload, &header, packet)?)
        };
        Some(Self {
            bytes: Bytes::WithRoom(buffer),
            header,
            segments,
        })
    }

    pub(crate) fn plain(packet: &'a [u8]) -> Option<Self> {
        Some(Self {
            bytes: Bytes::Plain(packet),
            header: ip::Header::parse(packet)?,
            segments: None,
        })
    }

    pub(crate) fn header(&self) -> &ip::Header {
        &self.header
    }

    /// The packet or super-packet as it was read.
    pub(crate) fn packet(&self) -> &[u8] {
        match &self.bytes {
            Bytes::WithRoom(bytes) => &bytes[..self.header.total_len],
            Bytes::Plain(bytes) => &bytes[..self.header.total_len],
        }
    }

    /// How many packets [`Self::emit`] yields.
    pub(crate) fn count(&self) -> usize {
        self.segments.map_or(1, |segments| {
            (self.header.total_len - segments.payload_start).div_ceil(segments.payload_len)
        })
    }

    /// The sum of the lengths of the packets that [`Self::emit`] yields.
    pub(crate) fn padded_len(&self, mtu: usize) -> usize {
        let total = self.header.total_len;
        self.segments.map_or(padded(total, mtu), |segments| {
            let full = self.count() - 1;
            full * padded(segments.payload_start + segments.payload_len, mtu)
                + padded(total - full * segments.payload_len, mtu)
        })
    }

    /// Calls `each` with every packet in order, checksummed and padded with zeros.
    pub(crate) fn emit(self, mtu: usize, mut each: impl FnMut(&[u8])) {
        let (total, count) = (self.header.total_len, self.count());
        let buffer = match self.bytes {
            Bytes::WithRoom(buffer) => buffer,
            Bytes::Plain(packet) => return emit_plain(&packet[..total], mtu, &mut each),
        };
        let Some(segments) = self.segments else {
            return with_padding(buffer, total, mtu, &mut each);
        };
        let mut template = [0; MAX_HEADERS_LEN];
        let template = &mut template[..segments.payload_start];
        template.copy_from_slice(&buffer[..segments.payload_start]);

        for number in 0..count {
            let start = number * segments.payload_len;
            let len = (total - start).min(segments.payload_start + segments.payload_len);
            let packet = &mut buffer[start..start + len];
            packet[..template.len()].copy_from_slice(template);
            segments.finish(&self.header, packet, number, number + 1 == count);
            with_padding(&mut buffer[start..], len, mtu, &mut each);
        }
    }
}

impl Segments {
    fn parse(offload: vnet::Header, header: &ip::Header, packet: &[u8]) -> Option<Self> {
        let partial = offload.flags & vnet::NEEDS_CHECKSUM != 0;
        let transport_start = if partial {
            usize::from(offload.checksum_start)
        } else {
            header.len
        };
        let upper = packet.get(transport_start..)?;
        let (protocol, transport_len, checksum_offset) =
            match (offload.gso_type & !vnet::GSO_ECN, header.is_v4()) {
                (vnet::GSO_TCP_V4, true) | (vnet::GSO_TCP_V6, false) => (
                    ip::TCP,
                    transport::tcp_header_len(upper)?,
                    transport::TCP_CHECKSUM,
                ),
                (vnet::GSO_UDP, _) => (ip::UDP, transport::UDP_HEADER_LEN, transport::UDP_CHECKSUM),
                _ => return None,
            };
        let payload_start = transport_start + transport_len;
        if transport_start < header.len
            || payload_start >= packet.len()
            || payload_start > MAX_HEADERS_LEN
            || offload.segment_len == 0
        {
            return None;
        }
        let pseudo = if transport_start == header.len {
            header.pseudo_sum(packet, protocol)
        } else {
            // A routing header changes the pseudo-header's destination; the
            // kernel has left the right sum in the checksum field.
            Sum::default()
                .word(get_u16(upper, checksum_offset))
                .word(!(upper.len() as u16))
        };
        Some(Self {
            protocol,
            transport_start,
            checksum_at: transport_start + checksum_offset,
            payload_start,
            payload_len: usize::from(offload.segment_len),
            pseudo,
        })
    }

    /// Makes the super-packet's headers at the start of `packet` those of segment `number`.
    fn finish(&self, header: &ip::Header, packet: &mut [u8], number: usize, last: bool) {
        if header.is_v4() {
            let id = get_u16(packet, ip::V4_ID).wrapping_add(number as u16);
            put_u16(packet, ip::V4_ID, id);
        }
        header.set_total_len(packet, packet.len());
        put_u16(packet, self.checksum_at, 0);

        let upper = &mut packet[self.transport_start..];
        let upper_len = upper.len() as u16;
        if self.protocol == ip::TCP {
            let sequence =
                get_u32(upper, TCP_SEQUENCE).wrapping_add((number * self.payload_len) as u32);
            upper[TCP_SEQUENCE..TCP_SEQUENCE + 4].copy_from_slice(&sequence.to_be_bytes());
            if number > 0 {
                upper[TCP_FLAGS] &= !CWR;
            }
            if !last {
                upper[TCP_FLAGS] &= !(FIN | PSH);
            }
        } else {
            put_u16(upper, UDP_LENGTH, upper_len);
        }
        let mut checksum = self.pseudo.word(upper_len).bytes(upper).finish();
        if self.protocol == ip::UDP {
            checksum = transport::nonzero(checksum);
        }
        put_u16(packet, self.checksum_at, checksum);
    }
}

fn complete_checksum(offload: vnet::Header, header: &ip::Header, packet: &mut [u8]) -> Option<()> {
    // The IP header has been read, and must stay what the packet is routed by.
    let start = usize::from(offload.checksum_start);
    let covered = packet.get_mut(start..).filter(|_| start >= header.len)?;
    let at = usize::from(offload.checksum_offset);
    covered.get(at + 1)?;
    let checksum = Sum::default().bytes(covered).finish();
    put_u16(covered, at, transport::nonzero(checksum));
    Some(())
}

/// Padding never takes a packet past the MTU, or it would fragment outside.
fn padded(len: usize, mtu: usize) -> usize {
    len.next_multiple_of(PADDING).min(mtu).max(len)
}

fn emit_plain(packet: &[u8], mtu: usize, each: &mut impl FnMut(&[u8])) {
    /// Not inlined, so that only a long packet pays for a large stack frame.
    #[inline(never)]
    fn copy<const ROOM: usize>(packet: &[u8], len: usize, each: &mut impl FnMut(&[u8])) {
        let mut room = [0; ROOM];
        room[..packet.len()].copy_from_slice(packet);
        each(&room[..len]);
    }
    match padded(packet.len(), mtu) {
        len if len == packet.len() => each(packet),
        len @ ..=1536 => copy::<1536>(packet, len, each),
        len => copy::<{ MAX_IP_LEN + PADDING }>(packet, len, each),
    }
}

/// Lends `each` the first `len` bytes with zeros after them, then puts back what
/// the zeros covered: it may be the next segment's payload.
fn with_padding(buffer: &mut [u8], len: usize, mtu: usize, each: &mut impl FnMut(&[u8])) {
    let mut covered = [0; PADDING];
    covered.swap_with_slice(&mut buffer[len..len + PADDING]);
    each(&buffer[..padded(len, mtu)]);
    buffer[len..len + PADDING].copy_from_slice(&covered);
}
