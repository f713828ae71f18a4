//! Gaussian elimination with row pivoting.

use super::dense::{reading, writing};
use super::{Dense, Factorise, Routine, Transpose, checks};
use crate::{Backend, Complex64, DType, Error, Map, Operand, Result, View, ViewMut};

/// The factors and the pivots that [`lu_in_place`] would give.
pub fn lu(backend: &dyn Backend, a: View<'_>) -> Result<(Dense, Vec<usize>)> {
    checks::matrix(backend, "lu", &a)?;
    let mut factors = Dense::copy(backend, a)?;
    let pivots = lu_in_place(backend, factors.view_mut())?;
    Ok((factors, pivots))
}

/// Replaces `a` by `U` and, below the diagonal, the unit triangle `L`, and returns the pivots.
///
/// `L U` is `a` after swapping row `i` with row `pivots[i]`, for `i` from 0 up.
pub fn lu_in_place(backend: &dyn Backend, mut a: ViewMut<'_>) -> Result<Vec<usize>> {
    let [rows, columns] = checks::matrix(backend, "lu", &a.view())?;
    let mut pivots = vec![0; rows.min(columns)];
    if pivots.is_empty() {
        return Ok(pivots);
    }
    checks::finite(backend, "lu", a.view())?;

    // Libraries multiply by the reciprocal of a pivot, which overflows if that is subnormal. So tiny columns
    // are raised by a power of two, which changes neither `L` nor the pivots, and lowered again in `U`.
    let tiny = least_normal(a.dtype()).sqrt();
    let raised = columns_below(backend, a.view(), tiny)?;
    for &column in &raised {
        scale_column(backend, &mut a, column, rows, 1.0 / tiny)?;
    }
    let outcome = eliminate(backend, a.reborrow(), &mut pivots);
    for &column in &raised {
        // After a failure the whole column is lowered, so that a backend that declines leaves `a` as it was.
        let height = if outcome.is_ok() { column + 1 } else { rows };
        scale_column(backend, &mut a, column, height, tiny)?;
    }
    outcome?;
    if !raised.is_empty() {
        check_pivots(backend, a.view(), 0.0)?;
    }
    Ok(pivots)
}

fn eliminate(backend: &dyn Backend, mut a: ViewMut<'_>, pivots: &mut [usize]) -> Result<()> {
    writing(backend, a.reborrow(), |a| backend.factorise(Factorise(Routine::Lu { a, pivots })))?;
    checks::factor(backend, "lu", a.view()).or_else(|overflow| {
        // No column was tiny, so a subnormal pivot is far below the rounding error of its column.
        check_pivots(backend, a.view(), least_normal(a.dtype()))?;
        Err(overflow)
    })
}

fn least_normal(dtype: DType) -> f64 {
    if dtype.real() == DType::F32 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE }
}

/// The columns that will hold a pivot, and in which every element is smaller than `bound`.
fn columns_below(backend: &dyn Backend, a: View<'_>, bound: f64) -> Result<Vec<usize>> {
    let is_below = |value: Complex64| value.l1_norm() < bound;
    let diagonal = checks::values(backend, checks::diagonal(a.reborrow())?)?;
    let mut found = Vec::new();
    // The diagonal alone rules out most columns.
    for at in (0..diagonal.len()).filter(|&at| is_below(diagonal[at])) {
        let column = a.reborrow().derived(a.layout().narrow(1, at..at + 1)?);
        let is_tiny = if column.is_host() {
            column.scalars()?.all(|value| is_below(value.to_complex()))
        } else {
            checks::values(backend, column)?.into_iter().all(is_below)
        };
        if is_tiny {
            found.push(at);
        }
    }
    Ok(found)
}

/// Multiplies the first `height` elements of a column.
fn scale_column(
    backend: &dyn Backend,
    a: &mut ViewMut<'_>,
    column: usize,
    height: usize,
    factor: f64,
) -> Result<()> {
    let layout = a.layout().narrow(0, 0..height)?.narrow(1, column..column + 1)?;
    let part = ViewMut::exclusive(a.reborrow().into_view().derived(layout))?;
    backend.map(Map::assign(part, Operand::destination(factor))?)
}

/// An error that names the first pivot whose size is at most `bound`, if there is one.
fn check_pivots(backend: &dyn Backend, factors: View<'_>, bound: f64) -> Result<()> {
    let diagonal = checks::values(backend, checks::diagonal(factors)?)?;
    match diagonal.iter().position(|value| value.norm() <= bound) {
        Some(pivot) => Err(Error::Singular { pivot }),
        None => Ok(()),
    }
}

/// Replaces `b`, a vector or a matrix, by the solution of a square system, given its [`lu`] factors.
pub fn lu_solve_in_place(
    backend: &dyn Backend,
    factors: View<'_>,
    pivots: &[usize],
    transpose: Transpose,
    b: ViewMut<'_>,
) -> Result<()> {
    let mut b = checks::right_side(backend, "lu_solve", &factors, b)?;
    let order = b.shape()[0];
    if pivots.len() != order || pivots.iter().any(|&row| row >= order) {
        return Err(Error::invalid("lu_solve", format!("needs {order} pivots, each less than {order}")));
    }
    if b.layout().is_empty() {
        return Ok(());
    }
    reading(backend, factors.reborrow(), |factors| {
        writing(backend, b.reborrow(), |b| {
            backend.factorise(Factorise(Routine::LuSolve { factors, pivots, transpose, b }))
        })
    })?;
    checks::solution(backend, "lu_solve", factors, b.view())
}
