//! The IPv4 settings under /proc/sys/net that the manager reads and writes.

use std::{fs, io};

const SETTINGS: &str = "/proc/sys/net/ipv4/conf";

/// Whether reverse-path filtering sees a packet's mark.
pub fn is_source_mark_on() -> bool {
    let value = fs::read_to_string(format!("{SETTINGS}/all/src_valid_mark"));
    value.is_ok_and(|value| value.trim() == "1")
}

pub fn set_source_mark(is_on: bool) -> io::Result<()> {
    let value = if is_on { "1" } else { "0" };
    fs::write(format!("{SETTINGS}/all/src_valid_mark"), value)
}

/// Makes the link keep a subnet's other addresses when its first one is deleted.
pub fn promote_secondaries(link: &str) -> io::Result<()> {
    fs::write(format!("{SETTINGS}/{link}/promote_secondaries"), "1")
}
