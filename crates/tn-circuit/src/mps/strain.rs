//! A cheap model of the entanglement across each bond, by which routes are compared before any tensor is touched.
//!
//! The load of a bond is the total strength of the gates so far that have one qubit on each side of it. A split at a
//! bond with a high load is slow, and is where truncation loses most.

use std::ops::Range;

use super::chain::Order;
use super::graph::Graph;

/// A split costs its bond's load to this power. A higher one looks more to the worst bond, and less to the number of
/// splits. From 2 to 4 the choices gave about the same fidelity on random, lattice and QAOA circuits.
pub(super) const POWER: i32 = 3;

/// The loads of a chain's bonds, as gates and swaps change them.
pub(super) struct Strain {
    /// The gates so far, between qubits that are named by the sites at which they started.
    graph: Graph,
    order: Order,
    /// The load of the bond after each site.
    loads: Vec<f64>,
    cost: f64,
}

impl Strain {
    pub(super) fn new(num_sites: usize) -> Self {
        Self {
            graph: Graph::new(num_sites),
            order: Order::natural(num_sites),
            loads: vec![0.0; num_sites],
            cost: 0.0,
        }
    }

    /// The cost of all splits so far.
    pub(super) fn cost(&self) -> f64 {
        self.cost
    }

    /// By how much the load of a bond grows if its two sites swap. `first` is the one on the left.
    pub(super) fn growth(&self, first: usize) -> f64 {
        self.graph.growth(first, &self.order)
    }

    /// Notes a gate of this strength between the first and the last of `sites`.
    pub(super) fn link(&mut self, sites: Range<usize>, strength: f64) {
        let last = sites.end - 1;
        self.graph.link(self.order.qubits()[sites.start], self.order.qubits()[last], strength);
        self.loads[sites.start..last].iter_mut().for_each(|load| *load += strength);
    }

    /// Notes that the site `first` swaps with the next.
    pub(super) fn swap(&mut self, first: usize) {
        self.loads[first] += self.growth(first);
        self.order.exchange(first, first + 1);
    }

    /// Notes a split of every bond between these sites.
    pub(super) fn split(&mut self, sites: Range<usize>) {
        // Even a split with no load takes time.
        self.cost +=
            self.loads[sites.start..sites.end - 1].iter().map(|load| (1.0 + load).powi(POWER)).sum::<f64>();
    }
}
