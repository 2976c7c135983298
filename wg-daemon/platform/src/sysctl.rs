//! The settings under /proc/sys/net that the commands read and write.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;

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

/// The settings that say whether packets which come in by one link are forwarded. They stay open,
/// so they can be read from inside the sandbox.
pub struct Forwarding {
    ipv4: Option<File>,
    ipv6: Option<File>,
    /// A link's own `forwarding` decides nothing in IPv6. Linux 6.17 added this, which does.
    forced_ipv6: Option<File>,
}

impl Forwarding {
    pub fn open(link: &str) -> Self {
        let ipv6 = "/proc/sys/net/ipv6/conf";
        Self {
            ipv4: File::open(format!("{SETTINGS}/{link}/forwarding")).ok(),
            ipv6: File::open(format!("{ipv6}/all/forwarding")).ok(),
            forced_ipv6: File::open(format!("{ipv6}/{link}/force_forwarding")).ok(),
        }
    }

    /// Also true if we cannot tell.
    pub fn is_on(&self, ipv6: bool) -> bool {
        let read = |file: &Option<File>| {
            let mut digit = [0];
            file.as_ref()?.read_exact_at(&mut digit, 0).ok()?;
            Some(digit != *b"0")
        };
        match ipv6 {
            true => read(&self.ipv6) != Some(false) || read(&self.forced_ipv6) == Some(true),
            false => read(&self.ipv4) != Some(false),
        }
    }
}
