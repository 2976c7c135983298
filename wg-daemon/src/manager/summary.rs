//! What a reload changes and what it skips, for people. It shows no secret and no hook's text.

use std::fmt;

use wg_engine::PublicKey;

use crate::config::show_key;
use crate::diagnosis;

/// Of each kind of line. The rest are only counted.
const MAX_LINES: usize = 100;

#[derive(Default)]
pub struct Summary {
    pub interface: String,
    pub is_dry_run: bool,
    added: Lines,
    changed: Lines,
    removed: Lines,
    settings: Lines,
    skipped: Lines,
}

#[derive(Default)]
struct Lines {
    shown: Vec<String>,
    count: usize,
}

impl Lines {
    fn push(&mut self, line: impl FnOnce() -> String) {
        self.count += 1;
        if self.shown.len() < MAX_LINES {
            self.shown.push(line());
        }
    }
}

fn describe(key: &PublicKey, name: &str) -> String {
    diagnosis::label(&show_key(key.as_bytes()), name)
}

impl Summary {
    pub(super) fn add_peer(&mut self, key: &PublicKey, name: &str) {
        self.added.push(|| format!("add {}", describe(key, name)));
    }

    pub(super) fn change_peer(&mut self, key: &PublicKey, name: &str, what: &[&str]) {
        let line = || format!("change {}: {}", describe(key, name), what.join(", "));
        self.changed.push(line);
    }

    pub(super) fn remove_peer(&mut self, key: &PublicKey, name: &str) {
        let line = || format!("remove {}", describe(key, name));
        self.removed.push(line);
    }

    pub(super) fn note(&mut self, change: fmt::Arguments) {
        self.settings.push(|| change.to_string());
    }

    pub(super) fn skip(&mut self, what: fmt::Arguments) {
        self.skipped.push(|| format!("skip {what}"));
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = if self.is_dry_run {
            "would reload"
        } else {
            "reloaded"
        };
        let peers = [&self.added, &self.changed, &self.removed];
        let [added, changed, removed] = peers.map(|lines| lines.count);
        write!(f, "{verb} {}: {added} peer(s) added, ", self.interface)?;
        write!(f, "{changed} changed, {removed} removed")?;
        for lines in peers.into_iter().chain([&self.settings, &self.skipped]) {
            for line in &lines.shown {
                write!(f, "\n  {line}")?;
            }
            if lines.count > lines.shown.len() {
                write!(
                    f,
                    "\n  and {} more like these",
                    lines.count - lines.shown.len()
                )?;
            }
        }
        Ok(())
    }
}
