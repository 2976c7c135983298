//! The manager's child: the daemon proper.

use std::ffi::OsString;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::process::{Child, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::error::Error;
use crate::platform::process;

const EXIT_PATIENCE: Duration = Duration::from_secs(2);

/// Dropping it stops the daemon.
pub struct Server(Child);

impl Server {
    /// Returns once the control socket listens. A new program, rather than a fork,
    /// inherits nothing of the file that we have read.
    pub fn start(name: &str, queues: &[BorrowedFd], flags: &[OsString]) -> Result<Self, Error> {
        let failed = || Error::system("start the daemon");
        let (mut reader, writer) = io::pipe().map_err(failed())?;
        let numbers: Vec<_> = queues.iter().map(|fd| fd.as_raw_fd().to_string()).collect();
        let mut command = process::command(&std::env::current_exe().map_err(failed())?);
        command
            .args(flags)
            .env_remove("WG_UAPI_FD")
            .stdin(Stdio::null());
        command.arg(format!("--tun-fd={}", numbers.join(",")));
        command.arg(format!("--ready-fd={}", writer.as_raw_fd()));
        let passed = [queues, &[writer.as_fd()]].concat();
        let child = process::spawn_dependant(command.args(["--", name]), &passed);
        let mut server = Self(child.map_err(failed())?);
        drop(writer);
        match reader.read_exact(&mut [0]) {
            Ok(()) => Ok(server),
            Err(_) => Err(Error::DaemonEnded(server.0.wait().map_err(failed())?)),
        }
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.0.try_wait().ok().flatten()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if self.exit_status().is_none() {
            let _ = kill(Pid::from_raw(self.0.id().cast_signed()), Signal::SIGTERM);
        }
        let deadline = Instant::now() + EXIT_PATIENCE;
        while self.exit_status().is_none() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
        }
        // Neither does anything to a child that has ended.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
