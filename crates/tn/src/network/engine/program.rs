//! The stages of a schedule as programs that a backend has prepared.

use std::time::Instant;

use tn_backend::contraction::{self as backend, Place, Prepared, Program, Run, StepProfile};
use tn_backend::{Backend, Buffer, DType, Layout, Scalar, View, ViewMut};
use tn_plan::schedule;

use super::stepwise::{Lone, Walk};
use crate::Result;

/// A program ends after this many multiply-adds: prompt progress and cancelling against calls.
const SEGMENT_WORK: f64 = 4e9;

/// The memory that a program runs on.
pub(super) struct Frame<'r, 'a> {
    pub inputs: &'r [View<'r>],
    pub arena: &'r mut Buffer,
    /// For steps that run alone.
    pub scratch: &'r mut Buffer,
    pub outputs: &'r mut [ViewMut<'a>],
    pub factors: [Scalar; 2],
}

enum Runner {
    Whole(Box<dyn Prepared>),
    Stepwise(Vec<Lone>),
}

/// What a scaled run must know of a step.
pub(super) struct Flow {
    pub operands: [Option<Place>; 2],
    pub result: Place,
    /// The result's elements, if they are in the arena.
    pub layout: Option<Layout>,
}

/// Stages that run without a pause.
pub(super) struct Segment {
    runner: Runner,
    pub steps: usize,
    /// Multiply-adds.
    pub work: f64,
    /// Set in a scaled run, where a segment is one step.
    pub flow: Option<Box<Flow>>,
}

/// Turns the stages of one schedule into segments.
pub(super) struct Translator<'a> {
    pub backend: &'a dyn Backend,
    pub dtype: DType,
    pub arena_len: usize,
    pub scaled: bool,
    /// (mode, extent) for the modes that are at a short last piece.
    pub short: &'a [(usize, usize)],
}

/// The steps of a stage, in the order of the backend's variants and profiles.
pub(super) fn steps_of(stage: &schedule::Stage) -> impl Iterator<Item = &schedule::Step> {
    let (lone, blocks) = match stage {
        schedule::Stage::Step(step) => (Some(step), &[][..]),
        schedule::Stage::Blocks { blocks, .. } => (None, &blocks[..]),
    };
    lone.into_iter().chain(blocks.iter().flat_map(|block| &block.steps))
}

pub(super) fn work_of(step: &schedule::Step) -> f64 {
    step.axes.iter().map(|axis| axis.extent as f64).product()
}

/// The prepared program, or `None` if the backend declines it.
pub(super) fn offer(
    backend: &dyn Backend,
    program: &Program,
    variants: &[usize],
) -> Result<Option<Box<dyn Prepared>>> {
    match backend.prepare(program, variants) {
        Err(tn_backend::Error::Declined { .. }) => Ok(None),
        prepared => Ok(Some(prepared?)),
    }
}

impl Translator<'_> {
    /// `variants` has an entry for each step, or none. Returns `None` if the backend declines a
    /// program with blocks, which nothing else can run.
    pub(super) fn segments(
        &self,
        mut stages: &[schedule::Stage],
        mut variants: &[usize],
    ) -> Result<Option<Vec<Segment>>> {
        let mut segments = Vec::new();
        while !stages.is_empty() {
            let (mut count, mut work) = (0, 0.0);
            while count < stages.len() && (count == 0 || (work < SEGMENT_WORK && !self.scaled)) {
                work += steps_of(&stages[count]).map(work_of).sum::<f64>();
                count += 1;
            }
            let translated = stages[..count].iter().map(|stage| self.stage(stage)).collect::<Result<_>>()?;
            let program = Program::new(self.dtype, translated, self.arena_len)?;
            let steps = program.steps().count();
            let (own, later) = variants.split_at(steps.min(variants.len()));
            let Some(runner) = self.runner(&program, own)? else { return Ok(None) };
            let flow = program.steps().next().filter(|_| self.scaled).map(flow).transpose()?;
            segments.push(Segment { runner, steps, work, flow });
            (stages, variants) = (&stages[count..], later);
        }
        Ok(Some(segments))
    }

    fn runner(&self, program: &Program, variants: &[usize]) -> Result<Option<Runner>> {
        if let Some(prepared) = offer(self.backend, program, variants)? {
            return Ok(Some(Runner::Whole(prepared)));
        }
        if program.stages().iter().any(|stage| !matches!(stage, backend::Stage::Step(_))) {
            return Ok(None);
        }
        let lone = |(at, step)| Lone::new(self.backend, step, variants.get(at).copied().unwrap_or(0));
        Ok(Some(Runner::Stepwise(program.steps().enumerate().map(lone).collect::<Result<_>>()?)))
    }

    fn stage(&self, stage: &schedule::Stage) -> Result<backend::Stage> {
        let block = |block: &schedule::Block| {
            let steps = block.steps.iter().map(|step| self.step(step, &block.chunks));
            Ok(backend::Block::new(steps.collect::<Result<_>>()?)?)
        };
        Ok(match *stage {
            schedule::Stage::Step(ref step) => backend::Stage::Step(self.step(step, &[])?),
            schedule::Stage::Blocks { ref blocks, scratch_offset, scratch_len, threads } => {
                let blocks = blocks.iter().map(block).collect::<Result<_>>()?;
                backend::Stage::Blocks { blocks, scratch_offset, scratch_len, threads }
            }
        })
    }

    /// A short piece keeps the strides of a whole one, so earlier phases need not run again.
    fn step(&self, step: &schedule::Step, chunks: &[usize]) -> Result<backend::Step> {
        let axis = |(axis, mode): (&schedule::Axis, &usize)| {
            let short = self.short.iter().find(|short| short.0 == *mode);
            backend::Axis { extent: short.map_or(axis.extent, |short| short.1), strides: axis.strides }
        };
        let axes: Vec<_> = step.axes.iter().zip(&step.modes).map(axis).collect();
        let chunks: Vec<_> = chunks.iter().zip(&axes).map(|(&chunk, axis)| chunk.min(axis.extent)).collect();
        tracing::trace!(target: "tn", multiply_adds = work_of(step), a = ?step.a, b = ?step.b, result = ?step.result, "preparing a step");
        let places = (step.a, step.b, step.result);
        Ok(backend::Step::new(self.dtype, &axes, &chunks, places, step.conj)?)
    }
}

fn flow(step: &backend::Step) -> Result<Box<Flow>> {
    let (a, b, result) = step.places();
    let layout =
        if let Place::Arena(offset) = result { Some(Walk::of(step.pair(), 2).at(offset)?) } else { None };
    Ok(Box::new(Flow { operands: [Some(a), b], result, layout }))
}

impl Segment {
    /// The bytes that it needs in the arena, beyond the intermediates if more, and in the scratch buffer.
    pub(super) fn bytes(&self) -> [usize; 2] {
        match &self.runner {
            Runner::Whole(prepared) => [prepared.signature().arena_bytes(), 0],
            Runner::Stepwise(steps) => [0, steps.iter().map(Lone::scratch_bytes).max().unwrap_or(0)],
        }
    }

    pub(super) fn variants(&self) -> usize {
        match &self.runner {
            Runner::Whole(prepared) => prepared.variants(),
            Runner::Stepwise(steps) => steps.iter().map(Lone::variants).max().unwrap_or(1),
        }
    }

    pub(super) fn run(&self, backend: &dyn Backend, frame: &mut Frame<'_, '_>) -> Result<()> {
        match &self.runner {
            Runner::Whole(prepared) => Ok(prepared.run(frame.run(&**prepared)?)?),
            Runner::Stepwise(steps) => steps.iter().try_for_each(|step| step.run(backend, frame)),
        }
    }

    /// Runs it, and reports on each step.
    pub(super) fn profile(
        &self,
        backend: &dyn Backend,
        frame: &mut Frame<'_, '_>,
    ) -> Result<Vec<StepProfile>> {
        let timed = |run: &mut dyn FnMut() -> Result<()>| -> Result<f64> {
            backend.sync()?;
            let start = Instant::now();
            run()?;
            backend.sync()?;
            Ok(start.elapsed().as_secs_f64())
        };
        match &self.runner {
            Runner::Whole(prepared) => match prepared.profile(frame.run(&**prepared)?) {
                Err(tn_backend::Error::Declined { .. }) => {
                    let share = timed(&mut || self.run(backend, frame))? / self.steps as f64;
                    Ok(vec![StepProfile::new(format!("mean of {} steps", self.steps), share); self.steps])
                }
                profile => Ok(profile?),
            },
            Runner::Stepwise(steps) => {
                let profile = |step: &Lone| {
                    Ok(StepProfile::new(step.kernel_name(), timed(&mut || step.run(backend, frame))?))
                };
                steps.iter().map(profile).collect()
            }
        }
    }
}

impl<'a> Frame<'_, 'a> {
    fn run<'r>(&'r mut self, prepared: &'r dyn Prepared) -> Result<Run<'r, 'a>> {
        let run = Run::new(prepared.signature(), self.inputs, self.arena, self.outputs)?;
        let [alpha, beta] = self.factors;
        Ok(if alpha.is_one() && beta.is_zero() { run } else { run.scaled(alpha, beta)? })
    }
}
