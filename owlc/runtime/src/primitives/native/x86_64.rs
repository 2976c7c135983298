//! Bindings to HACL* and libjade on x86-64, and the RFC 8439 composition over them.
//!
//! A value of [`Vector`] or [`Adx`] shows that the CPU has those instructions.

#![allow(unsafe_code)]

use std::arch::x86_64::_mm256_zeroupper;
use std::mem::MaybeUninit;

use zeroize::Zeroize;

use super::hacl;
use crate::primitives::{Failure, TAG_LEN, equal};

/// Takes a length, output, input, key, nonce and first block number.
type ChaCha20 = unsafe extern "C" fn(u32, *mut u8, *const u8, *const u8, *const u8, u32);

unsafe extern "C" {
    fn Hacl_Chacha20_Vec256_chacha20_encrypt_256(
        length: u32,
        output: *mut u8,
        input: *const u8,
        key: *const u8,
        nonce: *const u8,
        counter: u32,
    );

    /// The same function, compiled for AVX-512.
    fn owl_chacha20_encrypt_avx512(
        length: u32,
        output: *mut u8,
        input: *const u8,
        key: *const u8,
        nonce: *const u8,
        counter: u32,
    );

    fn jade_onetimeauth_poly1305_amd64_avx2(
        tag: *mut u8,
        message: *const u8,
        length: u64,
        key: *const u8,
    ) -> i32;

    fn Hacl_Curve25519_64_secret_to_public(public: *mut u8, secret: *const u8);

    fn Hacl_Curve25519_64_ecdh(shared: *mut u8, secret: *const u8, public: *const u8) -> bool;
}

/// One ChaCha20 block. The first of a message yields the Poly1305 key.
const BLOCK_LEN: usize = 64;
/// HACL* computes eight blocks at once, and takes a slower path for a partial batch.
const BATCH_LEN: usize = 8 * BLOCK_LEN;
const LONGEST_STREAM: usize = 4 * BATCH_LEN;
/// The two lengths that end Poly1305's input.
const LENGTHS_LEN: usize = 16;

/// Stack space for the key block, a message and the lengths.
#[repr(align(64))]
struct Scratch([MaybeUninit<u8>; LONGEST_STREAM + LENGTHS_LEN]);

impl Scratch {
    fn new() -> Self {
        Self([const { MaybeUninit::uninit() }; _])
    }

    /// Lays out a zero block, `message`, and zeros to a whole batch and for the lengths.
    fn load(&mut self, message: &[u8]) -> &mut [u8] {
        let end = (BLOCK_LEN + message.len()).next_multiple_of(BATCH_LEN) + LENGTHS_LEN;
        let frame = &mut self.0[..end];
        let (block, rest) = frame.split_at_mut(BLOCK_LEN);
        let (body, padding) = rest.split_at_mut(message.len());
        block.fill(MaybeUninit::new(0));
        body.write_copy_of_slice(message);
        padding.fill(MaybeUninit::new(0));
        // SAFETY: the three parts just written make up `frame`.
        unsafe { frame.assume_init_mut() }
    }
}

/// Whether a message takes the one-pass path. Others take HACL*'s own AEAD.
fn fits_scratch(aad: &[u8], message: &[u8]) -> bool {
    aad.len() <= BLOCK_LEN && message.len() <= LONGEST_STREAM - BLOCK_LEN
}

/// Turns a frame that holds a ciphertext after its first block into Poly1305's
/// input (RFC 8439, section 2.8). The associated data overwrites that block.
#[inline]
fn authenticated<'a>(frame: &'a mut [u8], aad: &[u8], length: usize) -> &'a [u8] {
    let start = BLOCK_LEN - aad.len().next_multiple_of(16);
    let end = BLOCK_LEN + length.next_multiple_of(16);
    if !aad.is_empty() {
        frame[BLOCK_LEN - 16..BLOCK_LEN].fill(0);
        frame[start..][..aad.len()].copy_from_slice(aad);
    }
    frame[BLOCK_LEN + length..][..16].fill(0);
    frame[end..][..8].copy_from_slice(&(aad.len() as u64).to_le_bytes());
    frame[end + 8..][..8].copy_from_slice(&(length as u64).to_le_bytes());
    &frame[start..end + LENGTHS_LEN]
}

/// Moves the Poly1305 key out of an encrypted frame.
fn take_mac_key(frame: &mut [u8]) -> MacKey {
    let mut key = MacKey([0; 4]);
    for (word, bytes) in key.0.iter_mut().zip(frame.as_chunks_mut().0) {
        *word = u64::from_ne_bytes(std::mem::take(bytes));
    }
    // The frame is about to go out of scope, which would make erasing it a dead store.
    std::hint::black_box(frame);
    key
}

/// Held as words, which are erased in four stores.
struct MacKey([u64; 4]);

impl Drop for MacKey {
    fn drop(&mut self) {
        self.0.zeroize();
    }
}

/// Holds a build of ChaCha20 that the CPU can run.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Vector(ChaCha20);

impl Vector {
    /// The fastest for this CPU.
    pub(crate) fn detect() -> Option<Self> {
        if is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512vl") {
            return Self::baseline().and(Some(Self(owl_chacha20_encrypt_avx512)));
        }
        Self::baseline()
    }

    pub(crate) fn baseline() -> Option<Self> {
        is_x86_feature_detected!("avx2").then_some(Self(Hacl_Chacha20_Vec256_chacha20_encrypt_256))
    }

    pub(crate) fn name(self) -> &'static str {
        "avx2"
    }

    pub(crate) fn seal(
        self,
        key: &[u8; 32],
        nonce: &[u8; 12],
        aad: &[u8],
        plaintext: &[u8],
        sealed: &mut [u8],
    ) -> Result<(), Failure> {
        let length = plaintext.len();
        let (ciphertext, tag) = sealed.split_last_chunk_mut::<TAG_LEN>().ok_or(Failure)?;
        if ciphertext.len() != length {
            return Err(Failure);
        }
        if fits_scratch(aad, plaintext) {
            let mut scratch = Scratch::new();
            let frame = scratch.load(plaintext);
            let start = frame.as_mut_ptr();
            // SAFETY: the frame is readable and writable.
            unsafe { self.chacha20(key, nonce, start, start, frame.len() - LENGTHS_LEN) };
            let mac_key = take_mac_key(frame);
            self.poly1305(&mac_key, authenticated(frame, aad, length), tag);
            // The CPU makes this copy while it waits for the last steps of Poly1305.
            ciphertext.copy_from_slice(&frame[BLOCK_LEN..][..length]);
            return Ok(());
        }
        // SAFETY: the CPU has AVX2.
        unsafe { hacl::seal(key, nonce, aad, plaintext, sealed) }
    }

    pub(crate) fn open(
        self,
        key: &[u8; 32],
        nonce: &[u8; 12],
        aad: &[u8],
        sealed: &[u8],
        plaintext: &mut [u8],
    ) -> Result<(), Failure> {
        let length = plaintext.len();
        let (ciphertext, tag) = sealed.split_last_chunk::<TAG_LEN>().ok_or(Failure)?;
        if ciphertext.len() != length {
            return Err(Failure);
        }
        if fits_scratch(aad, ciphertext) {
            let (mut input, mut output) = (Scratch::new(), Scratch::new());
            let frame = input.load(ciphertext);
            let decrypted = self.chacha20_into(key, nonce, frame, &mut output);
            let mac_key = take_mac_key(decrypted);
            let mut expected = [0; TAG_LEN];
            self.poly1305(&mac_key, authenticated(frame, aad, length), &mut expected);
            if !equal(&expected, tag) {
                return Err(Failure);
            }
            plaintext.copy_from_slice(&decrypted[BLOCK_LEN..][..length]);
            return Ok(());
        }
        // SAFETY: the CPU has AVX2.
        unsafe { hacl::open(key, nonce, aad, sealed, plaintext) }
    }

    /// Encrypts a frame into another scratch, all but its room for the lengths, which is left out.
    fn chacha20_into<'a>(
        self,
        key: &[u8; 32],
        nonce: &[u8; 12],
        frame: &[u8],
        output: &'a mut Scratch,
    ) -> &'a mut [u8] {
        let output = &mut output.0[..frame.len() - LENGTHS_LEN];
        // SAFETY: the frame is longer than `output`, and the call writes all of that.
        unsafe {
            let (from, to) = (frame.as_ptr(), output.as_mut_ptr().cast());
            self.chacha20(key, nonce, from, to, output.len());
            output.assume_init_mut()
        }
    }

    /// Encrypts from block 0 on.
    ///
    /// # Safety
    ///
    /// `length` bytes, no more than a scratch holds, must be readable at `from` and writable at
    /// `to`. HACL*'s proof requires the two to be apart or the same.
    unsafe fn chacha20(
        self,
        key: &[u8; 32],
        nonce: &[u8; 12],
        from: *const u8,
        to: *mut u8,
        length: usize,
    ) {
        // SAFETY: the CPU can run this build, and the caller answers for the rest.
        unsafe { (self.0)(length as u32, to, from, key.as_ptr(), nonce.as_ptr(), 0) }
    }

    fn poly1305(self, key: &MacKey, message: &[u8], tag: &mut [u8; TAG_LEN]) {
        // SAFETY: the CPU has AVX2. The call reads `message` and 32 bytes of key, and
        // writes 16 bytes of tag.
        unsafe {
            jade_onetimeauth_poly1305_amd64_avx2(
                tag.as_mut_ptr(),
                message.as_ptr(),
                message.len() as u64,
                key.0.as_ptr().cast(),
            );
            // libjade leaves the registers' upper halves in use, which slows the SSE
            // code that follows on Intel CPUs.
            _mm256_zeroupper();
        }
    }

    pub(crate) fn blake2s(self, key: &[u8], message: &[u8], digest: &mut [u8]) {
        // SAFETY: AVX2 implies the AVX that this needs.
        unsafe { hacl::blake2s(key, message, digest) }
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Adx(());

impl Adx {
    pub(crate) fn detect() -> Option<Self> {
        (is_x86_feature_detected!("adx") && is_x86_feature_detected!("bmi2")).then_some(Self(()))
    }

    pub(crate) fn x25519_public(self, public: &mut [u8; 32], secret: &[u8; 32]) {
        // SAFETY: the CPU has ADX and BMI2, and both buffers have 32 bytes.
        unsafe {
            Hacl_Curve25519_64_secret_to_public(public.as_mut_ptr(), secret.as_ptr());
        }
    }

    /// Returns whether the shared secret is other than all zeros.
    pub(crate) fn x25519(
        self,
        shared: &mut [u8; 32],
        secret: &[u8; 32],
        public: &[u8; 32],
    ) -> bool {
        // SAFETY: the CPU has ADX and BMI2, and all three buffers have 32 bytes.
        unsafe { Hacl_Curve25519_64_ecdh(shared.as_mut_ptr(), secret.as_ptr(), public.as_ptr()) }
    }
}
