//! What `up` did, so that any later process can undo it.
//!
//! The record lists every step that is done or may be, so it is stored before a step is taken.
//! It holds no key, unless the text of a hook does.

use std::collections::{BTreeMap, HashSet};
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use wg_engine::PublicKey;

use super::error::Error;
use super::fingerprint::Fingerprints;
use super::hook_changes::HookChanges;
use super::host::{Protection, Step};
use super::key_source::KeySource;
use super::state_files::{self, is_default};
use crate::config::{Config, show_key};
use crate::platform::files::Draft;
use crate::platform::namespace;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Record {
    /// The manager's process id; `None` for an interface that `up` did not raise.
    pub(super) manager: Option<u32>,
    /// The inode of the network namespace.
    pub(super) namespace: Option<u64>,
    pub(super) link: u32,
    pub(super) listen_port: u16,
    pub(super) fwmark: u32,
    /// All that is done, and while a change is under way all that may be.
    pub(super) steps: Vec<Step>,
    /// The host's name servers before the tunnel came up.
    pub(super) name_servers: Vec<IpAddr>,
    /// The up hooks that have run and left the daemon alone.
    pub(super) host_hooks: Vec<String>,
    /// The down hooks and SaveConfig, for when the file has been deleted or spoilt.
    pub(super) pre_down: Vec<String>,
    pub(super) post_down: Vec<String>,
    pub(super) save_config: bool,
    /// The file's peers, by public key.
    pub(super) peers: BTreeMap<String, RecordedPeer>,

    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) stage: Stage,
    /// The steps that may never have happened. Failing to undo one is no error.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) unconfirmed: Vec<Step>,
    /// The steps that an up hook removed or moved. They are not put back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) displaced: Vec<Step>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) protection: Protection,
    /// What the other up hooks did to the daemon, in the order in which they ran.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) hook_changes: Vec<HookChanges>,
    /// The file, if its path is UTF-8.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) path: Option<String>,
    /// Where the private key comes from, if not from the file.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) key_source: Option<KeySource>,
    /// The file as it was when it last agreed with the daemon.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) baseline: Option<Fingerprints>,
}

/// How far the interface has come, so that whoever finishes after a crash repeats no hook.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    /// The daemon may not have the file's peers yet.
    Starting,
    #[default]
    Up,
    /// The record lists only the down hooks that have not run yet.
    Stopping,
}

/// What the file last said of a peer, where the daemon's state cannot tell.
#[derive(Clone, Serialize, Deserialize)]
pub struct RecordedPeer {
    pub endpoint: Option<String>,
    /// The endpoint is a new name, and the peer was left at its earlier address.
    pub(super) is_outdated: bool,
    pub(super) has_preshared_key: bool,
}

impl RecordedPeer {
    /// By public key. The `outdated` peers were left at an earlier address.
    pub(super) fn of_all(file: &Config, outdated: &HashSet<PublicKey>) -> BTreeMap<String, Self> {
        let peers = file.peers.iter().map(|peer| {
            let recorded = Self {
                endpoint: peer.endpoint.as_ref().map(ToString::to_string),
                is_outdated: outdated.contains(&peer.key),
                has_preshared_key: peer.preshared_key.is_some(),
            };
            (show_key(peer.key.as_bytes()), recorded)
        });
        peers.collect()
    }
}

impl Record {
    pub fn load(interface: &str) -> Result<Option<Self>, Error> {
        state_files::load(&Self::path(interface))
    }

    /// The records of the other interfaces in this network namespace.
    pub(super) fn of_others(interface: &str) -> impl Iterator<Item = Self> {
        let names = state_files::recorded_interfaces().into_iter();
        let records = names.filter(move |name| name != interface);
        let records = records.filter_map(|name| Self::load(&name).ok()?);
        records.filter(Self::is_of_this_namespace)
    }

    /// The record, if this process is the interface's manager.
    pub(super) fn load_own(interface: &str) -> Result<Option<Self>, Error> {
        let is_own = |record: &Self| record.manager == Some(std::process::id());
        Ok(Self::load(interface)?.filter(is_own))
    }

    pub(super) fn path(interface: &str) -> PathBuf {
        state_files::path(interface, state_files::RECORD)
    }

    /// An interface without a manager gets no file, since nothing would remove it.
    pub(super) fn store(&self, interface: &str) -> Result<(), Error> {
        match self.manager {
            Some(_) => state_files::store(&Self::path(interface), self),
            None => Ok(()),
        }
    }

    /// Like [`Self::store`], but the file changes only when the draft is committed.
    pub(super) fn prepare(&self, interface: &str) -> Result<Option<Draft>, Error> {
        let prepare = |_| state_files::prepare(&Self::path(interface), self);
        self.manager.map(prepare).transpose()
    }

    /// Makes the recorded steps this process's to undo. The caller holds the lock.
    pub(super) fn claim(&mut self, interface: &str) -> Result<(), Error> {
        self.manager = Some(std::process::id());
        self.store(interface)
    }

    /// Whether this is the file that the interface was raised from, if that is known.
    pub(super) fn is_from(&self, file: &Path) -> Option<bool> {
        let raised = Path::new(self.path.as_ref()?).canonicalize();
        Some(raised.is_ok_and(|raised| file.canonicalize().is_ok_and(|file| file == raised)))
    }

    /// What `file` is compared with to find edits. Its own key does not count while another is
    /// in use.
    pub(super) fn baseline_for(&self, file: &Fingerprints) -> Option<Fingerprints> {
        let mut baseline = self.baseline.clone()?;
        if self.key_source.is_some() {
            baseline.private_key = file.private_key;
        }
        Some(baseline)
    }

    pub fn peer(&self, key: &PublicKey) -> Option<&RecordedPeer> {
        self.peers.get(&show_key(key.as_bytes()))
    }

    /// Notes what the file wants done when the interface goes down.
    pub(super) fn note_ending(&mut self, config: &Config) {
        self.pre_down.clone_from(&config.hooks.pre_down);
        self.post_down.clone_from(&config.hooks.post_down);
        self.save_config = config.save;
    }

    /// Control sockets are shared between network namespaces, but steps are not.
    pub(super) fn is_of_this_namespace(&self) -> bool {
        let both = self.namespace.zip(namespace::own());
        both.is_none_or(|(recorded, ours)| recorded == ours)
    }

    /// The steps that are put back when they vanish.
    pub(super) fn maintained_steps(&self) -> impl Iterator<Item = &Step> {
        let displaced: HashSet<_> = self.displaced.iter().collect();
        self.steps.iter().filter(move |s| !displaced.contains(s))
    }

    /// Whether this up hook has run, and what it did to the daemon is known.
    pub(super) fn has_seen(&self, hook: &str) -> bool {
        let of_daemon = self.hook_changes.iter().map(|changes| &changes.hook);
        of_daemon.chain(&self.host_hooks).any(|seen| seen == hook)
    }

    /// Whether the file or a hook chose the port, so that peers can have been told of it.
    pub(super) fn has_fixed_port(&self) -> bool {
        let unset = Fingerprints::of(&Config::default()).listen_port;
        self.baseline
            .as_ref()
            .is_none_or(|file| file.listen_port != unset)
            || self.hook_changes.iter().any(|changes| changes.listen_port)
    }

    pub(super) fn has_down_hooks(&self) -> bool {
        !(self.pre_down.is_empty() && self.post_down.is_empty())
    }

    pub(super) fn has_kill_switch(&self) -> bool {
        self.steps.iter().any(Step::is_kill_switch)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::state_files::{load, store};
    use super::*;

    /// Every later release must still read this.
    const FORMAT_1: &str = r#"{"format":1,"content":{"manager":7,"namespace":8,"link":3,
        "listen_port":4000,"fwmark":51820,"steps":[{"link":{"mtu":1420,"automatic":true}},
        {"address":"10.0.0.1/24"},{"route":{"to":"0.0.0.0/0","table":51820}},"source-mark",
        {"rules":{"ipv6":false,"mark":51820,"priority":32765}},
        {"firewall":{"ipv4":true,"ipv6":false,"mark":51820,"addresses":["10.0.0.1"]}},
        {"dns":{"servers":["10.0.0.2"],"search":[]}}],"name_servers":["192.0.2.53"],
        "host_hooks":["true"],"pre_down":["true"],"post_down":[],"save_config":false,
        "peers":{"key":{"endpoint":"a.example:1","is_outdated":false,"has_preshared_key":true}}}}"#;

    fn read(text: &str) -> Result<Option<Record>, Error> {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, text).unwrap();
        load(file.path())
    }

    #[test]
    fn the_first_format_is_read_and_written() {
        let file = tempfile::NamedTempFile::new().unwrap();
        store(file.path(), &read(FORMAT_1).unwrap()).unwrap();
        let expected: String = FORMAT_1.split_whitespace().collect();
        assert_eq!(fs::read_to_string(&file).unwrap(), expected);
    }

    #[test]
    fn an_unknown_format_is_refused_by_name() {
        let error = read(r#"{"format":2,"content":0}"#).err().unwrap();
        assert!(error.to_string().contains("format 2"), "{error}");
    }
}
