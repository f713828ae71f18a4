//! Builds a circuit step by step, and checks each step against the circuit and the limits.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tn::{Complex64, PlanCache};

use crate::circuit::Collapse;
use crate::gate::Gate;
use crate::matrix::{Matrix, ONE, turn};
use crate::operation::{Condition, Operation, ParametricGate};
use crate::{Angle, BuildError, Circuit, GateKind};

/// A matrix times its adjoint may differ from the identity by this much in any entry. That admits matrices from
/// single precision. A gate outside a light cone is taken to cancel, so more would let an error of that size through.
const MAX_UNITARITY_ERROR: f64 = 1e-6;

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
    /// The steps so far. It may lack qubits, or the end of a branch.
    circuit: Circuit,
    histories: Vec<History>,
    parameter_indices: FxHashMap<String, usize>,
    /// For each branch that has begun and not ended, whether its `else` part has begun.
    open_branches: Vec<bool>,
}

impl Default for CircuitBuilder {
    fn default() -> Self {
        let circuit = Circuit {
            num_qubits: 0,
            num_bits: 0,
            operations: Vec::new(),
            parameters: Vec::new(),
            phase: ONE,
            phase_angles: Vec::new(),
            collapse: None,
            plans: PlanCache::new(),
        };
        Self {
            circuit,
            histories: Vec::new(),
            parameter_indices: FxHashMap::default(),
            open_branches: Vec::new(),
        }
    }
}

/// Goes on from the end of a finished circuit. The two share their remembered plans.
impl From<&Circuit> for CircuitBuilder {
    fn from(circuit: &Circuit) -> Self {
        let mut builder = Self {
            circuit: circuit.clone(),
            histories: vec![History::default(); circuit.num_qubits],
            parameter_indices: circuit.parameters.iter().cloned().zip(0..).collect(),
            open_branches: Vec::new(),
        };
        for operation in &circuit.operations {
            match operation {
                Operation::Gate(gate) => builder.note_changes(gate),
                Operation::Parametric(gate) => builder.note_changes(&gate.pattern()),
                Operation::Measure { qubit, .. } => builder.histories[*qubit].measured = true,
                Operation::Reset(qubit) => builder.histories[*qubit].measured = false,
                Operation::If(_) | Operation::Else | Operation::EndIf => {}
            }
        }
        builder
    }
}

impl CircuitBuilder {
    /// The most qubits that a circuit may have.
    pub const MAX_QUBITS: usize = 1 << 20;
    /// The most classical bits that a circuit may have.
    pub const MAX_BITS: usize = 1 << 22;
    /// The most gates that a circuit may have. Its measurements, resets and branches count as gates.
    pub const MAX_GATES: usize = 1 << 22;
    /// The most qubits that a gate's own matrix may act on, apart from controls.
    pub const MAX_MATRIX_QUBITS: usize = 10;

    /// The number of qubits so far.
    pub fn num_qubits(&self) -> usize {
        self.circuit.num_qubits
    }

    /// The number of classical bits so far.
    pub fn num_bits(&self) -> usize {
        self.circuit.num_bits
    }

    /// Checks that the steps so far end in one state, as [`Circuit::is_unitary`] has it. The error names the first
    /// step that spoils it, so a reader that asks after each step learns where that one is.
    pub fn check_unitary(&self) -> crate::Result<()> {
        self.circuit.check_unitary()
    }

    /// Adds `count` qubits in the state 0, after those that there are.
    pub fn add_qubits(&mut self, count: usize) -> Result<(), BuildError> {
        if count > Self::MAX_QUBITS - self.num_qubits() {
            return Err(BuildError::TooManyQubits);
        }
        self.circuit.num_qubits += count;
        self.histories.resize(self.num_qubits(), History::default());
        Ok(())
    }

    /// Adds `count` classical bits that are 0, after those that there are.
    pub fn add_bits(&mut self, count: usize) -> Result<(), BuildError> {
        if count > Self::MAX_BITS - self.num_bits() {
            return Err(BuildError::TooManyBits);
        }
        self.circuit.num_bits += count;
        Ok(())
    }

    /// The parameter of this name. The circuit takes its values in the order in which the names were first given.
    pub fn parameter(&mut self, name: &str) -> Angle {
        let names = &mut self.circuit.parameters;
        let index = *self.parameter_indices.entry(name.into()).or_insert(names.len());
        if index == names.len() {
            names.push(name.into());
        }
        Angle::parameter(index)
    }

    /// Checks that `count` more gates fit.
    pub fn check_room(&self, count: usize) -> Result<(), BuildError> {
        if count > Self::MAX_GATES - self.circuit.operations.len() {
            return Err(BuildError::TooManyGates);
        }
        Ok(())
    }

    /// Appends a named gate whose angles are numbers.
    pub fn gate(&mut self, kind: GateKind, angles: &[f64], qubits: &[usize]) -> Result<(), BuildError> {
        self.check_named(kind, angles.len(), qubits)?;
        let gate = Gate { qubits: qubits.into(), matrix: kind.matrix(angles) };
        self.record(&gate)?;
        self.circuit.operations.push(Operation::Gate(gate));
        Ok(())
    }

    /// Appends a named gate whose angles may depend on [`parameter`](Self::parameter)s.
    pub fn parametric_gate(
        &mut self,
        kind: GateKind,
        angles: &[Angle],
        qubits: &[usize],
    ) -> Result<(), BuildError> {
        if let Some(numbers) = angles.iter().map(Angle::constant).collect::<Option<SmallVec<[f64; 4]>>>() {
            return self.gate(kind, &numbers, qubits);
        }
        self.check_named(kind, angles.len(), qubits)?;
        angles.iter().try_for_each(|angle| self.check_angle(angle))?;
        let gate = ParametricGate { kind, angles: angles.into(), qubits: qubits.into() };
        self.record(&gate.pattern())?;
        self.circuit.operations.push(Operation::Parametric(gate));
        Ok(())
    }

    /// Appends a unitary matrix, given by rows, on the last of `qubits`. Any qubits before those are controls.
    ///
    /// The first qubit that the matrix acts on is the high bit of its indices, as in Cirq.
    pub fn matrix_gate(&mut self, entries: &[Complex64], qubits: &[usize]) -> Result<(), BuildError> {
        self.check_room(1)?;
        let num_targets = (1..=Self::MAX_MATRIX_QUBITS).find(|count| entries.len() == 1 << (2 * count));
        let num_targets = num_targets.ok_or(BuildError::MatrixSize(entries.len()))?;
        if qubits.len() < num_targets {
            return Err(BuildError::QubitCount { wanted: num_targets, given: qubits.len() });
        }
        self.check_qubits(qubits)?;
        let order = 1 << num_targets;
        let matrix = Matrix::from_fn(order, |row, column| entries[row * order + column]);
        let error = matrix.unitarity_error();
        if error.is_nan() || error > MAX_UNITARITY_ERROR {
            return Err(BuildError::NotUnitary(error));
        }
        let gate = Gate { qubits: qubits.into(), matrix };
        self.record(&gate)?;
        self.circuit.operations.push(Operation::Gate(gate));
        Ok(())
    }

    /// Multiplies every amplitude by `exp(i angle)`.
    pub fn global_phase(&mut self, angle: impl Into<Angle>) -> Result<(), BuildError> {
        let angle = angle.into();
        self.check_angle(&angle)?;
        match angle.constant() {
            Some(angle) if angle.is_finite() => self.circuit.phase *= turn(angle),
            Some(_) => return Err(BuildError::NotFinite),
            None => self.circuit.phase_angles.push(angle),
        }
        Ok(())
    }

    /// Measures a qubit, and keeps the outcome in a classical bit if one is given.
    pub fn measure(&mut self, qubit: usize, bit: Option<usize>) -> Result<(), BuildError> {
        self.check_room(1)?;
        self.check_qubits(&[qubit])?;
        bit.map_or(Ok(()), |bit| self.check_bit(bit))?;
        self.histories[qubit].measured = true;
        self.circuit.operations.push(Operation::Measure { qubit, bit });
        Ok(())
    }

    /// Returns a qubit to the state 0.
    pub fn reset(&mut self, qubit: usize) -> Result<(), BuildError> {
        self.check_room(1)?;
        self.check_qubits(&[qubit])?;
        if self.histories[qubit].changed {
            self.circuit.collapse.get_or_insert(Collapse::ResetInUse(qubit));
        }
        self.histories[qubit].measured = false;
        self.circuit.operations.push(Operation::Reset(qubit));
        Ok(())
    }

    /// Begins steps that run only where each of these classical bits has the value beside it. Branches may nest.
    pub fn begin_if(&mut self, condition: &[(usize, bool)]) -> Result<(), BuildError> {
        self.check_room(1)?;
        condition.iter().try_for_each(|&(bit, _)| self.check_bit(bit))?;
        self.circuit.collapse.get_or_insert(Collapse::Branch);
        self.open_branches.push(false);
        self.circuit.operations.push(Operation::If(Condition(condition.into())));
        Ok(())
    }

    /// Begins the steps that run only where the condition of the innermost open branch did not hold.
    pub fn begin_else(&mut self) -> Result<(), BuildError> {
        self.check_room(1)?;
        let Some(has_else @ false) = self.open_branches.last_mut() else {
            return Err(BuildError::UnmatchedBranch);
        };
        *has_else = true;
        self.circuit.operations.push(Operation::Else);
        Ok(())
    }

    /// Ends the innermost open branch.
    pub fn end_if(&mut self) -> Result<(), BuildError> {
        self.check_room(1)?;
        self.open_branches.pop().ok_or(BuildError::UnmatchedBranch)?;
        self.circuit.operations.push(Operation::EndIf);
        Ok(())
    }

    /// The finished circuit.
    pub fn finish(self) -> Result<Circuit, BuildError> {
        if self.num_qubits() == 0 {
            return Err(BuildError::NoQubits);
        }
        if !self.open_branches.is_empty() {
            return Err(BuildError::UnmatchedBranch);
        }
        Ok(self.circuit)
    }

    /// Notes what a gate does to its qubits. A gate that is not finite is refused.
    fn record(&mut self, gate: &Gate) -> Result<(), BuildError> {
        if !gate.matrix.entries().iter().all(|entry| entry.is_finite()) {
            return Err(BuildError::NotFinite);
        }
        // An identity, such as a delay, leaves a measurement final.
        let measured = gate.qubits.iter().find(|&&qubit| self.histories[qubit].measured);
        if let Some(&qubit) = measured.filter(|_| gate.matrix != Matrix::identity()) {
            self.circuit.collapse.get_or_insert(Collapse::GateAfterMeasurement(qubit));
        }
        self.note_changes(gate);
        Ok(())
    }

    /// Notes which qubits a gate may take out of the state 0.
    fn note_changes(&mut self, gate: &Gate) {
        // A control that is still 0 switches the gate off.
        if gate.controls().iter().all(|&control| self.histories[control].changed) {
            for (position, &qubit) in gate.qubits.iter().enumerate() {
                self.histories[qubit].changed |= !gate.is_diagonal_on(position);
            }
        }
    }

    /// Checks that a named gate fits, and is given what it takes.
    fn check_named(&self, kind: GateKind, num_angles: usize, qubits: &[usize]) -> Result<(), BuildError> {
        self.check_room(1)?;
        if qubits.len() != kind.num_qubits() {
            return Err(BuildError::QubitCount { wanted: kind.num_qubits(), given: qubits.len() });
        }
        if num_angles != kind.num_parameters() {
            return Err(BuildError::ParameterCount { wanted: kind.num_parameters(), given: num_angles });
        }
        self.check_qubits(qubits)
    }

    fn check_angle(&self, angle: &Angle) -> Result<(), BuildError> {
        if angle.is_too_long() {
            return Err(BuildError::AngleTooLong);
        }
        if angle.parameters().any(|index| index >= self.circuit.parameters.len()) {
            return Err(BuildError::UnknownParameter);
        }
        Ok(())
    }

    fn check_bit(&self, bit: usize) -> Result<(), BuildError> {
        if bit < self.num_bits() { Ok(()) } else { Err(BuildError::UnknownBit(bit)) }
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
