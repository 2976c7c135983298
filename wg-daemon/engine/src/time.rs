//! Time, as the driver gives it.
//!
//! Every timer runs on [`Instant`]. The calendar only dates handshakes, so a jump of it
//! neither expires a key nor keeps one alive.

use std::ops::{Add, Sub};
use std::time::Duration;

use parking_lot::Mutex;
use wg_glue::Timestamp;

/// One moment, on both clocks.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// The clock of the timers.
    pub instant: Instant,
    /// The time since 1970, which may jump either way.
    pub unix: Duration,
}

/// A reading of a clock that never goes back. It should keep running while the machine is
/// suspended, as Linux's `CLOCK_BOOTTIME` does, or keys outlive their three minutes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant(u64);

impl Instant {
    pub(crate) const NEVER: Self = Self(u64::MAX);

    /// The moment `elapsed` after the clock's start, which may be any fixed moment.
    pub fn from_boot(elapsed: Duration) -> Self {
        Self::default() + elapsed
    }

    /// The time since the clock's start.
    pub fn since_boot(self) -> Duration {
        Duration::from_nanos(self.0)
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_nanos() as u64))
    }
}

/// Saturates, since one thread's "now" may be behind what another has recorded.
impl Sub for Instant {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

/// The latest timestamp that was sent to a peer that has since been removed. A new peer's
/// start after it, as it may be the same one, and the calendar may have stepped back.
#[derive(Default)]
pub(crate) struct TimestampFloor(Mutex<Option<Timestamp>>);

impl TimestampFloor {
    pub fn get(&self) -> Option<Timestamp> {
        *self.0.lock()
    }

    pub fn raise(&self, sent: Option<Timestamp>) {
        let mut floor = self.0.lock();
        *floor = sent.max(*floor);
    }
}
