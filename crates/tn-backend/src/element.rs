//! Element types at compile time.

use std::fmt::{Debug, Display};

use crate::{Complex, DType, Scalar};

mod sealed {
    pub trait Sealed {}
}

/// One of the twelve Rust types that a tensor can hold.
pub trait Element:
    bytemuck::Pod + PartialEq + Debug + Display + Send + Sync + Into<Scalar> + sealed::Sealed
{
    /// This type at run time.
    const DTYPE: DType;
    /// 0.
    const ZERO: Self;
    /// 1.
    const ONE: Self;

    /// Casts: integers wrap, floats saturate into integers (NaN gives 0), and a real type takes the real part.
    fn from_scalar(value: Scalar) -> Self;
    /// The sum; integers wrap.
    fn plus(self, other: Self) -> Self;
    /// The product; integers wrap.
    fn times(self, other: Self) -> Self;
    /// The complex conjugate; any other number itself.
    #[inline(always)]
    fn conjugate(self) -> Self {
        self
    }
}

/// [`Scalar::scaled`] for elements: a real factor turns no infinity into NaN.
pub(crate) fn scaled<T: Element>(value: T, factor: T) -> T {
    value.into().scaled(factor.into(), T::DTYPE).to()
}

macro_rules! real_elements {
    ($variant:ident as $wide:ty, $plus:path, $times:path: $($type:ident $dtype:ident),*) => {$(
        impl sealed::Sealed for $type {}

        impl From<$type> for Scalar {
            #[inline]
            fn from(value: $type) -> Self {
                Self::$variant(value as $wide)
            }
        }

        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
            const ZERO: Self = 0 as Self;
            const ONE: Self = 1 as Self;

            #[inline]
            fn from_scalar(value: Scalar) -> Self {
                match value {
                    Scalar::Integer(value) => value as Self,
                    Scalar::Real(value) => value as Self,
                    Scalar::Complex(value) => value.re as Self,
                }
            }

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                $times(self, other)
            }
        }
    )*};
}

real_elements!(Integer as i128, Self::wrapping_add, Self::wrapping_mul:
    i8 I8, i16 I16, i32 I32, i64 I64, u8 U8, u16 U16, u32 U32, u64 U64);
real_elements!(Real as f64, std::ops::Add::add, std::ops::Mul::mul: f32 F32, f64 F64);

macro_rules! complex_elements {
    ($($part:ident $dtype:ident),*) => {$(
        impl sealed::Sealed for Complex<$part> {}

        impl From<Complex<$part>> for Scalar {
            #[inline]
            fn from(value: Complex<$part>) -> Self {
                Self::Complex(Complex::new(value.re as f64, value.im as f64))
            }
        }

        impl Element for Complex<$part> {
            const DTYPE: DType = DType::$dtype;
            const ZERO: Self = Self::new(0.0, 0.0);
            const ONE: Self = Self::new(1.0, 0.0);

            #[inline]
            fn from_scalar(value: Scalar) -> Self {
                Self::new($part::from_scalar(value), value.to_complex().im as $part)
            }

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                Self::new(self.re + other.re, self.im + other.im)
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                Self::new(self.re * other.re - self.im * other.im, self.re * other.im + self.im * other.re)
            }

            #[inline(always)]
            fn conjugate(self) -> Self {
                Self::new(self.re, -self.im)
            }
        }
    )*};
}

complex_elements!(f32 C64, f64 C128);
