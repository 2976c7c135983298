//! Congestion marks across the tunnel (RFC 6040, normal mode).

use super::ip;

const MASK: u8 = 0b11;
const NOT_ECT: u8 = 0b00;
const ECT_1: u8 = 0b01;
const ECT_0: u8 = 0b10;
const CE: u8 = 0b11;

/// The outer traffic class for an inner one: ECN is copied, DSCP stays private.
pub fn encapsulate(inner: u8) -> u8 {
    inner & MASK
}

/// Carries the outer mark into `packet`. Returns false if the packet must be
/// dropped: it met congestion and its sender would not understand a mark.
#[must_use]
pub fn decapsulate(header: &ip::Header, packet: &mut [u8], outer: u8) -> bool {
    let mark = match (header.traffic_class & MASK, outer & MASK) {
        (NOT_ECT, CE) => return false,
        (ECT_0 | ECT_1, CE) => CE,
        (ECT_0, ECT_1) => ECT_1,
        _ => return true,
    };
    header.set_traffic_class(packet, header.traffic_class & !MASK | mark);
    true
}
