//! The job that computes the amplitudes of a list of bit strings.

use std::sync::{Arc, OnceLock};

use tn::{
    Complex64, DType, Job, JobOptions, Network, NetworkOptions, OptimizerInfo, OptimizerOptions, Scaled,
    StepReport, Tensor,
};

use crate::gate::{self, Gate};
use crate::rows::network::FinalState;
use crate::state::{self, TimeOrdered};
use crate::{Circuit, Contraction, Error, Result, strings};

/// The [`Job`] behind [`Circuit::amplitudes`].
///
/// Its [`network`](Job::network) is the circuit, simplified, with a mode for the strings. Where the circuit is deep
/// and narrow, [`plan`](Job::plan) and [`profile`](Job::profile) are those of the job
/// [`in_time_order`](Self::in_time_order), and [`run`](Job::run) takes a [state vector](Self::state_vector_plan).
#[derive(Clone)]
pub struct AmplitudeJob {
    pub(crate) question: Arc<Question>,
    /// If there is one, it is the job's network.
    pub(crate) ordered: Option<Arc<TimeOrdered>>,
    pub(crate) options: JobOptions,
}

/// A circuit's gates, and bit strings that fit it.
pub(crate) struct Question {
    pub num_qubits: usize,
    /// They have been through [`gate::fuse`].
    pub gates: Vec<Gate>,
    pub phase: Complex64,
    pub dtype: DType,
    /// The bit strings, one after another.
    letters: String,
    /// It is built when first needed, since a deep circuit takes longer to simplify than to run.
    simplified: OnceLock<Contraction>,
}

impl Question {
    fn new(circuit: &Circuit, bit_strings: &[impl AsRef<str>], dtype: Option<DType>) -> Result<Self> {
        strings::bits(bit_strings, circuit.num_qubits)?;
        Ok(Self {
            num_qubits: circuit.num_qubits,
            gates: gate::fuse(circuit.num_qubits, &circuit.gates()?),
            phase: circuit.phase,
            dtype: state::complex_type(dtype)?,
            letters: bit_strings.iter().map(|string| string.as_ref().trim()).collect(),
            simplified: OnceLock::new(),
        })
    }

    pub(crate) fn num_strings(&self) -> usize {
        self.letters.len() / self.num_qubits
    }

    pub(crate) fn bit_strings(&self) -> impl Iterator<Item = &str> {
        (0..self.num_strings()).map(|row| &self.letters[row * self.num_qubits..][..self.num_qubits])
    }

    /// The letters of each bit string.
    pub(crate) fn rows(&self) -> Vec<&[u8]> {
        self.bit_strings().map(str::as_bytes).collect()
    }

    /// The number of amplitudes in the answer.
    pub(crate) fn result_len(&self) -> f64 {
        let num_open = strings::open_qubits(&self.letters.as_bytes()[..self.num_qubits]).len();
        self.num_strings() as f64 * (num_open as f64).exp2()
    }

    fn final_state(&self) -> FinalState {
        FinalState::new(self.num_qubits, &self.gates, self.phase)
    }

    pub(crate) fn simplified(&self) -> tn::Result<&Contraction> {
        if let Some(contraction) = self.simplified.get() {
            return Ok(contraction);
        }
        let contraction = self.final_state().network_on_shared_rows(&self.rows(), self.dtype)?;
        Ok(self.simplified.get_or_init(|| contraction))
    }
}

impl AmplitudeJob {
    pub(crate) fn new(
        circuit: &Circuit,
        bit_strings: &[impl AsRef<str>],
        options: JobOptions,
    ) -> Result<Self> {
        let question = Question::new(circuit, bit_strings, options.chosen_dtype())?;
        Ok(Self { question: Arc::new(question), ordered: None, options })
    }

    /// The job whose network is contracted.
    fn chosen(&self) -> tn::Result<Self> {
        let ordered = if self.ordered.is_none() { self.in_time_order(&self.options)? } else { None };
        Ok(ordered.unwrap_or_else(|| self.clone()))
    }
}

impl Job for AmplitudeJob {
    type Answer = Tensor;
    type Error = Error;

    fn options(&self) -> &JobOptions {
        &self.options
    }

    fn network(&self, options: NetworkOptions) -> tn::Result<Network<'_>> {
        match &self.ordered {
            Some(ordered) => ordered.contraction.network(options),
            None => self.question.simplified()?.network(options),
        }
    }

    fn plan_network(
        &self,
        network: &mut Network<'_>,
        options: &OptimizerOptions,
    ) -> tn::Result<OptimizerInfo> {
        match &self.ordered {
            Some(ordered) => ordered.plan(network, options),
            None => self.question.simplified()?.plan(network, options),
        }
    }

    fn answer(&self, results: Vec<Scaled>) -> Result<Tensor> {
        match &self.ordered {
            Some(ordered) => ordered.amplitudes(results),
            None => self.question.simplified()?.value(results),
        }
    }

    fn plan(&self) -> tn::Result<OptimizerInfo> {
        Ok(self.chosen()?.planned_network()?.1)
    }

    fn profile(&self) -> tn::Result<Vec<StepReport>> {
        self.chosen()?.planned_network()?.0.profile()
    }

    fn run(&self) -> Result<Tensor> {
        // Where a state vector was allowed and lost, the order of time would lose too.
        let job = if !self.allows_state_vector(&self.options)? {
            self.chosen()?
        } else if self.state_vector_plan(&self.options)?.is_some() {
            return self.run_on_state_vector(&self.options);
        } else {
            self.clone()
        };
        job.answer(job.planned_network()?.0.run(&job.task())?)
    }
}

/// The network of the strings, in which every tensor with their mode has all rows.
pub(crate) fn network(
    circuit: &Circuit,
    bit_strings: &[impl AsRef<str>],
    dtype: Option<DType>,
) -> Result<Contraction> {
    let question = Question::new(circuit, bit_strings, dtype)?;
    Ok(question.final_state().network(&question.rows(), question.dtype)?)
}
