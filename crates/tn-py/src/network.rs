//! A network over borrowed NumPy arrays.

use numpy::prelude::*;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tn::{Operand, PartialSum, Task};

use crate::array::{self, Array};
use crate::error::Result;
use crate::options;
use crate::plan::Info;
use crate::task::{Outputs, Request};
use crate::watch::Watch;

/// Whether an operand is conjugated, constant, and in need of a gradient.
type Marks = (bool, bool, bool);

/// The engine of `tn.Network`, which lets one thread in at a time.
#[pyclass(module = "tn._tn")]
pub(crate) struct Network {
    /// Its operands keep their arrays alive.
    network: tn::Network<'static>,
    watch: Watch,
}

fn operands(arrays: &[Array<'_>]) -> Result<Vec<Operand<'static>>> {
    arrays.iter().map(array::operand).collect()
}

fn marked<'a>((operand, (conjugated, constant, gradient)): (Operand<'a>, Marks)) -> Operand<'a> {
    let operand = if conjugated { operand.conjugated() } else { operand };
    let operand = if constant { operand.constant() } else { operand };
    if gradient { operand.requiring_gradient() } else { operand }
}

impl Network {
    fn run<T: Send>(
        &mut self,
        py: Python<'_>,
        work: impl Send + FnOnce(&mut tn::Network<'static>) -> tn::Result<T>,
    ) -> Result<T> {
        self.watch.run(py, || work(&mut self.network))
    }
}

#[pymethods]
impl Network {
    #[new]
    fn new(
        expression: &Bound<'_, PyAny>,
        arrays: Vec<Array<'_>>,
        marks: Vec<Marks>,
        options: &Bound<'_, PyDict>,
    ) -> Result<Self> {
        let shapes: Vec<_> = arrays.iter().map(|array| array.shape()).collect();
        let structure = options::expression(expression)?.bind(&shapes)?;
        let (options, watch) = options::network(options)?;
        let operands = operands(&arrays)?.into_iter().zip(marks).map(marked);
        Ok(Self { network: tn::Network::from_structure(structure, operands, options)?, watch })
    }

    fn reset_operands(&mut self, arrays: Vec<Array<'_>>) -> Result<()> {
        Ok(self.network.reset_operands(operands(&arrays)?)?)
    }

    fn reset_operand(&mut self, index: usize, array: Array<'_>) -> Result<()> {
        Ok(self.network.reset_operand(index, array::operand(&array)?)?)
    }

    fn dtype(&self) -> &'static str {
        self.network.dtype().name()
    }

    fn contract_path(&mut self, optimizer: &Bound<'_, PyDict>) -> Result<Info> {
        let options = options::optimizer(optimizer)?;
        self.run(optimizer.py(), |network| network.contract_path(&options)).map(Info)
    }

    fn autotune(&mut self, py: Python<'_>, iterations: usize) -> Result<()> {
        self.run(py, |network| network.autotune(iterations))
    }

    fn contract<'py>(&mut self, py: Python<'py>, slices: Option<(u64, u64)>) -> Result<Array<'py>> {
        let result = self.run(py, |network| match slices {
            Some((start, end)) => network.contract_slices(start..end),
            None => network.contract(),
        });
        array::from_tensor(py, result?)
    }

    fn contract_scaled<'py>(&mut self, py: Python<'py>) -> Result<(Array<'py>, i64)> {
        let scaled = self.run(py, tn::Network::contract_scaled)?;
        Ok((array::from_tensor(py, scaled.mantissa)?, scaled.exponent))
    }

    fn contract_modulo<'py>(&mut self, py: Python<'py>, modulus: u64) -> Result<Array<'py>> {
        array::from_tensor(py, self.run(py, |network| network.contract_modulo(modulus))?)
    }

    fn gradients<'py>(&mut self, cotangent: &Array<'py>) -> Result<Vec<Option<Array<'py>>>> {
        let (py, cotangent) = (cotangent.py(), array::view(cotangent)?);
        let gradients = self.run(py, |network| network.gradients(cotangent))?.into_iter();
        gradients.map(|gradient| gradient.map(|tensor| array::from_tensor(py, tensor)).transpose()).collect()
    }

    /// The share of these slices in the gradient of each operand that requires one.
    fn gradients_of_slices<'py>(
        &mut self,
        cotangent: &Array<'py>,
        slices: (u64, u64),
    ) -> Result<Vec<Array<'py>>> {
        let py = cotangent.py();
        let task = Task::gradients(array::view(cotangent)?);
        let gradients = self.run(py, |network| {
            let mut accumulator = network.accumulator(&task)?;
            let mut sum = PartialSum::default();
            accumulator.add(slices.0..slices.1, &mut sum)?;
            accumulator.finish(sum)
        })?;
        gradients.into_iter().map(|gradient| array::from_tensor(py, gradient.mantissa)).collect()
    }

    fn run_request<'py>(&mut self, request: Request<'py>) -> Result<Outputs<'py>> {
        request.run(&self.watch, &mut self.network)
    }

    fn release_workspace(&mut self) {
        self.network.release_workspace();
    }
}
