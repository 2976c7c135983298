//! The daemon's flags. Each has a variable, since wg-quick cannot pass flags.

use std::net::SocketAddr;
use std::os::fd::RawFd;
use std::path::PathBuf;

use clap::builder::{BoolishValueParser, FalseyValueParser};
use clap::{ArgAction, ValueEnum};
use log::LevelFilter;

use crate::daemon::datapath::MAX_WORKERS;
use crate::daemon::metrics;

#[derive(clap::Args)]
pub struct Options {
    /// Stay in the foreground
    #[arg(short, long, env = "WG_PROCESS_FOREGROUND", value_parser = FalseyValueParser::new())]
    pub foreground: bool,

    /// Worker threads, at most 16 [default: by the number of cores]
    #[arg(short, long, env = "WG_THREADS", value_name = "N",
          value_parser = clap::value_parser!(u16).range(1..))]
    threads: Option<u16>,

    /// silent, error, warn, info, debug (or verbose) or trace; LOG_LEVEL sets it too [default: info]
    #[arg(short, long, env = "WG_LOG_LEVEL", value_name = "LEVEL", value_parser = parse_level)]
    verbosity: Option<LevelFilter>,

    /// Append the log to this file
    #[arg(short, long, env = "WG_LOG_FILE", value_name = "FILE")]
    pub log: Option<PathBuf>,

    /// Serve Prometheus metrics at /metrics here; a bare port is on 127.0.0.1
    #[arg(long, env = "WG_METRICS", value_name = "ADDRESS", value_parser = metrics::parse_address)]
    metrics: Option<MetricsAddress>,

    /// Take checksums and segmentation over from the kernel on the TUN device
    #[arg(long, env = "WG_TUN_OFFLOAD", value_name = "BOOL", default_value = "true",
          action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    pub tun_offload: bool,

    /// Merge TCP segments before writing them to the TUN device
    #[arg(long, env = "WG_TUN_MERGE", value_name = "BOOL", default_value = "true",
          action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    pub tun_merge: bool,

    /// Use UDP GSO and GRO
    #[arg(long, env = "WG_UDP_OFFLOAD", value_name = "BOOL", default_value = "true",
          action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    pub udp_offload: bool,

    /// Which implementation of the primitives to use
    #[arg(long, env = "WG_CIPHER", default_value = "auto")]
    pub cipher: Cipher,

    /// Read the TUN device through a single queue
    #[arg(long)]
    pub disable_multi_queue: bool,

    /// Never open a connected socket for an only peer
    #[arg(long, env = "WG_DISABLE_CONNECTED_UDP", value_parser = FalseyValueParser::new())]
    pub disable_connected_udp: bool,

    /// Accepted for boringtun's sake: the daemon never changes its user
    #[arg(long)]
    disable_drop_privileges: bool,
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
    pub tun_fd: Vec<RawFd>,

    /// Use this control socket, listening or connected; -1 for none
    #[arg(
        long,
        env = "WG_UAPI_FD",
        value_name = "FD",
        allow_negative_numbers = true
    )]
    pub uapi_fd: Option<RawFd>,

    /// The line to `up`, which configures this daemon and waits to hear that it listens
    #[arg(long, hide = true)]
    pub ready_fd: Option<RawFd>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Cipher {
    /// The fastest that this CPU runs
    Auto,
    /// Without vector instructions
    Portable,
}

impl Options {
    pub fn metrics(&self) -> Option<SocketAddr> {
        self.metrics.flatten()
    }

    pub fn workers(&self) -> usize {
        let workers = self.threads.map_or_else(default_workers, usize::from);
        workers.min(MAX_WORKERS)
    }

    /// The level that was asked for, if any. Like wireguard-go, it passes over a
    /// LOG_LEVEL that it does not know: other programs use that variable too.
    pub fn log_level(&self) -> Option<LevelFilter> {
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

/// Checks a name as the kernel would, so that the error can say what is wrong.
pub fn parse_interface_name(name: &str) -> Result<String, &'static str> {
    let is_odd = |c: char| c.is_whitespace() || c.is_control() || matches!(c, '/' | ':');
    if name.is_empty() || name.len() >= libc::IFNAMSIZ {
        Err("an interface name has 1 to 15 bytes")
    } else if name.contains(is_odd) || matches!(name, "." | "..") {
        Err("an interface name has no space, '/' or ':', and is not '.' or '..'")
    } else {
        Ok(name.into())
    }
}
