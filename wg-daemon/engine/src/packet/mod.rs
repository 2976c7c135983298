//! Inner IP packets: parsing, checksums, and the offloads of the TUN device.
//!
//! Everything here works on the caller's buffers and treats them as hostile.

mod checksum;
pub mod ecn;
pub mod icmp;
pub mod ip;
pub mod merge;
pub mod request;
pub mod segment;
mod transport;
pub mod vnet;

#[cfg(any(test, feature = "simulation"))]
pub mod samples;
#[cfg(test)]
mod tests;

/// Reads a big-endian field whose presence the caller has checked.
fn get_u16(bytes: &[u8], at: usize) -> u16 {
    u16::from_be_bytes([bytes[at], bytes[at + 1]])
}

fn put_u16(bytes: &mut [u8], at: usize, value: u16) {
    bytes[at..at + 2].copy_from_slice(&value.to_be_bytes());
}

fn get_u32(bytes: &[u8], at: usize) -> u32 {
    u32::from_be_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]])
}
