//! Where an interface's private key comes from, if not from its file.
//!
//! The record holds this in place of the key, so that `reload` reads the key again and SaveConfig
//! leaves it out.

use std::path::{self, Path};

use serde::{Deserialize, Serialize};

use super::error::Error;
use crate::config::{self, Config};
use crate::uapi::Report;

/// These name whatever the process that looks at them has open.
const DESCRIPTORS: [&str; 3] = ["/dev/fd", "/dev/stdin", "/proc/self"];

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum KeySource {
    /// An absolute path. Its links are kept, since a secret is often renewed by moving one.
    File(String),
    /// What a later process may be unable to read: a pipe, or a systemd credential. The latter
    /// cannot change while the unit runs, and systemd 252 hides it from the unit's own reload.
    Once,
}

impl KeySource {
    pub fn of(key_file: &Path) -> Self {
        let credentials = std::env::var_os("CREDENTIALS_DIRECTORY").filter(|it| !it.is_empty());
        let is_lasting = |path: &path::PathBuf| {
            let is_credential = credentials.is_some_and(|all| path.starts_with(all));
            let is_descriptor = DESCRIPTORS.iter().any(|own| path.starts_with(own));
            path.is_file() && !is_credential && !is_descriptor
        };
        let path = path::absolute(key_file).ok().filter(is_lasting);
        let path = path.and_then(|path| path.into_os_string().into_string().ok());
        path.map_or(Self::Once, Self::File)
    }
}

/// Reads a running interface's file, with the key that the interface should have now.
pub fn load_again(path: &Path, source: Option<&KeySource>, live: &Report) -> Result<Config, Error> {
    let key = match source {
        Some(KeySource::File(path)) => Some(config::load_private_key(Path::new(path))?),
        Some(KeySource::Once) => live.private_key.clone(),
        None => None,
    };
    Ok(Config::load_with_key(path, key)?)
}
