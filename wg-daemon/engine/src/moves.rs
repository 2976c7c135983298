//! Lets a control client learn at once that some peer's endpoint has changed.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};

#[derive(Default)]
pub struct Moves {
    count: Mutex<u64>,
    changed: Condvar,
}

impl Moves {
    pub(super) fn add(&self) {
        *self.count.lock() += 1;
        self.changed.notify_all();
    }

    /// Waits, at most for `limit`, until there are more than the caller has `seen`.
    pub fn wait(&self, seen: &mut u64, limit: Duration) {
        let mut count = self.count.lock();
        self.changed
            .wait_while_for(&mut count, |count| count == seen, limit);
        *seen = *count;
    }
}
