//! Applies one added or removed peer to the interface that a file has raised.
//!
//! Unlike `reload`, it applies nothing else: other edits in the file keep waiting, and peers that
//! `wg set` added stay. Its locks keep other edits, and `up`, `down` and `reload`, away from the
//! file meanwhile.

use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use wg_engine::PublicKey;

use super::error::{Error, warn_of};
use super::fingerprint::Fingerprints;
use super::names::Endpoints;
use super::record::{Record, RecordedPeer};
use super::summary::Summary;
use super::target::Target;
use super::{host::Host, peers, state_files};
use crate::config::{self, Config, Document, PeerConfig, show_key};
use crate::platform::files;
use crate::platform::lock::Lock;
use crate::uapi::{self, Client, Report, Request};

pub struct PeerEdit {
    pub document: Document,
    name: String,
    /// The file itself, and not a link to it.
    path: PathBuf,
    interface: Interface,
    _locks: (File, Option<Lock>),
}

enum Interface {
    /// Nothing runs from this file.
    Down,
    /// The kernel or another daemon has a link of that name.
    Foreign,
    Up(Box<(Client, Report, Record)>),
}

impl PeerEdit {
    pub async fn begin(conf: &Path) -> Result<Self, Error> {
        let Target { name, path } = Target::new(conf)?;
        let failed = |verb| Error::doing(format!("{verb} {}", path.display()));
        let real_path = path.canonicalize().map_err(failed("read"))?;
        // The file is replaced by each edit, so its directory carries the lock.
        let directory = File::open(real_path.parent().unwrap_or(&real_path));
        let directory = directory.and_then(|directory| directory.lock().map(|()| directory));
        let directory = directory.map_err(failed("lock the directory of"))?;
        let lock = match state_files::lock(&name).await {
            // A user who cannot raise interfaces may still prepare a file.
            Err(Error::Control(uapi::Error::Directory(_, e)))
                if e.kind() == ErrorKind::PermissionDenied =>
            {
                None
            }
            lock => Some(lock?),
        };
        let document = Document::load(&path)?;
        Ok(Self {
            interface: Interface::find(&name, &real_path, &document.config).await?,
            document,
            name,
            path: real_path,
            _locks: (directory, lock),
        })
    }

    /// The interface's state, if this file has raised it.
    pub fn running(&self) -> Option<&Report> {
        match &self.interface {
            Interface::Up(up) => Some(&up.1),
            _ => None,
        }
    }

    /// The key that peers know the interface by. `key_file` counts as it does for `up`.
    pub fn public_key(&self, key_file: Option<&Path>) -> Result<Option<PublicKey>, Error> {
        let live = self.running().and_then(|running| running.public_key);
        if let Interface::Up(up) = &self.interface
            && up.2.key_source.is_some()
        {
            return Ok(live);
        }
        let key = key_file.map(config::load_private_key).transpose()?;
        let key = key.as_ref().or(self.document.config.private_key.as_ref());
        Ok(key.map(|key| key.public_key()).or(live))
    }

    /// Adds the peer to the file and the interface, and calls `deliver` to hand out its keys. If
    /// any of that fails, both are as they were.
    pub async fn add<E: From<Error>>(
        mut self,
        peer: PeerConfig,
        deliver: impl FnOnce() -> Result<(), E>,
    ) -> Result<(), E> {
        self.write(&self.document.with_peer(&peer))?;
        let applied = self.apply(&peer.key, Some(&peer)).await.map_err(E::from);
        let outcome = applied.and_then(|()| deliver());
        if outcome.is_err() {
            warn_of(self.apply(&peer.key, None).await);
            warn_of(self.write(&self.document.bytes));
        } else {
            self.warn_if_foreign();
        }
        outcome
    }

    /// Removes the peer from the file and the interface, or from neither.
    pub async fn remove(mut self, key: &PublicKey) -> Result<(), Error> {
        self.write(&self.document.without_peer(key))?;
        let outcome = self.apply(key, None).await;
        match outcome {
            Ok(()) => self.warn_if_foreign(),
            Err(_) => warn_of(self.write(&self.document.bytes)),
        }
        outcome
    }

    fn write(&self, contents: &[u8]) -> Result<(), Error> {
        let replaced = files::replace_keeping_owner(&self.path, contents);
        replaced.map_err(Error::doing(format!("write {}", self.path.display())))
    }

    /// Gives the daemon and the record this peer, or takes it from them.
    async fn apply(&mut self, key: &PublicKey, peer: Option<&PeerConfig>) -> Result<(), Error> {
        let Interface::Up(up) = &mut self.interface else {
            return Ok(());
        };
        let (client, _, record) = &mut **up;
        let alone = Config {
            peers: peer.cloned().into_iter().collect(),
            ..Config::default()
        };
        let mut request = Request::default();
        if peer.is_some() {
            let outputs = (&mut request, &mut Summary::default());
            let (endpoints, empty) = (Endpoints::default(), Report::default());
            peers::write_difference(outputs, &alone, &endpoints, &empty, record);
        } else {
            request.peer(key).line("remove", true);
        }
        let set = client.set(&request).await;
        set.map_err(Error::doing(format!("configure {}", self.name)))?;

        let key = show_key(key.as_bytes());
        if let Some(baseline) = &mut record.baseline {
            baseline.peers.remove(&key);
            baseline.peers.extend(Fingerprints::of(&alone).peers);
        }
        record.peers.remove(&key);
        record.peers.extend(peer.map(|peer| {
            let recorded = RecordedPeer {
                endpoint: None,
                is_outdated: false,
                has_preshared_key: peer.preshared_key.is_some(),
            };
            (key, recorded)
        }));
        // A stale record costs no more than a `file-changed` in `status`.
        warn_of(record.store(&self.name));
        Ok(())
    }

    fn warn_if_foreign(&self) {
        if let Interface::Foreign = self.interface {
            let (name, path) = (&self.name, self.path.display());
            log::warn!(
                "only the file is changed, since wg-daemon does not serve the link {name}; apply \
                 it with: wg syncconf {name} <(wg-quick strip {path})"
            );
        }
    }
}

impl Interface {
    async fn find(name: &str, path: &Path, file: &Config) -> Result<Self, Error> {
        let Some(mut client) = Client::find(name).await? else {
            let link = Host::find(name).await?;
            return Ok(link.map_or(Self::Down, |_| Self::Foreign));
        };
        let live = match client.statistics().await {
            Err(uapi::Error::OtherDaemon(_)) => return Ok(Self::Foreign),
            live => live?,
        };
        let record = Record::load(name)?.unwrap_or_default();
        // A file of the same name elsewhere, such as a draft, must not touch the interface.
        let is_its_file = match (record.is_from(path), &file.private_key) {
            (Some(is_from), _) => is_from,
            (None, Some(key)) => live.public_key == Some(key.public_key()),
            (None, None) => true,
        };
        if !is_its_file {
            log::warn!("{name} runs from another file, and is left alone");
            return Ok(Self::Down);
        }
        Ok(Self::Up(Box::new((client, live, record))))
    }
}
