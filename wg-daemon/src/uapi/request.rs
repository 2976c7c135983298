//! Parses requests. A `set` is read and checked to its end before any of it applies.

use std::io::Read;
use std::net::{SocketAddr, SocketAddrV6};
use std::str::FromStr;

use ipnet::IpNet;
use wg_glue::{PresharedKey, PrivateKey, PublicKey};
use zeroize::Zeroizing;

use super::lines::Lines;
use wg_engine::limits::MAX_PEERS;
use wg_engine::{Changes, PeerChange, PrefixChange};

/// Room for a million peers.
const MAX_REQUEST_LEN: usize = 256 << 20;
/// Enough to remove every peer and add as many.
const MAX_PEER_BLOCKS: usize = 2 * MAX_PEERS;
const MAX_NAME_LEN: usize = 255;

pub enum Request {
    Get,
    Stats,
    /// Succeeds if every thread of the data path runs.
    Health,
    /// Waits a little for an endpoint to move.
    Watch,
    Set(Settings),
}

#[derive(Default)]
pub struct Settings {
    pub listen_port: Option<u16>,
    pub fwmark: Option<u32>,
    pub device: Changes,
}

/// Why a request is refused. It never quotes the request, which may hold keys.
#[derive(Debug, PartialEq, Eq)]
pub struct Refusal {
    pub errno: i32,
    pub cause: &'static str,
    /// Counted from the verb.
    pub line: usize,
    /// The request's end was not found, so nothing more can be read after it.
    pub closes: bool,
}

/// Reads one request. `None` ends the connection without a reply.
pub fn read(lines: &mut Lines<impl Read>) -> Option<Result<Request, Refusal>> {
    let mut request = match lines.next().ok()?? {
        b"get=1" => Ok(Request::Get),
        b"stats=1" => Ok(Request::Stats),
        b"health=1" => Ok(Request::Health),
        b"watch=1" => Ok(Request::Watch),
        b"set=1" => Ok(Request::Set(Settings::default())),
        _ => return None,
    };
    let (mut line, mut total_len) = (1, 0);
    loop {
        line += 1;
        let refusal = |errno, cause, closes| Refusal {
            errno,
            cause,
            line,
            closes,
        };
        let text = match lines.next() {
            Ok(Some(text)) => text,
            // The end of the stream completes a set, but not a get.
            Ok(None) if !matches!(request, Ok(Request::Set(_)) | Err(_)) => return None,
            Ok(None) => return Some(request),
            Err(_) => return Some(Err(refusal(libc::EIO, "unreadable, or over 64 KiB", true))),
        };
        total_len += text.len() + 1;
        if total_len > MAX_REQUEST_LEN {
            return Some(Err(refusal(
                libc::E2BIG,
                "the request is over 256 MiB",
                true,
            )));
        }
        let text = text.strip_suffix(b"\r").unwrap_or(text);
        if text.is_empty() {
            return Some(request);
        }
        let result = match &mut request {
            Ok(Request::Set(settings)) => settings.parse_line(text),
            Ok(_) => Err((libc::EINVAL, "only a set has a body")),
            Err(_) => continue,
        };
        if let Err((errno, cause)) = result {
            request = Err(refusal(errno, cause, false));
        }
    }
}

impl Settings {
    fn parse_line(&mut self, line: &[u8]) -> Result<(), (i32, &'static str)> {
        let line = str::from_utf8(line).map_err(|_| (libc::EINVAL, "not UTF-8"))?;
        let (key, value) = line.split_once('=').ok_or((libc::EPROTO, "no '='"))?;
        let peers = &mut self.device.peers;
        let result = match (key, peers.last_mut()) {
            ("public_key", _) => {
                if peers.len() >= MAX_PEER_BLOCKS {
                    return Err((libc::E2BIG, "too many peers"));
                }
                hex_key(value).map(|key| peers.push(PeerChange::new(PublicKey::from_bytes(*key))))
            }
            (_, Some(peer)) => parse_peer_line(peer, key, value),
            (_, None) => self.parse_device_line(key, value),
        };
        result.map_err(|cause| (libc::EINVAL, cause))
    }

    fn parse_device_line(&mut self, key: &str, value: &str) -> Result<(), &'static str> {
        match key {
            "private_key" => {
                let key = secret(value)?.map(|key| PrivateKey::from_bytes(&key));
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

fn parse_peer_line(peer: &mut PeerChange, key: &str, value: &str) -> Result<(), &'static str> {
    match key {
        "remove" => peer.remove |= flag(value)?,
        "handshake" => peer.handshake |= flag(value)?,
        "update_only" => peer.update_only |= flag(value)?,
        "preshared_key" => {
            let key = secret(value)?.map(|key| Box::new(PresharedKey::from_bytes(&key)));
            peer.preshared_key = Some(key);
        }
        "endpoint" => peer.endpoint = Some(endpoint(value).ok_or("not an address and port")?),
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
        "name" if value.len() <= MAX_NAME_LEN && !value.contains(char::is_control) => {
            peer.name = Some(value.into());
        }
        "name" => return Err("a name has at most 255 bytes and no control character"),
        "protocol_version" if value == "1" => {}
        "protocol_version" => return Err("the only protocol version is 1"),
        _ => return Err("not a key of a peer"),
    }
    Ok(())
}

pub fn hex_key(value: &str) -> Result<Zeroizing<[u8; 32]>, &'static str> {
    let mut key = Zeroizing::new([0; 32]);
    let decoded = base16ct::mixed::decode(value, &mut *key);
    if decoded.is_ok_and(|decoded| decoded.len() == 32) {
        Ok(key)
    } else {
        Err("a key is 64 hexadecimal digits")
    }
}

/// All zeros stands for no key.
pub fn secret(value: &str) -> Result<Option<Zeroizing<[u8; 32]>>, &'static str> {
    let key = hex_key(value)?;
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

fn endpoint(value: &str) -> Option<SocketAddr> {
    let address = value.parse().ok().or_else(|| {
        // The standard parser knows zones only by number.
        let (ip, rest) = value.strip_prefix('[')?.split_once('%')?;
        let (zone, port) = rest.rsplit_once("]:")?;
        let zone = nix::net::if_::if_nametoindex(zone).ok()?;
        Some(SocketAddrV6::new(ip.parse().ok()?, number(port).ok()?, 0, zone).into())
    })?;
    Some(match SocketAddr::ip(&address).to_canonical() {
        ip if ip.is_ipv4() => SocketAddr::new(ip, address.port()),
        _ => address,
    })
}
