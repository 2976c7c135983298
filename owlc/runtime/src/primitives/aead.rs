//! ChaCha20-Poly1305 (RFC 8439) and XChaCha20-Poly1305.
//!
//! `sealed` is the ciphertext followed by the tag, so it must be exactly
//! [`TAG_LEN`] longer than `plaintext`. A failure leaves the destination untouched.

use libcrux_chacha20poly1305::{self as portable, xchacha20_poly1305 as extended};

use super::{Failure, TAG_LEN, Vector, vector};

/// Encrypts `plaintext` into `sealed`.
pub fn chacha20poly1305_seal(
    key: &[u8; 32],
    nonce: &[u8; 12],
    aad: &[u8],
    plaintext: &[u8],
    sealed: &mut [u8],
) -> Result<(), Failure> {
    seal_with(vector(), key, nonce, aad, plaintext, sealed)
}

/// Decrypts `sealed` into `plaintext`, if its tag holds.
pub fn chacha20poly1305_open(
    key: &[u8; 32],
    nonce: &[u8; 12],
    aad: &[u8],
    sealed: &[u8],
    plaintext: &mut [u8],
) -> Result<(), Failure> {
    open_with(vector(), key, nonce, aad, sealed, plaintext)
}

pub(super) fn seal_with(
    cpu: Option<Vector>,
    key: &[u8; 32],
    nonce: &[u8; 12],
    aad: &[u8],
    plaintext: &[u8],
    sealed: &mut [u8],
) -> Result<(), Failure> {
    check_lengths(plaintext, sealed)?;
    match cpu {
        Some(cpu) => cpu.seal(key, nonce, aad, plaintext, sealed),
        None => outcome(portable::encrypt(key, plaintext, sealed, aad, nonce)),
    }
}

pub(super) fn open_with(
    cpu: Option<Vector>,
    key: &[u8; 32],
    nonce: &[u8; 12],
    aad: &[u8],
    sealed: &[u8],
    plaintext: &mut [u8],
) -> Result<(), Failure> {
    check_lengths(plaintext, sealed)?;
    match cpu {
        Some(cpu) => cpu.open(key, nonce, aad, sealed, plaintext),
        None => outcome(portable::decrypt(key, plaintext, sealed, aad, nonce)),
    }
}

pub(crate) fn xchacha20poly1305_seal(
    key: &[u8; 32],
    nonce: &[u8; 24],
    aad: &[u8],
    plaintext: &[u8],
    sealed: &mut [u8],
) -> Result<(), Failure> {
    check_lengths(plaintext, sealed)?;
    outcome(extended::encrypt(key, plaintext, sealed, aad, nonce))
}

pub(crate) fn xchacha20poly1305_open(
    key: &[u8; 32],
    nonce: &[u8; 24],
    aad: &[u8],
    sealed: &[u8],
    plaintext: &mut [u8],
) -> Result<(), Failure> {
    check_lengths(plaintext, sealed)?;
    outcome(extended::decrypt(key, plaintext, sealed, aad, nonce))
}

/// libcrux would accept a longer destination and leave its end unwritten.
fn check_lengths(plaintext: &[u8], sealed: &[u8]) -> Result<(), Failure> {
    if sealed.len() == plaintext.len() + TAG_LEN {
        Ok(())
    } else {
        Err(Failure)
    }
}

fn outcome<T>(result: Result<T, portable::AeadError>) -> Result<(), Failure> {
    result.map(drop).map_err(|_| Failure)
}
