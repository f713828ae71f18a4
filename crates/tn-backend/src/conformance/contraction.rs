//! Prepared contractions: random pairs, chains through the arena, and blocks.

use std::ops::Range;

use super::array::{Array, Placed, any_layout};
use super::infinities;
use super::interpreter::interpret;
use super::kit::{Kit, Tolerance, ensure};
use crate::contraction::{Axis, Block, Place, Program, Run, Stage, Step};
use crate::{DType, Error, Layout, Result, Scalar, Semiring};

/// The number of indices that one iteration of a block covers. It does not divide the loop's extent.
const CHUNK: usize = 3;

/// A tensor in a program that is being made: its modes are indices into the table of extents.
#[derive(Clone)]
struct Value {
    modes: Vec<usize>,
    layout: Layout,
    place: Place,
}

impl Value {
    fn stride(&self, mode: usize) -> isize {
        self.modes.iter().position(|&own| own == mode).map_or(0, |axis| self.layout.strides()[axis])
    }
}

/// Steps, each of which contracts the result of the last with a new input.
struct Chain<'k, 'b> {
    kit: &'k mut Kit<'b>,
    dtype: DType,
    /// The extents to draw from.
    choices: &'static [usize],
    /// Whether the steps form a block that loops over mode 0.
    is_block: bool,
    extents: Vec<usize>,
    inputs: Vec<Array>,
    /// The elements that the intermediates take.
    used: usize,
}

impl Chain<'_, '_> {
    fn new_modes(&mut self, count: Range<usize>) -> Vec<usize> {
        let first = self.extents.len();
        for _ in 0..self.kit.rng.usize(count) {
            self.extents.push(self.kit.pick(self.choices));
        }
        (first..self.extents.len()).collect()
    }

    fn shape(&self, modes: &[usize]) -> Vec<usize> {
        modes.iter().map(|&mode| self.extents[mode]).collect()
    }

    fn input(&mut self, modes: Vec<usize>) -> Value {
        let array = self.kit.array(self.dtype, &self.shape(&modes));
        let value = Value { modes, layout: array.layout.clone(), place: Place::Input(self.inputs.len()) };
        self.inputs.push(array);
        value
    }

    fn result(&mut self, modes: Vec<usize>, is_output: bool) -> Value {
        let mut shape = self.shape(&modes);
        if self.is_block && !is_output {
            shape[0] = CHUNK;
        }
        let layout = any_layout(&mut self.kit.rng, &shape);
        let offset = self.used + layout.offset();
        self.used += if is_output { 0 } else { layout.span().end };
        let place = match (is_output, self.is_block) {
            (true, _) => Place::Output(0),
            (false, true) => Place::Scratch(offset),
            (false, false) => Place::Arena(offset),
        };
        Value { modes, layout, place }
    }

    /// Each mode of `a` is shared with the new input or not, and summed or not.
    fn step(&mut self, a: &Value, is_last: bool) -> Result<(Step, Value)> {
        let has_b = self.kit.rng.u8(..6) > 0;
        let fresh = if has_b { self.new_modes(0..3) } else { Vec::new() };
        let (mut shared, mut kept) = (Vec::new(), Vec::new());
        for &mode in &a.modes {
            let (is_shared, is_kept) = self.kit.pick(&[
                (true, true),
                (false, true),
                (false, true),
                (true, false),
                (true, false),
                (false, false),
            ]);
            shared.extend(is_shared.then_some(mode));
            kept.extend((is_kept || (self.is_block && mode == 0)).then_some(mode));
        }
        let b = has_b.then(|| self.input([&shared[..], &fresh].concat()));
        let result = self.result([&kept[..], &fresh].concat(), is_last);
        let axis = |&mode: &usize| Axis {
            extent: self.extents[mode],
            strides: [a.stride(mode), b.as_ref().map_or(0, |b| b.stride(mode)), result.stride(mode)],
        };
        let axes: Vec<_> = a.modes.iter().chain(&fresh).map(axis).collect();
        let conj = [(); 2].map(|()| self.dtype.is_complex() && self.kit.rng.u8(..3) == 0);
        let chunks: &[usize] = if self.is_block { &[CHUNK] } else { &[] };
        Ok((Step::new(self.dtype, &axes, chunks, (a.place, b.map(|b| b.place), result.place), conj)?, result))
    }

    /// The program, and its output followed by its inputs.
    fn build(mut self, length: usize, rank: Range<usize>) -> Result<(Program, Vec<Array>)> {
        let modes = self.new_modes(rank);
        if self.is_block {
            self.extents[0] = 3 * CHUNK + 1;
        }
        let (mut value, mut steps) = (self.input(modes), Vec::new());
        for remaining in (0..length).rev() {
            let (step, result) = self.step(&value, remaining == 0)?;
            steps.push(step);
            value = result;
        }
        let threads = if self.is_block { self.kit.info.threads.max(1) } else { 1 };
        let stages = match self.is_block {
            true => vec![Stage::Blocks {
                blocks: vec![Block::new(steps)?],
                scratch_offset: 0,
                scratch_len: self.used,
                threads,
            }],
            false => steps.into_iter().map(Stage::Step).collect(),
        };
        self.inputs.insert(0, Array::new(&mut self.kit.rng, self.dtype, value.layout));
        Ok((Program::new(self.dtype, stages, self.used * threads)?, self.inputs))
    }
}

impl<'k, 'b> Chain<'k, 'b> {
    fn new(kit: &'k mut Kit<'b>, dtype: DType, choices: &'static [usize], is_block: bool) -> Self {
        Self { kit, dtype, choices, is_block, extents: Vec::new(), inputs: Vec::new(), used: 0 }
    }
}

/// What, how many, the steps in each, the first input's rank, and the extents.
type Family = (&'static str, usize, usize, Range<usize>, &'static [usize]);

fn families(kit: &Kit<'_>) -> [Family; 5] {
    let has_blocks = kit.info.hints.cache_bytes > 0;
    [
        ("pairs", 24, 1, 0..4, &[0, 1, 1, 2, 2, 3, 4, 5, 7]),
        ("pairs", 6, 1, 2..4, &[3, 8, 17]),
        ("pairs", 6, 1, 8..12, &[2]),
        ("programs", 8, 3, 2..5, &[1, 2, 3, 4]),
        ("blocks", if has_blocks { 8 } else { 0 }, 3, 2..5, &[2, 3, 4]),
    ]
}

pub(super) fn programs(kit: &mut Kit<'_>) {
    for &dtype in &kit.info.dtypes {
        for (family, count, length, rank, choices) in families(kit) {
            let what = format!("{} {family}", if dtype.is_integer() { "integer" } else { "floating" });
            for round in 0..if dtype.is_integer() { count / 6 } else { count } {
                match Chain::new(kit, dtype, choices, family == "blocks").build(length, rank.clone()) {
                    Ok((program, arrays)) => check(kit, &what, &program, arrays, round),
                    Err(error) => kit.case(&what, &"the kit's own program", |_| Err(error.into())),
                }
            }
        }
    }
    infinities::programs(kit);
}

/// The same programs in each other semiring that the backend declares.
pub(super) fn semirings(kit: &mut Kit<'_>) {
    let info = kit.info;
    kit.note_undeclared(&Semiring::ALL[1..], &info.semirings);
    for &semiring in info.semirings.iter().filter(|&&semiring| semiring != Semiring::SumProduct) {
        for &dtype in info.dtypes.iter().filter(|&&dtype| semiring.check_dtype(dtype).is_ok()) {
            for (family, count, length, rank, choices) in families(kit) {
                let what = format!("{semiring} {family}");
                for round in 0..count / 2 {
                    let built =
                        Chain::new(kit, dtype, choices, family == "blocks").build(length, rank.clone());
                    match built.and_then(|(program, arrays)| Ok((program.over(semiring)?, arrays))) {
                        Ok((program, arrays)) => check_semiring(kit, &what, &program, arrays, round),
                        Err(error) => kit.case(&what, &"the kit's own program", |_| Err(error.into())),
                    }
                }
            }
        }
    }
}

/// The operands lie far on the side of the semiring's zero, so that a stray 0 among the terms shows, and many
/// are that zero itself. Every third case has NaN and both infinities too.
fn check_semiring(kit: &mut Kit<'_>, what: &str, program: &Program, mut arrays: Vec<Array>, round: usize) {
    let zero = program.semiring().zero();
    let shift = zero.clamp(-1000.0, 1000.0);
    let zeros_in_eight = if program.semiring() == Semiring::Boolean { 5 } else { 1 };
    for array in &mut arrays[1..] {
        for offset in 0..array.len() {
            let value =
                if kit.rng.u8(..8) < zeros_in_eight { zero } else { array.get(offset).to::<f64>() + shift };
            array.set(offset, value.into());
        }
        if round % 3 == 2 {
            *array = array.clone().with_extremes(&mut kit.rng);
        }
    }
    let adds = kit.rng.bool();
    let held = if program.semiring() == Semiring::Boolean { 1.0 } else { 2.0 * shift };
    let old = [zero, held].into_iter().cycle().map(Scalar::Real);
    arrays[0] = if adds { arrays[0].clone().filled(old) } else { arrays[0].clone().poisoned() };
    if program.as_pair().is_some() {
        kit.case(what, &"a lone pair", |backend| {
            let is_declined = matches!(backend.prepare(program, &[]), Err(Error::Declined { .. }));
            ensure(!is_declined, || "it was declined, though the semiring is declared".into())
        });
    }
    let factors = [Scalar::ONE, if adds { Scalar::ONE } else { Scalar::ZERO }];
    let is_rounded = program.semiring() == Semiring::LogSumExp;
    let tolerance = if is_rounded { Tolerance::EachElement } else { Tolerance::Exact };
    check_program(kit, what, program, &arrays, factors, tolerance, round);
}

fn check(kit: &mut Kit<'_>, what: &str, program: &Program, mut arrays: Vec<Array>, round: usize) {
    let dtype = program.dtype();
    let factors = [kit.factor(dtype), if kit.rng.bool() { Scalar::ZERO } else { kit.factor(dtype) }];
    if factors[1].is_zero() {
        arrays[0] = arrays[0].clone().poisoned();
    }
    check_program(kit, what, program, &arrays, factors, Tolerance::Overall, round);
}

/// Compares a run with the interpreter's. The output is the first array, and `round` picks the variant.
pub(super) fn check_program(
    kit: &mut Kit<'_>,
    what: &str,
    program: &Program,
    arrays: &[Array],
    factors: [Scalar; 2],
    tolerance: Tolerance,
    round: usize,
) {
    let dtype = program.dtype();
    let expected = interpret(program, arrays, factors);
    kit.expect(what, arrays, &expected, tolerance, |backend, output, inputs| {
        let variant = round % backend.prepare(program, &[])?.variants().max(1);
        let prepared = backend.prepare(program, &vec![variant; program.steps().count()])?;
        // These bytes are NaN in every floating type: nothing may be expected of a fresh arena.
        let bytes = vec![u8::MAX; prepared.signature().arena_bytes().next_multiple_of(dtype.size())];
        let mut arena = Array { dtype, layout: Layout::scalar(), bytes }.place(backend)?.buffer;
        let inputs = inputs.iter().map(Placed::view).collect::<Result<Vec<_>>>()?;
        let mut outputs = [output.view_mut()?];
        prepared.run(
            Run::new(prepared.signature(), &inputs, &mut arena, &mut outputs)?
                .scaled(factors[0], factors[1])?,
        )
    });
}
