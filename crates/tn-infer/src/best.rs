//! The most probable assignment, to all variables or to some.

use std::f64::consts::{LN_10, LOG10_E};

use tn::{JobOptions, Network, Resources, Semiring, Tensor};

use crate::evidence::Given;
use crate::planning::{in_semiring, reserve};
use crate::tables::{Table, Tables, shape, structure};
use crate::walk::{Node, Pass, Sum, Tree};
use crate::weights::arithmetic;
use crate::{Evidence, Model, Result};

/// The answer of [`Model::most_probable`] and of [`Model::most_probable_over`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Assignment {
    /// log10 of the weight of these values together with the evidence. It is not divided by Z.
    pub log10_weight: f64,
    /// The value of each variable that was asked for.
    pub values: Vec<usize>,
}

impl Model {
    /// An assignment of the largest weight among those that agree with the evidence. It has the observed values too.
    ///
    /// The arithmetic is in `float64`, whichever real type the options name. Evidence of probability zero gives [`ZeroProbability`](crate::ErrorKind::ZeroProbability).
    pub fn most_probable(&self, evidence: &Evidence, options: &JobOptions) -> Result<Assignment> {
        self.most_probable_over(&(0..self.extents.len()).collect::<Vec<_>>(), evidence, options)
    }

    /// The most probable values of `variables`, in that order, after all others are summed: the marginal MAP.
    ///
    /// The sums come first, so this can cost far more than Z does. Evidence of probability zero gives
    /// [`ZeroProbability`](crate::ErrorKind::ZeroProbability).
    pub fn most_probable_over(
        &self,
        variables: &[usize],
        evidence: &Evidence,
        options: &JobOptions,
    ) -> Result<Assignment> {
        self.check_variables(variables)?;
        arithmetic(options)?;
        let options = options.clone().or_cache(self.plan_cache());
        let mut resources = Resources::new(options.network_options())?;
        let mut given = Given::new(self, evidence)?;
        given.prune(variables)?;
        let tables = Tables::new(&given.model, &given.observed).ok_or_else(|| given.zero())?;
        let extents = tables.extents();

        let mut is_summed = vec![true; extents.len()];
        variables.iter().for_each(|&variable| is_summed[variable] = false);
        let mut limit = resources.memory_limit();
        let mut maximised = Vec::new();
        for mut group in groups(tables.tables, &is_summed) {
            if group[0].scope.iter().any(|&variable| is_summed[variable]) {
                resources.report(0.0)?;
                let table = sum_out(group, &is_summed, &extents, &mut limit, &options, &resources);
                maximised.push(table.map_err(|error| error.restated(&resources))?);
            } else {
                maximised.append(&mut group);
            }
        }

        let tree = Tree::new(maximised, extents, options.optimizer_options(), limit, &mut resources)?;
        let mut best = (f64::NEG_INFINITY, None);
        for slice in 0..tree.num_slices {
            let pass = tree.ascend(slice, Sum::Max, tree.share(slice, 0.0..1.0), &mut resources)?;
            if pass.log_value() > best.0 {
                best = (pass.log_value(), Some(best_places(&pass)?));
            }
        }
        let places = best.1.ok_or_else(|| given.zero())?;
        let values = variables.iter().map(|&variable| tables.domains[variable][places[variable]]).collect();
        Ok(Assignment { log10_weight: best.0 * LOG10_E, values })
    }
}

/// Walks down the tree, and returns the place of each variable's best value in its domain.
fn best_places(pass: &Pass) -> Result<Vec<usize>> {
    let mut places = vec![0; pass.starts.len()];
    for step in pass.steps.iter().rev() {
        let [a, b] = step.pair.map(|node| &pass.nodes[node]);
        let start = step.start(&places);
        let mut largest = f64::NEG_INFINITY;
        let mut best = 0;
        let mut choice = 0;
        let mut consider = |log: f64| {
            if log > largest {
                largest = log;
                best = choice;
            }
            choice += 1;
        };
        if a.is_on_host() && b.is_on_host() {
            let [a, b] = [a, b].map(Node::entries);
            step.for_each_choice(start, |[i, j]| consider(a[i] + b[j]));
        } else {
            // Only the entries that agree with the values so far leave the device.
            let (a, b) = (a.read(step.choices_in(0, start)?)?, b.read(step.choices_in(1, start)?)?);
            a.iter().zip(b).for_each(|(a, b)| consider(a + b));
        }
        step.fix(best, &mut places);
    }
    Ok(places.iter().zip(&pass.starts).map(|(place, start)| place + start).collect())
}

/// Parts the tables into the smallest groups that share no summed variable.
fn groups(tables: Vec<Table>, is_summed: &[bool]) -> Vec<Vec<Table>> {
    let mut holders = vec![Vec::new(); is_summed.len()];
    for (index, table) in tables.iter().enumerate() {
        for &variable in table.scope.iter().filter(|&&variable| is_summed[variable]) {
            holders[variable].push(index);
        }
    }
    let mut tables: Vec<_> = tables.into_iter().map(Some).collect();
    let mut groups = Vec::new();
    for first in 0..tables.len() {
        let mut group = Vec::new();
        let mut pending = vec![first];
        while let Some(index) = pending.pop() {
            let Some(table) = tables[index].take() else { continue };
            table.scope.iter().for_each(|&variable| pending.append(&mut holders[variable]));
            group.push(table);
        }
        groups.extend((!group.is_empty()).then_some(group));
    }
    groups
}

/// The product of a group of tables, summed over its summed variables. Its bytes are taken from `limit`.
///
/// The sum is on logarithms, since an entry far below the largest may yet be part of the best assignment.
fn sum_out(
    group: Vec<Table>,
    is_summed: &[bool],
    extents: &[usize],
    limit: &mut u64,
    options: &JobOptions,
    resources: &Resources,
) -> Result<Table> {
    let scopes: Vec<_> = group.iter().map(|table| table.scope.clone()).collect();
    let mut scope: Vec<_> =
        scopes.iter().flatten().copied().filter(|&variable| !is_summed[variable]).collect();
    scope.sort_unstable();
    scope.dedup();
    let count = shape(&scope, extents).into_iter().fold(1, usize::saturating_mul);
    let what = format!("a table over the {} variables that one sum joins", scope.len());
    *limit = reserve(&what, count, *limit, resources)?;

    let operand = |table: Table| {
        let logs = table.logs.into_iter().map(|log| log * LN_10).collect();
        Tensor::from_vec(logs, &shape(&table.scope, extents))
    };
    let operands = group.into_iter().map(operand).collect::<tn::Result<Vec<_>>>()?;
    let network_options = options.network_options().clone().memory_limit(*limit);
    let network_options = in_semiring(network_options, Semiring::LogSumExp, resources);
    let mut network =
        Network::from_structure(structure(&scopes, &scope, extents)?, operands, network_options)?;
    network.contract_path(options.optimizer_options())?;
    let mut logs = network.contract()?.to_vec::<f64>()?;
    logs.iter_mut().for_each(|log| *log *= LOG10_E);
    Ok(Table { scope, logs })
}
