//! The singular value decomposition, by way of a real bidiagonal matrix.

use faer::reborrow::{Reborrow, ReborrowMut};
use faer::traits::math_utils::{one, zero};
use faer::{MatMut, MatRef, Par};
use tn_backend::linalg::SvdDriver;
use tn_backend::{Complex64, Result};

use crate::bidiagonalise::Bidiagonalised;
use crate::condensed::{self, bidiagonal};
use crate::float::{Float, normalise, phase};
use crate::householder::Reflections;
use crate::memory::zeros;

/// The rows for each column from which an SVD gains by starting with a QR.
const TALL: f64 = 11.0 / 6.0;

/// Returns the descending singular values of `a`, which is not wide, and writes the vectors.
pub(crate) fn svd<T: Float>(
    mut a: MatMut<'_, T>,
    mut u: Option<MatMut<'_, T>>,
    vh: Option<MatMut<'_, T>>,
    driver: SvdDriver,
    par: Par,
) -> Result<Vec<f64>> {
    let (rows, side) = a.shape();
    let scale = normalise(a.rb_mut());
    if let Some(u) = &mut u {
        let columns = u.ncols();
        u.fill(zero());
        u.rb_mut().get_mut(..columns, ..).diagonal_mut().fill(one());
    }
    let values = if rows as f64 <= TALL * side as f64 {
        direct_svd(a.rb(), u, vh, driver, par)?
    } else {
        let q = Reflections::of(a, par)?;
        let mut r = zeros(side, side)?;
        r.copy_from_triangular_upper(q.matrix.get(..side, ..));
        let corner = u.rb_mut().map(|u| u.get_mut(..side, ..side));
        let values = direct_svd(r.rb(), corner, vh, driver, par)?;
        u.map_or(Ok(()), |u| q.apply(u, par))?;
        values
    };
    Ok(values.into_iter().map(|value| value * scale).collect())
}

/// `u` comes as the leading columns of the identity.
fn direct_svd<T: Float>(
    a: MatRef<'_, T>,
    u: Option<MatMut<'_, T>>,
    vh: Option<MatMut<'_, T>>,
    driver: SvdDriver,
    par: Par,
) -> Result<Vec<f64>> {
    let side = a.ncols();
    let reduced = Bidiagonalised::of(a, par)?;
    let RealForm { mut diagonal, mut above, left_phases, right_phases } = RealForm::of(&reduced);
    let mut left = condensed::identity(side, u.is_some())?;
    let mut right = condensed::identity(side, vh.is_some())?;
    if driver == SvdDriver::Gesdd && u.is_some() && vh.is_some() {
        bidiagonal::divide(&mut diagonal, &mut above, left.as_mut(), right.as_mut(), par)?;
    } else {
        bidiagonal::iterate(&mut diagonal, &mut above, left.as_mut(), right.as_mut())?;
    }
    let mut order = condensed::ascending(&diagonal);
    order.reverse();
    if let Some(mut u) = u {
        condensed::restore(u.rb_mut().get_mut(..side, ..side), &left, &order, &left_phases);
        reduced.apply_left(u, par)?;
    }
    if let Some(mut v) = vh {
        condensed::restore(v.rb_mut(), &right, &order, &right_phases);
        reduced.apply_right(v.rb_mut(), par)?;
        adjoin(v);
    }
    Ok(order.into_iter().map(|at| diagonal[at]).collect())
}

/// A bidiagonal matrix as `L B Rᴴ`, where `B` is real, and `L` and `R` are diagonal matrices of phases.
struct RealForm {
    diagonal: Vec<f64>,
    above: Vec<f64>,
    left_phases: Vec<Complex64>,
    right_phases: Vec<Complex64>,
}

impl RealForm {
    fn of<T: Float>(reduced: &Bidiagonalised<T>) -> Self {
        let mut form =
            Self { diagonal: vec![], above: vec![], left_phases: vec![], right_phases: vec![Complex64::ONE] };
        for (at, value) in reduced.diagonal.iter().enumerate() {
            let (left, modulus) = phase(value.widen() * form.right_phases[at]);
            form.diagonal.push(modulus);
            form.left_phases.push(left);
            if let Some(value) = reduced.above.get(at) {
                let (right, modulus) = phase(value.widen().conj() * left);
                form.above.push(modulus);
                form.right_phases.push(right);
            }
        }
        form
    }
}

/// Replaces a square matrix by its conjugate transpose.
fn adjoin<T: Float>(mut matrix: MatMut<'_, T>) {
    for column in 0..matrix.ncols() {
        for row in 0..=column {
            let (above, below) = (matrix[(row, column)], matrix[(column, row)]);
            (matrix[(row, column)], matrix[(column, row)]) = (below.conjugate(), above.conjugate());
        }
    }
}
