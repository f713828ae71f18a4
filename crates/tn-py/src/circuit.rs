//! Circuits, and the questions that they answer in one call.

use numpy::prelude::*;
use numpy::{PyArray1, PyArray2};
use pyo3::prelude::*;
use tn_circuit::Samples;

use crate::array::{self, Array};
use crate::builder::{index, qubits};
use crate::energy::{Energy, Observable};
use crate::error::Result;
use crate::jobs::{Object, Settings, object};
use crate::mps::Truncation;
use crate::plan::PlanCache;

/// Zeros and ones, with one row for each shot.
pub(crate) type Bits<'py> = Bound<'py, PyArray2<u8>>;

pub(crate) fn bits(py: Python<'_>, samples: Samples) -> Result<Bits<'_>> {
    let shape = [samples.num_shots(), samples.num_columns()];
    Ok(PyArray1::from_vec(py, samples.into_bits()).reshape(shape)?)
}

pub(crate) fn num_shots(given: &Object<'_>) -> Result<usize> {
    index(given, "number of shots")
}

/// The engine of `tn.Circuit`.
#[pyclass(frozen, module = "tn._tn")]
pub(crate) struct Circuit(pub tn_circuit::Circuit);

#[pymethods]
impl Circuit {
    #[staticmethod]
    pub(crate) fn parse(py: Python<'_>, text: &str) -> Result<Self> {
        Ok(Self(py.detach(|| tn_formats::Circuit::parse(text))?.into()))
    }

    fn num_qubits(&self) -> usize {
        self.0.num_qubits()
    }

    fn num_bits(&self) -> usize {
        self.0.num_bits()
    }

    fn num_gates(&self) -> usize {
        self.0.num_gates()
    }

    fn parameters(&self) -> &[String] {
        self.0.parameters()
    }

    fn is_unitary(&self) -> bool {
        self.0.is_unitary()
    }

    fn plan_cache(&self) -> PlanCache {
        PlanCache(self.0.plan_cache().clone())
    }

    fn bind(&self, values: Vec<f64>) -> Result<Self> {
        Ok(Self(self.0.bind(&values)?))
    }

    fn amplitudes<'py>(
        &self,
        bit_strings: Vec<String>,
        settings: Settings<'py>,
        action: &str,
    ) -> Result<Object<'py>> {
        let convert = |py, amplitudes| Ok(array::from_tensor(py, amplitudes)?.into_any());
        settings.perform(action, |options| self.0.amplitude_job(&bit_strings, options), convert)
    }

    fn amplitudes_of_each<'py>(
        &self,
        py: Python<'py>,
        bit_strings: Vec<String>,
        settings: Settings<'_>,
    ) -> Result<Vec<Array<'py>>> {
        let tensors = settings.run(|options| self.0.amplitudes_of_each(&bit_strings, options))?;
        tensors.into_iter().map(|tensor| array::from_tensor(py, tensor)).collect()
    }

    fn expectation_job<'py>(
        &self,
        paulis: &str,
        settings: Settings<'py>,
        action: &str,
    ) -> Result<Object<'py>> {
        settings.perform(action, |options| self.0.expectation_job(paulis, options), object)
    }

    fn expectation(&self, paulis: &str, settings: Settings<'_>) -> Result<f64> {
        settings.run(|options| self.0.expectation(paulis, options))
    }

    fn expectation_of(&self, observable: &Observable, settings: Settings<'_>) -> Result<f64> {
        settings.run(|options| self.0.expectation_of(&observable.0, options))
    }

    fn energy(
        &self,
        observable: &Observable,
        method: Option<&str>,
        settings: Settings<'_>,
    ) -> Result<Energy> {
        Energy::new(&self.0, observable, method, &settings)
    }

    fn sample<'py>(
        &self,
        shots: &Object<'py>,
        seed: u64,
        classical: bool,
        settings: Settings<'py>,
    ) -> Result<Bits<'py>> {
        let shots = num_shots(shots)?;
        let draw = if classical { tn_circuit::Circuit::sample_bits } else { tn_circuit::Circuit::sample };
        bits(settings.py(), settings.run(|options| draw(&self.0, shots, seed, options))?)
    }

    fn sample_mps<'py>(
        &self,
        shots: &Object<'py>,
        seed: u64,
        classical: bool,
        truncation: Truncation<'py>,
        settings: Settings<'py>,
    ) -> Result<(Bits<'py>, f64)> {
        let shots = num_shots(shots)?;
        let truncation = truncation.options()?;
        let draw =
            if classical { tn_circuit::Circuit::sample_bits_mps } else { tn_circuit::Circuit::sample_mps };
        let (samples, fidelity) = settings.run(|options| draw(&self.0, shots, seed, &truncation, options))?;
        Ok((bits(settings.py(), samples)?, fidelity))
    }

    fn probabilities<'py>(&self, kept: &Object<'py>, settings: Settings<'py>) -> Result<Array<'py>> {
        let kept = qubits(kept)?;
        array::from_tensor(settings.py(), settings.run(|options| self.0.probabilities(&kept, options))?)
    }

    fn reduced_density_matrix<'py>(&self, kept: &Object<'py>, settings: Settings<'py>) -> Result<Array<'py>> {
        let kept = qubits(kept)?;
        array::from_tensor(
            settings.py(),
            settings.run(|options| self.0.reduced_density_matrix(&kept, options))?,
        )
    }
}
