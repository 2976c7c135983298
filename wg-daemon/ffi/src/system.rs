//! What the library takes from the operating system: the time, randomness, and the index of
//! a network interface. It opens no lasting descriptor and starts no thread.

use std::time::Duration;

use rustix::net::{AddressFamily, SocketFlags, SocketType, netdevice, socket_with};
use rustix::time::{ClockId, Timespec, clock_gettime};
use wg_engine::{Entropy, Instant, Now};

pub fn now() -> Now {
    Now {
        instant: instant(),
        unix: read(ClockId::Realtime),
    }
}

/// Boot time, so that keys age while the machine is suspended.
pub fn instant() -> Instant {
    Instant::from_boot(read(ClockId::Boottime))
}

/// Boot time for packets, read anew only once the kernel has ticked. It is thus at most 10 ms
/// old, and costs a fifth as much.
#[derive(Default)]
pub struct RecentInstant {
    /// The calendar, which unlike the other coarse clock moves while the machine is suspended.
    tick: Timespec,
    instant: Instant,
}

impl RecentInstant {
    #[inline]
    pub fn get(&mut self) -> Instant {
        let tick = clock_gettime(ClockId::RealtimeCoarse);
        if tick != self.tick {
            (self.tick, self.instant) = (tick, instant());
        }
        self.instant
    }
}

fn read(clock: ClockId) -> Duration {
    clock_gettime(clock).try_into().unwrap_or_default()
}

pub struct KernelEntropy;

impl Entropy for KernelEntropy {
    fn fill(&mut self, bytes: &mut [u8]) {
        // The panic makes the call fail, where going on would use a predictable key.
        getrandom::fill(bytes).expect("the kernel's random source failed");
    }
}

pub fn interface_index(name: &str) -> Option<u32> {
    let (family, flags) = (AddressFamily::UNIX, SocketFlags::CLOEXEC);
    let socket = socket_with(family, SocketType::DGRAM, flags, None).ok()?;
    netdevice::name_to_index(socket, name).ok()
}

#[test]
fn a_recent_instant_is_never_ahead_and_follows_the_clock() {
    let mut recent = RecentInstant::default();
    for _ in 0..3 {
        let before = instant();
        std::thread::sleep(Duration::from_millis(50));
        assert!(recent.get() > before);
        assert!(recent.get() <= instant());
    }
}
