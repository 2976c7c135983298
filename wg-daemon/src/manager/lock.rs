//! Lets one command at a time change an interface.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::record::runtime_path;
use crate::error::Error;
use crate::uapi::DIRECTORY;

/// Bounded, because a hook that calls `reload` would wait for its own caller.
const PATIENCE: Duration = Duration::from_secs(30);

/// Dropping it removes its file.
pub struct Lock {
    _file: File,
    path: PathBuf,
}

impl Lock {
    pub fn take(interface: &str) -> Result<Self, Error> {
        let path = runtime_path(interface, "lock");
        let file = acquire(&path).map_err(Error::step(format!("lock {}", path.display())))?;
        Ok(Self { _file: file, path })
    }
}

fn acquire(path: &Path) -> io::Result<File> {
    let mut directory = DirBuilder::new();
    directory.recursive(true).mode(0o755).create(DIRECTORY)?;
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        let file = File::options()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(path)?;
        match file.try_lock() {
            // The last holder may have removed the file since we opened it.
            Ok(()) if file.metadata()?.nlink() > 0 => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(error),
            _ => std::thread::sleep(Duration::from_millis(10)),
        }
    }
    Err(io::Error::other(
        "another up, down or reload is still at work",
    ))
}

impl Drop for Lock {
    fn drop(&mut self) {
        // A file left behind does no harm.
        let _ = fs::remove_file(&self.path);
    }
}
