//! Short searches for an order of contraction, whose length is a fixed amount of work rather than a time.

use tn::plan::{Context, Method, Rates, ReconfigOptions, Structure, optimize};
use tn::{Complex64, JobOptions, OptimizerInfo, OptimizerOptions, Resources};

use crate::Result;

/// The searches that [`quick`] tries in turn, each with its number of samples and its time for each tensor. The times
/// were measured on two Zen 3 cores.
const QUICK_SEARCHES: [(Method, usize, f64); 3] =
    [(Method::Greedy, 1, 4e-6), (Method::Elimination, 2, 30e-6), (Method::Auto, 1, SAMPLE_SECONDS)];
/// The time for each tensor of one sample of the full search.
pub(super) const SAMPLE_SECONDS: f64 = 100e-6;
/// A search may take this share of the time of the best order so far. More finds better orders, but may not earn
/// its time back.
pub(super) const SEARCH_SHARE: f64 = 0.25;

/// Fixed rates for complex numbers. Those of a device would make the outcome depend on its threads.
pub(super) fn fixed_context<'a>() -> Context<'a> {
    Context::new().element(size_of::<Complex64>(), true).rates(Rates::default())
}

/// The threads of a search: those that the user gave it, or else the device's.
pub(crate) fn threads(options: &JobOptions) -> Result<usize> {
    let of_device = Resources::new(options.network_options())?.device().threads();
    Ok(options.optimizer_options().threads.unwrap_or(of_device))
}

/// An unsliced plan that shows roughly what a network costs, and the modelled time of finding it. The search is
/// short beside the plan's time, and beside that of a `rival` way to the same result.
pub(crate) fn quick(structure: &Structure, rival: f64, threads: usize) -> Result<(OptimizerInfo, f64)> {
    let run = |(method, samples, seconds): (Method, usize, f64)| -> Result<(OptimizerInfo, f64)> {
        let options = OptimizerOptions::new()
            .method(method)
            .samples(samples)
            .threads(if method == Method::Auto { threads } else { 1 })
            .reconfiguration(ReconfigOptions::new().num_iterations(0));
        let found = optimize(structure, &options, &fixed_context()).map_err(tn::Error::from)?;
        Ok((found, seconds * structure.num_operands() as f64))
    };
    let [first, others @ ..] = QUICK_SEARCHES;
    let (mut best, mut spent) = run(first)?;
    for search @ (_, _, seconds) in others {
        if seconds * structure.num_operands() as f64 > SEARCH_SHARE * best.estimated_seconds.min(rival) {
            break;
        }
        let (found, seconds) = run(search)?;
        spent += seconds;
        if found.estimated_seconds < best.estimated_seconds {
            best = found;
        }
    }
    Ok((best, spent))
}
