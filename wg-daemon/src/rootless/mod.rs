//! `run` and `proxy`: a tunnel for a user who has no privilege.
//!
//! Both start the ordinary packet process, which holds the keys and the UDP sockets inside its
//! sandbox. They differ in what stands at its other end. For [`run`] that is a TUN device in a
//! command's own network namespace. For [`proxy`] it is a pair of sockets that carry the same
//! frames, to a TCP/IP [`stack`] in this process.
//!
//! Neither changes the host, and neither writes outside the user's run-time directory.

mod error;
pub mod proxy;
pub mod run;
pub mod stack;

use std::ffi::OsString;
use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::time::Duration;

use crate::config::{self, Config};
use crate::diagnosis::{self, advice};
use crate::manager::{PreparedTunnel, SilentPeer, UserTunnel};
use crate::platform::process;

pub use error::Error;

/// What both commands are told about their tunnel.
pub struct Tunnel {
    pub conf: PathBuf,
    /// Has the private key, if the file has not.
    pub key_file: Option<PathBuf>,
    /// For the packet process's command line.
    pub flags: Vec<OsString>,
    /// How long a first handshake may take, if one must come before anything else.
    pub wait: Option<Duration>,
}

impl Tunnel {
    /// Reads the file, and warns of all in it that cannot be honoured.
    fn load(&self) -> Result<Config, Error> {
        let hidden = process::forbid_tracing();
        hidden.map_err(Error::doing("hide the keys from other processes"))?;
        let path = config::locate(&self.conf);
        let key = self.key_file.as_deref().map(config::load_private_key);
        let config = Config::load_with_key(&path, key.transpose()?)?;
        if config.private_key.is_none() {
            return Err(Error::Lacks(path, "PrivateKey"));
        }
        if config.addresses.is_empty() {
            return Err(Error::Lacks(path, "Address"));
        }
        if config.hooks != config::Hooks::default() {
            log::warn!("the file's hooks are not run; only `wg-daemon up` runs them");
        }
        if config.fwmark.is_some_and(|mark| mark != 0) {
            log::warn!("FwMark is not set, since that needs privilege");
        }
        if config.save {
            log::warn!("SaveConfig does nothing here: the file is never written");
        }
        Ok(config)
    }

    /// The file's own name, if an interface could have it. A pipe has none.
    fn name(&self) -> String {
        let path = config::locate(&self.conf);
        config::interface_of(&path).unwrap_or("wg").into()
    }

    /// `link` is what the packet process reads and writes frames on. It takes `config`, so that
    /// no key stays in this process.
    async fn start(
        &self,
        prepared: PreparedTunnel,
        config: Config,
        link: &[BorrowedFd<'_>],
    ) -> Result<UserTunnel, Error> {
        let tunnel = prepared.start(config, link, &self.flags).await?;
        if let Some(limit) = self.wait
            && let Some(peers) = tunnel.silent_peers_after(limit).await?
        {
            tunnel.stop().await;
            return Err(Error::NoHandshake(
                limit,
                peers.iter().flat_map(diagnose).collect(),
            ));
        }
        Ok(tunnel)
    }
}

/// What `status` would say of the peer.
fn diagnose((peer, written): &SilentPeer) -> Vec<String> {
    let label = diagnosis::label(&config::show_key(peer.public_key.as_bytes()), &peer.name);
    let problems = advice::of_peer(peer, written.as_deref()).into_iter();
    problems
        .map(|it| format!("{label}: {}: {}", it.code, it.message))
        .collect()
}
