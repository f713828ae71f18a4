//! Matrices on one or two qubits, and arithmetic that keeps exact zeros exact.
//!
//! The simplifier finds structure by comparing entries with zero. So that rounding hides none, a value is
//! set to zero where it is computed, if it is below the rounding error of that computation. No value is
//! dropped for being small.

use smallvec::SmallVec;
use tn::Complex64;

pub(super) const ZERO: Complex64 = Complex64::ZERO;
pub(super) const ONE: Complex64 = Complex64::ONE;
pub(super) const I: Complex64 = Complex64::I;

/// A sum this far below its terms is rounding noise. More finds more structure, and costs as much accuracy.
const NOISE: f64 = 8.0 * f64::EPSILON;

/// Past this many radians an angle's own rounding error is too large to be taken for zero.
const MAX_SNAPPED_ANGLE: f64 = 16.0;

/// The sum of `terms`, or exactly zero if they cancel to rounding noise.
pub(super) fn cancelling_sum(terms: impl IntoIterator<Item = Complex64>) -> Complex64 {
    let (sum, size) =
        terms.into_iter().fold((ZERO, 0.0), |(sum, size), term| (sum + term, size + term.l1_norm()));
    if sum.l1_norm() <= NOISE * size { ZERO } else { sum }
}

/// `exp(i angle)`, exact at the multiples of a right angle.
pub(super) fn turn(angle: f64) -> Complex64 {
    let noise = f64::EPSILON * angle.abs().min(MAX_SNAPPED_ANGLE);
    let snap = |part: f64| if part.abs() < noise { 0.0 } else { part };
    Complex64::new(snap(angle.cos()), snap(angle.sin()))
}

/// A square matrix by rows. The first qubit is the high bit of an index.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Matrix(SmallVec<[Complex64; 4]>);

impl Matrix {
    pub(super) fn new<const N: usize>(rows: [[Complex64; N]; N]) -> Self {
        Self(rows.as_flattened().into())
    }

    fn from_fn(order: usize, entry: impl Fn(usize, usize) -> Complex64) -> Self {
        Self((0..order * order).map(|index| entry(index / order, index % order)).collect())
    }

    pub(super) fn diagonal<const N: usize>(entries: [Complex64; N]) -> Self {
        Self::from_fn(N, |row, column| if row == column { entries[row] } else { ZERO })
    }

    pub(super) fn identity() -> Self {
        Self::diagonal([ONE; 2])
    }

    /// The two-qubit gate that applies `blocks[b]` to the second qubit where the first is `b`.
    pub(super) fn select(blocks: [&Self; 2]) -> Self {
        Self::from_fn(
            4,
            |row, column| {
                if row / 2 == column / 2 { blocks[row / 2].at(row % 2, column % 2) } else { ZERO }
            },
        )
    }

    pub(super) fn num_qubits(&self) -> usize {
        self.0.len().ilog2() as usize / 2
    }

    pub(super) fn order(&self) -> usize {
        1 << self.num_qubits()
    }

    pub(super) fn entries(&self) -> &[Complex64] {
        &self.0
    }

    fn at(&self, row: usize, column: usize) -> Complex64 {
        self.0[row * self.order() + column]
    }

    pub(super) fn scaled(&self, factor: Complex64) -> Self {
        Self(self.0.iter().map(|entry| entry * factor).collect())
    }

    pub(super) fn plus(&self, other: &Self) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(&a, &b)| cancelling_sum([a, b])).collect())
    }

    /// The product that applies `earlier` first.
    pub(super) fn after(&self, earlier: &Self) -> Self {
        let order = self.order();
        Self::from_fn(order, |row, column| {
            cancelling_sum((0..order).map(|inner| self.at(row, inner) * earlier.at(inner, column)))
        })
    }

    /// The Kronecker product of two one-qubit gates.
    pub(super) fn beside(&self, second: &Self) -> Self {
        Self::from_fn(4, |row, column| self.at(row / 2, column / 2) * second.at(row % 2, column % 2))
    }

    /// The same two-qubit gate with its qubits named in the other order.
    pub(super) fn exchanged(&self) -> Self {
        const EXCHANGED: [usize; 4] = [0, 2, 1, 3];
        Self::from_fn(4, |row, column| self.at(EXCHANGED[row], EXCHANGED[column]))
    }

    /// Whether the gate never changes the bit of its qubit number `position`.
    pub(super) fn is_diagonal_on(&self, position: usize) -> bool {
        let (order, bit) = (self.order(), self.order() >> (position + 1));
        let mut entries = self.0.iter().enumerate();
        entries.all(|(index, &entry)| entry == ZERO || ((index / order) ^ index) & bit == 0)
    }
}
