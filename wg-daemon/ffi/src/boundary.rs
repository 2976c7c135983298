//! Where C's pointers become slices, and Rust's panics become errors.

use std::ffi::{CStr, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::slice;

/// Runs `work`, and returns `failure` if it panics.
#[inline]
pub fn guard<T>(failure: T, work: impl FnOnce() -> T) -> T {
    // The engine's locks are released by unwinding, and it has no unsafe code, so an object
    // that a panic has passed through is still safe to use and to free.
    catch_unwind(AssertUnwindSafe(work)).unwrap_or(failure)
}

/// `None` if `data` is null although `len` is not zero, or if no array can be that long.
///
/// # Safety
///
/// Otherwise `data` must point to `len` values that nothing writes during `'a`.
#[inline]
pub unsafe fn input<'a, T>(data: *const T, len: usize) -> Option<&'a [T]> {
    if len == 0 {
        return Some(&[]);
    }
    // SAFETY: the pointer is not null, and the caller answers for the rest.
    is_array(data, len).then(|| unsafe { slice::from_raw_parts(data, len) })
}

/// As [`input`], for values that nothing else reads or writes during `'a`.
#[inline]
pub unsafe fn output<'a, T>(data: *mut T, len: usize) -> Option<&'a mut [T]> {
    if len == 0 {
        return Some(&mut []);
    }
    // SAFETY: the pointer is not null, and the caller answers for the rest.
    is_array(data, len).then(|| unsafe { slice::from_raw_parts_mut(data, len) })
}

/// An [`input`] and an [`output`]. Gives `None` also if they overlap.
#[inline]
pub unsafe fn input_and_output<'a, T>(
    (from, len): (*const T, usize),
    (to, room): (*mut T, usize),
) -> Option<(&'a [T], &'a mut [T])> {
    if overlap((from, len), (to, room)) {
        return None;
    }
    // SAFETY: the two are apart, and the caller answers for each.
    unsafe { input(from, len).zip(output(to, room)) }
}

/// The bytes of a terminated string, or `None` for null.
///
/// # Safety
///
/// Otherwise `text` must point to such a string, which nothing writes during `'a`.
pub unsafe fn text<'a>(text: *const c_char) -> Option<&'a [u8]> {
    // SAFETY: the pointer is not null, and the caller answers for the rest.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_bytes())
}

#[inline]
fn overlap<T>((from, len): (*const T, usize), (to, room): (*mut T, usize)) -> bool {
    len != 0
        && room != 0
        && from < to.wrapping_add(room)
        && to.cast_const() < from.wrapping_add(len)
}

#[inline]
fn is_array<T>(data: *const T, len: usize) -> bool {
    !data.is_null() && len <= isize::MAX as usize / size_of::<T>()
}

/// Fills `out` with `text` and zeros. A text that is too long is cut between two characters.
pub fn write_text(text: &str, out: &mut [c_char]) {
    let text = &text[..text.floor_char_boundary(out.len() - 1)];
    out.fill(0);
    for (slot, byte) in out.iter_mut().zip(text.bytes()) {
        *slot = c_char::from_ne_bytes([byte]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_the_failure() {
        assert_eq!(guard(-1, || panic!("a fault in the library")), -1);
        assert_eq!(guard(-1, || 0), 0);
    }

    #[test]
    fn a_long_text_is_cut_between_characters_and_terminated() {
        let mut out = [1; 4];
        write_text("ab\u{e9}", &mut out);
        assert_eq!(out, [97, 98, 0, 0]);
    }
}
