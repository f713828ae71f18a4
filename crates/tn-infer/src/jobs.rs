//! The questions to a model, as jobs that can be planned, profiled and run.

use tn::plan::{Path, Plan, Slicing, Structure};
use tn::{Job, JobOptions, Network, NetworkOptions, OptimizerOptions, Scaled, Task};

use crate::evidence::Given;
use crate::weights::real_dtype;
use crate::{Conditioned, Error, Inference, Result};

/// The [`Job`] behind [`Model::log10_z`](crate::Model::log10_z).
#[derive(Clone)]
pub struct Log10ZJob {
    model: Conditioned,
    /// The model with all its tables, if `model` lacks some.
    whole: Option<Conditioned>,
    options: JobOptions,
}

impl Log10ZJob {
    /// Drops the tables that Z does not depend on, unless the options have a plan that needs them.
    pub(crate) fn new(mut given: Given, options: JobOptions) -> Result<Self> {
        let dtype = real_dtype(options.chosen_dtype())?;
        let whole = Conditioned::new(&given.model, &given.observed, dtype);
        if given.prune(&[])?.is_empty() {
            return Ok(Self { model: whole?, whole: None, options });
        }
        // A table that is too wide for the element type does no harm if it is dropped.
        let whole = whole.ok();
        let model = Conditioned::new(&given.model, &given.observed, dtype)?;
        // With one structure for both, a checkpoint could not tell which data it was made from.
        let saves_nothing = whole.as_ref().is_some_and(|whole| whole.structure() == model.structure());
        let needs_whole = saves_nothing || !fits(options.optimizer_options(), model.structure());
        let job = Self { model, whole, options };
        Ok(if needs_whole { job.unpruned() } else { job })
    }

    /// The same job with the tables that Z does not depend on, so that its network is that of the marginals.
    ///
    /// This is for a caller that gives the network a saved plan by itself. A plan in the job's options needs no such
    /// step.
    #[must_use]
    pub fn unpruned(self) -> Self {
        Self { model: self.whole.unwrap_or(self.model), whole: None, options: self.options }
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

impl Job for Log10ZJob {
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
