//! Elementary functions without branches or tables, which the compiler can vectorise.
//!
//! Each is within a few units in the last place. `FMA` says whether a fused multiply-add is one instruction.

/// `1 / n!`.
const INVERSE_FACTORIALS: [f64; 18] = {
    let (mut table, mut n) = ([1.0; 18], 1);
    while n < table.len() {
        table[n] = table[n - 1] / n as f64;
        n += 1;
    }
    table
};

macro_rules! functions {
    ($module:ident: $float:ident, $bits:ident, exp to degree $exp:literal, ln to $ln:literal terms,
     ln 2 is $ln2_high:literal + $ln2_low:literal) => {
        pub(crate) mod $module {
            use std::$float::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

            use tn_backend::Complex;

            const FRACTION_BITS: u32 = $float::MANTISSA_DIGITS - 1;
            const BIAS: $float = ($float::MAX_EXP - 1) as $float;
            /// Added to a small number, it leaves that number rounded to a whole one in the low bits.
            const SHIFTER: $float = (3u64 << (FRACTION_BITS - 1)) as $float;
            /// Beyond this in either direction, `exp` has overflowed or is 0.
            const EXP_LIMIT: $float = (BIAS + FRACTION_BITS as $float + 4.0) * LN_2;
            /// Beyond this, `tanh` rounds to 1.
            const TANH_LIMIT: $float = 20.0;

            #[inline(always)]
            pub(crate) fn mul_add<const FMA: bool>(x: $float, factor: $float, addend: $float) -> $float {
                if FMA { x.mul_add(factor, addend) } else { x * factor + addend }
            }

            #[inline(always)]
            pub(crate) fn nearest(small: $float) -> $float {
                (small + SHIFTER) - SHIFTER
            }

            #[inline(always)]
            fn power_of_two(whole: $float) -> $float {
                $float::from_bits((whole + (SHIFTER + BIAS)).to_bits() << FRACTION_BITS)
            }

            /// `k` and `p` such that `exp(x) = 2^k (1 + p)`.
            #[inline(always)]
            fn exp_parts<const FMA: bool>(x: $float) -> ($float, $float) {
                let k = nearest(x * LOG2_E);
                let r = mul_add::<FMA>(k, -$ln2_low, mul_add::<FMA>(k, -$ln2_high, x));
                let (mut series, mut n) = (super::INVERSE_FACTORIALS[$exp] as $float, $exp);
                while n > 2 {
                    n -= 1;
                    series = mul_add::<FMA>(series, r, super::INVERSE_FACTORIALS[n] as $float);
                }
                (k, mul_add::<FMA>(series, r * r, r))
            }

            #[inline(always)]
            pub(crate) fn exp<const FMA: bool>(x: $float) -> $float {
                let (k, p) = exp_parts::<FMA>(x.clamp(-EXP_LIMIT, EXP_LIMIT));
                // Two steps, since `2^k` alone may be out of range where the result is not.
                let half = nearest(0.5 * k);
                (1.0 + p) * power_of_two(half) * power_of_two(k - half)
            }

            /// [`exp`] of a number whose exponential is neither infinite nor subnormal.
            #[inline(always)]
            pub(crate) fn exp_within_range<const FMA: bool>(x: $float) -> $float {
                let (k, p) = exp_parts::<FMA>(x);
                mul_add::<FMA>(power_of_two(k), p, power_of_two(k))
            }

            #[inline(always)]
            pub(crate) fn tanh<const FMA: bool>(x: $float) -> $float {
                let (k, p) = exp_parts::<FMA>(2.0 * x.abs().clamp(0.0, TANH_LIMIT));
                let exp_minus_one = mul_add::<FMA>(power_of_two(k), p, power_of_two(k) - 1.0);
                (exp_minus_one / (exp_minus_one + 2.0)).copysign(x)
            }

            #[inline(always)]
            pub(crate) fn logistic<const FMA: bool>(x: $float) -> $float {
                let small = exp::<FMA>(-x.abs());
                (if x < 0.0 { small } else { 1.0 }) / (1.0 + small)
            }

            #[inline(always)]
            pub(crate) fn ln<const FMA: bool>(x: $float) -> $float {
                let lift = if x < $float::MIN_POSITIVE { FRACTION_BITS as $float } else { 0.0 };
                // Splits x into 2^k m with m between the square roots of a half and of two.
                let to_one = (1.0 as $float).to_bits() - FRAC_1_SQRT_2.to_bits();
                let bits = (x * power_of_two(lift)).to_bits().wrapping_add(to_one);
                let k =
                    $float::from_bits(SHIFTER.to_bits() | bits >> FRACTION_BITS) - (SHIFTER + BIAS) - lift;
                let f = $float::from_bits(
                    (bits & (((1 as $bits) << FRACTION_BITS) - 1)) + FRAC_1_SQRT_2.to_bits(),
                ) - 1.0;
                // ln m = 2 atanh s, whose first term 2s is f - s f.
                let s = f / (2.0 + f);
                let (mut series, mut n) = (0.0, $ln);
                while n > 0 {
                    series = mul_add::<FMA>(series, s * s, 2.0 / (2 * n + 1) as $float);
                    n -= 1;
                }
                let tail = mul_add::<FMA>(s, mul_add::<FMA>(series, s * s, -f), k * $ln2_low);
                let finite = mul_add::<FMA>(k, $ln2_high, f + tail);
                let special = if x == 0.0 {
                    $float::NEG_INFINITY
                } else if x < 0.0 {
                    $float::NAN
                } else {
                    x
                };
                if (x > 0.0) & (x < $float::INFINITY) { finite } else { special }
            }

            /// The modulus, without a square that could leave the range.
            #[inline(always)]
            pub(crate) fn modulus(z: Complex<$float>) -> $float {
                let (re, im) = (z.re.abs(), z.im.abs());
                let (large, small) = if re < im { (im, re) } else { (re, im) };
                let ratio = if small == 0.0 { 0.0 } else { small / large };
                let is_infinite = (re == $float::INFINITY) | (im == $float::INFINITY);
                if is_infinite { $float::INFINITY } else { large * (1.0 + ratio * ratio).sqrt() }
            }

            /// Smith's division.
            #[inline(always)]
            pub(crate) fn quotient(x: Complex<$float>, y: Complex<$float>) -> Complex<$float> {
                // Turning both by a right angle makes the divisor's real part the larger.
                let turns = y.re.abs() < y.im.abs();
                let (a, b) = (if turns { x.im } else { x.re }, if turns { -x.re } else { x.im });
                let (c, d) = (if turns { y.im } else { y.re }, if turns { -y.re } else { y.im });
                let ratio = if d == 0.0 { 0.0 } else { d / c };
                let divisor = if c == 0.0 { d.abs() } else { c + d * ratio };
                // A real divisor divides each part, so that it turns no infinity into NaN.
                let (re, im) = if y.im == 0.0 { (a, b) } else { (a + b * ratio, b - a * ratio) };
                Complex::new(re / divisor, im / divisor)
            }
        }
    };
}

// The high part of ln 2 has so few bits that its product with any exponent is exact.
functions!(single: f32, u32, exp to degree 7, ln to 4 terms, ln 2 is 0.693_359_4 + -2.121_944_4e-4);
functions!(double: f64, u64, exp to degree 13, ln to 10 terms, ln 2 is 0.693_147_180_369_123_8 + 1.908_214_929_270_587_7e-10);

/// The cosine and sine of `quarters` right angles plus `angle`, which is at most half of one.
#[inline(always)]
fn turn<const FMA: bool>(quarters: f64, angle: f64) -> (f64, f64) {
    let (mut cos, mut sin, mut n) = (0.0, 0.0, INVERSE_FACTORIALS.len());
    while n > 0 {
        n -= 2;
        cos = double::mul_add::<FMA>(cos, -angle * angle, INVERSE_FACTORIALS[n]);
        sin = double::mul_add::<FMA>(sin, -angle * angle, INVERSE_FACTORIALS[n + 1]);
    }
    sin *= angle;
    // From -2 to 2.
    let quarters = quarters - 4.0 * double::nearest(0.25 * quarters);
    let (cos, sin) = if quarters.abs() == 1.0 { (-sin * quarters, cos * quarters) } else { (cos, sin) };
    if quarters.abs() == 2.0 { (-cos, -sin) } else { (cos, sin) }
}

/// The cosine and sine of a fraction of a whole turn.
#[inline(always)]
pub(super) fn cos_sin_of_turns<const FMA: bool>(turns: f64) -> (f64, f64) {
    let quarters = double::nearest(4.0 * turns);
    turn::<FMA>(quarters, (4.0 * turns - quarters) * std::f64::consts::FRAC_PI_2)
}

/// The angles for which [`cos_sin`] is accurate.
pub(super) const ANGLE_LIMIT: f64 = 1e6;

/// The cosine and sine of an angle up to [`ANGLE_LIMIT`].
#[inline(always)]
pub(super) fn cos_sin<const FMA: bool>(angle: f64) -> (f64, f64) {
    /// A right angle in parts of 33 bits, whose products with a count of them are exact.
    const RIGHT_ANGLE: [f64; 3] =
        [1.570_796_326_734_125_6, 6.077_100_506_303_966e-11, 2.022_266_248_795_950_6e-21];
    let quarters = double::nearest(angle * std::f64::consts::FRAC_2_PI);
    turn::<FMA>(
        quarters,
        angle - quarters * RIGHT_ANGLE[0] - quarters * RIGHT_ANGLE[1] - quarters * RIGHT_ANGLE[2],
    )
}
