//! Angles that are formulas in a circuit's parameters, with their values and derivatives.

use std::ops::{Add, Div, Mul, Neg, Sub};

use smallvec::{SmallVec, smallvec};

/// A function of one argument that an [`Angle`] may apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Function {
    /// The sine.
    Sin,
    /// The cosine.
    Cos,
    /// The tangent.
    Tan,
    /// The inverse of the sine.
    Asin,
    /// The inverse of the cosine.
    Acos,
    /// The inverse of the tangent.
    Atan,
    /// The exponential.
    Exp,
    /// The natural logarithm.
    Ln,
    /// The square root.
    Sqrt,
    /// The absolute value. Its derivative at zero is taken to be zero.
    Abs,
    /// The sign, which is -1, 0 or 1. Its derivative is taken to be zero.
    Sign,
}

impl Function {
    /// The function's value at `x`, and its derivative there.
    fn at(self, x: f64) -> (f64, f64) {
        let sign = if x == 0.0 { 0.0 } else { x.signum() };
        match self {
            Self::Sin => (x.sin(), x.cos()),
            Self::Cos => (x.cos(), -x.sin()),
            Self::Tan => (x.tan(), x.cos().powi(-2)),
            Self::Asin => (x.asin(), (1.0 - x * x).sqrt().recip()),
            Self::Acos => (x.acos(), -(1.0 - x * x).sqrt().recip()),
            Self::Atan => (x.atan(), (1.0 + x * x).recip()),
            Self::Exp => (x.exp(), x.exp()),
            Self::Ln => (x.ln(), x.recip()),
            Self::Sqrt => (x.sqrt(), 0.5 / x.sqrt()),
            Self::Abs => (x.abs(), sign),
            Self::Sign => (sign, 0.0),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Power,
}

impl Operator {
    /// The result for `a` and `b`, and its derivative by each of them.
    fn at(self, a: f64, b: f64) -> (f64, [f64; 2]) {
        match self {
            Self::Add => (a + b, [1.0, 1.0]),
            Self::Subtract => (a - b, [1.0, -1.0]),
            Self::Multiply => (a * b, [b, a]),
            Self::Divide => (a / b, [b.recip(), -a / b / b]),
            Self::Power => {
                let power = a.powf(b);
                let by_base = if b == 0.0 { 0.0 } else { b * a.powf(b - 1.0) };
                let by_exponent = if power == 0.0 { 0.0 } else { power * a.ln() };
                (power, [by_base, by_exponent])
            }
        }
    }
}

/// One step of a formula in postfix order. Its last argument is the step just before it.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Constant(f64),
    Parameter(usize),
    Apply(Function),
    /// The number says how many steps the second argument has.
    Combine(Operator, usize),
    /// This stands alone, for a formula that has outgrown [`Angle::MAX_STEPS`].
    TooLong,
}

/// A number, or a formula in the parameters of a circuit.
///
/// [`CircuitBuilder::parameter`](crate::CircuitBuilder::parameter) gives the parameters, and the arithmetic operators
/// combine them with each other and with numbers.
#[derive(Clone, Debug, PartialEq)]
pub struct Angle(SmallVec<[Step; 1]>);

impl Angle {
    /// The most numbers, parameters and operations that a gate's angle may have.
    pub const MAX_STEPS: usize = 1 << 14;

    pub(crate) fn parameter(index: usize) -> Self {
        Self(smallvec![Step::Parameter(index)])
    }

    /// The number that this is, unless it depends on a parameter.
    pub fn constant(&self) -> Option<f64> {
        match self.0[..] {
            [Step::Constant(value)] => Some(value),
            _ => None,
        }
    }

    /// The number of its numbers, parameters and operations.
    pub fn num_steps(&self) -> usize {
        self.0.len()
    }

    /// A function of this angle.
    #[must_use]
    pub fn apply(mut self, function: Function) -> Self {
        if let Some(value) = self.constant() {
            return function.at(value).0.into();
        }
        if self.is_too_long() || self.0.len() == Self::MAX_STEPS {
            return Self(smallvec![Step::TooLong]);
        }
        self.0.push(Step::Apply(function));
        self
    }

    /// This angle to a power.
    #[must_use]
    pub fn pow(self, exponent: impl Into<Self>) -> Self {
        self.combine(Operator::Power, exponent.into())
    }

    fn combine(mut self, operator: Operator, second: Self) -> Self {
        if let (Some(a), Some(b)) = (self.constant(), second.constant()) {
            return operator.at(a, b).0.into();
        }
        if self.is_too_long() || second.is_too_long() || self.0.len() + second.0.len() >= Self::MAX_STEPS {
            return Self(smallvec![Step::TooLong]);
        }
        self.0.extend_from_slice(&second.0);
        self.0.push(Step::Combine(operator, second.0.len()));
        self
    }

    pub(crate) fn is_too_long(&self) -> bool {
        self.0[0] == Step::TooLong
    }

    /// The index of each parameter, as often as it occurs.
    pub(crate) fn parameters(&self) -> impl Iterator<Item = usize> {
        self.0.iter().filter_map(|step| match *step {
            Step::Parameter(index) => Some(index),
            _ => None,
        })
    }

    /// The angle, where the circuit's parameters have these values.
    pub(crate) fn value(&self, values: &[f64]) -> f64 {
        self.results(values)[self.0.len() - 1].0
    }

    /// Adds `weight` times the angle's derivative by each parameter to that parameter's place in `gradient`.
    pub(crate) fn add_gradient(&self, values: &[f64], weight: f64, gradient: &mut [f64]) {
        let results = self.results(values);
        let mut weights: SmallVec<[f64; 8]> = smallvec![0.0; self.0.len()];
        weights[self.0.len() - 1] = weight;
        for (position, step) in self.0.iter().enumerate().rev() {
            let [by_first, by_second] = results[position].1;
            let weight = weights[position];
            match *step {
                Step::Constant(_) | Step::TooLong => {}
                Step::Parameter(index) => gradient[index] += weight,
                Step::Apply(_) => weights[position - 1] = weight * by_first,
                Step::Combine(_, second_len) => {
                    weights[position - 1 - second_len] = weight * by_first;
                    weights[position - 1] = weight * by_second;
                }
            }
        }
    }

    /// The result of each step, with its derivatives by its arguments.
    fn results(&self, values: &[f64]) -> SmallVec<[(f64, [f64; 2]); 8]> {
        let mut results: SmallVec<[(f64, [f64; 2]); 8]> = SmallVec::new();
        for (position, step) in self.0.iter().enumerate() {
            let result = match *step {
                Step::Constant(value) => (value, [0.0; 2]),
                Step::TooLong => (f64::NAN, [0.0; 2]),
                Step::Parameter(index) => (values[index], [0.0; 2]),
                Step::Apply(function) => {
                    let (value, slope) = function.at(results[position - 1].0);
                    (value, [slope, 0.0])
                }
                Step::Combine(operator, second_len) => {
                    operator.at(results[position - 1 - second_len].0, results[position - 1].0)
                }
            };
            results.push(result);
        }
        results
    }
}

impl From<f64> for Angle {
    fn from(value: f64) -> Self {
        Self(smallvec![Step::Constant(value)])
    }
}

impl From<&Angle> for Angle {
    fn from(angle: &Angle) -> Self {
        angle.clone()
    }
}

impl Neg for Angle {
    type Output = Self;

    fn neg(self) -> Self {
        self * -1.0
    }
}

/// Defines an operator between two angles, and between an angle and a number either way round.
macro_rules! arithmetic {
    ($name:ident, $method:ident, $operator:ident) => {
        impl<T: Into<Angle>> $name<T> for Angle {
            type Output = Angle;

            fn $method(self, second: T) -> Angle {
                self.combine(Operator::$operator, second.into())
            }
        }

        impl $name<Angle> for f64 {
            type Output = Angle;

            fn $method(self, second: Angle) -> Angle {
                Angle::from(self).combine(Operator::$operator, second)
            }
        }
    };
}

arithmetic!(Add, add, Add);
arithmetic!(Sub, sub, Subtract);
arithmetic!(Mul, mul, Multiply);
arithmetic!(Div, div, Divide);

#[cfg(test)]
mod tests {
    use super::Function::*;
    use super::*;

    #[test]
    fn derivatives_match_differences() {
        let [a, b] = [0, 1].map(Angle::parameter);
        let values = [0.4, 0.7];
        for function in [Sin, Cos, Tan, Asin, Acos, Atan, Exp, Ln, Sqrt, Abs, Sign] {
            let inner = (a.clone() * &b).apply(function);
            let angle = (2.0 - inner) / b.clone().pow(&a) + (-a.clone()).pow(2.0);
            let mut gradient = [0.0; 2];
            angle.add_gradient(&values, 1.0, &mut gradient);
            for index in 0..2 {
                let moved = |step: f64| {
                    let mut values = values;
                    values[index] += step;
                    angle.value(&values)
                };
                let slope = (moved(1e-6) - moved(-1e-6)) / 2e-6;
                assert!((gradient[index] - slope).abs() < 1e-7, "{function:?}");
            }
        }
    }

    #[test]
    fn a_formula_that_keeps_doubling_stops_growing() {
        let doubled = (0..200).fold(Angle::parameter(0), |angle, _| angle.clone() + angle);
        assert!(doubled.is_too_long());
    }
}
