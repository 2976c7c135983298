//! Recognises the packets to which any working path brings some answer.
//!
//! Diagnosis rests on these alone, since other traffic may well flow one way only.

use super::transport::{ACK, SYN, TCP_FLAGS};
use super::{get_u16, icmp, ip};

const V4_ECHO_REQUEST: u8 = 8;
const V6_ECHO_REQUEST: u8 = 128;
const DNS_PORT: u16 = 53;

/// Whether `packet` is a ping, the opening of a TCP connection or a DNS query, to one host.
#[inline]
pub fn expects_answer(header: &ip::Header, packet: &[u8]) -> bool {
    let is_request = match header.upper_layer(packet) {
        Some((ip::ICMP, [V4_ECHO_REQUEST, ..]) | (ip::ICMPV6, [V6_ECHO_REQUEST, ..])) => true,
        Some((ip::TCP, tcp)) => tcp
            .get(TCP_FLAGS)
            .is_some_and(|flags| flags & (SYN | ACK) == SYN),
        Some((ip::UDP, udp)) => udp.len() >= 4 && get_u16(udp, 2) == DNS_PORT,
        _ => false,
    };
    is_request && icmp::is_host(header.destination)
}
