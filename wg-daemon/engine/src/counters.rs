//! What the device has dropped, by reason. A dropped packet is counted once, and the counts
//! only rise.

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use wg_glue::Reject;

macro_rules! drop_reasons {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        /// Why a packet or a datagram was dropped.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum DropReason {
            $($(#[$doc])* $variant,)*
        }

        impl DropReason {
            /// Every reason.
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
    /// Not one of the four messages, or too long for the buffer that it was given.
    Malformed = "malformed",
    /// A handshake message whose sender does not know our public key.
    BadMac1 = "bad_mac1",
    /// A handshake message under load, answered with a cookie instead.
    CookieRequired = "cookie_required",
    /// One handshake message too many from a source or a peer.
    RateLimited = "rate_limited",
    /// A handshake message that had no room to wait.
    HandshakeQueueFull = "handshake_queue_full",
    /// A handshake message or cookie reply that does not decrypt.
    BadHandshake = "bad_handshake",
    /// An initiation with a key that is not a peer's.
    UnknownPeer = "unknown_peer",
    /// An initiation that is no newer than the peer's last.
    StaleTimestamp = "stale_timestamp",
    /// Addressed to keys or to a handshake that we do not have.
    UnknownIndex = "unknown_index",
    /// A transport message under keys that are too old.
    ExpiredKey = "expired_key",
    /// A transport message that does not decrypt.
    BadTag = "bad_tag",
    /// A transport message that came before, or is too old to tell.
    Replay = "replay",
    /// Not an IP packet, from the tunnel or from the TUN device.
    BadPacket = "bad_packet",
    /// A packet whose source is not among its peer's allowed IPs.
    SourceNotAllowed = "source_not_allowed",
    /// Marked as congested on the way, but its sender does not use ECN.
    Congestion = "congestion",
    /// The device has no private key, or its link is down.
    NotRunning = "not_running",
    /// A packet whose destination is in no peer's allowed IPs.
    NoRoute = "no_route",
    /// A packet for a peer whose address is not known.
    NoEndpoint = "no_endpoint",
    /// One of our own datagrams, routed back into the tunnel.
    RoutingLoop = "routing_loop",
    /// Another tunnel's message, for a peer that has stopped answering.
    SuspectedLoop = "suspected_loop",
    /// Waited for keys that never came, or had no room to wait.
    NoKeys = "no_keys",
    /// The driver could not send the datagram.
    SendFailed = "send_failed",
    /// The driver could not give the packet to the host.
    TunWriteFailed = "tun_write_failed",
    /// For a peer whose earlier datagrams have not left the host yet.
    PeerBacklog = "peer_backlog",
    /// From one of the busiest sources, while the driver had more than it could decrypt.
    Overload = "overload",
    /// Found the driver's socket full.
    SocketFull = "socket_full",
    /// Found the queue from the host to the driver full.
    TunQueueFull = "tun_queue_full",
}

impl fmt::Display for DropReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "dropped as {}", self.name())
    }
}

impl std::error::Error for DropReason {}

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
pub(crate) struct Counters {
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
