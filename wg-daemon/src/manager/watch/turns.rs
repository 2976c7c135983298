//! What the tasks share: when to take a turn, and what each turn starts from.

use std::time::{Duration, Instant};

use tokio::time::sleep;

use crate::manager::error::Error;
use crate::manager::host::Host;
use crate::manager::record::{Record, Stage};
use crate::manager::state_files;
use crate::platform::netlink::{Changes, Link};

/// A turn may read every peer or route, so with many it gets only this share of the time.
const REST: u32 = 20;
const MAX_REST: Duration = Duration::from_secs(10);
/// Changes come in bursts. This lets one end, and lets the packet process see it first.
pub const SETTLING: Duration = Duration::from_millis(100);
pub const RETRY_PAUSE: Duration = Duration::from_secs(1);

pub fn rest_after(turn: Instant) -> tokio::time::Sleep {
    sleep((turn.elapsed() * REST).min(MAX_REST))
}

/// Announcements of links, routes and rules.
pub struct HostChanges {
    links: Changes,
    routes: Changes,
}

impl HostChanges {
    pub fn open() -> Result<Self, Error> {
        let failed = || Error::doing("watch the host's routes");
        Ok(Self {
            links: Changes::of_links().map_err(failed())?,
            routes: Changes::of_routes().map_err(failed())?,
        })
    }

    /// Waits for a burst of changes, and returns whether a link was among them.
    pub async fn next(&self) -> bool {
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
pub struct Managed {
    pub record: Record,
    pub host: Host,
    pub link: Link,
}

impl Managed {
    pub async fn load(name: &str) -> Result<Option<Self>, Error> {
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
pub async fn wait_for_commands(name: &str) {
    while state_files::is_locked(name) {
        sleep(SETTLING).await;
    }
}
