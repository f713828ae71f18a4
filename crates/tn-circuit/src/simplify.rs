//! Rewrites that make a circuit's network cheaper by the values in it, which the path search cannot see.
//!
//! No rewrite makes the tensors larger in total, and only a split, into tensors of lower rank, leaves their
//! size unchanged. So the rewriting ends.

use std::collections::{BTreeSet, VecDeque};

use tn::Complex64;

use crate::matrix::ONE;
use crate::node::{Modes, Node};

/// A tensor is offered for merging to this many others on one of its modes. More find a few more merges, which the
/// search would also find, but take quadratic time where a mode is on thousands of tensors.
const MAX_PARTNERS: usize = 32;

/// A tensor whose largest entry is beyond 2 to this power, either way, is rescaled. Splits shift weight between
/// their halves, which over a deep circuit would leave the floating range. A larger power rescales less often, but
/// leaves less of the range to the contraction.
const MAX_DRIFT: i32 = 8;

/// No split is sought for a tensor of higher rank, such as a user's large matrix. Each further mode makes the search
/// four times as long.
const MAX_SPLIT_RANK: usize = 8;

/// The kinds of rewrite. Each is exhausted before the next is allowed, since a later one can hide its chances.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Rewrite {
    /// Remove a mode that a tensor's zeros tie to a constant or to another mode.
    Substitute,
    /// Contract two tensors where the result has no higher rank.
    Merge,
    /// Split a tensor of low rank.
    Split,
}

/// The fact that a tensor is zero unless `mode` equals `source ^ flip`, or equals `flip` if there is no source.
struct Tie {
    mode: usize,
    source: Option<usize>,
    flip: bool,
}

/// A network that is being simplified. A mode may be on any number of tensors, and is summed unless it is open.
pub(crate) struct Simplifier {
    /// The tensors by their ids. One that has been merged away leaves `None`.
    nodes: Vec<Option<Node>>,
    /// The tensors on each mode.
    holders: Vec<BTreeSet<usize>>,
    /// For each mode, whether it is in the output.
    open: Vec<bool>,
    /// The tensors that changed, or whose neighbours did, since they were last examined.
    queue: VecDeque<usize>,
    /// The value is the tensors' contraction times `factor` times 2 to the `exponent`.
    factor: Node,
    exponent: i64,
}

impl Simplifier {
    pub(crate) fn new() -> Self {
        Self {
            nodes: Vec::new(),
            holders: Vec::new(),
            open: Vec::new(),
            queue: VecDeque::new(),
            factor: Node::new(&[], &[ONE]),
            exponent: 0,
        }
    }

    pub(crate) fn new_mode(&mut self) -> usize {
        self.holders.push(BTreeSet::new());
        self.open.push(false);
        self.open.len() - 1
    }

    /// Keeps a mode from being summed or removed.
    pub(crate) fn keep_open(&mut self, mode: usize) {
        self.open[mode] = true;
    }

    pub(crate) fn add(&mut self, node: Node) {
        self.nodes.push(None);
        self.put(self.nodes.len() - 1, node);
    }

    /// The simplified tensors. There is at least one, and they keep every open mode.
    pub(crate) fn finish(mut self) -> Vec<Node> {
        for last_allowed in [Rewrite::Substitute, Rewrite::Merge, Rewrite::Split] {
            self.queue = (0..self.nodes.len()).collect();
            while let Some(id) = self.queue.pop_front() {
                self.rewrite(id, last_allowed);
            }
        }
        let mut nodes: Vec<_> = self.nodes.into_iter().flatten().collect();
        match nodes.first_mut() {
            Some(first) => scale(first, self.factor.data[0]),
            None => nodes.push(self.factor),
        }
        // An even share of the exponent keeps each tensor, and each partial product, near the middle of the range.
        let count = nodes.len() as i64;
        for (index, node) in (0..).zip(&mut nodes) {
            let share = (self.exponent + index).div_euclid(count);
            scale(node, (share as f64).exp2().into());
        }
        nodes
    }

    /// Applies to a tensor the first rewrite that fits it, of those up to `last_allowed`.
    fn rewrite(&mut self, id: usize, last_allowed: Rewrite) {
        if self.nodes[id].is_none() || self.substitute(id) {
            return;
        }
        if last_allowed >= Rewrite::Merge && self.merge(id) {
            return;
        }
        if last_allowed >= Rewrite::Split {
            self.split(id);
        }
    }

    fn node(&self, id: usize) -> &Node {
        self.nodes[id].as_ref().expect("only live tensors hold modes")
    }

    /// Removes a tensor, and queues the neighbours that may now merge.
    fn take(&mut self, id: usize) -> Node {
        let node = self.nodes[id].take().expect("only live tensors hold modes");
        for &mode in &node.modes {
            self.holders[mode].remove(&id);
            if self.holders[mode].len() <= 2 {
                self.queue.extend(&self.holders[mode]);
            }
        }
        node
    }

    /// Stores a tensor under a free id and queues it. A scalar goes into the common factor.
    fn put(&mut self, id: usize, mut node: Node) {
        if node.rank() == 0 {
            scale(&mut self.factor, node.data[0]);
            self.exponent += rescale(&mut self.factor);
            return;
        }
        self.exponent += rescale(&mut node);
        for &mode in &node.modes {
            self.holders[mode].insert(id);
        }
        self.nodes[id] = Some(node);
        self.queue.push_back(id);
    }

    /// Removes a mode that the tensor ties, and says whether there was one.
    fn substitute(&mut self, id: usize) -> bool {
        let Some(Tie { mode, source, flip }) = self.tie(self.node(id)) else { return false };
        for holder in self.holders[mode].clone() {
            let node = self.take(holder).substituted(mode, source, flip);
            self.put(holder, node);
        }
        if self.open[mode] {
            self.add(Node::basis(mode, flip));
        }
        true
    }

    /// A mode that can be replaced by a constant or by another mode, because `node` is zero elsewhere.
    fn tie(&self, node: &Node) -> Option<Tie> {
        // An open mode that is tied to a constant keeps a basis vector, which must not be substituted again.
        let is_settled = |mode: usize| self.open[mode] && node.rank() == 1 && self.holders[mode].len() == 1;
        for &mode in node.modes.iter().filter(|&&mode| !is_settled(mode)) {
            if let Some(flip) = node.parity(&[mode]) {
                return Some(Tie { mode, source: None, flip });
            }
        }
        let pairs = (0..node.rank()).flat_map(|a| (0..a).map(move |b| [node.modes[a], node.modes[b]]));
        for mut pair in pairs.filter(|&[a, b]| !(self.open[a] && self.open[b])) {
            if let Some(flip) = node.parity(&pair) {
                // An open mode must stay. Otherwise the one on fewer tensors is the cheaper to replace.
                pair.sort_by_key(|&mode| (self.open[mode], self.holders[mode].len()));
                return Some(Tie { mode: pair[0], source: Some(pair[1]), flip });
            }
        }
        None
    }

    /// The modes of the contraction of two tensors of the network, or of one with a scalar.
    fn kept(&self, a: &Node, b: &Node) -> Modes {
        let inside = |mode| usize::from(a.has(mode)) + usize::from(b.has(mode));
        a.union(b).filter(|&mode| self.open[mode] || self.holders[mode].len() > inside(mode)).collect()
    }

    /// Sums the modes that the tensor has to itself, or else contracts it with a neighbour. Says whether it could.
    fn merge(&mut self, id: usize) -> bool {
        let node = self.node(id);
        let unit = Node::new(&[], &[ONE]);
        let alone = self.kept(node, &unit);
        let (other, kept) = if alone.len() < node.rank() {
            (unit, alone)
        } else {
            let Some((partner, kept)) = self.partner(id) else { return false };
            (self.take(partner), kept)
        };
        let merged = self.take(id).contracted(&other, kept);
        self.put(id, merged);
        true
    }

    /// The neighbour whose merge lowers the rank most. It shares a mode with no one else, or has all modes of `id`.
    fn partner(&self, id: usize) -> Option<(usize, Modes)> {
        let node = self.node(id);
        let holders = node.modes.iter().map(|&mode| &self.holders[mode]);
        // A tensor that has all of these modes is also on the rarest of them.
        let rarest = holders.clone().min_by_key(|holders| holders.len())?;
        let later = rarest.range(id..).take(MAX_PARTNERS / 2);
        let earlier = rarest.range(..id).rev().take(MAX_PARTNERS / 2);
        let neighbours = holders.filter(|holders| holders.len() == 2).flatten().chain(later).chain(earlier);
        let merges = neighbours.filter(|&&other| other != id).filter_map(|&other| {
            let kept = self.kept(node, self.node(other));
            let ranks_saved = node.rank().max(self.node(other).rank()).checked_sub(kept.len())?;
            Some((ranks_saved, other, kept))
        });
        merges.max_by_key(|&(ranks_saved, ..)| ranks_saved).map(|(_, other, kept)| (other, kept))
    }

    /// Replaces the tensor by two of lower rank, if it is their product.
    fn split(&mut self, id: usize) {
        let node = self.node(id);
        if node.rank() > MAX_SPLIT_RANK {
            return;
        }
        let bond = self.open.len();
        let Some([left, right]) = node.split(None).or_else(|| node.split(Some(bond))) else { return };
        if left.has(bond) {
            self.new_mode();
        }
        self.take(id);
        self.put(id, left);
        self.add(right);
    }
}

fn scale(node: &mut Node, factor: Complex64) {
    node.data.iter_mut().for_each(|entry| *entry *= factor);
}

/// Divides a tensor that has drifted by a power of two, and returns that power.
fn rescale(node: &mut Node) -> i64 {
    let largest = node.data.iter().map(Complex64::l1_norm).fold(0.0, f64::max);
    let power = if largest.is_normal() { largest.log2() as i32 } else { 0 };
    if power.abs() <= MAX_DRIFT {
        return 0;
    }
    scale(node, f64::from(-power).exp2().into());
    power.into()
}
