//! Builds a circuit gate by gate, and checks that it stays unitary and within the limits.

use std::fmt;

use smallvec::SmallVec;
use tn::{Complex64, PlanCache};

use crate::Circuit;
use crate::error::counted;
use crate::gate::Gate;
use crate::library::GateKind;
use crate::matrix::{Matrix, ONE, turn};

/// Why a [`CircuitBuilder`] refuses a step.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum BuildError {
    /// The circuit would have more than [`CircuitBuilder::MAX_QUBITS`] qubits.
    TooManyQubits,
    /// The circuit would have more than [`CircuitBuilder::MAX_GATES`] gates.
    TooManyGates,
    /// A circuit needs at least one qubit.
    NoQubits,
    /// The circuit does not have this qubit.
    UnknownQubit(usize),
    /// A gate is given another number of qubits than it takes.
    QubitCount {
        /// The number that it takes.
        wanted: usize,
        /// The number that it is given.
        given: usize,
    },
    /// A gate is given another number of parameters than it takes.
    ParameterCount {
        /// The number that it takes.
        wanted: usize,
        /// The number that it is given.
        given: usize,
    },
    /// An angle is not finite, or so large that a gate's matrix is not.
    NotFinite,
    /// A gate is given this qubit twice.
    Repeated(usize),
    /// A gate acts on this qubit after its measurement.
    Measured(usize),
    /// This qubit is reset after a gate that may have taken it out of the state 0.
    ResetInUse(usize),
}

impl BuildError {
    /// The message, in which `name` spells each qubit.
    pub fn describe(&self, name: impl Fn(usize) -> String) -> String {
        match *self {
            Self::TooManyQubits => {
                format!("the circuit has more than the limit of {} qubits", CircuitBuilder::MAX_QUBITS)
            }
            Self::TooManyGates => {
                format!("the circuit expands to more than the limit of {} gates", CircuitBuilder::MAX_GATES)
            }
            Self::NoQubits => "the circuit has no qubits".into(),
            Self::UnknownQubit(qubit) => format!("the circuit has no {}", name(qubit)),
            Self::QubitCount { wanted, given } => {
                format!("a gate takes {}, not {given}", counted(wanted, "qubit"))
            }
            Self::ParameterCount { wanted, given } => {
                format!("a gate takes {}, not {given}", counted(wanted, "parameter"))
            }
            Self::NotFinite => "an angle is not finite, or too large to compute with".into(),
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
    /// It has been measured, and not reset since.
    measured: bool,
}

/// A circuit as it is being built. It starts with no qubits, and a step that is refused changes nothing.
#[derive(Clone, Debug)]
pub struct CircuitBuilder {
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
    pub const MAX_QUBITS: usize = 1 << 20;
    /// The most gates that a circuit may have.
    pub const MAX_GATES: usize = 1 << 22;

    /// The number of qubits so far.
    pub fn num_qubits(&self) -> usize {
        self.histories.len()
    }

    /// Adds `count` qubits in the state 0, after those that there are.
    pub fn add_qubits(&mut self, count: usize) -> Result<(), BuildError> {
        if count > Self::MAX_QUBITS - self.num_qubits() {
            return Err(BuildError::TooManyQubits);
        }
        self.histories.resize(self.num_qubits() + count, History::default());
        Ok(())
    }

    /// Checks that `count` more gates fit.
    pub fn check_room(&self, count: usize) -> Result<(), BuildError> {
        if count > Self::MAX_GATES - self.gates.len() {
            return Err(BuildError::TooManyGates);
        }
        Ok(())
    }

    /// Appends a gate. Only an identity, such as a delay, may follow a measurement.
    pub fn gate(&mut self, kind: GateKind, parameters: &[f64], qubits: &[usize]) -> Result<(), BuildError> {
        self.check_room(1)?;
        if qubits.len() != kind.num_qubits() {
            return Err(BuildError::QubitCount { wanted: kind.num_qubits(), given: qubits.len() });
        }
        if parameters.len() != kind.num_parameters() {
            return Err(BuildError::ParameterCount {
                wanted: kind.num_parameters(),
                given: parameters.len(),
            });
        }
        self.check_qubits(qubits)?;
        let gate = Gate { qubits: qubits.into(), matrix: kind.matrix(parameters) };
        if !gate.matrix.entries().iter().all(|entry| entry.is_finite()) {
            return Err(BuildError::NotFinite);
        }
        let measured = qubits.iter().find(|&&qubit| self.histories[qubit].measured);
        if let Some(&qubit) = measured.filter(|_| gate.matrix != Matrix::identity()) {
            return Err(BuildError::Measured(qubit));
        }
        // A control that is still 0 switches the gate off.
        if gate.controls().iter().all(|&control| self.histories[control].changed) {
            for (position, &qubit) in qubits.iter().enumerate() {
                self.histories[qubit].changed |= !gate.is_diagonal_on(position);
            }
        }
        self.gates.push(gate);
        Ok(())
    }

    /// Multiplies every amplitude by `exp(i angle)`.
    pub fn global_phase(&mut self, angle: f64) -> Result<(), BuildError> {
        if !angle.is_finite() {
            return Err(BuildError::NotFinite);
        }
        self.phase *= turn(angle);
        Ok(())
    }

    /// Measures a qubit. That leaves the amplitudes as they are, so no gate may follow.
    pub fn measure(&mut self, qubit: usize) -> Result<(), BuildError> {
        self.check_qubits(&[qubit])?;
        self.histories[qubit].measured = true;
        Ok(())
    }

    /// Resets a qubit, which is possible only while no gate has taken it out of the state 0.
    pub fn reset(&mut self, qubit: usize) -> Result<(), BuildError> {
        self.check_qubits(&[qubit])?;
        if self.histories[qubit].changed {
            return Err(BuildError::ResetInUse(qubit));
        }
        self.histories[qubit].measured = false;
        Ok(())
    }

    /// The finished circuit.
    pub fn finish(self) -> Result<Circuit, BuildError> {
        match self.num_qubits() {
            0 => Err(BuildError::NoQubits),
            num_qubits => {
                Ok(Circuit { num_qubits, gates: self.gates, phase: self.phase, plans: PlanCache::new() })
            }
        }
    }

    /// Checks that the circuit has all of `qubits`, and that they differ.
    fn check_qubits(&self, qubits: &[usize]) -> Result<(), BuildError> {
        if let Some(&qubit) = qubits.iter().find(|&&qubit| qubit >= self.num_qubits()) {
            return Err(BuildError::UnknownQubit(qubit));
        }
        let mut sorted = SmallVec::<[usize; 8]>::from(qubits);
        sorted.sort_unstable();
        match sorted.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => Err(BuildError::Repeated(pair[0])),
            None => Ok(()),
        }
    }
}
