//! Large buffers that take memory only for the pages that are in use.

use nix::sys::prctl;

/// Makes every large allocation a mapping of its own, in ordinary pages. A zeroed one is then
/// not touched until it is written to. Children inherit the part about pages.
pub fn keep_large_buffers_lazy() {
    // With huge pages the first byte written would cost 2 MiB. A kernel without them refuses.
    let _ = prctl::set_thp_disable(true);
    // glibc would otherwise raise its threshold at the first `free`, and clear used memory.
    #[cfg(target_env = "gnu")]
    // SAFETY: the calls have no precondition.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 8 << 20);
    }
}

/// Gives the whole pages within `bytes` back to the kernel, after which they read as zeros.
/// Returns the offset of the last page boundary, or zero if there is none.
pub fn discard(bytes: &mut [u8]) -> usize {
    let (page, address) = (rustix::param::page_size(), bytes.as_ptr().addr());
    let start = address.next_multiple_of(page) - address;
    let end = ((address + bytes.len()) / page * page).saturating_sub(address);
    if let Some(pages) = bytes.get_mut(start..end).filter(|pages| !pages.is_empty()) {
        // SAFETY: we may write to these bytes, and the call can do no more than that. A refusal
        // leaves them as they are.
        unsafe { libc::madvise(pages.as_mut_ptr().cast(), pages.len(), libc::MADV_DONTNEED) };
    }
    end
}

#[test]
fn only_whole_pages_are_discarded() {
    let page = rustix::param::page_size();
    let mut bytes = vec![1; 5 * page];
    let start = bytes.as_ptr().align_offset(page) + 1;
    assert_eq!(discard(&mut bytes[start..start + 100]), 0);
    assert_eq!(discard(&mut bytes[start..start + 3 * page]), 3 * page - 1);
    let zeros: Vec<_> = (0..bytes.len()).filter(|at| bytes[*at] == 0).collect();
    assert!(zeros.into_iter().eq(start + page - 1..start + 3 * page - 1));
}
