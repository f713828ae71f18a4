//! Matrix product states.

use pyo3::prelude::*;
use pyo3::types::PyComplex;
use tn::{Device, JobOptions, Tensor};
use tn_circuit::MpsOptions;

use crate::array::{self, Array};
use crate::builder::index;
use crate::circuit::{Bits, Circuit, bits, num_shots, with_state};
use crate::energy::Observable;
use crate::error::Result;
use crate::jobs::{Object, Settings};
use crate::watch::Watch;

/// The largest extent of a bond, and the cutoff of the discarded weight.
#[derive(FromPyObject)]
pub(crate) struct Truncation<'py>(Option<Object<'py>>, Object<'py>);

impl Truncation<'_> {
    pub(crate) fn options(&self) -> Result<MpsOptions> {
        let mut options = MpsOptions::new();
        if let Some(extent) = &self.0 {
            options = options.max_extent(index(extent, "max_extent")?);
        }
        if let Some(cutoff) = self.1.extract()? {
            options = options.discarded_weight_cutoff(cutoff);
        }
        Ok(options)
    }
}

/// The engine of `tn.Mps`, which lets one thread in at a time.
#[pyclass(module = "tn._tn")]
pub(crate) struct Mps {
    /// It reports to the watch.
    state: tn_circuit::Mps,
    watch: Watch,
}

impl Mps {
    fn make(
        settings: &Settings<'_>,
        make: impl Send + FnOnce(&JobOptions) -> tn_circuit::Result<tn_circuit::Mps>,
    ) -> Result<Self> {
        let (options, watch) = settings.options()?;
        let mut state = watch.run(settings.py(), || make(&options))?;
        state.watch(options.network_options());
        Ok(Self { state, watch })
    }
}

#[pymethods]
impl Mps {
    #[staticmethod]
    fn zeros(num_qubits: &Object<'_>, truncation: Truncation<'_>, settings: Settings<'_>) -> Result<Self> {
        let num_qubits = index(num_qubits, "number of qubits")?;
        let truncation = truncation.options()?;
        Self::make(&settings, |options| tn_circuit::Mps::zeros(num_qubits, &truncation, options))
    }

    #[staticmethod]
    fn of_circuit(
        circuit: &Bound<'_, Circuit>,
        truncation: Truncation<'_>,
        settings: Settings<'_>,
    ) -> Result<Self> {
        let circuit = with_state(circuit)?;
        let truncation = truncation.options()?;
        Self::make(&settings, |options| circuit.mps(&truncation, options))
    }

    #[staticmethod]
    fn from_tensors(
        arrays: Vec<Array<'_>>,
        truncation: Truncation<'_>,
        settings: Settings<'_>,
    ) -> Result<Self> {
        let tensors = arrays.iter().map(|array| Ok(array::view(array)?.to_tensor()?));
        let tensors = tensors.collect::<Result<Vec<_>>>()?;
        let truncation = truncation.options()?;
        Self::make(&settings, |options| tn_circuit::Mps::from_tensors(tensors, &truncation, options))
    }

    fn copy(&self, settings: Settings<'_>) -> Result<Self> {
        Self::make(&settings, |_| Ok(self.state.clone()))
    }

    fn num_qubits(&self) -> usize {
        self.state.num_qubits()
    }

    fn fidelity(&self) -> f64 {
        self.state.fidelity()
    }

    fn qubit_order(&self) -> &[usize] {
        self.state.qubit_order()
    }

    fn bond_extents(&self) -> Vec<usize> {
        self.state.bond_extents()
    }

    fn apply(&mut self, py: Python<'_>, circuit: &Circuit) -> Result<()> {
        self.watch.run(py, || self.state.apply(&circuit.0))
    }

    fn measure(&mut self, qubit: &Object<'_>, seed: u64) -> Result<bool> {
        let number = index(qubit, "qubit")?;
        self.watch.run(qubit.py(), || self.state.measure(number, seed))
    }

    fn amplitudes<'py>(&self, py: Python<'py>, bit_strings: Vec<String>) -> Result<Array<'py>> {
        array::from_tensor(py, self.watch.run(py, || self.state.amplitudes(&bit_strings))?)
    }

    fn expectation(&self, py: Python<'_>, observable: &Observable) -> Result<f64> {
        self.watch.run(py, || self.state.expectation(&observable.0))
    }

    fn sample<'py>(&self, shots: &Object<'py>, seed: u64) -> Result<Bits<'py>> {
        let count = num_shots(shots)?;
        bits(shots.py(), self.watch.run(shots.py(), || self.state.sample(count, seed))?)
    }

    fn overlap<'py>(&self, py: Python<'py>, other: &Self) -> Result<Bound<'py, PyComplex>> {
        let overlap = self.watch.run(py, || self.state.overlap(&other.state))?;
        Ok(PyComplex::from_doubles(py, overlap.re, overlap.im))
    }

    fn entropies(&self, py: Python<'_>) -> Result<Vec<f64>> {
        self.watch.run(py, || self.state.entropies())
    }

    fn entropies_in_chain_order(&self, py: Python<'_>) -> Result<Vec<f64>> {
        self.watch.run(py, || self.state.entropies_in_chain_order())
    }

    fn tensors<'py>(&self, centre: &Object<'py>) -> Result<Vec<Array<'py>>> {
        let py = centre.py();
        let centre = index(centre, "centre")?;
        host_arrays(py, self.watch.run(py, || self.state.canonical_tensors(centre))?)
    }

    fn tensors_in_chain_order<'py>(&self, py: Python<'py>) -> Result<Vec<Array<'py>>> {
        host_arrays(py, self.watch.run(py, || self.state.tensors_in_chain_order())?)
    }
}

fn host_arrays(py: Python<'_>, tensors: Vec<Tensor>) -> Result<Vec<Array<'_>>> {
    tensors.into_iter().map(|tensor| array::from_tensor(py, tensor.to_device(&Device::default())?)).collect()
}
