//! Stopping and inspecting the threads of a daemon.

use crate::{Daemon, Signal, wait_until};

/// Does `work` while the daemon is stopped, so that it finds all of it waiting.
pub fn while_paused(daemon: &Daemon, work: impl FnOnce()) {
    daemon.process.signal(Signal::SIGSTOP);
    wait_until("the daemon to stop", || {
        let states = thread_status(daemon, "State");
        states.iter().all(|state| state.starts_with('T'))
    });
    work();
    daemon.process.signal(Signal::SIGCONT);
}

/// One field of the kernel's status of each of the daemon's threads.
pub fn thread_status(daemon: &Daemon, field: &str) -> Vec<String> {
    let threads = std::fs::read_dir(format!("/proc/{}/task", daemon.process.pid())).unwrap();
    let value = |thread: std::fs::DirEntry| {
        let status = std::fs::read_to_string(thread.path().join("status")).ok()?;
        let mut lines = status.lines();
        let value = lines.find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
        Some(value.trim().to_owned())
    };
    threads.flatten().filter_map(value).collect()
}
