//! `wg-daemon check`: reads a file as `up` would, and warns of tools that it needs and the host
//! lacks. They are only warnings, since the file may be meant for another host.

use std::path::Path;

use super::error::Error;
use super::key_source::KeySource;
use super::record::Record;
use crate::config::{self, Config, Hooks};
use crate::platform::programs;
use crate::uapi;

/// Returns the verdict, for people.
pub fn check(conf: &Path, key_file: Option<&Path>) -> Result<String, Error> {
    let path = config::locate(conf);
    // The file of a running interface is read as `reload` would read it.
    let source = running_key_source(&path);
    let key_file = key_file.or_else(|| source.as_ref()?.path());
    let key = key_file.map(config::load_private_key).transpose()?;
    let file = Config::load_with_key(&path, key)?;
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

fn running_key_source(path: &Path) -> Option<KeySource> {
    let name = config::interface_of(path).ok()?;
    let record = Record::load(name).ok()??;
    let is_running = record.is_from(path)? && uapi::is_claimed(name);
    record.key_source.filter(|_| is_running)
}
