//! Cutting strided axes into tiles, and walking over the tiles.

mod nest;
mod prefetch;

pub(crate) use nest::{Nest, Position, variants};
pub(crate) use prefetch::{Footprint, Prefetcher, Prefetchers};
use smallvec::SmallVec;

/// A list with an entry per axis. Most steps have few axes, and room for more would make every list slow to move.
pub(crate) type PerAxis<T> = SmallVec<[T; 8]>;

/// An extent, with a stride in bytes for each of `N` operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ByteAxis<const N: usize> {
    pub extent: usize,
    pub strides: [isize; N],
}

/// A raw pointer that tasks may share. Whoever dereferences it states why that is sound.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Address(pub *mut u8);

// SAFETY: moving an address to another thread gives no access to what it points at.
unsafe impl Send for Address {}
// SAFETY: sharing an address gives no access either; only an `unsafe` block can dereference it.
unsafe impl Sync for Address {}

impl Address {
    pub(crate) fn offset(self, bytes: isize) -> *mut u8 {
        self.0.wrapping_offset(bytes)
    }
}

/// The offsets of every index of `axes`, the first axis fastest.
pub(crate) fn offsets<const N: usize>(axes: impl IntoIterator<Item = ByteAxis<N>>) -> Vec<[isize; N]> {
    let axes: PerAxis<ByteAxis<N>> = axes.into_iter().collect();
    repeated([[0; N]].into_iter(), &axes, |before, axis| std::array::from_fn(|x| before[x] + axis.strides[x]))
}

/// A table that starts with the entries `first`, and repeats them for every index of `axes`, the first axis
/// fastest. `moved` gives an entry one index further along an axis.
pub(crate) fn repeated<T: Copy, const N: usize>(
    first: impl ExactSizeIterator<Item = T>,
    axes: &[ByteAxis<N>],
    moved: impl Fn(T, &ByteAxis<N>) -> T,
) -> Vec<T> {
    let len = axes.iter().fold(first.len(), |len, axis| len * axis.extent);
    let mut table = Vec::with_capacity(len);
    table.extend(first.take(len));
    for axis in axes {
        let period = table.len();
        for at in period..period * axis.extent {
            table.push(moved(table[at - period], axis));
        }
    }
    table
}

/// The axes that `operand` has, by their index, fastest first.
pub(crate) fn fastest_first<const N: usize>(axes: &[ByteAxis<N>], operand: usize) -> PerAxis<usize> {
    let mut order = PerAxis::new();
    for (at, axis) in axes.iter().enumerate() {
        if axis.strides[operand] != 0 {
            order.push(at);
        }
    }
    order.sort_unstable_by_key(|&at| (axes[at].strides[operand].unsigned_abs(), at));
    order
}

/// How many of `order`, from the first, follow one another without a gap in `operand`, given that
/// the first should have stride `unit`; and the bytes that they cover.
pub(crate) fn packed<const N: usize>(
    axes: &[ByteAxis<N>],
    order: &[usize],
    operand: usize,
    unit: usize,
) -> (usize, usize) {
    let mut run = unit;
    for (count, &at) in order.iter().enumerate() {
        if axes[at].strides[operand] != run as isize {
            return (count, run);
        }
        run *= axes[at].extent;
    }
    (order.len(), run)
}

/// `axes` with the extents of one tile, leaving out those that become 1.
pub(crate) fn narrowed<const N: usize>(axes: &[ByteAxis<N>], extents: &[usize]) -> PerAxis<ByteAxis<N>> {
    axes.iter()
        .zip(extents)
        .filter(|pair| *pair.1 != 1)
        .map(|(axis, &extent)| ByteAxis { extent, ..*axis })
        .collect()
}

/// The share of a whole number of `granule`s that `count` fills.
pub(crate) fn filled(count: usize, granule: usize) -> f64 {
    count as f64 / count.next_multiple_of(granule) as f64
}

/// A tile's extents, grown by doubling.
#[derive(Clone, Debug)]
pub(crate) struct Growth {
    pub extents: PerAxis<usize>,
    /// What each extent was last allowed to be, before it was evened out.
    room: PerAxis<usize>,
    /// A partial extent is a multiple of this.
    pub granules: PerAxis<usize>,
}

impl Growth {
    /// An axis this short is never cut unevenly, since each uneven cut doubles the kinds of tile.
    const SHORT: usize = 8;

    pub(crate) fn new(rank: usize) -> Self {
        let ones = PerAxis::from_elem(1, rank);
        Self { extents: ones.clone(), room: ones.clone(), granules: ones }
    }

    /// The extent near `room` that cuts axis `at`, whose whole extent is `whole`, most evenly.
    fn even(&self, at: usize, whole: usize, room: usize) -> usize {
        let even = whole.div_ceil(whole.div_ceil(room)).next_multiple_of(self.granules[at]).min(whole);
        if whole < Self::SHORT && !whole.is_multiple_of(even) { whole } else { even }
    }

    /// Grows axis `at`, whose whole extent is `whole`, to the next size that cuts it evenly.
    pub(crate) fn double(&mut self, at: usize, whole: usize) {
        let (before, granule) = (self.extents[at], self.granules[at]);
        while self.extents[at] == before && before < whole {
            self.room[at] = (2 * self.room[at]).max(granule);
            self.extents[at] = self.even(at, whole, self.room[at]).max(before);
        }
    }

    /// Grows the axes that `eligible` accepts for as long as `fits` accepts the tile, always along
    /// the operand whose contiguous run is shortest against its weight, until every run reaches
    /// `enough` elements. `orders` lists each operand's axes, fastest first.
    pub(crate) fn grow<const N: usize>(
        &mut self,
        axes: &[ByteAxis<N>],
        orders: &[(&[usize], f64)],
        enough: usize,
        eligible: &dyn Fn(usize) -> bool,
        fits: &dyn Fn(&[usize]) -> bool,
    ) {
        let mut open: PerAxis<bool> =
            (0..axes.len()).map(|at| eligible(at) && self.extents[at] < axes[at].extent).collect();
        loop {
            let wish = |&(order, weight): &(&[usize], f64)| {
                let first_partial = order.iter().position(|&at| self.extents[at] < axes[at].extent)?;
                let run: usize = order[..=first_partial].iter().map(|&at| self.extents[at]).product();
                let at = *order.iter().find(|&&at| open[at])?;
                // An axis beyond a partial one lengthens no run, and so comes last.
                let urgency = if at == order[first_partial] { run as f64 / weight } else { f64::MAX };
                (run < enough).then_some((urgency, at))
            };
            let Some((_, at)) = orders.iter().filter_map(wish).min_by(|x, y| x.0.total_cmp(&y.0)) else {
                return;
            };
            let before = (self.extents[at], self.room[at]);
            self.double(at, axes[at].extent);
            open[at] = self.extents[at] < axes[at].extent;
            if !fits(&self.extents) {
                // A size in between may still fit.
                let between = self.even(at, axes[at].extent, (before.0 + self.extents[at]) / 2);
                (self.extents[at], self.room[at], open[at]) = (between.max(before.0), before.1, false);
                if between > before.0 && !fits(&self.extents) {
                    self.extents[at] = before.0;
                }
            }
        }
    }
}
