//! The meaning of a program, one multiplication at a time.

use super::array::Array;
use crate::contraction::{Axis, Pair, Place, Program, Stage, Step};
use crate::element::scaled;
use crate::{Element, Scalar, Semiring, with_element};

/// Output 0, which is the first array, after a run on the others as inputs.
pub(super) fn interpret(program: &Program, arrays: &[Array], factors: [Scalar; 2]) -> Array {
    with_element!(program.dtype(), T => Machine::<T>::new(program, arrays, factors).run(program, &arrays[0]))
}

struct Machine<T> {
    /// The output, the inputs, the arena and the scratch area, each with the offset of its origin.
    areas: Vec<(Vec<T>, usize)>,
    factors: [T; 2],
    semiring: Semiring,
}

impl<T: Element> Machine<T> {
    fn new(program: &Program, arrays: &[Array], factors: [Scalar; 2]) -> Self {
        let area = |array: &Array| {
            ((0..array.len()).map(|offset| array.get(offset).to()).collect(), array.layout.offset())
        };
        // A scratch area is part of the arena, so it is no longer.
        let own = [(); 2].map(|()| (vec![T::ZERO; program.arena_len()], 0));
        Self {
            areas: arrays.iter().map(area).chain(own).collect(),
            factors: factors.map(Scalar::to),
            semiring: program.semiring(),
        }
    }

    fn run(mut self, program: &Program, output: &Array) -> Array {
        for stage in program.stages() {
            match stage {
                Stage::Step(step) => self.step(step, &[]),
                Stage::Blocks { blocks, .. } => {
                    blocks.iter().for_each(|block| self.iterate(block.steps(), &[]))
                }
            }
        }
        Array { bytes: bytemuck::cast_slice(&self.areas[0].0).to_vec(), ..output.clone() }
    }

    /// Runs the iterations of a block whose outer loops are at `indices`.
    fn iterate(&mut self, steps: &[Step], indices: &[usize]) {
        match steps[0].loops().get(indices.len()) {
            Some(next) => {
                (0..next.count).for_each(|index| self.iterate(steps, &[indices, &[index]].concat()))
            }
            None => steps.iter().for_each(|step| self.step(step, indices)),
        }
    }

    fn step(&mut self, step: &Step, indices: &[usize]) {
        let is_last =
            step.loops().last().zip(indices.last()).is_some_and(|(last, index)| index + 1 == last.count);
        let pair = step.last_pair().filter(|_| is_last).unwrap_or(step.pair());
        let (a, b, result) = step.places();
        let located = [a, b.unwrap_or(a), result].map(|place| match place {
            Place::Output(_) => (0, self.areas[0].1),
            Place::Input(number) => (number + 1, self.areas[number + 1].1),
            Place::Arena(offset) => (self.areas.len() - 2, offset),
            Place::Scratch(offset) => (self.areas.len() - 1, offset),
        });
        let moved = |x: usize| {
            step.loops()
                .iter()
                .zip(indices)
                .map(|(each, &index)| each.strides[x] * index as isize)
                .sum::<isize>()
        };
        let contract =
            if self.semiring == Semiring::SumProduct { Self::contract } else { Self::contract_over };
        contract(
            self,
            pair,
            located.map(|(area, _)| area),
            [0, 1, 2].map(|x| located[x].1 as isize + moved(x)),
        );
    }

    /// [`contract`](Self::contract) in any other semiring.
    fn contract_over(&mut self, pair: &Pair, [a, b, result]: [usize; 3], origins: [isize; 3]) {
        let kept = &pair.axes()[..pair.axes().len() - pair.summed().len()];
        let (semiring, terms) = (self.semiring, offsets(pair.summed(), [0; 3]));
        let adds = result == 0 && self.factors[1] != T::ZERO;
        for at in offsets(kept, origins) {
            let read = |area: usize, offset: isize| self.areas[area].0[offset as usize].into().to::<f64>();
            let start = if adds { read(result, at[2]) } else { semiring.zero() };
            let sum = terms.iter().fold(start, |sum, term| {
                let factor = if pair.has_b() { read(b, at[1] + term[1]) } else { semiring.one() };
                semiring.add(sum, semiring.multiply(read(a, at[0] + term[0]), factor))
            });
            self.areas[result].0[at[2] as usize] = Scalar::Real(semiring.add(semiring.zero(), sum)).to();
        }
    }

    fn contract(&mut self, pair: &Pair, [a, b, result]: [usize; 3], origins: [isize; 3]) {
        let kept = &pair.axes()[..pair.axes().len() - pair.summed().len()];
        let terms = offsets(pair.summed(), [0; 3]);
        let read = |value: T, conjugate: bool| if conjugate { value.conjugate() } else { value };
        for at in offsets(kept, origins) {
            let sum = terms.iter().fold(T::ZERO, |sum, term| {
                let factor = |area: usize, x: usize| {
                    read(self.areas[area].0[(at[x] + term[x]) as usize], pair.conj()[x])
                };
                sum.plus(if pair.has_b() { factor(a, 0).times(factor(b, 1)) } else { factor(a, 0) })
            });
            let (slot, [alpha, beta]) = (&mut self.areas[result].0[at[2] as usize], self.factors);
            *slot = match result {
                0 if beta == T::ZERO => scaled(sum, alpha),
                0 => scaled(sum, alpha).plus(scaled(*slot, beta)),
                _ => sum,
            };
        }
    }
}

/// The three offsets of every combination of indices.
fn offsets(axes: &[Axis], origins: [isize; 3]) -> Vec<[isize; 3]> {
    axes.iter().fold(vec![origins], |outer, axis| {
        let along = |at: [isize; 3]| {
            (0..axis.extent as isize).map(move |index| [0, 1, 2].map(|x| at[x] + index * axis.strides[x]))
        };
        outer.into_iter().flat_map(along).collect()
    })
}
