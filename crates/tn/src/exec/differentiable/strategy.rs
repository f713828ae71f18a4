//! The plan of each pass, and what the reverse one reads from a tape or computes again.

use std::sync::Arc;

use tn_plan::{Method, OptimizerOptions, Path, Plan, Slice, Slicing, Structure};

use super::estimate::{Traffic, seconds};
use super::tape::Tape;
use crate::Result;
use crate::exec::compile::Source;
use crate::exec::graph::needing_adjoints;
use crate::exec::{CallSpec, Executable, NetworkOptions, Setting};
use crate::network::Search;

/// The default search solves networks of up to this many operands exactly, at once.
const ALWAYS_EXACT: usize = 7;
/// Given samples, it solves networks of these sizes exactly too, but takes up to seconds for it.
const SLOWLY_EXACT: std::ops::RangeInclusive<usize> = 13..=16;
/// For a plan that runs in less than this, the default search would end sooner than one sample does.
const BRIEF_SECONDS: f64 = 10e-3;
/// The intermediates of a piece fill this share of the caches, and leave the rest to their adjoints.
const PIECE_SHARE: f64 = 0.5;
/// So many modes are tried for running in pieces. Each costs two more schedules.
const PIECE_MODES: usize = 2;

/// How the two passes run.
pub(super) struct Strategy {
    pub forward: Plan,
    pub reverse: Plan,
    pub tape: Option<Arc<Tape>>,
    /// The modelled time of both passes.
    pub seconds: f64,
}

/// What all strategies have in common.
pub(super) struct Chooser<'c> {
    structure: &'c Structure,
    setting: &'c Setting,
    wanted: &'c [usize],
    /// The forward pass on packed operands, and the reverse one if any gradient is wanted.
    specs: Vec<CallSpec>,
}

impl<'c> Chooser<'c> {
    pub(super) fn new(structure: &'c Structure, setting: &'c Setting, wanted: &'c [usize]) -> Result<Self> {
        let mut specs = vec![CallSpec::without_data(structure, setting)?];
        if !wanted.is_empty() {
            specs.push(CallSpec::of_gradients_without_data(structure, setting, wanted)?);
        }
        Ok(Self { structure, setting, wanted, specs })
    }

    /// The fastest strategy that keeps the memory limit, and its passes for packed operands.
    pub(super) fn choose(
        &self,
        watch: &NetworkOptions,
        optimizer: &OptimizerOptions,
    ) -> Result<(Strategy, Vec<Executable>)> {
        let may_slice = matches!(&optimizer.slicing, Slicing::Search(slicer) if !slicer.disable_slicing);
        let mut strategies = Vec::new();
        for plan in self.plans(watch, optimizer)? {
            strategies.extend(self.strategies(&plan, may_slice)?);
        }
        strategies.sort_by(|x, y| x.seconds.total_cmp(&y.seconds));
        let mut refusal = None;
        for strategy in strategies {
            match self.compile(&strategy) {
                Ok(executables) => return Ok((strategy, executables)),
                Err(error) => refusal = Some(error),
            }
        }
        Err(refusal.expect("each plan has a strategy"))
    }

    /// The default search is weighed against a single run, and gives a long chain of small steps little more
    /// than a greedy pass. These passes run often, so they get at least one sample.
    fn plans(&self, watch: &NetworkOptions, optimizer: &OptimizerOptions) -> Result<Vec<Plan>> {
        let search =
            Search { structure: self.structure, settings: std::slice::from_ref(self.setting), watch };
        let operands = self.structure.num_operands();
        let has_budget = !optimizer.smart || optimizer.samples.is_some() || optimizer.time.is_some();
        let is_searched = matches!(optimizer.path, Path::Search(_)) && optimizer.method == Method::Auto;
        if has_budget || !is_searched || operands <= ALWAYS_EXACT {
            return Ok(vec![search.info_for(&self.specs, optimizer)?.plan]);
        }
        let method = if SLOWLY_EXACT.contains(&operands) { Method::Annealing } else { Method::Auto };
        match search.info_for(&self.specs, &optimizer.clone().samples(1).method(method)) {
            Ok(sampled) if sampled.estimated_seconds < BRIEF_SECONDS => Ok(vec![sampled.plan]),
            // A longer search may keep a memory limit that one sample does not.
            sampled => {
                let longer = search.info_for(&self.specs, optimizer)?;
                Ok(sampled.into_iter().chain([longer]).map(|info| info.plan).collect())
            }
        }
    }

    /// The ways to follow one plan: with no tape, whole or in pieces, and with each tape worth trying.
    fn strategies(&self, plan: &Plan, may_slice: bool) -> Result<Vec<Strategy>> {
        let whole = |tape, seconds| Strategy { forward: plan.clone(), reverse: plan.clone(), tape, seconds };
        if self.structure.extents().contains(&0) {
            return Ok(vec![whole(None, 0.0)]);
        }
        let plain = self.seconds(plan, None)?;
        let mut strategies = vec![whole(None, plain.iter().sum())];
        let Setting { device, dtype, compute, .. } = self.setting;
        if !plan.slices().is_empty() || !device.is_host() || dtype != compute {
            return Ok(strategies);
        }
        let steps = Intermediates::new(plan, self.setting, self.wanted);
        for pieces in steps.plans_in_pieces().into_iter().filter(|_| may_slice) {
            let cut = self.seconds(&pieces, None)?;
            let forward = if cut[0] < plain[0] { &pieces } else { plan }.clone();
            let seconds = cut[0].min(plain[0]) + cut[1];
            strategies.push(Strategy { forward, reverse: pieces, tape: None, seconds });
        }
        let mut choices = vec![steps.read.clone(), steps.worth_storing()];
        choices.dedup();
        for kept in choices.iter().filter(|kept| !kept.is_empty()) {
            let tape = Arc::new(Tape::new(&self.source(plan, &self.specs[0], None)?, kept)?);
            let seconds = self.seconds(plan, Some(&tape))?.iter().sum();
            strategies.push(whole(Some(tape), seconds));
        }
        Ok(strategies)
    }

    fn source(&self, plan: &Plan, spec: &CallSpec, tape: Option<&Arc<Tape>>) -> Result<Source> {
        Source::new(plan.clone(), self.setting.clone(), CallSpec { tape: tape.cloned(), ..spec.clone() })
    }

    /// The modelled times of the forward and of the reverse pass.
    fn seconds(&self, plan: &Plan, tape: Option<&Arc<Tape>>) -> Result<[f64; 2]> {
        let mut passes = [0.0; 2];
        for (pass, spec) in passes.iter_mut().zip(&self.specs) {
            *pass = seconds(&self.source(plan, spec, tape)?)?;
        }
        Ok(passes)
    }

    fn compile(&self, strategy: &Strategy) -> Result<Vec<Executable>> {
        let setting = strategy.beside_tape(self.setting.clone());
        let compile = |(plan, spec): (&Plan, &CallSpec)| {
            let spec = CallSpec { tape: strategy.tape.clone(), ..spec.clone() };
            let executable = Executable::compile(plan, &setting, spec)?;
            executable.check_limit(executable.peak_bytes())?;
            Ok(executable)
        };
        [&strategy.forward, &strategy.reverse].into_iter().zip(&self.specs).map(compile).collect()
    }
}

impl Strategy {
    pub(super) fn tape_len(&self) -> usize {
        self.tape.as_ref().map_or(0, |tape| tape.len())
    }

    /// The setting whose memory limit is what the tape leaves.
    pub(super) fn beside_tape(&self, mut setting: Setting) -> Setting {
        setting.limit = setting.limit.saturating_sub((self.tape_len() * setting.dtype.size()) as u64);
        setting
    }
}

/// The results of an unsliced plan's steps.
struct Intermediates<'i> {
    plan: &'i Plan,
    setting: &'i Setting,
    /// The modes of each step's result.
    modes: Vec<Vec<usize>>,
    /// The steps whose results the reverse pass reads, ascending.
    read: Vec<usize>,
}

impl<'i> Intermediates<'i> {
    fn new(plan: &'i Plan, setting: &'i Setting, wanted: &[usize]) -> Self {
        let needed = needing_adjoints(plan, wanted.iter().copied());
        let pairs = plan.pairs().iter().flat_map(|&[a, b]| [(a, b), (b, a)]);
        let siblings = pairs.filter(|&(child, _)| needed[child]).map(|(_, sibling)| sibling);
        let operands = plan.structure().num_operands();
        let mut read: Vec<usize> = siblings.filter_map(|sibling| sibling.checked_sub(operands)).collect();
        read.sort_unstable();
        Self { plan, setting, modes: plan.intermediate_modes(), read }
    }

    fn elements(&self, modes: &[usize]) -> f64 {
        modes.iter().map(|&mode| self.plan.structure().extents()[mode] as f64).product()
    }

    fn bytes(&self, step: usize) -> f64 {
        self.elements(&self.modes[step]) * self.setting.dtype.size() as f64
    }

    fn read_bytes(&self) -> f64 {
        self.read.iter().map(|&step| self.bytes(step)).sum()
    }

    /// The steps that are read, and whose arithmetic takes longer than storing their results does.
    fn worth_storing(&self) -> Vec<usize> {
        let structure = self.plan.structure();
        let operands = structure.num_operands();
        let traffic = Traffic::of(self.setting);
        let total = self.read_bytes();
        let flops_per_term = if self.setting.dtype.is_complex() { 8.0 } else { 2.0 };
        let seconds_per_term = flops_per_term / self.setting.rates().flops_per_second;
        let modes_of = |id: usize| match id.checked_sub(operands) {
            Some(step) => self.modes[step].clone(),
            None => structure.held_modes(id),
        };
        // For each tensor, the time to compute it that the reverse pass would not spend anyway.
        let mut missing = vec![0.0; operands];
        let mut kept = Vec::new();
        for (step, &[a, b]) in self.plan.pairs().iter().enumerate() {
            let mut looped = [modes_of(a), modes_of(b)].concat();
            looped.sort_unstable();
            looped.dedup();
            let again = self.elements(&looped) * seconds_per_term + missing[a] + missing[b];
            let is_read = self.read.binary_search(&step).is_ok();
            if is_read && again > traffic.storing_seconds(self.bytes(step), total) {
                kept.push(step);
            }
            missing.push(if is_read { 0.0 } else { again });
        }
        kept
    }

    /// If what the reverse pass reads fits no cache, the plan sliced along one mode so that it does.
    /// Those with the least repeated work come first.
    fn plans_in_pieces(&self) -> Vec<Plan> {
        let cached = Traffic::of(self.setting).cached_bytes();
        let total = self.read_bytes();
        let largest = self.read.iter().max_by(|&&x, &&y| self.bytes(x).total_cmp(&self.bytes(y)));
        let Some(&largest) = largest.filter(|_| total > cached) else { return Vec::new() };
        let pieces = (total / (PIECE_SHARE * cached)).log2().ceil().exp2() as usize;
        let sliced = |&mode: &usize| {
            let whole = self.plan.structure().extents()[mode];
            let extent = whole.div_ceil(pieces);
            let fits = total * extent as f64 / whole as f64 <= cached;
            self.plan.clone().with_slices([Slice { mode, extent }]).ok().filter(|_| fits)
        };
        let mut plans: Vec<Plan> = self.modes[largest].iter().filter_map(sliced).collect();
        plans.sort_by(|x, y| x.cost().multiply_adds.total_cmp(&y.cost().multiply_adds));
        plans.truncate(PIECE_MODES);
        plans
    }
}
