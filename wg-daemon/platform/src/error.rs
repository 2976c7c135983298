//! A system call that failed, with what it was for.

use std::borrow::Cow;
use std::io;

#[derive(Debug, thiserror::Error)]
#[error("cannot {doing}: {cause}{cure}", cure = permission_cure(cause))]
pub struct Error {
    doing: Cow<'static, str>,
    pub cause: io::Error,
}

impl Error {
    /// `doing` completes the sentence "cannot ...".
    pub fn new(doing: impl Into<Cow<'static, str>>, cause: io::Error) -> Self {
        let doing = doing.into();
        Self { doing, cause }
    }

    /// As [`Self::new`], for `map_err`.
    pub fn doing(doing: impl Into<Cow<'static, str>>) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::new(doing, cause)
    }
}

/// What to add to a message about `error`, if anything.
pub fn permission_cure(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::PermissionDenied if !nix::unistd::geteuid().is_root() => "; run as root",
        _ => "",
    }
}
