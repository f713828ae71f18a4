//! Turns a script into gates alone, whose final measurement has the same outcomes.
//!
//! A measurement copies its qubit's bit to a new qubit, which nothing changes afterwards. A reset leaves its qubit
//! behind and goes on with a new one. A branch computes its condition into a new qubit, which controls its gates.

use crate::gate::{Gate, Qubits};
use crate::library;
use crate::sample::script::{Script, Step};

/// A circuit of gates on all zeros.
pub(super) struct Deferred {
    pub num_qubits: usize,
    pub gates: Vec<Gate>,
    /// For each column, the qubit that holds it, unless it is always 0.
    pub columns: Vec<Option<usize>>,
    /// For each of the script's qubits, the one that stands for it now.
    current: Vec<usize>,
    /// The branches around the next step, from the outermost in.
    branches: Vec<Branch>,
}

struct Branch {
    /// The qubit that is 1 where this branch and all those around it are taken.
    switch: usize,
    /// The number of the step after the branch.
    end: usize,
}

impl Deferred {
    pub(super) fn new(script: &Script) -> Self {
        let mut deferred = Self {
            num_qubits: script.num_qubits,
            gates: Vec::new(),
            columns: vec![None; script.num_columns],
            current: (0..script.num_qubits).collect(),
            branches: Vec::new(),
        };
        for (index, step) in script.steps.iter().enumerate() {
            deferred.branches.truncate(deferred.branches.partition_point(|branch| branch.end > index));
            deferred.add(step);
        }
        for &(qubit, column) in &script.finals {
            deferred.columns[column] = Some(deferred.current[qubit]);
        }
        deferred
    }

    fn add(&mut self, step: &Step) {
        match *step {
            Step::Gates(ref gates) => {
                for gate in gates {
                    let qubits = gate.qubits.iter().map(|&qubit| self.current[qubit]);
                    let qubits = self.switch().into_iter().chain(qubits).collect();
                    self.gates.push(Gate { qubits, matrix: gate.matrix.clone() });
                }
            }
            Step::Measure { qubit, column } => self.measure(self.current[qubit], column),
            Step::Reset(qubit) if self.branches.is_empty() => self.current[qubit] = self.new_qubit(),
            Step::Reset(qubit) => {
                let qubit = self.current[qubit];
                let copy = self.switched_copy(qubit);
                self.flip([copy], qubit);
            }
            Step::If { ref condition, end } => {
                let switch = self.test(&condition.0);
                self.branches.push(Branch { switch, end });
            }
            Step::Else { end } => {
                let taken = self.branches.pop().expect("an else is the last step of its branch").switch;
                let switch = self.new_qubit();
                self.flip(self.switch(), switch);
                self.flip([taken], switch);
                self.branches.push(Branch { switch, end });
            }
        }
    }

    fn switch(&self) -> Option<usize> {
        self.branches.last().map(|branch| branch.switch)
    }

    fn new_qubit(&mut self) -> usize {
        self.num_qubits += 1;
        self.num_qubits - 1
    }

    /// Flips `target` where all `controls` are 1.
    fn flip(&mut self, controls: impl IntoIterator<Item = usize>, target: usize) {
        let mut qubits: Qubits = controls.into_iter().collect();
        qubits.sort_unstable();
        qubits.dedup();
        qubits.push(target);
        self.gates.push(Gate { qubits, matrix: library::x() });
    }

    /// A new qubit that has the bit of `qubit` where the branches are taken, and is 0 elsewhere.
    fn switched_copy(&mut self, qubit: usize) -> usize {
        let copy = self.new_qubit();
        self.flip(self.switch().into_iter().chain([qubit]), copy);
        copy
    }

    fn measure(&mut self, qubit: usize, column: Option<usize>) {
        let copy = self.switched_copy(qubit);
        let Some(column) = column else { return };
        if let Some((switch, old)) = self.switch().zip(self.columns[column]) {
            // Where the branch is not taken, the column keeps its old value.
            self.flip([old], copy);
            self.flip([switch, old], copy);
        }
        self.columns[column] = Some(copy);
    }

    /// A qubit that is 1 where the branches so far are taken and these columns have these values.
    fn test(&mut self, tests: &[(usize, bool)]) -> usize {
        let mut controls: Vec<usize> = self.switch().into_iter().collect();
        for &(column, value) in tests {
            let holder = self.columns[column].unwrap_or_else(|| self.new_qubit());
            controls.push(if value { holder } else { self.negated(holder) });
        }
        if let [only] = controls[..] {
            return only;
        }
        let switch = self.new_qubit();
        self.flip(controls, switch);
        switch
    }

    fn negated(&mut self, qubit: usize) -> usize {
        let opposite = self.new_qubit();
        self.flip([], opposite);
        self.flip([qubit], opposite);
        opposite
    }
}
