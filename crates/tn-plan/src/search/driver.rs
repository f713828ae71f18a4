//! From a structure to a plan: the first tree, the budget, the race, and the finish.

use std::num::NonZero;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::budget::{MOVES_PER_SECOND, worthwhile_seconds};
use super::goal::{Candidate, Goal};
use super::graph::WeightedGraph;
use super::greedy::Greedy;
use super::race::Race;
use super::report::Reporter;
use super::simplify::Simplified;
use super::slicer::{Fitted, Limits, with_extents};
use super::stages::FIRST_STAGE_MOVES;
use super::tree::Tree;
use super::{anneal, exact, reconfigure};
use crate::options::MAX_LEAVES;
use crate::plan::sliced_extents;
use crate::{Error, Method, OptimizerOptions, PathFinderOptions, Plan, Result, Slice, Structure};

/// Networks this small are solved exactly at once: that is faster than a greedy pass.
const ALWAYS_EXACT: usize = 7;
/// Simplification may take steps that together are this many bits below the first tree's cost.
const SIMPLIFY_MARGIN: f64 = 7.0;
/// A plan within this many bits of the bound on width is one that the memory limit may bear on.
const NEAR_BOUND: f64 = 4.0;
/// Under `smart`, the part of the worthwhile time that reconfiguration may add.
const RECONFIGURATION_SHARE: f64 = 0.125;
/// The moves that take as long as cutting out and scoring one small window.
const WINDOW_MOVES: f64 = 1000.0;
/// The bound on width is corrected by a real plan's peak only if asking for that takes at most this part of the time.
const MAX_ASKING_SHARE: f64 = 0.2;
/// The most trees that are tried against the limits where the best does not keep them.
const FINALISTS: usize = 12;

/// One search for a path.
pub(super) struct Driver<'a> {
    pub(super) structure: &'a Structure,
    pub(super) options: &'a OptimizerOptions,
    pub(super) finder: &'a PathFinderOptions,
    pub(super) limits: Limits<'a>,
    /// Slices that the user has fixed.
    pub(super) given: Vec<Slice>,
    pub(super) start: Instant,
    pub(super) reporter: Reporter<'a>,
    /// log2 of the cost of the best plan, before it was fitted to the limits in real bytes.
    pub(super) unfitted_cost: f64,
}

impl Driver<'_> {
    pub(super) fn run(&mut self) -> Result<Fitted> {
        let extents = sliced_extents(self.structure, &self.given);
        let graph = WeightedGraph::new(self.structure, &extents);
        let goal =
            Goal::new(self.options.cost_function, self.limits.context, !self.limits.options.disable_slicing);
        let mut rng = Rng::with_seed(self.options.seed);
        let (first, is_exact) = self.first_tree(&graph, &goal, &mut rng)?;
        self.reporter.samples = 1;
        let first_plan = self.plan(&graph, &first, &[]);
        if is_exact
            && self.limits.options.min_slices == 1
            && let Ok(fitted) = self.limits.check(first_plan.clone())
        {
            return Ok(fitted);
        }
        let fits = !self.limits.narrowest && self.limits.look_kept(&first_plan);
        if goal.may_slice && !fits {
            self.limits.check_reach(&first_plan)?;
        }
        let max_width = self.limits.aimed_width(self.structure, None);
        let goal = Goal { max_width, spares_result: self.limits.spares_result(), ..goal };
        // Exact search cannot see shared rows, but the race can.
        let keyed =
            WeightedGraph::with_keys(self.structure, &extents).filter(|_| goal.may_slice || !is_exact);
        let graph = keyed.unwrap_or(graph);
        let first = goal.score(&graph, first, Vec::new(), Method::Greedy);
        self.reporter.observe(Some(&first), false);
        let is_named = matches!(self.options.method, Method::Exact | Method::Greedy);
        let is_settled = is_named || graph.len() <= 2 || (is_exact && fits);
        let mut plans = Vec::new();
        if is_exact && !goal.may_slice {
            plans.extend(self.narrower_exact_plans(&graph, goal, &first));
        } else if !is_settled {
            plans = self.race(&graph, goal, &first, fits, rng.fork());
        }
        let is_optimal = is_exact && (plans.is_empty() || !goal.may_slice);
        plans.push(first_plan);
        if !is_optimal && let Some(better) = self.reconfigured(&plans[0], &goal, &mut rng) {
            plans.insert(0, better);
        }
        if !plans[0].slices().is_empty() {
            self.unfitted_cost = plans[0].cost().log2_cost;
        }
        self.limits.fit_first(plans)
    }

    /// The cheapest plan, then the cheapest narrower than that, and so on.
    fn narrower_exact_plans(&self, graph: &WeightedGraph, mut goal: Goal, first: &Candidate) -> Vec<Plan> {
        goal.max_width = first.width;
        let next = || {
            let tree = exact::tree(graph, &goal)?;
            let inner = &tree.profile(graph).sizes[tree.leaves..tree.root().max(tree.leaves)];
            goal.max_width = inner.iter().copied().fold(0.0, f64::max) - 1e-3;
            Some(self.plan(graph, &tree, &[]))
        };
        std::iter::from_fn(next).take(FINALISTS).collect()
    }

    /// An exact tree where that is asked for or cheap enough, and else a greedy one.
    fn first_tree(&self, graph: &WeightedGraph, goal: &Goal, rng: &mut Rng) -> Result<(Tree, bool)> {
        let (tensors, method) = (graph.len(), self.options.method);
        if method == Method::Exact && tensors > MAX_LEAVES {
            let reason =
                format!("exact search takes up to {MAX_LEAVES} operands, and this network has {tensors}");
            return Err(Error::option("method", reason));
        }
        let solve = || exact::tree(graph, goal).map(|tree| (tree, true));
        if method == Method::Exact || tensors <= 2 || (method == Method::Auto && tensors <= ALWAYS_EXACT) {
            return Ok(solve().unwrap_or_else(|| (Greedy::PLAIN.tree(graph, rng), false)));
        }
        let greedy = Greedy::PLAIN.tree(graph, rng);
        let affordable = || match self.options.time {
            Some(time) => time.as_secs_f64() * MOVES_PER_SECOND / 2.0,
            None if self.is_smart() => {
                worthwhile_seconds(goal.score(graph, greedy.clone(), Vec::new(), method).seconds)
                    * MOVES_PER_SECOND
            }
            None => f64::INFINITY,
        };
        let is_cheap =
            method == Method::Auto && tensors <= MAX_LEAVES && exact::moves_for(tensors) <= affordable();
        Ok(is_cheap.then(solve).flatten().unwrap_or((greedy, false)))
    }

    pub(super) fn is_smart(&self) -> bool {
        self.options.smart && self.options.time.is_none() && self.options.samples.is_none()
    }

    /// The plans of the best trees that a race finds, best first.
    fn race(
        &mut self,
        graph: &WeightedGraph,
        mut goal: Goal,
        first: &Candidate,
        fits: bool,
        rng: Rng,
    ) -> Vec<Plan> {
        let mut stop = self.limits.stop;
        let first_moves = FIRST_STAGE_MOVES * graph.len() as f64;
        if stop.is_due()
            || (self.is_smart() && fits && first_moves > worthwhile_seconds(first.seconds) * MOVES_PER_SECOND)
        {
            return Vec::new();
        }
        // Finishing walks the tree a few times, as the first tree did.
        let anneals = matches!(self.options.method, Method::Auto | Method::Annealing);
        // Trees that are not annealed gain much from reconfiguration.
        let finishing = if anneals { 0.01 } else { 0.2 };
        let asking = self.limits.context.time_to_ask(self.structure);
        let reserve = |time: Duration| {
            (self.start.elapsed() + time.mul_f64(finishing)).min(time / 4) + asking.min(time / 2)
        };
        stop.deadline = stop.deadline.zip(self.options.time).map(|(deadline, time)| deadline - reserve(time));
        let max_work = (first.log2_cost - (graph.len() as f64).log2() - SIMPLIFY_MARGIN).min(goal.max_width);
        let mut simple = Simplified::new(graph, max_work);
        if goal.may_slice && first.width > goal.max_width {
            simple.graph = simple.graph.factored(self.limits.options.slice_factor);
        }
        // Slicing can cost more than any guess, so a tree that lacks its slices must not beat those that have them.
        goal.slices_later &= !(anneals && anneal::chooses_slices(&simple.graph));
        let start = goal.score(&simple.graph, simple.reduce(&first.tree, graph), Vec::new(), Method::Greedy);
        let threads =
            self.options.threads.or(std::thread::available_parallelism().ok().map(NonZero::get)).unwrap_or(1);
        let (method, finder) = (self.options.method, self.finder);
        let move_cost = anneal::move_cost(&simple.graph);
        let pool = vec![start];
        let mut race =
            Race { graph: &simple.graph, goal, method, finder, move_cost, threads, stop, rng, pool };
        self.reporter.samples = 0;
        let plan = |this: &Self, found: &Candidate| {
            let cuts: Vec<_> = found.sliced.iter().map(|&mode| simple.graph.mode(mode)).collect();
            this.plan(graph, &simple.expand(&found.tree), &cuts)
        };
        let has_time_to_ask = self.options.time.is_none_or(|time| asking <= time.mul_f64(MAX_ASKING_SHARE));
        let calibrate = |this: &Self, race: &mut Race<'_>| {
            let best = &race.pool[0];
            // Far below the bound, the peak does not matter; at it, the guess at the peak must be right.
            if this.limits.max_bytes().is_finite()
                && has_time_to_ask
                && best.width + NEAR_BOUND > this.limits.aimed_width(this.structure, None)
            {
                race.set_max_width(this.limits.aimed_width(this.structure, Some(&plan(this, best))));
            }
        };
        if self.is_smart() {
            self.run_smartly(&mut race, first_moves, calibrate);
        } else {
            self.run_budget(&mut race, fits, calibrate);
        }
        // Slicing can make any tree fit, so others are needed only without it.
        race.pool
            .iter()
            .take(if goal.may_slice { 1 } else { FINALISTS })
            .map(|found| plan(self, found))
            .collect()
    }

    /// The plan of a tree over the whole graph, with each mode of `cuts` cut by 2^(its weight).
    fn plan(&self, graph: &WeightedGraph, tree: &Tree, cuts: &[(usize, f64)]) -> Plan {
        let mut extents = self.structure.extents().to_vec();
        let mut kept: Vec<_> = extents.iter().map(|&extent| extent as f64).collect();
        for &(mode, weight) in cuts {
            kept[mode] /= weight.exp2();
            extents[mode] = ((kept[mode] * (1.0 + 1e-9)) as usize).max(1);
        }
        let pairs = match tree.leaves {
            ..=3 => tree.pairs.clone(),
            _ if cuts.is_empty() => tree.ordered_for_memory(&tree.profile(graph).sizes).pairs,
            _ => {
                tree.ordered_for_memory(&tree.profile(&WeightedGraph::new(self.structure, &extents)).sizes)
                    .pairs
            }
        };
        let plan = Plan::from_pairs(self.structure, pairs).expect("a tree uses each tensor once");
        match cuts {
            [] => plan.with_slices(self.given.iter().copied()).expect("given slices are checked"),
            _ => with_extents(&plan, &extents),
        }
    }

    /// The plan after subtree reconfiguration, unless that is off or not worth its time.
    fn reconfigured(&self, plan: &Plan, goal: &Goal, rng: &mut Rng) -> Option<Plan> {
        // It would price every tensor with all of the shared rows, and so undo the race's work.
        if self.structure.shared_rows().is_some() {
            return None;
        }
        let mut options = self.options.reconfiguration.clone();
        if self.is_smart() && self.options.method == Method::Auto {
            let seconds = worthwhile_seconds(self.limits.context.seconds_of(plan));
            let each = exact::moves_for(options.num_leaves) + WINDOW_MOVES;
            options.num_iterations = options
                .num_iterations
                .min((RECONFIGURATION_SHARE * seconds * MOVES_PER_SECOND / each) as usize);
        }
        if options.num_iterations == 0 || plan.pairs().len() < 2 || self.limits.stop.is_due() {
            return None;
        }
        let graph = WeightedGraph::new(self.structure, &plan.sliced_extents());
        let tree = Tree { leaves: graph.len(), pairs: plan.pairs().to_vec() };
        // Under a memory limit the plan may not grow wider than it is, whatever the first guess allowed.
        let is_tight = plan.cost().width + NEAR_BOUND > goal.max_width;
        let goal = Goal { max_width: if is_tight { 0.0 } else { goal.max_width }, ..*goal };
        let tree = reconfigure::improve(&graph, tree, &goal, &options, self.limits.stop, rng);
        self.plan(&graph, &tree, &[]).with_slices(plan.slices().iter().copied()).ok()
    }
}
