//! A contraction that is done for many shots at once, with one row for each distinct shot.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tn::plan::{Plan, Structure};

use super::network::{Piece, StateNetwork};
use crate::Result;
use crate::node::Modes;

/// Some pieces of a network, in which each shot fixes all wires but the open ones.
pub(super) struct Batch {
    pub inputs: Vec<Input>,
    /// The labels of the result's modes.
    output: Vec<usize>,
    /// The modes that are not fixed have the labels below this. The rows have this one.
    num_labels: usize,
    /// The qubits whose bits are fixed in some input, in ascending order.
    pub fixed_qubits: Vec<usize>,
    /// The order of contraction, as in [`Plan::from_pairs`].
    pub pairs: Vec<[usize; 2]>,
    /// The modelled time for all shots.
    pub seconds: f64,
}

/// One operand of a [`Batch`].
pub(super) struct Input {
    pub piece: Arc<Piece>,
    /// The piece's modes that are not fixed, and their labels.
    pub modes: Modes,
    labels: Modes,
    /// The qubits whose wires are fixed in it, each with the step in the piece's data for its bit.
    pub fixed: Vec<(usize, usize)>,
    /// Whether it has a last axis for the rows.
    pub has_rows: bool,
}

impl Batch {
    /// The contraction of `pieces` to the modes `open`. It has no order yet.
    pub(super) fn new(network: &StateNetwork, pieces: Vec<Arc<Piece>>, open: &[usize]) -> Self {
        let mut labels: FxHashMap<usize, usize> = open.iter().copied().zip(0..).collect();
        let mut inputs = Vec::with_capacity(pieces.len());
        for piece in pieces {
            let mut modes = Modes::new();
            let mut fixed = Vec::new();
            for (position, &mode) in piece.modes().iter().enumerate() {
                match network.qubit(mode).filter(|_| !open.contains(&mode)) {
                    Some(qubit) => fixed.push((qubit, 1 << (piece.modes().len() - 1 - position))),
                    None => modes.push(mode),
                }
            }
            let label = |&mode: &usize| {
                let unused = labels.len();
                *labels.entry(mode).or_insert(unused)
            };
            let labels = modes.iter().map(label).collect();
            let has_rows = !fixed.is_empty() || matches!(*piece, Piece::Stored { .. });
            inputs.push(Input { piece, modes, labels, fixed, has_rows });
        }
        // The result has rows, so some operand must have them even if all shots are alike.
        inputs[0].has_rows |= !inputs.iter().any(|input| input.has_rows);

        let mut fixed_qubits: Vec<_> =
            inputs.iter().flat_map(|input| &input.fixed).map(|&(qubit, _)| qubit).collect();
        fixed_qubits.sort_unstable();
        fixed_qubits.dedup();
        let output = (0..open.len()).collect();
        Self { inputs, output, num_labels: labels.len(), fixed_qubits, pairs: Vec::new(), seconds: 0.0 }
    }

    /// The number of entries in each row of the result.
    pub(super) fn row_len(&self) -> usize {
        1 << self.output.len()
    }

    /// The keys of the stored tensors that it takes.
    pub(super) fn keys(&self) -> impl Iterator<Item = usize> {
        self.inputs.iter().filter_map(|input| match *input.piece {
            Piece::Stored { key, .. } => Some(key),
            Piece::Shared(_) => None,
        })
    }

    /// The most distinct rows that so many shots can have.
    pub(super) fn max_rows(&self, shots: usize) -> usize {
        match 1_usize.checked_shl(self.fixed_qubits.len() as u32) {
            Some(num_strings) if self.keys().next().is_none() => shots.min(num_strings),
            _ => shots,
        }
    }

    /// The network for this many rows, which are the last axis of the result.
    pub(super) fn structure(&self, num_rows: usize) -> Result<Structure> {
        let with_rows = |labels: &[usize], has_rows: bool| -> Modes {
            labels.iter().copied().chain(has_rows.then_some(self.num_labels)).collect()
        };
        let inputs: Vec<_> =
            self.inputs.iter().map(|input| with_rows(&input.labels, input.has_rows)).collect();
        let mut extents = vec![2; self.num_labels];
        extents.push(num_rows);
        Ok(Structure::new(&inputs, &with_rows(&self.output, true), &extents).map_err(tn::Error::from)?)
    }

    /// The plan for this many rows.
    pub(super) fn plan(&self, num_rows: usize) -> Result<Plan> {
        Ok(Plan::from_pairs(&self.structure(num_rows)?, self.pairs.clone()).map_err(tn::Error::from)?)
    }
}
