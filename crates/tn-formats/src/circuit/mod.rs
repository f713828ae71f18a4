//! Quantum circuits: their files, and the networks for their amplitudes and expectation values.

mod amplitude;
mod builder;
mod expectation;
mod gate;
mod library;
mod matrix;
mod node;
mod qasm;
mod qsim;
mod simplify;
mod wires;

use std::path::Path;

use tn::Complex64;
use tn::{DType, Tensor};

use crate::text::{self, counted, quoted};
use crate::{Contraction, Error, JobOptions, Result};

/// A unitary circuit that acts on all zeros. Barriers and final measurements are left out.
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
pub struct Circuit {
    num_qubits: usize,
    gates: Vec<gate::Gate>,
    /// The factor that the global phase puts on every amplitude.
    phase: Complex64,
}

impl Circuit {
    /// Reads a file in either format of [`parse`](Self::parse).
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        text::read(path.as_ref(), Self::parse)
    }

    /// Parses qsim's format if the text starts with a number, and OpenQASM 2 otherwise.
    pub fn parse(text: &str) -> Result<Self> {
        text::parse(text, |text| if qsim::is_qsim(text) { qsim::parse(text) } else { qasm::parse(text) })
    }

    /// The number of qubits. Registers follow one another in the order declared.
    pub fn num_qubits(&self) -> usize {
        self.num_qubits
    }

    /// The number of gates, with the file's own gates expanded.
    pub fn num_gates(&self) -> usize {
        self.gates.len()
    }

    /// The amplitude of each bit string, along the result's first axis.
    ///
    /// A `*` leaves a qubit open, and adds an axis of extent 2. All strings must leave the same qubits open. They
    /// share one plan, and the work that does not depend on the qubits in which they differ.
    pub fn amplitudes(&self, bit_strings: &[impl AsRef<str>], options: &JobOptions) -> Result<Tensor> {
        self.amplitude_network(bit_strings, options.dtype)?.contract(options)
    }

    /// The network that [`amplitudes`](Self::amplitudes) contracts, in `complex128` unless `dtype` is given.
    ///
    /// Its structure depends on the circuit, the open qubits, the number of strings and the qubits in which they
    /// differ, but not on their bits.
    pub fn amplitude_network(
        &self,
        bit_strings: &[impl AsRef<str>],
        dtype: Option<DType>,
    ) -> Result<Contraction> {
        let strings: Vec<_> = bit_strings.iter().map(AsRef::as_ref).collect();
        amplitude::draft(self, &strings)?.finish(complex(dtype)?)
    }

    /// The expectation value of a product of Pauli operators, written with one of `IXYZ` for each qubit.
    pub fn expectation(&self, paulis: &str, options: &JobOptions) -> Result<f64> {
        let value = self.expectation_network(paulis, options.dtype)?.contract(options)?;
        Ok(value.cast(DType::C128)?.item::<Complex64>()?.re)
    }

    /// The network that [`expectation`](Self::expectation) contracts. It has only the operator's light cone.
    pub fn expectation_network(&self, paulis: &str, dtype: Option<DType>) -> Result<Contraction> {
        expectation::draft(self, paulis)?.finish(complex(dtype)?)
    }

    /// Checks that `string` has one letter of `alphabet` for each qubit.
    fn letters<'a>(&self, what: &str, string: &'a str, alphabet: &str) -> Result<&'a [u8]> {
        let string = string.trim();
        let flaw = match string.chars().enumerate().find(|&(_, letter)| !alphabet.contains(letter)) {
            Some((qubit, letter)) => {
                format!("has {letter:?} for qubit {qubit}, which is not one of {alphabet}")
            }
            None if string.len() == self.num_qubits => return Ok(string.as_bytes()),
            None => format!(
                "has {}, but the circuit has {}",
                counted(string.len(), "character"),
                counted(self.num_qubits, "qubit")
            ),
        };
        Err(Error::Query(format!("{what} {} {flaw}", quoted(string))))
    }
}

fn complex(dtype: Option<DType>) -> Result<DType> {
    match dtype.unwrap_or(DType::C128) {
        dtype if dtype.is_complex() => Ok(dtype),
        dtype => Err(Error::Query(format!("a circuit needs complex64 or complex128, not {dtype}"))),
    }
}
