//! Boot time, which unlike monotonic time keeps running during suspend.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use nix::sys::time::TimeSpec;
use nix::sys::timerfd::{self, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use rustix::time::{ClockId, clock_gettime};

use wg_engine::{Instant, Now};

#[inline]
pub fn now() -> Now {
    Now {
        instant: instant(),
        unix: read(ClockId::Realtime),
    }
}

#[inline]
pub fn instant() -> Instant {
    Instant::from_boot(read(ClockId::Boottime))
}

/// A time before the clock's epoch counts as the epoch.
#[inline]
fn read(clock: ClockId) -> Duration {
    clock_gettime(clock).try_into().unwrap_or_default()
}

/// A descriptor that becomes readable at a chosen boot time.
pub struct Alarm(TimerFd);

impl Alarm {
    pub fn new() -> io::Result<Self> {
        let clock = timerfd::ClockId::CLOCK_BOOTTIME;
        Ok(Self(TimerFd::new(clock, TimerFlags::TFD_CLOEXEC)?))
    }

    /// Replaces the deadline, and forgets that an earlier one has passed.
    pub fn set(&self, deadline: Option<Instant>) -> io::Result<()> {
        // Zero disarms the timer.
        let at = deadline.map_or(Duration::ZERO, Instant::since_boot);
        let expiration = Expiration::OneShot(TimeSpec::from_duration(at));
        Ok(self
            .0
            .set(expiration, TimerSetTimeFlags::TFD_TIMER_ABSTIME)?)
    }
}

impl AsFd for Alarm {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
