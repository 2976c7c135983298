//! A worker's way from the TUN device to the network.
//!
//! Each send may have to wake the peer, so a lone worker gathers several batches into one. It
//! reads them in short steps, between which a sparse flow's packets overtake what has gathered.
//! Packets of one queue never overtake each other.

use std::io;

use wg_engine::{Context, DropReason, Output};

use super::inputs::{InputId, Source};
use super::tun_reader::{BATCH_BYTES, Limit, TunReader};
use super::{Datapath, MAX_QUEUES, Sender};
use wg_platform::poll;

/// What a lone worker reads before it looks at its other inputs. That is one full frame.
const STEP_BYTES: usize = 48 << 10;
/// Only a batch below this overtakes.
const SPARSE_BYTES: usize = 8 << 10;
/// From this much on, what has gathered may wait for more.
const BULK_BYTES: usize = 32 << 10;
/// This much is sent at once.
const SEND_BYTES: usize = 150 << 10;
/// Bulk takes no more rounds than this to reach that. A queue whose packets are dropped is full
/// in every round and adds nothing, so only this bound keeps it from holding up the others.
const MAX_ROUNDS: usize = 4;
/// The furthest that overtaking may put counters out of order. Replay windows go down to 1,024.
const MAX_REORDERING: usize = 512;

pub struct Outbound<'a> {
    datapath: &'a Datapath,
    reader: TunReader,
    gathering: Sender<'a>,
    gathered: Gathered,
    /// For datagrams that need not wait behind what has gathered. It is always flushed at once.
    pub express: Sender<'a>,
}

/// What has been sealed since the last flush.
#[derive(Default)]
struct Gathered {
    /// The queues whose packets wait, as a set of bits.
    queues: u32,
    /// The packets that wait, and those that have overtaken them.
    packets: usize,
    /// One of those queues had more to give in this round.
    is_growing: bool,
    rounds: usize,
}

impl Gathered {
    fn may_be_overtaken_by(&self, queue: usize, bytes: usize, packets: usize) -> bool {
        self.queues & 1 << queue == 0
            && bytes < SPARSE_BYTES
            && self.packets + packets <= MAX_REORDERING
    }

    /// Returns whether another round is worth waiting for.
    fn end_round(&mut self) -> bool {
        self.rounds += 1;
        std::mem::take(&mut self.is_growing) && self.rounds < MAX_ROUNDS
    }
}

impl<'a> Outbound<'a> {
    pub fn new(datapath: &'a Datapath, worker: usize) -> Self {
        Self {
            datapath,
            reader: TunReader::new(datapath.tun.header_len(), datapath.workers()),
            gathering: Sender::new(datapath, worker),
            gathered: Gathered::default(),
            express: Sender::new(datapath, worker),
        }
    }

    /// What each of so many readable queues may give in one round.
    pub fn limit_for(&self, queues: usize) -> Limit {
        let gathers = self.datapath.workers() == 1;
        Limit::of_bytes(if gathers { STEP_BYTES } else { BATCH_BYTES } / queues.max(1))
    }

    /// Seals one batch from a queue. Returns its frames, and whether it was full. The caller must
    /// [`flush`](Self::flush) before it sleeps.
    pub fn seal_batch(&mut self, queue: usize, limit: Limit) -> io::Result<(usize, bool)> {
        let (datapath, device) = (self.datapath, &self.datapath.device);
        let input = InputId {
            index: queue,
            source: Source::Tun,
        };
        let read = || self.reader.read(&datapath.tun.queues()[queue], limit);
        let (is_full, turn) = datapath.inputs.read(input, read);
        let is_full = is_full?;
        let has_backlog = is_full && limit != Limit::ONE_FRAME;
        datapath.report_backlog(input, has_backlog);

        let (reader, gathered) = (&self.reader, &self.gathered);
        let overtakes = self.holds_bulk()
            && gathered.may_be_overtaken_by(queue, reader.packet_bytes(), reader.packets());
        self.gathered.packets += reader.packets();
        let seal = |cx: &mut Context| {
            self.reader.for_each(|frame| match frame {
                // The device counts what it drops.
                Some(frame) => _ = device.send_frame(frame, cx),
                None => device.count_drops(DropReason::BadPacket, 1),
            });
        };
        if overtakes {
            self.express.with_context(seal);
        } else {
            self.gathering.turn = Some(turn);
            self.gathering.gather(seal);
            self.gathered.queues |= 1 << queue;
            self.gathered.is_growing |= has_backlog;
            // Two workers that each held several turns could wait for each other.
            if datapath.workers() > 1 || self.gathering.gathered() >= SEND_BYTES {
                self.flush();
            }
            self.gathering.turn = None;
        }
        Ok((self.reader.frames(), is_full))
    }

    /// Sends what has gathered, unless it is bulk to which the next round will add.
    pub fn end_round(&mut self) {
        if !(self.gathered.end_round() && self.holds_bulk()) {
            self.flush();
        }
    }

    pub fn holds_bulk(&self) -> bool {
        self.gathering.gathered() >= BULK_BYTES
    }

    pub fn flush(&mut self) {
        self.gathering.flush();
        self.gathered = Gathered::default();
    }

    /// Sends on what the host has made of `written` bytes of packets, and returns how many bytes
    /// that was. They may have come back by any queue, so each gives up to as many.
    pub fn catch_up(&mut self, written: usize) -> io::Result<usize> {
        let mut total = 0;
        for queue in poll::readable::<MAX_QUEUES>(self.datapath.tun.queues())? {
            let (mut sent, mut has_more) = (0, true);
            while has_more && sent < written {
                (_, has_more) = self.seal_batch(queue, Limit::of_bytes(written - sent))?;
                sent += self.reader.packet_bytes();
            }
            total += sent;
        }
        self.flush();
        Ok(total)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_small_batch_of_another_queue_overtakes_and_only_within_the_replay_window() {
        let gathered = Gathered {
            queues: 0b101,
            packets: 500,
            ..Gathered::default()
        };
        assert!(gathered.may_be_overtaken_by(1, 1200, 12));
        assert!(!gathered.may_be_overtaken_by(2, 100, 1));
        assert!(!gathered.may_be_overtaken_by(1, SPARSE_BYTES, 6));
        assert!(!gathered.may_be_overtaken_by(1, 1300, 13));
    }

    #[test]
    fn a_queue_that_is_always_full_holds_the_others_up_for_three_rounds() {
        let mut gathered = Gathered::default();
        let waits = (0..100).take_while(|_| {
            gathered.is_growing = true;
            gathered.end_round()
        });
        assert_eq!(waits.count(), 3);
        assert!(!Gathered::default().end_round());
    }
}
