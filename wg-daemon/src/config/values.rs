//! The syntax of each kind of value. An error or a doubt completes "KEY: ...".
//!
//! What wg-quick raises is read as it reads it, with a doubt where the spelling is odd.
//! Only what would silently mean something else is refused.

use std::fmt::Display;
use std::io::Read;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::str::FromStr;

use base64ct::{Base64, Encoding};
use ipnet::{IpNet, Ipv4Net};
use wg_engine::{PrivateKey, PublicKey};
use zeroize::Zeroizing;

use super::diagnostic::quote;
use super::text::{decimal_or_hex, for_each_line, is_blank, squeeze};
use super::{Dns, Endpoint, Table, tables, unzoned};

const KEY_TEXT_LEN: usize = 44;
const QUOTES: [char; 7] = ['"', '\'', '`', '“', '”', '‘', '’'];
const MAX_HOST_LEN: usize = 253;

type Parsed<T> = Result<T, String>;
/// How a dubious value was read, for a warning.
pub type Doubt = Option<String>;

pub fn key(text: &str) -> Parsed<Zeroizing<[u8; 32]>> {
    if text.contains(QUOTES) {
        return Err("a key is written without quotes; remove them".into());
    }
    let mut key = Zeroizing::new([0; 32]);
    match text.chars().count() {
        KEY_TEXT_LEN if Base64::decode(text, &mut *key).is_ok_and(|key| key.len() == 32) => Ok(key),
        KEY_TEXT_LEN => Err("this is not a key in base64; copy it again".into()),
        len => Err(format!(
            "a key has 44 characters, the last of them '=', but this has {len}"
        )),
    }
}

pub fn parse_public_key(text: &str) -> Parsed<PublicKey> {
    Ok(PublicKey::from_bytes(*key(&squeeze(text))?))
}

/// Reads a private key that stands alone in a file or a stream, however an editor saved it.
pub fn read_private_key(source: impl Read) -> Parsed<PrivateKey> {
    const MAX_LEN: usize = 1024;
    let mut bytes = Zeroizing::new(Vec::with_capacity(2 * MAX_LEN));
    let read = source.take(MAX_LEN as u64).read_to_end(&mut bytes);
    read.map_err(|error| error.to_string())?;
    let mut text = Zeroizing::new(String::with_capacity(3 * MAX_LEN));
    for_each_line(&bytes, |line| text.push_str(&squeeze(&line.text)));
    Ok(PrivateKey::from_bytes(&*key(&text)?))
}

/// In base64, encoded in constant time.
pub fn show_key(key: &[u8; 32]) -> String {
    Base64::encode_string(key)
}

pub fn number<T>(text: &str, range: RangeInclusive<T>) -> Parsed<T>
where
    T: FromStr + PartialOrd + Display,
{
    let number = text.parse().ok().filter(|number| range.contains(number));
    let (least, most) = range.into_inner();
    number.ok_or_else(|| format!("{} is not a number from {least} to {most}", quote(text)))
}

pub fn keepalive(text: &str) -> Parsed<u16> {
    match text.eq_ignore_ascii_case("off") {
        true => Ok(0),
        false => number(text, 0..=u16::MAX),
    }
}

pub fn mark(text: &str) -> Parsed<u32> {
    let off = text.eq_ignore_ascii_case("off").then_some(0);
    off.or_else(|| decimal_or_hex(text))
        .ok_or_else(|| format!("{} is neither off nor a 32-bit number", quote(text)))
}

pub fn boolean(text: &str) -> Parsed<bool> {
    let parsed = text.to_ascii_lowercase().parse();
    parsed.map_err(|_| format!("{} is neither true nor false", quote(text)))
}

pub fn table(text: &str) -> Parsed<Table> {
    match text.to_ascii_lowercase().as_str() {
        "" | "auto" => Ok(Table::Auto),
        "off" => Ok(Table::Off),
        lower => decimal_or_hex(text)
            .or_else(|| tables::number_of(text))
            .or_else(|| tables::number_of(lower))
            // To the kernel, no table means the main one.
            .map(|number| Table::Number(if number == 0 { 254 } else { number }))
            .ok_or_else(|| {
                let text = quote(text);
                format!("{text} is not auto, off, a number, or a name in /etc/iproute2/rt_tables")
            }),
    }
}

/// Commas or blanks part the items, but blanks may also stand inside a prefix.
pub fn items(text: &str) -> Vec<String> {
    let mut items = Vec::new();
    for part in text.split(',') {
        let whole = squeeze(part);
        if prefix(whole.trim_start_matches(['+', '-'])).is_ok() {
            items.push(whole.to_string());
        } else {
            let words = part.split(is_blank).filter(|word| !word.is_empty());
            items.extend(words.map(String::from));
        }
    }
    items
}

/// An address with a length, or without one for a single host. Host bits stay.
pub fn prefix(text: &str) -> Parsed<IpNet> {
    let (address, len) = text
        .split_once('/')
        .map_or((text, None), |(a, l)| (a, Some(l)));
    let address = address.parse::<IpAddr>();
    let host = IpNet::from(address.map_err(|_| format!("{} is not an IP address", quote(text)))?);
    let Some(len) = len else { return Ok(host) };
    let net = len
        .parse()
        .ok()
        .and_then(|len| IpNet::new(host.addr(), len).ok());
    net.ok_or_else(|| {
        let (text, most) = (quote(text), host.max_prefix_len());
        format!("the length in {text} is not a number from 0 to {most}")
    })
}

/// A prefix, or an IPv4 address with a dotted netmask, which `ip` takes too.
pub fn address(text: &str) -> Parsed<(IpNet, Doubt)> {
    let masked = text.split_once('/').and_then(|(address, mask)| {
        Ipv4Net::with_netmask(address.parse().ok()?, mask.parse().ok()?).ok()
    });
    match masked {
        Some(net) => Ok((net.into(), Some(format!("{text} is read as {net}")))),
        None => Ok((prefix(text)?, None)),
    }
}

pub fn add_dns(dns: &mut Dns, item: &str) -> Parsed<Doubt> {
    let shown = quote(item);
    let usual_port = item.parse::<SocketAddr>().ok().filter(|it| it.port() == 53);
    let with_length = || Some(prefix(item).ok()?.addr());
    if unzoned(item).is_some() {
        dns.servers.push(item.into());
    // systemd-resolved marks a domain that only routes queries with a tilde.
    } else if item == "~." || is_host_name(item.strip_prefix('~').unwrap_or(item)) {
        dns.search.push(item.into());
    } else if let Some(server) = usual_port.map(|it| it.ip()).or_else(with_length) {
        dns.servers.push(server.to_string());
        return Ok(Some(format!("{shown} is read as the server {server}")));
    // Dropping it instead would leave look-ups with the host's own servers, outside the tunnel.
    } else if item.contains(':') && item.chars().all(|c| c.is_ascii_graphic()) {
        dns.servers.push(item.into());
        return Ok(Some(format!(
            "{shown} is passed on as a name server, but most resolvers take only an IP address"
        )));
    } else {
        return Err(format!("{shown} is neither an IP address nor a domain"));
    }
    Ok(None)
}

/// A file's endpoint. Some tools write port 0 for a peer that has none.
pub fn optional_endpoint(text: &str) -> Parsed<(Option<Endpoint>, Doubt)> {
    let (shown, endpoint) = (quote(text), endpoint(text)?);
    if endpoint.port() == 0 {
        let doubt = format!("{shown} has port 0, and is read as no endpoint");
        return Ok((None, Some(doubt)));
    }
    let doubt = text.parse::<Ipv6Addr>().is_ok().then(|| {
        format!("{shown} is read as {endpoint}, but is also an address without a port; write [ADDRESS]:PORT")
    });
    Ok((Some(endpoint), doubt))
}

pub fn endpoint(text: &str) -> Parsed<Endpoint> {
    let shown = quote(text);
    let (host, port) = text
        .rsplit_once(':')
        .filter(|_| !text.ends_with(']'))
        .ok_or_else(|| format!("{shown} has no port; write HOST:PORT"))?;
    if text.parse::<Ipv6Addr>().is_ok() && (unzoned(host).is_none() || port.parse::<u16>().is_err())
    {
        return Err(format!(
            "{shown} is an IPv6 address without a port; write [ADDRESS]:PORT"
        ));
    }
    let port = number(port, 0..=u16::MAX).map_err(|cause| format!("as a port, {cause}"))?;
    let bracketed = host.strip_prefix('[').and_then(|h| h.strip_suffix(']'));
    let host = bracketed.unwrap_or(host);
    if let Ok(ip) = host.parse::<IpAddr>() {
        Ok(Endpoint::Address(SocketAddr::new(ip.to_canonical(), port)))
    } else if is_host_name(host) || unzoned(host).is_some() {
        // The resolver also turns a zone into its number.
        Ok(Endpoint::Name(host.into(), port))
    } else {
        let host = quote(host);
        Err(format!("{host} is neither an IP address nor a host name"))
    }
}

/// A last label of digits is a mistyped address, which a resolver might read as
/// octal or fill up with zeros.
fn is_host_name(text: &str) -> bool {
    let text = text.strip_suffix('.').unwrap_or(text);
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    let last = text.rsplit('.').next().unwrap_or_default();
    text.len() <= MAX_HOST_LEN
        && text
            .split('.')
            .all(|l| !l.is_empty() && l.chars().all(is_plain))
        && !last.chars().all(|c| c.is_ascii_digit())
}

/// Spells out control characters, and those that break or reorder a line.
pub fn printable(text: &str) -> String {
    let mut shown = String::new();
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            shown.extend(c.escape_unicode());
        } else {
            shown.push(c);
        }
    }
    shown
}
