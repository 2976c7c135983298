//! The `virtio_net_hdr` that precedes each frame on a TUN device with offloads.

/// The bytes of an offload header.
pub const HEADER_LEN: usize = 10;

/// The checksum field holds only the pseudo-header's sum.
pub(super) const NEEDS_CHECKSUM: u8 = 1;

pub(super) const GSO_NONE: u8 = 0;
pub(super) const GSO_TCP_V4: u8 = 1;
pub(super) const GSO_TCP_V6: u8 = 4;
pub(super) const GSO_UDP: u8 = 5;
/// Set beside a TCP type when the first segment carries CWR.
pub(super) const GSO_ECN: u8 = 0x80;

/// Says how a frame divides into packets, and which checksum it lacks. The default
/// describes one complete packet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    pub(super) flags: u8,
    pub(super) gso_type: u8,
    /// Only a hint when the kernel writes it.
    pub(super) headers_len: u16,
    pub(super) segment_len: u16,
    pub(super) checksum_start: u16,
    pub(super) checksum_offset: u16,
}

impl Header {
    /// Reads the header that starts a frame.
    pub fn from_bytes(bytes: &[u8; HEADER_LEN]) -> Self {
        let field = |at: usize| u16::from_ne_bytes([bytes[at], bytes[at + 1]]);
        Self {
            flags: bytes[0],
            gso_type: bytes[1],
            headers_len: field(2),
            segment_len: field(4),
            checksum_start: field(6),
            checksum_offset: field(8),
        }
    }

    /// About how many packets a frame of `len` bytes stands for, and no fewer.
    pub fn segments_in(self, len: usize) -> usize {
        match self.segment_len {
            0 => 1,
            segment_len => len.div_ceil(segment_len.into()),
        }
    }

    /// The header as a TUN device takes it.
    pub fn to_bytes(self) -> [u8; HEADER_LEN] {
        let [c, d] = self.headers_len.to_ne_bytes();
        let [e, f] = self.segment_len.to_ne_bytes();
        let [g, h] = self.checksum_start.to_ne_bytes();
        let [i, j] = self.checksum_offset.to_ne_bytes();
        [self.flags, self.gso_type, c, d, e, f, g, h, i, j]
    }
}
