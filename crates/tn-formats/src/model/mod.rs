//! Graphical models: their files, their evidence, and exact inference.

mod branches;
mod conditioned;
mod domains;
mod uai;
mod weights;

use std::path::Path;

use tn::DType;

pub use self::conditioned::{Conditioned, Inference};
use crate::text::{self, counted};
use crate::{Error, JobOptions, Result};

/// A table of weights over distinct variables, the last one fastest.
#[derive(Clone, Debug, PartialEq)]
struct Factor {
    scope: Vec<usize>,
    /// The decimal logarithms of the weights, which may lie outside the floating range.
    logs: Vec<f64>,
}

/// A Markov or Bayesian network: the weight of an assignment to its variables is a product of table entries.
///
/// Evidence is a list of `(variable, value)` pairs, both counted from 0. Z is the total weight of the assignments
/// that agree with it, which in a Bayesian network is the probability of the evidence.
///
/// ```
/// use tn_formats::{JobOptions, Model};
///
/// // Rain, and wet grass given rain.
/// let model = Model::parse("BAYES  2  2 2  2  1 0  2 0 1   2  0.8 0.2   4  0.9 0.1  0.1 0.9")?;
/// let wet = model.marginals(&[(1, 1)], &JobOptions::new())?;
/// assert!((wet.log10_z - 0.26_f64.log10()).abs() < 1e-12);
/// assert!((wet.marginals[0][1] - 0.18 / 0.26).abs() < 1e-12);
/// # Ok::<(), tn_formats::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    extents: Vec<usize>,
    factors: Vec<Factor>,
}

impl Model {
    /// Reads a UAI model file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        text::read(path.as_ref(), Self::parse)
    }

    /// Parses the text of a UAI model file.
    pub fn parse(text: &str) -> Result<Self> {
        text::parse(text, uai::parse_model)
    }

    /// Reads a UAI evidence file, and checks it against this model.
    pub fn read_evidence(&self, path: impl AsRef<Path>) -> Result<Vec<(usize, usize)>> {
        text::read(path.as_ref(), |text| self.parse_evidence(text))
    }

    /// Parses a count and that many `variable value` pairs, with or without a sample count of 1 before it.
    pub fn parse_evidence(&self, text: &str) -> Result<Vec<(usize, usize)>> {
        text::parse(text, |text| uai::parse_evidence(text, self))
    }

    /// The number of values of each variable.
    pub fn extents(&self) -> &[usize] {
        &self.extents
    }

    /// The number of tables.
    pub fn num_factors(&self) -> usize {
        self.factors.len()
    }

    /// log10 Z, also where Z is outside the floating range. It is minus infinity for evidence of probability zero.
    pub fn log10_z(&self, evidence: &[(usize, usize)], options: &JobOptions) -> Result<f64> {
        let model = self.conditioned(evidence, options.dtype)?;
        model.log10_z(&options.run(model.network(options.network.clone())?, &model.task(false))?)
    }

    /// log10 Z and the distribution of every variable given the evidence, from one reverse pass.
    ///
    /// Evidence of probability zero gives [`Error::ZeroProbability`].
    pub fn marginals(&self, evidence: &[(usize, usize)], options: &JobOptions) -> Result<Inference> {
        let model = self.conditioned(evidence, options.dtype)?;
        model.marginals(&options.run(model.network(options.network.clone())?, &model.task(true))?)
    }

    /// The model with the evidence applied, in `float64` unless `dtype` is given.
    pub fn conditioned(&self, evidence: &[(usize, usize)], dtype: Option<DType>) -> Result<Conditioned> {
        let mut observed = vec![None; self.extents.len()];
        evidence.iter().try_for_each(|&pair| self.observe(&mut observed, pair)).map_err(Error::Query)?;
        Conditioned::new(self, &observed, dtype.unwrap_or(DType::F64))
    }

    fn observe(
        &self,
        observed: &mut [Option<usize>],
        (variable, value): (usize, usize),
    ) -> Result<(), String> {
        check_variable(variable, self.extents.len())?;
        let extent = self.extents[variable];
        if value >= extent {
            let values = counted(extent, "value");
            return Err(format!(
                "value {value} is out of range: variable {variable} has {values}, counted from 0"
            ));
        }
        match observed[variable].replace(value) {
            Some(other) if other != value => {
                Err(format!("variable {variable} is observed as both {other} and {value}"))
            }
            _ => Ok(()),
        }
    }
}

fn check_variable(variable: usize, count: usize) -> Result<(), String> {
    if variable < count {
        return Ok(());
    }
    Err(format!(
        "variable {variable} is out of range: the model has {}, counted from 0",
        counted(count, "variable")
    ))
}
