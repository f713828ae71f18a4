//! The annealer's tree: unrooted, with a set of modes on each edge.
//!
//! A step's cost does not depend on which of its three tensors is the result, so the output is just one more
//! leaf, and every move has one form whichever way the root lies.

use super::bits::{Block, Layout, Log, TwoSizes, has, to_log, toggle};
use crate::search::graph::WeightedGraph;
use crate::search::tree::Tree;

/// A node and one of its three slots, as `4 * node + slot`.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Port(u32);

impl Port {
    /// The far end of a leaf's edge.
    pub(super) const LEAF: Self = Self(u32::MAX);

    fn new(node: usize, slot: usize) -> Self {
        Self((4 * node + slot) as u32)
    }

    #[inline(always)]
    pub(super) fn node(self) -> usize {
        self.0 as usize / 4
    }

    #[inline(always)]
    fn slot(self) -> usize {
        self.0 as usize % 4
    }

    /// The port of the same node that is neither this nor `other`.
    #[inline(always)]
    pub(super) fn third(self, other: Self) -> Self {
        Self(self.0 ^ (other.0 & 3))
    }

    /// The node's two other ports, in one order or the other.
    #[inline(always)]
    pub(super) fn others(self, swapped: bool) -> [Self; 2] {
        // Slots are 1, 2 and 3, so that any two give the third by exclusive or.
        let (base, slot) = (self.0 & !3, self.0 & 3);
        let next = 0b01_11_10_00 >> (2 * slot) & 3;
        let first = next ^ (slot * u32::from(swapped));
        [Self(base | first), Self(base | (first ^ slot))]
    }
}

/// A step: its work in slot 0, as a [`Log`], and its edges in slots 1 to 3.
#[derive(Clone, Copy, Default)]
pub(super) struct Node([u32; 4]);

impl Node {
    #[inline(always)]
    pub(super) fn work(&self) -> Log {
        self.0[0] as Log
    }

    #[inline(always)]
    fn set_work(&mut self, work: Log) {
        self.0[0] = work as u32;
    }

    #[inline(always)]
    pub(super) fn edges(&self) -> [usize; 3] {
        [self.0[1] as usize, self.0[2] as usize, self.0[3] as usize]
    }
}

/// A tensor between two steps, or between a step and a leaf.
#[derive(Clone, Copy)]
pub(super) struct Edge {
    /// On a leaf's edge the first is [`Port::LEAF`].
    pub(super) ends: [Port; 2],
    pub(super) size: Log,
}

/// The connections of a tree. Edges below `leaves` are the operands, the next is the output, and the rest are
/// intermediates.
#[derive(Clone)]
pub(super) struct Shape {
    pub(super) leaves: usize,
    pub(super) nodes: Vec<Node>,
    pub(super) edges: Vec<Edge>,
}

impl Shape {
    #[inline(always)]
    pub(super) fn edge_at(&self, port: Port) -> usize {
        self.nodes[port.node()].0[port.slot()] as usize
    }

    /// The other end of the edge at `port`.
    #[inline(always)]
    pub(super) fn across(&self, port: Port) -> Port {
        let [first, second] = self.edges[self.edge_at(port)].ends;
        Port(first.0 ^ second.0 ^ port.0)
    }

    #[inline(always)]
    fn reattach(&mut self, edge: usize, from: Port, to: Port) {
        let ends = &mut self.edges[edge].ends;
        ends[usize::from(ends[1] == from)] = to;
        self.nodes[to.node()].0[to.slot()] = edge as u32;
    }

    pub(super) fn tree(&self) -> Tree {
        // Above the leaves, an id stands for the port through which its node is entered.
        let id = |port: Port| self.leaves + port.0 as usize;
        let below =
            |port| Some(self.across(port)).filter(|&end| end != Port::LEAF).map_or(self.edge_at(port), id);
        let root = id(self.edges[self.leaves].ends[1]);
        Tree::from_children(self.leaves, root, |node| {
            Port((node - self.leaves) as u32).others(false).map(below)
        })
    }
}

/// The sizes after a rotation about an edge.
#[derive(Clone, Copy)]
pub(super) struct Rotation {
    edge: usize,
    /// The ports that trade edges.
    traded: [Port; 2],
    /// The four edges around, as they will be paired.
    pub(super) around: [usize; 4],
    pub(super) old_works: [Log; 2],
    pub(super) works: [Log; 2],
    pub(super) old_size: Log,
    pub(super) size: Log,
}

impl Rotation {
    /// The four edges around, as they are paired now.
    #[inline(always)]
    pub(super) fn old_around(&self) -> [usize; 4] {
        let [a, b, c, d] = self.around;
        [a, d, c, b]
    }
}

/// A tree with its modes. Sizes and works are those of one slice; the sets keep the sliced modes too.
pub(super) struct State<'a> {
    pub(super) layout: &'a Layout,
    pub(super) shape: Shape,
    sets: Vec<Block>,
    /// The modes that are not sliced.
    pub(super) whole: Vec<Block>,
    /// The bits of the sliced modes.
    pub(super) sliced: Vec<usize>,
}

impl<'a> State<'a> {
    /// The state of a tree with at least two leaves, with nothing sliced.
    pub(super) fn new(graph: &WeightedGraph, layout: &'a Layout, tree: &Tree) -> Self {
        let (leaves, blocks, root) = (tree.leaves, layout.weights.len(), tree.root());
        let edge_of = |id| if id == root { leaves } else { id + usize::from(id >= leaves) };
        let edges = vec![Edge { ends: [Port::LEAF; 2], size: 0 }; root + 1];
        let mut shape = Shape { leaves, nodes: vec![Node::default(); tree.pairs.len()], edges };
        for (node, &[a, b]) in tree.pairs.iter().enumerate() {
            for (slot, id) in [(1, a), (2, b), (3, leaves + node)] {
                shape.reattach(edge_of(id), Port::LEAF, Port::new(node, slot));
            }
        }
        let (sets, whole) = (vec![Block::default(); (root + 1) * blocks], vec![Block([!0; 8]); blocks]);
        let mut state = Self { layout, shape, sets, whole, sliced: Vec::new() };
        for (edge, modes) in graph.tensors.iter().chain([&graph.output]).enumerate() {
            let set = &mut state.sets[edge * blocks..][..blocks];
            modes.iter().for_each(|&mode| toggle(set, layout.bit_of[mode as usize]));
        }
        // Going up, an edge gathers all modes below it; going down, it keeps those that are also outside.
        let steps = tree.pairs.iter().enumerate().map(|(i, pair)| (pair.map(edge_of), edge_of(leaves + i)));
        for ([a, b], above) in steps.clone().filter(|&(_, above)| above != leaves) {
            state.combine(above, [a, b, a, b], blocks);
        }
        for ([a, b], above) in steps.rev() {
            state.combine(a, [a, a, b, above], blocks);
            state.combine(b, [b, b, a, above], blocks);
        }
        state.measure();
        state
    }

    fn measure(&mut self) {
        for edge in 0..self.shape.edges.len() {
            self.shape.edges[edge].size = self.shared([edge; 4], self.blocks()).0;
        }
        for node in 0..self.shape.nodes.len() {
            let [a, b, _] = self.shape.nodes[node].edges();
            let work = self.size(a) + self.size(b) - self.shared([a, b, a, b], self.blocks()).0;
            self.shape.nodes[node].set_work(work);
        }
    }

    /// The blocks in a set. Inner loops pass this as a constant, so that their loops over blocks unroll.
    pub(super) fn blocks(&self) -> usize {
        self.whole.len()
    }

    pub(super) fn has(&self, edge: usize, bit: usize) -> bool {
        has(self.set(edge, self.blocks()), bit)
    }

    #[inline(always)]
    pub(super) fn set(&self, edge: usize, blocks: usize) -> &[Block] {
        &self.sets[edge * blocks..][..blocks]
    }

    #[inline(always)]
    pub(super) fn size(&self, edge: usize) -> Log {
        self.shape.edges[edge].size
    }

    /// The sizes of the modes that the first two edges share, and of those that the last two share.
    #[inline(always)]
    fn shared(&self, [a, b, c, d]: [usize; 4], blocks: usize) -> (Log, Log) {
        let (a, b, c, d) =
            (self.set(a, blocks), self.set(b, blocks), self.set(c, blocks), self.set(d, blocks));
        let weights = &self.layout.weights[..blocks];
        let mut sizes = TwoSizes::default();
        for (i, &whole) in self.whole[..blocks].iter().enumerate() {
            sizes.add(a[i] & b[i] & whole, c[i] & d[i] & whole, &weights[i]);
        }
        sizes.finish()
    }

    /// Gives `edge` the modes that are on one of the first two edges and on one of the last two.
    #[inline(always)]
    fn combine(&mut self, edge: usize, around: [usize; 4], blocks: usize) {
        for i in 0..blocks {
            let block = |k: usize| self.sets[around[k] * blocks + i];
            self.sets[edge * blocks + i] = (block(0) | block(1)) & (block(2) | block(3));
        }
    }

    /// Prices trading the edges at the second ports of two nodes that `edge` joins.
    #[inline(always)]
    pub(super) fn rotation(&self, edge: usize, near: [Port; 2], far: [Port; 2], blocks: usize) -> Rotation {
        let at = |port| self.shape.edge_at(port);
        let around = [at(near[0]), at(far[1]), at(far[0]), at(near[1])];
        let shared = self.shared(around, blocks);
        let size = |k: usize| self.size(around[k]);
        let works = [size(0) + size(1) - shared.0, size(2) + size(3) - shared.1];
        let old_works = [self.shape.nodes[near[0].node()].work(), self.shape.nodes[far[0].node()].work()];
        // The union of the two steps' modes is unchanged, and the edge is their intersection.
        let old_size = self.size(edge);
        let size = old_size + works[0] + works[1] - old_works[0] - old_works[1];
        Rotation { edge, traded: [near[1], far[1]], around, old_works, works, old_size, size }
    }

    #[inline(always)]
    pub(super) fn rotate(&mut self, rotation: &Rotation, blocks: usize) {
        let &Rotation { edge, traded: [near, far], around, works, size, .. } = rotation;
        self.combine(edge, around, blocks);
        self.shape.edges[edge].size = size;
        self.shape.nodes[near.node()].set_work(works[0]);
        self.shape.nodes[far.node()].set_work(works[1]);
        self.shape.reattach(around[3], near, far);
        self.shape.reattach(around[1], far, near);
    }

    /// Slices a whole mode, or makes a sliced one whole.
    pub(super) fn toggle_slice(&mut self, bit: usize) {
        toggle(&mut self.whole, bit);
        let change = if has(&self.whole, bit) {
            self.sliced.retain(|&other| other != bit);
            self.layout.weight(bit)
        } else {
            self.sliced.push(bit);
            -self.layout.weight(bit)
        };
        // The edges with a mode form a subtree. A node in it is changed by its first such edge only.
        for edge in 0..self.shape.edges.len() {
            if self.has(edge, bit) {
                self.shape.edges[edge].size += change;
                for port in self.shape.edges[edge].ends.into_iter().filter(|&port| port != Port::LEAF) {
                    let node = self.shape.nodes[port.node()];
                    if node.edges().into_iter().find(|&other| self.has(other, bit)) == Some(edge) {
                        self.shape.nodes[port.node()].set_work(node.work() + change);
                    }
                }
            }
        }
    }

    /// log2 of the number of slices.
    pub(super) fn log2_slices(&self) -> f64 {
        self.sliced.iter().map(|&bit| f64::from(self.layout.weight(bit))).sum::<f64>()
            / f64::from(to_log(1.0))
    }
}
