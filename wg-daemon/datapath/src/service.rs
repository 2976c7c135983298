//! The thread that does handshakes and timers, and passes on the engine's events.
//!
//! Workers therefore never wait for a Diffie-Hellman.

use std::io;
use std::os::fd::AsFd;

use wg_engine::Event;

use super::{Datapath, Sender};
use wg_platform::clock::Alarm;
use wg_platform::poll;

pub fn run_service(datapath: &Datapath, announce: impl Fn(&Event)) -> io::Result<()> {
    let alarm = Alarm::new()?;
    let thread = &datapath.service_thread;
    let mut sender = Sender::new(datapath, 0);
    loop {
        thread.acknowledge();
        alarm.set(sender.with_context(|cx| datapath.device.service(cx)))?;
        while let Some(event) = datapath.device.poll_event() {
            announce(&event);
        }
        // In a flood this thread never runs out of work. A worker on the same core goes
        // first, or its socket overflows and established tunnels lose packets.
        std::thread::yield_now();
        poll::wait_for_any([thread.waker.as_fd(), alarm.as_fd()])?;
    }
}
