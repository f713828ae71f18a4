//! Timing a prepared call step by step, to report on it or to choose its kernels.

use std::time::Instant;

use tn_backend::DType;
use tn_backend::contraction::StepProfile;
use tn_plan::Rates;
use tn_plan::schedule::{self, Phase, Place};

use super::compile::{Code, Tuning};
use super::lower::{steps_of, work_of};
use super::run::{OVERWRITE, Outputs};
use super::{Call, Executable, Monitor, Workspace};
use crate::{Result, Tensor};

/// A candidate must take less than this share of the best time so far. A higher share takes smaller
/// gains, but mistakes more noise for them.
const WORTHWHILE: f64 = 0.97;

/// How one step of a contraction ran.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StepReport {
    /// A few words on the kernel that the backend chose.
    pub kernel: String,
    /// The step as a batched matrix product: `[batch, m, n, k]`.
    pub extents: [f64; 4],
    /// The time of one execution.
    pub seconds: f64,
    /// How often a whole run executes it: once, or once for each slice.
    pub executions: u64,
    /// Real operations in one execution: 2 per multiply-add, or 8 for complex data.
    pub flops: f64,
    /// The bytes of its operands and result, but for those that a fused block keeps in cache.
    pub bytes: f64,
    /// The least time that the device's nominal rates allow for those operations and bytes.
    pub floor_seconds: f64,
    /// The parts that host threads can take at once: those of the step, or, where each slice has a
    /// thread of its own, the slices.
    pub tasks: u64,
}

impl StepReport {
    /// The share of a run's time in steps that only one thread can work on, from 0 to 1.
    ///
    /// However many threads there are, the run takes no less than this share of its present time.
    pub fn serial_share(steps: &[StepReport]) -> f64 {
        let time = |step: &StepReport| step.seconds * step.executions as f64;
        let serial: f64 = steps.iter().filter(|step| step.tasks < 2).map(time).sum();
        if serial > 0.0 { serial / steps.iter().map(time).sum::<f64>() } else { 0.0 }
    }
}

/// The arithmetic and the traffic of one step.
pub(super) struct StepCost {
    flops: f64,
    bytes: f64,
}

impl StepCost {
    pub(super) fn of(step: &schedule::Step, dtype: DType) -> Self {
        let places = [Some(step.a), step.b, Some(step.result)];
        let is_in_memory = |&operand: &usize| !matches!(places[operand], None | Some(Place::Scratch(_)));
        let elements: f64 =
            (0..3).filter(is_in_memory).map(|operand| volume(step, |held| held[operand])).sum();
        let flops_per_term = if dtype.is_complex() { 8.0 } else { 2.0 };
        let flops = if step.b.is_some() { work_of(step) * flops_per_term } else { 0.0 };
        // Adding 0 turns the sum of nothing, which is -0, into 0.
        Self { flops, bytes: elements * dtype.size() as f64 + 0.0 }
    }

    pub(super) fn floor_seconds(&self, rates: &Rates) -> f64 {
        (self.flops / rates.flops_per_second).max(self.bytes / rates.bytes_per_second)
    }
}

/// The product of the extents of some axes, chosen by which of `a`, `b` and the result have them.
pub(super) fn volume(step: &schedule::Step, is_counted: impl Fn([bool; 3]) -> bool) -> f64 {
    let axes = step.axes.iter().filter(|axis| is_counted(axis.strides.map(|stride| stride != 0)));
    axes.map(|axis| axis.extent as f64).product()
}

impl Executable {
    /// Runs the first slice of a plain call, and reports on every step.
    pub(crate) fn profile(&self, call: &Call<'_>, workspace: &mut Workspace) -> Result<Vec<StepReport>> {
        let _logging = workspace.options.logging();
        if self.rows.is_some() {
            return self.profile_rows(call, workspace);
        }
        if self.code.is_none() {
            return Ok(Vec::new());
        }
        let mut trial = Trial::new(self, call, workspace)?;
        // The first run pays for fresh pages, which no later one does.
        trial.time_slice(self)?;
        Ok(self.reports(&mut trial.profile_steps(self)?.into_iter()))
    }

    /// The report on each step, from the next few of `profiles`.
    pub(super) fn reports(&self, profiles: &mut impl Iterator<Item = StepProfile>) -> Vec<StepReport> {
        let Some(code) = &self.code else { return Vec::new() };
        let mut reports = Vec::new();
        for phase in Phase::ALL {
            let steps = code.schedule.stages(phase).iter().flat_map(steps_of);
            reports
                .extend(steps.zip(&mut *profiles).map(|(step, profile)| self.report(step, phase, profile)));
        }
        reports
    }

    fn report(&self, step: &schedule::Step, phase: Phase, profile: StepProfile) -> StepReport {
        let cost = StepCost::of(step, self.setting().compute);
        let executions = if phase == Phase::Slice { self.num_slices() } else { 1 };
        let has_own_thread = phase == Phase::Slice && self.workers() > 1;
        StepReport {
            kernel: profile.kernel,
            extents: [
                volume(step, |held| held == [true; 3]),
                volume(step, |[_, b, result]| result && !b),
                volume(step, |held| held == [false, true, true]),
                volume(step, |held| !held[2]),
            ],
            seconds: profile.seconds,
            executions,
            flops: cost.flops,
            bytes: cost.bytes,
            floor_seconds: cost.floor_seconds(&self.setting().rates()),
            tasks: if has_own_thread { executions } else { profile.tasks as u64 },
        }
    }

    /// Times each way to lay out a plain call, with the backend's own kernels and with each step's
    /// fastest. Returns the best that fits the memory limit, unless this one is.
    pub(crate) fn autotuned(
        &self,
        call: &Call<'_>,
        iterations: usize,
        workspace: &mut Workspace,
    ) -> Result<Option<Self>> {
        if self.code.is_none() {
            return Ok(None);
        }
        let _logging = workspace.options.logging();
        let mut trial = Trial::new(self, call, workspace)?;
        let mut least = trial.time_run(self, iterations)?;
        let mut best = None;
        for tuning in Tuning::candidates(&self.source, self.workers()) {
            let target = tuning.target;
            let Some(candidate) = self.retuned(tuning)? else { continue };
            let picked = trial.pick_variants(&candidate, iterations)?;
            for candidate in [Some(candidate), picked].into_iter().flatten() {
                let seconds = trial.time_run(&candidate, iterations)?;
                tracing::debug!(target: "tn", seconds, ?target, "timed a candidate");
                if seconds < least * WORTHWHILE {
                    least = seconds;
                    best = Some(candidate);
                }
            }
        }
        Ok(best)
    }

    /// The same with another tuning, unless the backend or the memory limit refuses that.
    fn retuned(&self, tuning: Tuning) -> Result<Option<Self>> {
        let retuned = Code::tuned(&self.source, tuning)?.map(|code| self.with_code(code));
        Ok(retuned.filter(|retuned| retuned.peak_bytes() <= self.setting().limit))
    }
}

/// A call that can be run over and over, with somewhere to put its result.
struct Trial<'t> {
    call: &'t Call<'t>,
    result: Tensor,
    workspace: &'t mut Workspace,
    monitor: Monitor,
}

impl<'t> Trial<'t> {
    fn new(executable: &Executable, call: &'t Call<'t>, workspace: &'t mut Workspace) -> Result<Self> {
        let mut monitor = Monitor::new(&workspace.options, 0..0, 0);
        let mut sums = Vec::new();
        executable.begin(call, workspace)?;
        executable.add(call, 0..0, &mut sums, workspace, &mut monitor)?;
        Ok(Self { call, result: sums.remove(0).mantissa, workspace, monitor })
    }

    /// The executable with each step's fastest variant, if the backend has several.
    fn pick_variants(&mut self, executable: &Executable, iterations: usize) -> Result<Option<Executable>> {
        let Some(Code { phases, tuning, .. }) = &executable.code else { return Ok(None) };
        let Some(count @ 2..) = phases.iter().flatten().map(|segment| segment.variants()).max() else {
            return Ok(None);
        };
        let steps = phases.each_ref().map(|phase| phase.iter().map(|segment| segment.steps).sum::<usize>());
        let with_variants = |variants| executable.retuned(Tuning { variants, ..*tuning });
        // For each step, the least time so far and the variant that took it.
        let mut fastest = vec![(f64::INFINITY, 0); steps.iter().sum()];
        for variant in 0..count {
            let Some(candidate) = with_variants(steps.map(|steps| vec![variant; steps]))? else { continue };
            for _ in 0..iterations {
                for (fastest, profile) in fastest.iter_mut().zip(self.profile_steps(&candidate)?) {
                    let margin = if fastest.1 == variant { 1.0 } else { WORTHWHILE };
                    if profile.seconds < fastest.0 * margin {
                        *fastest = (profile.seconds, variant);
                    }
                }
            }
        }
        let mut chosen = fastest.into_iter().map(|fastest| fastest.1);
        with_variants(steps.map(|steps| chosen.by_ref().take(steps).collect()))
    }

    /// The least time of a whole run after the first, judged from one slice.
    fn time_run(&mut self, executable: &Executable, iterations: usize) -> Result<f64> {
        self.time_slice(executable)?;
        let later_slices = executable.num_slices().div_ceil(executable.workers() as u64) - 1;
        let mut least = f64::INFINITY;
        for _ in 0..iterations {
            self.workspace.forget(Phase::Run);
            let first = self.time_slice(executable)?;
            let later = if later_slices > 0 { self.time_slice(executable)? } else { 0.0 };
            least = least.min(first + later * later_slices as f64);
        }
        Ok(least)
    }

    fn profile_steps(&mut self, executable: &Executable) -> Result<Vec<StepProfile>> {
        self.workspace.forget(Phase::Constant);
        self.monitor.profile = Some(Vec::new());
        self.time_slice(executable)?;
        Ok(self.monitor.profile.take().unwrap_or_default())
    }

    fn time_slice(&mut self, executable: &Executable) -> Result<f64> {
        executable.reserve(executable.source.output_bytes(), self.workspace)?;
        let views = &mut [self.result.view_mut()?.into_raw()];
        let outputs = Outputs { views, exponents: &mut [0], factors: OVERWRITE };
        self.monitor.check(None, 0.0)?;
        let start = Instant::now();
        executable.update(self.call, 0..1, outputs, self.workspace, &mut self.monitor)?;
        executable.device().sync()?;
        Ok(start.elapsed().as_secs_f64())
    }
}
