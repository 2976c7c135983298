//! The engine as a C library, with two interfaces. [`device`] is a whole WireGuard interface
//! with many peers, and [`tunnel`] is boringtun's interface for one peer.
//!
//! The headers in `include/` are generated from these two modules, so their comments are
//! written for a C programmer. Every function keeps these rules:
//!
//! - A null pointer, a short buffer or a bad key gives an error.
//! - No panic unwinds into the caller.
//! - Any number of threads may call at once, except to free an object that another uses.
//! - No key that a handshake derives crosses the interface.
//! - The engine makes every decision of the protocol. This crate only moves its bytes.

#![allow(unsafe_code)]
#![allow(non_camel_case_types, reason = "the types have their C names")]
#![allow(
    clippy::missing_safety_doc,
    reason = "each header opens with the one contract that its functions share"
)]

mod boundary;
pub mod device;
mod sink;
mod system;
pub mod tunnel;
