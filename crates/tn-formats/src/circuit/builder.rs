//! Builds a circuit gate by gate, and checks that it stays unitary and within the limits.

use std::fmt;

use tn::Complex64;

use super::Circuit;
use super::gate::Gate;
use super::library::GateKind;
use super::matrix::{Matrix, ONE, turn};
use crate::text::repeated;

/// Why a [`CircuitBuilder`] refuses a step.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub(crate) enum BuildError {
    /// The circuit would have more than [`CircuitBuilder::MAX_QUBITS`] qubits.
    TooManyQubits,
    /// The circuit would have more than [`CircuitBuilder::MAX_GATES`] gates.
    TooManyGates,
    /// A circuit needs at least one qubit.
    NoQubits,
    /// A gate is given this qubit twice.
    Repeated(usize),
    /// A gate acts on this qubit after its measurement.
    Measured(usize),
    /// This qubit is reset after a gate that may have taken it out of the state 0.
    ResetInUse(usize),
}

impl BuildError {
    /// The message, in which `name` spells each qubit.
    pub(crate) fn describe(&self, name: impl Fn(usize) -> String) -> String {
        match *self {
            Self::TooManyQubits => {
                format!("the circuit has more than the limit of {} qubits", CircuitBuilder::MAX_QUBITS)
            }
            Self::TooManyGates => {
                format!("the circuit expands to more than the limit of {} gates", CircuitBuilder::MAX_GATES)
            }
            Self::NoQubits => "the circuit has no qubits".into(),
            Self::Repeated(qubit) => format!("a gate acts on {} twice", name(qubit)),
            Self::Measured(qubit) => format!(
                "a gate acts on {} after it was measured; only final measurements are supported",
                name(qubit)
            ),
            Self::ResetInUse(qubit) => format!(
                "'reset' is not supported on {}, which a gate has changed: a circuit must be unitary up to \
                 final measurements",
                name(qubit)
            ),
        }
    }
}

impl fmt::Display for BuildError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.describe(|qubit| format!("qubit {qubit}")))
    }
}

impl std::error::Error for BuildError {}

/// What the gates so far have done to a qubit.
#[derive(Clone, Copy, Debug, Default)]
struct History {
    /// It may have left the state 0.
    changed: bool,
    measured: bool,
}

/// A circuit as it is being built.
#[derive(Clone, Debug)]
pub(crate) struct CircuitBuilder {
    gates: Vec<Gate>,
    histories: Vec<History>,
    phase: Complex64,
}

impl Default for CircuitBuilder {
    fn default() -> Self {
        Self { gates: Vec::new(), histories: Vec::new(), phase: ONE }
    }
}

impl CircuitBuilder {
    /// The most qubits that a circuit may have.
    pub(crate) const MAX_QUBITS: usize = 1 << 20;
    /// The most gates that a circuit may have.
    pub(crate) const MAX_GATES: usize = 1 << 22;

    /// The number of qubits so far.
    pub(crate) fn num_qubits(&self) -> usize {
        self.histories.len()
    }

    /// Adds `count` qubits in the state 0, after those that there are.
    pub(crate) fn add_qubits(&mut self, count: usize) -> Result<(), BuildError> {
        if count > Self::MAX_QUBITS - self.num_qubits() {
            return Err(BuildError::TooManyQubits);
        }
        self.histories.resize(self.num_qubits() + count, History::default());
        Ok(())
    }

    /// Checks that `count` more gates fit.
    pub(crate) fn check_room(&self, count: usize) -> Result<(), BuildError> {
        if count > Self::MAX_GATES - self.gates.len() {
            return Err(BuildError::TooManyGates);
        }
        Ok(())
    }

    /// Appends a gate. Only an identity, such as a delay, may follow a measurement.
    pub(crate) fn gate(
        &mut self,
        kind: GateKind,
        parameters: &[f64],
        qubits: &[usize],
    ) -> Result<(), BuildError> {
        self.check_room(1)?;
        if let Some(qubit) = repeated(qubits) {
            return Err(BuildError::Repeated(qubit));
        }
        let gate = Gate { qubits: qubits.into(), matrix: kind.matrix(parameters) };
        let measured = qubits.iter().find(|&&qubit| self.histories[qubit].measured);
        if let Some(&qubit) = measured.filter(|_| gate.matrix != Matrix::identity()) {
            return Err(BuildError::Measured(qubit));
        }
        let (controls, _) = gate.roles();
        if controls.iter().all(|&control| self.histories[control].changed) {
            for (position, &qubit) in qubits.iter().enumerate() {
                self.histories[qubit].changed |= !gate.is_diagonal_on(position);
            }
        }
        self.gates.push(gate);
        Ok(())
    }

    /// Multiplies every amplitude by `exp(i angle)`.
    pub(crate) fn global_phase(&mut self, angle: f64) {
        self.phase *= turn(angle);
    }

    /// Measures a qubit. That leaves the amplitudes as they are, so no gate may follow.
    pub(crate) fn measure(&mut self, qubit: usize) {
        self.histories[qubit].measured = true;
    }

    /// Resets a qubit, which is possible only while no gate has taken it out of the state 0.
    pub(crate) fn reset(&mut self, qubit: usize) -> Result<(), BuildError> {
        if self.histories[qubit].changed {
            return Err(BuildError::ResetInUse(qubit));
        }
        self.histories[qubit].measured = false;
        Ok(())
    }

    /// The finished circuit.
    pub(crate) fn finish(self) -> Result<Circuit, BuildError> {
        match self.num_qubits() {
            0 => Err(BuildError::NoQubits),
            num_qubits => Ok(Circuit { num_qubits, gates: self.gates, phase: self.phase }),
        }
    }
}
