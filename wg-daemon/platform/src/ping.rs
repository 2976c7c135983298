//! Pings of a chosen size through one link. The socket is raw, so this needs CAP_NET_RAW.

use std::io;
use std::net::{IpAddr, SocketAddr};

use nix::sys::socket::{
    AddressFamily, SockFlag, SockProtocol, SockType, setsockopt, socket, sockopt,
};
use tokio::net::UdpSocket;

const ECHO_HEADER_LEN: usize = 8;

pub struct Pinger {
    /// tokio has no raw socket, but a connected one sends and receives as UDP does.
    socket: UdpSocket,
    is_v6: bool,
    /// Tells our replies from those to other programs.
    id: [u8; 2],
}

impl Pinger {
    /// Fails with EPERM without the capability.
    pub async fn connect(link: &str, target: IpAddr) -> io::Result<Self> {
        let (family, protocol) = match target {
            IpAddr::V4(_) => (AddressFamily::Inet, SockProtocol::Icmp),
            IpAddr::V6(_) => (AddressFamily::Inet6, SockProtocol::IcmpV6),
        };
        let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
        let socket = socket(family, SockType::Raw, flags, protocol)?;
        setsockopt(&socket, sockopt::BindToDevice, &link.into())?;
        let socket = UdpSocket::from_std(socket.into())?;
        socket.connect(SocketAddr::new(target, 0)).await?;
        let mut id = [0; 2];
        getrandom::fill(&mut id).map_err(io::Error::other)?;
        let is_v6 = target.is_ipv6();
        Ok(Self { socket, is_v6, id })
    }

    /// Sends a ping whose IP packet has `size` bytes, or the fewest that it can have.
    pub async fn send(&self, size: usize) -> io::Result<()> {
        // The reply repeats the sequence number, which therefore carries the size.
        let sequence = u16::try_from(size).map_err(io::Error::other)?;
        let (request, ip_header_len) = if self.is_v6 { (128, 40) } else { (8, 20) };
        let mut message = vec![0; size.saturating_sub(ip_header_len).max(ECHO_HEADER_LEN)];
        message[0] = request;
        message[4..6].copy_from_slice(&self.id);
        message[6..8].copy_from_slice(&sequence.to_be_bytes());
        // The rest is zero, so three words make the checksum. For IPv6 the kernel replaces it.
        let words = [[request, 0], self.id, sequence.to_be_bytes()].map(u16::from_be_bytes);
        let sum = words.into_iter().fold(0_u16, |sum, word| {
            let (sum, carry) = sum.overflowing_add(word);
            sum + u16::from(carry)
        });
        message[2..4].copy_from_slice(&(!sum).to_be_bytes());
        self.socket.send(&message).await.map(drop)
    }

    /// The size of the ping that the next reply answers. Cancelling it loses none.
    pub async fn reply(&self) -> io::Result<usize> {
        // The longest IPv4 header and an echo's. The kernel discards the rest.
        let mut start = [0; 60 + ECHO_HEADER_LEN];
        loop {
            let len = self.socket.recv(&mut start).await?;
            // Only an IPv4 socket is given the IP header.
            let (reply, at) = match self.is_v6 {
                true => (129, 0),
                false => (0, usize::from(start[0] & 0xf) * 4),
            };
            if let Some(&[kind, _, _, _, id0, id1, high, low, ..]) = start.get(at..len)
                && (kind, [id0, id1]) == (reply, self.id)
            {
                return Ok(u16::from_be_bytes([high, low]).into());
            }
        }
    }
}
