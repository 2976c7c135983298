//! A host that raises its tunnel from a file, and a peer for it.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::net::Shutdown;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use netns_tests::{
    End, Implementation, KeyPair, Launch, Link, Namespace, Process, Signal, wait_until,
};
use serde_json::Value;
use tempfile::TempDir;

/// Keeps each entry as a file, and fails while `refuse-dns` exists.
const RESOLVCONF: &str = r#"#!/bin/sh
entry=$SITE/resolvconf/${2##*.}
if [ "$1" = -d ] && [ ! -e "$entry" ]; then exit 0; fi
if [ -e "$SITE/refuse-dns" ]; then echo 'no resolver' >&2; exit 1; fi
case $1 in
-a) cat >"$entry" ;;
-d) rm "$entry" ;;
esac
"#;

/// Sends all of both families to the server, which is reached by the default route.
pub const FULL_TUNNEL: &str = "AllowedIPs = 0.0.0.0/0, ::/0\nEndpoint = 198.19.0.1:51820";
pub const SPLIT_TUNNEL: &str = "AllowedIPs = 10.0.0.2, fd00::2\nEndpoint = 198.18.0.2:51820";

/// A network namespace with an /etc/wireguard, a /run, a resolver and a resolvconf
/// of its own. Its interface is `wg0`, at `10.0.0.1` and `fd00::1`.
pub struct Site {
    pub namespace: Namespace,
    pub keys: KeyPair,
    /// Knows the site as a peer, and is its default gateway.
    pub server: End,
    directory: TempDir,
}

impl Site {
    pub fn new() -> Self {
        let (namespace, far) = (Namespace::new(), Namespace::new());
        let [_, link] = Link::join(&namespace, &far, 0);
        far.run("ip address add 198.19.0.1/32 dev lo");
        namespace.run("ip route add default via 198.18.0.2; ip route add default via 2001:db8::2");
        let site = Self {
            namespace,
            keys: KeyPair::generate(),
            server: End::start(&far, link, 2, Launch::ours()),
            directory: TempDir::new().unwrap(),
        };
        let key = site.keys.public;
        site.server
            .set(&format!("peer {key} allowed-ips 10.0.0.0/24,fd00::1"));
        for directory in ["bin", "wireguard", "run", "resolvconf"] {
            fs::create_dir(site.path(directory)).unwrap();
        }
        let program = Implementation::Ours.program();
        std::os::unix::fs::symlink(program, site.path("bin/wg-daemon")).unwrap();
        site.write("bin/resolvconf", RESOLVCONF, 0o755);
        site.write("resolv.conf", "nameserver 198.19.0.1\n", 0o644);
        site.write("nsswitch.conf", "hosts: dns\n", 0o644);
        site
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>, mode: u32) {
        fs::write(self.path(name), contents).unwrap();
        fs::set_permissions(self.path(name), Permissions::from_mode(mode)).unwrap();
    }

    /// Empty if there is no such file.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// Writes wg0.conf with these further lines for the interface and for the server.
    pub fn configure(&self, interface: &str, server: &str) {
        let (private, public) = (self.keys.private, self.server.keys.public);
        let text = format!(
            "[Interface]\nPrivateKey = {private}\nAddress = 10.0.0.1/24, fd00::1/64\n{interface}\n\
             [Peer]\n# Name = server\nPublicKey = {public}\n{server}\n"
        );
        self.write("wireguard/wg0.conf", text, 0o600);
    }

    pub fn edit(&self, from: &str, to: &str) {
        let text = self.read("wireguard/wg0.conf");
        assert!(text.contains(from), "no {from} in the file");
        self.write("wireguard/wg0.conf", text.replace(from, to), 0o600);
    }

    /// A site whose tunnel carries traffic.
    pub fn up(interface: &str, server: &str) -> Self {
        let site = Self::new();
        site.configure(interface, server);
        site.run("wg-daemon up wg0");
        site.reach_server();
        site
    }

    pub fn reach_server(&self) {
        for address in ["10.0.0.2", "fd00::2"] {
            self.namespace.reach(address.parse().unwrap());
        }
    }

    /// A command line that runs `script` among the site's mounts, in its directory.
    pub fn command_line(&self, script: &str) -> String {
        let site = self.directory.path().display();
        let script = format!(
            "export SITE={site} PATH={site}/bin:$PATH; cd $SITE
             mount --bind wireguard /etc/wireguard
             mount --bind resolv.conf /etc/resolv.conf
             mount --bind nsswitch.conf /etc/nsswitch.conf
             mount --no-mtab --bind run /run
             {script}"
        );
        let script = script.replace('\'', r"'\''");
        format!("unshare --mount bash -e -o pipefail -c '{script}'")
    }

    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        self.namespace.run(&self.command_line(script))
    }

    /// Starts one command in the background.
    pub fn spawn(&self, command: &str) -> Process {
        self.namespace
            .spawn(&self.command_line(&format!("exec {command}")))
    }

    /// Runs a command that must exit with 1 and say `expected`. Gives all that it said.
    #[track_caller]
    pub fn refuse(&self, command: &str, expected: &str) -> String {
        let said = self.run(&format!("{command} 2>&1 && exit 1; test $? = 1"));
        assert!(said.contains(expected), "{said}");
        said
    }

    /// The interface's part of `status --json`.
    pub fn status(&self) -> Value {
        let mut status: Value = self.run("wg-daemon status wg0 --json").parse().unwrap();
        status["interfaces"][0].take()
    }

    /// Sends one or more requests to the control socket, and gives all the replies.
    pub fn request(&self, lines: &str) -> String {
        let mut stream = UnixStream::connect(self.path("run/wireguard/wg0.sock")).unwrap();
        write!(stream, "{lines}\n\n").unwrap();
        stream.shutdown(Shutdown::Write).unwrap();
        io::read_to_string(stream).unwrap()
    }

    /// Everything outside the daemon that `up` may change.
    pub fn surroundings(&self) -> String {
        self.run(
            "ip -brief address; ip route show table all; ip -6 route show table all
             ip rule; ip -6 rule; nft list ruleset | sort; sysctl net.ipv4.conf.all.src_valid_mark
             grep -r . resolvconf || true; find run/wireguard -mindepth 1 2>/dev/null | sort || true",
        )
    }

    /// The manager and the daemon, oldest first.
    pub fn processes(&self) -> Vec<i32> {
        let list = "pgrep --ns $$ --nslist net --exact wg-daemon --runstates R,S,D,T || true";
        let list = self.namespace.run(list);
        let mut pids: Vec<i32> = list.lines().map(|pid| pid.parse().unwrap()).collect();
        let status = |pid: &i32| fs::read_to_string(format!("/proc/{pid}/cmdline"));
        pids.sort_by_key(|pid| status(pid).unwrap_or_default().contains("--ready-fd"));
        pids
    }

    /// The id of the packet process's first worker.
    pub fn worker_thread(&self) -> i32 {
        let pid = self.processes()[1];
        let line = format!("ps -L -o tid=,comm= -p {pid} | grep worker-0");
        let line = self.namespace.run(&line);
        line.split_whitespace().next().unwrap().parse().unwrap()
    }

    pub fn signal(&self, pid: i32, signal: Signal) {
        self.namespace.run(&format!("kill -s {signal} {pid}"));
    }

    /// Kills the packet process, and waits until the manager has followed it.
    pub fn crash(&self) {
        self.signal(self.processes()[1], Signal::SIGKILL);
        self.expect_processes(0);
    }

    pub fn expect_processes(&self, count: usize) {
        wait_until("wg-daemon to end", || self.processes().len() == count);
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
}

/// Fails with only the lines that differ.
#[track_caller]
pub fn assert_same(found: &str, expected: &str, case: &str) {
    let only_in = |one: &str, other: &str| {
        let lines = one
            .lines()
            .filter(|line| !other.lines().any(|l| l == *line));
        lines.collect::<Vec<_>>().join("\n")
    };
    let (extra, missing) = (only_in(found, expected), only_in(expected, found));
    assert!(
        found == expected,
        "{case}\nextra:\n{extra}\nmissing:\n{missing}"
    );
}
