//! Subtrees of steps too small to split run side by side, one thread each.

use super::fuse::Group;
use super::graph::{Graph, Value};
use super::sequence::Sequence;
use super::{Phase, Target};

/// Work is counted in multiply-adds. A step's fixed cost, and the cost of each element it touches.
const STEP_WORK: f64 = 1500.0;
const ELEMENT_WORK: f64 = 4.0;
/// What it costs threads to share one step or stage: waking, waiting and moving cache lines.
const SHARING_WORK: f64 = 60_000.0;
/// Steps from this size on are shared among threads about as well as they would be forked.
const LARGE_WORK: f64 = 16e6;
/// Forked results are all live at once, so they may fill this many caches at most.
const FORKED_CACHES: f64 = 2.0;

/// One stage: its groups are independent.
pub(super) struct Unit {
    pub groups: Vec<Group>,
    pub phase: Phase,
}

/// The stages, in running order.
pub(super) fn units(graph: &Graph, sequence: &Sequence, groups: Vec<Group>, target: &Target) -> Vec<Unit> {
    let mut units = Vec::new();
    for groups in groups.chunk_by(|x, y| graph.node(x.root()).phase == graph.node(y.root()).phase) {
        let phase = graph.node(groups[0].root()).phase;
        let forks = if target.forks && target.in_phase(phase).threads > 1 {
            Forest::new(graph, sequence, groups, target).forks()
        } else {
            Vec::new()
        };
        let mut forked = vec![false; graph.nodes.len()];
        forks.iter().flat_map(|group| &group.steps).for_each(|step| forked[step.0] = true);
        units.extend((!forks.is_empty()).then_some(Unit { groups: forks, phase }));
        let rest = groups.iter().filter(|group| !forked[group.root().0]);
        units.extend(rest.map(|group| Unit { groups: vec![group.clone()], phase }));
    }
    units
}

struct Forest<'a> {
    graph: &'a Graph,
    sequence: &'a Sequence,
    target: &'a Target,
    /// The steps with only small steps under them, in running order.
    small: Vec<Value>,
    /// For each of them, its subtree's work on one thread, and with each step shared where that pays.
    alone: Vec<f64>,
    shared: Vec<f64>,
}

impl<'a> Forest<'a> {
    fn new(graph: &'a Graph, sequence: &'a Sequence, groups: &[Group], target: &'a Target) -> Self {
        let count = graph.nodes.len();
        let (mut small, mut alone, mut shared) = (Vec::new(), vec![f64::INFINITY; count], vec![0.0; count]);
        for step in groups.iter().filter(|group| group.steps.len() == 1).map(Group::root) {
            let touched = graph.operands(step).chain([step]).map(|value| graph.size(value));
            let work =
                STEP_WORK + graph.volume(&graph.step_modes(step)) + ELEMENT_WORK * touched.sum::<f64>();
            let (mut one, mut all) = (work, work.min(work / target.threads as f64 + SHARING_WORK));
            for operand in graph.operands(step) {
                if graph.is_step(operand) && graph.node(operand).phase == graph.node(step).phase {
                    one += if sequence.is_private(graph, operand) { alone[operand.0] } else { f64::INFINITY };
                    all += shared[operand.0];
                }
            }
            if work < LARGE_WORK && one.is_finite() && graph.size(step) <= target.elements(target.cache_bytes)
            {
                (alone[step.0], shared[step.0]) = (one, all);
                small.push(step);
            }
        }
        Self { graph, sequence, target, small, alone, shared }
    }

    /// The subtrees to fork, costliest first; none if forking would not pay.
    fn forks(&self) -> Vec<Group> {
        // In a chain, each step waits for the one before.
        let is_leaf =
            |&&step: &&Value| self.graph.operands(step).all(|operand| self.alone[operand.0].is_infinite());
        if self.small.iter().filter(is_leaf).count() < 2 {
            return Vec::new();
        }
        let largest = self.small.iter().map(|step| self.alone[step.0]).fold(0.0, f64::max);
        let caps =
            std::iter::successors(Some(largest), |cap| Some(cap * 0.7)).take_while(|&cap| cap > STEP_WORK);
        let tried = caps.map(|cap| self.roots(cap)).map(|roots| (self.gain(&roots), roots));
        let Some((_, roots)) = tried.filter(|found| found.0 > 0.0).max_by(|x, y| x.0.total_cmp(&y.0)) else {
            return Vec::new();
        };
        let mut owner = vec![None; self.graph.nodes.len()];
        roots.iter().enumerate().for_each(|(at, root)| owner[root.0] = Some(at));
        let mut groups = vec![Group { steps: Vec::new(), loops: Vec::new() }; roots.len()];
        for &step in self.small.iter().rev() {
            let above = || self.sequence.reader(step).filter(|_| self.sequence.is_private(self.graph, step));
            owner[step.0] = owner[step.0].or_else(|| owner[above()?.0]);
            if let Some(at) = owner[step.0] {
                groups[at].steps.push(step);
            }
        }
        groups.iter_mut().for_each(|group| group.steps.reverse());
        groups
    }

    /// The tops of the largest subtrees with work up to `cap`, costliest first.
    fn roots(&self, cap: f64) -> Vec<Value> {
        let fits = |step: Value| self.alone[step.0] <= cap;
        let inside =
            |step| self.sequence.is_private(self.graph, step) && self.sequence.reader(step).is_some_and(fits);
        let mut roots: Vec<Value> =
            self.small.iter().copied().filter(|&step| fits(step) && !inside(step)).collect();
        roots.sort_by(|x, y| self.alone[y.0].total_cmp(&self.alone[x.0]));
        let mut room = FORKED_CACHES * self.target.elements(self.target.cache_bytes);
        roots.retain(|&root| {
            room -= self.graph.size(root);
            room >= 0.0
        });
        roots
    }

    /// The work saved by forking `roots`, when each goes to the thread that is free first.
    fn gain(&self, roots: &[Value]) -> f64 {
        let mut loads = vec![0.0f64; self.target.threads];
        for root in roots {
            if let Some(least) = loads.iter_mut().min_by(|x, y| x.total_cmp(y)) {
                *least += self.alone[root.0];
            }
        }
        let longest = loads.into_iter().fold(0.0, f64::max);
        roots.iter().map(|root| self.shared[root.0]).sum::<f64>() - longest - SHARING_WORK
    }
}
