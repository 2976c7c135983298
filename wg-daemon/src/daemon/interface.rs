//! Keeps device, sockets and link in step. Every change goes through one lock.

use std::io;
use std::net::SocketAddr;
use std::sync::Once;

use parking_lot::Mutex;

use super::Ending;
use super::link::Link;
use crate::daemon::datapath::{Datapath, Sender};
use crate::platform::tun;
use crate::platform::udp::{Family, Sockets};
use crate::uapi::Settings;

pub struct Interface {
    pub datapath: &'static Datapath,
    pub(super) ending: Ending,
    udp_offloads: bool,
    state: Mutex<State>,
}

struct State {
    link: Link,
    sender: Sender<'static>,
    /// The port that is bound, or will be when the link comes up; zero for any.
    port: u16,
    mark: u32,
    /// How many requests have been applied.
    changes: u64,
    /// The link is up but the port is taken, and the log has said so.
    bind_failed: bool,
    /// The link counts as down until the first settings come.
    awaits_settings: bool,
    /// Nothing may be opened any more.
    closed: bool,
}

impl Interface {
    pub(super) fn new(
        datapath: &'static Datapath,
        link: Link,
        udp_offloads: bool,
    ) -> io::Result<Self> {
        Ok(Self {
            datapath,
            ending: Ending::new()?,
            udp_offloads,
            state: Mutex::new(State {
                link,
                sender: Sender::new(datapath, 0),
                port: 0,
                mark: 0,
                changes: 0,
                bind_failed: false,
                awaits_settings: false,
                closed: false,
            }),
        })
    }

    /// On a link that is already routed, packets then wait for their peers instead
    /// of being refused for want of any.
    pub(super) fn await_settings(&self) {
        self.state.lock().awaits_settings = true;
    }

    pub fn port_and_mark(&self) -> (u16, u32) {
        let state = self.state.lock();
        (state.port, state.mark)
    }

    pub fn changes(&self) -> u64 {
        self.state.lock().changes
    }

    /// Applies all of `settings`, or fails and changes nothing.
    pub fn apply(&self, settings: Settings) -> io::Result<()> {
        let mut state = self.state.lock();
        let device = &self.datapath.device;
        if state.closed {
            return Err(io::Error::from_raw_os_error(libc::ENODEV));
        }
        let (old_port, old_mark) = (state.port, state.mark);
        let was_bound = self.datapath.sockets().is_some();
        let mark = settings.fwmark.unwrap_or(old_mark);
        // The sockets come first, so that no handshake leaves by the old port or mark.
        self.listen(&mut state, settings.listen_port, mark)?;
        let changes = settings.device;
        if let Err(error) = state
            .sender
            .with_context(|cx| device.configure(changes, cx))
        {
            log::error!("refused a request: {error}");
            if was_bound {
                self.listen(&mut state, Some(old_port), old_mark)?;
            } else {
                self.datapath.replace_sockets(None);
                (state.port, state.mark) = (old_port, old_mark);
            }
            return Err(io::Error::from_raw_os_error(libc::E2BIG));
        }
        state.changes += 1;
        if device.peer_count() == 0 {
            self.datapath.disconnect();
        }
        if std::mem::take(&mut state.awaits_settings) {
            drop(state);
            self.follow_link();
        }
        Ok(())
    }

    /// A port is bound even while the link is down, so that a busy one is reported to
    /// whoever asked for it.
    fn listen(&self, state: &mut State, port: Option<u16>, mark: u32) -> io::Result<()> {
        let bound = self.datapath.sockets().map(|sockets| sockets.port);
        if let Some(port) = port.filter(|port| Some(*port) != bound) {
            self.bind(state, port, mark).inspect_err(|error| {
                log::error!("cannot listen on port {port} with mark {mark}: {error}");
            })?;
        } else if mark != state.mark {
            let marked = self.datapath.set_mark(mark);
            marked.inspect_err(|error| log::error!("cannot set mark {mark}: {error}"))?;
            state.mark = mark;
            self.datapath.device.forget_local_addresses(|_, _| true);
        }
        Ok(())
    }

    /// The old sockets stay if the new ones cannot be had.
    fn bind(&self, state: &mut State, port: u16, mark: u32) -> io::Result<()> {
        let sockets = Sockets::bind(port, mark, self.datapath.workers(), self.udp_offloads)?;
        if sockets.get(Family::V6, 0).is_none() {
            static LOGGED: Once = Once::new();
            LOGGED.call_once(|| log::warn!("this host has no IPv6; listening on IPv4 only"));
        }
        (state.port, state.mark) = (sockets.port, mark);
        self.datapath.replace_sockets(Some(sockets));
        self.datapath.device.forget_local_addresses(|_, _| true);
        Ok(())
    }

    /// Reads the link's state and acts on it. Returns false if a further change
    /// might come unannounced, so that it is worth calling again soon.
    pub fn follow_link(&self) -> bool {
        let mut state = self.state.lock();
        if state.closed {
            return true;
        }
        let link = match state.link.state(&self.datapath.tun) {
            Ok(link) => link,
            Err(error) => {
                if tun::is_deleted(&error) {
                    self.ending.request(Ok(()));
                } else {
                    log::warn!("cannot read the link's state: {error}");
                }
                return false;
            }
        };
        if state.awaits_settings {
            return !link.abroad;
        }
        self.datapath.device.set_mtu(link.mtu);
        if link.up != self.datapath.device.is_up() {
            log::debug!("the link is {}", if link.up { "up" } else { "down" });
            self.set_up(&mut state, link.up);
        }
        !link.abroad && link.up == self.datapath.device.is_up()
    }

    fn set_up(&self, state: &mut State, up: bool) {
        if up && self.datapath.sockets().is_none() {
            let (port, mark) = (state.port, state.mark);
            if let Err(error) = self.bind(state, port, mark) {
                if !std::mem::replace(&mut state.bind_failed, true) {
                    log::error!("cannot listen on port {port}: {error}; trying again each second");
                }
                return;
            }
        }
        state.bind_failed = false;
        let device = &self.datapath.device;
        state.sender.with_context(|cx| device.set_up(up, cx));
        if up {
            self.datapath.wake_workers();
        } else {
            self.datapath.replace_sockets(None);
        }
    }

    /// After a change of routes, lets go of each local address whose datagrams
    /// would no longer leave by the interface that the peer's came in on.
    pub(super) fn follow_routes(&self) {
        let way_out = |local, remote: SocketAddr| {
            let mut state = self.state.lock();
            let mark = state.mark;
            state.link.outgoing_interface(local, remote.ip(), mark)
        };
        let device = &self.datapath.device;
        device.forget_local_addresses(|local, remote| {
            way_out(local.ip, remote) != Some(local.interface)
        });
        // A socket that outlived its address would keep the host from forwarding
        // the peer's datagrams to whoever has the address now.
        let path = self.datapath.sockets().and_then(|all| all.connected_path());
        if path.is_some_and(|(local, remote)| way_out(local, remote).is_none()) {
            self.datapath.disconnect();
        }
    }

    /// Wipes the keys and frees the port.
    pub(super) fn close(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        self.set_up(&mut state, false);
    }
}
