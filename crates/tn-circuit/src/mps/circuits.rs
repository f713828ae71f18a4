//! The questions that a circuit answers on a matrix product state.

use std::cell::Cell;

use tn::{JobOptions, Resources};

use super::budget::Budget;
use super::chain::Chain;
use super::route::Style;
use super::{Mps, MpsOptions, arrange, evolve, measure};
use crate::gate::{self, Gate};
use crate::sample::branches::{self, Register};
use crate::sample::random::{self, Rng};
use crate::sample::script::{Columns, Script, Step};
use crate::{Circuit, Result, Shots};

/// Progress counts the gates as this share of sampling a circuit with no branches, and the shots as the rest.
const SHARE_OF_GATES: f64 = 0.9;
/// States that wait for their turn may take this share of the memory limit. More saves running gates again, but leaves
/// less for the bonds of the state that runs.
const SHARE_FOR_WAITING: f64 = 0.25;

impl Circuit {
    /// The circuit's final state, truncated as `limits` say. Its [`fidelity`](Mps::fidelity) estimates what that cost.
    pub fn mps(&self, limits: &MpsOptions, options: &JobOptions) -> Result<Mps> {
        let gates = gate::fuse(self.num_qubits, &self.gates()?);
        let mut state = Mps::zeros(self.num_qubits, limits, options)?;
        let mut resources = state.resources()?;
        let mut budget = Budget::new(&mut resources);
        let chain = &mut state.chain;
        evolve::apply_in_best_order(chain, &gates, limits, &mut budget)?;
        chain.turn(self.phase)?;
        chain.canonicalise(&mut budget)?;
        Ok(state)
    }

    /// Shots from a matrix product state, and the estimate of its fidelity.
    ///
    /// There is one column for each qubit if the circuit [is unitary](Self::is_unitary), and else one for each
    /// classical bit. Where measurements on the way lead to different states, the estimate is the mean over the
    /// shots.
    pub fn sample_mps(
        &self,
        shots: usize,
        seed: u64,
        limits: &MpsOptions,
        options: &JobOptions,
    ) -> Result<(Shots, f64)> {
        sample(&Script::new(self, Columns::of(self)?)?, shots, seed, limits, options)
    }

    /// [`sample_mps`](Self::sample_mps), always with one column for each classical bit.
    pub fn sample_bits_mps(
        &self,
        shots: usize,
        seed: u64,
        limits: &MpsOptions,
        options: &JobOptions,
    ) -> Result<(Shots, f64)> {
        sample(&Script::new(self, Columns::Bits)?, shots, seed, limits, options)
    }
}

fn sample(
    script: &Script,
    shots: usize,
    seed: u64,
    limits: &MpsOptions,
    options: &JobOptions,
) -> Result<(Shots, f64)> {
    let state = Mps::zeros(script.num_qubits, limits, options)?;
    let mut resources = state.resources()?;
    let table_bytes = Shots::check_size(shots, script.num_columns, resources.memory_limit())?;
    let mut start = state.chain;
    let gates = gate::fuse(script.num_qubits, &script.gates().cloned().collect::<Vec<_>>());
    let (order, style) = arrange::start(script.num_qubits, &gates, &mut Budget::new(&mut resources))?;
    start.order = order;

    let has_branches = !matches!(script.steps[..], [] | [Step::Gates(_)]);
    let state_bytes = largest_bytes(&start, limits);
    let room = SHARE_FOR_WAITING * (resources.memory_limit() - table_bytes) as f64;
    let max_waiting =
        if has_branches { (room / state_bytes).min(shots.max(1).ilog2().into()).floor() } else { 0.0 };
    let run = Run {
        limits,
        style,
        shots,
        has_branches,
        held: table_bytes as f64 + max_waiting * state_bytes,
        shots_done: Cell::new(0),
        fidelity_sum: Cell::new(0.0),
    };
    let zeros = || Ok(Branch { chain: start.clone(), run: &run });
    let mut rng = random::stream(seed, 0);
    let samples = branches::walk(script, shots, &mut rng, 1 + max_waiting as usize, zeros, &mut resources)?;
    Ok((samples, run.fidelity()))
}

/// The most bytes that a chain like this one can come to. The number is finite, but may be huge.
fn largest_bytes(chain: &Chain, limits: &MpsOptions) -> f64 {
    let len = chain.sites().len();
    let max_extent = limits.max_extent.unwrap_or(usize::MAX) as f64;
    let extent = |bond: usize| 2.0_f64.powi(bond.min(len - bond) as i32).min(max_extent);
    // A product state has two elements at each site.
    let growth = (0..len).map(|site| extent(site) * extent(site + 1)).sum::<f64>() / len as f64;
    chain.bytes() * growth
}

/// What all branches of one sampling share.
struct Run<'a> {
    limits: &'a MpsOptions,
    style: Style,
    shots: usize,
    has_branches: bool,
    /// The bytes of the samples, and of the states that may wait.
    held: f64,
    shots_done: Cell<usize>,
    /// The sum of the fidelities of the shots that are done.
    fidelity_sum: Cell<f64>,
}

impl Run<'_> {
    /// The budget of a call that is this `stage` of a circuit with no branches. With branches, finished shots count.
    fn budget<'r>(&self, resources: &'r mut Resources, stage: std::ops::Range<f64>) -> Budget<'r> {
        let mut budget = Budget::new(resources);
        budget.hold(self.held);
        let done = self.shots_done.get() as f64 / self.shots as f64;
        budget.begin(if self.has_branches { done..done } else { stage });
        budget
    }

    fn fidelity(&self) -> f64 {
        if self.shots == 0 { 1.0 } else { self.fidelity_sum.get() / self.shots as f64 }
    }
}

/// The state of some shots that have had the same outcomes so far.
#[derive(Clone)]
struct Branch<'a> {
    chain: Chain,
    run: &'a Run<'a>,
}

impl Register for Branch<'_> {
    fn apply(&mut self, gates: &[Gate], resources: &mut Resources) -> Result<()> {
        let gates = gate::fuse(self.chain.sites().len(), gates);
        evolve::apply(
            &mut self.chain,
            &gates,
            self.run.style,
            self.run.limits,
            &mut self.run.budget(resources, 0.0..SHARE_OF_GATES),
        )
    }

    fn probability_of_one(&mut self, qubit: usize, resources: &mut Resources) -> Result<f64> {
        measure::probability_of_one(&mut self.chain, qubit, &mut self.run.budget(resources, 0.0..0.0))
    }

    fn collapse(&mut self, qubit: usize, outcome: bool, probability: f64, _: &mut Resources) -> Result<()> {
        measure::collapse(&mut self.chain, qubit, outcome, probability)
    }

    fn draw(
        mut self,
        qubits: &[usize],
        shots: usize,
        rng: &mut Rng,
        resources: &mut Resources,
    ) -> Result<Vec<u8>> {
        let run = self.run;
        let mut budget = run.budget(resources, SHARE_OF_GATES..1.0);
        if !qubits.is_empty() {
            self.chain.canonicalise(&mut budget)?;
        }
        let bits = measure::draw(&self.chain, qubits, shots, rng.u64(..), &mut budget)?;
        run.shots_done.set(run.shots_done.get() + shots);
        run.fidelity_sum.set(run.fidelity_sum.get() + shots as f64 * self.chain.fidelity);
        Ok(bits)
    }
}
