//! The search for the plan of one shape of cone, with an effort in proportion to the time that the plan will run.
//!
//! A brief search prices a shape, on any thread. It counts in seconds of one typical core, so that the number of
//! threads changes no plan. Only a shape that is costly, or too large for the memory limit, gets a full search.

use std::time::Duration;

use tn::plan::{Bytes, Context, Method, Plan, Rates, ReconfigOptions, Structure};
use tn::{DType, JobOptions, Network, Operand, OptimizerOptions, Resources, Task, backend};

use super::Usage;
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
/// A longer search is not expected to divide the time of a plan by more than this. A larger number misses fewer good
/// plans, but spends more on hopeless networks.
const MAX_GAIN: f64 = 1e3;
/// A shape whose first sliced plan would be refused gets this long to find one that would not. A longer time saves a
/// few more plans, which then run for weeks, but delays the refusal of all others.
const LAST_CHANCE: Duration = Duration::from_secs(2);

/// A plan with its price.
#[derive(Clone)]
pub(super) struct Draft {
    pub plan: Plan,
    /// The modelled time for the value alone, less the fixed time of the first slice's steps.
    pub seconds: f64,
    /// The bytes that an evaluation needs without slices, roughly.
    pub peak_bytes: f64,
}

impl Draft {
    pub(super) fn or_faster(self, other: Self) -> Self {
        if other.seconds < self.seconds { other } else { self }
    }
}

/// The searches of one job.
pub(super) struct Search {
    pub options: JobOptions,
    pub dtype: DType,
    pub usage: Usage,
    pub memory_limit: u64,
    /// The rates of one core, or of a whole device that is not the host.
    pub rates: backend::Rates,
    /// The default options with the user's seed, threads and cache.
    plain: OptimizerOptions,
}

impl Search {
    pub(super) fn new(options: JobOptions, dtype: DType, usage: Usage) -> Result<Self> {
        let resources = Resources::new(options.network_options())?;
        let given = options.optimizer_options();
        let mut plain = OptimizerOptions::new().seed(given.seed);
        plain.threads = given.threads;
        plain.cache.clone_from(&given.cache);
        let device = resources.device();
        let rates = if device.is_host() { CORE_RATES } else { device.info().rates };
        Ok(Self { options, dtype, usage, rates, plain, memory_limit: resources.memory_limit() })
    }

    /// Whether the user has said how to search or to slice.
    pub(super) fn is_prescribed(&self) -> bool {
        *self.options.optimizer_options() != self.plain
    }

    /// A plan for one network. It is of use only if an evaluation then takes less than `rival` seconds.
    pub(super) fn draft(&self, structure: &Structure, rival: f64) -> Result<Draft> {
        // Even with no rival, a plan is given up if neither a brief search nor a full one would save it.
        let rival = (rival / self.usage.passes()).min(MAX_SECONDS * MAX_GAIN * MAX_GAIN);
        let quick = self.plain.clone().threads(1).reconfiguration(ReconfigOptions::new().num_iterations(0));
        let mut best = self.optimize(structure, &quick.clone().method(Method::Greedy), 1.0)?;
        if best.seconds > MAX_GAIN * rival {
            // A greedy plan can be far off where modes are on many tensors, so a second method has its say.
            let other = self.optimize(structure, &quick.method(Method::Elimination).samples(2), 1.0)?;
            best = best.or_faster(other);
        }
        if best.seconds > MAX_GAIN * rival {
            return Ok(best);
        }
        self.improved(best, self.usage.runs(), rival)
    }

    /// A draft after as much more search as `runs` runs are worth, each counted at no more than `rival` seconds.
    pub(super) fn improved(&self, mut best: Draft, runs: f64, rival: f64) -> Result<Draft> {
        let options = self.plain.clone().threads(1);
        let max_worth = MAX_BRIEF_WORTH.min(rival * runs);
        while best.seconds.is_normal() {
            let weight = runs.min(max_worth / best.seconds).max(f64::MIN_POSITIVE.sqrt());
            let found = self.optimize(best.plan.structure(), &options, weight)?;
            let may_gain_more = weight < runs && found.seconds * WORTH_REPEATING < best.seconds;
            best = best.or_faster(found);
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
        let mut peak_bytes = info.peak_bytes;
        if self.usage == Usage::Often {
            // A reverse pass needs every intermediate of the way forward.
            let extents = structure.extents();
            let len = |modes: &Vec<usize>| modes.iter().map(|&mode| extents[mode] as f64).product::<f64>();
            peak_bytes +=
                info.plan.intermediate_modes().iter().map(len).sum::<f64>() * self.dtype.size() as f64;
        }
        let repeated_steps = (info.num_slices - 1.0) * info.plan.pairs().len() as f64;
        let seconds = info.estimated_seconds / weight + repeated_steps * self.rates.seconds_per_step;
        Ok(Draft { plan: info.plan, seconds, peak_bytes })
    }

    /// How many times a draft's memory is above the limit, or 1. Slices are taken to cost as many times more.
    pub(super) fn excess(&self, draft: &Draft) -> f64 {
        (draft.peak_bytes / self.memory_limit as f64).max(1.0)
    }

    /// Whether a draft runs so long that it is worth a full search.
    pub(super) fn is_costly(draft: &Draft) -> bool {
        draft.seconds > MAX_BRIEF_WORTH
    }

    /// Refuses a draft that no search would make practical.
    pub(super) fn check_reach(&self, draft: &Draft) -> Result<()> {
        if self.is_prescribed() {
            Ok(())
        } else {
            self.check_seconds(&draft.plan, draft.seconds / MAX_GAIN, draft)
        }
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
        let best = if self.is_prescribed() {
            search(&options)?
        } else {
            // Slices can make a plan hopeless, and a search that suits its running time would take minutes to say so.
            let has_room = self.excess(draft) == 1.0;
            let first = options.clone();
            let mut first = search(&if has_room { first.path(draft.plan.path()) } else { first.samples(1) })?;
            self.check_seconds(&first.plan, first.seconds / MAX_GAIN, draft)?;
            if !has_room && first.seconds > MAX_SECONDS {
                first = first.or_faster(search(&options.clone().time(LAST_CHANCE))?);
                self.check_seconds(&first.plan, first.seconds, draft)?;
            }
            first.or_faster(search(&options)?)
        };
        self.check_seconds(&best.plan, best.seconds, draft)?;
        Ok(best)
    }

    /// Refuses a plan that takes too many `seconds`. The `unsliced` draft of its shape says what memory would help.
    fn check_seconds(&self, plan: &Plan, seconds: f64, unsliced: &Draft) -> Result<()> {
        if seconds <= MAX_SECONDS {
            return Ok(());
        }
        Err(Error::TooLarge(format!(
            "the light cone of a term would take 2^{:.0} multiply-adds within the memory limit of {}, and needs \
             about {} without slices: raise the limit, give the search a time of its own, or approximate with a \
             matrix product state",
            plan.cost().log2_cost,
            Bytes(self.memory_limit as f64),
            Bytes(unsliced.peak_bytes)
        )))
    }
}
