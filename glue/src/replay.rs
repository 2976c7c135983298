//! The sliding window that admits each transport message once (RFC 6479).
//!
//! `tests/proofs/replay.rs` proves from this text that no counter is accepted twice. It models
//! only a small part of Rust, and refuses the rest.

use crate::Opened;

const WORD_BITS: u64 = u64::BITS as u64;
const WORDS: u64 = 128;
/// One word of the ring is spare, so that advancing clears whole words.
const WINDOW: u64 = (WORDS - 1) * WORD_BITS;

/// The counters that one session has accepted, as far as 8,128 behind the greatest.
pub struct ReplayWindow {
    greatest: u64,
    ring: [u64; WORDS as usize],
}

impl Default for ReplayWindow {
    fn default() -> Self {
        Self {
            greatest: 0,
            ring: [0; WORDS as usize],
        }
    }
}

impl ReplayWindow {
    /// Records a message; false for a duplicate or one too old to tell.
    ///
    /// It takes an [`Opened`] so that a forged counter cannot move the window.
    #[inline]
    pub fn accept(&mut self, opened: &Opened) -> bool {
        self.accept_counter(opened.counter())
    }

    #[inline]
    fn accept_counter(&mut self, counter: u64) -> bool {
        let word = counter / WORD_BITS;
        if counter > self.greatest {
            let newest = self.greatest / WORD_BITS;
            for entered in newest + 1..=word.min(newest + WORDS) {
                self.ring[(entered % WORDS) as usize] = 0;
            }
            self.greatest = counter;
        } else if self.greatest - counter > WINDOW {
            return false;
        }
        let bits = &mut self.ring[(word % WORDS) as usize];
        let bit = 1u64 << (counter % WORD_BITS);
        let is_new = *bits & bit == 0;
        *bits |= bit;
        is_new
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn reaches_exactly_8128_back() {
        for greatest in 20_000..20_000 + WORD_BITS {
            let mut window = ReplayWindow::default();
            assert!(window.accept_counter(greatest));
            assert!(!window.accept_counter(greatest - 8129));
            assert!(window.accept_counter(greatest - 8128));
            assert!(!window.accept_counter(greatest - 8128));
        }
    }

    /// Steps that repeat counters, graze the window's edge and lap the ring.
    fn step() -> impl Strategy<Value = i64> {
        prop_oneof![
            6 => -3..4i64,
            3 => -130..130i64,
            2 => -8200..-8120i64,
            2 => 8120..8200i64,
            1 => -20_000..20_000i64,
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn agrees_with_a_set(
            mut counter in prop_oneof![Just(0), any::<u64>(), u64::MAX - 30_000..],
            steps in prop::collection::vec(step(), 1..400),
        ) {
            let mut window = ReplayWindow::default();
            let mut seen = BTreeSet::<u64>::new();
            for step in steps {
                let too_old = seen.last().is_some_and(|last| last.saturating_sub(counter) > WINDOW);
                let expected = !too_old && seen.insert(counter);
                prop_assert_eq!(window.accept_counter(counter), expected, "counter {}", counter);
                counter = counter.saturating_add_signed(step);
            }
        }
    }
}
