//! Graphical models that come from files. The algorithms are those of `tn-infer`.

mod uai;

use std::ops::Deref;
use std::path::Path;

use tn::{DType, JobOptions, Network, NetworkOptions, Scaled, Task};
use tn_infer::Inference;

use crate::{Result, text};

/// A [`tn_infer::Model`] that is read from a UAI file. It dereferences to that type, whose main methods are repeated
/// here with this crate's errors.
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
pub struct Model(tn_infer::Model);

impl Model {
    /// Reads a UAI model file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        text::read(path.as_ref(), Self::parse)
    }

    /// Parses the text of a UAI model file.
    pub fn parse(text: &str) -> Result<Self> {
        text::parse(text, uai::parse_model).map(Self)
    }

    /// Reads a UAI evidence file, and checks it against this model.
    pub fn read_evidence(&self, path: impl AsRef<Path>) -> Result<Vec<(usize, usize)>> {
        text::read(path.as_ref(), |text| self.parse_evidence(text))
    }

    /// Parses a count and that many `variable value` pairs, with or without a sample count of 1 before it.
    pub fn parse_evidence(&self, text: &str) -> Result<Vec<(usize, usize)>> {
        text::parse(text, |text| uai::parse_evidence(text, &self.0))
    }

    /// The number of values of each variable.
    pub fn extents(&self) -> &[usize] {
        self.0.extents()
    }

    /// The number of tables.
    pub fn num_factors(&self) -> usize {
        self.0.num_factors()
    }

    /// log10 Z, as from [`tn_infer::Model::log10_z`].
    pub fn log10_z(&self, evidence: &[(usize, usize)], options: &JobOptions) -> Result<f64> {
        Ok(self.0.log10_z(evidence, options)?)
    }

    /// log10 Z and the distribution of every variable, as from [`tn_infer::Model::marginals`].
    pub fn marginals(&self, evidence: &[(usize, usize)], options: &JobOptions) -> Result<Inference> {
        Ok(self.0.marginals(evidence, options)?)
    }

    /// The model with the evidence applied, in `float64` unless `dtype` is given.
    pub fn conditioned(&self, evidence: &[(usize, usize)], dtype: Option<DType>) -> Result<Conditioned> {
        Ok(Conditioned(self.0.conditioned(evidence, dtype)?))
    }
}

impl Deref for Model {
    type Target = tn_infer::Model;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl From<Model> for tn_infer::Model {
    fn from(model: Model) -> Self {
        model.0
    }
}

/// A [`tn_infer::Conditioned`] with this crate's errors, for callers that plan and run the contraction themselves.
#[derive(Clone, Debug)]
pub struct Conditioned(tn_infer::Conditioned);

impl Conditioned {
    /// The network, whose value is Z up to a factor. The variables' own operands are marked for gradients.
    pub fn network(&self, options: NetworkOptions) -> Result<Network<'_>> {
        Ok(self.0.network(options)?)
    }

    /// What to run on the network for Z alone, or for the marginals too.
    pub fn task(&self, marginals: bool) -> Task<'_> {
        if marginals { self.0.marginals_task() } else { self.0.log10_z_task() }
    }

    /// log10 Z from the results of either task. It is minus infinity for evidence of probability zero.
    pub fn log10_z(&self, results: &[Scaled]) -> Result<f64> {
        Ok(self.0.log10_z(results)?)
    }

    /// The answer from the results of the task with marginals.
    pub fn marginals(&self, results: &[Scaled]) -> Result<Inference> {
        Ok(self.0.marginals(results)?)
    }
}
