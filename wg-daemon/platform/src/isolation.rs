//! New user, mount and network namespaces for a command, and the mounts that hide things from it.
//!
//! All but [`map_ids`] and [`cure`] is for the process that enters them, and changes nothing
//! outside.

use std::path::Path;
use std::{fs, io};

use caps::{CapSet, Capability};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::unistd::{getegid, geteuid};

const NONE: Option<&str> = None;

/// The process must have one thread. It has no ids until its parent calls [`map_ids`].
pub fn leave_namespaces() -> io::Result<()> {
    let all = CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWNET;
    Ok(unshare(all)?)
}

/// Gives a child that has left our namespaces the ids that we have. Root gives it all ids, or it
/// would lose its access to other users' files.
pub fn map_ids(child: u32) -> io::Result<()> {
    let write = |file: &str, text: &str| fs::write(format!("/proc/{child}/{file}"), text);
    let map_all = |file: &str| {
        let ours = fs::read_to_string(format!("/proc/self/{file}"))?;
        let ranges = ours.lines().filter_map(|line| {
            let mut words = line.split_whitespace();
            let (first, count) = (words.next()?, words.nth(1)?);
            Some(format!("{first} {first} {count}\n"))
        });
        write(file, &ranges.collect::<String>())
    };
    let (user, group) = (geteuid(), getegid());
    if !user.is_root() || map_all("uid_map").is_err() {
        write("uid_map", &format!("{user} {user} 1"))?;
    }
    if !user.is_root() || map_all("gid_map").is_err() {
        write("setgroups", "deny")?;
        write("gid_map", &format!("{group} {group} 1"))?;
    }
    Ok(())
}

/// What would let this user have a user namespace.
pub fn cure() -> String {
    const SWITCHES: [(&str, &str, &str); 4] = [
        ("user.max_user_namespaces", "0", "15000"),
        ("user.max_net_namespaces", "0", "15000"),
        ("kernel.unprivileged_userns_clone", "0", "1"),
        ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
    ];
    let is_against = |(name, bad, _): &&(&str, &str, &str)| {
        let value = fs::read_to_string(format!("/proc/sys/{}", name.replace('.', "/")));
        value.is_ok_and(|value| value.trim() == *bad)
    };
    match SWITCHES.iter().find(is_against) {
        Some((name, _, good)) => {
            format!("this system forbids that: have root run `sysctl {name}={good}`")
        }
        None => "a container's seccomp or AppArmor profile usually forbids that: start it with \
                 `--security-opt seccomp=unconfined --security-opt apparmor=unconfined`"
            .into(),
    }
}

/// The host's new mounts still come in, and ours do not go out.
pub fn detach_mounts() -> io::Result<()> {
    Ok(mount(
        NONE,
        "/",
        NONE,
        MsFlags::MS_REC | MsFlags::MS_SLAVE,
        NONE,
    )?)
}

/// Puts an empty directory in its place, if there is one within our reach.
pub fn cover_directory(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
        mount(
            Some("tmpfs"),
            path,
            Some("tmpfs"),
            flags,
            Some("mode=700,size=1m"),
        )?;
    }
    Ok(())
}

pub fn cover_file(path: &Path, with: &Path) -> io::Result<()> {
    Ok(mount(Some(with), path, NONE, MsFlags::MS_BIND, NONE)?)
}

/// Keeps a command that is root, or has file capabilities, from undoing the mounts.
pub fn give_up_mounts() -> io::Result<()> {
    caps::drop(None, CapSet::Bounding, Capability::CAP_SYS_ADMIN).map_err(io::Error::other)
}

/// Lets the command use any port and ping, in the network that is its own. It runs without
/// either where /proc/sys cannot be written.
pub fn open_ports_and_ping() {
    let group = getegid();
    let _ = fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
    let _ = fs::write(
        "/proc/sys/net/ipv4/ping_group_range",
        format!("{group} {group}"),
    );
}
