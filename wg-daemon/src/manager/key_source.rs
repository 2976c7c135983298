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
    /// What no later process can read, such as a pipe.
    Once,
}

impl KeySource {
    pub fn of(key_file: &Path) -> Self {
        let is_lasting = |path: &path::PathBuf| {
            path.is_file() && !DESCRIPTORS.iter().any(|own| path.starts_with(own))
        };
        let path = path::absolute(key_file).ok().filter(is_lasting);
        let path = path.and_then(|path| path.into_os_string().into_string().ok());
        path.map_or(Self::Once, Self::File)
    }

    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::File(path) => Some(Path::new(path)),
            Self::Once => None,
        }
    }
}

/// Reads a running interface's file, with the key that the interface should have now.
pub fn load_again(path: &Path, source: Option<&KeySource>, live: &Report) -> Result<Config, Error> {
    let key = match source.map(KeySource::path) {
        Some(Some(key_file)) => Some(config::load_private_key(key_file)?),
        Some(None) => live.private_key.clone(),
        None => None,
    };
    Ok(Config::load_with_key(path, key)?)
}
