//! The daemon with its cipher left out: the most that a faster cipher could give.
//!
//! **It sends plaintext.** The linker swaps the cipher in this program alone (see
//! `build.rs`), so the daemon's source has no such switch to set by mistake. Its
//! tags are wrong, so no real WireGuard will talk to it.

#![allow(unsafe_code, reason = "these stand in for the cipher bindings")]

use std::process::ExitCode;

fn main() -> ExitCode {
    eprintln!("This build is for benchmarks only: it DOES NOT ENCRYPT.");
    wg_daemon::main()
}

#[unsafe(export_name = "__wrap_Hacl_Chacha20_Vec256_chacha20_encrypt_256")]
unsafe extern "C" fn copy(
    length: u32,
    output: *mut u8,
    input: *const u8,
    _key: *const u8,
    _nonce: *const u8,
    _counter: u32,
) {
    // SAFETY: as for the function replaced, both buffers hold `length` bytes.
    unsafe { output.copy_from(input, length as usize) }
}

#[unsafe(export_name = "__wrap_owl_chacha20_encrypt_avx512")]
unsafe extern "C" fn copy_too(
    length: u32,
    output: *mut u8,
    input: *const u8,
    key: *const u8,
    nonce: *const u8,
    counter: u32,
) {
    // SAFETY: the two functions replaced have one contract.
    unsafe { copy(length, output, input, key, nonce, counter) }
}

#[unsafe(export_name = "__wrap_jade_onetimeauth_poly1305_amd64_avx2")]
unsafe extern "C" fn zero_tag(
    tag: *mut u8,
    _message: *const u8,
    _length: u64,
    _key: *const u8,
) -> i32 {
    // SAFETY: as for the function replaced, `tag` holds 16 bytes.
    unsafe { tag.write_bytes(0, 16) };
    0
}
