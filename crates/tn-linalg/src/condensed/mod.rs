//! Singular values of bidiagonal matrices and eigenvalues of tridiagonal ones: the condensed forms.
//!
//! Both are solved in `f64`, whatever the type of the matrix that they came from, and in two ways. QR
//! iteration serves small matrices, and values without vectors. Divide and conquer, after Gu and Eisenstat,
//! solves two halves and joins them by the roots of a secular equation, so that most work is in products.
//!
//! A solver replaces the diagonal by the values, in no order, and multiplies their vectors into a basis
//! that comes as the [`identity`]. A basis that is not wanted has no rows.

pub(crate) mod bidiagonal;
mod iteration;
mod merge;
mod rotation;
mod secular;
#[cfg(test)]
mod tests;
pub(crate) mod tridiagonal;

use faer::traits::math_utils::{from_f64, mul_real};
use faer::{Mat, MatMut};
use tn_backend::{Complex64, Result};

use crate::float::Float;
use crate::memory::zeros;

/// Divide and conquer leaves matrices up to this order to QR iteration. A higher order saves the fixed cost
/// of some merges, but spends more on rotations.
const LEAF_ORDER: usize = 12;

/// The basis that a solver starts from.
pub(crate) fn identity(order: usize, is_wanted: bool) -> Result<Mat<f64>> {
    let mut basis = zeros(if is_wanted { order } else { 0 }, order)?;
    (0..basis.nrows()).for_each(|at| basis[(at, at)] = 1.0);
    Ok(basis)
}

/// The places of the values, from that of the least to that of the greatest.
pub(crate) fn ascending(values: &[f64]) -> Vec<usize> {
    let mut order: Vec<_> = (0..values.len()).collect();
    order.sort_unstable_by(|&first, &second| values[first].total_cmp(&values[second]));
    order
}

/// Writes the columns of `basis` in this order, with each row multiplied by its phase.
pub(crate) fn restore<T: Float>(out: MatMut<'_, T>, basis: &Mat<f64>, order: &[usize], phases: &[Complex64]) {
    let phases: Vec<_> = phases.iter().map(|&phase| T::narrow(phase)).collect();
    for (column, &source) in out.col_iter_mut().zip(order) {
        let column = column.try_as_col_major_mut().expect("the seam's matrices are column-major");
        for ((out, phase), &value) in
            column.as_slice_mut().iter_mut().zip(&phases).zip(basis.col_as_slice(source))
        {
            *out = mul_real(phase, &from_f64(value));
        }
    }
}

fn largest_size<'a>(values: impl IntoIterator<Item = &'a f64>) -> f64 {
    values.into_iter().fold(0.0, |largest, value| value.abs().max(largest))
}

fn rescale<'a>(values: impl IntoIterator<Item = &'a mut f64>, factor: f64) {
    values.into_iter().for_each(|value| *value *= factor);
}
