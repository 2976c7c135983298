//! DNS for the peer that DNS leads through. While that peer is lost, so is every
//! query that the system's resolver sends, so its name alone is asked of the host's
//! earlier name servers, with the mark that keeps our datagrams out of the tunnel.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};
use std::time::Duration;
use std::{fs, io};

use ipnet::IpNet;
use nix::sys::socket::{setsockopt, sockopt};
use simple_dns::rdata::RData;
use simple_dns::{CLASS, Name, Packet, PacketFlag, Question, TYPE};

/// The second has the real servers where the first points to systemd-resolved.
const FILES: [&str; 2] = ["/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"];
/// As many as the C library uses.
const MAX_SERVERS: usize = 3;
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub struct Bypass {
    pub servers: Vec<IpAddr>,
    pub mark: u32,
    pub is_full_tunnel: bool,
    /// The name servers that the file sets.
    pub tunnel_servers: Vec<IpAddr>,
}

/// A server on this host is left out: its own queries would go into the tunnel.
pub fn name_servers() -> Vec<IpAddr> {
    let texts = FILES.map(|path| fs::read_to_string(path).unwrap_or_default());
    let servers = texts
        .iter()
        .flat_map(|text| text.lines())
        .filter_map(|line| {
            let address = line.strip_prefix("nameserver")?.split_whitespace().next()?;
            address.parse().ok().filter(|ip: &IpAddr| !ip.is_loopback())
        });
    servers.take(MAX_SERVERS).collect()
}

impl Bypass {
    /// Itself, if DNS leads through the peer with these allowed IPs.
    pub fn around<'a>(&self, allowed_ips: impl IntoIterator<Item = &'a IpNet>) -> Option<Self> {
        let carries_dns = |net: &IpNet| {
            self.is_full_tunnel && net.prefix_len() == 0
                || self.tunnel_servers.iter().any(|ip| net.contains(ip))
        };
        allowed_ips
            .into_iter()
            .any(carries_dns)
            .then(|| self.clone())
    }

    /// The addresses from the first server that gives any.
    pub fn look_up(&self, host: &str) -> Option<Vec<IpAddr>> {
        let both = |server| [TYPE::A, TYPE::AAAA].map(|kind| self.ask(server, host, kind));
        let answers = self.servers.iter().map(|server| both(*server));
        answers
            .map(|answers| answers.into_iter().flatten().flatten().collect())
            .find(|addresses: &Vec<_>| !addresses.is_empty())
    }

    /// A false answer can cost time but nothing else: the handshake checks who is there.
    fn ask(&self, server: IpAddr, host: &str, kind: TYPE) -> io::Result<Vec<IpAddr>> {
        let mut query =
            Packet::new_query(getrandom::u32().map_err(|_| io::ErrorKind::Other)? as u16);
        query.set_flags(PacketFlag::RECURSION_DESIRED);
        let name = Name::new(host).map_err(io::Error::other)?;
        query
            .questions
            .push(Question::new(name, kind.into(), CLASS::IN.into(), false));

        let any: IpAddr = match server {
            IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
            IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
        };
        let socket = UdpSocket::bind((any, 0))?;
        setsockopt(&socket, sockopt::Mark, &self.mark)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.connect((server, 53))?;
        socket.send(&query.build_bytes_vec().map_err(io::Error::other)?)?;
        let mut bytes = [0; 512];
        let len = socket.recv(&mut bytes)?;
        let reply = Packet::parse(&bytes[..len]).map_err(io::Error::other)?;
        if reply.id() != query.id() {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let addresses = reply
            .answers
            .iter()
            .filter_map(|record| match &record.rdata {
                RData::A(a) => Some(Ipv4Addr::from(a.address).into()),
                RData::AAAA(a) => Some(Ipv6Addr::from(a.address).into()),
                _ => None,
            });
        Ok(addresses.collect())
    }
}
