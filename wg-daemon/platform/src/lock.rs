//! A lock between processes. The kernel releases it when its holder dies.
//!
//! Its file exists only while it is held, or after its holder has crashed.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

pub struct Lock {
    _file: File,
    path: PathBuf,
}

impl Lock {
    /// Returns `None` while somebody else holds it.
    pub fn try_take(path: &Path) -> io::Result<Option<Self>> {
        let directory = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
        let mut builder = DirBuilder::new();
        builder.recursive(true).mode(0o755).create(directory)?;
        let mut options = File::options();
        let file = match options.append(true).create(true).mode(0o600).open(path) {
            // Nobody else can make the file either, so everybody locks the directory instead.
            Err(error) if is_unwritable(&error) => File::open(directory)?,
            opened => opened?,
        };
        match file.try_lock() {
            // The last holder may have removed the file since we opened it.
            Ok(()) if file.metadata()?.nlink() > 0 => Ok(Some(Self {
                _file: file,
                path: path.into(),
            })),
            Err(TryLockError::Error(error)) => Err(error),
            _ => Ok(None),
        }
    }

    /// Looks without making the file.
    pub fn is_held(path: &Path) -> bool {
        let tried = File::open(path).map(|file| file.try_lock_shared());
        matches!(tried, Ok(Err(TryLockError::WouldBlock)))
    }
}

fn is_unwritable(error: &io::Error) -> bool {
    use io::ErrorKind::{ReadOnlyFilesystem, StorageFull};
    matches!(error.kind(), ReadOnlyFilesystem | StorageFull)
}

impl Drop for Lock {
    fn drop(&mut self) {
        // A file that is left behind does no harm.
        let _ = fs::remove_file(&self.path);
    }
}
