//! A host that runs systemd and has our package installed.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tempfile::TempDir;

use crate::{Namespace, Process, Release, Signal, unique_name, wait_for, wait_until};

const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// Where systemd keeps track of processes, by the name of the hierarchy: the first
/// two on a host with both versions of control groups, the last on any other.
const HIERARCHIES: [(&str, &str); 3] = [
    (":name=systemd:", "/sys/fs/cgroup/systemd"),
    ("0::", "/sys/fs/cgroup/unified"),
    ("0::", "/sys/fs/cgroup"),
];

/// What would change the namespace's network, or run the host's chores.
const MASKED: [&str; 5] = [
    "nftables.service",
    "systemd-networkd.service",
    "systemd-networkd-wait-online.service",
    "systemd-sysctl.service",
    "timers.target",
];

/// A container booted by systemd-nspawn, on a namespace's network. It sees the
/// host's /usr, and all that it writes is gone when it is dropped.
pub struct Machine {
    nspawn: Process,
    init: u32,
    name: String,
    namespace: Namespace,
    control_groups: Vec<PathBuf>,
    directory: TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Machine {
    /// Boots, packs `program` as `make deb` does, and installs the package with dpkg.
    pub fn boot(namespace: &Namespace, program: &Path) -> Self {
        Self::boot_with(namespace, Path::new(CHECKOUT), program)
    }

    /// Boots with an earlier release's own package.
    pub fn boot_release(namespace: &Namespace, release: Release) -> Self {
        Self::boot_with(namespace, &release.source(), &release.program())
    }

    /// Packs `program` as `make deb` does, and installs that over the present package.
    pub fn upgrade(&self, program: &Path) {
        let (program, path) = (program.display(), self.directory.path().display());
        self.namespace
            .run(&format!("{CHECKOUT}/scripts/deb {program} {path}/share"));
        self.run("dpkg --install /share/*.deb");
    }

    /// Machines share the host's root and kernel, so it first waits for any other to end.
    fn boot_with(namespace: &Namespace, source: &Path, program: &Path) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let directory = TempDir::new().expect("create a directory");
        let (path, name) = (directory.path().display(), unique_name());
        let (source, program) = (source.display(), program.display());
        namespace.run(&format!(
            "{source}/scripts/deb {program} {path}/share
             cp /var/lib/dpkg/status {path}/share; mkdir {path}/usr"
        ));
        let control_groups = make_control_groups(&name);
        let join = |group: &PathBuf| format!("echo $$ >{}/cgroup.procs; ", group.display());
        let join: String = control_groups.iter().map(join).collect();
        let masks = MASKED.map(|unit| format!("systemd.mask={unit}")).join(" ");
        // Without its lock, which would be a file in the host's root directory.
        let nspawn = namespace.spawn(&format!(
            "sh -ec '{join} SYSTEMD_NSPAWN_LOCK=0 exec systemd-nspawn --quiet --directory / \
             --volatile=yes --register=no --keep-unit --machine {name} --link-journal=no \
             --resolv-conf=off --console=passive --network-namespace-path /proc/self/ns/net \
             --overlay /usr:{path}/usr:/usr --bind-ro {path}/share:/share \
             --capability CAP_NET_ADMIN --boot {masks} systemd.unit=basic.target systemd.firstboot=off'"
        ));
        let init = wait_for("systemd-nspawn to start systemd", || {
            let find = format!("pgrep --parent {} --exact systemd", nspawn.pid());
            namespace.try_run(&find).ok()?.parse().ok()
        });
        let machine = Self {
            nspawn,
            init,
            name,
            namespace: namespace.clone(),
            control_groups,
            directory,
            _turn: turn,
        };
        let has_booted = || machine.try_run("systemctl is-active basic.target").is_ok();
        wait_until("the machine to boot", has_booted);
        // The host's policy, which in a container forbids starting any service, is not this machine's.
        machine.run("rm -f /usr/sbin/policy-rc.d");
        machine.run(
            "mkdir -p /var/lib/dpkg/info /var/lib/dpkg/updates; cp /share/status /var/lib/dpkg
             echo 1 >/var/lib/dpkg/info/format; dpkg --install /share/*.deb",
        );
        machine
    }

    /// Runs a `bash -e` script inside. Gives its output, or on failure both its streams.
    pub fn try_run(&self, script: &str) -> Result<String, String> {
        let (init, script) = (self.init, script.replace('\'', r"'\''"));
        self.namespace.try_run(&format!(
            "nsenter --target {init} --all env -i PATH=/usr/sbin:/usr/bin \
             bash -e -o pipefail -c '{script}'"
        ))
    }

    /// Runs a `bash -e` script inside that must succeed, and gives its output.
    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        match self.try_run(script) {
            Ok(output) => output,
            Err(output) => panic!("`{script}` failed:\n{output}"),
        }
    }

    /// Copies a file of the host's to `path` inside.
    pub fn copy_in(&self, file: &Path, path: &str) {
        fs::copy(file, format!("/proc/{}/root{path}", self.init)).expect("copy into the machine");
    }

    /// Writes /etc/wireguard/wg0.conf.
    #[track_caller]
    pub fn configure(&self, text: &str) {
        self.run(&format!(
            "umask 77; cat >/etc/wireguard/wg0.conf <<'END'\n{text}\nEND"
        ));
    }
}

/// Two systemds in one control group would take each other's processes for their own.
fn make_control_groups(name: &str) -> Vec<PathBuf> {
    let ours = fs::read_to_string("/proc/self/cgroup").expect("read our control groups");
    let groups = HIERARCHIES.iter().filter_map(|(label, mount)| {
        let (_, path) = ours.lines().find_map(|line| line.split_once(label))?;
        let parent = PathBuf::from(format!("{mount}{path}"));
        parent
            .join("cgroup.procs")
            .exists()
            .then(|| parent.join(name))
    });
    let make = |group: &PathBuf| fs::create_dir(group).expect("create a control group");
    groups.inspect(make).collect()
}

impl Drop for Machine {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let journal = self.try_run("journalctl --no-pager --lines 40 --unit wg-daemon@wg0");
            eprintln!("--- journal\n{}", journal.unwrap_or_else(|output| output));
        }
        // The first process takes the others with it, and systemd-nspawn then tidies up.
        let init = nix::unistd::Pid::from_raw(self.init.cast_signed());
        if self.nspawn.exited().is_none() && nix::sys::signal::kill(init, Signal::SIGKILL).is_ok() {
            self.nspawn.wait();
        }
        // systemd-nspawn leaves this where /run is on a disk.
        let _ = fs::remove_dir(format!("/run/systemd/nspawn/propagate/{}", self.name));
        for group in &self.control_groups {
            let remove = format!("find {} -depth -type d -delete", group.display());
            let _ = self.namespace.try_run(&remove);
        }
    }
}
