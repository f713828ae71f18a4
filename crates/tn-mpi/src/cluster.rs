//! The ranks of a job, and the plans that they share.

use std::io::Write;
use std::time::Duration;

use mpi::Threading;
use mpi::environment::Universe;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Root};
use tn::plan::{CostFunction, Plan, Structure};
use tn::{Device, OptimizerInfo, OptimizerOptions, Result};

use crate::wire;

/// One of these is set in every process that Open MPI, MPICH, Intel MPI or Slurm starts as a rank.
const LAUNCHER_VARIABLES: [&str; 3] = ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"];
/// Bad input fails on every rank. The others wait this long, so that rank 0 alone reports it.
const ABORT_DELAY: Duration = Duration::from_secs(2);

/// This process's place among the ranks. MPI is finalised when it is dropped.
///
/// All ranks must call the methods that plan or run in the same order. A rank that gets an error
/// must call [`abort`](Self::abort), since the others may be waiting for it. A panic that drops the cluster
/// does so by itself.
pub struct Cluster {
    pub(crate) world: SimpleCommunicator,
    local_rank: usize,
    _universe: Universe,
}

impl Cluster {
    /// Initialises MPI. Returns `None` if no launcher started this process, or MPI is in use already.
    pub fn join() -> Option<Self> {
        LAUNCHER_VARIABLES.iter().find_map(std::env::var_os)?;
        let (universe, _) = mpi::initialize_with_threading(Threading::Funneled)?;
        let world = universe.world();
        let local_rank = world.split_shared(world.rank()).rank() as usize;
        Some(Self { world, local_rank, _universe: universe })
    }

    /// This process's number, from 0.
    pub fn rank(&self) -> usize {
        self.world.rank() as usize
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.world.size() as usize
    }

    /// The device that this rank takes when the job names `name`. The ranks of one machine take its
    /// GPUs in turn, from the one named; any other name stays as it is.
    pub fn device_name(&self, name: &str) -> String {
        gpu_in_turn(name, self.local_rank, Device::gpu_count).unwrap_or_else(|| name.to_owned())
    }

    /// Whether this rank passes the same value as rank 0, such as a hash of its input.
    pub fn agrees(&self, value: u64) -> bool {
        let mut first = value;
        self.world.process_at_rank(0).broadcast_into(&mut first);
        first == value
    }

    /// Rank 0's plan, if it has one.
    pub fn share_plan(&self, structure: &Structure, plan: Option<&Plan>) -> Result<Option<Plan>> {
        self.broadcast_plan(0, structure, plan)
    }

    /// Has each rank search with a seed of its own, then calls `search` again with the best plan of all.
    pub fn best_plan(
        &self,
        options: &OptimizerOptions,
        mut search: impl FnMut(&OptimizerOptions) -> Result<OptimizerInfo>,
    ) -> Result<OptimizerInfo> {
        let own = search(&options.clone().seed(options.seed.wrapping_add((self.rank() as u64) << 32)))?;
        let by_flops = options.cost_function == Some(CostFunction::Flops);
        let mut costs = vec![0.0f64; self.size()];
        self.world
            .all_gather_into(&if by_flops { own.log2_cost } else { own.estimated_seconds }, &mut costs[..]);
        let winner = (0..costs.len()).min_by(|&a, &b| costs[a].total_cmp(&costs[b])).unwrap_or(0);
        match self.broadcast_plan(winner, own.plan.structure(), Some(&own.plan))? {
            // The winner reads its plan back too, so that all ranks number the slices alike.
            Some(best) => search(&options.clone().plan(&best)),
            None => Ok(own),
        }
    }

    fn broadcast_plan(
        &self,
        from: usize,
        structure: &Structure,
        plan: Option<&Plan>,
    ) -> Result<Option<Plan>> {
        let mut json = plan.map(Plan::to_json).unwrap_or_default().into_bytes();
        wire::broadcast_vec(&self.world.process_at_rank(from as i32), &mut json);
        Ok((!json.is_empty())
            .then(|| Plan::from_json(structure, &String::from_utf8_lossy(&json)))
            .transpose()?)
    }

    /// Prints the message to standard error, and ends every rank with a failure.
    pub fn abort(&self, message: &str) -> ! {
        let mut line = message.to_owned();
        if self.rank() != 0 {
            std::thread::sleep(ABORT_DELAY);
            line += &format!(" (on rank {})", self.rank());
        }
        // The job must end even if the log cannot be written.
        writeln!(std::io::stderr(), "{line}").ok();
        self.world.abort(1)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // Finalising waits for all ranks, and the others may be waiting for a message from this one.
        if std::thread::panicking() {
            self.abort("the job ends after a panic");
        }
    }
}

fn gpu_in_turn(name: &str, local_rank: usize, gpus: impl FnOnce() -> usize) -> Option<String> {
    let first: usize = if name == "cuda" { 0 } else { name.strip_prefix("cuda:")?.parse().ok()? };
    let gpus = Some(gpus()).filter(|&gpus| first < gpus)?;
    Some(format!("cuda:{}", (first + local_rank) % gpus))
}

#[cfg(test)]
mod tests {
    use super::gpu_in_turn;

    #[test]
    fn ranks_of_a_machine_take_its_gpus_in_turn() {
        let taken = |name| (0..3).map(|rank| gpu_in_turn(name, rank, || 2).unwrap()).collect::<Vec<_>>();
        assert_eq!(taken("cuda"), ["cuda:0", "cuda:1", "cuda:0"]);
        assert_eq!(taken("cuda:1"), ["cuda:1", "cuda:0", "cuda:1"]);
        assert_eq!(gpu_in_turn("cuda:2", 1, || 2), None);
        assert_eq!(gpu_in_turn("simd", 1, || 2), None);
    }
}
