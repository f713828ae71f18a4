//! The search for the plan of one shape of cone, with an effort in proportion to the time that the plan will run.
//!
//! A brief search prices a shape, on any thread. It counts in seconds of one typical core, so that the number of
//! threads changes no plan. Only a shape that is costly, or too large for the memory limit, gets a full search.

use tn::plan::{Bytes, Context, Method, Path, Plan, Rates, ReconfigOptions, Slicing, Structure};
use tn::{DType, JobOptions, Network, Operand, OptimizerOptions, Resources, Task, backend};

use crate::{Error, Result};

/// The speed of one core on the steps of a cone, whose modes have extent 2. It was fitted to cones of QAOA circuits
/// and of layered ones on a Zen 3 core.
const CORE_RATES: backend::Rates = backend::Rates::new(2e10, 2e10, 1e-7);
/// A brief search spends what a run of at most this many seconds is worth, which is about a tenth of a second. More
/// finds better plans for cones that run often, but makes the choice of a method slower.
const MAX_BRIEF_WORTH: f64 = 0.25;
/// A brief search is repeated while it divides the running time by this much, since the first one may have had its
/// effort cut for a plan that looked hopeless.
const WORTH_REPEATING: f64 = 4.0;
/// A plan that would run for longer than this is refused. It is a year of one core.
const MAX_SECONDS: f64 = 3.2e7;
/// A full search is not expected to divide the time of a brief one's plan by more than this.
const MAX_GAIN: f64 = 1e3;

/// A plan without slices, from a brief search.
#[derive(Clone)]
pub(super) struct Draft {
    pub plan: Plan,
    /// The modelled time of its arithmetic, for the value alone.
    pub seconds: f64,
    pub peak_bytes: f64,
}

/// The searches of one job.
pub(super) struct Search {
    options: JobOptions,
    dtype: DType,
    /// The rates of one core, or of a whole device that is not the host.
    pub rates: backend::Rates,
    /// The default options with the user's seed, threads and cache.
    plain: OptimizerOptions,
    memory_limit: u64,
}

impl Search {
    /// Checks the optimiser's options.
    pub(super) fn new(options: &JobOptions, dtype: DType, resources: &Resources) -> Result<Self> {
        let given = options.optimizer_options();
        given.validate().map_err(tn::Error::from)?;
        if matches!(given.path, Path::Ready(_) | Path::Json(_)) || matches!(given.slicing, Slicing::Ready(_))
        {
            let cause =
                "a sum of terms has a network for each light cone, so it takes no ready path or slices";
            return Err(Error::Query(cause.into()));
        }
        let mut plain = OptimizerOptions::new().seed(given.seed);
        plain.threads = given.threads;
        plain.cache.clone_from(&given.cache);
        let device = resources.device();
        let rates = if device.is_host() { CORE_RATES } else { device.info().rates };
        Ok(Self { options: options.clone(), dtype, rates, plain, memory_limit: resources.memory_limit() })
    }

    /// Whether the user has said how to search or to slice.
    pub(super) fn is_prescribed(&self) -> bool {
        *self.options.optimizer_options() != self.plain
    }

    /// A plan for a structure that will run `runs` times, unless something else takes less than `rival` seconds a run.
    pub(super) fn draft(&self, structure: &Structure, runs: f64, rival: f64) -> Result<Draft> {
        let greedy = self.plain.clone().method(Method::Greedy);
        let greedy = greedy.reconfiguration(ReconfigOptions::new().num_iterations(0));
        self.improved(self.optimize(structure, &greedy, 1.0)?, runs, rival)
    }

    /// A draft after as much more search as it is worth, with the arguments of [`draft`](Self::draft).
    pub(super) fn improved(&self, mut best: Draft, runs: f64, rival: f64) -> Result<Draft> {
        let options = self.plain.clone().threads(1);
        let max_worth = MAX_BRIEF_WORTH.min(rival * runs);
        while best.seconds.is_normal() {
            let weight = runs.min(max_worth / best.seconds).max(f64::MIN_POSITIVE.sqrt());
            let found = self.optimize(best.plan.structure(), &options, weight)?;
            let may_gain_more = weight < runs && found.seconds * WORTH_REPEATING < best.seconds;
            if found.seconds < best.seconds {
                best = found;
            }
            if !may_gain_more {
                break;
            }
        }
        Ok(best)
    }

    /// Searches as if each run took `weight` times as long. No plan saves the fixed time of the steps, so that is
    /// left out.
    fn optimize(&self, structure: &Structure, options: &OptimizerOptions, weight: f64) -> Result<Draft> {
        let rates =
            Rates::new(self.rates.flops_per_second / weight, self.rates.bytes_per_second / weight, 0.0);
        let context = Context::new().element(self.dtype.size(), true).rates(rates);
        let info = tn::plan::optimize(structure, options, &context).map_err(tn::Error::from)?;
        Ok(Draft { plan: info.plan, seconds: info.estimated_seconds / weight, peak_bytes: info.peak_bytes })
    }

    /// Whether a draft runs so long that it is worth a full search.
    pub(super) fn is_costly(draft: &Draft) -> bool {
        draft.seconds > MAX_BRIEF_WORTH
    }

    /// Refuses a draft that no search would make practical.
    pub(super) fn check_reach(&self, draft: &Draft) -> Result<()> {
        if self.is_prescribed() { Ok(()) } else { self.check_seconds(&draft.plan, draft.seconds / MAX_GAIN) }
    }

    /// A full search on the calling thread, for a plan that keeps the memory limit in `task`. It gets this `share` of
    /// any time that the user has given.
    pub(super) fn full(
        &self,
        draft: &Draft,
        operands: &[Operand<'_>],
        task: &Task<'_>,
        share: f64,
    ) -> Result<Draft> {
        let structure = draft.plan.structure().clone();
        let mut network =
            Network::from_structure(structure, operands.to_vec(), self.options.network_options().clone())?;
        let mut search = |options: &OptimizerOptions| -> Result<Draft> {
            let plan = network.contract_path_for(task, options)?.plan;
            self.optimize(plan.structure(), &self.plain.clone().plan(&plan), 1.0)
        };
        let mut options = self.options.optimizer_options().clone();
        options.time = options.time.map(|time| time.mul_f64(share.min(1.0)));
        let mut best;
        if self.is_prescribed() {
            best = search(&options)?;
        } else {
            // Slices can make a plan hopeless, and a search that suits its running time would take minutes to say so.
            best = search(&options.clone().samples(1))?;
            self.check_reach(&best)?;
            let found = search(&options)?;
            if found.seconds < best.seconds {
                best = found;
            }
        }
        self.check_seconds(&best.plan, best.seconds)?;
        Ok(best)
    }

    fn check_seconds(&self, plan: &Plan, seconds: f64) -> Result<()> {
        if seconds <= MAX_SECONDS {
            return Ok(());
        }
        Err(Error::Query(format!(
            "the light cone of a term would take 2^{:.0} multiply-adds within the memory limit of {}: raise the \
             limit, or approximate with a matrix product state",
            plan.cost().log2_cost,
            Bytes(self.memory_limit as f64)
        )))
    }
}
