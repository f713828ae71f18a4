//! Reductions, as a balanced tree of element-wise operations.
//!
//! A tile is laid out as rows of kept elements and folded in halves, and tiles are joined in pairs. So sums
//! are pairwise whichever axes they run over.
//!
//! Threads take runs of tiles whose length is a power of two, and whose start is a multiple of it. Such a
//! run is a whole branch of the tree that one thread would build, so every thread count gives the same bits.

use std::ops::Range;

use tn_backend::{DType, Map, Op, Operand, Reduce, Reduction, Result, Scalar};

use super::block_fold::BlockFold;
use super::chain::{Chain, Pass, Scratch, widest};
use super::tile::{Axes, OPERANDS, Rows, Span, Spans, Tile, Tiling, arrange, take, volume};
use super::{in_parallel, loops};
use crate::isa::Isa;
use crate::pool::Pool;
use crate::tiling::{Address, ByteAxis};

/// A tile has at most this many bytes. A larger one spends less of its time on the last, short steps of a
/// fold, but outgrows the first-level cache.
const TILE_BYTES: usize = 32 << 10;
/// A run of reduced elements this long is folded where it lies; shorter ones are transposed first.
const LONG_RUN: usize = 256;
/// With fewer tiles of results than this for each thread, the reduced axes are cut into branches too. More
/// branches even out the finishing times, but each needs a buffer for its partial results.
const BRANCHES_PER_THREAD: usize = 16;
/// A branch joins at least this many tiles, or lower branches, so that each round of joining is a small
/// part of the work. It must be a power of two.
const LEAST_BRANCH: usize = 16;

const DST: usize = 0;
const SRC: usize = 1;

fn is_kept(axis: &ByteAxis<OPERANDS>) -> bool {
    axis.strides[DST] != 0
}

struct ReduceJob {
    tiling: Tiling,
    /// Tiles come in this many groups, each of which shares its results.
    groups: usize,
    /// The tiles in a group.
    depth: usize,
    /// The rows of a tile that make up one row of results; 0 if the tile has a single result.
    kept_rows: usize,
    /// The bytes of a buffer for a tile, and for its results.
    bytes: [usize; 2],
    /// The bytes of a partial result.
    size: usize,
    src: (Address, Rows),
    before: Chain,
    /// A faster way through `before` and the first folds, for a tile with a single result.
    block_fold: Option<BlockFold>,
    combine: Pass,
    after: Chain,
    dst: (Address, Rows),
}

pub(crate) fn reduce(mut reduce: Reduce<'_>, pool: &Pool, isa: Isa) -> Result<()> {
    let (reduction, compute) = (reduce.reduction(), reduce.compute_type());
    if reduce.src().layout().is_empty() {
        let nan = Scalar::Complex(tn_backend::Complex64::new(f64::NAN, f64::NAN)).cast(compute);
        let value = if reduction == Reduction::Mean { nan } else { reduction.identity(compute) };
        let dst = reduce.parts().0;
        let value = Operand::Constant(value.cast(dst.dtype()));
        return super::map(Map::assign(dst, value)?, pool, isa);
    }
    let job = ReduceJob::new(&mut reduce, isa)?;
    // SAFETY: the job describes checked views, of which the destination is exclusive.
    unsafe { job.run(pool, reduce.src().layout().len().saturating_mul(compute.size())) };
    Ok(())
}

/// Takes the source's fastest axes, and orders them so that the kept ones come first.
fn cover(mut axes: Axes, size: usize) -> (Tiling, usize) {
    let leading = axes.iter().take_while(|axis| !is_kept(axis)).count();
    let is_long = axes[..leading].iter().map(|axis| axis.extent).product::<usize>() >= LONG_RUN;
    let later: Axes = axes.drain(if is_long { leading } else { axes.len() }..).collect();
    let (mut kept, reduced): (Spans, Spans) =
        take(&mut axes, TILE_BYTES / size).into_iter().partition(|span| is_kept(&span.axis));
    if kept.last().is_some_and(Span::is_cut) {
        kept.rotate_right(1);
    }
    let kept_spans = kept.len();
    kept.extend(reduced);
    axes.extend(later);
    (Tiling::new(kept, &axes, is_kept), kept_spans)
}

impl ReduceJob {
    fn new(reduce: &mut Reduce<'_>, isa: Isa) -> Result<Self> {
        let (reduction, compute, scale, count) =
            (reduce.reduction(), reduce.compute_type(), reduce.scale(), reduce.count());
        let (mut dst, src) = reduce.parts();
        let partial = if reduction.is_magnitude() { compute.real() } else { compute };
        let (mut before, mut after) = (Chain::default(), Chain::default());
        before.cast(src.dtype(), compute, isa);
        before.scale(scale, compute, isa);
        let is_plain = before.is_empty();
        if reduction.is_magnitude() {
            before.push(Pass::new(loops::square(compute, isa)));
        }
        match reduction {
            Reduction::Mean => after.divide(count, partial, isa),
            Reduction::Magnitude => after.push(Pass::operation(Op::Sqrt, partial, isa)),
            _ => {}
        }
        after.cast(partial, dst.dtype(), isa);

        let in_bytes = |strides: &[isize], axis: usize, dtype: DType| {
            strides.get(axis).map_or(0, |stride| stride * dtype.size() as isize)
        };
        let axes = arrange(src.shape(), SRC, |operand, axis| match operand {
            DST => in_bytes(dst.layout().strides(), axis, dst.dtype()),
            SRC => in_bytes(src.layout().strides(), axis, src.dtype()),
            _ => 0,
        });
        let size = widest([src.dtype(), compute, dst.dtype()]);
        let (tiling, kept_spans) = cover(axes, size);
        let kept = if kept_spans == 0 { &[Span::UNIT] } else { &tiling.spans()[..kept_spans] };
        Ok(Self {
            groups: tiling.count(is_kept),
            depth: tiling.count(|axis| !is_kept(axis)),
            kept_rows: if kept_spans == 0 { 0 } else { volume(&kept[1..]) },
            // A cast may pass through 64 bits between narrower types.
            bytes: [volume(tiling.spans()), volume(kept)]
                .map(|elements| elements * size.max(size_of::<u64>())),
            size: partial.size(),
            src: (Address(src.host_ptr()?.cast_mut()), Rows::new(tiling.spans(), SRC, src.dtype().size())),
            dst: (Address(dst.host_ptr()?), Rows::new(kept, DST, dst.dtype().size())),
            block_fold: BlockFold::new(reduction, compute, isa).filter(|_| is_plain && kept_spans == 0),
            combine: Pass::operation(reduction.combiner(), partial, isa),
            tiling,
            before,
            after,
        })
    }

    /// The results to which a tile contributes.
    fn results(&self, tile: Tile) -> Tile {
        if self.kept_rows == 0 {
            Tile { len: 1, rows: 1, ..tile }
        } else {
            Tile { rows: self.kept_rows, ..tile }
        }
    }

    /// `bytes` is the size of the source.
    ///
    /// # Safety
    /// The source must be valid, and nothing else may touch the destination.
    unsafe fn run(&self, pool: &Pool, bytes: usize) {
        let branch = tiles_per_branch(self.groups, self.depth, pool.threads());
        let branches = self.depth.div_ceil(branch);
        let count = if branches > 1 { self.groups * branches } else { 0 };
        let mut memory = Scratch::new(count, self.bytes[1]);
        let partials: Vec<_> = (0..count).map(|at| Address(memory.buffer(at))).collect();
        in_parallel(pool, self.groups * branches, bytes, &|items| {
            let mut worker = Worker::new(self, branch);
            for item in items {
                let group_start = item / branches * self.depth;
                let start = item % branches * branch;
                let end = self.depth.min(start + branch);
                // SAFETY: `Reduce::new` checked both views, and each item has its own results or its own
                // partial buffer.
                unsafe {
                    let (values, results) = worker.fold_tiles(group_start + start..group_start + end);
                    match partials.get(item) {
                        Some(partial) => {
                            values.copy_to_nonoverlapping(partial.0, results.elements() * self.size)
                        }
                        None => worker.finish(values, &results),
                    }
                }
            }
        });
        if branches > 1 {
            // SAFETY: the tasks above have filled every partial buffer, and have ended.
            unsafe { self.join_branches(pool, partials) };
        }
    }

    /// Joins neighbouring branches, round after round, until each group has one, and writes those out.
    ///
    /// # Safety
    /// `partials` are distinct buffers that hold each group's branches in order, and nothing else may touch
    /// them or the destination.
    unsafe fn join_branches(&self, pool: &Pool, mut partials: Vec<Address>) {
        loop {
            let groups = partials.chunks(partials.len() / self.groups);
            let joins: Vec<&[Address]> = groups.flat_map(|group| group.chunks(LEAST_BRANCH)).collect();
            let joins_per_group = joins.len() / self.groups;
            in_parallel(pool, joins.len(), partials.len() * self.bytes[1], &|items| {
                let mut worker = Worker::new(self, LEAST_BRANCH);
                for item in items {
                    let results = self.results(self.tiling.tile(item / joins_per_group * self.depth));
                    let width = results.elements();
                    // SAFETY: each buffer holds `width` partial results, and belongs to this item alone. So
                    // do the group's results, once it has only one item.
                    unsafe {
                        joins[item].iter().for_each(|partial| worker.push(partial.0, false, width));
                        let values = worker.total(width);
                        if joins_per_group == 1 {
                            worker.finish(values, &results);
                        } else {
                            values.copy_to(joins[item][0].0, width * self.size);
                        }
                    }
                }
            });
            if joins_per_group == 1 {
                return;
            }
            partials = joins.iter().map(|join| join[0]).collect();
        }
    }
}

/// How many of a group's `depth` tiles one thread folds at a time: all of them, or a power of two.
fn tiles_per_branch(groups: usize, depth: usize, threads: usize) -> usize {
    let wanted = (threads * BRANCHES_PER_THREAD).div_ceil(groups);
    if threads == 1 || wanted == 1 {
        return depth;
    }
    1 << (depth / wanted).max(LEAST_BRANCH).ilog2()
}

/// A row of partial results that stands for `2^height` tiles.
struct Pending {
    values: *const u8,
    height: u32,
    /// Whether `values` is one of the worker's buffers, and not the source itself.
    is_owned: bool,
}

struct Worker<'a> {
    job: &'a ReduceJob,
    _memory: [Scratch; 2],
    /// Buffers for a whole tile.
    large: [*mut u8; 3],
    /// Unused buffers for a row of results.
    free: Vec<*mut u8>,
    /// Tallest first.
    pending: Vec<Pending>,
}

impl<'a> Worker<'a> {
    fn new(job: &'a ReduceJob, depth: usize) -> Self {
        // One for each height, one for a new row, and one for a sum.
        let rows = depth.ilog2() as usize + 3;
        let mut memory = [Scratch::new(3, job.bytes[0]), Scratch::new(rows, job.bytes[1])];
        let (large, free) = (
            std::array::from_fn(|at| memory[0].buffer(at)),
            (0..rows).map(|at| memory[1].buffer(at)).collect(),
        );
        Self { job, _memory: memory, large, free, pending: Vec::new() }
    }

    /// Reduces tiles that share their results. The values last until the worker is next used.
    ///
    /// # Safety
    /// The source must be valid.
    unsafe fn fold_tiles(&mut self, tiles: Range<usize>) -> (*const u8, Tile) {
        let (job, [first, second, third]) = (self.job, self.large);
        let results = job.results(job.tiling.tile(tiles.start));
        let width = results.elements();
        // SAFETY: each tile lies within the source, which `Reduce::new` checked. `ReduceJob::new` sized each
        // buffer for a tile of the widest type.
        unsafe {
            for number in tiles {
                let tile = job.tiling.tile(number);
                // Past the last tile, the count wraps round to the first.
                let next =
                    job.src.1.is_packed().then(|| job.src.0.offset(job.tiling.tile(number + 1).offsets[SRC]));
                let source = job.src.0.offset(tile.offsets[SRC]);
                if !job.src.1.is_packed() {
                    job.src.1.transfer::<false>(source, second, &tile);
                }
                let values = if job.src.1.is_packed() { source } else { second };
                let values = match job.block_fold {
                    Some(block_fold) => {
                        self.fold_rows(third, block_fold.run(third, values, tile.elements()), 1, None)
                    }
                    None => {
                        let values = job.before.run(values, third, [first, second], tile.elements());
                        self.fold_rows(values, tile.elements() / width, width, next)
                    }
                };
                self.push(values, values != source, width);
            }
            (self.total(width), results)
        }
    }

    /// Joins the upper half of the rows to the lower until one is left, and prefetches the tile at `next`.
    ///
    /// # Safety
    /// `values` must hold the rows, and not be the first large buffer.
    unsafe fn fold_rows(
        &self,
        mut values: *const u8,
        mut rows: usize,
        width: usize,
        mut next: Option<*mut u8>,
    ) -> *const u8 {
        let (row_bytes, [mut to, mut other, _]) = (width * self.job.size, self.large);
        while rows > 1 {
            let half = rows / 2;
            // SAFETY: `values` holds `rows` rows: the caller's at first, and then those just written. The two
            // buffers take turns, so the output is no input.
            unsafe {
                let halves = next.take().map(|next| [next.cast_const(), next.wrapping_add(half * row_bytes)]);
                let inputs = [values, values.add(half * row_bytes), values];
                self.job.combine.run_prefetching(
                    to,
                    inputs,
                    half * width,
                    self.job.size,
                    halves.as_slice().as_flattened(),
                );
                if rows % 2 == 1 {
                    values
                        .add(2 * half * row_bytes)
                        .copy_to_nonoverlapping(to.add(half * row_bytes), row_bytes);
                }
            }
            (values, rows) = (to, rows - half);
            std::mem::swap(&mut to, &mut other);
        }
        values
    }

    /// Adds a row to the tree. A row that `is_passing` is about to be overwritten.
    ///
    /// # Safety
    /// `values` must hold `width` partial results, and unless passing, keep them until [`Self::total`].
    unsafe fn push(&mut self, values: *const u8, is_passing: bool, width: usize) {
        let mut row = Pending { values, height: 0, is_owned: false };
        // SAFETY: `values` and every pending row hold `width` partial results, and a free buffer has room for
        // as many.
        unsafe {
            while let Some(earlier) = self.pending.pop_if(|earlier| earlier.height == row.height) {
                row = self.join(earlier, row, width);
            }
            if is_passing && !row.is_owned {
                let copy = self.free.pop().expect("there is a buffer for each height");
                values.copy_to_nonoverlapping(copy, width * self.job.size);
                row = Pending { values: copy, height: 0, is_owned: true };
            }
        }
        self.pending.push(row);
    }

    /// # Safety
    /// Both rows must hold `width` partial results.
    unsafe fn join(&mut self, earlier: Pending, later: Pending, width: usize) -> Pending {
        let sum = self.free.pop().expect("there is a buffer for a sum");
        // SAFETY: `push` and `total` pass rows of `width` partial results, and a free buffer is neither of
        // them.
        unsafe { self.job.combine.run(sum, [earlier.values, later.values, later.values], width) };
        self.free.extend(
            [&earlier, &later].into_iter().filter(|row| row.is_owned).map(|row| row.values.cast_mut()),
        );
        Pending { values: sum, height: earlier.height + 1, is_owned: true }
    }

    /// Joins what is pending, and leaves the tree empty.
    ///
    /// # Safety
    /// The pending rows must still be valid.
    unsafe fn total(&mut self, width: usize) -> *const u8 {
        let mut total = self.pending.pop().expect("a group has a tile");
        while let Some(earlier) = self.pending.pop() {
            // SAFETY: `push` copied each row that would not last, so all pending rows still hold `width`
            // results.
            total = unsafe { self.join(earlier, total, width) };
        }
        self.free.extend(total.is_owned.then_some(total.values.cast_mut()));
        total.values
    }

    /// # Safety
    /// `values` must hold the results, and nothing else may touch their part of the destination.
    unsafe fn finish(&self, values: *const u8, results: &Tile) {
        let (job, [first, second, third]) = (self.job, self.large);
        // SAFETY: `total` returned `values`, so it is a row of results and none of the large buffers.
        // `ReduceJob::run` finishes each tile of the destination once.
        unsafe {
            let values = job.after.run(values, third, [first, second], results.elements());
            job.dst.1.transfer::<true>(job.dst.0.offset(results.offsets[DST]), values.cast_mut(), results);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::tiles_per_branch;

    #[test]
    fn a_long_sum_has_branches_for_any_number_of_threads() {
        let depth: usize = 100_003;
        for threads in [2, 3, 16, 64, 1000] {
            let branches = depth.div_ceil(tiles_per_branch(1, depth, threads));
            assert!(branches >= 4 * threads, "{branches} branches for {threads} threads");
        }
    }
}
