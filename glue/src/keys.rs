//! Long-term keys, as the control socket sets and reports them.

use std::fmt;

use owl_generated::peers;
use owl_generated::runtime::Secret;
use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

/// An X25519 public key.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct PublicKey([u8; 32]);

impl PublicKey {
    /// Takes any bytes. No handshake succeeds with a weak key, such as all zeros.
    pub fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    /// The key as it appears on the wire.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

/// An X25519 private key: erased on drop, never printed, compared in constant time.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct PrivateKey(pub(crate) KeyBytes);

impl PrivateKey {
    /// Clamps the key, which is how `wg` expects to read it back.
    pub fn from_bytes(bytes: &[u8; 32]) -> Self {
        let mut key = Zeroizing::new(*bytes);
        key[0] &= 0b1111_1000;
        key[31] &= 0b0111_1111;
        key[31] |= 0b0100_0000;
        Self(KeyBytes(key))
    }

    /// The clamped key.
    pub fn to_bytes(&self) -> Zeroizing<[u8; 32]> {
        self.0.0.clone()
    }

    /// Derives the public key, at the cost of a scalar multiplication.
    pub fn public_key(&self) -> PublicKey {
        PublicKey(*peers::own_identity(&self.0.to_secret()).public_key())
    }
}

/// A preshared key: erased on drop, never printed, compared in constant time.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct PresharedKey(pub(crate) KeyBytes);

impl PresharedKey {
    /// On the wire, a key of zeros is the same as no key.
    pub fn from_bytes(bytes: &[u8; 32]) -> Self {
        Self(KeyBytes(Zeroizing::new(*bytes)))
    }

    /// The key as it was given.
    pub fn to_bytes(&self) -> Zeroizing<[u8; 32]> {
        self.0.0.clone()
    }
}

/// Kept beside the core's own copy, which cannot be read back.
#[derive(Clone)]
pub(crate) struct KeyBytes(Zeroizing<[u8; 32]>);

impl KeyBytes {
    pub(crate) fn to_secret(&self) -> Secret<32> {
        Secret::from_bytes(&self.0)
    }
}

impl PartialEq for KeyBytes {
    fn eq(&self, other: &Self) -> bool {
        self.0.ct_eq(other.0.as_slice()).into()
    }
}

impl Eq for KeyBytes {}

impl fmt::Debug for KeyBytes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("<redacted>")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn private_keys_are_clamped() {
        let ones = PrivateKey::from_bytes(&[0xff; 32]).to_bytes();
        assert_eq!((ones[0], ones[1], ones[31]), (0xf8, 0xff, 0x7f));
        let zeros = PrivateKey::from_bytes(&[0; 32]).to_bytes();
        assert_eq!((zeros[0], zeros[31]), (0, 0x40));
    }

    #[test]
    fn keys_compare_by_every_byte() {
        let key = PresharedKey::from_bytes(&[7; 32]);
        assert_eq!(key, key.clone());
        for position in 0..32 {
            let mut other = key.to_bytes();
            other[position] ^= 1;
            assert_ne!(key, PresharedKey::from_bytes(&other));
        }
    }

    #[test]
    fn secrets_are_not_printed() {
        let private = PrivateKey::from_bytes(&[9; 32]);
        let preshared = PresharedKey::from_bytes(&[9; 32]);
        assert_eq!(format!("{private:?}"), "PrivateKey(<redacted>)");
        assert_eq!(format!("{preshared:?}"), "PresharedKey(<redacted>)");
    }
}
