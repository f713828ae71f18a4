//! Slices and whole runs, one to a thread, where their steps are too small to be shared.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use tn_backend::{Backend, Buffer, Layout, Map, Scalar, ViewMut};
use tn_plan::schedule::Phase;

use super::compile::{Code, Source};
use super::lower::steps_of;
use super::run::{Outputs, Pass, Shared};
use super::scale::{ZERO_EXPONENT, add_scaled};
use super::semiring::{add_part, start_sum};
use super::tune::StepCost;
use super::workspace::Worker;
use super::{Call, Executable, Monitor, Operand, SliceSet, Workspace};
use crate::{Result, Tensor};

/// A step is taken to keep one thread busy for each so many seconds that it would take on one alone.
/// Below that, handing out its parts and moving its data between caches cost what they save.
const SHARE_SECONDS: f64 = 20e-6;
/// What a slice costs beside its steps, mostly to find its part of each input.
const SLICE_SECONDS: f64 = 500e-9;
/// What it costs to wake the threads and to collect their sums.
const START_SECONDS: f64 = 50e-6;
/// A thread for each slice takes more memory, so it must bring the modelled time below this share.
pub(super) const WORTHWHILE: f64 = 0.85;
/// The threads meet after about this time, for a report on progress. Shorter rounds answer sooner,
/// but each ends with threads that wait.
const ROUND_SECONDS: f64 = 10e-3;

/// The time of a step that would take `alone` on one thread, when so many are there to share it.
pub(super) fn shared_seconds(alone: f64, threads: f64) -> f64 {
    alone / (alone / SHARE_SECONDS).clamp(1.0, threads)
}

/// The modelled time of some steps.
#[derive(Clone, Copy)]
struct Pace {
    /// On one thread.
    alone: f64,
    /// With each step shared among the threads that it can keep busy.
    shared: f64,
}

impl Pace {
    fn of(source: &Source, code: &Code, phase: Phase) -> Self {
        let threads = source.setting.device.threads() as f64;
        let rates = source.setting.rates();
        let mut pace = Self { alone: SLICE_SECONDS, shared: SLICE_SECONDS };
        for step in code.schedule.stages(phase).iter().flat_map(steps_of) {
            let floor = StepCost::of(step, source.setting.compute).floor_seconds(&rates);
            let alone = floor * threads + rates.seconds_per_step;
            pace.alone += alone;
            pace.shared += shared_seconds(alone, threads);
        }
        pace
    }

    /// The time for `count` of them, with so many at once.
    fn seconds(&self, count: u64, workers: usize) -> f64 {
        match workers {
            1 => self.shared * count as f64,
            _ => self.alone * count.div_ceil(workers as u64) as f64 + START_SECONDS,
        }
    }
}

/// The threads that can each take one of `count` jobs.
pub(super) fn available_workers(backend: &dyn Backend, count: u64) -> usize {
    let threads = (backend.info().threads as u64).min(count) as usize;
    if threads > 1 && backend.run_tasks(0, &|_| {}).is_ok() { threads } else { 1 }
}

impl Executable {
    /// The modelled time of all slices of `code`, with so many at once.
    fn slice_seconds_with(&self, code: &Code, workers: usize) -> f64 {
        let source = &self.source;
        let seconds = Pace::of(source, code, source.last_phase()).seconds(self.num_slices(), workers);
        // In each round, each worker's sums are cleared, read and added. Before the first, it gets a copy of the arena.
        let rounds = (seconds / ROUND_SECONDS).ceil().min(self.num_slices().div_ceil(workers as u64) as f64);
        let bytes_moved = 4.0 * rounds * source.output_bytes() as f64 + 2.0 * code.needs.arena as f64;
        seconds + (workers - 1) as f64 * bytes_moved / source.setting.rates().bytes_per_second
    }

    /// The least number of slices that keeps all workers busy for a round.
    pub(crate) fn slices_per_round(&self) -> u64 {
        self.code
            .as_ref()
            .map_or(1, |code| chunk_len(&self.source, code).saturating_mul(code.tuning.workers as u64))
    }

    /// The modelled time of all slices.
    pub(crate) fn slice_seconds(&self) -> f64 {
        self.code.as_ref().map_or(0.0, |code| self.slice_seconds_with(code, code.tuning.workers))
    }

    /// Compiles the slices for a thread each, if the model says that this is faster, and it fits the limit.
    pub(super) fn choose_workers(&mut self) -> Result<()> {
        let most = available_workers(self.source.backend(), self.num_slices());
        let Some(shared) = self.code.as_ref().filter(|_| most > 1) else { return Ok(()) };
        let bound = WORTHWHILE * self.slice_seconds_with(shared, 1);
        let is_faster = |workers| workers > 1 && self.slice_seconds_with(shared, workers) < bound;
        if self.least_bytes() > self.setting().limit || !is_faster(most) {
            return Ok(());
        }
        let mut code = Code::new(&self.source, most)?;
        let room = self.setting().limit - self.source.output_bytes() - code.needs.staging as u64;
        let workers = (room / code.needs.per_worker().max(1)).min(most as u64) as usize;
        if is_faster(workers) {
            code.tuning.workers = workers;
            code.needs.workers = workers;
            self.code = Some(code);
        }
        self.lacks_workers = workers < most;
        Ok(())
    }

    /// [`contract`](Self::contract) for each list of operands. Small runs get a thread each, as far as
    /// the memory limit has room for their workspace. The results do not depend on that.
    pub fn contract_each<'a>(
        &self,
        runs: &[impl AsRef<[Operand<'a>]> + Sync],
        workspace: &mut Workspace,
    ) -> Result<Vec<Tensor>> {
        runs.iter().try_for_each(|operands| self.check(&Call::value(operands.as_ref())))?;
        let count = runs.len() as u64;
        let fitting = self.setting().limit / self.peak_bytes().max(1);
        let workers = available_workers(self.source.backend(), count.min(fitting));
        let pace = self.pace_of_a_run();
        if self.workers() > 1 || pace.seconds(count, workers) >= WORTHWHILE * pace.seconds(count, 1) {
            return runs.iter().map(|operands| self.contract(operands.as_ref(), workspace)).collect();
        }

        let mut monitor = Monitor::new(&workspace.options, 0..count, count);
        let mut helpers = std::mem::take(&mut workspace.helpers);
        workspace.release();
        helpers.resize_with(workers, || Workspace::with_options(&workspace.options.for_other_threads()));
        let mut states: Vec<_> = helpers.iter_mut().map(|helper| (helper, Vec::new())).collect();
        let chunk_len = ((ROUND_SECONDS / pace.alone) as u64).clamp(1, count.div_ceil(workers as u64));
        let mut results = Vec::with_capacity(runs.len());
        for chunks in rounds(0..count, chunk_len, workers) {
            monitor.check(Some(chunks[0].start), 0.0)?;
            on_threads(self.source.backend(), &mut states[..chunks.len()], |worker, (helper, own)| {
                for run in chunks[worker].clone() {
                    own.push(self.contract(runs[run as usize].as_ref(), helper)?);
                }
                Ok(())
            })?;
            states.iter_mut().for_each(|(_, own)| results.append(own));
        }
        workspace.helpers = helpers;
        Ok(results)
    }

    fn pace_of_a_run(&self) -> Pace {
        let Some(code) = &self.code else { return Pace { alone: 0.0, shared: 0.0 } };
        let once = Pace::of(&self.source, code, Phase::Run);
        let slice = Pace::of(&self.source, code, Phase::Slice);
        let count = self.num_slices() as f64;
        Pace { alone: once.alone + count * slice.alone, shared: once.shared + count * slice.shared }
    }
}

/// The slices in one chunk, which one worker adds up by itself. Chunks start at multiples of this and are
/// added to the total in order, so a run in instalments of whole chunks has the bits of a run in one go.
fn chunk_len(source: &Source, code: &Code) -> u64 {
    let workers = code.tuning.workers as u64;
    if workers == 1 {
        return 1;
    }
    let longest = ((ROUND_SECONDS / Pace::of(source, code, Phase::Slice).alone) as u64).max(1);
    let each = source.grid.count().div_ceil(workers);
    each.div_ceil(each.div_ceil(longest))
}

/// One worker and the sums of its current chunk.
struct Summing<'w> {
    pass: Pass<'w>,
    sums: Vec<ViewMut<'w>>,
    exponents: Vec<i64>,
}

impl Shared<'_> {
    /// Copies what the first worker has computed for all slices to the others.
    pub(super) fn hand_on_shared_values(&self, workers: &mut [Worker]) -> Result<()> {
        let backend = self.source.backend();
        let dtype = self.source.setting.compute;
        let has_values = self.code.phases[..Phase::Slice as usize].iter().any(|phase| !phase.is_empty());
        let values = Layout::new(&[if has_values { self.code.schedule.arena_len() } else { 0 }])?;
        let (first, others) = workers.split_first_mut().expect("there is a worker");
        on_threads(backend, others, |_, worker| {
            worker.magnitudes.clone_from(&first.magnitudes);
            let copy =
                Map::assign(worker.arena.view_mut(dtype, &values)?, first.arena.view(dtype, &values)?)?;
            Ok(backend.map(copy)?)
        })
    }

    /// Has the workers add up a chunk of the slices each, round after round, and adds those sums to the outputs.
    /// Returns the slices that were left out because they lost digits.
    pub(super) fn deal_slices(
        &self,
        slices: Range<u64>,
        workers: &mut [Worker],
        sums: &mut [Buffer],
        mut outputs: Outputs<'_, '_>,
        monitor: &mut Monitor,
    ) -> Result<SliceSet> {
        let mut states = Vec::new();
        for ((worker, sums), _) in workers.iter_mut().zip(sums).zip(slices.clone()) {
            let layouts = self.code.sums.iter().map(|layout| (self.source.sum_dtype, layout.clone()));
            let exponents = vec![0; outputs.views.len()];
            states.push(Summing {
                pass: Pass::new(self, worker, Vec::new())?,
                sums: sums.split_mut(layouts)?,
                exponents,
            });
        }
        for chunks in rounds(slices, chunk_len(self.source, self.code), states.len()) {
            let busy = &mut states[..chunks.len()];
            if let [state] = busy {
                self.sum_chunk(state, chunks[0].clone(), monitor)?;
            } else {
                monitor.check(Some(chunks[0].start), 0.0)?;
                on_threads(self.source.backend(), busy, |worker, state| {
                    self.sum_chunk(state, chunks[worker].clone(), &mut monitor.cancel_only())
                })?;
            }
            for (state, chunk) in busy.iter().zip(&chunks) {
                self.add_chunk(state, &mut outputs)?;
                tracing::trace!(target: "tn", first = chunk.start, end = chunk.end, "finished slices");
            }
        }
        Ok(states.iter().flat_map(|state| state.pass.underflowed.ranges().iter().cloned()).collect())
    }

    fn sum_chunk(&self, state: &mut Summing<'_>, chunk: Range<u64>, monitor: &mut Monitor) -> Result<()> {
        for sum in &mut state.sums {
            start_sum(self.source.backend(), self.source.setting.semiring, sum.reborrow(), Scalar::ZERO)?;
        }
        state.exponents.fill(if self.source.spec.scaled { ZERO_EXPONENT } else { 0 });
        let mut own =
            Outputs { views: &mut state.sums, exponents: &mut state.exponents, factors: [Scalar::ONE; 2] };
        state.pass.slices(chunk, &mut own, monitor)
    }

    fn add_chunk(&self, state: &Summing<'_>, outputs: &mut Outputs<'_, '_>) -> Result<()> {
        let backend = self.source.backend();
        let semiring = self.source.setting.semiring;
        for (number, (sum, total)) in state.sums.iter().zip(outputs.views.iter_mut()).enumerate() {
            if self.source.spec.scaled {
                let whole = total.layout().clone();
                let total = (total.reborrow(), &mut outputs.exponents[number]);
                add_scaled(backend, semiring, total, &whole, (sum.view(), state.exponents[number]))?;
            } else {
                add_part(backend, semiring, total.reborrow(), sum.view(), outputs.factors)?;
            }
        }
        Ok(())
    }
}

/// Cuts jobs into chunks that end at multiples of `chunk_len`, and hands those out, up to so many in each round.
fn rounds(mut jobs: Range<u64>, chunk_len: u64, workers: usize) -> impl Iterator<Item = Vec<Range<u64>>> {
    let mut chunks = std::iter::from_fn(move || {
        let chunk = jobs.start..jobs.end.min((jobs.start / chunk_len + 1).saturating_mul(chunk_len));
        jobs.start = chunk.end;
        (!chunk.is_empty()).then_some(chunk)
    });
    std::iter::repeat_with(move || chunks.by_ref().take(workers).collect::<Vec<_>>())
        .take_while(|round| !round.is_empty())
}

/// Calls `work` with each state and its number, on the backend's threads.
pub(super) fn on_threads<S: Send>(
    backend: &dyn Backend,
    states: &mut [S],
    work: impl Fn(usize, &mut S) -> Result<()> + Sync,
) -> Result<()> {
    let slots: Vec<_> = states.iter_mut().map(|state| Mutex::new((state, Ok(())))).collect();
    backend.run_tasks(slots.len(), &|task| {
        let (state, outcome) = &mut *slots[task].lock().unwrap_or_else(PoisonError::into_inner);
        *outcome = work(task, state);
    })?;
    slots.into_iter().try_for_each(|slot| slot.into_inner().unwrap_or_else(PoisonError::into_inner).1)
}
