//! Where TCP and UDP keep the fields that offloads rewrite.

pub const TCP_SEQUENCE: usize = 4;
pub const TCP_FLAGS: usize = 13;
pub const TCP_CHECKSUM: usize = 16;
const TCP_MIN_HEADER_LEN: usize = 20;

pub const FIN: u8 = 0x01;
pub const SYN: u8 = 0x02;
pub const PSH: u8 = 0x08;
pub const ACK: u8 = 0x10;
pub const CWR: u8 = 0x80;

pub const UDP_LENGTH: usize = 4;
pub const UDP_CHECKSUM: usize = 6;
pub const UDP_HEADER_LEN: usize = 8;

/// The length of the TCP header that starts `segment`, if all of it is there.
pub fn tcp_header_len(segment: &[u8]) -> Option<usize> {
    let len = usize::from(segment.get(12)? >> 4) * 4;
    (TCP_MIN_HEADER_LEN..=segment.len())
        .contains(&len)
        .then_some(len)
}

/// UDP sends a computed zero as all ones, since zero means "no checksum".
pub fn nonzero(checksum: u16) -> u16 {
    if checksum == 0 { 0xffff } else { checksum }
}
