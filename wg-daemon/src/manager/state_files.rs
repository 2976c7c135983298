//! An interface's files beside its control socket, where they outlive a crash but not a reboot:
//! its lock, and JSON with a format number.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::error::Error;
use crate::platform::files::{self, Draft};
use crate::platform::lock::Lock;
use crate::uapi::{self, directory, directory_of};

/// A restart after an upgrade reads what the older release stored, and a manager of the older
/// release may still read what a newer `reload` stores. So fields may be added, with defaults,
/// but any other change of shape needs a new number and a reader for the old one.
const FORMAT: u32 = 1;
/// The wait for a lock is bounded because a hook that calls `reload` waits for its own caller.
const LOCK_PATIENCE: Duration = Duration::from_secs(30);
const LOCK_RETRY: Duration = Duration::from_millis(10);

pub const RECORD: &str = "state";
pub const ENDPOINTS: &str = "endpoints";
const LOCK: &str = "lock";

pub fn path(interface: &str, extension: &str) -> PathBuf {
    directory_of(interface).join(format!("{interface}.{extension}"))
}

/// The interfaces that have a record.
pub fn recorded_interfaces() -> Vec<String> {
    let entries = fs::read_dir(directory()).into_iter().flatten().flatten();
    let paths = entries.map(|entry| entry.path());
    let records = paths.filter(|path| path.extension().is_some_and(|e| e == RECORD));
    let names = records.filter_map(|path| Some(path.file_stem()?.to_str()?.into()));
    names.collect()
}

/// Waits until nobody else is changing the interface.
pub async fn lock(interface: &str) -> Result<Lock, Error> {
    let deadline = Instant::now() + LOCK_PATIENCE;
    while Instant::now() < deadline {
        if let Some(lock) = try_lock(interface)? {
            return Ok(lock);
        }
        tokio::time::sleep(LOCK_RETRY).await;
    }
    let busy = io::Error::other("another up, down or reload is still at work");
    let doing = format!("lock {}", path(interface, LOCK).display());
    Err(Error::doing(doing)(busy))
}

/// `None` while somebody else holds it.
pub fn try_lock(interface: &str) -> Result<Option<Lock>, Error> {
    let unusable = |error| uapi::Error::Directory(directory_of(interface).into(), error).into();
    Lock::try_take(&path(interface, LOCK)).map_err(unusable)
}

pub fn is_locked(interface: &str) -> bool {
    Lock::is_held(&path(interface, LOCK))
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    content: T,
}

pub fn store(path: &Path, content: &impl Serialize) -> Result<(), Error> {
    write(path, content, files::replace)
}

/// Takes the room that storing `content` needs, without storing it yet.
pub fn prepare(path: &Path, content: &impl Serialize) -> Result<Draft, Error> {
    write(path, content, files::prepare)
}

fn write<T>(
    path: &Path,
    content: &impl Serialize,
    writer: fn(&Path, &[u8]) -> io::Result<T>,
) -> Result<T, Error> {
    let format = FORMAT;
    let text = serde_json::to_vec(&Stored { format, content }).map_err(io::Error::from);
    text.and_then(|text| writer(path, &text))
        .map_err(Error::doing(format!("write {}", path.display())))
}

pub fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, Error> {
    let text = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        text => text.map_err(Error::doing(format!("read {}", path.display())))?,
    };
    let unusable = |cause: String| Error::Record(path.into(), cause);
    let damaged = |error| unusable(format!("it is damaged ({error})"));
    let header: Stored<serde::de::IgnoredAny> = serde_json::from_slice(&text).map_err(damaged)?;
    if header.format != FORMAT {
        let cause = format!("another release wrote it, in format {}", header.format);
        return Err(unusable(cause));
    }
    let stored: Stored<T> = serde_json::from_slice(&text).map_err(damaged)?;
    Ok(Some(stored.content))
}

pub fn remove(path: &Path) -> Result<(), Error> {
    files::remove_draft(path);
    files::remove(path).map_err(Error::doing(format!("remove {}", path.display())))
}

/// For `skip_serializing_if`, so that a field which an older release lacks appears only in use.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
