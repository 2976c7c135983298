//! `init`, `peer` and `key`: from nothing to a server with clients.
//!
//! Every file written here is valid for wg-quick and the phone apps. A command that fails
//! has changed no file, and no client's private key is stored.

mod addresses;
mod error;
mod gateway;
mod init;
mod keys;
mod peers;

use std::io::{self, Write};

pub use error::Error;
pub use init::Init;
pub use keys::KeyCommand;
pub use peers::PeerCommand;

use crate::config::{self, Endpoint};

const DEFAULT_PORT: u16 = 51820;

/// Reads `HOST[:PORT]`, where an IPv6 address needs brackets only before a port. It also
/// tells whether the port was given.
fn parse_public_endpoint(text: &str) -> Result<(Endpoint, bool), String> {
    let with_port = match text.parse::<std::net::Ipv6Addr>() {
        Ok(address) => Some(format!("[{address}]:{DEFAULT_PORT}")),
        Err(_) if text.ends_with(']') || !text.contains(':') => {
            Some(format!("{text}:{DEFAULT_PORT}"))
        }
        Err(_) => None,
    };
    match config::parse_endpoint(with_port.as_deref().unwrap_or(text))? {
        endpoint if endpoint.port() == 0 => Err("a client cannot connect to port 0".into()),
        Endpoint::Address(address) if address.ip().is_unspecified() => {
            Err("give the address or name by which clients reach this server".into())
        }
        endpoint => Ok((endpoint, with_port.is_none())),
    }
}

/// Unlike a report, a key that nobody has read is a failure, so a closed pipe is one too.
fn print_secret(text: &[u8]) -> Result<(), Error> {
    let mut out = io::stdout().lock();
    let written = out.write_all(text).and_then(|()| out.flush());
    Ok(written.map_err(crate::platform::Error::doing("write the output"))?)
}
