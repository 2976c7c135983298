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
        let addresses = self.address.iter().map(own_address);
        let mut config = Config {
            private_key: Some(Box::new(keys::new_private_key())),
            listen_port: Some(self.endpoint.0.port()),
            public_endpoint: Some(self.endpoint.0),
            addresses: addresses.collect::<Result<_, _>>()?,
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
fn own_address(given: &IpNet) -> Result<IpNet, Error> {
    match given.max_prefix_len() - given.prefix_len() {
        0 => Err(Error::NoRoom(*given)),
        2.. if given.addr() == given.network() => {
            let first = given.hosts().find(|host| *host != given.network());
            let first = first.and_then(|host| IpNet::new(host, given.prefix_len()).ok());
            first.ok_or(Error::NoRoom(*given))
        }
        _ => Ok(*given),
    }
}
