//! What the annealer minimises: a sum over the steps and the intermediates of one slice.

use std::ops::Range;

use super::bits::{Log, ONE, Sizer, TABLES, Tables, to_log};
use super::state::{Node, Shape};
use crate::search::goal::Goal;

/// Energies are kept below 2^this by a common factor, since costs may pass the range of floats.
const HEADROOM: Log = 600 * ONE;

/// Prices steps and edges in multiply-adds, scaled by `2^-offset`.
pub(super) struct Energy {
    pub(super) tables: &'static Tables,
    pub(super) sizer: Sizer,
    spares_result: bool,
    offset: Log,
    per_element: f64,
    per_step: f64,
    /// The widest that an intermediate should be.
    pub(super) limit: Log,
    /// An intermediate just past the limit costs this much more than its size.
    pub(super) penalty: Log,
}

/// The energy of one slice.
#[derive(Clone, Copy)]
pub(super) struct Total {
    pub(super) cost: f64,
    pub(super) penalty: f64,
    pub(super) width: Log,
}

impl Energy {
    pub(super) fn new(goal: &Goal, sizer: Sizer) -> Self {
        let (per_element, per_step) = (goal.prices.per_element, goal.prices.per_step);
        Self {
            tables: &TABLES,
            sizer,
            spares_result: goal.spares_result,
            offset: 0,
            per_element,
            per_step,
            limit: to_log(goal.max_width.max(0.0)),
            penalty: 0,
        }
    }

    #[inline(always)]
    pub(super) fn without_rows(&self) -> Self {
        Self { sizer: Sizer::default(), ..*self }
    }

    #[inline(always)]
    pub(super) fn step(&self, work: Log) -> f64 {
        self.tables.exp2(self.sizer.total(work) - self.offset)
    }

    /// The price of a step whose three tensors have these sizes. Beside its work, that of one which runs row by row
    /// has the rows of tables that it reads more than once.
    #[inline(always)]
    pub(super) fn step_among(&self, work: Log, sizes: impl FnOnce() -> [Log; 3]) -> f64 {
        if !self.sizer.is_row_by_row(work) {
            return self.step(work);
        }
        let again = |size| self.tables.exp2(self.sizer.read(size) - self.offset) - self.step(size);
        self.step(work) + self.per_element * sizes().into_iter().map(again).sum::<f64>()
    }

    /// The same for a step of a tree.
    #[inline(always)]
    pub(super) fn node(&self, shape: &Shape, node: &Node) -> f64 {
        self.step_among(node.work(), || node.edges().map(|edge| shape.edges[edge].size))
    }

    /// The price of an intermediate: writing it, reading it, and being too wide.
    #[inline(always)]
    pub(super) fn edge(&self, size: Log) -> f64 {
        self.traffic(size) * 2.0 + self.excess(size)
    }

    #[inline(always)]
    pub(super) fn traffic(&self, size: Log) -> f64 {
        if self.per_element > 0.0 { self.per_element * self.step(size) } else { 0.0 }
    }

    /// Grows as the square of the size, so that slicing an edge lowers it even over all slices.
    #[inline(always)]
    fn excess(&self, size: Log) -> f64 {
        let past = self.sizer.held(size) - self.limit;
        if past > 0 {
            self.tables.exp2(self.sizer.total(size) + past + self.penalty - self.offset)
        } else {
            0.0
        }
    }

    /// The edges that the limit on width is for.
    pub(super) fn bounded_edges(&self, shape: &Shape) -> Range<usize> {
        shape.leaves + usize::from(self.spares_result)..shape.edges.len()
    }

    /// Chooses the common factor for this tree, and sums its energy.
    pub(super) fn total(&mut self, shape: &Shape) -> Total {
        let (leaves, inner) = shape.edges.split_at(shape.leaves);
        let bounded = &shape.edges[self.bounded_edges(shape)];
        let width = bounded.iter().map(|edge| self.sizer.held(edge.size)).max().unwrap_or(0);
        let most = shape.nodes.iter().map(|node| self.sizer.total(node.work())).max().unwrap_or(0);
        self.offset = (most.max(2 * width - self.limit) - HEADROOM).max(0);
        let mut cost = shape.nodes.iter().map(|node| self.node(shape, node)).sum::<f64>();
        if self.per_element > 0.0 {
            let traffic =
                |edges: &[super::state::Edge]| edges.iter().map(|edge| self.traffic(edge.size)).sum::<f64>();
            cost += traffic(leaves)
                + 2.0 * traffic(inner)
                + self.per_step * shape.nodes.len() as f64 * self.step(0);
        }
        let penalty =
            if width > self.limit { bounded.iter().map(|edge| self.excess(edge.size)).sum() } else { 0.0 };
        Total { cost, penalty, width }
    }

    /// log2 of an energy, without the common factor.
    pub(super) fn log2(&self, energy: f64) -> f64 {
        energy.log2() + f64::from(self.offset) / f64::from(ONE)
    }
}
