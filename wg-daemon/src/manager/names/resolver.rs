//! Looks names up side by side, so that a slow one holds up no other. Each name has at most one
//! look-up under way.

use std::collections::HashSet;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::bypass::Bypass;
use crate::platform::dns;

/// Each takes a thread, since getaddrinfo blocks.
const MAX_LOOKUPS: usize = 64;
/// The system's resolver goes first, since it alone knows /etc/hosts.
const HEAD_START: Duration = Duration::from_millis(500);
/// The pause between two queries of our own while the system's resolver is still waiting.
const BYPASS_INTERVAL: Duration = Duration::from_secs(2);

/// A host and a port.
pub type Name = (String, u16);
pub type Answer = (Name, io::Result<Vec<SocketAddr>>);

pub struct Resolver {
    pending: HashSet<Name>,
    lookups: JoinSet<Answer>,
    turns: Arc<Semaphore>,
}

impl Resolver {
    pub fn new() -> Self {
        Self {
            pending: HashSet::new(),
            lookups: JoinSet::new(),
            turns: Semaphore::new(MAX_LOOKUPS).into(),
        }
    }

    /// Starts a look-up after `delay`.
    pub fn ask(&mut self, name: Name, bypass: Option<Bypass>, delay: Duration) {
        if !self.pending.insert(name.clone()) {
            return;
        }
        let turns = self.turns.clone();
        self.lookups.spawn(async move {
            sleep(delay).await;
            let _turn = turns.acquire().await;
            let addresses = match bypass {
                Some(bypass) => look_up_either_way(&name, &bypass).await,
                None => dns::look_up(&name.0, name.1).await,
            };
            (name, addresses)
        });
    }

    /// `None` once every name has its answer. Cancelling it loses none.
    pub async fn next_answer(&mut self) -> Option<Answer> {
        let answer = self.lookups.join_next().await?.ok()?;
        self.pending.remove(&answer.0);
        Some(answer)
    }

    /// An answer that has come already.
    pub fn ready_answer(&mut self) -> Option<Answer> {
        self.next_answer().now_or_never()?
    }
}

/// Fails only when both ways have failed, and then with the system's reason.
async fn look_up_either_way((host, port): &Name, bypass: &Bypass) -> io::Result<Vec<SocketAddr>> {
    let mut system = pin!(dns::look_up(host, *port));
    let mut patience = HEAD_START;
    let failure = loop {
        let mut around = pin!(bypass.look_up(host));
        let (answer, found) = match timeout(patience, &mut system).await {
            Ok(Ok(addresses)) => return Ok(addresses),
            Ok(Err(error)) => (Some(error), around.await),
            Err(_) => tokio::select! {
                found = &mut around => (None, found),
                answer = &mut system => match answer {
                    Ok(addresses) => return Ok(addresses),
                    Err(error) => (Some(error), around.await),
                },
            },
        };
        match (found, answer) {
            (Some(ips), _) => return Ok(ips.into_iter().map(|ip| (ip, *port).into()).collect()),
            (None, Some(error)) => break error,
            (None, None) => patience = BYPASS_INTERVAL,
        }
    };
    Err(failure)
}
