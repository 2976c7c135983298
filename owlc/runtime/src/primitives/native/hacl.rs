//! Bindings to HACL*'s vector AEAD and BLAKE2s, which both architectures use.
//!
//! The functions check every length. They are unsafe for one reason: the caller must know that
//! the CPU has the instructions, which are AVX2 on x86-64 and NEON on arm64.

#![allow(unsafe_code)]

use crate::primitives::{Failure, TAG_LEN};

unsafe extern "C" {
    #[cfg_attr(
        native_x86_64,
        link_name = "Hacl_AEAD_Chacha20Poly1305_Simd256_encrypt"
    )]
    #[cfg_attr(
        native_aarch64,
        link_name = "Hacl_AEAD_Chacha20Poly1305_Simd128_encrypt"
    )]
    fn encrypt(
        output: *mut u8,
        tag: *mut u8,
        input: *const u8,
        input_len: u32,
        aad: *const u8,
        aad_len: u32,
        key: *const u8,
        nonce: *const u8,
    );

    /// Returns zero if the tag holds, and writes nothing otherwise.
    #[cfg_attr(
        native_x86_64,
        link_name = "Hacl_AEAD_Chacha20Poly1305_Simd256_decrypt"
    )]
    #[cfg_attr(
        native_aarch64,
        link_name = "Hacl_AEAD_Chacha20Poly1305_Simd128_decrypt"
    )]
    fn decrypt(
        output: *mut u8,
        input: *const u8,
        input_len: u32,
        aad: *const u8,
        aad_len: u32,
        key: *const u8,
        nonce: *const u8,
        tag: *const u8,
    ) -> u32;

    fn Hacl_Hash_Blake2s_Simd128_hash_with_key(
        output: *mut u8,
        output_len: u32,
        input: *const u8,
        input_len: u32,
        key: *const u8,
        key_len: u32,
    );
}

fn length_u32(bytes: &[u8]) -> Result<u32, Failure> {
    bytes.len().try_into().map_err(|_| Failure)
}

pub(super) unsafe fn seal(
    key: &[u8; 32],
    nonce: &[u8; 12],
    aad: &[u8],
    plaintext: &[u8],
    sealed: &mut [u8],
) -> Result<(), Failure> {
    let (ciphertext, tag) = sealed.split_last_chunk_mut::<TAG_LEN>().ok_or(Failure)?;
    if ciphertext.len() != plaintext.len() {
        return Err(Failure);
    }
    // SAFETY: each pointer is valid for the length passed with it or fixed by its type, and
    // `ciphertext` is as long as `plaintext`.
    unsafe {
        encrypt(
            ciphertext.as_mut_ptr(),
            tag.as_mut_ptr(),
            plaintext.as_ptr(),
            length_u32(plaintext)?,
            aad.as_ptr(),
            length_u32(aad)?,
            key.as_ptr(),
            nonce.as_ptr(),
        );
    }
    Ok(())
}

pub(super) unsafe fn open(
    key: &[u8; 32],
    nonce: &[u8; 12],
    aad: &[u8],
    sealed: &[u8],
    plaintext: &mut [u8],
) -> Result<(), Failure> {
    let (ciphertext, tag) = sealed.split_last_chunk::<TAG_LEN>().ok_or(Failure)?;
    if ciphertext.len() != plaintext.len() {
        return Err(Failure);
    }
    // SAFETY: as in `seal`.
    let status = unsafe {
        decrypt(
            plaintext.as_mut_ptr(),
            ciphertext.as_ptr(),
            length_u32(ciphertext)?,
            aad.as_ptr(),
            length_u32(aad)?,
            key.as_ptr(),
            nonce.as_ptr(),
            tag.as_ptr(),
        )
    };
    if status == 0 { Ok(()) } else { Err(Failure) }
}

pub(super) unsafe fn blake2s(key: &[u8], message: &[u8], digest: &mut [u8]) {
    assert!(key.len() <= 32 && (1..=32).contains(&digest.len()));
    let length = length_u32(message).expect("only short messages are gathered");
    // SAFETY: each pointer is valid for the length passed with it, and those are within the
    // limits checked above.
    unsafe {
        Hacl_Hash_Blake2s_Simd128_hash_with_key(
            digest.as_mut_ptr(),
            digest.len() as u32,
            message.as_ptr(),
            length,
            key.as_ptr(),
            key.len() as u32,
        );
    }
}
