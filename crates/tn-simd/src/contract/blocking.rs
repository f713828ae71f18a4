//! The extents of a contraction's tile: what one thread holds in its cache at a time.

use super::micro::{Kind, MOST_ROWS, REGISTERS_PER_ROW};
use super::orientation::{Orientation, Role, cached_bytes};
use super::{A, B, C};
use crate::caches;
use crate::isa::{LINE, Shape};
use crate::tiling::{Growth, PerAxis, fastest_first, filled};

/// A tile of a large product sums over this many bytes of terms. More terms mean fewer passes over the
/// result, but the tiles of `a` and `b` then take more cache.
const SUM_BYTES: usize = 2560;
/// A tile sums over only this many terms where few columns share each vector, so that its rows can be long in
/// memory. The same holds where `b` is read by vectors too, so that a block of both operands stays in the
/// first-level cache.
const FEW_SUMS: usize = 64;
/// From this many columns on, a step is bound by arithmetic.
const MANY_COLUMNS: usize = 16;
/// A tile that is used once has at most this many bytes. Smaller ones have short runs in memory, and larger
/// ones were no faster.
const PASSING_BYTES: usize = 96 << 10;
/// Rows of up to this many vectors do not use a tile of `b` for long enough to hide its fetching.
const FEW_VECTORS: usize = 24;
/// A tile takes contiguous runs of at least this many bytes from an operand that is not in cache, whatever
/// that costs, because processors fetch lines in pairs.
const LEAST_RUN: usize = 2 * LINE;
/// A tile stops growing once its runs have this many bytes. Longer ones are fetched no faster.
const AMPLE_RUN: usize = 16 << 10;
/// No offset table has more entries than this. Longer tables allow larger tiles, but crowd the operands out
/// of the first-level cache.
const MOST_ENTRIES: usize = 1024;
/// A step gets one thread for each this many vector operations, counting multiply-adds and moves. A lower
/// number shares smaller steps, where handing out the work can cost more than it saves.
const THREAD_WORK: usize = 6000;
/// With this many tiles for each thread, their number need not be a multiple of the threads. A higher number
/// balances the threads better, but makes tiles smaller.
const EVEN_TILES: usize = 6;
/// A small step is cut into one tile for each thread if that keeps them busy for this share of the time.
const EVEN_SHARES: f64 = 0.83;
/// Threads may share one long sum if the result is at most this large. Each then fills a copy of the result,
/// and one thread adds up the copies.
const PRIVATE_RESULT_BYTES: usize = 256 << 10;
/// A sum is shared only if each thread gets this many terms for each row or column of the result.
/// Shorter sums would not repay adding up the copies.
const SHARED_SUM_RATIO: usize = 8;
/// Lanes are cut between whole register blocks only if each thread still gets this many blocks.
const LONG_LANE_BLOCKS: usize = 4;
/// A cut along the lanes keeps to whole vectors unless the least such tile has more vectors than this.
const MOST_GRANULE_VECTORS: usize = 16;
/// An operand that is this many times smaller than the largest may waste parts of its cache lines.
const MINOR_OPERAND_RATIO: usize = 4;

/// The largest tile that stays in the second-level cache while those of the other operand pass by. A larger
/// one is reused more often, but leaves less room for them.
fn staying_bytes() -> usize {
    caches::second_level() / 2
}

/// The largest tile that is used once. It must fit the cache twice, since the next is prefetched beside it.
fn passing_bytes() -> usize {
    (caches::second_level() / 4).min(PASSING_BYTES)
}

#[derive(Clone, Debug)]
pub(super) struct Blocking {
    pub tile: PerAxis<usize>,
    /// The threads that are worth using.
    pub threads: usize,
    /// Whether they share the sums, and not the result.
    pub splits_sums: bool,
}

struct Blocker<'a> {
    view: &'a Orientation,
    whole: PerAxis<usize>,
    /// Elements per vector.
    width: usize,
    threads: usize,
    splits_sums: bool,
    /// Each operand's axes, fastest first, and its bytes.
    orders: [PerAxis<usize>; 3],
    sizes: [usize; 3],
}

impl Blocking {
    pub(super) fn new(view: &Orientation, shape: Shape, threads: usize) -> Self {
        let whole: PerAxis<usize> = view.axes.iter().map(|axis| axis.extent).collect();
        let (sizes, width) = ([A, B, C].map(|x| view.bytes(&whole, x)), shape.bytes / view.element);
        let moved: usize = sizes.iter().map(|size| size / shape.bytes).sum();
        let threads =
            ((view.product(&whole, |_| true) / width).saturating_add(moved) / THREAD_WORK).clamp(1, threads);
        let [groups, rows, columns, sums] = Role::ALL.map(|role| view.in_role(&whole, role));
        let long = sums >= groups && sums / SHARED_SUM_RATIO >= threads * rows.max(columns);
        let splits_sums = threads > 1 && sizes[C] <= PRIVATE_RESULT_BYTES && long;
        let orders = [A, B, C].map(|x| fastest_first(&view.axes, x));
        let blocker = Blocker { view, whole, width, threads, splits_sums, orders, sizes };
        let tile = blocker.tile_of_a_small_step().unwrap_or_else(|| blocker.tile(shape));
        Self { tile, threads, splits_sums }
    }
}

impl Blocker<'_> {
    /// One tile for each thread, if the whole step is small and some axis of the result is easy to share.
    fn tile_of_a_small_step(&self) -> Option<PerAxis<usize>> {
        let view = self.view;
        let is_small = self.sizes.iter().all(|&size| size <= cached_bytes() / 2)
            && view.far == [false; 3]
            && view.in_role(&self.whole, Role::Sum) <= self.most_sums()
            && Role::ALL.into_iter().all(|role| self.entries(&self.whole, role) <= MOST_ENTRIES);
        if !is_small || self.splits_sums {
            return None;
        }
        let mut tile = PerAxis::from_slice(&self.whole);
        if self.threads > 1 {
            // Cutting the slowest axis of the result keeps the threads out of each other's cache lines.
            let slowest = *self.orders[C].last()?;
            tile[slowest] = self.whole[slowest].div_ceil(self.threads);
            let is_even = filled(self.whole[slowest], self.threads) >= EVEN_SHARES;
            if !is_even || view.lanes.axes.contains(&slowest) || !self.shares_well(&tile) {
                return None;
            }
        }
        Some(tile)
    }

    /// Grows the tile in order of need: lanes, cache lines, sums, a block of rows, columns, the rest.
    fn tile(&self, shape: Shape) -> PerAxis<usize> {
        let (view, mut growth) = (self.view, self.lanes(shape));
        self.cover_lines(&mut growth);
        let [_, rows, _, sums] = Role::ALL.map(|role| view.in_role(&self.whole, role));
        let (most_sums, bytes) = (self.most_sums(), |tile: &[usize], x| view.bytes(tile, x));
        self.grow(&mut growth, &[Role::Sum], usize::MAX, &|tile| {
            let sums = view.in_role(tile, Role::Sum);
            sums <= most_sums
                && bytes(tile, A) <= if sums <= 2 * FEW_SUMS { staying_bytes() } else { 2 * passing_bytes() }
        });
        self.grow(&mut growth, &[Role::Row], usize::MAX, &|tile| self.entries(tile, Role::Row) <= MOST_ROWS);

        let b_passes = view.far[B] && rows <= FEW_VECTORS * self.width;
        let b_bytes = if b_passes { passing_bytes() } else { staying_bytes() };
        let c_bytes = if view.scattered[C] && sums <= most_sums { passing_bytes() } else { staying_bytes() };
        self.grow(&mut growth, &[Role::Column], usize::MAX, &|tile| {
            bytes(tile, B) <= b_bytes && bytes(tile, C) <= c_bytes
        });
        self.grow(&mut growth, &[Role::Row, Role::Group], AMPLE_RUN / view.element, &|tile| {
            let shares_b = view.in_role(tile, Role::Group) == 1 && view.lanes.kind != Kind::Paired;
            let streamed = bytes(tile, A) + bytes(tile, C) + if shares_b { 0 } else { bytes(tile, B) };
            // Where `b` passes by, it is `a` that stays.
            streamed <= if shares_b && b_passes { staying_bytes() } else { passing_bytes() }
        });
        growth.extents
    }

    /// The least tile that fills the lanes. Their last axis is cut between blocks of vectors.
    fn lanes(&self, shape: Shape) -> Growth {
        let (whole, width, mut growth) = (&self.whole, self.width, Growth::new(self.whole.len()));
        let (&last, inner) = self.view.lanes.axes.split_last().expect("lanes have an axis");
        inner.iter().for_each(|&at| growth.extents[at] = whole[at]);
        let run: usize = inner.iter().map(|&at| whole[at]).product();
        let granule =
            |vectors: usize| (vectors * width) >> run.trailing_zeros().min((vectors * width).ilog2());
        let long = self.view.lanes.kind == Kind::Broadcast
            && whole[last] * run >= LONG_LANE_BLOCKS * self.threads * MOST_ROWS * width;
        let granules = [granule(if long { shape.count.div_ceil(REGISTERS_PER_ROW) } else { 1 }), granule(1)];
        growth.granules[last] =
            granules.into_iter().find(|granule| run * granule <= MOST_GRANULE_VECTORS * width).unwrap_or(1);
        while growth.extents[last] < whole[last].min(growth.granules[last].max(width.div_ceil(run))) {
            growth.double(last, whole[last]);
        }
        growth
    }

    /// Takes in whole lines of a far operand, and whole vectors of one that is transposed on the way.
    fn cover_lines(&self, growth: &mut Growth) {
        let (view, largest) = (self.view, self.sizes.into_iter().max().unwrap_or(0));
        let matters = |&x: &usize| {
            self.sizes[x] > cached_bytes()
                || (view.far[x] || view.scattered[x]) && self.sizes[x] >= largest / MINOR_OPERAND_RATIO
        };
        for x in [A, B, C].into_iter().filter(matters) {
            let is_contiguous = |&&at: &&usize| {
                !view.lanes.axes.contains(&at) && view.axes[at].strides[x] == view.element as isize
            };
            if let Some(&at) = self.orders[x].first().filter(is_contiguous) {
                growth.granules[at] = LINE / view.element;
            }
            let least = if view.far[x] { LEAST_RUN } else { LINE };
            growth.grow(&view.axes, &[(&self.orders[x], 1.0)], least / view.element, &|_| true, &|_| true);
        }
    }

    fn most_sums(&self) -> usize {
        let [_, rows, columns, _] = Role::ALL.map(|role| self.view.in_role(&self.whole, role));
        match self.view.lanes.kind {
            Kind::Broadcast if columns >= MANY_COLUMNS => SUM_BYTES / self.view.element.max(size_of::<f64>()),
            Kind::Broadcast if rows <= MOST_ROWS * self.width => MOST_ENTRIES / 2,
            Kind::Broadcast | Kind::Lanewise | Kind::Paired => FEW_SUMS,
            Kind::Dot if rows.saturating_mul(columns) > MANY_COLUMNS => 2 * FEW_SUMS * self.width,
            Kind::Dot => MOST_ENTRIES * self.width,
        }
    }

    /// Grows the axes of `roles` while the tile `fits`, but not into a count of tiles that the
    /// threads cannot share evenly, if that can be helped.
    fn grow(&self, growth: &mut Growth, roles: &[Role], enough: usize, fits: &dyn Fn(&[usize]) -> bool) {
        let weighted = [A, B, C].map(|x| (&self.orders[x][..], self.sizes[x] as f64));
        let fits =
            |tile: &[usize]| fits(tile) && roles.iter().all(|&role| self.entries(tile, role) <= MOST_ENTRIES);
        let (eligible, mut even) = (|at: usize| roles.contains(&self.view.roles[at]), growth.clone());
        growth.grow(&self.view.axes, &weighted, enough, &eligible, &fits);
        if growth.extents != even.extents && !self.shares_well(&growth.extents) {
            even.grow(&self.view.axes, &weighted, enough, &eligible, &|tile| {
                fits(tile) && self.shares_well(tile)
            });
            if self.shares_well(&even.extents) {
                *growth = even;
            }
        }
    }

    /// About the length of the table for `role`.
    fn entries(&self, tile: &[usize], role: Role) -> usize {
        self.view.in_role(tile, role) / if self.view.lane_role() == role { self.width } else { 1 }
    }

    fn shares_well(&self, tile: &[usize]) -> bool {
        let count = self.view.shared_tiles(tile, self.splits_sums);
        count >= EVEN_TILES * self.threads || count.is_multiple_of(self.threads)
    }
}
