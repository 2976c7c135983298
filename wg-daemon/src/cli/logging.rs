//! One line for each event, at a bounded rate: peers can cause events.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use log::{Level, LevelFilter, Metadata, Record};
use parking_lot::Mutex;

use crate::cli::options::Options;
use crate::error::Error;
use crate::platform::clock;
use wg_engine::Bucket;

const LINE_INTERVAL: Duration = Duration::from_millis(100);
const LINE_BURST: u32 = 200;
const SYSLOG_SOCKET: &str = "/dev/log";

static LOGGER: OnceLock<Logger> = OnceLock::new();

#[derive(Default)]
struct Logger {
    interface: String,
    /// Takes the place of the other two.
    file: Option<File>,
    /// Takes the place of standard error once that is given up.
    syslog: OnceLock<UnixDatagram>,
    rate: Mutex<Rate>,
}

#[derive(Default)]
struct Rate {
    bucket: Bucket,
    suppressed: u64,
}

pub fn start(interface: &str, options: &Options) -> Result<(), Error> {
    let open = |path: &Path| {
        let file = File::options().append(true).create(true).open(path);
        file.map_err(|error| Error::LogFile(path.into(), error))
    };
    let logger = Logger {
        interface: interface.into(),
        file: options.log.as_deref().map(open).transpose()?,
        ..Logger::default()
    };
    install(logger, options.log_level().unwrap_or(LevelFilter::Info));
    Ok(())
}

/// For a command that ends by itself.
pub fn start_for_command() {
    install(Logger::default(), LevelFilter::Info);
}

fn install(logger: Logger, level: LevelFilter) {
    if log::set_logger(LOGGER.get_or_init(|| logger)).is_ok() {
        log::set_max_level(level);
    }
}

/// The socket never blocks, so a stalled syslog costs lines and not packets. It is
/// not connected, so a restarted one is found again.
pub fn switch_to_syslog() -> io::Result<()> {
    let socket = UnixDatagram::unbound()?;
    socket.set_nonblocking(true)?;
    if let Some(logger) = LOGGER.get() {
        logger.syslog.get_or_init(|| socket);
    }
    Ok(())
}

/// Says why the program ends, whatever the level.
pub fn fatal(error: &dyn Display) {
    write_stderr(Level::Error, "wg-daemon", error);
    let is_elsewhere = |logger: &&Logger| logger.file.is_some() || logger.syslog.get().is_some();
    if let Some(logger) = LOGGER.get().filter(is_elsewhere) {
        logger.write(Level::Error, error);
    }
}

/// A log that cannot be written is no reason to drop the tunnel.
fn write_stderr(level: Level, label: &str, message: &dyn Display) {
    static IS_JOURNAL: OnceLock<bool> = OnceLock::new();
    let line = match IS_JOURNAL.get_or_init(stderr_is_journal) {
        true => format!("<{}>{message}\n", severity(level)),
        false => format!("{label}: {message}\n"),
    };
    let _ = io::stderr().write_all(line.as_bytes());
}

/// The variable alone may have been inherited by a process that writes elsewhere.
fn stderr_is_journal() -> bool {
    let stream = nix::sys::stat::fstat(io::stderr());
    let stream = stream.map(|stream| format!("{}:{}", stream.st_dev, stream.st_ino));
    stream.is_ok_and(|stream| std::env::var("JOURNAL_STREAM") == Ok(stream))
}

fn severity(level: Level) -> i32 {
    match level {
        Level::Error => libc::LOG_ERR,
        Level::Warn => libc::LOG_WARNING,
        Level::Info => libc::LOG_INFO,
        Level::Debug | Level::Trace => libc::LOG_DEBUG,
    }
}

impl Logger {
    fn write(&self, level: Level, message: &dyn Display) {
        let label = level.as_str().to_ascii_lowercase();
        if let Some(mut file) = self.file.as_ref() {
            // The formatter takes no time before 1970.
            let now = SystemTime::now().max(SystemTime::UNIX_EPOCH);
            let now = humantime::format_rfc3339_seconds(now);
            let _ = file.write_all(format!("{now} {label}: {message}\n").as_bytes());
        } else if let Some(socket) = self.syslog.get() {
            let (priority, pid) = (libc::LOG_DAEMON | severity(level), std::process::id());
            let line = format!(
                "<{priority}>wg-daemon[{pid}]: {}: {message}",
                self.interface
            );
            let _ = socket.send_to(line.as_bytes(), SYSLOG_SOCKET);
        } else {
            write_stderr(level, &label, message);
        }
    }
}

impl log::Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("wg_")
    }

    fn log(&self, record: &Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let mut rate = self.rate.lock();
        if !rate
            .bucket
            .take(clock::now().instant, LINE_INTERVAL, LINE_BURST)
        {
            rate.suppressed += 1;
            return;
        }
        let suppressed = std::mem::take(&mut rate.suppressed);
        drop(rate);
        if suppressed > 0 {
            self.write(Level::Warn, &format!("{suppressed} lines suppressed"));
        }
        self.write(record.level(), record.args());
    }

    fn flush(&self) {}
}
