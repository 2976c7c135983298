//! `wg-daemon proxy`: SOCKS, HTTP, forwards and standard I/O, into a tunnel that has no device.
//!
//! Everything runs as tasks on one thread, beside the packet process. A client's bytes can leave
//! only by the [`Dialer`], which knows no network but the tunnel.

pub mod address;
mod clients;
mod datagrams;
mod dialer;
mod dns;
mod forwards;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod http;
mod listeners;
mod password;
mod relay;
mod socks;
mod socks_format;

use std::io;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::rc::Rc;

use tokio::task::{JoinHandle, LocalSet, spawn_local};

use super::stack::{Host, Stack};
use super::{Error, Tunnel};
use crate::manager::{self, PreparedTunnel, UserTunnel};
use crate::platform::signals::{Signal, Signals};
use crate::platform::{frames, pages};
use address::{Forward, Target};
use dialer::Dialer;
use listeners::Listeners;

/// From IPv4's least to a jumbo frame.
const MTUS: RangeInclusive<u32> = 576..=9000;

/// What the proxy is to offer.
pub struct Services {
    pub socks5: Vec<SocketAddr>,
    pub http: Vec<SocketAddr>,
    pub local: Vec<Forward>,
    pub remote: Vec<Forward>,
    pub stdio: Option<Target>,
    pub password_file: Option<PathBuf>,
    /// A proxy may be open to other hosts without a password.
    pub no_password: bool,
}

/// Serves until a signal comes, or until the connection of `--stdio` ends.
pub fn proxy(tunnel: &Tunnel, services: &Services) -> Result<(), Error> {
    pages::keep_large_buffers_lazy();
    manager::block_on(LocalSet::new().run_until(async {
        let signals = Signals::catch(&[Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP]);
        let mut signals = signals.map_err(Error::doing("catch signals"))?;
        let (mut running, dialer, driver) = tokio::select! {
            started = start(tunnel, services) => started?,
            signal = signals.next() => return Err(manager::Error::Interrupted(signal).into()),
        };
        let outcome = tokio::select! {
            biased;
            _ = signals.next() => Ok(()),
            ended = running.follow() => ended.map_err(Error::from),
            served = serve_stdio(&dialer, services.stdio.as_ref()) => served,
            Ok(Err(error)) = driver => Err(Error::doing("reach the daemon")(error)),
        };
        running.stop().await;
        outcome
    }))
}

type Driver = JoinHandle<io::Result<()>>;

async fn start(
    tunnel: &Tunnel,
    services: &Services,
) -> Result<(UserTunnel, Rc<Dialer>, Driver), Error> {
    let listeners = Listeners::open(services).await?;
    let config = tunnel.load()?;
    let mut prepared = PreparedTunnel::new(&tunnel.name(), &config).await?;
    prepared.mtu = prepared.mtu.clamp(*MTUS.start(), *MTUS.end());
    let random = || {
        getrandom::u64()
            .map_err(|_| Error::doing("get random numbers")(io::ErrorKind::Other.into()))
    };
    let host = Host::new(
        &config.addresses,
        prepared.mtu as usize,
        [random()?, random()?],
    );
    let dialer = Rc::new(Dialer::new(Stack::new(host), &config));
    let lines = listeners.serve(&dialer, &config.addresses)?;

    let ([outgoing, incoming], theirs) =
        frames::socket_link().map_err(Error::doing("open sockets"))?;
    let driver = spawn_local(dialer.stack().clone().drive(incoming, outgoing));
    let link = theirs.each_ref().map(AsFd::as_fd);
    let running = tunnel.start(prepared, config, &link).await?;
    lines.iter().for_each(|line| log::info!("{line}"));
    Ok((running, dialer, driver))
}

async fn serve_stdio(dialer: &Dialer, target: Option<&Target>) -> Result<(), Error> {
    let Some(target) = target else {
        return std::future::pending().await;
    };
    let failed =
        |what: &'static str| move |error| Error::Network(format!("{what} {target}"), error);
    let remote = dialer.connect(target).await.map_err(failed("reach"))?;
    let relayed = relay::with_stdio(&remote).await;
    relayed.map_err(failed("go on talking to"))
}
