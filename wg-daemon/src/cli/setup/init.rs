//! `wg-daemon init`: a new server's file.

use std::io::ErrorKind;
use std::path::PathBuf;

use clap::ValueHint;
use ipnet::IpNet;

use super::{Error, gateway, keys, parse_public_endpoint};
use crate::config::{self, Config, Endpoint};
use crate::platform::{self, files};

#[derive(clap::Args)]
pub struct Init {
    /// The path of IFNAME.conf, or IFNAME for the one in /etc/wireguard
    #[arg(value_hint = ValueHint::FilePath)]
    conf: PathBuf,

    /// Where clients find this server; the port, 51820 by default, is also the one to listen on
    #[arg(long, value_name = "HOST[:PORT]", value_parser = parse_public_endpoint)]
    endpoint: (Endpoint, bool),

    /// The server's address in the tunnel, with the length of the clients' subnet; repeatable
    #[arg(
        long,
        value_name = "PREFIX",
        value_delimiter = ',',
        value_parser = parse_own_address,
        default_value = "10.8.0.1/24"
    )]
    address: Vec<IpNet>,

    /// Let clients reach other IPv4 networks through this server; needs nft
    #[arg(long)]
    nat: bool,
}

impl Init {
    pub fn run(self) -> Result<(), Error> {
        let path = config::locate(&self.conf);
        config::interface_of(&path)?;
        let mut config = Config {
            private_key: Some(Box::new(keys::new_private_key())),
            listen_port: Some(self.endpoint.0.port()),
            public_endpoint: Some(self.endpoint.0),
            addresses: self.address,
            ..Config::default()
        };
        if self.nat {
            let subnet = config.addresses.iter().find_map(|net| match net {
                IpNet::V4(net) => Some(*net),
                IpNet::V6(_) => None,
            });
            config.hooks = gateway::hooks(subnet.ok_or(Error::NatWithoutIpv4)?);
        }
        let shown = path.display().to_string();
        files::create(&path, &config.to_text()).map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => Error::FileExists(path),
            _ => platform::Error::new(format!("write {shown}"), error).into(),
        })?;
        let conf = self.conf.display();
        log::info!("wrote {shown}; next: wg-daemon up {conf}; wg-daemon peer add {conf} NAME");
        Ok(())
    }
}

/// A bare subnet, such as 10.8.0.0/24, stands for its first address.
fn parse_own_address(text: &str) -> Result<IpNet, String> {
    let refuse = |cause| Err(format!("{cause}; write one such as 10.8.0.1/24"));
    let Ok(given) = text.trim().parse::<IpNet>() else {
        return refuse("this is not an address with its subnet's length");
    };
    let (address, network) = (given.addr(), given.network());
    if network.is_unspecified() || address.is_loopback() || address.is_multicast() {
        return refuse("hosts cannot have the addresses of this subnet");
    }
    match given.max_prefix_len() - given.prefix_len() {
        0 => refuse("this subnet has no room for clients"),
        2.. if address.is_ipv4() && address == given.broadcast() => {
            refuse("this is the subnet's broadcast address")
        }
        2.. if address == network => {
            let first = given.hosts().find(|host| *host != network);
            Ok(IpNet::new_assert(
                first.unwrap_or(address),
                given.prefix_len(),
            ))
        }
        _ => Ok(given),
    }
}

#[test]
fn the_servers_address_is_one_that_a_host_can_have() {
    let read = |text| parse_own_address(text).map_or_else(|cause| cause, |net| net.to_string());
    assert_eq!(read("10.8.0.0/24"), "10.8.0.1/24");
    assert_eq!(read(" fd00::/64"), "fd00::1/64");
    assert_eq!(read("10.8.0.1/31"), "10.8.0.1/31");
    for (text, cause) in [
        ("10.8.0.1", "subnet's length"),
        ("10.8.0.1/32", "no room"),
        ("10.8.0.255/24", "broadcast"),
        ("10.8.0.1/0", "hosts cannot"),
        ("224.0.0.1/24", "hosts cannot"),
    ] {
        assert!(read(text).contains(cause), "{text}");
    }
}
