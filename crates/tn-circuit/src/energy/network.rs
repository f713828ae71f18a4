//! The network of one light cone, whose entries are numbers or places in the blocks' matrices.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use tn::Complex64;

use super::cone::{Cone, LinkedBlocks};
use super::group::{Group, Site};
use crate::gate::Action;
use crate::matrix::{ONE, ZERO};
use crate::node::{Modes, Node};
use crate::simplify::Simplifier;
use crate::wires;

/// An entry of a block's matrix.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub block: usize,
    pub index: usize,
}

/// Where an entry of a tensor comes from.
#[derive(Clone, Copy)]
pub(super) enum Entry {
    Number(Complex64),
    /// It is in the circuit's state, and depends on the parameters.
    Ket(Place),
    /// It is the conjugate of such an entry.
    Bra(Place),
}

/// A tensor in row-major order. Its modes are distinct.
pub(super) struct Piece {
    pub modes: Modes,
    pub entries: Vec<Entry>,
}

/// A network without open modes, whose value is that of a group of terms.
#[derive(Default)]
pub(super) struct ConeNetwork {
    pub pieces: Vec<Piece>,
    /// The extent of each mode. Some modes may be on no piece.
    pub extents: Vec<usize>,
}

/// The mode of a qubit at some time, or `None` while the qubit is still 0.
type Wire = Option<usize>;
/// The wires of a tensor's source, each with its stride there. They may repeat.
type Axes = SmallVec<[(Wire, usize); 6]>;

impl Entry {
    fn number(&self) -> Option<Complex64> {
        if let Self::Number(number) = *self { Some(number) } else { None }
    }

    pub(super) fn place_mut(&mut self) -> Option<&mut Place> {
        match self {
            Self::Number(_) => None,
            Self::Ket(place) | Self::Bra(place) => Some(place),
        }
    }

    fn conjugate(&self) -> Self {
        match *self {
            Self::Number(number) => Self::Number(number.conj()),
            Self::Ket(place) => Self::Bra(place),
            Self::Bra(place) => Self::Ket(place),
        }
    }
}

impl Piece {
    /// Whether the gradient of this tensor is wanted. That of its twin in the bra is the conjugate, and so is not.
    pub(super) fn needs_gradient(&self) -> bool {
        self.entries.iter().any(|entry| matches!(entry, Entry::Ket(_)))
    }

    /// The tensor that has the distinct modes of `axes`, and reads its `entry` at the sum of their offsets.
    pub(super) fn gather(
        axes: impl IntoIterator<Item = (Wire, usize)>,
        extents: &[usize],
        entry: impl Fn(usize) -> Entry,
    ) -> Self {
        let mut modes = Modes::new();
        let mut strides: SmallVec<[usize; 6]> = SmallVec::new();
        for (mode, stride) in axes.into_iter().filter_map(|(wire, stride)| Some((wire?, stride))) {
            match modes.iter().position(|&own| own == mode) {
                Some(axis) => strides[axis] += stride,
                None => {
                    modes.push(mode);
                    strides.push(stride);
                }
            }
        }
        let mut offsets: SmallVec<[usize; 16]> = smallvec![0];
        for (&mode, stride) in modes.iter().zip(strides).rev() {
            for index in 0..offsets.len() * (extents[mode] - 1) {
                offsets.push(offsets[index] + stride);
            }
        }
        Self { modes, entries: offsets.into_iter().map(entry).collect() }
    }

    /// The tensor as the simplifier takes it, if it is fixed and its modes have extent 2.
    fn node(&self) -> Option<Node> {
        let data: Vec<Complex64> = self.entries.iter().map(Entry::number).collect::<Option<_>>()?;
        (data.len() == 1 << self.modes.len()).then(|| Node { modes: self.modes.clone(), data })
    }
}

impl ConeNetwork {
    /// The network of a group's cone, with the operator that `chain` has for it.
    pub(super) fn new(linked: &LinkedBlocks, cone: &Cone, group: &Group, chain: &[Site]) -> Self {
        let mut network = Self::default();
        let mut wires = FxHashMap::default();
        for &number in &cone.blocks {
            network.add_block(linked, number, &mut wires);
        }
        // The ket and the bra share a qubit's last mode, unless the operator may flip that qubit.
        let num_ket_modes = network.extents.len();
        let mut twins: Vec<usize> = (num_ket_modes..2 * num_ket_modes).collect();
        for (qubit, &mode) in &wires {
            if group.actions.binary_search(&(*qubit, Action::General)).is_err() {
                twins[mode] = mode;
            }
        }
        network.add_bra(&twins);
        let last_wires = group.actions.iter().map(|(qubit, _)| wires.get(qubit).copied());
        network.add_operator(chain, last_wires, &twins);
        network.simplified()
    }

    fn new_mode(&mut self, extent: usize) -> usize {
        self.extents.push(extent);
        self.extents.len() - 1
    }

    /// Adds a block to the ket. `wires` has the last mode of each qubit that may have left the state 0.
    fn add_block(&mut self, linked: &LinkedBlocks, number: usize, wires: &mut FxHashMap<usize, usize>) {
        let block = &linked.blocks[number];
        let gate = &block.sample;
        // A control that is still 0 switches the gate off.
        let controls: Option<Modes> = gate.controls().iter().map(|qubit| wires.get(qubit).copied()).collect();
        let Some(controls) = controls else { return };
        let switch = controls.into_iter().reduce(|a, b| self.add_and(a, b));

        let order = gate.matrix.order();
        let num_entries = order * order;
        let mut axes: Axes = smallvec![(switch, num_entries)];
        for (target, &qubit) in gate.targets().iter().enumerate() {
            let input = wires.get(&qubit).copied();
            if linked.action(number, gate.controls().len() + target) == Action::General {
                wires.insert(qubit, self.new_mode(2));
            }
            let column_stride = order >> (target + 1);
            axes.push((wires.get(&qubit).copied(), column_stride * order));
            axes.push((input, column_stride));
        }
        let entry = |offset: usize| {
            let index = offset % num_entries;
            if switch.is_some() && offset < num_entries {
                Entry::Number(if index / order == index % order { ONE } else { ZERO })
            } else if block.is_fixed() {
                Entry::Number(gate.matrix.entries()[index])
            } else {
                Entry::Ket(Place { block: number, index })
            }
        };
        self.pieces.push(Piece::gather(axes, &self.extents, entry));
    }

    /// A new mode that is 1 where both `a` and `b` are.
    fn add_and(&mut self, a: usize, b: usize) -> usize {
        let both = self.new_mode(2);
        self.pieces
            .push(Piece { modes: smallvec![both, a, b], entries: wires::AND.map(Entry::Number).into() });
        both
    }

    /// Adds the conjugate of every tensor so far, with the twin of each mode.
    fn add_bra(&mut self, twins: &[usize]) {
        self.extents.extend_from_within(..);
        for number in 0..self.pieces.len() {
            let ket = &self.pieces[number];
            let modes = ket.modes.iter().map(|&mode| twins[mode]).collect();
            self.pieces.push(Piece { modes, entries: ket.entries.iter().map(Entry::conjugate).collect() });
        }
    }

    /// Adds the sites of an operator, each between a wire of the ket and its twin.
    fn add_operator(&mut self, chain: &[Site], wires: impl Iterator<Item = Wire>, twins: &[usize]) {
        let mut before = None;
        for (site, ket) in chain.iter().zip(wires) {
            let extent = site.bonds[1];
            let after = (extent > 1).then(|| self.new_mode(extent));
            let bra = ket.map(|mode| twins[mode]);
            let axes = [(before, 4 * extent), (after, 4), (bra, 2), (ket, 1)];
            self.pieces
                .push(Piece::gather(axes, &self.extents, |offset| Entry::Number(site.entries[offset])));
            before = after;
        }
    }

    /// The same network with its fixed tensors simplified by their values. The others keep their modes.
    fn simplified(mut self) -> Self {
        let mut simplifier = Simplifier::new();
        for _ in &self.extents {
            simplifier.new_mode();
        }
        self.pieces.retain(|piece| {
            let Some(node) = piece.node() else {
                piece.modes.iter().for_each(|&mode| simplifier.keep_open(mode));
                return true;
            };
            simplifier.add(node);
            false
        });
        for Node { modes, data } in simplifier.finish() {
            let num_modes = modes.iter().map(|mode| mode + 1).fold(self.extents.len(), usize::max);
            self.extents.resize(num_modes, 2);
            self.pieces.push(Piece { modes, entries: data.into_iter().map(Entry::Number).collect() });
        }
        self
    }
}
