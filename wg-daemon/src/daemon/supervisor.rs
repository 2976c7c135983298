//! The main thread: waits for signals, control clients and news of the link.

use std::io;
use std::time::{Duration, Instant};

use nix::poll::PollTimeout;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use super::Interface;
use crate::daemon::datapath::{is_ready, readable, wait};
use crate::error::Error;
use crate::platform::netlink::Announcements;
use crate::uapi::{ControlSocket, Server};

/// How often to look at whatever cannot be waited for.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// Routes may change all the time, so checking every peer against them gets
/// only this share of it.
const ROUTE_REVIEW_REST: u32 = 50;

pub struct Supervisor {
    interface: &'static Interface,
    signals: SignalFd,
    links: Announcements,
    routes: Announcements,
    next_route_review: Instant,
    socket: Option<ControlSocket>,
    /// Absent where the user has run out of inotify instances.
    socket_watch: Option<Inotify>,
    server: Server,
}

/// Must precede every thread, which inherits the mask.
pub fn catch_signals() -> nix::Result<SignalFd> {
    let signals = SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP]);
    signals.thread_block()?;
    SignalFd::with_flags(&signals, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)
}

impl Supervisor {
    pub fn new(
        interface: &'static Interface,
        socket: Option<ControlSocket>,
        signals: SignalFd,
    ) -> io::Result<Self> {
        let socket_watch = socket.as_ref().and_then(|socket| {
            let watch = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK).ok()?;
            let events = AddWatchFlags::IN_ATTRIB | AddWatchFlags::IN_MOVE_SELF;
            watch.add_watch(socket.path(), events).ok().map(|_| watch)
        });
        Ok(Self {
            interface,
            signals,
            links: Announcements::of_links()?,
            routes: Announcements::of_routes()?,
            next_route_review: Instant::now(),
            socket,
            socket_watch,
            server: Server::new(interface),
        })
    }

    pub fn run(mut self) -> Result<(), Error> {
        let outcome = loop {
            match self.step() {
                Ok(None) => {}
                Ok(Some(why)) => {
                    log::info!("stopping: {why}");
                    break Ok(());
                }
                Err(error) => break Err(Error::System("go on", error)),
            }
        };
        // The port goes before the socket file, whose absence tells a successor
        // that the way is clear.
        self.interface.close();
        outcome
    }

    /// Waits once and acts. Returns why to stop, if there is a reason.
    fn step(&mut self) -> io::Result<Option<&'static str>> {
        let settled = self.interface.follow_link();
        if self
            .socket
            .as_ref()
            .is_some_and(|socket| !socket.file_exists())
        {
            return Ok(Some("the control socket was removed"));
        }
        let unwatched = self.socket.is_some() && self.socket_watch.is_none();
        let route_rest = self
            .next_route_review
            .checked_duration_since(Instant::now());
        let poll = (!settled || unwatched).then_some(POLL_INTERVAL);
        let timeout = poll.into_iter().chain(route_rest).min();
        let timeout = timeout.map_or(PollTimeout::NONE, |timeout| {
            let rounded_up = timeout + Duration::from_millis(1);
            rounded_up.try_into().unwrap_or(PollTimeout::MAX)
        });

        let mut fds = vec![
            readable(&self.signals),
            readable(&self.interface.ending),
            readable(&self.links),
        ];
        fds.extend(self.socket.iter().map(|socket| readable(&socket.listener)));
        fds.extend(self.socket_watch.iter().map(readable));
        fds.extend(route_rest.is_none().then(|| readable(&self.routes)));
        wait(&mut fds, timeout)?;
        let routes_changed = route_rest.is_none() && fds.last().is_some_and(is_ready);

        if self.signals.read_signal()?.is_some() {
            return Ok(Some("told to by a signal"));
        }
        if let Some(outcome) = self.interface.ending.take() {
            return outcome.map(|()| Some("the link or the control connection is gone"));
        }
        self.links.clear();
        if let Some(watch) = &self.socket_watch {
            // Any event only means "look again".
            let _ = watch.read_events();
        }
        self.accept_client();
        if routes_changed {
            self.routes.clear();
            let start = Instant::now();
            self.interface.follow_routes();
            self.next_route_review = Instant::now() + start.elapsed() * ROUTE_REVIEW_REST;
        }
        Ok(None)
    }

    fn accept_client(&mut self) {
        let Some(socket) = &self.socket else { return };
        let accepted = socket.listener.accept();
        match accepted.and_then(|(stream, _)| self.server.add(stream)) {
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => {
                log::error!("cannot serve a control client: {error}");
                // Out of descriptors, the client stays queued and would wake us at once.
                std::thread::sleep(Duration::from_millis(50));
            }
            _ => {}
        }
    }
}
