//! Why a control socket could not be set up or used.

use std::io;
use std::path::PathBuf;

use crate::platform;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot set up the control socket {0}: {1}{cure}", cure = directory_cure(.1))]
    Socket(PathBuf, io::Error),
    #[error("cannot keep run-time files in {0}: {1}{cure}", cure = directory_cure(.1))]
    Directory(PathBuf, io::Error),
    #[error("cannot keep run-time files in {0}: {1}; set WG_RUN_DIR to a writable directory")]
    UserDirectory(PathBuf, io::Error),
    #[error("WG_RUN_DIR must be an absolute path, and {0:?} is not")]
    RelativeDirectory(PathBuf),
    #[error(
        "another daemon is already listening on {0}; stop it, or choose another interface name \
         (names are shared between network namespaces)"
    )]
    AlreadyRunning(PathBuf),
    #[error("{0} is not up: no wg-daemon serves it")]
    NotUp(String),
    #[error("{0} is served by another implementation; use wg and wg-quick for it")]
    OtherDaemon(String),
    #[error(
        "the daemon of {0} hung up before it had answered; it has probably ended, so see its log"
    )]
    HungUp(String),
    #[error(transparent)]
    Platform(#[from] platform::Error),
}

/// What to add to a message about a run-time file, if another directory would help.
fn directory_cure(error: &io::Error) -> String {
    use io::ErrorKind::*;
    let wanted = match error.kind() {
        InvalidInput | InvalidFilename => "a shorter path",
        AlreadyExists | NotADirectory | NotFound | PermissionDenied | ReadOnlyFilesystem
        | StorageFull => "a writable directory",
        _ => return String::new(),
    };
    match platform::permission_cure(error) {
        "" => format!("; set WG_RUN_DIR to {wanted}"),
        as_root => format!("{as_root}, or set WG_RUN_DIR to {wanted}"),
    }
}
