//! Whether a simplified network beats a state vector.
//!
//! The state vector's time is known at once, and the network's only after simplifying and searching. So that work is
//! done only while it takes a small part of the time that it could save. Nothing here reads a clock, so every process
//! of a job comes to the same choice.

use tn::plan::{
    CostFunction, Method, Path, PathFinderOptions, ReconfigOptions, SlicerOptions, Slicing, Structure,
};
use tn::{DType, NetworkOptions, OptimizerOptions, Resources};

/// A network of fewer gates is always simplified and searched. That takes little time, keeps zeros exact, and gives a
/// plan that is remembered.
pub(crate) const MIN_DEEP_GATES: usize = 64;
/// A caller who asks for a plan waits this many seconds for each try at one that beats the order of time. A longer
/// wait shows more shallow circuits at their best, but delays the deep ones.
pub(crate) const PLANNING_PATIENCE: f64 = 0.05;
/// The time to simplify a gate into an expectation value's network, to find a greedy path and to compile it.
const SETUP_SECONDS_PER_GATE: f64 = 50e-6;
/// The time of one sample of the search, for each tensor.
const SAMPLE_SECONDS_PER_TENSOR: f64 = 100e-6;
/// The setup, and each search, may take this share of the state vector's time. A larger share finds more of the
/// circuits that contract well, but delays all the others.
const MAX_SHARE: f64 = 0.1;
/// The samples of the searches that follow the greedy one.
const SAMPLES: [usize; 3] = [1, 4, 16];
/// More search is not expected to make a refined plan this many times faster.
const HOPELESS: f64 = 1000.0;

/// Whether the options say at most how long to search, and not how. Slices that they name are the simplified network's.
pub(crate) fn leaves_path_to_us(options: &OptimizerOptions) -> bool {
    options.method == Method::Auto
        && options.path == Path::Search(PathFinderOptions::new())
        && matches!(options.slicing, Slicing::Search(_))
}

/// A state vector that a network would have to beat.
pub(crate) struct Rival {
    pub num_qubits: usize,
    /// Its modelled time.
    pub seconds: f64,
    /// Any step of the choice may take this long, however fast the state vector is.
    pub patience: f64,
}

impl Rival {
    fn can_wait(&self, seconds: f64) -> bool {
        seconds <= self.patience.max(MAX_SHARE * self.seconds)
    }

    /// Whether a circuit of this many gates is worth simplifying.
    pub(crate) fn allows_setup(&self, num_gates: usize) -> bool {
        self.can_wait(SETUP_SECONDS_PER_GATE * num_gates as f64)
    }

    /// Whether a short search finds a plan that is faster and no wider, and that needs no slices to keep the
    /// memory limit. Slices of a deep circuit can cost any amount more.
    pub(crate) fn loses_to(
        &self,
        network: &Structure,
        dtype: DType,
        resources: &mut Resources,
    ) -> tn::Result<bool> {
        // With no slices and no limit, a plan is priced without being compiled.
        let unlimited = NetworkOptions::new().handle(resources.device());
        let plain = OptimizerOptions::new()
            .cost_function(CostFunction::Time)
            .slicing(SlicerOptions::new().disable_slicing(true))
            .reconfiguration(ReconfigOptions::new().num_iterations(0));
        let sample_seconds = SAMPLE_SECONDS_PER_TENSOR * network.num_operands() as f64;
        let affordable =
            SAMPLES.into_iter().take_while(|&samples| self.can_wait(samples as f64 * sample_seconds));
        let refined = affordable.map(|samples| plain.clone().samples(samples));
        for search in [plain.clone().method(Method::Greedy)].into_iter().chain(refined) {
            resources.report(0.0)?;
            let info = tn::contract_path(network, dtype, &unlimited, &search)?;
            let fits =
                info.width <= self.num_qubits as f64 && info.peak_bytes <= resources.memory_limit() as f64;
            if fits && info.estimated_seconds < self.seconds {
                return Ok(true);
            }
            if search.samples.is_some() && info.estimated_seconds > HOPELESS * self.seconds {
                break;
            }
        }
        Ok(false)
    }
}
