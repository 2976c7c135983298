//! Numbers, and their forms as bytes. All are public.

use crate::secret::{Inside, raw};
use crate::{Data, Fault, Public};

/// Whether `left <= right`.
#[inline]
pub fn at_most(left: usize, right: usize) -> bool {
    left <= right
}

/// The bits that both have.
#[inline]
pub fn bit_and(left: usize, right: usize) -> usize {
    left & right
}

/// The bits that either has.
#[inline]
pub fn bit_or(left: usize, right: usize) -> usize {
    left | right
}

/// The number whose digits are these bytes, most significant first.
#[inline]
fn number(mut digits: impl ExactSizeIterator<Item = u8>) -> Result<usize, Fault> {
    if digits.len() > 8 {
        return Err(Fault::Length);
    }
    let shifted = |high: usize, low| high.checked_mul(256).map(|high| high | usize::from(low));
    digits.try_fold(0, shifted).ok_or(Fault::Length)
}

/// Reads a big-endian number. Halts if it has more than 8 bytes.
#[inline]
pub fn from_be(bytes: &dyn Public) -> Result<usize, Fault> {
    number(raw(bytes).iter().copied())
}

/// Reads a little-endian number. Halts if it has more than 8 bytes.
#[inline]
pub fn from_le(bytes: &dyn Public) -> Result<usize, Fault> {
    number(raw(bytes).iter().rev().copied())
}

/// As [`from_be`], without the two top bits, which hold a varint's length.
#[inline]
pub fn from_varint(bytes: &dyn Public) -> Result<usize, Fault> {
    let digit = |(at, byte): (usize, &u8)| if at == 0 { byte & 0x3f } else { *byte };
    number(raw(bytes).iter().enumerate().map(digit))
}

/// The length that the first byte of a varint announces, or 1 if there is none.
#[inline]
pub fn varint_length(bytes: &dyn Public) -> usize {
    raw(bytes).first().map_or(1, |first| 1 << (first >> 6))
}

/// `N` bytes, least significant first. Halts if the number needs more.
#[inline]
pub fn to_le<const N: usize>(number: usize) -> Result<[u8; N], Fault> {
    let digits = (number as u64).to_le_bytes();
    if digits.iter().skip(N).any(|digit| *digit != 0) {
        return Err(Fault::Length);
    }
    Ok(std::array::from_fn(|at| digits.get(at).map_or(0, |it| *it)))
}

/// `N` bytes, most significant first. Halts if the number needs more.
#[inline]
pub fn to_be<const N: usize>(number: usize) -> Result<[u8; N], Fault> {
    let mut digits = to_le(number)?;
    digits.reverse();
    Ok(digits)
}

/// The 1, 2, 4 or 8 bytes of a variable-length integer (RFC 9000, section 16).
#[derive(Clone, Copy, Debug)]
pub struct Varint {
    bytes: [u8; 8],
    start: usize,
}

impl Data for Varint {
    #[inline]
    fn expose(&self, _: Inside) -> &[u8] {
        &self.bytes[self.start..]
    }
}

impl Public for Varint {}

/// The shortest varint. Halts from 2^62 on.
#[inline]
pub fn to_varint(number: usize) -> Result<Varint, Fault> {
    let number = number as u64;
    let fits = |prefix: &u8| number >> ((8 << prefix) - 2) == 0;
    let prefix = (0..4).find(fits).ok_or(Fault::Length)?;
    let (mut bytes, start) = (number.to_be_bytes(), 8 - (1 << prefix));
    bytes[start] |= prefix << 6;
    Ok(Varint { bytes, start })
}
