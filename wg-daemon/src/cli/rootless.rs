//! The arguments of `run` and `proxy`, and their exit statuses.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::os::fd::RawFd;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::exit;
use std::time::Duration;

use clap::builder::FalseyValueParser;
use clap::{ArgGroup, Args, ValueHint};
use log::LevelFilter;

use super::options::{KeyFile, Options};
use crate::platform::{self, signals};
use crate::rootless::proxy::address::{Forward, Target, parse_listener};
use crate::rootless::{self, Error, Tunnel};
use crate::{daemon, manager};

/// As for env(1): our own failure, a command that cannot be run, and one that is not there.
const RUN_FAILED: i32 = 125;
const NOT_EXECUTABLE: i32 = 126;
const NOT_FOUND: i32 = 127;

#[derive(Args)]
struct Common {
    /// A file in wg-quick's format, or IFNAME for the one in /etc/wireguard
    #[arg(index = 1, value_hint = ValueHint::FilePath)]
    conf: PathBuf,

    /// Go on only after a handshake, and fail with a diagnosis if none comes in this time
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    wait: Option<Duration>,

    #[command(flatten)]
    key: KeyFile,

    #[command(flatten, next_help_heading = "Daemon options")]
    options: Options,
}

#[derive(Args)]
pub struct Run {
    /// The command and its arguments
    #[arg(index = 2, last = true, required = true, value_name = "COMMAND")]
    words: Vec<OsString>,

    /// The line to the `run` that has started this process, which is to become the command
    #[arg(long, hide = true)]
    inside_fd: Option<RawFd>,

    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
#[command(group = ArgGroup::new("services").required(true).multiple(true))]
pub struct Proxy {
    /// Serve SOCKS 5 here; a bare port is on 127.0.0.1
    #[arg(long, group = "services", value_name = "ADDRESS", value_parser = parse_listener)]
    socks5: Vec<SocketAddr>,

    /// Serve as an HTTP proxy here; a bare port is on 127.0.0.1
    #[arg(long, group = "services", value_name = "ADDRESS", value_parser = parse_listener)]
    http: Vec<SocketAddr>,

    /// Forward a local port to a host in the tunnel: [ADDRESS:]PORT:HOST:PORT[/udp]
    #[arg(short = 'L', long, group = "services", value_name = "FORWARD")]
    local: Vec<Forward>,

    /// Forward a port in the tunnel to a host outside: [ADDRESS:]PORT:HOST:PORT[/udp]
    #[arg(short = 'R', long, group = "services", value_name = "FORWARD")]
    remote: Vec<Forward>,

    /// Join standard input and output to this host, as ssh's ProxyCommand
    #[arg(long, group = "services", value_name = "HOST:PORT")]
    stdio: Option<Target>,

    /// Ask SOCKS and HTTP clients for the password in this file [default: that in WG_PROXY_PASSWORD]
    #[arg(long, env = "WG_PROXY_PASSWORD_FILE", value_name = "FILE")]
    password_file: Option<PathBuf>,

    /// Allow a SOCKS or HTTP listener beyond loopback to have no password
    #[arg(long, env = "WG_PROXY_NO_PASSWORD", value_parser = FalseyValueParser::new())]
    no_password: bool,

    #[command(flatten)]
    common: Common,
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok();
    let limit = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    limit
        .filter(|limit| !limit.is_zero())
        .ok_or("expected a number of seconds above zero")
}

impl Common {
    /// Starts the log. `flags` are the daemon's options as they were given, and `level` is for
    /// both processes if the user has chosen none.
    fn begin(&self, mut flags: Vec<OsString>, level: LevelFilter) -> Result<Tunnel, Error> {
        let mut log = self.options.settings().log;
        log.leaves_stderr = false;
        if log.level.is_none() {
            log.level = Some(level);
            flags.push(format!("--verbosity={level}").into());
        }
        platform::log::start("", &log).map_err(daemon::Error::from)?;
        // Both commands always stay in the foreground.
        flags.retain(|flag| flag != "--foreground");
        Ok(Tunnel {
            conf: self.conf.clone(),
            key_file: self.key.path().map(Into::into),
            flags,
            wait: self.wait,
        })
    }
}

impl Run {
    /// Ends the process as the command has ended.
    pub fn run(self, flags: Vec<OsString>) -> ! {
        // Standard error belongs to the command.
        let tunnel = self.common.begin(flags, LevelFilter::Warn);
        let outcome = tunnel.and_then(|tunnel| match self.inside_fd {
            None => rootless::run::run(&tunnel, &self.words),
            Some(line) => {
                let settings = self.common.options.settings();
                rootless::run::inside::enter(line, &settings, &self.words)
                    .map(|never| match never {})
            }
        });
        let error = match outcome.map(|status| (status.code(), status.signal())) {
            Ok((_, Some(signal))) => signals::end_by(signal),
            Ok((code, None)) => exit(code.unwrap_or(RUN_FAILED)),
            Err(error) => error,
        };
        report(&error);
        match error {
            Error::Manager(manager::Error::Interrupted(signal)) => signals::end_by(signal as i32),
            Error::Command(_, cause) if cause.kind() == ErrorKind::NotFound => exit(NOT_FOUND),
            Error::Command(..) => exit(NOT_EXECUTABLE),
            _ => exit(RUN_FAILED),
        }
    }
}

impl Proxy {
    pub fn run(self, flags: Vec<OsString>) -> ! {
        let level = self
            .stdio
            .as_ref()
            .map_or(LevelFilter::Info, |_| LevelFilter::Warn);
        let services = rootless::proxy::Services {
            socks5: self.socks5,
            http: self.http,
            local: self.local,
            remote: self.remote,
            stdio: self.stdio,
            password_file: self.password_file,
            no_password: self.no_password,
        };
        let tunnel = self.common.begin(flags, level);
        let outcome = tunnel.and_then(|tunnel| rootless::proxy::proxy(&tunnel, &services));
        log::logger().flush();
        exit(outcome.inspect_err(report).is_err().into())
    }
}

fn report(error: &Error) {
    if !matches!(error, Error::NotStarted) {
        platform::log::fatal(error);
    }
    if let Error::NoHandshake(_, problems) = error {
        problems.iter().for_each(|line| platform::log::fatal(line));
    }
}
