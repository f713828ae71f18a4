//! Choosing how to run a contraction. Every reasonable choice of lanes gets a tile and buffers for
//! the operands that must be repacked on the way, and is priced; the cheapest wins.

use smallvec::SmallVec;

use super::blocking::Blocking;
use super::estimate::OneTile;
use super::micro::{Kind, MOST_ROWS};
use super::orientation::{Lanes, Orientation, Role, cached_bytes};
use super::{A, B, C, Problem};
use crate::isa::{LINE, Shape};
use crate::tiling::{ByteAxis, PerAxis, fastest_first, filled, narrowed};
use crate::transpose::TileCopy;

/// A step that is estimated to take fewer cycles than this, on operands in cache, takes the lanes with the best
/// estimate. A higher bound makes more steps quick to prepare, but overlooks what their tiles cost.
const SHORT_CYCLES: f64 = 200e3;
/// A strategy priced beyond this many times the lowest is not offered for autotuning.
const WORTH_TRYING: f64 = 3.0;
/// Lines a multiple of this apart compete for the same few places in the second-level cache.
const ALIASING_BYTES: isize = 32 << 10;
/// The cache holds this many such lines before it evicts one.
const CACHE_WAYS: usize = 8;
/// A packed row gets one line of padding if its length is a multiple of this, since such rows would
/// share a few sets of the first-level cache.
const PADDED_ROW_BYTES: usize = 16 * LINE;
/// A large operand is packed, even if its lanes are contiguous, once each of its numbers is used
/// this often. With less reuse, the copy costs more than the strided reads that it saves.
const PACKING_REUSE: usize = 96;
/// Such packing also needs a tile with this many sums. Fewer strided rows stay in cache as they are.
const PACKING_SUMS: usize = 32;
/// Changing to another tile of a packed operand counts as this many fetches of one that is read in place.
const PACKING_EFFORT: usize = 3;

// The model of cycles below is a rough estimate, and only ranks the strategies of one step. To check it
// on a processor, compare a network's profile before and after `Network::autotune`, which times them.

/// The cycles to start a tile, or the copy of one.
pub(super) const TILE_CYCLES: f64 = 60.0;
/// The cycles to start a register block of rows and columns.
const BLOCK_CYCLES: f64 = 14.0;
/// The cycles to fetch one byte from beyond the thread's own cache.
const FAR_BYTE_CYCLES: f64 = 0.08;
/// A copy does not overlap with arithmetic, so it waits for this share of its fetching once more.
const COPY_WAIT_SHARE: f64 = 0.5;
/// The cycles before a multiply-add's result can feed the next.
const LATENCY: f64 = 4.0;
/// Repeating one number across a register counts as this many loads of a vector.
const SPLAT_LOADS: f64 = 0.5;
/// The cycles that each load adds to a term even when arithmetic is the limit.
const LOAD_CYCLES: f64 = 0.15;
/// The cycles to store one vector of results.
const STORE_CYCLES: f64 = 2.0;
/// The further cycles to store less than a vector, on a processor without mask registers. It is an estimate for AVX2.
const SHORT_STORE_CYCLES: f64 = 8.0;
/// The cycles to add up the lanes of a vector and store their total.
const TOTAL_CYCLES: f64 = 10.0;

/// A packed copy of one operand's tile.
#[derive(Clone, Debug)]
pub(super) struct BufferLayout {
    pub strides: PerAxis<isize>,
    pub bytes: usize,
}

#[derive(Clone, Debug)]
pub(super) struct Strategy {
    pub view: Orientation,
    pub blocking: Blocking,
    pub buffers: [Option<BufferLayout>; 3],
    /// The axes of the result, in the order in which tiles follow one another.
    pub order: PerAxis<usize>,
}

impl Strategy {
    /// The cheapest strategy, or the one that the problem's variant names.
    pub(super) fn best(problem: &Problem, shape: Shape, threads: usize) -> Self {
        let candidates = Lanes::candidates(problem, shape.bytes / problem.number.bytes());
        if let Some(lanes) = Self::lanes_of_a_short_step(problem, &candidates, shape) {
            return Self::new(Orientation::new(problem, lanes.clone()), shape, threads);
        }
        let price = |lanes| {
            let strategy = Self::new(Orientation::new(problem, lanes), shape, threads);
            (strategy.price(problem, shape), Box::new(strategy))
        };
        let mut priced: Vec<_> = candidates.into_iter().map(price).collect();
        priced.sort_by(|x, y| x.0.total_cmp(&y.0));
        let worth_trying = priced.partition_point(|found| found.0 <= priced[0].0 * WORTH_TRYING);
        *priced.swap_remove(problem.variant.min(worth_trying - 1)).1
    }

    /// The best lanes if the step is so short that pricing whole strategies would take longer than running it.
    /// Each is priced as if the step were one tile, and its copies only if it can still win.
    fn lanes_of_a_short_step<'l>(
        problem: &Problem,
        candidates: &'l [Lanes],
        shape: Shape,
    ) -> Option<&'l Lanes> {
        let is_cached = problem.whole_bytes.iter().all(|&bytes| bytes <= cached_bytes());
        if problem.variant > 0 || !is_cached {
            return None;
        }
        let estimate = |lanes| OneTile::new(problem, lanes, shape);
        let mut estimates: SmallVec<[OneTile<'_>; 12]> = candidates.iter().map(estimate).collect();
        estimates.sort_unstable_by(|x, y| x.least_cycles.total_cmp(&y.least_cycles));
        let mut best = (SHORT_CYCLES, None);
        for estimate in &estimates {
            if estimate.least_cycles >= best.0 {
                break;
            }
            let cycles = estimate.cycles(problem, shape);
            if cycles < best.0 {
                best = (cycles, Some(estimate.lanes));
            }
        }
        best.1
    }

    fn new(view: Orientation, shape: Shape, threads: usize) -> Self {
        let blocking = Blocking::new(&view, shape, threads);
        let mut strategy = Self { view, blocking, buffers: [const { None }; 3], order: PerAxis::new() };
        strategy.buffers = [A, B, C].map(|x| {
            (strategy.view.scattered[x] || strategy.gains_from_packing(x)).then(|| strategy.buffer(x))
        });
        strategy.order = strategy.tile_order();
        strategy
    }

    fn in_tile(&self, test: impl Fn(usize) -> bool) -> usize {
        self.view.product(&self.blocking.tile, test)
    }

    /// The product of the whole extents of the axes that `test` accepts.
    fn in_all(&self, test: impl Fn(usize) -> bool) -> usize {
        (0..self.view.axes.len())
            .filter(|&at| test(at))
            .fold(1, |all, at| all.saturating_mul(self.view.axes[at].extent))
    }

    fn is_large(&self, operand: usize) -> bool {
        self.in_all(|at| self.view.axes[at].strides[operand] != 0) > cached_bytes() / self.view.element
    }

    /// Whether an operand that could be read in place is better copied first.
    fn gains_from_packing(&self, operand: usize) -> bool {
        let view = &self.view;
        let is_sum = |at: usize| view.roles[at] == Role::Sum;
        let reuses = |at| !view.holds(operand, at) && !is_sum(at);
        // A broadcast `b` stays packed from tile to tile, and each of its numbers serves a whole vector.
        let stays = operand == B && view.lanes.kind == Kind::Broadcast;
        let reuse = if stays { self.in_all(reuses) / (LINE / view.element) } else { self.in_tile(reuses) };
        let aliases = |at| {
            is_sum(at) && view.holds(operand, at) && view.axes[at].strides[operand] % ALIASING_BYTES == 0
        };
        let strided =
            reuse >= PACKING_REUSE && self.in_tile(is_sum) >= PACKING_SUMS && self.is_large(operand);
        operand != C && (strided || self.in_tile(aliases) > CACHE_WAYS && reuse > CACHE_WAYS)
    }

    /// Where the operand is moved by vectors: the lanes, the sums, and then the rest. Elsewhere its
    /// own order, which is the cheapest to copy.
    fn buffer(&self, operand: usize) -> BufferLayout {
        let (view, tile) = (&self.view, &self.blocking.tile);
        let lanes: &[usize] = if view.lanes.vectorises(operand) { &view.lanes.axes } else { &[] };
        let (mut strides, mut bytes) = (PerAxis::from_elem(0, tile.len()), view.element);
        for &at in lanes {
            strides[at] = bytes as isize;
            bytes *= tile[at];
        }
        let mut order = fastest_first(&view.axes, operand);
        order.retain(|at| !lanes.contains(at) && tile[*at] > 1);
        if !lanes.is_empty() {
            order.sort_by_key(|&at| view.roles[at] != Role::Sum);
            bytes = bytes.next_multiple_of(bytes.next_power_of_two().min(LINE));
        }
        for at in order {
            if bytes.is_multiple_of(PADDED_ROW_BYTES) && tile[at] > CACHE_WAYS {
                bytes += LINE;
            }
            strides[at] = bytes as isize;
            bytes *= tile[at];
        }
        BufferLayout { strides, bytes: bytes.next_multiple_of(LINE) }
    }

    /// Axes that leave the costlier of `a` and `b` unchanged come first, so that its tile is
    /// fetched or packed once for many others; then by stride in the largest operand.
    fn tile_order(&self) -> PerAxis<usize> {
        let (view, tile) = (&self.view, &self.blocking.tile);
        let mut order = fastest_first(&view.axes, C);
        order.retain(|at| tile[*at] < view.axes[*at].extent);
        let weight = |x: usize| {
            let effort =
                if self.buffers[x].is_some() { PACKING_EFFORT } else { usize::from(self.is_large(x)) };
            if order.iter().all(|&at| view.holds(x, at)) { 0 } else { effort * view.bytes(tile, x) }
        };
        let staying = [A, B].into_iter().max_by_key(|&x| weight(x)).filter(|&x| weight(x) > 0);
        let largest = [C, B, A]
            .into_iter()
            .max_by_key(|&x| self.in_tile(|at| view.axes[at].strides[x] != 0))
            .unwrap_or(C);
        order.sort_by_key(|&at| {
            let stride = view.axes[at].strides[largest].unsigned_abs();
            (staying.is_some_and(|x| view.holds(x, at)), stride == 0, stride)
        });
        order
    }

    /// The axes of the copy of a tile into the operand's buffer, or `back` out of it.
    pub(super) fn copy_axes(
        &self,
        operand: usize,
        extents: &[usize],
        back: bool,
    ) -> Option<PerAxis<ByteAxis<2>>> {
        let buffer = self.buffers[operand].as_ref()?;
        let axis = |(axis, &stride): (&ByteAxis<3>, &isize)| ByteAxis {
            extent: axis.extent,
            strides: [axis.strides[operand], stride],
        };
        let mut axes =
            narrowed(&self.view.axes.iter().zip(&buffer.strides).map(axis).collect::<PerAxis<_>>(), extents);
        axes.retain(|axis| axis.strides[1] != 0);
        axes.iter_mut().filter(|_| back).for_each(|axis| axis.strides.reverse());
        Some(axes)
    }

    /// Roughly the cycles that all threads need, idle ones included.
    fn price(&self, problem: &Problem, shape: Shape) -> f64 {
        let (view, tile) = (&self.view, &self.blocking.tile);
        let run = self.in_tile(|at| view.lanes.axes.contains(&at)) * view.element;
        let vectors = run.div_ceil(shape.bytes);
        let entries = |role: Role| {
            self.in_tile(|at| view.roles[at] == role && !view.lanes.axes.contains(&at))
                * if view.lane_role() == role { vectors } else { 1 }
        };
        let [groups, rows, columns, sums] = Role::ALL.map(entries);
        let share = |at: usize| view.axes[at].extent as f64 / tile[at] as f64;
        let tiles: f64 = (0..tile.len()).map(share).product();
        let block = BlockShape::best(view.lanes.kind, problem.number.complex, shape, [rows, columns, sums]);
        let short_stores = (rows * columns) as f64 * short_store_cycles(view.lanes.kind, run, shape);
        let mut cycles = tiles * (TILE_CYCLES + groups as f64 * (block.cycles + short_stores));
        for x in [A, B, C] {
            let staying: f64 =
                self.order.iter().take_while(|&&at| !view.holds(x, at)).map(|&at| share(at)).product();
            let fetches = (tiles / staying).max(self.blocking.threads as f64);
            let fetching = if self.is_large(x) {
                FAR_BYTE_CYCLES * (view.element * self.in_tile(|at| view.axes[at].strides[x] != 0)) as f64
            } else {
                0.0
            };
            let mut copying = self.copy_axes(x, tile, x == C).map_or(0.0, |axes| {
                TILE_CYCLES + TileCopy::cost(&axes, view.element, shape) + COPY_WAIT_SHARE * fetching
            });
            if x == C && view.shared_tiles(tile, true) > 1 {
                // A result that is summed in several passes is copied in as well as out.
                copying *= 2.0;
            }
            cycles += fetches * (fetching + copying);
        }
        cycles / filled(view.shared_tiles(tile, self.blocking.splits_sums), self.blocking.threads)
    }
}

/// What each vector of results costs beyond a plain store, where the lanes run over `run` bytes. A run that is
/// longer than a vector ends with an overlapping one, which is whole.
pub(super) fn short_store_cycles(kind: Kind, run: usize, shape: Shape) -> f64 {
    if kind != Kind::Dot && run < shape.bytes && !shape.picks { SHORT_STORE_CYCLES } else { 0.0 }
}

/// The most rows and columns in a register block, and the cycles of a group that is cut so.
#[derive(Clone, Copy, Debug)]
pub(super) struct BlockShape {
    pub rows: usize,
    pub columns: usize,
    pub cycles: f64,
}

impl BlockShape {
    pub(super) fn best(kind: Kind, complex: bool, shape: Shape, [rows, columns, sums]: [usize; 3]) -> Self {
        let parts = if complex { 2.0 } else { 1.0 };
        let priced = (1..=MOST_ROWS).filter_map(|most_rows| {
            let most_columns =
                Some(kind.most_columns(most_rows, complex, shape.count)).filter(|&most| most > 0)?;
            let blocks = [rows.div_ceil(most_rows), columns.div_ceil(most_columns)];
            let (m, n) = (rows as f64 / blocks[0] as f64, columns as f64 / blocks[1] as f64);
            let (loads, cycles_per_store) = match kind {
                Kind::Broadcast => (m + SPLAT_LOADS * n * parts, STORE_CYCLES),
                Kind::Lanewise => (m + n * parts, STORE_CYCLES),
                Kind::Paired => (m + m * parts, STORE_CYCLES),
                Kind::Dot => (m + n * parts, TOTAL_CYCLES),
            };
            let term = (m * n * parts).max(loads + 1.0).max(LATENCY) + LOAD_CYCLES * loads;
            let cycles = (blocks[0] * blocks[1]) as f64
                * (BLOCK_CYCLES + m * n * cycles_per_store + term * sums as f64);
            Some(Self { rows: most_rows, columns: most_columns, cycles })
        });
        priced.min_by(|x, y| x.cycles.total_cmp(&y.cycles)).expect("one row always fits")
    }
}
