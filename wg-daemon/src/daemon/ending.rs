//! How any thread tells the main thread that the daemon is to end.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use parking_lot::Mutex;

use crate::platform::poll::Waker;
use crate::platform::tun;

/// Readable once a thread has asked. The first outcome counts.
pub struct Ending {
    outcome: Mutex<Option<io::Result<()>>>,
    waker: Waker,
}

impl Ending {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            outcome: Mutex::default(),
            waker: Waker::new()?,
        })
    }

    /// Deleting the link is the usual way to stop the daemon, so that is no failure.
    pub fn request(&self, outcome: io::Result<()>) {
        let outcome = outcome.or_else(|error| match tun::is_deleted(&error) {
            true => Ok(()),
            false => Err(error),
        });
        self.outcome.lock().get_or_insert(outcome);
        self.waker.wake();
    }

    pub fn take(&self) -> Option<io::Result<()>> {
        self.outcome.lock().take()
    }

    /// Starts a thread whose end is the daemon's.
    pub fn spawn(
        &'static self,
        name: String,
        work: impl FnOnce() -> io::Result<()> + Send + 'static,
    ) -> io::Result<()> {
        let thread = std::thread::Builder::new().name(name);
        thread.spawn(move || self.request(work())).map(drop)
    }
}

impl AsFd for Ending {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.waker.as_fd()
    }
}
