//! The questions to a model, as jobs that can be planned, profiled and run.

use tn::{Job, JobOptions, Network, NetworkOptions, Scaled, Task};

use crate::{Conditioned, Error, Inference, Result};

/// The [`Job`] behind [`Model::log10_z`](crate::Model::log10_z).
#[derive(Clone)]
pub struct Log10ZJob {
    pub(crate) model: Conditioned,
    pub(crate) options: JobOptions,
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
