//! Greedy and random greedy trees.

use fastrand::Rng;

use super::forest::{Forest, StepSize};
use super::graph::WeightedGraph;
use super::queue::Queue;
use super::tree::Tree;

/// Partners tried on each mode. More finds better pairs on modes with many holders, in quadratic time.
const PARTNERS_PER_MODE: usize = 8;

/// The weight of a step's own cost in its score: just enough to settle ties.
const TIE_BREAK: f64 = 1e-6;

/// How a greedy pass ranks pairs.
#[derive(Clone, Copy)]
pub(super) struct Greedy {
    /// A pair scores its result's size less this multiple of its inputs' sizes.
    reward: f64,
    /// The scale, in bits, of the noise on each score.
    noise: f64,
}

impl Greedy {
    /// Takes the pair that shrinks the network most.
    pub(super) const PLAIN: Self = Self { reward: 1.0, noise: 0.0 };
    /// Takes the pair with the smallest result.
    pub(super) const SMALLEST: Self = Self { reward: 0.0, noise: 0.0 };

    pub(super) fn random(rng: &mut Rng) -> Self {
        Self { reward: (rng.f64() * 8.0 - 3.0).exp2(), noise: (rng.f64() * -8.0).exp2() }
    }

    pub(super) fn tree(self, graph: &WeightedGraph, rng: &mut Rng) -> Tree {
        let mut forest = Forest::new(graph);
        self.contract(&mut forest, &(0..graph.len()).collect::<Vec<_>>(), rng);
        forest.into_tree()
    }

    /// Contracts one or more live tensors into one, and returns its id.
    pub(super) fn contract(self, forest: &mut Forest<'_>, ids: &[usize], rng: &mut Rng) -> usize {
        match *ids {
            [only] => return only,
            [a, b] => return forest.join(a, b),
            _ => {}
        }
        let modes: Vec<_> = ids.iter().flat_map(|&id| forest.legs(id)).copied().collect();
        let (mut members, mut offered) = (ids.to_vec(), 0);
        let (mut queue, mut partners) = (Queue::new(), Vec::new());
        loop {
            for &id in &members[offered..] {
                forest.neighbours(id, PARTNERS_PER_MODE, &mut partners);
                partners
                    .iter()
                    .for_each(|&other| queue.push(self.score(forest, other, id, rng), [other, id]));
                forest.enlist(id);
            }
            offered = members.len();
            let Some([a, b]) = queue.pop_where(|pair| pair.iter().all(|&id| forest.is_live(id))) else {
                break;
            };
            members.push(forest.join(a, b));
        }
        modes.iter().for_each(|&mode| forest.holders[mode as usize].clear());
        members.retain(|&id| forest.is_live(id));
        join_smallest_first(forest, &members)
    }

    /// The signed logarithm of the pair's score, which stays finite at any size.
    fn score(self, forest: &Forest<'_>, a: usize, b: usize, rng: &mut Rng) -> f64 {
        let (StepSize { work, result }, a, b) = (forest.preview(a, b), forest.size(a), forest.size(b));
        let scale = if self.reward > 0.0 { result.max(a).max(b) } else { result };
        let relative = |size: f64| (size - scale).min(0.0).exp2();
        let growth = relative(result) - self.reward * (relative(a) + relative(b));
        let score = (scale + growth.abs().log2()).max(0.0).copysign(growth) + TIE_BREAK * work;
        if self.noise > 0.0 { score + self.noise * (-(1.0 - rng.f64()).ln()).max(1e-9).ln() } else { score }
    }
}

/// Joins tensors that share nothing.
pub(super) fn join_smallest_first(forest: &mut Forest<'_>, ids: &[usize]) -> usize {
    let mut queue = Queue::new();
    ids.iter().for_each(|&id| queue.push(forest.size(id), id));
    loop {
        let first = queue.pop().expect("there is at least one tensor");
        let Some(second) = queue.pop() else { return first };
        let id = forest.join(first, second);
        queue.push(forest.size(id), id);
    }
}
