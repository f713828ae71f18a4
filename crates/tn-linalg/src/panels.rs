//! Applies a sequence of reflections to a matrix with few rows, one panel of columns at a time.
//!
//! A panel is copied so that each of its rows is a few vectors, with real and imaginary parts apart. It stays
//! in the first cache while all reflections pass over it. Every instruction is then a plain multiply-add, and
//! no triangular factors are formed, which cost as much as the products themselves at small orders.

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
use faer::traits::math_utils::from_f64;
use faer::traits::pulp::{Arch, Simd, WithSimd};
use faer::{MatMut, MatRef, Par};
use rayon::prelude::*;

use crate::float::Float;
use crate::lanes::Lanes;
use crate::planar::{Vector, from_parts, parts};

/// The vectors in a row of a panel. Three such rows and four factors fill 16 registers.
const ROW_VECTORS: usize = 4;
/// A thread's share of the columns is a multiple of this, which is a whole number of panels in double precision.
const SHARE_COLUMNS: usize = 32;

/// For a complex type, the first half has the real parts and the second half the imaginary ones.
type Row<T, S> = [Vector<T, S>; ROW_VECTORS];

/// `x = H₀ H₁ … x`, where `Hᵢ = I - v vᴴ / taus[i]`, and `v` is column `i` of `vectors` from the diagonal down.
///
/// The diagonal of `vectors` is 1, and rows past those of `x` are ignored.
pub(crate) fn reflect<T: Float>(vectors: MatRef<'_, T>, taus: &[f64], x: MatMut<'_, T>, par: Par) {
    // A matrix of low rank often ends in many identities.
    let Some(last) = taus.iter().rposition(|tau| tau.is_finite()) else { return };
    let taus = &taus[..=last];
    let share = x.ncols().div_ceil(par.degree()).next_multiple_of(SHARE_COLUMNS);
    let run = |x: MatMut<'_, T>| Arch::new().dispatch(Panels { vectors, taus, x });
    if share >= x.ncols() { run(x) } else { x.par_col_chunks_mut(share).for_each(run) }
}

struct Panels<'a, 'x, T> {
    vectors: MatRef<'a, T>,
    taus: &'a [f64],
    x: MatMut<'x, T>,
}

impl<T: Float> WithSimd for Panels<'_, '_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { vectors, taus, x } = self;
        let mut x = x.try_as_col_major_mut().expect("the seam's matrices are column-major");
        let width = size_of::<Row<T, S>>() / size_of::<T>();
        let mut panel = vec![Row::<T, S>::zeroed(); x.nrows()];
        for start in (0..x.ncols()).step_by(width) {
            let columns = start..x.ncols().min(start + width);
            for (lane, column) in columns.clone().enumerate() {
                let column = x.as_ref().col(column).as_slice();
                for (row, value) in panel.iter_mut().zip(column) {
                    let row: &mut [T::Part] = cast_slice_mut(row);
                    for (at, &part) in parts(value).iter().enumerate() {
                        row[at * width + lane] = part;
                    }
                }
            }
            reflect_panel(simd, vectors, taus, &mut panel);
            for (lane, column) in columns.enumerate() {
                let column = x.as_mut().col_mut(column).as_slice_mut();
                for (row, value) in panel.iter().zip(column) {
                    let row: &[T::Part] = cast_slice(row);
                    *value = from_parts(|at| row[at * width + lane]);
                }
            }
        }
    }
}

/// One pass over the rows finishes a reflection, and takes the product with the vector of the next.
#[inline(always)]
fn reflect_panel<T: Float, S: Simd>(simd: S, vectors: MatRef<'_, T>, taus: &[f64], panel: &mut [Row<T, S>]) {
    let rows = panel.len();
    let vectors = vectors.try_as_col_major().expect("the seam's matrices are column-major");
    // The unfinished reflection adds the outer product of its vector and `weights`.
    let mut weights = Row::<T, S>::zeroed();
    let mut unfinished = &vectors.col(taus.len() - 1).as_slice()[taus.len()..rows];
    for (step, tau) in taus.iter().enumerate().rev() {
        let vector = &vectors.col(step).as_slice()[step..rows];
        let mut dots = panel[step];
        for ((row, old), new) in panel[step + 1..].iter_mut().zip(unfinished).zip(&vector[1..]) {
            let reflected = add_multiple::<T, S, false>(simd, *row, old, weights);
            dots = add_multiple::<T, S, true>(simd, dots, new, reflected);
            *row = reflected;
        }
        weights = add_multiple::<T, S, false>(simd, Zeroable::zeroed(), &from_f64(-1.0 / tau), dots);
        unfinished = vector;
    }
    for (row, old) in panel.iter_mut().zip(unfinished) {
        *row = add_multiple::<T, S, false>(simd, *row, old, weights);
    }
}

/// `sum + factor row`, or the same with the conjugate of `factor`.
#[inline(always)]
fn add_multiple<T: Float, S: Simd, const CONJUGATES: bool>(
    simd: S,
    mut sum: Row<T, S>,
    factor: &T,
    row: Row<T, S>,
) -> Row<T, S> {
    let parts = parts(factor);
    let real = parts[0].splat(simd);
    for at in 0..ROW_VECTORS {
        sum[at] = T::Part::multiply_add(simd, [real, row[at], sum[at]]);
    }
    if let Some(imaginary) = parts.get(1) {
        let imaginary = imaginary.splat(simd);
        for at in 0..ROW_VECTORS / 2 {
            let other = at + ROW_VECTORS / 2;
            let (gains, loses) = if CONJUGATES { (at, other) } else { (other, at) };
            sum[gains] = T::Part::multiply_add(simd, [imaginary, row[loses], sum[gains]]);
            sum[loses] = T::Part::multiply_subtract(simd, [imaginary, row[gains], sum[loses]]);
        }
    }
    sum
}
