//! Plane rotations.

use faer::MatMut;
use faer::reborrow::ReborrowMut;
use faer::traits::pulp::Arch;

use crate::float::power_of_two;

/// A sum of squares below this may have lost digits to underflow.
const LEAST_SQUARE: f64 = f64::MIN_POSITIVE / f64::EPSILON;

/// Takes `(x, y)` to `(cos x + sin y, cos y - sin x)`.
#[derive(Clone, Copy)]
pub(super) struct Rotation {
    pub cos: f64,
    pub sin: f64,
}

impl Rotation {
    pub(super) const IDENTITY: Self = Self { cos: 1.0, sin: 0.0 };

    /// The rotation that takes `(x, y)` to `(r, 0)`, and `r`. Both come from a normalised matrix.
    #[inline]
    pub(super) fn clearing(x: f64, y: f64) -> (Self, f64) {
        if y == 0.0 {
            return (Self::IDENTITY, x);
        }
        let square = x * x + y * y;
        if square < LEAST_SQUARE {
            return Self::clearing_tiny(x, y);
        }
        let length = square.sqrt();
        (Self { cos: x / length, sin: y / length }, length)
    }

    #[cold]
    fn clearing_tiny(x: f64, y: f64) -> (Self, f64) {
        let scale = power_of_two::<f64>(x.abs().max(y.abs()));
        let (rotation, length) = Self::clearing(x / scale, y / scale);
        (rotation, length * scale)
    }

    #[inline(always)]
    pub(super) fn apply(self, x: f64, y: f64) -> (f64, f64) {
        (self.cos * x + self.sin * y, self.cos * y - self.sin * x)
    }

    /// Rotates two columns of a basis.
    #[inline]
    pub(super) fn apply_to_columns(self, basis: &mut MatMut<'_, f64>, first: usize, second: usize) {
        if basis.nrows() == 0 {
            return;
        }
        let basis = basis.rb_mut().try_as_col_major_mut().expect("a basis is column-major");
        let (xs, ys) = basis.two_cols_mut(first, second);
        let (xs, ys) = (xs.as_slice_mut(), ys.as_slice_mut());
        Arch::new().dispatch(
            #[inline(always)]
            move || {
                for (x, y) in xs.iter_mut().zip(ys) {
                    (*x, *y) = self.apply(*x, *y);
                }
            },
        );
    }
}
