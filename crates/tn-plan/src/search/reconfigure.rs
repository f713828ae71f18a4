//! Subtree reconfiguration: solving the windows around the costliest steps exactly.

use fastrand::Rng;

use super::budget::Stop;
use super::exact;
use super::forest::Forest;
use super::goal::{Goal, ROUNDING};
use super::graph::WeightedGraph;
use super::queue::Queue;
use super::tree::Tree;
use super::window::{Editable, Window};
use crate::cost::merge;
use crate::{Method, ReconfigOptions};

/// Trees whose intermediates have more modes than this in all are left alone, to bound memory.
const MAX_LEGS: f64 = 16e6;
/// Noise, in bits, on the choice of a window's steps, so that a second visit tries another window.
const NOISE: f64 = 2.0;
/// Each visit lowers a step's turn by this many bits, so that cheaper steps come up too.
const FATIGUE: f64 = 4.0;
/// Steps are visited until their turn is this many bits below the costliest.
const DEPTH: f64 = 16.0;

struct Reconfigurer<'a> {
    graph: &'a WeightedGraph,
    goal: Goal,
    tree: Editable,
    legs: Vec<Vec<u32>>,
}

/// Improves a tree without widening it past its own width or the goal's.
pub(super) fn improve(
    graph: &WeightedGraph,
    tree: Tree,
    goal: &Goal,
    options: &ReconfigOptions,
    stop: Stop<'_>,
    rng: &mut Rng,
) -> Tree {
    if options.num_iterations == 0 || stop.is_due() {
        return tree;
    }
    let (mut forest, mut legs, mut count) = (Forest::new(graph), graph.tensors.clone(), 0.0);
    for &[a, b] in &tree.pairs {
        let id = forest.join(a, b);
        legs.push(forest.legs(id).to_vec());
        count += legs[id].len() as f64;
        if count > MAX_LEGS {
            return tree;
        }
    }
    let steps = tree.leaves..=tree.root();
    let max_width = steps.clone().map(|id| forest.size(id)).fold(goal.max_width, f64::max);
    let mut state =
        Reconfigurer { graph, goal: Goal { max_width, ..*goal }, tree: Editable::new(&tree), legs };
    let mut turns = Queue::new();
    let mut most = 0.0_f64;
    for node in steps {
        most = most.max(state.work(node));
        turns.push(-state.work(node), (node, 0));
    }
    for _ in 0..options.num_iterations {
        let Some((node, visits)) = turns.pop().filter(|_| !stop.is_due()) else { break };
        let window =
            state.tree.window(node, options.num_leaves, |node| Some(state.work(node) + NOISE * rng.f64()));
        let visits = if state.solve(&window) { 0 } else { visits + 1 };
        let turn = state.work(node) - FATIGUE * f64::from(visits);
        if turn > most - DEPTH {
            turns.push(-turn, (node, visits));
        }
    }
    state.tree.tree()
}

impl Reconfigurer<'_> {
    fn work(&self, node: usize) -> f64 {
        let ([a, b], mut work) = (self.tree.children(node), 0.0);
        merge(&self.legs[a], &self.legs[b], |mode, _| work += self.graph.weights[mode as usize]);
        work
    }

    /// Puts the best tree in the window's place, and says whether that is better than what was there.
    fn solve(&mut self, window: &Window) -> bool {
        let inputs = window.inputs.iter().map(|&input| self.legs[input].clone()).collect();
        let (own, modes) = self.graph.renumbered(inputs, self.legs[window.top()].clone());
        let Some(best) = exact::tree(&own, &self.goal) else { return false };
        let [old, new] = [self.tree.subtree(window), best]
            .map(|tree| self.goal.score(&own, tree, Vec::new(), Method::Exact));
        if new.score > old.score - ROUNDING {
            return false;
        }
        self.tree.replace(window, &new.tree);
        let mut forest = Forest::new(&own);
        for (&node, &[a, b]) in window.nodes.iter().zip(&new.tree.pairs) {
            let id = forest.join(a, b);
            self.legs[node] = forest.legs(id).iter().map(|&mode| modes[mode as usize]).collect();
            self.legs[node].sort_unstable();
        }
        true
    }
}
