//! The best of all trees, by dynamic programming over the subsets of a few tensors.

use super::goal::{Goal, ROUNDING};
use super::graph::WeightedGraph;
use super::tree::Tree;

/// About how many moves of the annealer take as long as solving this many tensors.
pub(super) fn moves_for(tensors: usize) -> f64 {
    3_f64.powi(tensors.min(99) as i32) / 16.0
}

/// The cheapest tree, outer products included, with no intermediate wider than the goal allows.
pub(super) fn tree(graph: &WeightedGraph, goal: &Goal) -> Option<Tree> {
    let (leaves, sizes) = (graph.len(), SubsetSizes::new(graph));
    let all = (1_usize << leaves) - 1;
    // A common factor keeps costs within the range of floats.
    let offset =
        ((0..leaves).map(|leaf| sizes.touched(1 << leaf)).fold(sizes.legs(all), f64::max) - 500.0).max(0.0);
    let scaled = |log: f64| (log - offset).min(1000.0).exp2();
    let (elements, unit): (Vec<_>, _) = ((0..=all).map(|set| scaled(sizes.legs(set))).collect(), scaled(0.0));
    let (mut costs, mut splits) = (vec![0.0; all + 1], vec![0; all + 1]);
    for set in (1..=all).filter(|set| !set.is_power_of_two()) {
        let (mut best, touched) = (f64::INFINITY, sizes.touched(set));
        // The lowest tensor stays on the right, so that each split comes once.
        let movable = set & (set - 1);
        let mut left = if set == all || sizes.legs(set) <= goal.max_width + ROUNDING { movable } else { 0 };
        while left != 0 {
            let right = set ^ left;
            let below = costs[left] + costs[right];
            if below + elements[set] < best {
                let work = scaled(touched - sizes.summed[left] - sizes.summed[right]);
                let cost =
                    below + goal.prices.step(work, elements[left] + elements[right] + elements[set], unit);
                if cost < best {
                    (best, splits[set]) = (cost, left);
                }
            }
            left = (left - 1) & movable;
        }
        costs[set] = best;
    }
    let id = |set: usize| if set.is_power_of_two() { set.ilog2() as usize } else { leaves + set };
    let children = |node: usize| [(node - leaves) ^ splits[node - leaves], splits[node - leaves]].map(id);
    costs[all].is_finite().then(|| Tree::from_children(leaves, id(all), children))
}

/// log2 sizes of sets of modes, for every subset of the tensors.
struct SubsetSizes {
    /// Of the modes that no tensor outside the subset has.
    within: Vec<f64>,
    /// Of those among them that are not in the output.
    summed: Vec<f64>,
}

impl SubsetSizes {
    fn new(graph: &WeightedGraph) -> Self {
        let mut holders = vec![0_usize; graph.weights.len()];
        for (leaf, modes) in graph.tensors.iter().enumerate() {
            modes.iter().for_each(|&mode| holders[mode as usize] |= 1 << leaf);
        }
        let (mut within, mut summed) = (vec![0.0; 1 << graph.len()], vec![0.0; 1 << graph.len()]);
        for (mode, (&set, weight)) in holders.iter().zip(&graph.weights).enumerate() {
            within[set] += weight;
            if graph.output.binary_search(&(mode as u32)).is_err() {
                summed[set] += weight;
            }
        }
        for bit in (0..graph.len()).map(|leaf| 1 << leaf) {
            for set in (0..within.len()).filter(|set| set & bit != 0) {
                within[set] += within[set ^ bit];
                summed[set] += summed[set ^ bit];
            }
        }
        Self { within, summed }
    }

    /// Of the modes that some tensor of the subset has.
    fn touched(&self, set: usize) -> f64 {
        let all = self.within.len() - 1;
        self.within[all] - self.within[all ^ set]
    }

    /// Of the modes of the subset's product.
    fn legs(&self, set: usize) -> f64 {
        self.touched(set) - self.summed[set]
    }
}
