//! Decides whose datagrams are dropped when more arrive than the workers can decrypt.
//!
//! Left alone, a full socket drops every sender's alike, and what it keeps waits behind all the
//! rest. So once a socket has a long backlog, the datagrams of its busiest sources are read and
//! thrown away, which costs little. A source is never shed unless it has lately been served at
//! least half as much as the busiest.

use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;
use std::time::Duration;

use wg_engine::Instant;

use wg_platform::udp::Fill;

/// Sources are told apart by a keyed hash, so the table has a fixed size.
const BUCKETS: usize = 1024;
/// Service is counted in bytes, and each datagram costs about this many more.
const DATAGRAM_COST: usize = 512;
/// All counts are halved whenever this much has been served.
const MEMORY: u32 = 2 << 20;
/// A source that was served less is not busy, even if no other was served more.
const LEAST_BUSY: u32 = MEMORY / 128;
/// Time enough for a sender such as TCP to notice a loss and slow down.
const REACTION_TIME: Duration = Duration::from_millis(200);

pub struct Shedder {
    hasher: RandomState,
    served: Box<[u32]>,
    most: u32,
    since_halving: u32,
    /// When the present spell of shedding began, and when it last shed.
    spell: Option<(Instant, Instant)>,
}

impl Shedder {
    pub fn new() -> Self {
        Self {
            hasher: RandomState::new(),
            served: vec![0; BUCKETS].into(),
            most: 0,
            since_halving: 0,
            spell: None,
        }
    }

    /// Whether a socket that is this full calls for shedding. A burst may take half of it. Senders
    /// that do not slow down get less, so that others wait less.
    pub fn is_overloaded(&mut self, fill: Fill, now: Instant) -> bool {
        self.spell.take_if(|(_, last)| now - *last > REACTION_TIME);
        let began = self.spell.map_or(now, |(began, _)| began);
        let sixteenths = if now - began > REACTION_TIME { 1 } else { 8 };
        let is_overloaded = fill.exceeds(sixteenths);
        if is_overloaded {
            self.spell = Some((began, now));
        }
        is_overloaded
    }

    /// Whether to serve so many datagrams, of `len` bytes together.
    pub fn admits(
        &mut self,
        source: SocketAddr,
        (datagrams, len): (usize, usize),
        is_overloaded: bool,
    ) -> bool {
        let served = &mut self.served[self.hasher.hash_one(source) as usize % BUCKETS];
        if is_overloaded && *served >= LEAST_BUSY.max(self.most / 2) {
            return false;
        }
        let cost = (len + datagrams * DATAGRAM_COST) as u32;
        *served += cost;
        self.most = self.most.max(*served);
        self.since_halving += cost;
        if self.since_halving >= MEMORY {
            self.served.iter_mut().for_each(|served| *served /= 2);
            (self.most, self.since_halving) = (self.most / 2, 0);
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sources that share no bucket.
    fn sources<const N: usize>(shedder: &Shedder) -> [SocketAddr; N] {
        let all = (1..).map(|port| SocketAddr::from(([192, 0, 2, 1], port)));
        let mut taken = std::collections::HashSet::new();
        let bucket = |source: &SocketAddr| shedder.hasher.hash_one(source) as usize % BUCKETS;
        let mut apart = all.filter(|source| taken.insert(bucket(source)));
        [(); N].map(|()| apart.next().unwrap())
    }

    #[test]
    fn a_modest_source_loses_nothing_and_two_greedy_ones_get_like_shares() {
        let mut shedder = Shedder::new();
        let sources = sources::<3>(&shedder);
        let (offers, capacity) = ([100, 30, 2], 20);
        let (mut served, mut backlog) = ([0; 3], 0_i32);
        for _ in 0..2000 {
            for (number, offer) in offers.into_iter().enumerate().rev() {
                let is_overloaded = backlog > 0;
                for _ in 0..offer {
                    let admitted = shedder.admits(sources[number], (1, 100), is_overloaded);
                    served[number] += i32::from(admitted);
                    backlog += i32::from(admitted);
                }
            }
            backlog -= capacity;
        }
        assert_eq!(served[2], 2 * 2000);
        assert!(served[0] < 4 * served[1], "{served:?}");
        assert!(backlog < 200, "{backlog}");
    }

    #[test]
    fn a_crowd_of_single_datagrams_is_not_shed() {
        let mut shedder = Shedder::new();
        let mut crowd = (0..5000).map(|port| SocketAddr::from(([192, 0, 2, 1], port)));
        assert!(crowd.all(|source| shedder.admits(source, (1, 148), true)));
    }

    #[test]
    fn the_allowed_backlog_shrinks_only_while_the_overload_lasts() {
        let mut shedder = Shedder::new();
        let mut is_overloaded = |used, ms| {
            let now = Instant::from_boot(Duration::from_millis(ms));
            shedder.is_overloaded(Fill { used, size: 100 }, now)
        };
        assert!(!is_overloaded(50, 0));
        assert!(is_overloaded(51, 0) && !is_overloaded(50, 100) && is_overloaded(51, 150));
        assert!(is_overloaded(7, 250) && !is_overloaded(6, 300));
        assert!(!is_overloaded(50, 500));
    }
}
