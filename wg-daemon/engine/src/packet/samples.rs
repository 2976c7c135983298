//! Packets for tests.

use std::net::IpAddr;

use super::transport::{ACK, TCP_CHECKSUM, UDP_CHECKSUM, UDP_LENGTH};
use super::{ip, put_u16, vnet};

fn build(source: IpAddr, destination: IpAddr, protocol: u8, upper: &[u8]) -> Vec<u8> {
    let ip_len = if source.is_ipv4() { 20 } else { 40 };
    let mut packet = [&vec![0; ip_len], upper].concat();
    let header = ip::write_header(&mut packet, source, destination, protocol).unwrap();
    let pseudo = header
        .pseudo_sum(&packet, protocol)
        .word(upper.len() as u16);
    let at = if protocol == ip::TCP {
        TCP_CHECKSUM
    } else {
        UDP_CHECKSUM
    };
    put_u16(&mut packet, ip_len + at, pseudo.bytes(upper).finish());
    packet
}

/// A UDP datagram from port 1000 to port 2000.
pub fn udp(source: IpAddr, destination: IpAddr, payload: &[u8]) -> Vec<u8> {
    let mut upper = [&[0x03, 0xe8, 0x07, 0xd0, 0, 0, 0, 0], payload].concat();
    let len = upper.len() as u16;
    put_u16(&mut upper, UDP_LENGTH, len);
    build(source, destination, ip::UDP, &upper)
}

/// The segment that opens a TCP connection.
#[cfg(test)]
pub fn syn(source: IpAddr, destination: IpAddr) -> Vec<u8> {
    use super::transport::SYN;
    let upper = [
        0x03, 0xe8, 0x07, 0xd0, 0, 0, 0, 0, 0, 0, 0, 0, 0x50, SYN, 0x10, 0, 0, 0, 0, 0,
    ];
    build(source, destination, ip::TCP, &upper)
}

/// A TCP segment with only ACK set and four bytes of options.
pub fn tcp(source: IpAddr, destination: IpAddr, sequence: u32, payload: &[u8]) -> Vec<u8> {
    let ports = [0x03, 0xe8, 0x07, 0xd0];
    let rest = [0, 0, 0, 9, 0x60, ACK, 0x10, 0, 0, 0, 0, 0, 1, 1, 1, 1];
    let upper = [&ports[..], &sequence.to_be_bytes(), &rest, payload].concat();
    build(source, destination, ip::TCP, &upper)
}

/// The offload header that asks for `packet` to be cut into `segment_len` payloads.
pub fn offload(packet: &[u8], segment_len: u16) -> vnet::Header {
    let header = ip::Header::parse(packet).unwrap();
    let (gso_type, checksum_offset) = match (header.protocol, header.is_v4()) {
        (ip::TCP, true) => (vnet::GSO_TCP_V4, TCP_CHECKSUM),
        (ip::TCP, false) => (vnet::GSO_TCP_V6, TCP_CHECKSUM),
        _ => (vnet::GSO_UDP, UDP_CHECKSUM),
    };
    vnet::Header {
        flags: vnet::NEEDS_CHECKSUM,
        gso_type,
        headers_len: 0,
        segment_len,
        checksum_start: header.len as u16,
        checksum_offset: checksum_offset as u16,
    }
}
