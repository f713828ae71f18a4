//! Quantum circuits that come from files. The algorithms are those of `tn-circuit`.

mod qasm;
mod qsim;

use std::ops::Deref;
use std::path::Path;

use tn::plan::Structure;
use tn::{DType, JobOptions, Network, NetworkOptions, OptimizerInfo, OptimizerOptions, Tensor};

use crate::{Result, text};

/// A [`tn_circuit::Circuit`] that is read from OpenQASM 2 or qsim. It dereferences to that type, whose main methods
/// are repeated here with this crate's errors.
///
/// In bit strings and Pauli strings the first character is qubit 0, as in Cirq and qsim. Qiskit prints the reverse.
///
/// ```
/// use tn_formats::{Circuit, JobOptions};
///
/// let bell = Circuit::parse("OPENQASM 2.0; qreg q[2]; h q[0]; cx q[0], q[1];")?;
/// let amplitudes = bell.amplitudes(&["00", "01"], &JobOptions::new())?.to_vec::<tn::Complex64>()?;
/// assert!((amplitudes[0].re - 0.5_f64.sqrt()).abs() < 1e-15 && amplitudes[1].norm() == 0.0);
/// assert!((bell.expectation("YY", &JobOptions::new())? + 1.0).abs() < 1e-15);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Circuit(tn_circuit::Circuit);

impl Circuit {
    /// Reads a file in either format of [`parse`](Self::parse).
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        text::read(path.as_ref(), Self::parse)
    }

    /// Parses qsim's format if the text starts with a number, and OpenQASM 2 otherwise.
    pub fn parse(text: &str) -> Result<Self> {
        let either = |text: &str| if qsim::is_qsim(text) { qsim::parse(text) } else { qasm::parse(text) };
        text::parse(text, either).map(Self)
    }

    /// The number of qubits. Registers follow one another in the order declared.
    pub fn num_qubits(&self) -> usize {
        self.0.num_qubits()
    }

    /// The number of gates, with the file's own gates expanded.
    pub fn num_gates(&self) -> usize {
        self.0.num_gates()
    }

    /// The amplitude of each bit string, as from [`tn_circuit::Circuit::amplitudes`].
    pub fn amplitudes(&self, bit_strings: &[impl AsRef<str>], options: &JobOptions) -> Result<Tensor> {
        Ok(self.0.amplitudes(bit_strings, options)?)
    }

    /// The network that [`amplitudes`](Self::amplitudes) contracts, in `complex128` unless `dtype` is given.
    pub fn amplitude_network(
        &self,
        bit_strings: &[impl AsRef<str>],
        dtype: Option<DType>,
    ) -> Result<Contraction> {
        Ok(Contraction(self.0.amplitude_network(bit_strings, dtype)?))
    }

    /// The expectation value of a product of Pauli operators, written with one of `IXYZ` for each qubit.
    pub fn expectation(&self, paulis: &str, options: &JobOptions) -> Result<f64> {
        Ok(self.0.expectation(paulis, options)?)
    }

    /// The network that [`expectation`](Self::expectation) contracts. It has only the operator's light cone.
    pub fn expectation_network(&self, paulis: &str, dtype: Option<DType>) -> Result<Contraction> {
        Ok(Contraction(self.0.expectation_network(paulis, dtype)?))
    }
}

impl Deref for Circuit {
    type Target = tn_circuit::Circuit;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl From<Circuit> for tn_circuit::Circuit {
    fn from(circuit: Circuit) -> Self {
        circuit.0
    }
}

/// A [`tn_circuit::Contraction`] with this crate's errors, for callers that plan and run it themselves.
#[derive(Clone, Debug)]
pub struct Contraction(tn_circuit::Contraction);

impl Contraction {
    /// The modes and extents.
    pub fn structure(&self) -> &Structure {
        self.0.structure()
    }

    /// The operands, in the structure's order.
    pub fn operands(&self) -> &[Tensor] {
        self.0.operands()
    }

    /// The network of these operands, not yet planned.
    pub fn network(&self, options: NetworkOptions) -> Result<Network<'_>> {
        Ok(self.0.network(options)?)
    }

    /// Plans a [`network`](Self::network) of these operands, as [`tn_circuit::Contraction::plan`] does.
    pub fn plan(&self, network: &mut Network<'_>, options: &OptimizerOptions) -> tn::Result<OptimizerInfo> {
        self.0.plan(network, options)
    }
}
