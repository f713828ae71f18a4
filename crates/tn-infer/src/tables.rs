//! A model's tables at the values that are still possible, as logarithms.

use std::collections::BTreeMap;

use tn::plan::Structure;

use crate::domains::{self, Domains};
use crate::{Model, Result};

/// The decimal logarithms of each table, by its scope. Each variable in any scope also has a table to itself.
pub(crate) type LogTables = BTreeMap<Vec<usize>, Vec<f64>>;

/// The decimal logarithms of some weights, over variables that have several possible values.
#[derive(Clone)]
pub(crate) struct Table {
    pub scope: Vec<usize>,
    pub logs: Vec<f64>,
}

/// Tables whose product is the model's weight, and whose axes run over the domains.
pub(crate) struct Tables {
    pub domains: Domains,
    /// Each variable with several possible values is in at least one. The first is a constant.
    pub tables: Vec<Table>,
}

impl Tables {
    /// Returns `None` if the zeros of the tables show every assignment to have weight zero.
    pub(crate) fn new(model: &Model, observed: &[Option<usize>]) -> Option<Self> {
        let domains = domains::prune(model, observed)?;
        let mut by_scope = log_tables(model, &domains);
        let constant = by_scope.remove(&Vec::new()).unwrap_or(vec![0.0]);
        let (mut own, mut shared): (LogTables, LogTables) =
            by_scope.into_iter().partition(|(scope, _)| scope.len() == 1);
        // A variable's own table goes into another that has the variable, which saves a step of the contraction.
        for (scope, logs) in &mut shared {
            for &variable in scope {
                let Some(own_logs) = own.remove(&[variable][..]) else { continue };
                for (log, place) in logs.iter_mut().zip(places(scope, variable, &domains)) {
                    *log += own_logs[place];
                }
            }
        }
        let tables = [(Vec::new(), constant)].into_iter().chain(own).chain(shared);
        Some(Self { tables: tables.map(|(scope, logs)| Table { scope, logs }).collect(), domains })
    }

    /// The number of possible values of each variable.
    pub(crate) fn extents(&self) -> Vec<usize> {
        self.domains.iter().map(Vec::len).collect()
    }
}

/// The network of operands with these scopes, whose modes are labelled by the variables' numbers.
pub(crate) fn structure<S: AsRef<[usize]>>(
    scopes: &[S],
    output: &[usize],
    extents: &[usize],
) -> Result<Structure> {
    Ok(Structure::new(scopes, output, extents).map_err(tn::Error::from)?)
}

/// The extents of a table over `scope`.
pub(crate) fn shape(scope: &[usize], extents: &[usize]) -> Vec<usize> {
    scope.iter().map(|&variable| extents[variable]).collect()
}

/// The place of `variable` in its domain, at each entry of a table over `scope`.
pub(crate) fn places(
    scope: &[usize],
    variable: usize,
    domains: &Domains,
) -> impl Iterator<Item = usize> + use<> {
    let faster = scope.iter().rev().take_while(|&&other| other != variable);
    let stride: usize = faster.map(|&other| domains[other].len()).product();
    let extent = domains[variable].len();
    (0..).map(move |entry| entry / stride % extent)
}

/// The logarithms of the tables at the possible values.
///
/// Tables with one scope are multiplied here, where no product can underflow: a variable with thousands of
/// observed children has as many tables to itself.
pub(crate) fn log_tables(model: &Model, domains: &Domains) -> LogTables {
    let is_free = |variable: &usize| domains[*variable].len() > 1;
    let flat = |variable: usize| (vec![variable], vec![0.0; domains[variable].len()]);
    let mut tables: LogTables = (0..domains.len()).filter(is_free).map(flat).collect();
    for factor in &model.factors {
        let scope: Vec<_> = factor.scope.iter().copied().filter(is_free).collect();
        let own = domains::restrict(model, factor, domains);
        let logs = tables.entry(scope).or_insert_with(|| vec![0.0; own.len()]);
        for (log, own) in logs.iter_mut().zip(own) {
            *log += own;
        }
    }
    tables
}
