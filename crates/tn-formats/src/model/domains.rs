//! The values that each variable can still take, given the evidence and the zeros in the tables.

use std::collections::VecDeque;

use super::{Factor, Model};

/// For each variable, its possible values in ascending order.
pub(super) type Domains = Vec<Vec<usize>>;

/// Removes each value for which some factor is zero throughout, until none is left to remove.
///
/// Returns `None` if that shows every assignment to have weight zero.
pub(super) fn prune(model: &Model, observed: &[Option<usize>]) -> Option<Domains> {
    let domain = |(&extent, value): (&usize, &Option<usize>)| {
        value.map_or(0..extent, |value| value..value + 1).collect()
    };
    let mut domains: Domains = model.extents.iter().zip(observed).map(domain).collect();
    let with_zeros =
        model.factors.iter().enumerate().filter(|(_, factor)| factor.logs.contains(&f64::NEG_INFINITY));
    let mut watchers = vec![Vec::new(); domains.len()];
    let (mut queue, mut queued) = (VecDeque::new(), vec![true; model.factors.len()]);
    for (index, factor) in with_zeros {
        factor.scope.iter().for_each(|&variable| watchers[variable].push(index));
        queue.push_back(index);
    }
    while let Some(index) = queue.pop_front() {
        for variable in narrow(model, &model.factors[index], &mut domains)? {
            queue.extend(
                watchers[variable].iter().filter(|&&other| !std::mem::replace(&mut queued[other], true)),
            );
        }
        queued[index] = false;
    }
    Some(domains)
}

/// Keeps the values that occur in an entry of `factor` that is not zero, and returns the variables that lost any.
fn narrow(model: &Model, factor: &Factor, domains: &mut Domains) -> Option<Vec<usize>> {
    let table = restrict(model, factor, domains);
    if !table.iter().any(|log| log.is_finite()) {
        return None;
    }
    let (mut narrowed, mut stride) = (Vec::new(), 1);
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
pub(super) fn restrict(model: &Model, factor: &Factor, domains: &Domains) -> Vec<f64> {
    let mut positions = vec![0];
    for &variable in factor.scope.iter().filter(|&&variable| model.extents[variable] > 1) {
        let (extent, domain) = (model.extents[variable], &domains[variable]);
        positions = positions
            .iter()
            .flat_map(|start| domain.iter().map(move |value| start * extent + value))
            .collect();
    }
    positions.into_iter().map(|position| factor.logs[position]).collect()
}
