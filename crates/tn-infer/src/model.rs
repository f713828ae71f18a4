//! A model, its evidence, and the questions that it answers.

use std::sync::Arc;

use tn::wording::counted;
use tn::{DType, Job, JobOptions, PlanCache};

use crate::evidence::Given;
use crate::names::Names;
use crate::weights::{arithmetic, real_dtype};
use crate::{Conditioned, Error, ErrorKind, Factor, Inference, Log10ZJob, MarginalsJob, Result};

/// A Markov or Bayesian network: the weight of an assignment to its variables is a product of table entries.
///
/// Evidence is a list of `(variable, value)` pairs, both counted from 0. Z is the total weight of the assignments
/// that agree with it, which in a Bayesian network is the probability of the evidence.
///
/// A model remembers the plans of its questions, so one with the same structure and options needs no new search.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    pub(crate) extents: Vec<usize>,
    pub(crate) factors: Vec<Factor>,
    pub(crate) names: Arc<Names>,
    plans: PlanCache,
}

impl Model {
    /// The most values that all variables may have together. It bounds the memory that a short description can ask
    /// for, since a variable in no factor has no table to match its size.
    pub const MAX_VALUES: usize = 1 << 26;

    /// The product of `factors`, over variables that have `extents` values each.
    pub fn new(extents: Vec<usize>, factors: Vec<Factor>) -> Result<Self> {
        if let Some(variable) = extents.iter().position(|&extent| extent == 0) {
            return Err(Error::Model(format!("variable {variable} has size 0")));
        }
        if extents.iter().copied().fold(0, usize::saturating_add) > Self::MAX_VALUES {
            let limit = Self::MAX_VALUES;
            return Err(Error::Limit(format!(
                "the variables' extents add up to more than the limit of {limit}"
            )));
        }
        let names = Arc::new(Names::numbers(extents.len()));
        let model = Self { extents, factors, names, plans: PlanCache::new() };
        for (index, factor) in model.factors.iter().enumerate() {
            model.check_factor(factor).map_err(|cause| Error::Model(format!("factor {index}: {cause}")))?;
        }
        Ok(model)
    }

    /// The number of values of each variable.
    pub fn extents(&self) -> &[usize] {
        &self.extents
    }

    /// The number of tables.
    pub fn num_factors(&self) -> usize {
        self.factors.len()
    }

    /// The plans that this model and its clones remember. A cache in a question's options is used in its place.
    pub fn plan_cache(&self) -> &PlanCache {
        &self.plans
    }

    /// log10 Z, also where Z is outside the floating range. It is minus infinity for evidence of probability zero.
    pub fn log10_z(&self, evidence: &[(usize, usize)], options: &JobOptions) -> Result<f64> {
        self.log10_z_job(evidence, options)?.run()
    }

    /// The job that [`log10_z`](Self::log10_z) runs.
    pub fn log10_z_job(&self, evidence: &[(usize, usize)], options: &JobOptions) -> Result<Log10ZJob> {
        Log10ZJob::new(Given::new(self, &evidence.into())?, options.clone().or_cache(&self.plans))
    }

    /// log10 Z and the distribution of every variable given the evidence, from one reverse pass.
    ///
    /// Evidence of probability zero gives [`Error::ZeroProbability`].
    pub fn marginals(&self, evidence: &[(usize, usize)], options: &JobOptions) -> Result<Inference> {
        self.marginals_job(evidence, options)?.run()
    }

    /// The job that [`marginals`](Self::marginals) runs.
    pub fn marginals_job(&self, evidence: &[(usize, usize)], options: &JobOptions) -> Result<MarginalsJob> {
        let model = self.conditioned(evidence, Some(arithmetic(options)?))?;
        Ok(MarginalsJob { model, options: options.clone().or_cache(&self.plans) })
    }

    /// The model with the evidence applied, in `float64` unless `dtype` is given.
    pub fn conditioned(&self, evidence: &[(usize, usize)], dtype: Option<DType>) -> Result<Conditioned> {
        Conditioned::new(self, &self.observed(evidence)?, !evidence.is_empty(), real_dtype(dtype)?)
    }

    /// Checks that the evidence has only variables and values of this model, and one value for a variable.
    pub fn check_evidence(&self, evidence: &[(usize, usize)]) -> Result<()> {
        self.observed(evidence).map(drop)
    }

    /// For each variable, its value if the evidence gives one.
    pub(crate) fn observed(&self, evidence: &[(usize, usize)]) -> Result<Vec<Option<usize>>> {
        let mut observed = vec![None; self.extents.len()];
        for (position, &(variable, value)) in evidence.iter().enumerate() {
            let refuse = |cause| Error::Evidence { position, cause };
            self.check_value(variable, value).map_err(refuse)?;
            if let Some(other) = observed[variable].replace(value).filter(|&other| other != value) {
                return Err(refuse(format!("variable {variable} is observed as both {other} and {value}")));
            }
        }
        Ok(observed)
    }

    pub(crate) fn check_value(&self, variable: usize, value: usize) -> Result<(), String> {
        let extent = self.extent(variable)?;
        if value >= extent {
            let values = counted(extent, "value");
            return Err(format!(
                "value {value} is out of range: variable {variable} has {values}, counted from 0"
            ));
        }
        Ok(())
    }

    /// Checks that a question names only variables of this model, and each of them once.
    pub(crate) fn check_variables(&self, variables: &[usize]) -> Result<()> {
        let mut is_named = vec![false; self.extents.len()];
        for &variable in variables {
            self.extent(variable).map_err(Error::out_of_range)?;
            if std::mem::replace(&mut is_named[variable], true) {
                return Err(Error::Query(
                    ErrorKind::InvalidArgument,
                    format!("variable {} is asked for twice", self.variables()[variable]),
                ));
            }
        }
        Ok(())
    }

    fn check_factor(&self, factor: &Factor) -> Result<(), String> {
        let mut wanted = 1_usize;
        for &variable in &factor.scope {
            wanted =
                wanted.checked_mul(self.extent(variable)?).ok_or("its scope has too many assignments")?;
        }
        if factor.logs.len() != wanted {
            return Err(format!(
                "it has {}, but its scope needs {wanted}",
                counted(factor.logs.len(), "weight")
            ));
        }
        Ok(())
    }

    pub(crate) fn extent(&self, variable: usize) -> Result<usize, String> {
        self.extents.get(variable).copied().ok_or_else(|| {
            let variables = counted(self.extents.len(), "variable");
            format!("variable {variable} is out of range: the model has {variables}, counted from 0")
        })
    }
}
