//! The network that serves every row: the model's tables, and an indicator for each variable that a row may set.

use tn::plan::Plan;
use tn::{DType, JobOptions, Resources};

use super::Rows;
use crate::Result;
use crate::barren::Holders;
use crate::domains::Domains;
use crate::planning::search;
use crate::tables::{Tables, places, structure};
use crate::weights::Weights;

/// The time of one row's forward and reverse pass, in passes of the planner's model. More make the search longer.
const PASSES_PER_ROW: f64 = 3.0;

/// An operand over one variable and the rows, with a 1 at each value that the row allows.
pub(super) struct Indicator {
    pub variable: usize,
    pub is_observed: bool,
    /// Whether Z's gradient by it is needed, which is the variable's marginal.
    pub is_wanted: bool,
}

/// An operand that stands for a table of the model.
pub(super) struct Constant {
    scope: Vec<usize>,
    /// The largest is 1.
    weights: Vec<f64>,
    /// With each constant divided by its bound, no intermediate and no gradient is above 1.
    pub bound: f64,
    /// The variables of the scope that some row leaves unobserved.
    pub free: Vec<usize>,
    /// Whether it has the mode of the rows, in place of the variables that every row observes.
    pub has_rows: bool,
}

impl Constant {
    /// Its weights over `divisor`, for a block that starts with `rows`. The mode of the rows is the fastest.
    pub(super) fn gather(
        &self,
        network: &RowNetwork<'_>,
        rows: &[usize],
        block: usize,
        divisor: f64,
    ) -> Vec<f64> {
        let mut starts = vec![0; if self.has_rows { block } else { 1 }];
        let mut offsets = vec![0];
        let mut stride = self.weights.len();
        for &variable in &self.scope {
            let domain = &network.domains[variable];
            stride /= domain.len();
            if self.free.contains(&variable) {
                let along = |offset: usize| (0..domain.len()).map(move |place| offset + place * stride);
                offsets = offsets.into_iter().flat_map(along).collect();
                continue;
            }
            for (start, &row) in starts.iter_mut().zip(rows) {
                let seen = network.rows.value(row, variable);
                *start += stride * domain.partition_point(|&value| Some(value) < seen);
            }
        }
        let lanes = |offset: usize| starts.iter().map(move |start| self.weights[start + offset] / divisor);
        offsets.into_iter().flat_map(lanes).collect()
    }
}

pub(super) struct RowNetwork<'a> {
    pub rows: Rows<'a>,
    /// The variables whose marginals are asked for, in the order of the answer.
    pub wanted: Vec<usize>,
    pub domains: Domains,
    /// The first operands.
    pub indicators: Vec<Indicator>,
    pub constants: Vec<Constant>,
    /// Z is the contraction's value times 10 to this power.
    pub log10_scale: f64,
    /// For one row, without the mode of the rows.
    pub plan: Plan,
    pub options: &'a JobOptions,
}

impl<'a> RowNetwork<'a> {
    pub(super) fn new(
        tables: Tables,
        rows: Rows<'a>,
        observed: &[usize],
        wanted: Vec<usize>,
        options: &'a JobOptions,
        resources: &mut Resources,
    ) -> Result<Self> {
        let extents = tables.extents();
        let indicator = |variable| Indicator { variable, is_observed: false, is_wanted: false };
        let mut indicators: Vec<_> = (0..extents.len()).map(indicator).collect();
        observed.iter().for_each(|&variable| indicators[variable].is_observed = true);
        wanted.iter().for_each(|&variable| indicators[variable].is_wanted = true);
        // A variable that every row observes is no mode, which can make the plan far cheaper.
        let is_free = |variable| {
            extents[variable] > 1 && (0..rows.len()).any(|row| rows.value(row, variable).is_none())
        };
        let is_free: Vec<_> = (0..extents.len()).map(is_free).collect();
        indicators.retain(|own| is_free[own.variable] && (own.is_observed || own.is_wanted));

        let mut constants = Vec::new();
        let mut log10_scale = 0.0;
        for table in &tables.tables {
            let weights = Weights::new(&table.logs, DType::F64)?;
            log10_scale += weights.log10_scale;
            let free: Vec<_> = table.scope.iter().copied().filter(|&variable| is_free[variable]).collect();
            // The one table without variables has the mode of the rows too, so that some operand always does.
            let has_rows = free.len() < table.scope.len() || table.scope.is_empty();
            let constant = || Constant {
                scope: table.scope.clone(),
                weights: weights.root.clone(),
                bound: 1.0,
                free: free.clone(),
                has_rows,
            };
            constants.extend(std::iter::repeat_with(constant).take(weights.degree));
        }
        set_bounds(&mut constants, &tables.domains);

        let own_scopes = indicators.iter().map(|own| std::slice::from_ref(&own.variable));
        let scopes: Vec<_> = own_scopes.chain(constants.iter().map(|constant| &constant.free[..])).collect();
        // Rounding the count lets tables of about the same length share a remembered plan.
        let passes = PASSES_PER_ROW * rows.len().next_power_of_two() as f64;
        let plan =
            search(&structure(&scopes, &[], &extents)?, options.optimizer_options(), passes, resources)?.plan;
        Ok(Self { rows, wanted, domains: tables.domains, indicators, constants, log10_scale, plan, options })
    }
}

/// Gives each constant the bound that makes it at most a conditional distribution.
///
/// The constants are taken away one by one, and each is summed over the variables that no other one left has. Summed
/// in that order, any product of some of them is at most 1. Children go before their parents where there are such, so
/// the bounds turn the tables of a Bayesian network back into its distributions, and Z into a probability.
fn set_bounds(constants: &mut [Constant], domains: &Domains) {
    let mut holders = Holders::new(constants.iter().map(|constant| &constant.scope[..]), domains.len());
    let mut is_left = vec![true; constants.len()];
    let mut in_turn = 0..constants.len();
    let mut children: Vec<_> = (0..domains.len()).filter_map(|variable| holders.only(variable)).collect();
    while let Some(index) = children.pop().or_else(|| in_turn.next()) {
        if !std::mem::take(&mut is_left[index]) {
            continue;
        }
        let Constant { scope, weights, bound, .. } = &mut constants[index];
        // For each entry, the number of the sum that it belongs to.
        let mut targets = vec![0; weights.len()];
        for &variable in scope.iter().filter(|&&variable| holders.only(variable).is_none()) {
            for (target, place) in targets.iter_mut().zip(places(scope, variable, domains)) {
                *target = *target * domains[variable].len() + place;
            }
        }
        let mut sums = vec![0.0; weights.len()];
        targets.into_iter().zip(weights).for_each(|(target, weight)| sums[target] += *weight);
        *bound = sums.into_iter().fold(1.0, f64::max);
        holders.remove(index, scope);
        children.extend(scope.iter().filter_map(|&variable| holders.only(variable)));
    }
}
