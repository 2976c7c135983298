//! Every system call that the standard library and tokio do not make for us.
//!
//! This is the only part of the daemon that uses libc, nix, rustix or `unsafe`. What it
//! offers is safe, and knows nothing of the parts above it.
//!
//! The crate serves wg-daemon alone, and may change at any time. It is compiled for size. What a
//! worker calls for each batch is marked `#[inline]`, and so is compiled for speed with its caller.

#![allow(unsafe_code, missing_docs)]
#![doc(hidden)]

pub mod clock;
pub mod datagram;
pub mod descendants;
pub mod dns;
mod error;
pub mod file_watch;
pub mod files;
pub mod firewall;
pub mod frames;
pub mod isolation;
pub mod link;
pub mod lock;
pub mod log;
pub mod namespace;
pub mod netlink;
pub mod pages;
pub mod ping;
pub mod poll;
pub mod process;
pub mod programs;
mod readiness;
pub mod resolvconf;
pub mod sandbox;
pub mod signals;
pub mod socket;
pub mod sysctl;
pub mod systemd;
pub mod terminal;
pub mod tun;
pub mod udp;

use std::io;

pub use error::{Error, permission_cure};

/// The error numbers that the control protocol and the diagnosis speak of.
pub mod errno {
    pub use libc::{
        E2BIG, EACCES, EAFNOSUPPORT, EAGAIN, EINVAL, EIO, EMFILE, ENFILE, ENOBUFS, ENODEV, EPERM,
        EPROTO, ETIMEDOUT,
    };
}

/// A runtime on the calling thread alone. It does not survive a fork.
pub fn runtime() -> io::Result<tokio::runtime::Runtime> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_all().thread_name("blocking").build()
}

/// The kernel's random source.
pub struct OsEntropy;

impl wg_engine::Entropy for OsEntropy {
    fn fill(&mut self, bytes: &mut [u8]) {
        // Going on with predictable keys would be worse than stopping.
        getrandom::fill(bytes).expect("the kernel's random source failed");
    }
}

/// Reads the usual result of a system call.
fn check(result: libc::c_int) -> io::Result<libc::c_int> {
    Ok(nix::errno::Errno::result(result)?)
}
