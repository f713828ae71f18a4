//! The amplitudes of many bit strings: their network, and the choice between it and a state vector.
//!
//! `tn` itself plans and runs a network whose operands [share rows](tn::plan::Structure::with_shared_rows).

pub(crate) mod network;
mod route;
pub(crate) mod tables;

pub use self::route::StateVectorPlan;
