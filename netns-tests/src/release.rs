//! Our earlier releases, whose interfaces and files every later build must take over.

use std::path::PathBuf;

use crate::cache_directory;

/// A commit that users may be running, as `make setup` has built it.
#[derive(Clone, Copy, Debug)]
pub struct Release(&'static str);

impl Release {
    /// Every release, oldest first.
    pub fn all() -> impl Iterator<Item = Self> {
        include_str!("../../scripts/releases.txt").lines().map(Self)
    }

    /// The newest release.
    pub fn latest() -> Self {
        Self::all().last().expect("a release")
    }

    /// Its commit.
    pub fn commit(self) -> &'static str {
        self.0
    }

    /// The directory with its source and packaging.
    pub fn source(self) -> PathBuf {
        let source = cache_directory().join("releases").join(self.0);
        assert!(
            source.join("bin/wg-daemon").exists(),
            "release {} is missing: use `make setup`",
            self.0
        );
        source
    }

    /// The path of its optimised program.
    pub fn program(self) -> PathBuf {
        self.source().join("bin/wg-daemon")
    }
}
