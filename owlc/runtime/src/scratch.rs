//! Room on the stack for one intermediate value, so that a routine need not allocate.

use crate::primitives::TAG_LEN;
use crate::secret::raw;
use crate::{Cipher, Data, Declassify, Fault, Public, SecretSlice};

/// Room is zeroed before use, so a short value takes a short array: a header, or a packet.
const TINY: usize = 64;
const SMALL: usize = 1536;

#[allow(clippy::large_enum_variant, reason = "a box would allocate")]
enum Room<const N: usize> {
    Unused,
    Tiny([u8; TINY]),
    Small([u8; SMALL]),
    Large([u8; N]),
    Heap(Vec<u8>),
}

/// Holds one value: on the stack if that has at most `N` bytes, and else on the heap.
/// A secret one is erased on drop.
pub struct Scratch<const N: usize> {
    room: Room<N>,
    /// How many bytes at the start are secret.
    secret: usize,
}

/// An empty scratch. An `N` below 1,536 does not compile.
#[inline(always)]
pub fn scratch<const N: usize>() -> Scratch<N> {
    const { assert!(N >= SMALL) };
    Scratch {
        room: Room::Unused,
        secret: 0,
    }
}

impl<const N: usize> Scratch<N> {
    #[inline(always)]
    fn bytes(&mut self) -> &mut [u8] {
        match &mut self.room {
            Room::Unused => &mut [],
            Room::Tiny(bytes) => bytes,
            Room::Small(bytes) => bytes,
            Room::Large(bytes) => bytes,
            Room::Heap(bytes) => bytes,
        }
    }

    #[inline(always)]
    fn erase(&mut self) {
        let length = std::mem::take(&mut self.secret);
        if length > 0 {
            let secret = &mut self.bytes()[..length];
            // `zeroize` stores one byte at a time, which takes as long as the cipher.
            secret.fill(0);
            zeroize::optimization_barrier(secret);
        }
    }

    #[inline(always)]
    fn take(&mut self, length: usize, is_secret: bool) -> &mut [u8] {
        self.erase();
        if length <= TINY {
            self.room = Room::Tiny([0; TINY]);
        } else if length <= SMALL {
            self.room = Room::Small([0; SMALL]);
        } else if length <= N {
            self.room = Room::Large([0; N]);
        } else {
            self.room = Room::Heap(vec![0; length]);
        }
        self.secret = if is_secret { length } else { 0 };
        &mut self.bytes()[..length]
    }

    #[inline(always)]
    fn joined(&mut self, parts: &[&[u8]], is_secret: bool) -> &[u8] {
        let whole = self.take(parts.iter().map(|part| part.len()).sum(), is_secret);
        let mut start = 0;
        for part in parts {
            whole[start..][..part.len()].copy_from_slice(part);
            start += part.len();
        }
        whole
    }

    #[inline(always)]
    fn xored(&mut self, left: &[u8], right: &[u8], is_secret: bool) -> &[u8] {
        let result = self.take(left.len().min(right.len()), is_secret);
        for ((byte, left), right) in result.iter_mut().zip(left).zip(right) {
            *byte = left ^ right;
        }
        result
    }

    /// As [`concat`](crate::concat).
    #[inline(always)]
    pub fn concat<const K: usize>(&mut self, parts: [&dyn Public; K]) -> &[u8] {
        self.joined(&parts.map(raw), false)
    }

    /// As [`secret_concat`](crate::secret_concat).
    #[inline(always)]
    pub fn secret_concat<const K: usize>(&mut self, parts: [&dyn Data; K]) -> SecretSlice<'_> {
        SecretSlice(self.joined(&parts.map(raw), true))
    }

    /// As [`xor`](crate::xor).
    #[inline(always)]
    pub fn xor(&mut self, left: &dyn Public, right: &dyn Public) -> &[u8] {
        self.xored(raw(left), raw(right), false)
    }

    /// As [`secret_xor`](crate::secret_xor).
    #[inline(always)]
    pub fn secret_xor(&mut self, left: &dyn Data, right: &dyn Data) -> SecretSlice<'_> {
        SecretSlice(self.xored(raw(left), raw(right), true))
    }

    /// As [`seal_vec`](crate::seal_vec).
    #[inline(always)]
    pub fn seal_vec(
        &mut self,
        cipher: Cipher,
        key: &dyn Data,
        nonce: &dyn Data,
        plaintext: &dyn Data,
        aad: &dyn Data,
    ) -> Result<&[u8], Fault> {
        let sealed = self.take(raw(plaintext).len() + TAG_LEN, false);
        cipher.seal(key, nonce, plaintext, aad, sealed)?;
        Ok(sealed)
    }

    /// As [`open_vec`](crate::open_vec).
    #[inline(always)]
    pub fn open_vec(
        &mut self,
        cipher: Cipher,
        key: &dyn Data,
        nonce: &dyn Data,
        sealed: &dyn Data,
        aad: &dyn Data,
        _: Declassify,
    ) -> Option<SecretSlice<'_>> {
        let plaintext = self.take(raw(sealed).len().checked_sub(TAG_LEN)?, true);
        cipher.open(key, nonce, sealed, aad, plaintext)?;
        Some(SecretSlice(plaintext))
    }
}

impl<const N: usize> Drop for Scratch<N> {
    #[inline(always)]
    fn drop(&mut self) {
        self.erase();
    }
}
