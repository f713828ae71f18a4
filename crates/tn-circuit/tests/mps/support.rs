//! Circuits to test with, and a plain state vector to check against.

use fastrand::Rng;
use tn::{Complex64, DType, JobOptions, NetworkOptions, Tensor};
use tn_circuit::{Circuit, CircuitBuilder, Mps, MpsOptions, Result};

pub(crate) const ZERO: Complex64 = Complex64::ZERO;
pub(crate) const ONE: Complex64 = Complex64::ONE;
pub(crate) const I: Complex64 = Complex64::I;
pub(crate) const X: [Complex64; 4] = [ZERO, ONE, ONE, ZERO];
pub(crate) const Y: [Complex64; 4] = [ZERO, Complex64::new(0.0, -1.0), I, ZERO];
pub(crate) const Z: [Complex64; 4] = [ONE, ZERO, ZERO, Complex64::new(-1.0, 0.0)];

/// A matrix on the last of some qubits, where the others are 1.
pub(crate) type Gate = (Vec<Complex64>, Vec<usize>);

pub(crate) fn hadamard() -> Vec<Complex64> {
    [1.0, 1.0, 1.0, -1.0].map(|sign| (sign * 0.5_f64.sqrt()).into()).to_vec()
}

pub(crate) fn swap() -> Vec<Complex64> {
    (0..16).map(|index| if [0, 6, 9, 15].contains(&index) { ONE } else { ZERO }).collect()
}

pub(crate) fn inner(bra: &[Complex64], ket: &[Complex64]) -> Complex64 {
    bra.iter().zip(ket).map(|(a, b)| a.conj() * b).sum()
}

/// A random unitary matrix, by Gram-Schmidt.
pub(crate) fn unitary(num_qubits: usize, rng: &mut Rng) -> Vec<Complex64> {
    let order = 1 << num_qubits;
    let mut rows: Vec<Complex64> = Vec::new();
    for _ in 0..order {
        let mut row: Vec<_> = (0..order).map(|_| Complex64::new(rng.f64() - 0.5, rng.f64() - 0.5)).collect();
        for earlier in rows.chunks(order).chain(rows.chunks(order)) {
            let share = inner(earlier, &row);
            row.iter_mut().zip(earlier).for_each(|(entry, other)| *entry -= share * other);
        }
        let norm = inner(&row, &row).re.sqrt();
        rows.extend(row.iter().map(|entry| entry / norm));
    }
    rows
}

pub(crate) fn random_diagonal(rng: &mut Rng) -> Vec<Complex64> {
    (0..16).map(|index| if index % 5 == 0 { Complex64::cis(6.0 * rng.f64()) } else { ZERO }).collect()
}

/// Gates of every sort, on any qubits. With `is_clifford` their Schmidt values repeat, and many are zero.
pub(crate) fn random_gates(num_qubits: usize, count: usize, is_clifford: bool, rng: &mut Rng) -> Vec<Gate> {
    let mut gates = Vec::new();
    while gates.len() < count {
        let (matrix, width) = match (is_clifford, rng.usize(..10)) {
            (_, 0) => (swap(), 2),
            (true, 1..4) => (hadamard(), 1),
            (true, 4) => (vec![ONE, ZERO, ZERO, I], 1),
            (true, _) => ([X, Y, Z][rng.usize(..3)].to_vec(), 2),
            (false, 1..4) => (unitary(1, rng), 1),
            (false, 4 | 5) => (random_diagonal(rng), 2),
            (false, 6) => (unitary(2, rng), rng.usize(2..5)),
            (false, 7) => (unitary(3, rng), rng.usize(3..5)),
            (false, _) => (unitary(1, rng), rng.usize(2..6)),
        };
        let mut qubits: Vec<usize> = (0..num_qubits).collect();
        rng.shuffle(&mut qubits);
        gates.extend(qubits.get(..width).map(|qubits| (matrix, qubits.to_vec())));
    }
    gates
}

pub(crate) fn brickwork(num_qubits: usize, depth: usize, rng: &mut Rng) -> Vec<Gate> {
    let mut gates = Vec::new();
    for layer in 0..depth {
        gates.extend((0..num_qubits).map(|qubit| (unitary(1, rng), vec![qubit])));
        gates
            .extend((layer % 2..num_qubits - 1).step_by(2).map(|qubit| (Z.to_vec(), vec![qubit, qubit + 1])));
    }
    gates
}

/// The gates of a GHZ state, which spreads through the qubits in this order.
pub(crate) fn ghz(qubits: &[usize]) -> Vec<Gate> {
    let spreading = qubits.windows(2).map(|pair| (X.to_vec(), pair.to_vec()));
    [(hadamard(), vec![qubits[0]])].into_iter().chain(spreading).collect()
}

pub(crate) fn builder(num_qubits: usize, gates: &[Gate]) -> CircuitBuilder {
    let mut builder = CircuitBuilder::default();
    builder.add_qubits(num_qubits).unwrap();
    gates.iter().for_each(|(matrix, qubits)| builder.matrix_gate(matrix, qubits).unwrap());
    builder
}

pub(crate) fn circuit(num_qubits: usize, gates: &[Gate]) -> Circuit {
    builder(num_qubits, gates).finish().unwrap()
}

pub(crate) fn exact_mps(num_qubits: usize, gates: &[Gate]) -> Mps {
    circuit(num_qubits, gates).mps(&MpsOptions::new(), &JobOptions::new()).unwrap()
}

/// Applies gates to a state vector, in which qubit 0 is the high bit.
pub(crate) fn applied(mut state: Vec<Complex64>, gates: &[Gate]) -> Vec<Complex64> {
    for (matrix, qubits) in gates {
        let order = matrix.len().isqrt();
        let masks: Vec<usize> = qubits.iter().map(|qubit| state.len() >> (qubit + 1)).collect();
        let (controls, targets) = masks.split_at(masks.len() - order.ilog2() as usize);
        let offset = |index: usize| -> usize {
            targets.iter().rev().enumerate().map(|(bit, mask)| (index >> bit & 1) * mask).sum()
        };
        let offsets: Vec<usize> = (0..order).map(offset).collect();
        let controls: usize = controls.iter().sum();
        for base in (0..state.len()).filter(|base| base & (controls | offsets[order - 1]) == controls) {
            let old: Vec<_> = offsets.iter().map(|offset| state[base + offset]).collect();
            for (row, offset) in matrix.chunks(order).zip(&offsets) {
                state[base + offset] = row.iter().zip(&old).map(|(a, b)| a * b).sum();
            }
        }
    }
    state
}

pub(crate) fn simulated(num_qubits: usize, gates: &[Gate]) -> Vec<Complex64> {
    applied((0..1 << num_qubits).map(|index| if index == 0 { ONE } else { ZERO }).collect(), gates)
}

pub(crate) fn elements(tensor: &Tensor) -> Vec<Complex64> {
    tensor.cast(DType::C128).unwrap().to_vec().unwrap()
}

pub(crate) fn vector(state: &Mps) -> Vec<Complex64> {
    elements(&state.amplitudes(&["*".repeat(state.num_qubits())]).unwrap())
}

#[track_caller]
pub(crate) fn assert_close(found: &[Complex64], expected: &[Complex64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (index, (a, b)) in found.iter().zip(expected).enumerate() {
        assert!((a - b).norm() < tolerance, "element {index} is {a}, not {b}");
    }
}

#[track_caller]
pub(crate) fn assert_refused<T: std::fmt::Debug>(result: Result<T>, cause: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(cause), "{message}");
}

pub(crate) fn limited(memory_limit: u64) -> JobOptions {
    JobOptions::new().network(NetworkOptions::new().memory_limit(memory_limit))
}
