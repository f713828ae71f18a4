//! A contraction under way: the state that the constructive methods build their trees on.

use super::graph::WeightedGraph;
use super::tree::Tree;
use crate::cost::merge;

/// Neighbours are sought on at most this many modes of a tensor, or very wide stems would take cubic time.
const MAX_SEARCHED_MODES: usize = 64;

/// The tensors that are left after some steps. Ids are as in a [`Tree`].
pub(super) struct Forest<'a> {
    graph: &'a WeightedGraph,
    /// The modes of each live tensor.
    legs: Vec<Vec<u32>>,
    sizes: Vec<f64>,
    live: Vec<bool>,
    /// How many live tensors hold each mode, the output counting as one.
    uses: Vec<u32>,
    pairs: Vec<[usize; 2]>,
    /// Scratch lists of tensors by mode, empty between the calls that borrow them.
    pub(super) holders: Vec<Vec<usize>>,
}

/// log2 of a step's multiply-adds and of its result's elements.
#[derive(Clone, Copy)]
pub(super) struct StepSize {
    pub(super) work: f64,
    pub(super) result: f64,
}

impl<'a> Forest<'a> {
    pub(super) fn new(graph: &'a WeightedGraph) -> Self {
        let mut uses = vec![0; graph.weights.len()];
        graph.tensors.iter().flatten().chain(&graph.output).for_each(|&mode| uses[mode as usize] += 1);
        Self {
            graph,
            legs: graph.tensors.clone(),
            sizes: graph.tensors.iter().map(|modes| graph.size(modes)).collect(),
            live: vec![true; graph.len()],
            uses,
            pairs: Vec::with_capacity(graph.len()),
            holders: vec![Vec::new(); graph.weights.len()],
        }
    }

    pub(super) fn legs(&self, id: usize) -> &[u32] {
        &self.legs[id]
    }

    /// log2 of the elements of a tensor, live or not.
    pub(super) fn size(&self, id: usize) -> f64 {
        self.sizes[id]
    }

    pub(super) fn is_live(&self, id: usize) -> bool {
        self.live[id]
    }

    /// How many tensors are live.
    pub(super) fn count(&self) -> usize {
        self.graph.len() - self.pairs.len()
    }

    pub(super) fn live_ids(&self) -> Vec<usize> {
        (0..self.live.len()).filter(|&id| self.live[id]).collect()
    }

    /// What contracting two live tensors would take.
    pub(super) fn preview(&self, a: usize, b: usize) -> StepSize {
        let (mut shared, mut summed) = (0.0, 0.0);
        let (short, long) = if self.legs[a].len() < self.legs[b].len() { (a, b) } else { (b, a) };
        for mode in self.legs[short].iter().filter(|mode| self.legs[long].binary_search(mode).is_ok()) {
            let weight = self.graph.weights[*mode as usize];
            shared += weight;
            summed += if self.uses[*mode as usize] == 2 { weight } else { 0.0 };
        }
        let work = self.sizes[a] + self.sizes[b] - shared;
        StepSize { work, result: (work - summed).max(0.0) }
    }

    /// Contracts two live tensors, and returns the result's id.
    pub(super) fn join(&mut self, a: usize, b: usize) -> usize {
        let [left, right] = [a, b].map(|id| std::mem::take(&mut self.legs[id]));
        let mut legs = Vec::with_capacity(left.len() + right.len());
        merge(&left, &right, |mode, shared| {
            let uses = &mut self.uses[mode as usize];
            *uses -= u32::from(shared);
            if *uses > 1 {
                legs.push(mode);
            }
        });
        (self.live[a], self.live[b]) = (false, false);
        self.sizes.push(self.graph.size(&legs));
        self.legs.push(legs);
        self.live.push(true);
        self.pairs.push([a, b]);
        self.legs.len() - 1
    }

    /// Lists a live tensor among the holders of its modes, after dropping dead ones from the lists' ends.
    pub(super) fn enlist(&mut self, id: usize) {
        for &mode in &self.legs[id] {
            let holders = &mut self.holders[mode as usize];
            while holders.pop_if(|last| !self.live[*last]).is_some() {}
            if holders.len() > 2 * self.uses[mode as usize] as usize {
                holders.retain(|&holder| self.live[holder]);
            }
            holders.push(id);
        }
    }

    /// Up to `per_mode` of the latest enlisted live tensors on each mode of `id`, each once.
    pub(super) fn neighbours(&self, id: usize, per_mode: usize, found: &mut Vec<usize>) {
        found.clear();
        let stride = self.legs[id].len().div_ceil(MAX_SEARCHED_MODES).max(1);
        for &mode in self.legs[id].iter().skip(id % stride).step_by(stride) {
            let holders = self.holders[mode as usize].iter().rev();
            found.extend(holders.filter(|&&other| other != id && self.live[other]).take(per_mode));
        }
        found.sort_unstable();
        found.dedup();
    }

    /// The steps so far: a whole tree once one tensor is left.
    pub(super) fn into_tree(self) -> Tree {
        Tree { leaves: self.graph.len(), pairs: self.pairs }
    }
}
