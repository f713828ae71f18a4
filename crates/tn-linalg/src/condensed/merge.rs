//! The part of a merge that both forms share: deflation, and the products that give the new vectors.
//!
//! Once both halves are solved, the matrix is diagonal but for one vector `z` that couples its values.

use faer::linalg::matmul::matmul;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, ColRef, Mat, MatMut, MatRef, Par};
use tn_backend::Result;

use super::rotation::Rotation;
use crate::memory::reserved;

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
    ///
    /// The results before the one at `first` are not wanted, and those columns are left as they are.
    pub(super) fn combine(self, columns: &[usize], vectors: &Mat<f64>, first: usize, par: Par) -> Result<()> {
        let count = columns.len() - first;
        let par = if count < THREADED_ORDER { Par::Seq } else { par };
        let wanted = || (first..columns.len()).map(|column| vectors.col_as_slice(column));
        let scales: Vec<_> =
            wanted().map(|vector| 1.0 / ColRef::from_slice(vector).squared_norm_l2().sqrt()).collect();
        let most_rows = self.split.max(self.basis.nrows() - self.split);
        let mut old = reserved(most_rows * columns.len())?;
        let mut weights = reserved(columns.len() * count)?;
        let mut new = reserved(most_rows * count)?;
        let mut used = Vec::with_capacity(columns.len());
        let basis = self.basis.try_as_col_major_mut().expect("a basis is column-major");
        let (upper, lower) = basis.split_at_row_mut(self.split);
        for (half, mut rows) in [upper, lower].into_iter().enumerate() {
            let height = rows.nrows();
            // Leaving out the columns that are zero in these rows halves the work.
            used.clear();
            used.extend((0..columns.len()).filter(|&at| self.reaches[columns[at]][half]));
            old.clear();
            used.iter().for_each(|&at| old.extend_from_slice(rows.rb().col(columns[at]).as_slice()));
            weights.clear();
            for (vector, scale) in wanted().zip(&scales) {
                weights.extend(used.iter().map(|&at| vector[at] * scale));
            }
            new.resize(height * count, 0.0);
            matmul(
                MatMut::from_column_major_slice_mut(&mut new, height, count),
                Accum::Replace,
                MatRef::from_column_major_slice(&old, height, used.len()),
                MatRef::from_column_major_slice(&weights, used.len(), count),
                1.0,
                par,
            );
            for (new, &column) in new.chunks(height).zip(&columns[first..]) {
                rows.rb_mut().col_mut(column).as_slice_mut().copy_from_slice(new);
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
