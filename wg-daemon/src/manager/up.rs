//! `wg-daemon up`: raises the interface, and stays as its manager.

use std::ffi::OsString;
use std::fmt::Display;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use nix::poll::PollTimeout;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use super::blocking::{Client, Report, Request};
use super::down::{self, Unsaved};
use super::endpoints::Known;
use super::hooks::{self, Start};
use super::lock::Lock;
use super::record::{self, Record};
use super::server::Server;
use super::systemd::{self, Systemd};
use super::tend::{self, Notebook};
use super::{Target, change, warn_of};
use crate::config::Config;
use crate::daemon;
use crate::daemon::Settings as Options;
use crate::error::Error;
use crate::platform::log as logging;
use crate::platform::poll::{readable, wait};
use crate::platform::process::{self, Parent};
use crate::platform::tun::{self, Tun};

/// The unit's RestartKillSignal, which is how a restart is told from a stop.
const HAND_OVER: Signal = Signal::SIGUSR2;
const STOP: [Signal; 3] = [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP];
/// Between attempts to take a stored link over.
const RETRY_PAUSE: Duration = Duration::from_secs(3);

struct Manager {
    target: Target,
    systemd: Option<Systemd>,
    signals: SignalFd,
}

/// `flags` are the options again, for the daemon's command line.
pub fn up(conf: &Path, options: &Options, flags: &[OsString]) -> Result<(), Error> {
    let stored = systemd::stored_queues().map_err(Error::system("take the stored link"))?;
    let target = Target::new(conf)?;
    if let Err(error) = logging::start(&target.name, &options.log).map_err(daemon::Error::from) {
        return keep_link(&stored, &error).unwrap_or(Err(error.into()));
    }
    let parent = (!options.foreground)
        .then(process::fork_and_wait)
        .transpose();
    let parent = parent.map_err(Error::system("start in the background"))?;
    let manager = Manager {
        target,
        systemd: Systemd::find().filter(|_| options.foreground),
        signals: catch_signals().map_err(Error::system("catch signals"))?,
    };
    let resumed = manager.stored_link(stored, options).and_then(|link| {
        link.map(|(tun, record)| manager.resume(&tun, record, flags))
            .transpose()
    });
    let server = match resumed {
        Ok(Some(server)) => server,
        Ok(None) => manager.raise(parent, options, flags)?,
        Err(error) => return manager.pause(&error),
    };
    process::trim_heap();
    manager.run(server)
}

/// Ends a start whose command line is wrong. `None` if there is no link to keep.
pub fn refuse_start(cause: &dyn Display) -> Option<Result<(), Error>> {
    keep_link(&systemd::stored_queues().ok()?, cause)
}

/// Ends a start that cannot use its options, if a stored link is alive. A plain failure
/// would have systemd release that link, and with it a full tunnel's traffic.
fn keep_link(stored: &[File], cause: &dyn Display) -> Option<Result<(), Error>> {
    let target = Target::new(tun::link_name(stored.first()?).ok()?.as_ref()).ok()?;
    logging::start_for_command();
    let manager = Manager {
        target,
        systemd: Systemd::find(),
        signals: catch_signals().ok()?,
    };
    warn_of(manager.claim_record());
    Some(manager.pause(cause))
}

fn catch_signals() -> nix::Result<SignalFd> {
    let signals = SigSet::from_iter(STOP.into_iter().chain([HAND_OVER, Signal::SIGCHLD]));
    signals.thread_block()?;
    SignalFd::with_flags(&signals, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)
}

impl Manager {
    /// Raises the interface from nothing. A failure leaves nothing.
    fn raise(
        &self,
        parent: Option<Parent>,
        options: &Options,
        flags: &[OsString],
    ) -> Result<Server, Error> {
        let Target { name, path } = &self.target;
        let config = Config::load(path)?;
        let _lock = Lock::take(name)?;
        if crate::uapi::ensure_unclaimed(name).is_err() {
            return Err(Error::AlreadyUp(name.clone()));
        }
        if let Some(record) = Record::load(name)? {
            down::clear_leftovers(&self.target, record)?;
        }
        if self.target.link().is_some() {
            return Err(Error::LinkExists(name.clone()));
        }

        let tun = super::blocking::runtime()?.block_on(daemon::create_tun(name, options))?;
        let mut record = Record {
            manager: Some(std::process::id()),
            namespace: record::own_namespace(),
            link: self
                .target
                .link()
                .ok_or_else(|| Error::NotUp(name.clone()))?,
            ..Record::default()
        };
        // It outlives a failure until the down hooks have run, as they may ask it.
        let mut server = None;
        let raised = Server::start(name, &tun.descriptors(), flags).and_then(|started| {
            server = Some(started);
            self.configure(&config, Start::Fresh, &mut record)?;
            self.check_interrupted()?;
            self.systemd
                .map_or(Ok(()), |systemd| systemd.store(&tun.descriptors()))?;
            log::info!("{name} is up");
            if let Some(parent) = parent {
                // Not before now, since a hook may want the terminal.
                nix::unistd::setsid().map_err(Error::system("leave the terminal"))?;
                // This fails if the caller has been interrupted.
                daemon::detach(parent, options)?;
            }
            server.take().ok_or_else(|| Error::NotUp(name.clone()))
        });
        raised.inspect_err(|_| {
            if record.has_run_hook {
                record.note_ending(&config);
            }
            warn_of(down::abandon(&self.target, &record));
        })
    }

    /// The link that systemd has kept for us, if it is still the recorded one.
    fn stored_link(
        &self,
        queues: Vec<File>,
        options: &Options,
    ) -> Result<Option<(Tun, Record)>, Error> {
        let Some(systemd) = self.systemd.filter(|_| !queues.is_empty()) else {
            return Ok(None);
        };
        let tun = Tun::adopt(queues, options.tun_offload).ok();
        let record = Record::load(&self.target.name)?;
        let record = record.filter(|record| self.target.link() == Some(record.link));
        let link = tun.zip(record);
        if link.is_none() {
            systemd.empty_store()?;
        }
        Ok(link)
    }

    /// Takes over a link that is already routed. A failure leaves it so, and closed.
    fn resume(&self, tun: &Tun, mut record: Record, flags: &[OsString]) -> Result<Server, Error> {
        let Target { name, path } = &self.target;
        let _lock = Lock::take(name)?;
        record.claim(name)?;
        let config = Config::load(path)?;
        let server = Server::start(name, &tun.descriptors(), flags)?;
        self.configure(&config, Start::Resumed, &mut record)?;
        // Peers would go on using the keys that we have lost for 15 seconds.
        let (client, mut request) = (Client::connect(name)?, Request::default());
        for peer in client
            .statistics()?
            .peers
            .iter()
            .filter(|peer| peer.endpoint.is_some())
        {
            request.peer(&peer.public_key).line("handshake", true);
        }
        client
            .set(&request)
            .map_err(Error::system("start handshakes"))?;
        log::info!("{name} is up again, on the link that was kept");
        Ok(server)
    }

    /// Gives a new daemon and its link all that the file says, hooks included.
    fn configure(&self, config: &Config, start: Start, record: &mut Record) -> Result<(), Error> {
        let name = &self.target.name;
        hooks::run_up(("PreUp", &config.hooks.pre_up), start, name, record)?;
        let client = Client::connect(name)?;
        let known = match start {
            Start::Fresh => {
                self.check_interrupted()?;
                let live = client.statistics()?;
                (record.listen_port, record.fwmark) = (live.listen_port, live.fwmark);
                record.name_servers = super::bypass::name_servers();
                Known::default()
            }
            // Endpoints only save time.
            Start::Resumed => record::load(&Known::path(name))
                .ok()
                .flatten()
                .unwrap_or_default(),
        };
        let endpoints = known.choose(config, record);
        let daemon = (&client, &Report::default());
        warn_of(change::apply(name, config, &endpoints, daemon, record)?.tidied);
        record.store(name)?;
        hooks::run_up(("PostUp", &config.hooks.post_up), start, name, record)?;
        record.note_ending(config);
        record.store(name)
    }

    /// Waits before systemd tries again. It sends no signal between two tries, so this
    /// is also when a stop can reach us.
    fn pause(&self, error: &dyn Display) -> Result<(), Error> {
        log::error!("{error}");
        let deadline = std::time::Instant::now() + RETRY_PAUSE;
        while let Some(left) = deadline.checked_duration_since(std::time::Instant::now()) {
            match self.next_signal(left.try_into().unwrap_or(PollTimeout::ZERO))? {
                Some(HAND_OVER) => break,
                Some(signal) if STOP.contains(&signal) => return self.lower(),
                _ => {}
            }
        }
        Err(Error::LinkKept(self.target.name.clone()))
    }

    /// Makes the earlier run's steps ours to undo.
    fn claim_record(&self) -> Result<(), Error> {
        let name = &self.target.name;
        let _lock = Lock::take(name)?;
        Record::load(name)?.map_or(Ok(()), |mut record| record.claim(name))
    }

    fn run(&self, mut server: Server) -> Result<(), Error> {
        let name = &self.target.name;
        let notebook = Arc::new(Notebook::new(name, self.systemd.is_some()));
        let shared = notebook.clone();
        std::thread::spawn(move || tend::run(&shared));
        if let Some(systemd) = self.systemd {
            let name = name.clone();
            std::thread::spawn(move || systemd.feed_watchdog(&name));
            warn_of(systemd.notify("READY=1"));
        }
        loop {
            match server.exit_status() {
                // Its link was deleted, or it was told to stop.
                Some(status) if status.success() => break,
                Some(status) if self.systemd.is_some() => {
                    log::error!("{}", Error::DaemonEnded(status));
                    return Err(Error::LinkKept(name.clone()));
                }
                // What hooks did to stop leaks stays, until somebody says `down`.
                Some(status) => return Err(Error::DaemonEnded(status)),
                None => {}
            }
            match self.next_signal(PollTimeout::NONE)? {
                Some(HAND_OVER) if self.systemd.is_some() => return self.hand_over(&notebook),
                Some(signal) if STOP.contains(&signal) => break,
                _ => {}
            }
        }
        notebook.close();
        self.lower()
    }

    /// Leaves the link and all the steps to the next run.
    fn hand_over(&self, notebook: &Notebook) -> Result<(), Error> {
        let name = &self.target.name;
        let _lock = Lock::take(name)?;
        if let Some(record) = Record::load(name)?.filter(|record| record.save_config) {
            warn_of(down::save(&self.target, &record, Unsaved::GoOn));
        }
        let report = Client::connect(name).and_then(|client| client.statistics());
        warn_of(report.map(|report| notebook.note(&report)));
        notebook.close();
        Ok(())
    }

    fn lower(&self) -> Result<(), Error> {
        let name = &self.target.name;
        if let Some(systemd) = self.systemd {
            warn_of(systemd.notify("STOPPING=1"));
        }
        let is_ours = |record: &Record| record.manager == Some(std::process::id());
        let _lock = Lock::take(name)?;
        // `down` may have been here first, and another `up` after it.
        match Record::load(name)?.filter(is_ours) {
            Some(record) => down::lower(&self.target, record, Unsaved::GoOn),
            None => Ok(()),
        }
    }

    fn next_signal(&self, timeout: PollTimeout) -> Result<Option<Signal>, Error> {
        let failed = || Error::system("wait for signals");
        wait(&mut [readable(&self.signals)], timeout).map_err(failed())?;
        let caught = self
            .signals
            .read_signal()
            .map_err(|errno| failed()(errno.into()))?;
        Ok(caught.and_then(|caught| Signal::try_from(caught.ssi_signo.cast_signed()).ok()))
    }

    fn check_interrupted(&self) -> Result<(), Error> {
        while let Some(signal) = self.next_signal(PollTimeout::ZERO)? {
            if signal != Signal::SIGCHLD {
                return Err(Error::Interrupted(signal));
            }
        }
        Ok(())
    }
}
