//! Steps that are safe to take before any search.

use std::collections::VecDeque;

use super::forest::Forest;
use super::goal::ROUNDING;
use super::graph::WeightedGraph;
use super::tree::Tree;

/// Partners tried on each mode. More finds more to absorb on modes with many holders, in quadratic time.
const PARTNERS_PER_MODE: usize = 32;
/// Simplification stops at this many tensors, so that there is a tree left to search.
const MIN_TENSORS: usize = 4;

/// A smaller network, and the steps that lead to it.
pub(super) struct Simplified {
    pub(super) graph: WeightedGraph,
    steps: Tree,
    /// The id that `steps` gives to each tensor of `graph`.
    tops: Vec<usize>,
}

impl Simplified {
    /// Absorbs each tensor that a neighbour can take without growing, in a step of at most `2^max_work`.
    ///
    /// Moving such a tensor next to that neighbour widens no intermediate of any tree, so only the step's own
    /// cost can be lost.
    pub(super) fn new(graph: &WeightedGraph, max_work: f64) -> Self {
        let mut forest = Forest::new(graph);
        (0..graph.len()).for_each(|id| forest.enlist(id));
        let mut pending: Vec<_> = (0..graph.len()).collect();
        pending.sort_by(|&a, &b| forest.size(a).total_cmp(&forest.size(b)));
        let (mut pending, mut partners) = (VecDeque::from(pending), Vec::new());
        let mut scalar = None;
        while let Some(id) = pending.pop_front().filter(|_| forest.count() > MIN_TENSORS) {
            if !forest.is_live(id) {
                continue;
            }
            if forest.legs(id).is_empty() {
                scalar = Some(scalar.map_or(id, |other| forest.join(other, id)));
                continue;
            }
            forest.neighbours(id, PARTNERS_PER_MODE, &mut partners);
            let steps = partners.iter().map(|&other| (other, forest.preview(id, other)));
            let safe = steps.filter(|&(other, step)| {
                step.work <= max_work && step.result <= forest.size(id).max(forest.size(other)) + ROUNDING
            });
            if let Some((other, _)) = safe.min_by(|(_, a), (_, b)| a.result.total_cmp(&b.result)) {
                let joined = forest.join(id, other);
                forest.enlist(joined);
                pending.push_back(joined);
            }
        }
        let tops = forest.live_ids();
        let graph =
            graph.subgraph(tops.iter().map(|&id| forest.legs(id).to_vec()).collect(), graph.output.clone());
        Self { graph, steps: forest.into_tree(), tops }
    }

    /// A tree of the smaller network that follows one of the original: each merged tensor takes the place of
    /// its largest part.
    pub(super) fn reduce(&self, tree: &Tree, original: &WeightedGraph) -> Tree {
        let mut largest = vec![(f64::NEG_INFINITY, 0); self.tops.len()];
        for (leaf, group) in self.steps.groups(&self.tops).into_iter().enumerate() {
            let size = original.size(&original.tensors[leaf]);
            if size > largest[group].0 {
                largest[group] = (size, leaf);
            }
        }
        let (mut ids, mut pairs) = (vec![None; tree.leaves], Vec::new());
        largest.iter().enumerate().for_each(|(group, &(_, leaf))| ids[leaf] = Some(group));
        for &[a, b] in &tree.pairs {
            pairs.extend(ids[a].zip(ids[b]).map(<[usize; 2]>::from));
            ids.push(if ids[a].and(ids[b]).is_some() {
                Some(largest.len() + pairs.len() - 1)
            } else {
                ids[a].or(ids[b])
            });
        }
        Tree { leaves: largest.len(), pairs }
    }

    /// The tree of the original network, from one of the smaller.
    pub(super) fn expand(&self, tree: &Tree) -> Tree {
        self.steps.continued(&self.tops, tree)
    }
}
