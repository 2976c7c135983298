//! Decides when a worker pauses so that packets collect, as a network card delays its interrupts.
//!
//! A program that pours out small packets pays for waking the worker after every few, and the
//! batches are too short to gain from GSO. A pause mends both, but it delays packets. So it is
//! kept for a fast stream that gets no answers, in which nobody waits for a round trip.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// The kernel may add its timer slack, which is 50 µs by default.
pub const PAUSE: Duration = Duration::from_micros(25);
/// The frames that must have left without an answer.
const ONE_WAY_FRAMES: usize = 256;

/// All workers share it, since a flow's answers may come to any of them.
#[derive(Default)]
pub struct Coalescing {
    /// The frames that were read since a datagram last came, counted up to [`ONE_WAY_FRAMES`].
    unanswered: AtomicUsize,
}

impl Coalescing {
    pub fn note_received(&self) {
        if self.unanswered.load(Relaxed) > 0 {
            self.unanswered.store(0, Relaxed);
        }
    }

    /// Whether to pause after a round that emptied the TUN queues of so many frames. Frames that
    /// come one at a time are too far apart for a pause to collect any.
    pub fn should_pause(&self, frames: usize) -> bool {
        if frames < 2 {
            return false;
        }
        let is_one_way = self.unanswered.load(Relaxed) >= ONE_WAY_FRAMES;
        if !is_one_way {
            self.unanswered.fetch_add(frames, Relaxed);
        }
        is_one_way
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_dense_stream_without_answers_is_delayed() {
        let coalescing = Coalescing::default();
        let pauses = |rounds, frames| {
            let each = (0..rounds).map(|_| coalescing.should_pause(frames));
            each.filter(|&pauses| pauses).count()
        };
        assert_eq!(pauses(1000, 1), 0);
        assert_eq!(pauses(100, 4), 36);
        assert_eq!(pauses(1, 1), 0);
        for _ in 0..100 {
            coalescing.note_received();
            assert_eq!(pauses(10, 20), 0);
        }
    }
}
