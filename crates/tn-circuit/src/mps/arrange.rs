//! The order in which the qubits start, chosen from the graph of their interactions.
//!
//! Each candidate is a breadth-first walk through the graph, improved by moving single qubits to where their edges are
//! shortest. The router then tries the candidates and the user's order, and the route of the least cost wins.

use super::budget::Budget;
use super::chain::Order;
use super::graph::Graph;
use super::route::{Router, Style};
use crate::Result;
use crate::gate::Gate;

/// The most orders beside the user's. More may find a better route, and each costs trial runs of the router.
const MAX_CANDIDATES: usize = 8;
/// There are fewer candidates if their number times the qubits and gates would pass this, which bounds their time.
const MAX_CANDIDATE_WORK: usize = 1 << 13;
/// Routes are compared on at most this many gates. More judge a long circuit better, and take time and memory.
const MAX_TRIED_GATES: usize = 1 << 15;
/// A qubit is tried at up to this many sites to each side. More find shorter edges in wide graphs, and take longer.
const MAX_MOVE: usize = 32;
/// The most rounds in which every qubit may move. Later rounds gain little.
const MAX_ROUNDS: usize = 8;
/// Another order must have at most this share of the cost of the user's, in which tensors and entropies come cheaper.
const MAX_SHARE_OF_COST: f64 = 0.9;

/// A good order in which to start these fused gates on a product state, and the style of routing that suits it.
pub(super) fn start(num_qubits: usize, gates: &[Gate], budget: &mut Budget<'_>) -> Result<(Order, Style)> {
    let mut best = (Order::natural(num_qubits), Style::default());
    // A gate on many qubits is a path through them.
    let pairs = || gates.iter().flat_map(|gate| gate.qubits.windows(2));
    if pairs().all(|pair| pair[0].abs_diff(pair[1]) == 1) {
        return Ok(best);
    }
    let mut graph = Graph::new(num_qubits);
    pairs().for_each(|pair| graph.link(pair[0], pair[1], 1.0));

    let mut orders = vec![best.0.clone()];
    let num_candidates = (MAX_CANDIDATE_WORK / (num_qubits + gates.len())).clamp(1, MAX_CANDIDATES);
    for candidate in 0..num_candidates {
        let mut order = walk(&graph, candidate * num_qubits / num_candidates);
        shorten(&graph, &mut order, budget)?;
        if !orders.contains(&order) {
            orders.push(order);
        }
    }
    let tried_gates = &gates[..gates.len().min(MAX_TRIED_GATES)];
    let mut least_cost = f64::INFINITY;
    for (index, order) in orders.into_iter().enumerate() {
        budget.tick()?;
        let share = if index == 0 { MAX_SHARE_OF_COST } else { 1.0 };
        let mut costs = Style::ALL.map(|style| (style, 0.0));
        budget.resources().for_each(&mut costs, |_, (style, cost)| -> Result<()> {
            *cost = share * Router::trial(tried_gates, order.clone(), *style);
            Ok(())
        })?;
        for (style, cost) in costs {
            if cost < least_cost {
                least_cost = cost;
                best = (order.clone(), style);
            }
        }
    }
    Ok(best)
}

/// Each connected part in turn, breadth first from the qubit that is farthest from its first one after `offset`.
fn walk(graph: &Graph, offset: usize) -> Order {
    let len = graph.num_qubits();
    let mut is_probed = vec![false; len];
    let mut is_placed = vec![false; len];
    let mut qubits = Vec::with_capacity(len);
    for start in (offset..len).chain(0..offset) {
        if !is_placed[start] {
            let farthest = breadth_first(graph, start, &mut is_probed).pop().unwrap_or(start);
            qubits.extend(breadth_first(graph, farthest, &mut is_placed));
        }
    }
    Order::new(qubits)
}

fn breadth_first(graph: &Graph, start: usize, is_seen: &mut [bool]) -> Vec<usize> {
    is_seen[start] = true;
    let mut found = vec![start];
    let mut next = 0;
    while let Some(&qubit) = found.get(next) {
        found.extend(graph.neighbours(qubit).filter(|&other| !std::mem::replace(&mut is_seen[other], true)));
        next += 1;
    }
    found
}

/// Moves qubits while that lowers the total length of the edges.
fn shorten(graph: &Graph, order: &mut Order, budget: &mut Budget<'_>) -> Result<()> {
    for _ in 0..MAX_ROUNDS {
        let mut has_moved = false;
        for qubit in (0..graph.num_qubits()).filter(|&qubit| graph.neighbours(qubit).next().is_some()) {
            budget.tick()?;
            has_moved |= move_to_best_site(graph, qubit, order);
        }
        if !has_moved {
            break;
        }
    }
    Ok(())
}

/// Slides a qubit over the sites near it, leaves it at the best, and says whether that is another one.
fn move_to_best_site(graph: &Graph, qubit: usize, order: &mut Order) -> bool {
    let home = order.site_of(qubit);
    let start = home.saturating_sub(MAX_MOVE);
    let end = (home + MAX_MOVE).min(graph.num_qubits() - 1);
    let mut swap = |first: usize| {
        let growth = graph.growth(first, order);
        order.exchange(first, first + 1);
        growth
    };
    // The change in the total length since the qubit left home.
    let mut growth: f64 = (start..home).rev().map(&mut swap).sum();
    let mut best = (0.0, home);
    for site in start..=end {
        if growth < best.0 {
            best = (growth, site);
        }
        if site < end {
            growth += swap(site);
        }
    }
    (best.1..end).rev().for_each(|first| order.exchange(first, first + 1));
    best.1 != home
}
