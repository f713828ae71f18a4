//! A model's network, and the answers that follow from its value and gradients.

use tn::{DType, Network, NetworkOptions, Operand, Scaled, Task, Tensor};

use super::Model;
use super::branches::{self, Branch, LogTables};
use super::domains::{self, Domains};
use super::weights::Weights;
use crate::job::Draft;
use crate::{Contraction, Error, Result};

/// The weights of a variable's values add up to Z within this share of it, in `float32` and in `float64`. A tighter
/// bound finds smaller losses of range, but may take the rounding errors of a long contraction for one.
const SUM_TOLERANCES: [f64; 2] = [1e-2, 1e-8];

/// The answer of [`Model::marginals`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Inference {
    /// log10 of the total weight of the assignments that agree with the evidence.
    pub log10_z: f64,
    /// For each variable, the probability of each of its values given the evidence.
    pub marginals: Vec<Vec<f64>>,
}

/// A model with its evidence applied, for callers that plan and run the contraction themselves.
///
/// Each variable that is left is a mode, labelled by the variable's number. It has an operand to itself, and Z's
/// gradient by that operand gives its marginal.
#[derive(Clone, Debug)]
pub struct Conditioned {
    contraction: Contraction,
    cotangent: Tensor,
    extents: Vec<usize>,
    domains: Domains,
    branches: Vec<Branch>,
    /// The variable and the weights of each of the leading operands.
    priors: Vec<(usize, Vec<f64>)>,
    /// Z is the contraction's value times 10 to this power.
    log10_scale: f64,
    /// Whether a value of zero is believed. It takes a weight of zero, and no table wider than the element type.
    may_be_zero: bool,
}

impl Conditioned {
    pub(super) fn new(model: &Model, observed: &[Option<usize>], dtype: DType) -> Result<Self> {
        if dtype.is_complex() {
            return Err(Error::Query(format!("a model needs float32 or float64, not {dtype}")));
        }
        let (domains, mut tables) = match domains::prune(model, observed) {
            Some(domains) => {
                let tables = log_tables(model, &domains);
                (domains, tables)
            }
            None => (Vec::new(), LogTables::from([(Vec::new(), vec![f64::NEG_INFINITY])])),
        };
        let mut may_be_zero = tables.values().flatten().any(|log| !log.is_finite());
        let constant = tables.remove(&Vec::new()).map_or(0.0, |table| table[0]);
        let branches = branches::cut(&mut tables, &domains);
        let mut tables: Vec<_> = tables.into_iter().collect();
        tables.sort_by_key(|(scope, _)| scope.len());
        let mut draft = Draft::new(Vec::new(), domains.iter().map(Vec::len).collect());
        let mut priors = Vec::new();
        let mut log10_scale = constant;
        // These operands follow the variables' own.
        let mut others = Vec::new();
        for (scope, logs) in tables {
            let weights = Weights::new(&logs, dtype)?;
            log10_scale += weights.log10_scale;
            may_be_zero &= weights.degree == 1;
            if let [variable] = scope[..] {
                // A gradient has one exponent, so it loses the values that wide weights would bring back.
                // The gradient by an operand of ones is the marginal itself, in which they are negligible.
                let own = if weights.is_narrow { weights.root.clone() } else { vec![1.0; logs.len()] };
                draft.push(scope.clone(), own.clone());
                priors.push((variable, own));
                if weights.is_narrow {
                    continue;
                }
            }
            others.extend(std::iter::repeat_n((scope, weights.root), weights.degree));
        }
        others.into_iter().for_each(|(scope, weights)| draft.push(scope, weights));
        if priors.is_empty() {
            draft.push(Vec::new(), vec![1.0]);
        }
        let (contraction, extents) = (draft.finish(dtype)?, model.extents.clone());
        let cotangent = Tensor::scalar(1.0).cast(dtype)?;
        Ok(Self { contraction, cotangent, extents, domains, branches, priors, log10_scale, may_be_zero })
    }

    /// The network, whose value is Z up to a factor. The variables' own operands are marked for gradients.
    pub fn network(&self, options: NetworkOptions) -> Result<Network<'_>> {
        let operands = self.contraction.operands().iter().map(Operand::from).enumerate();
        let marked = operands
            .map(|(index, own)| if index < self.priors.len() { own.requiring_gradient() } else { own });
        Ok(Network::from_structure(self.contraction.structure().clone(), marked, options)?)
    }

    /// What to run on the network for Z alone, or for the marginals too.
    pub fn task(&self, marginals: bool) -> Task<'_> {
        let reverse = marginals && !self.priors.is_empty();
        if reverse { Task::value_and_gradients(&self.cotangent) } else { Task::value() }.scaled()
    }

    /// log10 Z from the results of either task. It is minus infinity for evidence of probability zero.
    pub fn log10_z(&self, results: &[Scaled]) -> Result<f64> {
        let value = results.first().ok_or_else(other_task)?;
        let mantissa = value.mantissa.cast(DType::F64)?.item::<f64>()?;
        if mantissa == 0.0 && !self.may_be_zero {
            return Err(underflow(value));
        }
        Ok(mantissa.log10() + value.log10_scale() + self.log10_scale)
    }

    /// The answer from the results of the task with marginals.
    pub fn marginals(&self, results: &[Scaled]) -> Result<Inference> {
        let log10_z = self.log10_z(results)?;
        let gradients = results.get(1..=self.priors.len()).ok_or_else(other_task)?;
        if log10_z == f64::NEG_INFINITY {
            return Err(Error::ZeroProbability);
        }
        let mut marginals: Vec<_> = self.extents.iter().map(|&extent| vec![0.0; extent]).collect();
        for (marginal, domain) in marginals.iter_mut().zip(&self.domains) {
            marginal[domain[0]] = f64::from(domain.len() == 1);
        }
        for ((variable, prior), gradient) in self.priors.iter().zip(gradients) {
            let mut weights = gradient.mantissa.cast(DType::F64)?.to_vec::<f64>()?;
            weights.iter_mut().zip(prior).for_each(|(weight, prior)| *weight *= prior);
            let total: f64 = weights.iter().sum();
            check_total(total, gradient, &results[0])?;
            for (&value, weight) in self.domains[*variable].iter().zip(weights) {
                marginals[*variable][value] = weight / total;
            }
        }
        self.branches.iter().rev().for_each(|branch| branch.spread(&mut marginals, &self.domains));
        Ok(Inference { log10_z, marginals })
    }
}

/// Checks that the weights of a variable's values, which came from `gradient`, add up to the network's `value`.
/// They do not if either pass lost a part of Z to underflow.
fn check_total(total: f64, gradient: &Scaled, value: &Scaled) -> Result<()> {
    let mantissa = value.mantissa.cast(DType::F64)?.item::<f64>()?;
    let log2_ratio = total.log2() - mantissa.log2() + (gradient.exponent - value.exponent) as f64;
    let [single, double] = SUM_TOLERANCES;
    let tolerance = if gradient.mantissa.dtype() == DType::F32 { single } else { double };
    if (log2_ratio.exp2() - 1.0).abs() <= tolerance { Ok(()) } else { Err(underflow(gradient)) }
}

fn other_task() -> Error {
    Error::Query("the results are not those of the model's task".into())
}

fn underflow(result: &Scaled) -> Error {
    let dtype = result.mantissa.dtype();
    Error::Query(format!("the contraction fell below the range of {dtype}"))
}

/// The logarithms of the tables at the possible values.
///
/// Tables with one scope are multiplied here, where no product can underflow: a variable with thousands of
/// observed children has as many tables to itself.
fn log_tables(model: &Model, domains: &Domains) -> LogTables {
    let is_free = |variable: &usize| domains[*variable].len() > 1;
    let flat = |variable: usize| (vec![variable], vec![0.0; domains[variable].len()]);
    let mut tables: LogTables = (0..domains.len()).filter(is_free).map(flat).collect();
    for factor in &model.factors {
        let scope: Vec<_> = factor.scope.iter().copied().filter(is_free).collect();
        let own = domains::restrict(model, factor, domains);
        let logs = tables.entry(scope).or_insert_with(|| vec![0.0; own.len()]);
        logs.iter_mut().zip(own).for_each(|(log, own)| *log += own);
    }
    tables
}
