//! Which gates may run next. Gates that are diagonal on every qubit they share may run in any order.

use std::collections::VecDeque;

use crate::gate::Gate;

/// The gates that have not run yet, by their numbers.
pub(super) struct Wires<'a> {
    gates: &'a [Gate],
    /// For each qubit, its gates in groups. A group is one gate, or a run of gates that are diagonal on the qubit.
    groups: Vec<VecDeque<Vec<usize>>>,
    /// For each gate, the number of qubits on which it is not in the first group.
    num_blocks: Vec<usize>,
    /// The gates that have become free to run, and have not been handed out.
    freed: Vec<usize>,
    num_finished: usize,
}

impl<'a> Wires<'a> {
    pub(super) fn new(num_qubits: usize, gates: &'a [Gate]) -> Self {
        let mut groups = vec![VecDeque::<Vec<usize>>::new(); num_qubits];
        let mut ends_diagonal = vec![false; num_qubits];
        let mut num_blocks = vec![0; gates.len()];
        for (number, gate) in gates.iter().enumerate() {
            for (position, &qubit) in gate.qubits.iter().enumerate() {
                let is_diagonal = gate.is_diagonal_on(position);
                match groups[qubit].back_mut() {
                    Some(group) if is_diagonal && ends_diagonal[qubit] => group.push(number),
                    _ => groups[qubit].push_back(vec![number]),
                }
                ends_diagonal[qubit] = is_diagonal;
                num_blocks[number] += usize::from(groups[qubit].len() > 1);
            }
        }
        let freed = (0..gates.len()).filter(|&number| num_blocks[number] == 0).collect();
        Self { gates, groups, num_blocks, freed, num_finished: 0 }
    }

    pub(super) fn num_finished(&self) -> usize {
        self.num_finished
    }

    /// A gate that is free to run. Each is handed out once.
    pub(super) fn pop_freed(&mut self) -> Option<usize> {
        self.freed.pop()
    }

    /// The groups of a qubit's remaining gates, the next one first.
    pub(super) fn upcoming(&self, qubit: usize) -> impl Iterator<Item = &[usize]> {
        self.groups[qubit].iter().map(Vec::as_slice)
    }

    /// Notes that a gate has run.
    pub(super) fn finish(&mut self, number: usize) {
        self.num_finished += 1;
        for &qubit in &self.gates[number].qubits {
            let groups = &mut self.groups[qubit];
            groups[0].retain(|&other| other != number);
            if !groups[0].is_empty() {
                continue;
            }
            groups.pop_front();
            for &next in groups.front().into_iter().flatten() {
                self.num_blocks[next] -= 1;
                if self.num_blocks[next] == 0 {
                    self.freed.push(next);
                }
            }
        }
    }
}
