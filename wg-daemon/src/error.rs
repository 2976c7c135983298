//! Why a command failed, or the daemon could not go on: each names the cause and the cure.

use std::io;
use std::path::PathBuf;
use std::process::{ExitCode, ExitStatus};

use nix::sys::signal::Signal;

use crate::platform::permission_cure;
use crate::uapi;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Daemon(#[from] crate::daemon::Error),
    #[error(transparent)]
    Control(uapi::Error),
    #[error("cannot {0}: {1}")]
    System(&'static str, io::Error),
    #[error("cannot {0}: {1}{cure}", cure = permission_cure(.1))]
    Step(String, io::Error),
    #[error(transparent)]
    Config(#[from] crate::config::Error),
    #[error("{0} command {1} failed ({2})")]
    Hook(&'static str, u32, ExitStatus),
    #[error("{0} is already up; use reload, or down first")]
    AlreadyUp(String),
    #[error("a link named {0} already exists; take it down with whatever raised it")]
    LinkExists(String),
    #[error("routing table {0} belongs to another tunnel; change FwMark, or leave it out")]
    MarkInUse(u32),
    #[error("{0}; the rest of the file is applied, and the next reload or down tries again")]
    Unfinished(Box<Error>),
    #[error("{0} is not up: no wg-daemon serves it")]
    NotUp(String),
    #[error("{0} is served by another implementation; use wg and wg-quick for it")]
    OtherDaemon(String),
    #[error("the link {0} was renamed, or is in another network namespace; run this there")]
    OtherNamespace(String),
    #[error("cannot use {0}: {1}; run the release that wrote it, or remove it")]
    Record(PathBuf, String),
    #[error("{0}; the interface stays up, so mend that, or set SaveConfig = false")]
    Unsaved(Box<Error>),
    #[error("the daemon ended ({0})")]
    DaemonEnded(ExitStatus),
    #[error("interrupted by {0}")]
    Interrupted(Signal),
    #[error("{0} carries nothing, but keeps its link and routes for the next start")]
    LinkKept(String),
}

impl Error {
    /// For `map_err`: `doing` completes "cannot ...".
    pub fn system<E: Into<io::Error>>(doing: &'static str) -> impl Fn(E) -> Self {
        move |error| Self::System(doing, error.into())
    }

    /// As [`Self::system`], for what may well need root.
    pub fn step(doing: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        move |error| Self::Step(doing.into(), error)
    }

    /// A reader that has seen enough, as `head` has, is no failure.
    pub fn of_output(written: io::Result<()>) -> Result<(), Self> {
        match written {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            written => written.map_err(Self::system("write the output")),
        }
    }

    pub fn exit_code(&self) -> ExitCode {
        /// EX_TEMPFAIL of sysexits.h, on which the unit starts again.
        const TRY_AGAIN: u8 = 75;
        match self {
            Self::LinkKept(_) => TRY_AGAIN.into(),
            _ => ExitCode::FAILURE,
        }
    }
}

impl From<uapi::Error> for Error {
    fn from(error: uapi::Error) -> Self {
        match error {
            uapi::Error::NotUp(name) => Self::NotUp(name),
            uapi::Error::OtherDaemon(name) => Self::OtherDaemon(name),
            error => Self::Control(error),
        }
    }
}
