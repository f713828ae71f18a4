//! Turns a circuit's gates into blocks that are diagonal on as many qubits as possible.
//!
//! A block that is diagonal on a qubit shares a mode with its neighbours there, and commutes with more of them. The
//! first makes a network narrower, and the second a light cone smaller.

use std::f64::consts::FRAC_1_SQRT_2;

use fastrand::Rng;

use super::block::Block;
use crate::Circuit;
use crate::matrix::{I, Matrix, ONE, ZERO};
use crate::operation::Operation;

/// The blocks of a unitary circuit, in the order of time.
pub(super) fn blocks(circuit: &Circuit) -> Vec<Block> {
    let mut rng = Rng::with_seed(0);
    let gates = circuit.operations.iter().filter_map(|operation| match operation {
        Operation::Gate(gate) => Some(Block::fixed(gate)),
        Operation::Parametric(gate) => Some(Block::parametric(gate, &mut rng)),
        _ => None,
    });
    let mut turned = Vec::new();
    for block in fuse(circuit.num_qubits, gates) {
        push_diagonalised(block, &mut turned);
    }
    fuse(circuit.num_qubits, turned)
}

/// Multiplies out the same runs as [`gate::fuse`](crate::gate::fuse), but keeps the gates that make them up.
fn fuse(num_qubits: usize, blocks: impl IntoIterator<Item = Block>) -> Vec<Block> {
    let mut fused: Vec<Option<Block>> = Vec::new();
    // For each qubit, the product of its one-qubit gates that are not yet in `fused`.
    let mut waiting: Vec<Option<Block>> = vec![None; num_qubits];
    // For each qubit, where in `fused` its last block on several qubits is.
    let mut latest: Vec<Option<usize>> = vec![None; num_qubits];
    let is_pair = |block: &Option<Block>| block.as_ref().is_some_and(|block| block.qubits().len() == 2);
    for block in blocks {
        let qubits = block.qubits().clone();
        match (&qubits[..], latest[qubits[0]]) {
            (&[qubit], _) => waiting[qubit] = product([waiting[qubit].take(), Some(block)]),
            (&[a, b], Some(run)) if latest[b] == Some(run) && is_pair(&fused[run]) => {
                fused[run] = product([fused[run].take(), waiting[a].take(), waiting[b].take(), Some(block)]);
            }
            _ => {
                fused.extend(qubits.iter().filter_map(|&qubit| waiting[qubit].take()).map(Some));
                for &qubit in &qubits {
                    latest[qubit] = Some(fused.len());
                }
                fused.push(Some(block));
            }
        }
    }
    fused.into_iter().chain(waiting).flatten().collect()
}

fn product<const N: usize>(blocks: [Option<Block>; N]) -> Option<Block> {
    blocks.into_iter().flatten().reduce(Block::then)
}

/// Appends a block. One on a pair that commutes with X or Y on a qubit is made diagonal there, between two changes of
/// basis. So `rxx` becomes `rzz` between Hadamard gates, which cancel against those of the next `rxx`.
fn push_diagonalised(mut block: Block, blocks: &mut Vec<Block>) {
    // A gate such as `cx` only moves bits about, which the simplifier can follow best as it stands.
    let entries = block.sample.matrix.entries();
    if block.qubits().len() != 2 || entries.iter().filter(|&&entry| entry != ZERO).count() == 4 {
        return blocks.push(block);
    }
    let mut returns = Vec::new();
    for position in 0..2 {
        let Some(basis) = eigenbasis(&block, position) else { continue };
        let qubit = block.qubits()[position];
        let enter = Block::single(qubit, basis.adjoint());
        let leave = Block::single(qubit, basis);
        block = leave.clone().then(block).then(enter.clone());
        blocks.push(enter);
        returns.push(leave);
    }
    blocks.push(block);
    blocks.extend(returns);
}

/// The eigenvectors of X or Y as columns, if the block is diagonal in that basis on its qubit number `position`, and
/// is not so already.
fn eigenbasis(block: &Block, position: usize) -> Option<Matrix> {
    let matrix = &block.sample.matrix;
    if matrix.is_diagonal_on(position) {
        return None;
    }
    let mut bases = [ONE, I].into_iter().map(|phase| {
        let unscaled = Matrix::new([[ONE, ONE], [phase, -phase]]);
        unscaled.scaled(FRAC_1_SQRT_2.into())
    });
    bases.find(|basis| {
        let change = Block::single(block.qubits()[position], basis.clone()).sample_on(block.qubits());
        change.adjoint().after(&matrix.after(&change)).is_diagonal_on(position)
    })
}
