//! Takes an interface down, however it ended, and leaves the host as it was.
//!
//! Only a failed save can refuse, and it does so before anything has changed. From then on every
//! part is tried whatever the others do. The record notes each stage and goes last, so that if
//! this process is killed, the next one carries on from where it stopped.

use std::time::Duration;

use super::error::{Error, warn_of};
use super::host::{Host, Step};
use super::record::{Record, Stage};
use super::target::Target;
use super::{hooks, save, state_files};
use crate::config::Config;
use crate::platform::{files, programs};
use crate::uapi::{self, Client, ControlSocket, PeerReport, Report};

/// How long the daemon may take to notice that its link or its manager is gone.
const EXIT_PATIENCE: Duration = Duration::from_secs(3);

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

/// The caller holds the lock. Afterwards `record` lists the steps that remain.
pub async fn tear_down(target: &Target, record: &mut Record, cause: Cause) -> Result<(), Error> {
    let name = &target.name;
    let host = Host::new(name, record.link)?;
    let is_orderly = record.stage == Stage::Up && !matches!(cause, Cause::Abandoned { .. });
    let of_hooks = |outcome| match is_orderly {
        true => outcome,
        false => {
            warn_of(outcome);
            Ok(())
        }
    };
    if let Ok(path) = target.path.canonicalize() {
        files::remove_draft(&path);
    }
    let file = Config::load_quietly(&target.path);
    match &file {
        Ok(file) if is_orderly => record.note_ending(file),
        Err(error) if is_orderly => log::warn!("{error}; using the hooks that were last loaded"),
        _ => {}
    }

    let mut outcome = Ok(());
    if record.stage < Stage::Stopping {
        let is_serving = is_serving(name, record).await?;
        let saves = is_orderly && record.save_config && is_serving;
        if saves && cause == Cause::Command {
            // PreDown may open a firewall, so it must not run for an interface that stays.
            let saved = save::save(target, record).await;
            saved.map_err(|error| Error::Unsaved(error.into()))?;
        } else if is_orderly && record.save_config && !is_serving {
            log::warn!("not saving {name}: its daemon is gone");
        }
        outcome = of_hooks(run_pre_down(name, record, file.ok()).await);
        if saves && (cause != Cause::Command || !record.pre_down.is_empty()) {
            outcome = outcome.and(save::save_or_copy(target, record).await);
        }
        if !record.pre_down.is_empty() {
            note_stage(name, record, Stage::Stopping);
        }
    }

    let stopped = stop_daemon(name, &host, record).await;
    let is_stopped = stopped.is_ok();
    outcome = outcome
        .and(stopped)
        .and(undo_steps(&host, record, cause).await);
    if record.stage < Stage::Stopped {
        let ran = hooks::run_down("PostDown", &record.post_down, name).await;
        outcome = outcome.and(of_hooks(ran));
    }
    if record.steps.is_empty() && is_stopped {
        return outcome.and(forget(name).await);
    }
    note_stage(name, record, Stage::Stopped);
    outcome
}

/// A full or read-only disk must not stop us. At worst a later try then repeats a hook.
fn note_stage(name: &str, record: &mut Record, stage: Stage) {
    record.stage = stage;
    warn_of(record.store(name));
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

/// Hooks ask `wg` for what they need to undo, as in `$(wg show %i fwmark)`. If the daemon is
/// gone or stuck, we answer in its place, from the record and the file.
async fn run_pre_down(name: &str, record: &Record, file: Option<Config>) -> Result<(), Error> {
    if record.pre_down.is_empty() {
        return Ok(());
    }
    let hooks = hooks::run_down("PreDown", &record.pre_down, name);
    if let Ok(Some(mut client)) = Client::find(name).await {
        if client.configuration().await.is_ok() {
            return hooks.await;
        }
        kill_daemon(name, &mut client).await;
    }
    let socket = match ControlSocket::bind(name) {
        Ok(socket) => socket,
        Err(error) => {
            log::warn!("{error}");
            return hooks.await;
        }
    };
    let report = last_known_state(record, file.unwrap_or_default());
    let serve = async {
        while let Ok(stream) = socket.accept().await {
            uapi::serve(stream, &report).await;
        }
        drop(socket);
        std::future::pending().await
    };
    tokio::select! {
        outcome = hooks => outcome,
        never = serve => never,
    }
}

fn last_known_state(record: &Record, file: Config) -> Report {
    let peers = file.peers.into_iter().map(|peer| {
        let mut report = PeerReport::new(peer.key);
        if let Some(crate::config::Endpoint::Address(address)) = peer.endpoint {
            report.endpoint = Some(address);
        }
        report.keepalive_seconds = peer.keepalive_seconds;
        report.allowed_ips = peer.allowed_ips;
        report
    });
    let set_by_hook = record.hook_changes.iter().rev().find_map(|c| c.fwmark);
    Report {
        private_key: file.private_key,
        listen_port: record.listen_port,
        fwmark: set_by_hook.unwrap_or(record.fwmark),
        peers: peers.collect(),
        ..Report::default()
    }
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
        && !kill_daemon(name, &mut client).await
    {
        let stuck = std::io::Error::other("it does not end");
        return Err(Error::doing(format!("stop the daemon of {name}"))(stuck));
    }
    Ok(())
}

/// Returns whether it has ended.
async fn kill_daemon(name: &str, client: &mut Client) -> bool {
    log::warn!("killing the daemon of {name}, which is stuck");
    if let Some(pid) = client.pid() {
        warn_of(programs::kill(pid));
    }
    let has_ended = client.ends_within(EXIT_PATIENCE).await;
    // Its listener may close after our connection, and would look alive until then.
    warn_of(uapi::ensure_unclaimed(name));
    has_ended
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
