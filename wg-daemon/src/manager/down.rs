//! `wg-daemon down`, and the manager's own way down.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use nix::sys::signal::{Signal, kill};

use super::blocking::{Client, Report};
use super::endpoints::Known;
use super::lock::Lock;
use super::record::Record;
use super::{Target, hooks, reload, warn_of};
use crate::config::{self, Config, Endpoint, PeerConfig as Peer};
use crate::error::Error;
use crate::manager::host::Host;
use crate::platform::clock;
use crate::uapi::{ensure_unclaimed, socket_path};

/// How long the daemon may take to notice that its link is gone.
const EXIT_PATIENCE: Duration = Duration::from_secs(3);

pub fn down(conf: &Path) -> Result<(), Error> {
    let target = Target::new(conf)?;
    let name = &target.name;
    let _lock = Lock::take(name)?;
    let record = match Record::load(name)? {
        Some(record) if record.is_of_this_namespace() => record,
        Some(_) => return Err(Error::OtherNamespace(name.clone())),
        None => {
            let client = Client::connect(name)?;
            reload::infer_record(&target, &Config::load(&target.path)?, &client)?
        }
    };
    lower(&target, record, Unsaved::Stop)
}

/// What to do if SaveConfig fails.
#[derive(Clone, Copy, PartialEq)]
pub enum Unsaved {
    /// Leave the interface up, since it holds the only copy of its peers.
    Stop,
    /// Write that copy beside the file.
    GoOn,
}

/// Undoes all that the record lists, with the hooks, whether or not the daemon
/// still runs. It goes on past a failure. The caller holds the lock.
pub fn lower(target: &Target, mut record: Record, unsaved: Unsaved) -> Result<(), Error> {
    let name = &target.name;
    let config = Config::load_quietly(&target.path);
    match &config {
        Ok(config) => record.note_ending(config),
        Err(error) => log::warn!("{error}; using the hooks that were last loaded"),
    }
    if record.save_config && unsaved == Unsaved::Stop && Client::find(name)?.is_some() {
        // PreDown may open a firewall, so it must not run for an interface that stays.
        let unwritable = Error::step(format!("write {}", target.path.display()));
        let rehearsed = config
            .map_err(Error::from)
            .and_then(|_| config::rehearse_save(&target.path).map_err(unwritable));
        rehearsed.map_err(|error| Error::Unsaved(error.into()))?;
    }
    let mut outcome = hooks::run_down("PreDown", &record.pre_down, name);
    if record.save_config {
        match save(target, &record, unsaved) {
            Err(Error::NotUp(_)) => log::warn!("not saving {name}: its daemon is gone"),
            Err(error) if unsaved == Unsaved::Stop => return Err(Error::Unsaved(error.into())),
            saved => outcome = outcome.and(saved),
        }
    }
    let removed = remove(target, &record);
    outcome
        .and(removed)
        .and(hooks::run_down("PostDown", &record.post_down, name))
}

/// Removes the link, the daemon, the other steps and the files, and runs no hook.
fn remove(target: &Target, record: &Record) -> Result<(), Error> {
    let name = &target.name;
    let mut host = Host::new(name, record.link)?;
    // The name or the number may since have gone to another link.
    if target.link() == Some(record.link) {
        let client = Client::find(name)?;
        let deleted = host.routing.delete_link(record.link);
        deleted.map_err(Error::step(format!("delete {name}")))?;
        if let Some(client) = client.filter(|client| !client.ends_within(EXIT_PATIENCE)) {
            log::warn!("killing the daemon of {name}, which is stuck");
            let _ = client.pid().map(|pid| kill(pid, Signal::SIGKILL));
            client.ends_within(EXIT_PATIENCE);
            // Its listener may close after our connection, and would look alive.
            warn_of(ensure_unclaimed(name).map_err(Into::into));
        }
    }
    let mut steps = record.steps.clone();
    steps.retain(|step| !step.goes_with_link());
    // If this fails the record stays, for another try.
    host.remove(&steps, &[])?;
    forget(name)
}

/// Removes the interface's files, and the socket of a daemon that died.
pub fn forget(name: &str) -> Result<(), Error> {
    let stale_socket = Client::find(name)?.is_none().then(|| socket_path(name));
    for path in stale_socket
        .into_iter()
        .chain([Known::path(name), Record::path(name)])
    {
        match fs::remove_file(&path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                return Err(Error::Step(format!("remove {}", path.display()), error));
            }
            _ => {}
        }
    }
    Ok(())
}

/// Writes the running configuration over the file. A file that no longer reads is
/// somebody's unfinished edit, and is left alone.
pub fn save(target: &Target, record: &Record, unsaved: Unsaved) -> Result<(), Error> {
    let client = Client::connect(&target.name)?;
    let write = |config: &Config, path: &Path| {
        let mut host = Host::new(&target.name, record.link)?;
        let running = as_running(config, client.configuration()?, &mut host)?;
        config::save(&running, path).map_err(Error::step(format!("write {}", path.display())))
    };
    let saved = match Config::load_quietly(&target.path) {
        Ok(config) if config.save => write(&config, &target.path),
        loaded => loaded.map(drop).map_err(Error::from),
    };
    if saved.is_err() && unsaved == Unsaved::GoOn {
        let now = clock::now().unix.as_secs();
        let copy = target.path.with_added_extension(format!("unsaved-{now}"));
        let tell = |()| log::warn!("the running configuration is in {}", copy.display());
        warn_of(write(&Config::default(), &copy).map(tell));
    }
    saved
}

/// `config` with all that can change at run time as it now is.
pub fn as_running(config: &Config, live: Report, host: &mut Host) -> Result<Config, Error> {
    let unreadable = || Error::system("read the link's state");
    let mut addresses = host.routing.addresses(host.index).map_err(unreadable())?;
    addresses.retain(|net| match net.addr() {
        std::net::IpAddr::V6(ip) if ip.is_unicast_link_local() => config.addresses.contains(net),
        _ => true,
    });
    let mtu = config.mtu.map(|_| host.routing.mtu(host.index));
    let filed: HashMap<_, _> = config.peers.iter().map(|p| (p.key, &p.endpoint)).collect();
    let peers = live.peers.into_iter().map(|peer| Peer {
        endpoint: match filed.get(&peer.public_key) {
            // The name will outlast the address that it has today.
            Some(Some(name @ Endpoint::Name(..))) => Some(name.clone()),
            _ => peer
                .endpoint
                .filter(|e| e.port() != 0)
                .map(Endpoint::Address),
        },
        key: peer.public_key,
        name: peer.name.into(),
        preshared_key: peer.preshared_key,
        keepalive_seconds: peer.keepalive_seconds,
        allowed_ips: peer.allowed_ips,
    });
    Ok(Config {
        public_endpoint: config.public_endpoint.clone(),
        peers: peers.collect(),
        private_key: live.private_key,
        listen_port: Some(live.listen_port).filter(|port| *port != 0),
        fwmark: Some(live.fwmark).filter(|mark| *mark != 0),
        addresses,
        dns: config.dns.clone(),
        mtu: mtu.transpose().map_err(unreadable())?,
        table: config.table,
        hooks: config.hooks.clone(),
        save: config.save,
    })
}

/// Clears away what an earlier run left, before a new one.
pub fn clear_leftovers(target: &Target, record: Record) -> Result<(), Error> {
    let name = &target.name;
    if !record.is_of_this_namespace() {
        return forget(name);
    }
    log::warn!("cleaning up after an earlier run of {name}");
    abandon(target, &record)
}

/// Undoes a run that ended halfway. Nothing is saved, and no hook stops it.
pub fn abandon(target: &Target, record: &Record) -> Result<(), Error> {
    warn_of(hooks::run_down("PreDown", &record.pre_down, &target.name));
    remove(target, record)?;
    warn_of(hooks::run_down("PostDown", &record.post_down, &target.name));
    Ok(())
}
