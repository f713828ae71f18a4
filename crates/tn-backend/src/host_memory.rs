//! Host allocation: aligned, fallible, and on huge pages when large.

use std::alloc::Layout;
use std::ptr::NonNull;

/// A cache line, and the widest vector.
const ALIGN: usize = 64;

/// Owns initialised bytes whose values are unspecified.
pub(crate) struct Block {
    ptr: NonNull<u8>,
    capacity: usize,
}

// SAFETY: a block only owns its bytes; `Buffer` governs access to them.
unsafe impl Send for Block {}
// SAFETY: a shared block gives out only its address, and never touches the bytes itself.
unsafe impl Sync for Block {}

impl Block {
    pub(crate) fn new(bytes: usize) -> Option<Self> {
        #[cfg(all(target_os = "linux", not(miri)))]
        if bytes >= pages::LEAST {
            return pages::take(bytes).map(|(ptr, capacity)| Self { ptr, capacity });
        }
        let layout = Layout::from_size_align(bytes.max(1), ALIGN).ok()?;
        // SAFETY: the size is not zero.
        let ptr = NonNull::new(unsafe { std::alloc::alloc_zeroed(layout) })?;
        Some(Self { ptr, capacity: layout.size() })
    }

    pub(crate) fn ptr(&self) -> NonNull<u8> {
        self.ptr
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        #[cfg(all(target_os = "linux", not(miri)))]
        if self.capacity >= pages::LEAST {
            // SAFETY: a block this large came from `take`, and nothing else refers to it.
            return unsafe { pages::give_back(self.ptr, self.capacity) };
        }
        // SAFETY: `new` allocated the block with this layout.
        unsafe {
            std::alloc::dealloc(self.ptr.as_ptr(), Layout::from_size_align_unchecked(self.capacity, ALIGN))
        }
    }
}

/// Large blocks come straight from the kernel, and a few freed ones are kept, because faulting in a
/// fresh page costs more than an element-wise pass over it.
///
/// A new block's pages are left untouched, so that each is placed near the thread that first writes it.
#[cfg(all(target_os = "linux", not(miri)))]
mod pages {
    use std::ptr::NonNull;
    use std::sync::Mutex;

    /// A block of this many bytes is mapped, which is cheaper than zeroing the system allocator's memory.
    pub(super) const LEAST: usize = 128 << 10;
    /// A block of this many bytes is aligned to a huge page, and asks for such pages.
    const HUGE_PAGE: usize = 2 << 20;
    /// A multiple of every base page size that Linux uses.
    const PAGE: usize = 64 << 10;
    /// Freed blocks are kept up to this many bytes in all. More would save page faults on later allocations,
    /// but leave more memory idle in the process.
    const SPARE_BYTES: usize = 512 << 20;
    /// At most this many freed blocks are kept, since every allocation searches their list.
    const SPARE_COUNT: usize = 16;
    /// This many freed bytes do not give way to a new block. A sweep uses a few sizes by turns, and would
    /// otherwise release at each step what the next one needs. More would raise the peak further.
    const STAYING_BYTES: usize = 8 << 20;

    struct Mapping(NonNull<u8>, usize);

    // SAFETY: a spare mapping is referred to by nothing else.
    unsafe impl Send for Mapping {}

    impl Drop for Mapping {
        fn drop(&mut self) {
            // SAFETY: the range is a mapping of ours that is no longer in use.
            unsafe { libc::munmap(self.0.as_ptr().cast(), self.1) };
        }
    }

    /// Oldest first. It is only ever tried, so a lock held across a `fork` cannot hang the child.
    static SPARE: Mutex<Vec<Mapping>> = Mutex::new(Vec::new());

    pub(super) fn take(bytes: usize) -> Option<(NonNull<u8>, usize)> {
        let capacity = bytes.checked_next_multiple_of(PAGE)?;
        if let Ok(mut spare) = SPARE.try_lock() {
            if let Some(found) = spare.iter().rposition(|mapping| mapping.1 == capacity) {
                return Some((std::mem::ManuallyDrop::new(spare.remove(found)).0, capacity));
            }
            // Releasing as much as is about to be mapped keeps spare blocks from raising the peak.
            let held: usize = spare.iter().map(|mapping| mapping.1).sum();
            let mut released = 0;
            while released < capacity && held - released > STAYING_BYTES {
                released += spare.remove(0).1;
            }
        }
        Some((map(capacity)?, capacity))
    }

    /// # Safety
    /// The range must have come from `take`, and must not be used again.
    pub(super) unsafe fn give_back(ptr: NonNull<u8>, capacity: usize) {
        let mapping = Mapping(ptr, capacity);
        if let (true, Ok(mut spare)) = (capacity <= SPARE_BYTES, SPARE.try_lock()) {
            spare.push(mapping);
            while spare.len() > SPARE_COUNT
                || spare.iter().map(|mapping| mapping.1).sum::<usize>() > SPARE_BYTES
            {
                spare.remove(0);
            }
        }
    }

    fn map(capacity: usize) -> Option<NonNull<u8>> {
        let slack = if capacity >= HUGE_PAGE { HUGE_PAGE } else { 0 };
        let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: an anonymous mapping at an address of the kernel's choice touches nothing of ours.
        let start =
            unsafe { libc::mmap(std::ptr::null_mut(), capacity.checked_add(slack)?, access, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            return None;
        }
        if slack == 0 {
            return NonNull::new(start.cast());
        }
        let head = start.addr().next_multiple_of(HUGE_PAGE) - start.addr();
        // SAFETY: `head < slack`, so all three ranges lie in the new mapping. If a call fails, the
        // block is merely slower or keeps some untouched address space.
        unsafe {
            let aligned = start.add(head);
            if head > 0 {
                libc::munmap(start, head);
            }
            libc::munmap(aligned.add(capacity), slack - head);
            libc::madvise(aligned, capacity, libc::MADV_HUGEPAGE);
            NonNull::new(aligned.cast())
        }
    }
}

#[cfg(all(test, target_os = "linux", not(miri)))]
mod tests {
    use super::Block;

    #[test]
    fn allocating_a_large_block_touches_none_of_its_pages() {
        /// No other test frees a block of this size, so it is a fresh one.
        const BYTES: usize = 37 << 20;
        const LEAST_PAGE: usize = 4 << 10;
        let block = Block::new(BYTES).unwrap();
        let touched_pages = || {
            let mut pages = vec![0u8; BYTES / LEAST_PAGE];
            // SAFETY: the range is mapped, and the vector has a byte for each of its pages.
            assert_eq!(unsafe { libc::mincore(block.ptr().as_ptr().cast(), BYTES, pages.as_mut_ptr()) }, 0);
            pages.iter().filter(|&page| page & 1 == 1).count()
        };
        assert_eq!(touched_pages(), 0);
        // SAFETY: the block is not empty, and nothing else refers to it.
        unsafe { block.ptr().write(1) };
        assert!(touched_pages() > 0);
    }
}
