//! A circuit, and the questions that it answers.

use tn::{Complex64, DType, Job, JobOptions, PlanCache, Tensor};

use crate::gate::Gate;
use crate::{AmplitudeJob, Contraction, ExpectationJob, Result, amplitude, expectation, strings};

/// A unitary circuit that acts on all zeros. Barriers and final measurements are left out.
///
/// In bit strings and Pauli strings the first character is qubit 0, as in Cirq and qsim. Qiskit prints the reverse.
///
/// A circuit remembers the plans of its questions, so one with the same structure and options needs no new search.
#[derive(Clone, Debug, PartialEq)]
pub struct Circuit {
    pub(crate) num_qubits: usize,
    pub(crate) gates: Vec<Gate>,
    /// The factor that the global phase puts on every amplitude.
    pub(crate) phase: Complex64,
    pub(crate) plans: PlanCache,
}

impl Circuit {
    /// The number of qubits.
    pub fn num_qubits(&self) -> usize {
        self.num_qubits
    }

    /// The number of gates.
    pub fn num_gates(&self) -> usize {
        self.gates.len()
    }

    /// The plans that this circuit and its clones remember. A cache in a question's options is used in its place.
    pub fn plan_cache(&self) -> &PlanCache {
        &self.plans
    }

    /// The amplitude of each bit string, along the result's first axis.
    ///
    /// A `*` leaves a qubit open, and adds an axis of extent 2. All strings must leave the same qubits open. They
    /// share one plan, and the work that does not depend on the qubits in which they differ.
    pub fn amplitudes(&self, bit_strings: &[impl AsRef<str>], options: &JobOptions) -> Result<Tensor> {
        self.amplitude_job(bit_strings, options)?.run()
    }

    /// One tensor for each bit string, with an axis for each of its open qubits.
    ///
    /// The strings may leave different qubits open. Those that leave the same ones open are computed together.
    pub fn amplitudes_of_each(
        &self,
        bit_strings: &[impl AsRef<str>],
        options: &JobOptions,
    ) -> Result<Vec<Tensor>> {
        let mut rows = Vec::new();
        for (positions, job) in self.amplitude_jobs(bit_strings, options)? {
            let amplitudes = job.run()?;
            let shape = &amplitudes.shape()[1..];
            for (row, position) in positions.into_iter().enumerate() {
                rows.push((position, amplitudes.narrow(0, row..row + 1)?.reshape(shape)?));
            }
        }
        rows.sort_unstable_by_key(|&(position, _)| position);
        Ok(rows.into_iter().map(|(_, row)| row).collect())
    }

    /// The job that [`amplitudes`](Self::amplitudes) runs.
    pub fn amplitude_job(
        &self,
        bit_strings: &[impl AsRef<str>],
        options: &JobOptions,
    ) -> Result<AmplitudeJob> {
        let contraction = self.amplitude_network(bit_strings, options.chosen_dtype())?;
        Ok(AmplitudeJob { contraction, options: options.clone().or_cache(&self.plans) })
    }

    /// The jobs that [`amplitudes_of_each`](Self::amplitudes_of_each) runs, each after the positions of its strings.
    pub fn amplitude_jobs(
        &self,
        bit_strings: &[impl AsRef<str>],
        options: &JobOptions,
    ) -> Result<Vec<(Vec<usize>, AmplitudeJob)>> {
        let mut jobs = Vec::new();
        for positions in strings::group(bit_strings) {
            let group: Vec<&str> = positions.iter().map(|&position| bit_strings[position].as_ref()).collect();
            jobs.push((positions, self.amplitude_job(&group, options)?));
        }
        Ok(jobs)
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
        amplitude::network(self, bit_strings, dtype)
    }

    /// The expectation value of a product of Pauli operators, written with one of `IXYZ` for each qubit.
    pub fn expectation(&self, paulis: &str, options: &JobOptions) -> Result<f64> {
        self.expectation_job(paulis, options)?.run()
    }

    /// The job that [`expectation`](Self::expectation) runs.
    pub fn expectation_job(&self, paulis: &str, options: &JobOptions) -> Result<ExpectationJob> {
        let contraction = self.expectation_network(paulis, options.chosen_dtype())?;
        Ok(ExpectationJob { contraction, options: options.clone().or_cache(&self.plans) })
    }

    /// The network that [`expectation`](Self::expectation) contracts. It has only the operator's light cone.
    pub fn expectation_network(&self, paulis: &str, dtype: Option<DType>) -> Result<Contraction> {
        expectation::network(self, paulis, dtype)
    }
}
