//! Why `run` or `proxy` failed. Each message names the cause and, where there is one, the cure.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use crate::{config, daemon, manager, platform};

const USE_PROXY: &str = "or use `wg-daemon proxy`, which needs nothing but a UDP socket";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Config(#[from] config::Error),
    #[error(transparent)]
    Daemon(#[from] daemon::Error),
    #[error(transparent)]
    Manager(#[from] manager::Error),
    #[error(transparent)]
    Platform(#[from] platform::Error),
    #[error("{0} has no {1}, and no hook can add one here; put it in the [Interface] section")]
    Lacks(PathBuf, &'static str),
    /// With a line for each problem.
    #[error("no handshake within {} s", .0.as_secs_f64())]
    NoHandshake(Duration, Vec<String>),
    #[error(
        "cannot use a user namespace: {0}; {cure}, {USE_PROXY}",
        cure = platform::isolation::cure()
    )]
    Namespace(io::Error),
    #[error(
        "cannot use /dev/net/tun: {0}; have root run `modprobe tun` and `chmod 666 /dev/net/tun`, \
         give a container `--device /dev/net/tun`, {USE_PROXY}"
    )]
    Tun(io::Error),
    #[error("cannot run {0:?}: {1}")]
    Command(PathBuf, io::Error),
    /// The other of `run`'s two processes has failed, and has said why.
    #[error("the command was not started")]
    NotStarted,
    #[error(
        "anybody who can reach {0} could use the tunnel; give a password with --password-file or \
         WG_PROXY_PASSWORD, or say --no-password"
    )]
    NeedsPassword(SocketAddr),
    #[error("cannot use the password from {0}: {1}")]
    Password(String, io::Error),
    #[error("cannot listen on {0} in the tunnel: it is not an Address in the file")]
    NotOurAddress(IpAddr),
    /// Root would be no cure for any of these.
    #[error("cannot {0}: {1}")]
    Network(String, io::Error),
}

impl Error {
    /// For `map_err`: `what` completes "cannot ...".
    pub(super) fn doing(what: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        move |error| platform::Error::new(what.into(), error).into()
    }
}
