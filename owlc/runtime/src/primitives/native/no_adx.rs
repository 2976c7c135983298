//! Stands in for the X25519 of x86-64 where that was not built: the type has no values.

#[derive(Debug, Clone, Copy)]
pub(crate) enum Adx {}

impl Adx {
    pub(crate) fn detect() -> Option<Self> {
        None
    }

    pub(crate) fn x25519_public(self, _: &mut [u8; 32], _: &[u8; 32]) {
        match self {}
    }

    pub(crate) fn x25519(self, _: &mut [u8; 32], _: &[u8; 32], _: &[u8; 32]) -> bool {
        match self {}
    }
}
