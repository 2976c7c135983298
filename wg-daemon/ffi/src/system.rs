//! What the library takes from the operating system: the time, randomness, and the index of
//! a network interface. It opens no lasting descriptor and starts no thread.

use std::time::Duration;

use rustix::net::{AddressFamily, SocketFlags, SocketType, netdevice, socket_with};
use rustix::time::{ClockId, clock_gettime};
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
