//! Serves control connections, each on its own thread so that a stalled client
//! holds up nobody else.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::lines::Lines;
use super::reply::Reply;
use super::request::{self, Request};
use crate::daemon::Interface;
use crate::platform::process::trim_heap;

/// One more connection ends the oldest.
const MAX_CONNECTIONS: usize = 256;
const HEALTH_PATIENCE: Duration = Duration::from_secs(3);
const WATCH_LIMIT: Duration = Duration::from_secs(1);

pub struct Server {
    interface: &'static Interface,
    connections: VecDeque<Weak<Connection>>,
}

struct Connection {
    stream: UnixStream,
    evicted: AtomicBool,
}

impl Server {
    pub fn new(interface: &'static Interface) -> Self {
        Self {
            interface,
            connections: VecDeque::new(),
        }
    }

    pub fn add(&mut self, stream: UnixStream) -> io::Result<()> {
        self.connections.retain(|open| open.strong_count() > 0);
        if self.connections.len() >= MAX_CONNECTIONS
            && let Some(oldest) = self.connections.pop_front().and_then(|c| c.upgrade())
        {
            oldest.evicted.store(true, SeqCst);
            oldest.stream.shutdown(Shutdown::Both)?;
        }
        let evicted = AtomicBool::new(false);
        let (interface, connection) = (self.interface, Arc::new(Connection { stream, evicted }));
        self.connections.push_back(Arc::downgrade(&connection));
        let serve = move || serve_from(&*connection, &connection.stream, interface);
        let thread = std::thread::Builder::new().name("control".into());
        thread.spawn(serve).map(drop)
    }
}

impl Read for &Connection {
    /// The end of the stream completes a `set`, so one of our own making is an error.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match (&self.stream).read(buffer)? {
            0 if self.evicted.load(SeqCst) => Err(io::ErrorKind::ConnectionAborted.into()),
            len => Ok(len),
        }
    }
}

/// Answers requests until the client is done or gone.
pub fn serve(stream: &UnixStream, interface: &Interface) {
    serve_from(stream, stream, interface);
}

fn serve_from(source: impl Read, sink: &UnixStream, interface: &Interface) {
    if let Err(error) = answer_all(source, sink, interface) {
        log::debug!("a control client left early: {error}");
    }
    trim_heap();
}

fn answer_all(source: impl Read, sink: &UnixStream, interface: &Interface) -> io::Result<()> {
    let mut lines = Lines::new(source);
    let mut reply = Reply::new(sink);
    let mut moves = interface.datapath.endpoint_changes();
    moves.mark_changed();
    while let Some(request) = request::read(&mut lines) {
        // A client that has just changed the link expects us to know.
        interface.follow_link();
        let errno = match request {
            Ok(Request::Get) => reply.configuration(interface).map(|()| 0)?,
            Ok(Request::Stats) => reply.statistics(interface).map(|()| 0)?,
            Ok(Request::Health) if interface.datapath.is_responsive(HEALTH_PATIENCE) => 0,
            Ok(Request::Health) => libc::ETIMEDOUT,
            Ok(Request::Watch) => {
                let deadline = std::time::Instant::now() + WATCH_LIMIT;
                while moves.has_changed().is_ok_and(|changed| !changed)
                    && std::time::Instant::now() < deadline
                {
                    std::thread::sleep(Duration::from_millis(2));
                }
                moves.mark_unchanged();
                0
            }
            Ok(Request::Set(settings)) => interface
                .apply(settings)
                .map_or_else(|error| error.raw_os_error().unwrap_or(libc::EIO), |()| 0),
            Err(refusal) => {
                log::error!(
                    "refused line {} of a request: {}",
                    refusal.line,
                    refusal.cause
                );
                if refusal.closes {
                    return reply.finish(refusal.errno);
                }
                refusal.errno
            }
        };
        reply.finish(errno)?;
    }
    Ok(())
}
