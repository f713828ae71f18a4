//! The contraction of two strided operands.

use std::cmp::Reverse;
use std::ops::Range;

use smallvec::SmallVec;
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
        let reach = [reach(dtype, axes, 0)?, reach(dtype, axes, 1)?, reach(dtype, axes, 2)?];
        layout(axes, 2, 0)?.check_writable()?;
        let mut axes = axes.to_vec();
        axes.retain(|axis| axis.extent != 1);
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
    let (shape, strides): (SmallVec<[usize; 8]>, SmallVec<[isize; 8]>) =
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

/// The offsets that an operand spans, from its element with all indices 0.
pub(super) fn reach(dtype: DType, axes: &[Axis], operand: usize) -> Result<Range<isize>> {
    let mut below = 0_usize;
    let mut above = 0_usize;
    // The number of elements, which is capped so that it cannot overflow.
    let mut count = 1_u128;
    let mut is_empty = false;
    for axis in walked(axes, operand) {
        let stride = axis.strides[operand];
        let side = if stride < 0 { &mut below } else { &mut above };
        *side = side.saturating_add(stride.unsigned_abs().saturating_mul(axis.extent.saturating_sub(1)));
        count = (count * axis.extent.max(1) as u128).min(u64::MAX.into());
        is_empty |= axis.extent == 0;
    }
    let span = below.saturating_add(above).saturating_add(1);
    if span > isize::MAX as usize / 2 / dtype.size() || count > isize::MAX as u128 {
        return Err(Error::invalid(
            "contraction",
            format!("an operand of a contraction spans {span} elements, and has {count}"),
        ));
    }
    Ok(if is_empty { 0..0 } else { -(below as isize)..above as isize + 1 })
}
