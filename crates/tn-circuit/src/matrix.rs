//! Matrices on a few qubits, and arithmetic that keeps exact zeros exact.
//!
//! The simplifier finds structure by comparing entries with zero. So that rounding hides none, a value is
//! set to zero where it is computed, if it is below the rounding error of that computation. No value is
//! dropped for being small.

use smallvec::SmallVec;
use tn::Complex64;

pub(crate) const ZERO: Complex64 = Complex64::ZERO;
pub(crate) const ONE: Complex64 = Complex64::ONE;
pub(crate) const I: Complex64 = Complex64::I;

/// A sum counts as zero if it is below this share of its terms' sizes. A larger share finds more zeros for the
/// simplifier, but adds an error of that size to every gate.
const NOISE: f64 = 8.0 * f64::EPSILON;

/// A sine or cosine counts as zero if it is below the rounding error of its angle, taken at no more than this many
/// radians. A larger number makes more multiples of a right angle exact, but may drop a real value.
const MAX_SNAPPED_ANGLE: f64 = 16.0;

/// The sum of `terms`, or exactly zero if they cancel to rounding noise.
pub(crate) fn cancelling_sum(terms: impl IntoIterator<Item = Complex64>) -> Complex64 {
    let mut sum = ZERO;
    let mut size = 0.0;
    for term in terms {
        sum += term;
        size += term.l1_norm();
    }
    if sum.l1_norm() <= NOISE * size { ZERO } else { sum }
}

/// `exp(i angle)`, exact at the multiples of a right angle.
pub(crate) fn turn(angle: f64) -> Complex64 {
    let noise = f64::EPSILON * angle.abs().min(MAX_SNAPPED_ANGLE);
    let snap = |part: f64| if part.abs() < noise { 0.0 } else { part };
    Complex64::new(snap(angle.cos()), snap(angle.sin()))
}

/// A square matrix by rows. The first qubit is the high bit of an index.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Matrix(SmallVec<[Complex64; 4]>);

impl Matrix {
    pub(crate) fn new<const N: usize>(rows: [[Complex64; N]; N]) -> Self {
        Self(rows.as_flattened().into())
    }

    pub(crate) fn from_fn(order: usize, entry: impl Fn(usize, usize) -> Complex64) -> Self {
        Self((0..order * order).map(|index| entry(index / order, index % order)).collect())
    }

    pub(crate) fn diagonal<const N: usize>(entries: [Complex64; N]) -> Self {
        Self::from_fn(N, |row, column| if row == column { entries[row] } else { ZERO })
    }

    pub(crate) fn identity() -> Self {
        Self::diagonal([ONE; 2])
    }

    /// The two-qubit gate that applies `blocks[b]` to the second qubit where the first is `b`.
    pub(crate) fn select(blocks: [&Self; 2]) -> Self {
        Self::from_fn(
            4,
            |row, column| {
                if row / 2 == column / 2 { blocks[row / 2].at(row % 2, column % 2) } else { ZERO }
            },
        )
    }

    pub(crate) fn num_qubits(&self) -> usize {
        self.0.len().ilog2() as usize / 2
    }

    pub(crate) fn order(&self) -> usize {
        1 << self.num_qubits()
    }

    pub(crate) fn entries(&self) -> &[Complex64] {
        &self.0
    }

    pub(crate) fn at(&self, row: usize, column: usize) -> Complex64 {
        self.0[row * self.order() + column]
    }

    pub(crate) fn scaled(&self, factor: Complex64) -> Self {
        Self(self.0.iter().map(|entry| entry * factor).collect())
    }

    /// The conjugate transpose.
    pub(crate) fn adjoint(&self) -> Self {
        Self::from_fn(self.order(), |row, column| self.at(column, row).conj())
    }

    /// The largest entry of the matrix times its adjoint, less the identity. It is NaN if an entry is not finite.
    pub(crate) fn unitarity_error(&self) -> f64 {
        if !self.0.iter().all(|entry| entry.is_finite()) {
            return f64::NAN;
        }
        let rows = || self.0.chunks(self.order()).enumerate();
        let mut largest = 0.0_f64;
        for (index, row) in rows() {
            for (other_index, other) in rows().take(index + 1) {
                let product: Complex64 = row.iter().zip(other).map(|(a, b)| a * b.conj()).sum();
                let identity = if index == other_index { ONE } else { ZERO };
                largest = largest.max((product - identity).norm());
            }
        }
        largest
    }

    pub(crate) fn plus(&self, other: &Self) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(&a, &b)| cancelling_sum([a, b])).collect())
    }

    /// The product that applies `earlier` first.
    pub(crate) fn after(&self, earlier: &Self) -> Self {
        let order = self.order();
        Self::from_fn(order, |row, column| {
            cancelling_sum((0..order).map(|inner| self.at(row, inner) * earlier.at(inner, column)))
        })
    }

    /// The Kronecker product of two one-qubit gates.
    pub(crate) fn beside(&self, second: &Self) -> Self {
        Self::from_fn(4, |row, column| self.at(row / 2, column / 2) * second.at(row % 2, column % 2))
    }

    /// The same two-qubit gate with its qubits named in the other order.
    pub(crate) fn exchanged(&self) -> Self {
        const EXCHANGED: [usize; 4] = [0, 2, 1, 3];
        Self::from_fn(4, |row, column| self.at(EXCHANGED[row], EXCHANGED[column]))
    }

    /// Whether the gate never changes the bit of its qubit number `position`.
    pub(crate) fn is_diagonal_on(&self, position: usize) -> bool {
        let order = self.order();
        let bit = order >> (position + 1);
        let keeps_bit = |index: usize| (index / order) & bit == (index % order) & bit;
        self.0.iter().enumerate().all(|(index, &entry)| entry == ZERO || keeps_bit(index))
    }
}
