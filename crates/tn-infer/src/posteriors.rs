//! Questions about a few variables, which need only a part of the model.

use tn::{DType, Job, JobOptions, Network, Resources, Task, Tensor};

use crate::evidence::Given;
use crate::planning::reserve;
use crate::tables::{Tables, shape, structure};
use crate::weights::{Weights, arithmetic};
use crate::{Conditioned, Evidence, Inference, Log10ZJob, MarginalsJob, Model, Result};

impl Model {
    /// [`log10_z`](Self::log10_z), for evidence that may be soft.
    pub fn log10_z_given(&self, evidence: &Evidence, options: &JobOptions) -> Result<f64> {
        Log10ZJob::new(Given::new(self, evidence)?, options.clone().or_cache(self.plan_cache()))?.run()
    }

    /// log10 Z, and the distribution of each of `variables` given the evidence, in that order.
    ///
    /// Evidence of probability zero gives [`ZeroProbability`](crate::ErrorKind::ZeroProbability).
    pub fn marginals_of(
        &self,
        variables: &[usize],
        evidence: &Evidence,
        options: &JobOptions,
    ) -> Result<Inference> {
        self.check_variables(variables)?;
        let dtype = arithmetic(options)?;
        let mut given = Given::new(self, evidence)?;
        given.prune(variables)?;
        let model = Conditioned::new(&given.model, &given.observed, given.has_evidence, dtype)?;
        let job = MarginalsJob { model, options: options.clone().or_cache(self.plan_cache()) };
        let Inference { log10_z, mut marginals } = job.run()?;
        let marginals = variables.iter().map(|&variable| std::mem::take(&mut marginals[variable])).collect();
        Ok(Inference { log10_z, marginals })
    }

    /// The joint distribution of `variables` given the evidence, in `float64`, with an axis for each in that order.
    ///
    /// Evidence of probability zero gives [`ZeroProbability`](crate::ErrorKind::ZeroProbability).
    pub fn joint(&self, variables: &[usize], evidence: &Evidence, options: &JobOptions) -> Result<Tensor> {
        self.check_variables(variables)?;
        let dtype = arithmetic(options)?;
        let whole = shape(variables, &self.extents);
        let count = whole.iter().copied().fold(1, usize::saturating_mul);
        let resources = Resources::new(options.network_options())?;
        reserve("the joint distribution", count, resources.memory_limit(), &resources)?;
        let mut given = Given::new(self, evidence)?;
        given.prune(variables)?;
        let tables = Tables::new(&given.model, &given.observed).ok_or_else(|| given.zero())?;

        let weights = joint_weights(&tables, variables, dtype, &options.clone().or_cache(self.plan_cache()))?;
        let weights = weights.as_slice::<f64>()?;
        let total: f64 = weights.iter().sum();
        if total == 0.0 {
            return Err(given.zero());
        }
        // The weights cover the possible values only, and the rest have probability zero.
        let mut joint = vec![0.0; count];
        for (mut entry, weight) in weights.iter().enumerate() {
            let mut position = 0;
            let mut stride = 1;
            for &variable in variables.iter().rev() {
                let domain = &tables.domains[variable];
                position += domain[entry % domain.len()] * stride;
                entry /= domain.len();
                stride *= self.extents[variable];
            }
            joint[position] = weight / total;
        }
        Ok(Tensor::from_vec(joint, &whole)?)
    }
}

/// The weights of the possible values of `variables`, up to one factor.
fn joint_weights(tables: &Tables, variables: &[usize], dtype: DType, options: &JobOptions) -> Result<Tensor> {
    let extents = tables.extents();
    let mut scopes = Vec::new();
    let mut operands = Vec::new();
    for table in &tables.tables {
        let weights = Weights::new(&table.logs, dtype)?;
        let root = Tensor::from_vec(weights.root, &shape(&table.scope, &extents))?.cast(dtype)?;
        scopes.extend(std::iter::repeat_n(&table.scope, weights.degree));
        operands.extend(std::iter::repeat_n(root, weights.degree));
    }
    let output: Vec<_> = variables.iter().copied().filter(|&variable| extents[variable] > 1).collect();
    let structure = structure(&scopes, &output, &extents)?;
    let mut network = Network::from_structure(structure, operands, options.network_options().clone())?;
    let task = Task::value().scaled();
    network.contract_path_for(&task, options.optimizer_options())?;
    Ok(network.run(&task)?[0].mantissa.cast(DType::F64)?.packed()?)
}
