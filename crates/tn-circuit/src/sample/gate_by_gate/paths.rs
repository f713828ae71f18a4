//! Gives each batch its order of contraction and its modelled time.

use tn::plan::SlicerOptions;
use tn::{JobOptions, OptimizerInfo, OptimizerOptions};

use super::batch::Batch;
use crate::Result;
use crate::sample::meter::Meter;
use crate::sample::search::{self, SAMPLE_SECONDS, SEARCH_SHARE};

/// The most samples of a full search that the user has not asked for. More help only contractions that take hours.
const MAX_SAMPLES: f64 = 1024.0;
/// The time to lay, compile and start the contraction of each tensor.
const TENSOR_SECONDS: f64 = 20e-6;
/// The time to gather an entry of an operand for one row, or to draw from an entry of the result.
const ENTRY_SECONDS: f64 = 3e-9;
/// The time to find a shot's row and to draw its outcome.
const SHOT_SECONDS: f64 = 40e-9;

/// Gives the batch its first order, and returns the modelled time of the search.
pub(super) fn order_quickly(
    batch: &mut Batch,
    shots: usize,
    options: &JobOptions,
    meter: &Meter,
) -> Result<f64> {
    let structure = batch.structure(batch.max_rows(shots))?;
    let (found, spent) = search::quick(&structure, options, meter)?;
    batch.seconds = seconds(batch, &found, shots);
    batch.pairs = found.plan.pairs().to_vec();
    Ok(spent)
}

/// Searches again with the user's options, if the batch is slow enough to pay for that. It has this `share` of the
/// time of all batches.
pub(super) fn improve(
    batch: &mut Batch,
    shots: usize,
    share: f64,
    options: &JobOptions,
    meter: &Meter,
) -> Result<()> {
    if worthwhile_samples(batch) < 2 {
        return Ok(());
    }
    // Slices are chosen later, for the rows of one block.
    let mut optimizer = full_search(batch, options)?.slicing(SlicerOptions::new());
    optimizer.time = optimizer.time.map(|time| time.mul_f64(share));
    let found = search::run(&batch.structure(batch.max_rows(shots))?, &optimizer, meter)?;
    let seconds = seconds(batch, &found, shots);
    if seconds < batch.seconds {
        batch.seconds = seconds;
        batch.pairs = found.plan.pairs().to_vec();
    }
    Ok(())
}

/// The user's options, with a fixed amount of search that suits the batch unless they have a budget.
pub(super) fn full_search(batch: &Batch, options: &JobOptions) -> Result<OptimizerOptions> {
    let mut optimizer = options.optimizer_options().clone().threads(search::threads(options)?);
    if optimizer.time.is_none() {
        optimizer.samples.get_or_insert(worthwhile_samples(batch).max(1));
    }
    Ok(optimizer)
}

/// The samples of a full search that are likely to earn their time back. A longer search gains less and less.
fn worthwhile_samples(batch: &Batch) -> usize {
    let seconds = SEARCH_SHARE * batch.seconds.min(batch.seconds.powf(0.8));
    (seconds / (SAMPLE_SECONDS * batch.inputs.len() as f64)).min(MAX_SAMPLES) as usize
}

/// The modelled time of a batch along this order, with all that it does beside the arithmetic.
fn seconds(batch: &Batch, order: &OptimizerInfo, shots: usize) -> f64 {
    let gathered: usize =
        batch.inputs.iter().filter(|input| input.has_rows).map(|input| 1 << input.modes.len()).sum();
    let entries = (gathered + batch.row_len()) as f64 * batch.max_rows(shots) as f64;
    let setup = TENSOR_SECONDS * batch.inputs.len() as f64;
    order.estimated_seconds + setup + ENTRY_SECONDS * entries + SHOT_SECONDS * shots as f64
}
