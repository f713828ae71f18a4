//! An energy and all its derivatives, from one sweep forward and one back.
//!
//! The circuit makes the *ket*, and the observable turns that into the *bra*. Both are then taken back through the
//! circuit, block by block. Where they stand on the two sides of a block, their outer product on its qubits is its
//! *environment*, from which the derivatives of all its gates follow with no further look at the states.

use tn::{Complex64, JobOptions, Resources, Tensor};

use super::engine::Engine;
use super::fusion::{self, Limits};
use super::paulis::PauliSum;
use super::scalar::{Amplitude, with_amplitude};
use super::sweep::{Context, Step, Sweep};
use super::tiles::ScratchPool;
use super::vector;
use crate::gate::{self, Gate};
use crate::operation::{Operation, ParametricGate};
use crate::{Circuit, Observable, Result};

/// The way back takes this many times as long as the way forward: two states are undone, and then multiplied.
const BACKWARD_COST: f64 = 3.0;
/// Starting a block that has been planned takes as long as this many multiply-adds.
const PLANNED_SETUP_COST: f64 = 5e3;
/// The time to compute a gate's matrix and to multiply it into its block.
const SECONDS_PER_GATE: f64 = 0.3e-6;

/// The expectation value of an observable as a function of a circuit's parameters.
///
/// It holds one state, and a second from the first gradient on.
pub(crate) struct Adjoint {
    circuit: Circuit,
    engine: Engine,
    pool: ScratchPool,
    /// The gates at the latest values.
    gates: Vec<Gate>,
    /// For each gate, its angles if they depend on parameters.
    parametric: Vec<Option<ParametricGate>>,
    sweeps: Vec<Sweep>,
    observable: PauliSum,
    /// The modelled times of the way forward and of the observable, in multiply-adds.
    costs: [f64; 2],
    /// The ket and the bra, once they have been needed.
    states: Vec<Tensor>,
}

/// A circuit's gates with the zeros that they have for all values, and the angles of those that have parameters.
fn patterns(circuit: &Circuit) -> (Vec<Gate>, Vec<Option<ParametricGate>>) {
    let mut gates = Vec::new();
    let mut parametric = Vec::new();
    let mut constants = Vec::new();
    for operation in circuit.operations.iter().map(Some).chain([None]) {
        let next = match operation {
            Some(Operation::Gate(gate)) => {
                constants.push(gate.clone());
                continue;
            }
            Some(Operation::Parametric(gate)) => Some(gate),
            Some(_) => continue,
            None => None,
        };
        gates.extend(gate::fuse(circuit.num_qubits, &std::mem::take(&mut constants)));
        parametric.resize(gates.len(), None);
        gates.extend(next.map(ParametricGate::pattern));
        parametric.resize(gates.len(), next.cloned());
    }
    (gates, parametric)
}

impl Adjoint {
    /// The modelled time of one value with its gradient, or `None` if the states do not fit the memory limit.
    pub(crate) fn seconds(circuit: &Circuit, observable: &Observable, options: &JobOptions) -> Option<f64> {
        let num_qubits = circuit.num_qubits;
        let engine = Self::checked_engine(circuit, observable, options).ok()?;
        let gates = patterns(circuit).0;
        let num_ways = if circuit.parameters.is_empty() { 1.0 } else { 1.0 + BACKWARD_COST };
        let observable_cost =
            PauliSum::new(num_qubits, &observable.terms).cost() * (num_qubits as f64).exp2();
        let limits = engine.limits(num_qubits);
        let planned = Limits { setup_cost: PLANNED_SETUP_COST, ..limits };
        let cost: f64 = super::rough_passes(&gates, &limits).iter().map(|pass| planned.cost(pass)).sum();
        let one_way = engine.seconds(num_qubits, cost) + SECONDS_PER_GATE * gates.len() as f64;
        Some(num_ways * one_way + engine.seconds(num_qubits, observable_cost))
    }

    fn checked_engine(circuit: &Circuit, observable: &Observable, options: &JobOptions) -> Result<Engine> {
        circuit.check_unitary()?;
        observable.check(circuit.num_qubits)?;
        let engine = Engine::new(options)?;
        engine.check_room(circuit.num_qubits, if circuit.parameters.is_empty() { 1 } else { 2 })?;
        Ok(engine)
    }

    /// Checks the circuit, the observable and the memory limit, and plans the sweeps.
    pub(crate) fn new(circuit: &Circuit, observable: &Observable, options: &JobOptions) -> Result<Self> {
        let num_qubits = circuit.num_qubits;
        let engine = Self::checked_engine(circuit, observable, options)?;
        let mut resources = Resources::new(options.network_options())?;
        let (gates, parametric) = patterns(circuit);
        let limits = engine.limits(num_qubits);
        let mut sweeps = Vec::new();
        let mut forward_cost = 0.0;
        for pass in fusion::passes(&gates, &limits) {
            resources.report(0.0)?;
            forward_cost += limits.cost(&pass);
            sweeps.push(Sweep::new(&pass, num_qubits, &gates));
        }
        let observable = PauliSum::new(num_qubits, &observable.terms);
        Ok(Self {
            circuit: circuit.clone(),
            engine,
            pool: ScratchPool::default(),
            gates,
            parametric,
            sweeps,
            costs: [forward_cost, observable.cost() * (num_qubits as f64).exp2()],
            observable,
            states: Vec::new(),
        })
    }

    /// The energy where the parameters have these values.
    pub(crate) fn value(&mut self, values: &[f64], resources: &mut Resources) -> Result<f64> {
        Ok(self.run(values, false, resources)?.0)
    }

    /// The energy, and its derivative by each parameter.
    pub(crate) fn value_and_gradient(
        &mut self,
        values: &[f64],
        resources: &mut Resources,
    ) -> Result<(f64, Vec<f64>)> {
        self.run(values, !values.is_empty(), resources)
    }

    fn run(&mut self, values: &[f64], goes_back: bool, resources: &mut Resources) -> Result<(f64, Vec<f64>)> {
        self.circuit.check_values(values)?;
        for (gate, parametric) in self.gates.iter_mut().zip(&self.parametric) {
            if let Some(parametric) = parametric {
                *gate = parametric.at(values);
            }
        }
        let mut states = std::mem::take(&mut self.states);
        while states.len() <= usize::from(goes_back) {
            let shape = [1 << self.circuit.num_qubits];
            states.push(Tensor::empty(&shape, self.engine.dtype, self.engine.host.device())?);
        }
        vector::reset(&mut states[0])?;
        let (ket, others) = states.split_at_mut(1);
        let outcome = with_amplitude!(self.engine.dtype, T => {
            let bra = if goes_back { others[0].as_mut_slice::<T>()? } else { &mut [] };
            self.sweep(values, ket[0].as_mut_slice::<T>()?, bra, resources)
        });
        self.states = states;
        outcome
    }

    /// The value and the gradient, from a ket that is all zeros. With an empty bra, the gradient is left at zero.
    fn sweep<T: Amplitude>(
        &self,
        values: &[f64],
        ket: &mut [T],
        bra: &mut [T],
        resources: &mut Resources,
    ) -> Result<(f64, Vec<f64>)> {
        let [forward_cost, observable_cost] = self.costs;
        let backward_cost = if bra.is_empty() { 0.0 } else { BACKWARD_COST * forward_cost };
        let mut done = 0.0;
        let mut advance = |cost: f64| {
            let before = done;
            done += cost / (forward_cost + observable_cost + backward_cost);
            [before, done]
        };
        let Self { engine, pool, .. } = self;
        let num_sweeps = self.sweeps.len() as f64;

        let mut support = 0;
        for sweep in &self.sweeps {
            let context = Context { engine, pool, resources, progress: advance(forward_cost / num_sweeps) };
            sweep.forward(&sweep.tables(&self.gates), ket, support, context)?;
            support |= sweep.flipped;
        }
        let value = self.observable.apply(ket, bra, engine, resources, advance(observable_cost))?;

        let mut gradient = vec![0.0; values.len()];
        let is_wanted =
            |step: &Step| step.table.positions().any(|position| self.parametric[position].is_some());
        let first_wanted =
            self.sweeps.iter().take_while(|sweep| bra.is_empty() || !sweep.steps.iter().any(is_wanted));
        for sweep in self.sweeps[first_wanted.count()..].iter().rev() {
            let context = Context { engine, pool, resources, progress: advance(backward_cost / num_sweeps) };
            let tables = sweep.tables(&self.gates);
            let environments = sweep.backward(&tables, [&mut *ket, &mut *bra], is_wanted, context)?;
            for ((step, entries), environment) in sweep.steps.iter().zip(tables).zip(environments) {
                let is_wanted = |position: usize| self.parametric[position].is_some();
                step.table.share_out(&self.gates, entries, environment, is_wanted, |position, own| {
                    self.add_gradient(position, own, values, &mut gradient);
                });
            }
        }
        Ok((value, gradient))
    }

    /// Adds what the gate at `position` gives to the gradient, from the environment of its matrix.
    fn add_gradient(&self, position: usize, environment: &[Complex64], values: &[f64], gradient: &mut [f64]) {
        let Some(gate) = &self.parametric[position] else { return };
        for (number, angle) in gate.angles.iter().enumerate().filter(|(_, angle)| angle.constant().is_none())
        {
            let derivative = gate.derivative(values, number);
            let overlap: f64 =
                environment.iter().zip(derivative.entries()).map(|(a, b)| (a.conj() * b).re).sum();
            angle.add_gradient(values, 2.0 * overlap, gradient);
        }
    }
}
