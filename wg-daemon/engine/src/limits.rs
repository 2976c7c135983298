//! The protocol's constants (whitepaper, section 6.1) and the bounds on the tables. Only those
//! that a driver needs are public.

use std::time::Duration;

pub(crate) const REKEY_AFTER_TIME: Duration = Duration::from_secs(120);
/// The age at which session keys stop working.
pub const REJECT_AFTER_TIME: Duration = Duration::from_secs(180);
/// The time between two initiations to one peer.
pub const REKEY_TIMEOUT: Duration = Duration::from_secs(5);
pub(crate) const KEEPALIVE_TIMEOUT: Duration = Duration::from_secs(10);
pub(crate) const MAX_JITTER_MS: u16 = 333;
/// An initiator that only receives must rekey before the keys expire under it.
pub(crate) const REKEY_ON_RECEIVE_TIME: Duration = REJECT_AFTER_TIME
    .saturating_sub(KEEPALIVE_TIMEOUT)
    .saturating_sub(REKEY_TIMEOUT);
pub(crate) const WIPE_AFTER_TIME: Duration = REJECT_AFTER_TIME.saturating_mul(3);
/// As other implementations count the whitepaper's 90 seconds of attempts.
pub(crate) const MAX_INITIATIONS: u8 = 20;
pub(crate) const MIN_INITIATION_INTERVAL: Duration = Duration::from_millis(20);

pub(crate) const COOKIE_SECRET_LIFETIME: Duration = Duration::from_secs(120);
/// Short of the secret's lifetime, to allow for time in flight.
pub(crate) const COOKIE_LIFETIME: Duration = Duration::from_secs(115);

/// The depth of the queues of handshake messages that await a Diffie-Hellman.
pub(crate) const MAX_QUEUED_HANDSHAKES: usize = 8192;
/// The depth of the queue of those that await a cookie reply.
pub(crate) const MAX_QUEUED_COOKIELESS: usize = 1024;
/// The least depth at which cookies are demanded.
pub(crate) const UNDER_LOAD_DEPTH: usize = 128;
/// The wait at which they always are. It is well short of the time after which a peer tries again.
pub(crate) const UNDER_LOAD_WAIT: Duration = Duration::from_secs(2);
pub(crate) const UNDER_LOAD_LINGER: Duration = Duration::from_secs(1);
pub(crate) const MAX_RATE_LIMITED_SOURCES: usize = 8192;

pub(crate) const MAX_HELD_PER_PEER: usize = 128;
/// For the packets of all peers that wait for keys.
pub(crate) const MAX_HELD_BYTES: usize = 6 << 20;
/// Further room, only for peers that hold nothing yet, so that dead peers cannot cost
/// a live one its first packet.
pub(crate) const HELD_RESERVE_BYTES: usize = 2 << 20;

/// The most peers of one device.
pub const MAX_PEERS: usize = 1 << 20;
/// The most allowed IPs of all peers together.
pub const MAX_ALLOWED_IPS: usize = 1 << 24;
/// The most bytes in a peer's name.
pub const MAX_NAME_LEN: usize = 255;
pub(crate) const MAX_STRANGERS: usize = 32;
pub(crate) const MAX_QUEUED_EVENTS: usize = 1024;

/// The bytes that a datagram has beyond its padded packet.
pub const TRANSPORT_OVERHEAD: usize = wg_glue::TRANSPORT_OVERHEAD;
/// The MTU of a new device. It fits an outer MTU of 1,500 over either IP version.
pub const DEFAULT_MTU: usize = 1420;
