//! The order in which the qubits start, chosen from the graph of their interactions.
//!
//! Each candidate is a breadth-first walk through the graph, improved by moving single qubits to where their edges are
//! shortest. The router then tries the candidates and the user's order, and the one that needs the fewest steps wins.

use super::budget::Budget;
use super::chain::Order;
use super::route::Router;
use crate::Result;
use crate::gate::Gate;

/// The most candidates beside the user's order. More may save a few swaps, and each costs a trial run of the router.
const MAX_CANDIDATES: usize = 12;
/// There are fewer candidates if their number times the qubits and gates would pass this, which bounds their time.
const MAX_CANDIDATE_WORK: usize = 1 << 13;
/// A qubit is tried at up to this many sites to each side. More find shorter edges in wide graphs, and take longer.
const MAX_MOVE: usize = 32;
/// The most rounds in which every qubit may move. Later rounds gain little.
const MAX_ROUNDS: usize = 8;
/// Another order must need at most this share of the steps of the user's, in which tensors and entropies come cheaper.
const MAX_SHARE_OF_STEPS: f64 = 0.9;

/// A good order in which to start these fused gates.
pub(super) fn initial_order(num_qubits: usize, gates: &[Gate], budget: &mut Budget<'_>) -> Result<Order> {
    let natural = Order::natural(num_qubits);
    let graph = Graph::new(num_qubits, gates);
    if graph.edges.iter().enumerate().all(|(a, edges)| edges.iter().all(|&(b, _)| a.abs_diff(b) == 1)) {
        return Ok(natural);
    }
    let mut least_cost = MAX_SHARE_OF_STEPS * cost(gates, &natural);
    let mut best = natural;
    let num_candidates =
        (MAX_CANDIDATE_WORK / (num_qubits + gates.len())).clamp(1, MAX_CANDIDATES).min(num_qubits);
    for candidate in 0..num_candidates {
        let mut order = graph.walk(candidate * num_qubits / num_candidates);
        graph.shorten(&mut order, budget)?;
        let cost = cost(gates, &order);
        if cost < least_cost {
            least_cost = cost;
            best = order;
        }
    }
    Ok(best)
}

/// The number of splits that the gates need from this order. For a long circuit it is extrapolated from the start.
fn cost(gates: &[Gate], order: &Order) -> f64 {
    let mut router = Router::new(gates, order.clone());
    let layers = router.next_layers().unwrap_or_default();
    let num_splits: usize = layers.iter().flatten().map(|step| step.sites.len() - 1).sum();
    num_splits as f64 / router.share_done()
}

/// The qubits, with an edge between those that share a gate. A gate on many qubits is a path through them.
struct Graph {
    /// For each qubit, its neighbours, each with the number of gates that they share.
    edges: Vec<Vec<(usize, i64)>>,
}

impl Graph {
    fn new(num_qubits: usize, gates: &[Gate]) -> Self {
        let mut neighbours = vec![Vec::new(); num_qubits];
        for pair in gates.iter().flat_map(|gate| gate.qubits.windows(2)) {
            neighbours[pair[0]].push(pair[1]);
            neighbours[pair[1]].push(pair[0]);
        }
        let counted = |mut neighbours: Vec<usize>| {
            neighbours.sort_unstable();
            neighbours.chunk_by(usize::eq).map(|run| (run[0], run.len() as i64)).collect()
        };
        Self { edges: neighbours.into_iter().map(counted).collect() }
    }

    /// Each connected part in turn, breadth first from the qubit that is farthest from its first one after `offset`.
    fn walk(&self, offset: usize) -> Order {
        let len = self.edges.len();
        let mut is_probed = vec![false; len];
        let mut is_placed = vec![false; len];
        let mut qubits = Vec::with_capacity(len);
        for start in (offset..len).chain(0..offset) {
            if !is_placed[start] {
                let farthest = self.breadth_first(start, &mut is_probed).pop().unwrap_or(start);
                qubits.extend(self.breadth_first(farthest, &mut is_placed));
            }
        }
        Order::new(qubits)
    }

    fn breadth_first(&self, start: usize, is_seen: &mut [bool]) -> Vec<usize> {
        is_seen[start] = true;
        let mut found = vec![start];
        let mut next = 0;
        while let Some(&qubit) = found.get(next) {
            let neighbours = self.edges[qubit].iter().map(|&(neighbour, _)| neighbour);
            found.extend(neighbours.filter(|&neighbour| !std::mem::replace(&mut is_seen[neighbour], true)));
            next += 1;
        }
        found
    }

    /// Moves qubits while that lowers the total length of the edges.
    fn shorten(&self, order: &mut Order, budget: &mut Budget<'_>) -> Result<()> {
        for _ in 0..MAX_ROUNDS {
            let mut has_moved = false;
            for qubit in (0..self.edges.len()).filter(|&qubit| !self.edges[qubit].is_empty()) {
                budget.tick()?;
                has_moved |= self.move_to_best_site(qubit, order);
            }
            if !has_moved {
                break;
            }
        }
        Ok(())
    }

    /// Slides a qubit over the sites near it, leaves it at the best, and says whether that is another one.
    fn move_to_best_site(&self, qubit: usize, order: &mut Order) -> bool {
        let home = order.site_of(qubit);
        let start = home.saturating_sub(MAX_MOVE);
        let end = (home + MAX_MOVE).min(self.edges.len() - 1);
        // The change in the total length since the qubit left home.
        let mut growth: i64 = (start..home).rev().map(|first| self.exchange(first, order)).sum();
        let mut best = (0, home);
        for site in start..=end {
            if growth < best.0 {
                best = (growth, site);
            }
            if site < end {
                growth += self.exchange(site, order);
            }
        }
        (best.1..end).rev().for_each(|first| order.exchange(first, first + 1));
        best.1 != home
    }

    /// Exchanges the site `first` with the next, and returns by how much the total length of the edges has grown.
    fn exchange(&self, first: usize, order: &mut Order) -> i64 {
        let pull_to_right = |site: usize| -> i64 {
            let side = |other: usize| i64::from(other > first + 1) - i64::from(other < first);
            self.edges[order.qubits()[site]]
                .iter()
                .map(|&(other, count)| count * side(order.site_of(other)))
                .sum()
        };
        let growth = pull_to_right(first + 1) - pull_to_right(first);
        order.exchange(first, first + 1);
        growth
    }
}
