//! The hypergraph that the search works on.

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::Structure;

/// Marks a tensor that belongs to no group of [`WeightedGraph::grouped`].
pub(super) const OUTSIDE: usize = usize::MAX;

/// A network reduced to what decides its cost.
///
/// Every mode has an extent above 1 and at least two holders, the output counting as one. Every list of modes
/// is ascending.
#[derive(Clone, Debug, Default)]
pub(super) struct WeightedGraph {
    pub(super) tensors: Vec<Vec<u32>>,
    pub(super) output: Vec<u32>,
    /// log2 of each mode's extent.
    pub(super) weights: Vec<f64>,
    /// Each mode's number in the structure.
    pub(super) origins: Vec<usize>,
    /// Present if some modes stand for the bits of shared rows.
    pub(super) keys: Option<Keys>,
}

/// The bits of [shared rows](crate::rows) as modes of a graph. They are all in the output, and are never sliced.
#[derive(Clone, Copy, Debug)]
pub(super) struct Keys {
    /// The origin of the first bit, which is past all modes of the structure.
    first_origin: usize,
    /// log2 of the most rows that a tensor has.
    pub(super) log2_rows: f64,
}

impl Keys {
    /// A graph has at most this many bits, which the annealer counts in a small part of a word.
    const MAX_BITS: usize = 256;
}

impl WeightedGraph {
    /// The structure's graph, with `extents` in place of its own.
    pub(super) fn new(structure: &Structure, extents: &[usize]) -> Self {
        let narrow = |modes: &[usize]| modes.iter().map(|&mode| mode as u32).collect::<Vec<_>>();
        let whole = Self {
            weights: extents.iter().map(|&extent| (extent.max(1) as f64).log2()).collect(),
            origins: (0..extents.len()).collect(),
            ..Self::default()
        };
        let tensors = (0..structure.num_operands()).map(|i| narrow(&structure.held(i))).collect();
        whole.subgraph(tensors, narrow(structure.output()))
    }

    /// The structure's graph with a mode for each bit in place of its shared rows, if it has any.
    pub(super) fn with_keys(structure: &Structure, extents: &[usize]) -> Option<Self> {
        let rows = structure.shared_rows().filter(|rows| rows.num_bits() <= Keys::MAX_BITS)?;
        let first_origin = extents.len();
        let num_modes = first_origin + rows.num_bits();
        let mut weights: Vec<f64> = extents.iter().map(|&extent| (extent as f64).log2()).collect();
        weights[rows.mode()] = 0.0;
        weights.resize(num_modes, 1.0);
        let keys = Keys { first_origin, log2_rows: (rows.most_rows(extents) as f64).log2() };
        let whole = Self { weights, origins: (0..num_modes).collect(), keys: Some(keys), ..Self::default() };

        let tensor = |operand| {
            let bits = rows.operand_bits(operand).iter().map(|bit| first_origin + bit);
            structure.held(operand).into_iter().chain(bits).map(|mode| mode as u32).collect()
        };
        let output = structure.output().iter().copied().chain(first_origin..num_modes);
        let tensors = (0..structure.num_operands()).map(tensor).collect();
        Some(whole.subgraph(tensors, output.map(|mode| mode as u32).collect()))
    }

    /// Whether a mode stands for a bit of the shared rows' keys.
    pub(super) fn is_key(&self, mode: usize) -> bool {
        self.keys.is_some_and(|keys| self.origins[mode] >= keys.first_origin)
    }

    /// An ordinary graph in which the bits of the keys have this weight.
    pub(super) fn with_key_weight(&self, weight: f64) -> Self {
        let weights =
            (0..self.weights.len()).map(|mode| if self.is_key(mode) { weight } else { self.weights[mode] });
        let whole = Self { weights: weights.collect(), origins: self.origins.clone(), ..Self::default() };
        whole.subgraph(self.tensors.clone(), self.output.clone())
    }

    pub(super) fn len(&self) -> usize {
        self.tensors.len()
    }

    /// log2 of the elements of a tensor with these modes.
    pub(super) fn size(&self, modes: &[u32]) -> f64 {
        modes.iter().map(|&mode| self.weights[mode as usize]).sum()
    }

    /// A mode's number in the structure, and its weight.
    pub(super) fn mode(&self, mode: u32) -> (usize, f64) {
        (self.origins[mode as usize], self.weights[mode as usize])
    }

    /// One slice of the network, with these modes fixed.
    pub(super) fn without(&self, sliced: &[u32]) -> Self {
        let mut graph = self.clone();
        sliced.iter().for_each(|&mode| graph.weights[mode as usize] = 0.0);
        graph
    }

    /// A graph of other tensors over this one's modes, renumbered. No list may repeat a mode.
    pub(super) fn subgraph(&self, tensors: Vec<Vec<u32>>, output: Vec<u32>) -> Self {
        self.renumbered(tensors, output).0
    }

    /// The [`subgraph`](Self::subgraph), and the number here of each of its modes.
    pub(super) fn renumbered(&self, mut tensors: Vec<Vec<u32>>, mut output: Vec<u32>) -> (Self, Vec<u32>) {
        let axes = tensors.iter().map(Vec::len).sum::<usize>().min(self.weights.len());
        let mut uses = FxHashMap::<u32, (u32, Option<u32>)>::with_capacity_and_hasher(axes, FxBuildHasher);
        tensors.iter().flatten().chain(&output).for_each(|&mode| uses.entry(mode).or_default().0 += 1);
        let mut kept = Vec::with_capacity(uses.len());
        for modes in tensors.iter_mut().chain([&mut output]) {
            modes.retain_mut(|mode| {
                let old = *mode as usize;
                let Some((2.., number)) = uses.get_mut(mode).filter(|_| self.weights[old] > 0.0) else {
                    return false;
                };
                *mode = *number.get_or_insert_with(|| {
                    kept.push(old as u32);
                    kept.len() as u32 - 1
                });
                true
            });
            modes.sort_unstable();
        }
        let (origins, weights) = kept.iter().map(|&mode| self.mode(mode)).unzip();
        (Self { tensors, output, weights, origins, keys: self.keys }, kept)
    }

    /// The graph in which each group is one tensor, and the tensors [`OUTSIDE`] join the output.
    pub(super) fn grouped(&self, group_of: &[usize], groups: usize) -> Self {
        let mut lists = vec![Vec::new(); groups];
        let mut is_outside = vec![false; self.weights.len()];
        self.output.iter().for_each(|&mode| is_outside[mode as usize] = true);
        for (modes, &group) in self.tensors.iter().zip(group_of) {
            match lists.get_mut(group) {
                Some(list) => list.extend(modes),
                None => modes.iter().for_each(|&mode| is_outside[mode as usize] = true),
            }
        }
        for list in &mut lists {
            list.sort_unstable();
            list.dedup();
        }
        let output = lists
            .iter()
            .flatten()
            .copied()
            .filter(|&mode: &u32| std::mem::take(&mut is_outside[mode as usize]));
        let output = output.collect();
        self.subgraph(lists, output)
    }

    /// The same network with large extents written as products of `factor` and a rest, so that slicing whole
    /// modes of the result cuts a mode of the original into a few pieces.
    pub(super) fn factored(&self, factor: usize) -> Self {
        /// Pieces of fewer elements than this are made only if they are even.
        const MIN_UNEVEN: f64 = 8.0;
        let (mut graph, mut starts, factor) = (Self::default(), vec![0], factor as f64);
        for (&weight, &origin) in self.weights.iter().zip(&self.origins) {
            let mut rest = weight.exp2().round();
            while rest > factor && (rest % factor == 0.0 || rest >= MIN_UNEVEN * factor) {
                graph.weights.push(factor.log2());
                rest /= factor;
            }
            graph.weights.push(rest.log2());
            graph.origins.resize(graph.weights.len(), origin);
            starts.push(graph.weights.len() as u32);
        }
        let expand = |modes: &Vec<u32>| {
            modes.iter().flat_map(|&mode| starts[mode as usize]..starts[mode as usize + 1]).collect()
        };
        let tensors = self.tensors.iter().map(expand).collect();
        Self { tensors, output: expand(&self.output), keys: self.keys, ..graph }
    }
}
