//! Simulated annealing of a tree and its slices, after Kalachev, Panteleev and Yung (arXiv:2108.05665).
//!
//! A move is judged by the steps that it changes, not by the total, so cheap and costly parts of the tree
//! improve together.

mod bits;
mod energy;
mod large;
mod moves;
mod slices;
mod state;

use std::time::Instant;

use fastrand::Rng;

use self::bits::{Layout, Log, MAX_BITS, to_log};
use self::energy::{Energy, Total};
use self::moves::{Heat, Scratch};
use self::slices::Slicer;
use self::state::{Shape, State};
use super::budget::{Effort, Stop};
use super::goal::Goal;
use super::graph::WeightedGraph;
use super::tree::Tree;

/// Graphs whose sets need more blocks than this are annealed one window at a time.
const MAX_BLOCKS: usize = 14;
/// Sweeps between two updates of the temperature, the best tree and the slices.
const SWEEPS: usize = 6;
/// Edges below this part of the tree's width get only one of those sweeps, which leaves more for the stems.
const FOCUS: f64 = 0.45;
/// The temperature in bits at which cooling ends, for extents of 2.
const LAST_TEMPERATURE: f64 = 0.04;
/// Temperatures grow as this power of the modes' mean weight, since moves then come in larger steps.
const WEIGHT_POWER: f64 = 0.7;
/// Subtrees with more modes than this are not carried: they seldom find a better place.
const MAX_CARRIED_MODES: f64 = 24.0;
/// The temperature of slice moves, over that of the others. Hotter ones undo the tree's fit to its slices.
const SLICE_HEAT: f64 = 0.15;
/// The last part of a run, in which the temperature falls to zero.
const QUENCH: f64 = 0.05;
/// The part of a run over which the bound on width comes down from the first tree's to the goal's.
const TIGHTENING: f64 = 0.3;
/// The [`Energy::penalty`] in bits at the start of a run, where a too wide tree may still be worth passing through.
const FIRST_PENALTY: f64 = -2.0;
/// The same at the end.
const LAST_PENALTY: f64 = 6.0;

/// The course of one run.
#[derive(Clone, Copy)]
pub(super) struct Schedule<'a> {
    /// The first temperature in bits: near 2 the tree forgets all but its main cut, near 0.2 only details.
    pub(super) temperature: f64,
    pub(super) effort: Effort,
    pub(super) stop: Stop<'a>,
}

/// Whether runs on this graph choose its slices.
pub(super) fn chooses_slices(graph: &WeightedGraph) -> bool {
    Layout::new(graph).weights.len() <= MAX_BLOCKS && !is_too_heavy(graph)
}

/// How many moves on a small graph take as long as one on this. About half of a move's time on one block of modes
/// is spent on that block, as measured on Zen 3.
pub(super) fn move_cost(graph: &WeightedGraph) -> f64 {
    let blocks = Layout::new(graph).weights.len();
    (1 + if blocks > MAX_BLOCKS { large::WINDOW_BLOCKS } else { blocks }) as f64 / 2.0
}

fn is_too_heavy(graph: &WeightedGraph) -> bool {
    graph.weights.iter().sum::<f64>() > MAX_BITS
}

/// The best tree and sliced modes that a run from these meets.
pub(super) fn run(
    graph: &WeightedGraph,
    tree: &Tree,
    sliced: &[u32],
    goal: &Goal,
    schedule: Schedule<'_>,
    rng: &mut Rng,
) -> (Tree, Vec<u32>) {
    let layout = Layout::new(graph);
    if layout.weights.len() > MAX_BLOCKS {
        return (large::run(graph, tree, goal, schedule, rng), Vec::new());
    }
    run_whole(graph, &layout, tree, sliced, goal, schedule, rng)
}

fn run_whole(
    graph: &WeightedGraph,
    layout: &Layout,
    tree: &Tree,
    sliced: &[u32],
    goal: &Goal,
    schedule: Schedule<'_>,
    rng: &mut Rng,
) -> (Tree, Vec<u32>) {
    if is_too_heavy(graph) {
        return (tree.clone(), sliced.to_vec());
    }
    let mut state = State::new(graph, layout, tree);
    sliced.iter().for_each(|&mode| state.toggle_slice(layout.bit_of[mode as usize]));
    let best = Annealer::new(state, goal).run(schedule, rng);
    let mut is_sliced = vec![false; layout.bits()];
    best.sliced.iter().for_each(|&bit| is_sliced[bit] = true);
    let modes = (0..graph.weights.len() as u32).filter(|&mode| is_sliced[layout.bit_of[mode as usize]]);
    (best.shape.tree(), modes.collect())
}

struct Best {
    /// The width past the bound, then log2 of the cost of all slices.
    rank: (Log, f64),
    shape: Shape,
    sliced: Vec<usize>,
}

struct Annealer<'a> {
    state: State<'a>,
    energy: Energy,
    /// The goal's bound on width, which the energy's reaches by and by.
    limit: Log,
    slicer: Option<Slicer>,
    best: Best,
}

impl<'a> Annealer<'a> {
    fn new(state: State<'a>, goal: &Goal) -> Self {
        let energy = Energy::new(goal, state.layout.sizer);
        let best = Best { rank: (Log::MAX, 0.0), shape: state.shape.clone(), sliced: Vec::new() };
        Self { slicer: goal.may_slice.then(Slicer::default), limit: energy.limit, state, energy, best }
    }

    fn run(mut self, schedule: Schedule<'_>, rng: &mut Rng) -> Best {
        let (start, mut moves, mut scratch) = (Instant::now(), 0, Scratch::default());
        let excess = f64::from((self.record().width - self.limit).max(0));
        let unit = self.state.layout.typical_weight.powf(WEIGHT_POWER);
        let max_carried = to_log(MAX_CARRIED_MODES * self.state.layout.typical_weight);
        loop {
            let spent = schedule.effort.spent(start, moves);
            if spent >= 1.0 || schedule.stop.is_due() {
                break;
            }
            let cooling = (LAST_TEMPERATURE / schedule.temperature).min(1.0).powf(spent);
            let temperature = unit * schedule.temperature * cooling * ((1.0 - spent) / QUENCH).min(1.0);
            self.energy.limit = self.limit + (excess * (1.0 - spent / TIGHTENING).max(0.0)) as Log;
            self.energy.penalty = to_log(FIRST_PENALTY + (LAST_PENALTY - FIRST_PENALTY) * spent);
            if let Some(slicer) = &mut self.slicer {
                moves +=
                    slicer.step(&mut self.state, &mut self.energy, (temperature * SLICE_HEAT) as f32, rng);
            }
            let min_rotated = (f64::from(self.record().width) * FOCUS) as Log;
            let heat = Heat { temperature: temperature as f32, min_rotated, max_carried };
            moves += moves::sweep(&mut self.state, &self.energy, heat, SWEEPS, &mut scratch, rng);
        }
        tracing::trace!(moves, "annealed");
        self.energy.limit = self.limit;
        if let Some(slicer) = &mut self.slicer {
            slicer.enforce(&mut self.state, &mut self.energy, schedule.stop, rng);
        }
        self.record();
        self.best
    }

    /// Keeps the present tree if it is the best so far.
    fn record(&mut self) -> Total {
        let total = self.energy.total(&self.state.shape);
        let rank =
            ((total.width - self.limit).max(0), self.energy.log2(total.cost) + self.state.log2_slices());
        if rank < self.best.rank {
            self.best.rank = rank;
            self.best.shape.nodes.copy_from_slice(&self.state.shape.nodes);
            self.best.shape.edges.copy_from_slice(&self.state.shape.edges);
            self.best.sliced.clone_from(&self.state.sliced);
        }
        total
    }
}

#[cfg(test)]
mod tests;
