//! Slices and whole runs, one to a thread, where their steps are too small to be shared.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use tn_backend::{Backend, Buffer, Layout, Map, Scalar, ViewMut};
use tn_plan::schedule::Phase;

use super::compile::{Code, Source};
use super::in_place::{accumulate, multiply};
use super::lower::steps_of;
use super::run::{Outputs, Pass, Shared};
use super::scale::{ZERO_EXPONENT, add_scaled};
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
const WORTHWHILE: f64 = 0.85;
/// The threads meet after about this time, for a report on progress. Shorter rounds answer sooner,
/// but each ends with threads that wait.
const ROUND_SECONDS: f64 = 30e-3;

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
            pace.shared += alone / (alone / SHARE_SECONDS).clamp(1.0, threads);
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
fn available_workers(backend: &dyn Backend, count: u64) -> usize {
    let threads = (backend.info().threads as u64).min(count) as usize;
    if threads > 1 && backend.run_tasks(0, &|_| {}).is_ok() { threads } else { 1 }
}

impl Executable {
    /// The modelled time of all slices of `code`, with so many at once.
    fn slice_seconds_with(&self, code: &Code, workers: usize) -> f64 {
        let source = &self.source;
        // Each worker's sums are cleared, read and added, and it gets a copy of the arena.
        let bytes_moved = 4.0 * source.output_bytes() as f64 + 2.0 * code.needs.arena as f64;
        let moving = (workers - 1) as f64 * bytes_moved / source.setting.rates().bytes_per_second;
        Pace::of(source, code, source.last_phase()).seconds(self.num_slices(), workers) + moving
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
        in_rounds(
            self.source.backend(),
            &mut states,
            0..count,
            pace.alone,
            &mut monitor,
            |state, share, _| {
                for run in share {
                    state.1.push((run, self.contract(runs[run as usize].as_ref(), state.0)?));
                }
                Ok(())
            },
        )?;
        let mut results: Vec<_> = states.into_iter().flat_map(|state| state.1).collect();
        results.sort_by_key(|result| result.0);
        workspace.helpers = helpers;
        Ok(results.into_iter().map(|result| result.1).collect())
    }

    fn pace_of_a_run(&self) -> Pace {
        let Some(code) = &self.code else { return Pace { alone: 0.0, shared: 0.0 } };
        let once = Pace::of(&self.source, code, Phase::Run);
        let slice = Pace::of(&self.source, code, Phase::Slice);
        let count = self.num_slices() as f64;
        Pace { alone: once.alone + count * slice.alone, shared: once.shared + count * slice.shared }
    }
}

/// One worker and the sums of its slices so far.
struct Summing<'w> {
    pass: Pass<'w>,
    sums: Vec<ViewMut<'w>>,
    exponents: Vec<i64>,
    is_cleared: bool,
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

    /// Has each worker add up a share of the slices, and adds their sums to the outputs.
    /// Returns the slices that were left out because they lost digits.
    pub(super) fn deal_slices(
        &self,
        slices: Range<u64>,
        workers: &mut [Worker],
        sums: &mut [Buffer],
        outputs: Outputs<'_, '_>,
        monitor: &mut Monitor,
    ) -> Result<SliceSet> {
        let backend = self.source.backend();
        let first_exponent = if self.source.spec.scaled { ZERO_EXPONENT } else { 0 };
        let mut states = Vec::new();
        for ((worker, sums), _) in workers.iter_mut().zip(sums).zip(slices.clone()) {
            let layouts = self.code.sums.iter().map(|layout| (self.source.sum_dtype, layout.clone()));
            states.push(Summing {
                pass: Pass::new(self, worker, Vec::new())?,
                sums: sums.split_mut(layouts)?,
                exponents: vec![first_exponent; outputs.views.len()],
                is_cleared: false,
            });
        }
        let seconds = Pace::of(self.source, self.code, Phase::Slice).alone;
        in_rounds(backend, &mut states, slices.clone(), seconds, monitor, |state, share, monitor| {
            // The worker's own thread is the first to touch its pages.
            if !std::mem::replace(&mut state.is_cleared, true) {
                state.sums.iter_mut().try_for_each(|sum| multiply(backend, sum.reborrow(), Scalar::ZERO))?;
            }
            let factors = [Scalar::ONE; 2];
            let mut own = Outputs { views: &mut state.sums, exponents: &mut state.exponents, factors };
            state.pass.slices(share, &mut own, monitor)
        })?;
        tracing::trace!(target: "tn", first = slices.start, end = slices.end, "finished slices");

        for state in &states {
            for (number, (sum, total)) in state.sums.iter().zip(outputs.views.iter_mut()).enumerate() {
                if self.source.spec.scaled {
                    let whole = total.layout().clone();
                    let total = (total.reborrow(), &mut outputs.exponents[number]);
                    add_scaled(backend, total, &whole, (sum.view(), state.exponents[number]))?;
                } else {
                    accumulate(backend, total.reborrow(), sum.view(), false, outputs.factors)?;
                }
            }
        }
        Ok(states.iter().flat_map(|state| state.pass.underflowed.ranges().iter().cloned()).collect())
    }
}

/// Gives every state a share of the jobs in each round. The shares follow from the modelled
/// `seconds` of a job and not from a clock, so sums come out with the same bits every time.
fn in_rounds<S: Send>(
    backend: &dyn Backend,
    states: &mut [S],
    jobs: Range<u64>,
    seconds: f64,
    monitor: &mut Monitor,
    work: impl Fn(&mut S, Range<u64>, &mut Monitor) -> Result<()> + Sync,
) -> Result<()> {
    if let [state] = states {
        return work(state, jobs, monitor);
    }
    let workers = states.len() as u64;
    let per_round = ((ROUND_SECONDS / seconds) as u64).clamp(1, u32::MAX.into()) * workers;
    let mut start = jobs.start;
    while start < jobs.end {
        monitor.check(Some(start), 0.0)?;
        let count = per_round.min(jobs.end - start);
        let boundary = |worker: usize| start + count * worker as u64 / workers;
        on_threads(backend, states, |worker, state| {
            work(state, boundary(worker)..boundary(worker + 1), &mut monitor.cancel_only())
        })?;
        start += count;
    }
    Ok(())
}

/// Calls `work` with each state and its number, on the backend's threads.
fn on_threads<S: Send>(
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
