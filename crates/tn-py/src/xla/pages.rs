//! Huge pages for large results.
//!
//! XLA takes its buffers from the system's allocator in every run, and a large one is then a fresh mapping. Faulting
//! it in by small pages can take several times as long as the contraction that fills it.

/// Asks for huge pages within these bytes, which are about to be written.
#[cfg(target_os = "linux")]
pub(super) fn advise_huge(start: *mut u8, bytes: usize) {
    /// The size of a huge page, and a multiple of every base page size.
    const HUGE_PAGE: usize = 2 << 20;

    let skipped = start.align_offset(HUGE_PAGE);
    let length = bytes.saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if length > 0 {
        // SAFETY: this advice changes no byte and no mapping's address. If it fails, the pages are merely small.
        unsafe { libc::madvise(start.wrapping_add(skipped).cast(), length, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn advise_huge(_: *mut u8, _: usize) {}
