//! `wg-daemon run`: one command, whose only network is the tunnel.
//!
//! ```text
//! run ----- packet process    both in the caller's namespaces, with the UDP sockets
//!     \---- command           in new ones, with the TUN device
//! ```
//!
//! The command's process begins as this program, in [`inside`], and the two talk over a socket:
//! it leaves our namespaces, is sent its [`Plan`], sends the TUN device back, and when told to
//! becomes the command. If the socket closes at any point, it ends without running anything.

pub mod inside;
mod names;

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::process::{Command, ExitStatus};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::{Error, Tunnel};
use crate::config::{self, Config, Dns};
use crate::manager::{self, PreparedTunnel, UserTunnel};
use crate::platform::descendants::Descendants;
use crate::platform::signals::{Relay, Signal};
use crate::platform::{isolation, socket};

/// The kernel gives no new link one of these.
const TAKEN_LINK_NAMES: [&str; 3] = ["all", "default", "lo"];

/// The command's network, and what it must not see.
#[derive(Serialize, Deserialize)]
struct Plan {
    link: String,
    mtu: u32,
    addresses: Vec<IpNet>,
    routes: Vec<IpNet>,
    dns: Dns,
    /// The files with keys, as `OsString`s since JSON has a path only if it is UTF-8.
    secrets: Vec<OsString>,
}

/// Returns how the command ended, once nothing of it or of the tunnel is left.
pub fn run(tunnel: &Tunnel, command: &[OsString]) -> Result<ExitStatus, Error> {
    let config = tunnel.load()?;
    // The command's process starts first, and so gets signals as our caller has set them.
    let (line, family) =
        spawn(tunnel, command).map_err(Error::doing("start the command's process"))?;
    manager::block_on(async {
        let mut signals = Relay::catch().map_err(Error::doing("catch signals"))?;
        let started = tokio::select! {
            started = start(tunnel, config, line, &family) => started,
            signal = signals.next_to_stop() => Err(manager::Error::Interrupted(signal).into()),
        };
        let outcome = match started {
            Ok(running) => supervise(running, &family, &mut signals).await,
            // The command's process is still saying why.
            Err(Error::NotStarted) => family
                .wait_for_first(None)
                .await
                .map_err(|_| Error::NotStarted),
            Err(error) => Err(error),
        };
        family.end_all();
        outcome
    })
}

fn spawn(
    tunnel: &Tunnel,
    command: &[OsString],
) -> io::Result<(std::os::unix::net::UnixStream, Descendants)> {
    let (line, theirs) = std::os::unix::net::UnixStream::pair()?;
    let mut inside = Command::new(std::env::current_exe()?);
    inside.arg("run").args(&tunnel.flags);
    inside.arg(format!("--inside-fd={}", theirs.as_raw_fd()));
    // The file's name is only a placeholder: that process never reads the keys.
    inside.args(["none", "--"]).args(command);
    Ok((line, Descendants::spawn(&mut inside, theirs.as_fd())?))
}

async fn start(
    tunnel: &Tunnel,
    config: Config,
    line: std::os::unix::net::UnixStream,
    family: &Descendants,
) -> Result<UserTunnel, Error> {
    let line = line
        .set_nonblocking(true)
        .and_then(|()| UnixStream::from_std(line));
    let mut line = line.map_err(Error::doing("talk to the command's process"))?;
    let gone = |_| Error::NotStarted;
    let prepared = PreparedTunnel::new(&tunnel.name(), &config).await?;
    line.read_u8().await.map_err(gone)?;
    isolation::map_ids(family.first()).map_err(Error::Namespace)?;
    let plan = Plan::new(tunnel, &config, prepared.mtu);
    let plan = serde_json::to_string(&plan).map_err(|error| gone(error.into()))? + "\n";
    line.write_all(plan.as_bytes()).await.map_err(gone)?;
    let queues = socket::receive_descriptors(&line).await.map_err(gone)?;
    let link: Vec<_> = queues.iter().map(AsFd::as_fd).collect();
    let running = tunnel.start(prepared, config, &link).await?;
    // Only the packet process holds the device from now on, so the link goes when that does.
    drop(queues);
    line.write_u8(0).await.map_err(gone)?;
    Ok(running)
}

async fn supervise(
    mut running: UserTunnel,
    family: &Descendants,
    signals: &mut Relay,
) -> Result<ExitStatus, Error> {
    let daemon = running.pid();
    let follow = async {
        while running.follow().await.inspect_err(warn_of_end).is_ok() {
            family.signal_first(Signal::SIGTERM);
        }
        std::future::pending().await
    };
    let pass_signals = async {
        loop {
            family.signal_first(signals.next().await);
        }
    };
    let status = tokio::select! {
        status = family.wait_for_first(daemon) => status,
        never = follow => never,
        never = pass_signals => never,
    };
    running.stop().await;
    status.map_err(Error::doing("wait for the command"))
}

fn warn_of_end(error: &manager::Error) {
    log::error!("{error}; the command has no network from now on");
}

impl Plan {
    fn new(tunnel: &Tunnel, config: &Config, mtu: u32) -> Self {
        let has_source = |to: &&IpNet| {
            let is_alike = |own: &IpNet| own.addr().is_ipv4() == to.addr().is_ipv4();
            config.addresses.iter().any(is_alike)
        };
        let allowed_ips = config.peers.iter().flat_map(|peer| &peer.allowed_ips);
        let name = Some(tunnel.name()).filter(|name| !TAKEN_LINK_NAMES.contains(&&**name));
        let files = [Some(config::locate(&tunnel.conf)), tunnel.key_file.clone()];
        Self {
            link: name.unwrap_or("wg".into()),
            mtu,
            addresses: config.addresses.clone(),
            routes: allowed_ips.filter(has_source).map(IpNet::trunc).collect(),
            dns: config.dns.clone(),
            secrets: files.into_iter().flatten().map(Into::into).collect(),
        }
    }
}
