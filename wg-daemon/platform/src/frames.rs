//! Reads and writes on a queue of the TUN device. Each call is one system call and one frame.
//!
//! They go through `rustix` for the reason that [`super::poll`] gives.

use std::io::{self, IoSlice};
use std::os::fd::AsFd;
use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::sockopt::set_socket_send_buffer_size;

/// What each of [`socket_link`]'s directions may hold, if the system allows so much.
const LINK_BYTES: usize = 512 << 10;
/// How long the packet process waits for a reader that is behind, before it drops a frame.
const LINK_PATIENCE: Duration = Duration::from_millis(100);

/// Sockets that stand in for a TUN device, one pair for each direction. The first two are ours,
/// to send and to receive. The others are the packet process's, to read and to write.
pub fn socket_link() -> io::Result<([tokio::net::UnixDatagram; 2], [UnixDatagram; 2])> {
    let ((outgoing, queue), (incoming, writer)) = (UnixDatagram::pair()?, UnixDatagram::pair()?);
    for sender in [&outgoing, &writer] {
        set_socket_send_buffer_size(sender, LINK_BYTES)?;
    }
    writer.set_write_timeout(Some(LINK_PATIENCE))?;
    for socket in [&outgoing, &incoming, &queue] {
        socket.set_nonblocking(true)?;
    }
    let adopt = tokio::net::UnixDatagram::from_std;
    Ok(([adopt(outgoing)?, adopt(incoming)?], [queue, writer]))
}

/// Returns the frame's length, or `None` if no frame waits.
#[inline]
pub fn read(queue: impl AsFd, buffer: &mut [u8]) -> io::Result<Option<usize>> {
    match rustix::io::read(queue, buffer) {
        Ok(len) => Ok(Some(len)),
        Err(Errno::AGAIN) => Ok(None),
        Err(errno) => Err(errno.into()),
    }
}

/// A frame that the kernel finds malformed fails as [`io::ErrorKind::InvalidInput`].
#[inline]
pub fn write(queue: impl AsFd, parts: &[IoSlice]) -> io::Result<()> {
    rustix::io::writev(queue, parts)?;
    Ok(())
}
