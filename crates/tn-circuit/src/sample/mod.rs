//! Exact samples of a circuit's measurements.

pub(crate) mod branches;
pub(crate) mod random;
mod samples;
pub(crate) mod script;

pub use samples::Samples;
