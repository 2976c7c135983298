//! The fixed headers of IPv4 and IPv6.

use std::net::{IpAddr, SocketAddr};

use super::checksum::Sum;
use super::transport::UDP_HEADER_LEN;
use super::{get_u16, put_u16};

pub const V4_HEADER_LEN: usize = 20;
pub const V6_HEADER_LEN: usize = 40;
/// The longest packet that the TUN device reads or writes.
pub const MAX_PACKET_LEN: usize = 65_535;

pub const ICMP: u8 = 1;
pub const TCP: u8 = 6;
pub const UDP: u8 = 17;
pub const ICMPV6: u8 = 58;
const V6_FRAGMENT: u8 = 44;
const V6_FRAGMENT_HEADER_LEN: usize = 8;

pub(super) const V4_ID: usize = 4;
pub(super) const V4_FRAGMENT: usize = 6;
pub(super) const V4_DONT_FRAGMENT: u16 = 0x4000;
const V4_OFFSET_MASK: u16 = 0x1fff;
const V4_CHECKSUM: usize = 10;

/// What the header of a well-formed packet says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub source: IpAddr,
    pub destination: IpAddr,
    /// For IPv6, the first next-header value.
    pub protocol: u8,
    /// DSCP and ECN.
    pub traffic_class: u8,
    /// With IPv4's options, without IPv6's extension headers.
    pub len: usize,
    /// The whole packet; never more than the bytes that were parsed.
    pub total_len: usize,
}

impl Header {
    /// Parses the packet at the start of `bytes`, which may be followed by padding.
    #[inline]
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let header = match bytes.first()? >> 4 {
            4 => {
                let fixed = bytes.first_chunk::<V4_HEADER_LEN>()?;
                Self {
                    source: IpAddr::from(*fixed[12..].first_chunk::<4>()?),
                    destination: IpAddr::from(*fixed[16..].first_chunk::<4>()?),
                    protocol: fixed[9],
                    traffic_class: fixed[1],
                    len: usize::from(fixed[0] & 0xf) * 4,
                    total_len: usize::from(get_u16(fixed, 2)),
                }
            }
            6 => {
                let fixed = bytes.first_chunk::<V6_HEADER_LEN>()?;
                Self {
                    source: IpAddr::from(*fixed[8..].first_chunk::<16>()?),
                    destination: IpAddr::from(*fixed[24..].first_chunk::<16>()?),
                    protocol: fixed[6],
                    traffic_class: (get_u16(fixed, 0) >> 4) as u8,
                    len: V6_HEADER_LEN,
                    total_len: V6_HEADER_LEN + usize::from(get_u16(fixed, 4)),
                }
            }
            _ => return None,
        };
        let fits = (header.len..=bytes.len()).contains(&header.total_len);
        (header.len >= V4_HEADER_LEN && fits).then_some(header)
    }

    pub fn is_v4(&self) -> bool {
        self.source.is_ipv4()
    }

    /// The upper protocol and its bytes, unless this is a later fragment.
    #[inline]
    pub fn upper_layer<'a>(&self, packet: &'a [u8]) -> Option<(u8, &'a [u8])> {
        let rest = packet.get(self.len..self.total_len)?;
        if self.is_v4() {
            let first = get_u16(packet, V4_FRAGMENT) & V4_OFFSET_MASK == 0;
            first.then_some((self.protocol, rest))
        } else if self.protocol == V6_FRAGMENT {
            let (fragment, rest) = rest.split_first_chunk::<V6_FRAGMENT_HEADER_LEN>()?;
            (get_u16(fragment, 2) >> 3 == 0).then_some((fragment[0], rest))
        } else {
            Some((self.protocol, rest))
        }
    }

    /// Whether `packet` is a UDP datagram from local port `port` to `to`.
    pub fn is_udp_between(&self, packet: &[u8], port: u16, to: SocketAddr) -> bool {
        self.destination == to.ip().to_canonical()
            && matches!(self.upper_layer(packet), Some((UDP, udp))
                if udp.len() >= 4 && get_u16(udp, 0) == port && get_u16(udp, 2) == to.port())
    }

    /// What follows the header, if this is a UDP datagram or its first fragment.
    pub fn udp_payload<'a>(&self, packet: &'a [u8]) -> Option<&'a [u8]> {
        let (protocol, upper) = self.upper_layer(packet)?;
        upper.get(UDP_HEADER_LEN..).filter(|_| protocol == UDP)
    }

    /// The pseudo-header of `protocol`, less its length field.
    pub(super) fn pseudo_sum(&self, packet: &[u8], protocol: u8) -> Sum {
        let addresses = if self.is_v4() { 12..20 } else { 8..40 };
        Sum::default()
            .bytes(&packet[addresses])
            .word(u16::from(protocol))
    }

    /// Rewrites a copy of this header for a packet of `total_len` bytes.
    pub(super) fn set_total_len(&self, packet: &mut [u8], total_len: usize) {
        if self.is_v4() {
            put_u16(packet, 2, total_len as u16);
            set_v4_checksum(&mut packet[..self.len]);
        } else {
            put_u16(packet, 4, (total_len - V6_HEADER_LEN) as u16);
        }
    }

    /// Changes the traffic class. The IPv4 checksum is adjusted (RFC 1624), not
    /// recomputed, so that a damaged header stays damaged.
    pub(super) fn set_traffic_class(&self, packet: &mut [u8], class: u8) {
        let old = get_u16(packet, 0);
        if self.is_v4() {
            packet[1] = class;
            let sum = Sum::default()
                .word(!get_u16(packet, V4_CHECKSUM))
                .word(!old)
                .word(get_u16(packet, 0));
            put_u16(packet, V4_CHECKSUM, sum.finish());
        } else {
            put_u16(packet, 0, old & 0xf00f | u16::from(class) << 4);
        }
    }
}

fn set_v4_checksum(header: &mut [u8]) {
    put_u16(header, V4_CHECKSUM, 0);
    let checksum = Sum::default().bytes(header).finish();
    put_u16(header, V4_CHECKSUM, checksum);
}

/// Writes a header without options for a packet that fills `packet`, which must
/// have room for it. Returns `None` if the addresses are of two families.
pub(super) fn write_header(
    packet: &mut [u8],
    source: IpAddr,
    destination: IpAddr,
    protocol: u8,
) -> Option<Header> {
    const HOP_LIMIT: u8 = 64;
    let total_len = packet.len();
    match (source, destination) {
        (IpAddr::V4(source), IpAddr::V4(destination)) => {
            packet[..12].copy_from_slice(&[0x45, 0, 0, 0, 0, 0, 0, 0, HOP_LIMIT, protocol, 0, 0]);
            packet[12..16].copy_from_slice(&source.octets());
            packet[16..20].copy_from_slice(&destination.octets());
            put_u16(packet, 2, total_len as u16);
            set_v4_checksum(&mut packet[..V4_HEADER_LEN]);
        }
        (IpAddr::V6(source), IpAddr::V6(destination)) => {
            packet[..8].copy_from_slice(&[0x60, 0, 0, 0, 0, 0, protocol, HOP_LIMIT]);
            packet[8..24].copy_from_slice(&source.octets());
            packet[24..40].copy_from_slice(&destination.octets());
            put_u16(packet, 4, (total_len - V6_HEADER_LEN) as u16);
        }
        _ => return None,
    }
    Header::parse(packet)
}
