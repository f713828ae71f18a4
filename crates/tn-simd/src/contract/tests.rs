//! Random strided contractions against a plain loop, on every instruction set of this processor.
//! One that lacks AVX-512 simulates registers of its shape.

use fastrand::Rng;
use num_complex::Complex64;

use super::*;
use crate::fenced::Fenced;
use crate::tiling::offsets;

/// Which of `a`, `b` and `c` have an axis: batch, left, right, summed, and the rare broadcasts.
const CLASSES: [[bool; 3]; 7] = [
    [true, true, true],
    [true, false, true],
    [false, true, true],
    [true, true, false],
    [true, false, false],
    [false, false, true],
    [false, false, false],
];

/// Axes in bytes, whose operands are permuted, and sometimes padded or reversed.
fn random_axes(rng: &mut Rng, element: usize, volume: usize, has_b: bool) -> PerAxis<ByteAxis<3>> {
    let extents: &[usize] =
        [&[2][..], &[2, 2, 3, 4], &[3, 5, 7, 8, 9, 16], &[2, 13, 17, 32, 45, 64, 131, 700]][rng.usize(..4)];
    let (mut axes, mut held, mut left) = (PerAxis::new(), Vec::new(), volume);
    let classes: Vec<usize> =
        (0..4).map(|_| if rng.u8(..12) == 0 { rng.usize(4..7) } else { rng.usize(..4) }).collect();
    for _ in 0..24 {
        let extent = extents[rng.usize(..extents.len())];
        if extent <= left {
            left /= extent;
            axes.push(ByteAxis { extent, strides: [0; 3] });
            held.push(CLASSES[classes[rng.usize(..4)]]);
        }
    }
    for x in [A, B, C].into_iter().filter(|&x| x != B || has_b) {
        let mut order: Vec<usize> = (0..axes.len()).filter(|&at| held[at][x]).collect();
        if rng.bool() {
            rng.shuffle(&mut order);
        }
        let (odd, mut stride) = (rng.u8(..4) == 0, element);
        for at in order {
            stride += element * usize::from(odd && rng.u8(..4) == 0);
            axes[at].strides[x] = if odd && rng.u8(..4) == 0 { -(stride as isize) } else { stride as isize };
            stride *= axes[at].extent;
        }
    }
    axes
}

/// An operand of small integers, for which every order of summation is exact.
struct Operand {
    memory: Fenced,
    values: Vec<Complex64>,
    origin: isize,
}

impl Operand {
    fn new(rng: &mut Rng, axes: &[ByteAxis<3>], x: usize, number: Number) -> Self {
        let reach = |sign: isize| {
            axes.iter()
                .map(|axis| (sign * axis.strides[x]).max(0) * (axis.extent as isize - 1))
                .sum::<isize>()
        };
        let len = (reach(1) + reach(-1)) as usize / number.bytes() + 1;
        let mut part = |used: bool| if used { f64::from(rng.i8(-2..=2)) } else { 0.0 };
        let values: Vec<Complex64> =
            (0..len).map(|_| Complex64::new(part(true), part(number.complex))).collect();
        Self { memory: Fenced::new(&encode(&values, number)), values, origin: reach(-1) }
    }
}

fn encode(values: &[Complex64], number: Number) -> Vec<u8> {
    let parts = values.iter().flat_map(|z| [z.re, z.im].into_iter().take(1 + usize::from(number.complex)));
    match (number.integer, number.double) {
        (false, true) => parts.flat_map(f64::to_ne_bytes).collect(),
        (false, false) => parts.flat_map(|x| (x as f32).to_ne_bytes()).collect(),
        (true, true) => parts.flat_map(|x| (x as i64).to_ne_bytes()).collect(),
        (true, false) => parts.flat_map(|x| (x as i32).to_ne_bytes()).collect(),
    }
}

fn same_numbers(x: &[u8], y: &[u8], number: Number) -> bool {
    if number.integer {
        x == y
    } else if number.double {
        bytemuck::pod_collect_to_vec::<u8, f64>(x) == bytemuck::pod_collect_to_vec::<u8, f64>(y)
    } else {
        bytemuck::pod_collect_to_vec::<u8, f32>(x) == bytemuck::pod_collect_to_vec::<u8, f32>(y)
    }
}

/// Checks one random case, and returns the names of the kernels that ran.
fn check(seed: u64, volume: usize, pool: &Pool) -> Vec<String> {
    let rng = &mut Rng::with_seed(seed);
    let integer = seed % 7 == 3;
    let number = Number {
        double: rng.bool(),
        complex: rng.bool() && !integer,
        integer,
        semiring: Semiring::SumProduct,
    };
    let has_b = rng.u8(..4) > 0;
    let axes = random_axes(rng, number.bytes(), volume, has_b);
    check_axes(seed, rng, Problem::new(number, axes, [false; 2], has_b), pool, false)
}

/// Checks a problem with random data, conjugation and factors. With `is_packed`, that method is forced.
fn check_axes(seed: u64, rng: &mut Rng, problem: Problem, pool: &Pool, is_packed: bool) -> Vec<String> {
    let Problem { number, axes, has_b, .. } = problem;
    let conj = [rng.u8(..4) == 0, rng.u8(..4) == 0];
    let unit = if number.complex { Complex64::new(1.0, -2.0) } else { Complex64::new(-2.0, 0.0) };
    let mut factor = |usual| [usual, usual, Complex64::ONE, unit][rng.usize(..4)];
    let scalar = |z: Complex64| if number.integer { (z.re as i64).into() } else { z.into() };
    let scale = Scale::new([Complex64::ONE, Complex64::ZERO].map(|usual| scalar(factor(usual))));
    let [a, b, mut c] = [A, B, C].map(|x| Operand::new(rng, &axes, x, number));

    let index = |operand: &Operand, offset: isize| (operand.origin + offset) as usize / number.bytes();
    let read = |operand: &Operand, offset, conj| {
        Some(operand.values[index(operand, offset)]).map_or(unit, |z| if conj { z.conj() } else { z })
    };
    let mut expected = c.values.clone();
    let terms = offsets(axes.iter().filter(|axis| axis.strides[C] == 0).copied());
    for at in offsets(axes.iter().filter(|axis| axis.strides[C] != 0).copied()) {
        let product = |term: &[isize; 3]| {
            read(&a, at[A] + term[A], conj[A])
                * if has_b { read(&b, at[B] + term[B], conj[B]) } else { Complex64::ONE }
        };
        let slot = index(&c, at[C]);
        expected[slot] =
            scale.alpha * terms.iter().map(product).sum::<Complex64>() + scale.beta * expected[slot];
        if !scale.reads() {
            c.values[slot] = Complex64::new(f64::NAN, f64::NAN);
        }
    }
    let (before, expected) = (encode(&c.values, number), encode(&expected, number));

    let mut problem = Problem::new(number, axes, conj, has_b);
    problem.variant = rng.usize(..2 * VARIANTS).saturating_sub(VARIANTS);
    if rng.bool() {
        // As parts of huge tensors, the operands are prefetched and the result is streamed.
        (problem.whole_bytes, problem.cold) = ([1 << 40; 3], [true, true, false]);
    }
    let run = |isa: Isa| {
        c.memory = Fenced::new(&before);
        let mut contraction = Contraction::new(problem.clone(), isa, pool.threads());
        if is_packed {
            contraction.method = Method::Packed(Box::new(Packed::new(&problem, isa, pool.threads())));
        }
        let workspace = Fenced::new(&vec![0xff; contraction.workspace(pool.threads())]);
        let operands = [&a, &b, &c].map(|operand| operand.memory.start().wrapping_offset(operand.origin));
        // SAFETY: each operand was sized for its axes, and the workspace as asked.
        unsafe {
            contraction.run(
                Some(pool),
                operands,
                workspace.start(),
                &scale,
                Some(NextStep { contraction: &contraction, operands: operands.map(Address) }),
            )
        };
        assert!(
            same_numbers(c.memory.bytes(), &expected, number),
            "seed {seed}, {isa:?}, {}: {problem:?}",
            contraction.name()
        );
        contraction.name()
    };
    let lacks_wide = Isa::available().all(|isa| isa.shape().bytes < Isa::SIMULATED.shape().bytes);
    Isa::available().chain(lacks_wide.then_some(Isa::SIMULATED)).map(run).collect()
}

/// Checks one random case in another semiring. The numbers lie far on the side of its zero, so that a stray 0 among
/// the terms shows, and some are infinite or NaN.
fn check_semiring(seed: u64, volume: usize, pool: &Pool) -> Vec<String> {
    let rng = &mut Rng::with_seed(seed);
    let semiring = Semiring::ALL[1 + seed as usize % (Semiring::ALL.len() - 1)];
    let number = Number { double: rng.bool(), complex: false, integer: false, semiring };
    let (has_b, adds) = (rng.u8(..4) > 0, rng.bool());
    let axes = random_axes(rng, number.bytes(), volume, has_b);
    let terms = offsets(axes.iter().filter(|axis| axis.strides[C] == 0).copied());
    let [a, b, mut c] = [A, B, C].map(|x| {
        let mut operand = Operand::new(rng, &axes, x, number);
        for value in &mut operand.values {
            value.re = match rng.usize(..16 * terms.len()) {
                _ if semiring == Semiring::Boolean => {
                    value.re * f64::from(rng.usize(..=terms.len().isqrt()) == 0)
                }
                0 => f64::NAN,
                1 => -semiring.zero(),
                draw if draw % 8 == 2 => semiring.zero(),
                _ => semiring.zero().clamp(-1000.0, 1000.0) + f64::from(rng.i8(..)) / 8.0,
            };
        }
        Operand { memory: Fenced::new(&encode(&operand.values, number)), ..operand }
    });

    let index = |operand: &Operand, offset: isize| (operand.origin + offset) as usize / number.bytes();
    let read = |operand: &Operand, offset| operand.values[index(operand, offset)].re;
    let mut expected: Vec<f64> = c.values.iter().map(|value| value.re).collect();
    for at in offsets(axes.iter().filter(|axis| axis.strides[C] != 0).copied()) {
        let old = if adds { read(&c, at[C]) } else { semiring.zero() };
        expected[index(&c, at[C])] = terms.iter().fold(old, |sum, term| {
            let factor = if has_b { read(&b, at[B] + term[B]) } else { semiring.one() };
            semiring.add(sum, semiring.multiply(read(&a, at[A] + term[A]), factor))
        });
    }

    let scale = Scale::new([1.into(), i32::from(adds).into()]);
    let mut problem = Problem::new(number, axes, [false; 2], has_b);
    problem.variant = rng.usize(..2 * VARIANTS).saturating_sub(VARIANTS);
    problem.is_for_one_run = rng.u8(..4) == 0;
    let precision = match semiring {
        Semiring::LogSumExp if number.double => 1e-13,
        Semiring::LogSumExp => 1e-6,
        _ => 0.0,
    };
    let run = |isa: Isa| {
        c.memory = Fenced::new(&encode(&c.values, number));
        let contraction = Contraction::new(problem.clone(), isa, pool.threads());
        let workspace = Fenced::new(&vec![0xff; contraction.workspace(pool.threads())]);
        let operands = [&a, &b, &c].map(|operand| operand.memory.start().wrapping_offset(operand.origin));
        // SAFETY: each operand was sized for its axes, and the workspace as asked.
        unsafe { contraction.run(Some(pool), operands, workspace.start(), &scale, None) };
        for (bytes, &wanted) in c.memory.bytes().chunks(number.bytes()).zip(&expected) {
            let found: f64 = match number.double {
                true => bytemuck::pod_read_unaligned(bytes),
                false => bytemuck::pod_read_unaligned::<f32>(bytes).into(),
            };
            let is_near = wanted.is_finite() && (found - wanted).abs() <= precision * wanted.abs();
            assert!(
                is_near || found.total_cmp(&wanted).is_eq(),
                "seed {seed}, {isa:?}, {}: {found} is not {wanted} in {problem:?}",
                contraction.name()
            );
        }
        format!("{semiring} {}", contraction.name())
    };
    let lacks_wide = Isa::available().all(|isa| isa.shape().bytes < Isa::SIMULATED.shape().bytes);
    Isa::available().chain(lacks_wide.then_some(Isa::SIMULATED)).map(run).collect()
}

#[test]
#[cfg_attr(miri, ignore = "too large to interpret")]
fn other_semirings_match_their_definition_in_every_kernel() {
    let pools = [1, 3].map(Pool::new);
    let small = (0..rounds(600)).flat_map(|seed| check_semiring(seed, 1 << (seed % 13), &pools[0]));
    let large =
        (0..rounds(16)).flat_map(|seed| check_semiring(1 << 32 | seed, 1 << (15 + seed % 3), &pools[1]));
    let names: Vec<String> = small.chain(large).collect();
    for &semiring in &Semiring::ALL[1..] {
        let packed = (semiring != Semiring::LogSumExp).then_some("packed");
        for kernel in ["tiny", "broadcast", "lanewise", "paired", "dot"].into_iter().chain(packed) {
            let wanted = format!("{semiring} {kernel}");
            assert!(names.iter().any(|name| name.starts_with(&wanted)), "{wanted} never ran");
        }
    }
}

/// `TN_TEST_ROUNDS` multiplies the number of cases. Miri, which is far slower, gets a tenth of them.
fn rounds(usual: u64) -> u64 {
    let usual = if cfg!(miri) { usual / 10 } else { usual };
    usual * std::env::var("TN_TEST_ROUNDS").ok().and_then(|text| text.parse().ok()).unwrap_or(1)
}

#[test]
fn small_contractions_match_a_plain_loop_and_reach_every_kernel() {
    let pool = Pool::new(1);
    let names: Vec<String> = (0..rounds(600)).flat_map(|seed| check(seed, 1 << (seed % 13), &pool)).collect();
    if cfg!(miri) {
        // So few cases do not reach them all.
        return;
    }
    for kernel in
        ["tiny", "transpose", "broadcast", "lanewise", "paired", "dot", "packing a", "packing b", "packing c"]
    {
        assert!(names.iter().any(|name| name.contains(kernel)), "{kernel} never ran");
    }
}

#[test]
#[cfg_attr(miri, ignore = "too large to interpret")]
fn contractions_of_many_tiles_match_on_several_threads() {
    let pools = [2, 3, 16, 64].map(Pool::new);
    for seed in 0..rounds(40) {
        check(1 << 32 | seed, 1 << (15 + seed % 5), &pools[seed as usize / 5 % pools.len()]);
    }
}

#[test]
fn packed_products_match_in_any_layout() {
    let pool = Pool::new(1);
    for seed in 0..rounds(300) {
        let rng = &mut Rng::with_seed(seed);
        let number = Number {
            double: rng.bool(),
            complex: rng.bool(),
            integer: false,
            semiring: Semiring::SumProduct,
        };
        let axes = random_axes(rng, number.bytes(), 1 << (seed % 15), true);
        check_axes(seed, rng, Problem::new(number, axes, [false; 2], true), &pool, true);
    }
}

/// Each case passes the most rows, terms or columns of a block, or is divided among threads in another way.
#[test]
#[cfg_attr(miri, ignore = "too large to interpret")]
fn packed_products_of_many_blocks_match_on_several_threads() {
    let pools = [2, 3, 16, 64].map(Pool::new);
    let cases = [
        [1, 790, 13, 37],
        [1, 21, 19, 1100],
        [1, 9, 830, 50],
        [9, 33, 35, 41],
        [2, 70, 69, 90],
        [1, 3, 2300, 513],
    ];
    for (seed, extents) in (0..rounds(12)).zip(cases.into_iter().cycle()) {
        let rng = &mut Rng::with_seed(seed);
        let number = Number {
            double: seed / 6 % 2 == 0,
            complex: rng.bool(),
            integer: false,
            semiring: Semiring::SumProduct,
        };
        let mut axes: PerAxis<_> =
            extents.iter().map(|&extent| ByteAxis { extent, strides: [0; 3] }).collect();
        for x in [A, B, C] {
            // The rows are the fastest axis of the result, and the operands have any order.
            let mut order: Vec<usize> = [1, 2, 3, 0].into_iter().filter(|&at| CLASSES[at][x]).collect();
            if x != C {
                rng.shuffle(&mut order);
            }
            let mut stride = number.bytes();
            for at in order {
                axes[at].strides[x] = stride as isize;
                stride *= axes[at].extent;
            }
        }
        let pool = &pools[rng.usize(..pools.len())];
        check_axes(seed, rng, Problem::new(number, axes, [false; 2], true), pool, true);
    }
}
