//! The tensors of the state that the gates so far have made.
//!
//! Each qubit has a wire, which is the mode of its bit. A shot fixes the wires, and all other modes are summed. New
//! gates are simplified together with their neighbours alone, so a step's work does not grow with the circuit.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use tn::Complex64;

use super::order::flipped;
use crate::gate::Gate;
use crate::matrix::{Matrix, ONE, ZERO};
use crate::node::{Modes, Node};
use crate::simplify::Simplifier;
use crate::wires;

/// A tensor whose largest entry is beyond this factor from 1 is rescaled, since only ratios of amplitudes matter.
/// A smaller factor would undo the scale of a unitary gate, which keeps a deep network's value within range.
const MAX_DRIFT: f64 = 256.0;
/// A gate that does not flip a qubit is simplified only with pieces among this many of the newest. More find a few
/// more merges, but take quadratic time where one qubit controls thousands of gates.
const MAX_NEIGHBOUR_AGE: usize = 128;

/// One tensor of a [`StateNetwork`].
pub(super) enum Piece {
    /// It is the same for all shots.
    Shared(Node),
    /// Each shot has its own, which an earlier task has stored under the key.
    Stored { modes: Modes, key: usize },
}

impl Piece {
    pub(super) fn modes(&self) -> &[usize] {
        match self {
            Self::Shared(node) => &node.modes,
            Self::Stored { modes, .. } => modes,
        }
    }
}

/// The part of a state that later draws may depend on, up to a factor for each shot.
#[derive(Clone)]
pub(super) struct StateNetwork {
    pieces: Vec<Arc<Piece>>,
    /// The wire of each qubit that has had a gate. Divided by the number of qubits, it leaves its qubit's number.
    wires: Vec<Option<usize>>,
    /// For each qubit, the number of gates to come that may flip it. With none, its bit is final.
    flips_left: Vec<u32>,
    num_modes: usize,
}

impl StateNetwork {
    /// The state of all zeros, to which these gates are to be added.
    pub(super) fn new(num_qubits: usize, gates: &[Gate]) -> Self {
        let mut flips_left = vec![0; num_qubits];
        gates.iter().flat_map(flipped).for_each(|qubit| flips_left[qubit] += 1);
        Self { pieces: Vec::new(), wires: vec![None; num_qubits], flips_left, num_modes: 0 }
    }

    /// The wire of a qubit that has had a gate.
    pub(super) fn wire(&self, qubit: usize) -> usize {
        self.wires[qubit].expect("the qubit has had a gate")
    }

    /// The qubit whose wire this mode is, if it is one.
    pub(super) fn qubit(&self, mode: usize) -> Option<usize> {
        let qubit = mode % self.wires.len();
        (self.wires[qubit] == Some(mode)).then_some(qubit)
    }

    /// Whether the mode is the wire of a qubit whose bit may still change.
    pub(super) fn is_unfinished_wire(&self, mode: usize) -> bool {
        self.qubit(mode).is_some_and(|qubit| self.flips_left[qubit] > 0)
    }

    /// A mode that can be the wire of `qubit`.
    fn new_mode(&mut self, qubit: usize) -> usize {
        self.num_modes += 1;
        self.num_modes * self.wires.len() + qubit
    }

    /// Applies the next gates.
    pub(super) fn add(&mut self, gates: &[Gate]) {
        let mut nodes = self.take_neighbours(gates);
        gates.iter().for_each(|gate| self.lay(gate, &mut nodes));
        let simplified = self.simplified(nodes);
        self.pieces.extend(simplified.into_iter().map(|node| Arc::new(Piece::Shared(rescaled(node)))));
    }

    /// Removes the shared pieces that these gates may simplify, and returns their tensors.
    fn take_neighbours(&mut self, gates: &[Gate]) -> Vec<Node> {
        let wire = |qubit: usize| self.wires[qubit];
        let touched: FxHashSet<usize> =
            gates.iter().flat_map(|gate| &gate.qubits).copied().filter_map(wire).collect();
        let ending: FxHashSet<usize> = gates.iter().flat_map(flipped).filter_map(wire).collect();
        let mut nodes = Vec::new();
        let mut age = self.pieces.len();
        self.pieces.retain(|piece| {
            age -= 1;
            let wires = if age < MAX_NEIGHBOUR_AGE { &touched } else { &ending };
            let Piece::Shared(node) = &**piece else { return true };
            let is_neighbour = node.modes.iter().any(|mode| wires.contains(mode));
            nodes.extend(is_neighbour.then(|| node.clone()));
            !is_neighbour
        });
        nodes
    }

    /// Adds a gate's tensors to `nodes`. A qubit that it cannot flip keeps its wire.
    fn lay(&mut self, gate: &Gate, nodes: &mut Vec<Node>) {
        for &qubit in &gate.qubits {
            if self.wires[qubit].is_none() {
                self.wires[qubit] = Some(self.new_mode(qubit));
                nodes.push(Node::basis(self.wire(qubit), false));
            }
        }
        let controls: Modes = gate.controls().iter().map(|&qubit| self.wire(qubit)).collect();
        let switch = controls.into_iter().reduce(|a, b| {
            let both = self.new_mode(0);
            nodes.push(Node::new(&[both, a, b], &wires::AND));
            both
        });
        let inputs: Modes = gate.targets().iter().map(|&qubit| self.wire(qubit)).collect();
        let outputs: Modes = gate.targets().iter().map(|&qubit| self.new_mode(qubit)).collect();
        let mut node = gate_node(gate, switch, &outputs, &inputs);
        for (position, &qubit) in gate.targets().iter().enumerate() {
            if gate.matrix.is_diagonal_on(position) {
                node = node.substituted(outputs[position], Some(inputs[position]), false);
            } else {
                self.wires[qubit] = Some(outputs[position]);
                self.flips_left[qubit] -= 1;
            }
        }
        nodes.push(node);
    }

    /// Tensors with the same product as `nodes`. The wires stay, and so do the modes of the network's other pieces.
    fn simplified(&mut self, mut nodes: Vec<Node>) -> Vec<Node> {
        let mut simplifier = Simplifier::new();
        // The simplifier numbers its modes from 0.
        let mut numbers = FxHashMap::default();
        let mut modes = Vec::new();
        for mode in nodes.iter_mut().flat_map(|node| &mut node.modes) {
            *mode = *numbers.entry(*mode).or_insert_with(|| {
                modes.push(*mode);
                simplifier.new_mode()
            });
        }
        let wires = modes.iter().filter(|&&mode| self.qubit(mode).is_some());
        let others = self.pieces.iter().flat_map(|piece| piece.modes());
        wires
            .chain(others)
            .filter_map(|mode| numbers.get(mode))
            .for_each(|&number| simplifier.keep_open(number));
        nodes.into_iter().for_each(|node| simplifier.add(node));

        let mut nodes = simplifier.finish();
        for number in nodes.iter_mut().flat_map(|node| &mut node.modes) {
            while modes.len() <= *number {
                modes.push(self.new_mode(0));
            }
            *number = modes[*number];
        }
        nodes
    }

    /// The pieces that the ratios between the amplitudes of these wires depend on, where the other wires are fixed.
    pub(super) fn around(&self, wires: &[usize]) -> Vec<Arc<Piece>> {
        let mut holders: FxHashMap<usize, Modes> = FxHashMap::default();
        for (index, piece) in self.pieces.iter().enumerate() {
            piece.modes().iter().for_each(|&mode| holders.entry(mode).or_default().push(index));
        }
        let mut is_reached = vec![false; self.pieces.len()];
        let mut waiting = wires.to_vec();
        while let Some(mode) = waiting.pop() {
            for index in holders.remove(&mode).unwrap_or_default() {
                if !std::mem::replace(&mut is_reached[index], true) {
                    waiting.extend(
                        self.pieces[index].modes().iter().filter(|&&mode| self.qubit(mode).is_none()),
                    );
                }
            }
        }
        self.pieces
            .iter()
            .zip(is_reached)
            .filter(|(_, is_reached)| *is_reached)
            .map(|(piece, _)| piece.clone())
            .collect()
    }

    /// Drops the pieces that no later draw can depend on.
    pub(super) fn prune(&mut self) {
        let modes = self.pieces.iter().flat_map(|piece| piece.modes()).copied();
        self.pieces = self.around(&modes.filter(|&mode| self.is_unfinished_wire(mode)).collect::<Vec<_>>());
    }

    /// Puts one piece in the place of several whose contraction it is.
    pub(super) fn replace(&mut self, old: &[Arc<Piece>], new: Piece) {
        let old: FxHashSet<*const Piece> = old.iter().map(Arc::as_ptr).collect();
        self.pieces.retain(|piece| !old.contains(&Arc::as_ptr(piece)));
        self.pieces.push(Arc::new(new));
    }
}

/// The tensor of a gate's matrix. Where the `switch` is 0, it is the identity.
fn gate_node(gate: &Gate, switch: Option<usize>, outputs: &[usize], inputs: &[usize]) -> Node {
    let identity =
        || Matrix::from_fn(gate.matrix.order(), |row, column| if row == column { ONE } else { ZERO });
    let mut data = switch.map_or_else(Vec::new, |_| identity().entries().to_vec());
    data.extend(gate.matrix.entries());
    Node { modes: switch.iter().chain(outputs).chain(inputs).copied().collect(), data }
}

fn rescaled(mut node: Node) -> Node {
    let largest = node.data.iter().map(Complex64::l1_norm).fold(0.0, f64::max);
    if largest.is_normal() && !(MAX_DRIFT.recip()..MAX_DRIFT).contains(&largest) {
        node.data.iter_mut().for_each(|entry| *entry /= largest);
    }
    node
}
