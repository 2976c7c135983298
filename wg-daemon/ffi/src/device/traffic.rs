//! Moving batches of packets and datagrams.
//!
//! Output `i` answers input `i`, and the cipher writes straight into it. A batch is checked
//! whole before any of it is used, and reads the clock once.

use std::ffi::c_int;

use wg_engine::{Arrival, Now};

use super::{
    WGD_DROPPED, WGD_EINVAL, WGD_ENOBUFS, WGD_MAX_OVERHEAD, WGD_NOTHING, WGD_OK, WGD_PACKET,
    wgd_buffer, wgd_device, with_device,
};
use crate::boundary::{self, input_and_output};
use crate::sink::Sink;
use crate::system;

/// Seals `count` IP packets from the host. Each `outputs[i]` needs a capacity of
/// `packets[i].len + WGD_MAX_OVERHEAD`, and receives one of these:
///
/// - `WGD_DATAGRAM`: the sealed packet.
/// - `WGD_NOTHING`: the packet waits for a handshake, and will come from `wgd_device_poll`.
/// - `WGD_PACKET`: no peer can take the packet, and this is an ICMP error for the host.
/// - `WGD_DROPPED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wgd_device_send(
    device: *const wgd_device,
    packets: *const wgd_buffer,
    outputs: *mut wgd_buffer,
    count: usize,
) -> c_int {
    let check = |packet: &wgd_buffer, output: &wgd_buffer| {
        let fits = output.capacity >= packet.len + WGD_MAX_OVERHEAD;
        fits.then_some(()).ok_or(WGD_ENOBUFS)
    };
    // SAFETY: the header's contract covers the pointers.
    unsafe { run_batch(device, packets, outputs, count, check, send_one) }
}

/// Opens `count` datagrams from the network, each with its `endpoint`. A datagram is dropped
/// unless `outputs[i]` has a capacity of `datagrams[i].len - 32`. That receives one of these:
///
/// - `WGD_PACKET`: the packet, which is authentic, is no replay, and has an allowed source.
/// - `WGD_NOTHING`: it was a keepalive or a handshake message.
/// - `WGD_DROPPED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wgd_device_receive(
    device: *const wgd_device,
    datagrams: *const wgd_buffer,
    outputs: *mut wgd_buffer,
    count: usize,
) -> c_int {
    let check = |datagram: &wgd_buffer, _: &wgd_buffer| {
        datagram.endpoint.read().map(drop).ok_or(WGD_EINVAL)
    };
    // SAFETY: the header's contract covers the pointers.
    unsafe { run_batch(device, datagrams, outputs, count, check, receive_one) }
}

/// Runs handshakes and timers, and fetches up to `count` datagrams that they have made, or
/// that had waited for them. Returns how many of `outputs` it has filled.
///
/// Call it again after `*timeout_ns` nanoseconds, or sooner if another call returns
/// `WGD_POLL`. A timeout of 0 means at once, and -1 means only after `WGD_POLL`. Handshakes
/// take long beside packets, so a busy program gives this call a thread of its own.
///
/// An output needs room for the longest packet that was sent plus `WGD_MAX_OVERHEAD`, and for
/// 148 bytes. If `outputs[0]` is too short, the call gives `WGD_ENOBUFS` and sets its `len`
/// to what is needed. The datagram is not lost.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wgd_device_poll(
    device: *const wgd_device,
    outputs: *mut wgd_buffer,
    count: usize,
    timeout_ns: *mut i64,
) -> c_int {
    let count = count.min(c_int::MAX as usize);
    // SAFETY: the header's contract covers both pointers.
    let pointers = unsafe { boundary::output(outputs, count).zip(timeout_ns.as_mut()) };
    let work = |device: &wgd_device| {
        let (outputs, timeout_ns) = pointers.filter(|_| count > 0).ok_or(WGD_EINVAL)?;
        // SAFETY: the header's contract covers each buffer, and one is in use at a time.
        let room = |output: &wgd_buffer| unsafe { boundary::output(output.data, output.capacity) };
        if outputs.iter().any(|output| room(output).is_none()) {
            return Err(WGD_EINVAL);
        }
        let (now, mut sink) = (system::now(), Sink::default());
        let deadline = sink.run(now, |cx| device.engine.service(cx));
        let mut backlog = device.backlog.lock();
        backlog.extend(sink.waiting, &device.engine);

        *timeout_ns = 0;
        let mut filled = 0;
        for output in outputs {
            match backlog.pop_into(room(output).unwrap_or_default()) {
                Ok(Some(written)) => output.describe(written),
                Err(needed) if filled == 0 => {
                    output.len = needed;
                    return Err(WGD_ENOBUFS);
                }
                Ok(None) | Err(_) => break,
            }
            filled += 1;
        }
        if backlog.is_empty() {
            *timeout_ns = deadline.map_or(-1, |due| (due - now.instant).as_nanos() as i64);
        }
        Ok(filled)
    };
    // SAFETY: the header's contract covers the pointer.
    unsafe { with_device(device, work) }
}

/// One input and its output, with their bytes.
struct Pair<'a> {
    input: &'a wgd_buffer,
    bytes: &'a [u8],
    output: &'a mut wgd_buffer,
    room: &'a mut [u8],
}

/// Applies `check` to every pair, and then `step`.
///
/// # Safety
///
/// The pointers, and those in the buffers, must keep the header's contract.
unsafe fn run_batch(
    device: *const wgd_device,
    inputs: *const wgd_buffer,
    outputs: *mut wgd_buffer,
    count: usize,
    check: impl Fn(&wgd_buffer, &wgd_buffer) -> Result<(), c_int>,
    step: impl Fn(&wgd_device, Pair, Now) -> c_int,
) -> c_int {
    let bytes_of = |input: &wgd_buffer, output: &wgd_buffer| {
        // SAFETY: the caller answers for both, and only one pair is in use at a time.
        unsafe { input_and_output((input.data, input.len), (output.data, output.capacity)) }
            .ok_or(WGD_EINVAL)
    };
    // SAFETY: the caller answers for both arrays.
    let arrays = unsafe { input_and_output((inputs, count), (outputs, count)) };
    let work = |device: &wgd_device| {
        let (inputs, outputs) = arrays.ok_or(WGD_EINVAL)?;
        for (input, output) in inputs.iter().zip(&*outputs) {
            bytes_of(input, output)?;
            check(input, output)?;
        }
        let (now, mut status) = (system::now(), WGD_OK);
        for (input, output) in inputs.iter().zip(outputs) {
            let (bytes, room) = bytes_of(input, output)?;
            (output.kind, output.len) = (WGD_DROPPED, 0);
            let pair = Pair {
                input,
                bytes,
                output,
                room,
            };
            status |= step(device, pair, now);
        }
        Ok(status)
    };
    // SAFETY: the caller answers for the pointer.
    unsafe { with_device(device, work) }
}

fn send_one(device: &wgd_device, pair: Pair, now: Now) -> c_int {
    let mut sink = Sink::new(pair.room);
    let result = sink.run(now, |cx| device.engine.send(pair.bytes, cx));
    match sink.written {
        Some(written) => pair.output.describe(written),
        None if result.is_ok() => pair.output.kind = WGD_NOTHING,
        None => {}
    }
    device.finish(sink)
}

fn receive_one(device: &wgd_device, pair: Pair, now: Now) -> c_int {
    let Some(from) = pair.input.endpoint.read() else {
        return WGD_OK;
    };
    let (arrival, mut sink) = (
        Arrival::new(from, pair.input.traffic_class),
        Sink::default(),
    );
    match sink.run(now, |cx| {
        device.engine.receive(pair.bytes, &arrival, pair.room, cx)
    }) {
        Ok(Some(packet)) => (pair.output.kind, pair.output.len) = (WGD_PACKET, packet.len()),
        Ok(None) => pair.output.kind = WGD_NOTHING,
        Err(_) => {}
    }
    device.finish(sink)
}
