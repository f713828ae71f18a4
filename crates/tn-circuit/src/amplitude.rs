//! The amplitudes of a list of bit strings.
//!
//! The strings are one more mode, held only by the tensors that touch a qubit in which they differ. The search
//! then sees which work is shared, and may slice that mode like any other.

use rustc_hash::FxHashMap;
use tn::{DType, Job, JobOptions, Network, NetworkOptions, OptimizerInfo, OptimizerOptions, Scaled, Tensor};

use crate::contraction::ContractionBuilder;
use crate::node::{self, Modes, Node};
use crate::simplify::Simplifier;
use crate::strings::{self, OPEN};
use crate::{Circuit, Contraction, Error, Result, gate, wires};

/// The [`Job`] behind [`Circuit::amplitudes`].
#[derive(Clone)]
pub struct AmplitudeJob {
    pub(crate) contraction: Contraction,
    pub(crate) options: JobOptions,
}

impl Job for AmplitudeJob {
    type Answer = Tensor;
    type Error = Error;

    fn options(&self) -> &JobOptions {
        &self.options
    }

    fn network(&self, options: NetworkOptions) -> tn::Result<Network<'_>> {
        self.contraction.network(options)
    }

    fn plan_network(
        &self,
        network: &mut Network<'_>,
        options: &OptimizerOptions,
    ) -> tn::Result<OptimizerInfo> {
        self.contraction.plan(network, options)
    }

    fn answer(&self, results: Vec<Scaled>) -> Result<Tensor> {
        self.contraction.value(results)
    }
}

/// A qubit that the bit strings set to 0 or 1.
struct FixedQubit {
    qubit: usize,
    /// Whether some strings have a 0 there, and others a 1.
    varies: bool,
}

pub(crate) fn network(
    circuit: &Circuit,
    bit_strings: &[impl AsRef<str>],
    dtype: Option<DType>,
) -> Result<Contraction> {
    let bit_strings = strings::bits(bit_strings, circuit.num_qubits)?;
    let first = bit_strings[0];
    let (nodes, last_modes) = final_state(circuit)?;

    let mut fixed = FxHashMap::default();
    for qubit in (0..circuit.num_qubits).filter(|&qubit| first[qubit] != OPEN) {
        let varies = bit_strings.iter().any(|bits| bits[qubit] != first[qubit]);
        fixed.insert(last_modes[qubit], FixedQubit { qubit, varies });
    }
    let are_all_alike = fixed.values().all(|fixed| !fixed.varies);

    let mut builder = ContractionBuilder::new(node::unused_mode(&nodes));
    let batch = builder.add_batch_mode(bit_strings.len());
    for (index, node) in nodes.iter().enumerate() {
        let varies = node.modes.iter().any(|mode| fixed.get(mode).is_some_and(|fixed| fixed.varies));
        // The result has the batch mode, so some operand must have it even if the strings are all alike.
        let has_batch = varies || (are_all_alike && index == 0);
        let kept: Modes = node.modes.iter().copied().filter(|mode| !fixed.contains_key(mode)).collect();
        let offsets = node.offsets(&kept);
        let num_rows = if has_batch { bit_strings.len() } else { 1 };
        let mut data = Vec::new();
        for bits in &bit_strings[..num_rows] {
            let is_one = |mode: &&usize| fixed.get(*mode).is_some_and(|fixed| bits[fixed.qubit] == b'1');
            let start: usize = node.modes.iter().filter(is_one).map(|&mode| node.stride(mode)).sum();
            data.extend(offsets.iter().map(|offset| node.data[start + offset]));
        }
        builder.add_operand(has_batch.then_some(batch).into_iter().chain(kept).collect(), data);
    }

    let mut output = vec![batch];
    output.extend(strings::open_qubits(first).into_iter().map(|qubit| last_modes[qubit]));
    builder.finish(&output, dtype)
}

/// The simplified tensors of the circuit's final state, and each qubit's mode in it.
///
/// Every qubit stays open here, so that one plan serves whatever bits the fixed ones are given.
fn final_state(circuit: &Circuit) -> Result<(Vec<Node>, Vec<usize>)> {
    let mut simplifier = Simplifier::new();
    let gates = gate::fuse(circuit.num_qubits, &circuit.gates()?);
    let last_modes = wires::add_ket(&mut simplifier, circuit.num_qubits, &gates);
    simplifier.add(Node::new(&[], &[circuit.phase]));
    for &mode in &last_modes {
        simplifier.keep_open(mode);
    }
    Ok((simplifier.finish(), last_modes))
}
