//! The contractions to be scheduled, as a directed acyclic graph.

use smallvec::SmallVec;

use super::Phase;
use crate::cost::merge;

/// A tensor in a [`Graph`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(pub(super) usize);

/// Some modes. A small network is scheduled in microseconds, so the usual few stay off the heap.
pub(super) type Modes = SmallVec<[usize; 8]>;

/// (mode, stride) pairs, sorted by mode.
pub(super) type Strides = SmallVec<[(usize, isize); 6]>;

#[derive(Clone, Debug)]
pub(super) enum Source {
    Input { number: usize, strides: Strides, conj: bool },
    Step(Value, Option<Value>),
}

#[derive(Clone, Debug)]
pub(super) struct Node {
    pub source: Source,
    /// Sorted, and without modes of extent 1.
    pub modes: Modes,
    pub phase: Phase,
    pub size: f64,
    /// The output that this step writes, if it writes one.
    pub output: Option<usize>,
}

/// Inputs, contractions and outputs over numbered modes. A value may be used any number of times.
///
/// The methods panic on a mode that has no extent, or on a value of another graph.
#[derive(Clone, Debug)]
pub struct Graph {
    pub(super) extents: Vec<usize>,
    pub(super) nodes: Vec<Node>,
    pub(super) outputs: Vec<(Value, Strides)>,
    inputs: usize,
}

impl Graph {
    /// An empty graph whose mode `m` has extent `extents[m]`.
    pub fn new(extents: &[usize]) -> Self {
        Self { extents: extents.to_vec(), nodes: Vec::with_capacity(8), outputs: Vec::new(), inputs: 0 }
    }

    /// Adds the next input, as (mode, stride) pairs. A repeated mode is a diagonal.
    pub fn input(
        &mut self,
        axes: impl IntoIterator<Item = (usize, isize)>,
        conj: bool,
        phase: Phase,
    ) -> Value {
        let strides = self.merged(axes);
        let modes = strides.iter().map(|&(mode, _)| mode).collect();
        self.inputs += 1;
        self.push(Source::Input { number: self.inputs - 1, strides, conj }, modes, phase)
    }

    /// The product of `a` and `b`, summed over their modes that are not in `keep`.
    pub fn contract(&mut self, a: Value, b: Value, keep: &[usize]) -> Value {
        let a = self.reduce_beside(a, b, keep);
        let b = self.reduce_beside(b, a, keep);
        let mut modes = self.union(a, Some(b));
        modes.retain(|mode| keep.contains(mode));
        let phase = self.node(a).phase.max(self.node(b).phase);
        self.push(Source::Step(a, Some(b)), modes, phase)
    }

    /// `a` summed over its modes that neither `partner` has nor `keep`.
    fn reduce_beside(&mut self, a: Value, partner: Value, keep: &[usize]) -> Value {
        let is_wanted = |mode: &usize| keep.contains(mode) || self.holds(partner, *mode);
        if self.modes(a).iter().all(is_wanted) {
            return a;
        }
        let wanted: Modes = self.modes(a).iter().copied().filter(is_wanted).collect();
        self.reduce(a, &wanted)
    }

    /// `a` summed over its modes that are not in `keep`; `a` itself if there are none.
    pub fn reduce(&mut self, a: Value, keep: &[usize]) -> Value {
        if self.modes(a).iter().all(|mode| keep.contains(mode)) {
            return a;
        }
        let modes = self.modes(a).iter().copied().filter(|mode| keep.contains(mode)).collect();
        self.push(Source::Step(a, None), modes, self.node(a).phase)
    }

    /// Writes `value` to the next output, given as (mode, stride) pairs. Modes that the output
    /// lacks are summed, modes that the value lacks are broadcast, and a repeated mode writes
    /// the diagonal only.
    pub fn output(&mut self, value: Value, axes: impl IntoIterator<Item = (usize, isize)>) {
        let strides = self.merged(axes);
        let modes: Modes = strides.iter().map(|&(mode, _)| mode).collect();
        let value = self.reduce(value, &modes);
        self.outputs.push((value, strides));
    }

    /// The graph in which each output is written by a step of the last phase that nothing reads.
    pub(super) fn with_output_steps(&self) -> Graph {
        let mut graph = self.clone();
        let last = self.nodes.iter().map(|node| node.phase).fold(Phase::Run, Phase::max);
        let mut uses = vec![0usize; self.nodes.len()];
        let read = (0..self.nodes.len()).flat_map(|v| self.operands(Value(v)));
        read.chain(self.outputs.iter().map(|output| output.0)).for_each(|value| uses[value.0] += 1);
        for (number, &(mut value, ref strides)) in self.outputs.iter().enumerate() {
            let whole = self.modes(value).len() == strides.len();
            if !(self.is_step(value)
                && uses[value.0] == 1
                && whole
                && self.node(value).phase.max(Phase::Run) == last)
            {
                value =
                    graph.push(Source::Step(value, None), strides.iter().map(|axis| axis.0).collect(), last);
            }
            graph.nodes[value.0].phase = last;
            graph.nodes[value.0].output = Some(number);
            graph.outputs[number].0 = value;
        }
        graph
    }

    fn merged(&self, axes: impl IntoIterator<Item = (usize, isize)>) -> Strides {
        let mut strides: Strides = axes.into_iter().filter(|&(mode, _)| self.extents[mode] != 1).collect();
        strides.sort_unstable();
        strides.dedup_by(|next, first| {
            let same = next.0 == first.0;
            first.1 = first.1.wrapping_add(if same { next.1 } else { 0 });
            same
        });
        strides
    }

    fn push(&mut self, source: Source, modes: Modes, phase: Phase) -> Value {
        let size = self.volume(&modes);
        self.nodes.push(Node { source, modes, phase, size, output: None });
        Value(self.nodes.len() - 1)
    }

    fn union(&self, a: Value, b: Option<Value>) -> Modes {
        let mut modes = Modes::new();
        merge(self.modes(a), b.map_or(&[], |b| self.modes(b)), |mode, _| modes.push(mode));
        modes
    }

    pub(super) fn node(&self, value: Value) -> &Node {
        &self.nodes[value.0]
    }

    pub(super) fn modes(&self, value: Value) -> &[usize] {
        &self.node(value).modes
    }

    pub(super) fn holds(&self, value: Value, mode: usize) -> bool {
        self.modes(value).binary_search(&mode).is_ok()
    }

    /// The number of elements, counting an extent of 0 as 1, as strides do.
    pub(super) fn size(&self, value: Value) -> f64 {
        self.node(value).size
    }

    pub(super) fn is_empty(&self, value: Value) -> bool {
        self.modes(value).iter().any(|&mode| self.extents[mode] == 0)
    }

    pub(super) fn volume(&self, modes: &[usize]) -> f64 {
        modes.iter().map(|&mode| self.extents[mode].max(1) as f64).product()
    }

    pub(super) fn is_step(&self, value: Value) -> bool {
        matches!(self.node(value).source, Source::Step(..))
    }

    pub(super) fn operands(&self, value: Value) -> impl Iterator<Item = Value> + use<> {
        match self.node(value).source {
            Source::Input { .. } => [None, None],
            Source::Step(a, b) => [Some(a), b],
        }
        .into_iter()
        .flatten()
    }

    /// Every mode that the step computing `value` loops over.
    pub(super) fn step_modes(&self, value: Value) -> Modes {
        match self.node(value).source {
            Source::Step(a, None) if self.node(value).output.is_some() => self.union(a, Some(value)),
            Source::Step(a, b) => self.union(a, b),
            Source::Input { .. } => Modes::new(),
        }
    }

    /// The strides that the caller fixed: those of an input or an output.
    pub(super) fn given_strides(&self, value: Value) -> Option<&Strides> {
        match &self.node(value).source {
            Source::Input { strides, .. } => Some(strides),
            Source::Step(..) => self.node(value).output.map(|number| &self.outputs[number].1),
        }
    }
}

/// The stride of `mode`, or 0 where the tensor lacks it.
pub(super) fn stride_of(strides: &Strides, mode: usize) -> isize {
    strides.binary_search_by_key(&mode, |axis| axis.0).map_or(0, |at| strides[at].1)
}
