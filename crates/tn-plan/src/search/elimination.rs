//! Trees from an order in which to sum the modes: the method of choice where modes sit on many tensors.

use fastrand::Rng;

use super::budget::Stop;
use super::forest::Forest;
use super::graph::WeightedGraph;
use super::greedy::Greedy;
use super::queue::Queue;
use super::tree::Tree;
use crate::cost::merge;

/// Fill is counted for modes with at most this many neighbours, in cubic time; past it, all pairs count.
const MAX_FILL_DEGREE: usize = 20;
/// Once the best mode has this many neighbours, the rest is left to a greedy pass: updates are quadratic.
const MAX_DEGREE: usize = 160;

/// A tree from a noisy min-fill or min-degree order.
pub(super) fn tree(graph: &WeightedGraph, stop: Stop<'_>, rng: &mut Rng) -> Tree {
    let mut forest = Forest::new(graph);
    let mut buckets = vec![Vec::new(); graph.weights.len()];
    let file = |buckets: &mut [Vec<usize>], forest: &Forest<'_>, id| {
        forest.legs(id).iter().for_each(|&mode| buckets[mode as usize].push(id));
    };
    (0..graph.len()).for_each(|id| file(&mut buckets, &forest, id));
    for mode in Orderer::new(graph, rng).map(|orderer| orderer.order(stop, rng)).unwrap_or_default() {
        let mut bucket = std::mem::take(&mut buckets[mode]);
        bucket.retain(|&id| forest.is_live(id));
        if bucket.len() > 1 {
            let id = Greedy::SMALLEST.contract(&mut forest, &bucket, rng);
            file(&mut buckets, &forest, id);
        }
    }
    let rest = forest.live_ids();
    Greedy::PLAIN.contract(&mut forest, &rest, rng);
    forest.into_tree()
}

/// The graph in which modes are neighbours if a tensor has both.
struct Orderer<'a> {
    graph: &'a WeightedGraph,
    /// Ascending, and with the mode itself.
    neighbours: Vec<Vec<u32>>,
    marked: Vec<bool>,
    by_fill: bool,
    noise: f64,
}

impl<'a> Orderer<'a> {
    /// `None` if some tensor alone is past the degree limit.
    fn new(graph: &'a WeightedGraph, rng: &mut Rng) -> Option<Self> {
        let mut neighbours = vec![Vec::new(); graph.weights.len()];
        for modes in &graph.tensors {
            if modes.len() > MAX_DEGREE {
                return None;
            }
            modes.iter().for_each(|&mode| neighbours[mode as usize].extend(modes));
        }
        for list in &mut neighbours {
            list.sort_unstable();
            list.dedup();
        }
        let marked = vec![false; neighbours.len()];
        Some(Self { graph, neighbours, marked, by_fill: rng.u8(..4) > 0, noise: (rng.f64() * -6.0).exp2() })
    }

    fn order(mut self, stop: Stop<'_>, rng: &mut Rng) -> Vec<usize> {
        // A queued score counts only while its stamp is the mode's; kept and summed modes have none.
        let mut stamps = vec![Some(0_u32); self.neighbours.len()];
        self.graph.output.iter().for_each(|&mode| stamps[mode as usize] = None);
        let (mut queue, mut order) = (Queue::new(), Vec::new());
        (0..stamps.len()).for_each(|mode| queue.push(self.score(mode, rng), (mode, 0)));
        while let Some((mode, _)) = queue.pop_where(|&(mode, stamp)| stamps[mode] == Some(stamp)) {
            let clique = std::mem::take(&mut self.neighbours[mode]);
            if clique.len() > MAX_DEGREE || stop.is_due() {
                break;
            }
            stamps[mode] = None;
            order.push(mode);
            self.connect(&clique, mode);
            for other in clique.into_iter().map(|other| other as usize) {
                if let Some(stamp) = &mut stamps[other] {
                    *stamp += 1;
                    queue.push(self.score(other, rng), (other, *stamp));
                }
            }
        }
        order
    }

    /// Makes all of `clique` neighbours, without the summed mode.
    fn connect(&mut self, clique: &[u32], summed: usize) {
        let mut union = Vec::new();
        for &mode in clique.iter().filter(|&&mode| mode as usize != summed) {
            union.clear();
            merge(&self.neighbours[mode as usize], clique, |other, _| {
                union.extend((other as usize != summed).then_some(other));
            });
            std::mem::swap(&mut self.neighbours[mode as usize], &mut union);
        }
    }

    fn score(&mut self, mode: usize, rng: &mut Rng) -> f64 {
        let clique = &self.neighbours[mode];
        let degree = self.graph.size(clique);
        let mut score = degree * degree;
        if self.by_fill && clique.len() <= MAX_FILL_DEGREE {
            clique.iter().for_each(|&other| self.marked[other as usize] = true);
            let weight = |mode: &u32| self.graph.weights[*mode as usize];
            for other in clique {
                let list = self.neighbours[*other as usize].iter().take(MAX_DEGREE);
                score -=
                    weight(other) * list.filter(|&&mode| self.marked[mode as usize]).map(weight).sum::<f64>();
            }
            clique.iter().for_each(|&other| self.marked[other as usize] = false);
        }
        (score + 1.0) * (1.0 + self.noise * rng.f64())
    }
}
