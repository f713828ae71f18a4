//! The loops around the tiles of a contraction, and their division among threads.

use super::finish::{Finish, Scale, Store};
use super::micro::Kind;
use super::orientation::Role;
use super::strategy::Strategy;
use super::tile::Tile;
use super::{A, B, C, Contraction, NextStep, Problem};
use crate::isa::{Isa, LINE, fence};
use crate::pool::Pool;
use crate::tiling::{
    Address, ByteAxis, Nest, PerAxis, Position, Prefetcher, Prefetchers, fastest_first, variants,
};
use crate::transpose::{STREAMED_BYTES, TASKS_PER_THREAD};

/// A thread's share is cut into several tasks, which others can take over, if each keeps this many tiles. A
/// lower number evens out the finishing times, but packs `b` more often.
const TILES_PER_TASK: usize = 32;

#[derive(Debug)]
pub(super) struct Tiled {
    problem: Problem,
    kind: Kind,
    swapped: bool,
    /// For [`Scale::SET`], the usual case.
    finish: Finish,
    results: Nest<3>,
    sums: Nest<3>,
    tiles: Vec<Tile>,
    /// The variant bits that change the contents of the buffers of `a` and `b`.
    buffer_bits: [usize; 2],
    /// Where each operand's buffer starts in a thread's workspace, and that workspace's length.
    buffers: [usize; 3],
    thread_bytes: usize,
    threads: usize,
    tasks: usize,
    stream: bool,
    /// One tile with no buffer, which needs none of the loops.
    is_plain: bool,
    /// Where the tasks share the sums: the bytes of each one's own result, and their addition.
    partial: Option<(usize, Box<Contraction>)>,
}

impl Tiled {
    pub(super) fn new(problem: &Problem, isa: Isa, threads: usize) -> Self {
        let strategy = Strategy::best(problem, problem.number.registers(isa), threads);
        if !strategy.blocking.splits_sums {
            return Self::with(problem, &strategy, isa);
        }
        // Each task sums its part into a packed result of its own, and those are added up.
        let (mut private, mut addition) = (problem.clone(), PerAxis::new());
        let mut bytes = problem.number.bytes();
        for at in fastest_first(&problem.axes, C) {
            private.axes[at].strides[C] = bytes as isize;
            addition.push(ByteAxis {
                extent: problem.axes[at].extent,
                strides: [bytes as isize, 0, problem.axes[at].strides[C]],
            });
            bytes *= problem.axes[at].extent;
        }
        let strategy = Strategy::best(&private, problem.number.registers(isa), threads);
        if !strategy.blocking.splits_sums {
            return Self::new(problem, isa, 1);
        }
        let mut tiled = Self::with(&private, &strategy, isa);
        let bytes = bytes.next_multiple_of(2 * LINE);
        (tiled.tasks, tiled.is_plain) = (tiled.threads.min(tiled.sums.len()), false);
        addition.push(ByteAxis { extent: tiled.tasks, strides: [bytes as isize, 0, 0] });
        let addition = Problem::new(problem.number, addition, [false; 2], false);
        tiled.partial = Some((bytes, Box::new(Contraction::new(addition, isa, 1))));
        tiled
    }

    fn with(problem: &Problem, strategy: &Strategy, isa: Isa) -> Self {
        let (axes, tile, swapped) =
            (&strategy.view.axes, &strategy.blocking.tile, strategy.view.lanes.swapped);
        let mut problem = problem.clone();
        if swapped {
            problem.conj.swap(A, B);
            problem.cold.swap(A, B);
        }
        let (bits, extents) = variants(axes, tile);
        let results = Nest::new(axes, tile, &bits, strategy.order.iter().copied());
        let mut summed: PerAxis<usize> =
            (0..axes.len()).filter(|&at| strategy.view.roles[at] == Role::Sum).collect();
        summed.sort_by_key(|&at| axes[at].strides[A].unsigned_abs());
        let sums = Nest::new(axes, tile, &bits, summed);
        let tiles = extents.iter().map(|extents| Tile::new(&problem, strategy, extents, isa)).collect();

        let sizes =
            strategy.buffers.each_ref().map(|buffer| buffer.as_ref().map_or(0, |buffer| buffer.bytes));
        let bits_of = |x: usize| {
            strategy.buffers[x]
                .iter()
                .flat_map(|buffer| buffer.strides.iter().zip(&bits))
                .filter(|pair| *pair.0 != 0)
                .map(|pair| pair.1)
                .sum()
        };
        let threads = strategy.blocking.threads;
        // A task packs `b` anew, so there are more tasks than threads only where that costs little.
        let spare_tasks =
            if sums.len() == 1 && threads > 1 { results.len() / (threads * TILES_PER_TASK) } else { 1 };
        Self {
            kind: strategy.view.lanes.kind,
            swapped,
            finish: Finish::new(&problem, Scale::SET),
            buffer_bits: [A, B].map(bits_of),
            buffers: [0, sizes[A], sizes[A] + sizes[B]],
            thread_bytes: sizes.iter().sum(),
            threads,
            tasks: (threads * spare_tasks.clamp(1, TASKS_PER_THREAD)).min(results.len()),
            stream: problem.whole_bytes[C] >= STREAMED_BYTES && sums.len() == 1,
            is_plain: results.len() * sums.len() == 1 && sizes == [0; 3],
            partial: None,
            problem,
            results,
            sums,
            tiles,
        }
    }

    /// The bytes of workspace for a run on a pool of `threads`.
    pub(super) fn workspace(&self, threads: usize) -> usize {
        let partial =
            self.partial.as_ref().map_or(0, |(bytes, addition)| self.tasks * bytes + addition.workspace(1));
        partial + self.thread_bytes * if self.tasks > 1 { threads } else { 1 }
    }

    pub(super) fn tasks(&self) -> usize {
        self.tasks
    }

    /// The kernel's kind and the operands that it repacks, for profiles.
    pub(super) fn name(&self) -> String {
        let mut name = format!("{:?}", self.kind).to_lowercase();
        for (x, label) in
            if self.swapped { [(B, "a"), (A, "b"), (C, "c")] } else { [(A, "a"), (B, "b"), (C, "c")] }
        {
            if self.tiles[0].pack[x].is_some() {
                name += if name.contains(' ') { "" } else { " packing " };
                name += label;
            }
        }
        name
    }

    /// # Safety
    /// As for [`Contraction::run`].
    pub(super) unsafe fn run(
        &self,
        pool: Option<&Pool>,
        mut operands: [*mut u8; 3],
        workspace: *mut u8,
        scale: &Scale,
        next_step: Option<NextStep<'_>>,
    ) {
        if self.swapped {
            operands.swap(A, B);
        }
        if self.is_plain && next_step.is_none() && *scale == Scale::SET {
            // SAFETY: the one tile is the whole problem, and has no buffer.
            return unsafe { self.tiles[0].multiply(operands, &self.finish, Store::Set, Prefetchers::new()) };
        }
        let (operands, workspace) = (operands.map(Address), Address(workspace));
        let partial_bytes = self.partial.as_ref().map_or(0, |partial| partial.0);
        let buffers = self.tasks * partial_bytes;
        let task = |task: usize, thread: usize| {
            let buffers = workspace.offset((buffers + thread * self.thread_bytes) as isize);
            let own = [operands[A], operands[B], Address(workspace.offset((task * partial_bytes) as isize))];
            // SAFETY: a task has its own tiles of the result, or its own result; a thread its own buffers.
            unsafe {
                match self.partial {
                    Some(_) => self.run_task(task, own, buffers, &Scale::SET, next_step),
                    None => self.run_task(task, operands, buffers, scale, next_step),
                }
            }
        };
        match pool {
            Some(pool) if self.tasks > 1 => pool.run(self.tasks, &task),
            _ => (0..self.tasks).for_each(|at| task(at, 0)),
        }
        if let Some((_, addition)) = &self.partial {
            // SAFETY: every task has filled its result, and the buffers after them are free again.
            unsafe {
                addition.run(
                    None,
                    [workspace.0, workspace.0, operands[C].0],
                    workspace.offset(buffers as isize),
                    scale,
                    None,
                )
            }
        }
    }

    /// The tiles of a task in order, each with whether it starts its sums.
    fn tiles_of(&self, task: usize) -> impl Iterator<Item = (Position<3>, bool)> {
        let [sums, results] =
            if self.partial.is_some() { [(task, self.tasks), (0, 1)] } else { [(0, 1), (task, self.tasks)] };
        self.sums.part(sums.0, sums.1).enumerate().flat_map(move |(pass, sum)| {
            self.results.part(results.0, results.1).map(move |at| (at.plus(sum), pass == 0))
        })
    }

    /// Prefetchers for the cold operands of the first tile of the task that stands where `task` does
    /// among `tasks`.
    fn opening(
        &self,
        mut operands: [Address; 3],
        (task, tasks): (usize, usize),
        fetches: usize,
    ) -> Prefetchers<'_> {
        if self.swapped {
            operands.swap(A, B);
        }
        let mut prefetchers = Prefetchers::new();
        if let Some((at, _)) = self.tiles_of(task * self.tasks / tasks).next() {
            for x in [A, B].into_iter().filter(|&x| self.problem.cold[x]) {
                prefetchers.extend(
                    self.tiles[at.variant].footprints[x].over(operands[x].offset(at.offsets[x]), fetches),
                );
            }
        }
        prefetchers
    }

    /// # Safety
    /// The operands are valid as for [`Contraction::run`]. Nothing else touches this task's tiles of the
    /// result, or the `thread_bytes` bytes at `buffers`.
    unsafe fn run_task(
        &self,
        task: usize,
        operands: [Address; 3],
        buffers: *mut u8,
        scale: &Scale,
        next_step: Option<NextStep<'_>>,
    ) {
        let scaled;
        let finish = if *scale == Scale::SET {
            &self.finish
        } else {
            scaled = Finish::new(&self.problem, *scale);
            &scaled
        };
        let buffers = self.buffers.map(|offset| buffers.wrapping_add(offset));
        let (stream, stores) = (self.stream && !scale.reads(), scale.stores());
        let starts = |at: &Position<3>| [A, B, C].map(|x| operands[x].offset(at.offsets[x]));
        let mut packed = [None; 2];
        let mut tiles = self.tiles_of(task).peekable();
        while let Some((at, is_first)) = tiles.next() {
            let (tile, here) = (&self.tiles[at.variant], starts(&at));
            let mut seen = here;
            for (x, pack) in tile.pack.iter().enumerate().filter_map(|(x, pack)| Some((x, pack.as_ref()?))) {
                let stale = if x == C {
                    !is_first || scale.reads()
                } else {
                    let contents = Some((here[x], at.variant & self.buffer_bits[x]));
                    std::mem::replace(&mut packed[x], contents) != contents
                };
                if stale {
                    // SAFETY: the buffer was sized for the largest variant of this tile.
                    unsafe { pack.run(here[x], buffers[x], false, [Prefetcher::NOTHING; 2]) };
                }
                seen[x] = buffers[x];
            }
            let store = stores[usize::from(!is_first)];
            let streams = stream
                && match &tile.unpack {
                    Some(unpack) => unpack.can_stream(here[C]),
                    None => tile.streams && store == Store::Set && here[C].addr().is_multiple_of(LINE),
                };

            let mut prefetchers = Prefetchers::new();
            if let Some((next, _)) = tiles.peek() {
                let (footprints, there) = (&self.tiles[next.variant].footprints, starts(next));
                for x in [A, B, C].into_iter().filter(|&x| there[x] != here[x] && !(x == C && streams)) {
                    prefetchers.extend(footprints[x].over(there[x], tile.fetches));
                }
            } else if let Some((next, operands)) =
                next_step.and_then(|next_step| Some((next_step.contraction.tiled()?, next_step.operands)))
            {
                prefetchers = next.opening(operands, (task, self.tasks), tile.fetches);
            }
            // SAFETY: the buffers are filled, and streaming was checked for alignment.
            unsafe {
                tile.multiply(
                    seen,
                    finish,
                    if streams && tile.unpack.is_none() { Store::Stream } else { store },
                    prefetchers,
                );
                if let Some(unpack) = &tile.unpack {
                    unpack.run(buffers[C], here[C], streams, [Prefetcher::NOTHING; 2]);
                }
            }
        }
        if stream {
            fence();
        }
    }
}
