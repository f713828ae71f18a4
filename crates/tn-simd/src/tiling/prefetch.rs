//! Prefetching the next tile, a few lines at a time, while this one is worked on.
//!
//! A tile is many short runs, which the processor's own prefetchers learn too late.

use super::{ByteAxis, fastest_first, offsets, packed};
use crate::isa::{LINE, prefetch};

/// The cache lines of one operand's tile.
#[derive(Clone, Debug, Default)]
pub(crate) struct Footprint {
    runs: Vec<[isize; 1]>,
    lines_per_run: usize,
}

impl Footprint {
    /// Empty where the runs are shorter than half a line, and prefetching would cost too much.
    pub(crate) fn new<const N: usize>(axes: &[ByteAxis<N>], operand: usize, element: usize) -> Self {
        let order = fastest_first(axes, operand);
        let (count, run) = packed(axes, &order, operand, element);
        if 2 * run < LINE {
            return Self::default();
        }
        let outer = order[count..]
            .iter()
            .map(|&at| ByteAxis { extent: axes[at].extent, strides: [axes[at].strides[operand]] });
        let runs = offsets(outer);
        let aligned = run.is_multiple_of(LINE) && runs.iter().all(|start| start[0] % LINE as isize == 0);
        Self { runs, lines_per_run: run.div_ceil(LINE) + usize::from(!aligned) }
    }

    /// Prefetches the tile at `base` over the course of `calls` calls to [`Prefetcher::fetch`].
    pub(crate) fn over(&self, base: *const u8, calls: usize) -> Option<Prefetcher<'_>> {
        self.runs.first()?;
        let per_call = (self.runs.len() * self.lines_per_run).div_ceil(calls.max(1));
        Some(Prefetcher {
            runs: &self.runs,
            lines_per_run: self.lines_per_run,
            base,
            per_call,
            ..Prefetcher::NOTHING
        })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Prefetcher<'a> {
    runs: &'a [[isize; 1]],
    lines_per_run: usize,
    base: *const u8,
    per_call: usize,
    next: *const u8,
    left_in_run: usize,
}

impl Prefetcher<'_> {
    pub(crate) const NOTHING: Self = Prefetcher {
        runs: &[],
        lines_per_run: 0,
        base: std::ptr::null(),
        per_call: 0,
        next: std::ptr::null(),
        left_in_run: 0,
    };

    #[inline(always)]
    pub(crate) fn fetch(&mut self) {
        let (mut next, mut left_in_run) = (self.next, self.left_in_run);
        for _ in 0..self.per_call {
            if left_in_run == 0 {
                let Some((start, rest)) = self.runs.split_first() else {
                    self.per_call = 0;
                    return;
                };
                (next, left_in_run, self.runs) =
                    (self.base.wrapping_offset(start[0]), self.lines_per_run, rest);
            }
            prefetch(next);
            (next, left_in_run) = (next.wrapping_add(LINE), left_in_run - 1);
        }
        (self.next, self.left_in_run) = (next, left_in_run);
    }
}

/// A prefetcher for each operand that needs one.
pub(crate) type Prefetchers<'a> = arrayvec::ArrayVec<Prefetcher<'a>, 3>;
