//! Configuration files in wg-quick's format. Every command reads them here.

mod block;
mod comments;
mod diagnostic;
mod edit;
mod error;
mod lint;
mod parse;
mod tables;
mod text;
mod values;
mod write;

#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, Read};
use std::net::{IpAddr, SocketAddr};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use wg_glue::{PresharedKey, PrivateKey, PublicKey};
use zeroize::Zeroizing;

use diagnostic::Diagnostics;

pub use comments::parse_name;
pub use edit::Document;
pub use error::Error;
pub use values::{
    endpoint as parse_endpoint, parse_public_key, printable, read_private_key, show_key,
};
pub use write::save;

const DIRECTORY: &str = "/etc/wireguard";
/// Room for as many peers and prefixes as an interface can hold, so that whatever is
/// saved can be read again.
const MAX_FILE_LEN: u64 = 2 << 30;
/// A pipe does not tell its length, so this much is set aside for one.
const MAX_PIPE_LEN: u64 = 16 << 20;
/// The limit of the kernel.
const MAX_INTERFACE_NAME_LEN: usize = 15;
pub const LEAST_IPV6_MTU: u32 = 1280;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Config {
    /// Boxed, so that moving the configuration leaves no copy of it behind.
    pub private_key: Option<Box<PrivateKey>>,
    pub listen_port: Option<u16>,
    pub fwmark: Option<u32>,
    pub addresses: Vec<IpNet>,
    pub dns: Dns,
    pub mtu: Option<u32>,
    pub table: Table,
    pub hooks: Hooks,
    pub save: bool,
    /// Where clients find this interface, from a comment. Only `peer add` uses it.
    pub public_endpoint: Option<Endpoint>,
    pub peers: Vec<PeerConfig>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PeerConfig {
    pub key: PublicKey,
    /// Empty for none.
    pub name: String,
    pub preshared_key: Option<Box<PresharedKey>>,
    pub endpoint: Option<Endpoint>,
    pub keepalive_seconds: u16,
    /// No two peers have the same prefix.
    pub allowed_ips: Vec<IpNet>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Endpoint {
    Address(SocketAddr),
    Name(String, u16),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Dns {
    /// Addresses, some with a zone. A dubious file may add other words, such as a URL.
    pub servers: Vec<String>,
    pub search: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Table {
    #[default]
    Auto,
    Off,
    Number(u32),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hooks {
    pub pre_up: Vec<String>,
    pub post_up: Vec<String>,
    pub pre_down: Vec<String>,
    pub post_down: Vec<String>,
}

impl Config {
    /// Reads a file, and prints what is wrong or doubtful in it.
    pub fn load(path: &Path) -> Result<Self, Error> {
        Self::load_with_key(path, None)
    }

    /// As [`Self::load`], but a `key` from elsewhere takes the place of the file's `PrivateKey`.
    /// The result must then not be written to the file.
    pub fn load_with_key(path: &Path, key: Option<Box<PrivateKey>>) -> Result<Self, Error> {
        let (config, diagnostics) = Self::read(path, key)?;
        diagnostics.print(path);
        diagnostics.verdict(path).map(|()| config)
    }

    /// For a file whose warnings have been shown before.
    pub fn load_quietly(path: &Path) -> Result<Self, Error> {
        let (config, diagnostics) = Self::read(path, None)?;
        diagnostics.verdict(path).map(|()| config)
    }

    fn read(path: &Path, key: Option<Box<PrivateKey>>) -> Result<(Self, Diagnostics), Error> {
        let unreadable = |error| Error::Unreadable(path.into(), error);
        let (bytes, mode) = read_bounded(path).map_err(unreadable)?;
        let parsed = parse::parse_with_key(&bytes, mode, key);
        Ok((parsed.config, parsed.diagnostics))
    }

    /// Whether all traffic of some family goes through the tunnel by policy rules.
    pub fn is_full_tunnel(&self) -> bool {
        self.table == Table::Auto && self.peers.iter().any(PeerConfig::takes_everything)
    }
}

impl PeerConfig {
    pub fn takes_everything(&self) -> bool {
        self.allowed_ips.iter().any(|net| net.prefix_len() == 0)
    }
}

impl Endpoint {
    pub fn with_port(self, port: u16) -> Self {
        match self {
            Self::Address(address) => Self::Address(SocketAddr::new(address.ip(), port)),
            Self::Name(host, _) => Self::Name(host, port),
        }
    }

    pub fn port(&self) -> u16 {
        match self {
            Self::Address(address) => address.port(),
            Self::Name(_, port) => *port,
        }
    }
}

impl std::fmt::Display for Endpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Address(address) => address.fmt(f),
            Self::Name(zoned, port) if zoned.contains(':') => write!(f, "[{zoned}]:{port}"),
            Self::Name(host, port) => write!(f, "{host}:{port}"),
        }
    }
}

/// Reads a file that holds a private key and nothing else.
pub fn load_private_key(path: &Path) -> Result<Box<PrivateKey>, Error> {
    let (bytes, _) = read_bounded(path).map_err(|error| Error::Unreadable(path.into(), error))?;
    let refuse = |cause| Error::NotAKey(path.into(), cause);
    let key = Box::new(read_private_key(&bytes[..]).map_err(refuse)?);
    match *key == PrivateKey::from_bytes(&[0; 32]) {
        true => Err(refuse("zeros are no key".into())),
        false => Ok(key),
    }
}

fn read_bounded(path: &Path) -> io::Result<(Zeroizing<Vec<u8>>, u32)> {
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    let (len, mode, excess) = match metadata.is_file() {
        true if metadata.len() > MAX_FILE_LEN => {
            return Err(io::Error::other("it is larger than the limit of 2 GiB"));
        }
        true => (metadata.len(), metadata.mode(), "it grew while it was read"),
        false => (
            MAX_PIPE_LEN,
            0,
            "it is larger than a pipe's limit of 16 MiB",
        ),
    };
    // A buffer that grew would leave keys behind.
    let mut bytes = Zeroizing::new(Vec::with_capacity(len as usize + 1));
    if file.take(len + 1).read_to_end(&mut bytes)? as u64 > len {
        return Err(io::Error::other(excess));
    }
    Ok((bytes, mode))
}

/// The file that a command's CONF stands for.
pub fn locate(argument: &Path) -> PathBuf {
    let Some(name) = argument.to_str().filter(|name| is_interface_name(name)) else {
        return argument.into();
    };
    let named = Path::new(DIRECTORY).join(format!("{name}.conf"));
    // A short file name is a valid interface name too.
    if name.ends_with(".conf") && !named.exists() {
        argument.into()
    } else {
        named
    }
}

/// The interface that a file configures.
pub fn interface_of(path: &Path) -> Result<&str, Error> {
    let name = path.file_name().and_then(|name| name.to_str());
    name.and_then(|name| name.strip_suffix(".conf"))
        .filter(|name| is_interface_name(name))
        .ok_or_else(|| Error::FileName(path.into()))
}

/// Narrower than the kernel's rule, since the name goes into hooks and firewall rules.
fn is_interface_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_=+.-".contains(c);
    (1..=MAX_INTERFACE_NAME_LEN).contains(&name.len())
        && name.chars().all(is_plain)
        && !matches!(name, "." | "..")
}

/// An address that may have a zone, without the zone.
fn unzoned(text: &str) -> Option<IpAddr> {
    match text.split_once('%') {
        Some((ip, zone)) if is_interface_name(zone) => ip.parse().ok().map(IpAddr::V6),
        _ => text.parse().ok(),
    }
}
