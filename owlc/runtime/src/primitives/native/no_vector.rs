//! Stands in for the vector code where none was built: the type has no values.

use crate::primitives::Failure;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Vector {}

impl Vector {
    pub(crate) fn detect() -> Option<Self> {
        None
    }

    #[cfg(test)]
    pub(crate) fn baseline() -> Option<Self> {
        None
    }

    pub(crate) fn name(self) -> &'static str {
        match self {}
    }

    pub(crate) fn seal(
        self,
        _: &[u8; 32],
        _: &[u8; 12],
        _: &[u8],
        _: &[u8],
        _: &mut [u8],
    ) -> Result<(), Failure> {
        match self {}
    }

    pub(crate) fn open(
        self,
        _: &[u8; 32],
        _: &[u8; 12],
        _: &[u8],
        _: &[u8],
        _: &mut [u8],
    ) -> Result<(), Failure> {
        match self {}
    }

    pub(crate) fn blake2s(self, _: &[u8], _: &[u8], _: &mut [u8]) {
        match self {}
    }
}
