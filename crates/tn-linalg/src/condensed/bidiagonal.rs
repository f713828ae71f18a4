//! `B = U diag(s) Vᵀ` for an upper bidiagonal `B`.

use faer::reborrow::ReborrowMut;
use faer::{MatMut, Par};
use tn_backend::Result;

use super::iteration::Block;
use super::merge::{DROPPED, Halves, deflate};
use super::rotation::Rotation;
use super::{LEAF_ORDER, ascending, largest_size, rescale, secular};
use crate::float::power_of_two;

/// By QR iteration, for a square matrix.
pub(crate) fn iterate(
    diagonal: &mut [f64],
    above: &mut [f64],
    mut u: MatMut<'_, f64>,
    mut v: MatMut<'_, f64>,
) -> Result<()> {
    Block { diagonal, beside: above, left: u.rb_mut(), right: v.rb_mut() }.diagonalise(sweep, "svd")?;
    for (value, vector) in diagonal.iter_mut().zip(v.col_iter_mut()) {
        if *value < 0.0 {
            rescale(vector.iter_mut(), -1.0);
        }
        *value = value.abs();
    }
    Ok(())
}

fn sweep(block: Block<'_>) {
    let size = largest_size(block.diagonal.iter().chain(&*block.beside));
    // A shift does not get past an element of the diagonal that is as good as zero.
    if block.diagonal.iter().any(|value| value.abs() <= f64::EPSILON * size) {
        sweep_without_shift(block);
    } else {
        sweep_with_shift(block);
    }
}

/// Golub and Kahan's sweep, shifted by the lesser singular value of the last two rows.
fn sweep_with_shift(Block { diagonal, beside: above, mut left, mut right }: Block<'_>) {
    let last = above.len();
    let (first, second) = (diagonal[last - 1].abs(), diagonal[last].abs());
    let with_corner = |side: f64| (side * side + above[last - 1] * above[last - 1]).sqrt();
    let shift = 2.0 * first * second / (with_corner(first + second) + with_corner(first - second));

    let mut pivot = (diagonal[0] - shift) * (diagonal[0] + shift) / diagonal[0];
    let mut bulge = above[0];
    for at in 0..last {
        let (rotation, length) = Rotation::clearing(pivot, bulge);
        if at > 0 {
            above[at - 1] = length;
        }
        (pivot, above[at]) = rotation.apply(diagonal[at], above[at]);
        bulge = rotation.sin * diagonal[at + 1];
        diagonal[at + 1] *= rotation.cos;
        rotation.apply_to_columns(&mut right, at, at + 1);

        let (rotation, length) = Rotation::clearing(pivot, bulge);
        diagonal[at] = length;
        (pivot, diagonal[at + 1]) = rotation.apply(above[at], diagonal[at + 1]);
        if at + 1 < last {
            bulge = rotation.sin * above[at + 1];
            above[at + 1] *= rotation.cos;
        }
        rotation.apply_to_columns(&mut left, at, at + 1);
    }
    above[last - 1] = pivot;
}

/// Demmel and Kahan's sweep, which subtracts nothing, and so carries a zero to the end intact.
fn sweep_without_shift(Block { diagonal, beside: above, mut left, mut right }: Block<'_>) {
    let last = above.len();
    let mut of_columns = Rotation::IDENTITY;
    let mut of_rows = Rotation::IDENTITY;
    for at in 0..last {
        let length;
        (of_columns, length) = Rotation::clearing(diagonal[at] * of_columns.cos, above[at]);
        if at > 0 {
            above[at - 1] = of_rows.sin * length;
        }
        (of_rows, diagonal[at]) = Rotation::clearing(of_rows.cos * length, diagonal[at + 1] * of_columns.sin);
        of_columns.apply_to_columns(&mut right, at, at + 1);
        of_rows.apply_to_columns(&mut left, at, at + 1);
    }
    let corner = diagonal[last] * of_columns.cos;
    diagonal[last] = corner * of_rows.cos;
    above[last - 1] = corner * of_rows.sin;
}

/// By divide and conquer.
///
/// If `above` is as long as the diagonal, the matrix has one column more than it has rows. The last column
/// of `v` then becomes its null vector.
///
/// `least_kept` is given all values, in no order. The vectors of those below its answer may be left unfinished.
pub(crate) fn divide(
    diagonal: &mut [f64],
    above: &mut [f64],
    mut u: MatMut<'_, f64>,
    mut v: MatMut<'_, f64>,
    least_kept: &dyn Fn(&[f64]) -> f64,
    par: Par,
) -> Result<()> {
    let rows = diagonal.len();
    if rows <= LEAF_ORDER {
        clear_extra_column(diagonal, above, &mut v);
        return iterate(diagonal, &mut above[..rows - 1], u, v.get_mut(.., ..rows));
    }
    // Without its middle row, the matrix falls into two that share no column.
    let middle = rows / 2;
    let next = middle + 1;
    let upper_u = u.rb_mut().get_mut(..middle, ..middle);
    let upper_v = v.rb_mut().get_mut(..next, ..next);
    divide(&mut diagonal[..middle], &mut above[..middle], upper_u, upper_v, &|_| 0.0, par)?;
    let lower_u = u.rb_mut().get_mut(next.., next..);
    let lower_v = v.rb_mut().get_mut(next.., next..);
    divide(&mut diagonal[next..], &mut above[next..], lower_u, lower_v, &|_| 0.0, par)?;

    // The middle row in the new basis. Its own column is the upper half's null vector, whose value is 0.
    let row = |column| diagonal[middle] * v[(middle, column)] + above[middle] * v[(next, column)];
    let z = (0..v.ncols()).map(row).collect();
    diagonal[middle] = 0.0;
    merge(diagonal, z, middle, Halves::new(u, next), Halves::new(v, next), least_kept, par)
}

/// Rotates a column past the square, if there is one, into the others.
fn clear_extra_column(diagonal: &mut [f64], above: &mut [f64], v: &mut MatMut<'_, f64>) {
    let rows = diagonal.len();
    let Some(mut bulge) = above.get(rows - 1).copied() else { return };
    for at in (0..rows).rev() {
        let rotation;
        (rotation, diagonal[at]) = Rotation::clearing(diagonal[at], bulge);
        rotation.apply_to_columns(v, at, rows);
        if at > 0 {
            (above[at - 1], bulge) = rotation.apply(above[at - 1], 0.0);
        }
    }
}

/// Solves the matrix that has `values` on its diagonal and `z` as its row `middle`.
fn merge<'a>(
    values: &mut [f64],
    mut z: Vec<f64>,
    middle: usize,
    mut u: Halves<'a>,
    mut v: Halves<'a>,
    least_kept: &dyn Fn(&[f64]) -> f64,
    par: Par,
) -> Result<()> {
    let size = largest_size(values.iter().chain(&z));
    if size == 0.0 {
        return Ok(());
    }
    let scale = power_of_two::<f64>(size);
    rescale(values.iter_mut().chain(&mut z), 1.0 / scale);

    // An extra column, and those whose values cannot be told from 0, give their part of `z` to the middle one.
    let others = ascending(values).into_iter().filter(|&at| at != middle);
    let (zeros, candidates): (Vec<_>, Vec<_>) = others.partition(|&at| values[at] <= DROPPED);
    for at in (values.len()..z.len()).chain(zeros) {
        if at >= values.len() || z[at].abs() > DROPPED {
            let rotation;
            (rotation, z[middle]) = Rotation::clearing(z[middle], z[at]);
            v.rotate(rotation, middle, at);
        }
    }
    // The middle column cannot be deflated, so it must have some weight. This much changes no digit.
    z[middle] = z[middle].abs().max(DROPPED * DROPPED).copysign(z[middle]);
    let mut kept = deflate(candidates, values, &mut z, &mut [&mut u, &mut v]);
    kept.insert(0, middle);

    // The squares of the singular values are the eigenvalues of `diag(values)² + z zᵀ`.
    let old: Vec<_> = kept.iter().map(|&at| values[at]).collect();
    let z: Vec<_> = kept.iter().map(|&at| z[at]).collect();
    let (roots, mut vectors) = secular::solve(&old, &z, |x, y| (x - y) * (x + y), "svd")?;
    for (&at, root) in kept.iter().zip(roots) {
        values[at] = (old[root.origin] * old[root.origin] + root.offset).sqrt();
    }
    rescale(&mut *values, scale);
    let least = least_kept(values);
    let first = kept.iter().position(|&at| values[at] >= least).unwrap_or(kept.len());
    v.combine(&kept, &vectors, first, par)?;

    // A left vector is the matrix times the right one, and the secular equation says that `z` gives -1.
    for column in first..kept.len() {
        let vector = vectors.col_as_slice_mut(column);
        vector.iter_mut().zip(&old).for_each(|(element, value)| *element *= value);
        vector[0] = -1.0;
    }
    u.combine(&kept, &vectors, first, par)
}
