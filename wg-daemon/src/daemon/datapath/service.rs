//! The thread that does handshakes and timers, so that workers never wait for a
//! Diffie-Hellman.

use std::io;

use nix::poll::PollTimeout;

use super::{Datapath, Sender, readable, wait};
use crate::platform::clock::Alarm;

pub fn run_service(datapath: &Datapath) -> io::Result<()> {
    let alarm = Alarm::new()?;
    let bell = &datapath.service_bell;
    let mut sender = Sender::new(datapath, 0);
    loop {
        bell.silence();
        alarm.set(sender.with_context(|cx| datapath.device.service(cx)))?;
        // In a flood this thread never runs out of work. A worker on the same core goes
        // first, or its socket overflows and established tunnels lose packets.
        std::thread::yield_now();
        wait(&mut [readable(bell), readable(&alarm)], PollTimeout::NONE)?;
    }
}
