//! The network that a state-vector simulator contracts: fused gates, absorbed into one tensor in order of time.

use smallvec::smallvec;
use tn::plan::{Label, Path, Plan, Slicing};
use tn::{Complex64, DType, Network, OptimizerInfo, OptimizerOptions, Scaled, Tensor};

use super::fusion::{self, Block, Limits};
use super::table::Table;
use super::{bits, vector};
use crate::contraction::ContractionBuilder;
use crate::gate::{self, Gate};
use crate::matrix::{Matrix, ONE, ZERO};
use crate::node::{Modes, Node};
use crate::strings::OPEN;
use crate::{Contraction, Result};

/// Neighbouring blocks keep to this many targets for as long as they can, so that the executor can run them in
/// cache. More would outgrow a cache; fewer make those runs shorter.
const NEARBY_QUBITS: usize = 12;
/// Compiling a step takes as long as this many multiply-adds. A higher number makes blocks larger on small states.
const SETUP_COST: f64 = 1e6;

/// The amplitudes of some bit strings, as a network with a ready path.
///
/// No intermediate has more elements than a state vector. The one exception is a controlled gate with two or more
/// targets that leaves fewer qubits alone than it has targets. The network depends on no device, and of the strings
/// only on the qubits that they leave open or differ in, so its plan can be saved.
#[derive(Clone)]
pub(crate) struct TimeOrdered {
    pub contraction: Contraction,
    pub path: Vec<[usize; 2]>,
    /// Each string's letters for the qubits that are open in the network.
    rows: Vec<Vec<u8>>,
}

impl TimeOrdered {
    /// The network of `factor` times the amplitudes after `gates`.
    ///
    /// The strings must have been checked, and [`seconds`](super::seconds) must have found room for the qubits.
    pub(crate) fn new(
        gates: &[Gate],
        factor: Complex64,
        bit_strings: &[&[u8]],
        dtype: DType,
    ) -> tn::Result<Self> {
        let first = bit_strings[0];
        let num_qubits = first.len();
        let narrowed: Vec<Gate> = gates.iter().flat_map(|gate| narrowed(gate, num_qubits)).collect();
        let gates = gate::fuse(num_qubits, &narrowed);
        let mut stem = Stem::new(num_qubits, factor);
        for block in fusion::passes(&gates, &limits(num_qubits)).flat_map(|pass| pass.blocks) {
            stem.add_block(&block, &gates);
        }
        let is_open = |&qubit: &usize| {
            bit_strings.iter().any(|bits| bits[qubit] == OPEN || bits[qubit] != first[qubit])
        };
        let (open, closed): (Vec<_>, Vec<_>) = (0..num_qubits).partition(is_open);
        for qubit in closed {
            let mode = stem.mode(qubit);
            stem.absorb([Node::basis(mode, first[qubit] == b'1')]);
        }
        let output: Vec<usize> = open.iter().map(|&qubit| stem.mode(qubit)).collect();
        let rows = bit_strings.iter().map(|bits| open.iter().map(|&qubit| bits[qubit]).collect()).collect();
        let (contraction, path) = stem.finish(&output, dtype)?;
        Ok(Self { contraction, path, rows })
    }

    /// Gives the [network](Contraction::network) its path, unless `options` hold a ready one. It is sliced as they
    /// and the memory limit ask.
    pub(crate) fn plan(
        &self,
        network: &mut Network<'_>,
        options: &OptimizerOptions,
    ) -> tn::Result<OptimizerInfo> {
        let mut options = options.clone();
        if matches!(options.path, Path::Search(_)) {
            options.path = self.path.clone().into();
        }
        // Each slice repeats all steps after its first sliced mode, so slices that only divide the job take the last.
        if let Slicing::Search(slicer) = &options.slicing
            && slicer.min_slices > 1
            && slicer.max_width.is_none()
        {
            let labels = self.contraction.structure().labels().iter().rev();
            let last: Vec<Label> =
                labels.take((slicer.min_slices - 1).ilog2() as usize + 1).cloned().collect();
            if let Ok(info) = network.contract_path(&options.clone().slicing(last)) {
                return Ok(info);
            }
        }
        network.contract_path(&options)
    }

    /// What [`Circuit::amplitudes`](crate::Circuit::amplitudes) gives, from the results of a run.
    pub(crate) fn amplitudes(&self, results: Vec<Scaled>) -> Result<Tensor> {
        let rows: Vec<&[u8]> = self.rows.iter().map(Vec::as_slice).collect();
        vector::rows_of(&self.contraction.value(results)?.to_device(&tn::Device::default())?, &rows)
    }
}

fn limits(num_qubits: usize) -> Limits {
    Limits {
        tile_qubits: num_qubits.min(NEARBY_QUBITS),
        table_bits: num_qubits.clamp(6, 10),
        setup_cost: SETUP_COST,
        ..Limits::new(num_qubits)
    }
}

/// The gate itself, unless it has one target and all other qubits as controls. Its tensor would then be larger than
/// the state, so it becomes a diagonal gate between two changes of basis.
fn narrowed(gate: &Gate, num_qubits: usize) -> Vec<Gate> {
    let is_narrow = gate.qubits.len() < num_qubits.max(3) || gate.is_diagonal_on(num_qubits - 1);
    let (false, &[a, b, c, d]) = (is_narrow, gate.matrix.entries()) else { return vec![gate.clone()] };
    let half_gap = (d - a) / 2.0;
    let root = (half_gap * half_gap + b * c).sqrt();
    // Of the two eigenvalues, the one further from `a` gives its vector without cancelling.
    let shift = if (half_gap.conj() * root).re >= 0.0 { half_gap + root } else { half_gap - root };
    let norm = b.norm().hypot(shift.norm());
    let basis = Matrix::new([[b, -shift.conj()], [shift, b.conj()]]).scaled(norm.recip().into());
    let on_target = |matrix| Gate { qubits: gate.targets().into(), matrix };
    let diagonal = Gate { qubits: gate.qubits.clone(), matrix: Matrix::diagonal([a + shift, d - shift]) };
    vec![on_target(basis.adjoint()), diagonal, on_target(basis)]
}

/// A network as it is being written down, in which one tensor absorbs all others.
struct Stem {
    nodes: Vec<Node>,
    /// The number of nodes in each group. A group is multiplied out from its last node back, and then absorbed.
    groups: Vec<usize>,
    /// The latest mode of each qubit, once it has joined the state.
    wires: Vec<Option<usize>>,
    num_modes: usize,
}

impl Stem {
    fn new(num_qubits: usize, factor: Complex64) -> Self {
        Self {
            nodes: vec![Node::new(&[], &[factor])],
            groups: Vec::new(),
            wires: vec![None; num_qubits],
            num_modes: 0,
        }
    }

    fn absorb(&mut self, group: impl IntoIterator<Item = Node>) {
        let before = self.nodes.len();
        self.nodes.extend(group);
        self.groups.push(self.nodes.len() - before);
    }

    fn new_mode(&mut self) -> usize {
        self.num_modes += 1;
        self.num_modes - 1
    }

    /// The latest mode of a qubit. It joins the state, as a 0, only when it is first asked for.
    fn mode(&mut self, qubit: usize) -> usize {
        self.wires[qubit].unwrap_or_else(|| {
            let mode = self.new_mode();
            self.absorb([Node::basis(mode, false)]);
            *self.wires[qubit].insert(mode)
        })
    }

    /// The latest modes of the qubits in a mask, from its highest bit down. With `renews`, each qubit gets a new one.
    fn modes(&mut self, mask: usize, renews: bool) -> Modes {
        let num_qubits = self.wires.len();
        let mut modes = Modes::new();
        for qubit in (0..num_qubits).filter(|&qubit| bits::of_qubit(num_qubits, qubit) & mask != 0) {
            if renews {
                self.wires[qubit] = Some(self.new_mode());
            }
            modes.push(self.mode(qubit));
        }
        modes
    }

    fn add_block(&mut self, block: &Block, gates: &[Gate]) {
        let order: Vec<usize> = bits::each(block.targets).chain(bits::each(block.selectors)).collect();
        let data = Table::new(block, &order, self.wires.len(), gates).entries(gates);
        let columns = self.modes(block.targets, false);
        let mut modes = self.modes(block.selectors, false);
        let controls = self.modes(block.controls, false);
        modes.extend(self.modes(block.targets, true));
        modes.extend(columns);
        let node = Node { modes, data };
        if controls.is_empty() { self.absorb([node]) } else { self.add_controlled(node, &controls) }
    }

    /// Adds a matrix that acts only where all `controls` are 1. A chain of small tensors finds out whether they are.
    fn add_controlled(&mut self, mut node: Node, controls: &[usize]) {
        let mut group = Vec::new();
        let mut switch = controls[0];
        for &control in &controls[1..] {
            let both = self.new_mode();
            group.push(Node::new(&[both, switch, control], &[ONE, ONE, ONE, ZERO, ZERO, ZERO, ZERO, ONE]));
            switch = both;
        }
        let num_targets = node.rank() / 2;
        let pairs: Vec<_> =
            (0..num_targets).map(|axis| [node.modes[axis], node.modes[num_targets + axis]]).collect();
        let identity =
            Matrix::from_fn(1 << num_targets, |row, column| if row == column { ONE } else { ZERO });
        let mut modes: Modes = smallvec![switch];
        modes.extend(node.modes);
        node = Node { modes, data: [identity.entries(), &node.data].concat() };
        // A target that the matrix never flips keeps its mode.
        for [row, column] in pairs {
            if node.parity(&[row, column]) == Some(false) {
                node = node.substituted(row, Some(column), false);
                self.wires
                    .iter_mut()
                    .filter(|wire| **wire == Some(row))
                    .for_each(|wire| *wire = Some(column));
            }
        }
        group.push(node);
        self.absorb(group);
    }

    fn finish(self, output: &[usize], dtype: DType) -> tn::Result<(Contraction, Vec<[usize; 2]>)> {
        let num_nodes = self.nodes.len();
        let mut pairs = Vec::new();
        let mut contract = |first: usize, second: usize| {
            pairs.push([first, second]);
            num_nodes + pairs.len() - 1
        };
        let mut state = 0;
        let mut start = 1;
        for len in self.groups {
            let last = start + len - 1;
            let product = (start..last).rev().fold(last, &mut contract);
            state = contract(state, product);
            start += len;
        }
        let mut builder = ContractionBuilder::new(self.num_modes);
        for node in self.nodes {
            builder.add_operand(node.modes.into_vec(), node.data);
        }
        let contraction = builder.finish_as(output, dtype)?;
        let path = Plan::from_pairs(contraction.structure(), pairs)?.path();
        Ok((contraction, path))
    }
}
