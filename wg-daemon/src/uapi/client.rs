//! The other end of the control socket, for the commands that manage a daemon.
//!
//! A daemon that is stuck costs a timeout, never a hang. After a request has failed
//! with anything but a refusal, or was cancelled, the client is out of step with its
//! daemon and must be dropped.

use std::fmt::{Display, Write as _};
use std::io::{self, ErrorKind};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::time::{sleep, timeout};
use wg_engine::PublicKey;
use wg_engine::uapi::Hex;
use zeroize::Zeroizing;

use super::error::Error;
use super::lines::Lines;
use super::report::Report;
use super::socket::{directory_of, socket_path};
use crate::platform;

/// A daemon that takes longer over any one read or write is stuck.
const TIMEOUT: Duration = Duration::from_secs(10);

pub struct Client {
    interface: String,
    stream: UnixStream,
    has_asked_for_file_names: bool,
}

impl Client {
    /// `None` if no daemon serves the interface.
    pub async fn find(interface: &str) -> Result<Option<Self>, Error> {
        let connected = timeout(TIMEOUT, connect(interface)).await;
        let interface = interface.to_owned();
        match connected.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            Ok(stream) => Ok(Some(Self {
                interface,
                stream,
                has_asked_for_file_names: false,
            })),
            Err(error) => match error.kind() {
                ErrorKind::NotFound | ErrorKind::ConnectionRefused => Ok(None),
                ErrorKind::NotADirectory | ErrorKind::InvalidInput => {
                    Err(Error::Directory(directory_of(&interface).into(), error))
                }
                _ => {
                    let doing = format!("reach the daemon of {interface}");
                    Err(platform::Error::new(doing, error).into())
                }
            },
        }
    }

    pub async fn connect(interface: &str) -> Result<Self, Error> {
        let found = Self::find(interface).await?;
        found.ok_or_else(|| Error::NotUp(interface.into()))
    }

    /// The daemon's process, if we can see it.
    pub fn pid(&self) -> Option<u32> {
        let pid = self.stream.peer_cred().ok()?.pid()?;
        (pid > 0).then_some(pid.cast_unsigned())
    }

    /// The configuration, secrets included.
    pub async fn configuration(&mut self) -> Result<Report, Error> {
        match self.ask_for_file_names().await {
            Ok(()) => self.ask("get").await,
            Err(error) => Err(self.explain(error).await),
        }
    }

    /// Counters and problems, and no secret.
    pub async fn statistics(&mut self) -> Result<Report, Error> {
        self.ask("stats").await
    }

    /// Succeeds once every thread of the data path has shown that it runs.
    pub async fn check_health(&mut self) -> Result<(), Error> {
        self.ask("health").await.map(drop)
    }

    /// Returns when an endpoint has moved since the last call, or after a second.
    pub async fn watch(&mut self) -> Result<(), Error> {
        self.ask("watch").await.map(drop)
    }

    /// The events since the last call, for which it waits up to a second. The first call gives at
    /// once all that the daemon still has.
    pub async fn events(&mut self) -> Result<Report, Error> {
        self.ask("events").await
    }

    /// The daemon applies all of it or none.
    pub async fn set(&mut self, request: &Request) -> io::Result<()> {
        self.ask_for_file_names().await?;
        self.exchange(&["set=1\n", &request.0, "\n"])
            .await
            .map(drop)
    }

    /// Whether the daemon's process ends within `limit`.
    pub async fn ends_within(&mut self, limit: Duration) -> bool {
        let has_hung_up = timeout(limit, self.stream.read(&mut [0])).await.is_ok();
        // It hangs up before it closes its queues, and the link lasts until the last is closed.
        if let Some(pid) = self.pid().filter(|_| has_hung_up) {
            let _ = timeout(limit, platform::programs::wait_for_exit(pid)).await;
        }
        has_hung_up
    }

    /// Makes the daemon keep the names that we set from other clients' `get`.
    async fn ask_for_file_names(&mut self) -> io::Result<()> {
        if std::mem::replace(&mut self.has_asked_for_file_names, true) {
            return Ok(());
        }
        match self.exchange(&["file_names=1\n\n"]).await {
            Ok(_) => {}
            Err(error) if error.kind() == ErrorKind::TimedOut => return Err(error),
            // An earlier release hangs up, and shows all names to everybody.
            Err(_) => self.stream = timeout(TIMEOUT, connect(&self.interface)).await??,
        }
        Ok(())
    }

    async fn ask(&mut self, verb: &str) -> Result<Report, Error> {
        match self.exchange(&[verb, "=1\n\n"]).await {
            Ok(report) => Ok(report),
            Err(error) => Err(self.explain(error).await),
        }
    }

    async fn explain(&self, error: io::Error) -> Error {
        use ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, NotFound, UnexpectedEof};
        let interface = self.interface.clone();
        match error.kind() {
            NotFound | ConnectionRefused => Error::HungUp(interface),
            UnexpectedEof | ConnectionReset | BrokenPipe => explain_hang_up(interface).await,
            _ => platform::Error::new(format!("hear from the daemon of {interface}"), error).into(),
        }
    }

    async fn exchange(&mut self, parts: &[&str]) -> io::Result<Report> {
        for part in parts {
            let mut rest = part.as_bytes();
            while !rest.is_empty() {
                rest = &rest[timeout(TIMEOUT, self.stream.write(rest)).await??..];
            }
        }
        Report::read(&mut Lines::new(&mut self.stream).with_timeout(TIMEOUT)).await
    }
}

async fn connect(interface: &str) -> io::Result<UnixStream> {
    loop {
        match UnixStream::connect(socket_path(interface)).await {
            // The daemon's queue of new clients is full, which no event will end.
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                sleep(Duration::from_millis(10)).await;
            }
            connected => return connected,
        }
    }
}

/// Other implementations hang up on a verb that they do not know, and so does a daemon
/// that dies. Only the former do it a second time and are still there afterwards.
async fn explain_hang_up(interface: String) -> Error {
    let find = async || Client::find(&interface).await.ok().flatten();
    if let Some(mut client) = find().await
        && client.exchange(&["stats=1\n\n"]).await.is_err()
        && find().await.is_some()
    {
        Error::OtherDaemon(interface)
    } else {
        Error::HungUp(interface)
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
