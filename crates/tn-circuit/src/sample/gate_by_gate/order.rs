//! The order in which the gates are followed, and their groups.
//!
//! Any order of commuting gates gives the same samples. This one finishes qubit after qubit, from one side of the
//! circuit to the other. Then only the last few networks are as hard as the whole circuit's, and the finished side
//! of a long circuit need not be contracted again.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::gate::extend_cone;
use crate::gate::{Action, Gate};
use crate::matrix::ZERO;

/// Whether the gate maps each bit string to a multiple of one other, as a diagonal gate does too.
pub(super) fn is_permutation(gate: &Gate) -> bool {
    gate.matrix.entries().iter().filter(|&&entry| entry != ZERO).count() == gate.matrix.order()
}

/// The qubits whose bits the gate may change.
pub(super) fn flipped(gate: &Gate) -> impl Iterator<Item = usize> {
    (0..gate.qubits.len())
        .filter(|&position| !gate.is_diagonal_on(position))
        .map(|position| gate.qubits[position])
}

/// The gates that some draw depends on, in a good order, and then the permutations that can follow them all.
pub(super) fn arrange(num_qubits: usize, gates: Vec<Gate>) -> (Vec<Gate>, Vec<Gate>) {
    let mut actions = vec![Action::Identity; num_qubits];
    let (mut head, mut tail): (Vec<_>, Vec<_>) = gates.into_iter().rev().partition(|gate| {
        if !is_permutation(gate) {
            flipped(gate).for_each(|qubit| actions[qubit] = Action::General);
        }
        extend_cone(gate, &mut actions)
    });
    head.reverse();
    tail.reverse();

    let history = History::new(num_qubits, &head);
    let mut is_taken = vec![false; head.len()];
    let mut ordered = Vec::with_capacity(head.len());
    for qubit in history.sweep(&head) {
        ordered.extend(history.take_cone(qubit, &mut is_taken).into_iter().map(|index| head[index].clone()));
    }
    (ordered, tail)
}

/// Which gates must come before which. Gates are known by their indices.
struct History {
    /// For each gate, the latest ones that it may not pass.
    parents: Vec<SmallVec<[usize; 2]>>,
    /// For each qubit, the last gate that may flip it.
    last_flips: Vec<Option<usize>>,
    /// For each qubit, all its gates.
    gates_on: Vec<Vec<usize>>,
}

impl History {
    fn new(num_qubits: usize, gates: &[Gate]) -> Self {
        let mut parents = Vec::with_capacity(gates.len());
        let mut last_flips = vec![None; num_qubits];
        let mut gates_on = vec![Vec::new(); num_qubits];
        for (index, gate) in gates.iter().enumerate() {
            let mut own: SmallVec<_> = gate.qubits.iter().filter_map(|&qubit| last_flips[qubit]).collect();
            for qubit in flipped(gate) {
                let last_flip = last_flips[qubit].replace(index);
                own.extend(
                    gates_on[qubit].iter().rev().copied().take_while(|&other| Some(other) > last_flip),
                );
            }
            gate.qubits.iter().for_each(|&qubit| gates_on[qubit].push(index));
            parents.push(own);
        }
        Self { parents, last_flips, gates_on }
    }

    /// Takes the gates that are needed to finish a qubit and not yet taken, and returns them in ascending order.
    fn take_cone(&self, qubit: usize, is_taken: &mut [bool]) -> Vec<usize> {
        let mut cone = Vec::new();
        let mut waiting: Vec<usize> = self.last_flips[qubit].into_iter().collect();
        while let Some(index) = waiting.pop() {
            if !std::mem::replace(&mut is_taken[index], true) {
                cone.push(index);
                waiting.extend(&self.parents[index]);
            }
        }
        cone.sort_unstable();
        cone
    }

    /// All qubits, from one side of the circuit to the other. The side with the smaller light cone comes first.
    fn sweep(&self, gates: &[Gate]) -> Vec<usize> {
        let outwards = self.by_distance(0..self.gates_on.len(), gates);
        let inwards = self.by_distance(outwards.iter().rev().copied(), gates);
        let outwards = self.by_distance(inwards.iter().rev().copied(), gates);
        let first_cone = |qubits: &Vec<usize>| self.take_cone(qubits[0], &mut vec![false; gates.len()]).len();
        std::cmp::min_by_key(outwards, inwards, first_cone)
    }

    /// All qubits, by their distance from the first of `starts` that gates connect them to.
    fn by_distance(&self, starts: impl Iterator<Item = usize>, gates: &[Gate]) -> Vec<usize> {
        let mut is_found = vec![false; self.gates_on.len()];
        let mut is_followed = vec![false; gates.len()];
        let mut found = Vec::new();
        let mut num_visited = 0;
        for start in starts {
            found.extend((!std::mem::replace(&mut is_found[start], true)).then_some(start));
            while let Some(&qubit) = found.get(num_visited) {
                num_visited += 1;
                for &index in &self.gates_on[qubit] {
                    if !std::mem::replace(&mut is_followed[index], true) {
                        let qubits = gates[index].qubits.iter();
                        found.extend(qubits.filter(|&&other| !std::mem::replace(&mut is_found[other], true)));
                    }
                }
            }
        }
        found
    }
}

/// The first few of some gates, which one draw serves.
pub(super) struct DrawGroup {
    /// The number of gates. The last is not a permutation.
    pub len: usize,
    /// The indices of the permutations among them that are applied to the shots before the draw.
    pub permutations: Vec<usize>,
    /// The qubits that the others may flip.
    pub drawn: Vec<usize>,
}

impl DrawGroup {
    /// The longest group that draws at most `max_drawn` qubits, or those of one gate. There is none if all the
    /// gates are permutations.
    pub(super) fn first_of(gates: &[Gate], max_drawn: usize) -> Option<Self> {
        let mut group = Self { len: 0, permutations: Vec::new(), drawn: Vec::new() };
        // The qubits of all gates that the draw stands for, and the drawn ones with those of any later permutations.
        let mut touched = FxHashSet::default();
        let mut drawn = Vec::new();
        for (index, gate) in gates.iter().enumerate() {
            let is_permutation = is_permutation(gate);
            let commutes = !gate.qubits.iter().any(|qubit| drawn.contains(qubit))
                && !flipped(gate).any(|qubit| touched.contains(&qubit));
            if is_permutation && commutes {
                group.permutations.push(index);
                continue;
            }
            for qubit in flipped(gate) {
                drawn.extend((!drawn.contains(&qubit)).then_some(qubit));
            }
            if drawn.len() > max_drawn.max(group.drawn.len()) && group.len > 0 {
                break;
            }
            touched.extend(gate.qubits.iter().copied());
            if !is_permutation {
                group.len = index + 1;
                group.drawn.clone_from(&drawn);
            }
        }
        group.permutations.retain(|&index| index < group.len);
        (group.len > 0).then_some(group)
    }
}
