//! The values that each variable can still take, given the evidence and the zeros in the tables.

use std::collections::VecDeque;

use crate::{Factor, Model};

/// For each variable, its possible values in ascending order.
pub(crate) type Domains = Vec<Vec<usize>>;

/// Removes each value for which some factor is zero throughout, until none is left to remove.
///
/// Returns `None` if that shows every assignment to have weight zero.
pub(crate) fn prune(model: &Model, observed: &[Option<usize>]) -> Option<Domains> {
    let domain = |(&extent, value): (&usize, &Option<usize>)| {
        value.map_or(0..extent, |value| value..value + 1).collect()
    };
    let mut domains: Domains = model.extents.iter().zip(observed).map(domain).collect();
    // Only a factor with a zero can rule a value out. Each is examined again whenever one of its variables shrinks.
    let mut factors_on = vec![Vec::new(); domains.len()];
    let mut queue = VecDeque::new();
    for (index, factor) in model.factors.iter().enumerate() {
        if factor.logs.contains(&f64::NEG_INFINITY) {
            for &variable in &factor.scope {
                factors_on[variable].push(index);
            }
            queue.push_back(index);
        }
    }
    let mut is_queued = vec![true; model.factors.len()];
    while let Some(index) = queue.pop_front() {
        for variable in narrow(model, &model.factors[index], &mut domains)? {
            for &other in &factors_on[variable] {
                if !is_queued[other] {
                    is_queued[other] = true;
                    queue.push_back(other);
                }
            }
        }
        is_queued[index] = false;
    }
    Some(domains)
}

/// Keeps the values that occur in an entry of `factor` that is not zero, and returns the variables that lost any.
///
/// Returns `None` if every entry is zero.
fn narrow(model: &Model, factor: &Factor, domains: &mut Domains) -> Option<Vec<usize>> {
    let table = restrict(model, factor, domains);
    if !table.iter().any(|log| log.is_finite()) {
        return None;
    }
    let mut narrowed = Vec::new();
    let mut stride = 1;
    for &variable in factor.scope.iter().rev() {
        let domain = &mut domains[variable];
        let mut supported = vec![false; domain.len()];
        for (run, logs) in table.chunks(stride).enumerate() {
            supported[run % domain.len()] |= logs.iter().any(|log| log.is_finite());
        }
        stride *= domain.len();
        if supported.contains(&false) {
            let mut keep = supported.into_iter();
            domain.retain(|_| keep.next() == Some(true));
            narrowed.push(variable);
        }
    }
    Some(narrowed)
}

/// The logarithms of a factor's weights at the possible values, the last variable fastest.
pub(crate) fn restrict(model: &Model, factor: &Factor, domains: &Domains) -> Vec<f64> {
    let mut positions = vec![0];
    for &variable in factor.scope.iter().filter(|&&variable| model.extents[variable] > 1) {
        let extent = model.extents[variable];
        let domain = &domains[variable];
        positions = positions
            .iter()
            .flat_map(|start| domain.iter().map(move |value| start * extent + value))
            .collect();
    }
    positions.into_iter().map(|position| factor.logs[position]).collect()
}
