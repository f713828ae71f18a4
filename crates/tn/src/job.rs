//! Questions that one contraction answers, such as an amplitude of a circuit.

use crate::{
    DType, Network, NetworkOptions, OptimizerInfo, OptimizerOptions, PlanCache, Result, Scaled, StepReport,
    Task,
};

/// How to plan and run a [`Job`].
#[derive(Clone, Default)]
#[must_use]
pub struct JobOptions {
    dtype: Option<DType>,
    network: NetworkOptions,
    optimizer: OptimizerOptions,
}

impl JobOptions {
    /// The defaults: double precision, the default device, and a search as long as it pays.
    pub fn new() -> Self {
        Self::default()
    }

    /// The element type: a complex one for a circuit, a real one for a model.
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype: Some(dtype), ..self }
    }

    /// The device, the memory limit, progress and cancelling.
    pub fn network(self, network: NetworkOptions) -> Self {
        Self { network, ..self }
    }

    /// The search, or a ready plan.
    pub fn optimizer(self, optimizer: OptimizerOptions) -> Self {
        Self { optimizer, ..self }
    }

    /// Remembers plans in `cache`, unless the optimiser's options have a cache already.
    pub fn or_cache(mut self, cache: &PlanCache) -> Self {
        self.optimizer.cache.get_or_insert_with(|| cache.clone());
        self
    }

    /// The element type, if one was chosen.
    pub fn chosen_dtype(&self) -> Option<DType> {
        self.dtype
    }

    /// The options that [`network`](Self::network) set.
    pub fn network_options(&self) -> &NetworkOptions {
        &self.network
    }

    /// The options that [`optimizer`](Self::optimizer) set.
    pub fn optimizer_options(&self) -> &OptimizerOptions {
        &self.optimizer
    }
}

/// A question that is ready to run: a network with its data, and the way from its results to the answer.
///
/// Most callers need only [`plan`](Self::plan), [`profile`](Self::profile) and [`run`](Self::run). Each of them
/// plans the network, and with a [`PlanCache`] in the options only the first one searches. The other methods are
/// the steps of a run, for a caller that adds checkpoints or ranks between them.
///
/// ```
/// use tn::plan::Expression;
/// use tn::{Job, JobOptions, Network, NetworkOptions, Scaled, Tensor};
///
/// struct Norm(Tensor, JobOptions);
///
/// impl Job for Norm {
///     type Answer = f64;
///     type Error = tn::Error;
///
///     fn options(&self) -> &JobOptions {
///         &self.1
///     }
///
///     fn network(&self, options: NetworkOptions) -> tn::Result<Network<'_>> {
///         let structure = Expression::parse("i,i->")?.bind(&[self.0.shape(); 2])?;
///         Network::from_structure(structure, [&self.0; 2], options)
///     }
///
///     fn answer(&self, results: Vec<Scaled>) -> tn::Result<f64> {
///         Ok(results[0].mantissa.item::<f64>()?.sqrt())
///     }
/// }
///
/// let norm = Norm(Tensor::from_vec(vec![3.0, 4.0], &[2])?, JobOptions::new());
/// assert_eq!(norm.plan()?.path(), [[0, 1]]);
/// assert_eq!(norm.run()?, 5.0);
/// # Ok::<(), tn::Error>(())
/// ```
pub trait Job {
    /// What the job computes.
    type Answer;
    /// Why there may be no answer.
    type Error: From<crate::Error>;

    /// The options that [`plan`](Self::plan), [`profile`](Self::profile) and [`run`](Self::run) follow.
    fn options(&self) -> &JobOptions;

    /// The job's network, not yet planned.
    fn network(&self, options: NetworkOptions) -> Result<Network<'_>>;

    /// What to run on the network.
    fn task(&self) -> Task<'_> {
        Task::value()
    }

    /// Gives the job's [`network`](Self::network) a plan with room for its [`task`](Self::task).
    fn plan_network(&self, network: &mut Network<'_>, options: &OptimizerOptions) -> Result<OptimizerInfo> {
        network.contract_path_for(&self.task(), options)
    }

    /// The job's [`network`](Self::network) and its plan, both made by the job's own options.
    fn planned_network(&self) -> Result<(Network<'_>, OptimizerInfo)> {
        let options = self.options();
        let mut network = self.network(options.network.clone())?;
        let info = self.plan_network(&mut network, &options.optimizer)?;
        Ok((network, info))
    }

    /// The answer, from the results of the [`task`](Self::task).
    fn answer(&self, results: Vec<Scaled>) -> Result<Self::Answer, Self::Error>;

    /// The plan, with its figures and its picture. Nothing is contracted.
    fn plan(&self) -> Result<OptimizerInfo> {
        Ok(self.planned_network()?.1)
    }

    /// Runs one slice of the network, and reports on each step as [`Network::profile`] does.
    fn profile(&self) -> Result<Vec<StepReport>> {
        self.planned_network()?.0.profile()
    }

    /// Plans, runs and answers.
    fn run(&self) -> Result<Self::Answer, Self::Error> {
        let results = self.planned_network()?.0.run(&self.task())?;
        self.answer(results)
    }
}
