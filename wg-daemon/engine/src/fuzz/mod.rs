//! What the fuzz targets call. Each function panics if its input shows a fault.
//!
//! None of this is in an ordinary build.

mod datagrams;
mod frames;

use std::net::IpAddr;

pub use datagrams::datagrams;
pub use frames::frames;

/// A fuzzer's bytes, read as a series of choices. Past their end, all are zero.
struct Choices<'a>(&'a [u8]);

impl<'a> Choices<'a> {
    fn byte(&mut self) -> u8 {
        self.0.split_off_first().map_or(0, |byte| *byte)
    }

    fn word(&mut self) -> u16 {
        u16::from_le_bytes([self.byte(), self.byte()])
    }

    fn below(&mut self, limit: usize) -> usize {
        usize::from(self.byte()) % limit
    }

    fn bytes(&mut self) -> &'a [u8] {
        let len = usize::from(self.byte()).min(self.0.len());
        self.0.split_off(..len).unwrap_or_default()
    }

    /// Changes a few bytes of a well-formed message, and perhaps its length.
    /// That reaches deeper than bytes made from nothing.
    fn damage(&mut self, message: &mut Vec<u8>) {
        for _ in 0..self.below(8) {
            let (at, change) = (usize::from(self.byte()), self.byte());
            if let Some(byte) = message.get_mut(at) {
                *byte ^= change;
            }
        }
        if self.below(8) == 7 {
            message.resize(self.byte().into(), 0);
        }
    }
}

/// The address of simulated node `number` inside the tunnel.
fn inner_address(number: usize, v6: bool) -> IpAddr {
    let host = number as u8 + 1;
    match v6 {
        true => [0xfd00, 0, 0, 0, 0, 0, 0, u16::from(host)].into(),
        false => [10, 0, 0, host].into(),
    }
}

#[cfg(test)]
mod tests {
    /// Keeps the targets, and what they assert, working between runs of the fuzzer.
    #[test]
    fn seeded_noise_shows_no_fault() {
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..1000 {
            let mut input = vec![0; random.usize(..400)];
            random.fill(&mut input);
            super::frames(&input);
            if round % 20 == 0 {
                super::datagrams(&input);
            }
        }
    }
}
