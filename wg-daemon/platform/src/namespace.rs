//! Network namespaces. Each is known by its inode, which no other has while it exists.

use std::fs;
use std::os::unix::fs::MetadataExt;

/// Where `ip netns` keeps its names.
const NAMES: &str = "/var/run/netns";

pub fn own() -> Option<u64> {
    inode("/proc/self/ns/net")
}

pub fn of_process(pid: u32) -> Option<u64> {
    inode(format!("/proc/{pid}/ns/net"))
}

/// The name that `ip netns` has for a namespace, or else the form that `lsns` shows.
pub fn describe(namespace: u64) -> String {
    let mut named = fs::read_dir(NAMES).into_iter().flatten().flatten();
    match named.find(|entry| inode(entry.path()) == Some(namespace)) {
        Some(entry) => format!("{:?}", entry.file_name()),
        None => format!("net:[{namespace}]"),
    }
}

fn inode(path: impl AsRef<std::path::Path>) -> Option<u64> {
    fs::metadata(path).ok().map(|file| file.ino())
}
