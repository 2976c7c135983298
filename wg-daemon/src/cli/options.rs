//! The daemon's flags. Each has a variable, since wg-quick cannot pass flags.

use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::RawFd;
use std::path::{Path, PathBuf};

use clap::builder::{BoolishValueParser, FalseyValueParser};
use clap::{ArgAction, ValueEnum, ValueHint};
use log::LevelFilter;

use crate::daemon::{self, MAX_WORKERS};
use crate::{platform, uapi};

#[derive(clap::Args)]
pub struct Options {
    /// Stay in the foreground
    #[arg(short, long, env = "WG_PROCESS_FOREGROUND", value_parser = FalseyValueParser::new())]
    foreground: bool,

    /// Worker threads, at most 16 [default: by the number of cores]
    #[arg(short, long, env = "WG_THREADS", value_name = "N",
          value_parser = clap::value_parser!(u16).range(1..))]
    threads: Option<u16>,

    /// silent, error, warn, info, debug (or verbose) or trace; LOG_LEVEL sets it too [default: info]
    #[arg(short, long, env = "WG_LOG_LEVEL", value_name = "LEVEL", value_parser = parse_level)]
    verbosity: Option<LevelFilter>,

    /// Append the log to this file
    #[arg(short, long, env = "WG_LOG_FILE", value_name = "FILE")]
    log: Option<PathBuf>,

    /// Serve Prometheus metrics at /metrics here, and /healthz; a bare port is on 127.0.0.1
    #[arg(long, env = "WG_METRICS", value_name = "ADDRESS", value_parser = parse_metrics_address)]
    metrics: Option<MetricsAddress>,

    /// Take checksums and segmentation over from the kernel on the TUN device
    #[arg(long, env = "WG_TUN_OFFLOAD", value_name = "BOOL", default_value = "true",
          action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    tun_offload: bool,

    /// Merge packets of one flow before writing them to the TUN device
    #[arg(long, env = "WG_TUN_MERGE", value_name = "BOOL", default_value = "true",
          action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    tun_merge: bool,

    /// Use UDP GSO and GRO
    #[arg(long, env = "WG_UDP_OFFLOAD", value_name = "BOOL", default_value = "true",
          action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    udp_offload: bool,

    /// Which implementation of the primitives to use
    #[arg(long, env = "WG_CIPHER", default_value = "auto")]
    cipher: Cipher,

    /// Read the TUN device through a single queue
    #[arg(long)]
    disable_multi_queue: bool,

    /// Never open a connected socket for an only peer
    #[arg(long, env = "WG_DISABLE_CONNECTED_UDP", value_parser = FalseyValueParser::new())]
    disable_connected_udp: bool,

    /// Accepted for boringtun's sake: the daemon never changes its user
    #[arg(long)]
    disable_drop_privileges: bool,
}

#[derive(clap::Args)]
pub struct KeyFile {
    /// Take the private key from this file, such as a secret or a systemd credential
    #[arg(long, env = "WG_PRIVATE_KEY_FILE", value_name = "FILE", value_hint = ValueHint::FilePath)]
    private_key_file: Option<std::ffi::OsString>,
}

impl KeyFile {
    /// An empty value names no file, since that is how a variable is often unset.
    pub fn path(&self) -> Option<&Path> {
        let given = self.private_key_file.as_ref();
        given.filter(|path| !path.is_empty()).map(Path::new)
    }
}

/// `None` for an empty value, which turns metrics off.
type MetricsAddress = Option<SocketAddr>;

// What the caller has opened for the daemon. A doc comment would become the help text.
#[derive(clap::Args)]
pub struct Descriptors {
    /// Use this open TUN device, or these queues of one; -1 for none
    #[arg(
        long,
        env = "WG_TUN_FD",
        value_delimiter = ',',
        value_name = "FD",
        allow_negative_numbers = true
    )]
    tun_fd: Vec<RawFd>,

    /// Use this control socket, listening or connected; -1 for none
    #[arg(
        long,
        env = "WG_UAPI_FD",
        value_name = "FD",
        allow_negative_numbers = true
    )]
    uapi_fd: Option<RawFd>,

    /// The line to `up`, which configures this daemon and waits to hear that it listens
    #[arg(long, hide = true)]
    ready_fd: Option<RawFd>,

    /// The line to `up`, which hears of this daemon's signals and tells it when to stop
    #[arg(long, hide = true)]
    manager_fd: Option<RawFd>,

    /// The MTU of the link that `run` or `proxy` passes, which cannot be asked for its state
    #[arg(long, hide = true)]
    fixed_mtu: Option<usize>,

    /// The name of that tunnel, which no interface could have
    #[arg(long, hide = true, value_parser = parse_tunnel_name, requires = "fixed_mtu")]
    tunnel: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Cipher {
    /// The fastest that this CPU runs
    Auto,
    /// Without vector instructions
    Portable,
}

impl Descriptors {
    /// What the daemon of `interface` is known by.
    pub fn tunnel_name(&self, interface: String) -> String {
        self.tunnel.clone().unwrap_or(interface)
    }
}

impl From<&Descriptors> for daemon::Descriptors {
    fn from(given: &Descriptors) -> Self {
        Self {
            tun: given.tun_fd.clone(),
            uapi: given.uapi_fd,
            ready: given.ready_fd,
            manager: given.manager_fd,
            fixed_mtu: given.fixed_mtu,
        }
    }
}

impl Options {
    pub fn settings(&self) -> daemon::Settings {
        let level = self.log_level();
        // As in wireguard-go, asking for a level keeps the output.
        let wants_stderr = self.log.is_none() && level.is_some_and(|it| it != LevelFilter::Off);
        let workers = self.threads.map_or_else(default_workers, usize::from);
        daemon::Settings {
            foreground: self.foreground,
            log: platform::log::Settings {
                level,
                file: self.log.clone(),
                leaves_stderr: !self.foreground && !wants_stderr,
            },
            workers: workers.min(MAX_WORKERS),
            multi_queue: !self.disable_multi_queue,
            tun_offload: self.tun_offload,
            tun_merge: self.tun_merge,
            udp_offload: self.udp_offload,
            connected_udp: !self.disable_connected_udp,
            portable_cipher: self.cipher == Cipher::Portable,
            metrics: self.metrics.flatten(),
        }
    }

    /// The level that was asked for, if any. Like wireguard-go, it passes over a
    /// LOG_LEVEL that it does not know: other programs use that variable too.
    fn log_level(&self) -> Option<LevelFilter> {
        let shared = || parse_level(&std::env::var("LOG_LEVEL").ok()?).ok();
        self.verbosity.or_else(shared)
    }
}

/// Half the cores: whatever makes or takes the traffic needs the other half.
fn default_workers() -> usize {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    (cores / 2).clamp(1, 8)
}

fn parse_level(text: &str) -> Result<LevelFilter, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "silent" => Ok(LevelFilter::Off),
        "verbose" => Ok(LevelFilter::Debug),
        other => other
            .parse()
            .map_err(|_| "expected silent, error, warn, info, debug, verbose or trace"),
    }
}

/// A bare port means loopback, so that publishing takes a decision.
fn parse_metrics_address(text: &str) -> Result<MetricsAddress, &'static str> {
    if text.is_empty() {
        return Ok(None);
    }
    let port = text.strip_prefix("localhost:").unwrap_or(text).parse();
    let local = port.map(|port| (Ipv4Addr::LOCALHOST, port).into());
    let address = local.or_else(|_| text.parse());
    address
        .map(Some)
        .map_err(|_| "expected PORT, ADDRESS:PORT or [ADDRESS]:PORT")
}

/// Checks a name as the kernel would, so that the error can say what is wrong.
pub fn parse_interface_name(name: &str) -> Result<String, &'static str> {
    let is_odd = |c: char| c.is_whitespace() || c.is_control() || matches!(c, '/' | ':');
    if name.is_empty() || name.len() > 15 {
        Err("an interface name has 1 to 15 bytes")
    } else if name.contains(is_odd) || matches!(name, "." | "..") {
        Err("an interface name has no space, '/' or ':', and is not '.' or '..'")
    } else {
        Ok(name.into())
    }
}

/// An interface's name, or one such as `wg0:1` for a tunnel of `run` or `proxy`.
pub fn parse_tunnel_name(name: &str) -> Result<String, &'static str> {
    parse_interface_name(uapi::user_tunnel_file(name).unwrap_or(name)).map(|_| name.into())
}
