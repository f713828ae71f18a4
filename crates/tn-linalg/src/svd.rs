//! The singular value decomposition, by way of a real bidiagonal matrix.

use faer::reborrow::ReborrowMut;
use faer::traits::math_utils::{from_f64, one, zero};
use faer::{MatMut, Par};
use tn_backend::linalg::SvdDriver;
use tn_backend::{Complex64, Result};

use crate::bidiagonalise::Bidiagonalised;
use crate::condensed::{self, bidiagonal};
use crate::float::{Float, normalise, phase};
use crate::householder::Reflections;
use crate::memory::zeros;

/// The rows for each column from which an SVD gains by starting with a QR.
const TALL: f64 = 11.0 / 6.0;

/// Given the descending singular values, says how many need their vectors: at least one.
pub(crate) type Kept<'a> = &'a dyn Fn(&[f64]) -> usize;

/// Returns all singular values of `a`, which is not wide, in descending order and rounded to its precision.
/// Writes the vectors of those that are kept, and any columns of `u` past the values.
pub(crate) fn svd<T: Float>(
    mut a: MatMut<'_, T>,
    mut u: Option<MatMut<'_, T>>,
    vh: Option<MatMut<'_, T>>,
    driver: SvdDriver,
    kept: Kept<'_>,
    par: Par,
) -> Result<Vec<f64>> {
    let (rows, side) = a.shape();
    let scale = normalise(a.rb_mut());
    let unscaled = |values: &[f64]| -> Vec<f64> {
        values.iter().map(|value| from_f64::<T>(value * scale).widen().re).collect()
    };
    let is_full = u.as_ref().is_some_and(|u| u.ncols() > side);
    let kept = |values: &[f64]| if is_full { side } else { kept(&unscaled(values)) };
    if rows as f64 <= TALL * side as f64 {
        return Ok(unscaled(&direct_svd(a, u, vh, driver, &kept, par)?));
    }
    let q = Reflections::of(a, par)?;
    let mut r = zeros(side, side)?;
    r.copy_from_triangular_upper(q.matrix.get(..side, ..));
    let corner = u.rb_mut().map(|u| u.get_mut(..side, ..side));
    let values = direct_svd(r.as_mut(), corner, vh, driver, &kept, par)?;
    if let Some(u) = u {
        q.apply(extended(u, side, kept(&values)), par)?;
    }
    Ok(unscaled(&values))
}

fn direct_svd<T: Float>(
    a: MatMut<'_, T>,
    u: Option<MatMut<'_, T>>,
    vh: Option<MatMut<'_, T>>,
    driver: SvdDriver,
    kept: Kept<'_>,
    par: Par,
) -> Result<Vec<f64>> {
    let side = a.ncols();
    let reduced = Bidiagonalised::of(a, par)?;
    let RealForm { mut diagonal, mut above, left_phases, right_phases } = RealForm::of(&reduced);
    let mut left = condensed::identity(side, u.is_some())?;
    let mut right = condensed::identity(side, vh.is_some())?;
    if driver == SvdDriver::Gesdd && u.is_some() && vh.is_some() {
        let least_kept = |values: &[f64]| {
            let values = descending(values).1;
            values[kept(&values) - 1]
        };
        bidiagonal::divide(&mut diagonal, &mut above, left.as_mut(), right.as_mut(), &least_kept, par)?;
    } else {
        bidiagonal::iterate(&mut diagonal, &mut above, left.as_mut(), right.as_mut())?;
    }
    let (mut order, values) = descending(&diagonal);
    order.truncate(kept(&values));
    if let Some(mut u) = u {
        condensed::restore(u.rb_mut().get_mut(..side, ..order.len()), &left, &order, &left_phases);
        reduced.apply_left(extended(u, side, order.len()), par)?;
    }
    if let Some(vh) = vh {
        let mut v = zeros::<T>(side, order.len())?;
        condensed::restore(v.as_mut(), &right, &order, &right_phases);
        reduced.apply_right(v.as_mut(), par)?;
        vh.get_mut(..order.len(), ..).copy_from(v.adjoint());
    }
    Ok(values)
}

/// The places of the values from the greatest to the least, and the values in that order.
fn descending(values: &[f64]) -> (Vec<usize>, Vec<f64>) {
    let mut order = condensed::ascending(values);
    order.reverse();
    let sorted = order.iter().map(|&at| values[at]).collect();
    (order, sorted)
}

/// The columns of `u` that are wanted, of which only the corner of `side` rows and `kept` columns has been
/// written. The rest is filled in from the identity.
fn extended<T: Float>(u: MatMut<'_, T>, side: usize, kept: usize) -> MatMut<'_, T> {
    let columns = if kept < side { kept } else { u.ncols() };
    let mut u = u.get_mut(.., ..columns);
    u.rb_mut().get_mut(side.., ..kept).fill(zero());
    u.rb_mut().get_mut(.., kept..).fill(zero());
    (kept..columns).for_each(|at| u[(at, at)] = one());
    u
}

/// A bidiagonal matrix as `L B Rᴴ`, where `B` is real, and `L` and `R` are diagonal matrices of phases.
struct RealForm {
    diagonal: Vec<f64>,
    above: Vec<f64>,
    left_phases: Vec<Complex64>,
    right_phases: Vec<Complex64>,
}

impl RealForm {
    fn of<T: Float>(reduced: &Bidiagonalised<'_, T>) -> Self {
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
