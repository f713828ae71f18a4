//! Matrix product states: approximate answers for circuits that are too deep to contract exactly.
//!
//! Gates take this way to a state:
//!
//! | Module | Job |
//! |---|---|
//! | `arrange` | chooses the order in which the qubits start |
//! | `wires`, `route` | choose the next gate among those that commute, and add swaps |
//! | `strain` | models the entanglement that a route causes |
//! | `schedule` | merges the gates into steps, and sorts those into layers |
//! | `evolve` | runs the steps of a layer side by side, within the memory limit |
//! | `step`, `split`, `schmidt` | compute and truncate the new sites of one step |
//! | `chain` | holds the sites, and restores their canonical form |

mod amplitudes;
mod arrange;
mod budget;
mod chain;
mod circuits;
mod environment;
mod evolve;
mod graph;
mod measure;
mod options;
mod pair;
mod prefixes;
mod route;
mod schedule;
mod schmidt;
mod site;
mod split;
mod step;
mod strain;
mod tensors;
mod wires;

use std::borrow::Cow;
use std::fmt;
use std::sync::OnceLock;

use tn::wording::counted;
use tn::{Complex64, DType, JobOptions, NetworkOptions, Resources, Tensor};

use self::budget::Budget;
use self::chain::{Chain, Order};
pub use self::options::MpsOptions;
use crate::sample::random;
use crate::{Circuit, CircuitBuilder, Error, ErrorKind, Observable, Result, Shots, gate, strings};

/// A normalised state of qubits, as a chain of tensors whose bonds are truncated.
///
/// The chain has the qubits in an order of its own, which gates change. Arguments and results are in the user's order.
/// A call that fails or is cancelled leaves the state as it was. A clone shares the tensors until either changes.
///
/// ```
/// use tn::JobOptions;
/// use tn_circuit::{CircuitBuilder, GateKind, MpsOptions, Observable};
///
/// let [h, cx] = ["h", "cx"].map(|name| GateKind::named(name).unwrap());
/// let mut builder = CircuitBuilder::default();
/// builder.add_qubits(50)?;
/// builder.gate(h, &[], &[0])?;
/// for qubit in 1..50 {
///     builder.gate(cx, &[], &[qubit - 1, qubit])?;
/// }
/// let state = builder.finish()?.mps(&MpsOptions::new().max_extent(8), &JobOptions::new())?;
/// assert_eq!(state.fidelity(), 1.0);
/// let ends = Observable::from_terms([("ZZ", [0, 49], 1.0)])?;
/// assert!((state.expectation(&ends)? - 1.0).abs() < 1e-12);
/// assert_eq!(state.sample(100, 1)?.counts().len(), 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Mps {
    chain: Chain,
    /// The same state in canonical form, once a question has needed that and `chain` is not in it. Gates go on from
    /// `chain`, so asking a question changes no later result.
    canonical: OnceLock<Chain>,
    limits: MpsOptions,
    /// The device, the memory limit and the watchers.
    network: NetworkOptions,
    memory_limit: u64,
}

impl Mps {
    /// The state in which every qubit is 0. It keeps the type, the device and the memory limit of `options`.
    ///
    /// A state computes in its own type, so a `compute_type` of another precision is refused.
    pub fn zeros(num_qubits: usize, limits: &MpsOptions, options: &JobOptions) -> Result<Self> {
        limits.check()?;
        if !(1..=CircuitBuilder::MAX_QUBITS).contains(&num_qubits) {
            let most = CircuitBuilder::MAX_QUBITS;
            return Err(Error::Query(
                ErrorKind::Limit,
                format!("a state has from 1 to {most} qubits, not {num_qubits}"),
            ));
        }
        let dtype = options.chosen_dtype().unwrap_or(DType::C128);
        if !dtype.is_complex() {
            return Err(Error::Query(
                ErrorKind::Type,
                format!("a state needs complex64 or complex128, not {dtype}"),
            ));
        }
        let resources = Resources::new(options.network_options())?;
        crate::options::check_arithmetic("a matrix product state", &resources, dtype)?;
        Ok(Self {
            chain: Chain::zeros(Order::natural(num_qubits), dtype, resources.device())?,
            canonical: OnceLock::new(),
            limits: *limits,
            network: options.network_options().clone().handle(resources.device()),
            memory_limit: resources.memory_limit(),
        })
    }

    /// The state of these tensors, one for each qubit, whose axes are the left bond, the qubit and the right bond.
    ///
    /// They need not be in a canonical form. The state is normalised, keeps its phase, and is truncated as `limits`
    /// say.
    pub fn from_tensors(tensors: Vec<Tensor>, limits: &MpsOptions, options: &JobOptions) -> Result<Self> {
        let mut state = Self::zeros(tensors.len(), limits, options)?;
        tensors::check(&tensors)?;
        let model = &state.chain.sites()[0];
        let mut resources = state.resources()?;
        let mut budget = Budget::new(&mut resources);
        state.chain = tensors::chain_of(tensors, limits, model.dtype(), model.device(), &mut budget)?;
        Ok(state)
    }

    /// Gives later calls the progress callback and the cancel flag of `options`, in place of those so far.
    pub fn watch(&mut self, options: &NetworkOptions) {
        self.network = options.clone().handle(self.chain.sites()[0].device()).memory_limit(self.memory_limit);
    }

    /// The number of qubits.
    pub fn num_qubits(&self) -> usize {
        self.chain.sites().len()
    }

    /// An estimate of the squared overlap with the exact state: the product of the weights that all truncations kept.
    ///
    /// It is 1 if nothing was truncated. It is not a bound, since the errors of several truncations may add up.
    pub fn fidelity(&self) -> f64 {
        self.chain.fidelity
    }

    /// The qubits in the order that they now have in the chain.
    pub fn qubit_order(&self) -> &[usize] {
        self.chain.order.qubits()
    }

    /// The extent of each bond between neighbours in the [`qubit_order`](Self::qubit_order).
    pub fn bond_extents(&self) -> Vec<usize> {
        self.chain.sites()[1..].iter().map(|site| site.shape()[0]).collect()
    }

    /// Applies the gates and the global phase of a unitary circuit on as many qubits.
    ///
    /// Final measurements are ignored, and a reset is refused unless its qubit is 0 already.
    /// A swap that is the only gate just exchanges the names of two tensors.
    /// The old tensors count against the memory limit until the call ends.
    pub fn apply(&mut self, circuit: &Circuit) -> Result<()> {
        self.check_size("circuit", circuit.num_qubits)?;
        let gates = gate::fuse(circuit.num_qubits, &circuit.gates()?);
        let limits = self.limits;
        self.change(|chain, budget| {
            measure::check_resets(chain, circuit, budget)?;
            evolve::apply_in_best_order(chain, &gates, &limits, budget)?;
            chain.turn(circuit.phase)
        })
    }

    /// Measures a qubit, and leaves the state that belongs to the outcome. Each measurement needs a seed of its own.
    pub fn measure(&mut self, qubit: usize, seed: u64) -> Result<bool> {
        self.check_qubit(qubit)?;
        self.change(|chain, budget| {
            let one = measure::probability_of_one(chain, qubit, budget)?;
            let outcome = random::stream(seed, qubit as u64).f64() < one;
            measure::collapse(chain, qubit, outcome, if outcome { one } else { 1.0 - one })?;
            Ok(outcome)
        })
    }

    /// The amplitude of each bit string, on the host, as [`Circuit::amplitudes`] gives them. A `*` leaves a qubit open.
    pub fn amplitudes(&self, bit_strings: &[impl AsRef<str>]) -> Result<Tensor> {
        let bit_strings = strings::bits(bit_strings, self.num_qubits())?;
        self.ask(|chain, budget| amplitudes::amplitudes(chain, &bit_strings, budget))
    }

    /// The expectation value of a sum of Pauli strings.
    pub fn expectation(&self, observable: &Observable) -> Result<f64> {
        observable.check(self.num_qubits())?;
        self.ask(|chain, budget| environment::expectation(chain, observable, budget))
    }

    /// Independent outcomes of measuring every qubit, with one column for each. The state does not change.
    pub fn sample(&self, shots: usize, seed: u64) -> Result<Shots> {
        let table_bytes = Shots::check_size(shots, self.num_qubits(), self.memory_limit)?;
        let qubits: Vec<usize> = (0..self.num_qubits()).collect();
        self.ask(|chain, budget| {
            budget.hold(table_bytes as f64);
            Ok(Shots::new(shots, qubits.len(), measure::draw(chain, &qubits, shots, seed, budget)?))
        })
    }

    /// The inner product `<self|other>`. If the chains' orders differ, a copy of `other` is reordered exactly.
    pub fn overlap(&self, other: &Self) -> Result<Complex64> {
        self.check_size("other state", other.num_qubits())?;
        self.ask(|bra, budget| {
            budget.hold(bra.bytes());
            let ket = in_order(other.canonical(budget)?, &bra.order, budget)?;
            environment::overlap(bra, &ket, budget)
        })
    }

    /// The entanglement entropy, in bits, between the qubits up to `k` and the later ones, for each `k` but the last.
    ///
    /// It reorders a copy of the chain, as [`tensors`](Self::tensors) does.
    pub fn entropies(&self) -> Result<Vec<f64>> {
        self.ask(|chain, budget| {
            let chain = in_order(chain, &Order::natural(self.num_qubits()), budget)?;
            tensors::entropies(&chain, budget)
        })
    }

    /// The tensor of each qubit, on the state's device, whose axes are the left bond, the qubit and the right bond.
    ///
    /// They are in right-canonical form. If the [`qubit_order`](Self::qubit_order) is not the user's, a copy of the
    /// chain is reordered with no truncation, which may take its bonds far past `max_extent`.
    pub fn tensors(&self) -> Result<Vec<Tensor>> {
        self.canonical_tensors(0)
    }

    /// The [`tensors`](Self::tensors) with the centre of orthogonality moved to the qubit `centre`.
    ///
    /// Those before it are left isometries, and those after it are right isometries.
    pub fn canonical_tensors(&self, centre: usize) -> Result<Vec<Tensor>> {
        self.check_qubit(centre)?;
        self.ask(|chain, budget| {
            let chain = in_order(chain, &Order::natural(self.num_qubits()), budget)?;
            tensors::centred_at(&chain, centre, budget)
        })
    }

    /// The right-canonical [`tensors`](Self::tensors) as they lie in the [`qubit_order`](Self::qubit_order).
    ///
    /// Nothing is reordered, so the bonds stay within their limits.
    pub fn tensors_in_chain_order(&self) -> Result<Vec<Tensor>> {
        self.ask(|chain, _| Ok(chain.sites().to_vec()))
    }

    /// The [`entropies`](Self::entropies) of the bonds between neighbours in the [`qubit_order`](Self::qubit_order).
    pub fn entropies_in_chain_order(&self) -> Result<Vec<f64>> {
        self.ask(tensors::entropies)
    }

    fn resources(&self) -> Result<Resources> {
        Ok(Resources::new(&self.network)?)
    }

    /// Runs `work` on a copy of the chain, which takes the chain's place if all goes well.
    fn change<T>(&mut self, work: impl FnOnce(&mut Chain, &mut Budget<'_>) -> Result<T>) -> Result<T> {
        self.canonical.take();
        let mut resources = self.resources()?;
        let mut budget = Budget::new(&mut resources);
        budget.hold(self.chain.bytes());
        let mut chain = self.chain.clone();
        let result = work(&mut chain, &mut budget)?;
        self.chain = chain;
        Ok(result)
    }

    /// Puts a `question` to the chain in canonical form.
    fn ask<T>(&self, question: impl FnOnce(&Chain, &mut Budget<'_>) -> Result<T>) -> Result<T> {
        let mut resources = self.resources()?;
        let mut budget = Budget::new(&mut resources);
        question(self.canonical(&mut budget)?, &mut budget)
    }

    fn canonical(&self, budget: &mut Budget<'_>) -> Result<&Chain> {
        if self.chain.is_canonical() {
            return Ok(&self.chain);
        }
        budget.hold(self.chain.bytes());
        if let Some(chain) = self.canonical.get() {
            return Ok(chain);
        }
        budget.check(self.chain.bytes(), || "the canonical form of the state".into(), "raise the limit")?;
        let mut chain = self.chain.clone();
        chain.canonicalise(budget)?;
        Ok(self.canonical.get_or_init(|| chain))
    }

    /// Checks that something, which a message calls `what`, has as many qubits as the state.
    fn check_size(&self, what: &str, num_qubits: usize) -> Result<()> {
        if num_qubits == self.num_qubits() {
            return Ok(());
        }
        let given = counted(num_qubits, "qubit");
        Err(Error::Query(
            ErrorKind::Shape,
            format!("the {what} has {given}, but the state has {}", self.num_qubits()),
        ))
    }

    fn check_qubit(&self, qubit: usize) -> Result<()> {
        if qubit < self.num_qubits() {
            return Ok(());
        }
        Err(Error::Query(
            ErrorKind::OutOfRange,
            format!("there is no qubit {qubit} in a state of {}", counted(self.num_qubits(), "qubit")),
        ))
    }
}

/// A canonical chain with its qubits in this order, and still canonical.
fn in_order<'a>(chain: &'a Chain, order: &Order, budget: &mut Budget<'_>) -> Result<Cow<'a, Chain>> {
    if chain.order == *order {
        return Ok(Cow::Borrowed(chain));
    }
    budget.hold(chain.bytes());
    let mut chain = chain.clone();
    evolve::reorder(&mut chain, order, budget)?;
    chain.canonicalise(budget)?;
    budget.begin(1.0..1.0);
    Ok(Cow::Owned(chain))
}

impl fmt::Debug for Mps {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mps")
            .field("num_qubits", &self.num_qubits())
            .field("max_extent", &self.chain.max_extent())
            .field("fidelity", &self.fidelity())
            .finish_non_exhaustive()
    }
}
