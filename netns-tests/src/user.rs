//! Somebody without privilege, on a host.

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::{Namespace, Process, wait_until};

/// A user with no capability, a home, and `wg-daemon` on the path.
///
/// The host has its own /run, /etc/hosts, /etc/nsswitch.conf and /etc/resolv.conf, the last with
/// no server. Its /dev/net/tun is open to everybody, as on most systems.
pub struct User {
    /// The user's host.
    pub namespace: Namespace,
    /// Keeps the host's mounts.
    holder: Process,
    home: TempDir,
}

impl User {
    /// The user's id, and that of its group.
    pub const ID: u32 = 4242;

    /// `program` is what the user's `wg-daemon` is.
    pub fn new(namespace: &Namespace, program: &Path) -> Self {
        let (home, id) = (TempDir::new().expect("create a home"), Self::ID);
        chown(&home, Some(id), Some(id)).expect("give the home away");
        let program = program.canonicalize().expect("find the program");
        let mut holder = namespace.spawn(&format!(
            "unshare --mount sh -ec '
             mount -t tmpfs tmpfs /dev/net; mknod -m 666 /dev/net/tun c 10 200
             etc=$(realpath /etc/resolv.conf); mount -t tmpfs -o mode=755 tmpfs /run
             mkdir -p /run/bin /run/etc /run/user/{id} ${{etc%/*}}; [ -e $etc ] || touch $etc
             chown {id} /run/user/{id}; chmod 700 /run/user/{id}
             touch /run/bin/wg-daemon; mount --bind {} /run/bin/wg-daemon
             cd /run/etc; echo 127.0.0.1 localhost >hosts; echo hosts: files dns >nsswitch.conf
             touch resolv.conf; for file in *; do mount --bind $file /etc/$file; done
             echo ready; exec sleep 3600'",
            program.display()
        ));
        wait_until("the user's mounts", || {
            assert_eq!(holder.exited(), None);
            holder.log().contains("ready")
        });
        Self {
            namespace: namespace.clone(),
            holder,
            home,
        }
    }

    /// A path as the user sees it. A relative one is in its home.
    pub fn path(&self, path: &str) -> PathBuf {
        let inside = self.home.path().join(path);
        format!("/proc/{}/root{}", self.holder.pid(), inside.display()).into()
    }

    /// Writes a file that only the user can read.
    pub fn write(&self, path: &str, text: &str) {
        let path = self.path(path);
        fs::write(&path, text).expect("write the user's file");
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).expect("hide the file");
        chown(&path, Some(Self::ID), Some(Self::ID)).expect("give the file away");
    }

    /// Runs a `bash -e` script as the user. Gives its output, or on failure both its streams.
    pub fn try_run(&self, script: &str) -> Result<String, String> {
        self.namespace.try_run(&self.bounded(Self::ID, script))
    }

    /// Runs a script as the user that must succeed, and gives its output.
    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        self.namespace.run(&self.bounded(Self::ID, script))
    }

    /// Runs a script as root, among the user's mounts.
    #[track_caller]
    pub fn run_as_root(&self, script: &str) -> String {
        self.namespace.run(&self.bounded(0, script))
    }

    /// Starts one command line as the user, in the background.
    pub fn spawn(&self, line: &str) -> Process {
        (self.namespace).spawn(&self.line(Self::ID, &format!("exec {line}")))
    }

    /// Starts `wg-daemon proxy ARGUMENTS`, and waits until it listens.
    #[track_caller]
    pub fn start_proxy(&self, arguments: &str) -> Process {
        let mut proxy = self.spawn(&format!("wg-daemon proxy {arguments}"));
        wait_until("the proxy to listen", || {
            assert_eq!(proxy.exited(), None);
            proxy.log().contains("listening on")
        });
        proxy
    }

    /// The limit ends the script's children too, which would otherwise hold its output open.
    fn bounded(&self, id: u32, script: &str) -> String {
        format!("timeout --verbose 60 {}", self.line(id, script))
    }

    fn line(&self, id: u32, script: &str) -> String {
        let (holder, home) = (self.holder.pid(), self.home.path().display());
        format!(
            "nsenter --target {holder} --mount setpriv --reuid {id} --regid {id} --clear-groups \
             env -i -C {home} HOME={home} LC_ALL=C PATH=/run/bin:/usr/bin:/usr/sbin \
             bash --norc -e -o pipefail -c '{}'",
            script.replace('\'', r"'\''")
        )
    }
}
