//! Hashing, key derivation, MACs and Diffie-Hellman.
//!
//! An operand given as an array of parts stands for their concatenation.

use crate::bytes::exactly;
use crate::secret::raw;
use crate::{Data, Declassify, Fault, Hash, Public, Secret, primitives};

/// A MAC with 16 bytes of output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mac {
    /// Keyed BLAKE2s. Halts unless the key has 1 to 32 bytes.
    Blake2s,
    /// The first half of HMAC.
    Hmac(Hash),
    /// One block of AES-128. Halts unless key and message have 16 bytes.
    #[cfg(feature = "masks")]
    Aes128,
    /// Key stream of ChaCha20, at the counter and nonce that the message holds.
    /// Halts unless the key has 32 bytes and the message 16.
    #[cfg(feature = "masks")]
    ChaCha20,
}

fn digest(algorithm: Hash, parts: &[&[u8]]) -> [u8; 32] {
    match algorithm {
        Hash::Blake2s => primitives::blake2s(parts),
        Hash::Sha256 => primitives::sha256(parts),
    }
}

/// The hash of public bytes.
pub fn hash<const K: usize>(algorithm: Hash, parts: [&dyn Public; K]) -> [u8; 32] {
    digest(algorithm, &parts.map(raw))
}

/// The hash of bytes that may be secret.
pub fn secret_hash<const K: usize>(algorithm: Hash, parts: [&dyn Data; K]) -> Secret<32> {
    Secret(digest(algorithm, &parts.map(raw)))
}

/// HMAC (RFC 2104), for deriving secrets.
pub fn hmac<const K: usize>(algorithm: Hash, key: &dyn Data, parts: [&dyn Data; K]) -> Secret<32> {
    Secret(primitives::hmac(algorithm, raw(key), &parts.map(raw)))
}

/// HKDF (RFC 5869). Asking for more than it can give does not compile.
pub fn kdf<const N: usize, const K: usize, const I: usize>(
    algorithm: Hash,
    salt: &dyn Data,
    ikm: [&dyn Data; K],
    info: [&dyn Data; I],
) -> Secret<N> {
    const { assert!(N <= 255 * 32) };
    let mut output = Secret([0; N]);
    primitives::hkdf(
        algorithm,
        raw(salt),
        &ikm.map(raw),
        &info.map(raw),
        &mut output.0,
    )
    .expect("the length was checked at compile time");
    output
}

/// HKDF-Expand alone. Asking for more than it can give does not compile.
pub fn expand<const N: usize, const I: usize>(
    algorithm: Hash,
    key: &dyn Data,
    info: [&dyn Data; I],
) -> Secret<N> {
    const { assert!(N <= 255 * 32) };
    let mut output = Secret([0; N]);
    primitives::hkdf_expand(algorithm, raw(key), &info.map(raw), &mut output.0)
        .expect("the length was checked at compile time");
    output
}

/// A tag, which is public.
pub fn mac<const K: usize>(
    algorithm: Mac,
    key: &dyn Data,
    message: [&dyn Data; K],
) -> Result<[u8; 16], Fault> {
    match algorithm {
        Mac::Blake2s => {
            primitives::blake2s_mac(raw(key), &message.map(raw)).map_err(|_| Fault::Length)
        }
        Mac::Hmac(hash) => Ok(self::hmac(hash, key, message).part::<0, 16>().0),
        #[cfg(feature = "masks")]
        Mac::Aes128 => Ok(primitives::mask::aes128(
            exactly(raw(key))?,
            &block(message)?,
        )),
        #[cfg(feature = "masks")]
        Mac::ChaCha20 => Ok(primitives::mask::chacha20(
            exactly(raw(key))?,
            &block(message)?,
        )),
    }
}

#[cfg(feature = "masks")]
#[inline]
fn block<const K: usize>(parts: [&dyn Data; K]) -> Result<[u8; 16], Fault> {
    let (mut block, mut filled) = ([0; 16], 0);
    for part in parts.map(raw) {
        let room = block[filled..].get_mut(..part.len()).ok_or(Fault::Length)?;
        room.copy_from_slice(part);
        filled += part.len();
    }
    exactly(&block[..filled]).copied()
}

/// As [`mac`]. A tag tells something of its message, so this one is secret.
pub fn secret_mac<const K: usize>(
    algorithm: Mac,
    key: &dyn Data,
    message: [&dyn Data; K],
) -> Result<Secret<16>, Fault> {
    mac(algorithm, key, message).map(Secret)
}

/// Whether `tag` is the tag of `message`.
pub fn mac_verify<const K: usize>(
    algorithm: Mac,
    key: &dyn Data,
    message: [&dyn Data; K],
    tag: &dyn Data,
    _: Declassify,
) -> bool {
    mac(algorithm, key, message).is_ok_and(|right| primitives::equal(&Secret(right).0, raw(tag)))
}

/// The X25519 public key.
pub fn dh_public(secret: &Secret<32>) -> [u8; 32] {
    primitives::x25519_public(&secret.0)
}

/// The X25519 shared secret. Halts if it is all zero, which depends on `public` alone.
pub fn dh_combine(public: &dyn Data, secret: &Secret<32>) -> Result<Secret<32>, Fault> {
    let shared = primitives::x25519(&secret.0, exactly(raw(public))?);
    shared.map(Secret).map_err(|_| Fault::WeakKey)
}

/// Whether [`dh_combine`] accepts `public`.
pub fn is_group_element(public: &dyn Public) -> bool {
    exactly::<32>(raw(public)).is_ok_and(|point| {
        let mut point = *point;
        // X25519 ignores the top bit.
        point[31] &= 0x7f;
        !SMALL_ORDER.contains(&point)
    })
}

/// Every 255-bit encoding of a point of small order on the curve or its twist:
/// 0, 1, p - 1, p, p + 1 and the two of order 8.
const SMALL_ORDER: [[u8; 32]; 7] = [
    point(0x00, 0x00, 0x00),
    point(0x01, 0x00, 0x00),
    point(0xec, 0xff, 0x7f),
    point(0xed, 0xff, 0x7f),
    point(0xee, 0xff, 0x7f),
    *b"\xe0\xeb\x7a\x7c\x3b\x41\xb8\xae\x16\x56\xe3\xfa\xf1\x9f\xc4\x6a\
       \xda\x09\x8d\xeb\x9c\x32\xb1\xfd\x86\x62\x05\x16\x5f\x49\xb8\x00",
    *b"\x5f\x9c\x95\xbc\xa3\x50\x8c\x24\xb1\xd0\xb1\x55\x9c\x83\xef\x5b\
       \x04\x44\x5c\xc4\x58\x1c\x8e\x86\xd8\x22\x4e\xdd\xd0\x9f\x11\x57",
];

const fn point(first: u8, middle: u8, last: u8) -> [u8; 32] {
    let mut bytes = [middle; 32];
    bytes[0] = first;
    bytes[31] = last;
    bytes
}
