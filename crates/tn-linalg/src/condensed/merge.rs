//! The part of a merge that both forms share: deflation, and the products that give the new vectors.
//!
//! Once both halves are solved, the matrix is diagonal but for one vector `z` that couples its values.

use faer::linalg::matmul::matmul;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, Mat, MatMut, Par};
use tn_backend::Result;

use super::rotation::Rotation;
use crate::memory::zeros;

/// What deflation may drop from a normalised matrix. More would shrink the secular equation, and cost digits.
pub(super) const DROPPED: f64 = 2.0 * f64::EPSILON;
/// The order from which the products of a merge are worth threads.
const THREADED_ORDER: usize = 128;

/// A square basis that starts as two blocks on the diagonal, one from each half.
pub(super) struct Halves<'a> {
    basis: MatMut<'a, f64>,
    /// The order of the first block.
    split: usize,
    /// For each column, whether it has elements in the upper rows and in the lower.
    reaches: Vec<[bool; 2]>,
}

impl<'a> Halves<'a> {
    pub(super) fn new(basis: MatMut<'a, f64>, split: usize) -> Self {
        let reaches = (0..basis.ncols()).map(|column| [column < split, column >= split]).collect();
        Self { basis, split, reaches }
    }

    pub(super) fn rotate(&mut self, rotation: Rotation, first: usize, second: usize) {
        rotation.apply_to_columns(&mut self.basis, first, second);
        let both = [0, 1].map(|half| self.reaches[first][half] || self.reaches[second][half]);
        self.reaches[first] = both;
        self.reaches[second] = both;
    }

    /// Multiplies these columns by `vectors`, after scaling each column of that to length 1.
    pub(super) fn combine(self, columns: &[usize], vectors: &Mat<f64>, par: Par) -> Result<()> {
        let count = columns.len();
        let par = if count < THREADED_ORDER { Par::Seq } else { par };
        let scales: Vec<_> = vectors.col_iter().map(|vector| 1.0 / vector.squared_norm_l2().sqrt()).collect();
        let (upper, lower) = self.basis.split_at_row_mut(self.split);
        for (half, mut rows) in [upper, lower].into_iter().enumerate() {
            // Leaving out the columns that are zero in these rows halves the work.
            let used: Vec<_> = (0..count).filter(|&at| self.reaches[columns[at]][half]).collect();
            let mut old = zeros(rows.nrows(), used.len())?;
            for (old, &at) in old.col_iter_mut().zip(&used) {
                { old }.copy_from(rows.rb().col(columns[at]));
            }
            let mut weights = zeros(used.len(), count)?;
            for (column, scale) in scales.iter().enumerate() {
                let vector = vectors.col_as_slice(column);
                for (weight, &at) in weights.col_as_slice_mut(column).iter_mut().zip(&used) {
                    *weight = vector[at] * scale;
                }
            }
            let mut new = zeros::<f64>(rows.nrows(), count)?;
            matmul(new.as_mut(), Accum::Replace, old.as_ref(), weights.as_ref(), 1.0, par);
            for (new, &column) in new.col_iter().zip(columns) {
                rows.rb_mut().col_mut(column).copy_from(new);
            }
        }
        Ok(())
    }
}

/// Sets aside the values that are already final, and returns the places of the others.
///
/// `candidates` are places in ascending order of value. A value is final if its part of `z` is negligible.
/// Of two close values, a rotation makes one so. Those that remain ascend, by more than [`DROPPED`].
pub(super) fn deflate(
    candidates: impl IntoIterator<Item = usize>,
    values: &mut [f64],
    z: &mut [f64],
    bases: &mut [&mut Halves<'_>],
) -> Vec<usize> {
    let mut kept: Vec<usize> = Vec::with_capacity(values.len());
    for next in candidates {
        if z[next].abs() <= DROPPED {
            continue;
        }
        if let Some(&last) = kept.last() {
            let (rotation, length) = Rotation::clearing(z[next], z[last]);
            let gap = values[next] - values[last];
            // This is what the rotation would leave off the diagonal.
            if (gap * rotation.cos * rotation.sin).abs() <= DROPPED {
                let moved = gap * rotation.sin * rotation.sin;
                values[next] = (values[next] - moved).max(values[last]);
                values[last] += moved;
                z[next] = length;
                bases.iter_mut().for_each(|basis| basis.rotate(rotation, next, last));
                kept.pop();
            }
        }
        kept.push(next);
    }
    kept
}
