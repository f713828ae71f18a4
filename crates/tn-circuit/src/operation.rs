//! The steps of a circuit as they were given: gates with or without parameters, measurements, resets and branches.

use smallvec::SmallVec;

use crate::gate::{Gate, Qubits};
use crate::library::GENERIC_ANGLES;
use crate::matrix::Matrix;
use crate::{Angle, GateKind};

/// One step of a circuit.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Operation {
    Gate(Gate),
    Parametric(ParametricGate),
    /// The outcome goes into the classical bit, if there is one.
    Measure {
        qubit: usize,
        bit: Option<usize>,
    },
    Reset(usize),
    /// The steps up to the matching `Else` or `EndIf` run only if the condition holds here.
    If(Condition),
    /// The steps up to the matching `EndIf` run only if the condition of the matching `If` did not hold.
    Else,
    EndIf,
}

/// A test of classical bits. It holds where each of the bits, given by its index, has the value beside it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Condition(pub Vec<(usize, bool)>);

/// A named gate of which at least one angle depends on a parameter.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ParametricGate {
    pub kind: GateKind,
    pub angles: Vec<Angle>,
    pub qubits: Qubits,
}

impl ParametricGate {
    /// The gate, where the circuit's parameters have these values.
    pub(crate) fn at(&self, values: &[f64]) -> Gate {
        Gate { qubits: self.qubits.clone(), matrix: self.kind.matrix(&self.angles_at(values)) }
    }

    /// The derivative of the matrix on the targets by the angle number `position`.
    pub(crate) fn derivative(&self, values: &[f64], position: usize) -> Matrix {
        self.kind.derivative(&self.angles_at(values), position)
    }

    /// A gate that is zero only where this one is zero for all values. Its other entries mean nothing.
    pub(crate) fn pattern(&self) -> Gate {
        let generic = |(angle, generic): (&Angle, f64)| angle.constant().unwrap_or(generic);
        let angles: SmallVec<[f64; 4]> = self.angles.iter().zip(GENERIC_ANGLES).map(generic).collect();
        Gate { qubits: self.qubits.clone(), matrix: self.kind.matrix(&angles) }
    }

    fn angles_at(&self, values: &[f64]) -> SmallVec<[f64; 4]> {
        self.angles.iter().map(|angle| angle.value(values)).collect()
    }
}
