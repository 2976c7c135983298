//! The [`Host`] as tasks on one thread use it: sockets like tokio's, and the task that moves
//! frames between the host and the packet process.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Instant;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::UnixDatagram;
use tokio::sync::{Notify, mpsc};
use wg_engine::offload::MAX_FRAME_LEN;

use super::connection::Connection;
use super::host::{Datagram, Host};
use super::packets::Flow;

/// So much is received before readers and acknowledgments get their turn.
const BATCH_BYTES: usize = 256 << 10;
const BATCH_FRAMES: usize = 64;

#[derive(Clone)]
pub struct Stack(Rc<Shared>);

struct Shared {
    host: RefCell<Host>,
    /// The host may have something to send.
    has_work: Notify,
}

impl Stack {
    pub fn new(host: Host) -> Self {
        Self(Rc::new(Shared {
            host: host.into(),
            has_work: Notify::new(),
        }))
    }

    pub fn source_for(&self, to: IpAddr) -> Option<IpAddr> {
        self.0.host.borrow().source_for(to)
    }

    pub async fn connect(&self, to: SocketAddr) -> io::Result<TcpStream> {
        let flow = self.0.host.borrow_mut().call(to, Instant::now())?;
        let stack = self.clone();
        Call(TcpStream { stack, flow }).answer().await
    }

    pub fn listen(&self, address: Option<IpAddr>, port: u16) -> io::Result<TcpListener> {
        let calls = self.0.host.borrow_mut().listen(address, port)?;
        let stack = self.clone();
        Ok(TcpListener { stack, calls })
    }

    /// Zero takes any port.
    pub fn bind(&self, port: u16) -> io::Result<UdpSocket> {
        let (port, queue) = self.0.host.borrow_mut().bind(port)?;
        let (stack, queue) = (self.clone(), queue.into());
        Ok(UdpSocket { stack, port, queue })
    }

    /// Resets every connection that is still open. Returns whether there was any.
    pub fn reset_all(&self) -> bool {
        self.0.has_work.notify_one();
        self.0.host.borrow_mut().reset_all()
    }

    /// Carries frames until a socket fails.
    pub async fn drive(self, incoming: UnixDatagram, outgoing: UnixDatagram) -> io::Result<()> {
        let mut frame = vec![0; MAX_FRAME_LEN];
        let mut timer = pin!(tokio::time::sleep_until(Instant::now().into()));
        loop {
            if self.receive_batch(&incoming, &mut frame)? {
                // Readers go first, so that one acknowledgment also tells of the room they make.
                tokio::task::yield_now().await;
            }
            let is_stalled = self.send_all(&outgoing)?;
            let deadline = self.0.host.borrow().deadline();
            if let Some(at) = deadline
                .map(Into::into)
                .filter(|at| *at != timer.deadline())
            {
                timer.as_mut().reset(at);
            }
            tokio::select! {
                ready = incoming.readable() => ready?,
                ready = outgoing.writable(), if is_stalled => ready?,
                () = self.0.has_work.notified() => {}
                () = &mut timer, if deadline.is_some() => {}
            }
        }
    }

    /// Returns whether there was anything.
    fn receive_batch(&self, incoming: &UnixDatagram, frame: &mut [u8]) -> io::Result<bool> {
        let (mut host, mut bytes) = (self.0.host.borrow_mut(), 0);
        for _ in 0..BATCH_FRAMES {
            let len = match incoming.try_recv(frame) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                len => len?,
            };
            host.receive(&frame[..len], Instant::now());
            bytes += len;
            if bytes >= BATCH_BYTES {
                break;
            }
        }
        Ok(bytes > 0)
    }

    /// Returns whether the packet process has yet to take some.
    fn send_all(&self, outgoing: &UnixDatagram) -> io::Result<bool> {
        let mut host = self.0.host.borrow_mut();
        loop {
            let has_more = host.send(Instant::now());
            while let Some(frame) = host.outbox.first() {
                match outgoing.try_send(frame) {
                    Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(true),
                    sent => sent?,
                };
                host.outbox.pop();
            }
            if !has_more {
                return Ok(false);
            }
        }
    }
}

pub struct TcpListener {
    stack: Stack,
    calls: mpsc::UnboundedReceiver<Flow>,
}

impl TcpListener {
    /// `None` if it listens on no address.
    pub async fn next_call(&mut self) -> Option<Call> {
        let (flow, stack) = (self.calls.recv().await?, self.stack.clone());
        Some(Call(TcpStream { stack, flow }))
    }
}

/// A connection that has not opened yet. Dropping it refuses the caller.
pub struct Call(TcpStream);

impl Call {
    pub async fn answer(self) -> io::Result<TcpStream> {
        self.0.change(Connection::answer);
        poll_fn(|cx| self.0.poll(|connection| connection.poll_open(cx))).await?;
        Ok(self.0)
    }
}

/// Dropping it closes it as a kernel would.
pub struct TcpStream {
    stack: Stack,
    flow: Flow,
}

impl TcpStream {
    /// Lends `take` the next bytes that have come, which returns how many it took. Gives zero at
    /// the end of the stream.
    pub fn poll_take(
        &self,
        waker: &Waker,
        take: impl FnOnce(&[u8]) -> Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        self.poll(|connection| connection.poll_read(waker, take))
    }

    /// Lends `fill` room for bytes to send, which returns how many it wrote.
    pub fn poll_fill(
        &self,
        waker: &Waker,
        fill: impl FnOnce(&mut [u8]) -> Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        self.poll(|connection| connection.poll_write(waker, fill))
    }

    /// Ends our side of the stream.
    pub fn close(&self) {
        self.change(Connection::close);
    }

    pub fn reset(&self) {
        self.change(|connection| connection.fail(ErrorKind::ConnectionAborted));
    }

    /// Waits until both sides have closed and the peer has all that we sent.
    pub async fn end(&self) -> io::Result<()> {
        poll_fn(|cx| self.poll(|connection| connection.poll_end(cx))).await
    }

    fn poll<T>(
        &self,
        work: impl FnOnce(&mut Connection) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        let mut host = self.stack.0.host.borrow_mut();
        let outcome = ready!(work(
            host.connection(self.flow).ok_or(ErrorKind::NotConnected)?
        ));
        host.make_due(self.flow);
        self.stack.0.has_work.notify_one();
        Poll::Ready(outcome)
    }

    fn change(&self, work: impl FnOnce(&mut Connection)) {
        // The connection is there for as long as we are.
        let _ = self.poll(|connection| {
            work(connection);
            Poll::Ready(Ok(()))
        });
    }
}

impl Drop for TcpStream {
    fn drop(&mut self) {
        self.change(|connection| connection.abandon(Instant::now()));
    }
}

impl AsyncRead for TcpStream {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context, to: &mut ReadBuf) -> Poll<io::Result<()>> {
        let take = |bytes: &[u8]| {
            let len = bytes.len().min(to.remaining());
            to.put_slice(&bytes[..len]);
            Poll::Ready(Ok(len))
        };
        self.poll_take(cx.waker(), take).map_ok(drop)
    }
}

impl AsyncWrite for TcpStream {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_fill(cx.waker(), |room| {
            let len = room.len().min(bytes.len());
            room[..len].copy_from_slice(&bytes[..len]);
            Poll::Ready(Ok(len))
        })
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        self.close();
        Poll::Ready(Ok(()))
    }
}

/// A port on all our addresses.
pub struct UdpSocket {
    stack: Stack,
    port: u16,
    queue: RefCell<mpsc::Receiver<Datagram>>,
}

impl UdpSocket {
    /// Only one task may wait here at a time.
    pub async fn receive(&self) -> Datagram {
        match poll_fn(|cx| self.queue.borrow_mut().poll_recv(cx)).await {
            Some(datagram) => datagram,
            // The host keeps the other end for as long as we have the port.
            None => std::future::pending().await,
        }
    }

    /// Sends nothing if we have no address of that family.
    pub fn send_to(&self, remote: SocketAddr, bytes: &[u8]) {
        if let Some(source) = self.stack.source_for(remote.ip()) {
            let local = SocketAddr::new(source, self.port);
            self.send_along(Flow { local, remote }, bytes);
        }
    }

    /// For an answer, which must come from the address that was asked.
    pub fn send_along(&self, flow: Flow, bytes: &[u8]) {
        self.stack.0.host.borrow_mut().send_datagram(flow, bytes);
        self.stack.0.has_work.notify_one();
    }
}

impl Drop for UdpSocket {
    fn drop(&mut self) {
        self.stack.0.host.borrow_mut().unbind(self.port);
    }
}
