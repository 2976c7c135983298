//! `wg-daemon up`: raises the interface, and stays as its manager.
//!
//! Under systemd the link outlives this process, and any exit but [`Error::LinkKept`] releases
//! it. So once there is a link to keep, every failure ends in that error.

use std::ffi::OsString;
use std::fmt::Display;
use std::fs::File;
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use super::error::{Error, warn_of};
use super::host::{Host, Protection};
use super::names::LastSeen;
use super::packet_process::{Event, PacketProcess};
use super::record::Record;
use super::start::Starter;
use super::target::{Target, block_on};
use super::teardown::{Cause, tear_down};
use super::{save, state_files, watch};
use crate::daemon::{self, Settings};
use crate::platform::signals::{Signal, Signals};
use crate::platform::systemd::{self, Systemd};
use crate::platform::tun::{self, Tun};
use crate::platform::{self, process};
use crate::uapi::Client;

/// The unit's RestartKillSignal, which is how a restart is told from a stop.
const HAND_OVER: Signal = Signal::SIGUSR2;
const SIGNALS: [Signal; 4] = [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP, HAND_OVER];
/// The pause between two attempts to take a stored link over.
const RETRY_PAUSE: Duration = Duration::from_secs(3);

struct Manager {
    target: Target,
    systemd: Option<Systemd>,
    signals: Signals,
}

/// Why the manager stops.
enum Ending {
    Down(Cause),
    HandOver,
    Crash(Error),
}

/// `flags` are the settings again, for the packet process's command line.
pub fn up(
    conf: &Path,
    key_file: Option<&Path>,
    settings: &Settings,
    flags: &[OsString],
    protection: &Protection,
) -> Result<(), Error> {
    let stored = systemd::stored_queues().map_err(Error::doing("take the stored link"))?;
    let target = Target::new(conf)?;
    if let Err(error) =
        platform::log::start(&target.name, &settings.log).map_err(daemon::Error::from)
    {
        return keep_link(&stored, &error).unwrap_or(Err(error.into()));
    }
    let parent = (!settings.foreground)
        .then(process::fork_and_wait)
        .transpose();
    let parent = parent.map_err(Error::doing("start in the background"))?;
    block_on(async {
        let mut manager = Manager::new(target, Systemd::find().filter(|_| settings.foreground))?;
        let stored = manager.stored_link(stored, settings).await;
        let mut starter = Starter {
            target: &manager.target,
            key_file,
            settings,
            flags,
            protection,
            systemd: manager.systemd,
            signals: &mut manager.signals,
        };
        let started = match stored {
            Ok(None) => Ok(starter.raise(parent).await?),
            Ok(Some(tun)) => starter.resume(&tun).await,
            Err(error) => Err(error),
        };
        match started {
            Ok(process) => manager.run(process).await,
            Err(error) => manager.pause(&error).await,
        }
    })
}

/// Ends a start whose command line is wrong. It returns `None` if there is no link to keep.
pub fn refuse_start(cause: &dyn Display) -> Option<Result<(), Error>> {
    keep_link(&systemd::stored_queues().ok()?, cause)
}

/// Ends a start that cannot use its options, if a stored link is alive.
fn keep_link(stored: &[File], cause: &dyn Display) -> Option<Result<(), Error>> {
    let target = Target::new(tun::link_name(stored.first()?).ok()?.as_ref()).ok()?;
    platform::log::start_for_command();
    Some(block_on(async {
        let mut manager = Manager::new(target, Systemd::find())?;
        warn_of(manager.claim_record().await);
        manager.pause(cause).await
    }))
}

impl Manager {
    fn new(target: Target, systemd: Option<Systemd>) -> Result<Self, Error> {
        let signals = Signals::catch(&SIGNALS).map_err(Error::doing("catch signals"))?;
        Ok(Self {
            target,
            systemd,
            signals,
        })
    }

    /// The link that systemd has kept for us, if it is still the recorded one.
    async fn stored_link(
        &self,
        queues: Vec<File>,
        settings: &Settings,
    ) -> Result<Option<Tun>, Error> {
        let Some(systemd) = self.systemd.filter(|_| !queues.is_empty()) else {
            return Ok(None);
        };
        let name = &self.target.name;
        let tun = Tun::adopt(queues, settings.tun_offload).ok();
        let link = match Record::load(name)? {
            Some(record) => Host::new(name, record.link)?.link().await?,
            None => None,
        };
        let tun = link.and(tun);
        if tun.is_none() {
            systemd
                .empty_store()
                .map_err(Error::doing("notify systemd"))?;
        }
        Ok(tun)
    }

    /// Makes the earlier run's steps ours to undo.
    async fn claim_record(&self) -> Result<(), Error> {
        let name = &self.target.name;
        let _lock = state_files::lock(name).await?;
        Record::load(name)?.map_or(Ok(()), |mut record| record.claim(name))
    }

    /// Waits before systemd tries again. It sends no signal between two tries, so this is also
    /// when a stop can reach us.
    async fn pause(&mut self, error: &dyn Display) -> Result<(), Error> {
        log::error!("{error}");
        match tokio::time::timeout(RETRY_PAUSE, self.signals.next()).await {
            Ok(signal) if signal != HAND_OVER => self.lower(Cause::Signal).await,
            _ => Err(Error::LinkKept(self.target.name.clone())),
        }
    }

    async fn run(&mut self, mut process: PacketProcess) -> Result<(), Error> {
        let name = self.target.name.clone();
        process::trim_heap();
        if let Some(systemd) = self.systemd {
            tokio::spawn(watch::feed_watchdog(name.clone(), systemd));
            warn_of(systemd.ready().map_err(Error::doing("notify systemd")));
        }
        let outcome = match self.wait_for_ending(&mut process).await {
            Ending::Down(cause) => self.lower(cause).await,
            Ending::HandOver => self.hand_over().await,
            Ending::Crash(error) if self.systemd.is_some() => {
                log::error!("{error}");
                Err(Error::LinkKept(name))
            }
            // What was done to stop leaks stays, until somebody says `down`.
            Ending::Crash(error) => Err(error),
        };
        process.stop().await;
        outcome
    }

    /// Looks after the tunnel meanwhile. That has stopped when this returns.
    async fn wait_for_ending(&mut self, process: &mut PacketProcess) -> Ending {
        let is_unit = self.systemd.is_some();
        let mut watching = pin!(watch::run(&self.target.name, is_unit));
        loop {
            tokio::select! {
                biased;
                signal = self.signals.next() => match signal {
                    HAND_OVER if is_unit => return Ending::HandOver,
                    HAND_OVER => {}
                    _ => return Ending::Down(Cause::Signal),
                },
                event = process.next_event() => return match event {
                    Event::Signalled => Ending::Down(Cause::Signal),
                    Event::Ended(Ok(status)) if status.success() => Ending::Down(Cause::LinkLost),
                    Event::Ended(Ok(status)) => Ending::Crash(Error::DaemonEnded(status)),
                    Event::Ended(Err(error)) => Ending::Crash(Error::doing("wait for the daemon")(error)),
                },
                never = &mut watching => match never {},
            }
        }
    }

    /// Leaves the link and all the steps to the next run.
    async fn hand_over(&self) -> Result<(), Error> {
        let name = &self.target.name;
        let _lock = state_files::lock(name).await?;
        if let Some(mut record) = Record::load(name)?.filter(|record| record.save_config) {
            warn_of(save::save_or_copy(&self.target, &mut record).await);
        }
        let note_endpoints = async {
            let report = Client::connect(name).await?.statistics().await?;
            LastSeen::from_report(&report).store(name)
        };
        warn_of(note_endpoints.await);
        Ok(())
    }

    async fn lower(&self, cause: Cause) -> Result<(), Error> {
        let name = &self.target.name;
        if let Some(systemd) = self.systemd {
            warn_of(systemd.stopping().map_err(Error::doing("notify systemd")));
        }
        let _lock = state_files::lock(name).await?;
        // `down` may have been here first, and another `up` after it.
        let Some(mut record) = Record::load_own(name)? else {
            return Ok(());
        };
        let outcome = tear_down(&self.target, &mut record, cause).await;
        if cause == Cause::LinkLost && record.has_kill_switch() {
            log::warn!("{name} is gone, and its kill switch stays until `wg-daemon down {name}`");
        }
        outcome
    }
}
