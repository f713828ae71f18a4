//! Cholesky and LU, and their solves, as calls to faer.

use faer::dyn_stack::MemStack;
use faer::linalg::cholesky::llt;
use faer::linalg::lu::partial_pivoting::factor as lu;
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place_with_conj as solve_lower,
    solve_unit_lower_triangular_in_place_with_conj as solve_unit_lower,
    solve_unit_upper_triangular_in_place_with_conj as solve_unit_upper,
    solve_upper_triangular_in_place_with_conj as solve_upper,
};
use faer::reborrow::ReborrowMut;
use faer::traits::ComplexField;
use faer::traits::math_utils::{as_real, zero};
use faer::{Conj, MatMut, MatRef, Par, Spec};
use tn_backend::linalg::{Transpose, Triangle};
use tn_backend::{Error, Result};

use crate::memory::scratch;

/// As in LAPACK, the diagonal of a Hermitian matrix is taken to be real.
pub(crate) fn make_diagonal_real<T: ComplexField>(a: MatMut<'_, T>) {
    a.diagonal_mut().column_vector_mut().iter_mut().for_each(|value| *value = as_real(value));
}

pub(crate) fn cholesky<T: ComplexField>(mut lower: MatMut<'_, T>, par: Par) -> Result<()> {
    make_diagonal_real(lower.rb_mut());
    let mut memory =
        scratch(llt::factor::cholesky_in_place_scratch::<T>(lower.nrows(), par, Spec::default()))?;
    let stack = MemStack::new(&mut memory);
    match llt::factor::cholesky_in_place(lower, Default::default(), par, stack, Spec::default()) {
        Ok(_) => Ok(()),
        Err(llt::factor::LltError::NonPositivePivot { index }) => {
            Err(Error::NotPositiveDefinite { minor: index + 1 })
        }
    }
}

pub(crate) fn cholesky_solve<T: ComplexField>(
    factor: MatRef<'_, T>,
    triangle: Triangle,
    mut b: MatMut<'_, T>,
    par: Par,
) {
    // If `A` is `Uᴴ U`, then its conjugate is `L Lᴴ` with `L = Uᵀ`.
    let (lower, conj) =
        if triangle == Triangle::Lower { (factor, Conj::No) } else { (factor.transpose(), Conj::Yes) };
    solve_lower(lower, conj, b.rb_mut(), par);
    solve_upper(lower.transpose(), conj.compose(Conj::Yes), b, par);
}

pub(crate) fn lu<T: ComplexField>(mut a: MatMut<'_, T>, pivots: &mut [usize], par: Par) -> Result<()> {
    let (rows, columns) = a.shape();
    let mut memory = scratch(lu::lu_in_place_scratch::<usize, T>(rows, columns, par, Spec::default()))?;
    let (mut order, mut places) = (vec![0; rows], vec![0; rows]);
    lu::lu_in_place(a.rb_mut(), &mut order, &mut places, par, MemStack::new(&mut memory), Spec::default());
    if let Some(pivot) = (0..pivots.len()).find(|&at| a[(at, at)] == zero()) {
        return Err(Error::Singular { pivot });
    }
    // Replays the order as swaps, keeping the row in each place and the place of each row.
    let (mut held, mut places): (Vec<_>, Vec<_>) = (0..rows).map(|row| (row, row)).unzip();
    for (at, pivot) in pivots.iter_mut().enumerate() {
        *pivot = places[order[at]];
        places.swap(held[at], held[*pivot]);
        held.swap(at, *pivot);
    }
    Ok(())
}

pub(crate) fn lu_solve<T: ComplexField>(
    factors: MatRef<'_, T>,
    pivots: &[usize],
    transpose: Transpose,
    mut b: MatMut<'_, T>,
    par: Par,
) {
    let swaps = || pivots.iter().copied().enumerate();
    if transpose == Transpose::No {
        swap_rows(b.rb_mut(), swaps());
        solve_unit_lower(factors, Conj::No, b.rb_mut(), par);
        solve_upper(factors, Conj::No, b, par);
    } else {
        let conj = if transpose == Transpose::Conjugate { Conj::Yes } else { Conj::No };
        solve_lower(factors.transpose(), conj, b.rb_mut(), par);
        solve_unit_upper(factors.transpose(), conj, b.rb_mut(), par);
        swap_rows(b, swaps().rev());
    }
}

fn swap_rows<T>(matrix: MatMut<'_, T>, swaps: impl Iterator<Item = (usize, usize)> + Clone) {
    for column in matrix.col_iter_mut() {
        let column =
            column.try_as_col_major_mut().expect("the seam's matrices are column-major").as_slice_mut();
        swaps.clone().for_each(|(row, other)| column.swap(row, other));
    }
}
