//! The three required computations: `map`, `reduce` and `gemm`.

use super::array::Array;
use super::infinities;
use super::kit::{Kit, Tolerance};
use crate::{DType, Gemm, Layout, Map, Op, Operand, Reduce, Reduction, Scalar};

/// Rank 0, extents 0 and 1, lengths on both sides of a vector's, and many short axes.
const SHAPES: &[&[usize]] =
    &[&[], &[0], &[3, 0, 2], &[1], &[1, 5, 1], &[67], &[5, 7], &[3, 33], &[4, 3, 5], &[2; 7]];
/// Enough elements for a backend to use its tiles and its threads.
const LARGE: &[usize] = &[301, 263];

/// The first declared floating type, or else any.
fn main_type(kit: &Kit<'_>) -> Option<DType> {
    kit.info.dtypes.iter().copied().min_by_key(|dtype| dtype.is_integer())
}

pub(super) fn maps(kit: &mut Kit<'_>) {
    let info = kit.info;
    kit.note_undeclared(Op::ALL, &info.ops);
    for &dtype in &info.dtypes {
        for &op in &info.ops {
            plain_map(kit, op, dtype, &[3, 23]);
            for _ in 0..2 {
                let shape = kit.pick(SHAPES);
                any_map(kit, op, dtype, &[dtype; 3], shape);
            }
        }
        for shape in SHAPES {
            any_map(kit, Op::Identity, dtype, &[dtype], shape);
        }
        for &source in info.dtypes.iter().filter(|&&source| source != dtype) {
            let arrays =
                [kit.array(dtype, &[3, 11]), kit.array(source, &[3, 11]).with_extremes(&mut kit.rng)];
            kit.compare("cast", &arrays, Tolerance::Exact, |backend, dst, src| {
                let map = Map::assign(dst.view_mut()?, src[0].view()?)?;
                info.check_dtype(map.compute_type())?;
                backend.map(map)
            });
        }
        for op in [Op::Add, Op::Mul, Op::Lt, Op::Abs].into_iter().filter(|op| info.ops.contains(op)) {
            let sources = [(); 2].map(|()| kit.pick(&info.dtypes));
            // The modulus is rounded, and a cast to an integer would magnify that.
            any_map(kit, op, if op == Op::Abs { dtype.floating().real() } else { dtype }, &sources, &[5, 7]);
        }
    }
    if let Some(dtype) = main_type(kit) {
        any_map(kit, Op::Identity, dtype, &[dtype], LARGE);
        any_map(kit, Op::Add, dtype, &[dtype; 2], LARGE);
    }
    infinities::maps(kit);
}

/// Packed, unscaled operands that hold NaN, the infinities or the extreme integers.
fn plain_map(kit: &mut Kit<'_>, op: Op, dtype: DType, shape: &[usize]) {
    let (info, layout) = (kit.info, Layout::new(shape).expect("the extents are small"));
    let arrays: Vec<_> = (0..=op.arity())
        .map(|_| Array::new(&mut kit.rng, dtype, layout.clone()).with_extremes(&mut kit.rng))
        .collect();
    if op.is_defined_for(dtype.kind()) {
        kit.compare(op.name(), &arrays, Tolerance::EachElement, |backend, dst, src| {
            let operands =
                src.iter().map(|src| src.view().map(Operand::from)).collect::<Result<Vec<_>, _>>()?;
            let map = Map::new(op, dst.view_mut()?, operands)?;
            info.check_dtype(map.compute_type())?;
            backend.map(map)
        });
    }
}

/// Any layouts, with operands that are scaled, broadcast, constant or the destination itself.
fn any_map(kit: &mut Kit<'_>, op: Op, dtype: DType, sources: &[DType], shape: &[usize]) {
    let info = kit.info;
    // A function of integers is rounded, so it is stored as a floating number.
    let dtype = if op.is_defined_for(dtype.kind()) { dtype } else { dtype.floating() };
    if !info.dtypes.contains(&dtype) {
        return;
    }
    let mut arrays = vec![kit.array(dtype, shape)];
    let mut operands = Vec::new();
    for &source in &sources[..op.arity()] {
        // A complex factor could land on a branch cut.
        let factor = kit.factor(if matches!(op, Op::Sqrt | Op::Ln) { source.real() } else { source });
        let form = if shape == LARGE { 3 } else { kit.rng.u8(..8) };
        let shape: Vec<_> =
            shape.iter().map(|&extent| if form == 2 && kit.rng.bool() { 1 } else { extent }).collect();
        arrays.push(kit.array(source, &shape));
        operands.push((form, factor));
    }
    let what = format!(
        "{op} with factors {:?}",
        operands.iter().map(|(_, factor)| factor.to_string()).collect::<Vec<_>>()
    );
    // The coarsest type that takes part sets the error of a rounded result.
    if op == Op::Abs && sources[0] == DType::C64 && dtype != DType::F32 && dtype != DType::C64 {
        return;
    }
    kit.compare(&what, &arrays, Tolerance::EachElement, |backend, dst, src| {
        let operands = operands.iter().zip(src).map(|(&(form, factor), src)| match form {
            0 => Ok(Operand::Constant(factor)),
            1 => Ok(Operand::Destination(factor)),
            _ => src.view().map(|view| Operand::View(view, factor)),
        });
        let map = Map::new(op, dst.view_mut()?, operands.collect::<Result<Vec<_>, _>>()?)?;
        info.check_dtype(map.compute_type())?;
        backend.map(map)
    });
}

pub(super) fn reductions(kit: &mut Kit<'_>) {
    let info = kit.info;
    kit.note_undeclared(Reduction::ALL, &info.reductions);
    for &dtype in &info.dtypes {
        for &reduction in &info.reductions {
            for round in 0..6 {
                // A long product would overflow in one order of multiplication and not in another.
                let shape = if reduction == Reduction::Product {
                    kit.pick(&[&[3, 0][..], &[7], &[2, 3, 2]])
                } else {
                    kit.pick(SHAPES)
                };
                let mut axes: Vec<_> = (0..shape.len()).filter(|_| kit.rng.u8(..3) > 0).collect();
                kit.rng.shuffle(&mut axes);
                let source = kit.array(dtype, shape);
                let source = if round == 0 && !dtype.is_integer() {
                    source.with_extremes(&mut kit.rng)
                } else {
                    source
                };
                reduce(kit, reduction, source, &axes);
            }
        }
    }
    infinities::reductions(kit);
    let Some(dtype) = main_type(kit) else { return };
    for axes in [&[0][..], &[1], &[0, 1]] {
        let source = kit.array(dtype, LARGE);
        reduce(kit, Reduction::Sum, source, axes);
    }
    // A running sum of these is off by a hundred times the tolerance.
    let tenths = kit.array(dtype, &[1]).filled([Scalar::Real(0.1)]);
    let layout = tenths.layout.broadcast(&[1 << 16]).expect("the extent is 1");
    reduce(kit, Reduction::Sum, Array { layout, ..tenths }, &[0]);
}

fn reduce(kit: &mut Kit<'_>, reduction: Reduction, source: Array, axes: &[usize]) {
    let (info, shape) = (kit.info, source.layout.shape());
    let kept: Vec<_> = (0..shape.len()).filter(|axis| !axes.contains(axis)).map(|axis| shape[axis]).collect();
    let dtype = match reduction {
        Reduction::Max | Reduction::Min if axes.iter().any(|&axis| shape[axis] == 0) => return,
        Reduction::Mean => source.dtype.floating(),
        Reduction::Magnitude => source.dtype.floating().real(),
        Reduction::MagnitudeSquared => source.dtype.real(),
        _ => source.dtype,
    };
    if !info.dtypes.contains(&dtype) {
        return;
    }
    let (factor, arrays) = (kit.factor(source.dtype), [kit.array(dtype, &kept).poisoned(), source]);
    let what = format!("{reduction} over axes {axes:?} with factor {factor}");
    kit.compare(&what, &arrays, Tolerance::Overall, |backend, dst, src| {
        let reduce = Reduce::scaled(reduction, dst.view_mut()?, src[0].view()?, factor, axes)?;
        info.check_dtype(reduce.compute_type())?;
        backend.reduce(reduce)
    });
}

pub(super) fn products(kit: &mut Kit<'_>) {
    for &dtype in &kit.info.dtypes {
        let edges = [
            [0, 2, 2, 2],
            [1, 0, 3, 2],
            [2, 3, 0, 2],
            [2, 3, 4, 0],
            [1, 1, 1, 1],
            [1, 4, 1, 5],
            [1, 1, 4, 5],
            [1, 33, 18, 40],
        ];
        for extents in edges {
            product(kit, dtype, extents, Kit::array);
        }
        for _ in 0..if dtype.is_integer() { 6 } else { 30 } {
            let extents =
                [kit.rng.usize(1..4), kit.rng.usize(1..12), kit.rng.usize(1..12), kit.rng.usize(1..12)];
            product(kit, dtype, extents, Kit::array);
        }
        if !dtype.is_integer() {
            product(kit, dtype, [1, 131, 128, 129], blas_array);
        }
    }
    infinities::products(kit);
}

/// A batch of one matrix that BLAS can take: by rows or by columns, with a leading dimension to spare.
fn blas_array(kit: &mut Kit<'_>, dtype: DType, shape: &[usize]) -> Array {
    let strides = if kit.rng.bool() { [1, shape[2] as isize + 1, 1] } else { [1, 1, shape[1] as isize + 1] };
    Array::new(&mut kit.rng, dtype, Layout::strided(shape, &strides, 0).expect("the extents are small"))
}

fn product<'b>(
    kit: &mut Kit<'b>,
    dtype: DType,
    [batch, m, n, k]: [usize; 4],
    array: fn(&mut Kit<'b>, DType, &[usize]) -> Array,
) {
    let b_batch = if kit.rng.u8(..4) == 0 { 1 } else { batch };
    let [c, a, b] = [[batch, m, n], [batch, m, k], [b_batch, k, n]].map(|shape| array(kit, dtype, &shape));
    let (alpha, beta) = (kit.factor(dtype), if kit.rng.bool() { Scalar::ZERO } else { kit.factor(dtype) });
    let conjugated = [(); 2].map(|()| m < 100 && kit.rng.bool());
    let a = if kit.rng.u8(..8) == 0 && dtype.kind() != crate::Kind::Real {
        a.with_extremes(&mut kit.rng)
    } else {
        a
    };
    let arrays = [if beta.is_zero() { c.poisoned() } else { c }, a, b];
    let what = format!("gemm with alpha {alpha}, beta {beta} and conjugation {conjugated:?}");
    kit.compare(&what, &arrays, Tolerance::Overall, |backend, c, src| {
        let gemm = Gemm::new(c.view_mut()?, src[0].view()?, src[1].view()?)?;
        backend.gemm(gemm.scaled(alpha, beta)?.with_conjugated(conjugated))
    });
}
