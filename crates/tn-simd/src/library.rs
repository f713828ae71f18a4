//! Handing large, plain matrix products to another library, on this crate's threads.

use std::sync::OnceLock;

use tn_backend::contraction::{Axis, Pair};
use tn_backend::{DType, Gemm, Result, View, ViewMut};

use crate::contract::Scale;
use crate::pool::Pool;
use crate::tiling::Address;

/// A product goes to the library only if all three extents reach this. In a smaller one, the library spends
/// too much of its time packing both operands.
const LEAST_EXTENT: usize = 128;

/// Computes one product on the calling thread.
///
/// The batch is 1, nothing is conjugated, and the type is floating. Each matrix has one stride of 1
/// and another that covers it, and every extent and stride fits an `i32`.
pub type Library = fn(Gemm<'_>) -> Result<()>;

#[derive(Debug)]
pub(crate) struct LibraryProduct {
    library: Library,
    dtype: DType,
    /// Left, right and summed.
    axes: [Axis; 3],
}

/// The two axes of `a`, `b` and `c`.
const AXES_OF: [[usize; 2]; 3] = [[0, 2], [2, 1], [0, 1]];

impl LibraryProduct {
    pub(crate) fn new(library: &Library, pair: &Pair) -> Option<Self> {
        let ([], &[left], &[right], &[summed]) = (pair.batch(), pair.left(), pair.right(), pair.summed())
        else {
            return None;
        };
        let axes = [left, right, summed];
        let is_matrix = |x: usize| {
            let [p, q] = AXES_OF[x].map(|at| axes[at]);
            let leads = |fast: Axis, slow: Axis| {
                fast.strides[x] == 1 && (fast.extent as isize..=i32::MAX as isize).contains(&slow.strides[x])
            };
            leads(p, q) || leads(q, p)
        };
        let large = axes.iter().all(|axis| (LEAST_EXTENT..=i32::MAX as usize).contains(&axis.extent));
        let plain = pair.conj() == [false; 2] && !pair.dtype().is_integer();
        (large && plain && (0..3).all(is_matrix)).then_some(Self {
            library: *library,
            dtype: pair.dtype(),
            axes,
        })
    }

    /// The axis of the result along which the product is split: the longer one.
    fn split_axis(&self) -> usize {
        usize::from(self.axes[1].extent > self.axes[0].extent)
    }

    /// The parts into which a run on a pool of `threads` is split.
    pub(crate) fn tasks(&self, threads: usize) -> usize {
        threads.min(2 * self.axes[self.split_axis()].extent / LEAST_EXTENT)
    }

    /// # Safety
    /// The pointers are the operands' first elements, and nothing else touches the result.
    pub(crate) unsafe fn run(
        &self,
        pool: Option<&Pool>,
        operands: [*mut u8; 3],
        scale: &Scale,
    ) -> Result<()> {
        let cut = self.split_axis();
        let whole = self.axes[cut];
        let parts = self.tasks(pool.map_or(1, Pool::threads));
        let operands = operands.map(Address);
        let product = |part: usize| {
            let mut axes = self.axes;
            let start = whole.extent * part / parts;
            axes[cut].extent = whole.extent * (part + 1) / parts - start;
            let first =
                |x: usize| operands[x].offset(whole.strides[x] * (start * self.dtype.size()) as isize);
            let (shape, strides) = (
                |x: usize| AXES_OF[x].map(|at| axes[at].extent),
                |x: usize| AXES_OF[x].map(|at| axes[at].strides[x]),
            );
            // SAFETY: these are parts of the operands, and the parts of the result are disjoint.
            let gemm = unsafe {
                let [a, b] =
                    [0, 1].map(|x| View::from_raw_parts(first(x), self.dtype, &shape(x), &strides(x)));
                Gemm::new(ViewMut::from_raw_parts(first(2), self.dtype, &shape(2), &strides(2))?, a?, b?)
            };
            (self.library)(gemm?.scaled(scale.alpha, scale.beta)?)
        };
        let Some(pool) = pool else { return product(0) };
        let failure = OnceLock::new();
        pool.run(parts, &|part, _| _ = product(part).map_err(|error| failure.set(error)));
        failure.into_inner().map_or(Ok(()), Err)
    }
}
