//! Makes the command look names up at the file's `DNS` servers, and nowhere else.
//!
//! A query over IP can only go into the tunnel. What is left are the host's resolvers that listen
//! on Unix sockets, which no network namespace stops.

use std::path::Path;
use std::{fs, io};

use crate::config::Dns;
use crate::platform::isolation;

const RESOLV_CONF: &str = "/etc/resolv.conf";
const NSSWITCH_CONF: &str = "/etc/nsswitch.conf";
/// Those of nscd, systemd-resolved and Avahi, and the system bus, on which the last two also
/// answer. Whole directories are covered, since a daemon that restarts makes a new socket.
const RESOLVERS: [&str; 6] = [
    "/run/nscd",
    "/var/run/nscd",
    "/run/systemd/resolve",
    "/run/avahi-daemon",
    "/run/dbus",
    "/var/run/dbus",
];

/// `scratch` is a directory of this mount namespace's own.
pub fn replace_resolver(dns: &Dns, scratch: &Path) -> io::Result<()> {
    // It is often a link into one of the directories that are about to be covered.
    let resolv_conf = Path::new(RESOLV_CONF).canonicalize();
    let mut covered = Vec::new();
    for directory in RESOLVERS.map(Path::new) {
        covered.extend(directory.canonicalize());
        isolation::cover_directory(directory)?;
    }
    let replace = |path: &Path, text: String| {
        let copy = scratch.join(path.file_name().unwrap_or_default());
        fs::write(&copy, text)?;
        isolation::cover_file(path, &copy)
    };
    match resolv_conf {
        Ok(path) if covered.iter().any(|it| path.starts_with(it)) => {
            fs::create_dir_all(path.parent().unwrap_or(&path))?;
            fs::write(path, resolver_settings(dns))?;
        }
        Ok(path) => replace(&path, resolver_settings(dns))?,
        Err(_) if dns.servers.is_empty() => {}
        Err(error) => log::warn!("the command cannot look names up: {RESOLV_CONF}: {error}"),
    }
    match fs::read(NSSWITCH_CONF) {
        Ok(text) => replace(
            Path::new(NSSWITCH_CONF),
            with_plain_hosts(&String::from_utf8_lossy(&text)),
        ),
        // The C library then uses files and DNS by itself.
        Err(_) => Ok(()),
    }
}

fn resolver_settings(dns: &Dns) -> String {
    let mut text =
        String::from("# From the DNS line of the file that `wg-daemon run` was given.\n");
    for server in &dns.servers {
        text += &format!("nameserver {server}\n");
    }
    if !dns.search.is_empty() {
        text += &format!("search {}\n", dns.search.join(" "));
    }
    text
}

/// Leaves out every source of host names that would ask another process.
fn with_plain_hosts(nsswitch: &str) -> String {
    let is_hosts = |line: &&str| {
        line.split(':')
            .next()
            .is_some_and(|it| it.trim() == "hosts")
    };
    let mut old = nsswitch.lines().filter(is_hosts);
    let hosts = match old.any(|line| line.contains("myhostname")) {
        true => "hosts: files dns myhostname\n",
        false => "hosts: files dns\n",
    };
    let others = nsswitch.lines().filter(|line| !is_hosts(line));
    others
        .flat_map(|line| [line, "\n"])
        .chain([hosts])
        .collect()
}

#[test]
fn only_the_sources_of_host_names_change() {
    let old = "passwd: files sss\n hosts : mdns4 [NOTFOUND=return] resolve myhostname\n#hosts: x";
    let new = "passwd: files sss\n#hosts: x\nhosts: files dns myhostname\n";
    assert_eq!(with_plain_hosts(old), new);
    assert_eq!(with_plain_hosts(""), "hosts: files dns\n");
}
