//! The socket file by which `wg` finds an interface.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::sys::stat::{Mode, umask};

use crate::error::Error;

pub const DIRECTORY: &str = "/var/run/wireguard";
/// How long a daemon whose link was just deleted may take to go.
const PREDECESSOR_GRACE: Duration = Duration::from_secs(1);

/// A listening socket. Dropping it removes its file.
pub struct ControlSocket {
    pub listener: UnixListener,
    path: PathBuf,
    /// Tells our file from a successor's of the same name.
    inode: u64,
}

pub fn socket_path(interface: &str) -> PathBuf {
    Path::new(DIRECTORY).join(format!("{interface}.sock"))
}

/// Fails if a daemon serves this name, in whatever network namespace.
pub fn ensure_unclaimed(interface: &str) -> Result<(), Error> {
    let path = socket_path(interface);
    let deadline = Instant::now() + PREDECESSOR_GRACE;
    while UnixStream::connect(&path).is_ok() {
        if Instant::now() >= deadline {
            return Err(Error::AlreadyRunning(path));
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

impl ControlSocket {
    /// Creates the socket, replacing a stale file. Changes the umask for a
    /// moment, so no other thread may be running.
    pub fn bind(interface: &str) -> Result<Self, Error> {
        ensure_unclaimed(interface)?;
        let path = socket_path(interface);
        let old_mask = umask(Mode::from_bits_truncate(0o022));
        let made = DirBuilder::new()
            .recursive(true)
            .mode(0o755)
            .create(DIRECTORY);
        umask(Mode::from_bits_truncate(0o077));
        let listener = made.and_then(|()| match fs::remove_file(&path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => UnixListener::bind(&path),
        });
        umask(old_mask);
        let listener = listener.map_err(|error| Error::ControlSocket(path, error))?;
        Self::adopt(listener, interface)
    }

    /// Takes over a socket that is already listening at the usual path.
    pub fn adopt(listener: UnixListener, interface: &str) -> Result<Self, Error> {
        let path = socket_path(interface);
        let file = listener
            .set_nonblocking(true)
            .and_then(|()| fs::metadata(&path));
        match file {
            Ok(file) => Ok(Self {
                listener,
                path,
                inode: file.ino(),
            }),
            Err(error) => Err(Error::ControlSocket(path, error)),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn file_exists(&self) -> bool {
        fs::metadata(&self.path).is_ok_and(|file| file.ino() == self.inode)
    }
}

impl Drop for ControlSocket {
    fn drop(&mut self) {
        if self.file_exists()
            && let Err(error) = fs::remove_file(&self.path)
        {
            log::warn!("cannot remove {}: {error}", self.path.display());
        }
    }
}
