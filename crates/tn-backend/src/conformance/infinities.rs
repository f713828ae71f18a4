//! A real factor scales each part of a complex number, so it turns no infinity into NaN.
//!
//! A backend fails these cases if it multiplies by a real `alpha`, `beta` or factor as by a complex
//! number, since that multiplies the infinite part by 0.

use super::array::Array;
use super::contraction::check_program;
use super::kit::{Kit, Tolerance};
use crate::contraction::{Axis, Pair, Program};
use crate::{Complex64, DType, Gemm, Map, Op, Operand, Reduce, Reduction, Scalar};

/// `alpha` and `beta`.
const FACTORS: [[f64; 2]; 4] = [[1.0, 0.0], [1.0, 1.0], [2.0, 0.0], [-0.5, 2.0]];
/// The extents of a matrix for a scalar loop, and of one for vector kernels.
const SHAPES: [[usize; 2]; 2] = [[2, 3], [19, 21]];

/// Each declared complex type with each shape and each pair of factors.
fn cases(kit: &Kit<'_>) -> Vec<(DType, [usize; 2], [Scalar; 2])> {
    let mut cases = Vec::new();
    for &dtype in kit.info.dtypes.iter().filter(|dtype| dtype.is_complex()) {
        for shape in SHAPES {
            cases.extend(FACTORS.map(|factors| (dtype, shape, factors.map(Scalar::Real))));
        }
    }
    cases
}

/// An array whose element at this place in logical order has an infinite real part.
fn infinite_at(kit: &mut Kit<'_>, dtype: DType, shape: &[usize], place: usize) -> Array {
    let mut array = kit.array(dtype, shape);
    let offset = array.layout.nth_offset(place).expect("the place is within the shape");
    array.set(offset, Complex64::new(f64::INFINITY, 0.5).into());
    array
}

/// An operand that is infinite in its first row.
fn source(kit: &mut Kit<'_>, dtype: DType, shape: &[usize]) -> Array {
    infinite_at(kit, dtype, shape, 0)
}

/// A destination that is infinite in its last row, so that no two infinities cancel.
fn destination(kit: &mut Kit<'_>, dtype: DType, shape: &[usize]) -> Array {
    infinite_at(kit, dtype, shape, shape.iter().product::<usize>() - 1)
}

pub(super) fn maps(kit: &mut Kit<'_>) {
    for (dtype, shape, [alpha, beta]) in cases(kit) {
        let arrays = [destination(kit, dtype, &shape), source(kit, dtype, &shape)];
        for op in [Op::Add, Op::Mul, Op::Div].into_iter().filter(|op| kit.info.ops.contains(op)) {
            let what = format!("{op} of an infinity, with factors {alpha} and {beta}");
            kit.compare(&what, &arrays, Tolerance::ExactWithoutNan, |backend, dst, src| {
                let operands = match op {
                    Op::Add => [Operand::View(src[0].view()?, alpha), Operand::Destination(beta)],
                    _ => [src[0].view()?.into(), Operand::Constant(alpha)],
                };
                backend.map(Map::new(op, dst.view_mut()?, operands)?)
            });
        }
    }
}

pub(super) fn reductions(kit: &mut Kit<'_>) {
    for (dtype, shape, [alpha, _]) in cases(kit) {
        let arrays = [kit.array(dtype, &shape[..1]), source(kit, dtype, &shape)];
        let what = format!("sum of an infinity, with factor {alpha}");
        kit.compare(&what, &arrays, Tolerance::ExactWithoutNan, |backend, dst, src| {
            backend.reduce(Reduce::scaled(Reduction::Sum, dst.view_mut()?, src[0].view()?, alpha, &[1])?)
        });
    }
}

pub(super) fn products(kit: &mut Kit<'_>) {
    for (dtype, [m, k], [alpha, beta]) in cases(kit) {
        // No part of `b` is 0, so the product itself has no NaN.
        let arrays =
            [destination(kit, dtype, &[m, m]), source(kit, dtype, &[m, k]), kit.array(dtype, &[k, m])];
        let what = format!("gemm of an infinity, with alpha {alpha} and beta {beta}");
        kit.compare(&what, &arrays, Tolerance::ExactWithoutNan, |backend, c, src| {
            backend.gemm(Gemm::new(c.view_mut()?, src[0].view()?, src[1].view()?)?.scaled(alpha, beta)?)
        });
    }
}

/// Copies and sums of one operand, which a backend may be tempted to run as products with 1.
pub(super) fn programs(kit: &mut Kit<'_>) {
    for (round, (dtype, shape, factors)) in cases(kit).into_iter().enumerate() {
        for kept in [&shape[..], &shape[..1]] {
            let arrays = [destination(kit, dtype, kept), source(kit, dtype, &shape)];
            let stride = |array: &Array, axis: usize| array.layout.strides().get(axis).copied().unwrap_or(0);
            let axes = [0, 1].map(|axis| Axis {
                extent: shape[axis],
                strides: [stride(&arrays[1], axis), 0, stride(&arrays[0], axis)],
            });
            for conj in [false, true] {
                let program =
                    Program::of_pair(Pair::unary(dtype, &axes, conj).expect("the extents are small"));
                let tolerance = Tolerance::ExactWithoutNan;
                check_program(kit, "floating pairs", &program, &arrays, factors, tolerance, round);
            }
        }
    }
}
