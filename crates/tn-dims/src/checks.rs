//! Bounds, overlap and containment: what makes it safe to walk memory by a layout.

use std::collections::BTreeSet;

use crate::{Error, Layout, PerAxis, Result};

/// Whether each axis, fastest first, steps over all that the faster ones reach.
fn is_nested(axes: &[(usize, usize)]) -> bool {
    axes.iter().try_fold(0, |inner, &(n, s)| (s > inner).then(|| inner + (n - 1) * s)).is_some()
}

/// The index along each nested axis of the element `distance` above the lowest, if there is one.
fn digits(axes: &[(usize, usize)], mut distance: usize) -> Option<PerAxis<isize>> {
    let mut digits = PerAxis::from_elem(0, axes.len());
    for (digit, &(extent, stride)) in digits.iter_mut().zip(axes).rev() {
        *digit = (distance / stride < extent).then_some((distance / stride) as isize)?;
        distance %= stride;
    }
    (distance == 0).then_some(digits)
}

/// Whether every element of `walk`, which starts `distance` above the grid's lowest, is one of the grid's.
fn is_on_grid(walk: &[(usize, usize)], distance: usize, grid: &[(usize, usize)]) -> bool {
    match walk {
        [] => digits(grid, distance).is_some(),
        [faster @ .., (extent, stride)] => {
            (0..*extent).all(|index| is_on_grid(faster, distance + index * stride, grid))
        }
    }
}

/// The distance of every element above the lowest, each once.
fn distances(axes: &[(usize, usize)]) -> BTreeSet<usize> {
    axes.iter().fold(BTreeSet::from([0]), |inner, &(extent, stride)| {
        inner.iter().flat_map(|distance| (0..extent).map(move |index| distance + index * stride)).collect()
    })
}

impl Layout {
    /// Checks that every element lies in a buffer of `len` elements.
    pub fn check_bounds(&self, len: usize) -> Result<()> {
        let needed = self.span().end;
        if needed <= len {
            return Ok(());
        }
        Err(Error::OutOfBounds {
            shape: self.shape().to_vec(),
            strides: self.strides().to_vec(),
            needed,
            len,
        })
    }

    /// Checks that no two indices reach the same element.
    ///
    /// Deciding this exactly is NP-complete, so axes whose steps interleave are refused too.
    pub fn check_writable(&self) -> Result<()> {
        if self.is_increasing() || is_nested(&self.by_speed()) {
            return Ok(());
        }
        Err(Error::Overlap { shape: self.shape().to_vec(), strides: self.strides().to_vec() })
    }

    /// Whether `other` reaches only elements of this layout.
    ///
    /// It is true for every transpose, reshape, slice, broadcast and diagonal of this layout. A
    /// layout that [interleaves](Self::check_writable) its axes counts as holding its whole span.
    pub fn contains(&self, other: &Layout) -> bool {
        let (outer, inner) = (self.span(), other.span());
        if inner.is_empty() {
            return true;
        }
        if inner.start < outer.start || inner.end > outer.end {
            return false;
        }
        if self.is_packed() {
            return true;
        }
        let axes = self.fused_by_speed();
        !is_nested(&axes) || other.stays_on_grid(&axes, outer.start).is_some()
    }

    /// Whether `other` reaches only elements of this layout, and never a gap between them.
    ///
    /// Unlike [`contains`](Self::contains), it is exact for all layouts. It is as quick for the
    /// transposes, slices and broadcasts of nested axes or of sliding windows, and otherwise may visit
    /// every element.
    pub fn contains_exactly(&self, other: &Layout) -> bool {
        let outer = self.span();
        let inner = other.span();
        if inner.is_empty() {
            return true;
        }
        if inner.start < outer.start || inner.end > outer.end {
            return false;
        }
        let grid = self.merged_by_speed();
        let walk = other.merged_by_speed();
        let shift = inner.start - outer.start;
        if !is_nested(&grid) {
            return (shift == 0 && walk == grid) || {
                let elements = distances(&grid);
                distances(&walk).iter().all(|distance| elements.contains(&(shift + distance)))
            };
        }
        other.stays_on_grid(&grid, outer.start).is_some() || is_on_grid(&walk, shift, &grid)
    }

    /// The fewest axes, fastest first, that reach the same elements, however often. An axis merges
    /// into a faster one if it only continues or overlaps that one's steps.
    fn merged_by_speed(&self) -> PerAxis<(usize, usize)> {
        let mut merged = PerAxis::<(usize, usize)>::new();
        for (extent, stride) in self.by_speed().into_iter().filter(|axis| axis.1 != 0) {
            match merged.last_mut() {
                Some((n, s)) if stride % *s == 0 && stride / *s <= *n => *n += (extent - 1) * (stride / *s),
                _ => merged.push((extent, stride)),
            }
        }
        merged
    }

    /// The axes that move, fastest first, with packed neighbours fused.
    fn fused_by_speed(&self) -> PerAxis<(usize, usize)> {
        let mut fused = PerAxis::<(usize, usize)>::new();
        for (extent, stride) in self.by_speed().into_iter().filter(|axis| axis.1 != 0) {
            match fused.last_mut() {
                Some((n, s)) if *n * *s == stride => *n *= extent,
                _ => fused.push((extent, stride)),
            }
        }
        fused
    }

    /// Writes each of this layout's steps as a move on the grid, and sees that none runs off an edge.
    fn stays_on_grid(&self, grid: &[(usize, usize)], lowest: usize) -> Option<()> {
        let first = digits(grid, self.offset() - lowest)?;
        let mut bounds: PerAxis<_> = first.iter().map(|&d| (d as i128, d as i128)).collect();
        for (extent, stride) in self.long_axes() {
            let next = digits(grid, self.offset().wrapping_add_signed(stride) - lowest)?;
            for ((low, high), (to, from)) in bounds.iter_mut().zip(next.iter().zip(&first)) {
                let travel = (to - from) as i128 * (extent as i128 - 1);
                *low += travel.min(0);
                *high += travel.max(0);
            }
        }
        bounds.iter().zip(grid).all(|(&(low, high), &(n, _))| low >= 0 && high < n as i128).then_some(())
    }
}
