//! What the device has dropped, by reason.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use wg_glue::Reject;

macro_rules! drop_reasons {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum DropReason {
            $($(#[$doc])* $variant,)*
        }

        impl DropReason {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The stable name in reports.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

drop_reasons! {
    /// Not one of the four messages.
    Malformed = "malformed",
    BadMac1 = "bad_mac1",
    /// A handshake message under load, answered with a cookie instead.
    CookieRequired = "cookie_required",
    RateLimited = "rate_limited",
    HandshakeQueueFull = "handshake_queue_full",
    /// A handshake message or cookie reply that does not decrypt.
    BadHandshake = "bad_handshake",
    UnknownPeer = "unknown_peer",
    StaleTimestamp = "stale_timestamp",
    UnknownIndex = "unknown_index",
    ExpiredKey = "expired_key",
    BadTag = "bad_tag",
    Replay = "replay",
    /// Not an IP packet, from the tunnel or from the TUN device.
    BadPacket = "bad_packet",
    SourceNotAllowed = "source_not_allowed",
    /// Marked as congested on the way, but its sender does not use ECN.
    Congestion = "congestion",
    /// The device has no private key, or its link is down.
    NotRunning = "not_running",
    NoRoute = "no_route",
    NoEndpoint = "no_endpoint",
    /// One of our own datagrams, routed back into the tunnel.
    RoutingLoop = "routing_loop",
    /// Another tunnel's message, for a peer that has stopped answering.
    SuspectedLoop = "suspected_loop",
    /// Waited for keys that never came, or had no room to wait.
    NoKeys = "no_keys",
    SendFailed = "send_failed",
    TunWriteFailed = "tun_write_failed",
}

impl From<Reject> for DropReason {
    fn from(reject: Reject) -> Self {
        match reject {
            Reject::Malformed | Reject::NoRoom => Self::Malformed,
            Reject::BadMac1 => Self::BadMac1,
            Reject::BadMac2 => Self::CookieRequired,
            Reject::UnknownPeer(_) => Self::UnknownPeer,
            Reject::BadTag => Self::BadTag,
            Reject::BadInitiation
            | Reject::BadResponse
            | Reject::BadCookieReply
            | Reject::WeakKey => Self::BadHandshake,
        }
    }
}

#[derive(Default)]
pub struct Counters {
    drops: [AtomicU64; DropReason::ALL.len()],
    pub handshakes: AtomicU64,
}

impl Counters {
    /// Returns whether these are the first drops for this reason.
    pub fn add_drops(&self, reason: DropReason, packets: usize) -> bool {
        self.drops[reason as usize].fetch_add(packets as u64, Relaxed) == 0
    }

    pub fn drops(&self, reason: DropReason) -> u64 {
        self.drops[reason as usize].load(Relaxed)
    }
}
