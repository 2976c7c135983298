//! `up`, `down`, `reload` and `check`.
//!
//! `up` leaves two processes. The daemon proper serves the interface from inside
//! its sandbox. Its parent, the manager, stays outside to resolve names, talk to
//! systemd and undo the set-up at the end; it is an ordinary control client and
//! keeps no key. `down` and `reload` work in their own process, from the
//! [`Record`] and under the interface's lock.

mod blocking;
mod bypass;
mod change;
mod down;
mod endpoints;
mod hooks;
mod host;
mod lock;
mod peers;
mod record;
mod reload;
mod resolver;
mod server;
mod systemd;
mod tend;
mod up;

use std::io::Write;
use std::path::{Path, PathBuf};

use crate::config::{self, Config};
use crate::error::Error;

pub use down::down;
pub use record::Record;
pub use reload::reload;
pub use up::{refuse_start, up};

pub fn check(conf: &Path) -> Result<(), Error> {
    let path = config::locate(conf);
    let peers = Config::load(&path)?.peers.len();
    let path = path.display();
    Error::of_output(writeln!(
        std::io::stdout(),
        "{path}: valid, with {peers} peer(s)"
    ))
}

/// A configuration file and the interface that it is named after.
struct Target {
    name: String,
    path: PathBuf,
}

impl Target {
    fn new(conf: &Path) -> Result<Self, Error> {
        let path = config::locate(conf);
        Ok(Self {
            name: config::interface_of(&path)?.into(),
            // The manager leaves its working directory.
            path: std::path::absolute(path).map_err(Error::system("find the file"))?,
        })
    }

    /// The link of that name in our network namespace.
    fn link(&self) -> Option<u32> {
        nix::net::if_::if_nametoindex(self.name.as_str()).ok()
    }
}

/// For a failure that must not hide an earlier one, or stop the work.
fn warn_of(outcome: Result<(), Error>) {
    if let Err(error) = outcome {
        log::warn!("{error}");
    }
}
