//! Why a file cannot be used. What is wrong inside one is a diagnostic, with its line.

use std::io;
use std::path::PathBuf;

use crate::platform::permission_cure;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {0}: {1}{cure}", cure = permission_cure(.1))]
    Unreadable(PathBuf, io::Error),
    #[error("{0} does not hold a private key: {1}")]
    NotAKey(PathBuf, String),
    #[error("{0} has {1} error(s)")]
    Invalid(PathBuf, usize),
    #[error(
        "{0} does not name an interface; call the file IFNAME.conf, where IFNAME has 1 to 15 \
         letters, digits or any of _=+.-"
    )]
    FileName(PathBuf),
}
