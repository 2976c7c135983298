//! Answers the requests of one control connection.
//!
//! A client that stalls holds up nobody else: no lock is held while its socket is
//! awaited, and a reply takes one small buffer however many peers it lists.

use std::borrow::Borrow;
use std::io;
use std::os::fd::AsFd;

use tokio::net::UnixStream;
use wg_engine::PeerReport;
use wg_engine::uapi::Settings;

use super::events::{History, Position};
use super::lines::Lines;
use super::reply::Reply;
use super::report::Report;
use super::request::{self, Request};
use crate::platform::{errno, socket};

/// What a connection reads and changes.
pub trait Backend {
    /// The interface's own part of the report. The server does not read its peers.
    fn report(&self) -> impl Borrow<Report>;

    /// The peers, each read only when its turn comes.
    fn peers(&self) -> impl Iterator<Item = PeerReport>;

    /// Applies all of `settings`, or fails and changes nothing.
    async fn apply(&self, settings: Settings) -> io::Result<()>;

    /// Whether every thread of the data path runs.
    async fn is_healthy(&self) -> bool;

    /// Waits a little for an endpoint to move, unless one has since the last call.
    async fn watch(&mut self) {}

    /// What has happened to the peers, if that is kept.
    fn history(&self) -> Option<&History> {
        None
    }

    /// Called when a request has been read, before it is answered.
    async fn begin_request(&self) {}

    /// Called when the answer has been sent.
    fn end_request(&self) {}
}

/// A report stands in for an interface that is gone: it can be read, but not changed.
impl Backend for &Report {
    fn report(&self) -> impl Borrow<Report> {
        *self
    }

    fn peers(&self) -> impl Iterator<Item = PeerReport> {
        self.peers.iter().cloned()
    }

    async fn apply(&self, _: Settings) -> io::Result<()> {
        Err(io::Error::from_raw_os_error(errno::ENODEV))
    }

    async fn is_healthy(&self) -> bool {
        false
    }
}

/// What a connection's earlier requests leave for its later ones.
#[derive(Default)]
struct Session {
    has_file_names: bool,
    events_seen: Option<Position>,
}

/// Answers requests until the client is done or gone.
pub async fn serve(stream: UnixStream, backend: impl Backend) {
    if let Err(error) = answer_all(stream, backend).await {
        log::debug!("a control client left early: {error}");
    }
}

async fn answer_all(mut stream: UnixStream, mut backend: impl Backend) -> io::Result<()> {
    let (source, sink) = stream.split();
    let (mut lines, mut reply) = (Lines::new(source), Reply::new(sink));
    let mut session = Session::default();
    while let Some(request) = request::read(&mut lines).await {
        // The end of the stream stands for the empty line only if the client still
        // waits for the answer. One that has died may have been cut off in mid-line.
        if lines.has_ended() && socket::is_closed_by_peer(reply.sink().as_ref().as_fd()) {
            log::error!("refused a request: its client went away before the end of it");
            return Ok(());
        }
        let closes = request.as_ref().is_err_and(|refusal| refusal.closes);
        backend.begin_request().await;
        let errno = match request {
            Ok(request) => answer(request, &mut session, &mut backend, &mut reply).await?,
            Err(refusal) => {
                let (line, cause) = (refusal.line, refusal.cause);
                log::error!("refused line {line} of a request: {cause}");
                refusal.errno
            }
        };
        if errno != 0 {
            // Whoever hears of a failure looks for its cause in the log.
            log::logger().flush();
        }
        reply.finish(errno).await?;
        backend.end_request();
        if closes {
            break;
        }
    }
    Ok(())
}

/// Writes the body of the reply, if it has one, and returns the errno.
///
/// Other implementations' clients fail on a key that is not standard, so the names of a
/// file are listed by `get` only to a client that has asked for them.
async fn answer(
    request: Request,
    session: &mut Session,
    backend: &mut impl Backend,
    reply: &mut Reply<impl tokio::io::AsyncWrite + Unpin>,
) -> io::Result<i32> {
    let has_file_names = session.has_file_names;
    match request {
        Request::Get => {
            let report = backend.report();
            let peers = backend.peers().map(|mut peer| {
                peer.name_is_private &= !has_file_names;
                peer
            });
            reply.configuration(report.borrow(), peers).await?;
        }
        Request::Stats => {
            let report = backend.report();
            reply.statistics(report.borrow(), backend.peers()).await?;
        }
        Request::Health if backend.is_healthy().await => {}
        Request::Health => return Ok(errno::ETIMEDOUT),
        Request::Watch => backend.watch().await,
        Request::Events => {
            let none = History::default();
            let history = backend.history().unwrap_or(&none);
            let (events, lost) = history.read(&mut session.events_seen).await;
            reply.events(&events, lost).await?;
        }
        Request::FileNames => session.has_file_names = true,
        Request::Set(mut settings) => {
            for peer in &mut settings.device.peers {
                peer.name_is_private = has_file_names;
            }
            if let Err(error) = backend.apply(settings).await {
                return Ok(error.raw_os_error().unwrap_or(errno::EIO));
            }
        }
    }
    Ok(0)
}
