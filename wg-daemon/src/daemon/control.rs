//! Puts the interface behind the control protocol.

use std::borrow::Borrow;
use std::convert::Infallible;
use std::io;
use std::time::Duration;

use tokio::net::UnixStream;
use tokio::sync::watch;

use super::clients::{Busy, Clients};
use super::interface::Interface;
use crate::platform::process::trim_heap;
use crate::uapi::{self, Backend, ControlSocket, History, PeerReport, Report, Settings};

const MAX_CLIENTS: usize = 256;
const WATCH_TIMEOUT: Duration = Duration::from_secs(1);

/// One client's view of the interface.
struct Connection {
    interface: &'static Interface,
    endpoint_changes: watch::Receiver<()>,
    busy: Busy,
}

pub async fn serve_socket(
    socket: &ControlSocket,
    interface: &'static Interface,
    descriptors: usize,
) -> Infallible {
    let answer = |stream, busy| serve_connection(stream, interface, busy);
    let clients = Clients::new("control", MAX_CLIENTS, descriptors);
    clients.serve(async || socket.accept().await, answer).await
}

pub async fn serve_connection(stream: UnixStream, interface: &'static Interface, busy: Busy) {
    // A clone has seen no more than its original, so earlier changes are news to it.
    let endpoint_changes = interface.endpoint_changes.clone();
    let connection = Connection {
        interface,
        endpoint_changes,
        busy,
    };
    uapi::serve(stream, connection).await;
    trim_heap();
}

impl Backend for Connection {
    fn report(&self) -> impl Borrow<Report> {
        self.interface.report()
    }

    fn peers(&self) -> impl Iterator<Item = PeerReport> {
        self.interface.peers()
    }

    async fn apply(&self, settings: Settings) -> io::Result<()> {
        self.interface.apply(settings)?;
        if self.interface.stop_awaiting_settings() {
            self.interface.follow_link().await;
        }
        Ok(())
    }

    async fn is_healthy(&self) -> bool {
        self.interface.is_responsive().await
    }

    fn history(&self) -> Option<&History> {
        Some(&self.interface.announcer.history)
    }

    async fn watch(&mut self) {
        // The client looks for itself, whichever way the wait ends.
        let _ = tokio::time::timeout(WATCH_TIMEOUT, self.endpoint_changes.changed()).await;
    }

    async fn begin_request(&self) {
        self.busy.set(true);
        // A client that has just changed the link expects us to know.
        self.interface.follow_link().await;
    }

    fn end_request(&self) {
        self.busy.set(false);
    }
}
