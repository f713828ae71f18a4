//! Test memory that ends at an inaccessible page, so that a kernel that overruns it crashes.
//!
//! Miri cannot close a page, but checks every access against its allocation, so there it is a plain one.

pub(crate) struct Fenced {
    start: *mut u8,
    len: usize,
}

impl Fenced {
    pub(crate) fn new(contents: &[u8]) -> Self {
        let start = memory::allocate(contents.len());
        // SAFETY: `allocate` returned that many fresh bytes.
        unsafe { start.copy_from(contents.as_ptr(), contents.len()) };
        Self { start, len: contents.len() }
    }

    pub(crate) fn start(&self) -> *mut u8 {
        self.start
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        // SAFETY: `new` initialised these bytes, and they stay allocated for as long as `self` lives.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }
}

impl Drop for Fenced {
    fn drop(&mut self) {
        // SAFETY: `new` allocated these bytes, and nothing uses them any more.
        unsafe { memory::free(self.start, self.len) }
    }
}

#[cfg(not(miri))]
mod memory {
    /// A multiple of the page size on every system in use.
    const PAGE: usize = 64 << 10;

    pub(super) fn allocate(len: usize) -> *mut u8 {
        let accessible = len.next_multiple_of(PAGE);
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANON;
        // SAFETY: the mapping is a fresh one, and the closed page and the result both lie within it.
        unsafe {
            let mapping = libc::mmap(std::ptr::null_mut(), accessible + PAGE, access, flags, -1, 0);
            assert!(mapping != libc::MAP_FAILED);
            assert_eq!(libc::mprotect(mapping.add(accessible), PAGE, libc::PROT_NONE), 0);
            mapping.add(accessible - len).cast()
        }
    }

    /// # Safety
    /// `start` came from `allocate(len)`, and is not used again.
    pub(super) unsafe fn free(start: *mut u8, len: usize) {
        let accessible = len.next_multiple_of(PAGE);
        // SAFETY: this is the whole mapping that `allocate` made.
        unsafe { libc::munmap(start.sub(accessible - len).cast(), accessible + PAGE) };
    }
}

#[cfg(miri)]
mod memory {
    use std::alloc::{Layout, alloc, dealloc};

    fn layout(len: usize) -> Layout {
        Layout::from_size_align(len.max(1), crate::isa::LINE).unwrap()
    }

    pub(super) fn allocate(len: usize) -> *mut u8 {
        // SAFETY: the layout is never empty.
        unsafe { alloc(layout(len)) }
    }

    /// # Safety
    /// `start` came from `allocate(len)`, and is not used again.
    pub(super) unsafe fn free(start: *mut u8, len: usize) {
        // SAFETY: `allocate` used the same layout.
        unsafe { dealloc(start, layout(len)) }
    }
}
