//! The network whose result has a row for each bit string.
//!
//! The strings are one more mode, held only by the tensors that touch a qubit in which they differ. Such a tensor's
//! rows depend on those qubits alone, so most of them are repeats.

use rustc_hash::FxHashMap;
use tn::plan::SharedRows;
use tn::{Complex64, DType, Select, Tensor};

use crate::contraction::ContractionBuilder;
use crate::gate::Gate;
use crate::node::{self, Modes, Node};
use crate::simplify::Simplifier;
use crate::strings::{self, OPEN};
use crate::{Contraction, wires};

/// Fewer strings than this have too few repeats to be worth looking for, and their plans can still be improved by
/// solving subtrees exactly.
const MIN_STRINGS_TO_SHARE: usize = 8;

/// The simplified tensors of a circuit's final state.
///
/// Every qubit stays open here, so that one plan serves whatever bits the fixed ones are given.
pub(crate) struct FinalState {
    nodes: Vec<Node>,
    /// Each qubit's mode.
    last_modes: Vec<usize>,
}

/// A qubit that the bit strings set to 0 or 1.
struct FixedQubit {
    qubit: usize,
    /// If some strings have a 0 there and others a 1, its number among such qubits.
    key_bit: Option<usize>,
}

impl FinalState {
    /// The state after gates that have been [fused](crate::gate::fuse), times `phase`.
    pub(crate) fn new(num_qubits: usize, gates: &[Gate], phase: Complex64) -> Self {
        let mut simplifier = Simplifier::new();
        let last_modes = wires::add_ket(&mut simplifier, num_qubits, gates);
        simplifier.add(Node::new(&[], &[phase]));
        for &mode in &last_modes {
            simplifier.keep_open(mode);
        }
        Self { nodes: simplifier.finish(), last_modes }
    }

    /// The network of these strings, which have been checked. Every tensor with their mode has all rows.
    pub(crate) fn network(&self, bit_strings: &[&[u8]], dtype: DType) -> tn::Result<Contraction> {
        let fixed = self.fixed_qubits(bit_strings);
        let are_all_alike = fixed.values().all(|fixed| fixed.key_bit.is_none());
        let mut builder = ContractionBuilder::new(node::unused_mode(&self.nodes));
        let batch = builder.add_batch_mode(bit_strings.len());
        for (index, node) in self.nodes.iter().enumerate() {
            let (own, kept): (Modes, Modes) =
                node.modes.iter().copied().partition(|mode| fixed.contains_key(mode));
            let varies = own.iter().any(|mode| fixed[mode].key_bit.is_some());
            // The result has the batch mode, so some operand must have it even if the strings are all alike.
            let has_batch = varies || (are_all_alike && index == 0);

            // The tensor as a matrix, with a row for each value of its fixed qubits.
            let offsets = node.offsets(&own.iter().chain(&kept).copied().collect::<Modes>());
            let entries = offsets.iter().map(|&offset| node.data[offset]);
            let qubits: Modes = own.iter().map(|mode| fixed[mode].qubit).collect();
            let row_of =
                |bits: &[u8]| qubits.iter().fold(0, |row, &qubit| 2 * row + usize::from(bits[qubit] == b'1'));
            let row_len = 1 << kept.len();
            let modes = has_batch.then_some(batch).into_iter().chain(kept).collect();
            if has_batch && bit_strings.len() > 1 {
                let matrix = Tensor::from_vec(entries.collect(), &[1 << own.len(), row_len])?.cast(dtype)?;
                let rows = bit_strings.iter().map(|bits| row_of(bits) as isize).collect();
                builder.add_tensor(modes, matrix.view().select(&[Select::List(rows)])?);
            } else {
                builder.add_operand(
                    modes,
                    entries.skip(row_of(bit_strings[0]) * row_len).take(row_len).collect(),
                );
            }
        }

        let mut output = vec![batch];
        output.extend(strings::open_qubits(bit_strings[0]).into_iter().map(|qubit| self.last_modes[qubit]));
        builder.finish_as(&output, dtype)
    }

    /// The same network, which also says what rows are repeats if there are enough strings for that to pay.
    pub(crate) fn network_on_shared_rows(
        &self,
        bit_strings: &[&[u8]],
        dtype: DType,
    ) -> tn::Result<Contraction> {
        let contraction = self.network(bit_strings, dtype)?;
        if bit_strings.len() < MIN_STRINGS_TO_SHARE {
            return Ok(contraction);
        }
        let fixed = self.fixed_qubits(bit_strings);
        let bits_of = |node: &Node| {
            let mut bits: Vec<usize> =
                node.modes.iter().filter_map(|mode| fixed.get(mode)?.key_bit).collect();
            bits.sort_unstable();
            bits
        };
        let operand_bits: Vec<Vec<usize>> = self.nodes.iter().map(bits_of).collect();
        let most_bits = operand_bits.iter().map(Vec::len).max().unwrap_or(0);
        if !(1..=SharedRows::MAX_OPERAND_BITS).contains(&most_bits) {
            return Ok(contraction);
        }
        let mut varying: Vec<usize> =
            fixed.values().filter(|fixed| fixed.key_bit.is_some()).map(|fixed| fixed.qubit).collect();
        varying.sort_unstable();
        contraction.with_shared_rows(operand_bits, |row, bit| bit_strings[row][varying[bit]] == b'1')
    }

    /// The qubits that are not open, by their modes.
    fn fixed_qubits(&self, bit_strings: &[&[u8]]) -> FxHashMap<usize, FixedQubit> {
        let first = bit_strings[0];
        let mut fixed = FxHashMap::default();
        let mut key_bits = 0..;
        for qubit in (0..first.len()).filter(|&qubit| first[qubit] != OPEN) {
            let varies = bit_strings.iter().any(|bits| bits[qubit] != first[qubit]);
            let key_bit = if varies { key_bits.next() } else { None };
            fixed.insert(self.last_modes[qubit], FixedQubit { qubit, key_bit });
        }
        fixed
    }
}
