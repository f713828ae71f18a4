//! Gates, and the two passes over a list of them: fusion and the light cone.

use smallvec::{SmallVec, smallvec};

use crate::matrix::Matrix;

pub(crate) type Qubits = SmallVec<[usize; 2]>;

/// A matrix on the last few of `qubits`, applied where all the others are 1.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Gate {
    pub qubits: Qubits,
    pub matrix: Matrix,
}

impl Gate {
    /// The qubits that switch the gate on.
    pub(crate) fn controls(&self) -> &[usize] {
        &self.qubits[..self.qubits.len() - self.matrix.num_qubits()]
    }

    /// The qubits that the matrix acts on.
    pub(crate) fn targets(&self) -> &[usize] {
        &self.qubits[self.controls().len()..]
    }

    /// Whether the gate never changes the bit of its qubit number `position`.
    pub(crate) fn is_diagonal_on(&self, position: usize) -> bool {
        position.checked_sub(self.controls().len()).is_none_or(|target| self.matrix.is_diagonal_on(target))
    }

    /// The work of applying the gate by itself to a state vector, which skips the amplitudes where it is off.
    pub(crate) fn multiply_adds_per_amplitude(&self) -> f64 {
        self.matrix.order() as f64 / (self.controls().len() as f64).exp2()
    }

    /// The whole matrix of a gate on two qubits, with `first` as the high bit.
    fn pair_matrix(&self, first: usize) -> Matrix {
        let whole = match self.matrix.num_qubits() {
            1 => Matrix::select([&Matrix::identity(), &self.matrix]),
            _ => self.matrix.clone(),
        };
        if self.qubits[0] == first { whole } else { whole.exchanged() }
    }
}

/// Multiplies out each run of gates on one qubit, and each run on one pair.
///
/// A run on a pair starts and ends with a two-qubit gate. Then `cx; rz; cx` becomes the diagonal gate that
/// it stands for, which a one-qubit gate before or after it would hide.
pub(crate) fn fuse(num_qubits: usize, gates: &[Gate]) -> Vec<Gate> {
    let mut fused: Vec<Gate> = Vec::new();
    // For each qubit, the product of its one-qubit gates that are not yet in `fused`.
    let mut waiting: Vec<Option<Matrix>> = vec![None; num_qubits];
    // For each qubit, where in `fused` its last gate on several qubits is.
    let mut latest: Vec<Option<usize>> = vec![None; num_qubits];
    let single =
        |qubit, matrix: Option<Matrix>| matrix.map(|matrix| Gate { qubits: smallvec![qubit], matrix });
    for gate in gates {
        let mut take = |qubit: usize| waiting[qubit].take().unwrap_or_else(Matrix::identity);
        match (&gate.qubits[..], latest[gate.qubits[0]]) {
            (&[qubit], _) => waiting[qubit] = Some(gate.matrix.after(&take(qubit))),
            (&[a, b], Some(run)) if latest[b] == Some(run) && fused[run].qubits.len() == 2 => {
                let so_far = take(a).beside(&take(b)).after(&fused[run].pair_matrix(a));
                fused[run] = Gate { qubits: smallvec![a, b], matrix: gate.pair_matrix(a).after(&so_far) };
            }
            (qubits, _) => {
                fused.extend(qubits.iter().filter_map(|&qubit| single(qubit, waiting[qubit].take())));
                for &qubit in qubits {
                    latest[qubit] = Some(fused.len());
                }
                fused.push(gate.clone());
            }
        }
    }
    fused.extend(waiting.into_iter().enumerate().filter_map(|(qubit, matrix)| single(qubit, matrix)));
    fused
}

/// How an operator acts on one qubit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Action {
    /// It leaves the qubit alone.
    Identity,
    /// It commutes with Z there.
    Diagonal,
    /// It may flip the qubit.
    General,
}

/// The gates that do not cancel against their inverses in an expectation value.
///
/// `actions` describes the observable, and is carried back through the circuit.
pub(crate) fn light_cone(gates: Vec<Gate>, actions: &mut [Action]) -> Vec<Gate> {
    let mut cone: Vec<Gate> = gates.into_iter().rev().filter(|gate| extend_cone(gate, actions)).collect();
    cone.reverse();
    cone
}

/// Carries the `actions` of an observable back through a gate. Says whether the two may fail to commute.
///
/// They do commute if both are diagonal on every qubit that they share.
pub(crate) fn extend_cone(gate: &Gate, actions: &mut [Action]) -> bool {
    let own = |position| if gate.is_diagonal_on(position) { Action::Diagonal } else { Action::General };
    let commutes = gate.qubits.iter().enumerate().all(|(position, &qubit)| match actions[qubit] {
        Action::Identity => true,
        action => action.max(own(position)) == Action::Diagonal,
    });
    if !commutes {
        for (position, &qubit) in gate.qubits.iter().enumerate() {
            actions[qubit] = actions[qubit].max(own(position));
        }
    }
    !commutes
}
