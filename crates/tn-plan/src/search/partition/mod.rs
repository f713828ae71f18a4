//! Trees from splitting the network again and again with a multilevel hypergraph partitioner.

mod hypergraph;
mod refine;

use fastrand::Rng;

use self::hypergraph::Hypergraph;
use self::refine::{Cut, peeling_order};
use super::budget::Stop;
use super::forest::Forest;
use super::graph::{OUTSIDE, WeightedGraph};
use super::greedy::Greedy;
use super::tree::Tree;
use crate::{PartitionAlgorithm, PathFinderOptions};

/// Coarsening stops at about this many vertices for each part: fewer is faster, but leaves less choice.
const COARSEST_PER_PART: usize = 12;
/// First cuts tried on the coarsest level.
const FIRST_CUTS: usize = 3;
/// No part may take more than this share, so that splitting ends in logarithmic depth.
const MAX_SHARE: f64 = 0.92;

/// The part of the samples that make one cut and peel its sides.
const PEELING_SHARE: f64 = 0.6;

/// The settings of one sample.
pub(super) struct Partitioner<'a> {
    parts: usize,
    cutoff: usize,
    algorithm: PartitionAlgorithm,
    imbalance: f64,
    passes: usize,
    cuts: usize,
    /// Whether a part that is not split grows one tensor at a time towards its border.
    peels: bool,
    /// Once this is due, what is left is not split further.
    stop: Stop<'a>,
}

enum Task {
    /// Contract these tensors, whose own network this is.
    Build(Vec<usize>, WeightedGraph),
    /// Contract the latest results.
    Join(usize),
}

impl<'a> Partitioner<'a> {
    /// Draws the settings that the options leave open. The first sample may be the only one, so it peels.
    pub(super) fn new(
        options: &PathFinderOptions,
        tensors: usize,
        stop: Stop<'a>,
        is_first: bool,
        rng: &mut Rng,
    ) -> Self {
        // Hard networks do best with one cut and two long stems, and loose ones with many cuts.
        let peels = is_first || rng.f64() < PEELING_SHARE;
        let cutoff = if peels { tensors.max(2) - 1 } else { rng.usize(8..40).min(tensors / 2).max(1) };
        let algorithm =
            if rng.bool() { PartitionAlgorithm::KWay } else { PartitionAlgorithm::RecursiveBisection };
        Self {
            parts: options.num_partitions.unwrap_or(if peels || rng.bool() { 2 } else { rng.usize(3..=6) }),
            cutoff: options.cutoff_size.unwrap_or(cutoff),
            algorithm: options.algorithm.unwrap_or(algorithm),
            imbalance: options
                .imbalance_factor
                .unwrap_or(0.02 + rng.f64().powi(2) * if peels { 0.3 } else { 0.8 }),
            passes: options.num_iterations.unwrap_or(6),
            cuts: options.num_cuts.unwrap_or(if peels { rng.usize(1..=4) } else { 1 }),
            peels,
            stop,
        }
    }

    pub(super) fn tree(&self, graph: &WeightedGraph, rng: &mut Rng) -> Tree {
        let mut forest = Forest::new(graph);
        let (mut tasks, mut made) =
            (vec![Task::Build((0..graph.len()).collect(), graph.clone())], Vec::new());
        while let Some(task) = tasks.pop() {
            match task {
                Task::Join(count) => {
                    let ids = made.split_off(made.len() - count);
                    made.push(Greedy::PLAIN.contract(&mut forest, &ids, rng));
                }
                Task::Build(ids, own) => match self.split(&own, rng) {
                    Some(parts) => {
                        tasks.push(Task::Join(parts.len()));
                        tasks.extend(parts.iter().map(|members| {
                            Task::Build(members.iter().map(|&i| ids[i]).collect(), restricted(&own, members))
                        }));
                    }
                    None if self.peels => {
                        let order = peeling_order(&Hypergraph::new(&own), &own.output);
                        made.extend(
                            order.iter().rev().map(|&i| ids[i]).reduce(|stem, id| forest.join(stem, id)),
                        );
                    }
                    None => made.push(Greedy::PLAIN.contract(&mut forest, &ids, rng)),
                },
            }
        }
        forest.into_tree()
    }

    /// The tensors of two or more parts, or `None` if the graph is to stay whole.
    fn split(&self, graph: &WeightedGraph, rng: &mut Rng) -> Option<Vec<Vec<usize>>> {
        if graph.len() <= self.cutoff || self.stop.is_due() {
            return None;
        }
        let count = self.parts.min(graph.len());
        let mut parts = match self.algorithm {
            PartitionAlgorithm::KWay => self.best_cut(graph, &vec![1; count], rng),
            PartitionAlgorithm::RecursiveBisection => self.bisect(graph, count, rng),
        };
        parts.retain(|members| !members.is_empty());
        (parts.len() > 1).then_some(parts)
    }

    fn bisect(&self, graph: &WeightedGraph, count: usize, rng: &mut Rng) -> Vec<Vec<usize>> {
        let (mut pending, mut parts) = (vec![((0..graph.len()).collect::<Vec<_>>(), count)], Vec::new());
        while let Some((members, count)) = pending.pop() {
            if count == 1 || members.len() < 2 {
                parts.push(members);
                continue;
            }
            let shares = [count / 2, count - count / 2];
            let halves = self.best_cut(&restricted(graph, &members), &shares, rng);
            pending.extend(halves.iter().map(|half| half.iter().map(|&i| members[i]).collect()).zip(shares));
        }
        parts
    }

    /// The lightest of several cuts into parts with these shares of the tensors.
    fn best_cut(&self, graph: &WeightedGraph, shares: &[usize], rng: &mut Rng) -> Vec<Vec<usize>> {
        let (graph, whole) = (Hypergraph::new(graph), shares.iter().sum::<usize>() as f64);
        let capacity = |&share: &usize| {
            let share = (share as f64 / whole * (1.0 + self.imbalance)).min(MAX_SHARE);
            ((share * graph.len() as f64).ceil() as usize).min(graph.len() - 1)
        };
        let capacities: Vec<_> = shares.iter().map(capacity).collect();
        let tries = (0..self.cuts).take_while(|&tried| tried == 0 || !self.stop.is_due());
        let cut = lightest(tries.map(|_| self.multilevel_cut(&graph, &capacities, rng)));
        let mut parts = vec![Vec::new(); shares.len()];
        cut.parts.iter().enumerate().for_each(|(vertex, &part)| parts[part].push(vertex));
        parts
    }

    /// Coarsens, cuts the coarsest level, and refines the cut on the way back.
    fn multilevel_cut<'g>(&self, graph: &'g Hypergraph, capacities: &'g [usize], rng: &mut Rng) -> Cut<'g> {
        let target = COARSEST_PER_PART * capacities.len();
        let mut levels: Vec<(Hypergraph, Vec<usize>)> = Vec::new();
        loop {
            let finer = levels.last().map_or(graph, |level| &level.0);
            let level = (finer.len() > target).then(|| finer.coarsened(2 * graph.len() / target, rng));
            // Where hardly anything merges, more levels would only cost time.
            let Some(level) = level.filter(|level| 10 * level.0.len() < 9 * finer.len()) else { break };
            levels.push(level);
        }
        let level = |depth: usize| depth.checked_sub(1).map_or(graph, |index| &levels[index].0);
        let mut cut = lightest((0..FIRST_CUTS).map(|_| {
            let mut cut = Cut::grown(level(levels.len()), capacities, rng);
            cut.refine(self.passes, rng);
            cut
        }));
        for (depth, (_, images)) in levels.iter().enumerate().rev() {
            cut = Cut::new(level(depth), capacities, images.iter().map(|&image| cut.parts[image]).collect());
            cut.refine(self.passes, rng);
        }
        Cut::new(graph, capacities, cut.parts)
    }
}

fn lightest<'a>(cuts: impl Iterator<Item = Cut<'a>>) -> Cut<'a> {
    let weighed = cuts.map(|cut| (cut.weight(), cut));
    weighed.min_by(|a, b| a.0.total_cmp(&b.0)).expect("at least one cut is tried").1
}

/// The network of some of a graph's tensors.
fn restricted(graph: &WeightedGraph, members: &[usize]) -> WeightedGraph {
    let mut group_of = vec![OUTSIDE; graph.len()];
    members.iter().enumerate().for_each(|(group, &member)| group_of[member] = group);
    graph.grouped(&group_of, members.len())
}
