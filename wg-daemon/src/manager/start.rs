//! Starts an interface: from nothing, or on a link that systemd has kept.
//!
//! A fresh start that fails leaves nothing, except a kill switch that was there before it. A
//! resumed one that fails leaves the link routed and closed, so that nothing leaks.

use std::ffi::OsString;
use std::path::Path;

use super::change::{Change, arm_kill_switch};
use super::error::{Error, warn_of};
use super::hooks::{self, Start};
use super::host::{Host, Protection};
use super::key_source::KeySource;
use super::names::{Bypass, LastSeen};
use super::packet_process::PacketProcess;
use super::record::{Record, Stage};
use super::target::Target;
use super::teardown::{self, Cause, tear_down};
use super::{state_files, stray};
use crate::config::{self, Config};
use crate::daemon::{self, Settings};
use crate::platform::process::{self, Parent};
use crate::platform::signals::Signals;
use crate::platform::systemd::Systemd;
use crate::platform::tun::Tun;
use crate::platform::{dns, namespace};
use crate::uapi::{self, Client, Report, Request};

pub struct Starter<'a> {
    pub target: &'a Target,
    pub key_file: Option<&'a Path>,
    pub settings: &'a Settings,
    /// The settings again, for the packet process's command line.
    pub flags: &'a [OsString],
    pub protection: &'a Protection,
    pub systemd: Option<Systemd>,
    pub signals: &'a mut Signals,
}

impl Starter<'_> {
    /// `parent` is the process that waits for us, if we are in the background.
    pub async fn raise(&mut self, parent: Option<Parent>) -> Result<PacketProcess, Error> {
        let name = &self.target.name;
        let file = self.load()?;
        let _lock = state_files::lock(name).await?;
        ensure_not_up(name).await?;
        let earlier = self.clear_leftovers().await?;
        if Host::find(name).await?.is_some() {
            return Err(Error::LinkExists(name.clone()));
        }

        let tun = daemon::create_tun(name, self.settings).await?;
        let link = Host::find(name).await?.map(|(_, link)| link.index);
        let keeps_kill_switch = earlier.has_kill_switch();
        let mut record = Record {
            manager: Some(std::process::id()),
            namespace: namespace::own(),
            link: link.ok_or_else(|| uapi::Error::NotUp(name.clone()))?,
            // Names are looked up with the mark that the kill switch lets through.
            fwmark: if keeps_kill_switch { earlier.fwmark } else { 0 },
            name_servers: dns::Settings::read().servers,
            stage: Stage::Starting,
            key_source: self.key_file.map(KeySource::of),
            steps: earlier.steps,
            protection: earlier.protection,
            ..Record::default()
        };
        self.protect(&mut record, &file);
        let process = PacketProcess::start(name, &tun.descriptors(), self.flags).await?;
        let Err(error) = self.finish_raising(&file, &tun, parent, &mut record).await else {
            return Ok(process);
        };
        // The packet process outlives the failure until the down hooks have run.
        let cause = Cause::Abandoned { keeps_kill_switch };
        warn_of(tear_down(self.target, &mut record, cause).await);
        process.stop().await;
        Err(error)
    }

    async fn finish_raising(
        &mut self,
        file: &Config,
        tun: &Tun,
        parent: Option<Parent>,
        record: &mut Record,
    ) -> Result<(), Error> {
        self.configure(file, Start::Fresh, record).await?;
        self.check_interrupted().await?;
        if let Some(systemd) = self.systemd {
            let stored = systemd.store(&tun.descriptors());
            stored.map_err(Error::doing("notify systemd"))?;
        }
        log::info!("{} is up", self.target.name);
        if let Some(parent) = parent {
            // A hook may want the terminal, so it is not given up before now.
            process::new_session().map_err(Error::doing("leave the terminal"))?;
            // This fails if the caller has been interrupted.
            daemon::detach(parent, self.settings)?;
        }
        Ok(())
    }

    /// Takes over a link that is already routed.
    pub async fn resume(&mut self, tun: &Tun) -> Result<PacketProcess, Error> {
        let name = &self.target.name;
        let _lock = state_files::lock(name).await?;
        let record = Record::load(name)?;
        let mut record = record.ok_or_else(|| uapi::Error::NotUp(name.clone()))?;
        record.claim(name)?;
        let file = self.load()?;
        record.key_source = self.key_file.map(KeySource::of);
        self.protect(&mut record, &file);
        // Their hooks are about to run again.
        record.hook_changes.clear();
        let process = PacketProcess::start(name, &tun.descriptors(), self.flags).await?;
        let resumed = async {
            self.configure(&file, Start::Resumed, &mut record).await?;
            start_handshakes(name).await
        };
        if let Err(error) = resumed.await {
            process.stop().await;
            return Err(error);
        }
        log::info!("{name} is up again, on the link that was kept");
        Ok(process)
    }

    fn load(&self) -> Result<Config, Error> {
        let key = self.key_file.map(config::load_private_key).transpose()?;
        Ok(Config::load_with_key(&self.target.path, key)?)
    }

    /// Undoes what an earlier run left, and returns the record of what remains. A step that
    /// cannot be undone does not stop this start. It stays on the record, for another try.
    async fn clear_leftovers(&self) -> Result<Record, Error> {
        let name = &self.target.name;
        let record = match Record::load(name)? {
            None => stray::recover_record(name).await?,
            record => record,
        };
        let Some(mut record) = record else {
            return Ok(Record::default());
        };
        if !record.is_of_this_namespace() {
            return teardown::forget(name).await.map(|()| Record::default());
        }
        log::warn!("cleaning up after an earlier run of {name}");
        let cause = Cause::Abandoned {
            keeps_kill_switch: true,
        };
        warn_of(tear_down(self.target, &mut record, cause).await);
        Ok(record)
    }

    /// A kill switch stays until `down`, whatever later starts are given. So do its exclusions,
    /// unless a start says anew what it wants.
    fn protect(&self, record: &mut Record, file: &Config) {
        let earlier = std::mem::replace(&mut record.protection, self.protection.clone());
        if record.has_kill_switch() && !self.protection.kill_switch {
            log::warn!("keeping the kill switch of an earlier run; only down removes it");
            record.protection.kill_switch = true;
            if self.protection.excluded.is_empty() {
                record.protection.excluded = earlier.excluded;
            }
        }
        let has_effect = file.is_full_tunnel() || record.protection.kill_switch;
        if !has_effect && !self.protection.excluded.is_empty() {
            log::warn!(
                "--exclude does nothing without a kill switch or a route for 0.0.0.0/0 or ::/0"
            );
        }
    }

    /// Gives a new daemon and its link all that the file says, hooks included.
    async fn configure(
        &mut self,
        file: &Config,
        start: Start,
        record: &mut Record,
    ) -> Result<(), Error> {
        let name = &self.target.name;
        run_hooks(("PreUp", &file.hooks.pre_up), start, name, file, record).await?;
        let mut hook_changes = std::mem::take(&mut record.hook_changes);
        hook_changes.iter_mut().for_each(|c| c.give_way_to(file));

        let endpoints = if start == Start::Fresh {
            self.check_interrupted().await?;
            let live = Client::connect(name).await?.statistics().await?;
            record.listen_port = live.listen_port;
            if live.fwmark != 0 {
                record.fwmark = live.fwmark;
            }
            // A forwarder on this host cannot mark its queries, so with no other name server the
            // kill switch has to wait for the names.
            let is_unarmed = record.protection.kill_switch && !record.has_kill_switch();
            if is_unarmed && Bypass::new(&record.name_servers, &[]).has_remote_server() {
                arm_kill_switch(name, file, record).await?;
            }
            let nowhere = LastSeen::default();
            tokio::select! {
                endpoints = nowhere.choose(file, record) => endpoints,
                signal = self.signals.next() => return Err(Error::Interrupted(signal)),
            }
        } else {
            LastSeen::load(name).choose(file, record).await
        };
        let live = Report::default();
        let mut change = Change::prepare(self.target, file, &endpoints, &live, record).await?;
        change.next.hook_changes = hook_changes;
        match change
            .apply(&mut Client::connect(name).await?, record)
            .await
        {
            Err(Error::Unfinished(error)) => log::warn!("{error}"),
            applied => applied?,
        }

        if !file.hooks.post_up.is_empty() {
            run_hooks(("PostUp", &file.hooks.post_up), start, name, file, record).await?;
            note_displaced(name, record).await?;
        }
        let has_up_hooks = !(file.hooks.pre_up.is_empty() && file.hooks.post_up.is_empty());
        if file.private_key.is_none() && has_up_hooks {
            let report = Client::connect(name).await?.statistics().await?;
            if report.public_key.is_none() {
                log::warn!(
                    "neither the file nor a hook has set a private key, so nothing can flow"
                );
            }
        }
        record.note_ending(file);
        record.stage = Stage::Up;
        record.store(name)
    }

    async fn check_interrupted(&mut self) -> Result<(), Error> {
        let signal = self.signals.pending().await;
        signal.map_or(Ok(()), |signal| Err(Error::Interrupted(signal)))
    }
}

async fn ensure_not_up(name: &str) -> Result<(), Error> {
    if uapi::ensure_unclaimed(name).is_ok() {
        return Ok(());
    }
    let pid = Client::find(name).await?.and_then(|client| client.pid());
    let recorded = || Record::load(name).ok()??.namespace;
    let theirs = pid.and_then(namespace::of_process).or_else(recorded);
    Err(match theirs.zip(namespace::own()) {
        Some((theirs, ours)) if theirs != ours => {
            Error::UpElsewhere(name.into(), namespace::describe(theirs))
        }
        _ => Error::AlreadyUp(name.into()),
    })
}

/// From the moment that an up hook starts, the down hooks may have something to undo.
async fn run_hooks(
    hooks: (&'static str, &[String]),
    start: Start,
    name: &str,
    file: &Config,
    record: &mut Record,
) -> Result<(), Error> {
    if !hooks.1.is_empty() {
        let mut noted = record.clone();
        noted.note_ending(file);
        noted.store(name)?;
        *record = noted;
    }
    hooks::run_up(hooks, start, name, record).await
}

/// All routes and rules were in place before PostUp, so one that is not now is its doing.
async fn note_displaced(name: &str, record: &mut Record) -> Result<(), Error> {
    let host = Host::new(name, record.link)?;
    // A link that is down, or has left this namespace, loses its routes without anybody's choice.
    if host.link().await?.is_some_and(|link| link.is_up) {
        let absent = host.absent_routing(&record.steps).await?;
        record.displaced = absent.into_iter().map(|(step, _)| step.clone()).collect();
    }
    Ok(())
}

/// Otherwise peers would go on for 15 seconds using keys that we have lost.
async fn start_handshakes(name: &str) -> Result<(), Error> {
    let (mut client, mut request) = (Client::connect(name).await?, Request::default());
    let peers = client.statistics().await?.peers;
    for peer in peers.iter().filter(|peer| peer.endpoint.is_some()) {
        request.peer(&peer.public_key).line("handshake", true);
    }
    let set = client.set(&request).await;
    set.map_err(Error::doing("start handshakes"))
}
