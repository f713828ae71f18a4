//! The questions to a model, as jobs that can be planned, profiled and run.

use tn::plan::{Path, Plan, Slicing, Structure};
use tn::{
    Job, JobOptions, Network, NetworkOptions, OptimizerInfo, OptimizerOptions, Scaled, StepReport, Task,
};

use crate::evidence::Given;
use crate::weights::arithmetic;
use crate::{Conditioned, Error, Inference, Result};

/// The [`Job`] behind [`Model::log10_z`](crate::Model::log10_z).
///
/// Its `plan`, `profile` and `run` leave out the tables that Z does not depend on, unless its options have a plan for
/// the whole network. Its `network` is the whole one, which the marginals have too, until it is [`pruned`](Self::pruned).
#[derive(Clone)]
pub struct Log10ZJob {
    whole: Contraction,
    pruned: Option<Contraction>,
}

impl Log10ZJob {
    pub(crate) fn new(mut given: Given, options: JobOptions) -> Result<Self> {
        let dtype = arithmetic(&options)?;
        let contraction = |given: &Given| -> Result<_> {
            Ok(Contraction {
                model: Conditioned::new(&given.model, &given.observed, given.has_evidence, dtype)?,
                options: options.clone(),
            })
        };
        let whole = contraction(&given)?;
        let pruned = if given.prune(&[])?.is_empty() { None } else { Some(contraction(&given)?) };
        let pruned = pruned.filter(|pruned| fits(options.optimizer_options(), pruned.model.structure()));
        Ok(Self { whole, pruned })
    }

    /// The job whose `network` is the one that `run` contracts. A saved plan or a checkpoint fits only the one of the
    /// two networks that it was made for.
    #[must_use]
    pub fn pruned(self) -> Self {
        Self { whole: self.pruned.unwrap_or(self.whole), pruned: None }
    }

    fn chosen(&self) -> &Contraction {
        self.pruned.as_ref().unwrap_or(&self.whole)
    }
}

impl Job for Log10ZJob {
    type Answer = f64;
    type Error = Error;

    fn options(&self) -> &JobOptions {
        self.whole.options()
    }

    fn network(&self, options: NetworkOptions) -> tn::Result<Network<'_>> {
        self.whole.network(options)
    }

    fn task(&self) -> Task<'_> {
        self.whole.task()
    }

    fn answer(&self, results: Vec<Scaled>) -> Result<f64> {
        self.whole.answer(results)
    }

    fn plan(&self) -> tn::Result<OptimizerInfo> {
        self.chosen().plan()
    }

    fn profile(&self) -> tn::Result<Vec<StepReport>> {
        self.chosen().profile()
    }

    fn run(&self) -> Result<f64> {
        self.chosen().run()
    }
}

/// Whether the ready path and the ready slices of `options`, if there are any, are for this network.
fn fits(options: &OptimizerOptions, structure: &Structure) -> bool {
    let path_fits = match &options.path {
        Path::Ready(path) => Plan::from_path(structure, path).is_ok(),
        Path::Json(text) => Plan::from_json(structure, text).is_ok(),
        _ => true,
    };
    let Slicing::Ready(slices) = &options.slicing else { return path_fits };
    path_fits && slices.iter().all(|(label, _)| structure.mode_of(label).is_some())
}

/// log10 Z from one network.
#[derive(Clone)]
struct Contraction {
    model: Conditioned,
    options: JobOptions,
}

impl Job for Contraction {
    type Answer = f64;
    type Error = Error;

    fn options(&self) -> &JobOptions {
        &self.options
    }

    fn network(&self, options: NetworkOptions) -> tn::Result<Network<'_>> {
        self.model.network(options)
    }

    fn task(&self) -> Task<'_> {
        self.model.log10_z_task()
    }

    fn answer(&self, results: Vec<Scaled>) -> Result<f64> {
        self.model.log10_z(&results)
    }
}

/// The [`Job`] behind [`Model::marginals`](crate::Model::marginals).
#[derive(Clone)]
pub struct MarginalsJob {
    pub(crate) model: Conditioned,
    pub(crate) options: JobOptions,
}

impl Job for MarginalsJob {
    type Answer = Inference;
    type Error = Error;

    fn options(&self) -> &JobOptions {
        &self.options
    }

    fn network(&self, options: NetworkOptions) -> tn::Result<Network<'_>> {
        self.model.network(options)
    }

    fn task(&self) -> Task<'_> {
        self.model.marginals_task()
    }

    fn answer(&self, results: Vec<Scaled>) -> Result<Inference> {
        self.model.marginals(&results)
    }
}
