//! Configuring a device with the control protocol's text. No copy of a key is left behind.

use std::ffi::{c_char, c_int};
use std::fmt;
use std::sync::atomic::Ordering::Relaxed;

use wg_engine::uapi::{Settings, write_configuration};

use super::{
    WGD_E2BIG, WGD_EINVAL, WGD_EIO, WGD_ENOBUFS, WGD_OK, wgd_config_result, wgd_device, with_device,
};
use crate::boundary::{guard, input, output, write_text};
use crate::sink::Sink;
use crate::system;

/// Applies all of a configuration, or none of it. The text is the body of a `set` in
/// WireGuard's control protocol: `len` bytes of `key=value` lines, with no empty line between.
///
/// The device has no socket, so `listen_port` and `fwmark` only come back in `*result`,
/// which may be null. The caller acts on them, and then calls `wgd_device_set_socket`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wgd_device_set(
    device: *const wgd_device,
    text: *const c_char,
    len: usize,
    result: *mut wgd_config_result,
) -> c_int {
    // SAFETY: the header's contract covers both pointers.
    let (text, mut result) = unsafe { (input(text.cast(), len), clear(result)) };
    let work = |device: &wgd_device| {
        let changes = parse(text, result.as_deref_mut())?.device;
        let mut sink = Sink::default();
        let applied = sink.run(system::now(), |cx| device.engine.configure(changes, cx));
        if let (Err(error), Some(result)) = (applied, result) {
            write_text(&error.to_string(), &mut result.error);
        }
        applied.map_err(|_| WGD_E2BIG)?;
        Ok(device.finish(sink))
    };
    // SAFETY: the header's contract covers the pointer.
    unsafe { with_device(device, work) }
}

/// Reads a configuration as `wgd_device_set` does, and applies nothing. The caller can thus
/// bind a new port first, and leave the device as it was if that fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wgd_config_check(
    text: *const c_char,
    len: usize,
    result: *mut wgd_config_result,
) -> c_int {
    // SAFETY: the header's contract covers both pointers.
    let (text, result) = unsafe { (input(text.cast(), len), clear(result)) };
    guard(WGD_EIO, || parse(text, result).err().unwrap_or(WGD_OK))
}

/// Tells the device the port and the mark of the caller's socket. `wgd_device_get` reports
/// them, and the port lets the device drop its own datagrams if they are routed back into it.
/// A change makes the device forget the local address of every endpoint.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wgd_device_set_socket(
    device: *const wgd_device,
    listen_port: u16,
    fwmark: u32,
) -> c_int {
    let work = |device: &wgd_device| {
        device.engine.set_listen_port(listen_port);
        let old_port = device.listen_port.swap(listen_port, Relaxed);
        if (old_port, device.fwmark.swap(fwmark, Relaxed)) != (listen_port, fwmark) {
            device.engine.forget_local_addresses(|_, _| true);
        }
        Ok(WGD_OK)
    };
    // SAFETY: the header's contract covers the pointer.
    unsafe { with_device(device, work) }
}

/// Writes the body of the reply to a `get`, which includes the private and preshared keys.
/// It is not terminated, and `*len` receives its length. If that is more than `capacity`,
/// the call gives `WGD_ENOBUFS` and the buffer holds only zeros.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wgd_device_get(
    device: *const wgd_device,
    text: *mut c_char,
    capacity: usize,
    len: *mut usize,
) -> c_int {
    // SAFETY: the header's contract covers both pointers.
    let pointers = unsafe { output(text.cast(), capacity).zip(len.as_mut()) };
    let work = |device: &wgd_device| {
        let (buffer, len) = pointers.ok_or(WGD_EINVAL)?;
        let mut text = Measured { buffer, len: 0 };
        let (port, mark) = (
            device.listen_port.load(Relaxed),
            device.fwmark.load(Relaxed),
        );
        write_configuration(&device.engine, port, mark, system::instant(), &mut text)
            .map_err(|_| WGD_EIO)?;
        *len = text.len;
        if text.len > capacity {
            text.buffer.fill(0);
            return Err(WGD_ENOBUFS);
        }
        Ok(WGD_OK)
    };
    // SAFETY: the header's contract covers the pointer.
    unsafe { with_device(device, work) }
}

/// # Safety
///
/// `result` must be null, or valid and unshared during `'a`.
unsafe fn clear<'a>(result: *mut wgd_config_result) -> Option<&'a mut wgd_config_result> {
    // SAFETY: the caller answers for the pointer.
    let result = unsafe { result.as_mut() }?;
    *result = wgd_config_result {
        listen_port: -1,
        error_line: 0,
        fwmark: -1,
        error: [0; _],
    };
    Some(result)
}

fn parse(text: Option<&[u8]>, result: Option<&mut wgd_config_result>) -> Result<Settings, c_int> {
    let lines = text.ok_or(WGD_EINVAL)?.split(|byte| *byte == b'\n');
    let lines = lines.map(|line| line.strip_suffix(b"\r").unwrap_or(line));
    let mut lines = (1..).zip(lines);
    let mut settings = Settings::default();
    let mut body = lines.by_ref().take_while(|(_, line)| !line.is_empty());
    let error = body.find_map(|(number, line)| {
        let error = settings.parse_line(line, system::interface_index).err()?;
        Some((number, -error.errno(), error.cause()))
    });
    // To ignore these lines would be to apply half of what the caller wrote.
    let error = error.or_else(|| {
        let (number, _) = lines.find(|(_, line)| !line.is_empty())?;
        Some((
            number,
            WGD_EINVAL,
            "it follows the empty line that ends a configuration",
        ))
    });
    match (result, error) {
        (None, _) => {}
        (Some(result), Some((number, _, cause))) => {
            result.error_line = number;
            write_text(cause, &mut result.error);
        }
        (Some(result), None) => {
            result.listen_port = settings.listen_port.map_or(-1, i32::from);
            result.fwmark = settings.fwmark.map_or(-1, i64::from);
        }
    }
    error.map_or(Ok(settings), |(_, code, _)| Err(code))
}

/// Writes what fits into the buffer, and counts all of it.
struct Measured<'a> {
    buffer: &'a mut [u8],
    len: usize,
}

impl fmt::Write for Measured<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if let Some(room) = self.buffer.get_mut(self.len..self.len + text.len()) {
            room.copy_from_slice(text.as_bytes());
        }
        self.len += text.len();
        Ok(())
    }
}
