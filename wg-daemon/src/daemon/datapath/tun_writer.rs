//! Hands packets to the host, merged where the kernel takes that.
//!
//! Packets keep their order, and each is either written or counted as dropped.

use std::io::{ErrorKind, IoSlice};
use std::sync::atomic::Ordering::Relaxed;

use arrayvec::ArrayVec;

use super::Datapath;
use crate::platform::frames;
use wg_engine::offload::{self, MAX_SEGMENTS, Merged};
use wg_engine::{DropReason, Packets};

/// A reader that shares our core gets a turn after this many single packets. Its
/// socket holds about 256 small ones by default, and one batch can have 1,024.
const BURST: usize = 128;

pub fn write_all(datapath: &Datapath, mut packets: Packets) {
    let mut singles = 0;
    loop {
        if datapath.is_merging()
            && let Some(merged) = Merged::new(packets.clone())
            && write_merged(datapath, &merged, packets.clone())
        {
            packets.nth(merged.count - 1);
        } else if let Some(packet) = packets.next() {
            write_one(datapath, packet);
            singles += 1;
            if singles % BURST == 0 {
                std::thread::yield_now();
            }
        } else {
            return;
        }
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
