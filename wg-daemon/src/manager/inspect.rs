//! What `status` can learn from the records. It takes no lock, and changes nothing.

use std::net::IpAddr;
use std::path::Path;

use super::fingerprint::Fingerprints;
use super::key_source::KeySource;
use super::names::Bypass;
use super::record::Record;
use super::state_files;
use crate::config::{self, Config};
use crate::uapi;

/// The path of the interface's file, if it no longer says what was last applied. Comments and
/// layout do not count, and neither does a file that is gone or that we may not read.
pub fn changed_file(record: &Record) -> Option<&str> {
    let path = record.path.as_deref()?;
    let is_changed = match Config::load_quietly(Path::new(path)) {
        Ok(mut file) => {
            if let Some(KeySource::File(key_file)) = &record.key_source
                && let Ok(key) = config::load_private_key(Path::new(key_file))
            {
                file.private_key = Some(key);
                return (Fingerprints::of(&file) != *record.baseline.as_ref()?).then_some(path);
            }
            let now = Fingerprints::of(&file);
            record.baseline_for(&now)? != now
        }
        Err(error) => matches!(error, config::Error::Invalid(..)),
    };
    is_changed.then_some(path)
}

/// The name servers that the manager asks for an endpoint, each with whether the file sets it.
pub fn name_servers(record: &Record) -> Vec<(IpAddr, bool)> {
    Bypass::new(&record.name_servers, &record.steps).current_servers()
}

/// An interface that is not up, but for which `down` has work.
pub struct LeftOver {
    pub interface: String,
    /// What is still in place, for people.
    pub remains: Vec<String>,
}

pub fn left_over(is_wanted: impl Fn(&str) -> bool) -> Vec<LeftOver> {
    let mut names = state_files::recorded_interfaces();
    // While a command is at work, what it has not reached yet is not left over.
    names
        .retain(|name| is_wanted(name) && !uapi::is_claimed(name) && !state_files::is_locked(name));
    names.sort();
    let describe = |interface: String| {
        let record = Record::load(&interface).ok()??;
        let steps = record.steps.iter().filter(|step| !step.goes_with_link());
        let mut remains: Vec<_> = steps.map(ToString::to_string).collect();
        if record.has_down_hooks() {
            remains.push("whatever its down hooks undo".into());
        }
        let is_left = record.is_of_this_namespace() && !remains.is_empty();
        is_left.then_some(LeftOver { interface, remains })
    };
    names.into_iter().filter_map(describe).collect()
}
