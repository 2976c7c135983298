//! TCP forwards in both directions.

use std::io;
use std::net::SocketAddr;
use std::rc::Rc;

use tokio::net;
use tokio::task::spawn_local;
use tokio::time::timeout;

use super::address::{Host, Target};
use super::clients::{Clients, REQUEST_PATIENCE, Seat};
use super::dialer::Dialer;
use super::relay;
use crate::platform::dns;
use crate::rootless::stack::{Call, TcpListener};

/// `-L`: one local client, to a target in the tunnel. Its connection is open already, so a
/// refusal reaches it as a reset.
pub async fn forward_in(client: net::TcpStream, seat: Seat, dialer: Rc<Dialer>, target: Target) {
    seat.keep();
    match dialer.connect_or_log(&target).await {
        Ok(remote) => relay::with_socket(client, &[], remote).await,
        Err(_) => relay::reset(client),
    }
}

/// `-R`: from a port in the tunnel to a target outside.
pub async fn forward_out(mut listener: TcpListener, clients: Rc<Clients>, target: Target) {
    while let Some(call) = listener.next_call().await {
        if let Some(seat) = clients.seat() {
            spawn_local(put_through(call, seat, target.clone()));
        }
    }
}

/// The caller is answered only once the target has, so a refusal reaches it as one.
async fn put_through(call: Call, _seat: Seat, target: Target) {
    let connect = async { net::TcpStream::connect(&locate_outside(&target).await?[..]).await };
    let connected = timeout(REQUEST_PATIENCE, connect).await;
    match connected.unwrap_or_else(|elapsed| Err(elapsed.into())) {
        Ok(local) => match call.answer().await {
            Ok(remote) => relay::with_socket(local, &[], remote).await,
            Err(_) => relay::reset(local),
        },
        Err(error) => log::info!("cannot reach {target}: {error}"),
    }
}

/// Only the target of `-R` is looked up by the host's resolver, since it is on the host's side.
pub async fn locate_outside(target: &Target) -> io::Result<Vec<SocketAddr>> {
    match &target.host {
        Host::Address(address) => Ok(vec![SocketAddr::new(*address, target.port)]),
        Host::Name(name) => dns::look_up(name, target.port).await,
    }
}
