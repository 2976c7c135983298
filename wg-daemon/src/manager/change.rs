//! Brings a daemon and its host in line with a file. Starting, restarting and reloading differ
//! only in what there is to begin with.
//!
//! Preparing a change alters nothing. Applying it either succeeds, or leaves both the host and the
//! daemon as they were.

use std::borrow::Cow;
use std::io;

use super::error::{Error, warn_of};
use super::fingerprint::Fingerprints;
use super::host::{self, Host, Step, missing_from};
use super::names::Endpoints;
use super::record::{Record, RecordedPeer, Stage};
use super::summary::Summary;
use super::target::Target;
use super::{peers, running};
use crate::config::Config;
use crate::uapi::{Client, Report, Request};

pub struct Change<'a> {
    name: &'a str,
    host: Host,
    request: Request,
    /// The daemon's mark, if peers use it and the change replaces it.
    old_mark: Option<u32>,
    /// The record as it will be afterwards.
    pub next: Record,
    pub summary: Summary,
}

impl<'a> Change<'a> {
    /// `live` is the daemon's configuration, or an empty one at a start.
    pub async fn prepare(
        target: &'a Target,
        file: &Config,
        endpoints: &Endpoints,
        live: &Report,
        record: &Record,
    ) -> Result<Self, Error> {
        let name = &target.name;
        let host = Host::new(name, record.link)?;
        let wanted = with_hook_changes(file, live, record);
        let mark = choose_mark(&host, name, file, wanted.fwmark, record).await?;
        let port = wanted.listen_port.filter(|port| *port != 0);
        let port = port.unwrap_or(record.listen_port);
        // As at a start, only the file's own peers get routes.
        let mut survey = host.survey(file, mark, &endpoints.distinct_ips()).await?;
        // What another tunnel has switched on is for the last of them to switch off.
        let has_set_it = |other: Record| other.steps.contains(&Step::SourceMark);
        survey.is_source_mark_on =
            survey.is_source_mark_on && !Record::of_others(name).any(has_set_it);
        let steps = host::plan(file, &record.protection, mark, &survey, &record.steps);
        if file.is_full_tunnel() {
            host.ensure_own_table(mark, &steps).await?;
        }
        warn_of_fragments(missing_from(&record.steps, &steps), survey.outer_mtu);

        let (mut request, mut summary) = (Request::default(), Summary::default());
        request.line("listen_port", port).line("fwmark", mark);
        // A file without a key leaves it to a hook.
        if let Some(key) = &wanted.private_key {
            request.key("private_key", &key.to_bytes());
            if wanted.private_key != live.private_key {
                summary.note(format_args!("change the private key"));
            }
        }
        let outputs = (&mut request, &mut summary);
        peers::write_difference(outputs, &wanted, endpoints, live, record);

        let mut next = record.clone();
        (next.listen_port, next.fwmark, next.steps) = (port, mark, steps);
        next.displaced.retain(|step| next.steps.contains(step));
        next.unconfirmed.clear();
        next.path = target.path.to_str().map(String::from);
        next.baseline = Some(Fingerprints::of(file));
        next.peers = RecordedPeer::of_all(file, &endpoints.outdated);
        summarise(&mut summary, record, &next);
        Ok(Self {
            name,
            host,
            request,
            old_mark: Some(live.fwmark).filter(|old| *old != mark && !live.peers.is_empty()),
            next,
            summary,
        })
    }

    /// Updates `record` whatever happens. [`Error::Unfinished`] means that the file is applied,
    /// but something that it no longer asks for is still there.
    pub async fn apply(&mut self, client: &mut Client, record: &mut Record) -> Result<(), Error> {
        let (name, host) = (self.name, &self.host);
        let (old, new) = (record.steps.clone(), &self.next.steps);
        // Both versions of the record are written first. So a crash leaves nothing that `down`
        // does not know of, and a full disk stops us before anything has changed.
        let draft = self.next.prepare(name)?;
        let mut journal = record.clone();
        journal.steps.extend(missing_from(&old, new).cloned());
        let by_tools =
            missing_from(&old, new).filter(|s| s.needs_tool() && !s.is_replaced_in(&old));
        journal.unconfirmed.extend(by_tools.cloned());
        journal.store(name)?;

        if let Err((error, failed)) = self.carry_out(client, record).await {
            self.revert(client, record, failed).await;
            warn_of(record.store(name));
            return Err(error);
        }
        let remains = host.remove(&old, new, &record.unconfirmed).await;
        let mut tidied = remains.outcome;
        if !old.is_empty() {
            tidied = tidied.and(host.repair(self.next.maintained_steps()).await);
        }

        *record = std::mem::take(&mut self.next);
        if let Some(draft) = draft {
            warn_of(draft.commit().map_err(Error::doing("update the record")));
        }
        if !remains.steps.is_empty() {
            record.steps.splice(..0, remains.steps);
            warn_of(record.store(name));
        }
        if record.listen_port == 0 {
            record.listen_port = client.statistics().await?.listen_port;
        }
        tidied.map_err(|error| Error::Unfinished(error.into()))
    }

    /// The daemon comes last because it alone cannot go back: a removed peer's keys are gone. But
    /// its mark must precede the rules that spare marked datagrams. An error comes with the step
    /// that failed, if one did.
    async fn carry_out(
        &self,
        client: &mut Client,
        record: &Record,
    ) -> Result<(), (Error, Option<Step>)> {
        if self.old_mark.is_some() {
            let marked = set_mark(client, self.next.fwmark).await;
            marked.map_err(|error| (error, None))?;
        }
        // What an earlier run has left may be only partly there.
        let done = match record.stage {
            Stage::Starting => &[],
            _ => &record.steps[..],
        };
        let added = self.host.add(missing_from(done, &self.next.steps)).await;
        added.map_err(|failure| (failure.error, Some(failure.step)))?;
        client.set(&self.request).await.map_err(|error| {
            let doing = match error.kind() {
                io::ErrorKind::AddrInUse | io::ErrorKind::PermissionDenied => {
                    format!("listen on port {}", self.next.listen_port)
                }
                _ => format!("configure {}", self.name),
            };
            (Error::doing(doing)(error), None)
        })
    }

    /// Goes back to the record's steps. Those after the `failed` one were never begun.
    async fn revert(&self, client: &mut Client, record: &mut Record, failed: Option<Step>) {
        let (host, new) = (&self.host, &self.next.steps);
        let position = new.iter().position(|step| Some(step) == failed.as_ref());
        let begun = position.map_or(&new[..], |position| &new[..=position]);
        // A tool that could not do a step probably cannot look for it either.
        let unconfirmed = failed.filter(Step::needs_tool);
        let remains = host
            .remove(begun, &record.steps, unconfirmed.as_slice())
            .await;
        warn_of(remains.outcome);
        let replaced = missing_from(begun, &record.steps).filter(|s| s.is_replaced_in(begun));
        warn_of(host.add(replaced).await.map_err(|failure| failure.error));
        warn_of(host.repair(record.maintained_steps()).await);
        if let Some(mark) = self.old_mark {
            warn_of(set_mark(client, mark).await);
        }
        record.steps.extend(remains.steps);
    }
}

/// Sets up the kill switch ahead of a start's other steps, which wait for names. Undoing it after
/// a failure is left to the caller, by `record`.
pub async fn arm_kill_switch(name: &str, file: &Config, record: &mut Record) -> Result<(), Error> {
    let host = Host::new(name, record.link)?;
    let mark = choose_mark(&host, name, file, file.fwmark, record).await?;
    let Some(step) = record.protection.kill_switch_step(mark) else {
        return Ok(());
    };
    record.fwmark = mark;
    record.steps.insert(0, step.clone());
    record.unconfirmed.push(step.clone());
    record.store(name)?;
    host.add([&step]).await.map_err(|failure| failure.error)?;
    record.unconfirmed.pop();
    record.store(name)
}

async fn set_mark(client: &mut Client, mark: u32) -> Result<(), Error> {
    let set = client.set(Request::default().line("fwmark", mark)).await;
    set.map_err(Error::doing(format!("set the mark {mark}")))
}

/// What the daemon should hold: the file, and what the hooks then did to the daemon.
fn with_hook_changes<'a>(file: &'a Config, live: &Report, record: &Record) -> Cow<'a, Config> {
    let mut wanted = Cow::Borrowed(file);
    if !record.hook_changes.is_empty() {
        let running = running::of_daemon(live);
        for changes in &record.hook_changes {
            changes.redo(wanted.to_mut(), &running);
        }
    }
    wanted
}

/// The mark for our datagrams. Neither a full tunnel nor a kill switch can do without one, and a
/// full tunnel uses it as its table's number too.
async fn choose_mark(
    host: &Host,
    name: &str,
    file: &Config,
    wanted: Option<u32>,
    record: &Record,
) -> Result<u32, Error> {
    let is_needed = file.is_full_tunnel() || record.protection.kill_switch;
    match wanted.unwrap_or(record.fwmark) {
        0 if is_needed && record.fwmark != 0 => Ok(record.fwmark),
        0 if is_needed => {
            // The table of a tunnel that crashed is empty, but its `down` will delete the rules.
            let marks = Record::of_others(name).map(|record| record.fwmark);
            host.free_table(&marks.collect::<Vec<_>>()).await
        }
        mark => Ok(mark),
    }
}

fn warn_of_fragments<'a>(steps: impl Iterator<Item = &'a Step>, outer_mtu: Option<u32>) {
    for step in steps {
        if let (
            &Step::Link {
                mtu,
                automatic: true,
            },
            Some(outer),
        ) = (step, outer_mtu)
            && host::will_fragment(mtu, outer)
        {
            log::warn!(
                "IPv6 needs an MTU of at least {mtu}, but the way out has only {outer} bytes for \
                 whole datagrams, so large packets will travel in fragments"
            );
        }
    }
}

fn summarise(summary: &mut Summary, old: &Record, new: &Record) {
    let ports = (
        "listening port",
        old.listen_port.into(),
        new.listen_port.into(),
    );
    for (what, from, to) in [ports, ("mark", old.fwmark, new.fwmark)] {
        if from != to {
            summary.note(format_args!("change the {what} from {from} to {to}"));
        }
    }
    for step in missing_from(&new.steps, &old.steps) {
        if !step.is_replaced_in(&new.steps) {
            summary.note(format_args!("remove {step}"));
        }
    }
    for step in missing_from(&old.steps, &new.steps) {
        match step {
            Step::Link { mtu, .. } => summary.note(format_args!("set the MTU to {mtu}")),
            step if step.is_replaced_in(&old.steps) => summary.note(format_args!("change {step}")),
            step => summary.note(format_args!("set up {step}")),
        }
    }
}
