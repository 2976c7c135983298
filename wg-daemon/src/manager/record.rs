//! What `up` did, kept beside the control socket so that it outlives a crash but
//! not a reboot. It holds no key, unless the text of a hook does.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wg_glue::PublicKey;

use super::bypass::Bypass;
use super::endpoints::Endpoints;
use crate::config::{Config, show_key};
use crate::error::Error;
use crate::manager::host::Step;
use crate::platform::files;
use crate::uapi::DIRECTORY;

/// A restart after an upgrade reads what the older release stored, so a change of
/// shape needs a new number and a reader for the old one.
const FORMAT: u32 = 1;
const EXTENSION: &str = "state";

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
    /// Whether there can be anything for the down hooks to undo.
    #[serde(skip)]
    pub(super) has_run_hook: bool,
    /// For when the file has been deleted or spoilt.
    pub(super) pre_down: Vec<String>,
    pub(super) post_down: Vec<String>,
    pub(super) save_config: bool,
    /// By public key.
    pub(super) peers: BTreeMap<String, FiledPeer>,
}

/// What the file last said, which the daemon's state cannot tell.
#[derive(Clone, Serialize, Deserialize)]
pub struct FiledPeer {
    pub endpoint: Option<String>,
    /// The endpoint is a new name, and the peer was left at its earlier address.
    pub(super) is_outdated: bool,
    pub(super) has_preshared_key: bool,
}

impl Record {
    pub fn load(interface: &str) -> Result<Option<Self>, Error> {
        load(&Self::path(interface))
    }

    pub(super) fn path(interface: &str) -> PathBuf {
        runtime_path(interface, EXTENSION)
    }

    /// An interface without a manager gets none: nothing would remove it.
    pub(super) fn store(&self, interface: &str) -> Result<(), Error> {
        match self.manager {
            Some(_) => store(&Self::path(interface), self),
            None => Ok(()),
        }
    }

    /// Makes the recorded steps this process's to undo. The caller holds the lock.
    pub(super) fn claim(&mut self, interface: &str) -> Result<(), Error> {
        self.manager = Some(std::process::id());
        self.store(interface)
    }

    pub fn peer(&self, key: &PublicKey) -> Option<&FiledPeer> {
        self.peers.get(&show_key(key.as_bytes()))
    }

    pub(super) fn note_peers(&mut self, config: &Config, endpoints: &Endpoints) {
        let peers = config.peers.iter().map(|peer| {
            let filed = FiledPeer {
                endpoint: peer.endpoint.as_ref().map(ToString::to_string),
                is_outdated: endpoints.outdated.contains(&peer.key),
                has_preshared_key: peer.preshared_key.is_some(),
            };
            (show_key(peer.key.as_bytes()), filed)
        });
        self.peers = peers.collect();
    }

    pub(super) fn note_ending(&mut self, config: &Config) {
        self.pre_down.clone_from(&config.hooks.pre_down);
        self.post_down.clone_from(&config.hooks.post_down);
        self.save_config = config.save;
    }

    /// A way to DNS that does not lead through the tunnel.
    pub(super) fn bypass(&self) -> Bypass {
        let mut bypass = Bypass {
            servers: self.name_servers.clone(),
            ..Bypass::default()
        };
        for step in &self.steps {
            match step {
                Step::Rules { mark, .. } => (bypass.mark, bypass.is_full_tunnel) = (*mark, true),
                Step::Dns(dns) => {
                    let servers = dns.servers.iter().filter_map(|ip| ip.parse().ok());
                    bypass.tunnel_servers = servers.collect();
                }
                _ => {}
            }
        }
        bypass
    }

    /// Control sockets are shared between network namespaces, but steps are not.
    pub(super) fn is_of_this_namespace(&self) -> bool {
        let both = self.namespace.zip(own_namespace());
        both.is_none_or(|(recorded, ours)| recorded == ours)
    }
}

pub fn own_namespace() -> Option<u64> {
    fs::metadata("/proc/self/ns/net").ok().map(|f| f.ino())
}

pub fn runtime_path(interface: &str, extension: &str) -> PathBuf {
    Path::new(DIRECTORY).join(format!("{interface}.{extension}"))
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    content: T,
}

pub fn store(path: &Path, content: &impl Serialize) -> Result<(), Error> {
    let format = FORMAT;
    let text = serde_json::to_vec(&Stored { format, content }).map_err(io::Error::from);
    text.and_then(|text| files::replace(path, &text))
        .map_err(Error::step(format!("write {}", path.display())))
}

pub fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, Error> {
    let text = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        text => text.map_err(Error::step(format!("read {}", path.display())))?,
    };
    let unusable = |cause: String| Error::Record(path.into(), cause);
    let damaged = |error| unusable(format!("it is damaged ({error})"));
    let header: Stored<serde::de::IgnoredAny> = serde_json::from_slice(&text).map_err(damaged)?;
    if header.format != FORMAT {
        let format = header.format;
        return Err(unusable(format!(
            "another release wrote it, in format {format}"
        )));
    }
    let stored: Stored<T> = serde_json::from_slice(&text).map_err(damaged)?;
    Ok(Some(stored.content))
}

#[cfg(test)]
mod tests {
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
