//! The sum of the terms that are computed on state vectors.

use tn::{DType, JobOptions, Resources};

use super::map_in_rounds;
use crate::state::Adjoint;
use crate::{Circuit, Error, Observable, Result};

/// State vectors of up to this many qubits get a thread each. A larger one has enough work to share among the threads,
/// and would delay Ctrl-C.
const MAX_SHARED_QUBITS: usize = 14;
/// Each thread runs this many small state vectors between two reports. Fewer answer Ctrl-C sooner, but make the threads
/// wait for each other more often.
const STATES_PER_ROUND: usize = 8;
/// The adjoint method holds two state vectors, and its buffers are no larger than those.
const VECTORS_HELD: f64 = 4.0;

/// A bound on the bytes that the terms on one state vector hold between evaluations.
pub(super) fn held_bytes(num_qubits: usize, dtype: DType) -> f64 {
    VECTORS_HELD * dtype.size() as f64 * (num_qubits as f64).exp2()
}

/// Observables of circuits that take the same values.
pub(super) struct StateSum {
    /// The first `num_shared` run side by side.
    states: Vec<Adjoint>,
    num_shared: usize,
}

impl StateSum {
    pub(super) fn new(
        mut parts: Vec<(Circuit, Observable)>,
        options: &JobOptions,
        resources: &mut Resources,
    ) -> Result<Self> {
        parts.sort_by_key(|(circuit, _)| circuit.num_qubits);
        let num_small = parts.partition_point(|(circuit, _)| circuit.num_qubits <= MAX_SHARED_QUBITS);
        let num_shared = if num_small > 1 { num_small } else { 0 };
        let quiet = options.clone().network(resources.quiet_options());
        let mut states = map_in_rounds(&parts[..num_shared], resources, |(circuit, observable)| {
            Adjoint::new(circuit, observable, &quiet)
        })?;
        for (circuit, observable) in &parts[num_shared..] {
            states.push(Adjoint::new(circuit, observable, options)?);
        }
        Ok(Self { states, num_shared })
    }

    /// The sum where the parameters have these values. Its derivatives are added to `gradient`, if there is one.
    pub(super) fn evaluate(
        &mut self,
        values: &[f64],
        mut gradient: Option<&mut [f64]>,
        resources: &mut Resources,
    ) -> Result<f64> {
        let wants_gradient = gradient.is_some();
        let run = |state: &mut Adjoint, resources: &mut Resources| match wants_gradient {
            true => state.value_and_gradient(values, resources),
            false => Ok((state.value(values, resources)?, Vec::new())),
        };
        let mut total = 0.0;
        let mut add = |(value, slopes): (f64, Vec<f64>)| {
            total += value;
            let sums = gradient.iter_mut().flat_map(|gradient| gradient.iter_mut());
            sums.zip(slopes).for_each(|(sum, slope)| *sum += slope);
        };
        let (shared, alone) = self.states.split_at_mut(self.num_shared);
        let round_len = STATES_PER_ROUND * resources.device().threads().max(1);
        for (number, round) in shared.chunks_mut(round_len).enumerate() {
            resources.report((number * round_len) as f64 / self.num_shared as f64)?;
            let mut tasks: Vec<_> = round.iter_mut().map(|state| (state, (0.0, Vec::new()))).collect();
            resources.for_each(&mut tasks, |_, (state, result)| {
                *result = run(state, &mut Resources::new(&resources.quiet_options())?)?;
                Ok::<(), Error>(())
            })?;
            tasks.into_iter().for_each(|(_, result)| add(result));
        }
        for state in alone {
            add(run(state, resources)?);
        }
        Ok(total)
    }
}
