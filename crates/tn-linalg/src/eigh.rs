//! Eigenvalues of a Hermitian matrix, by way of a real tridiagonal one.

use faer::dyn_stack::MemStack;
use faer::linalg::evd::tridiag::{tridiag_in_place, tridiag_in_place_scratch};
use faer::linalg::qr::no_pivoting::factor::recommended_block_size;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Mat, MatMut, MatRef, Par, Spec};
use tn_backend::linalg::Triangle;
use tn_backend::{Complex64, Result};

use crate::condensed::{self, tridiagonal};
use crate::float::{Float, normalise, phase};
use crate::householder::Reflections;
use crate::memory::{scratch, zeros};
use crate::triangular::make_diagonal_real;

/// Returns the ascending eigenvalues. With `vectors`, the columns of `a` become the eigenvectors.
pub(crate) fn eigh<T: Float>(
    mut a: MatMut<'_, T>,
    triangle: Triangle,
    vectors: bool,
    par: Par,
) -> Result<Vec<f64>> {
    let side = a.nrows();
    let mut lower = lower_triangle(a.rb(), triangle)?;
    let scale = normalise(lower.as_mut());
    let mut factors = zeros(recommended_block_size::<T>(side, side), side - 1)?;
    let mut memory = scratch(tridiag_in_place_scratch::<T>(side, par, Spec::default()))?;
    tridiag_in_place(lower.as_mut(), factors.as_mut(), par, MemStack::new(&mut memory), Spec::default());

    // The tridiagonal matrix is `D T Dᴴ`, where `T` is real and `D` has the phases on its diagonal.
    let mut diagonal: Vec<_> = (0..side).map(|at| lower[(at, at)].widen().re).collect();
    let mut phases = vec![Complex64::ONE; side];
    let mut beside = vec![0.0; side - 1];
    for at in 0..side - 1 {
        (phases[at + 1], beside[at]) = phase(lower[(at + 1, at)].widen() * phases[at]);
    }

    let mut basis = condensed::identity(side, vectors)?;
    if vectors {
        tridiagonal::divide(&mut diagonal, &mut beside, basis.as_mut(), par)?;
    } else {
        tridiagonal::iterate(&mut diagonal, &mut beside, basis.as_mut())?;
    }
    let order = condensed::ascending(&diagonal);
    if vectors {
        condensed::restore(a.rb_mut(), &basis, &order, &phases);
        Reflections::from_factors(lower.get(1.., ..), factors).apply(a.get_mut(1.., ..), par)?;
    }
    Ok(order.into_iter().map(|at| diagonal[at] * scale).collect())
}

/// The lower half of the Hermitian matrix in a triangle of `a`, with zeros above it.
fn lower_triangle<T: Float>(a: MatRef<'_, T>, triangle: Triangle) -> Result<Mat<T>> {
    let mut lower: Mat<T> = zeros(a.nrows(), a.nrows())?;
    match triangle {
        Triangle::Lower => lower.copy_from_triangular_lower(a),
        Triangle::Upper => lower.copy_from_triangular_lower(a.adjoint()),
    }
    make_diagonal_real(lower.as_mut());
    Ok(lower)
}
