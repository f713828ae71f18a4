//! Slicing a fixed path until it keeps the limits, in exact extents and real bytes.

use super::budget::Stop;
use super::goal::ROUNDING;
use crate::cost::Count;
use crate::{Context, Error, MemoryModel, Plan, Result, Slice, SlicerOptions, Structure};

/// Visits of a step's mode that choosing slices with care may take; past it they are chosen in one pass.
const CAREFUL_VISITS: f64 = 1e8;
/// The same once the time is up.
const LATE_VISITS: f64 = 5e6;
/// What a step costs in visits, apart from its modes.
const VISITS_PER_STEP: f64 = 40.0;
/// Bits of overhead that every cut is charged, so that among free cuts the most useful wins.
const BASE_OVERHEAD: f64 = 0.01;

/// The bounds that a plan must keep.
#[derive(Clone, Copy)]
pub(super) struct Limits<'a> {
    pub(super) options: &'a SlicerOptions,
    pub(super) context: &'a Context<'a>,
    pub(super) stop: Stop<'a>,
    /// Whether to search for the narrowest plan, whatever the limit.
    pub(super) narrowest: bool,
    /// How many bits narrower than the memory limit suggests the search should make its plan.
    pub(super) margin: f64,
}

/// A plan that keeps the limits.
pub(super) struct Fitted {
    pub(super) plan: Plan,
    pub(super) peak_bytes: f64,
}

/// Bounds on one plan's width and peak bytes.
#[derive(Clone, Copy)]
struct Target {
    width: f64,
    bytes: f64,
}

impl Limits<'_> {
    pub(super) fn max_width(&self) -> f64 {
        self.options.max_width.unwrap_or(f64::INFINITY)
    }

    pub(super) fn max_bytes(&self) -> f64 {
        self.context.memory_limit.map_or(f64::INFINITY, |limit| limit as f64)
    }

    /// The bytes that slicing aims at.
    pub(super) fn aimed_bytes(&self) -> f64 {
        self.max_bytes() * self.options.memory_factor / 100.0
    }

    /// The plan itself if it keeps the limits, without slices if it needs none, and else with more.
    pub(super) fn fit(&self, plan: Plan) -> Result<Fitted> {
        if self.options.disable_slicing {
            return self.check(plan);
        }
        let hard = Target { width: self.max_width(), bytes: self.max_bytes() };
        let whole = with_extents(&plan, plan.structure().extents());
        let fitted = match self.peak_within(&whole, hard) {
            Some(peak_bytes) => Fitted { plan: whole, peak_bytes },
            None => {
                // Fixed costs can put the aim out of reach while the limit is not.
                let aim = if plan.slices().is_empty() { self.aim(&plan, hard) } else { hard };
                let aimed = self.slice(plan.clone(), aim);
                if aimed.peak_bytes > aim.bytes && aim.bytes < hard.bytes {
                    self.slice(plan, hard)
                } else {
                    aimed
                }
            }
        };
        if fitted.peak_bytes > hard.bytes || self.options.min_slices > 1 {
            return self.check(self.multiply(fitted.plan));
        }
        Ok(fitted)
    }

    /// Whether a plan looks like keeping the limits, without asking the caller for its real peak.
    pub(super) fn look_kept(&self, plan: &Plan) -> bool {
        (self.max_bytes().is_infinite() || self.context.counted_bytes(plan) <= self.max_bytes())
            && !is_wider(plan, self.max_width())
    }

    /// Refuses at once a limit that not even slicing every mode of this plan would keep.
    pub(super) fn check_reach(&self, plan: &Plan) -> Result<()> {
        let finest = finest(plan);
        match self.look_kept(&finest) {
            true => Ok(()),
            false if self.context.is_beyond_caller(&finest) => self.fit(plan.clone()).map(drop),
            false => self.check(finest).map(drop),
        }
    }

    /// The plan as it is, or the reason why it does not keep the limits.
    pub(super) fn check(&self, plan: Plan) -> Result<Fitted> {
        let peak_bytes = self.context.peak_of(&plan);
        if let Some(limit) = self.context.memory_limit.filter(|&limit| peak_bytes > limit as f64) {
            let result = self.context.result_bytes(plan.structure());
            return Err(Error::MemoryLimit { limit, least: peak_bytes, result });
        }
        match self.options.max_width.map(|most| (most, plan.cost().width)) {
            Some((most, width)) if width > most + ROUNDING => {
                let least = (width * 100.0 - ROUNDING).ceil() / 100.0;
                Err(Error::option(
                    "max_width",
                    format!("without slicing, the least that would do is {least}, not {most}"),
                ))
            }
            _ => Ok(Fitted { plan, peak_bytes }),
        }
    }

    /// The width at which a plan should keep the limits, judged by the peak of `like` if there is one.
    pub(super) fn aimed_width(&self, structure: &Structure, like: Option<&Plan>) -> f64 {
        if self.narrowest {
            return 0.0;
        }
        let Limits { options, context, .. } = self;
        let (element, result) = (context.element_size as f64, context.result_bytes(structure));
        let spare = self.max_bytes() - result;
        let largest = |plan: &Plan| {
            let results = plan.counts().results().iter().rev();
            results.skip(usize::from(self.spares_result())).map(|size| size.value).fold(1.0, f64::max)
        };
        let measured = like.map(|plan| (context.peak_of(plan) - result) / element / largest(plan));
        // How many of the largest intermediate the peak comes to; along a stem it is two.
        let multiple =
            measured.filter(|multiple| multiple.is_finite()).map(|multiple| multiple.clamp(1.0, 16.0));
        let bytes = match (options.disable_slicing, options.memory_model) {
            (true, _) => multiple.map_or(self.max_bytes(), |multiple| spare / multiple),
            (false, MemoryModel::Workspace) => {
                spare * options.memory_factor / 100.0 / multiple.unwrap_or(2.0).max(2.0)
            }
            (false, MemoryModel::LargestTensor) => self.aimed_bytes().min(spare / multiple.unwrap_or(1.0)),
        };
        self.max_width().min(((bytes / element).max(1.0).log2() - self.margin).max(0.0))
    }

    /// Whether the bound on width comes from the workspace alone, which the result is no part of.
    pub(super) fn spares_result(&self) -> bool {
        let SlicerOptions { disable_slicing, memory_model, max_width, .. } = self.options;
        !disable_slicing && *memory_model == MemoryModel::Workspace && max_width.is_none()
    }

    /// The first of the plans that can be made to keep the limits, or the least that one of them needs.
    pub(super) fn fit_first(&self, plans: Vec<Plan>) -> Result<Fitted> {
        let mut refusals = Vec::new();
        for plan in plans {
            let width = if self.max_width().is_finite() { plan.cost().width } else { 0.0 };
            match self.fit(plan) {
                Ok(fitted) => return Ok(fitted),
                Err(error @ Error::MemoryLimit { least, .. }) => refusals.push((least, width, error)),
                Err(error) => refusals.push((0.0, width, error)),
            }
        }
        let mildest = refusals.into_iter().min_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
        Err(mildest.expect("there is always a first tree").2)
    }

    /// What the memory model aims at, once slicing is needed. The result has to fit whatever the aim.
    fn aim(&self, plan: &Plan, hard: Target) -> Target {
        match self.options.memory_model {
            MemoryModel::LargestTensor => {
                let elements = self.aimed_bytes() / self.context.element_size as f64;
                Target { width: hard.width.min(elements.max(1.0).log2()), ..hard }
            }
            MemoryModel::Workspace => {
                let result = self.context.result_bytes(plan.structure()).min(hard.bytes);
                let spare = (hard.bytes - result) * self.options.memory_factor / 100.0;
                Target { bytes: hard.bytes.min(result + spare), ..hard }
            }
        }
    }

    fn peak_within(&self, plan: &Plan, target: Target) -> Option<f64> {
        if is_wider(plan, target.width) { None } else { self.context.peak_within(plan, target.bytes) }
    }

    /// Cuts one mode after another until the target is met or nothing is left to cut.
    fn slice(&self, mut plan: Plan, target: Target) -> Fitted {
        // A peak is seldom more than four of the largest intermediate, so one hurried pass mostly does.
        let most = target.width.min((target.bytes / self.context.element_size as f64 / 4.0).log2());
        let floor = target.bytes.max(self.context.result_bytes(plan.structure()));
        let (mut visits, mut cuts) = (0.0, Vec::new());
        loop {
            if let Some(peak_bytes) = self.peak_within(&plan, target) {
                return self.undo_spare_cuts(Fitted { plan, peak_bytes }, &cuts, target);
            }
            let (mut extents, counts) = (plan.sliced_extents(), plan.counts());
            let width = counts.results().iter().map(|size| size.log2).fold(0.0, f64::max);
            let round = counts.works.iter().map(|work| work.log2.max(0.0) + VISITS_PER_STEP).sum::<f64>();
            visits += round;
            let allowed = if self.stop.is_due() { LATE_VISITS } else { CAREFUL_VISITS };
            if visits + round * (width - most).max(0.0) > allowed {
                cuts.clear();
                match width > 0.0 {
                    true => narrow(&plan, &mut extents, most.min(width - 1.0).max(0.0)),
                    false => extents.fill(1),
                }
            } else if let Some((mode, extent)) =
                Shares::new(&plan, target.width).best_cut(&plan, self.options.slice_factor, true)
            {
                cuts.push((mode, std::mem::replace(&mut extents[mode], extent)));
            }
            let next = with_extents(&plan, &extents);
            // Where only the caller's own needs are in the way, a plan that it cannot price must not pass.
            let escapes = self.context.is_beyond_caller(&next)
                && !self.context.is_beyond_caller(&plan)
                && self.context.counted_bytes(&plan) <= 2.0 * floor
                && !is_wider(&plan, target.width);
            if escapes || next.slices() == plan.slices() {
                return Fitted { peak_bytes: self.context.peak_of(&plan), plan };
            }
            plan = next;
        }
    }

    /// Takes back the cuts that later ones made needless. Each is a mode and the extent that it had before.
    fn undo_spare_cuts(&self, mut fitted: Fitted, cuts: &[(usize, usize)], target: Target) -> Fitted {
        for &(mode, extent) in cuts.iter().rev().skip(1).take_while(|_| !self.stop.is_due()) {
            let mut extents = fitted.plan.sliced_extents();
            extents[mode] = extent;
            let plan = with_extents(&fitted.plan, &extents);
            if let Some(peak_bytes) = self.peak_within(&plan, target) {
                fitted = Fitted { plan, peak_bytes };
            }
        }
        fitted
    }

    /// Cuts where it costs least until there are enough slices.
    fn multiply(&self, mut plan: Plan) -> Plan {
        while plan.num_slices().is_some_and(|count| count < self.options.min_slices) {
            let cut = Shares::new(&plan, f64::INFINITY).best_cut(&plan, self.options.slice_factor, false);
            let Some((mode, extent)) = cut else { break };
            let mut extents = plan.sliced_extents();
            extents[mode] = extent;
            plan = with_extents(&plan, &extents);
        }
        plan
    }
}

fn is_wider(plan: &Plan, width: f64) -> bool {
    width.is_finite() && plan.cost().width > width + ROUNDING
}

/// The same path with every mode sliced down to extent 1, which needs the least memory.
fn finest(plan: &Plan) -> Plan {
    with_extents(plan, &vec![1; plan.structure().num_modes()])
}

/// The plan's path with each mode cut into even pieces of at most its extent in `extents`.
pub(super) fn with_extents(plan: &Plan, extents: &[usize]) -> Plan {
    let modes = plan.structure().extents().iter().zip(extents).enumerate();
    let cut = modes.filter(|(_, (whole, extent))| extent < whole);
    let slices = cut.map(|(mode, (&whole, &extent))| Slice { mode, extent: even(whole, extent) });
    plan.clone().with_slices(slices).expect("each mode comes once, with an extent from 1 to its own")
}

/// The least extent that cuts `whole` into as few pieces as `extent` does.
fn even(whole: usize, extent: usize) -> usize {
    whole.div_ceil(whole.div_ceil(extent.max(1)))
}

/// Slices the modes that came last to each too wide intermediate, in one pass.
fn narrow(plan: &Plan, extents: &mut [usize], max_width: f64) {
    let mut weights: Vec<_> = extents.iter().map(|&extent| (extent as f64).log2()).collect();
    plan.walk(|step| {
        let mut width = step.result.iter().map(|&mode| weights[mode]).sum::<f64>();
        let larger = step.inputs[usize::from(step.inputs[1].len() > step.inputs[0].len())];
        let is_new = |mode: &&usize| larger.binary_search(mode).is_err();
        let mut modes = step.result.iter().filter(is_new).chain(step.result);
        while let Some(&mode) = (width > max_width + ROUNDING).then(|| modes.next()).flatten() {
            width -= std::mem::take(&mut weights[mode]);
            extents[mode] = 1;
        }
    });
}

/// For each mode, the part of the work and of the memory that is in steps with it.
struct Shares {
    work: Vec<f64>,
    memory: Vec<f64>,
}

impl Shares {
    /// While some intermediates are wider than `max_width`, only those count as memory.
    fn new(plan: &Plan, max_width: f64) -> Self {
        let (modes, counts) = (plan.structure().num_modes(), plan.counts());
        let mut logs: Vec<_> =
            counts.works.iter().zip(counts.results()).map(|(work, size)| [work.log2, size.log2]).collect();
        let shared_rows = plan.structure().shared_rows();
        let holds_result = shared_rows.is_some() && max_width.is_infinite();
        if let Some(last) = logs.last_mut().filter(|_| holds_result) {
            // The result is made row by row, but a slice holds all its rows in the end.
            let extents = plan.sliced_extents();
            last[1] = last[1].max(Count::of(plan.structure().output(), &extents).log2);
        }
        let [most, width] = [0, 1].map(|i| logs.iter().map(|log| log[i]).fold(0.0, f64::max));
        let floor = if width > max_width + ROUNDING { max_width + ROUNDING } else { f64::NEG_INFINITY };
        let weigh = |&[work, size]: &[f64; 2]| {
            [(work - most).exp2(), f64::from(size > floor) * (size - width).exp2()]
        };
        let totals = [0, 1].map(|i| logs.iter().map(|log| weigh(log)[i]).sum::<f64>().max(f64::MIN_POSITIVE));
        let mut shares = Self { work: vec![0.0; modes], memory: vec![0.0; modes] };
        let mut weights = logs.iter().map(weigh);
        plan.walk(|step| {
            let [work, memory] = weights.next().unwrap_or_default();
            step.all.iter().for_each(|&mode| shares.work[mode] += work / totals[0]);
            step.result.iter().for_each(|&mode| shares.memory[mode] += memory / totals[1]);
        });
        if let Some(rows) = shared_rows {
            // With half the rows, the longest tables give way to single rows, and shorter ones are made twice.
            let half = rows.most_rows(&plan.sliced_extents()) as f64 / 2.0;
            let bit_counts = rows.bit_counts(plan).split_off(plan.structure().num_operands());
            shares.work[rows.mode()] = 0.0;
            let result = logs.last().filter(|_| holds_result);
            shares.memory[rows.mode()] = result.map_or(0.0, |last| weigh(last)[1] / totals[1]);
            for (log, num_bits) in logs.iter().zip(bit_counts).filter(|(_, bits)| bits.exp2() > half) {
                let [work, memory] = weigh(log);
                shares.work[rows.mode()] += work / totals[0];
                if num_bits.exp2() <= 2.0 * half {
                    shares.memory[rows.mode()] += memory / totals[1];
                }
            }
        }
        shares
    }

    /// The mode and new extent that add the least cost: for the memory saved, or else for the slices made.
    fn best_cut(&self, plan: &Plan, factor: usize, saves_memory: bool) -> Option<(usize, usize)> {
        let (wholes, extents) = (plan.structure().extents(), plan.sliced_extents());
        let cuts = (0..extents.len()).filter(|&mode| extents[mode] > 1).map(|mode| {
            let (whole, old) = (wholes[mode], extents[mode]);
            let new = even(whole, old.div_ceil(factor));
            let slices = (whole.div_ceil(new) as f64 / whole.div_ceil(old) as f64).log2();
            let saved = |share: f64| -(1.0 - share.min(1.0) * (1.0 - new as f64 / old as f64)).log2();
            let overhead = (slices - saved(self.work[mode])).max(0.0) + BASE_OVERHEAD;
            // Where no intermediate is left to shrink, what remains is the steps' own workspace.
            let gain = if saves_memory { saved(self.memory[mode]) + 1e-6 * self.work[mode] } else { slices };
            (mode, new, gain / overhead)
        });
        cuts.max_by(|a, b| a.2.total_cmp(&b.2)).map(|(mode, extent, _)| (mode, extent))
    }
}
