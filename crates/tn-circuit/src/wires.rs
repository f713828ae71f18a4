//! Lays gates into a network.

use tn::Complex64;

use crate::gate::Gate;
use crate::matrix::{ONE, ZERO};
use crate::node::{Modes, Node};
use crate::simplify::Simplifier;

/// The entries of a tensor of rank 3 that is 1 where its first mode is the logical and of the other two.
pub(crate) const AND: [Complex64; 8] = [ONE, ONE, ONE, ZERO, ZERO, ZERO, ZERO, ONE];

/// Adds the state that `gates` make from all zeros, and returns each qubit's last mode.
pub(crate) fn add_ket(network: &mut Simplifier, num_qubits: usize, gates: &[Gate]) -> Vec<usize> {
    add_state(network, num_qubits, gates, |entry| *entry)
}

/// Adds the conjugate of that state, and returns each qubit's last mode.
pub(crate) fn add_bra(network: &mut Simplifier, num_qubits: usize, gates: &[Gate]) -> Vec<usize> {
    add_state(network, num_qubits, gates, Complex64::conj)
}

/// A control keeps its mode. The simplifier finds the other qubits on which a gate is diagonal.
fn add_state(
    network: &mut Simplifier,
    num_qubits: usize,
    gates: &[Gate],
    map_entry: fn(&Complex64) -> Complex64,
) -> Vec<usize> {
    let mut wires: Vec<_> = (0..num_qubits).map(|_| network.new_mode()).collect();
    for &mode in &wires {
        network.add(Node::basis(mode, false));
    }
    for gate in gates {
        let controls = gate.controls().iter().map(|&qubit| wires[qubit]);
        let switch = controls.reduce(|a, b| add_and(network, a, b));
        let inputs: Modes = gate.targets().iter().map(|&qubit| wires[qubit]).collect();
        let mut modes: Modes = switch.into_iter().collect();
        for &qubit in gate.targets() {
            wires[qubit] = network.new_mode();
            modes.push(wires[qubit]);
        }
        modes.extend(inputs);

        let mut data = Vec::new();
        if switch.is_some() {
            // Where the switch is 0, the gate is the identity.
            let order = gate.matrix.order();
            data.extend(
                (0..order * order).map(|index| if index / order == index % order { ONE } else { ZERO }),
            );
        }
        data.extend(gate.matrix.entries().iter().map(map_entry));
        network.add(Node { modes, data });
    }
    wires
}

/// A new mode that is 1 where both `a` and `b` are. A chain of them keeps a gate with many controls small.
fn add_and(network: &mut Simplifier, a: usize, b: usize) -> usize {
    let both = network.new_mode();
    network.add(Node::new(&[both, a, b], &AND));
    both
}
