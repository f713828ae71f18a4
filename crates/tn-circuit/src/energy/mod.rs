//! The expectation value of a sum of Pauli terms, and its derivatives by the circuit's parameters.
//!
//! | Module | Job |
//! |---|---|
//! | `block`, `fusion` | gates multiplied out by their kinds, and the chain rule back to their angles |
//! | `group`, `cone` | terms that share a light cone, and that cone |
//! | `network`, `shape` | a cone's tensors, in an order that is the same for all cones of its shape |
//! | `search`, `choice` | plans, and the choice between networks and state vectors |
//! | `compiled`, `sum` | the run of one network, and of all side by side |
//! | `states` | the terms that run on state vectors |

mod block;
mod choice;
mod compiled;
mod cone;
mod fusion;
mod group;
mod network;
mod search;
mod shape;
mod states;
mod sum;

use std::fmt;
use std::time::{Duration, Instant};

use tn::{DType, Device, JobOptions, NetworkOptions, Resources};

use self::choice::{Choice, Chooser, Cones};
use self::cone::LinkedBlocks;
use self::group::Group;
use self::search::Search;
use self::states::StateSum;
use self::sum::NetworkSum;
use crate::observable::PauliTerm;
use crate::options::check_options;
use crate::{Circuit, Error, ErrorKind, Observable, Result};

/// Planning gives the threads more cones at a time while a round takes less than this. A shorter time answers Ctrl-C
/// sooner, but makes the threads wait for each other more often.
const ROUND_TIME: Duration = Duration::from_millis(100);

/// How an [`Energy`] is computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EnergyMethod {
    /// Each term is computed from the gates in its light cone.
    LightCones,
    /// One state vector serves all terms, and one sweep back through the circuit gives all derivatives.
    StateVector,
}

impl EnergyMethod {
    /// `light_cones` or `state_vector`.
    pub fn name(self) -> &'static str {
        match self {
            Self::LightCones => "light_cones",
            Self::StateVector => "state_vector",
        }
    }
}

/// The expectation value of an observable as a function of a circuit's parameters. It is planned once.
///
/// ```
/// use tn::{JobOptions, NetworkOptions};
/// use tn_circuit::{CircuitBuilder, GateKind, Observable};
///
/// let mut builder = CircuitBuilder::default();
/// builder.add_qubits(1)?;
/// let theta = builder.parameter("theta");
/// builder.parametric_gate(GateKind::named("ry").unwrap(), &[theta], &[0])?;
/// let observable = Observable::from_strings([("Z", 1.0)])?;
///
/// let mut energy = builder.finish()?.energy(&observable, &JobOptions::new())?;
/// let (value, gradient) = energy.value_and_gradient(&[0.3], &NetworkOptions::new())?;
/// assert!((value - 0.3_f64.cos()).abs() < 1e-14);
/// assert!((gradient[0] + 0.3_f64.sin()).abs() < 1e-14);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Energy {
    circuit: Circuit,
    method: EnergyMethod,
    /// The energy is this constant, plus the networks and the states in multiples of `unit`.
    constant: f64,
    unit: f64,
    networks: NetworkSum,
    states: StateSum,
    device: Device,
    memory_limit: u64,
}

/// What an energy is planned for.
#[derive(Clone, Copy, PartialEq)]
enum Usage {
    /// One value.
    Once,
    /// The values and gradients of an optimisation.
    Often,
}

impl Usage {
    /// A value with its gradient takes about as long as this many values.
    const GRADIENT_PASSES: f64 = 3.0;
    /// An optimisation is taken to have this many steps. More make planning longer, and each step a little shorter.
    const NUM_STEPS: f64 = 100.0;

    fn evaluations(self) -> f64 {
        if self == Self::Often { Self::NUM_STEPS } else { 1.0 }
    }

    /// The time of one evaluation, in units of the value alone.
    fn passes(self) -> f64 {
        if self == Self::Often { Self::GRADIENT_PASSES } else { 1.0 }
    }

    /// The time of all evaluations, in the same units.
    fn runs(self) -> f64 {
        self.evaluations() * self.passes()
    }
}

impl Circuit {
    /// The expectation value of an observable as a function of this circuit's parameters, with its plans.
    ///
    /// The plans follow from the kinds of the gates, and serve all values. The method is chosen by its estimated cost.
    pub fn energy(&self, observable: &Observable, options: &JobOptions) -> Result<Energy> {
        Energy::new(self, observable, None, options)
    }

    /// As [`energy`](Self::energy), by a given method. With light cones, each is then a network, however small it is.
    pub fn energy_by(
        &self,
        method: EnergyMethod,
        observable: &Observable,
        options: &JobOptions,
    ) -> Result<Energy> {
        Energy::new(self, observable, Some(method), options)
    }

    /// The expectation value of an observable, in a circuit that has no parameters.
    pub fn expectation_of(&self, observable: &Observable, options: &JobOptions) -> Result<f64> {
        self.check_bound()?;
        self.energy(observable, options)?.value(&[], options.network_options())
    }
}

impl Energy {
    fn new(
        circuit: &Circuit,
        observable: &Observable,
        method: Option<EnergyMethod>,
        options: &JobOptions,
    ) -> Result<Self> {
        circuit.check_unitary()?;
        observable.check(circuit.num_qubits)?;
        check_options(options)?;
        let dtype = options.chosen_dtype().unwrap_or(DType::C128);
        let mut resources = Resources::new(options.network_options())?;
        let device = resources.device().clone();
        let memory_limit = resources.memory_limit();
        let within = |limit: u64| {
            let network = options.network_options().clone().handle(&device).memory_limit(limit);
            options.clone().dtype(dtype).network(network).or_cache(&circuit.plans)
        };
        let usage = if circuit.parameters.is_empty() { Usage::Once } else { Usage::Often };
        let search = Search::new(within(memory_limit), dtype, usage)?;

        let (constants, mut terms): (Vec<_>, Vec<_>) =
            observable.terms.iter().cloned().partition(|term| term.factors.is_empty());
        let unit = weight_unit(&terms);
        terms.iter_mut().for_each(|term| term.weight /= unit);
        let linked = LinkedBlocks::new(circuit);
        let choice = Chooser::new(&linked, &search, method)?.choose(circuit, terms, &mut resources)?;
        let (chosen, cones, mut states) = match choice {
            Choice::State(whole) => (EnergyMethod::StateVector, Cones::default(), vec![*whole]),
            Choice::Cones(cones) => (EnergyMethod::LightCones, cones, Vec::new()),
        };
        // The networks get the memory that the cones on state vectors leave.
        let mut network_limit = memory_limit;
        for group in cones.states.into_iter().map(Group::new) {
            let cone = linked.cone(&group);
            network_limit = network_limit.saturating_sub(states::held_bytes(cone.qubits.len(), dtype) as u64);
            states.push(linked.cut_out(&cone, &group));
        }
        let states = StateSum::new(states, &within(memory_limit), &mut resources)?;
        let search = Search::new(within(network_limit), dtype, usage)?;
        Ok(Self {
            circuit: circuit.clone(),
            method: method.unwrap_or(chosen),
            constant: constants.iter().fold(0.0, |sum, term| sum + term.weight),
            unit,
            networks: NetworkSum::new(cones.shapes, cones.networks, &linked.blocks, &search)?,
            states,
            device,
            memory_limit,
        })
    }

    /// How it is computed.
    pub fn method(&self) -> EnergyMethod {
        self.method
    }

    /// The names of the parameters, in the order of their values and of the gradient.
    pub fn parameters(&self) -> &[String] {
        self.circuit.parameters()
    }

    /// The energy where the parameters have these values.
    ///
    /// `options` give the progress callback and the cancel flag. The device and the limit are those it was planned for.
    pub fn value(&mut self, values: &[f64], options: &NetworkOptions) -> Result<f64> {
        self.evaluate(values, None, options)
    }

    /// The energy and its derivative by each parameter, with the arguments of [`value`](Self::value).
    ///
    /// A derivative that is not finite, such as that of a square root at 0, is an error.
    pub fn value_and_gradient(
        &mut self,
        values: &[f64],
        options: &NetworkOptions,
    ) -> Result<(f64, Vec<f64>)> {
        let mut gradient = vec![0.0; values.len()];
        let value = self.evaluate(values, Some(&mut gradient), options)?;
        match gradient.iter().position(|slope| !slope.is_finite()) {
            None => Ok((value, gradient)),
            Some(index) => Err(Error::Query(
                ErrorKind::Numerical,
                format!(
                    "the energy has no finite derivative by '{}' where that is {}",
                    self.parameters()[index],
                    values[index]
                ),
            )),
        }
    }

    fn evaluate(
        &mut self,
        values: &[f64],
        mut gradient: Option<&mut [f64]>,
        options: &NetworkOptions,
    ) -> Result<f64> {
        self.circuit.check_values(values)?;
        let options = options.clone().handle(&self.device).memory_limit(self.memory_limit);
        let mut resources = Resources::new(&options)?;
        let networks = self.networks.evaluate(values, gradient.as_deref_mut(), &options, &mut resources)?;
        let states = self.states.evaluate(values, gradient.as_deref_mut(), &mut resources)?;
        gradient.into_iter().flatten().for_each(|slope| *slope *= self.unit);
        let value = self.constant + self.unit * networks + self.unit * states;
        if !value.is_finite() {
            return Err(Error::Query(
                ErrorKind::Numerical,
                "the energy or a part of it is beyond the floating range".into(),
            ));
        }
        Ok(value)
    }
}

impl fmt::Debug for Energy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Energy")
            .field("method", &self.method)
            .field("num_parameters", &self.parameters().len())
            .finish_non_exhaustive()
    }
}

/// A power of two near the largest weight. Dividing by it changes no digit, and brings weights in any physical unit
/// into the range of single precision.
fn weight_unit(terms: &[PauliTerm]) -> f64 {
    /// The bits of a double that hold its exponent.
    const EXPONENT_BITS: u64 = f64::INFINITY.to_bits();
    let largest = terms.iter().map(|term| term.weight.abs()).fold(f64::MIN_POSITIVE, f64::max);
    f64::from_bits(largest.to_bits() & EXPONENT_BITS)
}

/// The result of `work` for each item of a job that is being planned, computed on the device's threads.
fn map_in_rounds<'a, T: Sync, U: Send>(
    items: &'a [T],
    resources: &mut Resources,
    work: impl Fn(&'a T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    let mut slots: Vec<_> = items.iter().map(|item| (item, None)).collect();
    let mut rest = &mut slots[..];
    let mut round_len = resources.device().threads().max(1);
    while !rest.is_empty() {
        resources.report(0.0)?;
        let start = Instant::now();
        let (round, later) = rest.split_at_mut(round_len.min(rest.len()));
        resources.for_each(round, |_, (item, result)| work(item).map(|found| *result = Some(found)))?;
        if start.elapsed() < ROUND_TIME {
            round_len *= 2;
        }
        rest = later;
    }
    Ok(slots.into_iter().filter_map(|(_, result)| result).collect())
}
