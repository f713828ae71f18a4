//! The four floating types, and the scaling that keeps their squares in range.

use bytemuck::Pod;
use faer::traits::ComplexField;
use faer::traits::math_utils::{from_f64, from_real, mul_real};
use faer::{MatMut, unzip, zip};
use tn_backend::{Complex32, Complex64, DType, Element, Scalar};

use crate::lanes::Lanes;

/// A type that matrices are factorised in.
pub(crate) trait Float: ComplexField + Element + Pod {
    /// The type of its real and imaginary parts.
    type Part: Lanes;

    /// Whether it is complex.
    const HAS_TWO_PARTS: bool = size_of::<Self>() > size_of::<Self::Part>();

    /// Whether its parts are `f32`.
    const IS_SINGLE: bool = matches!(Self::DTYPE, DType::F32 | DType::C64);

    /// In a normalised matrix, a vector shorter than this is taken to be zero.
    ///
    /// It is below the square of the precision, and yet its own square is far from underflow. Without it,
    /// the rounding errors of a matrix of low rank would shrink at each reflection until they were subnormal.
    const NEGLIGIBLE: f64 = if Self::IS_SINGLE { 1e-16 } else { 1e-146 };

    fn widen(self) -> Complex64 {
        Into::<Scalar>::into(self).to_complex()
    }

    fn widen_real(value: &Self::Real) -> f64 {
        from_real::<Self>(value).widen().re
    }

    /// A real type takes the real part.
    fn narrow(value: Complex64) -> Self {
        Self::from_scalar(Scalar::Complex(value))
    }
}

impl Float for f32 {
    type Part = f32;
}
impl Float for f64 {
    type Part = f64;
}
impl Float for Complex32 {
    type Part = f32;
}
impl Float for Complex64 {
    type Part = f64;
}

/// The greatest power of two that is at most `size`, kept to where it and its reciprocal are normal in `T`.
pub(crate) fn power_of_two<T: Float>(size: f64) -> f64 {
    const EXPONENT_BITS: u64 = f64::INFINITY.to_bits();
    let least = if T::IS_SINGLE { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
    f64::from_bits(size.to_bits() & EXPONENT_BITS).clamp(least, 1.0 / least)
}

/// Divides a matrix by the power of two that brings its largest element near 1, and returns that power.
pub(crate) fn normalise<T: Float>(a: MatMut<'_, T>) -> f64 {
    let scale = power_of_two::<T>(T::widen_real(&a.norm_max()));
    multiply(a, 1.0 / scale);
    scale
}

pub(crate) fn multiply<T: Float>(a: MatMut<'_, T>, factor: f64) {
    if factor != 1.0 {
        let factor = from_f64::<T::Real>(factor);
        zip!(a).for_each(|unzip!(value)| *value = mul_real(value, &factor));
    }
}

/// Splits a number into a phase and a modulus. The phase has modulus 1 even if the number is subnormal or 0.
pub(crate) fn phase(value: Complex64) -> (Complex64, f64) {
    let largest = value.re.abs().max(value.im.abs());
    if largest == 0.0 {
        return (Complex64::ONE, 0.0);
    }
    let scaled = value / largest;
    let modulus = scaled.norm_sqr().sqrt();
    (scaled / modulus, modulus * largest)
}
