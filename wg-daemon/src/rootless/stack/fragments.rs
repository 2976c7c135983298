//! Puts fragmented packets of either family together. smoltcp does that only for IPv4, and only
//! for its own sockets.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use smoltcp::storage::Assembler;
use smoltcp::wire::{IPV4_HEADER_LEN, IpProtocol};

use super::packets::{Fragment, Packet};

/// The oldest gives way to a new one.
const MAX_PACKETS: usize = 16;
const MAX_PAYLOAD_LEN: usize = u16::MAX as usize - IPV4_HEADER_LEN;
/// After this, the same number may well belong to another packet.
const LIFETIME: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Fragments(VecDeque<Partial>);

struct Partial {
    key: (IpAddr, IpAddr, IpProtocol, u32),
    began: Instant,
    payload: Vec<u8>,
    filled: Assembler,
    /// Known once the last fragment has come.
    len: Option<usize>,
}

impl Fragments {
    /// Returns the whole payload if this fragment completes it.
    pub fn add(&mut self, packet: &Packet, fragment: Fragment, now: Instant) -> Option<Vec<u8>> {
        let end = fragment.offset + packet.payload.len();
        if end > MAX_PAYLOAD_LEN {
            return None;
        }
        self.0.retain(|partial| now - partial.began < LIFETIME);
        let (from, to) = (packet.source, packet.destination);
        let key = (from, to, packet.protocol, fragment.id);
        let known = self.0.iter().position(|partial| partial.key == key);
        let known = known.and_then(|index| self.0.remove(index));
        let mut partial = known.unwrap_or_else(|| Partial {
            key,
            began: now,
            payload: Vec::new(),
            filled: Assembler::new(),
            len: None,
        });
        let filled = &mut partial.filled;
        filled.add(fragment.offset, packet.payload.len()).ok()?;
        partial.payload.resize(end.max(partial.payload.len()), 0);
        partial.payload[fragment.offset..end].copy_from_slice(packet.payload);
        partial.len = partial.len.or(fragment.is_last.then_some(end));
        if partial.len == Some(partial.filled.peek_front()) {
            partial.payload.truncate(partial.filled.peek_front());
            return Some(partial.payload);
        }
        if self.0.len() == MAX_PACKETS {
            self.0.pop_front();
        }
        self.0.push_back(partial);
        None
    }
}
