//! The loops over tiles.
//!
//! Where a tile's extent does not divide its axis, the last tile along it is shorter. Each such
//! axis has a bit, and a tile's variant is the set of axes along which it is short.

use smallvec::SmallVec;

use super::{ByteAxis, PerAxis};

#[derive(Clone, Copy, Debug)]
struct Loop<const N: usize> {
    count: usize,
    steps: [isize; N],
    /// The variant bit of the last iteration, or 0.
    short: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct Nest<const N: usize> {
    loops: Vec<Loop<N>>,
    len: usize,
}

/// Where a tile starts, and which variant it is.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Position<const N: usize> {
    pub offsets: [isize; N],
    pub variant: usize,
}

/// The variant bit of each axis, and the extents of each variant.
pub(crate) fn variants<const N: usize>(
    axes: &[ByteAxis<N>],
    tile: &[usize],
) -> (PerAxis<usize>, Vec<PerAxis<usize>>) {
    let mut all = vec![PerAxis::from_slice(tile)];
    let mut bits = PerAxis::from_elem(0, axes.len());
    for (at, axis) in axes.iter().enumerate().filter(|(at, axis)| axis.extent % tile[*at] != 0) {
        bits[at] = all.len();
        all.extend_from_within(..);
        all[bits[at]..].iter_mut().for_each(|extents| extents[at] = axis.extent % tile[at]);
    }
    (bits, all)
}

impl<const N: usize> Nest<N> {
    /// Loops over the axes in `order`, the first one innermost.
    pub(crate) fn new(
        axes: &[ByteAxis<N>],
        tile: &[usize],
        bits: &[usize],
        order: impl IntoIterator<Item = usize>,
    ) -> Self {
        let to_loop = |at: usize| Loop {
            count: axes[at].extent.div_ceil(tile[at]),
            steps: axes[at].strides.map(|stride| stride * tile[at] as isize),
            short: bits[at],
        };
        let loops: Vec<Loop<N>> =
            order.into_iter().filter(|&at| tile[at] < axes[at].extent).map(to_loop).collect();
        Self { len: loops.iter().map(|l| l.count).product(), loops }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// The tiles of part `part` out of `parts`.
    pub(crate) fn part(&self, part: usize, parts: usize) -> Walk<'_, N> {
        let bound = |part: usize| {
            if parts == 1 {
                part * self.len
            } else {
                (self.len as u128 * part as u128 / parts as u128) as usize
            }
        };
        let (mut rest, left) = (bound(part), bound(part + 1) - bound(part));
        let mut walk =
            Walk { nest: self, index: SmallVec::new(), at: Position { offsets: [0; N], variant: 0 }, left };
        for l in &self.loops {
            let index = if rest == 0 { 0 } else { rest % l.count };
            rest = if rest == 0 { 0 } else { rest / l.count };
            walk.index.push(index);
            walk.at.step(l, index as isize, index);
        }
        walk
    }
}

impl<const N: usize> Position<N> {
    /// The tile at this position in one nest, and at `other` in a nest over other axes.
    #[inline]
    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            offsets: std::array::from_fn(|x| self.offsets[x] + other.offsets[x]),
            variant: self.variant | other.variant,
        }
    }

    /// Moves `by` iterations along `l`, to iteration `index`.
    #[inline]
    fn step(&mut self, l: &Loop<N>, by: isize, index: usize) {
        self.offsets.iter_mut().zip(l.steps).for_each(|(offset, step)| *offset += by * step);
        self.variant = self.variant & !l.short | if index + 1 == l.count { l.short } else { 0 };
    }
}

pub(crate) struct Walk<'a, const N: usize> {
    nest: &'a Nest<N>,
    /// It has room for many loops, so that a walk allocates nothing.
    index: SmallVec<[usize; 24]>,
    at: Position<N>,
    left: usize,
}

impl<const N: usize> Walk<'_, N> {
    /// The tile that `next` will return.
    pub(crate) fn peek(&self) -> Option<Position<N>> {
        (self.left > 0).then_some(self.at)
    }
}

impl<const N: usize> Iterator for Walk<'_, N> {
    type Item = Position<N>;

    #[inline]
    fn next(&mut self) -> Option<Position<N>> {
        let current = self.peek()?;
        self.left -= 1;
        for (l, index) in self.nest.loops.iter().zip(&mut self.index) {
            let next = if *index + 1 < l.count { *index + 1 } else { 0 };
            self.at.step(l, next as isize - *index as isize, next);
            *index = next;
            if next != 0 {
                break;
            }
        }
        Some(current)
    }
}
