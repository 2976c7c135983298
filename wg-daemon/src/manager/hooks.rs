//! Which hooks run when, beyond a plain start and stop.

use super::blocking::Client;
use super::record::Record;
use super::warn_of;
use crate::error::Error;
use crate::manager::host::run_hook;

#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    Fresh,
    /// On a link that was kept. The host still has what the hooks gave it, but the
    /// new daemon does not.
    Resumed,
}

/// Runs `PreUp` or `PostUp`, and notes the commands that leave the daemon alone: those
/// must not run twice. A failure ends only a fresh start.
pub fn run_up(
    (key, hooks): (&'static str, &[String]),
    start: Start,
    name: &str,
    record: &mut Record,
) -> Result<(), Error> {
    // Asked afresh each time, since a hook may take longer than any connection lasts.
    let changes = || Ok::<_, Error>(Client::connect(name)?.statistics()?.changes);
    for (number, hook) in (1..).zip(hooks) {
        if start == Start::Resumed && record.host_hooks.contains(hook) {
            continue;
        }
        let before = changes()?;
        record.has_run_hook = true;
        match run_hook(key, number, hook, name) {
            Ok(()) if changes()? == before => record.host_hooks.push(hook.clone()),
            outcome if start == Start::Resumed => warn_of(outcome),
            outcome => outcome?,
        }
    }
    Ok(())
}

/// Runs every `PreDown` or `PostDown` command, since there is no second chance for
/// those after a failure. Gives the first failure and logs the others.
pub fn run_down(key: &'static str, hooks: &[String], name: &str) -> Result<(), Error> {
    let mut outcome = Ok(());
    for (number, hook) in (1..).zip(hooks) {
        match run_hook(key, number, hook, name) {
            ran if outcome.is_ok() => outcome = ran,
            ran => warn_of(ran),
        }
    }
    outcome
}
