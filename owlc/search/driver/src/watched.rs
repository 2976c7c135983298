//! The runtime, with each stateful encryption noted on its way through.

use std::cell::RefCell;

pub use owl_runtime::*;

thread_local! {
    pub(crate) static SEALS: RefCell<Vec<[Vec<u8>; 2]>> = RefCell::default();
}

fn note(key: &dyn Data, nonce: &dyn Data) {
    SEALS.with_borrow_mut(|seals| {
        seals.push([key, nonce].map(|data| declassify_vec(data, Declassify)))
    });
}

/// As [`owl_runtime::seal`].
pub fn seal<const N: usize>(
    cipher: Cipher,
    key: &Secret<32>,
    nonce: &dyn Data,
    text: &dyn Data,
    aad: &dyn Data,
) -> Result<[u8; N], Fault> {
    note(key, nonce);
    owl_runtime::seal(cipher, key, nonce, text, aad)
}

/// As [`owl_runtime::seal_vec`].
pub fn seal_vec(
    cipher: Cipher,
    key: &Secret<32>,
    nonce: &dyn Data,
    text: &dyn Data,
    aad: &dyn Data,
) -> Result<Vec<u8>, Fault> {
    note(key, nonce);
    owl_runtime::seal_vec(cipher, key, nonce, text, aad)
}

/// As [`owl_runtime::Output`].
pub struct Output<'a>(pub(crate) owl_runtime::Output<'a>);

impl Output<'_> {
    /// As [`owl_runtime::Output::write`].
    pub fn write<const K: usize>(&mut self, fields: [&dyn Public; K]) -> Result<(), Fault> {
        self.0.write(fields)
    }

    /// As [`owl_runtime::Output::write_sealed`].
    pub fn write_sealed<const K: usize>(
        &mut self,
        header: [&dyn Public; K],
        cipher: Cipher,
        key: &Secret<32>,
        nonce: &dyn Data,
        text: &dyn Data,
        aad: &dyn Data,
    ) -> Result<(), Fault> {
        note(key, nonce);
        self.0.write_sealed(header, cipher, key, nonce, text, aad)
    }
}
