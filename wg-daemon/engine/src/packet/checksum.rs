//! The Internet checksum (RFC 1071).

use fearless_simd::{Level, dispatch, prelude::*, u8x32, u32x8};

/// A running ones' complement sum.
///
/// Words are added in the host's byte order, which RFC 1071 allows, and swapped
/// once at the end.
#[derive(Clone, Copy, Default)]
pub struct Sum(u64);

impl Sum {
    /// Adds at most one IP packet's worth of bytes that start at an even offset.
    #[inline]
    pub fn bytes(self, bytes: &[u8]) -> Self {
        let (blocks, rest) = bytes.as_chunks();
        let mut sum = self.0;
        if !blocks.is_empty() {
            sum += dispatch!(Level::new(), simd => sum_blocks(simd, blocks));
        }
        let (words, rest) = rest.as_chunks();
        for word in words {
            sum += u64::from(u32::from_ne_bytes(*word));
        }
        let last = match *rest {
            [a] => [a, 0, 0, 0],
            [a, b] => [a, b, 0, 0],
            [a, b, c] => [a, b, c, 0],
            _ => [0; 4],
        };
        Self(sum + u64::from(u32::from_ne_bytes(last)))
    }

    /// Adds one 16-bit field.
    pub fn word(self, value: u16) -> Self {
        Self(self.0 + u64::from(value.to_be()))
    }

    /// The sum as a 16-bit field, not inverted.
    pub fn fold(self) -> u16 {
        let (half, carry) = (self.0 as u32).overflowing_add((self.0 >> 32) as u32);
        let half = half + u32::from(carry);
        let (word, carry) = (half as u16).overflowing_add((half >> 16) as u16);
        u16::from_be(word + u16::from(carry))
    }

    /// The value for a checksum field.
    pub fn finish(self) -> u16 {
        !self.fold()
    }

    /// Whether the summed bytes included a correct checksum field.
    pub fn is_valid(self) -> bool {
        self.fold() == 0xffff
    }
}

/// Nothing needs a carry. From the wrapped sum of the words and the exact sum of their upper
/// halves, that of the lower halves follows. It is inlined so that it is compiled once for each
/// width of vector.
#[inline(always)]
fn sum_blocks<S: Simd>(simd: S, blocks: &[[u8; 32]]) -> u64 {
    let (pairs, odd) = blocks.as_chunks();
    let mut wrapped = load(simd, odd.first().unwrap_or(&[0; 32]));
    let mut upper = wrapped >> 16;
    for [first, second] in pairs {
        let (first, second) = (load(simd, first), load(simd, second));
        wrapped += first + second;
        upper += (first >> 16) + (second >> 16);
    }
    let (wrapped, upper) = (wrapped.reduce_sum(), upper.reduce_sum());
    u64::from(wrapped.wrapping_sub(upper << 16)) + u64::from(upper)
}

#[inline(always)]
fn load<S: Simd>(simd: S, block: &[u8; 32]) -> u32x8<S> {
    u8x32::from_slice(simd, block).bitcast()
}

#[cfg(test)]
mod tests {
    use super::Sum;

    fn by_definition(bytes: &[u8]) -> u16 {
        let mut sum = 0u32;
        for pair in bytes.chunks(2) {
            sum += u32::from(pair[0]) << 8 | u32::from(*pair.get(1).unwrap_or(&0));
            sum = (sum & 0xffff) + (sum >> 16);
        }
        sum as u16
    }

    #[test]
    fn matches_the_example_in_rfc_1071() {
        let bytes = [0x00, 0x01, 0xf2, 0x03, 0xf4, 0xf5, 0xf6, 0xf7];
        assert_eq!(Sum::default().bytes(&bytes).fold(), 0xddf2);
    }

    #[test]
    fn matches_the_definition_up_to_the_largest_packet() {
        let mixed: Vec<u8> = (0..65_575u32).map(|i| (i * 167 + i / 251) as u8).collect();
        for bytes in [mixed, vec![0xff; 65_575]] {
            for len in (0..300).chain([1420, 65_534, 65_535, 65_575]) {
                let bytes = &bytes[..len];
                assert_eq!(Sum::default().bytes(bytes).fold(), by_definition(bytes));
            }
        }
    }
}
