//! Keeps the device, its sockets and its link in step.
//!
//! Only the main thread changes them, and no change is awaited half way. A task therefore
//! sees the state before a change or after it, and may be cancelled at any time.

use std::collections::HashSet;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Once;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use wg_datapath::{Datapath, Sender};
use wg_engine::DropReason;

use super::announcer::Announcer;
use super::ending::Ending;
use crate::platform::link::{Link, LinkState};
use crate::platform::udp::{Family, Sockets};
use crate::platform::{clock, errno, tun};
use crate::uapi::{PeerReport, Report, Settings, Stranger};

/// A thread that takes longer to wake is stuck.
const HEALTH_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Interface {
    pub datapath: &'static Datapath,
    pub ending: Ending,
    pub announcer: Announcer,
    /// Has seen no change.
    pub endpoint_changes: watch::Receiver<()>,
    udp_offloads: bool,
    /// Held from reading the link until acting on it, so that news applies in order.
    link: tokio::sync::Mutex<Link>,
    /// The link may change unannounced, or we could not follow its last change.
    needs_polling: watch::Sender<bool>,
    state: Mutex<State>,
}

struct State {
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
    /// Our network namespace, if the link is there too.
    namespace: Option<u64>,
    /// The link's own count of drops when we last read it.
    link_drops: Option<u64>,
}

impl Interface {
    pub fn new(datapath: &'static Datapath, link: Link, udp_offloads: bool) -> Self {
        let announcer = Announcer::default();
        Self {
            datapath,
            ending: Ending::default(),
            endpoint_changes: announcer.endpoint_changes(),
            announcer,
            udp_offloads,
            link: link.into(),
            needs_polling: watch::Sender::new(false),
            state: Mutex::new(State {
                sender: Sender::new(datapath, 0),
                port: 0,
                mark: 0,
                changes: 0,
                bind_failed: false,
                awaits_settings: false,
                namespace: None,
                link_drops: None,
            }),
        }
    }

    /// On a link that is already routed, packets then wait for their peers instead
    /// of being refused for want of any.
    pub fn await_settings(&self) {
        self.state.lock().awaits_settings = true;
    }

    /// Returns whether they were awaited.
    pub fn stop_awaiting_settings(&self) -> bool {
        std::mem::take(&mut self.state.lock().awaits_settings)
    }

    /// All but the peers.
    pub fn report(&self) -> Report {
        let (datapath, device) = (self.datapath, &self.datapath.device);
        datapath.count_socket_drops();
        let sockets = datapath.sockets();
        let offloads = [
            ("tun_offload", datapath.tun.has_offloads()),
            ("tun_merge", datapath.is_merging()),
            ("udp_gso", sockets.as_ref().is_some_and(|all| all.gso)),
            ("udp_gro", sockets.as_ref().is_some_and(|all| all.gro)),
        ];
        let drops = |&reason: &DropReason| (reason.name().into(), device.drops(reason));
        let strangers = device.strangers().into_iter().map(|seen| Stranger {
            key: seen.key,
            from: seen.from,
            attempts: seen.attempts,
            seconds_ago: (clock::instant() - seen.last_seen).as_secs(),
        });
        let state = self.state.lock();
        Report {
            version: env!("CARGO_PKG_VERSION").into(),
            private_key: device.private_key().map(Box::new),
            public_key: device.public_key(),
            listen_port: state.port,
            fwmark: state.mark,
            link_up: device.is_up(),
            namespace: state.namespace,
            unroutable: device.unroutable(clock::instant()),
            cipher: wg_engine::cipher_name().into(),
            workers: datapath.workers() as u32,
            offloads: offloads.map(|(name, is_on)| (name.into(), is_on)).into(),
            changes: state.changes,
            handshakes: device.handshakes(),
            live_indices: device.live_indices(),
            drops: DropReason::ALL.iter().map(drops).collect(),
            strangers: strangers.collect(),
            ..Report::default()
        }
    }

    pub fn peers(&self) -> impl Iterator<Item = PeerReport> {
        self.datapath.device.peer_reports(clock::instant())
    }

    /// Whether every thread of the data path runs.
    pub async fn is_responsive(&self) -> bool {
        let datapath = self.datapath;
        let check = tokio::task::spawn_blocking(|| datapath.is_responsive(HEALTH_TIMEOUT));
        check.await.unwrap_or(false)
    }

    /// Applies all of `settings`, or fails and changes nothing.
    pub fn apply(&self, settings: Settings) -> io::Result<()> {
        let mut state = self.state.lock();
        let device = &self.datapath.device;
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
            return Err(io::Error::from_raw_os_error(errno::E2BIG));
        }
        state.changes += 1;
        if device.peer_count() == 0 {
            self.datapath.disconnect();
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

    /// Reads the link's state and acts on it.
    pub async fn follow_link(&self) {
        let link = self.link.lock().await;
        let is_settled = match link.state(&self.datapath.tun).await {
            Ok(state) => {
                let is_here = !state.is_in_other_namespace;
                self.state.lock().namespace = link.own_namespace.filter(|_| is_here);
                self.count_link_drops(state.dropped);
                self.match_link(&state) && is_here
            }
            Err(error) if tun::is_deleted(&error) => {
                self.ending.request(Ok(()));
                false
            }
            Err(error) => {
                log::warn!("cannot read the link's state: {error}");
                false
            }
        };
        self.needs_polling.send_replace(!is_settled);
    }

    /// What a link dropped before we took it over is not ours to count.
    fn count_link_drops(&self, total: u64) {
        let before = self.state.lock().link_drops.replace(total);
        let new = total.saturating_sub(before.unwrap_or(total));
        let device = &self.datapath.device;
        device.count_drops(DropReason::TunQueueFull, new as usize);
    }

    /// Returns once it is worth following the link without having heard of a change.
    pub async fn needs_polling(&self) {
        // The sender is ours, so it cannot be gone.
        let _ = self.needs_polling.subscribe().wait_for(|it| *it).await;
    }

    /// Returns whether that could be done.
    fn match_link(&self, link: &LinkState) -> bool {
        let (mut state, device) = (self.state.lock(), &self.datapath.device);
        if state.awaits_settings {
            return true;
        }
        device.set_mtu(link.mtu);
        if link.is_up != device.is_up() {
            log::debug!("the link is {}", if link.is_up { "up" } else { "down" });
            self.set_up(&mut state, link.is_up);
        }
        link.is_up == device.is_up()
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
    pub async fn follow_routes(&self) {
        let netlink = self.link.lock().await.netlink.clone();
        let mark = self.state.lock().mark;
        let way_out = async |local: IpAddr, remote: SocketAddr| {
            let next_hop = netlink.route_to(remote.ip(), Some(local), mark).await;
            next_hop.map(|next_hop| next_hop.link)
        };
        // The engine cannot wait for the kernel, so the first pass only takes notes.
        let device = &self.datapath.device;
        let mut paths = Vec::new();
        device.forget_local_addresses(|local, remote| {
            paths.push((local, remote));
            false
        });
        let mut stale = HashSet::new();
        for (local, remote) in paths {
            if way_out(local.ip, remote).await != Some(local.interface) {
                stale.insert((local.ip, local.interface, remote));
            }
        }
        if !stale.is_empty() {
            device.forget_local_addresses(|local, remote| {
                stale.contains(&(local.ip, local.interface, remote))
            });
        }
        // A socket that outlived its address would keep the host from forwarding
        // the peer's datagrams to whoever has the address now.
        let path = self.datapath.sockets().and_then(|all| all.connected_path());
        if let Some((local, remote)) = path
            && way_out(local, remote).await.is_none()
        {
            self.datapath.disconnect();
        }
    }

    /// Wipes the keys and frees the port. No task may run afterwards.
    pub fn close(&self) {
        self.set_up(&mut self.state.lock(), false);
    }
}
