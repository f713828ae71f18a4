//! A small einsum that will probably run only once, and so is not worth an executable.
//!
//! Searching, scheduling and choosing kernels take some tens of microseconds. Here the tree comes from a
//! bare search over subsets, each intermediate is laid out as its step writes it, and the backend is told
//! that preparing must be quick.

use smallvec::SmallVec;
use tn_backend::contraction::{Axis, Place, Program, Run, Stage, Step};
use tn_backend::{Layout, View};
use tn_plan::Structure;

use super::call::Role;
use super::lower::offer;
use super::semiring::term_cost;
use super::workspace::Needs;
use super::{Operand, Setting, Workspace};
use crate::{Result, Tensor};

/// The search takes time in 3 to the power of the operands, so it is left to the planner above this many.
const MOST_OPERANDS: usize = 6;
/// A set of modes is the bits of one word.
const MOST_MODES: usize = 32;
/// A contraction that is modelled to take longer than this gains more from compiling than that costs.
const MOST_SECONDS: f64 = 100e-6;
/// Every intermediate starts at a multiple of this, which is a cache line in the smallest type.
const ALIGNED_ELEMENTS: usize = 16;
// The time of a step is modelled from these three, which are estimates for double precision on a Zen 3.
const MULTIPLY_ADD_SECONDS: f64 = 0.06e-9;
const ELEMENT_SECONDS: f64 = 0.4e-9;
const PRODUCT_SECONDS: f64 = 300e-9;

/// The tensor that a subset of the operands makes.
#[derive(Clone, Copy, Default)]
struct Subset {
    modes: u32,
    elements: f64,
    /// The least time to make it, and one of the two subsets that it is then made from.
    seconds: f64,
    part: usize,
}

/// An operand or an intermediate, as a step reads it.
struct Placed {
    place: Place,
    strides: [isize; MOST_MODES],
}

/// The cheapest tree of a small network, by the subsets of its operands.
pub(crate) struct OneShot {
    subsets: Vec<Subset>,
}

fn members(mut set: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        lowest
    })
}

fn mode_set(structure: &Structure, role: Role) -> u32 {
    role.modes(structure).fold(0, |set, (_, mode)| set | 1 << mode)
}

/// The stride of each mode in a tensor with this layout.
fn mode_strides(structure: &Structure, role: Role, layout: &Layout) -> [isize; MOST_MODES] {
    let mut strides = [0_isize; MOST_MODES];
    for (axis, mode) in role.modes(structure) {
        strides[mode] = strides[mode].wrapping_add(layout.strides()[axis]);
    }
    strides
}

impl OneShot {
    /// Returns `None` unless the contraction is short, and of floating operands of one type on the host.
    pub(crate) fn new(structure: &Structure, setting: &Setting, operands: &[Operand<'_>]) -> Option<Self> {
        let extents = structure.extents();
        let is_small = (2..=MOST_OPERANDS).contains(&operands.len()) && extents.len() <= MOST_MODES;
        let is_uniform = operands.iter().all(|operand| operand.dtype() == setting.compute);
        if !is_small
            || !is_uniform
            || extents.contains(&0)
            || setting.compute.is_integer()
            || !setting.device.is_host()
        {
            return None;
        }
        let volume = |modes: u32| members(modes).map(|mode| extents[mode] as f64).product::<f64>();
        let all = (1_usize << operands.len()) - 1;
        let mut touched = [0; 1 << MOST_OPERANDS];
        for set in 1..=all {
            let lowest = set.trailing_zeros() as usize;
            touched[set] = match set.is_power_of_two() {
                true => mode_set(structure, Role::Operand(lowest)),
                false => touched[1 << lowest] | touched[set & (set - 1)],
            };
        }
        let output = mode_set(structure, Role::Result);
        let multiply_add_seconds = MULTIPLY_ADD_SECONDS
            * if setting.compute.is_complex() { 4.0 } else { term_cost(setting.semiring) };

        let mut subsets = vec![Subset::default(); all + 1];
        for set in 1..=all {
            let is_operand = set.is_power_of_two();
            let modes = if is_operand { touched[set] } else { touched[set] & (touched[all ^ set] | output) };
            let seconds = if is_operand { 0.0 } else { f64::INFINITY };
            let mut best = Subset { modes, elements: volume(modes), seconds, part: 0 };
            // The lowest operand is never in the part, so that each split comes once.
            let movable = set & (set - 1);
            let mut part = movable;
            while part != 0 {
                let [a, b] = [&subsets[part], &subsets[set ^ part]];
                let moving =
                    a.seconds + b.seconds + (a.elements + b.elements + best.elements) * ELEMENT_SECONDS;
                if moving < best.seconds.min(MOST_SECONDS) {
                    let products = volume(a.modes & b.modes & modes);
                    let seconds = moving
                        + volume(a.modes | b.modes) * multiply_add_seconds
                        + products * PRODUCT_SECONDS;
                    if seconds < best.seconds {
                        best = Subset { seconds, part, ..best };
                    }
                }
                part = (part - 1) & movable;
            }
            subsets[set] = best;
        }
        (subsets[all].seconds <= MOST_SECONDS).then_some(Self { subsets })
    }

    /// The modelled time.
    pub(crate) fn seconds(&self) -> f64 {
        self.subsets[self.subsets.len() - 1].seconds
    }

    /// The tree as a plan's pairs.
    pub(crate) fn pairs(&self) -> Vec<[usize; 2]> {
        let mut pairs = Vec::new();
        self.add_pairs(self.subsets.len() - 1, &mut pairs);
        pairs
    }

    /// Adds the pairs that make a subset's tensor, and returns its id.
    fn add_pairs(&self, set: usize, pairs: &mut Vec<[usize; 2]>) -> usize {
        if set.is_power_of_two() {
            return set.ilog2() as usize;
        }
        let part = self.subsets[set].part;
        let pair = [part, set ^ part].map(|side| self.add_pairs(side, pairs));
        pairs.push(pair);
        self.subsets.len().ilog2() as usize + pairs.len() - 1
    }

    /// The result, or `None` if the backend takes no whole programs.
    pub(crate) fn contract(
        &self,
        structure: &Structure,
        setting: &Setting,
        operands: &[Operand<'_>],
        workspace: &mut Workspace,
    ) -> Result<Option<Tensor>> {
        let result = Layout::new(&Role::Result.shape(structure))?;
        let stages = Vec::with_capacity(operands.len() - 1);
        let mut writer = Writer {
            subsets: &self.subsets,
            structure,
            setting,
            operands,
            result: &result,
            stages,
            arena_len: 0,
        };
        writer.write(self.subsets.len() - 1)?;
        let program = Program::new(setting.compute, writer.stages, writer.arena_len)?
            .over(setting.semiring)?
            .for_one_run();
        let Some(prepared) = offer(setting.device.backend(), &program, &[])? else { return Ok(None) };

        let needs = Needs { workers: 1, arena: prepared.signature().arena_bytes(), ..Needs::default() };
        workspace.reserve(&setting.device, &needs, setting.limit)?;
        workspace.loaded = None;
        let arena = &mut workspace.memory.as_mut().expect("it was just reserved").workers[0].arena;
        let inputs: SmallVec<[View<'_>; MOST_OPERANDS]> = operands.iter().map(Operand::raw).collect();
        let mut result = Tensor::allocate(result, setting.compute, &setting.device)?;
        prepared.run(Run::new(
            prepared.signature(),
            &inputs,
            arena,
            &mut [result.view_mut()?.into_raw()],
        )?)?;
        setting.wait()?;
        Ok(Some(result))
    }
}

/// Writes out the steps of a tree.
struct Writer<'w> {
    subsets: &'w [Subset],
    structure: &'w Structure,
    setting: &'w Setting,
    operands: &'w [Operand<'w>],
    result: &'w Layout,
    stages: Vec<Stage>,
    arena_len: usize,
}

impl Writer<'_> {
    /// Adds the steps that make the tensor of a subset.
    fn write(&mut self, set: usize) -> Result<Placed> {
        if set.is_power_of_two() {
            let number = set.trailing_zeros() as usize;
            let strides = mode_strides(self.structure, Role::Operand(number), self.operands[number].layout());
            return Ok(Placed { place: Place::Input(number), strides });
        }
        let Subset { modes, part, .. } = self.subsets[set];
        let mut sides = [part, set ^ part];
        sides.sort_by(|x, y| self.subsets[*y].elements.total_cmp(&self.subsets[*x].elements));
        let [a_modes, b_modes] = sides.map(|side| self.subsets[side].modes);
        let a = self.write(sides[0])?;
        let b = self.write(sides[1])?;
        let result = match set == self.subsets.len() - 1 {
            true => Placed {
                place: Place::Output(0),
                strides: mode_strides(self.structure, Role::Result, self.result),
            },
            // The larger operand's own modes are fastest, so that vectors of it are vectors of the result.
            false => self.intermediate([
                (modes & !b_modes, &a),
                (modes & !a_modes, &b),
                (modes & a_modes & b_modes, &a),
            ]),
        };
        let extents = self.structure.extents();
        let axis =
            |mode: usize| Axis { extent: extents[mode], strides: [&a, &b, &result].map(|x| x.strides[mode]) };
        let axes: SmallVec<[Axis; 8]> = members(a_modes | b_modes).map(axis).collect();
        let places = (a.place, Some(b.place), result.place);
        self.stages.push(Stage::Step(Step::new(self.setting.compute, &axes, &[], places, [false; 2])?));
        Ok(result)
    }

    /// Room for a tensor with these groups of modes, fastest first, each in the order that it has in an operand.
    fn intermediate(&mut self, groups: [(u32, &Placed); 3]) -> Placed {
        let mut strides = [0; MOST_MODES];
        let mut len = 1;
        for (modes, operand) in groups {
            let mut order: SmallVec<[usize; 8]> = members(modes).collect();
            order.sort_unstable_by_key(|&mode| operand.strides[mode].unsigned_abs());
            for mode in order {
                strides[mode] = len as isize;
                len *= self.structure.extents()[mode];
            }
        }
        let place = Place::Arena(self.arena_len);
        self.arena_len += len.next_multiple_of(ALIGNED_ELEMENTS);
        Placed { place, strides }
    }
}
