//! Memory that a backend computes on.

use std::any::Any;
use std::borrow::Cow;
use std::fmt;
use std::ptr::NonNull;
use std::sync::Arc;

use crate::host_memory::Block;
use crate::view::{Location, check_disjoint};
use crate::{DType, Element, Error, Layout, Result, View, ViewMut};

/// A source of memory in place of a backend's own [`alloc`](crate::Backend::alloc).
pub trait Allocator: Send + Sync {
    /// A buffer of at least `bytes` bytes, of the kind that the device in use computes on.
    fn allocate(&self, bytes: usize) -> Result<Buffer>;
}

/// Untyped memory: on the host, where every host backend can use it, or opaque to all but one backend.
///
/// It is written only through a [`ViewMut`], which borrows it exclusively.
pub struct Buffer {
    host: Option<NonNull<u8>>,
    bytes: usize,
    owner: Arc<dyn Any + Send + Sync>,
}

// SAFETY: the buffer has sole use of the host bytes, writes need `&mut self`, and the owner is `Send + Sync`.
unsafe impl Send for Buffer {}
// SAFETY: a shared buffer gives only views that read, and the owner is `Sync`.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// Host memory aligned to 64 bytes, on huge pages if large. Its contents are unspecified.
    pub fn host(bytes: usize) -> Result<Self> {
        let full = || Error::OutOfMemory { bytes: bytes as u128, memory: "host".into() };
        let block = Block::new(bytes).ok_or_else(full)?;
        Ok(Self { host: Some(block.ptr()), bytes, owner: Arc::new(block) })
    }

    /// Takes over a vector as host memory, without a copy.
    pub fn from_vec<T: Element>(mut values: Vec<T>) -> Self {
        let host = NonNull::new(values.as_mut_ptr().cast());
        // Wrapped so that no holder of the owner can downcast it and read the vector.
        struct Private<T>(T);
        Self { host, bytes: size_of_val(&values[..]), owner: Arc::new(Private(values)) }
    }

    /// Takes over host memory from another allocator. Dropping `owner` should release it.
    ///
    /// # Safety
    /// Until `owner` is dropped, the `bytes` bytes at `ptr` must be initialised, valid for reads and
    /// writes, and touched by nothing else while a view of this buffer exists.
    pub unsafe fn from_raw_parts(ptr: NonNull<u8>, bytes: usize, owner: impl Any + Send + Sync) -> Self {
        Self { host: Some(ptr), bytes, owner: Arc::new(owner) }
    }

    /// Memory that only its backend understands, which gets it back from [`View::storage`].
    pub fn opaque(storage: impl Any + Send + Sync, bytes: usize) -> Self {
        Self { host: None, bytes, owner: Arc::new(storage) }
    }

    /// The size in bytes.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether it is host memory.
    pub fn is_host(&self) -> bool {
        self.host.is_some()
    }

    /// Reads the buffer as elements of `dtype`. The layout, owned or borrowed, counts from its first byte.
    pub fn view<'a>(&'a self, dtype: DType, layout: impl Into<Cow<'a, Layout>>) -> Result<View<'a>> {
        let location =
            self.host.map_or(Location::Opaque(&self.owner), |base| Location::Host { base, owns_gaps: true });
        View::checked(location, self.bytes, dtype, layout.into())
    }

    /// Reads and writes the buffer as elements of `dtype`.
    pub fn view_mut<'a>(
        &'a mut self,
        dtype: DType,
        layout: impl Into<Cow<'a, Layout>>,
    ) -> Result<ViewMut<'a>> {
        ViewMut::exclusive(self.view(dtype, layout)?)
    }

    /// One view to write and several to read, as a step in an arena needs. No read's span may meet the write's.
    pub fn split<'a, const N: usize>(
        &'a mut self,
        write: (DType, &'a Layout),
        reads: [(DType, &'a Layout); N],
    ) -> Result<(ViewMut<'a>, [View<'a>; N])> {
        let written = self.view(write.0, write.1)?;
        let reads = reads.map(|(dtype, layout)| self.view(dtype, layout));
        for read in &reads {
            check_disjoint(&written, read.as_ref().map_err(Error::clone)?)?;
        }
        Ok((ViewMut::exclusive(written)?, reads.map(|read| read.expect("checked above"))))
    }

    /// Writable views whose spans do not meet, in the order given.
    pub fn split_mut(
        &mut self,
        parts: impl IntoIterator<Item = (DType, Layout)>,
    ) -> Result<Vec<ViewMut<'_>>> {
        let views = parts.into_iter().map(|(dtype, layout)| self.view(dtype, layout));
        let views = views.collect::<Result<Vec<_>>>()?;
        let mut sorted: Vec<_> = views.iter().filter(|view| !view.layout().is_empty()).collect();
        sorted.sort_by_cached_key(|view| view.byte_span().start);
        sorted.windows(2).try_for_each(|pair| check_disjoint(pair[0], pair[1]))?;
        views.into_iter().map(ViewMut::exclusive).collect()
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer").field("bytes", &self.bytes).field("is_host", &self.is_host()).finish()
    }
}
