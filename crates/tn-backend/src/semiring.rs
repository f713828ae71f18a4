//! The sums and products that a contraction can be made of, and their definition on single numbers.

use std::fmt;
use std::str::FromStr;

use crate::{DType, Error, Result};

/// What a contraction means by a sum and by a product.
///
/// In the three semirings whose product is `x + y`, a term that is NaN counts as the semiring's
/// [zero](Self::zero). So zero times an infinity of the other sign is zero, and no result is NaN.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Semiring {
    /// Ordinary arithmetic.
    #[default]
    SumProduct,
    /// The sum is the greater of two numbers, and the product is `x + y`.
    MaxPlus,
    /// The sum is the lesser of two numbers, and the product is `x + y`.
    MinPlus,
    /// Ordinary arithmetic on logarithms: the sum is `ln(exp(x) + exp(y))`, and the product is `x + y`.
    LogSumExp,
    /// The sum is "or", and the product is "and". Any number but 0 is true, and results are 0 or 1.
    Boolean,
}

impl Semiring {
    /// Every semiring.
    pub const ALL: &[Semiring] =
        &[Self::SumProduct, Self::MaxPlus, Self::MinPlus, Self::LogSumExp, Self::Boolean];

    /// Its name, such as `max-plus`, which [`str::parse`] reads back.
    pub const fn name(self) -> &'static str {
        match self {
            Self::SumProduct => "sum-product",
            Self::MaxPlus => "max-plus",
            Self::MinPlus => "min-plus",
            Self::LogSumExp => "log-sum-exp",
            Self::Boolean => "boolean",
        }
    }

    /// The sum of no terms.
    pub const fn zero(self) -> f64 {
        match self {
            Self::SumProduct | Self::Boolean => 0.0,
            Self::MaxPlus | Self::LogSumExp => f64::NEG_INFINITY,
            Self::MinPlus => f64::INFINITY,
        }
    }

    /// The product of no factors.
    pub const fn one(self) -> f64 {
        match self {
            Self::SumProduct | Self::Boolean => 1.0,
            Self::MaxPlus | Self::MinPlus | Self::LogSumExp => 0.0,
        }
    }

    /// The definition of its sum.
    #[inline]
    pub fn add(self, x: f64, y: f64) -> f64 {
        match self {
            Self::SumProduct => x + y,
            Self::MaxPlus => x.max(y).max(self.zero()),
            Self::MinPlus => x.min(y).min(self.zero()),
            Self::LogSumExp => {
                let greater = Self::MaxPlus.add(x, y);
                let gap = (x - y).abs();
                if gap.is_finite() { greater + (-gap).exp().ln_1p() } else { greater }
            }
            Self::Boolean => f64::from(x != 0.0 || y != 0.0),
        }
    }

    /// The definition of its product.
    #[inline]
    pub fn multiply(self, x: f64, y: f64) -> f64 {
        match self {
            Self::SumProduct => x * y,
            Self::MaxPlus | Self::LogSumExp => (x + y).max(self.zero()),
            Self::MinPlus => (x + y).min(self.zero()),
            Self::Boolean => f64::from(x != 0.0 && y != 0.0),
        }
    }

    /// An error unless a backend can be asked to compute it in this type. All but sum-product need `f32` or `f64`.
    pub fn check_dtype(self, dtype: DType) -> Result<()> {
        if self == Self::SumProduct || matches!(dtype, DType::F32 | DType::F64) {
            return Ok(());
        }
        Err(Error::invalid(self.name(), format!("this semiring needs float32 or float64, not {dtype}")))
    }
}

impl fmt::Display for Semiring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Semiring {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.iter().copied().find(|semiring| semiring.name() == name).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|semiring| semiring.name()).collect();
            Error::invalid("semiring", format!("{name:?} is not one of {}", names.join(", ")))
        })
    }
}
