//! Fusion: neighbouring steps run block by block over modes that none of them sums, so that their
//! intermediates never leave the cache.

use super::Target;
use super::graph::{Graph, Value, stride_of};
use super::sequence::Sequence;

/// Sizes for an intermediate's block, in caches. The first leaves room for a step's three operands;
/// the second spills into a shared cache, but reads large operands again less often.
const BLOCK_SHARES: [f64; 2] = [0.25, 1.0];
/// Smaller intermediates cost less to store whole than to compute in pieces.
const LEAST_FUSED_BYTES: usize = 32 << 10;
/// What a group reads and writes in memory must come in contiguous pieces of this size.
const PIECE_BYTES: usize = 512;
/// Iterations per thread: even finishing times against overhead per iteration.
const ITERATIONS_PER_THREAD: usize = 4;
/// Tensors above this many caches' worth are taken to lie in main memory, not in a shared cache.
const SHARED_CACHE_FACTOR: usize = 8;
/// The cost of a byte moved in the thread's own cache, and in a shared one, against main memory.
const NEAR_COST: f64 = 0.1;
const SHARED_COST: f64 = 0.3;
/// The least share of the threads' time that the iterations must fill.
const EVEN: f64 = 0.8;
/// Bounds the scheduling time, which is quadratic in it.
const MOST_STEPS: usize = 48;
/// A schedule with more steps than this would take seconds to make if every group were grown to the end.
const MANY_STEPS: usize = 4000;
/// In such a schedule, a group stops growing once this many steps in a row have saved nothing.
const PATIENCE: usize = 4;

/// Steps that run together. Only the last one's result outlives the group.
#[derive(Clone, Debug)]
pub(super) struct Group {
    pub steps: Vec<Value>,
    /// (mode, indices per iteration).
    pub loops: Vec<(usize, usize)>,
}

impl Group {
    pub(super) fn root(&self) -> Value {
        self.steps[self.steps.len() - 1]
    }

    /// The extent of `mode` in one iteration.
    pub(super) fn extent(&self, graph: &Graph, mode: usize) -> usize {
        self.loops.iter().find(|l| l.0 == mode).map_or(graph.extents[mode].max(1), |l| l.1)
    }

    /// The elements of `value` in one iteration.
    pub(super) fn size(&self, graph: &Graph, value: Value) -> f64 {
        graph.modes(value).iter().map(|&mode| self.extent(graph, mode) as f64).product()
    }

    fn iterations(&self, graph: &Graph) -> f64 {
        self.loops.iter().map(|&(mode, chunk)| graph.extents[mode].div_ceil(chunk) as f64).product()
    }
}

/// Every step in exactly one group, in running order.
pub(super) fn groups(graph: &Graph, sequence: &Sequence, target: &Target) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    let mut group_of = vec![None; graph.nodes.len()];
    for &root in sequence.steps.iter().rev() {
        if group_of[root.0].is_none() {
            let reader = sequence.reader(root).and_then(|reader| group_of[reader.0]);
            let fuser = Fuser { graph, sequence, target: &target.in_phase(graph.node(root).phase) };
            let group = fuser.grow(root, reader.map_or(&[], |at: usize| &groups[at].loops));
            group.steps.iter().for_each(|step| group_of[step.0] = Some(groups.len()));
            groups.push(group);
        }
    }
    groups.reverse();
    groups
}

struct Fuser<'a> {
    graph: &'a Graph,
    sequence: &'a Sequence,
    target: &'a Target,
}

impl Fuser<'_> {
    /// Takes in operands, largest first, and returns the stage of growth that saved most traffic.
    fn grow(&self, root: Value, next_loops: &[(usize, usize)]) -> Group {
        let (graph, target) = (self.graph, self.target);
        let mut best = (0.0, Group { steps: vec![root], loops: Vec::new() });
        let worth_fusing = |&value: &Value| {
            graph.size(value) >= target.elements(LEAST_FUSED_BYTES) && self.sequence.is_private(graph, value)
        };
        let mut frontier: Vec<Value> = graph.operands(root).filter(worth_fusing).collect();
        let mut steps = vec![root];
        let patience = if self.sequence.steps.len() > MANY_STEPS { PATIENCE } else { MOST_STEPS };
        while target.cache_bytes > 0 && steps.len() < MOST_STEPS.min(best.1.steps.len() + patience) {
            frontier.sort_by(|&x, &y| graph.size(x).total_cmp(&graph.size(y)));
            let Some(step) = frontier.pop() else { break };
            let mut wider = steps.clone();
            wider.push(step);
            wider.sort_by_key(|&step| self.sequence.position(step));
            let looped = BLOCK_SHARES
                .into_iter()
                .filter_map(|share| self.with_loops(wider.clone(), share, next_loops));
            let priced = looped.map(|group| (self.saving(&group), group)).rev();
            let Some((saving, group)) = priced.max_by(|x, y| x.0.total_cmp(&y.0)) else { continue };
            steps = wider;
            frontier.extend(graph.operands(step).filter(worth_fusing));
            if saving > best.0 {
                best = (saving, group);
            }
        }
        best.1
    }

    /// Finds loops that make every intermediate of `steps` fit `share` of the cache, if there are any.
    fn with_loops(&self, steps: Vec<Value>, share: f64, next_loops: &[(usize, usize)]) -> Option<Group> {
        let (graph, target) = (self.graph, self.target);
        let mut group = Group { steps, loops: Vec::new() };
        let (root, inner) = (group.root(), &group.steps[..group.steps.len() - 1]);
        let largest = inner.iter().map(|&step| graph.size(step)).fold(0.0, f64::max);
        let overflow = largest / (share * target.elements(target.cache_bytes));
        // Steps that fit the cache still gain if each thread keeps its own part of the intermediates.
        let wanted = match overflow {
            ..=1.0 if target.threads == 1 => return None,
            ..=1.0 => target.threads as f64,
            _ => overflow.max((ITERATIONS_PER_THREAD * target.threads) as f64),
        };

        let next_loops_over = |mode| next_loops.iter().any(|&(next, chunk)| next == mode && chunk == 1);
        let piece = target.elements(PIECE_BYTES);
        let free: Vec<usize> =
            graph.modes(root).iter().copied().filter(|&mode| !next_loops_over(mode)).collect();
        // What neither this group nor the next loops over is all that can be contiguous for both.
        let mut spare = if graph.size(root) * 8.0 < largest { f64::MAX } else { graph.volume(&free) / piece };
        let mut candidates: Vec<usize> = graph.modes(root).to_vec();
        candidates.retain(|&mode| inner.iter().all(|&step| graph.holds(step, mode)));
        candidates
            .sort_by_cached_key(|&mode| (!next_loops_over(mode), self.sequence.lifetime(graph, root, mode)));
        for mode in candidates {
            let (extent, missing) = (graph.extents[mode], wanted / group.iterations(graph));
            let least = extent.div_ceil((extent / self.least_chunk(&group.steps, mode, largest)).max(1));
            let chunk = self.chunk(extent, missing).max(least);
            let count = extent.div_ceil(chunk) as f64;
            let spent = if next_loops_over(mode) { 1.0 } else { count };
            // Long modes keep their own chunk contiguous.
            if missing <= 1.0 || chunk >= extent || (spent > spare.max(1.0) && chunk < 2 * target.lanes()) {
                continue;
            }
            spare /= spent;
            group.loops.push((mode, chunk));
            if chunk > 1 {
                break;
            }
        }
        let iterations = group.iterations(graph);
        let rounds = (iterations / target.threads as f64).ceil();
        let even = largest / (rounds * target.threads as f64)
            >= EVEN * inner.iter().map(|&step| group.size(graph, step)).fold(0.0, f64::max);
        (iterations * 1.5 >= overflow && even).then_some(group)
    }

    /// Indices per iteration that split `extent` at least `parts` ways, in whole vectors if it is long.
    fn chunk(&self, extent: usize, parts: f64) -> usize {
        let (most, lanes) = ((extent as f64 / parts) as usize, self.target.lanes());
        match [4 * lanes, 2 * lanes].into_iter().find(|&granule| most >= granule) {
            Some(granule) => most / granule * granule,
            None => most.max(1),
        }
    }

    /// The least chunk that leaves large inputs and outputs, whose strides are fixed, whole pieces.
    fn least_chunk(&self, steps: &[Value], mode: usize, largest: f64) -> usize {
        let graph = self.graph;
        let touched = steps.iter().flat_map(|&step| graph.operands(step).chain([step]));
        let strides = touched
            .filter(|&value| graph.size(value) * 8.0 >= largest)
            .filter_map(|value| graph.given_strides(value));
        let finest =
            strides.map(|strides| stride_of(strides, mode).unsigned_abs()).filter(|&stride| stride > 0).min();
        finest.map_or(1, |stride| (self.target.elements(PIECE_BYTES) as usize).div_ceil(stride).max(1))
    }

    /// Traffic saved on intermediates, less that of reading other operands again in each iteration.
    fn saving(&self, group: &Group) -> f64 {
        let (graph, cache) = (self.graph, self.target.elements(self.target.cache_bytes));
        let price = |size: f64| match size / cache {
            share if share <= 1.5 * BLOCK_SHARES[0] => NEAR_COST,
            share if share <= SHARED_CACHE_FACTOR as f64 => SHARED_COST,
            _ => 1.0,
        };
        let operands = group.steps.iter().flat_map(|&step| graph.operands(step));
        let saved = |value: Value| {
            let size = graph.size(value);
            if group.steps.contains(&value) {
                let unfused = price(size).max(if self.target.threads > 1 { SHARED_COST } else { 0.0 });
                2.0 * size * (unfused - price(group.size(graph, value)))
            } else {
                (size - group.size(graph, value) * group.iterations(graph)) * price(size)
            }
        };
        operands.map(saved).sum()
    }
}
