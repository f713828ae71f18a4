//! Short searches for an order of contraction, whose length is a fixed amount of work rather than a time.

use std::sync::atomic::{AtomicBool, Ordering};

use tn::plan::{Context, Method, Rates, ReconfigOptions, Structure, optimize};
use tn::{Complex64, JobOptions, OptimizerInfo, OptimizerOptions, Resources};

use super::meter::Meter;
use crate::Result;

/// A job that is modelled to take longer than this, which is three centuries, is given up.
pub(crate) const HOPELESS_SECONDS: f64 = 1e10;
/// The time for each tensor of one sample of the full search.
pub(super) const SAMPLE_SECONDS: f64 = 100e-6;
/// A search may take this share of the time of the best order so far. More finds better orders, but may not earn
/// its time back.
pub(super) const SEARCH_SHARE: f64 = 0.25;
/// A sample of the full search is not expected to divide the time of the best simpler order by more than this. A
/// larger number misses fewer good orders, but spends seconds on deep networks that have none.
const MAX_SAMPLE_GAIN: f64 = 1e6;

/// A search of fixed length.
#[derive(Clone, Copy)]
struct Attempt {
    method: Method,
    samples: usize,
    /// Its time for each tensor, as measured on two Zen 3 cores.
    tensor_seconds: f64,
}

const GREEDY: Attempt = Attempt { method: Method::Greedy, samples: 1, tensor_seconds: 4e-6 };
const ELIMINATION: Attempt = Attempt { method: Method::Elimination, samples: 2, tensor_seconds: 30e-6 };
const FULL_SAMPLE: Attempt = Attempt { method: Method::Auto, samples: 1, tensor_seconds: SAMPLE_SECONDS };

impl Attempt {
    /// The modelled time of the search itself.
    fn seconds(self, structure: &Structure) -> f64 {
        self.tensor_seconds * structure.num_operands() as f64
    }

    /// Whether the search is short beside a contraction that takes `seconds`.
    fn is_worthwhile(self, structure: &Structure, seconds: f64) -> bool {
        self.seconds(structure) <= SEARCH_SHARE * seconds
    }

    fn run(self, structure: &Structure, options: &JobOptions, meter: &Meter) -> Result<OptimizerInfo> {
        let optimizer = OptimizerOptions::new()
            .method(self.method)
            .samples(self.samples)
            .threads(if self.method == Method::Auto { threads(options)? } else { 1 })
            .reconfiguration(ReconfigOptions::new().num_iterations(0));
        run(structure, &optimizer, meter)
    }
}

/// One search, which fails if the job is cancelled. It counts in fixed rates for complex numbers, since those of a
/// device would make the outcome depend on its threads.
pub(super) fn run(
    structure: &Structure,
    optimizer: &OptimizerOptions,
    meter: &Meter,
) -> Result<OptimizerInfo> {
    let is_cancelled = AtomicBool::new(false);
    let report = |_: &_| is_cancelled.store(meter.report(0.0).is_err(), Ordering::Relaxed);
    let context = Context::new()
        .element(size_of::<Complex64>(), true)
        .rates(Rates::default())
        .progress(&report)
        .cancel(&is_cancelled);
    let found = optimize(structure, optimizer, &context).map_err(tn::Error::from)?;
    // A search that is cancelled returns its best plan so far, but the job must not go on.
    meter.report(0.0)?;
    Ok(found)
}

/// The threads of a search: those that the user gave it, or else the device's.
pub(super) fn threads(options: &JobOptions) -> Result<usize> {
    let of_device = Resources::new(options.network_options())?.device().threads();
    Ok(options.optimizer_options().threads.unwrap_or(of_device))
}

/// An unsliced plan that shows roughly what a network costs, and the modelled time of finding it. The search is
/// short beside the plan's time.
pub(super) fn quick(
    structure: &Structure,
    options: &JobOptions,
    meter: &Meter,
) -> Result<(OptimizerInfo, f64)> {
    let mut best = GREEDY.run(structure, options, meter)?;
    let mut spent = GREEDY.seconds(structure);
    for attempt in [ELIMINATION, FULL_SAMPLE] {
        if !attempt.is_worthwhile(structure, best.estimated_seconds) {
            break;
        }
        let found = attempt.run(structure, options, meter)?;
        spent += attempt.seconds(structure);
        if found.estimated_seconds < best.estimated_seconds {
            best = found;
        }
    }
    Ok((best, spent))
}

/// Whether a network has an unsliced plan that takes less than `rival` seconds. The search is short beside that time.
pub(crate) fn beats(structure: &Structure, rival: f64, options: &JobOptions, meter: &Meter) -> Result<bool> {
    let seconds_by =
        |attempt: Attempt| attempt.run(structure, options, meter).map(|found| found.estimated_seconds);
    let mut best = seconds_by(GREEDY)?;
    if best >= rival && ELIMINATION.is_worthwhile(structure, rival) {
        best = best.min(seconds_by(ELIMINATION)?);
    }
    if (rival..MAX_SAMPLE_GAIN * rival).contains(&best) && FULL_SAMPLE.is_worthwhile(structure, rival) {
        best = best.min(seconds_by(FULL_SAMPLE)?);
    }
    Ok(best < rival)
}
