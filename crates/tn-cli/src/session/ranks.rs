//! The processes that share a job: this one alone, or the ranks that `mpirun` started.

use std::ops::Range;
use std::process::ExitCode;

use anyhow::Result;
use tn::plan::{Plan, Structure};
use tn::{Accumulator, Network, OptimizerInfo, OptimizerOptions, PartialSum, Task};

#[cfg_attr(not(feature = "mpi"), derive(Default))]
pub(crate) struct Ranks {
    #[cfg(feature = "mpi")]
    cluster: Option<tn_mpi::Cluster>,
}

#[cfg_attr(not(feature = "mpi"), expect(unused_variables, reason = "only other ranks need them"))]
impl Ranks {
    pub(crate) fn join() -> Self {
        #[cfg(feature = "mpi")]
        return Self { cluster: tn_mpi::Cluster::join() };
        #[cfg(not(feature = "mpi"))]
        Self::default()
    }

    pub(crate) fn count(&self) -> usize {
        #[cfg(feature = "mpi")]
        if let Some(cluster) = &self.cluster {
            return cluster.size();
        }
        1
    }

    pub(crate) fn is_first(&self) -> bool {
        #[cfg(feature = "mpi")]
        if let Some(cluster) = &self.cluster {
            return cluster.rank() == 0;
        }
        true
    }

    /// The device that this rank takes when the job names this one.
    pub(crate) fn device_name(&self, name: &str) -> String {
        #[cfg(feature = "mpi")]
        if let Some(cluster) = &self.cluster {
            return cluster.device_name(name);
        }
        name.to_owned()
    }

    /// Sums over ranks that read different files would be wrong without a sign of it.
    pub(crate) fn check_alike(&self, network: &Network<'_>, task: &Task<'_>) -> Result<()> {
        #[cfg(feature = "mpi")]
        if let Some(cluster) = &self.cluster {
            let hash = tn_formats::fingerprint(network, task)? ^ network.structure().fingerprint();
            anyhow::ensure!(
                cluster.agrees(hash),
                "this rank has another network or other operands than rank 0"
            );
        }
        Ok(())
    }

    /// The first rank's plan, if it has one.
    pub(crate) fn share_plan(&self, structure: &Structure, plan: Option<Plan>) -> Result<Option<Plan>> {
        #[cfg(feature = "mpi")]
        if let Some(cluster) = &self.cluster {
            return Ok(cluster.share_plan(structure, plan.as_ref())?);
        }
        Ok(plan)
    }

    pub(crate) fn best_plan(
        &self,
        options: &OptimizerOptions,
        mut search: impl FnMut(&OptimizerOptions) -> tn::Result<OptimizerInfo>,
    ) -> Result<OptimizerInfo> {
        #[cfg(feature = "mpi")]
        if let Some(cluster) = &self.cluster {
            return Ok(cluster.best_plan(options, search)?);
        }
        Ok(search(options)?)
    }

    /// Adds the slices that `sum` lacks. On the first rank, `watch` sees the sum so far and the
    /// number of finished slices; other ranks' sums reach it early only when `saving`.
    pub(crate) fn sum(
        &self,
        accumulator: &mut Accumulator<'_>,
        slices: Range<u64>,
        sum: PartialSum,
        saving: bool,
        mut watch: impl FnMut(&PartialSum, u64) -> Result<()>,
    ) -> Result<PartialSum> {
        #[cfg(feature = "mpi")]
        if let Some(cluster) = &self.cluster {
            let interval = saving.then_some(tn_formats::Checkpoint::INTERVAL / 2);
            return cluster.resume(accumulator, slices, sum, interval, watch);
        }
        accumulator.resume(slices, sum, |sum| watch(sum, sum.slices.len()))
    }

    /// Reports an error, and ends the other ranks.
    pub(crate) fn fail(&self, message: &str) -> ExitCode {
        #[cfg(feature = "mpi")]
        if let Some(cluster) = &self.cluster {
            cluster.abort(&format!("tn: {message}"));
        }
        crate::output::note(message);
        ExitCode::FAILURE
    }
}
