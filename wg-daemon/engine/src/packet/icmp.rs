//! The "host unreachable" answer to a packet that no peer can take.

use std::net::IpAddr;

use super::checksum::Sum;
use super::{ip, put_u16};

/// An error fits the smallest MTU of its family (RFC 1812, RFC 4443).
pub const MAX_LEN: usize = 1280;
const MAX_V4_LEN: usize = 576;
const HEADER_LEN: usize = 8;

const V4_HOST_UNREACHABLE: [u8; 2] = [3, 1];
const V6_ADDRESS_UNREACHABLE: [u8; 2] = [1, 3];

/// Builds the answer to `packet`, unless it is of a kind that must get none.
///
/// The answer comes from the unreachable address itself. That address routes to
/// the tunnel, so reverse-path filters pass it and NAT translates it.
pub fn unreachable<'a>(
    header: &ip::Header,
    packet: &[u8],
    out: &'a mut [u8; MAX_LEN],
) -> Option<&'a [u8]> {
    if !is_host(header.source) || !is_host(header.destination) {
        return None;
    }
    if is_error(header, packet)? {
        return None;
    }

    let (ip_len, limit, protocol, kind) = if header.is_v4() {
        (ip::V4_HEADER_LEN, MAX_V4_LEN, ip::ICMP, V4_HOST_UNREACHABLE)
    } else {
        (
            ip::V6_HEADER_LEN,
            MAX_LEN,
            ip::ICMPV6,
            V6_ADDRESS_UNREACHABLE,
        )
    };
    let quoted = &packet[..packet.len().min(limit - ip_len - HEADER_LEN)];
    let out = &mut out[..ip_len + HEADER_LEN + quoted.len()];
    let answer = ip::write_header(out, header.destination, header.source, protocol)?;
    let pseudo = if answer.is_v4() {
        Sum::default()
    } else {
        let len = (HEADER_LEN + quoted.len()) as u16;
        answer.pseudo_sum(out, protocol).word(len)
    };
    let message = &mut out[ip_len..];
    message[..HEADER_LEN].fill(0);
    message[..2].copy_from_slice(&kind);
    message[HEADER_LEN..].copy_from_slice(quoted);
    let checksum = pseudo.bytes(message).finish();
    put_u16(message, 2, checksum);
    Some(out)
}

/// Whether `packet` is an ICMP error, if enough of it is there to tell.
pub fn is_error(header: &ip::Header, packet: &[u8]) -> Option<bool> {
    let (protocol, upper) = header.upper_layer(packet)?;
    Some(match protocol {
        ip::ICMP => matches!(upper.first()?, 3..=5 | 11 | 12),
        ip::ICMPV6 => matches!(upper.first()?, ..128 | 137),
        _ => false,
    })
}

pub fn is_host(address: IpAddr) -> bool {
    let broadcast = matches!(address, IpAddr::V4(v4) if v4.is_broadcast());
    !(address.is_multicast() || address.is_unspecified() || broadcast)
}
