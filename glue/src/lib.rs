//! The typed interface to the WireGuard core that owlc generates.
//!
//! Every message is built and parsed by the generated crate. This one gives each
//! state of a handshake a type that is consumed on use, and adds the little that
//! Owl cannot express: the order of timestamps, the limit on counters and the
//! replay window. `tests/proofs` proves those three from their source.
//!
//! ```text
//! initiator   Identity::initiate -> InitiationSent -> receive_response -> Session
//! responder   Identity::receive_initiation -> InitiationReceived
//!                 -> respond -> Unconfirmed -> confirm -> Session
//! ```
//!
//! Nothing here reads a clock, draws its own randomness or does I/O.

#![forbid(unsafe_code)]

mod cookie;
mod handshake;
mod header;
mod identity;
mod keys;
mod reject;
mod replay;
mod timestamp;
mod transport;

pub use cookie::{Cookie, CookieSecret, SentMac};
pub use handshake::{InitiationReceived, InitiationSent, Unconfirmed};
pub use header::Header;
pub use identity::{Identity, Remote};
pub use keys::{PresharedKey, PrivateKey, PublicKey};
pub use owl_generated::runtime::{Entropy, cipher_name, force_portable};
pub use reject::Reject;
pub use replay::ReplayWindow;
pub use timestamp::{LatestTimestamp, StaleTimestamp, Timestamp};
pub use transport::{Opened, Session, Ticket, Tickets};

/// Bytes in a handshake initiation.
pub const INITIATION_LEN: usize = 148;
/// Bytes in a handshake response.
pub const RESPONSE_LEN: usize = 92;
/// Bytes in a cookie reply.
pub const COOKIE_REPLY_LEN: usize = 64;
/// Bytes of header and tag in a transport message.
pub const TRANSPORT_OVERHEAD: usize = 32;
/// Messages after which a sender should start a new handshake.
pub const REKEY_AFTER_MESSAGES: u64 = 1 << 60;
/// The first counter that a session neither sends nor accepts.
pub const REJECT_AFTER_MESSAGES: u64 = u64::MAX - (1 << 13);
