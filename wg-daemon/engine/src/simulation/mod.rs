//! Whole devices against each other, on a virtual clock and a simulated network.

#![cfg_attr(not(test), allow(dead_code, reason = "fuzzing needs only part of it"))]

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
