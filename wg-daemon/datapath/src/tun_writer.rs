//! Hands packets to the host, merged where the kernel takes that.
//!
//! Packets keep their order, and each is either written or counted as dropped.

use std::io::{ErrorKind, IoSlice};
use std::sync::atomic::Ordering::Relaxed;

use arrayvec::ArrayVec;

use super::Datapath;
use wg_engine::offload::{self, MAX_SEGMENTS, Merged};
use wg_engine::{DropReason, Packets};
use wg_platform::frames;

/// The most datagrams and single packets to write in a row. A reader's socket holds about 256
/// small ones by default, a queue of the link 500, and one batch can have 1,024.
const BURST: usize = 128;

/// What has been written in a row.
#[derive(Default)]
pub struct Burst {
    /// Each takes a place in some queue. Merged TCP segments take one together.
    pub places: usize,
    pub bytes: usize,
}

/// Adds the first of `packets` to `burst`. Returns true once that is long enough, or false once
/// no packet is left.
pub fn write_burst(datapath: &Datapath, packets: &mut Packets, burst: &mut Burst) -> bool {
    while burst.places < BURST {
        if let Some(merged) = merge(datapath, packets.clone())
            && write_merged(datapath, &merged, packets.clone())
        {
            burst.places += if merged.is_udp() { merged.count } else { 1 };
            burst.bytes += packets.take(merged.count).map(<[u8]>::len).sum::<usize>();
        } else if let Some(packet) = packets.next() {
            write_one(datapath, packet);
            burst.places += 1;
            burst.bytes += packet.len();
        } else {
            return false;
        }
    }
    true
}

fn merge(datapath: &Datapath, packets: Packets) -> Option<Merged> {
    match (datapath.is_merging(), datapath.tun.takes_merged_udp()) {
        (true, true) => Merged::with_udp(packets),
        (true, false) => Merged::new(packets),
        (false, _) => None,
    }
}

pub fn write_one(datapath: &Datapath, packet: &[u8]) {
    let header = offload::Header::default().to_bytes();
    let header = &header[..datapath.tun.header_len()];
    let parts = [IoSlice::new(header), IoSlice::new(packet)];
    if frames::write(datapath.tun.writer(), &parts).is_err() {
        datapath.device.count_drops(DropReason::TunWriteFailed, 1);
    }
}

/// Returns false if the packets are still to be written.
fn write_merged(datapath: &Datapath, merged: &Merged, packets: Packets) -> bool {
    let mut parts = ArrayVec::<_, { MAX_SEGMENTS + 1 }>::new();
    parts.push(IoSlice::new(merged.front()));
    for packet in packets.take(merged.count) {
        parts.push(IoSlice::new(&packet[merged.payload_start..]));
    }
    match frames::write(datapath.tun.writer(), &parts) {
        Ok(()) => {}
        // Some kernels accept the offload flags and then refuse the frames.
        Err(error) if error.kind() == ErrorKind::InvalidInput => {
            if datapath.merging.swap(false, Relaxed) {
                log::warn!("the TUN device refuses merged packets; writing them singly");
            }
            return false;
        }
        Err(_) => {
            let device = &datapath.device;
            device.count_drops(DropReason::TunWriteFailed, merged.count);
        }
    }
    true
}
