//! Opens all that the command line asks to listen on, and serves each in a task.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::rc::Rc;

use ipnet::IpNet;
use tokio::net::{TcpListener, UdpSocket};
use tokio::task::spawn_local;

use super::address::{Forward, Host};
use super::clients::Clients;
use super::dialer::Dialer;
use super::password::Password;
use super::{Services, datagrams, forwards, http, socks};
use crate::platform::{process, socket};
use crate::rootless::Error;
use crate::rootless::stack::MAX_CONNECTIONS;

/// Descriptors that clients must leave for everything else.
const SPARE_DESCRIPTORS: usize = 64;

/// The local sockets. They are opened before the tunnel, so that a client which comes early waits
/// in a queue instead of being refused.
pub struct Listeners {
    password: Option<Password>,
    socks: Vec<TcpListener>,
    http: Vec<TcpListener>,
    tcp: Vec<(TcpListener, Forward)>,
    udp: Vec<(UdpSocket, Forward)>,
    remote: Vec<Forward>,
}

impl Listeners {
    pub async fn open(services: &Services) -> Result<Self, Error> {
        let password = Password::find(services.password_file.as_deref())?;
        let mut proxies = services.socks5.iter().chain(&services.http);
        let exposed = proxies.find(|address| !address.ip().is_loopback());
        if let Some(&address) = exposed.filter(|_| password.is_none() && !services.no_password) {
            return Err(Error::NeedsPassword(address));
        }
        let listen = |address: &SocketAddr| {
            socket::listen_for_many(*address).map_err(cannot_listen(*address))
        };
        let mut listeners = Self {
            password,
            socks: services
                .socks5
                .iter()
                .map(listen)
                .collect::<Result<_, _>>()?,
            http: services.http.iter().map(listen).collect::<Result<_, _>>()?,
            tcp: Vec::new(),
            udp: Vec::new(),
            remote: services.remote.clone(),
        };
        for forward in services.local.iter().cloned() {
            let ip = forward.address.unwrap_or(Ipv4Addr::LOCALHOST.into());
            let address = SocketAddr::new(ip, forward.port);
            if forward.is_udp {
                let socket = UdpSocket::bind(address).await;
                let socket = socket.map_err(cannot_listen(address))?;
                listeners.udp.push((socket, forward));
            } else {
                listeners.tcp.push((listen(&address)?, forward));
            }
        }
        Ok(listeners)
    }

    /// Starts the tasks, and returns a line about each. `own` is our addresses in the tunnel.
    pub fn serve(self, dialer: &Rc<Dialer>, own: &[IpNet]) -> Result<Vec<String>, Error> {
        let descriptors = process::raise_descriptor_limit().saturating_sub(SPARE_DESCRIPTORS);
        let clients = Clients::new(descriptors.clamp(1, MAX_CONNECTIONS));
        let (password, mut lines) = (self.password, Vec::new());
        let mut note = |address: io::Result<SocketAddr>, what: &str| {
            lines.extend(address.map(|address| format!("listening on {address} for {what}")));
        };
        for listener in self.socks {
            note(listener.local_addr(), "SOCKS 5");
            let dialer = dialer.clone();
            let answer = move |client, seat| socks::serve(client, seat, dialer.clone(), password);
            spawn_local(clients.clone().serve(listener, answer));
        }
        for listener in self.http {
            note(listener.local_addr(), "HTTP");
            let dialer = dialer.clone();
            let answer = move |client, seat| http::serve(client, seat, dialer.clone(), password);
            spawn_local(clients.clone().serve(listener, answer));
        }
        for (listener, forward) in self.tcp {
            note(listener.local_addr(), &check_target(dialer, &forward)?);
            let (dialer, to) = (dialer.clone(), forward.target);
            let answer =
                move |client, seat| forwards::forward_in(client, seat, dialer.clone(), to.clone());
            spawn_local(clients.clone().serve(listener, answer));
        }
        for (socket, forward) in self.udp {
            note(socket.local_addr(), &check_target(dialer, &forward)?);
            spawn_local(datagrams::forward_in(
                socket,
                forward.target,
                dialer.clone(),
            ));
        }
        for forward in self.remote {
            let (port, what) = (forward.port, describe(&forward));
            serve_remote(forward, dialer, &clients, own)?;
            lines.push(format!("listening on port {port} in the tunnel for {what}"));
        }
        Ok(lines)
    }
}

fn serve_remote(
    forward: Forward,
    dialer: &Dialer,
    clients: &Rc<Clients>,
    own: &[IpNet],
) -> Result<(), Error> {
    let address = forward.address.filter(|ip| !ip.is_unspecified());
    let is_ours = |ip: &IpAddr| own.iter().any(|net| net.addr() == *ip);
    if let Some(foreign) = address.filter(|ip| !is_ours(ip)) {
        return Err(Error::NotOurAddress(foreign));
    }
    let (stack, port) = (dialer.stack(), forward.port);
    let failed = |error| Error::Network(format!("listen on port {port} in the tunnel"), error);
    if port == 0 {
        return Err(failed(io::Error::other("-R needs a definite port")));
    }
    if forward.is_udp {
        let socket = stack.bind(port).map_err(failed)?;
        spawn_local(datagrams::forward_out(socket, address, forward.target));
    } else {
        let listener = stack.listen(address, port).map_err(failed)?;
        spawn_local(forwards::forward_out(
            listener,
            clients.clone(),
            forward.target,
        ));
    }
    Ok(())
}

/// Refuses at once a forward that could never work. Otherwise describes it.
fn check_target(dialer: &Dialer, forward: &Forward) -> Result<String, Error> {
    if let Host::Address(address) = forward.target.host {
        let failed = |error| Error::Network(format!("forward to {}", forward.target), error);
        dialer.check(address).map_err(failed)?;
    }
    Ok(describe(forward))
}

fn describe(forward: &Forward) -> String {
    let protocol = if forward.is_udp { "UDP" } else { "TCP" };
    format!("{protocol} to {}", forward.target)
}

fn cannot_listen(address: SocketAddr) -> impl FnOnce(io::Error) -> Error {
    move |error| Error::Network(format!("listen on {address}"), error)
}
