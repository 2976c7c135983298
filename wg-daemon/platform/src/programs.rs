//! Other programs: the user's hooks, the host's firewall and DNS tools, and the packet process.
//!
//! None of them is given `NOTIFY_SOCKET`, so none can speak to systemd in our name.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::{env, ffi::OsStr};

use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::{self, Signal};
use nix::unistd::{self, Pid};
use rustix::process::{self, PidfdFlags};
use tokio::process::{Child, Command};

use super::readiness;

/// Searched after PATH, which under sudo or cron may lack them.
const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// How many characters of a tool's complaint an error quotes.
const MAX_QUOTED: usize = 2000;

fn search_path() -> OsString {
    let mut path = env::var_os("PATH").unwrap_or_default();
    path.push(if path.is_empty() { "" } else { ":" });
    path.push(SYSTEM_PATH);
    path
}

pub fn find(program: &str) -> Option<PathBuf> {
    let path = search_path();
    let mut candidates = env::split_paths(&path).map(|directory| directory.join(program));
    candidates.find(|candidate| candidate.is_file())
}

/// A command with the environment that wg-quick gives its tools and hooks.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_remove("NOTIFY_SOCKET");
    command.env("PATH", search_path()).env("LC_ALL", "C");
    command
}

/// Runs a tool on `input` and returns its output. A failure quotes what it said.
pub async fn run(program: &str, arguments: &[&str], input: &str) -> io::Result<String> {
    let missing = || io::Error::other(format!("{program} is not installed"));
    let path = find(program).ok_or_else(missing)?;
    // These are files, because resolvconf may leave a process behind that keeps a pipe open.
    let file = || memfd_create(program, MFdFlags::MFD_CLOEXEC).map(File::from);
    let (mut stdin, mut stdout, mut stderr) = (file()?, file()?, file()?);
    stdin.write_all(input.as_bytes())?;
    stdin.rewind()?;
    let mut command = command(&path);
    command.args(arguments).stdin(stdin).kill_on_drop(true);
    command.stdout(stdout.try_clone()?);
    let status = command.stderr(stderr.try_clone()?).status().await?;
    if status.success() {
        return contents(&mut stdout);
    }
    let said = quote(&contents(&mut stderr)?);
    let message = format!("{program} failed ({status}): {said}");
    Err(io::Error::other(message))
}

fn contents(file: &mut File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

/// Puts all the lines on one, which is what a log can hold.
fn quote(said: &str) -> String {
    let lines = said.lines().map(str::trim).filter(|line| !line.is_empty());
    let joined = lines.collect::<Vec<_>>().join(" | ");
    let mut quoted: String = joined.chars().take(MAX_QUOTED).collect();
    if quoted.is_empty() {
        quoted += "it gave no reason";
    } else if quoted.len() < joined.len() {
        quoted += "...";
    }
    quoted.replace(char::is_control, " ")
}

/// Starts a child in a session of its own, with `passed` left open for it.
pub fn spawn_detached(command: &mut Command, passed: &[BorrowedFd]) -> io::Result<Child> {
    let passed: Vec<_> = passed.iter().map(AsRawFd::as_raw_fd).collect();
    let prepare = move || {
        unistd::setsid()?;
        for &fd in &passed {
            // SAFETY: clearing a flag takes no pointer.
            super::check(unsafe { libc::fcntl(fd, libc::F_SETFD, 0) })?;
        }
        Ok(())
    };
    // SAFETY: `prepare` only makes system calls; it neither allocates nor takes a lock.
    unsafe { command.pre_exec(prepare) }.spawn()
}

/// Sends SIGKILL to one process.
pub fn kill(pid: u32) -> io::Result<()> {
    // Zero and the negative numbers stand for groups of processes.
    let pid = i32::try_from(pid).ok().filter(|pid| *pid > 0);
    let pid = Pid::from_raw(pid.ok_or(io::ErrorKind::InvalidInput)?);
    Ok(signal::kill(pid, Signal::SIGKILL)?)
}

/// Returns once a process has closed its last file, or at once if it cannot be watched.
pub async fn wait_for_exit(pid: u32) {
    let pid = i32::try_from(pid).ok().and_then(process::Pid::from_raw);
    let handle = pid.and_then(|pid| process::pidfd_open(pid, PidfdFlags::empty()).ok());
    if let Some(Ok(handle)) = handle.map(readiness::for_reading) {
        let _ = handle.readable().await;
    }
}

/// The parent of a process, if we may see it.
pub fn parent_of(pid: u32) -> Option<u32> {
    let status = fs::read_to_string(Path::new("/proc").join(format!("{pid}/status"))).ok()?;
    let parent = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
    parent.trim().parse().ok()
}

#[test]
fn a_complaint_is_quoted_whole_on_one_line_up_to_a_bound() {
    assert_eq!(quote("no table\n\n  load \x1bit\n"), "no table | load  it");
    assert_eq!(quote(" \n"), "it gave no reason");
    let long = quote(&"é\n".repeat(MAX_QUOTED));
    assert!(long.ends_with("...") && long.chars().count() == MAX_QUOTED + 3);
}
