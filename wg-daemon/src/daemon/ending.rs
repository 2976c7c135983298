//! How any thread tells the main thread that the daemon is to end.

use std::io;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::platform::tun;

/// The first outcome counts.
#[derive(Default)]
pub struct Ending {
    outcome: Mutex<Option<io::Result<()>>>,
    requested: Notify,
}

impl Ending {
    /// Deleting the link is the usual way to stop the daemon, so that is no failure.
    pub fn request(&self, outcome: io::Result<()>) {
        let outcome = outcome.or_else(|error| match tun::is_deleted(&error) {
            true => Ok(()),
            false => Err(error),
        });
        self.outcome.lock().get_or_insert(outcome);
        self.requested.notify_one();
    }

    pub async fn wait(&self) -> io::Result<()> {
        self.requested.notified().await;
        self.outcome.lock().take().unwrap_or(Ok(()))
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
