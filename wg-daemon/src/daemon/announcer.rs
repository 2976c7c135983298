//! Passes the engine's events on to the log and to the control socket's clients.

use tokio::sync::watch;
use wg_engine::Event;

use crate::platform::clock;
use crate::uapi::History;

#[derive(Default)]
pub struct Announcer {
    pub history: History,
    endpoint_changes: watch::Sender<()>,
}

impl Announcer {
    /// Is notified whenever a peer's endpoint is set or changes.
    pub fn endpoint_changes(&self) -> watch::Receiver<()> {
        self.endpoint_changes.subscribe()
    }

    pub fn announce(&self, event: &Event) {
        self.history.record(event, clock::now().unix);
        match event {
            Event::EndpointsChanged => self.endpoint_changes.send_replace(()),
            Event::RoutingLoop(_, endpoint) => log::error!(
                "{event}; if a reload cleared the mark of a full tunnel, put FwMark in the \
                 configuration file, otherwise add a route to {} outside the tunnel",
                endpoint.ip()
            ),
            Event::StaleTimestamp(..) | Event::KeyInUseTwice(..) | Event::Lost(..) => {
                log::warn!("{event}")
            }
            Event::Connected(..)
            | Event::Roamed(..)
            | Event::WentQuiet(..)
            | Event::Removed(..) => {
                log::info!("{event}")
            }
            _ => log::debug!("{event}"),
        }
    }
}
