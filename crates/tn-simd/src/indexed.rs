//! Gather and scatter, by a table of offsets for each axis.

use std::ops::Range;

use tn_backend::{Backend, Element, Gather, Layout, Naive, Op, Result, Scatter, Selection, with_element};

use crate::elementwise::in_parallel;
use crate::pool::Pool;
use crate::tiling::Address;

/// A selection and a layout of its shape, walked together in rows along the last axis.
struct Walk<'a> {
    selection: &'a Selection,
    plain: &'a Layout,
}

impl Walk<'_> {
    fn rows(&self) -> usize {
        if self.plain.is_empty() { 0 } else { self.plain.matrix_shape()[0] }
    }

    /// Calls `visit` with each element's offset from the first, in the selection's source and in the layout.
    #[inline(always)]
    fn for_each(&self, rows: Range<usize>, mut visit: impl FnMut(isize, isize)) {
        let (shape, listed, plain) =
            (self.plain.shape(), self.selection.source().strides(), self.plain.strides());
        let Some(last) = shape.len().checked_sub(1) else { return visit(0, 0) };
        let (len, listed_step, plain_step) = (shape[last] as isize, listed[last], plain[last]);
        for mut row in rows {
            let (mut from, mut to) = (0, 0);
            for axis in (0..last).rev() {
                let index = row % shape[axis];
                row /= shape[axis];
                from += self.selection.list(axis).map_or(index, |list| list[index]) as isize * listed[axis];
                to += index as isize * plain[axis];
            }
            match self.selection.list(last) {
                Some(list) => (0..len).zip(list).for_each(|(at, &index)| {
                    visit(from + index as isize * listed_step, to + at * plain_step)
                }),
                None => (0..len).for_each(|at| visit(from + at * listed_step, to + at * plain_step)),
            }
        }
    }
}

pub(crate) fn gather(mut gather: Gather<'_>, pool: &Pool) -> Result<()> {
    let (mut dst, src, selection) = gather.parts();
    let (from, to) = (Address(src.host_ptr()?.cast_mut()), Address(dst.host_ptr()?));
    let walk = Walk { selection, plain: dst.layout() };
    let copy = match dst.dtype().size() {
        1 => copy_rows::<1>,
        2 => copy_rows::<2>,
        4 => copy_rows::<4>,
        8 => copy_rows::<8>,
        _ => copy_rows::<16>,
    };
    if walk.rows() > 0 {
        // SAFETY: the descriptor checked both views, and tasks write different rows.
        let work = |rows| unsafe { copy(&walk, rows, from, to) };
        in_parallel(pool, walk.rows(), dst.view().byte_span().len(), &work);
    }
    Ok(())
}

/// # Safety
/// The walk's elements of `SIZE` bytes must be valid, and nothing else may touch these rows at `to`.
unsafe fn copy_rows<const SIZE: usize>(walk: &Walk<'_>, rows: Range<usize>, from: Address, to: Address) {
    let (from, to) = (from.0.cast::<[u8; SIZE]>(), to.0.cast::<[u8; SIZE]>());
    // SAFETY: `Gather::new` checked every index, so the walk gives only elements of the two views. `gather`
    // gives each row to one task.
    walk.for_each(rows, |listed, plain| unsafe { *to.offset(plain) = *from.offset(listed) });
}

/// Repeated indices make the order matter, so one thread does it all.
pub(crate) fn scatter(mut scatter: Scatter<'_>) -> Result<()> {
    let (op, dtype) = (scatter.op(), scatter.parts().0.dtype());
    match op {
        Op::Identity => with_element!(dtype, T => combine::<T>(scatter, |_, new| new)),
        Op::Add => with_element!(dtype, T => combine::<T>(scatter, T::plus)),
        _ => Naive::new().scatter(scatter),
    }
}

fn combine<T: Element>(mut scatter: Scatter<'_>, op: impl Fn(T, T) -> T) -> Result<()> {
    let (mut dst, src, selection) = scatter.parts();
    let (from, to) = (src.host_ptr()?.cast::<T>(), dst.host_ptr()?.cast::<T>());
    let walk = Walk { selection, plain: src.layout() };
    // SAFETY: the descriptor checked both views, which hold `T`, and the destination is exclusive.
    walk.for_each(0..walk.rows(), |listed, plain| unsafe {
        *to.offset(listed) = op(*to.offset(listed), *from.offset(plain))
    });
    Ok(())
}
