//! The system-call layer: the only part of the daemon that may use `unsafe`.

#![allow(unsafe_code)]

pub mod clock;
pub mod datagram;
pub mod dns;
pub mod files;
pub mod firewall;
pub mod frames;
pub mod lock;
pub mod namespace;
pub mod netlink;
pub mod poll;
pub mod process;
pub mod programs;
pub mod resolvconf;
pub mod sandbox;
pub mod signals;
pub mod sysctl;
pub mod systemd;
pub mod tun;
pub mod udp;

use std::io;

/// The kernel's random source.
pub struct OsEntropy;

impl wg_glue::Entropy for OsEntropy {
    fn fill(&mut self, bytes: &mut [u8]) {
        // Going on with predictable keys would be worse than stopping.
        getrandom::fill(bytes).expect("the kernel's random source failed");
    }
}

/// Reads the usual result of a system call.
fn check(result: libc::c_int) -> io::Result<libc::c_int> {
    Ok(nix::errno::Errno::result(result)?)
}
