//! The matrices that tensor networks produce: of low rank, with repeated values, graded or extreme.
//!
//! Each is made at a cost of the square of its order.

use fastrand::Rng;

use super::matrix::Matrix;
use crate::{Complex64, DType};

/// The rows that are alike, or the values that are equal, in the families that repeat some.
const REPEATS: usize = 4;

/// A kind of matrix that a factorisation may get wrong though it is right on random ones.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Family {
    Zero,
    BlocksOfOnes,
    RepeatedRows,
    ProductWithIdentity,
    Projector,
    Multiplets,
    Cluster,
    Hadamard,
    TallOfLowRank,
    WideAndSparse,
    ColumnsGradedToUnderflow,
    RowsGradedToUnderflow,
    Huge,
}

impl Family {
    pub(super) const ALL: [Self; 13] = [
        Self::Zero,
        Self::BlocksOfOnes,
        Self::RepeatedRows,
        Self::ProductWithIdentity,
        Self::Projector,
        Self::Multiplets,
        Self::Cluster,
        Self::Hadamard,
        Self::TallOfLowRank,
        Self::WideAndSparse,
        Self::ColumnsGradedToUnderflow,
        Self::RowsGradedToUnderflow,
        Self::Huge,
    ];

    /// Whether its matrices are far from singular once they are scaled, so that elimination must succeed.
    pub(super) fn is_regular(self) -> bool {
        matches!(
            self,
            Self::ProductWithIdentity
                | Self::Cluster
                | Self::Hadamard
                | Self::ColumnsGradedToUnderflow
                | Self::RowsGradedToUnderflow
                | Self::Huge
        )
    }

    /// A matrix whose lesser extent is `order`. A Hadamard matrix has the power of two at or below that.
    pub(super) fn matrix(self, rng: &mut Rng, dtype: DType, order: usize) -> Matrix {
        let tiny = if dtype.real() == DType::F32 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
        let square = [order; 2];
        let random = Matrix::random(rng, dtype, square);
        let one_if = |holds: bool| Complex64::from(f64::from(holds));
        // The grades run from where squares underflow to where the elements themselves are subnormal.
        let grade = |at: usize| tiny.powf(0.65 + 0.38 * at as f64 / order as f64);
        match self {
            Self::Zero => Matrix::from_fn(square, |_, _| Complex64::ZERO),
            Self::BlocksOfOnes => Matrix::from_fn(square, |i, j| one_if(2 * i / order == 2 * j / order)),
            Self::RepeatedRows => Matrix::from_fn(square, |i, j| random.at(i / REPEATS, j / REPEATS)),
            Self::ProductWithIdentity => Matrix::from_fn(square, |i, j| {
                random.at(i / REPEATS, j / REPEATS) * one_if(i % REPEATS == j % REPEATS)
            }),
            Self::Projector => with_values(rng, dtype, order, |at| f64::from(at < order / REPEATS)),
            Self::Multiplets => with_values(rng, dtype, order, |at| 0.5f64.powi((at / REPEATS) as i32)),
            Self::Cluster => with_values(rng, dtype, order, |at| 1.0 + 1e-15 * at as f64),
            Self::Hadamard => Matrix::from_fn([1 << order.ilog2(); 2], |i, j| {
                (-1f64).powi((i & j).count_ones() as i32).into()
            }),
            Self::TallOfLowRank => Matrix::random(rng, dtype, [2 * order, 2]).times(&random),
            Self::WideAndSparse => Matrix::from_fn([order, 2 * order], |i, j| {
                random.at(i, j / 2) * one_if(rng.usize(..order) == 0)
            }),
            Self::ColumnsGradedToUnderflow => Matrix::from_fn(square, |i, j| random.at(i, j) * grade(j)),
            Self::RowsGradedToUnderflow => Matrix::from_fn(square, |i, j| random.at(i, j) * grade(i)),
            Self::Huge => random.divided(tiny.powf(0.65)),
        }
    }
}

/// A dense Hermitian matrix with these eigenvalues: a diagonal one, reflected from both sides.
fn with_values(rng: &mut Rng, dtype: DType, order: usize, value: impl Fn(usize) -> f64) -> Matrix {
    let normal = Matrix::random(rng, dtype, [order, 1]);
    let normal = normal.divided(normal.norm()).values;
    let mean: f64 = (0..order).map(|at| value(at) * normal[at].norm_sqr()).sum();
    Matrix::from_fn([order; 2], |i, j| {
        let change = normal[i] * normal[j].conj() * (4.0 * mean - 2.0 * (value(i) + value(j)));
        if i == j { change + value(i) } else { change }
    })
}
