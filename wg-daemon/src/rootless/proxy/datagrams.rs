//! UDP forwards in both directions.
//!
//! Each sender gets a socket of its own on the far side, by which its answers are told apart.
//! The number of senders is bounded: the one that has been quiet longest gives way.

use std::cell::Cell;
use std::collections::HashMap;
use std::convert::Infallible;
use std::hash::Hash;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use tokio::io::Interest;
use tokio::net::UdpSocket;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{Instant, sleep_until};

use super::address::Target;
use super::dialer::Dialer;
use super::forwards::locate_outside;
use crate::rootless::stack::{self, MAX_DATAGRAM_LEN};

/// For each forward.
const MAX_SENDERS: usize = 512;
/// The least that RFC 4787 allows a NAT.
const IDLE_LIMIT: Duration = Duration::from_secs(120);

/// `-L`: from a local socket to a target in the tunnel.
pub async fn forward_in(local: UdpSocket, target: Target, dialer: Rc<Dialer>) -> Infallible {
    let (local, mut sessions) = (Rc::new(local), Sessions(HashMap::new()));
    loop {
        let (bytes, sender) = receive(&local).await;
        if sessions.find(&sender).is_none()
            && let Some(to) = locate(&dialer, &target).await
            && let Ok(socket) = dialer.stack().bind(0)
        {
            let local = local.clone();
            sessions.open(sender, (socket, to), async move |(socket, to)| {
                let answer = socket.receive().await;
                if answer.flow.remote == *to {
                    // As on any network, the datagram may be lost.
                    let _ = local.send_to(&answer.bytes, sender).await;
                }
            });
        }
        if let Some((socket, to)) = sessions.find(&sender) {
            socket.send_to(*to, &bytes);
        }
    }
}

/// `-R`: from a port in the tunnel to a target outside. `address` is ours, or stands for all.
pub async fn forward_out(
    remote: stack::UdpSocket,
    address: Option<std::net::IpAddr>,
    target: Target,
) -> Infallible {
    let (remote, mut sessions) = (Rc::new(remote), Sessions(HashMap::new()));
    loop {
        let datagram = remote.receive().await;
        let flow = datagram.flow;
        if address.is_some_and(|address| address != flow.local.ip()) {
            continue;
        }
        if sessions.find(&flow).is_none() {
            let remote = remote.clone();
            match connect_outside(&target).await {
                Ok(socket) => sessions.open(flow, socket, async move |socket| {
                    remote.send_along(flow, &receive(socket).await.0);
                }),
                Err(error) => log::info!("cannot reach {target}: {error}"),
            }
        }
        if let Some(socket) = sessions.find(&flow) {
            // As on any network, the datagram may be lost.
            let _ = socket.send(&datagram.bytes).await;
        }
    }
}

async fn connect_outside(target: &Target) -> io::Result<UdpSocket> {
    // No refusal would make us try the next, and more servers listen on IPv4.
    let addresses = locate_outside(target).await?.into_iter();
    let to = addresses.min_by_key(SocketAddr::is_ipv6);
    let to = to.ok_or(io::ErrorKind::NotFound)?;
    let socket = match to {
        SocketAddr::V4(_) => UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).await?,
        SocketAddr::V6(_) => UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0)).await?,
    };
    socket.connect(to).await?;
    Ok(socket)
}

/// Where in the tunnel to send a datagram. Its sender can be told nothing, so the log is.
pub async fn locate(dialer: &Dialer, target: &Target) -> Option<SocketAddr> {
    let located = dialer.locate(target).await;
    let located = located.inspect_err(|error| log::info!("cannot reach {target}: {error}"));
    located.ok()?.first().copied()
}

/// A socket that waits has no buffer. An error is about some earlier datagram, and passed over.
pub async fn receive(socket: &UdpSocket) -> (Vec<u8>, SocketAddr) {
    loop {
        let _ = socket.ready(Interest::READABLE).await;
        // A sender that never pauses must not keep the thread.
        tokio::task::coop::consume_budget().await;
        let mut bytes = Vec::with_capacity(MAX_DATAGRAM_LEN + 1);
        if let Ok((_, from)) = socket.try_recv_buf_from(&mut bytes) {
            return (bytes, from);
        }
    }
}

struct Sessions<K, S>(HashMap<K, Session<S>>);

struct Session<S> {
    socket: Rc<S>,
    used_at: Rc<Cell<Instant>>,
    /// Passes answers on, and ends when the session has been idle for too long.
    task: JoinHandle<()>,
}

impl<K: Hash + Eq + Copy, S: 'static> Sessions<K, S> {
    fn find(&self, sender: &K) -> Option<&S> {
        let session = self.0.get(sender).filter(|it| !it.task.is_finished())?;
        session.used_at.set(Instant::now());
        Some(&session.socket)
    }

    fn open(&mut self, sender: K, socket: S, pass_answer: impl AsyncFn(&S) + 'static) {
        self.0.retain(|_, session| !session.task.is_finished());
        let oldest = self.0.iter().min_by_key(|(_, it)| it.used_at.get());
        if let Some((&oldest, session)) = oldest.filter(|_| self.0.len() >= MAX_SENDERS) {
            session.task.abort();
            self.0.remove(&oldest);
        }
        let (socket, used_at) = (Rc::new(socket), Rc::new(Cell::new(Instant::now())));
        let (its_socket, its_time) = (socket.clone(), used_at.clone());
        let task = spawn_local(async move {
            while its_time.get().elapsed() < IDLE_LIMIT {
                tokio::select! {
                    () = pass_answer(&its_socket) => its_time.set(Instant::now()),
                    () = sleep_until(its_time.get() + IDLE_LIMIT) => {}
                }
            }
        });
        let session = Session {
            socket,
            used_at,
            task,
        };
        self.0.insert(sender, session);
    }
}
