//! Runs the file's hooks as wg-quick does: each by bash, with `%i` for the interface.
//!
//! A hook may hold a secret, so its text is neither shown nor put on a command line.

use super::error::{Error, warn_of};
use super::hook_changes::HookChanges;
use super::record::Record;
use super::running;
use crate::config::Config;
use crate::platform::programs;
use crate::uapi::Client;

const SCRIPT: &str = r#"hook=$WG_HOOK; unset WG_HOOK; eval "$hook""#;

#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    Fresh,
    /// On a link that systemd kept. The host still has what the hooks gave it, but the new
    /// daemon does not.
    Resumed,
}

pub async fn run(key: &'static str, number: u32, hook: &str, interface: &str) -> Result<(), Error> {
    log::debug!("running {key} command {number}");
    let mut bash = programs::command(programs::find("bash").unwrap_or("bash".into()));
    bash.args(["-e", "-o", "pipefail", "-O", "extglob", "-c", SCRIPT, key]);
    bash.env("WG_HOOK", hook.replace("%i", interface));
    // wg-quick's hooks see its variable of this name, and some rely on it.
    let status = bash.env("INTERFACE", interface).status().await;
    match status.map_err(Error::doing(format!("run bash for {key}")))? {
        status if status.success() => Ok(()),
        status => Err(Error::Hook(key, number, status)),
    }
}

/// Runs `PreUp` or `PostUp`, and notes what each command does to the daemon. One that leaves the
/// daemon alone must not run twice. A failure ends only a fresh start.
pub async fn run_up(
    (key, hooks): (&'static str, &[String]),
    start: Start,
    name: &str,
    record: &mut Record,
) -> Result<(), Error> {
    for (number, hook) in (1..).zip(hooks) {
        if start == Start::Resumed && record.host_hooks.contains(hook) {
            continue;
        }
        let (changes_before, before) = read_daemon(name).await?;
        let outcome = run(key, number, hook, name).await;
        if start == Start::Fresh && outcome.is_err() {
            return outcome;
        }
        let (changes, after) = read_daemon(name).await?;
        if changes == changes_before && outcome.is_ok() {
            record.host_hooks.push(hook.clone());
        } else {
            let changes = HookChanges::between(hook, &before, &after);
            record.hook_changes.push(changes);
        }
        warn_of(outcome);
    }
    Ok(())
}

/// How often the daemon has been configured, and how it is now. Each call connects anew, since
/// a hook may take longer than any connection lasts.
async fn read_daemon(name: &str) -> Result<(u64, Config), Error> {
    let mut client = Client::connect(name).await?;
    let changes = client.statistics().await?.changes;
    Ok((changes, running::of_daemon(&client.configuration().await?)))
}
