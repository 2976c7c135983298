//! Makes a daemon's system calls fail, from outside it.

use std::{fs, thread};

use netns_tests::{Daemon, Process, Signal, wait_until};
use nix::errno::Errno;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};
use tempfile::TempDir;

/// A system call, and the values of some of its arguments by position.
pub type Call<'a> = (i64, &'a [(u8, u64)]);

/// Whatever process `start` starts finds that `calls` fail, as in a container or
/// on a kernel that lacks something.
pub fn refusing<T: Send>(calls: &[Call], errno: Errno, start: impl FnOnce() -> T + Send) -> T {
    let rules = calls.iter().map(|&(call, arguments)| {
        let conditions = arguments.iter().map(|&(at, value)| {
            SeccompCondition::new(at, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, value).unwrap()
        });
        // No condition makes no rule, and no rule matches every call.
        let rule = SeccompRule::new(conditions.collect());
        (call, rule.into_iter().collect())
    });
    let architecture = std::env::consts::ARCH.try_into().unwrap();
    let refuse = SeccompAction::Errno(errno as u32);
    let filter = SeccompFilter::new(rules.collect(), SeccompAction::Allow, refuse, architecture);
    let filter = BpfProgram::try_from(filter.unwrap()).unwrap();
    // A filter stays with the thread that takes it, and with that thread's children.
    let filtered = || {
        seccompiler::apply_filter(&filter).unwrap();
        start()
    };
    thread::scope(|scope| scope.spawn(filtered).join().unwrap())
}

/// strace, attached to every thread of a running daemon.
///
/// Each thread's calls go to a file of their own. In a shared one, strace splits a call
/// over two lines whenever another thread, or a message of its own, comes in between.
pub struct Tracer(Process, TempDir);

impl Tracer {
    pub fn attach(daemon: &Daemon, options: &str) -> Self {
        // An answer shows that start-up is over.
        daemon.stats();
        let traces = tempfile::tempdir().unwrap();
        let (directory, pid) = (traces.path().display(), daemon.process.pid());
        let line = format!("strace -ff -o {directory}/thread -p {pid} {options}");
        let mut process = daemon.namespace.spawn(&line);
        wait_until("strace to attach", || {
            assert_eq!(process.exited(), None, "strace ended");
            process.log().contains("attached")
        });
        Self(process, traces)
    }

    /// Makes each thread's next `times` uses of `call` fail.
    pub fn fail(daemon: &Daemon, call: &str, errno: Errno, times: u32) -> Self {
        let options = format!("-e trace={call} -e inject={call}:error={errno:?}:when=1..{times}");
        Self::attach(daemon, &options)
    }

    /// Lets go of the daemon, and gives the trace: one call to a line, thread by thread.
    pub fn detach(mut self) -> String {
        self.0.signal(Signal::SIGINT);
        self.0.wait();
        let files = fs::read_dir(&self.1).unwrap();
        let read = |file: fs::DirEntry| fs::read_to_string(file.path()).unwrap() + "\n";
        files.flatten().map(read).collect()
    }
}
