//! Packet protection in QUIC version 1 (RFC 9001, sections 5 and 6), without a handshake.
//!
//! `models/packet.owl` holds the protocol. This crate only keeps keys and numbers between calls.
//! Dropping duplicates, timers and limits on the use of a key are left to the transport.

#![forbid(unsafe_code)]

pub use owl_runtime::Fault;

/// The parts of a long header that its sender chooses.
#[derive(Clone, Copy, Debug)]
pub struct Long<'a> {
    /// The packet type: 0 for Initial, 1 for 0-RTT and 2 for Handshake.
    pub kind: u8,
    /// The destination connection ID.
    pub destination: &'a [u8],
    /// The source connection ID.
    pub source: &'a [u8],
    /// The token, which only an Initial packet may have.
    pub token: &'a [u8],
}

/// The header of a packet to send.
#[derive(Clone, Copy, Debug)]
pub enum Header<'a> {
    /// That of an Initial, 0-RTT or Handshake packet.
    Long(Long<'a>),
    /// That of a 1-RTT packet.
    Short {
        /// The latency spin bit.
        spin: bool,
        /// The destination connection ID.
        destination: &'a [u8],
    },
}

/// What owlc generates from `models/`.
pub mod generated {
    include!(concat!(env!("OUT_DIR"), "/owl.rs"));
}

/// The suite `TLS_AES_128_GCM_SHA256`.
pub mod aes {
    use crate::generated::aes as model;
    include!("suite.rs");
}

/// The suite `TLS_CHACHA20_POLY1305_SHA256`.
pub mod chacha {
    use crate::generated::chacha as model;
    include!("suite.rs");
}
