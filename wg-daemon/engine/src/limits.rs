//! The protocol's constants (whitepaper, section 6.1) and the bound on every table.

use std::time::Duration;

pub const REKEY_AFTER_TIME: Duration = Duration::from_secs(120);
pub const REJECT_AFTER_TIME: Duration = Duration::from_secs(180);
pub const REKEY_TIMEOUT: Duration = Duration::from_secs(5);
pub const KEEPALIVE_TIMEOUT: Duration = Duration::from_secs(10);
pub const MAX_JITTER_MS: u16 = 333;
/// An initiator that only receives must rekey before the keys expire under it.
pub const REKEY_ON_RECEIVE_TIME: Duration = REJECT_AFTER_TIME
    .saturating_sub(KEEPALIVE_TIMEOUT)
    .saturating_sub(REKEY_TIMEOUT);
pub const WIPE_AFTER_TIME: Duration = REJECT_AFTER_TIME.saturating_mul(3);
/// As other implementations count the whitepaper's 90 seconds of attempts.
pub const MAX_INITIATIONS: u8 = 20;
pub const MIN_INITIATION_INTERVAL: Duration = Duration::from_millis(20);

pub const COOKIE_SECRET_LIFETIME: Duration = Duration::from_secs(120);
/// Short of the secret's lifetime, to allow for time in flight.
pub const COOKIE_LIFETIME: Duration = Duration::from_secs(115);

/// The depth of each of the two handshake queues.
pub const MAX_QUEUED_HANDSHAKES: usize = 1024;
/// The depth at which cookies are demanded.
pub const UNDER_LOAD_DEPTH: usize = MAX_QUEUED_HANDSHAKES / 8;
pub const UNDER_LOAD_LINGER: Duration = Duration::from_secs(1);
pub const MAX_RATE_LIMITED_SOURCES: usize = 8192;

pub const MAX_HELD_PER_PEER: usize = 128;
/// For the packets of all peers that wait for keys.
pub const MAX_HELD_BYTES: usize = 6 << 20;
/// Beyond that, for peers that hold nothing yet, so that dead peers cannot cost
/// a live one its first packet.
pub const HELD_RESERVE_BYTES: usize = 2 << 20;

pub const MAX_PEERS: usize = 1 << 20;
pub const MAX_ALLOWED_IPS: usize = 1 << 24;
pub const MAX_STRANGERS: usize = 32;

pub const DEFAULT_MTU: usize = 1420;
