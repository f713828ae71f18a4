//! The network for the amplitudes of a list of bit strings.
//!
//! The strings are one more mode, held only by the tensors that touch a qubit in which they differ. The search
//! then sees which work is shared, and may slice that mode like any other.

use rustc_hash::FxHashMap;
use tn::Complex64;

use super::node::{self, Modes, Node};
use super::simplify::Graph;
use super::{Circuit, gate, wires};
use crate::job::Draft;
use crate::text::quoted;
use crate::{Error, Result};

/// 2 to this power is more amplitudes than any memory holds, and far from overflowing an integer.
const MAX_OPEN_QUBITS: usize = 48;

const OPEN: u8 = b'*';

pub(super) fn draft(circuit: &Circuit, strings: &[&str]) -> Result<Draft<Complex64>> {
    let strings = check(circuit, strings)?;
    let mut graph = Graph::new();
    let gates = gate::fuse(circuit.num_qubits, &circuit.gates);
    let ends = wires::add_state(&mut graph, circuit.num_qubits, &gates, false);
    graph.add(Node::new(&[], &[circuit.phase]));
    // Fixed qubits too stay open for now, so that a plan serves whatever bits they are given.
    ends.iter().for_each(|&mode| graph.open(mode));
    let nodes = graph.simplified();
    let batch = node::unused_mode(&nodes);

    let (open, fixed): (Vec<_>, Vec<_>) = (0..ends.len()).partition(|&qubit| strings[0][qubit] == OPEN);
    let varies = |qubit: usize| strings.iter().any(|string| string[qubit] != strings[0][qubit]);
    let fixed: FxHashMap<_, _> =
        fixed.into_iter().map(|qubit| (ends[qubit], (qubit, varies(qubit)))).collect();
    let all_alike = fixed.values().all(|&(_, varies)| !varies);

    let output = [batch].into_iter().chain(open.into_iter().map(|qubit| ends[qubit])).collect();
    let mut draft = Draft::new(output, vec![2; batch + 1]);
    (draft.extents[batch], draft.batch) = (strings.len(), Some(batch));
    for (index, node) in nodes.iter().enumerate() {
        // The result has the batch mode, so some operand must.
        let batched = (all_alike && index == 0)
            || node.modes.iter().any(|mode| fixed.get(mode).is_some_and(|&(_, varies)| varies));
        let kept: Modes = node.modes.iter().copied().filter(|mode| !fixed.contains_key(mode)).collect();
        let offsets = node.offsets(&kept);
        let mut data = Vec::new();
        for string in &strings[..if batched { strings.len() } else { 1 }] {
            let start = start(node, |mode| fixed.get(&mode).is_some_and(|&(qubit, _)| string[qubit] == b'1'));
            data.extend(offsets.iter().map(|offset| node.data[start + offset]));
        }
        draft.push(batched.then_some(batch).into_iter().chain(kept).collect(), data);
    }
    Ok(draft)
}

/// The position of the entry at which just the modes that are `set` are 1.
fn start(node: &Node, set: impl Fn(usize) -> bool) -> usize {
    node.modes.iter().filter(|&&mode| set(mode)).map(|&mode| node.stride(mode)).sum()
}

fn check<'a>(circuit: &Circuit, strings: &[&'a str]) -> Result<Vec<&'a [u8]>> {
    let checked = strings.iter().map(|string| circuit.letters("bit string", string, "01*"));
    let checked = checked.collect::<Result<Vec<_>>>()?;
    let first = checked.first().ok_or_else(|| Error::Query("no bit string is given".into()))?;
    let differs = |string: &&[u8]| string.iter().zip(*first).any(|(&a, &b)| (a == OPEN) != (b == OPEN));
    if let Some(other) = checked.iter().position(differs) {
        let (first, other) = (quoted(strings[0]), quoted(strings[other]));
        return Err(Error::Query(format!("bit strings {first} and {other} leave different qubits open")));
    }
    let open = first.iter().filter(|&&letter| letter == OPEN).count();
    if open > MAX_OPEN_QUBITS {
        return Err(Error::Query(format!("{open} qubits are open, and the limit is {MAX_OPEN_QUBITS}")));
    }
    Ok(checked)
}
