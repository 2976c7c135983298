//! `wg-daemon reload`.

use std::io::Write;
use std::path::Path;

use super::blocking::Client;
use super::endpoints::Known;
use super::lock::Lock;
use super::record::Record;
use super::{Target, change, down, warn_of};
use crate::config::{Config, Table};
use crate::error::Error;
use crate::manager::host::{self, Host, Step};

pub fn reload(conf: &Path) -> Result<(), Error> {
    let target = Target::new(conf)?;
    let name = &target.name;
    let _lock = Lock::take(name)?;
    let config = Config::load(&target.path)?;
    let client = Client::connect(name)?;
    let mut record = match Record::load(name)? {
        Some(record) if record.is_of_this_namespace() => record,
        Some(_) => return Err(Error::OtherNamespace(name.clone())),
        None => infer_record(&target, &config, &client)?,
    };
    if target.link() != Some(record.link) {
        return Err(Error::OtherNamespace(name.clone()));
    }
    if record.manager.is_none() {
        // Nothing tells an address that the file once had from a hook's or a stranger's.
        record.steps.retain(|step| match step {
            Step::Address(address) if !config.addresses.contains(address) => {
                log::warn!("leaving the address {address}, which is not in the file");
                false
            }
            _ => true,
        });
    }
    let live = client.configuration()?;
    (record.listen_port, record.fwmark) = (live.listen_port, live.fwmark);
    let endpoints = Known::from_report(&live).choose(&config, &record);
    let applied = change::apply(name, &config, &endpoints, (&client, &live), &mut record)?;
    record.note_ending(&config);
    record.store(name)?;
    if record.manager.is_none() {
        // Nothing tells what the servers were.
        record.steps.retain(|step| matches!(step, Step::Dns(_)));
        warn_of(Host::new(name, record.link)?.add(&[], &record.steps));
    }
    applied.tidied?;
    let tally = applied.tally;
    Error::of_output(writeln!(std::io::stdout(), "reloaded {name}: {tally}"))
}

/// For an interface that wg-quick raised: what `up` would have done to get there.
pub fn infer_record(target: &Target, config: &Config, client: &Client) -> Result<Record, Error> {
    let link = target.link();
    let link = link.ok_or_else(|| Error::OtherNamespace(target.name.clone()))?;
    let live = client.statistics()?;
    let mark = live.fwmark;
    let mut host = Host::new(&target.name, link)?;
    let mut present = down::as_running(config, live, &mut host)?;
    if config.addresses.is_empty() {
        // Then something else than this file looks after them.
        present.addresses.clear();
    }
    if mark == 0 {
        // No rules can be in place.
        present
            .peers
            .retain(|peer| !(present.table == Table::Auto && peer.takes_everything()));
    }
    let mtu = host
        .routing
        .mtu(link)
        .map_err(Error::system("read the MTU"))?;
    let automatic = present.mtu.is_none();
    let earlier = [Step::Link { mtu, automatic }];
    let mut record = Record {
        link,
        steps: host::plan(&mut host, &present, mark, std::iter::empty(), &earlier)?,
        ..Record::default()
    };
    record.note_ending(config);
    Ok(record)
}
