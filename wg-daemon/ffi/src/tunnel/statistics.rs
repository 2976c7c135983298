//! The figures of `wireguard_stats`, which count other things than the engine's reports do.
//!
//! They are read off the headers of messages that the engine has made or accepted, and
//! nothing else depends on them.

use std::time::Duration;

use wg_engine::Instant;
use wg_engine::limits::{REJECT_AFTER_TIME, TRANSPORT_OVERHEAD};

use super::stats;
use crate::system;

// The first byte of each message (whitepaper, section 5.4).
pub(super) const INITIATION: u8 = 1;
pub(super) const RESPONSE: u8 = 2;
pub(super) const TRANSPORT: u8 = 4;

#[derive(Default)]
pub(super) struct Statistics {
    tx_bytes: usize,
    rx_bytes: usize,
    handshakes: u64,
    last_handshake: Option<Instant>,
    initiation_sent: Instant,
    round_trip: Option<Duration>,
    /// The two sessions that were last heard from, the newer first.
    sessions: [Arrivals; 2],
}

#[derive(Clone, Copy, Default)]
struct Arrivals {
    index: [u8; 4],
    /// One more than the highest counter.
    expected: u64,
    received: u64,
}

impl Statistics {
    pub fn sent(&mut self, datagram: &[u8]) {
        match datagram.first() {
            Some(&TRANSPORT) => {
                self.tx_bytes = self
                    .tx_bytes
                    .wrapping_add(datagram.len() - TRANSPORT_OVERHEAD);
            }
            // The call that made it may have had only the coarse time of a packet.
            Some(&INITIATION) => self.initiation_sent = system::instant(),
            _ => {}
        }
    }

    /// Counts a transport message that the engine has accepted.
    pub fn opened(&mut self, datagram: &[u8], packet_len: usize) {
        let Some(&[_, _, _, _, a, b, c, d, ref counter @ ..]) = datagram.first_chunk::<16>() else {
            return;
        };
        self.rx_bytes = self.rx_bytes.wrapping_add(packet_len);
        let index = [a, b, c, d];
        let known = self.sessions.iter().position(|seen| seen.index == index);
        if known.is_none() {
            self.sessions = [
                Arrivals {
                    index,
                    ..Arrivals::default()
                },
                self.sessions[0],
            ];
        }
        let session = &mut self.sessions[known.unwrap_or(0)];
        session.expected = session
            .expected
            .max(u64::from_le_bytes(*counter).saturating_add(1));
        session.received += 1;
    }

    /// Notes a handshake if the engine's count of them has risen, and returns whether it has.
    pub fn follow_handshakes(&mut self, handshakes: u64, now: Instant) -> bool {
        let is_new = std::mem::replace(&mut self.handshakes, handshakes) != handshakes;
        if is_new {
            self.last_handshake = Some(now);
        }
        is_new
    }

    pub fn response_accepted(&mut self, now: Instant) {
        self.round_trip = Some(now - self.initiation_sent);
    }

    pub fn report(&self, now: Instant) -> stats {
        let age = self.last_handshake.map(|then| now - then);
        let age = age.filter(|age| *age < REJECT_AFTER_TIME);
        let sum = |field: fn(&Arrivals) -> u64| {
            self.sessions.iter().map(|s| field(s) as f64).sum::<f64>()
        };
        let (expected, received) = (sum(|s| s.expected), sum(|s| s.received));
        stats {
            time_since_last_handshake: age.map_or(-1, |age| age.as_secs() as i64),
            tx_bytes: self.tx_bytes,
            rx_bytes: self.rx_bytes,
            estimated_loss: ((expected - received).max(0.0) / expected.max(1.0)) as f32,
            estimated_rtt: self.round_trip.map_or(-1, |time| time.as_millis() as i32),
            ..stats::default()
        }
    }
}

#[test]
fn a_round_trip_counts_from_the_moment_of_the_initiation() {
    let (mut statistics, before) = (Statistics::default(), system::instant());
    statistics.sent(&[INITIATION]);
    let answered = system::instant();
    statistics.response_accepted(answered);
    assert!(statistics.round_trip.unwrap() <= answered - before);
}
