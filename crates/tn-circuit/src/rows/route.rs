//! Whether amplitudes come from the simplified network, from a state vector, or from the gates in order of time.

use tn::plan::{Path, Plan};
use tn::{JobOptions, Resources, Tensor, Term};

use crate::gate::Gate;
use crate::options::allows_state_vector;
use crate::state::{
    self, MIN_DEEP_GATES, PLANNING_PATIENCE, Rival, StateVector, TimeOrdered, leaves_path_to_us,
};
use crate::{AmplitudeJob, Result};

/// Copying rows for this many letters of the bit strings takes as long as simplifying one gate.
const LETTERS_PER_GATE: usize = 1000;
/// A contraction takes up to this many times its estimate, which is a floor and leaves out the search. On Zen 3 it
/// was 1.6 for many strings, and 3 for a deep circuit. A higher number takes the state vector more often.
const OVER_ESTIMATE: f64 = 2.5;

/// The figures of a run on a state vector, as a contraction's plan has them.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct StateVectorPlan {
    /// log2 of the multiply-adds that the gates take one by one, once those on a pair are multiplied out.
    pub log2_cost: f64,
    /// log2 of the state's elements, which is the number of qubits.
    pub width: f64,
    /// The bytes of the state and of the result.
    pub peak_bytes: f64,
    /// The modelled running time.
    pub estimated_seconds: f64,
}

impl AmplitudeJob {
    /// Whether these `options` leave room for a state vector: they name no method of search, no path, no slices, no
    /// other precision and no device that cannot hold one.
    pub fn allows_state_vector(&self, options: &JobOptions) -> tn::Result<bool> {
        allows_state_vector(options, self.question.dtype)
    }

    /// The figures of a run on a state vector, if these `options` allow one and it is modelled faster than a
    /// contraction.
    pub fn state_vector_plan(&self, options: &JobOptions) -> tn::Result<Option<StateVectorPlan>> {
        let question = &self.question;
        let options = options.clone().dtype(question.dtype);
        let mut resources = Resources::new(options.network_options())?;
        let peak_bytes = self.state_vector_bytes();
        if !self.allows_state_vector(&options)? || peak_bytes > resources.memory_limit() as f64 {
            return Ok(None);
        }
        let Some(seconds) = self.state_vector_seconds(&options) else { return Ok(None) };
        if self.ordered.is_none() && self.network_beats(seconds / OVER_ESTIMATE, 0.0, &mut resources)? {
            return Ok(None);
        }
        let width = question.num_qubits as f64;
        let log2_cost =
            width + question.gates.iter().map(Gate::multiply_adds_per_amplitude).sum::<f64>().max(1.0).log2();
        Ok(Some(StateVectorPlan { log2_cost, width, peak_bytes, estimated_seconds: seconds }))
    }

    /// The answer from a state vector, whether or not that is faster. The search's options play no part.
    pub fn run_on_state_vector(&self, options: &JobOptions) -> Result<Tensor> {
        let question = &self.question;
        let options = options.clone().dtype(question.dtype);
        let mut resources = Resources::new(options.network_options())?;
        let (needed, limit) = (self.state_vector_bytes() as u64, resources.memory_limit());
        if needed > limit {
            return Err(tn::Error::PlanTooLarge { needed, limit }.into());
        }
        let mut state = StateVector::zeros(question.num_qubits, &options)?;
        state.apply(&question.gates, &mut resources)?;
        let mut amplitudes = state.amplitudes(&question.bit_strings().collect::<Vec<_>>())?;
        // The result may be the state's own storage, which cannot be written while it is shared.
        drop(state);
        if question.phase != 1.0.into() {
            amplitudes.view_mut()?.assign(Term::destination().scaled(question.phase))?;
        }
        Ok(amplitudes)
    }

    /// The same question under these `options`, as a network of fused gates that is contracted in order of time. Its
    /// plan needs no search, and is as wide as a state vector.
    ///
    /// There is none if the simplified network promises to be faster and no wider, or if `options` name a method of
    /// search or hold a plan for another network. The element type stays that of this job.
    pub fn in_time_order(&self, options: &JobOptions) -> tn::Result<Option<Self>> {
        let question = &self.question;
        let options = options.clone().dtype(question.dtype);
        let optimizer = options.optimizer_options();
        let is_ready = matches!(optimizer.path, Path::Ready(_) | Path::Json(_));
        if !is_ready && !leaves_path_to_us(optimizer) {
            return Ok(None);
        }
        // The network holds the state up to three times over, and slicing it would cost far more.
        let mut resources = Resources::new(options.network_options())?;
        let has_room = is_ready || 3.5 * self.state_vector_bytes() <= resources.memory_limit() as f64;
        let Some(seconds) = self.state_vector_seconds(&options).filter(|_| has_room) else { return Ok(None) };
        if !is_ready && self.network_beats(seconds, PLANNING_PATIENCE, &mut resources)? {
            return Ok(None);
        }
        let ordered = TimeOrdered::new(&question.gates, question.phase, &question.rows(), question.dtype)?;
        let structure = ordered.contraction.structure();
        let is_ours = |plan: tn::plan::Result<Plan>| plan.is_ok_and(|plan| plan.path() == ordered.path);
        let fits = match &optimizer.path {
            Path::Ready(path) => is_ours(Plan::from_path(structure, path)),
            Path::Json(text) => is_ours(Plan::from_json(structure, text)),
            _ => true,
        };
        Ok(fits.then(|| Self { question: question.clone(), ordered: Some(ordered.into()), options }))
    }

    /// The bytes of the state and of the result, which is the state itself for one string with all qubits open.
    fn state_vector_bytes(&self) -> f64 {
        let question = &self.question;
        let state_len = (question.num_qubits as f64).exp2();
        let is_whole_state = question.num_strings() == 1 && question.result_len() == state_len;
        (state_len + if is_whole_state { 0.0 } else { question.result_len() }) * question.dtype.size() as f64
    }

    /// The number of gates that take as long to simplify as this job's network takes to build.
    fn setup_gates(&self) -> usize {
        let question = &self.question;
        question.gates.len() + question.num_strings() * question.num_qubits / LETTERS_PER_GATE
    }

    /// The modelled time of a state vector, if that fits and the network is not a small one.
    fn state_vector_seconds(&self, options: &JobOptions) -> Option<f64> {
        let is_deep = self.setup_gates() >= MIN_DEEP_GATES;
        is_deep.then(|| state::seconds(self.question.num_qubits, &self.question.gates, options)).flatten()
    }

    /// Whether the simplified network is worth making, and then promises to take less than `seconds`.
    fn network_beats(&self, seconds: f64, patience: f64, resources: &mut Resources) -> tn::Result<bool> {
        let question = &self.question;
        let rival = Rival { num_qubits: question.num_qubits, seconds, patience };
        // A rival reckons with the two halves of an expectation value, and an amplitude has one.
        Ok(rival.allows_setup(self.setup_gates() / 2)
            && rival.loses_to(question.simplified()?.structure(), question.dtype, resources)?)
    }
}
