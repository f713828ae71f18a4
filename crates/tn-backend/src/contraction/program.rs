//! A whole schedule of contractions over one arena.

use std::collections::BTreeMap;
use std::ops::Range;

use smallvec::SmallVec;
use tn_dims::{Axis, Place};

use super::pair::{Pair, layout, reach};
use crate::{DType, Error, Result, Semiring};

/// A loop of a [`Block`], as one of its steps sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Loop {
    /// The number of iterations.
    pub count: usize,
    /// How far `a`, `b` and the result move per iteration, in elements.
    pub strides: [isize; 3],
}

/// A [`Pair`] and the places of its operands.
#[derive(Clone, Debug)]
pub struct Step {
    pair: Pair,
    last: Option<Pair>,
    loops: Vec<Loop>,
    /// In a block with loops, the axes before they were cut into chunks. Otherwise empty.
    uncut: Vec<Axis>,
    places: (Place, Option<Place>, Place),
    /// What each operand spans over all iterations.
    reach: [Range<isize>; 3],
}

impl Step {
    /// A step from `a`, and `b` if there is one, to `result`.
    ///
    /// In a [`Block`], the first `chunks.len()` axes are the block's loops, and an iteration covers
    /// `chunks[i]` indices of axis `i`; all chunks but the last are 1. Elsewhere `chunks` is empty.
    pub fn new(
        dtype: DType,
        axes: &[Axis],
        chunks: &[usize],
        (a, b, result): (Place, Option<Place>, Place),
        conj: [bool; 2],
    ) -> Result<Self> {
        let sound = |(at, (axis, &chunk)): (usize, (&Axis, &usize))| {
            axis.strides[2] != 0
                && (1..=axis.extent).contains(&chunk)
                && (chunk == 1 || at + 1 == chunks.len())
        };
        if chunks.len() > axes.len() || !axes.iter().zip(chunks).enumerate().all(sound) {
            return Err(Error::invalid(
                "contraction",
                format!("a block cannot loop over {axes:?} in chunks of {chunks:?}"),
            ));
        }
        if matches!(result, Place::Input(_))
            || [Some(a), b].iter().any(|place| matches!(place, Some(Place::Output(_))))
        {
            return Err(Error::invalid("contraction", "a step writes an input or reads an output"));
        }
        let pair = |axes: &[Axis]| {
            if b.is_some() { Pair::new(dtype, axes, conj) } else { Pair::unary(dtype, axes, conj[0]) }
        };
        let mut part = SmallVec::<[Axis; 8]>::from_slice(axes);
        part.iter_mut().zip(chunks).for_each(|(axis, &chunk)| axis.extent = chunk);
        let mut step = Self {
            pair: pair(&part)?,
            last: None,
            loops: Vec::new(),
            uncut: if chunks.is_empty() { Vec::new() } else { axes.to_vec() },
            places: (a, b, result),
            reach: [0..0, 0..0, 0..0],
        };
        step.reach = step.pair.reach().clone();

        let moves = [Some(a), b, Some(result)]
            .map(|place| place.is_some_and(|place| !matches!(place, Place::Scratch(_))));
        for x in (0..3).filter(|&x| moves[x] && !chunks.is_empty()) {
            step.reach[x] = reach(dtype, axes, x)?;
            if x == 2 {
                layout(axes, x, 0)?.check_writable()?;
            }
        }
        for (at, (axis, &chunk)) in axes.iter().zip(chunks).enumerate() {
            let strides =
                [0, 1, 2].map(|x| if moves[x] { axis.strides[x].wrapping_mul(chunk as isize) } else { 0 });
            step.loops.push(Loop { count: axis.extent.div_ceil(chunk), strides });
            if axis.extent % chunk != 0 {
                part[at].extent = axis.extent % chunk;
                step.last = Some(pair(&part)?);
            }
        }
        Ok(step)
    }

    /// The contraction; in a block, that of one iteration.
    pub fn pair(&self) -> &Pair {
        &self.pair
    }

    /// The contraction in the last iteration of the block's last loop, where that is shorter.
    pub fn last_pair(&self) -> Option<&Pair> {
        self.last.as_ref()
    }

    /// The block's loops.
    pub fn loops(&self) -> &[Loop] {
        &self.loops
    }

    /// The places of `a`, `b` and the result.
    pub fn places(&self) -> (Place, Option<Place>, Place) {
        self.places
    }

    /// The offsets that `a`, `b` and the result span over all iterations, from their places.
    pub fn reach(&self) -> &[Range<isize>; 3] {
        &self.reach
    }

    /// The axes along which the step walks its inputs and outputs, over all iterations.
    pub(super) fn axes_of_all_iterations(&self) -> &[Axis] {
        if self.loops.is_empty() { self.pair.axes() } else { &self.uncut }
    }

    /// Each operand that has elements: its area, what it spans there, and whether it is written.
    fn accesses(&self) -> impl Iterator<Item = Access> {
        let places = [Some(self.places.0), self.places.1, Some(self.places.2)];
        (0..3).filter_map(move |x| {
            let (area, offset) = match places[x].filter(|_| !self.reach[x].is_empty())? {
                Place::Input(number) => (Area::Input(number), 0),
                Place::Output(number) => (Area::Output(number), 0),
                Place::Arena(offset) => (Area::Arena, offset as i128),
                Place::Scratch(offset) => (Area::Scratch, offset as i128),
            };
            Some(Access {
                area,
                start: offset + self.reach[x].start as i128,
                end: offset + self.reach[x].end as i128,
                writes: x == 2,
            })
        })
    }
}

/// Steps that one thread runs in a row, once per iteration of their loops. Iterations are
/// independent, and pass values from step to step through the thread's scratch area only.
#[derive(Clone, Debug)]
pub struct Block {
    steps: Vec<Step>,
}

impl Block {
    /// There must be a step, and all must have the same loop counts.
    pub fn new(steps: Vec<Step>) -> Result<Self> {
        let counts = |step: &Step| step.loops.iter().map(|l| l.count).collect::<Vec<_>>();
        if steps.is_empty() || steps.iter().any(|step| counts(step) != counts(&steps[0])) {
            return Err(Error::invalid("contraction", "a block needs steps that all have the same loops"));
        }
        Ok(Self { steps })
    }

    /// The steps of one iteration, in order.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }
}

/// Work that must end before the next stage starts.
#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "most stages are steps")]
#[non_exhaustive]
pub enum Stage {
    /// One step, for the whole device.
    Step(Step),
    /// Independent blocks. Only a backend whose [`Hints`](super::Hints) ask for them gets any.
    Blocks {
        /// The blocks, costliest first.
        blocks: Vec<Block>,
        /// Where in the arena the first thread's scratch area starts; the others follow it.
        scratch_offset: usize,
        /// The elements in one thread's scratch area.
        scratch_len: usize,
        /// The number of scratch areas.
        threads: usize,
    },
}

impl Stage {
    /// Its steps, block by block.
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        let (lone, blocks) = match self {
            Stage::Step(step) => (Some(step), &[][..]),
            Stage::Blocks { blocks, .. } => (None, &blocks[..]),
        };
        lone.into_iter().chain(blocks.iter().flat_map(Block::steps))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Area {
    Input(usize),
    Output(usize),
    Arena,
    Scratch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Access {
    area: Area,
    start: i128,
    end: i128,
    writes: bool,
}

/// Those of one step stay off the heap.
type Accesses = SmallVec<[Access; 3]>;

/// Stages in which every access is in bounds, and nothing is written while something else uses it.
#[derive(Clone, Debug)]
pub struct Program {
    dtype: DType,
    semiring: Semiring,
    stages: Vec<Stage>,
    arena_len: usize,
    operands: Vec<(Place, Range<isize>)>,
    is_on_one_thread: bool,
    is_for_one_run: bool,
}

impl Program {
    /// Checks `stages` against an arena of `arena_len` elements.
    pub fn new(dtype: DType, stages: Vec<Stage>, arena_len: usize) -> Result<Self> {
        let mut operands = BTreeMap::<Place, Range<isize>>::new();
        for stage in &stages {
            let mut shared = Accesses::new();
            let scratch_len = match *stage {
                Stage::Step(ref step) if step.loops.is_empty() => 0,
                Stage::Blocks { scratch_offset, scratch_len, threads: threads @ 1.., .. } => {
                    let end = (scratch_len as i128)
                        .saturating_mul(threads as i128)
                        .saturating_add(scratch_offset as i128);
                    shared.push(Access {
                        area: Area::Arena,
                        start: scratch_offset as i128,
                        end,
                        writes: true,
                    });
                    scratch_len
                }
                _ => {
                    return Err(Error::invalid(
                        "contraction",
                        "a step with loops needs a block, and a block a thread",
                    ));
                }
            };
            for step in stage.steps() {
                if step.pair.dtype() != dtype {
                    return Err(Error::invalid(
                        "contraction",
                        format!("a step of {} is in a program of {dtype}", step.pair.dtype()),
                    ));
                }
                let (scratch, others): (Accesses, Accesses) =
                    step.accesses().partition(|access| access.area == Area::Scratch);
                check(scratch, scratch_len)?;
                shared.extend(others);
            }
            for access in &shared {
                let place = match access.area {
                    Area::Input(number) => Place::Input(number),
                    Area::Output(number) => Place::Output(number),
                    Area::Arena | Area::Scratch => continue,
                };
                let span = operands.entry(place).or_insert(0..0);
                *span = span.start.min(access.start as isize)..span.end.max(access.end as isize);
            }
            check(shared, arena_len)?;
        }
        Ok(Self {
            dtype,
            semiring: Semiring::SumProduct,
            stages,
            arena_len,
            operands: operands.into_iter().collect(),
            is_on_one_thread: false,
            is_for_one_run: false,
        })
    }

    /// The program that contracts inputs 0 and 1, or input 0 alone, into output 0.
    pub fn of_pair(pair: Pair) -> Self {
        let ([a, b, result], has_b) = (pair.reach().clone(), pair.has_b());
        let (dtype, places) =
            (pair.dtype(), (Place::Input(0), has_b.then_some(Place::Input(1)), Place::Output(0)));
        let step = Step {
            reach: pair.reach().clone(),
            pair,
            last: None,
            loops: Vec::new(),
            uncut: Vec::new(),
            places,
        };
        let mut operands = vec![(Place::Input(0), a), (Place::Input(1), b), (Place::Output(0), result)];
        operands.retain(|operand| !operand.1.is_empty() && (has_b || operand.0 != Place::Input(1)));
        Self {
            dtype,
            semiring: Semiring::SumProduct,
            stages: vec![Stage::Step(step)],
            arena_len: 0,
            operands,
            is_on_one_thread: false,
            is_for_one_run: false,
        }
    }

    /// The same steps with the sum and the product of this semiring. Only a backend that
    /// [declares](crate::Info::semirings) it may be offered the program.
    pub fn over(self, semiring: Semiring) -> Result<Self> {
        semiring.check_dtype(self.dtype)?;
        Ok(Self { semiring, ..self })
    }

    /// What the steps mean by a sum and by a product.
    pub fn semiring(&self) -> Semiring {
        self.semiring
    }

    /// Says that each run will be one of several [tasks](crate::Backend::run_tasks), with one thread to itself.
    #[must_use]
    pub fn on_one_thread(self) -> Self {
        Self { is_on_one_thread: true, ..self }
    }

    /// Whether each run will have [one thread](Self::on_one_thread) only.
    pub fn is_on_one_thread(&self) -> bool {
        self.is_on_one_thread
    }

    /// Says that it is short and will probably run once, so that preparing quickly matters more than running quickly.
    #[must_use]
    pub fn for_one_run(self) -> Self {
        Self { is_for_one_run: true, ..self }
    }

    /// Whether it will probably [run once](Self::for_one_run).
    pub fn is_for_one_run(&self) -> bool {
        self.is_for_one_run
    }

    /// The pair, if this is a program that [`Self::of_pair`] could have made.
    pub fn as_pair(&self) -> Option<&Pair> {
        let [Stage::Step(step)] = &self.stages[..] else { return None };
        matches!(step.places, (Place::Input(0), None | Some(Place::Input(1)), Place::Output(0)))
            .then_some(&step.pair)
    }

    /// All steps, stage by stage. Variants and profiles are in this order.
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.stages.iter().flat_map(Stage::steps)
    }

    /// The inputs and outputs of which some step touches an element, sorted, with the offsets that
    /// the steps span in each.
    pub fn operands(&self) -> &[(Place, Range<isize>)] {
        &self.operands
    }

    /// The type of every operand.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The stages, in order.
    pub fn stages(&self) -> &[Stage] {
        &self.stages
    }

    /// The elements of the arena that the steps use. The backend's workspace follows them.
    pub fn arena_len(&self) -> usize {
        self.arena_len
    }
}

/// Checks accesses that happen at one time: within `len` where they have offsets, and no write overlapped.
fn check(mut accesses: Accesses, len: usize) -> Result<()> {
    accesses.retain(|access| access.start < access.end);
    accesses.sort_unstable();
    for accesses in accesses.chunk_by(|x, y| x.area == y.area) {
        let (mut used_to, mut written_to) = (i128::MIN, i128::MIN);
        for access in accesses {
            if access.area >= Area::Arena && (access.start < 0 || access.end > len as i128) {
                return Err(Error::invalid(
                    "contraction",
                    format!("a step reaches elements {}..{} of {len}", access.start, access.end),
                ));
            }
            if access.start < if access.writes { used_to } else { written_to } {
                return Err(Error::invalid(
                    "contraction",
                    format!(
                        "a step writes over an operand in {:?}, at element {}",
                        access.area, access.start
                    ),
                ));
            }
            used_to = used_to.max(access.end);
            written_to = if access.writes { access.end } else { written_to };
        }
    }
    Ok(())
}
