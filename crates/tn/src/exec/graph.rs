//! A plan as a graph of contractions: forward to the result, or back again to the gradients.

use smallvec::SmallVec;
use tn_plan::Plan;
use tn_plan::schedule::{Graph, Phase, Value};

use super::differentiable::Tape;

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
    cotangent: Option<Value>,
    /// The modes of each pair's result.
    modes: Vec<Vec<usize>>,
}

impl<'a> Tree<'a> {
    /// `extents` are those of the modes within one slice, and `inputs` the operands and any cotangent.
    ///
    /// Each entry of a tape becomes a further input. Without a cotangent, it is an output too.
    pub(super) fn new(plan: &'a Plan, extents: &'a [usize], inputs: &[Input], tape: Option<&Tape>) -> Self {
        let (operands, cotangent) = inputs.split_at(plan.structure().num_operands());
        let mut tree = Self {
            plan,
            graph: Graph::new(extents),
            extents,
            values: Vec::with_capacity(2 * operands.len()),
            cotangent: None,
            modes: plan.intermediate_modes(),
        };
        for operand in operands {
            let value = tree.input(operand);
            tree.values.push(value);
        }
        tree.cotangent = cotangent.first().map(|cotangent| tree.input(cotangent));
        let mut entries = tape.into_iter().flat_map(Tape::entries).peekable();
        for (step, &[a, b]) in plan.pairs().iter().enumerate() {
            let mut value = tree.graph.contract(tree.values[a], tree.values[b], &tree.modes[step]);
            if let Some(entry) = entries.next_if(|entry| entry.step == step) {
                if cotangent.is_empty() {
                    tree.graph.output(value, entry.axes.iter().copied());
                }
                // A call with a tape conjugates all of its operands or none, and so all of their products.
                value = tree.graph.input(entry.axes.iter().copied(), operands[0].conj, Phase::Run);
            }
            tree.values.push(value);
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

    /// Adds a copy of a step's result as the next output, so that the result is stored whole, and returns it.
    pub(super) fn expose(&mut self, step: usize) -> Value {
        let value = self.values[self.plan.structure().num_operands() + step];
        // Only the schedule of such a graph is used, so the copy's strides do not matter.
        self.graph.output(value, self.modes[step].iter().map(|&mode| (mode, 1)));
        value
    }

    /// Adds an output for each (operand, axes) pair: the cotangent contracted with all the other operands.
    /// Without a cotangent, it does nothing.
    pub(super) fn reverse(&mut self, wanted: Vec<(usize, Axes)>) {
        let Some(cotangent) = self.cotangent else { return };
        let operands = self.plan.structure().num_operands();
        let needed = needing_adjoints(self.plan, wanted.iter().map(|&(operand, _)| operand));
        // The root keeps the cotangent; every other entry that is read is set by its parent first.
        let mut adjoints = vec![cotangent; self.values.len()];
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

/// For each operand, and then each pair's result, whether it is or depends on a wanted operand.
pub(super) fn needing_adjoints(plan: &Plan, wanted: impl Iterator<Item = usize>) -> Vec<bool> {
    let mut needed = vec![false; plan.structure().num_operands()];
    wanted.for_each(|operand| needed[operand] = true);
    for &[a, b] in plan.pairs() {
        needed.push(needed[a] || needed[b]);
    }
    needed
}
