//! A whole WireGuard interface with many peers: the functions of `wgdaemon.h`.
//!
//! Each checks all of its arguments before it acts on any.

mod config;
mod traffic;
mod types;

use std::ffi::{c_char, c_int};
use std::ptr;
use std::sync::atomic::{AtomicU16, AtomicU32};

use parking_lot::Mutex;
use wg_engine::{Device, DropReason, Event};

pub use config::*;
pub use traffic::*;
pub use types::*;

use crate::boundary::{self, guard, write_text};
use crate::sink::{Backlog, Sink};
use crate::system;

/// One WireGuard interface: a private key and any number of peers.
#[derive(Default)]
pub struct wgd_device {
    engine: Device,
    backlog: Mutex<Backlog>,
    listen_port: AtomicU16,
    fwmark: AtomicU32,
}

/// Makes a device that is down, and has no key and no peers. Returns null on failure.
#[unsafe(no_mangle)]
pub extern "C" fn wgd_device_new() -> *mut wgd_device {
    guard(ptr::null_mut(), || Box::into_raw(Box::default()))
}

/// Erases the device's keys and frees it. No other call may be using it. Null is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wgd_device_free(device: *mut wgd_device) {
    if !device.is_null() {
        // SAFETY: it came from `wgd_device_new`, and the caller gives it up.
        guard((), || drop(unsafe { Box::from_raw(device) }));
    }
}

/// Starts or stops the device. Stopping erases the session keys and keeps the configuration.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wgd_device_set_up(device: *const wgd_device, up: bool) -> c_int {
    let work = |device: &wgd_device| {
        let mut sink = Sink::default();
        sink.run(system::now(), |cx| device.engine.set_up(up, cx));
        if !up {
            *device.backlog.lock() = Backlog::default();
        }
        Ok(device.finish(sink))
    };
    // SAFETY: the header's contract covers the pointer.
    unsafe { with_device(device, work) }
}

/// Sets the length that padding never takes a packet past. It starts at 1,420.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wgd_device_set_mtu(device: *const wgd_device, mtu: usize) -> c_int {
    let work = |device: &wgd_device| {
        device.engine.set_mtu(mtu);
        Ok(WGD_OK)
    };
    // SAFETY: the header's contract covers the pointer.
    unsafe { with_device(device, work) }
}

/// Takes the oldest event, and returns 1. Returns 0 if there is none. Call it until then
/// after each `wgd_device_poll`, or never: the queue of events has a bound.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wgd_device_next_event(
    device: *const wgd_device,
    event: *mut wgd_event,
) -> c_int {
    // SAFETY: the header's contract covers the pointer.
    let out = unsafe { event.as_mut() };
    let work = |device: &wgd_device| {
        let out = out.ok_or(WGD_EINVAL)?;
        let Some(event) = device.engine.poll_event() else {
            return Ok(0);
        };
        out.level = match event {
            Event::RoutingLoop(..) | Event::StaleTimestamp(..) | Event::Lost(..) => WGD_WARNING,
            Event::Connected(..) | Event::Roamed(..) | Event::WentQuiet(..) => WGD_INFO,
            _ => WGD_DEBUG,
        };
        write_text(&event.to_string(), &mut out.text);
        Ok(1)
    };
    // SAFETY: the header's contract covers the pointer.
    unsafe { with_device(device, work) }
}

/// Stores in `*count` how many packets and datagrams were dropped for a reason, such as
/// "replay" or "no_route". The reasons have the names that the daemon's metrics give them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wgd_device_drops(
    device: *const wgd_device,
    reason: *const c_char,
    count: *mut u64,
) -> c_int {
    // SAFETY: the header's contract covers both pointers.
    let (name, count) = unsafe { (boundary::text(reason), count.as_mut()) };
    let work = |device: &wgd_device| {
        let name = name.ok_or(WGD_EINVAL)?;
        let mut reasons = DropReason::ALL.iter();
        let reason = reasons.find(|reason| reason.name().as_bytes() == name);
        *count.ok_or(WGD_EINVAL)? = device.engine.drops(*reason.ok_or(WGD_EINVAL)?);
        Ok(WGD_OK)
    };
    // SAFETY: the header's contract covers the pointer.
    unsafe { with_device(device, work) }
}

/// Writes the endpoint of every peer that has one, and stores their number in `*count`. If that
/// is more than `capacity`, the call gives `WGD_ENOBUFS`. A caller that keeps something for
/// each path, such as a connection, learns from this which are still in use.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wgd_device_endpoints(
    device: *const wgd_device,
    endpoints: *mut wgd_endpoint,
    capacity: usize,
    count: *mut usize,
) -> c_int {
    // SAFETY: the header's contract covers both pointers.
    let pointers = unsafe { boundary::output(endpoints, capacity).zip(count.as_mut()) };
    let work = |device: &wgd_device| {
        let (room, count) = pointers.ok_or(WGD_EINVAL)?;
        let endpoints = device.engine.endpoints();
        *count = endpoints.len();
        let room = room.get_mut(..*count).ok_or(WGD_ENOBUFS)?;
        for (slot, endpoint) in room.iter_mut().zip(endpoints) {
            *slot = wgd_endpoint::new(endpoint);
        }
        Ok(WGD_OK)
    };
    // SAFETY: the header's contract covers the pointer.
    unsafe { with_device(device, work) }
}

/// Runs the body of a function of the interface, and gives its result as C takes it.
///
/// # Safety
///
/// `device` must be null, or come from [`wgd_device_new`] and not have been freed.
unsafe fn with_device(
    device: *const wgd_device,
    work: impl FnOnce(&wgd_device) -> Result<c_int, c_int>,
) -> c_int {
    // SAFETY: the caller answers for the pointer.
    let device = unsafe { device.as_ref() }.ok_or(WGD_EINVAL);
    guard(WGD_EIO, || {
        device.and_then(work).unwrap_or_else(|error| error)
    })
}

impl wgd_device {
    /// Keeps what is left in `sink`, and says whether the caller should poll.
    #[inline]
    fn finish(&self, sink: Sink) -> c_int {
        if sink.waiting.is_empty() {
            return if sink.woken { WGD_POLL } else { WGD_OK };
        }
        self.backlog.lock().extend(sink.waiting, &self.engine);
        WGD_POLL
    }
}
