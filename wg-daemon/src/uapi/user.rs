//! Where the tunnels of `run` and `proxy` keep their run-time files, and how they are named.
//!
//! Such a tunnel is named like `wg0:1`. No interface has a colon in its name, so a name alone
//! says which directory it is in. That directory belongs to its user, and nobody else can enter.

use std::env;
use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::error::Error;
use crate::platform::files::{is_private_directory, user_id};

const SEPARATOR: char = ':';

pub fn user_tunnel_name(file_name: &str, number: u32) -> String {
    format!("{file_name}{SEPARATOR}{number}")
}

/// The name without its number, if it is that of a user's tunnel.
pub fn user_tunnel_file(name: &str) -> Option<&str> {
    let (file_name, number) = name.rsplit_once(SEPARATOR)?;
    number.parse::<u32>().ok().map(|_| file_name)
}

/// Every place where this user's tunnels may be, the best first.
pub fn user_directories() -> impl Iterator<Item = PathBuf> {
    let variable = |name| {
        env::var_os(name)
            .filter(|it| !it.is_empty())
            .map(PathBuf::from)
    };
    let user = user_id();
    // After `su`, the variable may still name another user's.
    let sessions = [
        variable("XDG_RUNTIME_DIR"),
        Some(format!("/run/user/{user}").into()),
    ];
    let sessions = sessions.into_iter().flatten();
    let sessions = sessions.filter(|it| it.is_absolute() && is_private_directory(it));
    let parents = variable("WG_RUN_DIR").into_iter().chain(sessions);
    let parents = parents.chain(["/tmp".into()]);
    parents.map(move |parent| parent.join(format!("wg-daemon-{user}")))
}

pub fn user_directory() -> &'static Path {
    static BEST: LazyLock<PathBuf> =
        LazyLock::new(|| user_directories().next().unwrap_or_default());
    &BEST
}

/// Fails if somebody else has made it first, as anybody can in /tmp.
pub fn make_user_directory() -> Result<(), Error> {
    let path = user_directory();
    let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
    let checked = made.and_then(|()| match is_private_directory(path) {
        true => Ok(()),
        false => Err(io::Error::other("it is not yours alone")),
    });
    checked.map_err(|error| Error::UserDirectory(path.into(), error))
}
