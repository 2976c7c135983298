//! What has happened to the peers lately, for `events=1`.
//!
//! The history has a bound and keeps nothing for any one reader, so a slow reader costs only
//! its own events, and is told how many.

use std::collections::VecDeque;
use std::fmt::{self, Display};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use wg_engine::uapi::{Hex, parse_key};
use wg_engine::{Event, PublicKey};

const MAX_EVENTS: usize = 1024;
/// How long a request waits for an event.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq)]
pub struct PeerEvent {
    /// `connected`, `roamed`, `quiet` or `removed`, or what a later release has added.
    pub kind: String,
    /// Unix time in seconds.
    pub time: u64,
    pub public_key: PublicKey,
    pub endpoint: Option<SocketAddr>,
    pub previous_endpoint: Option<SocketAddr>,
    pub name: Arc<str>,
}

#[derive(Default)]
pub struct History(watch::Sender<Latest>);

#[derive(Default)]
struct Latest {
    events: VecDeque<PeerEvent>,
    position: Position,
}

/// How far the history, or a reader of it, has come.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Position {
    recorded: u64,
    /// How many the engine could not pass on.
    lost: u64,
}

impl History {
    /// Keeps `event` if it is of a kind that operators follow. `time` is Unix time.
    pub fn record(&self, event: &Event, time: Duration) {
        let (kind, peer, endpoint, previous_endpoint) = match event {
            Event::Connected(peer, from) => ("connected", peer, Some(*from), None),
            Event::Roamed(peer, from, to) => ("roamed", peer, Some(*to), Some(*from)),
            Event::WentQuiet(peer) => ("quiet", peer, None, None),
            Event::Removed(peer) => ("removed", peer, None, None),
            Event::Lost(count) => return self.0.send_modify(|it| it.position.lost += count),
            _ => return,
        };
        self.push(PeerEvent {
            kind: kind.into(),
            time: time.as_secs(),
            public_key: peer.public_key,
            endpoint,
            previous_endpoint,
            name: peer.name.clone(),
        });
    }

    fn push(&self, event: PeerEvent) {
        self.0.send_modify(|latest| {
            if latest.events.len() == MAX_EVENTS {
                latest.events.pop_front();
            }
            latest.events.push_back(event);
            latest.position.recorded += 1;
        });
    }

    /// The events since `seen`, and how many more there were. A reader that has asked before
    /// waits a little for one.
    pub(super) async fn read(&self, seen: &mut Option<Position>) -> (Vec<PeerEvent>, u64) {
        if let Some(seen) = *seen {
            let mut changes = self.0.subscribe();
            let news = changes.wait_for(|latest| latest.position != seen);
            let _ = tokio::time::timeout(PATIENCE, news).await;
        }
        let latest = self.0.borrow();
        let (old, new) = (
            seen.replace(latest.position).unwrap_or_default(),
            latest.position,
        );
        let unseen = new.recorded - old.recorded;
        let kept = unseen.min(latest.events.len() as u64);
        let events = latest.events.range(latest.events.len() - kept as usize..);
        (
            events.cloned().collect(),
            unseen - kept + new.lost - old.lost,
        )
    }
}

impl PeerEvent {
    pub(super) fn parse(value: &str) -> Option<Self> {
        let mut fields = value.splitn(6, ',');
        Some(Self {
            kind: fields.next()?.into(),
            time: fields.next()?.parse().ok()?,
            public_key: PublicKey::from_bytes(*parse_key(fields.next()?).ok()?),
            endpoint: fields.next()?.parse().ok(),
            previous_endpoint: fields.next()?.parse().ok(),
            name: fields.next()?.into(),
        })
    }
}

/// The value of an `event` line. The name comes last, since it may hold commas.
impl Display for PeerEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = Hex(self.public_key.as_bytes());
        write!(f, "{},{},{key},", self.kind, self.time)?;
        for endpoint in [self.endpoint, self.previous_endpoint] {
            endpoint.map_or(Ok(()), |endpoint| endpoint.fmt(f))?;
            f.write_str(",")?;
        }
        f.write_str(&self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn event(time: u64) -> PeerEvent {
        PeerEvent {
            kind: "roamed".into(),
            time,
            public_key: PublicKey::from_bytes([1; 32]),
            endpoint: "[fe80::1%2]:3".parse().ok(),
            previous_endpoint: None,
            name: "a, b=c".into(),
        }
    }

    #[test]
    fn an_event_is_read_back() {
        assert_eq!(PeerEvent::parse(&event(7).to_string()), Some(event(7)));
    }

    #[test]
    fn a_reader_gets_each_event_once_or_hears_that_it_is_lost() {
        let (history, runtime) = (History::default(), crate::platform::runtime().unwrap());
        let mut seen = None;
        let mut read = || runtime.block_on(history.read(&mut seen));
        history.push(event(0));
        assert_eq!(read(), (vec![event(0)], 0));

        let last = MAX_EVENTS as u64 + 5;
        (1..=last).for_each(|time| history.push(event(time)));
        assert_eq!(read(), ((6..=last).map(event).collect(), 5));

        history.push(event(1));
        history.record(&Event::Lost(3), Duration::ZERO);
        history.push(event(2));
        assert_eq!(read(), (vec![event(1), event(2)], 3));
    }
}
