//! A contraction as a batch of matrix products, whose rows, columns and sums each run over several axes.

use smallvec::SmallVec;

use crate::contract::{A, B, C, Problem};
use crate::isa::LINE;
use crate::tiling::ByteAxis;

/// Axes that count as one index, the first of them fastest.
#[derive(Clone, Debug, Default)]
pub(super) struct Index {
    axes: SmallVec<[ByteAxis<3>; 3]>,
}

impl Index {
    pub(super) fn len(&self) -> usize {
        self.axes.iter().fold(1, |len, axis| len.saturating_mul(axis.extent))
    }

    /// The offsets in `a`, `b` and `c` of one value of the index.
    pub(super) fn offsets_at(&self, mut value: usize) -> [isize; 3] {
        let mut offsets = [0; 3];
        for axis in &self.axes {
            offsets = [A, B, C].map(|x| offsets[x] + (value % axis.extent) as isize * axis.strides[x]);
            value /= axis.extent;
        }
        offsets
    }

    /// Writes the offsets in one operand of the values of the index from `start` on.
    pub(super) fn fill(&self, mut start: usize, operand: usize, mut table: &mut [isize]) {
        let Some((fastest, others)) = self.axes.split_first() else { return table.fill(0) };
        let stride = fastest.strides[operand];
        let mut first = start % fastest.extent;
        start /= fastest.extent;
        // The digits along the other axes, and the offset that they make.
        let mut digits = SmallVec::<[usize; 24]>::new();
        let mut base = 0;
        for axis in others {
            digits.push(start % axis.extent);
            base += (start % axis.extent) as isize * axis.strides[operand];
            start /= axis.extent;
        }
        while !table.is_empty() {
            let (run, rest) = table.split_at_mut(table.len().min(fastest.extent - first));
            let mut offset = base + first as isize * stride;
            for entry in run {
                *entry = offset;
                offset = offset.wrapping_add(stride);
            }
            table = rest;
            first = 0;
            for (axis, digit) in others.iter().zip(&mut digits[..]) {
                let is_last = *digit + 1 == axis.extent;
                let change = if is_last { -(*digit as isize) } else { 1 };
                *digit = digit.wrapping_add_signed(change);
                base += change * axis.strides[operand];
                if !is_last {
                    break;
                }
            }
        }
    }

    /// The bytes that are contiguous in an operand, from the start of the index.
    pub(super) fn run(&self, operand: usize, element: usize) -> usize {
        let mut run = element;
        for axis in &self.axes {
            if axis.strides[operand] != run as isize {
                break;
            }
            run *= axis.extent;
        }
        run
    }

    /// The least stride of an operand along it.
    pub(super) fn least_stride(&self, operand: usize) -> usize {
        let strides = self.axes.iter().map(|axis| axis.strides[operand].unsigned_abs());
        strides.filter(|&stride| stride > 0).min().unwrap_or(usize::MAX)
    }

    /// Orders the axes for the operand `first`. If it holds the fastest axis of `second` too, then that comes
    /// as soon as `first` has whole cache lines, so that a short range of the index has whole lines of both.
    fn ordered(mut self, first: usize, second: usize, element: usize) -> Self {
        if self.axes.len() < 2 {
            return self;
        }
        let by_stride = |x: usize| move |axis: &ByteAxis<3>| axis.strides[x].unsigned_abs().wrapping_sub(1);
        self.axes.sort_by_key(by_stride(first));
        if self.least_stride(second) >= LINE {
            return self;
        }
        let line = LINE / element;
        let mut taken = 1;
        let mut leading = 0;
        while leading < self.axes.len() && taken < line {
            let axis = self.axes[leading];
            let is_next_for_both = axis.strides[second] == (taken * element) as isize;
            let divides =
                |&part: &usize| axis.extent.is_multiple_of(part) && (taken * part).is_multiple_of(line);
            if let Some(part) = (2..axis.extent.min(line + 1)).find(divides).filter(|_| !is_next_for_both) {
                let rest =
                    ByteAxis { extent: axis.extent / part, strides: axis.strides.map(|s| s * part as isize) };
                self.axes[leading].extent = part;
                self.axes.push(rest);
            }
            taken *= self.axes[leading].extent;
            leading += 1;
        }
        // The next axes are the second operand's fastest, until it has lines too. The rest follow the first.
        self.axes[leading..].sort_by_key(by_stride(second));
        let close = self.axes[leading..].iter().take_while(|axis| by_stride(second)(axis) < LINE - 1).count();
        self.axes[leading + close..].sort_by_key(by_stride(first));
        self
    }
}

#[derive(Clone, Debug)]
pub(super) struct Matrices {
    /// Whether `a` and `b` have changed places, so that the result is contiguous along the rows.
    pub swapped: bool,
    pub batch: Index,
    /// The axes of `a` and `c`, along which the lanes of a vector run.
    pub rows: Index,
    /// The axes of `b` and `c`.
    pub columns: Index,
    pub sums: Index,
}

impl Matrices {
    pub(super) fn new(problem: &Problem) -> Self {
        let own = problem.axes.iter().filter(|axis| axis.strides[C] != 0 && axis.strides[..C].contains(&0));
        let fastest = own.min_by_key(|axis| axis.strides[C].unsigned_abs());
        let swapped = fastest.is_some_and(|axis| axis.strides[B] != 0);
        let [mut batch, mut rows, mut columns, mut sums]: [Index; 4] = Default::default();
        for mut axis in problem.axes.iter().copied() {
            if swapped {
                axis.strides.swap(A, B);
            }
            let index = match axis.strides {
                [_, _, 0] => &mut sums,
                [_, 0, _] => &mut rows,
                [0, _, _] => &mut columns,
                _ => &mut batch,
            };
            index.axes.push(axis);
        }
        let element = problem.number.bytes();
        // The larger operand takes longer to pack, so it has the first say in the order of the sums.
        let [larger, smaller] = if rows.len() >= columns.len() { [A, B] } else { [B, A] };
        let sums = match sums.least_stride(larger) < LINE || sums.least_stride(smaller) >= LINE {
            true => sums.ordered(larger, smaller, element),
            false => sums.ordered(smaller, larger, element),
        };
        let columns = match columns.least_stride(B) < LINE {
            true => columns.ordered(B, C, element),
            false => columns.ordered(C, B, element),
        };
        Self {
            swapped,
            batch: batch.ordered(C, A, element),
            rows: rows.ordered(C, A, element),
            columns,
            sums,
        }
    }
}
