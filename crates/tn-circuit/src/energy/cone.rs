//! The light cones of operators, each found in time that grows with the cone and not with the circuit.

use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::block::{Block, PAIR_ENTRIES};
use super::fusion;
use super::group::Group;
use crate::gate::Action;
use crate::matrix::ONE;
use crate::observable::PauliTerm;
use crate::{Circuit, Observable};

/// How a block acts on one of its qubits, and the number of the block before it there.
type Link = (Action, Option<usize>);

/// A circuit's blocks, linked backward along each qubit.
pub(super) struct LinkedBlocks {
    pub blocks: Vec<Block>,
    /// For each block, a link on each of its qubits.
    links: Vec<SmallVec<[Link; 2]>>,
    /// The last block on each qubit.
    last: Vec<Option<usize>>,
    num_parameters: usize,
}

/// The part of a circuit that does not cancel against its inverse in the expectation value of an operator.
pub(super) struct Cone {
    /// The numbers of its blocks, ascending.
    pub blocks: Vec<usize>,
    /// The qubits of those blocks and of the operator, ascending.
    pub qubits: Vec<usize>,
    /// The number of its blocks, where a larger matrix counts for as many blocks on a pair as have its entries.
    pub size: usize,
}

impl LinkedBlocks {
    pub(super) fn new(circuit: &Circuit) -> Self {
        let blocks = fusion::blocks(circuit);
        let mut last = vec![None; circuit.num_qubits];
        let mut links = Vec::with_capacity(blocks.len());
        for (number, block) in blocks.iter().enumerate() {
            let link = |(position, &qubit): (usize, &usize)| {
                let is_diagonal = block.sample.is_diagonal_on(position);
                (if is_diagonal { Action::Diagonal } else { Action::General }, last[qubit].replace(number))
            };
            links.push(block.qubits().iter().enumerate().map(link).collect());
        }
        Self { blocks, links, last, num_parameters: circuit.parameters.len() }
    }

    /// How a block acts on its qubit number `position`.
    pub(super) fn action(&self, block: usize, position: usize) -> Action {
        self.links[block][position].0
    }

    /// The light cone of a group's operator, by the rule of [`gate::light_cone`](crate::gate::light_cone).
    pub(super) fn cone(&self, group: &Group) -> Cone {
        let mut actions: FxHashMap<usize, Action> = group.actions.iter().copied().collect();
        let mut pending: BinaryHeap<usize> = actions.keys().filter_map(|&qubit| self.last[qubit]).collect();
        let mut blocks = Vec::new();
        while let Some(number) = pending.pop() {
            while pending.peek() == Some(&number) {
                pending.pop();
            }
            let links = || self.blocks[number].qubits().iter().zip(&self.links[number]);
            let commutes = links().all(|(qubit, &(own, _))| {
                actions.get(qubit).is_none_or(|&action| action.max(own) == Action::Diagonal)
            });
            if !commutes {
                for (&qubit, &(own, _)) in links() {
                    let action = actions.entry(qubit).or_insert(own);
                    *action = own.max(*action);
                }
                blocks.push(number);
            }
            let reached = links().filter(|(qubit, _)| actions.contains_key(qubit));
            pending.extend(reached.filter_map(|(_, &(_, before))| before));
        }
        blocks.reverse();
        let mut qubits: Vec<usize> = actions.into_keys().collect();
        qubits.sort_unstable();
        let matrices = blocks.iter().map(|&number| self.blocks[number].sample.matrix.entries());
        let size = matrices.map(|entries| entries.len().div_ceil(PAIR_ENTRIES)).sum();
        Cone { blocks, qubits, size }
    }

    /// A group's cone as a circuit of its own, and the group's terms as an observable of that circuit.
    ///
    /// The circuit takes the same values as the whole one, but has no names for them.
    pub(super) fn cut_out(&self, cone: &Cone, group: &Group) -> (Circuit, Observable) {
        let renumber = |qubit: &usize| cone.qubits.partition_point(|other| other < qubit);
        let operations = cone.blocks.iter().flat_map(|&number| self.blocks[number].operations(renumber));
        let circuit = Circuit {
            num_qubits: cone.qubits.len(),
            num_bits: 0,
            operations: operations.collect(),
            parameters: vec![String::new(); self.num_parameters],
            phase: ONE,
            phase_angles: Vec::new(),
            collapse: None,
            plans: tn::PlanCache::new(),
        };
        let moved = |term: &PauliTerm| PauliTerm {
            factors: term.factors.iter().map(|(qubit, pauli)| (renumber(qubit), *pauli)).collect(),
            weight: term.weight,
        };
        (circuit, Observable::from_distinct(group.terms.iter().map(moved).collect()))
    }
}
