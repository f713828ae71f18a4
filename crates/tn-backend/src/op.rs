//! The element-wise operations, and their definition on single numbers.

use std::fmt;

use crate::{Complex64, DType, Kind, Scalar};

macro_rules! ops {
    ($($(#[$doc:meta])* $op:ident $name:literal $arity:literal,)*) => {
        /// An element-wise operation on operands `x`, `y` and `z`.
        ///
        /// Integers wrap. Comparisons give 0 or 1.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Op {
            $($(#[$doc])* $op,)*
        }

        impl Op {
            /// Every operation.
            pub const ALL: &[Op] = &[$(Self::$op),*];

            /// The operation's name, in lower case.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$op => $name,)* }
            }

            /// The number of operands: 1, 2 or 3.
            pub const fn arity(self) -> usize {
                match self { $(Self::$op => $arity,)* }
            }
        }
    };
}

ops! {
    /// `x`: a copy, a cast or a fill.
    Identity "identity" 1,
    /// The greatest whole number not above `x`.
    Floor "floor" 1,
    /// The least whole number not below `x`.
    Ceil "ceil" 1,
    /// The nearest whole number; of two, the even one.
    Round "round" 1,
    /// `-x`.
    Negate "negate" 1,
    /// The hyperbolic tangent.
    Tanh "tanh" 1,
    /// `1 / (1 + exp(-x))`.
    Logistic "logistic" 1,
    /// The exponential.
    Exp "exp" 1,
    /// The principal square root.
    Sqrt "sqrt" 1,
    /// The principal natural logarithm.
    Ln "ln" 1,
    /// The absolute value, or modulus.
    Abs "abs" 1,
    /// The complex conjugate.
    Conj "conj" 1,
    /// The real part.
    Real "real" 1,
    /// The imaginary part.
    Imag "imag" 1,
    /// `x + y`.
    Add "add" 2,
    /// `x - y`.
    Sub "sub" 2,
    /// `x * y`.
    Mul "mul" 2,
    /// `x / y`. Integers round down, and give 0 when `y` is 0.
    Div "div" 2,
    /// The greater; NaN if either is.
    Max "max" 2,
    /// The lesser; NaN if either is.
    Min "min" 2,
    /// `x & y`, for integers.
    BitAnd "bit_and" 2,
    /// `x ^ y`, for integers.
    BitXor "bit_xor" 2,
    /// `x == y`.
    Eq "eq" 2,
    /// `x > y`.
    Gt "gt" 2,
    /// `x >= y`.
    Ge "ge" 2,
    /// `x < y`.
    Lt "lt" 2,
    /// `x <= y`.
    Le "le" 2,
    /// `z` where `x >= 0`, else `y`.
    Select "select" 3,
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl Op {
    /// Whether the operation is computed in types of this kind. A [`Map`](crate::Map) computes
    /// functions such as `exp` of integers in `f64`.
    pub const fn is_defined_for(self, kind: Kind) -> bool {
        use Op::*;
        match self {
            BitAnd | BitXor => matches!(kind, Kind::Integer),
            Tanh | Logistic | Exp | Sqrt | Ln => !matches!(kind, Kind::Integer),
            Floor | Ceil | Round | Max | Min | Gt | Ge | Lt | Le | Select => !matches!(kind, Kind::Complex),
            _ => true,
        }
    }

    /// Whether the result is real even for complex operands.
    pub const fn gives_real(self) -> bool {
        matches!(self, Self::Abs | Self::Real | Self::Imag | Self::Eq)
    }

    /// The operation's definition: its result in `dtype`, for operands that are first cast to it.
    ///
    /// Operands beyond the arity are ignored. Where the operation is not defined, the result is NaN, cast.
    pub fn apply(self, dtype: DType, operands: [Scalar; 3]) -> Scalar {
        let result = match operands.map(|operand| operand.cast(dtype)) {
            [Scalar::Integer(x), Scalar::Integer(y), Scalar::Integer(z)] => {
                Scalar::Integer(self.integer(x, y, z))
            }
            [Scalar::Real(x), Scalar::Real(y), Scalar::Real(z)] => Scalar::Real(self.real(x, y, z)),
            [x, y, _] => Scalar::Complex(self.complex(x.to_complex(), y.to_complex())),
        };
        result.cast(dtype)
    }

    fn compare<T: PartialOrd>(self, x: T, y: T) -> Option<u8> {
        let holds = match self {
            Self::Eq => x == y,
            Self::Gt => x > y,
            Self::Ge => x >= y,
            Self::Lt => x < y,
            Self::Le => x <= y,
            _ => return None,
        };
        Some(holds.into())
    }

    fn integer(self, x: i128, y: i128, z: i128) -> i128 {
        match self {
            Self::Identity | Self::Floor | Self::Ceil | Self::Round | Self::Conj | Self::Real => x,
            Self::Negate => -x,
            Self::Abs => x.abs(),
            Self::Add => x + y,
            Self::Sub => x - y,
            Self::Mul => x.wrapping_mul(y),
            Self::Div => (x * y.signum()).checked_div_euclid(y.abs()).unwrap_or(0),
            Self::Max => x.max(y),
            Self::Min => x.min(y),
            Self::BitAnd => x & y,
            Self::BitXor => x ^ y,
            Self::Select if x >= 0 => z,
            Self::Select => y,
            _ => self.compare(x, y).map_or(0, i128::from),
        }
    }

    fn real(self, x: f64, y: f64, z: f64) -> f64 {
        match self {
            Self::Identity | Self::Conj | Self::Real => x,
            Self::Floor => x.floor(),
            Self::Ceil => x.ceil(),
            Self::Round => x.round_ties_even(),
            Self::Negate => -x,
            Self::Tanh => x.tanh(),
            Self::Logistic if x < 0.0 => x.exp() / (1.0 + x.exp()),
            Self::Logistic => 1.0 / (1.0 + (-x).exp()),
            Self::Exp => x.exp(),
            Self::Sqrt => x.sqrt(),
            Self::Ln => x.ln(),
            Self::Abs => x.abs(),
            Self::Imag => 0.0,
            Self::Add => x + y,
            Self::Sub => x - y,
            Self::Mul => x * y,
            Self::Div => x / y,
            Self::Max | Self::Min if x.is_nan() || y.is_nan() => f64::NAN,
            Self::Max => x.max(y),
            Self::Min => x.min(y),
            Self::Select if x >= 0.0 => z,
            Self::Select => y,
            _ => self.compare(x, y).map_or(f64::NAN, f64::from),
        }
    }

    fn complex(self, x: Complex64, y: Complex64) -> Complex64 {
        match self {
            Self::Identity => x,
            Self::Negate => -x,
            Self::Tanh => complex_tanh(x),
            Self::Logistic if x.re < 0.0 => complex_div(x.exp(), 1.0 + x.exp()),
            Self::Logistic => complex_div(Complex64::ONE, 1.0 + (-x).exp()),
            Self::Exp if x.im == 0.0 => Complex64::new(x.re.exp(), x.im),
            Self::Exp => x.exp(),
            Self::Sqrt => complex_sqrt(x),
            Self::Ln => x.ln(),
            Self::Abs => x.norm().into(),
            Self::Conj => x.conj(),
            Self::Real => x.re.into(),
            Self::Imag => x.im.into(),
            Self::Add => x + y,
            Self::Sub => x - y,
            Self::Mul => x * y,
            Self::Div => complex_div(x, y),
            Self::Eq => f64::from(x == y).into(),
            _ => f64::NAN.into(),
        }
    }
}

/// Smith's division, which squares nothing and so keeps the whole floating range.
fn complex_div(x: Complex64, y: Complex64) -> Complex64 {
    if y == Complex64::ZERO {
        return x / 0.0;
    }
    // A real divisor divides each part, so that it turns no infinity into NaN.
    if y.im == 0.0 {
        return x / y.re;
    }
    if y.re.abs() >= y.im.abs() {
        let ratio = y.im / y.re;
        Complex64::new(x.re + x.im * ratio, x.im - x.re * ratio) / (y.re + y.im * ratio)
    } else {
        let ratio = y.re / y.im;
        Complex64::new(x.re * ratio + x.im, x.im * ratio - x.re) / (y.re * ratio + y.im)
    }
}

/// Kahan's form, which neither overflows for a large real part nor cancels near the poles.
fn complex_tanh(x: Complex64) -> Complex64 {
    /// Past this real part of the argument, the real part of the result rounds to 1.
    const SATURATED: f64 = 22.0;
    if x.re.abs() > SATURATED {
        return Complex64::new(x.re.signum(), 2.0 * (2.0 * x.im).sin() * (-2.0 * x.re.abs()).exp());
    }
    let (tan, sinh) = (x.im.tan(), x.re.sinh());
    let secant_squared = 1.0 + tan * tan;
    Complex64::new(secant_squared * x.re.cosh() * sinh, tan) / (1.0 + secant_squared * sinh * sinh)
}

/// The algebraic form: the polar one loses the smaller part near the negative real axis.
fn complex_sqrt(x: Complex64) -> Complex64 {
    if x == Complex64::ZERO || x.im.is_infinite() {
        return Complex64::new(x.im.abs(), x.im);
    }
    let larger = (0.5 * x.re.abs() + 0.5 * x.norm()).sqrt();
    let smaller = 0.5 * x.im.abs() / larger;
    let (re, im) = if x.re >= 0.0 { (larger, smaller) } else { (smaller, larger) };
    Complex64::new(re, im.copysign(x.im))
}
