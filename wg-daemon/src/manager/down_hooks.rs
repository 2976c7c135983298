//! Runs `PreDown` and `PostDown`, however the tunnel ended.
//!
//! Every command runs, whatever those before it did, and leaves the record once it has. So one
//! that takes over after a crash runs only the rest. PreDown can always ask `wg` for what it has
//! to undo, as in `$(wg show %i fwmark)`: if the daemon is gone or stuck, we answer in its place.

use std::io;

use super::error::{Error, warn_of};
use super::record::Record;
use super::{hooks, packet_process};
use crate::config::{Config, Endpoint};
use crate::uapi::{self, Client, ControlSocket, PeerReport, Report};

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    PreDown,
    PostDown,
}

impl Phase {
    fn pending(self, record: &mut Record) -> &mut Vec<String> {
        match self {
            Self::PreDown => &mut record.pre_down,
            Self::PostDown => &mut record.post_down,
        }
    }
}

pub struct DownHooks<'a> {
    pub name: &'a str,
    /// The file as it is now, or an empty one.
    pub file: Config,
    /// Whether a command that fails is an error. After a start or a stop that was cut short, it
    /// may only have found nothing to undo.
    pub are_strict: bool,
}

impl DownHooks<'_> {
    /// Returns the first failure, and logs the others.
    pub async fn run(&self, phase: Phase, record: &mut Record) -> Result<(), Error> {
        let (mut outcome, mut kept) = (Ok(()), 0);
        for (number, hook) in (1..).zip(phase.pending(record).clone()) {
            let ran = match phase {
                Phase::PreDown => self.run_pre_down(number, &hook, record).await,
                Phase::PostDown => hooks::run("PostDown", number, &hook, self.name).await,
            };
            // A command that could not be started gets another try, unless there is no bash.
            let is_kept = matches!(&ran, Err(Error::Platform(e)) if e.cause.kind() != io::ErrorKind::NotFound);
            if is_kept {
                kept += 1;
            } else {
                phase.pending(record).remove(kept);
                // A full or read-only disk must not stop us. At worst the command runs again.
                warn_of(record.store(self.name));
            }
            match ran {
                ran if outcome.is_ok() && (self.are_strict || is_kept) => outcome = ran,
                ran => warn_of(ran),
            }
        }
        outcome
    }

    async fn run_pre_down(&self, number: u32, hook: &str, record: &Record) -> Result<(), Error> {
        let run = || hooks::run("PreDown", number, hook, self.name);
        if daemon_answers(self.name).await {
            let ran = run().await;
            // If the daemon died under the command, that is probably why it failed.
            if ran.is_ok() || daemon_answers(self.name).await {
                return ran;
            }
        }
        let report = last_known_state(record, &self.file);
        let stand_in = async {
            match ControlSocket::bind(self.name) {
                Ok(socket) => {
                    while let Ok(stream) = socket.accept().await {
                        uapi::serve(stream, &report).await;
                    }
                }
                Err(error) => log::warn!("{error}"),
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            never = stand_in => never,
            ran = run() => ran,
        }
    }
}

/// A daemon that is stuck would make the hook wait for ever, so it is killed.
async fn daemon_answers(name: &str) -> bool {
    let Ok(Some(mut client)) = Client::find(name).await else {
        return false;
    };
    match client.configuration().await {
        Err(uapi::Error::Platform(error)) if error.cause.kind() == io::ErrorKind::TimedOut => {
            !packet_process::kill(name, &mut client).await
        }
        answer => answer.is_ok() || uapi::is_claimed(name),
    }
}

fn last_known_state(record: &Record, file: &Config) -> Report {
    let peers = file.peers.iter().map(|peer| {
        let mut report = PeerReport::new(peer.key);
        if let Some(Endpoint::Address(address)) = peer.endpoint {
            report.endpoint = Some(address);
        }
        report.keepalive_seconds = peer.keepalive_seconds;
        report.allowed_ips.clone_from(&peer.allowed_ips);
        report
    });
    let set_by_hook = record.hook_changes.iter().rev().find_map(|c| c.fwmark);
    Report {
        private_key: file.private_key.clone(),
        listen_port: record.listen_port,
        fwmark: set_by_hook.unwrap_or(record.fwmark),
        peers: peers.collect(),
        ..Report::default()
    }
}
