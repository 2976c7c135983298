//! Packets that wait for a handshake (whitepaper, section 6.4).
//!
//! Each is charged to the device's budget for exactly as long as it is held, so all peers
//! together hold a bounded amount of memory.

use std::collections::VecDeque;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::limits::{HELD_RESERVE_BYTES, MAX_HELD_BYTES, MAX_HELD_PER_PEER};

/// What the allocator and the queue add to each packet.
const OVERHEAD: usize = 64;

/// The memory that all peers' held packets take together.
#[derive(Default)]
pub(crate) struct HeldBudget(AtomicUsize);

impl HeldBudget {
    fn charge(&self, packet: &[u8], limit: usize) -> bool {
        let cost = packet.len() + OVERHEAD;
        let add = |used: usize| Some(used + cost).filter(|used| *used <= limit);
        self.0.fetch_update(Relaxed, Relaxed, add).is_ok()
    }

    fn refund(&self, packet: &[u8]) {
        self.0.fetch_sub(packet.len() + OVERHEAD, Relaxed);
    }
}

pub(super) struct HeldPacket {
    pub padded: Box<[u8]>,
    pub traffic_class: u8,
}

#[derive(Default)]
pub(super) struct Held(VecDeque<HeldPacket>);

impl Held {
    /// Keeps a packet, making room at the cost of this peer's oldest.
    /// Returns how many packets were dropped.
    pub fn push(&mut self, padded: &[u8], traffic_class: u8, budget: &HeldBudget) -> usize {
        let mut dropped = 0;
        loop {
            let reserve = if self.0.is_empty() {
                HELD_RESERVE_BYTES
            } else {
                0
            };
            if self.0.len() < MAX_HELD_PER_PEER && budget.charge(padded, MAX_HELD_BYTES + reserve) {
                break;
            }
            dropped += 1;
            match self.0.pop_front() {
                Some(oldest) => budget.refund(&oldest.padded),
                None => return dropped,
            }
        }
        self.0.push_back(HeldPacket {
            padded: padded.into(),
            traffic_class,
        });
        dropped
    }

    pub fn take(&mut self, budget: &HeldBudget) -> VecDeque<HeldPacket> {
        for packet in &self.0 {
            budget.refund(&packet.padded);
        }
        std::mem::take(&mut self.0)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
