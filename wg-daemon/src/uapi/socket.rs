//! The socket file by which `wg` finds an interface.
//!
//! The file exists for as long as a daemon serves that name, and only its owner can
//! use it. A daemon never removes a successor's file.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::net;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use tokio::net::{UnixListener, UnixStream};

use super::error::Error;
use super::user::{user_directory, user_tunnel_file};
use crate::platform::{self, files, process::with_umask};

/// The only place where `wg` looks.
pub const USUAL_DIRECTORY: &str = "/var/run/wireguard";
/// How long a daemon whose link was just deleted may take to go.
const PREDECESSOR_GRACE: Duration = Duration::from_secs(1);

/// A listening socket. Dropping it removes its file.
pub struct ControlSocket {
    listener: UnixListener,
    path: PathBuf,
    /// Tells our file from a successor's of the same name.
    inode: u64,
}

/// Where the control sockets and all other run-time files are.
pub fn directory() -> &'static Path {
    static DIRECTORY: LazyLock<PathBuf> = LazyLock::new(|| {
        let chosen = std::env::var_os("WG_RUN_DIR").filter(|path| !path.is_empty());
        chosen.unwrap_or(USUAL_DIRECTORY.into()).into()
    });
    &DIRECTORY
}

/// Refuses a relative [`directory`], which each process and hook would take for another place.
pub fn check_directory() -> Result<(), Error> {
    if directory().is_relative() {
        return Err(Error::RelativeDirectory(directory().into()));
    }
    Ok(())
}

/// Where one interface's run-time files are.
pub fn directory_of(interface: &str) -> &'static Path {
    user_tunnel_file(interface).map_or_else(directory, |_| user_directory())
}

pub fn socket_path(interface: &str) -> PathBuf {
    directory_of(interface).join(format!("{interface}.sock"))
}

/// The names that have a socket file, in order. A file may be stale.
pub fn interfaces() -> Result<Vec<String>, Error> {
    let mut names = Vec::new();
    if files::is_private_directory(user_directory()) {
        names = names_in(user_directory())?;
    }
    match names_in(directory()) {
        Ok(others) => names.extend(others),
        Err(error) if names.is_empty() => return Err(error),
        // A user may not be allowed to look there.
        Err(_) => {}
    }
    names.sort();
    Ok(names)
}

/// That interface or, if there is none, the user's tunnels from a file of that name.
pub fn interfaces_named(name: &str) -> Vec<String> {
    let mut tunnels = interfaces().unwrap_or_default();
    tunnels.retain(|other| user_tunnel_file(other) == Some(name));
    match tunnels.is_empty() || socket_path(name).exists() {
        true => vec![name.into()],
        false => tunnels,
    }
}

fn names_in(directory: &Path) -> Result<Vec<String>, Error> {
    let failed = platform::Error::doing(format!("list {}", directory.display()));
    let entries = match fs::read_dir(directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        Err(error) if error.kind() == io::ErrorKind::NotADirectory => {
            return Err(Error::Directory(directory.into(), error));
        }
        entries => entries.map_err(failed)?,
    };
    let files = entries.flatten().map(|entry| entry.file_name());
    let names = files.filter_map(|file| Some(file.to_str()?.strip_suffix(".sock")?.into()));
    Ok(names.collect())
}

/// Whether a daemon serves this name, in whatever network namespace.
pub fn is_claimed(interface: &str) -> bool {
    net::UnixStream::connect(socket_path(interface)).is_ok()
}

/// Fails if the name is claimed, unless by a daemon that is about to end.
pub fn ensure_unclaimed(interface: &str) -> Result<(), Error> {
    let path = socket_path(interface);
    let deadline = Instant::now() + PREDECESSOR_GRACE;
    while is_claimed(interface) {
        if Instant::now() >= deadline {
            return Err(Error::AlreadyRunning(path));
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

impl ControlSocket {
    /// Creates the socket, replacing a stale file. It changes the umask for a moment,
    /// so no other thread may be creating files.
    pub fn bind(interface: &str) -> Result<Self, Error> {
        ensure_unclaimed(interface)?;
        let path = socket_path(interface);
        let mut builder = DirBuilder::new();
        builder.recursive(true).mode(0o755);
        let made = with_umask(0o022, || builder.create(directory_of(interface)));
        // `wg` removes a socket that does not listen yet, so it gets its name only once it does.
        let listen = |draft: &Path| with_umask(0o077, || net::UnixListener::bind(draft));
        let listener = made.and_then(|()| files::replace_by(&path, listen));
        let listener = listener.map_err(|error| Error::Socket(path, error))?;
        Self::adopt(listener, interface)
    }

    /// Takes over a socket that is already listening at the usual path.
    pub fn adopt(listener: net::UnixListener, interface: &str) -> Result<Self, Error> {
        let path = socket_path(interface);
        let adopted = listener.set_nonblocking(true).and_then(|()| {
            Ok(Self {
                inode: fs::metadata(&path)?.ino(),
                listener: UnixListener::from_std(listener)?,
                path: path.clone(),
            })
        });
        adopted.map_err(|error| Error::Socket(path, error))
    }

    pub async fn accept(&self) -> io::Result<UnixStream> {
        Ok(self.listener.accept().await?.0)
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
