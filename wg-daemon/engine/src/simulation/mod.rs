//! Whole devices against each other, on a virtual clock and a simulated network.

#![allow(missing_docs, reason = "no part of the interface")]

pub mod network;
pub mod node;

use std::time::Duration;

/// The end that knows where the other is.
pub const CLIENT: usize = 0;
pub const SERVER: usize = 1;

pub const fn seconds(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub const fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}
