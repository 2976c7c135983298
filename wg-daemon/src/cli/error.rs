//! Why a command failed: the error of whichever part it called, and the exit status for it.

use std::io;
use std::net::IpAddr;
use std::process::ExitCode;

use crate::{config, daemon, manager, platform, uapi};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "cannot probe {0}: its daemon or link is in another network namespace, or the daemon is \
         of an earlier release"
    )]
    ProbeElsewhere(String),
    #[error("cannot probe {0}: no peer has it in its AllowedIPs")]
    ProbeAddress(IpAddr),
    #[error("wg-daemon serves no interface")]
    NoInterface,
    #[error("not healthy: {0}")]
    Unhealthy(String),
    #[error("the daemon of {0} is of an earlier release, which keeps no events; restart it")]
    NoEvents(String),
    #[error(transparent)]
    Config(#[from] config::Error),
    #[error(transparent)]
    Control(#[from] uapi::Error),
    #[error(transparent)]
    Daemon(#[from] daemon::Error),
    #[error(transparent)]
    Manager(#[from] manager::Error),
    #[error(transparent)]
    Setup(#[from] super::setup::Error),
    #[error(transparent)]
    Platform(#[from] platform::Error),
}

impl Error {
    /// A reader that has seen enough, as `head` has, is no failure.
    pub fn of_output(written: io::Result<()>) -> Result<(), Self> {
        match written {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            written => Ok(written.map_err(platform::Error::doing("write the output"))?),
        }
    }

    pub fn exit_code(&self) -> ExitCode {
        match self {
            Self::Manager(error) => error.exit_code(),
            _ => ExitCode::FAILURE,
        }
    }
}
