//! `wg-daemon reload`: applies the difference between a file and its running interface. It runs
//! no hook.

use std::path::Path;

use super::change::Change;
use super::error::{Error, warn_of};
use super::host::{Host, Step};
use super::names::LastSeen;
use super::record::{Record, Stage};
use super::summary::Summary;
use super::target::{Target, block_on};
use super::{key_source, running, state_files};
use crate::config::Config;
use crate::uapi::Client;

/// Returns what it did or, for a dry run, what it would do.
pub fn reload(conf: &Path, is_dry_run: bool) -> Result<Summary, Error> {
    let target = Target::new(conf)?;
    let mut summary = block_on(apply_file(&target, is_dry_run))?;
    (summary.interface, summary.is_dry_run) = (target.name, is_dry_run);
    Ok(summary)
}

async fn apply_file(target: &Target, is_dry_run: bool) -> Result<Summary, Error> {
    let name = &target.name;
    let _lock = state_files::lock(name).await?;
    let mut client = Client::connect(name).await?;
    let live = client.configuration().await?;
    let key_source = Record::load(name)?.and_then(|record| record.key_source);
    let file = key_source::load_again(&target.path, key_source.as_ref(), &live)?;
    let mut record = running::record_of(target, Some(&file)).await?;
    let host = Host::new(name, record.link)?;
    if host.link().await?.is_none() {
        return Err(Error::OtherNamespace(name.clone()));
    }
    if record.manager.is_none() {
        leave_other_addresses(&mut record, &file);
    }
    (record.listen_port, record.fwmark) = (live.listen_port, live.fwmark);
    let endpoints = LastSeen::from_report(&live).choose(&file, &record).await;

    // What a hook configured stays only while the hook does.
    let mut basis = record.clone();
    let hooks = [&file.hooks.pre_up[..], &file.hooks.post_up].concat();
    basis.hook_changes.retain(|c| hooks.contains(&c.hook));
    let mut change = Change::prepare(target, &file, &endpoints, &live, &basis).await?;
    change.next.note_ending(&file);
    // A `down` that was killed may have left the interface running.
    change.next.stage = Stage::Up;
    if let (Some(false), Some(old)) = (record.is_from(&target.path), &record.path) {
        let new = &target.path;
        change
            .summary
            .note(format_args!("run from {new:?} in place of {old:?}"));
    }
    summarise_hooks(&mut change.summary, &file, &record);
    if is_dry_run {
        return Ok(change.summary);
    }
    let applied = change.apply(&mut client, &mut record).await;
    if record.manager.is_none() && matches!(applied, Ok(()) | Err(Error::Unfinished(_))) {
        // Nothing tells which servers wg-quick set, so they are set in any case.
        let dns = record.steps.iter().filter(|s| matches!(s, Step::Dns(_)));
        warn_of(host.add(dns).await.map_err(|failure| failure.error));
    }
    applied.map(|()| change.summary)
}

/// Without a record, nothing tells an address that the file once had from a hook's or another
/// program's.
fn leave_other_addresses(record: &mut Record, file: &Config) {
    record.steps.retain(|step| match step {
        Step::Address(address) if !file.addresses.contains(address) => {
            log::warn!("leaving the address {address}, which is not in the file");
            false
        }
        _ => true,
    });
}

fn summarise_hooks(summary: &mut Summary, file: &Config, record: &Record) {
    let hooks = &file.hooks;
    if (&hooks.pre_down, &hooks.post_down) != (&record.pre_down, &record.post_down) {
        summary.note(format_args!("change the down hooks"));
    }
    if file.save != record.save_config {
        summary.note(format_args!("set SaveConfig to {}", file.save));
    }
    // Only a record with a baseline knows of every hook that ran.
    if record.baseline.is_none() {
        return;
    }
    for (key, hooks) in [("PreUp", &hooks.pre_up), ("PostUp", &hooks.post_up)] {
        for (number, _) in (1..).zip(hooks).filter(|(_, hook)| !record.has_seen(hook)) {
            let reason = "it is new, and did not run: up hooks run only at a start";
            summary.skip(format_args!("{key} command {number}; {reason}"));
        }
    }
}
