//! Cuts states into tiles that threads work on in place.
//!
//! A tile is scattered all over the state, so the state is first cut into *shares* by the highest bits that are not
//! in the tile. A share is a list of slices that one thread borrows, and holds whole tiles.

use std::sync::{Mutex, PoisonError};

use tn::backend::Buffer;
use tn::{Device, Resources, Tensor};

use super::bits;
use super::engine::{Engine, Kernel};
use super::scalar::Amplitude;

/// A state is cut into at most 2 to this power shares. More keep more threads busy, but each has sums of its own in a
/// reverse pass. The number does not depend on the threads, so sums always come out the same.
pub(super) const SHARE_BITS: usize = 6;
/// On a state of this many amplitudes, a pass takes long enough to report progress and be cancelled in its course.
/// Threads then wait for each other after each share.
const LONG_PASS_AMPLITUDES: usize = 1 << 26;
/// The tiles in a [`Scratch`] lie this many bytes apart, so that equal indices fall into different sets of the cache.
const GAP_BYTES: usize = 1088;

/// One thread's memory: copies of tiles, and the workspace of the kernels.
pub(super) struct Scratch {
    tiles: Tensor,
    workspace: Buffer,
}

/// Scratch areas that no thread is using.
pub(super) type ScratchPool = Mutex<Vec<Scratch>>;

/// The same tile of `N` states, in a thread's cache.
pub(super) struct Tiles<'a, T, const N: usize> {
    /// The index of the tiles' first amplitude in the whole state.
    pub origin: usize,
    pub states: [&'a mut [T]; N],
    spare: &'a mut [T],
    pub workspace: &'a mut Buffer,
}

impl<T: Amplitude, const N: usize> Tiles<'_, T, N> {
    /// Replaces the tile of one state by what a kernel makes of it and a table.
    pub(super) fn update(&mut self, state: usize, kernel: &Kernel, table: &[T]) -> tn::Result<()> {
        kernel.run([self.states[state], table], self.spare, self.workspace)?;
        std::mem::swap(&mut self.states[state], &mut self.spare);
        Ok(())
    }
}

/// The part of `N` states that one thread takes at a time, with the sums that it has made.
struct Share<'a, T, const N: usize> {
    origin: usize,
    slices: [Vec<&'a mut [T]>; N],
    sums: Vec<T>,
}

/// One pass over `N` states.
pub(super) struct Walk<'a> {
    pub engine: &'a Engine,
    pub pool: &'a ScratchPool,
    /// The bits that a tile spans.
    pub tile: usize,
    /// A tile is skipped if its origin has a bit outside of these, for all its amplitudes are then zero.
    pub support: usize,
    /// The number of sums that the work adds to.
    pub num_sums: usize,
}

impl Walk<'_> {
    /// Calls `work` on every tile and on sums that start at zero, and returns the sums of each share.
    ///
    /// The pass counts as the part `progress` of the job that `resources` watch.
    pub(super) fn run<T: Amplitude, const N: usize>(
        &self,
        states: [&mut [T]; N],
        resources: &mut Resources,
        progress: [f64; 2],
        work: impl Fn(&mut Tiles<'_, T, N>, &mut [T]) -> tn::Result<()> + Sync,
    ) -> tn::Result<Vec<Vec<T>>> {
        let len = states[0].len();
        let outer = (len - 1) & !self.tile;
        let shared: usize = bits::each(outer).skip(bits::count(outer).saturating_sub(SHARE_BITS)).sum();
        let slice_len = bits::each(shared).next().unwrap_or(len);
        let mut shares = self.shares(states, shared, slice_len);

        // Within a share, an index has only the bits that the shares do not differ in.
        let within = |index: usize| bits::gather(index, bits::each((len - 1) & !shared));
        let run_len = 1 << self.tile.trailing_ones();
        let runs: Vec<usize> = bits::subsets(within(self.tile & !(run_len - 1))).collect();
        let place = |index: usize| (index >> slice_len.trailing_zeros(), index & (slice_len - 1));
        let work_on = |_, share: &mut Share<'_, T, N>| {
            self.with_tiles(|tiles: &mut Tiles<'_, T, N>| {
                for start in bits::subsets(outer & !shared & self.support) {
                    let places = runs.iter().map(|&run| place(start | run));
                    for (tile, slices) in tiles.states.iter_mut().zip(&share.slices) {
                        for (run, (slice, offset)) in tile.chunks_exact_mut(run_len).zip(places.clone()) {
                            run.copy_from_slice(&slices[slice][offset..offset + run_len]);
                        }
                    }
                    tiles.origin = share.origin | start;
                    work(tiles, &mut share.sums)?;
                    for (tile, slices) in tiles.states.iter().zip(&mut share.slices) {
                        for (run, (slice, offset)) in tile.chunks_exact(run_len).zip(places.clone()) {
                            slices[slice][offset..offset + run_len].copy_from_slice(run);
                        }
                    }
                }
                Ok(())
            })
        };

        let num_shares = shares.len();
        let at_once =
            if len < LONG_PASS_AMPLITUDES { num_shares } else { self.engine.host.device().threads() };
        for (round, shares) in shares.chunks_mut(at_once).enumerate() {
            let done = (round * at_once) as f64 / num_shares as f64;
            resources.report(progress[0] + done * (progress[1] - progress[0]))?;
            self.engine.host.for_each(shares, work_on)?;
        }
        Ok(shares.into_iter().map(|share| share.sums).collect())
    }

    /// The shares that differ in the bits `shared`, without those that are all zeros.
    fn shares<'s, T: Amplitude, const N: usize>(
        &self,
        states: [&'s mut [T]; N],
        shared: usize,
        slice_len: usize,
    ) -> Vec<Share<'s, T, N>> {
        let empty = |origin| Share {
            origin,
            slices: std::array::from_fn(|_| Vec::new()),
            sums: vec![T::ZERO; self.num_sums],
        };
        let mut shares: Vec<_> = bits::subsets(shared).map(empty).collect();
        for (number, state) in states.into_iter().enumerate() {
            for (index, slice) in state.chunks_exact_mut(slice_len).enumerate() {
                shares[bits::gather(index * slice_len, bits::each(shared))].slices[number].push(slice);
            }
        }
        shares.retain(|share| share.origin & !self.support == 0);
        shares
    }

    /// Lends a scratch area to `work`.
    fn with_tiles<T: Amplitude, const N: usize>(
        &self,
        work: impl FnOnce(&mut Tiles<'_, T, N>) -> tn::Result<()>,
    ) -> tn::Result<()> {
        let pool = || self.pool.lock().unwrap_or_else(PoisonError::into_inner);
        let tile_len = 1 << bits::count(self.tile);
        let stride = tile_len + GAP_BYTES / size_of::<T>();
        let len = (N + 1) * stride;
        let used_before = pool().pop();
        let mut scratch = match used_before.filter(|scratch| scratch.tiles.len() >= len) {
            Some(scratch) => scratch,
            None => Scratch {
                tiles: Tensor::empty(&[len], T::DTYPE, &Device::default())?,
                workspace: Buffer::host(0)?,
            },
        };
        let (spare, others) = scratch.tiles.as_mut_slice::<T>()?.split_at_mut(stride);
        let mut others = others.chunks_mut(stride);
        let states = std::array::from_fn(|_| &mut others.next().expect("there is room for each")[..tile_len]);
        work(&mut Tiles {
            origin: 0,
            states,
            spare: &mut spare[..tile_len],
            workspace: &mut scratch.workspace,
        })?;
        pool().push(scratch);
        Ok(())
    }
}
