//! The manager's child, which serves the interface.
//!
//! The two share a socket. The child stops when the manager's end of it closes, so it never
//! outlives the manager. A signal does not stop the child: it passes that on through the socket,
//! so that SaveConfig and the down hooks still find it when both processes are signalled at once.

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};

use super::error::{Error, warn_of};
use crate::platform::programs;
use crate::uapi::{self, Client};

/// How long it may take to notice that its link or its manager is gone.
pub const EXIT_PATIENCE: Duration = Duration::from_secs(3);

pub struct PacketProcess {
    child: Child,
    line: UnixStream,
}

pub enum Event {
    Signalled,
    Ended(io::Result<ExitStatus>),
}

impl PacketProcess {
    /// Returns once the control socket listens. It is a new program rather than a fork, so it
    /// inherits nothing of the file that we have read.
    pub async fn start(
        name: &str,
        queues: &[BorrowedFd<'_>],
        flags: &[OsString],
    ) -> Result<Self, Error> {
        let failed = || Error::doing("start the daemon");
        let (mut process, mut ready) = Self::spawn(name, queues, flags).map_err(failed())?;
        match ready.read_u8().await {
            Ok(_) => Ok(process),
            Err(_) => {
                let status = process.child.wait().await.map_err(failed())?;
                Err(Error::DaemonEnded(status))
            }
        }
    }

    fn spawn(
        name: &str,
        queues: &[BorrowedFd],
        flags: &[OsString],
    ) -> io::Result<(Self, pipe::Receiver)> {
        let (ready, their_ready) = io::pipe()?;
        let ready = pipe::Receiver::from_owned_fd(ready.into())?;
        let (line, their_line) = UnixStream::pair()?;
        let numbers: Vec<_> = queues.iter().map(|fd| fd.as_raw_fd().to_string()).collect();
        let mut command = Command::new(std::env::current_exe()?);
        command.args(flags).stdin(Stdio::null());
        command.env_remove("NOTIFY_SOCKET").env_remove("WG_UAPI_FD");
        command.arg(format!("--tun-fd={}", numbers.join(",")));
        command.arg(format!("--ready-fd={}", their_ready.as_raw_fd()));
        command.arg(format!("--manager-fd={}", their_line.as_raw_fd()));
        let passed = [queues, &[their_ready.as_fd(), their_line.as_fd()]].concat();
        let child = programs::spawn_detached(command.args(["--", name]), &passed)?;
        Ok((Self { child, line }, ready))
    }

    pub fn pid(&self) -> Option<u32> {
        self.child.id()
    }

    /// Cancelling it loses no event.
    pub async fn next_event(&mut self) -> Event {
        match self.line.read(&mut [0]).await {
            Ok(1..) => Event::Signalled,
            _ => Event::Ended(self.child.wait().await),
        }
    }

    pub async fn stop(mut self) {
        // The byte tells the child that this is no crash. It fails only if the child has ended.
        let _ = self.line.write_u8(0).await;
        drop(self.line);
        let ended = tokio::time::timeout(EXIT_PATIENCE, self.child.wait()).await;
        if ended.is_err() {
            // This fails only if it has ended after all.
            let _ = self.child.kill().await;
        }
    }
}

/// Kills a packet process that is stuck, whoever started it. Returns whether it has ended.
pub async fn kill(name: &str, client: &mut Client) -> bool {
    log::warn!("killing the daemon of {name}, which is stuck");
    if let Some(pid) = client.pid() {
        warn_of(programs::kill(pid));
    }
    let has_ended = client.ends_within(EXIT_PATIENCE).await;
    // Its listener may close after our connection, and would look alive until then.
    warn_of(uapi::ensure_unclaimed(name));
    has_ended
}
