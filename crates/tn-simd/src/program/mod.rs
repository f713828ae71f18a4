//! Whole programs: prepared steps, run stage by stage over raw addresses.

mod compile;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Instant;

use smallvec::SmallVec;
use tn_backend::contraction::{Place, Prepared, Run, Signature, StepProfile};
use tn_backend::{Error, Layout, Result};

use crate::contract::{NextStep, Scale, VARIANTS};
use crate::engine::PreparedPair;
use crate::pool::Pool;
use crate::tiling::Address;

/// A step searches this many later steps for one whose operands it can prefetch. A longer search gets past
/// more tiny steps, but takes time in every step.
const LOOK_AHEAD: usize = 3;

/// An operand's address: an entry of a run's table of bases, or the scratch area, and an offset.
#[derive(Clone, Copy, Debug)]
struct Slot {
    base: Option<usize>,
    offset: isize,
}

#[derive(Debug)]
struct StepCode {
    /// The step's position among all of the program's.
    number: usize,
    kernel: Arc<PreparedPair>,
    /// For a short last iteration.
    last: Option<Arc<PreparedPair>>,
    slots: [Slot; 3],
    /// Bytes per iteration of each of the block's loops.
    strides: Vec<[isize; 3]>,
    is_cold: bool,
    writes_output: bool,
}

#[derive(Debug)]
struct BlockCode {
    counts: Vec<usize>,
    steps: Vec<StepCode>,
    /// The iterations, and how many of them make a batch.
    iterations: usize,
    batch: usize,
}

#[derive(Debug)]
enum StageCode {
    Step(StepCode),
    Blocks {
        blocks: Vec<BlockCode>,
        scratch: usize,
        scratch_bytes: usize,
        thread_workspace: usize,
        threads: usize,
    },
}

#[derive(Debug)]
pub(crate) struct Compiled {
    signature: Signature,
    pool: Arc<Pool>,
    stages: Vec<StageCode>,
    /// A run's table of bases holds the arena, and then these.
    operands: Vec<Place>,
    steps: usize,
    has_cold: bool,
}

/// What is the same for every step of one run.
struct Context<'a> {
    bases: &'a [Address],
    scale: Scale,
    /// Whether any step has an operand to prefetch.
    has_cold: bool,
    /// Nanoseconds per step, when profiling.
    times: &'a [AtomicU64],
}

impl Compiled {
    fn execute(&self, run: Run<'_, '_>, times: &[AtomicU64]) -> Result<()> {
        if *run.signature() != self.signature {
            return Err(Error::invalid("contraction", "the run was checked for another program"));
        }
        let scale = Scale::new(run.factors());
        let (inputs, arena, outputs) = run.into_parts();
        let arena =
            Address(arena.view_mut(tn_backend::DType::U8, Layout::new(&[arena.bytes()])?)?.host_ptr()?);
        let mut bases = SmallVec::<[Address; 16]>::with_capacity(1 + self.operands.len());
        bases.push(arena);
        for &place in &self.operands {
            bases.push(match place {
                Place::Input(number) => Address(inputs[number].host_ptr()?.cast_mut()),
                Place::Output(number) => Address(outputs[number].host_ptr()?),
                Place::Arena(_) | Place::Scratch(_) => arena,
            });
        }
        let context = Context { bases: &bases, scale, has_cold: self.has_cold, times };
        let workspace = Address(arena.offset(self.signature.workspace().start as isize));
        for (at, stage) in self.stages.iter().enumerate() {
            match *stage {
                StageCode::Step(ref code) => {
                    let frame = Frame { context: &context, index: &[], scratch: arena.0 };
                    let later = self.stages[at + 1..].iter().map_while(|stage| {
                        if let StageCode::Step(code) = stage { Some((code, frame)) } else { None }
                    });
                    // SAFETY: `Program` and `Run` have checked every place, and the workspace is ours.
                    unsafe { code.run(frame, Some(&self.pool), false, workspace.0, later) }?;
                }
                StageCode::Blocks { ref blocks, scratch, scratch_bytes, thread_workspace, threads } => {
                    let (next, failure) = (AtomicUsize::new(0), std::sync::OnceLock::new());
                    // Areas go by thread and not by task, so that each stays near the thread that first wrote it.
                    self.pool.run(threads, &|_, thread| {
                        let scratch = arena.offset((scratch + thread * scratch_bytes) as isize);
                        let workspace = workspace.offset((thread * thread_workspace) as isize);
                        // SAFETY: `Program::new` and `Run::new` checked every place. The pool gives each
                        // thread its own number below `threads`. For that many, `Program::new` found scratch
                        // areas in the arena, and `Compiler::stage` reserved workspaces.
                        if let Err(error) = unsafe { run_blocks(blocks, &next, &context, scratch, workspace) }
                        {
                            failure.get_or_init(|| error);
                        }
                    });
                    failure.into_inner().map_or(Ok(()), Err)?;
                }
            }
        }
        Ok(())
    }
}

/// Where one iteration finds its operands.
#[derive(Clone, Copy)]
struct Frame<'a> {
    context: &'a Context<'a>,
    index: &'a [usize],
    scratch: *mut u8,
}

impl BlockCode {
    fn index(&self, mut iteration: usize) -> SmallVec<[usize; 24]> {
        let digit = |count: &usize| {
            let digit = iteration % count;
            iteration /= count;
            digit
        };
        self.counts.iter().map(digit).collect()
    }
}

/// Takes batches of iterations, numbered through all blocks, until there are none left.
///
/// # Safety
/// As for [`StepCode::run`], and all threads of the stage share `next`, which starts at 0.
unsafe fn run_blocks(
    blocks: &[BlockCode],
    next: &AtomicUsize,
    context: &Context<'_>,
    scratch: *mut u8,
    workspace: *mut u8,
) -> Result<()> {
    let (mut ticket, mut first_ticket) = (next.fetch_add(1, Relaxed), 0);
    for block in blocks {
        let batches = block.iterations.div_ceil(block.batch);
        while ticket < first_ticket + batches {
            let start = (ticket - first_ticket) * block.batch;
            let (end, mut following) = (block.iterations.min(start + block.batch), block.index(start));
            for iteration in start..end {
                let index = std::mem::replace(&mut following, block.index(iteration + 1));
                let is_last =
                    index.last().zip(block.counts.last()).is_some_and(|(index, count)| index + 1 == *count);
                let [now, next] = [&index, &following].map(|index| Frame { context, index, scratch });
                let again = block.steps.iter().filter(|_| iteration + 1 < end).map(|code| (code, next));
                for (at, code) in block.steps.iter().enumerate() {
                    let later = block.steps[at + 1..].iter().map(|code| (code, now)).chain(again.clone());
                    // SAFETY: `execute` passed the bases of a checked run, and this thread's own scratch area
                    // and workspace. `next` gives each iteration to one thread, and the block's iterations
                    // write disjoint elements.
                    unsafe { code.run(now, None, is_last, workspace, later) }?;
                }
            }
            ticket = next.fetch_add(1, Relaxed);
        }
        first_ticket += batches;
    }
    Ok(())
}

impl StepCode {
    fn workspace(&self, threads: usize) -> usize {
        self.kernel.workspace(threads).max(self.last.as_ref().map_or(0, |last| last.workspace(threads)))
    }

    #[inline]
    fn operands(&self, frame: Frame<'_>) -> [*mut u8; 3] {
        let base = |slot: Slot| slot.base.map_or(frame.scratch, |base| frame.context.bases[base].0);
        let mut operands = self.slots.map(|slot| base(slot).wrapping_offset(slot.offset));
        for (strides, &index) in self.strides.iter().zip(frame.index) {
            operands = [0, 1, 2].map(|x| operands[x].wrapping_offset(strides[x] * index as isize));
        }
        operands
    }

    /// `later` are the steps that this thread runs next.
    ///
    /// # Safety
    /// The bases are those of a checked run, and the scratch area and `workspace` are the caller's alone.
    #[inline]
    unsafe fn run<'a>(
        &self,
        frame: Frame<'_>,
        pool: Option<&Pool>,
        is_last: bool,
        workspace: *mut u8,
        later: impl Iterator<Item = (&'a StepCode, Frame<'a>)>,
    ) -> Result<()> {
        let (context, operands) = (frame.context, self.operands(frame));
        let next_step = self.kernel.prefetching().filter(|_| context.has_cold).and_then(|_| {
            let (contraction, code, frame) = later
                .take(LOOK_AHEAD)
                .find_map(|(code, frame)| Some((code.kernel.prefetching()?, code, frame)))?;
            code.is_cold.then(|| NextStep { contraction, operands: code.operands(frame).map(Address) })
        });
        let kernel = self.last.as_ref().filter(|_| is_last).unwrap_or(&self.kernel);
        let timer = context.times.get(self.number).map(|time| (time, Instant::now()));
        // SAFETY: `Program::new` checked that the step's result overlaps no operand, and `Run::new` that all
        // three lie within the views behind the bases. The `Signature` reserved the kernel's workspace.
        unsafe {
            kernel.run(
                pool,
                operands,
                workspace,
                if self.writes_output { &context.scale } else { &Scale::SET },
                next_step,
            )
        }?;
        if let Some((time, start)) = timer {
            time.fetch_add(start.elapsed().as_nanos() as u64, Relaxed);
        }
        Ok(())
    }
}

impl Prepared for Compiled {
    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn run(&self, run: Run<'_, '_>) -> Result<()> {
        self.execute(run, &[])
    }

    fn profile(&self, run: Run<'_, '_>) -> Result<Vec<StepProfile>> {
        let times: Vec<AtomicU64> = (0..self.steps).map(|_| AtomicU64::new(0)).collect();
        self.execute(run, &times)?;
        let report = |code: &StepCode, note: &str, threads: usize, tasks: usize| {
            let seconds = times[code.number].load(Relaxed) as f64 * 1e-9 / threads as f64;
            let mut profile = StepProfile::new(code.kernel.name() + note, seconds);
            profile.tasks = tasks;
            profile
        };
        let mut profiles = Vec::new();
        for stage in &self.stages {
            match stage {
                StageCode::Step(code) => {
                    profiles.push(report(code, "", 1, code.kernel.tasks(self.pool.threads())));
                }
                StageCode::Blocks { blocks, threads, .. } => {
                    let tasks = blocks.iter().map(|block| block.iterations.div_ceil(block.batch)).sum();
                    for block in blocks {
                        let note = if block.counts.is_empty() { ", forked" } else { ", fused" };
                        profiles.extend(block.steps.iter().map(|code| report(code, note, *threads, tasks)));
                    }
                }
            }
        }
        Ok(profiles)
    }

    fn variants(&self) -> usize {
        VARIANTS
    }
}
