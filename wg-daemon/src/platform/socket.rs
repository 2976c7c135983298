//! What the control plane needs of its sockets beyond what tokio offers.

use std::io;
use std::net::SocketAddr;
use std::os::fd::BorrowedFd;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{
    AddressFamily, SockFlag, SockType, getsockopt, setsockopt, socket, sockopt,
};
use tokio::net::{TcpListener, TcpSocket};

const BACKLOG: u32 = 128;

/// Listens even on an address that the host does not have yet, such as the tunnel's own.
pub fn listen_tcp(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    socket.set_reuseaddr(true)?;
    match socket.bind(address) {
        Err(error) if error.kind() == io::ErrorKind::AddrNotAvailable => {
            let ip = address.ip();
            log::info!("{address} will be served once this host has {ip}");
            setsockopt(&socket, sockopt::IpFreebind, &true)?;
            socket.bind(address)?;
        }
        bound => bound?,
    }
    socket.listen(BACKLOG)
}

pub fn is_listening(socket: BorrowedFd) -> io::Result<bool> {
    Ok(getsockopt(&socket, sockopt::AcceptConn)?)
}

/// Whether the other end of a Unix stream has closed both ways, not only for writing.
pub fn is_closed_by_peer(socket: BorrowedFd) -> bool {
    let mut fds = [PollFd::new(socket, PollFlags::empty())];
    poll(&mut fds, PollTimeout::ZERO) == Ok(1)
}

/// The index of a link in our network namespace.
pub fn link_index(name: &str) -> Option<u32> {
    // The C library would ask through a Unix socket, which the sandbox forbids.
    let (family, flags) = (AddressFamily::Inet, SockFlag::SOCK_CLOEXEC);
    let socket = socket(family, SockType::Datagram, flags, None).ok()?;
    rustix::net::netdevice::name_to_index(socket, name).ok()
}
