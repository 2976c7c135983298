//! A child, and all that it starts. Whatever it leaves behind becomes our child, so that we can
//! end it.

use std::cell::Cell;
use std::fs;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

use nix::sys::prctl;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::Pid;
use tokio::signal::unix::{SignalKind, signal};

use super::{namespace, programs};

/// Finds a child that has ended, and leaves it to be waited for.
const PEEK: WaitPidFlag = WaitPidFlag::WEXITED
    .union(WaitPidFlag::WNOHANG)
    .union(WaitPidFlag::WNOWAIT);

pub struct Descendants {
    first: u32,
    /// The first has been waited for, so its id may be another's by now.
    has_ended: Cell<bool>,
}

impl Descendants {
    /// Starts the first, with `passed` left open for it. It is killed if this thread ends.
    pub fn spawn(command: &mut Command, passed: BorrowedFd) -> io::Result<Self> {
        prctl::set_child_subreaper(true)?;
        let passed = passed.as_raw_fd();
        let prepare = move || {
            prctl::set_pdeathsig(Signal::SIGKILL)?;
            // SAFETY: clearing a flag takes no pointer.
            super::check(unsafe { libc::fcntl(passed, libc::F_SETFD, 0) }).map(drop)
        };
        // SAFETY: `prepare` only makes system calls; it neither allocates nor takes a lock.
        let first = unsafe { command.pre_exec(prepare) }.spawn()?.id();
        let has_ended = Cell::new(false);
        Ok(Self { first, has_ended })
    }

    pub fn first(&self) -> u32 {
        self.first
    }

    pub fn signal_first(&self, signal: Signal) {
        if !self.has_ended.get() {
            // It is our child until we have waited for it, so this cannot fail.
            let _ = kill(Pid::from_raw(self.first.cast_signed()), signal);
        }
    }

    /// Meanwhile it buries all that end, except the child `spared`, which another waits for.
    pub async fn wait_for_first(&self, spared: Option<u32>) -> io::Result<ExitStatus> {
        let mut deaths = signal(SignalKind::child())?;
        loop {
            let ended = waitid(Id::All, PEEK).ok().and_then(|it| it.pid());
            let ended = ended.map(|pid| pid.as_raw().cast_unsigned());
            if let Some(status) = wait(self.first, libc::WNOHANG)? {
                self.has_ended.set(true);
                return Ok(status);
            }
            match ended.filter(|pid| Some(*pid) != spared) {
                Some(orphan) => _ = wait(orphan, 0),
                None => _ = deaths.recv().await,
            }
        }
    }

    /// Kills every child that is in another network namespace, and then theirs, and waits until
    /// they are gone. Any other is not the first's: a shell leaves us those of `>(tee log)`.
    pub fn end_all(&self) {
        self.has_ended.set(true);
        // This fails when there is no child, which spares the usual case a look through /proc.
        while waitid(Id::All, PEEK) != Err(nix::errno::Errno::ECHILD) {
            let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
            let ids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
            let children = ids.filter(|id| programs::parent_of(*id) == Some(std::process::id()));
            let is_inside = |id: &u32| {
                namespace::of_process(*id).is_some_and(|it| Some(it) != namespace::own())
            };
            let killed: Vec<_> = children
                .filter(is_inside)
                .filter(|id| programs::kill(*id).is_ok())
                .collect();
            if killed.is_empty() {
                return;
            }
            killed.into_iter().for_each(|id| _ = wait(id, 0));
        }
    }
}

/// nix cannot describe an end by a real-time signal.
fn wait(child: u32, flags: libc::c_int) -> io::Result<Option<ExitStatus>> {
    let mut status = 0;
    // SAFETY: the call writes one `int`, which `status` is.
    let ended = super::check(unsafe { libc::waitpid(child.cast_signed(), &mut status, flags) })?;
    Ok((ended != 0).then(|| ExitStatus::from_raw(status)))
}
