//! Circuits run on a whole state vector.
//!
//! | Module | Job |
//! |---|---|
//! | `vector`, `adjoint` | what the other jobs use: a state, and an energy with its gradient |
//! | `fusion`, `table` | from gates to passes of blocks, and to each block's matrices |
//! | `sweep`, `tiles`, `engine` | a pass over the state, tile by tile, on the device's kernels |
//! | `paulis`, `scalar` | plain loops, for observables and for gates that change few amplitudes |
//! | `ordered`, `rival` | the same blocks as a network, and the choice between a state vector and a search |
//!
//! A [`StateVector`] is the fastest way on the host. A job that must have a network, for a plan, a plot, a checkpoint
//! or another device, takes a [`TimeOrdered`] one instead: [`TimeOrdered::new`] makes it for given bit strings,
//! [`TimeOrdered::plan`] gives it its ready path, and [`TimeOrdered::amplitudes`] reads the answer. [`seconds`] is
//! the modelled time of either, and a [`Rival`] holds that against a simplified network.

mod adjoint;
mod bits;
mod engine;
mod fusion;
mod ordered;
mod paulis;
mod rival;
mod scalar;
mod sweep;
mod table;
#[cfg(test)]
mod tests;
mod tiles;
mod vector;

use tn::JobOptions;

pub(crate) use self::adjoint::Adjoint;
use self::engine::Engine;
pub(crate) use self::engine::{complex_type, has_kernels};
use self::fusion::{Limits, Pass};
pub(crate) use self::ordered::TimeOrdered;
pub(crate) use self::rival::{MIN_DEEP_GATES, PLANNING_PATIENCE, Rival, leaves_path_to_us};
pub(crate) use self::vector::StateVector;
use crate::gate::{self, Gate};

/// An estimate compares this many ways to grow each block and pass. More come closer to the real plan, but take longer.
const ESTIMATE_BREADTH: usize = 3;

/// Getting a state's memory and clearing it takes as long as this many multiply-adds for each amplitude.
const FIRST_TOUCH_COST: f64 = 30.0;

/// The time to place a gate in a block and to multiply it in.
const SECONDS_PER_GATE: f64 = 1.5e-6;

/// The modelled time to run `gates` on a state vector, or `None` if that does not fit the memory limit.
pub(crate) fn seconds(num_qubits: usize, gates: &[Gate], options: &JobOptions) -> Option<f64> {
    let engine = Engine::new(options).ok()?;
    engine.check_room(num_qubits, 1).ok()?;
    let gates = gate::fuse(num_qubits, gates);
    let limits = engine.limits(num_qubits);
    let passes: f64 = rough_passes(&gates, &limits).iter().map(|pass| limits.cost(pass)).sum();
    let cost = FIRST_TOUCH_COST * (num_qubits as f64).exp2() + passes;
    Some(engine.seconds(num_qubits, cost) + SECONDS_PER_GATE * gates.len() as f64)
}

/// Passes that are quick to find, and cost about as much as those that will run.
fn rough_passes(gates: &[Gate], limits: &Limits) -> Vec<Pass> {
    let limits = Limits { breadth: limits.breadth.min(ESTIMATE_BREADTH), ..*limits };
    fusion::passes(gates, &limits).collect()
}
