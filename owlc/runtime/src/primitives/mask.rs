//! Keyed functions from 16 bytes to 16, as QUIC's header protection has them (RFC 9001, section 5.4).
//!
//! libcrux exposes neither a block of AES nor one of ChaCha20, so these are RustCrypto's.

use aes::cipher::{BlockCipherEncrypt, KeyInit};
use chacha20::cipher::{KeyIvInit, StreamCipherCore};
use chacha20::variants::Ietf;
use chacha20::{ChaChaCore, R20};

/// The encryption of one block.
pub fn aes128(key: &[u8; 16], sample: &[u8; 16]) -> [u8; 16] {
    let mut block = (*sample).into();
    aes::Aes128Enc::new(key.into()).encrypt_block(&mut block);
    block.into()
}

/// The start of the block of key stream whose counter and nonce are `sample`.
pub fn chacha20(key: &[u8; 32], sample: &[u8; 16]) -> [u8; 16] {
    let [a, b, c, d, nonce @ ..] = sample;
    let mut core = ChaChaCore::<R20, Ietf>::new(key.into(), nonce.into());
    core.set_block_pos(u32::from_le_bytes([*a, *b, *c, *d]));
    let mut block = Default::default();
    core.write_keystream_block(&mut block);
    std::array::from_fn(|at| block[at])
}

#[cfg(test)]
mod tests {
    /// A sample comes from the network, and may name the last block of the stream.
    #[test]
    fn the_greatest_counter_gives_a_mask() {
        assert_ne!(super::chacha20(&[1; 32], &[0xff; 16]), [0; 16]);
    }
}
