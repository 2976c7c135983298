//! Hosts and the wires between them.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::process::{self, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{panic, thread};

use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::signal::{Signal, kill};
use nix::sys::socket::{setsockopt, sockopt};
use nix::unistd::Pid;

use crate::{PATIENCE, Process, wait_until};

/// An IP version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// IPv4.
    V4,
    /// IPv6.
    V6,
}

impl Family {
    /// Both versions, to loop over.
    pub const BOTH: [Self; 2] = [Self::V4, Self::V6];
}

/// An interface name that no other test on this machine is using.
///
/// Control sockets share one directory across all namespaces, so a daemon's
/// name must be unique on the whole machine.
pub fn unique_name() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!(
        "wt{:x}-{}",
        process::id(),
        NEXT.fetch_add(1, Ordering::Relaxed)
    )
}

/// A network namespace with its loopback up. Clones refer to the same one.
///
/// It has no name, only a descriptor, so even a killed test leaves no namespace
/// mounted. When the last clone is dropped, whatever still runs inside is killed.
#[derive(Clone)]
pub struct Namespace(Arc<Handle>);

struct Handle(File);

impl Namespace {
    /// Makes an empty namespace.
    #[expect(clippy::new_without_default, reason = "making one changes the system")]
    pub fn new() -> Self {
        let file = on_own_thread(|| {
            unshare(CloneFlags::CLONE_NEWNET)
                .expect("network namespaces need root: use `make test` or `make bench`");
            File::open("/proc/thread-self/ns/net").expect("open the new namespace")
        });
        let namespace = Self(Arc::new(Handle(file)));
        // Duplicate address detection would hold back each IPv6 address for a second.
        namespace.sysctl("net/ipv6/conf/default/accept_dad", "0");
        namespace.run("ip link set lo up");
        namespace
    }

    /// A path that stands for the namespace, as in `ip link set NAME netns PATH`.
    pub fn path(&self) -> String {
        format!("/proc/{}/fd/{}", process::id(), self.0.0.as_raw_fd())
    }

    /// Calls `work` inside the namespace. Sockets that it opens stay there.
    pub fn enter<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        on_own_thread(|| {
            setns(&self.0.0, CloneFlags::CLONE_NEWNET).expect("enter the namespace");
            work()
        })
    }

    /// Sets one of the namespace's settings, such as `net/ipv4/ip_forward`.
    pub fn sysctl(&self, name: &str, value: &str) {
        assert!(
            name.starts_with("net/"),
            "{name} belongs to the whole machine"
        );
        self.enter(|| fs::write(format!("/proc/sys/{name}"), value))
            .unwrap_or_else(|error| panic!("cannot set {name}: {error}"));
    }

    /// A command that will run inside the namespace.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new("nsenter");
        command.arg(format!("--net={}", self.path())).arg(program);
        command.env("LC_ALL", "C").stdin(Stdio::null());
        command
    }

    /// Runs a `bash -e` script. Gives its output, or on failure both its streams.
    pub fn try_run(&self, script: &str) -> Result<String, String> {
        let output = self
            .command("timeout")
            .args([
                "--foreground",
                "-v",
                "120",
                "bash",
                "-e",
                "-o",
                "pipefail",
                "-c",
                script,
            ])
            .output()
            .expect("run nsenter");
        let stdout = String::from_utf8_lossy(&output.stdout);
        if output.status.success() {
            Ok(stdout.trim_end().to_owned())
        } else {
            Err(format!(
                "{stdout}{}",
                String::from_utf8_lossy(&output.stderr)
            ))
        }
    }

    /// Runs a `bash -e` script that must succeed, and gives its output.
    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        match self.try_run(script) {
            Ok(output) => output,
            Err(output) => panic!("`{script}` failed:\n{output}"),
        }
    }

    /// Starts one command line in the background.
    pub fn spawn(&self, line: &str) -> Process {
        // Under nohup, or in a shell's background, it would inherit signals that are ignored.
        let shell = ["--default-signal", "bash", "-c", &format!("exec {line}")];
        Process::spawn(self.command("env").args(shell))
    }

    /// Whether a link of this name is here.
    pub fn has_link(&self, name: &str) -> bool {
        self.try_run(&format!("ip link show dev {name}")).is_ok()
    }

    /// A UDP socket with roomy buffers, whose reads give up after [`PATIENCE`].
    pub fn udp(&self, address: impl Into<SocketAddr>) -> UdpSocket {
        let address = address.into();
        let socket = self
            .enter(|| UdpSocket::bind(address))
            .unwrap_or_else(|error| panic!("cannot bind {address}: {error}"));
        setsockopt(&socket, sockopt::RcvBufForce, &(8 << 20)).expect("grow the buffer");
        socket
            .set_read_timeout(Some(PATIENCE))
            .expect("set a timeout");
        socket
    }

    /// Sends `count` pings, each as soon as the last is answered, and counts the
    /// replies. `options` go to `ping`; `-W 0.3` suits one that should be lost.
    ///
    /// After a first reply, ping waits only two round trips for the last ones, which
    /// a loaded machine can exceed. `-w 30` has it go on until `count` have come.
    #[track_caller]
    pub fn ping(&self, target: IpAddr, count: u32, options: &str) -> u32 {
        let line = format!("ping -nq -A -c {count} -W 10 {options} {target}");
        let output = self.try_run(&line).unwrap_or_else(|output| output);
        output
            .split(", ")
            .find_map(|part| part.strip_suffix(" received")?.parse().ok())
            .unwrap_or_else(|| panic!("`{line}` did not run:\n{output}"))
    }

    /// Pings until `target` answers. Panics if it never does.
    #[track_caller]
    pub fn reach(&self, target: IpAddr) {
        wait_until(&format!("a reply from {target}"), || {
            self.ping(target, 1, "-W 1") == 1
        });
    }
}

impl Drop for Handle {
    /// Catches what put itself in the background, as a daemon under wg-quick does.
    fn drop(&mut self) {
        let (Ok(ours), Ok(processes)) = (self.0.metadata(), fs::read_dir("/proc")) else {
            return;
        };
        for entry in processes.flatten() {
            let pid = entry.file_name().to_string_lossy().parse();
            if let (Ok(pid), Ok(theirs)) = (pid, fs::metadata(entry.path().join("ns/net")))
                && (theirs.dev(), theirs.ino()) == (ours.dev(), ours.ino())
            {
                let _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
            }
        }
    }
}

/// A thread's namespace is its own, so the caller's stays as it was.
fn on_own_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(work).join())
        .unwrap_or_else(|cause| panic::resume_unwind(cause))
}

/// One end of a wire between two namespaces.
#[derive(Clone, Debug)]
pub struct Link {
    /// The interface's name, the same at both ends: `vethN` on network N.
    pub name: String,
    network: u8,
    host: u8,
}

impl Link {
    /// Joins two namespaces by a veth pair on `198.18.N.0/24` and `2001:db8:N::/64`,
    /// where N is `network`. The first is host 1 and the second host 2.
    pub fn join(first: &Namespace, second: &Namespace, network: u8) -> [Self; 2] {
        let far = second.path();
        first.run(&format!(
            "ip link add veth{network} type veth peer name veth{network} netns {far}"
        ));
        let links = Self::adopt(first, second, network);
        // The carrier is noticed a moment after both ends are up, and until then
        // packets are discarded.
        for namespace in [first, second] {
            wait_until("the veth's carrier", || {
                namespace
                    .run(&format!("ip link show veth{network}"))
                    .contains("state UP")
            });
        }
        links
    }

    /// Addresses and raises, as [`Link::join`] does, two existing interfaces `vethN`.
    pub fn adopt(first: &Namespace, second: &Namespace, network: u8) -> [Self; 2] {
        [(first, 1), (second, 2)].map(|(namespace, host)| {
            let name = format!("veth{network}");
            let link = Self {
                name,
                network,
                host,
            };
            let (name, v4, v6) = (
                &link.name,
                link.address(Family::V4),
                link.address(Family::V6),
            );
            namespace.run(&format!(
                "ip address add {v4}/24 dev {name}
                 ip address add {v6}/64 dev {name} nodad
                 ip link set {name} up"
            ));
            link
        })
    }

    /// This end's address.
    pub fn address(&self, family: Family) -> IpAddr {
        let (network, host) = (self.network, self.host);
        match family {
            Family::V4 => Ipv4Addr::new(198, 18, network, host).into(),
            Family::V6 => {
                Ipv6Addr::new(0x2001, 0xdb8, network.into(), 0, 0, 0, 0, host.into()).into()
            }
        }
    }
}
