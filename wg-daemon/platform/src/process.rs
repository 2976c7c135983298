//! Forking into the background, and what a process inherits.

use std::fs::File;
use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::{FromRawFd, OwnedFd, RawFd};

use nix::sys::signal::SigSet;
use nix::sys::stat::{Mode, umask};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{self, ForkResult};
use rustix::process::{Resource, getrlimit, setrlimit};

/// The child's line to the parent, which waits to hear how start-up went.
pub struct Parent {
    line: PipeWriter,
    /// Opened early, since the sandbox forbids it.
    null: File,
}

/// Forks, and returns only in the child. The parent exits with success once the
/// child calls [`Parent::release`], or with the child's status if that ends first.
///
/// Must be called before any thread is started.
pub fn fork_and_wait() -> io::Result<Parent> {
    let (mut reader, writer) = io::pipe()?;
    let parent = Parent::new(writer.into())?;
    // SAFETY: the process has one thread, so the child inherits no held lock.
    let ForkResult::Parent { child } = (unsafe { unistd::fork() })? else {
        return Ok(parent);
    };
    drop(parent);
    if reader.read_exact(&mut [0]).is_ok() {
        std::process::exit(0);
    }
    match waitpid(child, None)? {
        WaitStatus::Exited(_, status @ 1..) => std::process::exit(status),
        status => Err(io::Error::other(format!("it ended early: {status:?}"))),
    }
}

impl Parent {
    pub fn new(line: OwnedFd) -> io::Result<Self> {
        Ok(Self {
            line: line.into(),
            null: File::options().read(true).write(true).open("/dev/null")?,
        })
    }

    /// Lets go of the caller's terminal or pipes, then lets the parent exit.
    pub fn release(mut self, keep_stderr: bool) -> io::Result<()> {
        let null = &self.null;
        unistd::chdir("/")?;
        unistd::dup2_stdin(null)?;
        unistd::dup2_stdout(null)?;
        if !keep_stderr {
            unistd::dup2_stderr(null)?;
        }
        self.line.write_all(&[0])
    }
}

/// Takes over a descriptor that the caller of the program has left open for it.
///
/// Must be called before the process opens anything, and once for each number.
pub fn inherit(fd: RawFd) -> io::Result<OwnedFd> {
    if fd <= libc::STDERR_FILENO {
        // The standard streams stay open for their usual users.
        // SAFETY: duplicating takes no pointer, and fails on a closed descriptor.
        let copy = super::check(unsafe { libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, 3) })?;
        // SAFETY: the copy is new, so nothing else owns it.
        return Ok(unsafe { OwnedFd::from_raw_fd(copy) });
    }
    // SAFETY: setting a flag takes no pointer, and fails on a closed descriptor.
    super::check(unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) })?;
    // SAFETY: it is open, and as nothing has been opened yet, nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}

/// Leaves the caller's terminal and its signals behind.
pub fn new_session() -> io::Result<()> {
    Ok(unistd::setsid().map(drop)?)
}

/// Whoever started us may have left signals blocked, and then no handler would run.
pub fn unblock_signals() -> io::Result<()> {
    Ok(SigSet::all().thread_unblock()?)
}

/// The umask belongs to the whole process, so no other thread may be creating files.
pub fn with_umask<T>(mask: libc::mode_t, work: impl FnOnce() -> T) -> T {
    let old = umask(Mode::from_bits_truncate(mask));
    let outcome = work();
    umask(old);
    outcome
}

/// How many descriptors the process may have open.
pub fn descriptor_limit() -> usize {
    let limit = getrlimit(Resource::Nofile).current;
    limit.map_or(usize::MAX, |limit| limit.try_into().unwrap_or(usize::MAX))
}

/// Takes all the descriptors that the process is entitled to, and returns how many that is.
pub fn raise_descriptor_limit() -> usize {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    // After a refusal the old limit holds.
    let _ = setrlimit(Resource::Nofile, limit);
    descriptor_limit()
}

/// Keeps the user's other processes from reading this one's memory, and makes no core dump.
pub fn forbid_tracing() -> io::Result<()> {
    Ok(nix::sys::prctl::set_dumpable(false)?)
}

/// Gives freed heap back to the kernel, which glibc does not do by itself for
/// the many small pieces of a large request.
pub fn trim_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the call has no precondition.
    unsafe {
        libc::malloc_trim(0);
    }
}
