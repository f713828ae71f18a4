//! Terms that share a network, and their sum as a chain of tensors.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use tn::Complex64;

use crate::gate::Action;
use crate::matrix::{Matrix, ZERO};
use crate::observable::{Pauli, PauliTerm};

/// A group has at most this many terms. More share more of the work, but widen the bonds of the operator's chain.
const MAX_GROUP_TERMS: usize = 16;
/// A term is offered to this many groups on one of its qubits. More find a few more nested cones, but take quadratic
/// time where thousands of terms meet on every qubit.
const MAX_OFFERS: usize = 32;

/// Some terms of an observable, none of which is a constant.
pub(super) struct Group {
    pub terms: Vec<PauliTerm>,
    /// The qubits of the terms, ascending, and how their sum acts on each.
    pub actions: Vec<(usize, Action)>,
}

/// One tensor of a matrix product operator.
pub(super) struct Site {
    /// The extents of the bonds to the sites before and after it.
    pub bonds: [usize; 2],
    /// The entries by the bond before, the bond after, the row and the column.
    pub entries: Vec<Complex64>,
}

fn action(pauli: Pauli) -> Action {
    if pauli == Pauli::Z { Action::Diagonal } else { Action::General }
}

/// Divides terms into groups. The light cone of each group is that of its first term, which holds those of the others.
pub(super) fn nested_groups(terms: &[PauliTerm]) -> Vec<Group> {
    let mut terms: Vec<&PauliTerm> = terms.iter().collect();
    terms.sort_by_cached_key(|term| {
        let num_flips = term.factors.iter().filter(|&&(_, pauli)| pauli != Pauli::Z).count();
        let qubits: Vec<usize> = term.factors.iter().map(|&(qubit, _)| qubit).collect();
        (Reverse(qubits.len()), qubits, Reverse(num_flips))
    });
    let mut groups: Vec<Group> = Vec::new();
    let mut groups_on: FxHashMap<usize, Vec<usize>> = FxHashMap::default();
    for term in terms {
        let candidates = groups_on.get(&term.factors[0].0).into_iter().flatten();
        match candidates.rev().take(MAX_OFFERS).find(|&&number| groups[number].has_room_for(term)) {
            Some(&number) => groups[number].terms.push(term.clone()),
            None => {
                for &(qubit, _) in &term.factors {
                    groups_on.entry(qubit).or_default().push(groups.len());
                }
                groups.push(Group::new(vec![term.clone()]));
            }
        }
    }
    groups
}

impl Group {
    pub(super) fn new(terms: Vec<PauliTerm>) -> Self {
        let mut actions = BTreeMap::new();
        for &(qubit, pauli) in terms.iter().flat_map(|term| &term.factors) {
            let so_far = actions.entry(qubit).or_insert(Action::Diagonal);
            *so_far = action(pauli).max(*so_far);
        }
        Self { terms, actions: actions.into_iter().collect() }
    }

    /// The place of a qubit in `actions`.
    fn site_of(&self, qubit: usize) -> Option<usize> {
        self.actions.binary_search_by_key(&qubit, |&(own, _)| own).ok()
    }

    /// Whether the term can join without making the light cone larger.
    fn has_room_for(&self, term: &PauliTerm) -> bool {
        let is_covered = |&(qubit, pauli): &(usize, Pauli)| {
            self.site_of(qubit).is_some_and(|site| action(pauli) <= self.actions[site].1)
        };
        self.terms.len() < MAX_GROUP_TERMS && term.factors.iter().all(is_covered)
    }

    /// The sum of the terms as a matrix product operator with a site for each of the group's qubits, unless a bond
    /// would have an extent above `max_bond`. No bond needs more than the number of terms.
    pub(super) fn chain(&self, max_bond: usize) -> Option<Vec<Site>> {
        let mut starting = vec![Vec::new(); self.actions.len()];
        for term in &self.terms {
            starting[self.site_of(term.factors[0].0)?].push(term);
        }
        let mut num_waiting = self.terms.len();
        let mut before = Bond { waiting: Some(0), extent: 1, ..Bond::default() };
        let mut sites = Vec::new();
        for (&(qubit, _), starting) in self.actions.iter().zip(starting) {
            num_waiting -= starting.len();
            let mut crossing = std::mem::take(&mut before.crossing);
            if let Some(state) = before.waiting {
                crossing.extend(starting.into_iter().map(|term| Crossing { term, num_applied: 0, state }));
            }
            let (after, steps) = before.next(qubit, crossing, num_waiting > 0);
            if after.extent > max_bond {
                return None;
            }
            sites.push(Site::new([before.extent, after.extent], &steps));
            before = after;
        }
        Some(sites)
    }
}

/// The meaning of each value, or state, of a bond in the chain. Terms that have begun alike share a state.
#[derive(Default)]
struct Bond<'a> {
    extent: usize,
    /// The state of the terms that have not begun, if there are any.
    waiting: Option<usize>,
    /// The state of the terms that have ended, if there are any.
    ended: Option<usize>,
    crossing: Vec<Crossing<'a>>,
}

/// A term with factors still to come.
struct Crossing<'a> {
    term: &'a PauliTerm,
    num_applied: usize,
    state: usize,
}

/// A part of a site: a weighted Pauli operator, or the identity, between a state of each bond.
struct Step {
    states: [usize; 2],
    pauli: Option<Pauli>,
    weight: f64,
}

impl<'a> Bond<'a> {
    fn new_state(extent: &mut usize) -> usize {
        *extent += 1;
        *extent - 1
    }

    /// The bond after the site of `qubit`, and the parts of that site. A term's weight goes on its last factor.
    fn next(&self, qubit: usize, crossing: Vec<Crossing<'a>>, has_waiting: bool) -> (Self, Vec<Step>) {
        let mut next = Self::default();
        next.waiting = has_waiting.then(|| Self::new_state(&mut next.extent));
        next.ended = self.ended.map(|_| Self::new_state(&mut next.extent));
        let idle = [self.waiting.zip(next.waiting), self.ended.zip(next.ended)].into_iter().flatten();
        let mut steps: Vec<Step> =
            idle.map(|states| Step { states: states.into(), pauli: None, weight: 1.0 }).collect();

        let mut successors = FxHashMap::default();
        for Crossing { term, num_applied, state } in crossing {
            let (next_qubit, next_pauli) = term.factors[num_applied];
            let pauli = (next_qubit == qubit).then_some(next_pauli);
            let num_applied = num_applied + usize::from(pauli.is_some());
            if num_applied == term.factors.len() {
                let ended = *next.ended.get_or_insert_with(|| Self::new_state(&mut next.extent));
                steps.push(Step { states: [state, ended], pauli, weight: term.weight });
                continue;
            }
            let state = *successors.entry((state, pauli)).or_insert_with(|| {
                steps.push(Step { states: [state, next.extent], pauli, weight: 1.0 });
                Self::new_state(&mut next.extent)
            });
            next.crossing.push(Crossing { term, num_applied, state });
        }
        (next, steps)
    }
}

impl Site {
    fn new(bonds: [usize; 2], steps: &[Step]) -> Self {
        let mut entries = vec![ZERO; bonds[0] * bonds[1] * 4];
        for &Step { states: [before, after], pauli, weight } in steps {
            let matrix = pauli.map_or_else(Matrix::identity, Pauli::matrix);
            let start = (before * bonds[1] + after) * 4;
            for (sum, entry) in entries[start..].iter_mut().zip(matrix.entries()) {
                *sum += weight * entry;
            }
        }
        Self { bonds, entries }
    }
}
