//! The expectation value of a product of Pauli operators.

use std::sync::{Arc, OnceLock};

use smallvec::smallvec;
use tn::plan::{Path, Plan};
use tn::{
    Complex64, DType, Job, JobOptions, Network, NetworkOptions, OptimizerInfo, OptimizerOptions, Resources,
    Scaled, StepReport,
};

use crate::contraction::ContractionBuilder;
use crate::gate::{self, Action, Gate};
use crate::matrix::Matrix;
use crate::node::{self, Node};
use crate::observable::{Factors, Pauli, PauliTerm};
use crate::options::allows_state_vector;
use crate::simplify::Simplifier;
use crate::state::{
    self, MIN_DEEP_GATES, PLANNING_PATIENCE, Rival, StateVector, TimeOrdered, leaves_path_to_us,
};
use crate::{Circuit, Contraction, Error, Result, StateVectorPlan, strings, wires};

/// The [`Job`] behind [`Circuit::expectation`].
///
/// Its [`network`](Job::network) is the light cone, simplified. Where the cone is deep and narrow,
/// [`plan`](Job::plan) and [`profile`](Job::profile) are those of the job [`in_time_order`](Self::in_time_order), and
/// [`run`](Job::run) takes a state vector.
#[derive(Clone)]
pub struct ExpectationJob {
    cone: Arc<Cone>,
    /// If there is one, it is the job's network.
    ordered: Option<Arc<TimeOrdered>>,
    options: JobOptions,
}

/// An operator with the gates in its light cone.
struct Cone {
    num_qubits: usize,
    gates: Vec<Gate>,
    factors: Factors,
    dtype: DType,
    /// It is built when first needed, since a deep circuit takes longer to simplify than to run.
    simplified: OnceLock<Contraction>,
}

/// A light cone on only the qubits that its gates touch.
struct NarrowCone {
    num_qubits: usize,
    gates: Vec<Gate>,
    /// Its weight is the value of the operator on all other qubits.
    term: PauliTerm,
}

impl ExpectationJob {
    pub(crate) fn new(circuit: &Circuit, paulis: &str, options: JobOptions) -> Result<Self> {
        Ok(Self {
            cone: Arc::new(Cone::new(circuit, paulis, options.chosen_dtype())?),
            ordered: None,
            options,
        })
    }

    /// The same question under these `options`, as a network of fused gates that is contracted in order of time. Its
    /// plan needs no search, and is as wide as a state vector of the light cone.
    ///
    /// There is none if the simplified network promises to be faster and no wider, or if `options` name a method of
    /// search or hold a plan for another network. The element type stays that of this job.
    pub fn in_time_order(&self, options: &JobOptions) -> tn::Result<Option<Self>> {
        let options = options.clone().dtype(self.cone.dtype);
        let optimizer = options.optimizer_options();
        let Some((narrow, seconds)) = self.cone.narrowed(&options) else { return Ok(None) };
        // The network goes through the circuit and back.
        let rival =
            Rival { num_qubits: narrow.num_qubits, seconds: 2.0 * seconds, patience: PLANNING_PATIENCE };
        let is_ready = matches!(optimizer.path, Path::Ready(_) | Path::Json(_));
        if !is_ready && (!leaves_path_to_us(optimizer) || self.cone.beats(&rival, &options)?) {
            return Ok(None);
        }
        let ordered = narrow.time_ordered(self.cone.dtype)?;
        let structure = ordered.contraction.structure();
        let is_ours = |plan: tn::plan::Result<Plan>| plan.is_ok_and(|plan| plan.path() == ordered.path);
        let fits = match &optimizer.path {
            Path::Ready(path) => is_ours(Plan::from_path(structure, path)),
            Path::Json(text) => is_ours(Plan::from_json(structure, text)),
            _ => true,
        };
        Ok(fits.then(|| Self { cone: Arc::clone(&self.cone), ordered: Some(Arc::new(ordered)), options }))
    }

    /// What the state vector costs, if [`run`](Job::run) would take one.
    pub fn state_vector_plan(&self) -> Result<Option<StateVectorPlan>> {
        if !allows_state_vector(&self.options, self.cone.dtype)? {
            return Ok(None);
        }
        Ok(self.faster_state_vector()?.map(|(narrow, seconds)| narrow.plan(self.cone.dtype, seconds)))
    }

    /// The light cone on its own qubits with its modelled time, if a state vector of it fits and is the faster way.
    fn faster_state_vector(&self) -> Result<Option<(NarrowCone, f64)>> {
        let Some((narrow, seconds)) = self.cone.narrowed(&self.options) else { return Ok(None) };
        let rival = Rival { num_qubits: narrow.num_qubits, seconds, patience: 0.0 };
        let is_beaten = self.ordered.is_none() && self.cone.beats(&rival, &self.options)?;
        Ok((!is_beaten).then_some((narrow, seconds)))
    }

    /// The job whose network is contracted.
    fn chosen(&self) -> tn::Result<Self> {
        let ordered = if self.ordered.is_none() { self.in_time_order(&self.options)? } else { None };
        Ok(ordered.unwrap_or_else(|| self.clone()))
    }

    fn contract(&self) -> Result<f64> {
        self.answer(self.planned_network()?.0.run(&self.task())?)
    }
}

impl Job for ExpectationJob {
    type Answer = f64;
    type Error = Error;

    fn options(&self) -> &JobOptions {
        &self.options
    }

    fn network(&self, options: NetworkOptions) -> tn::Result<Network<'_>> {
        match &self.ordered {
            Some(ordered) => ordered.contraction.network(options),
            None => self.cone.simplified()?.network(options),
        }
    }

    fn plan_network(
        &self,
        network: &mut Network<'_>,
        options: &OptimizerOptions,
    ) -> tn::Result<OptimizerInfo> {
        match &self.ordered {
            Some(ordered) => ordered.plan(network, options),
            None => network.contract_path_for(&self.task(), options),
        }
    }

    fn answer(&self, results: Vec<Scaled>) -> Result<f64> {
        let value = match &self.ordered {
            Some(ordered) => ordered.amplitudes(results)?,
            None => self.cone.simplified()?.value(results)?,
        };
        Ok(value.cast(DType::C128)?.item::<Complex64>()?.re)
    }

    fn plan(&self) -> tn::Result<OptimizerInfo> {
        Ok(self.chosen()?.planned_network()?.1)
    }

    fn profile(&self) -> tn::Result<Vec<StepReport>> {
        self.chosen()?.planned_network()?.0.profile()
    }

    fn run(&self) -> Result<f64> {
        if !allows_state_vector(&self.options, self.cone.dtype)? {
            return self.chosen()?.contract();
        }
        let Some((narrow, _)) = self.faster_state_vector()? else { return self.contract() };
        let mut resources = Resources::new(self.options.network_options())?;
        let mut state = StateVector::zeros(narrow.num_qubits, &self.options)?;
        state.apply(&narrow.gates, &mut resources)?;
        state.expectation(&[narrow.term], &mut resources)
    }
}

pub(crate) fn network(circuit: &Circuit, paulis: &str, dtype: Option<DType>) -> Result<Contraction> {
    Ok(Cone::new(circuit, paulis, dtype)?.simplify()?)
}

impl Cone {
    fn new(circuit: &Circuit, paulis: &str, dtype: Option<DType>) -> Result<Self> {
        let num_qubits = circuit.num_qubits;
        let mut actions = vec![Action::Identity; num_qubits];
        let mut factors = Factors::new();
        for (qubit, letter) in strings::paulis(paulis, num_qubits)?.iter().enumerate() {
            let (action, pauli) = match letter.to_ascii_uppercase() {
                b'X' => (Action::General, Pauli::X),
                b'Y' => (Action::General, Pauli::Y),
                b'Z' => (Action::Diagonal, Pauli::Z),
                _ => continue,
            };
            actions[qubit] = action;
            factors.push((qubit, pauli));
        }
        let gates = gate::light_cone(gate::fuse(num_qubits, &circuit.gates()?), &mut actions);
        Ok(Self {
            num_qubits,
            gates,
            factors,
            dtype: state::complex_type(dtype)?,
            simplified: OnceLock::new(),
        })
    }

    fn simplified(&self) -> tn::Result<&Contraction> {
        if let Some(contraction) = self.simplified.get() {
            return Ok(contraction);
        }
        let contraction = self.simplify()?;
        Ok(self.simplified.get_or_init(|| contraction))
    }

    fn simplify(&self) -> tn::Result<Contraction> {
        let mut matrices = vec![Matrix::identity(); self.num_qubits];
        for &(qubit, pauli) in &self.factors {
            matrices[qubit] = pauli.matrix();
        }
        let mut simplifier = Simplifier::new();
        let ket = wires::add_ket(&mut simplifier, self.num_qubits, &self.gates);
        let bra = wires::add_bra(&mut simplifier, self.num_qubits, &self.gates);
        for (qubit, matrix) in matrices.iter().enumerate() {
            simplifier.add(Node::new(&[bra[qubit], ket[qubit]], matrix.entries()));
        }
        let nodes = simplifier.finish();

        let mut builder = ContractionBuilder::new(node::unused_mode(&nodes));
        for node in nodes {
            builder.add_operand(node.modes.into_vec(), node.data);
        }
        builder.finish_as(&[], self.dtype)
    }

    /// The cone on its own qubits with its modelled time, if it has many gates and a state vector of it fits.
    fn narrowed(&self, options: &JobOptions) -> Option<(NarrowCone, f64)> {
        if self.gates.len() < MIN_DEEP_GATES {
            return None;
        }
        let mut qubits: Vec<usize> = self.gates.iter().flat_map(|gate| &gate.qubits).copied().collect();
        qubits.sort_unstable();
        qubits.dedup();
        let rank = |qubit: &usize| qubits.binary_search(qubit).ok();
        let renamed =
            |gate: &Gate| Gate { qubits: gate.qubits.iter().filter_map(rank).collect(), ..gate.clone() };
        let gates: Vec<Gate> = self.gates.iter().map(renamed).collect();
        let seconds = state::seconds(qubits.len(), &gates, options)?;

        // A qubit that no gate touches is 0, where Z has the value 1, and X and Y have the value 0.
        let vanishes = self.factors.iter().any(|(qubit, pauli)| rank(qubit).is_none() && *pauli != Pauli::Z);
        let factors = self.factors.iter().filter_map(|(qubit, pauli)| Some((rank(qubit)?, *pauli))).collect();
        let term = PauliTerm { factors, weight: if vanishes { 0.0 } else { 1.0 } };
        Some((NarrowCone { num_qubits: qubits.len(), gates, term }, seconds))
    }

    /// Whether the simplified network is worth making, and then promises to be better than a state vector.
    fn beats(&self, rival: &Rival, options: &JobOptions) -> tn::Result<bool> {
        let mut resources = Resources::new(options.network_options())?;
        Ok(rival.allows_setup(self.gates.len())
            && rival.loses_to(self.simplified()?.structure(), self.dtype, &mut resources)?)
    }
}

impl NarrowCone {
    fn plan(&self, dtype: DType, estimated_seconds: f64) -> StateVectorPlan {
        let width = self.num_qubits as f64;
        let multiply_adds: f64 = self.gates.iter().map(Gate::multiply_adds_per_amplitude).sum();
        let peak_bytes = width.exp2() * dtype.size() as f64;
        StateVectorPlan {
            log2_cost: width + multiply_adds.max(1.0).log2(),
            width,
            peak_bytes,
            estimated_seconds,
        }
    }

    /// The amplitude of all zeros after the gates, the operator, and the inverse of the gates.
    fn time_ordered(&self, dtype: DType) -> tn::Result<TimeOrdered> {
        let operator = self
            .term
            .factors
            .iter()
            .map(|&(qubit, pauli)| Gate { qubits: smallvec![qubit], matrix: pauli.matrix() });
        let inverse = |gate: &Gate| Gate { qubits: gate.qubits.clone(), matrix: gate.matrix.adjoint() };
        let back = self.gates.iter().rev().map(inverse);
        let gates: Vec<Gate> = self.gates.iter().cloned().chain(operator).chain(back).collect();
        TimeOrdered::new(&gates, self.term.weight.into(), &[&vec![b'0'; self.num_qubits]], dtype)
    }
}
