//! A tunnel to one peer, with the functions of boringtun's `wireguard_ffi.h`.
//!
//! Names, layouts, result codes and the order of results are boringtun's, so that a program
//! can switch by relinking. This file only checks pointers; [`state`] drives the engine.

mod keys;
mod state;
mod statistics;
mod types;

use std::ffi::{CString, c_char};
use std::ptr;
use std::sync::OnceLock;

use parking_lot::Mutex;
use wg_engine::Device;

pub use keys::*;
pub use types::*;

use crate::boundary::{self, guard, input_and_output};
use crate::system;
use state::State;

static LOGGER: OnceLock<unsafe extern "C" fn(*const c_char)> = OnceLock::new();

/// A tunnel to one peer.
pub struct wireguard_tunnel {
    engine: Device,
    state: Mutex<State>,
}

/// Sends the log of every tunnel to `log_func`, one line with its newline at a time. The line
/// is valid only during that call. Returns false for null, or if a function is already set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn set_logging_function(
    log_func: Option<unsafe extern "C" fn(line: *const c_char)>,
) -> bool {
    log_func.is_some_and(|log_func| LOGGER.set(log_func).is_ok())
}

/// Makes a tunnel, or returns null if a key is missing or malformed. Each key is a string in
/// base64 or hexadecimal, and `preshared_key` may be null. `keep_alive` is the persistent
/// keepalive in seconds, or 0. The low 24 bits of `index` become the high 24 bits of every
/// receiver index, by which a program with many tunnels can sort its datagrams.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn new_tunnel(
    static_private: *const c_char,
    server_static_public: *const c_char,
    preshared_key: *const c_char,
    keep_alive: u16,
    index: u32,
) -> *mut wireguard_tunnel {
    // SAFETY: the header's contract covers the pointers.
    let texts = [static_private, server_static_public, preshared_key]
        .map(|text| unsafe { boundary::text(text) });
    let make = || {
        let [private, public, preshared] = texts.map(|text| text.map(keys::decode));
        let preshared = match preshared {
            Some(key) => Some(key?),
            None => None,
        };
        let engine = Device::new();
        engine.set_index_prefix(index);
        let keys = (&*private??, *public??, preshared.as_deref());
        let state = Mutex::new(State::new(&engine, keys, keep_alive, system::now())?);
        Some(Box::new(wireguard_tunnel { engine, state }))
    };
    guard(None, make).map_or(ptr::null_mut(), Box::into_raw)
}

/// Erases the tunnel's keys and frees it. No other call may be using it. Null is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tunnel_free(tunnel: *mut wireguard_tunnel) {
    if !tunnel.is_null() {
        // SAFETY: it came from `new_tunnel`, and the caller gives it up.
        guard((), || drop(unsafe { Box::from_raw(tunnel) }));
    }
}

/// Seals an IP packet into `dst`, which needs `src_size + 32` bytes and at least 148. An empty
/// packet makes a keepalive. Without a session the packet is kept, and the result is a
/// handshake initiation, or `WIREGUARD_DONE` if one is already under way.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wireguard_write(
    tunnel: *const wireguard_tunnel,
    src: *const u8,
    src_size: u32,
    dst: *mut u8,
    dst_size: u32,
) -> wireguard_result {
    // SAFETY: the header's contract covers the pointers.
    unsafe { call(tunnel, (src, src_size), (dst, dst_size), State::write) }
}

/// Opens a datagram into `dst`, which needs `src_size` bytes and at least 148. After
/// `WRITE_TO_NETWORK`, call again with a `src_size` of 0 until the result is `WIREGUARD_DONE`:
/// that fetches the packets which waited for the handshake.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wireguard_read(
    tunnel: *const wireguard_tunnel,
    src: *const u8,
    src_size: u32,
    dst: *mut u8,
    dst_size: u32,
) -> wireguard_result {
    // SAFETY: the header's contract covers the pointers.
    unsafe { call(tunnel, (src, src_size), (dst, dst_size), State::read) }
}

/// Runs the timers, which may make a datagram. Call it about every 100 ms.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wireguard_tick(
    tunnel: *const wireguard_tunnel,
    dst: *mut u8,
    dst_size: u32,
) -> wireguard_result {
    // SAFETY: the header's contract covers the pointers.
    unsafe {
        call(
            tunnel,
            (ptr::null(), 0),
            (dst, dst_size),
            |state, engine, _, dst, now| state.tick(engine, dst, now),
        )
    }
}

/// Makes a new handshake initiation at once. `dst` needs 148 bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wireguard_force_handshake(
    tunnel: *const wireguard_tunnel,
    dst: *mut u8,
    dst_size: u32,
) -> wireguard_result {
    // SAFETY: the header's contract covers the pointers.
    unsafe {
        call(
            tunnel,
            (ptr::null(), 0),
            (dst, dst_size),
            |state, engine, _, dst, now| state.force_handshake(engine, dst, now),
        )
    }
}

/// The tunnel's figures. For null they are those of a new tunnel.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wireguard_stats(tunnel: *const wireguard_tunnel) -> stats {
    // SAFETY: the header's contract covers the pointer.
    let tunnel = unsafe { tunnel.as_ref() };
    let read = || Some(tunnel?.state.lock().statistics.report(system::instant()));
    guard(None, read).unwrap_or_default()
}

/// Runs one step under the tunnel's lock, and then logs what it has led to.
///
/// # Safety
///
/// The pointers must keep the header's contract.
#[inline]
unsafe fn call(
    tunnel: *const wireguard_tunnel,
    (src, src_size): (*const u8, u32),
    (dst, dst_size): (*mut u8, u32),
    step: impl FnOnce(&mut State, &Device, &[u8], &mut [u8], wg_engine::Instant) -> state::Outcome,
) -> wireguard_result {
    let (src, dst) = ((src, src_size as usize), (dst, dst_size as usize));
    // SAFETY: the caller answers for the pointers.
    let pointers = unsafe { tunnel.as_ref().zip(input_and_output(src, dst)) };
    let Some((tunnel, (src, dst))) = pointers else {
        return result_of(Err(wireguard_error::WIREGUARD_INVALID_PACKET));
    };
    // An `Outcome` would be slower to copy out of the guard than the finished result is.
    let failure = result_of(Err(wireguard_error::WIREGUARD_LOCK_FAILED));
    guard(failure, || {
        let mut state = tunnel.state.lock();
        let now = match is_packet(src) {
            true => state.clock.get(),
            false => system::instant(),
        };
        let result = result_of(step(&mut state, &tunnel.engine, src, dst, now));
        if std::mem::take(&mut state.may_have_events) {
            // The logger may call the tunnel.
            drop(state);
            log_events(&tunnel.engine);
        }
        result
    })
}

#[inline]
fn result_of(outcome: state::Outcome) -> wireguard_result {
    let (op, size) = outcome.unwrap_or_else(|error| (result_type::WIREGUARD_ERROR, error as usize));
    wireguard_result { op, size }
}

/// Whether `src` is an IP packet or a transport message. Handshake messages start with a lower
/// byte, and get the exact time because their round trip is reported.
fn is_packet(src: &[u8]) -> bool {
    src.first() >= Some(&statistics::TRANSPORT)
}

fn log_events(engine: &Device) {
    while let Some(event) = engine.poll_event() {
        if let Some(log) = LOGGER.get()
            && let Some(text) = state::describe(&event)
            && let Ok(line) = CString::new(text + "\n")
        {
            // SAFETY: the program gave this function for terminated strings.
            unsafe { log(line.as_ptr()) };
        }
    }
}
