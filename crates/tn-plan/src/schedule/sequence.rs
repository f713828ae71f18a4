//! The order in which steps run, and who reads each result.

use smallvec::SmallVec;

use super::graph::{Graph, Value};

pub(super) struct Sequence {
    /// The steps that some output needs, by phase, and each after its operands.
    pub steps: Vec<Value>,
    /// For each value, the first step that reads it.
    reader: Vec<Option<Value>>,
    reads: Vec<usize>,
    position: Vec<usize>,
}

impl Sequence {
    /// Depth first, taking the operand that needs more passing memory before its sibling: that
    /// keeps the peak low, and a result is read while it is still in cache.
    pub(super) fn new(graph: &Graph) -> Self {
        let count = graph.nodes.len();
        let held = |v: Value| if graph.is_step(v) { graph.size(v) } else { 0.0 };
        let mut peak = vec![0.0f64; count];
        let in_order = |peak: &[f64], value: Value| {
            let mut operands: SmallVec<[Value; 2]> = graph.operands(value).collect();
            operands.sort_by(|&x, &y| (peak[y.0] - held(y)).total_cmp(&(peak[x.0] - held(x))));
            operands
        };
        for value in (0..count).map(Value) {
            let mut live = 0.0;
            for operand in in_order(&peak, value) {
                peak[value.0] = peak[value.0].max(live + peak[operand.0]);
                live += held(operand);
            }
            peak[value.0] = peak[value.0].max(live + held(value));
        }

        let (mut steps, mut seen) = (Vec::new(), vec![false; count]);
        let mut stack: Vec<(Value, bool)> =
            graph.outputs.iter().rev().map(|output| (output.0, false)).collect();
        while let Some((value, ready)) = stack.pop() {
            if ready {
                steps.push(value);
            } else if graph.is_step(value)
                && !graph.is_empty(value)
                && !std::mem::replace(&mut seen[value.0], true)
            {
                stack.push((value, true));
                stack.extend(in_order(&peak, value).into_iter().rev().map(|operand| (operand, false)));
            }
        }
        steps.sort_by_key(|&value| graph.node(value).phase);

        let (mut reader, mut reads, mut position) = (vec![None; count], vec![0; count], vec![0; count]);
        for (at, &step) in steps.iter().enumerate() {
            position[step.0] = at;
            for operand in graph.operands(step) {
                reader[operand.0].get_or_insert(step);
                reads[operand.0] += 1;
            }
        }
        Self { steps, reader, reads, position }
    }

    pub(super) fn reader(&self, value: Value) -> Option<Value> {
        self.reader[value.0]
    }

    pub(super) fn position(&self, step: Value) -> usize {
        self.position[step.0]
    }

    /// Whether `value` is an intermediate that one step of its own phase reads, and nothing else.
    pub(super) fn is_private(&self, graph: &Graph, value: Value) -> bool {
        let same_phase = |reader| graph.node(reader).phase == graph.node(value).phase;
        graph.is_step(value)
            && !graph.is_empty(value)
            && self.reads[value.0] == 1
            && self.reader(value).is_some_and(same_phase)
    }

    /// How many steps after `value` still hold `mode`, as far as it matters to look.
    pub(super) fn lifetime(&self, graph: &Graph, mut value: Value, mode: usize) -> usize {
        for survived in 0..Self::HORIZON {
            match self.reader(value) {
                Some(reader) if graph.holds(reader, mode) => value = reader,
                Some(_) => return survived,
                None => break,
            }
        }
        Self::HORIZON
    }

    /// Steps looked ahead by [`Self::lifetime`]: better axis orders against scheduling time.
    pub(super) const HORIZON: usize = 24;
}
