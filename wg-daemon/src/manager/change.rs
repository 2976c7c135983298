//! Brings a daemon and its host in line with a file. Starting, restarting and
//! reloading differ only in what there is to begin with.

use std::collections::HashSet;
use std::net::SocketAddr;

use super::blocking::{Client, Report, Request};
use super::endpoints::Endpoints;
use super::peers::{self, Tally};
use super::record::Record;
use super::warn_of;
use crate::config::Config;
use crate::error::Error;
use crate::manager::host::{self, Host, Step};

pub struct Applied {
    pub tally: Tally,
    /// Whether what the file no longer asks for is gone, and nothing else with it.
    pub tidied: Result<(), Error>,
}

/// Applies all of `config` and updates `record`, or fails with both host and daemon
/// as they were. `live` is the daemon's configuration.
pub fn apply(
    name: &str,
    config: &Config,
    endpoints: &Endpoints,
    (client, live): (&Client, &Report),
    record: &mut Record,
) -> Result<Applied, Error> {
    let mut host = Host::new(name, record.link)?;
    let mark = host::choose_mark(config, record.fwmark, &mut host.routing)?;
    let old = record.steps.clone();
    let outer = endpoints.addresses.values().map(SocketAddr::ip);
    let new = host::plan(&mut host, config, mark, outer, &old)?;

    let port = config.listen_port.filter(|port| *port != 0);
    let port = port.unwrap_or(record.listen_port);
    let mut request = Request::default();
    request.line("listen_port", port).line("fwmark", mark);
    // A file without a key leaves it to a hook.
    if let Some(key) = &config.private_key {
        request.key("private_key", &key.to_bytes());
    }
    let tally = peers::write_difference(&mut request, config, endpoints, live, record);

    // Stored first, so that a crash leaves nothing that `down` does not know of.
    let known: HashSet<&Step> = old.iter().collect();
    let coming = new.iter().filter(|step| !known.contains(step));
    record.steps.extend(coming.cloned());
    record.store(name)?;

    // The daemon comes last because it alone cannot go back: a removed peer's keys
    // are gone. But its mark must precede the rules that spare marked datagrams.
    let remark = |mark| match client.set(Request::default().line("fwmark", mark)) {
        Ok(()) => Ok(()),
        Err(error) => Err(Error::Step(format!("set the mark {mark}"), error)),
    };
    let is_remarked = mark != live.fwmark && !live.peers.is_empty();
    let marked = if is_remarked { remark(mark) } else { Ok(()) };
    let applied = marked.and_then(|()| host.add(&old, &new)).and_then(|()| {
        client
            .set(&request)
            .map_err(|error| match error.raw_os_error() {
                Some(libc::EADDRINUSE | libc::EACCES) => {
                    Error::Step(format!("listen on port {port}"), error)
                }
                _ => Error::Step(format!("configure {name}"), error),
            })
    });
    if let Err(error) = applied {
        warn_of(host.revert(&old, &new));
        if is_remarked {
            warn_of(remark(live.fwmark));
        }
        record.steps = [old, host.stuck].concat();
        warn_of(record.store(name));
        return Err(error);
    }
    let tidied = host.remove(&old, &new).and(host.repair(&new));

    record.steps = [host.stuck, new].concat();
    (record.fwmark, record.listen_port) = (mark, port);
    if port == 0 {
        record.listen_port = client.statistics()?.listen_port;
    }
    record.note_peers(config, endpoints);
    let tidied = tidied.map_err(|error| Error::Unfinished(error.into()));
    Ok(Applied { tally, tidied })
}
