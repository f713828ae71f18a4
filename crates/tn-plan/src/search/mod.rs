//! The search for a cheap plan that keeps the limits.
//!
//! `driver` leads from a structure to a plan. Each method is a module that makes a `Tree` over a `WeightedGraph` or
//! improves one: `exact`, `greedy`, `elimination`, `partition`, `anneal` and `reconfigure`. `race` shares a
//! budget among them, and `slicer` holds the outcome to the limits in real bytes.

mod anneal;
mod budget;
mod driver;
mod elimination;
mod exact;
mod forest;
mod goal;
mod graph;
mod greedy;
mod partition;
mod queue;
mod race;
mod reconfigure;
mod report;
mod simplify;
mod slicer;
mod stages;
mod tree;
mod window;
mod workers;

use std::time::Instant;

use self::budget::Stop;
use self::driver::Driver;
use self::forest::Forest;
use self::graph::WeightedGraph;
use self::greedy::Greedy;
use self::report::Reporter;
use self::slicer::{Fitted, Limits};
use crate::cache::Key;
use crate::plan::resolve_slices;
use crate::{
    Context, Error, OptimizerInfo, OptimizerOptions, Path, Plan, Result, Slice, SlicerOptions, Slicing,
    Structure,
};

/// A plan is searched again if fitting it to the memory limit adds more than this to log2 of its cost.
const MAX_FITTING_BITS: f64 = 0.7;
/// The most times that it is, each for trees one bit narrower. Each takes about as long as the first search.
const MAX_NARROWER_SEARCHES: usize = 2;

/// Finds a cheap plan that keeps the context's memory limit, or checks and scores a ready one.
///
/// When the time is up or the context's flag is set, the best plan so far comes back. A limit that no allowed
/// plan keeps is an [`Error::MemoryLimit`](crate::Error::MemoryLimit).
pub fn optimize(
    structure: &Structure,
    options: &OptimizerOptions,
    context: &Context<'_>,
) -> Result<OptimizerInfo> {
    options.validate()?;
    context.validate()?;
    let supplied = match &options.path {
        Path::Json(text) => Some(Plan::from_json(structure, text)?),
        Path::Custom(search) => Some(search.run(structure)?),
        Path::Search(_) | Path::Ready(_) => None,
    };
    if let Some(plan) = supplied {
        // A bare path may still be sliced to fit.
        let options = options.clone();
        let options = if plan.slices().is_empty() { options.path(plan.path()) } else { options.plan(&plan) };
        return optimize(structure, &options, context);
    }
    let start = Instant::now();
    let deadline = options.time.and_then(|time| start.checked_add(time));
    let no_slicing = SlicerOptions::new().disable_slicing(true);
    let (slicer, given) = match &options.slicing {
        Slicing::Search(slicer) => (slicer, None),
        Slicing::Ready(slices) => (&no_slicing, Some(resolve_slices(structure, slices)?)),
    };
    let stop = Stop { deadline, cancel: context.cancel };
    let limits = Limits { options: slicer, context, stop, narrowest: false, margin: 0.0 };

    let is_all_given = given.is_some() && matches!(options.path, Path::Ready(_));
    let cache = options.cache.as_ref().filter(|_| !is_all_given);
    let cache = cache.map(|cache| (cache, Key::new(structure, options, given.as_deref(), context)));
    if let Some((plan, samples)) = cache.and_then(|(cache, key)| cache.get(key, structure))
        && let Ok(Fitted { plan, peak_bytes }) = limits.check(plan)
    {
        let info = OptimizerInfo::new(plan, peak_bytes, samples, context);
        tracing::info!(log2_cost = info.log2_cost, width = info.width, peak_bytes, "remembered a plan");
        return Ok(info);
    }

    let (Fitted { plan, peak_bytes }, samples) =
        find(structure, options, given.unwrap_or_default(), limits, start)?;
    let info = OptimizerInfo::new(plan, peak_bytes, samples, context);
    if let Some((cache, key)) = cache.filter(|_| !stop.is_cancelled()) {
        cache.insert(key, &info);
    }
    if !info.plan.slices().is_empty() {
        tracing::info!(slices = info.num_slices, overhead = info.slicing_overhead, "sliced");
    }
    tracing::info!(log2_cost = info.log2_cost, width = info.width, peak_bytes, samples, "planned");
    Ok(info)
}

/// A plan with the `given` slices that keeps the limits, and the number of samples that were drawn for it.
fn find(
    structure: &Structure,
    options: &OptimizerOptions,
    given: Vec<Slice>,
    limits: Limits<'_>,
    start: Instant,
) -> Result<(Fitted, usize)> {
    let finder = match &options.path {
        Path::Search(finder) => finder,
        Path::Ready(path) => {
            return Ok((limits.fit(Plan::from_path(structure, path)?.with_slices(given)?)?, 0));
        }
        Path::Json(_) | Path::Custom(_) => unreachable!("`optimize` has made these ready paths"),
    };
    let progress = limits.context.progress;
    let search = |limits| {
        let reporter = Reporter::new(progress, start);
        let given = given.clone();
        let unfitted_cost = f64::INFINITY;
        let mut driver = Driver { structure, options, finder, limits, given, start, reporter, unfitted_cost };
        Ok((fit_well(&mut driver)?, driver.reporter.samples))
    };
    match search(limits) {
        // The limit steers the search. One that it does not steer names a least that works when passed back.
        Err(Error::MemoryLimit { .. })
            if limits.options.disable_slicing && options.time.is_none() && !limits.stop.is_due() =>
        {
            search(Limits { narrowest: true, ..limits })
        }
        found => found,
    }
}

/// Runs a search. One that chooses its own length runs again for narrower trees while the best needs costly slices
/// on top of its own, as it does where buffers and values kept for all slices take much of the memory.
fn fit_well(driver: &mut Driver<'_>) -> Result<Fitted> {
    let mut best = driver.run()?;
    let mut last_cost = best.plan.cost().log2_cost;
    // More slices than the memory needs may be costly too, and a narrower tree does not mend that.
    let may_repeat = driver.is_smart() && driver.limits.options.min_slices == 1;
    for _ in 0..MAX_NARROWER_SEARCHES {
        if !may_repeat || last_cost <= driver.unfitted_cost + MAX_FITTING_BITS || driver.limits.stop.is_due()
        {
            break;
        }
        driver.limits.margin += 1.0;
        driver.start = Instant::now();
        let Ok(narrower) = driver.run() else { break };
        last_cost = narrower.plan.cost().log2_cost;
        let context = driver.limits.context;
        if context.seconds_of(&narrower.plan) < context.seconds_of(&best.plan) {
            best = narrower;
        }
    }
    Ok(best)
}

/// Turns steps of any number of tensors into SSA pairs, ordering the larger steps greedily.
pub(crate) fn split_groups(structure: &Structure, groups: &[Vec<usize>]) -> Vec<[usize; 2]> {
    if let Some(pairs) = groups.iter().map(|group| group[..].try_into().ok()).collect() {
        return pairs;
    }
    let graph = WeightedGraph::new(structure, structure.extents());
    let (mut forest, mut rng) = (Forest::new(&graph), fastrand::Rng::with_seed(0));
    let mut ids: Vec<_> = (0..graph.len()).collect();
    for group in groups {
        let members: Vec<_> = group.iter().map(|&id| ids[id]).collect();
        ids.push(Greedy::PLAIN.contract(&mut forest, &members, &mut rng));
    }
    forest.into_tree().pairs
}
