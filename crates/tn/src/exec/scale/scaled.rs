//! Results that may lie beyond the floating range.

use std::f64::consts::LOG10_2;

use super::{add_scaled, times_power_of_two};
use crate::{Result, Semiring, Tensor};

/// The tensor `mantissa * 2^exponent`.
///
/// ```
/// use tn::{Network, Tensor};
///
/// let x = Tensor::from_vec(vec![1e200, 1e200], &[2])?;
/// let square = Network::new("i,i->", [&x, &x])?.contract_scaled()?;
/// let log10 = square.mantissa.to_vec::<f64>()?[0].log10() + square.log10_scale();
/// assert!((log10 - 400.30103).abs() < 1e-5);
/// # Ok::<(), tn::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Scaled {
    /// The elements. After a scaled run, the largest is far from both ends of the floating range, or all are 0.
    pub mantissa: Tensor,
    /// The power of two that they share.
    pub exponent: i64,
}

impl Scaled {
    /// The decimal logarithm of `2^exponent`.
    pub fn log10_scale(&self) -> f64 {
        self.exponent as f64 * LOG10_2
    }

    /// The plain tensor, in which what lies beyond the range becomes infinite or 0.
    pub fn into_tensor(mut self) -> Result<Tensor> {
        let device = self.mantissa.device().clone();
        times_power_of_two(device.backend(), self.mantissa.view_mut()?.into_raw(), self.exponent)?;
        Ok(self.mantissa)
    }

    /// Adds a tensor of the same shape and kind of element, from any device.
    pub(crate) fn add(&mut self, other: &Scaled, semiring: Semiring) -> Result<()> {
        let device = self.mantissa.device().clone();
        let mut part = other.mantissa.to_device(&device)?;
        let mut exponent = other.exponent;
        // A factor that is too small for the type would be 0, and turn an infinity into NaN.
        if exponent - self.exponent < i64::from(f32::MIN_EXP) {
            times_power_of_two(device.backend(), part.view_mut()?.into_raw(), exponent - self.exponent)?;
            exponent = self.exponent;
        }
        let total = self.mantissa.view_mut()?.into_raw();
        let whole = total.layout().clone();
        add_scaled(
            device.backend(),
            semiring,
            (total, &mut self.exponent),
            &whole,
            (part.view().into_raw(), exponent),
        )
    }
}
