//! Who may tell the daemon to stop: a signal or, if it has one, its manager.

use std::io;

use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::platform::process;

pub struct StopRequests {
    terminate: Signal,
    interrupt: Signal,
    hangup: Signal,
    manager: Option<UnixStream>,
}

impl StopRequests {
    /// Catches the signals from now on.
    pub fn new(manager: Option<UnixStream>) -> io::Result<Self> {
        let requests = Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            hangup: signal(SignalKind::hangup())?,
            manager,
        };
        process::unblock_signals()?;
        Ok(requests)
    }

    /// Returns why to stop. A signal is only passed on to a manager, which still needs
    /// the daemon while it saves the peers and runs the down hooks.
    pub async fn wait(&mut self) -> &'static str {
        loop {
            let from_manager = async {
                match &mut self.manager {
                    Some(manager) => manager.read_u8().await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                word = from_manager => return match word {
                    Ok(_) => "told to by the manager",
                    Err(_) => "the manager has ended unexpectedly",
                },
                _ = self.terminate.recv() => {}
                _ = self.interrupt.recv() => {}
                _ = self.hangup.recv() => {}
            }
            let Some(manager) = &self.manager else {
                return "told to by a signal";
            };
            // An error shows at the next read.
            if manager.writable().await.is_ok() {
                let _ = manager.try_write(&[0]);
            }
        }
    }
}
