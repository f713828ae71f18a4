//! Foreign host memory, together with what keeps it alive.

use std::any::Any;
use std::fmt;
use std::ptr::NonNull;
use std::sync::Arc;

use crate::{DType, Layout, Result, View};

/// Read access to foreign host memory that holds on to the memory's owner, and so has no lifetime.
///
/// A binding wraps an array of another language in it. Clones share the owner.
#[derive(Clone)]
pub struct OwnedView {
    /// The address from which the layout counts.
    base: NonNull<u8>,
    owns_gaps: bool,
    dtype: DType,
    layout: Layout,
    _owner: Arc<dyn Any + Send + Sync>,
}

// SAFETY: it only reads plain numbers, and its owner is `Send`.
unsafe impl Send for OwnedView {}
// SAFETY: it only reads plain numbers, and its owner is `Sync`.
unsafe impl Sync for OwnedView {}

impl OwnedView {
    /// The elements of a host view, for as long as `owner` lives.
    ///
    /// # Safety
    /// Until `owner` is dropped, all that `view` borrows must stay allocated. Nothing may write to it
    /// while a [`view`](Self::view) of the result exists.
    pub unsafe fn new(view: &View<'_>, owner: impl Any + Send + Sync) -> Result<Self> {
        let (base, owns_gaps) = view.host_parts()?;
        Ok(Self {
            base,
            owns_gaps,
            dtype: view.dtype(),
            layout: view.layout().clone(),
            _owner: Arc::new(owner),
        })
    }

    /// Borrows the elements.
    pub fn view(&self) -> View<'_> {
        // SAFETY: the parts are those of a checked view. `self` holds the owner, and `new` requires the
        // memory to stay allocated and unwritten while that lives and this view exists.
        unsafe { View::from_host_parts(self.base, self.owns_gaps, self.dtype, &self.layout) }
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Where the elements lie.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }
}

impl fmt::Debug for OwnedView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OwnedView").field(&self.view()).finish()
    }
}
