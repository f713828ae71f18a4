//! Annealing for networks with too many modes for one set of bits: one window of the tree at a time.

use fastrand::Rng;

use super::bits::Layout;
use super::{Schedule, run_whole};
use crate::search::goal::Goal;
use crate::search::graph::WeightedGraph;
use crate::search::tree::Tree;
use crate::search::window::{Editable, Window};

/// The most inputs of a window. Larger ones move tensors further, but each move is slower.
const WINDOW_INPUTS: usize = 1000;
/// About the blocks that the modes of such a window fill.
pub(super) const WINDOW_BLOCKS: usize = 4;
/// Moves for each input, below which a window is not worth cutting out.
const MIN_MOVES_PER_INPUT: f64 = 100.0;
/// Moves for each input of the costliest window, after which the windows are drawn afresh.
const PASS_MOVES_PER_INPUT: f64 = 4000.0;
/// Noise, in bits, on the choice of a window's steps, so that each pass draws other borders.
const NOISE: f64 = 1.0;

/// Anneals the costly parts of a tree, in passes. Slicing is left to the caller.
pub(super) fn run(
    graph: &WeightedGraph,
    tree: &Tree,
    goal: &Goal,
    mut schedule: Schedule<'_>,
    rng: &mut Rng,
) -> Tree {
    let max_width = if goal.may_slice { f64::INFINITY } else { goal.max_width };
    let goal = Goal { may_slice: false, slices_later: false, spares_result: false, max_width, ..*goal };
    let mut tree = tree.clone();
    while schedule.effort.moves(1) > MIN_MOVES_PER_INPUT * WINDOW_INPUTS as f64 && !schedule.stop.is_due() {
        let mut editable = Editable::new(&tree);
        let windows = windows(&editable, &tree.profile(graph).works, rng);
        let mut claims: f64 = windows.iter().map(|(_, claim)| claim).sum();
        let moves = PASS_MOVES_PER_INPUT * WINDOW_INPUTS as f64 * claims;
        let mut effort = schedule.effort.take((moves / schedule.effort.moves(1)).min(1.0));
        for (window, claim) in windows {
            let effort = effort.take((claim / claims).min(1.0));
            claims -= claim;
            let inputs = window.inputs.len();
            if inputs > 2 && effort.moves(1) > MIN_MOVES_PER_INPUT * inputs as f64 && !schedule.stop.is_due()
            {
                let own = graph.grouped(&tree.groups(&window.inputs), inputs);
                let (start, schedule) = (editable.subtree(&window), Schedule { effort, ..schedule });
                editable.replace(
                    &window,
                    &run_whole(&own, &Layout::new(&own), &start, &[], &goal, schedule, rng).0,
                );
            }
        }
        tree = editable.tree();
    }
    tree
}

/// Disjoint windows around the costliest steps, each with its claim on the effort; the first claims about 1.
fn windows(tree: &Editable, works: &[f64], rng: &mut Rng) -> Vec<(Window, f64)> {
    /// Windows this many bits below the costliest get no effort.
    const DEPTH: f64 = 12.0;
    let leaves = works.len() + 1;
    let mut seeds: Vec<_> = works.iter().map(|work| work + NOISE * rng.f64()).zip(0..).collect();
    seeds.sort_by(|a, b| b.0.total_cmp(&a.0));
    let (mut taken, mut windows) = (vec![false; works.len()], Vec::new());
    for &(work, step) in seeds.iter().take_while(|seed| seed.0 > seeds[0].0 - DEPTH) {
        if !taken[step] {
            let priority =
                |node: usize| (!taken[node - leaves]).then(|| works[node - leaves] + NOISE * rng.f64());
            let window = tree.window(leaves + step, WINDOW_INPUTS, priority);
            window.nodes.iter().for_each(|&node| taken[node - leaves] = true);
            let filled = window.inputs.len() as f64 / WINDOW_INPUTS as f64;
            windows.push((window, filled * ((work - seeds[0].0) / 4.0).exp2()));
        }
    }
    windows
}
