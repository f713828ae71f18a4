//! Checked read access to strided elements.

use std::any::Any;
use std::borrow::Cow;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use crate::error::check_type;
use crate::{DType, Element, Error, Layout, Result, Scalar, with_element};

/// The memory from whose start a view's layout counts.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Location<'a> {
    /// `owns_gaps` says that the borrow covers the whole span, and not just the elements.
    Host {
        base: NonNull<u8>,
        owns_gaps: bool,
    },
    Opaque(&'a Arc<dyn Any + Send + Sync>),
}

/// Borrowed elements of one type, laid out in a [`Buffer`](crate::Buffer) or in foreign host memory.
///
/// Every element is in bounds and aligned, and nothing writes to it while the view lives.
#[derive(Clone, Debug)]
pub struct View<'a> {
    pub(crate) location: Location<'a>,
    dtype: DType,
    layout: Cow<'a, Layout>,
}

// SAFETY: a view is a shared borrow of plain numbers, or of storage that is `Sync`.
unsafe impl Send for View<'_> {}
// SAFETY: a shared view only reads those numbers, and only hands out that storage.
unsafe impl Sync for View<'_> {}

pub(crate) fn check_disjoint(first: &View<'_>, second: &View<'_>) -> Result<()> {
    let (first, second) = (first.byte_span(), second.byte_span());
    if first.start < second.end && second.start < first.end {
        Err(Error::Aliased { first, second })
    } else {
        Ok(())
    }
}

impl<'a> View<'a> {
    pub(crate) fn checked(
        location: Location<'a>,
        bytes: usize,
        dtype: DType,
        layout: Cow<'a, Layout>,
    ) -> Result<Self> {
        layout.check_bounds(bytes / dtype.size())?;
        match location {
            Location::Host { base, .. } if !base.addr().get().is_multiple_of(dtype.real().size()) => {
                Err(Error::Misaligned { dtype })
            }
            _ => Ok(Self { location, dtype, layout }),
        }
    }

    /// Borrows a slice.
    pub fn from_slice<T: Element>(values: &'a [T], layout: impl Into<Cow<'a, Layout>>) -> Result<Self> {
        let location = Location::Host { base: NonNull::from(values).cast(), owns_gaps: true };
        Self::checked(location, size_of_val(values), T::DTYPE, layout.into())
    }

    /// Borrows foreign host memory. `first` points at the element whose indices are all 0, and
    /// `strides`, which may be negative, count elements.
    ///
    /// # Safety
    /// For `'a`, every element must be initialised, lie in one allocation, and not be written.
    pub unsafe fn from_raw_parts(
        first: *const u8,
        dtype: DType,
        shape: &[usize],
        strides: &[isize],
    ) -> Result<Self> {
        if strides.len() != shape.len() {
            return Err(
                tn_dims::Error::Count { what: "strides", given: strides.len(), rank: shape.len() }.into()
            );
        }
        let layout = Layout::with_trailing_strides(shape, strides)?;
        let bytes = dtype.bytes(layout.span().end)?;
        let base = match layout.is_empty() {
            true => NonNull::<u64>::dangling().cast(),
            false => NonNull::new(first.cast_mut().wrapping_sub(layout.offset() * dtype.size()))
                .ok_or_else(|| Error::invalid("view", "the pointer is null"))?,
        };
        Self::checked(Location::Host { base, owns_gaps: layout.is_dense() }, bytes, dtype, layout.into())
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Where the elements lie, counted from the start of the buffer.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The bytes of the buffer from the lowest element to the end of the highest.
    pub fn byte_span(&self) -> Range<usize> {
        let span = self.layout.span();
        span.start * self.dtype.size()..span.end * self.dtype.size()
    }

    /// Whether the borrow covers the whole span. If not, what lies between the elements may be another's.
    pub(crate) fn owns_gaps(&self) -> bool {
        !matches!(self.location, Location::Host { owns_gaps: false, .. })
    }

    /// The same view, without a copy of its layout.
    pub fn reborrow(&self) -> View<'_> {
        View { location: self.location, dtype: self.dtype, layout: Cow::Borrowed(&self.layout) }
    }

    /// Another layout over some of this view's elements: its transpose, slice, diagonal and so on.
    pub fn with_layout(&self, layout: impl Into<Cow<'a, Layout>>) -> Result<View<'a>> {
        let layout = layout.into();
        let is_within = match self.owns_gaps() {
            true => self.layout.contains(&layout),
            false => self.layout.contains_exactly(&layout),
        };
        if !is_within {
            return Err(Error::invalid("view", "the new layout reaches elements outside the view"));
        }
        Ok(Self { location: self.location, dtype: self.dtype, layout })
    }

    /// [`with_layout`](Self::with_layout) for a layout that tn-dims derived from this view's own.
    pub(crate) fn derived(self, layout: Layout) -> View<'a> {
        debug_assert!(self.layout.span().start <= layout.span().start || layout.is_empty());
        Self { layout: Cow::Owned(layout), ..self }
    }

    /// Repeats the elements to reach `shape`, by NumPy's rules.
    pub fn broadcast(self, shape: &[usize]) -> Result<View<'a>> {
        if self.shape() == shape {
            return Ok(self);
        }
        let layout = self.layout.broadcast(shape)?;
        Ok(self.derived(layout))
    }

    /// A complex view's real and imaginary parts, along a new last axis. Any other view is returned as it is.
    pub fn parts(&self) -> Result<View<'_>> {
        if !self.dtype.is_complex() {
            return Ok(self.reborrow());
        }
        let shape = [self.shape(), &[2]].concat();
        let strides: Vec<isize> =
            self.layout.strides().iter().map(|stride| stride.wrapping_mul(2)).chain([1]).collect();
        let layout = Layout::strided(&shape, &strides, 2 * self.layout.offset())?;
        Ok(View { location: self.location, dtype: self.dtype.real(), layout: Cow::Owned(layout) })
    }

    /// Whether the elements are in host memory.
    pub fn is_host(&self) -> bool {
        matches!(self.location, Location::Host { .. })
    }

    /// What was given to [`Buffer::opaque`](crate::Buffer::opaque). Queued work holds the `Arc` to keep it alive.
    pub fn storage<S: Any + Send + Sync>(&self) -> Result<Arc<S>> {
        let storage = match self.location {
            Location::Opaque(storage) => Arc::clone(storage).downcast().ok(),
            Location::Host { .. } => None,
        };
        storage.ok_or(Error::WrongMemory { expected: "this device's" })
    }

    /// The address from which a host view's layout counts, and whether the view borrows its gaps too.
    pub(crate) fn host_parts(&self) -> Result<(NonNull<u8>, bool)> {
        match self.location {
            Location::Host { base, owns_gaps } => Ok((base, owns_gaps)),
            Location::Opaque(_) => Err(Error::WrongMemory { expected: "host" }),
        }
    }

    /// # Safety
    /// The parts must be those of a host view whose memory is borrowed for `'a`.
    pub(crate) unsafe fn from_host_parts(
        base: NonNull<u8>,
        owns_gaps: bool,
        dtype: DType,
        layout: &'a Layout,
    ) -> Self {
        Self { location: Location::Host { base, owns_gaps }, dtype, layout: Cow::Borrowed(layout) }
    }

    pub(crate) fn host_base(&self) -> Result<*mut u8> {
        Ok(self.host_parts()?.0.as_ptr())
    }

    pub(crate) fn typed_base<T: Element>(&self) -> Result<*mut T> {
        check_type(T::DTYPE, self.dtype)?;
        Ok(self.host_base()?.cast())
    }

    /// The address of the element whose indices are all 0: the layout's offset is already added.
    pub fn host_ptr(&self) -> Result<*const u8> {
        let offset = if self.layout.is_empty() { 0 } else { self.layout.offset() };
        Ok(self.host_base()?.wrapping_add(offset * self.dtype.size()))
    }

    pub(crate) fn raw_span<T: Element>(&self) -> Result<*mut [T]> {
        let (base, span) = (self.typed_base::<T>()?, self.layout.span());
        if !self.owns_gaps() && !self.layout.is_dense() {
            return Err(Error::invalid("view", "the gaps in strided foreign memory are not borrowed"));
        }
        Ok(std::ptr::slice_from_raw_parts_mut(base.wrapping_add(span.start), span.len()))
    }

    /// The host memory in [`Layout::span`], gaps included: for a packed view, its elements in order.
    ///
    /// Foreign memory with gaps has no such slice; [`iter`](Self::iter) reads any host view.
    pub fn as_slice<T: Element>(&self) -> Result<&'a [T]> {
        // SAFETY: the span is in bounds, aligned, initialised, and borrowed for `'a`.
        self.raw_span().map(|span| unsafe { &*span })
    }

    /// The elements of a host view, in logical order.
    pub fn iter<T: Element>(&self) -> Result<impl ExactSizeIterator<Item = T> + use<'_, 'a, T>> {
        let base = self.typed_base::<T>()?;
        // SAFETY: each offset of the layout is an element that the view borrows.
        Ok(self.layout.offsets().map(move |offset| unsafe { base.add(offset).read() }))
    }

    /// The elements of a host view of any type, in logical order.
    pub fn scalars(&self) -> Result<impl ExactSizeIterator<Item = Scalar> + use<'_, 'a>> {
        let base = self.host_base()?;
        // SAFETY: each offset of the layout is an element that the view borrows.
        Ok(self.layout.offsets().map(move |offset| unsafe { load(base, self.dtype, offset) }))
    }
}

/// # Safety
/// The element at `offset` from `base` must be readable.
pub(crate) unsafe fn load(base: *const u8, dtype: DType, offset: usize) -> Scalar {
    // SAFETY: `View::scalars` and `ViewMut::update_at` pass the offset of an element that they borrow, and
    // `View::checked` found the base aligned for the type.
    with_element!(dtype, T => unsafe { base.cast::<T>().add(offset).read() }.into())
}
