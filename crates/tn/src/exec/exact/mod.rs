//! Contractions in numbers that no backend has: with an exponent for each element, or modulo an integer.
//!
//! They follow the plan's tree on one host thread, and take some nanoseconds for each multiply-add.

mod exponents;
mod interpreter;
mod modular;

pub(crate) use self::modular::value_modulo;
