//! Smaller tables of rows, where they cost next to nothing.
//!
//! The cheapest plan for many strings often fills a table of gigabytes, and reads it once. Its estimate leaves out
//! the time to get that memory from the system. A few slices mostly bring the table down to megabytes.

use tn::plan::{Method, Path, Slicing};
use tn::{Network, OptimizerInfo, OptimizerOptions};

/// What one sample of the search takes for each tensor, on one thread.
const SAMPLE_SECONDS_PER_TENSOR: f64 = 100e-6;
/// A table may have this many elements for each second of the run. Fresh memory for them takes about a hundredth of
/// that second. Fewer make each row so short that the steps above the tables run badly.
const ELEMENTS_PER_SECOND: f64 = (1 << 21) as f64;
/// No table with up to 2 to this power elements is made smaller, since the last cache holds much of it.
const MIN_WIDTH: f64 = 23.0;
/// The rate at which Linux hands out fresh memory, as measured on two cores of Zen 3.
const FRESH_BYTES_PER_SECOND: f64 = 3e9;
/// The second search takes about this part of the run's time.
const SEARCH_SHARE: f64 = 0.04;
/// The most samples of the second search.
const MAX_SAMPLES: f64 = 256.0;
/// The narrow plan is taken if its time is at most this many times the wide one's. Estimates count the tables that
/// all slices share once for each of them, so the run is hardly longer.
const MAX_SLOWDOWN: f64 = 1.15;

/// Follows the network's `wide` plan, or a narrower one. Only a search that chooses its own length goes on for that.
pub(crate) fn shrink(
    network: &mut Network<'_>,
    wide: OptimizerInfo,
    options: &OptimizerOptions,
) -> tn::Result<OptimizerInfo> {
    let is_free = options.smart
        && options.time.is_none()
        && options.samples.is_none()
        && options.method == Method::Auto;
    let (Path::Search(_), Slicing::Search(slicer)) = (&options.path, &options.slicing) else {
        return Ok(wide);
    };
    let max_width = (wide.estimated_seconds * ELEMENTS_PER_SECOND).log2().floor().max(MIN_WIDTH);
    if !is_free || slicer.disable_slicing || wide.width <= max_width + 1.0 {
        return Ok(wide);
    }
    let seconds = |info: &OptimizerInfo| info.estimated_seconds + info.peak_bytes / FRESH_BYTES_PER_SECOND;
    let sample_seconds = SAMPLE_SECONDS_PER_TENSOR * network.structure().num_operands() as f64;
    let samples = (SEARCH_SHARE * seconds(&wide) / sample_seconds).clamp(1.0, MAX_SAMPLES) as usize;
    match network
        .contract_path(&options.clone().samples(samples).slicing(slicer.clone().max_width(max_width)))
    {
        Ok(narrow) if seconds(&narrow) <= MAX_SLOWDOWN * seconds(&wide) => Ok(narrow),
        _ => network.contract_path(&options.clone().plan(&wide.plan)),
    }
}
