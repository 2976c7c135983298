//! What the control plane needs of its sockets beyond what tokio offers.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{
    AddressFamily, SockFlag, SockType, getsockopt, setsockopt, socket, sockopt,
};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, Shutdown,
};
use tokio::io::Interest;
use tokio::net::{TcpListener, TcpSocket, UnixStream};

const BACKLOG: u32 = 128;
const LONG_BACKLOG: u32 = 4096;
/// For more descriptors than a TUN device of ours has.
const DESCRIPTORS_ROOM: usize = rustix::cmsg_space!(ScmRights(32));

/// Listens even on an address that the host does not have yet, such as the tunnel's own.
pub fn listen_tcp(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = open_tcp(address)?;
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

/// Listens with room for a crowd that connects at once.
pub fn listen_for_many(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = open_tcp(address)?;
    socket.bind(address)?;
    socket.listen(LONG_BACKLOG)
}

fn open_tcp(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    socket.set_reuseaddr(true)?;
    Ok(socket)
}

/// Makes a connection fail within minutes once its other end is gone.
pub fn keep_alive(socket: impl AsFd) -> io::Result<()> {
    const IDLE_SECONDS: u32 = 60;
    setsockopt(&socket, sockopt::TcpKeepIdle, &IDLE_SECONDS)?;
    Ok(setsockopt(&socket, sockopt::KeepAlive, &true)?)
}

/// Sends one byte, and the descriptors with it.
pub fn send_descriptors(line: impl AsFd, descriptors: &[BorrowedFd]) -> io::Result<()> {
    let mut room = [MaybeUninit::uninit(); DESCRIPTORS_ROOM];
    let mut control = SendAncillaryBuffer::new(&mut room);
    if !control.push(SendAncillaryMessage::ScmRights(descriptors)) {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    rustix::net::sendmsg(
        line,
        &[IoSlice::new(&[0])],
        &mut control,
        SendFlags::empty(),
    )?;
    Ok(())
}

pub async fn receive_descriptors(line: &UnixStream) -> io::Result<Vec<OwnedFd>> {
    let receive = || {
        let mut room = [MaybeUninit::uninit(); DESCRIPTORS_ROOM];
        let mut control = RecvAncillaryBuffer::new(&mut room);
        let flags = RecvFlags::CMSG_CLOEXEC;
        rustix::net::recvmsg(line, &mut [IoSliceMut::new(&mut [0])], &mut control, flags)?;
        match control.drain().next() {
            Some(RecvAncillaryMessage::ScmRights(descriptors)) => Ok(descriptors.collect()),
            _ => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    };
    line.async_io(Interest::READABLE, receive).await
}

/// Shows the reader of standard output its end, also where one socket is our input as well.
pub fn close_stdout() -> io::Result<()> {
    // This fails for all but a socket.
    let _ = rustix::net::shutdown(io::stdout(), Shutdown::Write);
    Ok(nix::unistd::dup2_stdout(File::open("/dev/null")?)?)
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
