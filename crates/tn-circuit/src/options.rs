//! What the options of a job allow, whichever method then answers it.

use tn::plan::{Path, SlicerOptions, Slicing};
use tn::{DType, Device, JobOptions, Network, Resources, Tensor};

use crate::state::{self, leaves_path_to_us};
use crate::{Error, ErrorKind, Result};

/// Refuses the options that only some methods would notice, so that an error does not depend on the method.
pub(crate) fn check_options(options: &JobOptions) -> Result<()> {
    let dtype = state::complex_type(options.chosen_dtype())?;
    let optimizer = options.optimizer_options();
    optimizer.validate().map_err(tn::Error::from)?;
    if !matches!((&optimizer.path, &optimizer.slicing), (Path::Search(_), Slicing::Search(_))) {
        return Err(Error::Query(
            ErrorKind::Unsupported,
            "this job chooses its own networks, so it takes no ready path or slices".into(),
        ));
    }
    check_arithmetic("this job", &Resources::new(options.network_options())?, dtype)
}

/// Checks that the options ask for ordinary arithmetic in `dtype`, which is the type of `what`.
pub(crate) fn check_arithmetic(what: &str, resources: &Resources, dtype: DType) -> Result<()> {
    // A network also refuses other semirings, since the type is complex.
    let element = Tensor::ones(&[1], dtype, &Device::default())?;
    let asked = Network::with_options("i->", [&element], resources.quiet_options())?.compute_dtype();
    if asked == dtype {
        return Ok(());
    }
    Err(Error::Query(
        ErrorKind::Type,
        format!("{what} computes in its own type, {dtype}: in place of compute_type, give the dtype {asked}"),
    ))
}

/// Whether a state vector of `dtype` may take the place of a job's one network. It may if the options ask nothing of
/// the path, the slices or the precision, and name a device that can hold it.
pub(crate) fn allows_state_vector(options: &JobOptions, dtype: DType) -> tn::Result<bool> {
    let optimizer = options.optimizer_options();
    optimizer.validate()?;
    let may_stay_whole = |slicer: &SlicerOptions| slicer.min_slices == 1 && slicer.max_width.is_none();
    Ok(leaves_path_to_us(optimizer)
        && matches!(&optimizer.slicing, Slicing::Search(slicer) if may_stay_whole(slicer))
        && options.network_options().compute_dtype(dtype)? == dtype
        && state::has_kernels(Resources::new(options.network_options())?.device()))
}

/// Whether a tensor of 2 to the power of `width` elements keeps the search's `max_width`.
pub(crate) fn allows_width(options: &JobOptions, width: f64) -> bool {
    match &options.optimizer_options().slicing {
        Slicing::Search(slicer) => slicer.max_width.is_none_or(|most| width <= most),
        _ => true,
    }
}
