//! The lines that wait for the log's thread. The lock is never held during a write.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use log::Level;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::sink::Sink;

/// More than a burst, so that only a log that has stalled fills the queue.
const MAX_LINES: usize = 512;
/// A log that has kept a line waiting for this long has stalled.
const STALL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Queue {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// The first stays here, without its text, until it has been written.
    lines: VecDeque<Line>,
    written: usize,
}

struct Line {
    level: Option<Level>,
    text: String,
    queued: Instant,
}

impl Queue {
    pub fn is_full(&self) -> bool {
        self.state.lock().lines.len() >= MAX_LINES
    }

    pub fn push(&self, level: Option<Level>, text: String) {
        let queued = Instant::now();
        self.state.lock().lines.push_back(Line {
            level,
            text,
            queued,
        });
        self.changed.notify_all();
    }

    /// Waits until the lines so far are written, unless the log has stalled.
    pub fn flush(&self) {
        let mut state = self.state.lock();
        let goal = state.written + state.lines.len();
        while state.written < goal {
            let deadline = state.lines[0].queued + STALL;
            if self.changed.wait_until(&mut state, deadline).timed_out() {
                return;
            }
        }
    }

    pub fn drain_into(&self, sink: &Sink) {
        let mut state = self.state.lock();
        loop {
            self.changed
                .wait_while(&mut state, |state| state.lines.is_empty());
            let line = &mut state.lines[0];
            let (level, text) = (line.level, std::mem::take(&mut line.text));
            MutexGuard::unlocked(&mut state, || sink.write(level, &text));
            state.lines.pop_front();
            state.written += 1;
            self.changed.notify_all();
        }
    }
}
