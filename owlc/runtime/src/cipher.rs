//! Authenticated encryption with a given nonce.

use crate::bytes::exactly;
use crate::primitives::{self, TAG_LEN};
use crate::secret::raw;
use crate::{Data, Declassify, Fault, Secret, SecretVec};

/// An AEAD with a 16-byte tag after the ciphertext, and a 32-byte key unless it says otherwise.
///
/// A nonce shorter than the cipher's is padded with zeros in front.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cipher {
    /// RFC 8439, with a nonce of 12 bytes.
    ChaCha20Poly1305,
    /// With a nonce of 24 bytes.
    XChaCha20Poly1305,
    /// With a key of 16 bytes and a nonce of 12.
    #[cfg(feature = "aes-gcm")]
    Aes128Gcm,
}

/// Stands for a plaintext that now lies at the start of the caller's exit buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delivered(usize);

impl Delivered {
    /// The length of the plaintext.
    pub fn len(self) -> usize {
        self.0
    }

    /// Whether the plaintext is empty.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

#[inline]
fn padded<const N: usize>(nonce: &dyn Data) -> Result<[u8; N], Fault> {
    let nonce = raw(nonce);
    let start = N.checked_sub(nonce.len()).ok_or(Fault::Length)?;
    let mut padded = [0; N];
    padded[start..].copy_from_slice(nonce);
    Ok(padded)
}

impl Cipher {
    #[inline]
    pub(crate) fn seal(
        self,
        key: &dyn Data,
        nonce: &dyn Data,
        plaintext: &dyn Data,
        aad: &dyn Data,
        sealed: &mut [u8],
    ) -> Result<(), Fault> {
        let (key, text, aad) = (raw(key), raw(plaintext), raw(aad));
        let outcome = match self {
            Self::ChaCha20Poly1305 => {
                primitives::chacha20poly1305_seal(exactly(key)?, &padded(nonce)?, aad, text, sealed)
            }
            Self::XChaCha20Poly1305 => primitives::xchacha20poly1305_seal(
                exactly(key)?,
                &padded(nonce)?,
                aad,
                text,
                sealed,
            ),
            #[cfg(feature = "aes-gcm")]
            Self::Aes128Gcm => {
                primitives::gcm::seal(exactly(key)?, &padded(nonce)?, aad, text, sealed)
            }
        };
        outcome.map_err(|_| Fault::Length)
    }

    #[inline]
    pub(crate) fn open(
        self,
        key: &dyn Data,
        nonce: &dyn Data,
        sealed: &dyn Data,
        aad: &dyn Data,
        text: &mut [u8],
    ) -> Option<()> {
        let (key, sealed, aad) = (raw(key), raw(sealed), raw(aad));
        let outcome = match self {
            Self::ChaCha20Poly1305 => primitives::chacha20poly1305_open(
                exactly(key).ok()?,
                &padded(nonce).ok()?,
                aad,
                sealed,
                text,
            ),
            Self::XChaCha20Poly1305 => primitives::xchacha20poly1305_open(
                exactly(key).ok()?,
                &padded(nonce).ok()?,
                aad,
                sealed,
                text,
            ),
            #[cfg(feature = "aes-gcm")]
            Self::Aes128Gcm => {
                primitives::gcm::open(exactly(key).ok()?, &padded(nonce).ok()?, aad, sealed, text)
            }
        };
        outcome.ok()
    }
}

/// A ciphertext of `N` bytes with its tag. Halts if the plaintext or the nonce does not fit.
pub fn seal<const N: usize>(
    cipher: Cipher,
    key: &dyn Data,
    nonce: &dyn Data,
    plaintext: &dyn Data,
    aad: &dyn Data,
) -> Result<[u8; N], Fault> {
    let mut sealed = [0; N];
    cipher.seal(key, nonce, plaintext, aad, &mut sealed)?;
    Ok(sealed)
}

/// As [`seal`], for a plaintext of any length.
pub fn seal_vec(
    cipher: Cipher,
    key: &dyn Data,
    nonce: &dyn Data,
    plaintext: &dyn Data,
    aad: &dyn Data,
) -> Result<Vec<u8>, Fault> {
    let mut sealed = vec![0; raw(plaintext).len() + TAG_LEN];
    cipher.seal(key, nonce, plaintext, aad, &mut sealed)?;
    Ok(sealed)
}

/// The plaintext, if the tag holds and it has `N` bytes.
pub fn open<const N: usize>(
    cipher: Cipher,
    key: &dyn Data,
    nonce: &dyn Data,
    sealed: &dyn Data,
    aad: &dyn Data,
    _: Declassify,
) -> Option<Secret<N>> {
    let mut plaintext = Secret([0; N]);
    cipher.open(key, nonce, sealed, aad, &mut plaintext.0)?;
    Some(plaintext)
}

/// As [`open`], for a plaintext of any length.
pub fn open_vec(
    cipher: Cipher,
    key: &dyn Data,
    nonce: &dyn Data,
    sealed: &dyn Data,
    aad: &dyn Data,
    _: Declassify,
) -> Option<SecretVec> {
    let mut plaintext = SecretVec(vec![0; raw(sealed).len().checked_sub(TAG_LEN)?]);
    cipher.open(key, nonce, sealed, aad, &mut plaintext.0)?;
    Some(plaintext)
}

/// [`open_vec`] and [`deliver`] in one pass. `exit` is untouched unless the tag holds.
///
/// Halts if the plaintext would not fit, whether or not the tag holds.
#[inline]
pub fn open_into(
    exit: &mut [u8],
    cipher: Cipher,
    key: &dyn Data,
    nonce: &dyn Data,
    sealed: &dyn Data,
    aad: &dyn Data,
    _: Declassify,
) -> Result<Option<Delivered>, Fault> {
    let Some(length) = raw(sealed).len().checked_sub(TAG_LEN) else {
        return Ok(None);
    };
    let plaintext = exit.get_mut(..length).ok_or(Fault::NoRoom)?;
    Ok(cipher
        .open(key, nonce, sealed, aad, plaintext)
        .map(|()| Delivered(length)))
}

/// Hands a plaintext to the caller, at the start of `exit`.
pub fn deliver(exit: &mut [u8], plaintext: &dyn Data) -> Result<Delivered, Fault> {
    let plaintext = raw(plaintext);
    let room = exit.get_mut(..plaintext.len()).ok_or(Fault::NoRoom)?;
    room.copy_from_slice(plaintext);
    Ok(Delivered(plaintext.len()))
}
