//! Reads a batch of frames from one queue of the TUN device.
//!
//! A batch is bounded in frames, in bytes, and in the packets that its frames stand for.

use std::fs::File;
use std::io;

use arrayvec::ArrayVec;

use wg_engine::offload::{self, Frame, MAX_FRAME_LEN, PADDING};

use wg_platform::frames;

const MAX_FRAMES: usize = 64;
/// A batch ends once it has this much, so that it stays in the cache between
/// being read and being sent.
pub const BATCH_BYTES: usize = 200 << 10;
/// What all workers' batches may make together. They draw nonces side by side but send in
/// turn, so this is how far the peer sees counters out of order, give or take a frame
/// each. Replay windows go down to 1,024.
const SEGMENTS_IN_FLIGHT: usize = 1024;

/// Where a batch is to end. It ends with the frame that reaches either.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Limit {
    frames: usize,
    bytes: usize,
}

impl Limit {
    pub const ONE_FRAME: Self = Self {
        frames: 1,
        bytes: BATCH_BYTES,
    };

    pub fn of_bytes(bytes: usize) -> Self {
        Self {
            frames: MAX_FRAMES,
            bytes: bytes.min(BATCH_BYTES),
        }
    }
}

pub struct TunReader {
    /// Frames end to end, each followed by room for its padding.
    buffer: Box<[u8]>,
    lengths: ArrayVec<usize, MAX_FRAMES>,
    /// How many packets the frames stand for.
    packets: usize,
    header_len: usize,
    max_segments: usize,
}

impl TunReader {
    pub fn new(header_len: usize, workers: usize) -> Self {
        Self {
            buffer: vec![0; BATCH_BYTES + MAX_FRAME_LEN + PADDING].into(),
            lengths: ArrayVec::new(),
            packets: 0,
            header_len,
            max_segments: SEGMENTS_IN_FLIGHT / workers,
        }
    }

    /// Replaces the batch with waiting frames. Returns whether it is full.
    pub fn read(&mut self, queue: &File, limit: Limit) -> io::Result<bool> {
        self.lengths.clear();
        self.packets = 0;
        let mut used = 0;
        while used < limit.bytes
            && self.packets < self.max_segments
            && self.lengths.len() < limit.frames
        {
            let room = &mut self.buffer[used..used + MAX_FRAME_LEN];
            let Some(len) = frames::read(queue, room)? else {
                return Ok(false);
            };
            let header = room[..self.header_len].first_chunk();
            let offload = header.map(offload::Header::from_bytes).unwrap_or_default();
            self.packets += offload.segments_in(len);
            self.lengths.push(len);
            used += len + PADDING;
        }
        Ok(true)
    }

    pub fn frames(&self) -> usize {
        self.lengths.len()
    }

    pub fn packets(&self) -> usize {
        self.packets
    }

    /// The bytes of the batch, without offload headers.
    pub fn packet_bytes(&self) -> usize {
        let lengths = self.lengths.iter();
        lengths.map(|len| len.saturating_sub(self.header_len)).sum()
    }

    /// Calls `each` with every frame of the batch, or `None` for a malformed one.
    pub fn for_each(&mut self, mut each: impl FnMut(Option<Frame>)) {
        let mut rest = &mut self.buffer[..];
        for &len in &self.lengths {
            let frame;
            (frame, rest) = rest.split_at_mut(len + PADDING);
            let (header, packet) = frame.split_at_mut(self.header_len);
            let offload = header.first_chunk().map(offload::Header::from_bytes);
            let len = len.checked_sub(self.header_len);
            each(len.and_then(|len| Frame::parse(offload.unwrap_or_default(), packet, len)));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::OwnedFd;
    use std::os::unix::net::UnixDatagram;

    use super::*;

    #[test]
    fn more_workers_take_fewer_segments_each() {
        // A segment length of 0x0101, in either byte order, makes 32 segments of this.
        let mut frame = [0; 8000];
        frame[4..6].fill(1);
        for (workers, frames) in [(1, 8), (8, 4), (16, 2)] {
            let (host, queue) = UnixDatagram::pair().unwrap();
            queue.set_nonblocking(true).unwrap();
            for _ in 0..8 {
                host.send(&frame).unwrap();
            }
            let mut reader = TunReader::new(offload::HEADER_LEN, workers);
            let queue = File::from(OwnedFd::from(queue));
            let is_full = reader.read(&queue, Limit::of_bytes(BATCH_BYTES)).unwrap();
            assert_eq!((reader.lengths.len(), is_full), (frames, frames < 8));
        }
    }
}
