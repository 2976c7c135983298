//! Cryptographic primitives over plain bytes.
//!
//! The arithmetic belongs to libcrux, HACL* and libjade; `docs/primitives.md`
//! says what their proofs cover. Nothing here allocates.

mod aead;
#[cfg(feature = "aes-gcm")]
pub mod gcm;
mod hash;
#[cfg(feature = "masks")]
pub mod mask;
mod native;
#[cfg(test)]
mod tests;
mod x25519;

use std::sync::atomic::{AtomicBool, Ordering};

use subtle::ConstantTimeEq;

pub use aead::{chacha20poly1305_open, chacha20poly1305_seal};
pub(crate) use aead::{xchacha20poly1305_open, xchacha20poly1305_seal};
pub use hash::Hash;
pub(crate) use hash::{blake2s, blake2s_mac, hkdf, hkdf_expand, hmac, sha256};
use native::{Adx, Vector};
pub(crate) use x25519::{x25519, x25519_public};

/// The length of a Poly1305 tag.
pub(crate) const TAG_LEN: usize = 16;

/// A wrong tag, a wrong length or an all-zero shared secret.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Failure;

static PORTABLE_ONLY: AtomicBool = AtomicBool::new(false);

/// Makes the whole process use portable code from now on, whatever the CPU offers.
pub fn force_portable() {
    PORTABLE_ONLY.store(true, Ordering::Relaxed);
}

/// The ChaCha20-Poly1305 implementation in use: `"avx2"`, `"neon"` or `"portable"`.
pub fn cipher_name() -> &'static str {
    vector().map_or("portable", Vector::name)
}

fn vector() -> Option<Vector> {
    Vector::detect().filter(|_| !PORTABLE_ONLY.load(Ordering::Relaxed))
}

fn adx() -> Option<Adx> {
    Adx::detect().filter(|_| !PORTABLE_ONLY.load(Ordering::Relaxed))
}

/// Compares in a time that depends on the lengths alone.
pub(crate) fn equal(left: &[u8], right: &[u8]) -> bool {
    // Sixteen bytes at a time: `subtle` puts an optimisation barrier after each element.
    let (left_words, left_rest) = left.as_chunks();
    let (right_words, right_rest) = right.as_chunks();
    let words = left_words.iter().zip(right_words);
    let same = words.fold(left_rest.ct_eq(right_rest), |same, (left, right)| {
        same & u128::from_ne_bytes(*left).ct_eq(&u128::from_ne_bytes(*right))
    });
    left.len() == right.len() && reveal(same.into())
}

/// The one place where our code branches on an answer computed from secrets.
///
/// It is a real branch in a function of its own, so that the check under valgrind can
/// permit this one by name and find what comes out no longer secret.
#[inline(never)]
fn reveal(answer: bool) -> bool {
    if answer {
        std::hint::black_box(true)
    } else {
        false
    }
}
