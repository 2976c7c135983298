//! Why `up`, `down` or `reload` failed. Each message names the cause and, where there is one,
//! the cure.

use std::io;
use std::path::PathBuf;
use std::process::{ExitCode, ExitStatus};

use crate::platform::signals::Signal;
use crate::{config, daemon, platform, uapi};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Config(#[from] config::Error),
    #[error(transparent)]
    Control(#[from] uapi::Error),
    #[error(transparent)]
    Daemon(#[from] daemon::Error),
    #[error(transparent)]
    Platform(#[from] platform::Error),
    #[error("{0} command {1} failed ({2})")]
    Hook(&'static str, u32, ExitStatus),
    #[error("{0} is already up; use reload, or down first")]
    AlreadyUp(String),
    #[error(
        "{0} is already up in the network namespace {1}; all namespaces share the names of \
         control sockets, so rename this file, or give each namespace its own {directory}",
        directory = uapi::directory().display()
    )]
    UpElsewhere(String, String),
    #[error("a link named {0} already exists; take it down with whatever raised it")]
    LinkExists(String),
    #[error("routing table {0} belongs to another tunnel; change FwMark, or leave it out")]
    MarkInUse(u32),
    #[error("{0}; the rest of the file is applied, and the next reload or down tries again")]
    Unfinished(Box<Error>),
    #[error("the link {0} was renamed, or is in another network namespace; run this there")]
    OtherNamespace(String),
    #[error("cannot use {0}: {1}; run the release that wrote it, or remove it")]
    Record(PathBuf, String),
    #[error("{0}; the interface stays up, so mend that, or set SaveConfig = false")]
    Unsaved(Box<Error>),
    #[error("cannot save {0}: its daemon has ended")]
    NothingToSave(String),
    #[error("the daemon ended ({0})")]
    DaemonEnded(ExitStatus),
    #[error("interrupted by {0}")]
    Interrupted(Signal),
    #[error("{0} carries nothing, but keeps its link and routes for the next start")]
    LinkKept(String),
}

impl Error {
    /// For `map_err`: `what` completes "cannot ...".
    pub(super) fn doing(what: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        move |error| platform::Error::new(what.into(), error).into()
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

/// Logs a failure that must neither hide an earlier one nor stop the work.
pub fn warn_of(outcome: Result<(), impl std::fmt::Display>) {
    if let Err(error) = outcome {
        log::warn!("{error}");
    }
}
