//! The search and the memory limit, for questions that are more than one contraction.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering};

use tn::plan::{Bytes, Context, CostFunction, Rates, Structure};
use tn::{ComputeType, Device, NetworkOptions, OptimizerInfo, OptimizerOptions, Resources, Semiring};

use crate::{Error, Result};

/// The operations and the bytes that one pass along a plan is taken to get through in a second. Lower rates make
/// the search longer. They are not the device's own, so that a plan is the same on any number of threads.
const FLOPS_PER_SECOND: f64 = 20e9;
const BYTES_PER_SECOND: f64 = 20e9;

/// Searches for as long as pays if the plan is followed `passes` times. It can be watched and cancelled.
pub(crate) fn search(
    structure: &Structure,
    options: &OptimizerOptions,
    passes: f64,
    resources: &mut Resources,
) -> Result<OptimizerInfo> {
    resources.report(0.0)?;
    let mut options = options.clone();
    options.cost_function.get_or_insert(CostFunction::Time);
    if resources.device().is_host() {
        options.threads.get_or_insert(resources.device().threads());
    }
    let is_cancelled = AtomicBool::new(false);
    let watcher = RefCell::new(&mut *resources);
    let report = |_: &tn::plan::Progress| {
        is_cancelled.fetch_or(watcher.borrow_mut().report(0.0).is_err(), Ordering::Relaxed);
    };
    let rates = Rates::new(FLOPS_PER_SECOND / passes, BYTES_PER_SECOND / passes, 0.0);
    let context = Context::new().element(size_of::<f64>(), false).rates(rates);
    let context = context.progress(&report).cancel(&is_cancelled);
    let info = tn::plan::optimize(structure, &options, &context).map_err(tn::Error::from)?;
    resources.report(0.0)?;
    Ok(info)
}

/// The bytes that are left of `room` beside `count` numbers of 8 bytes, which hold `what`.
pub(crate) fn reserve(what: &str, count: usize, room: u64, resources: &Resources) -> Result<u64> {
    let bytes = (count as u64).saturating_mul(8);
    room.checked_sub(bytes).ok_or_else(|| too_large(what, bytes as f64, room, resources))
}

/// The refusal of `what`, for which `room` is left of the job's memory limit.
pub(crate) fn too_large(what: &str, bytes: f64, room: u64, resources: &Resources) -> Error {
    let limit = resources.memory_limit();
    let held = (limit - room) as f64;
    let beside = if held > 0.0 { format!(" beside the job's other {}", Bytes(held)) } else { String::new() };
    Error::TooLarge(format!(
        "{what} would take {}{beside}, above the memory limit of {}",
        Bytes(bytes),
        Bytes(limit as f64)
    ))
}

/// `options` for a contraction in `semiring`, in double precision. It runs on the host if the job's device
/// lacks that semiring.
pub(crate) fn in_semiring(
    options: NetworkOptions,
    semiring: Semiring,
    resources: &Resources,
) -> NetworkOptions {
    let options = options.semiring(semiring).compute_type(ComputeType::Float64);
    if resources.device().info().check_semiring(semiring).is_ok() {
        options
    } else {
        options.handle(&Device::default())
    }
}
