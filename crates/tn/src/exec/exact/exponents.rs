//! Floating numbers with an exponent of their own, which neither underflow nor overflow.

use tn_backend::{Complex64, Scalar};

use super::interpreter::{self, Arithmetic};
use crate::exec::scale::ZERO_EXPONENT;
use crate::exec::{Call, Executable, Monitor, Scaled, SliceSet};
use crate::{Result, Tensor};

/// The bits of one unit of a number's exponent. With units this large, a mantissa is seldom rescaled.
const UNIT_BITS: i64 = 256;
/// A mantissa other than 0 lies between these two, so that a product of two is well within the range.
const LEAST: f64 = power_of_two(-UNIT_BITS / 2);
const MOST: f64 = power_of_two(UNIT_BITS / 2);

/// `2^bits`, for an exponent that a normal number can have.
const fn power_of_two(bits: i64) -> f64 {
    f64::from_bits(((1023 + bits) as u64) << 52)
}

/// The number `mantissa * 2^(UNIT_BITS * units)`.
#[derive(Clone, Copy, Debug)]
struct Wide {
    mantissa: Complex64,
    units: i64,
}

impl Wide {
    fn new(mantissa: Complex64, units: i64) -> Self {
        // An infinity or a NaN must outweigh whatever it is added to.
        if !mantissa.is_finite() {
            return Self { mantissa, units: -ZERO_EXPONENT / 2 };
        }
        let mut number = Self { mantissa, units };
        if number.size() == 0.0 {
            return WithExponents::ZERO;
        }
        while number.size() < LEAST {
            number.mantissa *= power_of_two(UNIT_BITS);
            number.units -= 1;
        }
        while number.size() > MOST {
            number.mantissa *= power_of_two(-UNIT_BITS);
            number.units += 1;
        }
        number
    }

    fn size(&self) -> f64 {
        self.mantissa.re.abs().max(self.mantissa.im.abs())
    }

    /// The power of two that is nearest to it, unless it is 0.
    fn exponent(&self) -> Option<i64> {
        let size = self.size();
        (size > 0.0 && self.mantissa.is_finite()).then(|| self.units * UNIT_BITS + size.log2().round() as i64)
    }

    /// The number over `2^exponent`, which must not be much smaller than it.
    fn over(&self, exponent: i64) -> Complex64 {
        let bits = self.units.saturating_mul(UNIT_BITS).saturating_sub(exponent).clamp(-2000, 2000);
        self.mantissa * power_of_two(bits / 2) * power_of_two(bits - bits / 2)
    }
}

struct WithExponents;

impl Arithmetic for WithExponents {
    type Number = Wide;
    const ZERO: Wide = Wide { mantissa: Complex64::ZERO, units: ZERO_EXPONENT };

    fn number(&self, element: Scalar, conj: bool) -> Wide {
        let value = element.to_complex();
        Wide::new(if conj { value.conj() } else { value }, 0)
    }

    fn add(&self, x: Wide, y: Wide) -> Wide {
        let (small, large) = if x.units < y.units { (x, y) } else { (y, x) };
        match large.units - small.units {
            0 => Wide::new(large.mantissa + small.mantissa, large.units),
            1 => Wide::new(large.mantissa + small.mantissa * power_of_two(-UNIT_BITS), large.units),
            _ => large,
        }
    }

    fn multiply(&self, x: Wide, y: Wide) -> Wide {
        // A complex product would give a real infinity an imaginary NaN.
        let are_real = x.mantissa.im == 0.0 && y.mantissa.im == 0.0;
        let mantissa =
            if are_real { (x.mantissa.re * y.mantissa.re).into() } else { x.mantissa * y.mantissa };
        Wide::new(mantissa, x.units + y.units)
    }
}

impl Executable {
    /// The sums of some slices of a scaled call, computed with an exponent for each element.
    pub(in crate::exec) fn with_exponents(
        &self,
        call: &Call<'_>,
        slices: &SliceSet,
        monitor: &mut Monitor,
    ) -> Result<Vec<Scaled>> {
        let outputs = interpreter::run(&WithExponents, &self.source, call, slices, monitor)?;
        let scaled = |(numbers, shape): (Vec<Wide>, &[usize])| {
            let exponent = numbers.iter().filter_map(Wide::exponent).max().unwrap_or(ZERO_EXPONENT);
            let elements = numbers.into_iter().map(|number| number.over(exponent));
            let mantissa = match self.sum_dtype().is_complex() {
                true => Tensor::from_vec(elements.collect(), shape)?,
                false => Tensor::from_vec(elements.map(|element| element.re).collect(), shape)?,
            };
            Ok(Scaled { mantissa: mantissa.cast(self.sum_dtype())?, exponent })
        };
        outputs.into_iter().zip(self.output_shapes()).map(scaled).collect()
    }
}
