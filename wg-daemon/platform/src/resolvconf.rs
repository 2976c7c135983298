//! An interface's name servers, set through resolvconf(8) under the name that wg-quick uses.

use std::{fs, io};

use super::programs;

const PROGRAM: &str = "resolvconf";
const ORDER_FILE: &str = "/etc/resolvconf/interface-order";

pub async fn set(interface: &str, servers: &[String], search: &[String]) -> io::Result<()> {
    let mut entry: String = servers
        .iter()
        .map(|s| format!("nameserver {s}\n"))
        .collect();
    if !search.is_empty() {
        entry += &format!("search {}\n", search.join(" "));
    }
    let arguments = ["-a", &entry_name(interface), "-m", "0", "-x"];
    programs::run(PROGRAM, &arguments, &entry).await.map(drop)
}

pub async fn unset(interface: &str) -> io::Result<()> {
    if programs::find(PROGRAM).is_none() {
        return Ok(());
    }
    let arguments = ["-d", &entry_name(interface), "-f"];
    programs::run(PROGRAM, &arguments, "").await.map(drop)
}

/// Debian's resolvconf ranks entries by name, so ours takes the first prefix in its order.
/// systemd's needs a link's real name, even if Debian's has left that file behind.
fn entry_name(interface: &str) -> String {
    let program = programs::find(PROGRAM).and_then(|path| path.canonicalize().ok());
    if program.is_some_and(|path| path.ends_with("resolvectl") || path.ends_with("systemd-resolve"))
    {
        return interface.into();
    }
    let order = fs::read_to_string(ORDER_FILE).unwrap_or_default();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '-';
    let mut prefixes = order.lines().filter_map(|l| l.trim().strip_suffix('*'));
    match prefixes.find(|prefix| !prefix.is_empty() && prefix.chars().all(is_plain)) {
        Some(prefix) => format!("{prefix}.{interface}"),
        None => interface.into(),
    }
}
