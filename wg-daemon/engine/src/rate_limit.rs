//! Token buckets on the driver's clock, and the limit on handshakes from one source
//! (whitepaper, section 5.3). The table of sources has a bound.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::time::Duration;

use crate::Instant;
use crate::limits::MAX_RATE_LIMITED_SOURCES;

/// A token bucket, kept as the time at which it will be full again.
#[derive(Clone, Copy, Default)]
pub(crate) struct Bucket(Instant);

impl Bucket {
    /// Takes a token from a bucket of `burst` that gains one every `interval`.
    pub fn take(&mut self, now: Instant, interval: Duration, burst: u32) -> bool {
        let full_at = self.0.max(now) + interval;
        let allowed = full_at <= now + interval * burst;
        if allowed {
            self.0 = full_at;
        }
        allowed
    }
}

const HANDSHAKE_INTERVAL: Duration = Duration::from_millis(50);
const HANDSHAKE_BURST: u32 = 5;

/// Handshakes per source, for sources that have shown a cookie.
#[derive(Default)]
pub(crate) struct SourceLimiter {
    buckets: HashMap<IpAddr, Bucket>,
    next_sweep: Instant,
}

impl SourceLimiter {
    pub fn allow(&mut self, source: IpAddr, now: Instant) -> bool {
        if now >= self.next_sweep {
            self.buckets.retain(|_, bucket| bucket.0 > now);
            self.next_sweep = now + HANDSHAKE_INTERVAL * HANDSHAKE_BURST;
        }
        let source = network_of(source);
        if self.buckets.len() >= MAX_RATE_LIMITED_SOURCES && !self.buckets.contains_key(&source) {
            return false;
        }
        let bucket = self.buckets.entry(source).or_default();
        bucket.take(now, HANDSHAKE_INTERVAL, HANDSHAKE_BURST)
    }
}

/// One IPv6 host commonly has a whole /64.
pub(crate) fn network_of(source: IpAddr) -> IpAddr {
    match source {
        IpAddr::V4(_) => source,
        IpAddr::V6(v6) => Ipv6Addr::from_bits(v6.to_bits() >> 64 << 64).into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_gets_a_burst_of_five_then_twenty_a_second() {
        let mut limiter = SourceLimiter::default();
        let mut allowed = |source: &str, ms| {
            let now = Instant::from_boot(Duration::from_millis(ms));
            limiter.allow(source.parse().unwrap(), now)
        };
        assert_eq!((0..9).filter(|_| allowed("fd00::1", 0)).count(), 5);
        assert!(!allowed("fd00::2", 0));
        assert!(allowed("fd00:0:0:1::1", 0));
        assert_eq!((1..=1000).filter(|&ms| allowed("fd00::1", ms)).count(), 20);
    }

    #[test]
    fn a_full_table_refuses_newcomers_until_it_is_swept() {
        let mut limiter = SourceLimiter::default();
        let start = Instant::default();
        let source = |number: usize| IpAddr::from((number as u32).to_be_bytes());
        assert!((0..MAX_RATE_LIMITED_SOURCES).all(|n| limiter.allow(source(n), start)));
        let newcomer = source(MAX_RATE_LIMITED_SOURCES);
        assert!(!limiter.allow(newcomer, start));
        assert!(limiter.allow(newcomer, start + Duration::from_secs(1)));
    }
}
