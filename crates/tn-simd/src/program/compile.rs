//! Preparing each step of a program, and finding its operands' addresses.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tn_backend::contraction::{Block, Pair, Place, Program, Signature, Stage, Step};
use tn_backend::{Error, Result, Semiring};

use super::{BlockCode, Compiled, Slot, StageCode, StepCode};
use crate::caches;
use crate::engine::{Engine, PreparedPair, Setting};
use crate::pool::Pool;

/// A block's iterations are handed out in this many batches for each thread. More batches even out the
/// finishing times, but each costs an atomic addition and restarts the prefetching.
const BATCHES_PER_THREAD: usize = 32;
/// A smaller input is not worth prefetching.
const LEAST_COLD_BYTES: usize = 4 << 10;

/// Prepares the steps of one program, in order.
struct Compiler<'a> {
    engine: &'a Engine,
    program: &'a Program,
    variants: &'a [usize],
    /// The threads that each run will have.
    threads: usize,
    /// Whether the inputs together outgrow the cache, so that each has left it since the last run.
    cold_inputs: bool,
    /// Networks repeat their steps, and a shared kernel is prepared once and stays in cache.
    kernels: FxHashMap<(&'a Pair, Setting), Arc<PreparedPair>>,
    /// The steps prepared so far, and the most workspace that a stage of them needs.
    steps: usize,
    workspace: usize,
}

impl<'a> Compiler<'a> {
    fn bytes(&self, elements: usize) -> usize {
        elements.wrapping_mul(self.program.dtype().size())
    }

    fn stage(&mut self, stage: &'a Stage) -> Result<StageCode> {
        let pool = self.threads;
        Ok(match stage {
            Stage::Step(step) => {
                let code = self.step(step, pool)?;
                self.workspace = self.workspace.max(code.workspace(pool));
                StageCode::Step(code)
            }
            Stage::Blocks { blocks, scratch_offset, scratch_len, threads } => {
                let threads = pool.min(*threads);
                let blocks =
                    blocks.iter().map(|block| self.block(block, threads)).collect::<Result<Vec<_>>>()?;
                let thread_workspace = blocks
                    .iter()
                    .flat_map(|block| &block.steps)
                    .map(|code| code.workspace(1))
                    .max()
                    .unwrap_or(0);
                self.workspace = self.workspace.max(threads * thread_workspace);
                let (scratch, scratch_bytes) = (self.bytes(*scratch_offset), self.bytes(*scratch_len));
                StageCode::Blocks { blocks, scratch, scratch_bytes, thread_workspace, threads }
            }
            _ => return Err(Error::Declined { method: "stage of this kind" }),
        })
    }

    fn block(&mut self, block: &'a Block, threads: usize) -> Result<BlockCode> {
        let counts: Vec<usize> = block.steps()[0].loops().iter().map(|l| l.count).collect();
        let steps = block.steps().iter().map(|step| self.step(step, 1)).collect::<Result<_>>()?;
        let iterations: usize = counts.iter().product();
        Ok(BlockCode { counts, steps, iterations, batch: iterations.div_ceil(threads * BATCHES_PER_THREAD) })
    }

    fn step(&mut self, step: &'a Step, threads: usize) -> Result<StepCode> {
        let (number, (a, b, result)) = (self.steps, step.places());
        self.steps += 1;
        let spans = step.reach().each_ref().map(|reach| self.bytes(reach.len()));
        let looped = !step.loops().is_empty();
        let is_cold = |place: Option<Place>, x: usize| match place {
            _ if looped && step.loops().iter().all(|l| l.strides[x] == 0) => false,
            Some(Place::Input(_)) => self.cold_inputs && spans[x] >= LEAST_COLD_BYTES,
            Some(Place::Arena(_)) => looped && spans[x] > caches::second_level(),
            _ => false,
        };
        let (cold, variant) =
            ([is_cold(Some(a), 0), is_cold(b, 1), false], self.variants.get(number).copied().unwrap_or(0));
        let setting = Setting {
            whole_bytes: looped.then_some(spans),
            cold,
            threads,
            variant,
            is_for_one_run: self.program.is_for_one_run(),
            semiring: self.semiring_of(step),
        };
        Ok(StepCode {
            number,
            kernel: self.kernel(step.pair(), setting)?,
            last: step.last_pair().map(|pair| self.kernel(pair, setting)).transpose()?,
            slots: [a, b.unwrap_or(a), result].map(|place| self.slot(place)),
            strides: step
                .loops()
                .iter()
                .map(|l| l.strides.map(|stride| self.bytes(stride as usize) as isize))
                .collect(),
            is_cold: cold.contains(&true),
            writes_output: matches!(result, Place::Output(_)),
        })
    }

    /// Log-sum-exp has the products of max-plus, whose kernels are far quicker where nothing is added up.
    fn semiring_of(&self, step: &Step) -> Semiring {
        let may_add = !step.pair().summed().is_empty() || matches!(step.places().2, Place::Output(_));
        match self.program.semiring() {
            Semiring::LogSumExp if !may_add => Semiring::MaxPlus,
            semiring => semiring,
        }
    }

    fn kernel(&mut self, pair: &'a Pair, setting: Setting) -> Result<Arc<PreparedPair>> {
        if setting.is_for_one_run {
            return Ok(Arc::new(self.engine.kernel(pair, setting)?));
        }
        Ok(Arc::clone(match self.kernels.entry((pair, setting)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Arc::new(self.engine.kernel(pair, setting)?)),
        }))
    }

    fn slot(&self, place: Place) -> Slot {
        match place {
            Place::Arena(offset) => Slot { base: Some(0), offset: self.bytes(offset) as isize },
            Place::Scratch(offset) => Slot { base: None, offset: self.bytes(offset) as isize },
            // One that is not listed has no element to touch, so any base will do.
            Place::Input(_) | Place::Output(_) => {
                let listed = self.program.operands().binary_search_by_key(&place, |operand| operand.0);
                Slot { base: Some(listed.map_or(0, |at| 1 + at)), offset: 0 }
            }
        }
    }
}

impl Compiled {
    pub(crate) fn new(engine: &Engine, program: &Program, variants: &[usize]) -> Result<Self> {
        let inputs = program.operands().iter().filter(|operand| matches!(operand.0, Place::Input(_)));
        let cold_inputs = inputs.map(|input| input.1.len()).fold(0, usize::saturating_add)
            > caches::second_level() / program.dtype().size();
        // Copies and a library's products split themselves by the pool that they run on.
        let pool = if program.is_on_one_thread() { Arc::new(Pool::new(1)) } else { Arc::clone(&engine.pool) };
        let mut compiler = Compiler {
            engine,
            program,
            variants,
            threads: pool.threads(),
            cold_inputs,
            kernels: FxHashMap::default(),
            steps: 0,
            workspace: 0,
        };
        let stages = program.stages().iter().map(|stage| compiler.stage(stage)).collect::<Result<_>>()?;
        Ok(Self {
            signature: Signature::new(program, compiler.workspace)?,
            pool,
            stages,
            operands: program.operands().iter().map(|operand| operand.0).collect(),
            steps: compiler.steps,
            has_cold: compiler.kernels.keys().any(|key| key.1.cold.contains(&true)),
        })
    }
}
