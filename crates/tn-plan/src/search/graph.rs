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
        (Self { tensors, output, weights, origins }, kept)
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
        Self { tensors: self.tensors.iter().map(expand).collect(), output: expand(&self.output), ..graph }
    }
}
