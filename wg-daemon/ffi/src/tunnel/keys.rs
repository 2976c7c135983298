//! Making keys, and writing them as text. Secret keys are encoded in constant time.

use std::ffi::{CString, c_char, c_int};
use std::ptr;

use base64ct::{Base64, Base64Unpadded, Encoding};
use wg_engine::uapi::{Hex, parse_key};
use wg_engine::{Entropy, PrivateKey};
use zeroize::{Zeroize, Zeroizing};

use super::x25519_key;
use crate::boundary::{self, guard};
use crate::system::KernelEntropy;

/// Makes a new private key. There is no way to report that the kernel's random source has
/// failed, so the program then ends rather than get a predictable key.
#[unsafe(no_mangle)]
pub extern "C" fn x25519_secret_key() -> x25519_key {
    let mut key = [0; 32];
    // A panic that reaches the end of an `extern "C"` function aborts, and does not unwind.
    KernelEntropy.fill(&mut key);
    x25519_key { key }
}

/// Derives the public key of a private key.
#[unsafe(no_mangle)]
pub extern "C" fn x25519_public_key(private_key: x25519_key) -> x25519_key {
    let public = || {
        *PrivateKey::from_bytes(&private_key.key)
            .public_key()
            .as_bytes()
    };
    let key = guard([0; 32], public);
    x25519_key { key }
}

/// Writes a key in base64. Free the string with `x25519_key_to_str_free`.
#[unsafe(no_mangle)]
pub extern "C" fn x25519_key_to_base64(key: x25519_key) -> *const c_char {
    to_c_string(|| Base64::encode_string(&key.key))
}

/// Writes a key in hexadecimal. Free the string with `x25519_key_to_str_free`.
#[unsafe(no_mangle)]
pub extern "C" fn x25519_key_to_hex(key: x25519_key) -> *const c_char {
    to_c_string(|| Hex(&key.key).to_string())
}

/// Erases and frees a string from one of the two functions above. Null is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn x25519_key_to_str_free(key_str: *const c_char) {
    if !key_str.is_null() {
        // SAFETY: it came from `to_c_string`, and the caller gives it up.
        unsafe { CString::from_raw(key_str.cast_mut()) }
            .into_bytes()
            .zeroize();
    }
}

/// Returns 1 if the string is 32 bytes in padded base64, not all zero. Otherwise returns 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn check_base64_encoded_x25519_key(key: *const c_char) -> c_int {
    // SAFETY: the header's contract covers the pointer.
    let text = unsafe { boundary::text(key) };
    let key = guard(None, || decode_base64(text?.strip_suffix(b"=")?));
    key.is_some_and(|key| key.iter().fold(0, |any, byte| any | byte) != 0)
        .into()
}

/// Reads a key in hexadecimal, or in base64 with or without its padding.
pub(super) fn decode(text: &[u8]) -> Option<Zeroizing<[u8; 32]>> {
    let hex = str::from_utf8(text)
        .ok()
        .and_then(|text| parse_key(text).ok());
    hex.or_else(|| decode_base64(text.strip_suffix(b"=").unwrap_or(text)))
}

fn decode_base64(digits: &[u8]) -> Option<Zeroizing<[u8; 32]>> {
    let mut key = Zeroizing::new([0; 32]);
    let len = Base64Unpadded::decode(digits, &mut *key).ok()?.len();
    (len == key.len()).then_some(key)
}

fn to_c_string(text: impl FnOnce() -> String) -> *const c_char {
    let text = guard(None, || CString::new(Zeroizing::new(text()).as_str()).ok());
    text.map_or(ptr::null(), |text| text.into_raw().cast_const())
}
