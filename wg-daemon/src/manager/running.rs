//! Reads a running interface back as a configuration, and as a record where `up` made none.

use std::collections::HashMap;
use std::net::IpAddr;

use super::error::Error;
use super::host::{self, Host, Protection, Step};
use super::record::Record;
use super::target::Target;
use crate::config::{Config, Endpoint, PeerConfig, Table};
use crate::uapi::{Client, Report};

/// The part of a configuration that the daemon holds.
pub fn of_daemon(live: &Report) -> Config {
    let peers = live.peers.iter().map(|peer| PeerConfig {
        key: peer.public_key,
        name: peer.name.to_string(),
        preshared_key: peer.preshared_key.clone(),
        endpoint: peer
            .endpoint
            .filter(|e| e.port() != 0)
            .map(Endpoint::Address),
        keepalive_seconds: peer.keepalive_seconds,
        allowed_ips: peer.allowed_ips.clone(),
    });
    Config {
        private_key: live.private_key.clone(),
        listen_port: Some(live.listen_port).filter(|port| *port != 0),
        fwmark: Some(live.fwmark).filter(|mark| *mark != 0),
        peers: peers.collect(),
        ..Config::default()
    }
}

/// `file` with all that can change at run time as it is now.
pub async fn of_interface(file: &Config, live: &Report, host: &Host) -> Result<Config, Error> {
    let mut running = Config {
        addresses: file.addresses.clone(),
        dns: file.dns.clone(),
        mtu: file.mtu,
        table: file.table,
        hooks: file.hooks.clone(),
        save: file.save,
        public_endpoint: file.public_endpoint.clone(),
        ..of_daemon(live)
    };
    let written: HashMap<_, _> = file.peers.iter().map(|p| (p.key, &p.endpoint)).collect();
    for peer in &mut running.peers {
        // The name will outlast the address that it has today.
        if let Some(Some(name @ Endpoint::Name(..))) = written.get(&peer.key) {
            peer.endpoint = Some(name.clone());
        }
    }
    // A link that is gone, or has left this namespace, seems to have no address, and the file's
    // values must stand. So we ask whether it is there only after reading them.
    let addresses = host.addresses().await?;
    if let Some(link) = host.link().await? {
        running.mtu = file.mtu.and(Some(link.mtu));
        running.addresses = addresses;
        // Going down costs a link its IPv6 addresses, by nobody's choice.
        if !link.is_up && !running.addresses.iter().any(|net| net.addr().is_ipv6()) {
            let lost = file.addresses.iter().filter(|net| net.addr().is_ipv6());
            running.addresses.extend(lost);
        }
        running.addresses.retain(|net| match net.addr() {
            IpAddr::V6(ip) if ip.is_unicast_link_local() => file.addresses.contains(net),
            _ => true,
        });
    }
    Ok(running)
}

/// The interface's record. For one that wg-quick raised, it lists what `up` would have done to
/// get there.
pub async fn record_of(target: &Target, file: Option<&Config>) -> Result<Record, Error> {
    let name = &target.name;
    match Record::load(name)? {
        Some(record) if record.is_of_this_namespace() => Ok(record),
        Some(_) => Err(Error::OtherNamespace(name.clone())),
        None => {
            let mut client = Client::connect(name).await?;
            match file {
                Some(file) => infer_record(name, file, &mut client).await,
                // A bare `wg-daemon IFNAME` has no file, and has set up nothing but its link.
                None if matches!(target.path.try_exists(), Ok(false)) => {
                    infer_record(name, &Config::default(), &mut client).await
                }
                None => infer_record(name, &Config::load(&target.path)?, &mut client).await,
            }
        }
    }
}

async fn infer_record(name: &str, file: &Config, client: &mut Client) -> Result<Record, Error> {
    let host = Host::find(name).await?;
    let (host, link) = host.ok_or_else(|| Error::OtherNamespace(name.into()))?;
    let live = client.statistics().await?;
    let mut present = of_interface(file, &live, &host).await?;
    if file.addresses.is_empty() {
        // Something other than this file looks after them.
        present.addresses.clear();
    }
    if live.fwmark == 0 && present.table == Table::Auto {
        // Without a mark, no rules can be in place.
        present.peers.retain(|peer| !peer.takes_everything());
    }
    let earlier = [Step::Link {
        mtu: link.mtu,
        automatic: present.mtu.is_none(),
    }];
    let survey = host.survey(&present, live.fwmark, &[]).await?;
    let protection = Protection::default();
    let mut record = Record {
        link: link.index,
        steps: host::plan(&present, &protection, live.fwmark, &survey, &earlier),
        ..Record::default()
    };
    record.note_ending(file);
    Ok(record)
}
