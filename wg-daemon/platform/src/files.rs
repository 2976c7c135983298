//! Replacing a file so that no reader and no crash sees half of it.
//!
//! The new contents have mode 0600 from their first moment, whatever the umask. They may hold a
//! key, so they have no name until they are complete. The one name that they have before the
//! final one is fixed, so that [`remove_draft`] finds what a crash has left. Only one process
//! may replace a given file at a time.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use nix::fcntl::{AT_FDCWD, AtFlags};

const MODE: u32 = 0o600;

/// New contents that are on the disk already, so that putting them in place needs no more room.
/// Dropping them leaves the file as it was.
pub struct Draft {
    path: PathBuf,
    /// `None` on a file system that has no unnamed files.
    unnamed: Option<File>,
    name: PathBuf,
}

pub fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    Draft::write(path, contents, "new")?.commit()
}

/// As [`replace`], for an edit of somebody's file: its owner and mode stay.
pub fn replace_keeping_owner(path: &Path, contents: &[u8]) -> io::Result<()> {
    let (old, draft) = (fs::metadata(path)?, Draft::write(path, contents, "new")?);
    let new = draft.location();
    chown(&new, Some(old.uid()), Some(old.gid()))?;
    fs::set_permissions(new, old.permissions())?;
    draft.commit()
}

/// Replaces whatever has this name by what `make` creates at the path that it is given.
pub fn replace_by<T>(path: &Path, make: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let draft = draft_name(path, "new");
    remove(&draft)?;
    let made = make(&draft).and_then(|made| fs::rename(&draft, path).map(|()| made));
    made.inspect_err(|_| remove_draft(path))
}

/// Writes a new file, and its directory if that is missing. It fails if the name is taken.
pub fn create(path: &Path, contents: &[u8]) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let directory = directory_of(&path)?;
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(directory)?;
    let draft = Draft::write(&path, contents, "first")?;
    // Unlike a rename, a link never replaces anything.
    let follow = AtFlags::AT_SYMLINK_FOLLOW;
    Ok(nix::unistd::linkat(
        AT_FDCWD,
        &draft.location(),
        AT_FDCWD,
        &path,
        follow,
    )?)
}

/// Writes the contents that a later [`Draft::commit`] puts in place. [`replace`] may be called
/// on the same file in between.
pub fn prepare(path: &Path, contents: &[u8]) -> io::Result<Draft> {
    Draft::write(path, contents, "next")
}

/// Removes what a process left that was killed while it replaced this file.
pub fn remove_draft(path: &Path) {
    for kind in ["new", "next"] {
        // Nearly always there is none.
        let _ = fs::remove_file(draft_name(path, kind));
    }
}

pub fn user_id() -> u32 {
    nix::unistd::geteuid().as_raw()
}

/// Whether it is a directory of ours, and not a link to one, that no other user can enter.
pub fn is_private_directory(path: &Path) -> bool {
    let is_private =
        |it: fs::Metadata| it.is_dir() && it.uid() == user_id() && it.mode() & 0o077 == 0;
    fs::symlink_metadata(path).is_ok_and(is_private)
}

/// Removes a file, unless it is gone already.
pub fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        // A read-only file system refuses before it looks for the name.
        Err(_) if matches!(path.try_exists(), Ok(false)) => Ok(()),
        removed => removed,
    }
}

fn draft_name(path: &Path, kind: &str) -> PathBuf {
    let mut name = OsString::from(".");
    name.push(path.file_name().unwrap_or_default());
    path.with_file_name(name).with_added_extension(kind)
}

fn directory_of(path: &Path) -> io::Result<&Path> {
    Ok(path.parent().ok_or(io::ErrorKind::InvalidInput)?)
}

impl Draft {
    fn write(path: &Path, contents: &[u8], kind: &str) -> io::Result<Self> {
        let mut draft = Self {
            path: path.into(),
            unnamed: None,
            name: draft_name(path, kind),
        };
        let _ = fs::remove_file(&draft.name);
        let mut options = File::options();
        options.write(true).mode(MODE);
        let mut unnamed = options.clone();
        let unnamed = unnamed
            .custom_flags(libc::O_TMPFILE)
            .open(directory_of(path)?);
        // Naming such a file takes /proc, which a chroot may lack.
        let mut file = match unnamed.ok().filter(|file| proc_path(file).exists()) {
            Some(file) => draft.unnamed.insert(file).try_clone()?,
            None => options.create_new(true).open(&draft.name)?,
        };
        file.set_permissions(Permissions::from_mode(MODE))?;
        file.write_all(contents)?;
        file.sync_all()?;
        Ok(draft)
    }

    fn location(&self) -> PathBuf {
        self.unnamed
            .as_ref()
            .map_or_else(|| self.name.clone(), proc_path)
    }

    pub fn commit(self) -> io::Result<()> {
        if let Some(file) = &self.unnamed {
            let follow = AtFlags::AT_SYMLINK_FOLLOW;
            nix::unistd::linkat(AT_FDCWD, &proc_path(file), AT_FDCWD, &self.name, follow)?;
        }
        fs::rename(&self.name, &self.path)?;
        // The file is replaced, so this cannot be reported as a failure to replace it.
        let directory = File::open(directory_of(&self.path)?);
        if let Err(error) = directory.and_then(|directory| directory.sync_all()) {
            log::warn!(
                "{} may not be on the disk yet: {error}",
                self.path.display()
            );
        }
        Ok(())
    }
}

fn proc_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

impl Drop for Draft {
    fn drop(&mut self) {
        // After a commit, or if it never had a name, there is nothing to remove.
        let _ = fs::remove_file(&self.name);
    }
}

#[test]
fn a_draft_changes_nothing_until_it_is_committed() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("file");
    let state = || {
        let count = fs::read_dir(&directory).unwrap().count();
        (fs::read_to_string(&path).unwrap(), count)
    };
    let draft = prepare(&path, b"second").unwrap();
    replace(&path, b"first").unwrap();
    assert_eq!(state().0, "first");
    draft.commit().unwrap();
    drop(prepare(&path, b"third").unwrap());
    assert_eq!(state(), ("second".into(), 1));
}
