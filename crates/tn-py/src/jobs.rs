//! What all jobs share.

use std::path::PathBuf;

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tn::{Job, JobOptions, OptimizerInfo, StepReport};

use crate::error::{Error, Result};
use crate::options::{self, Name};
use crate::plan::Info;
use crate::watch::Watch;

pub(crate) type Object<'py> = Bound<'py, PyAny>;

/// The element type, the options of the network and those of the search.
#[derive(FromPyObject)]
pub(crate) struct Settings<'py>(String, Bound<'py, PyDict>, Bound<'py, PyDict>);

impl<'py> Settings<'py> {
    /// The options, and the watch to which they report.
    pub(crate) fn options(&self) -> Result<(JobOptions, Watch)> {
        let Self(dtype, network, optimizer) = self;
        let (network, watch) = options::network(network)?;
        let search = options::optimizer(optimizer)?;
        Ok((JobOptions::new().dtype(dtype.parse()?).network(network).optimizer(search), watch))
    }

    pub(crate) fn py(&self) -> Python<'py> {
        self.1.py()
    }

    /// Runs `work` with these options, while other Python threads run and Ctrl-C can end it.
    pub(crate) fn run<T: Send, E: Send + Into<Error>>(
        &self,
        work: impl Send + FnOnce(&JobOptions) -> std::result::Result<T, E>,
    ) -> Result<T> {
        let (options, watch) = self.options()?;
        watch.run(self.py(), || work(&options))
    }

    /// Calls the method `action` of the job that `make` makes. An answer reaches Python through `convert`.
    pub(crate) fn perform<J: Job<Answer: Send, Error: Send + Into<Error>>>(
        &self,
        action: &str,
        make: impl Send + FnOnce(&JobOptions) -> std::result::Result<J, J::Error>,
        convert: impl FnOnce(Python<'py>, J::Answer) -> Result<Object<'py>>,
    ) -> Result<Object<'py>> {
        let py = self.py();
        match action {
            "run" => convert(py, self.run(|options| make(options)?.run())?),
            "plan" => plan(py, self.run(|options| make(options)?.plan().map_err(J::Error::from))?),
            "profile" => {
                let steps = self.run(|options| make(options)?.profile().map_err(J::Error::from))?;
                let steps = steps.iter().map(|step| step_fields(py, step)).collect::<PyResult<Vec<_>>>()?;
                object(py, steps)
            }
            other => Err(PyValueError::new_err(format!("a job has no action '{other}'")).into()),
        }
    }
}

pub(crate) fn object<'py>(py: Python<'py>, value: impl IntoPyObject<'py>) -> Result<Object<'py>> {
    Ok(value.into_bound_py_any(py)?)
}

/// A plan, with the labels of its network's output and the shapes of its operands.
fn plan(py: Python<'_>, info: OptimizerInfo) -> Result<Object<'_>> {
    let structure = info.plan.structure();
    let output: Vec<Name> =
        structure.output().iter().map(|&mode| structure.labels()[mode].clone().into()).collect();
    let shapes: Vec<_> =
        (0..structure.num_operands()).map(|operand| structure.shape(operand).to_vec()).collect();
    object(py, (Info(info), output, shapes))
}

/// The fields of Python's `StepReport`.
fn step_fields<'py>(py: Python<'py>, step: &StepReport) -> PyResult<Bound<'py, PyDict>> {
    let fields = PyDict::new(py);
    let [batch, m, n, k] = step.extents.map(|extent| extent as u64);
    fields.set_item("kernel", &step.kernel)?;
    fields.set_item("extents", (batch, m, n, k))?;
    fields.set_item("seconds", step.seconds)?;
    fields.set_item("executions", step.executions)?;
    fields.set_item("flops", step.flops)?;
    fields.set_item("bytes", step.bytes)?;
    fields.set_item("floor_seconds", step.floor_seconds)?;
    fields.set_item("tasks", step.tasks)?;
    Ok(fields)
}

/// The text of a file, decoded as the program decodes it.
#[pyfunction]
pub(crate) fn read_text(path: PathBuf) -> Result<String> {
    Ok(tn_formats::read_text(path)?)
}
