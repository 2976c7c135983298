//! What the manager does while the tunnel runs.
//!
//! Each task looks without the interface's lock, and takes it only to change something, after
//! which it reads the record again. So none of them works against a `reload` or a `down`. A
//! failure is never fatal: the task tries again at its next turn.

mod names;
mod network;
mod routing;
mod turns;

use std::convert::Infallible;

use tokio::time::sleep;

use super::error::Error;
use crate::platform::systemd::Systemd;
use crate::uapi::{self, Client};
use turns::RETRY_PAUSE;

/// `notes_endpoints` says whether to store peers' endpoints for a restart.
pub async fn run(name: &str, notes_endpoints: bool) -> Infallible {
    tokio::select! {
        never = names::follow(name, notes_endpoints) => never,
        never = forever(|| routing::keep_routes(name)) => never,
        never = forever(|| routing::keep_kill_switch(name)) => never,
        never = forever(|| network::follow(name)) => never,
    }
}

/// All that a tunnel needs which has nothing on the host.
pub async fn follow_names(name: &str) -> Infallible {
    names::follow(name, false).await
}

/// Feeds the watchdog, if there is one, for as long as the data path runs.
pub async fn feed_watchdog(name: String, systemd: Systemd) {
    let Some(limit) = systemd.watchdog_limit() else {
        return;
    };
    loop {
        let feed = async {
            Client::connect(&name).await?.check_health().await?;
            systemd
                .feed_watchdog()
                .map_err(Error::doing("notify systemd"))
        };
        match feed.await {
            // The main task deals with a daemon that has ended.
            Ok(()) | Err(Error::Control(uapi::Error::NotUp(_))) => {}
            Err(error) => log::warn!("not feeding the watchdog: {error}"),
        }
        sleep(limit / 4).await;
    }
}

async fn forever<F>(task: impl Fn() -> F) -> Infallible
where
    F: Future<Output = Result<Infallible, Error>>,
{
    loop {
        let Err(error) = task().await;
        log::debug!("{error}");
        sleep(RETRY_PAUSE).await;
    }
}
