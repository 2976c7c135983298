//! A worker's way from the TUN device to the network.

use std::io;

use wg_engine::{DropReason, Output};

use super::inputs::{InputId, Source};
use super::tun_reader::{BATCH_BYTES, Limit, TunReader};
use super::{Datapath, MAX_QUEUES, Sender};
use wg_platform::poll;

pub struct Outbound<'a> {
    datapath: &'a Datapath,
    reader: TunReader,
    pub sender: Sender<'a>,
}

impl<'a> Outbound<'a> {
    pub fn new(datapath: &'a Datapath, worker: usize) -> Self {
        Self {
            datapath,
            reader: TunReader::new(datapath.tun.header_len(), datapath.workers()),
            sender: Sender::new(datapath, worker),
        }
    }

    /// Seals one batch from a queue, and returns whether the batch was full. The caller must
    /// [`flush`](Self::flush) before it sleeps.
    pub fn seal_batch(&mut self, queue: usize, limit: Limit) -> io::Result<bool> {
        let (datapath, device) = (self.datapath, &self.datapath.device);
        let input = InputId {
            index: queue,
            source: Source::Tun,
        };
        let read = || self.reader.read(&datapath.tun.queues()[queue], limit);
        let (is_full, turn) = datapath.inputs.read(input, read);
        let is_full = is_full?;
        datapath.report_backlog(input, is_full && limit != Limit::ONE_FRAME);
        self.sender.turn = Some(turn);
        self.sender.gather(|cx| {
            self.reader.for_each(|frame| match frame {
                // The device counts what it drops.
                Some(frame) => _ = device.send_frame(frame, cx),
                None => device.count_drops(DropReason::BadPacket, 1),
            });
        });
        // Each send may have to wake the peer, so the batches of several queues leave together.
        // Two workers that each held several turns could wait for each other.
        if datapath.workers() > 1 || self.sender.gathered() >= BATCH_BYTES * 3 / 4 {
            self.flush();
        }
        self.sender.turn = None;
        Ok(is_full)
    }

    pub fn flush(&mut self) {
        self.sender.flush();
    }

    /// Sends on what the host has made of `written` bytes of packets, and returns how many bytes
    /// that was. They may have come back by any queue, so each gives up to as many.
    pub fn catch_up(&mut self, written: usize) -> io::Result<usize> {
        let mut total = 0;
        for queue in poll::readable::<MAX_QUEUES>(self.datapath.tun.queues())? {
            let (mut sent, mut has_more) = (0, true);
            while has_more && sent < written {
                has_more = self.seal_batch(queue, Limit::of_bytes(written - sent))?;
                sent += self.reader.packet_bytes();
            }
            total += sent;
        }
        self.flush();
        Ok(total)
    }
}
