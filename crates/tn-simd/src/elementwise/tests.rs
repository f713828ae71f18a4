//! Every instruction set against the naive backend, on random types, shapes and strides.

use fastrand::Rng;
use tn_backend::{
    Backend, Buffer, Complex64, DType, Distribution, Gemm, Layout, Map, Naive, Op, Operand, Random, Reduce,
    Reduction, Result, Scalar, View, ViewMut,
};

use super::math::{cos_sin, double, single};
use crate::isa::Isa;
use crate::pool::Pool;

const SPECIAL: [f64; 12] =
    [0.0, -0.0, 0.5, -2.5, 1e-40, 1e-310, 1e30, -3e9, 800.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];

struct Array {
    buffer: Buffer,
    dtype: DType,
    layout: Layout,
}

impl Array {
    /// Permuted, padded and reversed at random. With `special`, real values include the awkward ones.
    fn new(rng: &mut Rng, shape: &[usize], dtype: DType, special: bool) -> Self {
        let (mut order, mut strides, mut next): (Vec<_>, _, _) =
            ((0..shape.len()).rev().collect(), vec![0; shape.len()], 1);
        let is_plain = rng.bool();
        if rng.bool() {
            rng.shuffle(&mut order);
        }
        for axis in order {
            next += isize::from(!is_plain && rng.u8(..4) == 0);
            strides[axis] = if !is_plain && rng.u8(..4) == 0 { -next } else { next };
            next *= shape[axis].max(1) as isize;
        }
        let layout = Layout::with_trailing_strides(shape, &strides).unwrap();
        let mut array =
            Self { buffer: Buffer::host(layout.span().end * dtype.size()).unwrap(), dtype, layout };
        let value = |_| match () {
            _ if dtype.is_integer() && special && rng.bool() => Scalar::from(rng.i64(..)),
            _ if dtype.is_integer() => Scalar::from(rng.i64(-3..9)),
            _ if special && !dtype.is_complex() && rng.u8(..4) == 0 => {
                Scalar::from(SPECIAL[rng.usize(..SPECIAL.len())])
            }
            _ => Complex64::new(rng.i32(-24..24) as f64 / 8.0, rng.i32(-24..24) as f64 / 8.0).into(),
        };
        array.whole().update(value).unwrap();
        array
    }

    /// The gaps too, which no call may change.
    fn whole(&mut self) -> ViewMut<'_> {
        self.buffer.view_mut(self.dtype, Layout::new(&[self.layout.span().end]).unwrap()).unwrap()
    }

    fn view(&self) -> View<'_> {
        self.buffer.view(self.dtype, &self.layout).unwrap()
    }

    fn view_mut(&mut self) -> ViewMut<'_> {
        self.buffer.view_mut(self.dtype, &self.layout).unwrap()
    }
}

/// Miri, which is far slower, gets a few of the cases.
fn cases(usual: u64) -> u64 {
    if cfg!(miri) { usual / 20 } else { usual }
}

/// Mostly small, but now and then of several tiles and tasks.
fn shape(rng: &mut Rng) -> Vec<usize> {
    let (mut shape, mut room) = (Vec::new(), if rng.u8(..40) == 0 && !cfg!(miri) { 40_000 } else { 200 });
    for _ in 0..if room > 200 { 12 } else { rng.usize(..5) } {
        let extent = [1, 2, 2, 3, 7, 33, 150, 1100, 9000, usize::from(rng.u8(..9) > 0)][rng.usize(..10)];
        if extent <= room {
            shape.push(extent);
            room /= extent.max(1);
        }
    }
    shape
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn factor(rng: &mut Rng) -> Scalar {
    let rare =
        [Scalar::from(2), Scalar::from(-1), Scalar::from(0.5), Scalar::ZERO, Complex64::new(0.5, 1.0).into()];
    if rng.u8(..3) == 0 { pick(rng, &rare) } else { Scalar::ONE }
}

type Call<'a> = &'a dyn Fn(ViewMut<'_>, Option<(&Pool, Isa)>) -> Result<()>;

/// Runs `call` with the naive backend and with each instruction set, on equal destinations, which must
/// then agree to within `tolerance` of one plus their size. Returns whether the descriptor was valid.
fn agree(seed: u64, shape: &[usize], dtype: DType, tolerance: f64, call: Call<'_>) -> bool {
    static POOL: std::sync::LazyLock<Pool> = std::sync::LazyLock::new(|| Pool::new(2));
    let fresh = || Array::new(&mut Rng::with_seed(!seed), shape, dtype, true);
    let mut expected = fresh();
    if call(expected.view_mut(), None).is_err() {
        return false;
    }
    let expected: Vec<_> = expected.whole().view().scalars().unwrap().collect();
    for isa in Isa::available() {
        let mut found = fresh();
        call(found.view_mut(), Some((&POOL, isa))).unwrap();
        for (at, (found, &expected)) in found.whole().view().scalars().unwrap().zip(&expected).enumerate() {
            let (x, y) = (found.to_complex(), expected.to_complex());
            let is_close = (x - y).norm() <= tolerance * (1.0 + y.norm()) && tolerance > 0.0;
            let both_broken =
                x.is_nan() && y.is_nan() || dtype.is_complex() && !x.is_finite() && !y.is_finite();
            assert!(
                found == expected || is_close || both_broken,
                "seed {seed} on {isa:?}: {found} for {expected} at {at}"
            );
        }
    }
    true
}

fn tolerance(dtypes: &[DType]) -> f64 {
    if dtypes.iter().any(|dtype| dtype.real() == DType::F32) { 1e-5 } else { 1e-13 }
}

/// Each source is an array, a factor, and a role: a constant, the destination or, mostly, a view.
fn operands(sources: &[(Array, Scalar, u8)]) -> impl Iterator<Item = Operand<'_>> {
    sources.iter().map(|(array, factor, role)| match role {
        0 => Operand::Constant(*factor),
        1 => Operand::Destination(*factor),
        _ => Operand::View(array.view(), *factor),
    })
}

#[test]
fn map_agrees_with_the_naive_backend() {
    let mut valid = 0;
    for seed in 0..cases(3000) {
        let rng = &mut Rng::with_seed(seed);
        let op = if rng.u8(..5) == 0 { Op::Identity } else { pick(rng, Op::ALL) };
        let (shape, dtype, is_mixed) = (shape(rng), pick(rng, DType::ALL), rng.bool());
        let is_rounded =
            matches!(op, Op::Tanh | Op::Logistic | Op::Exp | Op::Ln | Op::Abs | Op::Div | Op::Mul);
        let source = |_| {
            let own: Vec<_> = shape.iter().map(|&extent| if rng.u8(..6) == 0 { 1 } else { extent }).collect();
            let of = if is_mixed { pick(rng, DType::ALL) } else { dtype };
            (Array::new(rng, &own, of, true), factor(rng), rng.u8(..8))
        };
        let sources: Vec<_> = (0..op.arity()).map(source).collect();
        let mut probe = Array::new(rng, &shape, dtype, false);
        let Ok(compute) = Map::new(op, probe.view_mut(), operands(&sources)).map(|map| map.compute_type())
        else {
            continue;
        };
        let allowed = match () {
            _ if compute.is_integer() || !is_rounded => 0.0,
            // A last digit may move a truncated result by one.
            _ if dtype.is_integer() => 1.0,
            _ => tolerance(&[compute, dtype]),
        };
        valid += usize::from(agree(seed, &shape, dtype, allowed, &|dst, fast| match (
            Map::new(op, dst, operands(&sources))?,
            fast,
        ) {
            (map, Some((pool, isa))) => super::map(map, pool, isa),
            (map, None) => Naive::new().map(map),
        }));
    }
    assert!(valid as u64 > cases(2000), "{valid}");
}

#[test]
#[cfg_attr(miri, ignore = "too large to interpret")]
fn large_operands_may_run_in_different_directions() {
    for (seed, shape) in [&[300, 290][..], &[2; 16], &[3, 170, 160]].into_iter().enumerate() {
        let (rng, dtype) = (&mut Rng::with_seed(seed as u64), [DType::F64, DType::C128, DType::I64][seed]);
        let mut turned = Array::new(rng, &shape.iter().rev().copied().collect::<Vec<_>>(), dtype, false);
        turned.layout = turned.layout.transpose(&(0..shape.len()).rev().collect::<Vec<_>>()).unwrap();
        let sources = [(turned, Scalar::ONE, 2), (Array::new(rng, shape, dtype, false), Scalar::ONE, 2)];
        assert!(agree(seed as u64, shape, dtype, 0.0, &|dst, fast| match (
            Map::new(Op::Sub, dst, operands(&sources))?,
            fast
        ) {
            (map, Some((pool, isa))) => super::map(map, pool, isa),
            (map, None) => Naive::new().map(map),
        }));
    }
}

#[test]
fn reduce_agrees_with_the_naive_backend() {
    let mut valid = 0;
    for seed in 0..cases(1500) {
        let rng = &mut Rng::with_seed(seed);
        let (reduction, mut shape, from) = (pick(rng, Reduction::ALL), shape(rng), pick(rng, DType::ALL));
        if seed % 150 == 0 && !cfg!(miri) {
            shape = [vec![300_000], vec![70, 4100], vec![90_000, 3]][seed as usize / 150 % 3].clone();
        }
        let (mut axes, kept): (Vec<_>, Vec<_>) = (0..shape.len()).partition(|_| rng.u8(..5) < 3);
        rng.shuffle(&mut axes);
        let (to, scale) = (if rng.bool() { from } else { pick(rng, DType::ALL) }, factor(rng));
        let is_exact = from.is_integer() && to.is_integer() && matches!(scale, Scalar::Integer(_));
        if reduction == Reduction::Product
            && !is_exact
            && axes.iter().map(|&at| shape[at]).product::<usize>() > 12
        {
            continue;
        }
        let is_selection = matches!(reduction, Reduction::Max | Reduction::Min);
        let src = Array::new(rng, &shape, from, is_selection);
        let is_inexact = !is_exact || matches!(reduction, Reduction::Mean | Reduction::Magnitude);
        let allowed = match () {
            _ if is_selection || !is_inexact => 0.0,
            _ if to.is_integer() => 1.0,
            _ => tolerance(&[from, to]),
        };
        let kept: Vec<_> = kept.iter().map(|&at| shape[at]).collect();
        let call = |dst: ViewMut<'_>, fast: Option<(&Pool, Isa)>| match (
            Reduce::scaled(reduction, dst, src.view(), scale, &axes)?,
            fast,
        ) {
            (reduce, Some((pool, isa))) => super::reduce(reduce, pool, isa),
            (reduce, None) => Naive::new().reduce(reduce),
        };
        valid += usize::from(agree(seed, &kept, to, allowed, &call));
    }
    assert!(valid as u64 > cases(800), "{valid}");
}

#[test]
fn long_runs_reduce_to_one_value_whatever_their_length() {
    use Reduction::{Magnitude, Max, Min, Sum};
    let rng = &mut Rng::with_seed(1);
    for &dtype in DType::FLOATING {
        for reduction in [Sum, Magnitude, Max, Min] {
            for len in [1, 63, 64, 257, 1031, 9000] {
                let src = Array::new(rng, &[len], dtype, len == 1031 && matches!(reduction, Max | Min));
                let call = |dst: ViewMut<'_>, fast: Option<(&Pool, Isa)>| {
                    let reduce = Reduce::scaled(reduction, dst, src.view(), Scalar::ONE, &[0])?;
                    match fast {
                        Some((pool, isa)) => super::reduce(reduce, pool, isa),
                        None => Naive::new().reduce(reduce),
                    }
                };
                let is_valid = agree(len as u64, &[], dtype, tolerance(&[dtype]), &call);
                assert_eq!(is_valid, !(dtype.is_complex() && matches!(reduction, Max | Min)));
            }
        }
    }
}

#[test]
fn random_fills_agree_with_the_naive_backend() {
    for seed in 0..cases(200) {
        let rng = &mut Rng::with_seed(seed);
        let (shape, dtype) = (shape(rng), pick(rng, DType::ALL));
        let distribution = match dtype.is_integer() || rng.bool() {
            true => Distribution::Flat { min: if dtype.is_unsigned() { 1.0 } else { -5.0 }, max: 100.0 },
            false => Distribution::Gaussian { mean: 1.0, variance: 4.0 },
        };
        let allowed =
            if matches!(distribution, Distribution::Flat { .. }) { 0.0 } else { tolerance(&[dtype]) };
        assert!(agree(seed, &shape, dtype, allowed, &|dst, fast| match (
            Random::new(dst, distribution, seed)?,
            fast
        ) {
            (random, Some((pool, isa))) => super::random(random, pool, isa),
            (random, None) => Naive::new().random(random),
        }));
    }
}

#[test]
fn integer_products_agree_with_the_naive_backend() {
    for seed in 0..cases(120) {
        let rng = &mut Rng::with_seed(seed);
        let mut extents = [(); 3].map(|()| pick(rng, &[0, 1, 1, 2, 5, 7, 7, 9]));
        extents[rng.usize(..3)] = pick(rng, &[3, 33, 270]);
        let ([m, n, k], batch, dtype) = (extents, rng.usize(1..3), pick(rng, &DType::ALL[..8]));
        let (a, b) = (Array::new(rng, &[batch, m, k], dtype, true), Array::new(rng, &[1, k, n], dtype, true));
        let (alpha, beta) = (rng.i32(-2..3), rng.i32(-1..2));
        assert!(agree(seed, &[batch, m, n], dtype, 0.0, &|c, fast| match (
            Gemm::new(c, a.view(), b.view())?.scaled(alpha, beta)?,
            fast
        ) {
            (mut gemm, Some((pool, isa))) => crate::integer_gemm::gemm(&mut gemm, pool, isa),
            (gemm, None) => Naive::new().gemm(gemm),
        }));
    }
}

#[test]
fn elementary_functions_are_within_four_units_in_the_last_place() {
    type Functions = (Op, [fn(f32) -> f32; 2], [fn(f64) -> f64; 2]);
    macro_rules! functions {
        ($($op:ident $name:ident),*) => {
            [$((Op::$op, [single::$name::<true>, single::$name::<false>], [double::$name::<true>, double::$name::<false>])),*]
        };
    }
    let functions: [Functions; 4] = functions!(Exp exp, Ln ln, Tanh tanh, Logistic logistic);
    let mut rng = Rng::with_seed(1);
    for round in 0..cases(20_000) {
        let x = match round % 4 {
            0 => f64::from_bits(rng.u64(..)),
            1 => f32::from_bits(rng.u32(..)).into(),
            _ => (rng.f64() - 0.5) * pick(&mut rng, &[1e-3, 1.0, 4.0, 50.0, 220.0, 1500.0]),
        };
        for (op, narrow, wide) in functions {
            let exact = |dtype| op.apply(dtype, [x.into(), Scalar::ZERO, Scalar::ZERO]);
            for (found, exact) in narrow.map(|f| (f(x as f32), exact(DType::F32).to::<f32>())) {
                assert!(
                    found.to_bits().abs_diff(exact.to_bits()) <= 4 || found.is_nan() && exact.is_nan(),
                    "{op} {x}"
                );
            }
            for (found, exact) in wide.map(|f| (f(x), exact(DType::F64).to::<f64>())) {
                assert!(
                    found.to_bits().abs_diff(exact.to_bits()) <= 4 || found.is_nan() && exact.is_nan(),
                    "{op} {x}"
                );
            }
        }
        let angle = x % super::math::ANGLE_LIMIT;
        let (cos, sin) = cos_sin::<false>(angle);
        assert!(angle.is_nan() || (cos - angle.cos()).hypot(sin - angle.sin()) < 4e-16, "{angle}");
    }
}
