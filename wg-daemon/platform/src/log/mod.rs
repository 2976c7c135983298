//! The log: one line for each event, at a bounded rate, since peers can cause events.
//!
//! A line is written by whoever logs it until [`start_writer`] is called. From then on it
//! is only queued, so a log that stalls costs lines and never packets.

mod file;
mod queue;
mod sink;

use std::fmt::Display;
use std::io;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use log::{Level, LevelFilter, Log, Metadata, Record};
use parking_lot::Mutex;

use file::LogFile;
pub use file::{OPENER_FLAG, run_opener};
use queue::Queue;
use sink::Sink;
pub use sink::stderr_is_captured;

const LINE_INTERVAL: Duration = Duration::from_millis(100);
const LINE_BURST: u32 = 200;

static LOGGER: OnceLock<Logger> = OnceLock::new();

#[derive(Clone, Default)]
pub struct Settings {
    /// The level that was asked for, if any.
    pub level: Option<LevelFilter>,
    /// Takes the place of standard error and of syslog.
    pub file: Option<PathBuf>,
    /// The process will give up standard error, and log to syslog from then on.
    pub leaves_stderr: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot open the log file {0}: {1}; choose another with --log")]
    File(PathBuf, io::Error),
    #[error("cannot open a socket for syslog: {0}")]
    Syslog(io::Error),
}

#[derive(Default)]
struct Logger {
    sink: Sink,
    /// Present once the writer's thread runs.
    queue: OnceLock<Queue>,
    rate: Mutex<Rate>,
}

#[derive(Default)]
struct Rate {
    /// When the lines so far would all have been written, at the steady pace.
    paid_until: Option<Instant>,
    /// Lines left out since the last that was not.
    suppressed: u64,
}

/// Opens all that the log will need, since the sandbox allows none of it.
pub fn start(interface: &str, settings: &Settings) -> Result<(), Error> {
    let mut sink = Sink::default();
    if let Some(path) = &settings.file {
        let file = LogFile::open(path).map_err(|error| Error::File(path.clone(), error))?;
        sink = Sink::File(file);
    } else if settings.leaves_stderr {
        sink = Sink::with_syslog(interface).map_err(Error::Syslog)?;
    }
    install(sink, settings.level.unwrap_or(LevelFilter::Info));
    Ok(())
}

/// Lets a process that is about to enter the sandbox follow its log file through a rotation.
pub fn start_opener() {
    if let Some(Sink::File(file)) = LOGGER.get().map(|logger| &logger.sink)
        && let Err(error) = file.start_opener()
    {
        log::warn!("cannot follow the log file if it is renamed: {error}; rotate it by copying");
    }
}

/// For a command that ends by itself.
pub fn start_for_command() {
    install(Sink::default(), LevelFilter::Info);
}

fn install(sink: Sink, level: LevelFilter) {
    let logger = || Logger {
        sink,
        ..Logger::default()
    };
    if log::set_logger(LOGGER.get_or_init(logger)).is_ok() {
        log::set_max_level(level);
    }
}

/// Hands the writing to a thread of its own. The process must flush before it ends.
pub fn start_writer() -> io::Result<()> {
    let Some(logger) = LOGGER.get() else {
        return Ok(());
    };
    let write = || logger.queue.wait().drain_into(&logger.sink);
    let thread = std::thread::Builder::new().name("log".into());
    thread.spawn(write)?;
    logger.queue.get_or_init(Queue::default);
    Ok(())
}

/// Sends later lines to syslog, if [`Settings::leaves_stderr`] was set.
pub fn switch_to_syslog() {
    if let Some(logger) = LOGGER.get() {
        logger.flush();
        logger.sink.switch_to_syslog();
    }
}

/// The directory of syslog's socket, if this process may write to that.
pub fn syslog_directory() -> Option<PathBuf> {
    LOGGER.get()?.sink.syslog_directory()
}

/// Says why the program ends, whatever the level.
pub fn fatal(error: &dyn Display) {
    let Some(logger) = LOGGER.get() else {
        return Sink::default().write(None, error);
    };
    logger.write(None, error);
    logger.flush();
}

impl Rate {
    fn admits(&mut self, now: Instant) -> bool {
        let paid_until = self.paid_until.map_or(now, |until| until.max(now));
        let admitted = paid_until - now < LINE_INTERVAL * LINE_BURST;
        if admitted {
            self.paid_until = Some(paid_until + LINE_INTERVAL);
        }
        admitted
    }
}

impl Logger {
    /// A line without a level is the program's last.
    fn write(&self, level: Option<Level>, message: &dyn Display) {
        match self.queue.get() {
            Some(queue) => queue.push(level, message.to_string()),
            None => self.sink.write(level, message),
        }
    }
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        // The names of this project's crates all start so. Others' lines are of no use to operators.
        metadata.target().starts_with("wg_")
    }

    fn log(&self, record: &Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let mut rate = self.rate.lock();
        if self.queue.get().is_some_and(Queue::is_full) || !rate.admits(Instant::now()) {
            rate.suppressed += 1;
            return;
        }
        let suppressed = std::mem::take(&mut rate.suppressed);
        drop(rate);
        if suppressed > 0 {
            let count = format_args!("{suppressed} lines suppressed");
            self.write(Some(Level::Warn), &count);
        }
        self.write(Some(record.level()), record.args());
    }

    fn flush(&self) {
        if let Some(queue) = self.queue.get() {
            queue.flush();
        }
    }
}
