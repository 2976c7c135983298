//! Serves one SOCKS 5 client.

use std::cell::Cell;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;

use tokio::io::AsyncWriteExt;
use tokio::net::{TcpStream, UdpSocket};
use tokio::time::timeout;

use super::clients::{REQUEST_PATIENCE, Seat};
use super::dialer::Dialer;
use super::password::Password;
use super::socks_format::{self, Request, Status, reply};
use super::{datagrams, relay};
use crate::platform::socket;

pub async fn serve(client: TcpStream, seat: Seat, dialer: Rc<Dialer>, password: Option<Password>) {
    if let Err(error) = answer(client, &seat, &dialer, password).await {
        log::info!("dropped a SOCKS client: {error}");
    }
}

async fn answer(
    mut client: TcpStream,
    seat: &Seat,
    dialer: &Dialer,
    password: Option<Password>,
) -> io::Result<()> {
    let request = socks_format::negotiate(&mut client, password);
    let request = timeout(REQUEST_PATIENCE, request).await;
    let request = request.map_err(|_| io::Error::other("it has made no request"))??;
    seat.keep();
    match request {
        Request::Connect(target) => match dialer.connect_or_log(&target).await {
            Ok(remote) => {
                client.write_all(&reply(Status::Success, None)).await?;
                relay::with_socket(client, &[], remote).await;
                Ok(())
            }
            Err(error) => client.write_all(&reply((&error).into(), None)).await,
        },
        Request::Associate(port) => associate(client, port, dialer).await,
    }
}

/// Relays datagrams for as long as `client` stays open. Only its own host may send them, and
/// only from one port: the one that it has named, or else the first that it uses.
async fn associate(mut client: TcpStream, port: u16, dialer: &Dialer) -> io::Result<()> {
    let sender = Cell::new(SocketAddr::new(
        client.peer_addr()?.ip().to_canonical(),
        port,
    ));
    let local = UdpSocket::bind((client.local_addr()?.ip().to_canonical(), 0)).await?;
    let remote = dialer.stack().bind(0)?;
    socket::keep_alive(&client)?;
    let bound = Some(local.local_addr()?);
    client.write_all(&reply(Status::Success, bound)).await?;

    let outward = async {
        loop {
            let (bytes, from) = datagrams::receive(&local).await;
            let expected = sender.get();
            if from.ip() == expected.ip()
                && [0, from.port()].contains(&expected.port())
                && let Some((target, data)) = socks_format::read_datagram(&bytes)
            {
                sender.set(from);
                if let Some(to) = datagrams::locate(dialer, &target).await {
                    remote.send_to(to, data);
                }
            }
        }
    };
    let inward = async {
        loop {
            let datagram = remote.receive().await;
            let mut bytes = socks_format::datagram_header(datagram.flow.remote);
            bytes.extend_from_slice(&datagram.bytes);
            // As on any network, the datagram may be lost.
            let _ = local.send_to(&bytes, sender.get()).await;
        }
    };
    let mut nowhere = tokio::io::sink();
    tokio::select! {
        closed = tokio::io::copy(&mut client, &mut nowhere) => closed.map(drop),
        never = outward => never,
        never = inward => never,
    }
}
