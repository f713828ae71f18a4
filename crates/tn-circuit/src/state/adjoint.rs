//! An energy and all its derivatives, from one sweep forward and one back.

use smallvec::smallvec;
use tn::{JobOptions, Resources};

use super::vector::{StateVector, check_room};
use crate::gate::Gate;
use crate::matrix::ZERO;
use crate::operation::Operation;
use crate::{Circuit, Observable, Result};

/// The expectation value of an observable as a function of a circuit's parameters.
pub(crate) struct Adjoint {
    circuit: Circuit,
    observable: Observable,
    options: JobOptions,
}

impl Adjoint {
    /// The modelled time of one value with its gradient, or `None` if the states do not fit the memory limit.
    pub(crate) fn seconds(circuit: &Circuit, observable: &Observable, options: &JobOptions) -> Option<f64> {
        check_room(circuit.num_qubits, 4, &Resources::new(options.network_options()).ok()?).ok()?;
        let passes = 4 * circuit.num_gates() + 5 * observable.num_terms();
        Some(passes as f64 * (1e-6 + 2e-10 * (circuit.num_qubits as f64).exp2()))
    }

    /// Checks the circuit, the observable and the memory limit, and plans the sweeps.
    pub(crate) fn new(circuit: &Circuit, observable: &Observable, options: &JobOptions) -> Result<Self> {
        circuit.check_unitary()?;
        observable.check(circuit.num_qubits)?;
        check_room(circuit.num_qubits, 4, &Resources::new(options.network_options())?)?;
        Ok(Self { circuit: circuit.clone(), observable: observable.clone(), options: options.clone() })
    }

    /// The energy where the parameters have these values.
    pub(crate) fn value(&mut self, values: &[f64], resources: &mut Resources) -> Result<f64> {
        let [ket, bra] = self.final_states(values, resources)?;
        Ok(overlap(&bra, &ket))
    }

    /// The energy, and its derivative by each parameter.
    pub(crate) fn value_and_gradient(
        &mut self,
        values: &[f64],
        resources: &mut Resources,
    ) -> Result<(f64, Vec<f64>)> {
        let [mut ket, mut bra] = self.final_states(values, resources)?;
        let value = overlap(&bra, &ket);
        let mut gradient = vec![0.0; values.len()];
        for operation in self.circuit.operations.iter().rev() {
            resources.report(1.0)?;
            let gate = match operation {
                Operation::Gate(gate) => gate.clone(),
                Operation::Parametric(gate) => gate.at(values),
                _ => continue,
            };
            let inverse = Gate { matrix: gate.matrix.adjoint(), ..gate };
            ket.apply_gate(&inverse, false);
            if let Operation::Parametric(gate) = operation {
                for (position, angle) in gate.angles.iter().enumerate() {
                    let mut moved = ket.clone();
                    let matrix = gate.derivative(values, position);
                    moved.apply_gate(&Gate { qubits: gate.qubits.clone(), matrix }, true);
                    angle.add_gradient(values, 2.0 * overlap(&bra, &moved), &mut gradient);
                }
            }
            bra.apply_gate(&inverse, false);
        }
        Ok((value, gradient))
    }

    /// The circuit's final state, and the observable applied to it.
    fn final_states(&self, values: &[f64], resources: &mut Resources) -> Result<[StateVector; 2]> {
        let mut ket = StateVector::zeros(self.circuit.num_qubits, &self.options)?;
        ket.apply(&self.circuit.bind(values)?.gates()?, resources)?;
        let mut bra = ket.clone();
        bra.amplitudes.fill(ZERO);
        for term in &self.observable.terms {
            let mut moved = ket.clone();
            for &(qubit, pauli) in &term.factors {
                moved.apply_gate(&Gate { qubits: smallvec![qubit], matrix: pauli.matrix() }, false);
            }
            for (sum, amplitude) in bra.amplitudes.iter_mut().zip(&moved.amplitudes) {
                *sum += term.weight * amplitude;
            }
        }
        Ok([ket, bra])
    }
}

fn overlap(bra: &StateVector, ket: &StateVector) -> f64 {
    bra.amplitudes.iter().zip(&ket.amplitudes).map(|(a, b)| (a.conj() * b).re).sum()
}
