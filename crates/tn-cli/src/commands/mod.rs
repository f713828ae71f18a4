//! One module for each command.

pub(crate) mod amplitude;
pub(crate) mod check;
pub(crate) mod contract;
pub(crate) mod devices;
pub(crate) mod expect;
pub(crate) mod infer;
pub(crate) mod marginal;
pub(crate) mod plan;
pub(crate) mod sample;
