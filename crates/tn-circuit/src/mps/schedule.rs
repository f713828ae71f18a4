//! Gathers gates on sites into layers of steps that share no site.

use std::cmp::Reverse;
use std::ops::Range;

use super::pair;
use super::step::{Operator, Step};
use crate::matrix::Matrix;

/// Steps on different sites, from right to left. In that direction, restoring the canonical form behind one step
/// leaves it intact for the next.
pub(super) type Layer = Vec<Step>;

/// Steps as they are being gathered. One-qubit gates join a neighbouring step, and steps on one pair become one.
pub(super) struct Schedule {
    /// Each with the number of the earliest layer that it can be in.
    steps: Vec<(usize, Step)>,
    /// For each site, where in `steps` its last one is.
    latest: Vec<Option<usize>>,
    /// For each site, the product of its one-qubit gates that are in no step yet.
    waiting: Vec<Option<Matrix>>,
}

impl Schedule {
    pub(super) fn new(num_sites: usize) -> Self {
        Self { steps: Vec::new(), latest: vec![None; num_sites], waiting: vec![None; num_sites] }
    }

    pub(super) fn num_steps(&self) -> usize {
        self.steps.len()
    }

    pub(super) fn add_single(&mut self, site: usize, matrix: &Matrix) {
        self.waiting[site] = Some(matrix.after(&self.take_waiting(site)));
    }

    /// Adds a gate on two sites, of which the first is the high bit. Unless the gate is a product, they are neighbours.
    pub(super) fn add_pair(&mut self, sites: [usize; 2], matrix: &Matrix) {
        if let Some(factors) = pair::as_product(matrix) {
            self.add_single(sites[0], &factors[0]);
            self.add_single(sites[1], &factors[1]);
            return;
        }
        let first = sites[0].min(sites[1]);
        let ordered = if first == sites[0] { matrix.clone() } else { matrix.exchanged() };
        let matrix = ordered.after(&self.take_waiting(first).beside(&self.take_waiting(first + 1)));
        let is_shared = self.latest[first] == self.latest[first + 1];
        match self.latest[first].map(|index| &mut self.steps[index].1.operator) {
            Some(Operator::Pair(earlier)) if is_shared => *earlier = matrix.after(earlier),
            _ => self.push(Step { sites: first..first + 2, operator: Operator::Pair(matrix) }),
        }
    }

    /// Adds an [`Operator::Wide`], and returns the sites that it spans.
    pub(super) fn add_wide(
        &mut self,
        matrix: Matrix,
        targets: Range<usize>,
        controls: Vec<usize>,
    ) -> Range<usize> {
        targets.clone().chain(controls.iter().copied()).for_each(|site| self.flush(site));
        let start = controls.first().map_or(targets.start, |&control| control.min(targets.start));
        let end = controls.last().map_or(targets.end, |&control| targets.end.max(control + 1));
        self.push(Step { sites: start..end, operator: Operator::Wide { matrix, targets, controls } });
        start..end
    }

    /// The layers, in the order in which they run.
    pub(super) fn finish(mut self) -> Vec<Layer> {
        (0..self.waiting.len()).for_each(|site| self.flush(site));
        let num_layers = self.steps.iter().map(|(layer, _)| layer + 1).max().unwrap_or(0);
        let mut layers = vec![Layer::new(); num_layers];
        for (layer, step) in self.steps {
            layers[layer].push(step);
        }
        layers.iter_mut().for_each(|layer| layer.sort_unstable_by_key(|step| Reverse(step.sites.start)));
        layers
    }

    fn take_waiting(&mut self, site: usize) -> Matrix {
        self.waiting[site].take().unwrap_or_else(Matrix::identity)
    }

    /// Puts a site's waiting gates into its last step, or into a step of their own.
    fn flush(&mut self, site: usize) {
        let Some(matrix) = self.waiting[site].take() else { return };
        match self.latest[site].map(|index| &mut self.steps[index].1) {
            Some(Step { sites, operator: Operator::Pair(earlier) }) => {
                let identity = Matrix::identity();
                let both =
                    if sites.start == site { matrix.beside(&identity) } else { identity.beside(&matrix) };
                *earlier = both.after(earlier);
            }
            _ => self.push(Step { sites: site..site + 1, operator: Operator::Single(matrix) }),
        }
    }

    fn push(&mut self, step: Step) {
        let latest = &mut self.latest[step.sites.clone()];
        let layer = latest.iter().flatten().map(|&index| self.steps[index].0 + 1).max().unwrap_or(0);
        latest.fill(Some(self.steps.len()));
        self.steps.push((layer, step));
    }
}
