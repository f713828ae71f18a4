//! The contraction tree that all methods make and improve.

use super::graph::{OUTSIDE, WeightedGraph};
use crate::profile::Profile;
use crate::rows::log2_reads;

/// Steps in SSA form: leaves have ids `0..leaves`, and step `i` makes id `leaves + i`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Tree {
    pub(super) leaves: usize,
    pub(super) pairs: Vec<[usize; 2]>,
}

/// The sizes in a tree over some graph, as logarithms.
pub(super) struct Measures {
    /// With shared rows, it counts the distinct rows of each tensor.
    pub(super) profile: Profile,
    /// The most elements that an intermediate holds at once.
    pub(super) width: f64,
    /// With shared rows, how many times over each tensor is read. Otherwise it is empty.
    pub(super) log2_reads: Vec<f64>,
}

impl Tree {
    /// The tree below `root`, in depth-first order, given the children of each node from `leaves` up.
    pub(super) fn from_children(
        leaves: usize,
        root: usize,
        mut children: impl FnMut(usize) -> [usize; 2],
    ) -> Self {
        let mut pairs = Vec::with_capacity(leaves);
        let (mut pending, mut made) = (vec![Some(root)], Vec::new());
        while let Some(task) = pending.pop() {
            match task {
                Some(leaf) if leaf < leaves => made.push(leaf),
                Some(node) => {
                    let [first, second] = children(node);
                    pending.extend([None, Some(second), Some(first)]);
                }
                None => {
                    let at = made.len() - 2;
                    pairs.push([made[at], made[at + 1]]);
                    made.truncate(at);
                    made.push(leaves + pairs.len() - 1);
                }
            }
        }
        Self { leaves, pairs }
    }

    pub(super) fn root(&self) -> usize {
        self.leaves + self.pairs.len() - 1
    }

    pub(super) fn children(&self, node: usize) -> [usize; 2] {
        self.pairs[node - self.leaves]
    }

    pub(super) fn profile(&self, graph: &WeightedGraph) -> Profile {
        self.measure(graph, false).profile
    }

    /// The tree's sizes. Its width leaves out the result if that is spared.
    pub(super) fn measure(&self, graph: &WeightedGraph, spares_result: bool) -> Measures {
        let counted = self.leaves..self.leaves.max(self.root() + usize::from(!spares_result));
        let weighted = |weights: &[f64]| Profile::new(&graph.tensors, &graph.output, weights, &self.pairs);
        let mut profile = weighted(&graph.weights);
        let Some(keys) = graph.keys else {
            let width = profile.sizes[counted].iter().copied().fold(0.0, f64::max);
            return Measures { profile, width, log2_reads: Vec::new() };
        };
        let only_keys: Vec<f64> =
            (0..graph.weights.len()).map(|mode| f64::from(graph.is_key(mode))).collect();
        let bit_counts = weighted(&only_keys).sizes;
        let mut reads = vec![0.0; bit_counts.len()];
        let mut width = 0.0_f64;
        for (id, &num_bits) in bit_counts.iter().enumerate() {
            let spare = (num_bits - keys.log2_rows).max(0.0);
            if let Some(step) = id.checked_sub(self.leaves) {
                profile.works[step] -= spare;
                for operand in self.pairs[step] {
                    reads[operand] = log2_reads(keys.log2_rows, num_bits, bit_counts[operand]);
                }
            }
            if counted.contains(&id) {
                // A tensor with more bits than a table may have holds one row at a time.
                width = width.max(profile.sizes[id] - if spare > 0.0 { num_bits } else { 0.0 });
            }
            profile.sizes[id] -= spare;
        }
        Measures { profile, width, log2_reads: reads }
    }

    /// For each leaf, the index in `tops` of the node above it, or [`OUTSIDE`]. No top is above another.
    pub(super) fn groups(&self, tops: &[usize]) -> Vec<usize> {
        let mut group_of = vec![OUTSIDE; self.leaves + self.pairs.len()];
        tops.iter().enumerate().for_each(|(group, &top)| group_of[top] = group);
        let mut pending = tops.to_vec();
        while let Some(node) = pending.pop() {
            if node >= self.leaves {
                self.children(node).iter().for_each(|&child| group_of[child] = group_of[node]);
                pending.extend(self.children(node));
            }
        }
        group_of.truncate(self.leaves);
        group_of
    }

    /// These steps followed by those of `upper`, whose leaves are the nodes `tops`.
    pub(super) fn continued(&self, tops: &[usize], upper: &Self) -> Self {
        let first = self.leaves + self.pairs.len();
        let id = |node: usize| tops.get(node).copied().unwrap_or_else(|| first + node - upper.leaves);
        let pairs = self.pairs.iter().copied().chain(upper.pairs.iter().map(|pair| pair.map(id)));
        Self { leaves: self.leaves, pairs: pairs.collect() }
    }

    /// The same tree, with its steps in the order that keeps the fewest elements alive at once.
    pub(super) fn ordered_for_memory(&self, sizes: &[f64]) -> Self {
        let held = |id: usize| if id < self.leaves { 0.0 } else { sizes[id].min(1000.0).exp2() };
        let mut peaks = vec![0.0_f64; self.leaves];
        let mut ordered = self.pairs.clone();
        for pair in &mut ordered {
            let step = held(pair[0]) + held(pair[1]) + held(peaks.len());
            let peak = |[first, second]: [usize; 2]| peaks[first].max(held(first) + peaks[second]).max(step);
            // Of equal orders, the one with the heavier side first leaves fewer small tensors waiting.
            let rank = |pair: [usize; 2]| (peak(pair), -peaks[pair[0]], pair[0]);
            if rank([pair[1], pair[0]]) < rank(*pair) {
                pair.swap(0, 1);
            }
            peaks.push(peak(*pair));
        }
        Self::from_children(self.leaves, self.root(), |node| ordered[node - self.leaves])
    }
}
