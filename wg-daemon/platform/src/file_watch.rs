//! Tells when a file may have been removed or renamed.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::readiness;

const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// It polls where the user has run out of inotify instances.
pub struct FileWatch(Option<AsyncFd<OwnedFd>>);

impl FileWatch {
    pub fn new(path: &Path) -> Self {
        let watch = || {
            let inotify = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK).ok()?;
            let events = AddWatchFlags::IN_ATTRIB | AddWatchFlags::IN_MOVE_SELF;
            inotify.add_watch(path, events).ok()?;
            readiness::for_reading(inotify.into()).ok()
        };
        Self(watch())
    }

    /// Returns when it is worth looking at the file again.
    pub async fn changed(&self) {
        if let Some(inotify) = &self.0 {
            // Events about a file, unlike a directory, carry no name and so are small.
            let read = |fd: &OwnedFd| Ok(nix::unistd::read(fd, &mut [0; 512])?);
            if inotify.async_io(Interest::READABLE, read).await.is_ok() {
                return;
            }
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
