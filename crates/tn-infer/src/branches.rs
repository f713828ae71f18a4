//! Sums out the parts of a model that hang off it as trees, on logarithms.
//!
//! Thousands of branches on one variable can favour one value by more than the floating range before others favour
//! another as much. A table with one exponent would lose that value on the way.

use std::collections::BTreeSet;

use crate::domains::Domains;
use crate::tables::{LogTables, places};

/// A table that met the rest of the model in one variable only.
#[derive(Clone, Debug)]
pub(crate) struct Branch {
    scope: Vec<usize>,
    /// The variable in which it met the rest. The others are its leaves.
    stem: usize,
    /// The probability of the other variables' values, given the stem's.
    conditional: Vec<f64>,
}

/// Folds each branch into its stem's own table, and returns the branches, outermost first.
pub(crate) fn cut(tables: &mut LogTables, domains: &Domains) -> Vec<Branch> {
    let scopes: Vec<_> = tables.keys().filter(|scope| scope.len() > 1).cloned().collect();
    // For each variable, the positions in `scopes` of the tables on it that are not yet folded.
    let mut holders = vec![BTreeSet::new(); domains.len()];
    for (index, scope) in scopes.iter().enumerate() {
        for &variable in scope {
            holders[variable].insert(index);
        }
    }
    let mut pending: Vec<_> = (0..scopes.len()).collect();
    let mut branches = Vec::new();
    while let Some(index) = pending.pop() {
        let scope = &scopes[index];
        let is_folded = !holders[scope[0]].contains(&index);
        let mut shared = scope.iter().filter(|&&variable| holders[variable].len() > 1);
        let stem = *shared.next().unwrap_or(&scope[0]);
        if is_folded || shared.next().is_some() {
            continue;
        }
        for &variable in scope {
            holders[variable].remove(&index);
        }
        branches.push(Branch::fold(tables, scope.clone(), stem, domains));
        // The last table on the stem no longer shares it, and may now be a branch itself.
        if holders[stem].len() == 1 {
            pending.extend(&holders[stem]);
        }
    }
    branches
}

impl Branch {
    /// Sums the table of `scope` and its leaves' own tables over the leaves, and multiplies the stem's by that.
    fn fold(tables: &mut LogTables, scope: Vec<usize>, stem: usize, domains: &Domains) -> Self {
        let mut take = |scope: &[usize]| tables.remove(scope).expect("a table is folded once");
        let mut logs = take(&scope);
        let mut stem_logs = take(&[stem]);
        for &leaf in scope.iter().filter(|&&variable| variable != stem) {
            let leaf_logs = take(&[leaf]);
            for (log, place) in logs.iter_mut().zip(places(&scope, leaf, domains)) {
                *log += leaf_logs[place];
            }
        }

        // A row has the entries for one value of the stem. It is summed relative to its largest weight.
        let rows = || places(&scope, stem, domains);
        let mut largest = vec![f64::MIN; stem_logs.len()];
        for (&log, row) in logs.iter().zip(rows()) {
            largest[row] = largest[row].max(log);
        }
        let mut conditional: Vec<_> =
            logs.iter().zip(rows()).map(|(log, row)| 10_f64.powf(log - largest[row])).collect();
        let mut sums = vec![0.0; stem_logs.len()];
        for (weight, row) in conditional.iter().zip(rows()) {
            sums[row] += weight;
        }
        for (weight, row) in conditional.iter_mut().zip(rows()) {
            // A row sums to at least 1, its largest weight, unless it is all zeros.
            *weight /= f64::max(sums[row], 1.0);
        }
        for (row, log) in stem_logs.iter_mut().enumerate() {
            *log += largest[row] + sums[row].log10();
        }
        tables.insert(vec![stem], stem_logs);
        Self { scope, stem, conditional }
    }

    /// Fills in the marginals of the leaves from that of the stem.
    pub(crate) fn fill_marginals(&self, marginals: &mut [Vec<f64>], domains: &Domains) {
        let values =
            |variable| places(&self.scope, variable, domains).map(move |place| domains[variable][place]);
        for &leaf in self.scope.iter().filter(|&&variable| variable != self.stem) {
            let pairs = values(self.stem).zip(values(leaf));
            for (probability, (stem_value, leaf_value)) in self.conditional.iter().zip(pairs) {
                marginals[leaf][leaf_value] += probability * marginals[self.stem][stem_value];
            }
        }
    }
}
