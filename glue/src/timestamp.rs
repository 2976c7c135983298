//! The TAI64N timestamp of an initiation (whitepaper, section 5.1).
//!
//! `tests/proofs/timestamps.rs` proves from this text that accepted timestamps only rise.

use std::time::Duration;

/// The TAI64 label of the Unix epoch, when TAI was ten seconds ahead of UTC.
const UNIX_EPOCH: u64 = (1 << 62) + 10;
/// About 17 ms. A finer clock would lend itself to timing attacks.
const TICK_NANOS: u32 = 1 << 24;
const NANOS_PER_SECOND: u32 = 1_000_000_000;

/// A TAI64N timestamp, ordered as its bytes are on the wire.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub struct Timestamp(pub(crate) [u8; 12]);

impl Timestamp {
    /// The timestamp of a time since the Unix epoch, rounded down to a tick of 2^24 ns.
    pub fn from_unix(time: Duration) -> Self {
        let seconds = time.as_secs().saturating_add(UNIX_EPOCH);
        Self::rounded(seconds, time.subsec_nanos())
    }

    /// The next tick, for a sender whose clock has not advanced or has gone back.
    /// The last tick of all is its own successor.
    pub fn successor(self) -> Self {
        let [seconds @ .., a, b, c, d] = self.0;
        let seconds = u64::from_be_bytes(seconds);
        let nanos = u32::from_be_bytes([a, b, c, d]);
        let next = (nanos - nanos % TICK_NANOS).saturating_add(TICK_NANOS);
        if next < NANOS_PER_SECOND {
            Self::rounded(seconds, next)
        } else {
            seconds
                .checked_add(1)
                .map_or(self, |seconds| Self::rounded(seconds, 0))
        }
    }

    fn rounded(seconds: u64, nanos: u32) -> Self {
        let mut bytes = [0; 12];
        bytes[..8].copy_from_slice(&seconds.to_be_bytes());
        bytes[8..].copy_from_slice(&(nanos - nanos % TICK_NANOS).to_be_bytes());
        Self(bytes)
    }
}

/// The timestamp of the last initiation that was accepted from one peer, if any was.
#[derive(Clone, Copy, Default, Debug)]
pub struct LatestTimestamp(Option<Timestamp>);

/// Why an initiation's timestamp is not accepted.
#[derive(Clone, Copy, PartialEq, Eq, Debug, thiserror::Error)]
pub enum StaleTimestamp {
    /// It equals the latest, as when the network has duplicated a message.
    #[error("the timestamp has been accepted before")]
    Repeated,
    /// It is before the latest: a replay, or the peer's clock has gone back.
    #[error("the timestamp is older than the latest")]
    Older,
}

impl LatestTimestamp {
    /// Records `timestamp` if it is later than all before it, so that no initiation counts twice.
    pub fn accept(&mut self, timestamp: Timestamp) -> Result<(), StaleTimestamp> {
        match self.0 {
            Some(latest) if timestamp < latest => Err(StaleTimestamp::Older),
            Some(latest) if timestamp == latest => Err(StaleTimestamp::Repeated),
            _ => {
                self.0 = Some(timestamp);
                Ok(())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn is_tai64n_without_the_low_bits() {
        let stamp = Timestamp::from_unix(Duration::new(0x100, 0x12ff_ffff));
        assert_eq!(stamp.0, [0x40, 0, 0, 0, 0, 0, 1, 10, 0x12, 0, 0, 0]);
    }

    #[test]
    fn successor_carries_into_the_seconds() {
        let last = Timestamp::from_unix(Duration::new(5, 999_999_999));
        assert_eq!(last.successor(), Timestamp::from_unix(Duration::new(6, 0)));
    }

    #[test]
    fn the_end_of_time_does_not_wrap() {
        for last in [Timestamp::from_unix(Duration::MAX), Timestamp([0xff; 12])] {
            assert_eq!(last.successor(), last);
        }
    }

    proptest! {
        #[test]
        fn no_timestamp_lies_before_the_successor(start in 0..1u64 << 62, wait in 0..1u64 << 26) {
            let earlier = Timestamp::from_unix(Duration::from_nanos(start));
            let later = Timestamp::from_unix(Duration::from_nanos(start + wait));
            prop_assert!(earlier < earlier.successor());
            prop_assert!(later == earlier || later >= earlier.successor());
        }
    }
}
