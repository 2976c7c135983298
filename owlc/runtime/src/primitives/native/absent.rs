//! Stands in for the native code where none was built: these types have no values.

use super::Failure;

#[derive(Debug, Clone, Copy)]
pub(super) enum Avx2 {}

impl Avx2 {
    pub(super) fn detect() -> Option<Self> {
        None
    }

    #[cfg(test)]
    pub(super) fn without_avx512() -> Option<Self> {
        None
    }

    pub(super) fn seal(
        self,
        _: &[u8; 32],
        _: &[u8; 12],
        _: &[u8],
        _: &[u8],
        _: &mut [u8],
    ) -> Result<(), Failure> {
        match self {}
    }

    pub(super) fn open(
        self,
        _: &[u8; 32],
        _: &[u8; 12],
        _: &[u8],
        _: &[u8],
        _: &mut [u8],
    ) -> Result<(), Failure> {
        match self {}
    }

    pub(super) fn blake2s(self, _: &[u8], _: &[u8], _: &mut [u8]) {
        match self {}
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Adx {}

impl Adx {
    pub(super) fn detect() -> Option<Self> {
        None
    }

    pub(super) fn x25519_public(self, _: &mut [u8; 32], _: &[u8; 32]) {
        match self {}
    }

    pub(super) fn x25519(self, _: &mut [u8; 32], _: &[u8; 32], _: &[u8; 32]) -> bool {
        match self {}
    }
}
