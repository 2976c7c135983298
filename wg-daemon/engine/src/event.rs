//! What the device has to tell, and the queue in which it waits for the driver.
//!
//! Peers can cause events, so the queue has a bound, past which events are only counted.
//! Nothing in the protocol depends on an event being read.

use std::collections::VecDeque;
use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use base64ct::{Base64, Encoding};
use parking_lot::Mutex;
use wg_glue::PublicKey;

use crate::Output;
use crate::limits::MAX_QUEUED_EVENTS;

/// Something that has happened. It displays as a sentence for a log.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// We have sent the peer a handshake initiation.
    InitiationSent(PeerLabel),
    /// We have answered the peer's initiation, which came from this address.
    InitiationAnswered(PeerLabel, SocketAddr),
    /// A peer that was not connected has completed a handshake, from this address.
    Connected(PeerLabel, SocketAddr),
    /// A connected peer has completed another handshake.
    Rekeyed(PeerLabel),
    /// A connected peer has moved from the first address to the second.
    Roamed(PeerLabel, SocketAddr, SocketAddr),
    /// A connected peer has left an initiation unanswered, or its keys were erased unused.
    WentQuiet(PeerLabel),
    /// The peer has begun to send initiations that are older than its last.
    StaleTimestamp(PeerLabel),
    /// The host routes our datagrams for this address back into the tunnel. A device
    /// reports this once.
    RoutingLoop(PeerLabel, SocketAddr),
    /// The peer's endpoint has begun to swing between two devices at these addresses. No
    /// [`Roamed`](Self::Roamed) is reported while that lasts.
    KeyInUseTwice(PeerLabel, SocketAddr, SocketAddr),
    /// The peer has been removed. Replacing all peers at once is not reported.
    Removed(PeerLabel),
    /// The endpoints of one or more peers have been set or have changed. This event is
    /// never lost.
    EndpointsChanged,
    /// This many events found the queue full.
    Lost(u64),
}

/// Names the peer that an event is about.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PeerLabel {
    /// The peer's key.
    pub public_key: PublicKey,
    /// The name that it was configured with, or an empty one.
    pub name: Arc<str>,
}

impl fmt::Display for PeerLabel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = Base64::encode_string(self.public_key.as_bytes());
        write!(f, "peer {key}")?;
        if !self.name.is_empty() {
            write!(f, " ({:?})", self.name)?;
        }
        Ok(())
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::InitiationSent(peer) => write!(f, "{peer}: sending an initiation"),
            Self::InitiationAnswered(peer, from) => {
                write!(f, "{peer}: answering an initiation from {from}")
            }
            Self::Connected(peer, from) => write!(f, "{peer} connected from {from}"),
            Self::Rekeyed(peer) => write!(f, "{peer}: handshake complete"),
            Self::Roamed(peer, from, to) => write!(f, "{peer} roamed from {from} to {to}"),
            Self::WentQuiet(peer) => write!(f, "{peer} went quiet"),
            Self::StaleTimestamp(peer) => write!(
                f,
                "refusing an initiation from {peer} that is older than its last: either it is a \
                 replay, or that peer's clock has gone back and needs setting"
            ),
            Self::RoutingLoop(peer, _) => {
                write!(
                    f,
                    "datagrams for {peer} are routed back into this interface"
                )
            }
            Self::KeyInUseTwice(peer, one, other) => write!(
                f,
                "{peer} is in use on two devices, at {one} and {other}; give each a key of its own"
            ),
            Self::Removed(peer) => write!(f, "{peer} removed"),
            Self::EndpointsChanged => f.write_str("an endpoint has changed"),
            Self::Lost(count) => write!(f, "{count} events were lost"),
        }
    }
}

#[derive(Default)]
pub(crate) struct Events(Mutex<Queue>);

#[derive(Default)]
struct Queue {
    events: VecDeque<Event>,
    /// A flag and not an entry, because one change of configuration may set a million.
    endpoints_changed: bool,
    lost: u64,
    /// The driver will empty the queue without being woken again.
    poll_is_due: bool,
}

impl Events {
    pub fn push(&self, event: Event, out: &mut dyn Output) {
        let mut queue = self.0.lock();
        match event {
            Event::EndpointsChanged => queue.endpoints_changed = true,
            _ if queue.events.len() >= MAX_QUEUED_EVENTS => queue.lost += 1,
            _ => queue.events.push_back(event),
        }
        if !std::mem::replace(&mut queue.poll_is_due, true) {
            drop(queue);
            out.wake();
        }
    }

    pub fn expect_poll(&self) {
        self.0.lock().poll_is_due = true;
    }

    pub fn pop(&self) -> Option<Event> {
        let mut queue = self.0.lock();
        let event = if std::mem::take(&mut queue.endpoints_changed) {
            Some(Event::EndpointsChanged)
        } else if queue.events.is_empty() && queue.lost > 0 {
            Some(Event::Lost(std::mem::take(&mut queue.lost)))
        } else {
            queue.events.pop_front()
        };
        queue.poll_is_due = event.is_some();
        event
    }
}
