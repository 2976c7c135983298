//! Why a datagram or a key was refused.

use owl_generated::Refusal;
use owl_generated::runtime::Fault;

use crate::PublicKey;

/// Why a datagram or a key was refused.
#[derive(Clone, Copy, PartialEq, Eq, Debug, thiserror::Error)]
pub enum Reject {
    /// The type or the length is not that of the expected message.
    #[error("not a well-formed message")]
    Malformed,
    /// The sender does not know our public key.
    #[error("wrong mac1")]
    BadMac1,
    /// The sender holds no current cookie for its address.
    #[error("wrong mac2")]
    BadMac2,
    /// An initiation's static key or timestamp does not decrypt.
    #[error("the initiation does not decrypt")]
    BadInitiation,
    /// An initiation claims this key, which is not a peer's. The claim is not authenticated.
    #[error("the initiation names an unknown peer")]
    UnknownPeer(PublicKey),
    /// A public key of small order, whose Diffie-Hellman result would be zero, or a peer's
    /// key that is an encoding of our own.
    #[error("a public key of small order, or our own")]
    WeakKey,
    /// mac1 holds but the empty payload does not decrypt: probably another preshared key.
    #[error("the response does not decrypt")]
    BadResponse,
    /// A cookie reply does not answer our last handshake message.
    #[error("the cookie reply does not decrypt")]
    BadCookieReply,
    /// A transport message has a wrong tag, or a counter at or past the limit.
    #[error("the transport message does not decrypt")]
    BadTag,
    /// The output buffer is too small.
    #[error("the output buffer is too small")]
    NoRoom,
}

// Not `From`, which would make the generated types part of this crate's interface.
impl Reject {
    pub(crate) fn refused(reason: Refusal) -> Self {
        match reason {
            Refusal::Malformed => Self::Malformed,
            Refusal::BadMac1 => Self::BadMac1,
            Refusal::BadMac2 => Self::BadMac2,
            Refusal::WeakKey => Self::WeakKey,
            Refusal::BadInitiation => Self::BadInitiation,
            Refusal::BadResponse => Self::BadResponse,
            Refusal::BadCookieReply => Self::BadCookieReply,
            Refusal::BadTag => Self::BadTag,
        }
    }

    pub(crate) fn halted(fault: Fault) -> Self {
        match fault {
            Fault::NoRoom => Self::NoRoom,
            Fault::WeakKey => Self::WeakKey,
            // The others need a spent state, a wrong length or a counter without a
            // ticket, which the types of this crate rule out.
            _ => Self::Malformed,
        }
    }
}
