//! A plan as a graph of contractions: forward to the result, or back again to the gradients.

use smallvec::SmallVec;
use tn_plan::Plan;
use tn_plan::schedule::{Graph, Phase, Value};

/// The (mode, stride) pairs of a tensor that the graph reads or writes.
pub(super) type Axes = SmallVec<[(usize, isize); 6]>;

/// An input of the graph.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Input {
    pub axes: Axes,
    pub conj: bool,
    pub constant: bool,
}

/// The forward pass of one slice, to which outputs are still to be added.
pub(super) struct Tree<'a> {
    plan: &'a Plan,
    graph: Graph,
    extents: &'a [usize],
    /// The operands, then each pair's result.
    values: Vec<Value>,
    /// The modes of each pair's result.
    modes: Vec<Vec<usize>>,
}

impl<'a> Tree<'a> {
    /// `extents` are those of the modes within one slice.
    pub(super) fn new(plan: &'a Plan, extents: &'a [usize], operands: &[Input]) -> Self {
        let modes = plan.intermediate_modes();
        let mut tree = Self {
            plan,
            graph: Graph::new(extents),
            extents,
            values: Vec::with_capacity(2 * operands.len()),
            modes,
        };
        for operand in operands {
            let value = tree.input(operand);
            tree.values.push(value);
        }
        for &[a, b] in plan.pairs() {
            let keep = &tree.modes[tree.values.len() - operands.len()];
            tree.values.push(tree.graph.contract(tree.values[a], tree.values[b], keep));
        }
        tree
    }

    fn input(&mut self, input: &Input) -> Value {
        let is_sliced = |mode: usize| self.extents[mode] < self.plan.structure().extents()[mode];
        let phase = match input.axes.iter().any(|&(mode, _)| is_sliced(mode)) {
            true => Phase::Slice,
            false if input.constant => Phase::Constant,
            false => Phase::Run,
        };
        self.graph.input(input.axes.iter().copied(), input.conj, phase)
    }

    /// Adds the result as the next output.
    pub(super) fn result(&mut self, axes: Axes) {
        self.graph.output(self.values[self.values.len() - 1], axes);
    }

    /// Adds the cotangent as the next input, and an output for each (operand, axes) pair: the
    /// cotangent contracted with all the other operands.
    pub(super) fn reverse(&mut self, cotangent: &Input, wanted: Vec<(usize, Axes)>) {
        let operands = self.plan.structure().num_operands();
        let mut needed = vec![false; self.values.len()];
        wanted.iter().for_each(|&(operand, _)| needed[operand] = true);
        for (step, &[a, b]) in self.plan.pairs().iter().enumerate() {
            needed[operands + step] = needed[a] || needed[b];
        }
        // The root keeps the cotangent; every other entry that is read is set by its parent first.
        let mut adjoints = vec![self.input(cotangent); self.values.len()];
        for (step, &[a, b]) in self.plan.pairs().iter().enumerate().rev() {
            for (child, sibling) in [(a, b), (b, a)].into_iter().filter(|&(child, _)| needed[child]) {
                let parent = adjoints[operands + step];
                let keep = match child.checked_sub(operands) {
                    Some(step) => self.modes[step].clone(),
                    None => self.plan.structure().held_modes(child),
                };
                adjoints[child] = self.graph.contract(parent, self.values[sibling], &keep);
            }
        }
        wanted.into_iter().for_each(|(operand, axes)| self.graph.output(adjoints[operand], axes));
    }

    pub(super) fn into_graph(self) -> Graph {
        self.graph
    }
}
