//! Planning without data, and what a search found.

use std::io::Write;
use std::path::{Path, PathBuf};

use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tn::plan::Context;
use tn::{DType, OptimizerInfo, Progress};

use crate::error::Result;
use crate::options::{self, Name};

/// A plan and its figures.
#[pyclass(frozen, module = "tn._tn")]
pub(crate) struct Info(pub OptimizerInfo);

#[pymethods]
impl Info {
    fn figures<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (info, figures) = (&self.0, PyDict::new(py));
        figures.set_item("largest_intermediate", info.largest_intermediate)?;
        figures.set_item("opt_cost", info.opt_cost)?;
        figures.set_item("log2_cost", info.log2_cost)?;
        figures.set_item("width", info.width)?;
        figures.set_item("slicing_overhead", info.slicing_overhead)?;
        figures.set_item("peak_bytes", info.peak_bytes)?;
        figures.set_item("estimated_seconds", info.estimated_seconds)?;
        figures.set_item("samples", info.samples)?;
        match info.plan.num_slices() {
            Some(count) => figures.set_item("num_slices", count)?,
            None => figures.set_item("num_slices", info.num_slices)?,
        }
        Ok(figures)
    }

    fn path(&self) -> Vec<(usize, usize)> {
        self.0.path().into_iter().map(Into::into).collect()
    }

    fn slices(&self) -> Vec<(Name, usize)> {
        self.0.slices().into_iter().map(|(label, extent)| (label.into(), extent)).collect()
    }

    fn input_modes(&self) -> Vec<Vec<Name>> {
        let structure = self.0.plan.structure();
        let name = |&mode: &usize| structure.labels()[mode].clone().into();
        (0..structure.num_operands())
            .map(|operand| structure.modes(operand).iter().map(name).collect())
            .collect()
    }

    fn intermediate_modes(&self) -> Vec<Vec<Name>> {
        let steps = self.0.intermediate_modes().into_iter();
        steps.map(|labels| labels.into_iter().map(Into::into).collect()).collect()
    }

    fn summary(&self) -> String {
        self.0.to_string()
    }

    fn step_table(&self) -> String {
        self.0.step_table()
    }

    fn to_svg(&self) -> String {
        self.0.to_svg()
    }

    fn to_json(&self) -> String {
        self.0.plan.to_json()
    }

    fn save(&self, path: PathBuf) -> PyResult<()> {
        let written = tn_formats::write_file(&path, |file| file.write_all(self.to_json().as_bytes()));
        written.map_err(|error| PyOSError::new_err(error.to_string()))
    }
}

/// Remembers the plans that searches find: in memory, and also in `folder` if one is given.
///
/// A copy or a pickle has the same folder, but starts with nothing in memory.
#[pyclass(frozen, module = "tn")]
pub(crate) struct PlanCache(pub tn::PlanCache);

#[pymethods]
impl PlanCache {
    #[new]
    #[pyo3(signature = (folder = None))]
    fn new(folder: Option<PathBuf>) -> Result<Self> {
        Ok(Self(folder.map(tn::PlanCache::in_folder).transpose()?.unwrap_or_default()))
    }

    /// The folder of its files, if it has one.
    #[getter]
    fn folder(&self) -> Option<&Path> {
        self.0.folder()
    }

    /// The number of plans in memory.
    #[getter]
    fn num_plans(&self) -> usize {
        self.0.len()
    }

    fn __getnewargs__(&self) -> (Option<&Path>,) {
        (self.folder(),)
    }

    fn __repr__(&self) -> String {
        self.folder().map_or_else(|| "PlanCache()".into(), |folder| format!("PlanCache({folder:?})"))
    }
}

/// Plans for no device and no memory limit. Of `network`, only the logger and the progress callback count.
#[pyfunction]
pub(crate) fn plan(
    expression: &Bound<'_, PyAny>,
    shapes: Vec<Vec<usize>>,
    dtype: &str,
    network: &Bound<'_, PyDict>,
    optimizer: &Bound<'_, PyDict>,
) -> Result<Info> {
    let (structure, dtype) = (options::expression(expression)?.bind(&shapes)?, dtype.parse::<DType>()?);
    let watch = options::network(network)?.1;
    let mut optimizer = options::optimizer(optimizer)?;
    optimizer.threads.get_or_insert(tn::Device::default().threads());
    let _logging = tracing::dispatcher::set_default(&watch.logger());
    let search = || {
        let report = |search: &tn::plan::Progress| watch.report(&Progress::Search(*search));
        let context = Context::new().element(dtype.size(), dtype.is_complex());
        tn::plan::optimize(&structure, &optimizer, &context.progress(&report).cancel(watch.cancel()))
    };
    watch.run(expression.py(), search).map(Info)
}

/// Plans for the device and the memory limit of `network`.
#[pyfunction]
pub(crate) fn plan_for_device(
    expression: &Bound<'_, PyAny>,
    shapes: Vec<Vec<usize>>,
    dtype: &str,
    network: &Bound<'_, PyDict>,
    optimizer: &Bound<'_, PyDict>,
) -> Result<Info> {
    let (structure, dtype) = (options::expression(expression)?.bind(&shapes)?, dtype.parse()?);
    let ((network, watch), optimizer) = (options::network(network)?, options::optimizer(optimizer)?);
    watch.run(expression.py(), || tn::contract_path(&structure, dtype, &network, &optimizer)).map(Info)
}
