//! Checks a daemon's report against the host's routes and settings. This only asks the kernel,
//! and sends no packet.

use std::collections::HashMap;
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use ipnet::IpNet;
use wg_engine::Problem;

use super::advice::{self, Advice};
use crate::platform::namespace;
use crate::platform::netlink::Connection;
use crate::platform::socket::link_index;
use crate::platform::sysctl::Forwarding;
use crate::uapi::{self, Client, PeerReport, Report};

const LOOPBACK: u32 = 1;
/// Each costs a question to the kernel, and a hub may have a million peers.
const MAX_ENDPOINTS: usize = 1024;
const MAX_NESTED_TUNNELS: usize = 8;

/// All that has to be opened to look at the host, so that it also serves inside the sandbox.
#[derive(Clone)]
pub struct HostAccess {
    name: Rc<str>,
    namespace: u64,
    netlink: Connection,
    /// Held during a dump, since a socket runs only one at a time.
    dumping: Rc<tokio::sync::Mutex<()>>,
    forwarding: Rc<Forwarding>,
    may_ask_other_tunnels: bool,
}

impl HostAccess {
    pub fn open(name: &str) -> Option<Self> {
        Some(Self {
            name: name.into(),
            namespace: namespace::own()?,
            netlink: Connection::open().ok()?,
            dumping: Rc::default(),
            forwarding: Rc::new(Forwarding::open(name)),
            may_ask_other_tunnels: true,
        })
    }

    /// For a process that will reach no control socket.
    pub fn for_sandbox(mut self) -> Self {
        self.may_ask_other_tunnels = false;
        self
    }
}

pub struct Host {
    access: HostAccess,
    index: u32,
    pub mtu: usize,
    pub addresses: Vec<IpNet>,
    mark: u32,
    /// Whether and how the datagrams for an address come back, for those asked about so far.
    loops: HashMap<IpAddr, Option<Vec<String>>>,
    /// Our other tunnels on this host, by their links. They are read when first needed.
    tunnels: Option<HashMap<u32, (String, Report)>>,
    /// The host's name servers, each with whether the tunnel's file set it. The caller fills it.
    pub name_servers: Vec<(IpAddr, bool)>,
    /// What [`Self::enclosed_name_servers`] has found.
    enclosed: Option<Vec<IpAddr>>,
}

impl Host {
    /// `None` unless the daemon, its link and this process share a network namespace.
    pub async fn of(access: Option<HostAccess>, report: &Report) -> Option<Self> {
        let access = access.filter(|access| report.namespace == Some(access.namespace))?;
        let link = access.netlink.link_named(&access.name).await.ok()??;
        let turn = access.dumping.lock().await;
        let addresses = access.netlink.addresses(link.index).await.ok()?;
        drop(turn);
        Some(Self {
            index: link.index,
            mtu: link.mtu as usize,
            addresses,
            mark: report.fwmark,
            loops: HashMap::new(),
            tunnels: (!access.may_ask_other_tunnels).then(HashMap::new),
            name_servers: Vec::new(),
            enclosed: None,
            access,
        })
    }

    pub fn name(&self) -> &str {
        &self.access.name
    }

    /// The engine cannot tell a network's broadcast address from a host's.
    pub fn is_broadcast(&self, address: IpAddr) -> bool {
        let mut networks = self.addresses.iter().filter(|net| net.prefix_len() < 31);
        address.is_ipv4() && networks.any(|net| net.broadcast() == address)
    }

    /// Takes those problems out of `peer` whose true cause is the host, and returns the causes.
    pub async fn explain(&mut self, peer: &mut PeerReport) -> Vec<Advice> {
        let mut causes = Vec::from_iter(self.explain_by_loop(peer).await);
        let mut kept = Vec::new();
        for (problem, age) in std::mem::take(&mut peer.problems) {
            match problem {
                Problem::SourceNotAllowed(IpAddr::V6(_)) if self.swallows_ipv6(peer) => {}
                // Whether this host answers is up to its firewall.
                Problem::Unanswered(to) if self.is_local(to).await => {}
                Problem::Unanswered(to) if !self.access.forwarding.is_on(to.is_ipv6()) => {
                    causes.push(advice::of_forwarding(self.name(), to, age));
                }
                _ => kept.push((problem, age)),
            }
        }
        peer.problems = kept;
        causes
    }

    /// The host's name servers, if only the tunnel leads to each of them, and otherwise none.
    pub async fn enclosed_name_servers(&mut self) -> &[IpAddr] {
        if self.enclosed.is_none() {
            self.enclosed = Some(self.find_enclosed().await.unwrap_or_default());
        }
        self.enclosed.get_or_insert_default()
    }

    async fn find_enclosed(&self) -> Option<Vec<IpAddr>> {
        let mut enclosed = Vec::new();
        for &(server, is_from_file) in &self.name_servers {
            // A marked query goes around a full tunnel, but finds no private server of the
            // tunnel's out there.
            let is_tunnels_own = is_from_file && is_private(server);
            let mark = if is_tunnels_own { 0 } else { self.mark };
            if self.access.netlink.route_to(server, None, mark).await?.link != self.index {
                return None;
            }
            enclosed.push(server);
        }
        Some(enclosed)
    }

    /// A full tunnel takes `::/0` even where it carries only IPv4, so that IPv6 cannot leak.
    /// Those packets are meant to be dropped.
    fn swallows_ipv6(&self, peer: &PeerReport) -> bool {
        let mut nets = self.addresses.iter().chain(&peer.allowed_ips);
        !peer.allowed_ips.is_empty()
            && nets.all(|net| net.addr().is_ipv4() || advice::is_of_link_alone(net.addr()))
    }

    async fn is_local(&self, address: IpAddr) -> bool {
        let next_hop = self.access.netlink.route_to(address, None, 0).await;
        self.is_broadcast(address) || next_hop.is_some_and(|hop| hop.link == LOOPBACK)
    }

    async fn explain_by_loop(&mut self, peer: &mut PeerReport) -> Option<Advice> {
        use Problem::{NoResponse, RoutingLoop, WrongPresharedKey};
        let is_symptom = |(problem, _): &(Problem, Duration)| {
            matches!(problem, NoResponse | RoutingLoop | WrongPresharedKey)
        };
        // A firewall can steer datagrams in ways that the routes do not show, so a peer
        // that has worked and has no symptom is believed.
        if peer.last_handshake.is_some() && !peer.problems.iter().any(is_symptom) {
            return None;
        }
        let endpoint = peer.endpoint?.ip();
        if !self.loops.contains_key(&endpoint) && self.loops.len() < MAX_ENDPOINTS {
            let found = self.find_loop(endpoint).await;
            self.loops.insert(endpoint, found);
        }
        let tunnels = self.loops.get(&endpoint)?.as_ref()?;
        peer.problems.retain(|problem| !is_symptom(problem));
        Some(advice::of_loop(endpoint, tunnels))
    }

    /// Follows a datagram from tunnel to tunnel. If it comes back to this one, returns the
    /// names of the others that it has passed.
    async fn find_loop(&mut self, endpoint: IpAddr) -> Option<Vec<String>> {
        let (mut to, mut mark, mut passed) = (endpoint, self.mark, Vec::new());
        while passed.len() <= MAX_NESTED_TUNNELS {
            let link = self.access.netlink.route_to(to, None, mark).await?.link;
            if link == self.index {
                return Some(passed);
            }
            let (name, tunnel) = self.other_tunnels().await.get(&link)?;
            (to, mark) = (owner(tunnel, to)?.endpoint?.ip(), tunnel.fwmark);
            passed.push(name.clone());
        }
        None
    }

    async fn other_tunnels(&mut self) -> &HashMap<u32, (String, Report)> {
        let read = async |name: &str| {
            let index = link_index(name).filter(|index| *index != self.index)?;
            let report = Client::connect(name).await.ok()?.statistics().await.ok()?;
            let is_here = report
                .namespace
                .is_none_or(|it| it == self.access.namespace);
            is_here.then(|| (index, (name.to_owned(), report)))
        };
        if self.tunnels.is_none() {
            let mut tunnels = HashMap::new();
            for name in uapi::interfaces().unwrap_or_default() {
                tunnels.extend(read(&name).await);
            }
            self.tunnels = Some(tunnels);
        }
        self.tunnels.get_or_insert_default()
    }
}

/// The ranges of RFC 1918, RFC 6598 and RFC 4193, which the internet does not route.
fn is_private(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(ip) => ip.is_private() || matches!(ip.octets(), [100, 64..128, ..]),
        IpAddr::V6(ip) => ip.is_unique_local(),
    }
}

/// The peer that a packet for `address` goes to.
pub fn owner(report: &Report, address: IpAddr) -> Option<&PeerReport> {
    let longest = |peer: &PeerReport| {
        let nets = peer.allowed_ips.iter().filter(|net| net.contains(&address));
        nets.map(IpNet::prefix_len).max()
    };
    let matches = report
        .peers
        .iter()
        .filter_map(|it| Some((longest(it)?, it)));
    matches.max_by_key(|(len, _)| *len).map(|(_, peer)| peer)
}
