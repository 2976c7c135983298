//! `wg-daemon check`: reads a file as `up` would, and warns of tools that it needs and the host
//! lacks. They are only warnings, since the file may be meant for another host.

use std::path::Path;

use super::error::Error;
use super::key_source::{self, KeySource};
use super::record::Record;
use super::target::block_on;
use crate::config::{self, Config, Hooks};
use crate::platform::programs;
use crate::uapi::{self, Client};

/// Returns the verdict, for people.
pub fn check(conf: &Path, key_file: Option<&Path>) -> Result<String, Error> {
    let path = config::locate(conf);
    let file = match running_key_source(&path).filter(|_| key_file.is_none()) {
        // The file of a running interface is read as `reload` would read it.
        Some((name, source)) => block_on(async {
            let live = Client::connect(name).await?.configuration().await?;
            key_source::load_again(&path, Some(&source), &live)
        })?,
        None => Config::load_with_key(&path, key_file.map(config::load_private_key).transpose()?)?,
    };
    let path = path.display();
    let needs: [(_, _, &[_]); 3] = [
        (file.hooks != Hooks::default(), "its hooks need", &["bash"]),
        (!file.dns.servers.is_empty(), "DNS needs", &["resolvconf"]),
        (
            file.is_full_tunnel(),
            "a full tunnel needs",
            &["nft", "iptables-restore"],
        ),
    ];
    for (is_needed, reason, tools) in needs {
        if is_needed && tools.iter().all(|tool| programs::find(tool).is_none()) {
            log::warn!(
                "{path}: {reason} {}, which is not installed",
                tools.join(" or ")
            );
        }
    }
    Ok(format!("{path}: valid, with {} peer(s)", file.peers.len()))
}

/// The interface that runs from this file, if its key comes from elsewhere.
fn running_key_source(path: &Path) -> Option<(&str, KeySource)> {
    let name = config::interface_of(path).ok()?;
    let record = Record::load(name).ok()??;
    let is_running = record.is_from(path)? && uapi::is_claimed(name);
    is_running.then_some((name, record.key_source?))
}
