//! What every command starts from: a file, the interface that it is named after, and a runtime.

use std::path::{Path, PathBuf};

use super::error::Error;
use crate::{config, platform};

pub struct Target {
    pub name: String,
    /// It is absolute, because the manager leaves its working directory.
    pub path: PathBuf,
}

impl Target {
    pub fn new(conf: &Path) -> Result<Self, Error> {
        let path = config::locate(conf);
        Ok(Self {
            name: config::interface_of(&path)?.into(),
            path: std::path::absolute(path).map_err(Error::doing("find the file"))?,
        })
    }
}

/// Runs a command on this thread. The process must not fork afterwards.
pub fn block_on<T, E: From<Error>>(command: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    let runtime = platform::runtime().map_err(Error::doing("start the event loop"))?;
    let outcome = runtime.block_on(command);
    // A look-up cannot be cancelled, and dropping the runtime would wait for it.
    runtime.shutdown_background();
    outcome
}
