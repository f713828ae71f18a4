//! What the search minimises, and trees with their scores.

use super::graph::WeightedGraph;
use super::tree::{Measures, Tree};
use crate::cost::log2_sum;
use crate::{Context, CostFunction, Method};

/// Slack for rounding in sums of logarithms.
pub(super) const ROUNDING: f64 = 1e-9;
/// Bits of cost charged for each bit of width that is still to be sliced away.
const SLICING_CHARGE: f64 = 0.75;
/// The same where no slices are to be added after the search: width then comes before cost.
const OVERSIZE_CHARGE: f64 = 100.0;

/// The price of a step, in multiply-adds.
#[derive(Clone, Copy, Default)]
pub(super) struct Prices {
    /// Of reading or writing one element.
    pub(super) per_element: f64,
    /// Of starting a step.
    pub(super) per_step: f64,
}

impl Prices {
    /// The price of a step with this many multiply-adds and elements moved, where one is `unit`.
    pub(super) fn step(&self, work: f64, moved: f64, unit: f64) -> f64 {
        work.max(self.per_element * moved) + self.per_step * unit
    }
}

/// The objective and the bound on width.
#[derive(Clone, Copy)]
pub(super) struct Goal {
    pub(super) prices: Prices,
    /// The device's prices, which `prices` equals if the objective is time.
    pub(super) device: Prices,
    pub(super) multiply_adds_per_second: f64,
    pub(super) max_width: f64,
    /// Whether the result may be wider than that. It is in memory as a whole, however it is sliced.
    pub(super) spares_result: bool,
    pub(super) may_slice: bool,
    /// Whether trees get their slices only after the search, so that a too wide one is still in the running.
    pub(super) slices_later: bool,
}

/// A tree and its sliced modes, scored.
#[derive(Clone)]
pub(super) struct Candidate {
    pub(super) tree: Tree,
    pub(super) sliced: Vec<u32>,
    /// The method that made the tree's first form.
    pub(super) method: Method,
    /// log2 of the objective, with a charge for any width past the bound.
    pub(super) score: f64,
    pub(super) log2_cost: f64,
    pub(super) width: f64,
    /// The running time of all slices.
    pub(super) seconds: f64,
}

impl Goal {
    /// A goal with no bound on width.
    pub(super) fn new(cost_function: Option<CostFunction>, context: &Context<'_>, may_slice: bool) -> Self {
        let rates = context.rates.unwrap_or_default();
        let multiply_adds_per_second = rates.flops_per_second / context.flops_per_multiply_add();
        let device = Prices {
            per_element: context.element_size as f64 / rates.bytes_per_second * multiply_adds_per_second,
            per_step: rates.seconds_per_step * multiply_adds_per_second,
        };
        let is_time =
            cost_function.map_or(context.rates.is_some(), |function| function == CostFunction::Time);
        let prices = if is_time { device } else { Prices::default() };
        Self {
            prices,
            device,
            multiply_adds_per_second,
            max_width: f64::INFINITY,
            spares_result: false,
            may_slice,
            slices_later: may_slice,
        }
    }

    pub(super) fn score(
        &self,
        graph: &WeightedGraph,
        tree: Tree,
        sliced: Vec<u32>,
        method: Method,
    ) -> Candidate {
        let slices = graph.size(&sliced);
        let Measures { profile, width, log2_reads } = match sliced.is_empty() {
            true => tree.measure(graph, self.spares_result),
            false => tree.measure(&graph.without(&sliced), self.spares_result),
        };
        let most = profile.works.iter().copied().fold(0.0, f64::max);
        let scaled = |log: f64| (log - most).exp2();
        let read = |id: usize| scaled(profile.sizes[id] + log2_reads.get(id).unwrap_or(&0.0));
        let (mut objective, mut time, unit) = (0.0, 0.0, scaled(0.0));
        for (step, (&[a, b], &work)) in tree.pairs.iter().zip(&profile.works).enumerate() {
            let moved = read(a) + read(b) + scaled(profile.sizes[tree.leaves + step]);
            objective += self.prices.step(scaled(work), moved, unit);
            time += self.device.step(scaled(work), moved, unit);
        }
        let charge = if self.slices_later { SLICING_CHARGE } else { OVERSIZE_CHARGE };
        Candidate {
            score: objective.log2() + most + slices + charge * (width - self.max_width - ROUNDING).max(0.0),
            log2_cost: log2_sum(&profile.works) + slices,
            seconds: time * (most + slices).exp2() / self.multiply_adds_per_second,
            tree,
            sliced,
            method,
            width,
        }
    }
}
