//! The record layer of TLS 1.3 (RFC 8446, sections 5, 7.2 and 7.3), without a handshake.
//!
//! `models/record.owl` holds the protocol. This crate only keeps keys with their counters.

#![forbid(unsafe_code)]

pub use owl_runtime::Fault;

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
