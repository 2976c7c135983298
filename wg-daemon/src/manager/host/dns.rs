//! Name servers, through resolvconf(8).

use std::{fs, io};

use super::program;
use crate::config::Dns;

const ORDER_FILE: &str = "/etc/resolvconf/interface-order";

pub fn set(interface: &str, dns: &Dns) -> io::Result<()> {
    let servers = dns.servers.iter();
    let mut entry: String = servers.map(|ip| format!("nameserver {ip}\n")).collect();
    if !dns.search.is_empty() {
        entry += &format!("search {}\n", dns.search.join(" "));
    }
    let name = entry_name(interface);
    program::run("resolvconf", &["-a", &name, "-m", "0", "-x"], &entry).map(drop)
}

pub fn unset(interface: &str) -> io::Result<()> {
    if program::find("resolvconf").is_none() {
        return Ok(());
    }
    program::run("resolvconf", &["-d", &entry_name(interface), "-f"], "").map(drop)
}

/// Debian's resolvconf ranks entries by name, so ours takes the first prefix in its order.
fn entry_name(interface: &str) -> String {
    let order = fs::read_to_string(ORDER_FILE).unwrap_or_default();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '-';
    let mut prefixes = order.lines().filter_map(|l| l.trim().strip_suffix('*'));
    match prefixes.find(|prefix| !prefix.is_empty() && prefix.chars().all(is_plain)) {
        Some(prefix) => format!("{prefix}.{interface}"),
        None => interface.into(),
    }
}
