//! The main thread's work once the daemon has started: it serves clients, follows the
//! link and the routes, and waits for a reason to stop.

use std::convert::Infallible;
use std::io;
use std::time::{Duration, Instant};

use tokio::net::UnixStream;
use tokio::time::sleep;

use super::clients::Busy;
use super::interface::Interface;
use super::stop::StopRequests;
use super::{control, metrics};
use crate::platform::file_watch::FileWatch;
use crate::platform::netlink::Changes;
use crate::uapi::ControlSocket;

/// How often to look at a link whose changes may go unannounced.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// Routes may change all the time, so checking every peer against them is followed by
/// a rest this many times as long.
const ROUTE_REVIEW_REST: u32 = 50;
/// On a loaded host even a small review takes long, and must not put the next one off for minutes.
const MAX_REVIEW_REST: Duration = Duration::from_secs(10);

pub enum Control {
    Socket(ControlSocket, FileWatch),
    /// One open connection, as boringtun can be given. Its end is the daemon's.
    Connection(UnixStream),
}

/// Holds all that has to be opened before the sandbox is entered.
pub struct Supervisor {
    pub name: String,
    pub interface: &'static Interface,
    pub stop: StopRequests,
    pub control: Control,
    pub metrics: Option<metrics::Server>,
    pub link_changes: Changes,
    pub route_changes: Changes,
    /// How many descriptors the process may have open.
    pub descriptors: usize,
}

impl Supervisor {
    pub async fn run(mut self) -> io::Result<()> {
        let (interface, descriptors) = (self.interface, self.descriptors);
        let (socket, connection) = match self.control {
            Control::Socket(socket, watch) => (Some((socket, watch)), None),
            Control::Connection(stream) => (None, Some(stream)),
        };
        let control = async {
            if let Some(stream) = connection {
                control::serve_connection(stream, interface, Busy::default()).await;
            }
            let Some((socket, watch)) = &socket else {
                return "the control connection is gone";
            };
            tokio::select! {
                never = control::serve_socket(socket, interface, descriptors) => match never {},
                () = removal(socket, watch) => "the control socket was removed",
            }
        };
        let metrics = async {
            match &self.metrics {
                Some(server) => server.serve(interface, descriptors).await,
                None => std::future::pending().await,
            }
        };
        let outcome = tokio::select! {
            why = self.stop.wait() => Ok(why),
            why = control => Ok(why),
            outcome = interface.ending.wait() => outcome.map(|()| "the interface was taken down"),
            never = metrics => match never {},
            never = follow_link(interface, &mut self.link_changes) => match never {},
            never = follow_routes(interface, &mut self.route_changes) => match never {},
        };
        // The port goes before the socket file, whose absence tells a successor
        // that the way is clear.
        interface.close();
        drop(socket);
        outcome.map(|why| log::info!("stopping: {why}"))
    }
}

async fn removal(socket: &ControlSocket, watch: &FileWatch) {
    while socket.file_exists() {
        watch.changed().await;
    }
}

async fn follow_link(interface: &Interface, changes: &mut Changes) -> Infallible {
    loop {
        interface.follow_link().await;
        // A control request may also find that the link needs polling.
        let poll = async {
            interface.needs_polling().await;
            sleep(POLL_INTERVAL).await;
        };
        tokio::select! {
            _ = changes.next() => {}
            () = poll => {}
        }
    }
}

async fn follow_routes(interface: &Interface, changes: &mut Changes) -> Infallible {
    loop {
        changes.next().await;
        let start = Instant::now();
        interface.follow_routes().await;
        sleep((start.elapsed() * ROUTE_REVIEW_REST).min(MAX_REVIEW_REST)).await;
    }
}
