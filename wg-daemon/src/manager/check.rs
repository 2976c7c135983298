//! `wg-daemon check`: reads a file as `up` would, and warns of tools that it needs and the host
//! lacks. They are only warnings, since the file may be meant for another host.

use std::path::Path;

use super::error::Error;
use crate::config::{self, Config, Hooks};
use crate::platform::programs;

/// Returns the verdict, for people.
pub fn check(conf: &Path) -> Result<String, Error> {
    let path = config::locate(conf);
    let file = Config::load(&path)?;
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
