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

/// An operand that is the same for all rows.
pub(super) struct Constant {
    pub scope: Vec<usize>,
    /// The largest is 1.
    pub weights: Vec<f64>,
    /// With each constant divided by its bound, no intermediate and no gradient is above 1.
    pub bound: f64,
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
}

impl<'a> RowNetwork<'a> {
    pub(super) fn new(
        tables: Tables,
        rows: Rows<'a>,
        observed: &[usize],
        wanted: Vec<usize>,
        options: &JobOptions,
        resources: &mut Resources,
    ) -> Result<Self> {
        let extents = tables.extents();
        let indicator = |variable| Indicator { variable, is_observed: false, is_wanted: false };
        let mut indicators: Vec<_> = (0..extents.len()).map(indicator).collect();
        observed.iter().for_each(|&variable| indicators[variable].is_observed = true);
        wanted.iter().for_each(|&variable| indicators[variable].is_wanted = true);
        indicators.retain(|own| extents[own.variable] > 1 && (own.is_observed || own.is_wanted));
        if indicators.is_empty() {
            // Some operand must have the mode of the rows.
            indicators.push(indicator(0));
        }

        let mut constants = Vec::new();
        let mut log10_scale = 0.0;
        for table in &tables.tables {
            let weights = Weights::new(&table.logs, DType::F64)?;
            log10_scale += weights.log10_scale;
            let constant =
                || Constant { scope: table.scope.clone(), weights: weights.root.clone(), bound: 1.0 };
            constants.extend(std::iter::repeat_with(constant).take(weights.degree));
        }
        set_bounds(&mut constants, &tables.domains);

        let own_scopes = indicators.iter().map(|own| std::slice::from_ref(&own.variable));
        let scopes: Vec<_> = own_scopes.chain(constants.iter().map(|constant| &constant.scope[..])).collect();
        // Rounding the count lets tables of about the same length share a remembered plan.
        let passes = PASSES_PER_ROW * rows.len().next_power_of_two() as f64;
        let plan =
            search(&structure(&scopes, &[], &extents)?, options.optimizer_options(), passes, resources)?.plan;
        Ok(Self { rows, wanted, domains: tables.domains, indicators, constants, log10_scale, plan })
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
        let Constant { scope, weights, bound } = &mut constants[index];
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
