//! The contraction of two strided operands.

use std::cmp::Reverse;
use std::ops::Range;

use tn_dims::{Axis, Layout};

use crate::{DType, Error, Result};

/// The number of an axis's group: batch, left, right or summed.
fn group_of(axis: &Axis) -> usize {
    match axis.strides {
        [_, _, 0] => 3,
        [_, 0, _] => 1,
        [0, _, _] => 2,
        _ => 0,
    }
}

/// `result = sum of a * b`, or of `a` alone, with the axes grouped and fused.
///
/// No axis has extent 1, no offset overflows, and no two elements of the result coincide. Within
/// a group the axes run from the slowest to the fastest.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pair {
    dtype: DType,
    axes: Vec<Axis>,
    conj: [bool; 2],
    has_b: bool,
    reach: [Range<isize>; 3],
}

impl Pair {
    /// `conj` says whether `a` and `b` are read conjugated.
    pub fn new(dtype: DType, axes: &[Axis], conj: [bool; 2]) -> Result<Self> {
        let (reach, result) =
            ([reach(dtype, axes, 0)?, reach(dtype, axes, 1)?, reach(dtype, axes, 2)?], layout(axes, 2, 0));
        result.and_then(|layout| layout.check_writable())?;
        let mut axes: Vec<Axis> = axes.iter().copied().filter(|axis| axis.extent != 1).collect();
        axes.sort_by_key(|axis| (group_of(axis), Reverse([2, 0, 1].map(|x| axis.strides[x].unsigned_abs()))));
        axes.dedup_by(|fast, slow| {
            let packed =
                (0..3).all(|x| fast.strides[x].checked_mul(fast.extent as isize) == Some(slow.strides[x]));
            let extent = slow.extent.checked_mul(fast.extent).filter(|&extent| packed && extent > 0);
            extent.map(|extent| *slow = Axis { extent, strides: fast.strides }).is_some()
        });
        Ok(Self { dtype, axes, conj, has_b: true, reach })
    }

    /// A copy or a sum of `a` alone; the strides of `b` are ignored.
    pub fn unary(dtype: DType, axes: &[Axis], conj: bool) -> Result<Self> {
        let alone =
            |&Axis { extent, strides: [a, _, result] }: &Axis| Axis { extent, strides: [a, 0, result] };
        Ok(Self {
            has_b: false,
            ..Self::new(dtype, &axes.iter().map(alone).collect::<Vec<_>>(), [conj, false])?
        })
    }

    /// The type of all three operands.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// All axes: the batch, left, right and summed ones, in that order.
    pub fn axes(&self) -> &[Axis] {
        &self.axes
    }

    fn group(&self, group: usize) -> &[Axis] {
        let start = |group| self.axes.partition_point(|axis| group_of(axis) < group);
        &self.axes[start(group)..start(group + 1)]
    }

    /// The axes of all three operands.
    pub fn batch(&self) -> &[Axis] {
        self.group(0)
    }

    /// The axes of the result that `b` lacks.
    pub fn left(&self) -> &[Axis] {
        self.group(1)
    }

    /// The axes of the result that only `b` has.
    pub fn right(&self) -> &[Axis] {
        self.group(2)
    }

    /// The axes that the result lacks.
    pub fn summed(&self) -> &[Axis] {
        self.group(3)
    }

    /// Whether `a` and `b` are read conjugated.
    pub fn conj(&self) -> [bool; 2] {
        self.conj
    }

    /// False for a copy or a sum of `a` alone.
    pub fn has_b(&self) -> bool {
        self.has_b
    }

    /// The offsets that `a`, `b` and the result span, from their elements with all indices 0.
    pub fn reach(&self) -> &[Range<isize>; 3] {
        &self.reach
    }
}

/// The axes that an operand is walked along. A factor is walked along all, so that it is empty
/// whenever the contraction is.
fn walked(axes: &[Axis], operand: usize) -> impl Iterator<Item = &Axis> {
    axes.iter().filter(move |axis| axis.strides[operand] != 0 || operand < 2 && axis.extent == 0)
}

/// The operand's layout, with its lowest element at `lowest`.
pub(super) fn layout(axes: &[Axis], operand: usize, lowest: usize) -> tn_dims::Result<Layout> {
    let (shape, strides): (Vec<usize>, Vec<isize>) =
        walked(axes, operand).map(|axis| (axis.extent, axis.strides[operand])).unzip();
    let below = |(&extent, &stride): (&usize, &isize)| {
        stride.min(0).unsigned_abs().saturating_mul(extent.saturating_sub(1))
    };
    Layout::strided(
        &shape,
        &strides,
        shape.iter().zip(&strides).map(below).fold(lowest, usize::saturating_add),
    )
}

pub(super) fn reach(dtype: DType, axes: &[Axis], operand: usize) -> Result<Range<isize>> {
    let layout = layout(axes, operand, 0)?;
    if layout.span().end > isize::MAX as usize / 2 / dtype.size() {
        return Err(Error::invalid(
            "contraction",
            format!("an operand of a contraction spans {} elements", layout.span().end),
        ));
    }
    let origin = layout.offset() as isize;
    Ok(if layout.is_empty() { 0..0 } else { -origin..layout.span().end as isize - origin })
}
