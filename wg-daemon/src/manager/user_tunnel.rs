//! The manager's part in `run` and `proxy`: a packet process whose link is not on this host.
//!
//! Nothing is done to the host, so there is nothing to undo. The tunnel gets the first free name
//! such as `wg0:1`, which puts its socket, lock and record in the user's own directory.

use std::ffi::OsString;
use std::io;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};
use wg_engine::Problem;

use super::error::{Error, warn_of};
use super::host::{self, Host, Step};
use super::names::{Endpoints, LastSeen};
use super::packet_process::{Event, PacketProcess};
use super::record::{Record, RecordedPeer};
use super::summary::Summary;
use super::{peers, state_files, watch};
use crate::config::Config;
use crate::platform::lock::Lock;
use crate::uapi::{self, Client, PeerReport, Report, Request};

/// The pause between two looks for a handshake doubles from the first to the second.
const HANDSHAKE_POLLS: [Duration; 2] = [Duration::from_millis(1), Duration::from_millis(32)];

/// A server ignores a handshake within 20 ms of the last with the same key. A tunnel lasts this
/// long at least, or the next in a script would wait five seconds for its second try.
const SHORTEST_LIFE: Duration = Duration::from_millis(50);

pub struct PreparedTunnel {
    claim: Claim,
    endpoints: Endpoints,
    /// The file's, or the largest that fits the way out.
    pub mtu: u32,
}

pub struct UserTunnel {
    claim: Claim,
    process: PacketProcess,
    started_at: Instant,
}

/// A peer without a handshake, and its endpoint as the file gives it.
pub type SilentPeer = (PeerReport, Option<String>);

/// A name that is ours until this is dropped.
struct Claim {
    name: String,
    record: Record,
    _lock: Lock,
}

impl Claim {
    fn new(file_name: &str) -> Result<Self, Error> {
        uapi::make_user_directory()?;
        let mut number = 0;
        loop {
            number += 1;
            let name = uapi::user_tunnel_name(file_name, number);
            if let Some(lock) = state_files::try_lock(&name)? {
                let record = Record::default();
                return Ok(Self {
                    name,
                    record,
                    _lock: lock,
                });
            }
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        warn_of(state_files::remove(&Record::path(&self.name)));
        // A packet process that was killed has left it.
        warn_of(state_files::remove(&uapi::socket_path(&self.name)));
    }
}

impl PreparedTunnel {
    pub async fn new(file_name: &str, config: &Config) -> Result<Self, Error> {
        let claim = Claim::new(file_name)?;
        let endpoints = LastSeen::default().choose(config, &claim.record).await;
        let host = Host::new(&claim.name, 0)?;
        let survey = host::Survey {
            outer_mtu: host.outer_mtu(&endpoints.distinct_ips(), 0).await,
            ..host::Survey::default()
        };
        let steps = host::plan(config, &host::Protection::default(), 0, &survey, &[]);
        let mtu = steps.iter().find_map(|step| match step {
            Step::Link { mtu, .. } => Some(*mtu),
            _ => None,
        });
        Ok(Self {
            claim,
            endpoints,
            mtu: mtu.unwrap_or(wg_engine::limits::DEFAULT_MTU as u32),
        })
    }

    /// Starts the packet process on `link`, and a handshake with each peer that has an address.
    pub async fn start(
        mut self,
        config: Config,
        link: &[BorrowedFd<'_>],
        flags: &[OsString],
    ) -> Result<UserTunnel, Error> {
        let Claim { name, record, .. } = &mut self.claim;
        record.peers = RecordedPeer::of_all(&config, &self.endpoints.outdated);
        record.claim(name)?;
        let own = [
            "-f".into(),
            format!("--fixed-mtu={}", self.mtu),
            format!("--tunnel={name}"),
        ];
        let flags = [flags, &own.map(Into::into)].concat();
        let interface = uapi::user_tunnel_file(name).unwrap_or(name);
        let process = PacketProcess::start(interface, link, &flags).await?;
        let tunnel = UserTunnel {
            claim: self.claim,
            process,
            started_at: Instant::now(),
        };
        match tunnel.configure(&config, &self.endpoints).await {
            Ok(()) => Ok(tunnel),
            Err(error) => {
                tunnel.stop().await;
                Err(error)
            }
        }
    }
}

impl UserTunnel {
    async fn configure(&self, config: &Config, endpoints: &Endpoints) -> Result<(), Error> {
        let Claim { name, record, .. } = &self.claim;
        let mut client = Client::connect(name).await?;
        let request = |port: u16| {
            let mut request = Request::default();
            request.line("listen_port", port);
            if let Some(key) = &config.private_key {
                request.key("private_key", &key.to_bytes());
            }
            let outputs = (&mut request, &mut Summary::default());
            peers::write_difference(outputs, config, endpoints, &Report::default(), record);
            request
        };
        let failed = || Error::doing(format!("configure {name}"));
        let port = config.listen_port.unwrap_or(0);
        match client.set(&request(port)).await {
            Err(error) if port != 0 && is_about_port(&error) => {
                log::warn!("using a random port instead of ListenPort {port}");
                client.set(&request(0)).await.map_err(failed())?;
            }
            set => set.map_err(failed())?,
        }
        let mut handshakes = Request::default();
        for key in endpoints.addresses.keys() {
            handshakes
                .peer(key)
                .line("update_only", true)
                .line("handshake", true);
        }
        client.set(&handshakes).await.map_err(failed())
    }

    pub fn pid(&self) -> Option<u32> {
        self.process.pid()
    }

    /// Returns `None` as soon as any peer has had a handshake.
    pub async fn silent_peers_after(
        &self,
        limit: Duration,
    ) -> Result<Option<Vec<SilentPeer>>, Error> {
        let Claim { name, record, .. } = &self.claim;
        let (start, mut pause) = (Instant::now(), HANDSHAKE_POLLS[0]);
        let wait = async {
            let mut client = Client::connect(name).await?;
            loop {
                let peers = client.statistics().await?.peers;
                if peers.iter().any(|peer| peer.last_handshake.is_some()) {
                    return Ok(None);
                } else if start.elapsed() >= limit {
                    return Ok(Some(
                        peers.into_iter().map(|it| silent(it, record)).collect(),
                    ));
                }
                sleep(pause).await;
                pause = HANDSHAKE_POLLS[1].min(2 * pause);
            }
        };
        tokio::select! {
            outcome = wait => outcome,
            never = watch::follow_names(name) => match never {},
        }
    }

    /// Follows endpoints' names, until the packet process has been signalled to stop or has ended.
    pub async fn follow(&mut self) -> Result<(), Error> {
        tokio::select! {
            event = self.process.next_event() => match event {
                Event::Signalled => Ok(()),
                Event::Ended(status) => {
                    Err(Error::DaemonEnded(status.map_err(Error::doing("wait for the daemon"))?))
                }
            },
            never = watch::follow_names(&self.claim.name) => match never {},
        }
    }

    pub async fn stop(self) {
        self.process.stop().await;
        sleep_until(self.started_at + SHORTEST_LIFE).await;
    }
}

/// The daemon calls a peer silent only after five seconds, and the caller may have had less time.
fn silent(mut peer: PeerReport, record: &Record) -> SilentPeer {
    if peer.problems.is_empty() {
        let problem = peer
            .endpoint
            .map_or(Problem::NoEndpoint, |_| Problem::NoResponse);
        peer.problems.push((problem, Duration::ZERO));
    }
    let written = record
        .peer(&peer.public_key)
        .and_then(|it| it.endpoint.clone());
    (peer, written)
}

fn is_about_port(error: &io::Error) -> bool {
    use io::ErrorKind::{AddrInUse, PermissionDenied};
    matches!(error.kind(), AddrInUse | PermissionDenied)
}
