//! The other end of the control socket, for the commands that manage a daemon.

use std::fmt::{Display, Write as _};
use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::Pid;
use wg_glue::PublicKey;
use zeroize::Zeroizing;

use crate::error::Error;
use crate::uapi::{Hex, Lines, socket_path};

pub use super::report::{Fault, PeerReport, Report, Stranger};

/// A daemon that takes longer over any one read or write is stuck.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Client {
    interface: String,
    stream: UnixStream,
}

impl Client {
    /// `None` if no daemon serves the interface.
    pub fn find(interface: &str) -> Result<Option<Self>, Error> {
        let connected = UnixStream::connect(socket_path(interface)).and_then(|stream| {
            stream.set_read_timeout(Some(PATIENCE))?;
            stream.set_write_timeout(Some(PATIENCE))?;
            Ok(stream)
        });
        let interface = interface.to_owned();
        match connected {
            Ok(stream) => Ok(Some(Self { interface, stream })),
            Err(error) => match error.kind() {
                io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused => Ok(None),
                _ => Err(Error::Step(
                    format!("reach the daemon of {interface}"),
                    error,
                )),
            },
        }
    }

    pub fn connect(interface: &str) -> Result<Self, Error> {
        Self::find(interface)?.ok_or_else(|| Error::NotUp(interface.into()))
    }

    /// The daemon's process, if we can see it.
    pub fn pid(&self) -> Option<Pid> {
        let pid = getsockopt(&self.stream, sockopt::PeerCredentials)
            .ok()?
            .pid();
        (pid > 0).then(|| Pid::from_raw(pid))
    }

    /// The configuration, secrets included.
    pub fn configuration(&self) -> Result<Report, Error> {
        self.ask("get")
    }

    /// Counters and faults, and no secret.
    pub fn statistics(&self) -> Result<Report, Error> {
        self.ask("stats")
    }

    /// Succeeds once every thread of the data path has shown that it runs.
    pub fn check_health(&self) -> Result<(), Error> {
        self.ask("health").map(drop)
    }

    /// Returns when an endpoint has moved since the last call, or after a second.
    pub fn watch(&self) -> Result<(), Error> {
        self.ask("watch").map(drop)
    }

    /// The daemon applies all of it or none.
    pub fn set(&self, request: &Request) -> io::Result<()> {
        self.exchange(&["set=1\n", &request.0, "\n"]).map(drop)
    }

    /// Whether the daemon's process ends within `patience`.
    pub fn ends_within(&self, patience: Duration) -> bool {
        let _ = self.stream.set_read_timeout(Some(patience));
        let read = io::Read::read(&mut &self.stream, &mut [0]);
        !read.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }

    fn ask(&self, verb: &str) -> Result<Report, Error> {
        let interface = &self.interface;
        self.exchange(&[verb, "=1\n\n"])
            .map_err(|error| match error.kind() {
                // Other implementations hang up on a verb that they do not know.
                io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset => {
                    Error::OtherDaemon(interface.clone())
                }
                _ => Error::Step(format!("hear from the daemon of {interface}"), error),
            })
    }

    fn exchange(&self, parts: &[&str]) -> io::Result<Report> {
        let mut stream = &self.stream;
        let sent = parts
            .iter()
            .try_for_each(|p| stream.write_all(p.as_bytes()));
        sent.and_then(|()| Report::read(&mut Lines::new(stream)))
            .map_err(|error| match error.kind() {
                io::ErrorKind::WouldBlock => io::ErrorKind::TimedOut.into(),
                _ => error,
            })
    }
}

/// The body of a `set`.
#[derive(Default)]
pub struct Request(Zeroizing<String>);

impl Request {
    /// Longer than any line.
    const LINE_ROOM: usize = 512;

    pub fn line(&mut self, key: &str, value: impl Display) -> &mut Self {
        // Grown by hand, so that the old buffer is erased.
        if self.0.capacity() - self.0.len() < Self::LINE_ROOM {
            let mut larger = String::with_capacity(2 * (self.0.len() + Self::LINE_ROOM));
            larger.push_str(&self.0);
            self.0 = Zeroizing::new(larger);
        }
        // Writing to a string cannot fail.
        let _ = writeln!(self.0, "{key}={value}");
        self
    }

    pub fn key(&mut self, key: &str, value: &[u8; 32]) -> &mut Self {
        self.line(key, Hex(value))
    }

    pub fn peer(&mut self, key: &PublicKey) -> &mut Self {
        self.key("public_key", key.as_bytes())
    }
}
