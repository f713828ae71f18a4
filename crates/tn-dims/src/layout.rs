//! The layout record, its constructors and its queries.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use crate::{Error, PerAxis, Result};

pub(crate) type Name = Option<Arc<str>>;

/// Extents, signed strides and an offset, all in elements, and optional axis names.
///
/// Every layout upholds two invariants, so that code which walks one needs no checked arithmetic:
/// the product of its non-zero extents is at most `isize::MAX`, and every element's offset lies in
/// `0..isize::MAX`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    shape: PerAxis<usize>,
    strides: PerAxis<isize>,
    offset: usize,
    names: Option<Arc<[Name]>>,
}

/// The number of elements of a shape, or an error if no layout can have that shape.
pub fn element_count(shape: &[usize]) -> Result<usize> {
    let product = shape.iter().try_fold(1isize, |n, &e| n.checked_mul(isize::try_from(e.max(1)).ok()?));
    let product = product.ok_or_else(|| Error::TooLarge { shape: shape.to_vec() })?;
    Ok(if shape.contains(&0) { 0 } else { product as usize })
}

/// How far a layout reaches below and above its first element. The shape's count must be valid.
fn reach(shape: &[usize], strides: &[isize]) -> (i128, i128) {
    let steps = shape.iter().zip(strides).map(|(&n, &s)| n.saturating_sub(1) as i128 * s as i128);
    steps.fold((0, 0), |(below, above), step| (below - step.min(0), above + step.max(0)))
}

impl Layout {
    /// The packed layout of a shape, with the last axis fastest.
    pub fn new(shape: &[usize]) -> Result<Self> {
        // The count fits an `isize`, and so does every stride and offset.
        element_count(shape)?;
        let mut strides = PerAxis::from_elem(0, shape.len());
        let mut step = 1;
        for (stride, &extent) in strides.iter_mut().zip(shape).rev() {
            *stride = step;
            step *= extent.max(1) as isize;
        }
        Ok(Self { shape: PerAxis::from_slice(shape), strides, offset: 0, names: None })
    }

    /// The layout of one element and no axes.
    pub fn scalar() -> Self {
        Self { shape: PerAxis::new(), strides: PerAxis::new(), offset: 0, names: None }
    }

    /// The packed layout of a shape, with the first axis fastest.
    pub fn column_major(shape: &[usize]) -> Result<Self> {
        let mut layout = Self::new(&shape.iter().rev().copied().collect::<PerAxis<_>>())?;
        layout.shape.reverse();
        layout.strides.reverse();
        Ok(layout)
    }

    /// A layout with the given strides on its last axes, and the leading axes packed on top.
    ///
    /// The offset is the least that keeps every element in the buffer: 0 unless a stride is negative.
    pub fn with_trailing_strides(shape: &[usize], trailing: &[isize]) -> Result<Self> {
        let too_large = || Error::TooLarge { shape: shape.to_vec() };
        let count = Error::Count { what: "strides", given: trailing.len(), rank: shape.len() };
        let leading = shape.len().checked_sub(trailing.len()).ok_or(count)?;
        element_count(shape)?;
        let given = || shape[leading..].iter().zip(trailing).filter(|(n, _)| **n > 1);
        let padded = given().map(|(&n, &s)| n as i128 * (s as i128).abs()).max().unwrap_or(1);
        let (below, above) = reach(&shape[leading..], trailing);
        let mut step = padded.max(below + above + 1);
        let mut strides = PerAxis::from_elem(0, shape.len());
        strides[leading..].copy_from_slice(trailing);
        for axis in (0..leading).rev() {
            strides[axis] = isize::try_from(step).map_err(|_| too_large())?;
            step *= shape[axis].max(1) as i128;
        }
        Self::checked(PerAxis::from_slice(shape), strides, usize::try_from(below).map_err(|_| too_large())?)
    }

    /// A layout with one stride for each axis, whose first element lies at `offset`.
    pub fn strided(shape: &[usize], strides: &[isize], offset: usize) -> Result<Self> {
        if shape.len() != strides.len() {
            return Err(Error::Count { what: "strides", given: strides.len(), rank: shape.len() });
        }
        Self::checked(PerAxis::from_slice(shape), PerAxis::from_slice(strides), offset)
    }

    /// The one place where a layout's invariants are established.
    pub(crate) fn checked(shape: PerAxis<usize>, strides: PerAxis<isize>, offset: usize) -> Result<Self> {
        let is_empty = element_count(&shape)? == 0;
        let (below, above) = reach(&shape, &strides);
        if offset as i128 + above.max(below - offset as i128) >= isize::MAX as i128 {
            return Err(Error::TooLarge { shape: shape.to_vec() });
        }
        if !is_empty && below > offset as i128 {
            return Err(Error::BeforeStart { shape: shape.to_vec(), strides: strides.to_vec() });
        }
        Ok(Self { shape, strides, offset, names: None })
    }

    /// The same extents and strides, starting at another element.
    pub fn with_offset(&self, offset: usize) -> Result<Self> {
        let moved = Self::checked(self.shape.clone(), self.strides.clone(), offset)?;
        Ok(Self { names: self.names.clone(), ..moved })
    }

    /// Names the axes. An empty name leaves its axis unnamed.
    pub fn with_names(mut self, names: &[&str]) -> Result<Self> {
        if names.len() != self.rank() {
            return Err(Error::Count { what: "names", given: names.len(), rank: self.rank() });
        }
        let mut seen = std::collections::HashSet::new();
        if let Some(name) = names.iter().find(|name| !name.is_empty() && !seen.insert(**name)) {
            return Err(Error::RepeatedName { name: name.to_string() });
        }
        self.names = Some(names.iter().map(|&name| (!name.is_empty()).then(|| name.into())).collect());
        Ok(self)
    }

    /// Gives each axis the name of the axis of `from` that `origin` says it came from.
    pub(crate) fn named_after(mut self, from: &Self, origin: impl Fn(usize) -> Option<usize>) -> Self {
        if let Some(names) = &from.names {
            self.names = Some((0..self.rank()).map(|axis| names[origin(axis)?].clone()).collect());
        }
        self
    }

    /// The packed, last-axis-fastest layout with this one's extents and names.
    pub fn packed(&self) -> Self {
        let mut strides = PerAxis::from_elem(1, self.rank());
        for axis in (1..self.rank()).rev() {
            strides[axis - 1] = strides[axis] * self.shape[axis].max(1) as isize;
        }
        Self { shape: self.shape.clone(), strides, offset: 0, names: self.names.clone() }
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The distance, in elements, between neighbours along each axis.
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    /// Where the element with all indices 0 lies.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether some extent is 0.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// The name of an axis, if it has one.
    pub fn name(&self, axis: usize) -> Option<&str> {
        self.names.as_ref()?.get(axis)?.as_deref()
    }

    /// The axis with this name.
    pub fn axis_named(&self, name: &str) -> Option<usize> {
        (0..self.rank()).find(|&axis| self.name(axis) == Some(name))
    }

    /// Extent and stride of each axis that is not a unit axis.
    pub(crate) fn long_axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> {
        self.shape.iter().copied().zip(self.strides.iter().copied()).filter(|&(extent, _)| extent != 1)
    }

    /// Extent and absolute stride of the long axes, fastest first.
    pub(crate) fn by_speed(&self) -> PerAxis<(usize, usize)> {
        let mut axes: PerAxis<_> = self.long_axes().rev().map(|(n, s)| (n, s.unsigned_abs())).collect();
        axes.sort_by_key(|&(_, stride)| stride);
        axes
    }

    /// Whether logical order is memory order with no gaps, as in [`Layout::new`].
    pub fn is_packed(&self) -> bool {
        let step = |next: isize, (n, s): (usize, isize)| (s == next).then(|| next * n as isize);
        self.is_empty() || self.long_axes().rev().try_fold(1, step).is_some()
    }

    /// Whether the elements fill their span, each place once, in any order.
    pub fn is_dense(&self) -> bool {
        let step = |next: usize, (n, s): (usize, usize)| (s == next).then(|| next * n);
        self.is_packed() || self.by_speed().into_iter().try_fold(1, step).is_some()
    }

    /// Whether each element lies after the one before it in logical order.
    pub fn is_increasing(&self) -> bool {
        let step = |inner: isize, (n, s): (usize, isize)| (s > inner).then(|| inner + (n as isize - 1) * s);
        self.is_empty() || self.long_axes().rev().try_fold(0, step).is_some()
    }

    /// The extent of the axis with the shortest stride; 1 if there are only unit axes.
    pub fn fastest_extent(&self) -> usize {
        self.by_speed().first().map_or(1, |axis| axis.0)
    }

    /// The extent of the axis with the longest stride; 1 if there are only unit axes.
    pub fn slowest_extent(&self) -> usize {
        self.by_speed().last().map_or(1, |axis| axis.0)
    }

    /// The offsets from the lowest element to just past the highest; `0..0` if there is none.
    pub fn span(&self) -> Range<usize> {
        let mut span = self.offset..self.offset + 1;
        for (&extent, &stride) in self.shape.iter().zip(&self.strides[..]) {
            let Some(last) = extent.checked_sub(1) else { return 0..0 };
            // Only an empty layout can reach below its buffer, and then the span is dropped.
            let distance = last.wrapping_mul(stride.unsigned_abs());
            if stride < 0 {
                span.start = span.start.wrapping_sub(distance);
            } else {
                span.end = span.end.wrapping_add(distance);
            }
        }
        span
    }

    /// The offset of the element with these indices.
    pub fn offset_of(&self, index: &[usize]) -> Result<usize> {
        if index.len() != self.rank() {
            return Err(Error::Count { what: "indices", given: index.len(), rank: self.rank() });
        }
        let mut offset = self.offset;
        for (axis, (&i, &extent)) in index.iter().zip(&self.shape).enumerate() {
            if i >= extent {
                return Err(Error::IndexOutOfRange { index: i as i128, axis, extent });
            }
            offset = offset.wrapping_add_signed(i as isize * self.strides[axis]);
        }
        Ok(offset)
    }

    /// The offset of the `n`-th element in logical order, if there are that many.
    pub fn nth_offset(&self, mut n: usize) -> Option<usize> {
        (n < self.len()).then(|| {
            self.long_axes().rev().fold(self.offset, |offset, (extent, stride)| {
                let i = n % extent;
                n /= extent;
                offset.wrapping_add_signed(i as isize * stride)
            })
        })
    }
}

impl From<Layout> for Cow<'_, Layout> {
    fn from(layout: Layout) -> Self {
        Cow::Owned(layout)
    }
}

impl<'a> From<&'a Layout> for Cow<'a, Layout> {
    fn from(layout: &'a Layout) -> Self {
        Cow::Borrowed(layout)
    }
}
