//! Where lines go: standard error, the journal, a file or syslog.
//!
//! A log that cannot be written is no reason to drop the tunnel, so errors are ignored.

use std::fmt::Display;
use std::io::{self, Write};
use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use log::Level;

use super::file::LogFile;

const SYSLOG_SOCKET: &str = "/dev/log";

#[derive(Default)]
pub enum Sink {
    #[default]
    Stderr,
    File(LogFile),
    /// Standard error until it is switched on.
    Syslog {
        socket: UnixDatagram,
        interface: String,
        is_on: AtomicBool,
    },
}

impl Sink {
    /// The socket never blocks. It is not connected, so a restarted syslog is found again.
    pub fn with_syslog(interface: &str) -> io::Result<Self> {
        let socket = UnixDatagram::unbound()?;
        socket.set_nonblocking(true)?;
        Ok(Self::Syslog {
            socket,
            interface: interface.into(),
            is_on: AtomicBool::new(false),
        })
    }

    pub fn switch_to_syslog(&self) {
        if let Self::Syslog { is_on, .. } = self {
            is_on.store(true, Relaxed);
        }
    }

    /// Follows links even where syslog is not running and their target is missing.
    pub fn syslog_directory(&self) -> Option<PathBuf> {
        const MAX_LINKS: usize = 8;
        let Self::Syslog { .. } = self else {
            return None;
        };
        let follow = |path: &PathBuf| Some(path.parent()?.join(path.read_link().ok()?));
        let paths = std::iter::successors(Some(SYSLOG_SOCKET.into()), follow);
        Some(paths.take(MAX_LINKS).last()?.parent()?.into())
    }

    /// A line without a level says why the program ends, and always goes to standard
    /// error as well.
    pub fn write(&self, level: Option<Level>, message: &dyn Display) {
        let is_last = level.is_none();
        let level = level.unwrap_or(Level::Error);
        let label = level.as_str().to_ascii_lowercase();
        if is_last {
            write_stderr(level, "wg-daemon", message);
        }
        match self {
            Self::File(file) => {
                // The formatter takes no time before 1970.
                let now = SystemTime::now().max(SystemTime::UNIX_EPOCH);
                let now = humantime::format_rfc3339_seconds(now);
                let _ = file.append(&format!("{now} {label}: {message}\n"));
            }
            Self::Syslog {
                socket,
                interface,
                is_on,
            } if is_on.load(Relaxed) => {
                let (priority, pid) = (libc::LOG_DAEMON | severity(level), std::process::id());
                let line = format!("<{priority}>wg-daemon[{pid}]: {interface}: {message}");
                let _ = socket.send_to(line.as_bytes(), SYSLOG_SOCKET);
            }
            _ if is_last => {}
            _ => write_stderr(level, &label, message),
        }
    }
}

fn write_stderr(level: Level, label: &str, message: &dyn Display) {
    static IS_JOURNAL: OnceLock<bool> = OnceLock::new();
    let line = match IS_JOURNAL.get_or_init(stderr_is_journal) {
        true => format!("<{}>{message}\n", severity(level)),
        false => format!("{label}: {message}\n"),
    };
    let _ = io::stderr().write_all(line.as_bytes());
}

/// The variable alone may have been inherited by a process that writes elsewhere.
fn stderr_is_journal() -> bool {
    let stream = nix::sys::stat::fstat(io::stderr());
    let stream = stream.map(|stream| format!("{}:{}", stream.st_dev, stream.st_ino));
    stream.is_ok_and(|stream| std::env::var("JOURNAL_STREAM") == Ok(stream))
}

/// Whether somebody reads standard error to its end, as a caller that captures it does.
pub fn stderr_is_captured() -> bool {
    let kind = nix::sys::stat::fstat(io::stderr()).map(|stream| stream.st_mode & libc::S_IFMT);
    matches!(kind, Ok(libc::S_IFIFO | libc::S_IFSOCK)) && !stderr_is_journal()
}

fn severity(level: Level) -> i32 {
    match level {
        Level::Error => libc::LOG_ERR,
        Level::Warn => libc::LOG_WARNING,
        Level::Info => libc::LOG_INFO,
        Level::Debug | Level::Trace => libc::LOG_DEBUG,
    }
}
