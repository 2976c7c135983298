//! What the manager does while the tunnel runs.
//!
//! Each task looks without the interface's lock, and takes it only to change something, after
//! which it reads the record again. So none of them works against a `reload` or a `down`. A
//! failure is never fatal: the task tries again at its next turn.

mod names;
mod network;
mod routing;

use std::convert::Infallible;
use std::time::{Duration, Instant};

use tokio::time::sleep;

use super::error::Error;
use super::host::Host;
use super::record::{Record, Stage};
use super::state_files;
use crate::platform::netlink::{Changes, Link};
use crate::platform::systemd::Systemd;
use crate::uapi::{self, Client};

/// A turn may read every peer or route, so with many it gets only this share of the time.
const REST: u32 = 20;
const MAX_REST: Duration = Duration::from_secs(10);
/// Changes come in bursts. This lets one end, and lets the packet process see it first.
const SETTLING: Duration = Duration::from_millis(100);
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// `notes_endpoints` says whether to store peers' endpoints for a restart.
pub async fn run(name: &str, notes_endpoints: bool) -> Infallible {
    tokio::select! {
        never = names::follow(name, notes_endpoints) => never,
        never = forever(|| routing::keep_routes(name)) => never,
        never = forever(|| routing::keep_kill_switch(name)) => never,
        never = forever(|| network::follow(name)) => never,
    }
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

fn rest_after(turn: Instant) -> tokio::time::Sleep {
    sleep((turn.elapsed() * REST).min(MAX_REST))
}

/// Announcements of links, routes and rules.
struct HostChanges {
    links: Changes,
    routes: Changes,
}

impl HostChanges {
    fn open() -> Result<Self, Error> {
        let failed = || Error::doing("watch the host's routes");
        Ok(Self {
            links: Changes::of_links().map_err(failed())?,
            routes: Changes::of_routes().map_err(failed())?,
        })
    }

    /// Waits for a burst of changes, and returns whether a link was among them.
    async fn next(&self) -> bool {
        let was_link = tokio::select! {
            () = self.links.next() => true,
            () = self.routes.next() => false,
        };
        sleep(SETTLING).await;
        self.routes.discard();
        self.links.discard() || was_link
    }
}

/// An interface that is ours to look after, and whose link is here.
struct Managed {
    record: Record,
    host: Host,
    link: Link,
}

impl Managed {
    async fn load(name: &str) -> Result<Option<Self>, Error> {
        let record = Record::load_own(name)?.filter(|record| record.stage == Stage::Up);
        let Some(record) = record else {
            return Ok(None);
        };
        let host = Host::new(name, record.link)?;
        let link = host.link().await?;
        Ok(link.map(|link| Self { record, host, link }))
    }
}

/// Waits until no command is at work, since its changes would look like damage.
async fn wait_for_commands(name: &str) {
    while state_files::is_locked(name) {
        sleep(SETTLING).await;
    }
}
