//! Reduces a matrix to bidiagonal form, by reflections from the left and the right in turn.
//!
//! A step changes the rest of the matrix by two outer products. They are subtracted only during the next
//! step, which also takes both of its own products with each column while that is in cache. So a step
//! passes over the matrix once.
//!
//! faer's reduction divides by the length of a row, which on a matrix of low rank can be subnormal.

use bytemuck::{cast_slice, cast_slice_mut};
use faer::traits::math_utils::{from_f64, neg, one, zero};
use faer::traits::pulp::{Arch, Simd, WithSimd};
use faer::{ColMut, ColRef, Mat, MatMut, MatRef, Par};
use rayon::prelude::*;
use tn_backend::Result;

use crate::float::Float;
use crate::householder::{Reflection, Reflections};
use crate::memory::zeros;

/// Columns are padded to a multiple of the widest vector, so that the kernel has no ragged ends.
const VECTOR_BYTES: usize = 64;
/// The least share of one step that a thread is given. Less keeps more threads busy, but wakes them for
/// less work than the waking costs.
const BYTES_PER_THREAD: usize = 512 << 10;

/// `A = Q B Pᴴ`, where `B` is upper bidiagonal.
pub(crate) struct Bidiagonalised<T> {
    pub diagonal: Vec<T>,
    pub above: Vec<T>,
    rows: usize,
    /// What is left of `A`, padded. Each finished column holds a vector of `Q` below the diagonal.
    left: Mat<T>,
    left_taus: Vec<f64>,
    /// The vectors of `P` without its first row and column, below the diagonal.
    right: Mat<T>,
    right_taus: Vec<f64>,
}

/// The change `A += u yᵀ + z wᵀ` that the last step has not yet made.
///
/// `u` and `z` are as long as a padded column, and are 0 in the rows that were finished before that step.
struct Update<T> {
    u: Vec<T>,
    y: Vec<T>,
    z: Vec<T>,
    w: Vec<T>,
    is_zero: bool,
}

impl<T: Float> Bidiagonalised<T> {
    /// `a` is normalised, and is not wide.
    pub(crate) fn of(a: MatRef<'_, T>, par: Par) -> Result<Self> {
        let (rows, columns) = a.shape();
        let padded = rows.next_multiple_of(VECTOR_BYTES / size_of::<T>());
        let mut this = Self {
            diagonal: Vec::with_capacity(columns),
            above: Vec::with_capacity(columns),
            rows,
            left: zeros(padded, columns)?,
            left_taus: Vec::with_capacity(columns),
            right: zeros(columns - 1, columns - 1)?,
            right_taus: Vec::with_capacity(columns),
        };
        this.left.get_mut(..rows, ..).copy_from(a);
        let [mut u, next_u, z] = [(); 3].map(|()| vec![zero(); padded]);
        let [y, w] = [(); 2].map(|()| vec![zero(); columns]);
        let mut update = Update { u: next_u, y, z, w, is_zero: true };
        let mut sums = vec![zero(); padded * par.degree()];
        for step in 0..columns {
            let reflection = this.reflect_column(step, &update, &mut u);
            if step + 1 < columns {
                this.reflect_row(step, &reflection, &mut u, &mut update, &mut sums);
            }
        }
        Ok(this)
    }

    /// `x = Q x`.
    pub(crate) fn apply_left(&self, x: MatMut<'_, T>, par: Par) -> Result<()> {
        Reflections::from_taus(self.left.get(..self.rows, ..), &self.left_taus, par)?.apply(x, par)
    }

    /// `x = P x`.
    pub(crate) fn apply_right(&self, x: MatMut<'_, T>, par: Par) -> Result<()> {
        Reflections::from_taus(self.right.as_ref(), &self.right_taus, par)?.apply(x.get_mut(1.., ..), par)
    }

    /// Clears a column below the diagonal, and writes the whole vector of that reflection to `u`.
    fn reflect_column(&mut self, step: usize, update: &Update<T>, u: &mut [T]) -> Reflection<T> {
        let column = &mut self.left.col_as_slice_mut(step)[step..self.rows];
        let (y, w) = (update.y[step], update.w[step]);
        for ((value, u), z) in column.iter_mut().zip(&update.u[step..]).zip(&update.z[step..]) {
            *value = value.plus(u.times(y)).plus(z.times(w));
        }
        let reflection = Reflection::of(ColMut::from_slice_mut(column));
        self.diagonal.push(column[0]);
        self.left_taus.push(reflection.tau);
        u[..step].fill(zero());
        u[step..self.rows].copy_from_slice(column);
        u[step] = one();
        reflection
    }

    /// Clears a row past the superdiagonal, and replaces `update` by the one that this step makes.
    fn reflect_row(
        &mut self,
        step: usize,
        left: &Reflection<T>,
        u: &mut Vec<T>,
        update: &mut Update<T>,
        sums: &mut [T],
    ) {
        let next = step + 1;
        if update.is_zero && left.is_identity() && self.is_row_clear(step) {
            self.above.push(self.left[(step, next)]);
            self.right_taus.push(f64::INFINITY);
            return;
        }
        let sum = self.sweep(step, left.tau, u, update, sums);

        // The sweep left the conjugate of the row here, and it becomes the vector `v`.
        let v = &mut self.right.col_as_slice_mut(step)[step..];
        let right = Reflection::of(ColMut::from_slice_mut(v));
        self.above.push(v[0].conjugate());
        self.right_taus.push(right.tau);
        v[0] = one();

        // `z = -(A + u yᵀ) v / tau`, where `sum` is the product of `A` with the tail of `v` before its scaling.
        let overlap = v.iter().zip(&update.y[next..]).fold(zero::<T>(), |dot, (v, &y)| dot.plus(v.times(y)));
        let factor = from_f64::<T>(-1.0 / right.tau);
        let terms = self.left.col_as_slice(next)[next..].iter().zip(&sum[next..]).zip(&u[next..]);
        for (z, ((first, sum), u)) in update.z[next..].iter_mut().zip(terms) {
            *z = first.plus(sum.times(right.tail_factor)).plus(u.times(overlap)).times(factor);
        }
        update.z[..next].fill(zero());
        update.w[next..].iter_mut().zip(v).for_each(|(w, v)| *w = v.conjugate());
        std::mem::swap(&mut update.u, u);
        update.is_zero = left.is_identity() && right.is_identity();
    }

    fn is_row_clear(&self, step: usize) -> bool {
        let tail: ColRef<'_, T> = self.left.get(step, step + 2..).transpose();
        T::widen_real(&tail.norm_l2()) < T::NEGLIGIBLE
    }

    /// Runs a [`Sweep`] over the columns after `step`, shared among threads, and returns its `sum`.
    ///
    /// `sums` has a padded column for each thread that may be used.
    fn sweep<'s>(
        &mut self,
        step: usize,
        tau: f64,
        u: &[T],
        update: &mut Update<T>,
        sums: &'s mut [T],
    ) -> &'s [T] {
        let (padded, columns) = self.left.shape();
        let top = step - step % (VECTOR_BYTES / size_of::<T>());
        let rest = self.left.get_mut(top.., step + 1..);
        let bytes = rest.nrows() * rest.ncols() * size_of::<T>();
        let width = rest.ncols().div_ceil((bytes / BYTES_PER_THREAD).clamp(1, sums.len() / padded));
        let parts = rest.ncols().div_ceil(width);
        let row = &mut self.right.col_as_slice_mut(step)[step..];
        let (y, w) = (&mut update.y[step + 1..columns], &update.w[step + 1..columns]);
        let run = |part: usize, columns, y, w, row, sum: &mut [T]| {
            Arch::new().dispatch(Sweep {
                columns,
                pivot: step - top,
                first_summed: usize::from(part == 0),
                old_u: &update.u[top..],
                old_z: &update.z[top..],
                old_w: w,
                u: &u[top..],
                factor: from_f64(1.0 / tau),
                y,
                row,
                sum: &mut sum[top..],
            });
        };
        if parts == 1 {
            run(0, rest, y, w, row, &mut sums[..padded]);
        } else {
            let vectors = (y.par_chunks_mut(width), w.par_chunks(width), row.par_chunks_mut(width));
            (rest.par_col_chunks_mut(width), vectors, sums.par_chunks_mut(padded))
                .into_par_iter()
                .enumerate()
                .for_each(|(part, (columns, (y, w, row), sum))| run(part, columns, y, w, row, sum));
        }
        let (total, others) = sums[..parts * padded].split_at_mut(padded);
        for other in others.chunks(padded) {
            total[top..].iter_mut().zip(&other[top..]).for_each(|(total, &term)| *total = total.plus(term));
        }
        total
    }
}

/// One step's pass over some columns. All that run down a column are a whole number of vectors long.
struct Sweep<'a, T> {
    /// They get the last step's update.
    columns: MatMut<'a, T>,
    /// The row that this step finishes.
    pivot: usize,
    /// The columns before this one are left out of `sum`.
    first_summed: usize,
    old_u: &'a [T],
    old_z: &'a [T],
    old_w: &'a [T],
    /// The reflection from the left is `I - factor u uᴴ`.
    u: &'a [T],
    factor: T,
    /// The last step's `y`, which is replaced by this step's.
    y: &'a mut [T],
    /// Gets the conjugate of the pivot row, as the reflection from the left leaves it.
    row: &'a mut [T],
    /// Gets the product of the columns with `row`.
    sum: &'a mut [T],
}

impl<T: Float> WithSimd for Sweep<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        self.sum.fill(zero());
        let [old_u, old_z, u] = [self.old_u, self.old_z, self.u].map(cast_slice::<T, T::Vector<S>>);
        let sum: &mut [T::Vector<S>] = cast_slice_mut(self.sum);
        for (at, column) in self.columns.col_iter_mut().enumerate() {
            let column = column.try_as_col_major_mut().expect("a `Mat` is column-major").as_slice_mut();
            let y = self.y[at].splat(simd);
            let w = self.old_w[at].splat(simd);
            // Two partial sums take turns, so that an addition need not wait for the one before it.
            let mut dots = [zero::<T>().splat(simd); 2];
            let vectors = cast_slice_mut(column).iter_mut();
            for (((value, &old_u), &old_z), &u) in vectors.zip(old_u).zip(old_z).zip(u) {
                *value = T::multiply_add(simd, [w, old_z, T::multiply_add(simd, [y, old_u, *value])]);
                dots = [dots[1], T::conjugate_multiply_add(simd, [u, *value, dots[0]])];
            }
            self.y[at] = neg(&T::total(simd, dots).times(self.factor));
            self.row[at] = column[self.pivot].plus(self.y[at]).conjugate();
            if at >= self.first_summed {
                let weight = self.row[at].splat(simd);
                for (sum, &value) in sum.iter_mut().zip(cast_slice(column)) {
                    *sum = T::multiply_add(simd, [weight, value, *sum]);
                }
            }
        }
    }
}
