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
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use tokio::task::{JoinHandle, LocalSet, spawn_local};
use tokio::time::{sleep, timeout};

use super::stack::{Host, Stack};
use super::{Error, Tunnel};
use crate::manager::{self, PreparedTunnel, UserTunnel};
use crate::platform::signals::{Signal, Signals, is_ignored};
use crate::platform::{self, frames, pages};
use address::{Forward, Target};
use dialer::Dialer;
use listeners::Listeners;

/// From IPv4's least to a jumbo frame.
const MTUS: RangeInclusive<u32> = 576..=9000;
/// ssh signals its ProxyCommand as soon as it has written its last bytes, which should still go.
const STDIO_GRACE: Duration = Duration::from_millis(500);
/// The time for the last resets to pass through the packet process.
const RESET_GRACE: Duration = Duration::from_millis(200);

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
    // Clients can cause lines, and a log that stalls must not stall the others.
    platform::log::start_writer().map_err(Error::doing("start a thread"))?;
    manager::block_on(LocalSet::new().run_until(async {
        let mut endings = vec![Signal::SIGTERM, Signal::SIGINT];
        endings.extend(Some(Signal::SIGHUP).filter(|it| !is_ignored(*it)));
        let signals = Signals::catch(&endings);
        let mut signals = signals.map_err(Error::doing("catch signals"))?;
        let (mut running, dialer, driver) = tokio::select! {
            started = start(tunnel, services) => started?,
            signal = signals.next() => return Err(manager::Error::Interrupted(signal).into()),
        };
        let mut stdio = pin!(serve_stdio(&dialer, services.stdio.as_ref()));
        let outcome = tokio::select! {
            served = &mut stdio => served,
            ended = running.follow() => ended.map_err(Error::from),
            Ok(Err(error)) = driver => Err(Error::doing("reach the daemon")(error)),
            _ = signals.next() => {
                if services.stdio.is_some() {
                    let _ = timeout(STDIO_GRACE, stdio).await;
                }
                Ok(())
            }
        };
        // Otherwise clients would take a cut stream for a whole one, and servers wait for hours.
        if dialer.stack().reset_all() {
            sleep(RESET_GRACE).await;
        }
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
