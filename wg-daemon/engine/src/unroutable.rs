//! The latest destinations that no peer had, for diagnosis. The table has a fixed size.

use std::net::IpAddr;

use crate::Instant;

const MAX_DESTINATIONS: usize = 8;

/// The latest first, each with when it was last seen.
#[derive(Clone, Copy, Default)]
pub(crate) struct Unroutable(pub [Option<(IpAddr, Instant)>; MAX_DESTINATIONS]);

impl Unroutable {
    pub fn note(&mut self, destination: IpAddr, now: Instant) {
        let mut seen = self.0.iter().flatten();
        let earlier = seen.position(|(known, _)| *known == destination);
        self.0[..=earlier.unwrap_or(MAX_DESTINATIONS - 1)].rotate_right(1);
        self.0[0] = Some((destination, now));
    }
}
