//! Turns a table's logarithms into operands, and loses no entry to the range of the element type.

use tn::{DType, JobOptions};

use crate::{Error, ErrorKind, Result};

/// The most operands that stand for one table. More allow a wider range, but each adds a step and a rounding error.
const MAX_DEGREE: usize = 4096;
/// The operands that stand for one table have at most this many elements together, if there are several. More allow
/// large tables a wider range, but take more memory.
const MAX_ELEMENTS: usize = 1 << 28;
/// Weights are narrow if they span at most this share of the element type's range. With a larger share, fewer
/// variables need a second operand, but less of the range is left for their smallest marginals.
const NARROW_SHARE: f64 = 1.0 / 3.0;

/// A table, as 10 to the `log10_scale` times `root` to the power `degree`, entry by entry.
pub(crate) struct Weights {
    /// The largest entry is 1, and none but the table's zeros is below the range of the element type.
    pub root: Vec<f64>,
    pub degree: usize,
    pub log10_scale: f64,
    /// The table has no zero, and its entries span a small part of the range.
    pub is_narrow: bool,
}

impl Weights {
    pub(crate) fn new(logs: &[f64], dtype: DType) -> Result<Self> {
        let finite = || logs.iter().copied().filter(|log| log.is_finite());
        let largest = finite().reduce(f64::max).unwrap_or(0.0);
        let span = finite().map(|log| largest - log).fold(0.0, f64::max);
        let range = -f64::from(if dtype == DType::F32 { f32::MIN_10_EXP } else { f64::MIN_10_EXP });
        let degree = ((span / range).ceil() as usize).max(1);
        let most = (MAX_ELEMENTS / logs.len()).clamp(1, MAX_DEGREE);
        if degree > most {
            let limit = range * most as f64;
            return Err(Error::Query(
                ErrorKind::Numerical,
                format!(
                    "the weights within one table differ by a factor of 1e{span:.0}, and the limit in {dtype} is 1e{limit}"
                ),
            ));
        }
        let root = logs.iter().map(|log| 10_f64.powf((log - largest) / degree as f64)).collect();
        let is_narrow = span <= NARROW_SHARE * range && finite().count() == logs.len();
        Ok(Self { root, degree, log10_scale: largest, is_narrow })
    }
}

/// The type that a question computes in. Its answers are in `float64` either way, so a `compute_type` simply takes the
/// place of the `dtype`, and the guards against underflow then suit it.
pub(crate) fn arithmetic(options: &JobOptions) -> Result<DType> {
    Ok(options.network_options().compute_dtype(real_dtype(options.chosen_dtype())?)?)
}

/// The element type of a model's network: the one that was chosen, or else `float64`.
pub(crate) fn real_dtype(chosen: Option<DType>) -> Result<DType> {
    match chosen.unwrap_or(DType::F64) {
        dtype @ (DType::F32 | DType::F64) => Ok(dtype),
        dtype => Err(Error::Query(ErrorKind::Type, format!("a model needs float32 or float64, not {dtype}"))),
    }
}
