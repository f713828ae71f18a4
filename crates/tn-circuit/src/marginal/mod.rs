//! The state of a few qubits: their reduced density matrix, and the probabilities of their outcomes.
//!
//! Both are the product of the state and its conjugate, summed over the other qubits. Only the gates in the light
//! cone count. They stay a network, or are run on a state vector of the cone's qubits if that is modelled faster.

use tn::plan::{Bytes, Structure};
use tn::wording::counted;
use tn::{DType, JobOptions, Network, Op, Operand, Resources, Tensor};

use crate::contraction::ContractionBuilder;
use crate::gate::{self, Action, Gate};
use crate::matrix::Matrix;
use crate::node::{self, Node};
use crate::options::{allows_width, check_options};
use crate::sample::meter::Meter;
use crate::sample::search;
use crate::simplify::Simplifier;
use crate::state::{self, StateVector};
use crate::{Circuit, Contraction, Error, ErrorKind, Result, wires};

/// The time to lay, simplify and plan the two tensors of one gate. A higher figure takes the state vector more often
/// without a look at the network.
const NETWORK_GATE_SECONDS: f64 = 40e-6;
/// The time for each amplitude to multiply a state vector by its conjugate, at least: that of reading it.
const READ_SECONDS: f64 = 1e-9;
/// The time of one multiply-add in that product.
const MULTIPLY_ADD_SECONDS: f64 = 1e-10;

impl Circuit {
    /// The reduced density matrix of `k` distinct qubits in the final state, with `2^k` rows and columns. The first
    /// of `qubits` is the high bit of an index.
    pub fn reduced_density_matrix(&self, qubits: &[usize], options: &JobOptions) -> Result<Tensor> {
        let entries = self.marginal(qubits, Entries::All, options)?;
        Ok(entries.reshape(&[1 << qubits.len(); 2])?)
    }

    /// The probability of each outcome of measuring some distinct qubits at the end. The result is real, and has one
    /// axis of extent 2 for each of `qubits`.
    pub fn probabilities(&self, qubits: &[usize], options: &JobOptions) -> Result<Tensor> {
        // The entries are real and not negative but for rounding, which their magnitudes leave out.
        Ok(Tensor::map(Op::Abs, &[(&self.marginal(qubits, Entries::Diagonal, options)?).into()])?)
    }

    /// Some entries of the reduced density matrix, with an axis of extent 2 for each bit of their indices.
    fn marginal(&self, qubits: &[usize], entries: Entries, options: &JobOptions) -> Result<Tensor> {
        let gates = self.gates()?;
        check_options(options)?;
        check_qubits(qubits, self.num_qubits)?;
        let mut resources = Resources::new(options.network_options())?;
        let memory_limit = resources.memory_limit();
        let result_bytes = entries.check_size(qubits.len(), options, memory_limit)?;
        let cone = Cone::new(self.num_qubits, &gates, qubits, entries);

        let with_limit =
            |bytes: u64| options.clone().network(options.network_options().clone().memory_limit(bytes));
        let vector_options = with_limit(memory_limit - result_bytes);
        let vector_seconds = cone.vector_seconds(&vector_options).unwrap_or(f64::INFINITY);
        let setup_seconds = NETWORK_GATE_SECONDS * (cone.gates.len() + 1) as f64;
        if setup_seconds < vector_seconds {
            let contraction = cone.contraction(options.chosen_dtype())?;
            let meter = Meter::new(options.network_options(), memory_limit)?;
            if prefers_network(contraction.structure(), vector_seconds, options, &meter)? {
                let mut network = contraction.network(options.network_options().clone())?;
                network.contract_path(options.clone().or_cache(&self.plans).optimizer_options())?;
                return Ok(network.contract()?);
            }
        }
        let mut state = StateVector::zeros(cone.num_qubits, &vector_options)?;
        state.apply(&cone.gates, &mut resources)?;
        let state = state.tensor()?;
        let state_bytes = (state.len() * state.dtype().size()) as u64;
        cone.contract_state(&state, &with_limit(memory_limit - state_bytes))
            .map_err(|error| error.restated(&resources))
    }
}

/// Whether a cone is contracted as this network, rather than run on a state vector that takes `vector_seconds`.
///
/// That time is infinite if no state vector fits. A hopeless network is then an error, unless the user has given the
/// search a budget of their own.
fn prefers_network(
    structure: &Structure,
    vector_seconds: f64,
    options: &JobOptions,
    meter: &Meter,
) -> Result<bool> {
    if vector_seconds.is_finite() {
        return search::beats(structure, vector_seconds, options, meter);
    }
    let optimizer = options.optimizer_options();
    let has_budget = optimizer.time.is_some() || optimizer.samples.is_some();
    if has_budget || search::beats(structure, search::HOPELESS_SECONDS, options, meter)? {
        return Ok(true);
    }
    Err(Error::TooLarge(
        "the light cone of these qubits is too entangled: its state vector does not fit the memory limit, and its \
         network would take centuries; a matrix product state gives approximate expectation values and samples"
            .into(),
    ))
}

fn check_qubits(qubits: &[usize], num_qubits: usize) -> Result<()> {
    let mut is_listed = vec![false; num_qubits];
    for &qubit in qubits {
        match is_listed.get_mut(qubit) {
            Some(is_listed @ false) => *is_listed = true,
            Some(true) => {
                return Err(Error::Query(
                    ErrorKind::InvalidArgument,
                    format!("qubit {qubit} is listed twice"),
                ));
            }
            None => {
                let size = counted(num_qubits, "qubit");
                return Err(Error::Query(
                    ErrorKind::OutOfRange,
                    format!("the circuit has {size}, so it has no qubit {qubit}"),
                ));
            }
        }
    }
    Ok(())
}

/// Which entries of a reduced density matrix are wanted.
#[derive(Clone, Copy, PartialEq)]
enum Entries {
    All,
    Diagonal,
}

impl Entries {
    /// Checks that the result for this many qubits fits the memory limit, and returns its bytes.
    fn check_size(self, num_qubits: usize, options: &JobOptions, memory_limit: u64) -> Result<u64> {
        let element_size = options.chosen_dtype().unwrap_or(DType::C128).size() as f64;
        let (name, bytes) = match self {
            Self::All => ("density matrix", element_size * (2.0 * num_qubits as f64).exp2()),
            // The real result is made beside a complex one.
            Self::Diagonal => ("table of probabilities", 1.5 * element_size * (num_qubits as f64).exp2()),
        };
        if bytes <= memory_limit.min(isize::MAX as u64) as f64 {
            return Ok(bytes as u64);
        }
        Err(Error::TooLarge(format!(
            "the {name} of {} needs {}, above the memory limit of {}",
            counted(num_qubits, "qubit"),
            Bytes(bytes),
            Bytes(memory_limit as f64)
        )))
    }
}

/// The gates that a marginal depends on, as a circuit on their own qubits.
struct Cone {
    num_qubits: usize,
    gates: Vec<Gate>,
    /// The cone's numbers for the qubits of the marginal.
    open: Vec<usize>,
    entries: Entries,
}

impl Cone {
    fn new(num_qubits: usize, gates: &[Gate], qubits: &[usize], entries: Entries) -> Self {
        let mut actions = vec![Action::Identity; num_qubits];
        for &qubit in qubits {
            actions[qubit] = if entries == Entries::All { Action::General } else { Action::Diagonal };
        }
        let mut gates = gate::light_cone(gate::fuse(num_qubits, gates), &mut actions);
        let own: Vec<usize> = (0..num_qubits).filter(|&qubit| actions[qubit] != Action::Identity).collect();
        let number = |qubit: usize| own.partition_point(|&other| other < qubit);
        gates.iter_mut().flat_map(|gate| &mut gate.qubits).for_each(|qubit| *qubit = number(*qubit));
        Self { num_qubits: own.len(), gates, open: qubits.iter().copied().map(number).collect(), entries }
    }

    /// The modelled time on a state vector, unless none fits or there is no gate to run.
    fn vector_seconds(&self, options: &JobOptions) -> Option<f64> {
        if self.gates.is_empty() || !allows_width(options, self.num_qubits as f64) {
            return None;
        }
        let gates = state::seconds(self.num_qubits, &self.gates, options)?;
        let num_columns = if self.entries == Entries::All { (self.open.len() as f64).exp2() } else { 1.0 };
        Some(gates + (self.num_qubits as f64).exp2() * READ_SECONDS.max(MULTIPLY_ADD_SECONDS * num_columns))
    }

    /// Whether the state and its conjugate have one mode for this qubit.
    fn is_shared(&self, qubit: usize) -> bool {
        self.entries == Entries::Diagonal || !self.open.contains(&qubit)
    }

    /// The result's modes, given each qubit's mode in the state and in its conjugate.
    fn output(&self, ket: &[usize], bra: &[usize]) -> Vec<usize> {
        let columns = self.open.iter().filter(|_| self.entries == Entries::All).map(|&qubit| bra[qubit]);
        self.open.iter().map(|&qubit| ket[qubit]).chain(columns).collect()
    }

    /// The network of the gates and their conjugates.
    fn contraction(&self, dtype: Option<DType>) -> Result<Contraction> {
        let mut simplifier = Simplifier::new();
        let ket = wires::add_ket(&mut simplifier, self.num_qubits, &self.gates);
        let bra = wires::add_bra(&mut simplifier, self.num_qubits, &self.gates);
        for qubit in (0..self.num_qubits).filter(|&qubit| self.is_shared(qubit)) {
            simplifier.add(Node::new(&[ket[qubit], bra[qubit]], Matrix::identity().entries()));
        }
        let output = self.output(&ket, &bra);
        output.iter().for_each(|&mode| simplifier.keep_open(mode));
        let nodes = simplifier.finish();

        let mut builder = ContractionBuilder::new(node::unused_mode(&nodes));
        for node in nodes {
            builder.add_operand(node.modes.into_vec(), node.data);
        }
        builder.finish(&output, dtype)
    }

    /// The result, from the cone's final state.
    fn contract_state(&self, state: &Tensor, options: &JobOptions) -> Result<Tensor> {
        let ket: Vec<usize> = (0..self.num_qubits).collect();
        let bra_mode = |qubit: usize| if self.is_shared(qubit) { qubit } else { self.num_qubits + qubit };
        let bra: Vec<usize> = (0..self.num_qubits).map(bra_mode).collect();
        let extents = vec![2; 2 * self.num_qubits];
        let structure =
            Structure::new(&[&ket, &bra], &self.output(&ket, &bra), &extents).map_err(tn::Error::from)?;
        let operands = [Operand::from(state), Operand::from(state).conjugated()];
        let mut network = Network::from_structure(structure, operands, options.network_options().clone())?;
        network.contract_path(options.optimizer_options())?;
        Ok(network.contract()?)
    }
}
