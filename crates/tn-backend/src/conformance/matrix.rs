//! Matrices on the host, in which residuals are computed.

use fastrand::Rng;

use super::array::Array;
use super::kit::{Kit, Verdict, ensure, precision};
use crate::linalg::{Dense, Triangle};
use crate::{Backend, Complex64, DType, Download, Layout, Result, Scalar};

#[derive(Clone)]
pub(super) struct Matrix {
    pub shape: [usize; 2],
    /// Row by row.
    pub values: Vec<Complex64>,
}

impl Matrix {
    pub(super) fn from_fn(shape: [usize; 2], mut value: impl FnMut(usize, usize) -> Complex64) -> Self {
        Self {
            shape,
            values: (0..shape[0] * shape[1]).map(|at| value(at / shape[1], at % shape[1])).collect(),
        }
    }

    /// A matrix that is 0 but for these values on its diagonal.
    pub(super) fn diagonal(shape: [usize; 2], values: &[Complex64]) -> Self {
        Self::from_fn(shape, |i, j| if i == j { values[i] } else { Complex64::ZERO })
    }

    pub(super) fn identity(order: usize) -> Self {
        Self::diagonal([order; 2], &vec![Complex64::ONE; order])
    }

    /// Each part that `dtype` has is uniform between -1 and 1.
    pub(super) fn random(rng: &mut Rng, dtype: DType, shape: [usize; 2]) -> Self {
        let mut part = || 2.0 * rng.f64() - 1.0;
        Self::from_fn(shape, |_, _| Complex64::new(part(), if dtype.is_complex() { part() } else { 0.0 }))
    }

    /// A vector is one column.
    pub(super) fn of(array: &Array) -> Self {
        let shape = [array.layout.shape()[0], array.layout.shape().get(1).copied().unwrap_or(1)];
        Self { shape, values: array.layout.offsets().map(|offset| array.get(offset).to_complex()).collect() }
    }

    pub(super) fn read(backend: &dyn Backend, dense: Dense) -> Result<Self> {
        let (buffer, dtype, layout) = dense.into_parts();
        let (whole, mut bytes) = (Layout::new(&[layout.len()])?, vec![0; dtype.bytes(layout.len())?]);
        backend.read(Download::new(&mut bytes, buffer.view(dtype, whole)?)?)?;
        Ok(Self::of(&Array { dtype, layout, bytes }))
    }

    /// The matrix in any layout.
    pub(super) fn array(&self, kit: &mut Kit<'_>, dtype: DType) -> Array {
        kit.array(dtype, &self.shape).filled(self.values.iter().map(|&value| Scalar::Complex(value)))
    }

    pub(super) fn at(&self, row: usize, column: usize) -> Complex64 {
        self.values[row * self.shape[1] + column]
    }

    pub(super) fn transpose(&self) -> Self {
        Self::from_fn([self.shape[1], self.shape[0]], |i, j| self.at(j, i))
    }

    pub(super) fn adjoint(&self) -> Self {
        Self::from_fn([self.shape[1], self.shape[0]], |i, j| self.at(j, i).conj())
    }

    /// The Hermitian part of the leading square.
    pub(super) fn hermitian_part(&self) -> Self {
        Self::from_fn([self.shape[0].min(self.shape[1]); 2], |i, j| {
            (self.at(i, j) + self.at(j, i).conj()) / 2.0
        })
    }

    /// The `L` among the factors of an LU.
    pub(super) fn unit_lower(&self) -> Self {
        let shape = [self.shape[0], self.shape[0].min(self.shape[1])];
        Self::from_fn(shape, |i, j| if i > j { self.at(i, j) } else { f64::from(i == j).into() })
    }

    pub(super) fn divided(&self, divisor: f64) -> Self {
        Self { shape: self.shape, values: self.values.iter().map(|value| value / divisor).collect() }
    }

    /// The Frobenius norm, without overflow or underflow on the way.
    pub(super) fn norm(&self) -> f64 {
        self.values.iter().fold(0.0, |norm, value| value.norm().hypot(norm))
    }

    /// Where the inner extents differ, the lesser counts.
    pub(super) fn times(&self, other: &Self) -> Self {
        let inner = self.shape[1].min(other.shape[0]);
        Self::from_fn([self.shape[0], other.shape[1]], |i, j| {
            (0..inner).map(|k| self.at(i, k) * other.at(k, j)).sum()
        })
    }

    /// This triangle, and `rest` in the other.
    pub(super) fn triangle(&self, triangle: Triangle, rest: f64) -> Self {
        let is_kept = |i, j| if triangle == Triangle::Lower { i >= j } else { i <= j };
        Self::from_fn(self.shape, |i, j| if is_kept(i, j) { self.at(i, j) } else { rest.into() })
    }

    /// Compares to the precision of `dtype`, with more room for a larger matrix.
    pub(super) fn equals(&self, what: &str, expected: &Self, dtype: DType) -> Verdict {
        ensure(self.shape == expected.shape, || {
            format!("{what} has shape {:?}, not {:?}", self.shape, expected.shape)
        })?;
        let size = expected.values.iter().map(|value| value.norm()).fold(1.0, f64::max);
        let allowed = precision(dtype) * size * (self.shape[0].max(self.shape[1]) as f64).sqrt();
        self.values.iter().zip(&expected.values).enumerate().try_for_each(|(at, (found, wanted))| {
            ensure((found - wanted).norm() <= allowed, || {
                format!("element {at} of {what} is {found}, not {wanted}")
            })
        })
    }

    /// Checks the order of a vector of real values.
    pub(super) fn is_sorted(&self, in_order: fn(&f64, &f64) -> bool) -> Verdict {
        let values: Vec<_> = self.values.iter().map(|value| value.re).collect();
        ensure(values.is_sorted_by(in_order), || format!("the values {values:?} are out of order"))
    }

    pub(super) fn has_orthonormal_columns(&self, name: &str, dtype: DType) -> Verdict {
        self.adjoint().times(self).equals(
            &format!("the Gram matrix of {name}"),
            &Self::identity(self.shape[1]),
            dtype,
        )
    }
}
