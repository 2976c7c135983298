//! Reads the lines of a `set`. Nothing applies until the driver has read them all.

use std::net::{SocketAddr, SocketAddrV6};
use std::str::FromStr;

use ipnet::IpNet;
use wg_glue::{PresharedKey, PrivateKey, PublicKey};
use zeroize::Zeroizing;

use crate::config::{NAME_RULE, is_name};
use crate::limits::MAX_PEERS;
use crate::{Changes, PeerChange, PrefixChange};

/// Enough to remove every peer and add as many.
const MAX_PEER_BLOCKS: usize = 2 * MAX_PEERS;

// The protocol reports errors by Linux's numbers.
const E2BIG: i32 = 7;
const EINVAL: i32 = 22;
const EPROTO: i32 = 71;

/// What a `set` asks for. The port and the mark are for the driver to apply.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Settings {
    /// The UDP port to listen on. Zero asks for any free one.
    pub listen_port: Option<u16>,
    /// The firewall mark for outgoing datagrams. Zero clears it.
    pub fwmark: Option<u32>,
    /// The rest, for [`Device::configure`](crate::Device::configure).
    pub device: Changes,
}

/// Why a line was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct LineError {
    errno: i32,
    cause: &'static str,
}

impl LineError {
    /// The positive error number for the reply.
    pub fn errno(&self) -> i32 {
        self.errno
    }

    /// What is wrong, for a person to read.
    pub fn cause(&self) -> &'static str {
        self.cause
    }
}

impl Settings {
    /// Adds one `key=value` line, without its line ending. `zone` gives the index of a named
    /// network interface, for an endpoint such as `[fe80::1%eth0]:51820`.
    pub fn parse_line(
        &mut self,
        line: &[u8],
        zone: impl Fn(&str) -> Option<u32>,
    ) -> Result<(), LineError> {
        let error = |errno, cause| LineError { errno, cause };
        let line = str::from_utf8(line).map_err(|_| error(EINVAL, "not UTF-8"))?;
        let (key, value) = line.split_once('=').ok_or(error(EPROTO, "no '='"))?;
        let peers = &mut self.device.peers;
        let result = match (key, peers.last_mut()) {
            ("public_key", _) => {
                if peers.len() >= MAX_PEER_BLOCKS {
                    return Err(error(E2BIG, "too many peers"));
                }
                parse_key(value).map(|key| peers.push(PeerChange::new(PublicKey::from_bytes(*key))))
            }
            (_, Some(peer)) => parse_peer_line(peer, key, value, &zone),
            (_, None) => self.parse_device_line(key, value),
        };
        result.map_err(|cause| error(EINVAL, cause))
    }

    fn parse_device_line(&mut self, key: &str, value: &str) -> Result<(), &'static str> {
        match key {
            "private_key" => {
                let key = parse_secret(value)?.map(|key| PrivateKey::from_bytes(&key));
                self.device.private_key = Some(key);
            }
            "listen_port" => self.listen_port = Some(number(value)?),
            "fwmark" => self.fwmark = Some(number(value)?),
            "replace_peers" => self.device.replace_peers |= flag(value)?,
            _ => return Err("not a key of the interface"),
        }
        Ok(())
    }
}

fn parse_peer_line(
    peer: &mut PeerChange,
    key: &str,
    value: &str,
    zone: &dyn Fn(&str) -> Option<u32>,
) -> Result<(), &'static str> {
    match key {
        "remove" => peer.remove |= flag(value)?,
        "handshake" => peer.handshake |= flag(value)?,
        "update_only" => peer.update_only |= flag(value)?,
        "preshared_key" => {
            let key = parse_secret(value)?.map(|key| Box::new(PresharedKey::from_bytes(&key)));
            peer.preshared_key = Some(key);
        }
        "endpoint" => peer.endpoint = Some(endpoint(value, zone).ok_or("not an address and port")?),
        "persistent_keepalive_interval" => peer.keepalive_seconds = Some(number(value)?),
        "replace_allowed_ips" => {
            if flag(value)? {
                peer.replace_allowed_ips = true;
                peer.allowed_ips.clear();
            }
        }
        "allowed_ip" => {
            let change = match value.strip_prefix('-') {
                Some(value) => prefix(value).map(PrefixChange::Remove),
                None => prefix(value).map(PrefixChange::Add),
            };
            peer.allowed_ips
                .push(change.ok_or("not an address and length")?);
        }
        "name" if is_name(value) => peer.name = Some(value.into()),
        "name" => return Err(NAME_RULE),
        "protocol_version" if value == "1" => {}
        "protocol_version" => return Err("the only protocol version is 1"),
        _ => return Err("not a key of a peer"),
    }
    Ok(())
}

/// Reads a key of 64 hexadecimal digits.
pub fn parse_key(value: &str) -> Result<Zeroizing<[u8; 32]>, &'static str> {
    let mut key = Zeroizing::new([0; 32]);
    let decoded = base16ct::mixed::decode(value, &mut *key);
    if decoded.is_ok_and(|decoded| decoded.len() == 32) {
        Ok(key)
    } else {
        Err("a key is 64 hexadecimal digits")
    }
}

/// Reads a private or preshared key, for which all zeros means none.
pub fn parse_secret(value: &str) -> Result<Option<Zeroizing<[u8; 32]>>, &'static str> {
    let key = parse_key(value)?;
    Ok((key.iter().fold(0, |any, byte| any | byte) != 0).then_some(key))
}

fn number<T: FromStr>(value: &str) -> Result<T, &'static str> {
    let parsed = value.parse().ok().filter(|_| !value.starts_with('+'));
    parsed.ok_or("not a decimal number in range")
}

fn flag(value: &str) -> Result<bool, &'static str> {
    value.parse().map_err(|_| "neither true nor false")
}

fn prefix(value: &str) -> Option<IpNet> {
    let (address, len) = value.split_once('/')?;
    if len.len() > 1 && len.starts_with('0') {
        return None;
    }
    IpNet::new(address.parse().ok()?, number(len).ok()?).ok()
}

fn endpoint(value: &str, index_of: &dyn Fn(&str) -> Option<u32>) -> Option<SocketAddr> {
    let address = value.parse().ok().or_else(|| {
        // The standard parser knows zones only by number.
        let (ip, rest) = value.strip_prefix('[')?.split_once('%')?;
        let (zone, port) = rest.rsplit_once("]:")?;
        let zone = index_of(zone)?;
        Some(SocketAddrV6::new(ip.parse().ok()?, number(port).ok()?, 0, zone).into())
    })?;
    Some(match SocketAddr::ip(&address).to_canonical() {
        ip if ip.is_ipv4() => SocketAddr::new(ip, address.port()),
        _ => address,
    })
}
