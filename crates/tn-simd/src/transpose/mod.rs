//! Copies between any two strided layouts, tile by tile over groups of axes, so that even axes of
//! extent 2 move whole cache lines.

mod kernels;
#[cfg(test)]
mod tests;
mod tile;

pub(crate) use tile::TileCopy;
use tile::{DESTINATION, SOURCE};

use crate::isa::{Isa, LINE, fence};
use crate::pool::Pool;
use crate::tiling::{
    Address, ByteAxis, Footprint, Growth, Nest, Prefetcher, fastest_first, narrowed, variants,
};

/// Two tiles of this size, this one and the next, sit well within the second-level cache.
const TILE_BYTES: usize = 64 << 10;
/// From this size on a tensor is taken not to be in the thread's own cache, and is prefetched.
const PREFETCHED_BYTES: usize = 2 << 20;
/// From this size on a result would not stay in any cache, so its stores bypass them.
pub(crate) const STREAMED_BYTES: usize = 12 << 20;
/// A copy gets one task for each this many bytes. Smaller tasks would not repay handing them out.
const TASK_BYTES: usize = 64 << 10;
/// Work is cut into at most this many tasks for each thread. More tasks even out the finishing times, but
/// each restarts the prefetching.
pub(crate) const TASKS_PER_THREAD: usize = 8;

/// A prepared copy.
#[derive(Debug)]
pub(crate) struct Transpose {
    nest: Nest<2>,
    tiles: Vec<(TileCopy, [Footprint; 2])>,
    bytes: usize,
    stream: bool,
}

impl Transpose {
    /// `axes` has the source's and the destination's strides in bytes, and no extent of 0 or 1.
    /// `element` is 4, 8 or 16 bytes, and the destination is part of a tensor of `whole_bytes`.
    pub(crate) fn new(axes: &[ByteAxis<2>], element: usize, whole_bytes: usize, isa: Isa) -> Self {
        let bytes = element * axes.iter().map(|axis| axis.extent).product::<usize>();
        let orders = [SOURCE, DESTINATION].map(|side| fastest_first(axes, side));
        let mut growth = Growth::new(axes.len());
        for (&at, side) in
            orders.iter().zip([SOURCE, DESTINATION]).flat_map(|(order, side)| order.iter().zip([side; 2]))
        {
            // A cut falls between cache lines.
            let aligned = 1 << axes[at].strides[side].trailing_zeros().min(LINE.ilog2());
            if axes[at].strides[side].unsigned_abs() < LINE || aligned >= LINE / 2 {
                growth.granules[at] = growth.granules[at].max(LINE / aligned);
            }
        }
        let fits = |tile: &[usize]| element * tile.iter().product::<usize>() <= TILE_BYTES;
        growth.grow(
            axes,
            &[(&orders[DESTINATION], 1.0), (&orders[SOURCE], 2.0)],
            usize::MAX,
            &|_| true,
            &fits,
        );

        let (bits, extents) = variants(axes, &growth.extents);
        let tile = |extents: &[usize]| {
            let axes = narrowed(axes, extents);
            let footprint = |side| {
                if whole_bytes >= PREFETCHED_BYTES {
                    Footprint::new(&axes, side, element)
                } else {
                    Footprint::default()
                }
            };
            (TileCopy::new(&axes, element, isa), [SOURCE, DESTINATION].map(footprint))
        };
        let nest = Nest::new(axes, &growth.extents, &bits, orders[DESTINATION].iter().copied());
        Self {
            nest,
            tiles: extents.iter().map(|extents| tile(extents)).collect(),
            bytes,
            stream: whole_bytes >= STREAMED_BYTES,
        }
    }

    /// The parts into which a run on a pool of `threads` is split.
    pub(crate) fn tasks(&self, threads: usize) -> usize {
        (self.bytes / TASK_BYTES).clamp(1, if threads > 1 { threads * TASKS_PER_THREAD } else { 1 })
    }

    /// Without a pool, the calling thread does it all.
    ///
    /// # Safety
    /// Every offset lies within one allocation at each pointer, no two elements share a
    /// destination, and nothing else touches the destination meanwhile.
    pub(crate) unsafe fn run(&self, pool: Option<&Pool>, source: *const u8, destination: *mut u8) {
        let tasks = self.tasks(pool.map_or(1, Pool::threads));
        let (source, destination) = (Address(source.cast_mut()), Address(destination));
        let stream = self.stream;
        let task = |task, _| {
            let mut walk = self.nest.part(task, tasks);
            while let Some(at) = walk.next() {
                let copy = &self.tiles[at.variant].0;
                let to = destination.offset(at.offsets[DESTINATION]);
                let mut prefetchers = [Prefetcher::NOTHING; 2];
                if let Some(next) = walk.peek() {
                    let footprints = &self.tiles[next.variant].1;
                    prefetchers[0] = footprints[SOURCE]
                        .over(source.offset(next.offsets[SOURCE]), copy.fetches())
                        .unwrap_or(Prefetcher::NOTHING);
                    if !(stream && copy.can_stream(to)) {
                        prefetchers[1] = footprints[DESTINATION]
                            .over(destination.offset(next.offsets[DESTINATION]), copy.fetches())
                            .unwrap_or(Prefetcher::NOTHING);
                    }
                }
                // SAFETY: the tiles partition the tensor, and each belongs to one task.
                unsafe { copy.run(source.offset(at.offsets[SOURCE]), to, stream, prefetchers) };
            }
            if stream {
                fence();
            }
        };
        match pool {
            Some(pool) => pool.run(tasks, &task),
            None => task(0, 0),
        }
    }
}
