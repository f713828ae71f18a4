//! Gates on two qubits as short sums of products of one-qubit matrices.

use std::array;

use smallvec::SmallVec;
use tn::Complex64;

use crate::gate::Gate;
use crate::matrix::{Matrix, ONE, ZERO};

/// What is left of a gate counts as zero if no entry is larger. A larger bound finds the low rank of gates that have
/// been through more products, but adds an error of that size.
const NOISE: f64 = 32.0 * f64::EPSILON;

/// A one-qubit matrix by rows.
pub(super) type Factor = [Complex64; 4];

/// The whole matrix of a gate on two qubits, with its first qubit as the high bit.
pub(super) fn whole_matrix(gate: &Gate) -> Matrix {
    match gate.controls() {
        [] => gate.matrix.clone(),
        _ => Matrix::select([&Matrix::identity(), &gate.matrix]),
    }
}

/// The gate that exchanges two qubits.
pub(super) fn swap() -> Matrix {
    then_swap(&Matrix::diagonal([ONE; 4]))
}

/// The gate, followed by an exchange of its qubits.
pub(super) fn then_swap(matrix: &Matrix) -> Matrix {
    Matrix::from_fn(4, |row, column| matrix.at(row % 2 * 2 + row / 2, column))
}

/// The gate's entries, with a row for each entry of the first qubit's factor and a column for each of the second's.
fn by_qubits(matrix: &Matrix) -> [Factor; 4] {
    let entry =
        |first: usize, second: usize| matrix.at(first / 2 * 2 + second / 2, first % 2 * 2 + second % 2);
    array::from_fn(|first| array::from_fn(|second| entry(first, second)))
}

/// How far the gate is from a product: 1 for `cz`, the sine of the angle for `rzz`, and the most for `swap`.
///
/// Its square is twice the linear entropy of the operator's Schmidt values.
pub(super) fn strength(matrix: &Matrix) -> f64 {
    let rows = by_qubits(matrix);
    let overlap = |a: &Factor, b: &Factor| a.iter().zip(b).map(|(x, y)| x * y.conj()).sum::<Complex64>();
    let purity: f64 =
        rows.iter().flat_map(|a| rows.iter().map(move |b| overlap(a, b).norm_sqr() / 16.0)).sum();
    (2.0 * (1.0 - purity)).max(0.0).sqrt()
}

/// The fewest pairs of factors whose Kronecker products add up to the gate: two for `cz`, and four for `swap`.
///
/// They come from Gaussian elimination with full pivoting.
pub(super) fn terms(matrix: &Matrix) -> SmallVec<[[Factor; 2]; 4]> {
    let mut rest = by_qubits(matrix);
    let mut terms = SmallVec::new();
    loop {
        let sizes = rest.as_flattened().iter().map(Complex64::norm_sqr).enumerate();
        let largest = sizes.max_by(|a, b| a.1.total_cmp(&b.1));
        let Some((pivot, _)) = largest.filter(|&(_, size)| size > NOISE * NOISE) else { return terms };
        let (row, column) = (pivot / 4, pivot % 4);
        let first: Factor = rest.map(|entries| entries[column] / rest[row][column]);
        let second = rest[row];
        for (entries, factor) in rest.iter_mut().zip(first) {
            *entries = array::from_fn(|index| entries[index] - factor * second[index]);
        }
        rest[row] = [ZERO; 4];
        terms.push([first, second]);
    }
}

/// The two one-qubit gates that the gate consists of, unless it entangles or exchanges its qubits.
pub(super) fn as_product(matrix: &Matrix) -> Option<[Matrix; 2]> {
    let [[first, second]] = terms(matrix)[..] else { return None };
    // The squares of a unitary factor's entries add up to 2.
    let scale = (first.iter().map(Complex64::norm_sqr).sum::<f64>() / 2.0).sqrt();
    let scaled =
        |factor: Factor, scale: f64| Matrix::from_fn(2, |row, column| factor[2 * row + column] * scale);
    Some([scaled(first, scale.recip()), scaled(second, scale)])
}
