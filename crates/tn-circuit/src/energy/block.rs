//! Runs of gates that are multiplied out, with the chain rule back to their angles.

use fastrand::Rng;
use smallvec::{SmallVec, smallvec};
use tn::Complex64;

use crate::Angle;
use crate::gate::{Gate, Qubits};
use crate::matrix::{Matrix, ONE, ZERO};
use crate::operation::{Operation, ParametricGate};

/// The entries of a matrix on two qubits. No block that depends on parameters has more.
pub(super) const PAIR_ENTRIES: usize = 16;

/// The product of some gates on one qubit or on one pair, or else a single gate on more qubits.
#[derive(Clone)]
pub(super) struct Block {
    /// The product, with a random number for each angle that depends on a parameter.
    ///
    /// No two angles share a number, so this is zero only where the product is zero for all values. On one or two
    /// qubits it has no controls.
    pub sample: Gate,
    /// The gates in the order of time. There are none if the product is fixed, since the sample then is its value.
    factors: Vec<Factor>,
}

/// One of the gates of a block.
#[derive(Clone)]
enum Factor {
    Fixed(Gate),
    Parametric(ParametricGate),
}

impl Block {
    pub(super) fn fixed(gate: &Gate) -> Self {
        let matrix = embedded(&gate.matrix, &gate.qubits, &gate.qubits, ONE);
        Self { sample: Gate { qubits: gate.qubits.clone(), matrix }, factors: Vec::new() }
    }

    pub(super) fn parametric(gate: &ParametricGate, rng: &mut Rng) -> Self {
        // In radians and in half turns alike, these angles keep clear of the multiples of a right angle.
        let draw = |angle: &Angle| angle.constant().unwrap_or_else(|| 0.15 + 0.3 * rng.f64());
        let angles: SmallVec<[f64; 4]> = gate.angles.iter().map(draw).collect();
        let sample = Gate { qubits: gate.qubits.clone(), matrix: gate.kind.matrix(&angles) };
        Self { factors: vec![Factor::Parametric(gate.clone())], ..Self::fixed(&sample) }
    }

    /// A fixed gate on one qubit.
    pub(super) fn single(qubit: usize, matrix: Matrix) -> Self {
        Self { sample: Gate { qubits: smallvec![qubit], matrix }, factors: Vec::new() }
    }

    pub(super) fn qubits(&self) -> &Qubits {
        &self.sample.qubits
    }

    pub(super) fn is_fixed(&self) -> bool {
        self.factors.is_empty()
    }

    /// The product of this block and a later one. The qubits of one of them must include those of the other.
    pub(super) fn then(self, later: Self) -> Self {
        let wider = if later.qubits().len() > self.qubits().len() { &later } else { &self };
        let qubits = wider.qubits().clone();
        let matrix = later.sample_on(&qubits).after(&self.sample_on(&qubits));
        let mut factors = Vec::new();
        if !(self.is_fixed() && later.is_fixed()) {
            factors = self.into_factors();
            factors.extend(later.into_factors());
        }
        Self { sample: Gate { qubits, matrix }, factors }
    }

    /// The sample as a matrix on `qubits`, which include the block's own.
    pub(super) fn sample_on(&self, qubits: &[usize]) -> Matrix {
        embedded(&self.sample.matrix, self.qubits(), qubits, ONE)
    }

    fn into_factors(self) -> Vec<Factor> {
        if self.is_fixed() { vec![Factor::Fixed(self.sample)] } else { self.factors }
    }

    /// The block as steps of a circuit in which each qubit has the number that `renumber` gives it.
    pub(super) fn operations(&self, renumber: impl Fn(&usize) -> usize) -> impl Iterator<Item = Operation> {
        self.clone().into_factors().into_iter().map(move |factor| match factor {
            Factor::Fixed(gate) => {
                Operation::Gate(Gate { qubits: gate.qubits.iter().map(&renumber).collect(), ..gate })
            }
            Factor::Parametric(gate) => {
                let qubits = gate.qubits.iter().map(&renumber).collect();
                Operation::Parametric(ParametricGate { qubits, ..gate })
            }
        })
    }

    /// The block's matrix where the parameters have these values.
    pub(super) fn matrix(&self, values: &[f64]) -> Matrix {
        let matrices = self.factors.iter().map(|factor| self.factor_matrix(factor, values));
        matrices.reduce(|so_far, next| next.after(&so_far)).unwrap_or_else(|| self.sample.matrix.clone())
    }

    fn factor_matrix(&self, factor: &Factor, values: &[f64]) -> Matrix {
        match factor {
            Factor::Fixed(gate) => embedded(&gate.matrix, &gate.qubits, self.qubits(), ONE),
            Factor::Parametric(gate) => embedded(&gate.at(values).matrix, &gate.qubits, self.qubits(), ONE),
        }
    }

    /// Calls `visit` with each angle that depends on a parameter, and with the derivative of a real function by it.
    ///
    /// `cotangent` has the function's derivative by each entry of the matrix: that by the real part, plus i times that
    /// by the imaginary part.
    pub(super) fn slopes<'a>(
        &'a self,
        values: &[f64],
        cotangent: &[Complex64],
        mut visit: impl FnMut(&'a Angle, f64),
    ) {
        let order = self.sample.matrix.order();
        let mut cotangent = Matrix::from_fn(order, |row, column| cotangent[row * order + column]);
        let mut matrices: SmallVec<[Matrix; 4]> = SmallVec::new();
        // The products of the first one, the first two, and so on up to all but the last.
        let mut beginnings: SmallVec<[Matrix; 4]> = SmallVec::new();
        if self.factors.len() > 1 {
            matrices.extend(self.factors.iter().map(|factor| self.factor_matrix(factor, values)));
            for matrix in &matrices[..matrices.len() - 1] {
                let product = beginnings.last().map_or_else(|| matrix.clone(), |so_far| matrix.after(so_far));
                beginnings.push(product);
            }
        }
        // At each factor, `cotangent` is that of the product up to and including it.
        for factor in self.factors.iter().rev() {
            let earlier = beginnings.pop();
            if let Factor::Parametric(gate) = factor {
                let own = earlier.as_ref().map(|earlier| cotangent.after(&earlier.adjoint()));
                self.gate_slopes(gate, values, own.as_ref().unwrap_or(&cotangent), &mut visit);
            }
            if let Some(matrix) = matrices.pop().filter(|_| earlier.is_some()) {
                cotangent = matrix.adjoint().after(&cotangent);
            }
        }
    }

    /// As [`slopes`](Self::slopes), for one factor and the cotangent of its matrix on the block's qubits.
    fn gate_slopes<'a>(
        &self,
        gate: &'a ParametricGate,
        values: &[f64],
        cotangent: &Matrix,
        visit: &mut impl FnMut(&'a Angle, f64),
    ) {
        for (position, angle) in gate.angles.iter().enumerate() {
            if angle.constant().is_none() {
                let change = embedded(&gate.derivative(values, position), &gate.qubits, self.qubits(), ZERO);
                let products = cotangent.entries().iter().zip(change.entries());
                visit(angle, products.map(|(weight, entry)| (weight.conj() * entry).re).sum());
            }
        }
    }
}

/// The matrix of a gate on the qubits `own`, as one on a block's `qubits`. Only a block on a pair changes it.
///
/// Where a control is 0, the result is `idle` times the identity: 1 for a gate, and 0 for its derivative.
fn embedded(matrix: &Matrix, own: &[usize], qubits: &[usize], idle: Complex64) -> Matrix {
    if qubits.len() != 2 {
        return matrix.clone();
    }
    let whole = match (own.len(), matrix.num_qubits()) {
        (1, _) => matrix.beside(&Matrix::identity()),
        (_, 1) => Matrix::select([&Matrix::diagonal([idle; 2]), matrix]),
        _ => matrix.clone(),
    };
    if own[0] == qubits[0] { whole } else { whole.exchanged() }
}
