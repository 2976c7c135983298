//! Takes an interface down, however it ended, and leaves the host as it was.
//!
//! Only a failed save can refuse, and it does so before anything has changed. From then on every
//! part is tried whatever the others do. The record notes the progress and goes last, so that if
//! this process is killed, the next one carries on from where it stopped.

use std::path::{Path, PathBuf};

use super::down_hooks::{DownHooks, Phase};
use super::error::{Error, warn_of};
use super::host::{Host, Step};
use super::packet_process::EXIT_PATIENCE;
use super::record::{Record, Stage};
use super::target::Target;
use super::{packet_process, save, state_files};
use crate::config::{self, Config};
use crate::platform::{files, programs};
use crate::uapi::{self, Client};

#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    /// `down`. If it cannot save, the interface stays up with the only copy of its peers.
    Command,
    /// A signal, which cannot be refused.
    Signal,
    /// The link or the control socket was deleted. Nobody asked for a kill switch to go.
    LinkLost,
    /// A start failed, or is clearing away an earlier run. Nothing is saved, the hooks are the
    /// recorded ones, and their failures are only logged.
    Abandoned { keeps_kill_switch: bool },
}

/// The caller holds the lock. Afterwards `record` lists what remains.
pub async fn tear_down(target: &Target, record: &mut Record, cause: Cause) -> Result<(), Error> {
    let target = &recorded_target(target, record);
    let name = &target.name;
    let host = Host::new(name, record.link)?;
    // A daemon that never got the file's peers must not be saved over the file.
    let was_up = record.stage != Stage::Starting && !matches!(cause, Cause::Abandoned { .. });
    let is_first_try = was_up && record.stage == Stage::Up;
    if let Ok(path) = target.path.canonicalize() {
        files::remove_draft(&path);
    }
    let file = Config::load_quietly(&target.path);
    match &file {
        Ok(file) if is_first_try => record.note_ending(file),
        Err(error) if is_first_try => log::warn!("{error}; using the hooks that were last loaded"),
        _ => {}
    }
    let is_serving = is_serving(name, record).await?;
    let mut saves = was_up && record.save_config && is_serving;
    let mut outcome = Ok(());
    if saves && is_first_try && cause == Cause::Command {
        // PreDown may open a firewall, so it must not run for an interface that stays.
        outcome = match save::save(target, record).await {
            Err(error) if uapi::is_claimed(name) => return Err(Error::Unsaved(error.into())),
            // If the daemon has died meanwhile, there is nothing left to keep up.
            saved => saved,
        };
        saves = outcome.is_ok() && !record.pre_down.is_empty();
    } else if is_first_try && record.save_config && !is_serving {
        log::warn!("not saving {name}: its daemon is gone");
    }
    if record.stage == Stage::Up {
        record.stage = Stage::Stopping;
    }

    let hooks = DownHooks {
        name,
        file: file.unwrap_or_default(),
        are_strict: is_first_try,
    };
    outcome = outcome.and(hooks.run(Phase::PreDown, record).await);
    if saves {
        outcome = outcome.and(save::save_or_copy(target, record).await);
    }
    let stopped = stop_daemon(name, &host, record).await;
    let is_stopped = stopped.is_ok();
    outcome = outcome.and(stopped);
    outcome = outcome.and(undo_steps(&host, record, cause).await);
    outcome = outcome.and(hooks.run(Phase::PostDown, record).await);
    if is_stopped && record.steps.is_empty() && !record.has_down_hooks() {
        return outcome.and(forget(name).await);
    }
    warn_of(record.store(name));
    outcome
}

/// The hooks to run and the file to save are those that the interface runs from, and not those
/// of another file with the same name. A path that was spelt out stands in for one that is gone.
fn recorded_target(given: &Target, record: &Record) -> Target {
    let is_spelt_out = given.path != config::locate(Path::new(&given.name));
    let recorded = record.path.as_deref().map(PathBuf::from);
    let recorded = recorded.filter(|path| path.exists() || !is_spelt_out);
    Target {
        name: given.name.clone(),
        path: recorded.unwrap_or_else(|| given.path.clone()),
    }
}

/// Whether a daemon serves the interface and will go on doing so.
async fn is_serving(name: &str, record: &Record) -> Result<bool, Error> {
    let Some(mut client) = Client::find(name).await? else {
        return Ok(false);
    };
    // One whose manager has just died is about to follow.
    Ok(is_recorded_daemon(&client, record) || !client.ends_within(EXIT_PATIENCE).await)
}

/// After a crash, wg-quick or somebody else may have started another daemon of that name.
fn is_recorded_daemon(client: &Client, record: &Record) -> bool {
    let both = client
        .pid()
        .and_then(programs::parent_of)
        .zip(record.manager);
    both.is_none_or(|(parent, manager)| parent == manager)
}

/// Returns once the link and the daemon are both gone.
async fn stop_daemon(name: &str, host: &Host, record: &Record) -> Result<(), Error> {
    let client = Client::find(name).await?;
    if host.link().await?.is_some() {
        host.delete_link().await?;
    } else if client
        .as_ref()
        .is_some_and(|c| is_recorded_daemon(c, record))
    {
        // The link was renamed or moved. Losing its socket stops the daemon too, and the link
        // goes with it.
        warn_of(state_files::remove(&uapi::socket_path(name)));
    } else {
        return Ok(());
    }
    if let Some(mut client) = client
        && !client.ends_within(EXIT_PATIENCE).await
        && !packet_process::kill(name, &mut client).await
    {
        let stuck = std::io::Error::other("it does not end");
        return Err(Error::doing(format!("stop the daemon of {name}"))(stuck));
    }
    Ok(())
}

async fn undo_steps(host: &Host, record: &mut Record, cause: Cause) -> Result<(), Error> {
    let keeps_kill_switch = match cause {
        Cause::Command | Cause::Signal => false,
        Cause::LinkLost => true,
        Cause::Abandoned { keeps_kill_switch } => keeps_kill_switch,
    };
    let mut steps = std::mem::take(&mut record.steps);
    steps.retain(|step| !step.goes_with_link());
    let is_kept = |step: &&Step| keeps_kill_switch && step.is_kill_switch();
    let kept: Vec<_> = steps.iter().filter(is_kept).cloned().collect();
    // This comes first, since a rule that a hook moved would look like another tunnel's.
    let swept = host.sweep_rules(&steps, &record.displaced).await;
    let remains = host.remove(&steps, &kept, &record.unconfirmed).await;
    record.steps = [kept, remains.steps].concat();
    if swept.is_err() {
        let is_rules = |step: &Step| matches!(step, Step::Rules { .. });
        record.steps.extend(steps.into_iter().filter(is_rules));
    }
    let swept = swept.map_err(Error::doing("remove the routing rules"));
    remains.outcome.and(swept)
}

/// Removes the interface's files, and the socket of a daemon that died.
pub async fn forget(name: &str) -> Result<(), Error> {
    if Client::find(name).await?.is_none() {
        state_files::remove(&uapi::socket_path(name))?;
    }
    state_files::remove(&state_files::path(name, state_files::ENDPOINTS))?;
    state_files::remove(&Record::path(name))
}
