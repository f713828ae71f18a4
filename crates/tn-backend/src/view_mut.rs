//! Checked, exclusive write access to strided elements.

use std::any::Any;
use std::borrow::Cow;
use std::ptr::NonNull;
use std::sync::Arc;

use crate::view::{Location, load};
use crate::{DType, Element, Layout, Result, Scalar, View, with_element};

/// A [`View`] that may write. It reaches each element once, and no other view reaches any of them.
#[derive(Debug)]
pub struct ViewMut<'a>(View<'a>);

impl<'a> ViewMut<'a> {
    /// The caller must hold the only borrow of the view's elements.
    pub(crate) fn exclusive(view: View<'a>) -> Result<Self> {
        view.layout().check_writable()?;
        Ok(Self(view))
    }

    /// Borrows a slice.
    pub fn from_slice<T: Element>(values: &'a mut [T], layout: impl Into<Cow<'a, Layout>>) -> Result<Self> {
        let bytes = size_of_val(values);
        let location = Location::Host { base: NonNull::from(values).cast(), owns_gaps: true };
        Self::exclusive(View::checked(location, bytes, T::DTYPE, layout.into())?)
    }

    /// Borrows foreign host memory, as [`View::from_raw_parts`] does.
    ///
    /// # Safety
    /// For `'a`, every element must be initialised, lie in one allocation, and be neither read nor
    /// written by anything else.
    pub unsafe fn from_raw_parts(
        first: *mut u8,
        dtype: DType,
        shape: &[usize],
        strides: &[isize],
    ) -> Result<Self> {
        // SAFETY: this function requires initialised elements that nothing else touches, so nothing writes
        // them either.
        Self::exclusive(unsafe { View::from_raw_parts(first, dtype, shape, strides) }?)
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.0.dtype()
    }

    /// Where the elements lie, counted from the start of the buffer.
    pub fn layout(&self) -> &Layout {
        self.0.layout()
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    /// Reads the elements.
    pub fn view(&self) -> View<'_> {
        self.0.reborrow()
    }

    /// [`view`](Self::view), without making another.
    pub(crate) fn as_view(&self) -> &View<'a> {
        &self.0
    }

    /// Gives up writing.
    pub fn into_view(self) -> View<'a> {
        self.0
    }

    /// The same view for a shorter time, so that this one can be used again afterwards.
    pub fn reborrow(&mut self) -> ViewMut<'_> {
        ViewMut(self.0.reborrow())
    }

    /// Another layout over some of this view's elements, which must reach none twice.
    pub fn with_layout(self, layout: impl Into<Cow<'a, Layout>>) -> Result<ViewMut<'a>> {
        Self::exclusive(self.0.with_layout(layout)?)
    }

    /// See [`View::storage`].
    pub fn storage<S: Any + Send + Sync>(&self) -> Result<Arc<S>> {
        self.0.storage()
    }

    /// The address of the element whose indices are all 0: the layout's offset is already added.
    pub fn host_ptr(&mut self) -> Result<*mut u8> {
        self.0.host_ptr().map(<*const u8>::cast_mut)
    }

    /// See [`View::as_slice`].
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        self.reborrow().into_slice()
    }

    /// [`as_mut_slice`](Self::as_mut_slice), for as long as the memory is borrowed.
    pub fn into_slice<T: Element>(self) -> Result<&'a mut [T]> {
        // SAFETY: the span is in bounds, aligned, initialised, and borrowed exclusively for `'a`.
        self.0.raw_span().map(|span| unsafe { &mut *span })
    }

    /// The elements of a host view, in logical order.
    pub fn iter_mut<T: Element>(&mut self) -> Result<impl ExactSizeIterator<Item = &mut T>> {
        let base = self.0.typed_base::<T>()?;
        // SAFETY: each offset is an element that the view borrows exclusively, and none comes twice.
        Ok(self.layout().offsets().map(move |offset| unsafe { &mut *base.add(offset) }))
    }

    /// Replaces each element of a host view of any type, in logical order, by a function of it, cast.
    pub fn update(&mut self, new: impl FnMut(Scalar) -> Scalar) -> Result<()> {
        // SAFETY: these are the view's own offsets.
        unsafe { self.update_at(self.layout().offsets(), new) }
    }

    /// # Safety
    /// Each offset must be that of an element of this view.
    pub(crate) unsafe fn update_at(
        &mut self,
        offsets: impl Iterator<Item = usize>,
        mut new: impl FnMut(Scalar) -> Scalar,
    ) -> Result<()> {
        let (base, dtype) = (self.0.host_base()?, self.dtype());
        for offset in offsets {
            // SAFETY: the element is borrowed exclusively by this view.
            let value = new(unsafe { load(base, dtype, offset) });
            // SAFETY: this view borrows the element exclusively, and `View::checked` found it aligned.
            with_element!(dtype, T => unsafe { base.cast::<T>().add(offset).write(value.to()) });
        }
        Ok(())
    }
}
