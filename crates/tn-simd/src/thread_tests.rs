//! Every kind of kernel on few and on many threads, with enough work for each thread to get a task.

use fastrand::Rng;
use tn_backend::contraction::{Axis, Block, Pair, Place, Prepared, Program, Run, Stage, Step};
use tn_backend::{
    Backend, Buffer, DType, Distribution, Element, Gather, Gemm, Layout, Map, Op, Random, Reduce, Reduction,
    Result, View, ViewMut,
};
use tn_dims::Select;

use crate::Simd;

const THREADS: [usize; 4] = [1, 3, 16, 64];
/// A matrix of `f64` that has more than 64 tasks of element-wise work.
const ROWS: usize = 1103;
const COLUMNS: usize = 1009;

/// Small integers, for which every order of summation is exact.
fn integers(seed: u64, len: usize) -> Vec<f64> {
    let mut rng = Rng::with_seed(seed);
    (0..len).map(|_| f64::from(rng.i8(-3..=3))).collect()
}

/// What `call` writes to a packed destination of this shape, which must be the same on every thread count.
fn on_all_counts<T: Element>(shape: &[usize], call: impl Fn(&Simd, ViewMut<'_>) -> Result<()>) -> Vec<T> {
    let layout = Layout::new(shape).unwrap();
    let [on_one, others @ ..] = THREADS.map(|threads| {
        let mut values = vec![T::ONE; layout.len()];
        call(&Simd::new(threads), ViewMut::from_slice(&mut values, &layout).unwrap()).unwrap();
        values
    });
    for (values, threads) in others.iter().zip(&THREADS[1..]) {
        let bytes = bytemuck::cast_slice::<T, u8>;
        assert!(bytes(values) == bytes(&on_one), "{threads} threads differ from one in shape {shape:?}");
    }
    on_one
}

fn view<'a, T: Element>(values: &'a [T], shape: &[usize]) -> View<'a> {
    View::from_slice(values, Layout::new(shape).unwrap()).unwrap()
}

#[test]
fn sums_that_round_have_the_same_bits() {
    let mut rng = Rng::with_seed(1);
    // The middle axis is kept. These are one long run, three rounds of branches, wide rows and narrow ones.
    for [outer, kept, inner] in [[1, 1, 1_200_007], [4501, 2, 256], [150, 4200, 1], [400_003, 3, 1]] {
        let values: Vec<f64> = (0..outer * kept * inner).map(|_| rng.f64() - 0.5).collect();
        let sums: Vec<f64> = on_all_counts(&[kept], |simd, dst| {
            simd.reduce(Reduce::new(Reduction::Sum, dst, view(&values, &[outer, kept, inner]), &[0, 2])?)
        });
        let mut expected = vec![0.0; kept];
        for (at, value) in values.iter().enumerate() {
            expected[at / inner % kept] += value;
        }
        assert!(sums.iter().zip(expected).all(|(sum, expected)| (sum - expected).abs() < 1e-9));
    }
}

#[test]
fn transposes_and_maps_match_a_plain_loop() {
    let values = integers(1, ROWS * COLUMNS);
    let transposed = Layout::strided(&[ROWS, COLUMNS], &[1, ROWS as isize], 0).unwrap();
    let source = View::from_slice(&values, &transposed).unwrap();
    for (op, sign) in [(Op::Identity, 1.0), (Op::Negate, -1.0)] {
        let found: Vec<f64> = on_all_counts(&[ROWS, COLUMNS], |simd, dst| {
            simd.map(Map::new(op, dst, [source.clone().into()])?)
        });
        assert!((0..found.len()).all(|at| found[at] == sign * values[at % COLUMNS * ROWS + at / COLUMNS]));
    }
}

#[test]
fn gathers_match_a_plain_loop() {
    let values = integers(1, 5 * COLUMNS);
    let source = view(&values, &[5, COLUMNS]);
    let rows: Vec<isize> = (0..ROWS as isize).map(|row| row * row % 5).collect();
    let selection = source.layout().select(&[Select::from(rows.clone())]).unwrap();
    let found: Vec<f64> = on_all_counts(&[ROWS, COLUMNS], |simd, dst| {
        simd.gather(Gather::new(dst, source.clone(), &selection)?)
    });
    for (found, row) in found.chunks(COLUMNS).zip(rows) {
        assert!(*found == values[row as usize * COLUMNS..][..COLUMNS]);
    }
}

#[test]
fn random_fills_have_the_same_bits() {
    let flat = Distribution::Flat { min: 2.0, max: 3.0 };
    let found: Vec<f64> = on_all_counts(&[600_011], |simd, dst| simd.random(Random::new(dst, flat, 7)?));
    assert!(found.iter().all(|value| (2.0..3.0).contains(value)));
}

fn product<T: Element>([batch, m, n, k]: [usize; 4], a: &[T], b: &[T]) -> Vec<T> {
    let element = |at: usize| {
        let row = &a[at / n * k..][..k];
        let column = b[at / (m * n) * k * n + at % n..].iter().step_by(n);
        row.iter().zip(column).fold(T::ZERO, |sum, (&x, &y)| sum.plus(x.times(y)))
    };
    (0..batch * m * n).map(element).collect()
}

#[test]
fn integer_products_match_a_plain_loop() {
    let extents @ [batch, m, n, k] = [70, 32, 32, 32];
    let mut rng = Rng::with_seed(1);
    let [a, b] = [m * k, k * n].map(|len| (0..batch * len).map(|_| rng.i32(..)).collect::<Vec<_>>());
    let found: Vec<i32> = on_all_counts(&[batch, m, n], |simd, c| {
        simd.gemm(Gemm::new(c, view(&a, &[batch, m, k]), view(&b, &[batch, k, n]))?)
    });
    assert!(found == product(extents, &a, &b));
}

/// Runs a program, and returns the tasks of its first step.
fn run(prepared: &dyn Prepared, inputs: &[&[f64]], output: ViewMut<'_>) -> Result<usize> {
    let inputs: Vec<_> = inputs.iter().map(|values| view(values, &[values.len()])).collect();
    let mut arena = Buffer::host(prepared.signature().arena_bytes())?;
    let profile = prepared.profile(Run::new(prepared.signature(), &inputs, &mut arena, &mut [output])?)?;
    Ok(profile[0].tasks)
}

/// The axes of a batch of products of packed matrices.
fn product_axes([batch, m, n, k]: [usize; 4]) -> [Axis; 4] {
    [(batch, [m * k, k * n, m * n]), (m, [k, 0, n]), (n, [0, 1, 1]), (k, [1, n, 0])]
        .map(|(extent, strides)| Axis { extent, strides: strides.map(|stride| stride as isize) })
}

#[test]
fn contractions_match_a_plain_loop_and_use_the_threads() {
    // Threads share the result of the first, the batch of the second, and the sum of the third.
    for extents @ [batch, m, n, k] in [[1, 517, 203, 31], [4099, 7, 9, 11], [1, 3, 5, 200_003]] {
        let a = integers(1, batch * m * k);
        let b = integers(2, batch * k * n);
        let program = Program::of_pair(Pair::new(DType::F64, &product_axes(extents), [false; 2]).unwrap());
        let found: Vec<f64> = on_all_counts(&[batch * m * n], |simd, c| {
            let tasks = run(&*simd.prepare(&program, &[])?, &[&a, &b], c)?;
            assert!(2 * tasks >= simd.info().threads, "{extents:?} has only {tasks} tasks");
            Ok(())
        });
        assert!(found == product(extents, &a, &b), "{extents:?}");
    }
}

/// `a b b`, a few rows at a time, through each thread's scratch area.
#[test]
fn fused_steps_match_a_plain_loop() {
    const CHUNK: usize = 3;
    let extents @ [_, m, n, _] = [1, 1000, 12, 12];
    let a = integers(1, m * n);
    let b = integers(2, n * n);
    let found: Vec<f64> = on_all_counts(&[m * n], |simd, c| {
        let step = |from, to| {
            let places = (from, Some(Place::Input(1)), to);
            Step::new(DType::F64, &product_axes(extents)[1..], &[CHUNK], places, [false; 2])
        };
        let steps =
            vec![step(Place::Input(0), Place::Scratch(0))?, step(Place::Scratch(0), Place::Output(0))?];
        let threads = simd.info().threads;
        let blocks = vec![Block::new(steps)?];
        let stage = Stage::Blocks { blocks, scratch_offset: 0, scratch_len: CHUNK * n, threads };
        let program = Program::new(DType::F64, vec![stage], threads * CHUNK * n)?;
        assert!(run(&*simd.prepare(&program, &[])?, &[&a, &b], c)? >= threads);
        Ok(())
    });
    assert!(found == product(extents, &product(extents, &a, &b), &b));
}

#[test]
fn tasks_share_a_program_that_is_on_one_thread() {
    const SIDE: usize = 150;
    let values = integers(1, SIDE * SIDE);
    let axes = [[1, 0, SIDE as isize], [SIDE as isize, 0, 1]].map(|strides| Axis { extent: SIDE, strides });
    let transpose = Program::of_pair(Pair::unary(DType::F64, &axes, false).unwrap()).on_one_thread();
    let expected: Vec<f64> = (0..values.len()).map(|at| values[at % SIDE * SIDE + at / SIDE]).collect();
    for threads in THREADS {
        let simd = Simd::new(threads);
        let prepared = simd.prepare(&transpose, &[]).unwrap();
        let task = |_| {
            let mut found = vec![0.0; values.len()];
            let output = ViewMut::from_slice(&mut found, Layout::new(&[values.len()]).unwrap()).unwrap();
            assert_eq!(run(&*prepared, &[&values], output).unwrap(), 1);
            assert!(found == expected);
        };
        simd.run_tasks(threads + 1, &task).unwrap();
    }
}
