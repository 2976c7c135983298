//! Why the packet process could not start or go on.

use std::io;

use crate::platform::{self, log, tun};
use crate::uapi;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot create the TUN device {0}: {1}; {cure}", cure = tun::cure(.1))]
    Tun(String, io::Error),
    #[error("cannot use the descriptor given as {0}: {1}; pass an open {2}, or leave it unset")]
    Descriptor(&'static str, io::Error, &'static str),
    #[error(transparent)]
    Log(#[from] log::Error),
    #[error(transparent)]
    Control(#[from] uapi::Error),
    #[error(transparent)]
    Platform(#[from] platform::Error),
}
