//! The strategies of `Differentiable` that only larger networks meet, and what it refuses.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tn::plan::{Expression, Structure};
use tn::{
    Convention, DType, Device, Differentiable, Error, MemoryLimit, Network, NetworkOptions, Operand,
    OptimizerOptions, Tensor,
};

use crate::{assert_close, assert_refused, random_tensor, values};

fn bound(text: &str, shapes: &[&[usize]]) -> Structure {
    Expression::parse(text).unwrap().bind(shapes).unwrap()
}

/// A vector that passes through a chain of tensors, each of which also takes one row of a batch.
fn batched_chain(sites: usize, bond: usize, batch: usize) -> Structure {
    let mut inputs = vec![vec![1]];
    let mut extents = vec![batch, bond];
    for site in 0..sites {
        let left = 2 * site + 1;
        inputs.extend([vec![left, left + 1, left + 2], vec![0, left + 1]]);
        extents.extend([2, bond]);
    }
    Structure::new(&inputs, &[0, 2 * sites + 1], &extents).unwrap()
}

fn with_all_gradients(structure: &Structure, options: &NetworkOptions) -> Differentiable {
    let wanted = vec![true; structure.num_operands()];
    Differentiable::new(structure, DType::F64, &wanted, options, &OptimizerOptions::new()).unwrap()
}

fn on_threads(threads: usize) -> NetworkOptions {
    NetworkOptions::new().handle(&Device::with_threads("simd", threads).unwrap())
}

fn operands(structure: &Structure) -> Vec<Tensor> {
    (0..structure.num_operands())
        .map(|operand| random_tensor(structure.shape(operand), operand as u64))
        .collect()
}

/// A tensor of this shape whose first axis is the fastest, filled with NaN.
fn unpacked(shape: &[usize]) -> Tensor {
    let reversed: Vec<usize> = shape.iter().rev().copied().collect();
    let axes: Vec<usize> = (0..shape.len()).rev().collect();
    Tensor::full(&reversed, f64::NAN, DType::F64, &Device::default()).unwrap().transpose(&axes).unwrap()
}

/// Compares both passes with a network, which keeps no tape. The reverse one runs on other threads.
fn check(passes: &Differentiable) {
    let structure = passes.plan().structure();
    let tensors = operands(structure);
    let views: Vec<_> = tensors.iter().map(Tensor::view).collect();
    let marked = tensors.iter().map(|tensor| Operand::from(tensor).requiring_gradient());
    let mut network = Network::from_structure(structure.clone(), marked, NetworkOptions::new()).unwrap();

    let mut result = unpacked(&structure.output_shape());
    let mut tape = unpacked(&[passes.tape_len()]);
    passes.forward_into(&views, result.view_mut().unwrap(), tape.view_mut().unwrap()).unwrap();
    assert_close(&values(&result), &values(&network.contract().unwrap()));
    assert!(values(&tape).iter().all(|value| value.is_finite()));

    let cotangent = random_tensor(result.shape(), 99);
    let mut gradients: Vec<Tensor> = tensors.iter().map(|tensor| unpacked(tensor.shape())).collect();
    let outputs = gradients.iter_mut().map(|gradient| gradient.view_mut().unwrap()).collect();
    let elsewhere = passes.on(&Device::with_threads("simd", 1).unwrap()).unwrap();
    elsewhere.backward_into(&views, tape.view(), cotangent.view(), Convention::Adjoint, outputs).unwrap();
    let here = passes.backward(&views, tape.view(), cotangent.view(), Convention::Adjoint).unwrap();
    for ((expected, first), second) in
        network.gradients(&cotangent).unwrap().iter().zip(&gradients).zip(&here)
    {
        let expected = values(expected.as_ref().unwrap());
        assert_close(&values(first), &expected);
        assert_close(&values(second), &expected);
    }
}

#[test]
fn a_long_chain_with_a_batch_is_swept() {
    let (sites, bond, batch) = (48, 16, 64);
    let passes = with_all_gradients(&batched_chain(sites, bond, batch), &NetworkOptions::new());
    let sweep = (sites * batch * 2 * bond * (bond + 1)) as f64;
    assert!(passes.plan().cost().multiply_adds < 1.2 * sweep);
    check(&passes);
}

#[test]
fn a_batch_of_small_steps_runs_in_uneven_parts() {
    let structure = batched_chain(100, 16, 301);
    let [whole, parts] = [1, 3].map(|threads| with_all_gradients(&structure, &on_threads(threads)));
    // No step is long enough to share, so only parts can bring this gain.
    assert!(parts.estimated_seconds() < 0.7 * whole.estimated_seconds());
    check(&parts);
}

#[test]
fn a_large_and_cheap_intermediate_is_not_kept() {
    let structure = bound("nac,aiy,cky->nik", &[&[600, 8, 8], &[8, 64, 32], &[8, 8, 32]]);
    let optimizer = OptimizerOptions::new().path(vec![[0, 1], [0, 1]]);
    let passes = Differentiable::new(&structure, DType::F64, &[true; 3], &on_threads(2), &optimizer).unwrap();
    assert_eq!(passes.tape_len(), 0);
    check(&passes);
}

#[test]
fn the_tape_holds_only_what_wanted_gradients_read() {
    let structure = bound("ij,jk,kl->il", &[&[64, 64], &[64, 64], &[64, 64]]);
    let optimizer = OptimizerOptions::new().path(vec![[0, 1], [0, 1]]);
    let tape_len = |wanted: [bool; 3]| {
        Differentiable::new(&structure, DType::F64, &wanted, &on_threads(1), &optimizer).unwrap().tape_len()
    };
    assert_eq!(tape_len([false, false, true]), 64 * 64);
    assert_eq!(tape_len([true, true, false]), 0);
}

#[test]
fn a_tape_keeps_the_memory_limit() {
    let structure = bound("ab,bc,cd,de,ea->", &[&[128_usize, 128] as &[usize]; 5]);
    let wanted = [true, false, false, false, false];
    let within = |bytes: u64| {
        let options = on_threads(1).memory_limit(MemoryLimit::from(bytes));
        Differentiable::new(&structure, DType::F64, &wanted, &options, &OptimizerOptions::new())
    };
    let matrix_bytes = 128 * 128 * 8;
    assert!(within(100 * matrix_bytes).unwrap().tape_len() > 0);
    assert_eq!(within(3 * matrix_bytes / 2).unwrap().tape_len(), 0);
    assert_refused(within(matrix_bytes / 2), &["memory limit"]);
}

#[test]
fn a_cancelled_pass_leaves_the_object_usable() {
    let flag = Arc::new(AtomicBool::new(false));
    let structure = batched_chain(3, 16, 32);
    let passes = with_all_gradients(&structure, &NetworkOptions::new().cancel(Arc::clone(&flag)));
    let tensors = operands(&structure);
    flag.store(true, Ordering::Relaxed);
    let outcome = passes.forward(&tensors.iter().map(Tensor::view).collect::<Vec<_>>());
    assert!(matches!(outcome, Err(Error::Cancelled)));
    flag.store(false, Ordering::Relaxed);
    check(&passes);
}

#[test]
fn views_that_do_not_fit_are_refused() {
    let structure = bound("ij,jk,kl->il", &[&[30, 40], &[40, 40], &[40, 50]]);
    let (network, optimizer) = (NetworkOptions::new(), OptimizerOptions::new());
    let new = |dtype, wanted: &[bool]| Differentiable::new(&structure, dtype, wanted, &network, &optimizer);
    assert_refused(new(DType::F64, &[true]), &["3 operands", "1 marks"]);
    assert_refused(new(DType::I32, &[true; 3]), &["gradient", "int32"]);

    let passes = new(DType::F64, &[true; 3]).unwrap();
    let tensors = operands(&structure);
    let [a, b, c] = [0, 1, 2].map(|operand| tensors[operand].view());
    let single = tensors[1].cast(DType::F32).unwrap();
    assert_refused(passes.forward(&[a.view(), b.view()]), &["3 operands"]);
    assert_refused(passes.forward(&[a.view(), c.view(), c.view()]), &["operand 1", "[40, 50]"]);
    assert_refused(passes.forward(&[a.view(), single.view(), c.view()]), &["operand 1", "float32"]);

    let views = [a, b, c];
    let (result, tape) = passes.forward(&views).unwrap();
    let backward = |tape: &Tensor, cotangent: &Tensor| {
        passes.backward(&views, tape.view(), cotangent.view(), Convention::Adjoint)
    };
    assert_refused(backward(&result, &result), &["the tape", "[30, 50]"]);
    assert_refused(backward(&tape, &tensors[0]), &["the cotangent", "[30, 40]"]);
    assert_refused(
        backward(&Tensor::scalar(1.0).broadcast(tape.shape()).unwrap(), &result),
        &["tape", "packed"],
    );
    let too_few = passes.backward_into(&views, tape.view(), result.view(), Convention::Adjoint, Vec::new());
    assert_refused(too_few, &["3 gradients", "0 views"]);
}
