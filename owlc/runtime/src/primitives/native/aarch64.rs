//! HACL*'s 128-bit vector code on arm64. Its AEAD is used whole, with no composition of ours.

#![allow(unsafe_code)]

use std::arch::is_aarch64_feature_detected;

use super::hacl;
use crate::primitives::Failure;

/// Shows that the CPU has NEON.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Vector(());

impl Vector {
    pub(crate) fn detect() -> Option<Self> {
        is_aarch64_feature_detected!("neon").then_some(Self(()))
    }

    /// There is no second build to fall back on.
    #[cfg(test)]
    pub(crate) fn baseline() -> Option<Self> {
        None
    }

    pub(crate) fn name(self) -> &'static str {
        "neon"
    }

    pub(crate) fn seal(
        self,
        key: &[u8; 32],
        nonce: &[u8; 12],
        aad: &[u8],
        plaintext: &[u8],
        sealed: &mut [u8],
    ) -> Result<(), Failure> {
        // SAFETY: the CPU has NEON.
        unsafe { hacl::seal(key, nonce, aad, plaintext, sealed) }
    }

    pub(crate) fn open(
        self,
        key: &[u8; 32],
        nonce: &[u8; 12],
        aad: &[u8],
        sealed: &[u8],
        plaintext: &mut [u8],
    ) -> Result<(), Failure> {
        // SAFETY: the CPU has NEON.
        unsafe { hacl::open(key, nonce, aad, sealed, plaintext) }
    }

    pub(crate) fn blake2s(self, key: &[u8], message: &[u8], digest: &mut [u8]) {
        // SAFETY: the CPU has NEON.
        unsafe { hacl::blake2s(key, message, digest) }
    }
}
