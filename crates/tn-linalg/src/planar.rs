//! Columns that keep all their real parts before all their imaginary ones.
//!
//! A complex product of such columns is four plain multiply-adds, with no shuffles. A planar column is held in
//! the slice of `T` that would hold it in the usual form, and for a real type the two forms are the same.

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
use faer::traits::pulp::Simd;

use crate::float::Float;
use crate::lanes::Lanes;

pub(crate) type Vector<T, S> = <<T as Float>::Part as Lanes>::Vector<S>;

/// The parts of a number: one, or two.
#[inline(always)]
pub(crate) fn parts<T: Float>(value: &T) -> &[T::Part] {
    cast_slice(std::slice::from_ref(value))
}

/// The number whose part `at` is `part(at)`.
#[inline(always)]
pub(crate) fn from_parts<T: Float>(part: impl Fn(usize) -> T::Part) -> T {
    let mut value = [T::zeroed()];
    cast_slice_mut(&mut value).iter_mut().enumerate().for_each(|(at, out)| *out = part(at));
    value[0]
}

#[inline(always)]
pub(crate) fn get<T: Float>(column: &[T], row: usize) -> T {
    from_parts(|at| cast_slice(column)[at * column.len() + row])
}

/// The elements of a planar column, from row `top` down.
#[inline(always)]
pub(crate) fn read<T: Float>(column: &[T], top: usize) -> impl Iterator<Item = T> {
    let all: &[T::Part] = cast_slice(column);
    let (real, imaginary) = (&all[top..column.len()], &all[all.len() - column.len() + top..]);
    real.iter().zip(imaginary).map(|(&real, &imaginary)| from_parts(|at| [real, imaginary][at]))
}

/// Writes elements to a planar column, from row `top` down.
#[inline(always)]
pub(crate) fn write<T: Float>(column: &mut [T], top: usize, values: impl Iterator<Item = T>) {
    let length = column.len();
    let (real, imaginary) = cast_slice_mut::<T, T::Part>(column).split_at_mut(length);
    if !T::HAS_TWO_PARTS {
        return real[top..].iter_mut().zip(values).for_each(|(real, value)| *real = parts(&value)[0]);
    }
    for ((real, imaginary), value) in real[top..].iter_mut().zip(&mut imaginary[top..]).zip(values) {
        (*real, *imaginary) = (parts(&value)[0], parts(&value)[1]);
    }
}

/// As many numbers as a vector has lanes. For a real type, `imaginary` means nothing.
#[derive(Clone, Copy)]
pub(crate) struct Numbers<T: Float, S: Simd> {
    real: Vector<T, S>,
    imaginary: Vector<T, S>,
}

impl<T: Float, S: Simd> Numbers<T, S> {
    #[inline(always)]
    pub(crate) fn splat(simd: S, value: T) -> Self {
        let parts = parts(&value);
        Self { real: parts[0].splat(simd), imaginary: parts[parts.len() - 1].splat(simd) }
    }

    /// `self + x y`.
    #[inline(always)]
    pub(crate) fn add_product(mut self, simd: S, x: Self, y: Self) -> Self {
        self.real = T::Part::multiply_add(simd, [x.real, y.real, self.real]);
        if T::HAS_TWO_PARTS {
            self.real = T::Part::multiply_subtract(simd, [x.imaginary, y.imaginary, self.real]);
            self.imaginary = T::Part::multiply_add(simd, [x.real, y.imaginary, self.imaginary]);
            self.imaginary = T::Part::multiply_add(simd, [x.imaginary, y.real, self.imaginary]);
        }
        self
    }

    /// `self + conj(x) y`.
    #[inline(always)]
    pub(crate) fn add_conjugate_product(mut self, simd: S, x: Self, y: Self) -> Self {
        self.real = T::Part::multiply_add(simd, [x.real, y.real, self.real]);
        if T::HAS_TWO_PARTS {
            self.real = T::Part::multiply_add(simd, [x.imaginary, y.imaginary, self.real]);
            self.imaginary = T::Part::multiply_add(simd, [x.real, y.imaginary, self.imaginary]);
            self.imaginary = T::Part::multiply_subtract(simd, [x.imaginary, y.real, self.imaginary]);
        }
        self
    }

    /// The sum of all the numbers of both.
    #[inline(always)]
    pub(crate) fn total(simd: S, [x, y]: [Self; 2]) -> T {
        let real = T::Part::total(simd, [x.real, y.real]);
        let imaginary = T::Part::total(simd, [x.imaginary, y.imaginary]);
        from_parts(|at| [real, imaginary][at])
    }
}

/// The last vectors of a planar column whose length is a whole number of vectors.
pub(crate) struct Tail<'a, T: Float, S: Simd> {
    real: &'a [Vector<T, S>],
    imaginary: &'a [Vector<T, S>],
}

impl<'a, T: Float, S: Simd> Tail<'a, T, S> {
    #[inline(always)]
    pub(crate) fn of(column: &'a [T], count: usize) -> Self {
        let all: &[Vector<T, S>] = cast_slice(column);
        let real = if T::HAS_TWO_PARTS { &all[..all.len() / 2] } else { all };
        // Cutting each to `count` shows the compiler that a loop to `count` needs no checks.
        Self { real: &real[real.len() - count..][..count], imaginary: &all[all.len() - count..][..count] }
    }

    #[inline(always)]
    pub(crate) fn load(&self, at: usize) -> Numbers<T, S> {
        Numbers { real: self.real[at], imaginary: self.imaginary[at] }
    }
}

/// A [`Tail`] that can be written.
pub(crate) struct TailMut<'a, T: Float, S: Simd> {
    real: &'a mut [Vector<T, S>],
    /// Empty for a real type.
    imaginary: &'a mut [Vector<T, S>],
}

impl<'a, T: Float, S: Simd> TailMut<'a, T, S> {
    #[inline(always)]
    pub(crate) fn of(column: &'a mut [T], count: usize) -> Self {
        let all: &mut [Vector<T, S>] = cast_slice_mut(column);
        let length = if T::HAS_TWO_PARTS { all.len() / 2 } else { all.len() };
        let (real, imaginary) = all.split_at_mut(length);
        let imaginary = if T::HAS_TWO_PARTS { &mut imaginary[length - count..][..count] } else { imaginary };
        Self { real: &mut real[length - count..][..count], imaginary }
    }

    #[inline(always)]
    pub(crate) fn load(&self, at: usize) -> Numbers<T, S> {
        let imaginary = if T::HAS_TWO_PARTS { self.imaginary[at] } else { Zeroable::zeroed() };
        Numbers { real: self.real[at], imaginary }
    }

    #[inline(always)]
    pub(crate) fn store(&mut self, at: usize, numbers: Numbers<T, S>) {
        self.real[at] = numbers.real;
        if T::HAS_TWO_PARTS {
            self.imaginary[at] = numbers.imaginary;
        }
    }
}
