//! The vector operations of `pulp`, under one name for the two real types.

use bytemuck::Pod;
use faer::traits::pulp::Simd;

/// A number that vectors hold just as slices do, so that a slice can be cast to vectors.
pub(crate) trait Lanes: Pod {
    type Vector<S: Simd>: Pod;

    fn splat<S: Simd>(self, simd: S) -> Self::Vector<S>;
    /// `x y + sum`.
    fn multiply_add<S: Simd>(simd: S, operands: [Self::Vector<S>; 3]) -> Self::Vector<S>;
    /// `sum - x y`.
    fn multiply_subtract<S: Simd>(simd: S, operands: [Self::Vector<S>; 3]) -> Self::Vector<S>;
    /// The sum of all the lanes of two vectors.
    fn total<S: Simd>(simd: S, vectors: [Self::Vector<S>; 2]) -> Self;
}

macro_rules! lanes {
    ($($type:ty: $vector:ident, $splat:ident, $add:ident, $sum:ident, $plain:ident, $negated:ident;)*) => {$(
        impl Lanes for $type {
            type Vector<S: Simd> = S::$vector;

            #[inline(always)]
            fn splat<S: Simd>(self, simd: S) -> S::$vector {
                simd.$splat(self)
            }

            #[inline(always)]
            fn multiply_add<S: Simd>(simd: S, [x, y, sum]: [S::$vector; 3]) -> S::$vector {
                simd.$plain(x, y, sum)
            }

            #[inline(always)]
            fn multiply_subtract<S: Simd>(simd: S, [x, y, sum]: [S::$vector; 3]) -> S::$vector {
                simd.$negated(x, y, sum)
            }

            #[inline(always)]
            fn total<S: Simd>(simd: S, [x, y]: [S::$vector; 2]) -> Self {
                simd.$sum(simd.$add(x, y))
            }
        }
    )*};
}

lanes! {
    f32: f32s, splat_f32s, add_f32s, reduce_sum_f32s, mul_add_e_f32s, negate_mul_add_e_f32s;
    f64: f64s, splat_f64s, add_f64s, reduce_sum_f64s, mul_add_e_f64s, negate_mul_add_e_f64s;
}
