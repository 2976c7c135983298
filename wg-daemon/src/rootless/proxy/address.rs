//! Addresses as they are written on the command line and in clients' requests.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;

const MAX_NAME_LEN: usize = 253;
const FORWARD_FORM: &str = "expected [ADDRESS:]PORT:HOST:PORT, with /udp after it for UDP, and an \
                            IPv6 address in square brackets";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Host {
    Address(IpAddr),
    /// In lower case, and with nothing in it that a log would mind.
    Name(String),
}

/// Where a connection or a datagram is to go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub host: Host,
    pub port: u16,
}

/// The value of `-L` or `-R`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Forward {
    /// Where to listen, if it says.
    pub address: Option<IpAddr>,
    pub port: u16,
    pub target: Target,
    pub is_udp: bool,
}

impl FromStr for Host {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bracketed = text.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
        let ipv6 = bracketed.and_then(|inner| inner.parse::<Ipv6Addr>().ok());
        if let Some(address) = ipv6.map(IpAddr::from).or(text.parse().ok()) {
            return Ok(Self::Address(address.to_canonical()));
        }
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        let is_label = |label: &str| (1..64).contains(&label.len()) && label.bytes().all(is_plain);
        let name = text.strip_suffix('.').unwrap_or(text);
        match name.len() <= MAX_NAME_LEN && name.split('.').all(is_label) {
            true => Ok(Self::Name(text.to_ascii_lowercase())),
            false => Err("the host is neither an address nor a name"),
        }
    }
}

impl FromStr for Target {
    type Err = &'static str;

    /// The port follows the last colon, so that ssh's `%h:%p` works for an IPv6 address too.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (host, port) = text.rsplit_once(':').ok_or("expected HOST:PORT")?;
        let port = port.parse().ok().filter(|port| *port != 0);
        Ok(Self {
            port: port.ok_or("a port is a number from 1 to 65535")?,
            host: host.parse()?,
        })
    }
}

impl FromStr for Forward {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (text, is_udp) = match text.rsplit_once('/') {
            None => (text, false),
            Some((text, kind)) if kind.eq_ignore_ascii_case("tcp") => (text, false),
            Some((text, kind)) if kind.eq_ignore_ascii_case("udp") => (text, true),
            Some(_) => return Err(FORWARD_FORM),
        };
        let (address, port, host, host_port) = match fields(text)[..] {
            [port, host, host_port] => (None, port, host, host_port),
            [address, port, host, host_port] => (Some(address), port, host, host_port),
            _ => return Err(FORWARD_FORM),
        };
        Ok(Self {
            address: address.map(parse_own_address).transpose()?,
            port: port.parse().map_err(|_| FORWARD_FORM)?,
            target: format!("{host}:{host_port}").parse()?,
            is_udp,
        })
    }
}

/// Splits at the colons that are not in square brackets.
fn fields(text: &str) -> Vec<&str> {
    let mut is_bracketed = false;
    let is_separator = |c| {
        is_bracketed = c == '[' || is_bracketed && c != ']';
        c == ':' && !is_bracketed
    };
    text.split(is_separator).collect()
}

/// As for ssh, a star or nothing stands for every address.
fn parse_own_address(text: &str) -> Result<IpAddr, &'static str> {
    match (text, text.parse()) {
        ("" | "*", _) => Ok(Ipv4Addr::UNSPECIFIED.into()),
        ("localhost", _) => Ok(Ipv4Addr::LOCALHOST.into()),
        (_, Ok(Host::Address(address))) => Ok(address),
        _ => Err("the address to listen on must be an IP address, localhost or *"),
    }
}

/// A bare port means loopback, so that publishing takes a decision.
pub fn parse_listener(text: &str) -> Result<SocketAddr, &'static str> {
    const FORM: &str = "expected PORT, ADDRESS:PORT or [ADDRESS]:PORT";
    let (address, port) = match fields(text)[..] {
        [port] => ("localhost", port),
        [address, port] => (address, port),
        _ => return Err(FORM),
    };
    let port = port.parse().map_err(|_| FORM)?;
    Ok(SocketAddr::new(parse_own_address(address)?, port))
}

impl From<SocketAddr> for Target {
    fn from(address: SocketAddr) -> Self {
        Self {
            host: Host::Address(address.ip().to_canonical()),
            port: address.port(),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.host {
            Host::Address(address) => SocketAddr::new(*address, self.port).fmt(f),
            Host::Name(name) => write!(f, "{name}:{}", self.port),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn forwards_are_written_as_for_ssh() {
        for (text, expected) in [
            ("5432:10.0.0.5:5433", "None 5432 10.0.0.5:5433 false"),
            ("53:DNS.corp:53/udp", "None 53 dns.corp:53 true"),
            ("*:1:[fd00::5]:2/tcp", "Some(0.0.0.0) 1 [fd00::5]:2 false"),
            (":1:a:2", "Some(0.0.0.0) 1 a:2 false"),
            (
                "[::1]:1:[::ffff:10.0.0.1]:2",
                "Some(::1) 1 10.0.0.1:2 false",
            ),
            ("localhost:0:a_b:2/UDP", "Some(127.0.0.1) 0 a_b:2 true"),
        ] {
            let it: Forward = text.parse().unwrap();
            let read = format!("{:?} {} {} {}", it.address, it.port, it.target, it.is_udp);
            assert_eq!(read, expected);
        }
        for text in [
            "",
            "1:a",
            "1:a:0",
            "1:a:65536",
            "1::2",
            "1:fd00::5:2",
            "1:a:2/sctp",
            "a:1:b:2",
            "1:a b:2",
            "1:a..b:2",
            "1:[a]:2",
            "x:a:2",
        ] {
            assert!(text.parse::<Forward>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_bare_port_is_on_loopback() {
        let read = |text| parse_listener(text).map(|address| address.to_string());
        assert_eq!(read("1080").unwrap(), "127.0.0.1:1080");
        assert_eq!(read("[::]:1080").unwrap(), "[::]:1080");
        assert!(read("::1").is_err() && read("example.com:1").is_err() && read("").is_err());
    }

    #[test]
    fn a_target_takes_an_ipv6_address_as_ssh_gives_it() {
        let target: Target = "fd00::5:22".parse().unwrap();
        assert_eq!(target.to_string(), "[fd00::5]:22");
    }
}
