//! Lets several workers serve one queue or socket without reordering it.
//!
//! Each TUN queue and each socket is an *input*, which one worker owns and any may help with.
//! Batches are numbered as they are read from an input, and leave in that order.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::{Condvar, Mutex};

use wg_platform::udp::Family;

/// Where batches come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Tun,
    Udp(Family),
    /// Only the first worker has this one.
    Connected,
}

const SOURCES: [Source; 4] = [
    Source::Tun,
    Source::Udp(Family::V4),
    Source::Udp(Family::V6),
    Source::Connected,
];

/// Names an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InputId {
    /// Which of the TUN device's queues, or which worker's socket.
    pub index: usize,
    pub source: Source,
}

impl InputId {
    /// The inputs that a worker owns, if they exist: its sockets, and its share of the queues.
    pub fn owned_by(worker: usize, workers: usize, queues: usize) -> impl Iterator<Item = Self> {
        let queues = (worker..queues)
            .step_by(workers)
            .map(|index| (index, Source::Tun));
        let sockets = SOURCES[1..].iter().map(move |&source| (worker, source));
        queues
            .chain(sockets)
            .map(|(index, source)| Self { index, source })
    }

    /// A number below 64 that no other input has.
    pub fn number(self) -> usize {
        let source = SOURCES.iter().position(|source| *source == self.source);
        self.index * SOURCES.len() + source.unwrap_or_default()
    }

    pub fn from_number(number: usize) -> Self {
        Self {
            index: number / SOURCES.len(),
            source: SOURCES[number % SOURCES.len()],
        }
    }
}

pub struct Inputs {
    inputs: Vec<Input>,
    /// The inputs whose last read filled a batch, by number. Like `idle` it is
    /// only a hint: an owner never relies on it to find its own work.
    backlogged: AtomicU64,
    /// The workers that are waiting for work.
    idle: AtomicU64,
}

#[derive(Default)]
#[repr(align(64))]
struct Input {
    batches_read: Mutex<u64>,
    batches_done: Mutex<u64>,
    progress: Condvar,
}

/// A batch's place in its input. Dropping it lets the next batch out.
pub struct Turn<'a> {
    input: &'a Input,
    number: u64,
}

impl Inputs {
    pub fn new(indices: usize) -> Self {
        let inputs = std::iter::repeat_with(Input::default);
        Self {
            inputs: inputs.take(indices * SOURCES.len()).collect(),
            backlogged: AtomicU64::new(0),
            idle: AtomicU64::new(0),
        }
    }

    /// Runs `read` while no other worker reads this input.
    pub fn read<T>(&self, id: InputId, read: impl FnOnce() -> T) -> (T, Turn<'_>) {
        let input = &self.inputs[id.number()];
        let mut batches_read = input.batches_read.lock();
        let turn = Turn {
            input,
            number: *batches_read,
        };
        *batches_read += 1;
        (read(), turn)
    }

    /// Records whether an input has more waiting. If so, returns a worker to wake.
    pub fn set_backlog(&self, id: InputId, backlog: bool) -> Option<usize> {
        set_bit(&self.backlogged, id.number(), backlog);
        let idle = self.idle.load(Relaxed);
        (backlog && idle != 0).then(|| {
            let helper = idle.trailing_zeros() as usize;
            self.set_idle(helper, false);
            helper
        })
    }

    pub fn set_idle(&self, worker: usize, idle: bool) {
        set_bit(&self.idle, worker, idle);
    }

    /// An input with a backlog. Each worker starts looking at its own, which
    /// spreads helpers over the inputs.
    pub fn find_backlog(&self, worker: usize) -> Option<InputId> {
        let backlogged = self.backlogged.load(Relaxed);
        let start = (worker * SOURCES.len()) as u32;
        let number = (start + backlogged.rotate_right(start).trailing_zeros()) as usize % 64;
        (backlogged != 0).then(|| InputId::from_number(number))
    }
}

/// Writes only on a change, to leave the cache line shared.
fn set_bit(set: &AtomicU64, number: usize, value: bool) {
    let bit = 1 << number;
    match (set.load(Relaxed) & bit != 0, value) {
        (false, true) => drop(set.fetch_or(bit, Relaxed)),
        (true, false) => drop(set.fetch_and(!bit, Relaxed)),
        _ => {}
    }
}

impl Turn<'_> {
    /// Blocks until every earlier batch is out. The caller must hold no lock
    /// that such a batch could need.
    pub fn wait(&self) {
        let mut done = self.input.batches_done.lock();
        let progress = &self.input.progress;
        progress.wait_while(&mut done, |done| *done != self.number);
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.wait();
        *self.input.batches_done.lock() += 1;
        self.input.progress.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INPUT: InputId = InputId {
        index: 1,
        source: Source::Udp(Family::V6),
    };

    #[test]
    fn batches_leave_in_the_order_they_were_read() {
        let inputs = Inputs::new(8);
        let (source, sink) = (AtomicU64::new(0), Mutex::new(Vec::new()));
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    for _ in 0..50 {
                        let (batch, turn) = inputs.read(INPUT, || source.fetch_add(1, Relaxed));
                        std::thread::sleep(std::time::Duration::from_micros(batch % 7 * 100));
                        turn.wait();
                        sink.lock().push(batch);
                    }
                });
            }
        });
        assert!(sink.into_inner().into_iter().eq(0..400));
    }

    #[test]
    fn a_backlog_wakes_each_idle_worker_once() {
        let inputs = Inputs::new(4);
        inputs.set_idle(3, true);
        assert_eq!(inputs.set_backlog(INPUT, true), Some(3));
        assert_eq!(inputs.set_backlog(INPUT, true), None);
        assert_eq!(inputs.find_backlog(3), Some(INPUT));
        inputs.set_backlog(INPUT, false);
        assert_eq!(inputs.find_backlog(3), None);
    }
}
