//! Reduces a matrix to bidiagonal form, by reflections from the left and the right in turn.
//!
//! A step changes the rest of the matrix by two outer products. They are subtracted only during the next
//! step, which also takes both of its own products with each column while that is in cache. So a step
//! passes over the matrix once.
//!
//! faer's reduction divides by the length of a row, which on a matrix of low rank can be subnormal.

use faer::reborrow::{Reborrow, ReborrowMut};
use faer::traits::math_utils::{from_f64, neg, one, zero};
use faer::traits::pulp::{Arch, Simd, WithSimd};
use faer::{Col, ColMut, Mat, MatMut, MatRef, Par};
use rayon::prelude::*;
use tn_backend::Result;

use crate::float::Float;
use crate::householder::{Reflection, Reflections};
use crate::memory::{reserved, zeros};
use crate::panels;
use crate::planar::{self, Numbers, Tail, TailMut, Vector};

/// Columns are padded to a multiple of the widest vector, so that the kernel has no ragged ends.
const VECTOR_BYTES: usize = 64;
/// The least share of one step that a thread is given. Less keeps more threads busy, but wakes them for
/// less work than the waking costs.
const BYTES_PER_THREAD: usize = 512 << 10;
/// Reflections of up to this many rows are applied by [`panels`]. With more, a panel falls too far out of
/// the first cache, and products of blocks are faster.
const MOST_PANEL_ROWS: usize = 384;

/// `A = Q B Pᴴ`, where `B` is upper bidiagonal.
pub(crate) struct Bidiagonalised<'a, T> {
    pub diagonal: Vec<T>,
    pub above: Vec<T>,
    /// What is left of `A`, in padded [`planar`] columns. Each finished column holds a vector of `Q` from
    /// the diagonal down, in the usual form.
    left: Mat<T>,
    left_taus: Vec<f64>,
    /// The vectors of `P` without its first row and column, from the diagonal down.
    right: MatMut<'a, T>,
    right_taus: Vec<f64>,
}

/// The change `A += u yᵀ + z wᵀ` that the last step has not yet made.
///
/// `u` and `z` are padded planar columns, and are 0 in the rows that were finished before that step.
struct Update<T> {
    u: Col<T>,
    y: Vec<T>,
    z: Col<T>,
    w: Vec<T>,
    is_zero: bool,
}

impl<'a, T: Float> Bidiagonalised<'a, T> {
    /// `a` is normalised, and is not wide. Its memory is used again, for the vectors of `P`.
    pub(crate) fn of(mut a: MatMut<'a, T>, par: Par) -> Result<Self> {
        let (rows, columns) = a.shape();
        let padded = rows.next_multiple_of(VECTOR_BYTES / size_of::<T::Part>());
        let mut left = zeros(padded, columns)?;
        for (at, column) in a.rb_mut().col_iter_mut().enumerate() {
            planar::write(left.col_as_slice_mut(at), 0, contiguous(column).iter().copied());
        }
        let mut this = Self {
            diagonal: Vec::with_capacity(columns),
            above: Vec::with_capacity(columns),
            left,
            left_taus: Vec::with_capacity(columns),
            right: a.get_mut(..columns - 1, ..columns - 1),
            right_taus: Vec::with_capacity(columns),
        };
        let [mut u, next_u, z] = [(); 3].map(|()| Col::zeros(padded));
        let [y, w] = [(); 2].map(|()| vec![zero(); columns]);
        let mut update = Update { u: next_u, y, z, w, is_zero: true };
        let mut sums = zeros(padded, par.degree())?;
        let mut column = reserved(padded)?;
        for step in 0..columns {
            let reflection = this.reflect_column(step, &update, &mut column, contiguous(u.as_mut()));
            if step + 1 < columns {
                this.reflect_row(step, &reflection, &mut u, &mut update, &mut sums);
            }
        }
        Ok(this)
    }

    /// `x = Q x`.
    pub(crate) fn apply_left(&self, x: MatMut<'_, T>, par: Par) -> Result<()> {
        apply(self.left.rb(), &self.left_taus, x, par)
    }

    /// `x = P x`.
    pub(crate) fn apply_right(&self, x: MatMut<'_, T>, par: Par) -> Result<()> {
        apply(self.right.rb(), &self.right_taus, x.get_mut(1.., ..), par)
    }

    /// Clears a column below the diagonal, and writes the whole vector of that reflection to `u`.
    fn reflect_column(
        &mut self,
        step: usize,
        update: &Update<T>,
        column: &mut Vec<T>,
        u: &mut [T],
    ) -> Reflection<T> {
        let (y, w) = (update.y[step], update.w[step]);
        let changes = planar::read(slice(&update.u), step).zip(planar::read(slice(&update.z), step));
        let old = planar::read(self.left.col_as_slice(step), step);
        column.clear();
        column.extend(old.zip(changes).map(|(value, (u, z))| value.plus(u.times(y)).plus(z.times(w))));
        let reflection = Reflection::of(ColMut::from_slice_mut(column));
        self.diagonal.push(column[0]);
        self.left_taus.push(reflection.tau);
        column[0] = one();
        self.left.col_as_slice_mut(step)[step..].copy_from_slice(column);
        u.fill(zero());
        planar::write(u, step, column.iter().copied());
        reflection
    }

    /// Clears a row past the superdiagonal, and replaces `update` by the one that this step makes.
    fn reflect_row(
        &mut self,
        step: usize,
        left: &Reflection<T>,
        u: &mut Col<T>,
        update: &mut Update<T>,
        sums: &mut Mat<T>,
    ) {
        let next = step + 1;
        if update.is_zero && left.is_identity() && self.is_row_clear(step) {
            self.above.push(planar::get(self.left.col_as_slice(next), step));
            self.right.rb_mut().col_mut(step).fill(zero());
            self.right_taus.push(f64::INFINITY);
            return;
        }
        let sum = self.sweep(step, left.tau, slice(u), update, sums);

        // The sweep left the conjugate of the row here, and it becomes the vector `v`.
        let v = &mut contiguous(self.right.rb_mut().col_mut(step))[step..];
        let right = Reflection::of(ColMut::from_slice_mut(v));
        self.above.push(v[0].conjugate());
        self.right_taus.push(right.tau);
        v[0] = one();

        // `z = -(A + u yᵀ) v / tau`, where `sum` is the product of `A` with the tail of `v` before its scaling.
        let overlap = v.iter().zip(&update.y[next..]).fold(zero::<T>(), |dot, (v, &y)| dot.plus(v.times(y)));
        let factor = from_f64::<T>(-1.0 / right.tau);
        let terms = planar::read(self.left.col_as_slice(next), next).zip(planar::read(sum, next));
        let z = terms.zip(planar::read(slice(u), next)).map(|((first, sum), u)| {
            first.plus(sum.times(right.tail_factor)).plus(u.times(overlap)).times(factor)
        });
        update.z.fill(zero());
        planar::write(contiguous(update.z.as_mut()), next, z);
        update.w[next..].iter_mut().zip(v).for_each(|(w, v)| *w = v.conjugate());
        std::mem::swap(&mut update.u, u);
        update.is_zero = left.is_identity() && right.is_identity();
    }

    fn is_row_clear(&self, step: usize) -> bool {
        let tail = (step + 2..self.left.ncols()).map(|at| planar::get(self.left.col_as_slice(at), step));
        tail.map(|value| value.widen().norm_sqr()).sum::<f64>().sqrt() < T::NEGLIGIBLE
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
        sums: &'s mut Mat<T>,
    ) -> &'s [T] {
        let (padded, columns) = self.left.shape();
        let rest = self.left.get_mut(.., step + 1..);
        let bytes = (padded - step) * rest.ncols() * size_of::<T>();
        let width = rest.ncols().div_ceil((bytes / BYTES_PER_THREAD).clamp(1, sums.ncols()));
        let parts = rest.ncols().div_ceil(width);
        let row = &mut contiguous(self.right.rb_mut().col_mut(step))[step..];
        let (y, w) = (&mut update.y[step + 1..columns], &update.w[step + 1..columns]);
        let run = |part: usize, columns, y, w, row, sum: &mut [T]| {
            Arch::new().dispatch(Sweep {
                columns,
                pivot: step,
                first_summed: usize::from(part == 0),
                old_u: slice(&update.u),
                old_z: slice(&update.z),
                old_w: w,
                u,
                factor: from_f64(1.0 / tau),
                y,
                row,
                sum,
            });
        };
        if parts == 1 {
            run(0, rest, y, w, row, sums.col_as_slice_mut(0));
        } else {
            let vectors = (y.par_chunks_mut(width), w.par_chunks(width), row.par_chunks_mut(width));
            (rest.par_col_chunks_mut(width), vectors, sums.par_col_iter_mut())
                .into_par_iter()
                .enumerate()
                .for_each(|(part, (columns, (y, w, row), sum))| {
                    run(part, columns, y, w, row, contiguous(sum))
                });
        }
        // Planar columns add part by part, just as others do.
        let (total, others) = sums.get_mut(.., ..parts).split_at_col_mut(1);
        let total = contiguous(total.col_mut(0));
        for other in others.col_iter_mut() {
            total.iter_mut().zip(contiguous(other)).for_each(|(total, term)| *total = total.plus(*term));
        }
        total
    }
}

fn slice<T>(column: &Col<T>) -> &[T] {
    column.try_as_col_major().expect("a `Col` has no gaps").as_slice()
}

#[inline(always)]
fn contiguous<T>(column: ColMut<'_, T>) -> &mut [T] {
    column.try_as_col_major_mut().expect("a `Mat` is column-major").as_slice_mut()
}

fn apply<T: Float>(vectors: MatRef<'_, T>, taus: &[f64], x: MatMut<'_, T>, par: Par) -> Result<()> {
    if x.nrows() > MOST_PANEL_ROWS {
        return Reflections::from_taus(vectors.get(..x.nrows(), ..), taus, par)?.apply(x, par);
    }
    panels::reflect(vectors, taus, x, par);
    Ok(())
}

/// One step's pass over some columns. All that run down a column are padded and planar.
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
    fn with_simd<S: Simd>(mut self, simd: S) {
        let lanes = size_of::<Vector<T, S>>() / size_of::<T::Part>();
        let count = self.u.len() / lanes - self.pivot / lanes;
        self.sum.fill(zero());
        let old_u = Tail::<T, S>::of(self.old_u, count);
        let old_z = Tail::<T, S>::of(self.old_z, count);
        let u = Tail::<T, S>::of(self.u, count);
        let mut sum = TailMut::<T, S>::of(self.sum, count);
        let splat = |value| Numbers::<T, S>::splat(simd, value);

        // A column's weight is known only once it has been passed over, so it joins `sum` during the next pass.
        let mut waiting = Tail::<T, S>::of(self.u, count);
        let mut weight = splat(zero());
        // Steps run in opposite directions by turns, so each starts among the columns that are still in cache.
        let total = self.columns.ncols();
        let runs_back = self.pivot % 2 == 1;
        if runs_back {
            self.columns = self.columns.reverse_cols_mut();
        }
        for (done, column) in self.columns.col_iter_mut().enumerate() {
            let at = if runs_back { total - 1 - done } else { done };
            let column = contiguous(column);
            let mut values = TailMut::<T, S>::of(column, count);
            let y = splat(self.y[at]);
            let w = splat(self.old_w[at]);
            // Two partial sums take turns, so that an addition need not wait for the one before it.
            let mut dot = splat(zero());
            let mut other_dot = dot;
            for place in 0..count {
                sum.store(place, sum.load(place).add_product(simd, weight, waiting.load(place)));
                let value = values.load(place).add_product(simd, y, old_u.load(place));
                let value = value.add_product(simd, w, old_z.load(place));
                values.store(place, value);
                (dot, other_dot) = (other_dot, dot.add_conjugate_product(simd, u.load(place), value));
            }
            self.y[at] = neg(&Numbers::total(simd, [dot, other_dot]).times(self.factor));
            self.row[at] = planar::get(column, self.pivot).plus(self.y[at]).conjugate();
            weight = splat(if at >= self.first_summed { self.row[at] } else { zero() });
            waiting = Tail::<T, S>::of(column, count);
        }
        for place in 0..count {
            sum.store(place, sum.load(place).add_product(simd, weight, waiting.load(place)));
        }
    }
}

#[cfg(test)]
mod tests {
    use tn_backend::{Complex32, Complex64};

    use super::*;

    /// Asserts that `Q B Pᴴ` gives back a random matrix, whose second half of columns repeats the first.
    fn check<T: Float>(rows: usize, columns: usize, par: Par) {
        let a = Mat::from_fn(rows, columns, |row, column| {
            let mut random = fastrand::Rng::with_seed((row * columns + column % (columns / 2)) as u64);
            T::narrow(Complex64::new(random.f64() - 0.5, random.f64() - 0.5))
        });
        let mut copy = a.clone();
        let reduced = Bidiagonalised::of(copy.as_mut(), par).unwrap();
        let mut left = Mat::from_fn(rows, columns, |row, column| match column.wrapping_sub(row) {
            0 => reduced.diagonal[row],
            1 => reduced.above[row],
            _ => zero(),
        });
        reduced.apply_left(left.as_mut(), par).unwrap();
        let mut right = Mat::identity(columns, columns);
        reduced.apply_right(right.as_mut(), par).unwrap();
        let error = T::widen_real(&(left * right.adjoint() - &a).norm_l2()) / T::widen_real(&a.norm_l2());
        assert!(error < if T::IS_SINGLE { 1e-5 } else { 2e-14 }, "{rows} by {columns}: {error:e}");
    }

    #[test]
    fn panels_and_blocks_both_restore_the_matrix() {
        for (rows, columns) in [(2, 2), (37, 35), (MOST_PANEL_ROWS, 9), (MOST_PANEL_ROWS + 1, 9)] {
            check::<f32>(rows, columns, Par::Seq);
            check::<f64>(rows, columns, Par::Seq);
            check::<Complex32>(rows, columns, Par::Seq);
            check::<Complex64>(rows, columns, Par::Seq);
        }
    }

    #[test]
    fn threads_share_panels_and_sweeps() {
        check::<f64>(75, 70, Par::rayon(3));
        check::<Complex64>(BYTES_PER_THREAD / size_of::<Complex64>() / 3 + 1, 12, Par::rayon(3));
    }
}
