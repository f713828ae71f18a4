//! A truncated SVD from the eigenvectors of `Aᴴ A`, the Gram matrix of the shorter side.
//!
//! With `s₁` the largest value, rounding changes that matrix by about `ε s₁²`. So a value `s`, and its term in
//! the product of the factors, is off by `ε s₁² / s`, where the direct algorithm has `ε s₁`.

use tn_backend::linalg::Truncation;

use super::Partition;
use super::factors::{Factors, adjoint, is_moderate, on_host, truncate};
use crate::linalg::{self, Triangle};
use crate::{Error, Result, Select, TensorView};

/// The most that `s₁ / s` may be when nobody asked for this algorithm. Errors grow in proportion to it.
const MOST_SPREAD: f64 = 32.0;
/// Unasked, the longer side must be at least this. The bound on the direct algorithm's error grows with it,
/// and is then well above what [`MOST_SPREAD`] costs.
const LEAST_LENGTH: usize = 512;
/// Unasked, the longer side must also be this many times the shorter. Nearer to square, there is no gain.
const LEAST_ASPECT: usize = 16;

/// The factors, if this algorithm is both faster than the direct one and as good as it.
pub(super) fn if_accurate(
    matrix: &TensorView<'_>,
    truncation: Truncation,
    partition: Option<Partition>,
) -> Result<Option<Factors>> {
    let (rows, columns) = (matrix.shape()[0], matrix.shape()[1]);
    let is_oblong = rows.max(columns) >= LEAST_LENGTH.max(LEAST_ASPECT.saturating_mul(rows.min(columns)));
    let is_coarse = truncation.rel_cutoff >= 1.0 / MOST_SPREAD
        || truncation.discarded_weight_cutoff >= MOST_SPREAD.powi(-2);
    // Otherwise the QR of the longer side takes back what the Gram matrix saves.
    let longer_absorbs = partition == Some(if rows > columns { Partition::U } else { Partition::V });
    if !is_oblong || !is_coarse || !longer_absorbs {
        return Ok(None);
    }
    factors(matrix, truncation, partition, |values| {
        let (kept, dropped) = values.split_at(truncation.kept(values));
        let least = values[0] / MOST_SPREAD;
        // The discarded weight is a result too, and a small one would be lost in rounding.
        let rest = dropped.iter().map(|value| value * value).sum::<f64>().sqrt();
        kept[kept.len() - 1] >= least && (dropped.is_empty() || rest >= least)
    })
}

/// The factors, unless the matrix cannot be squared or `accepts` refuses its descending singular values.
pub(super) fn factors(
    matrix: &TensorView<'_>,
    truncation: Truncation,
    partition: Option<Partition>,
    accepts: impl Fn(&[f64]) -> bool,
) -> Result<Option<Factors>> {
    if matrix.is_empty() || matrix.dtype().is_integer() {
        return Ok(None);
    }
    let (rows, columns) = (matrix.shape()[0], matrix.shape()[1]);
    if rows < columns || (rows == columns && partition == Some(Partition::V)) {
        let absorbs = partition == Some(Partition::V);
        let factors = of_tall(&matrix.transpose(&[1, 0])?, truncation, absorbs, accepts)?;
        return factors.map(Factors::transposed).transpose();
    }
    of_tall(matrix, truncation, partition == Some(Partition::U), accepts)
}

/// With `absorbs`, `U` is left multiplied by the values.
fn of_tall(
    a: &TensorView<'_>,
    truncation: Truncation,
    absorbs: bool,
    accepts: impl Fn(&[f64]) -> bool,
) -> Result<Option<Factors>> {
    let side = a.shape()[1];
    let transpose = a.transpose(&[1, 0])?;
    let gram = if a.dtype().is_complex() { transpose.conj()?.matmul(a)? } else { transpose.matmul(a)? };
    let (squares, vectors) = match linalg::eigh(&gram, Triangle::Lower) {
        Err(Error::Backend(tn_backend::Error::NotFinite { .. })) => return Ok(None),
        result => result?,
    };
    let mut values: Vec<_> = on_host(&squares)?.iter().rev().map(|square| square.max(0.0).sqrt()).collect();
    if !is_moderate(values[0], a.dtype()) || !accepts(&values) {
        return Ok(None);
    }
    let info = truncate(&mut values, 0.0, side, truncation);
    let ascending = vectors.narrow(1, side - values.len()..side)?;
    let v = ascending.slice(&[Select::All, Select::Reversed])?.packed()?;
    let weighted = a.matmul(&v)?;
    // Dividing by the values would leave the columns far from orthogonal wherever those are small.
    let u = if absorbs { weighted } else { linalg::qr(&weighted)?.0 };
    Ok(Some(Factors { u, values, vh: adjoint(&v)?, info, is_absorbed: absorbs }))
}
