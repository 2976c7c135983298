//! BLAKE2s (RFC 7693), SHA-256, and HMAC (RFC 2104) and HKDF (RFC 5869) over either.
//!
//! A message is a list of parts, hashed as their concatenation.

use libcrux_blake2::Blake2sBuilder;
use libcrux_sha2::{Digest, Sha256};
use zeroize::{Zeroize, Zeroizing};

use super::{Failure, Vector, vector};

const BLOCK_LEN: usize = 64;
const DIGEST_LEN: usize = 32;

/// libcrux takes 32-bit lengths, so longer parts are fed in pieces.
const LONGEST_UPDATE: usize = 1 << 30;

/// The vector BLAKE2s takes one slice. A message up to this long is gathered for it.
const LONGEST_GATHERED: usize = 256;

/// The hash under HMAC and HKDF.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hash {
    /// BLAKE2s with a 32-byte digest.
    Blake2s,
    /// SHA-256.
    Sha256,
}

trait Message<'a>: Iterator<Item = &'a [u8]> + Clone {}
impl<'a, T: Iterator<Item = &'a [u8]> + Clone> Message<'a> for T {}

pub(crate) fn blake2s(parts: &[&[u8]]) -> [u8; 32] {
    digest(Hash::Blake2s, parts.iter().copied())
}

pub(crate) fn sha256(parts: &[&[u8]]) -> [u8; 32] {
    digest(Hash::Sha256, parts.iter().copied())
}

/// Keyed BLAKE2s. Fails unless the key has 1 to 32 bytes.
pub(crate) fn blake2s_mac(key: &[u8], parts: &[&[u8]]) -> Result<[u8; 16], Failure> {
    if !(1..=32).contains(&key.len()) {
        return Err(Failure);
    }
    let mut tag = [0; 16];
    blake2s_with(vector(), key, parts.iter().copied(), &mut tag);
    Ok(tag)
}

pub(crate) fn hmac(hash: Hash, key: &[u8], parts: &[&[u8]]) -> [u8; 32] {
    hmac_of(hash, key, parts.iter().copied())
}

/// Extracts from `ikm`, then expands to fill `okm`. Fails if that takes more than 255 blocks.
pub(crate) fn hkdf(
    hash: Hash,
    salt: &[u8],
    ikm: &[&[u8]],
    info: &[&[u8]],
    okm: &mut [u8],
) -> Result<(), Failure> {
    hkdf_expand(hash, &*Zeroizing::new(hmac(hash, salt, ikm)), info, okm)
}

/// Fills `okm` from a key that is already uniform. Fails if that takes more than 255 blocks.
pub(crate) fn hkdf_expand(
    hash: Hash,
    key: &[u8],
    info: &[&[u8]],
    okm: &mut [u8],
) -> Result<(), Failure> {
    if okm.len() > usize::from(u8::MAX) * DIGEST_LEN {
        return Err(Failure);
    }

    let mut block = Zeroizing::new([0; DIGEST_LEN]);
    for (chunk, number) in okm.chunks_mut(DIGEST_LEN).zip(1..=u8::MAX) {
        let previous = if number == 1 { &[] } else { &block[..] };
        let number = [number];
        let message = [previous].into_iter().chain(info.iter().copied());
        *block = hmac_of(hash, key, message.chain([&number[..]]));
        chunk.copy_from_slice(&block[..chunk.len()]);
    }
    Ok(())
}

fn hmac_of<'a>(hash: Hash, key: &[u8], message: impl Message<'a>) -> [u8; 32] {
    let mut pad = Zeroizing::new([0; BLOCK_LEN]);
    if key.len() > BLOCK_LEN {
        pad[..DIGEST_LEN].copy_from_slice(&digest(hash, [key].into_iter()));
    } else {
        pad[..key.len()].copy_from_slice(key);
    }
    pad.iter_mut().for_each(|byte| *byte ^= 0x36);
    // Reborrowing shortens the parts' lifetime to the pad's.
    let message = message.map(|part| &part[..part.len()]);
    let inner = Zeroizing::new(digest(hash, [&pad[..]].into_iter().chain(message)));
    pad.iter_mut().for_each(|byte| *byte ^= 0x36 ^ 0x5c);
    digest(hash, [&pad[..], &inner[..]].into_iter())
}

fn digest<'a>(hash: Hash, message: impl Message<'a>) -> [u8; 32] {
    let mut digest = [0; DIGEST_LEN];
    match hash {
        Hash::Blake2s => blake2s_with(vector(), &[], message, &mut digest),
        Hash::Sha256 => {
            let mut state = Sha256::new();
            pieces(message).for_each(|piece| state.update(piece));
            state.finish(&mut digest);
        }
    }
    digest
}

/// `key` has at most 32 bytes and `digest` 1 to 32.
pub(super) fn blake2s_with<'a>(
    cpu: Option<Vector>,
    key: &[u8],
    message: impl Iterator<Item = &'a [u8]> + Clone,
    digest: &mut [u8],
) {
    let length: usize = message.clone().map(<[u8]>::len).sum();
    match cpu {
        Some(cpu) if length <= LONGEST_GATHERED => {
            let mut gathered = [0; LONGEST_GATHERED];
            let mut filled = 0;
            for part in message {
                gathered[filled..][..part.len()].copy_from_slice(part);
                filled += part.len();
            }
            cpu.blake2s(key, &gathered[..length], digest);
            gathered[..length].zeroize();
        }
        _ => portable_blake2s(key, message, digest).expect("the lengths are BLAKE2s's own"),
    }
}

fn portable_blake2s<'a>(
    key: &[u8],
    message: impl Message<'a>,
    digest: &mut [u8],
) -> Result<(), libcrux_blake2::Error> {
    let builder = Blake2sBuilder::new_keyed_dynamic(key)?;
    let mut state = builder.build_var_digest_len(digest.len() as u8)?;
    pieces(message).try_for_each(|piece| state.update(piece))?;
    state.finalize(digest).map(drop)
}

fn pieces<'a>(message: impl Message<'a>) -> impl Iterator<Item = &'a [u8]> {
    message.flat_map(|part| part.chunks(LONGEST_UPDATE))
}
