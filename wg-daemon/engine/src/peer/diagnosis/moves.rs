//! Tells two devices that share one key from one device that roams.
//!
//! A device that roams, or whose datagrams take several paths, keeps its session keys. Two
//! devices have a session each, so the endpoint swings back and forth with the keys.

use std::net::SocketAddr;
use std::time::Duration;

use crate::{Instant, Problem};

/// So many swings in a row are no coincidence.
const SWINGS: u8 = 4;
/// The longest pause between two swings in a row. Keepalives are usually 25 s apart.
const PAUSE: Duration = Duration::from_secs(60);

/// The latest move of a peer's endpoint.
pub(super) struct Move {
    left: SocketAddr,
    /// The index of the keys whose message caused it.
    index: u32,
    when: Instant,
    /// How many moves in a row, ending with this, went back under other keys.
    swings: u8,
}

impl Move {
    pub fn after(
        last: Option<&Self>,
        (left, to): (SocketAddr, SocketAddr),
        index: u32,
        now: Instant,
    ) -> Self {
        let undone = last.filter(|last| last.left == to && last.index != index);
        let undone = undone.filter(|last| now < last.when + PAUSE);
        Self {
            left,
            index,
            when: now,
            swings: undone.map_or(0, |last| last.swings.saturating_add(1)),
        }
    }

    pub fn problem(&self, now: Instant) -> Option<(Problem, Instant)> {
        let is_swinging = self.swings >= SWINGS && now < self.when + PAUSE;
        is_swinging.then_some((Problem::KeyInUseTwice(self.left), self.when))
    }
}
