//! The amplitudes of all bit strings, and what can be read from them.

use tn::plan::Bytes;
use tn::{Complex64, DType, JobOptions, Resources, Select, Tensor};

use crate::gate::Gate;
use crate::matrix::{ONE, ZERO};
use crate::{Error, Result, strings};

/// A state of some qubits, with all its amplitudes.
#[derive(Clone)]
pub(crate) struct StateVector {
    pub(super) amplitudes: Vec<Complex64>,
    num_qubits: usize,
    dtype: DType,
}

pub(super) fn check_room(num_qubits: usize, num_states: usize, resources: &Resources) -> Result<()> {
    let bytes = 16.0 * num_states as f64 * (num_qubits as f64).exp2();
    let limit = resources.memory_limit() as f64;
    if bytes <= limit {
        return Ok(());
    }
    let [bytes, limit] = [bytes, limit].map(Bytes);
    Err(Error::Query(format!(
        "a state vector of {num_qubits} qubits needs {bytes}, above the memory limit of {limit}"
    )))
}

impl StateVector {
    /// The state in which every qubit is 0. It is an error if the memory limit has no room to apply gates to it.
    pub(crate) fn zeros(num_qubits: usize, options: &JobOptions) -> Result<Self> {
        check_room(num_qubits, 2, &Resources::new(options.network_options())?)?;
        let mut amplitudes = vec![ZERO; 1 << num_qubits];
        amplitudes[0] = ONE;
        Ok(Self { amplitudes, num_qubits, dtype: options.chosen_dtype().unwrap_or(DType::C128) })
    }

    /// Applies the gates in order, and reports progress from 0 to 1. After an error the state means nothing.
    pub(crate) fn apply(&mut self, gates: &[Gate], resources: &mut Resources) -> Result<()> {
        for (position, gate) in gates.iter().enumerate() {
            resources.report(position as f64 / gates.len() as f64)?;
            self.apply_gate(gate, false);
        }
        Ok(())
    }

    /// With `projects`, the amplitudes where a control is 0 become zero.
    pub(super) fn apply_gate(&mut self, gate: &Gate, projects: bool) {
        let controls: usize = gate.controls().iter().map(|&qubit| self.bit(qubit)).sum();
        let mut offsets = vec![0];
        for &qubit in gate.targets() {
            offsets = offsets.iter().flat_map(|&offset| [offset, offset + self.bit(qubit)]).collect();
        }
        let targets = offsets[offsets.len() - 1];
        let mut before = vec![ZERO; offsets.len()];
        for index in 0..self.amplitudes.len() {
            if index & controls != controls && projects {
                self.amplitudes[index] = ZERO;
            }
            if index & (controls | targets) != controls {
                continue;
            }
            for (value, offset) in before.iter_mut().zip(&offsets) {
                *value = self.amplitudes[index + offset];
            }
            for (row, offset) in gate.matrix.entries().chunks(offsets.len()).zip(&offsets) {
                self.amplitudes[index + offset] = row.iter().zip(&before).map(|(a, b)| a * b).sum();
            }
        }
    }

    fn bit(&self, qubit: usize) -> usize {
        1 << (self.num_qubits - 1 - qubit)
    }

    /// The amplitudes with one axis of extent 2 for each qubit, in the job's type. The strides may be any.
    pub(crate) fn tensor(&self) -> Result<Tensor> {
        Ok(Tensor::from_slice(&self.amplitudes, &vec![2; self.num_qubits])?.cast(self.dtype)?)
    }

    /// All amplitudes. Qubit 0 is the high bit of an index.
    pub(crate) fn to_vec(&self) -> Result<Vec<Complex64>> {
        Ok(self.amplitudes.clone())
    }

    /// The chance that a measurement of `qubit` gives 1.
    pub(crate) fn probability_of_one(&self, qubit: usize) -> Result<f64> {
        Ok(self.weight(qubit, true) / (self.weight(qubit, true) + self.weight(qubit, false)))
    }

    fn weight(&self, qubit: usize, outcome: bool) -> f64 {
        let agrees = |index: &usize| (index & self.bit(qubit) != 0) == outcome;
        (0..self.amplitudes.len()).filter(agrees).map(|index| self.amplitudes[index].norm_sqr()).sum()
    }

    /// Makes this the normalised state after a measurement of `qubit` gave `outcome`, which must be possible.
    pub(crate) fn collapse(&mut self, qubit: usize, outcome: bool) -> Result<()> {
        let scale = self.weight(qubit, outcome).sqrt().recip();
        let bit = self.bit(qubit);
        for (index, amplitude) in self.amplitudes.iter_mut().enumerate() {
            *amplitude *= if (index & bit != 0) == outcome { scale } else { 0.0 };
        }
        Ok(())
    }

    /// What [`Circuit::amplitudes`](crate::Circuit::amplitudes) gives, but for the circuit's global phase.
    pub(crate) fn amplitudes(&self, bit_strings: &[impl AsRef<str>]) -> Result<Tensor> {
        let bit_strings = strings::bits(bit_strings, self.num_qubits)?;
        let state = self.tensor()?;
        let mut shape = vec![2; 1 + strings::open_qubits(bit_strings[0]).len()];
        shape[0] = bit_strings.len();
        let mut rows = Tensor::empty(&shape, self.dtype, state.device())?;
        for (row, bits) in bit_strings.iter().enumerate() {
            let select = |&bit: &u8| match bit {
                strings::OPEN => Select::from(..),
                _ => Select::Index((bit == b'1').into()),
            };
            let part = state.slice(&bits.iter().map(select).collect::<Vec<_>>())?;
            rows.view_mut()?.slice(&[Select::Index(row as isize)])?.assign(&part)?;
        }
        Ok(rows)
    }
}
