//! Reads and writes on a queue of the TUN device. Each call is one system call and one frame.
//!
//! They go through `rustix` for the reason that [`super::poll`] gives.

use std::io::{self, IoSlice};
use std::os::fd::AsFd;

use rustix::io::Errno;

/// Returns the frame's length, or `None` if no frame waits.
#[inline]
pub fn read(queue: impl AsFd, buffer: &mut [u8]) -> io::Result<Option<usize>> {
    match rustix::io::read(queue, buffer) {
        Ok(len) => Ok(Some(len)),
        Err(Errno::AGAIN) => Ok(None),
        Err(errno) => Err(errno.into()),
    }
}

/// A frame that the kernel finds malformed fails as [`io::ErrorKind::InvalidInput`].
#[inline]
pub fn write(queue: impl AsFd, parts: &[IoSlice]) -> io::Result<()> {
    rustix::io::writev(queue, parts)?;
    Ok(())
}
