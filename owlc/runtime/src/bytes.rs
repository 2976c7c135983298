//! Operations on byte strings. Each `secret_` form accepts secret operands.

use crate::secret::raw;
use crate::{Data, Declassify, Fault, Public, Secret, SecretSlice, SecretVec, primitives};

/// Lengths are public.
#[inline]
pub fn length(data: &dyn Data) -> usize {
    raw(data).len()
}

/// Halts unless `data` has `expected` bytes.
#[inline]
pub fn expect_length(data: &dyn Data, expected: usize) -> Result<(), Fault> {
    (length(data) == expected)
        .then_some(())
        .ok_or(Fault::Length)
}

/// A copy of exactly `N` bytes.
#[inline]
pub fn array<const N: usize>(data: &dyn Public) -> Result<[u8; N], Fault> {
    exactly(raw(data)).copied()
}

/// A copy of exactly `N` bytes.
#[inline]
pub fn secret_array<const N: usize>(data: &dyn Data) -> Result<Secret<N>, Fault> {
    exactly(raw(data)).map(Secret::from_bytes)
}

#[inline]
pub(crate) fn exactly<const N: usize>(bytes: &[u8]) -> Result<&[u8; N], Fault> {
    bytes.try_into().map_err(|_| Fault::Length)
}

/// The parts, one after the other.
pub fn concat<const K: usize>(parts: [&dyn Public; K]) -> Vec<u8> {
    parts.map(raw).concat()
}

/// The parts, one after the other.
pub fn secret_concat<const K: usize>(parts: [&dyn Data; K]) -> SecretVec {
    // `concat` allocates once, so growth leaves no unerased copy behind.
    SecretVec(parts.map(raw).concat())
}

/// The `length` bytes at `start`. Halts unless `data` has them.
#[inline]
pub fn slice(data: &dyn Public, start: usize, length: usize) -> Result<&[u8], Fault> {
    secret_slice(data, start, length).map(|part| part.0)
}

/// The `length` bytes at `start`. Halts unless `data` has them.
#[inline]
pub fn secret_slice(
    data: &dyn Data,
    start: usize,
    length: usize,
) -> Result<SecretSlice<'_>, Fault> {
    let part = raw(data).get(start..).and_then(|rest| rest.get(..length));
    part.map(SecretSlice).ok_or(Fault::Length)
}

/// So many zero bytes. Halts above 65,536.
#[inline]
pub fn zeros(length: usize) -> Result<&'static [u8], Fault> {
    static ZEROS: [u8; 1 << 16] = [0; 1 << 16];
    ZEROS.get(..length).ok_or(Fault::Length)
}

/// As long as the shorter operand.
pub fn xor(left: &dyn Public, right: &dyn Public) -> Vec<u8> {
    xor_bytes(raw(left), raw(right))
}

/// As long as the shorter operand.
pub fn secret_xor(left: &dyn Data, right: &dyn Data) -> SecretVec {
    SecretVec(xor_bytes(raw(left), raw(right)))
}

fn xor_bytes(left: &[u8], right: &[u8]) -> Vec<u8> {
    left.iter().zip(right).map(|(a, b)| a ^ b).collect()
}

/// In constant time all the same: a public value may be a tag that an attacker must not guess.
#[inline]
pub fn equal(left: &dyn Public, right: &dyn Public) -> bool {
    primitives::equal(raw(left), raw(right))
}

/// Reveals the answer and nothing more.
#[inline]
pub fn secret_equal(left: &dyn Data, right: &dyn Data, _: Declassify) -> bool {
    primitives::equal(raw(left), raw(right))
}
