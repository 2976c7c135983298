//! How the data path's threads sleep, and wake each other.
//!
//! A worker that wakes for a lone packet finds the caches cold, and pays for every page that
//! it touches. So its calls go through `rustix`, not the C library's wrappers, which lie on
//! many pages. Nothing here allocates.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use arrayvec::ArrayVec;
use nix::poll::{PollFd, PollFlags, PollTimeout};
use nix::sys::eventfd::{EfdFlags, EventFd};
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::io::Errno;
use rustix::time::Timespec;

/// A descriptor that one thread makes readable to wake another.
pub struct Waker(EventFd);

impl Waker {
    pub fn new() -> io::Result<Self> {
        let flags = EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK;
        Ok(Self(EventFd::from_flags(flags)?))
    }

    pub fn wake(&self) {
        // This fails only when the count is full, and then the descriptor is readable.
        let _ = self.0.write(1);
    }

    pub fn reset(&self) {
        // This fails only when there is nothing to reset.
        let _ = self.0.read();
    }
}

impl AsFd for Waker {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// A set of descriptors to wait for, each under a key of the caller's.
pub struct Poller(OwnedFd);

impl Poller {
    pub fn new() -> io::Result<Self> {
        Ok(Self(epoll::create(CreateFlags::CLOEXEC)?))
    }

    pub fn add(&self, key: u64, fd: BorrowedFd) -> io::Result<()> {
        let key = EventData::new_u64(key);
        Ok(epoll::add(&self.0, fd, key, EventFlags::IN)?)
    }

    pub fn remove(&self, fd: BorrowedFd) -> io::Result<()> {
        Ok(epoll::delete(&self.0, fd)?)
    }

    /// The keys of up to `N` readable descriptors. With `sleep` it waits for the first, or
    /// for a signal.
    #[inline]
    pub fn ready<const N: usize>(&self, sleep: bool) -> io::Result<ArrayVec<u64, N>> {
        let timeout = (!sleep).then(Timespec::default);
        let mut room = [MaybeUninit::uninit(); N];
        let events: &[_] = match epoll::wait(&self.0, &mut room, timeout.as_ref()) {
            Err(Errno::INTR) => &[],
            result => result?.0,
        };
        Ok(events.iter().map(|event| event.data.u64()).collect())
    }
}

/// The positions of those among the first `N` of `fds` that are readable now.
pub fn readable<const N: usize>(fds: &[impl AsFd]) -> io::Result<ArrayVec<usize, N>> {
    let watch = |fd| PollFd::new(AsFd::as_fd(fd), PollFlags::POLLIN);
    let mut fds: ArrayVec<_, N> = fds.iter().take(N).map(watch).collect();
    wait(&mut fds, PollTimeout::ZERO)?;
    let is_ready = |&at: &usize| fds[at].any() == Some(true);
    Ok((0..fds.len()).filter(is_ready).collect())
}

/// Sleeps until one of `fds` is readable, or a signal comes.
pub fn wait_for_any<const N: usize>(fds: [BorrowedFd; N]) -> io::Result<()> {
    let mut fds = fds.map(|fd| PollFd::new(fd, PollFlags::POLLIN));
    wait(&mut fds, PollTimeout::NONE)
}

fn wait(fds: &mut [PollFd], timeout: PollTimeout) -> io::Result<()> {
    match nix::poll::poll(fds, timeout) {
        Ok(_) | Err(nix::errno::Errno::EINTR) => Ok(()),
        Err(errno) => Err(errno.into()),
    }
}
