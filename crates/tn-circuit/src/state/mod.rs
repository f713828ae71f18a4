//! Circuits run on a whole state vector.

mod adjoint;
mod vector;

use tn::{JobOptions, Resources};

pub(crate) use self::adjoint::Adjoint;
pub(crate) use self::vector::StateVector;
use crate::gate::Gate;

/// The modelled time for one gate on one amplitude.
const SECONDS_PER_AMPLITUDE: f64 = 1e-10;

/// The modelled time to run `gates` on a state vector, or `None` if that does not fit the memory limit.
pub(crate) fn seconds(num_qubits: usize, gates: &[Gate], options: &JobOptions) -> Option<f64> {
    let resources = Resources::new(options.network_options()).ok()?;
    vector::check_room(num_qubits, 2, &resources).ok()?;
    Some((gates.len() + 1) as f64 * (1e-6 + SECONDS_PER_AMPLITUDE * (num_qubits as f64).exp2()))
}
