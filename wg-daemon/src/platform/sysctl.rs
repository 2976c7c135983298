//! The settings under /proc/sys/net that the commands read and write.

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

/// Whether packets that come in by `link` are forwarded, or we cannot tell.
pub fn may_forward(link: &str, ipv6: bool) -> bool {
    let is_on = |path: String| fs::read_to_string(path).map(|value| value.trim() != "0");
    if !ipv6 {
        return is_on(format!("{SETTINGS}/{link}/forwarding")).unwrap_or(true);
    }
    // A link's own `forwarding` does not decide that in IPv6. Linux 6.17 added one that does.
    let settings = "/proc/sys/net/ipv6/conf";
    is_on(format!("{settings}/all/forwarding")).unwrap_or(true)
        || is_on(format!("{settings}/{link}/force_forwarding")).unwrap_or(false)
}
