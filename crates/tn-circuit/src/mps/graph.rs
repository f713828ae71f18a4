//! Weighted edges between qubits, and their length when the qubits lie in a row.

use super::chain::Order;

/// Qubits, with an edge between those that share a gate.
#[derive(Clone)]
pub(super) struct Graph {
    /// For each qubit, its neighbours in ascending order, each with the weight of their edge.
    edges: Vec<Vec<(usize, f64)>>,
}

impl Graph {
    pub(super) fn new(num_qubits: usize) -> Self {
        Self { edges: vec![Vec::new(); num_qubits] }
    }

    pub(super) fn num_qubits(&self) -> usize {
        self.edges.len()
    }

    pub(super) fn neighbours(&self, qubit: usize) -> impl Iterator<Item = usize> {
        self.edges[qubit].iter().map(|&(neighbour, _)| neighbour)
    }

    /// Adds to the weight of the edge between two qubits.
    pub(super) fn link(&mut self, a: usize, b: usize, weight: f64) {
        for (own, other) in [(a, b), (b, a)] {
            let edges = &mut self.edges[own];
            match edges.binary_search_by_key(&other, |&(neighbour, _)| neighbour) {
                Ok(index) => edges[index].1 += weight,
                Err(index) => edges.insert(index, (other, weight)),
            }
        }
    }

    /// By how much the weighted length of all edges grows if the site `first` swaps with the next. The weight of the
    /// edges that cross the bond between those two sites grows by the same amount.
    pub(super) fn growth(&self, first: usize, order: &Order) -> f64 {
        let side = |other: usize| f64::from(other > first + 1) - f64::from(other < first);
        let pull_to_right = |site: usize| -> f64 {
            let edges = self.edges[order.qubits()[site]].iter();
            edges.map(|&(other, weight)| weight * side(order.site_of(other))).sum()
        };
        pull_to_right(first + 1) - pull_to_right(first)
    }
}
