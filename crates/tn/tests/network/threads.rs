//! Slices that get a thread each, with any number of threads.

use tn::plan::Label;
use tn::{
    DType, Device, Network, NetworkOptions, Operand, OptimizerOptions, PartialSum, StepReport, Task, Tensor,
};

use crate::backends::{Probe, Takes};
use crate::{assert_close, random_tensor, values};

const EXPRESSION: &str = "abx,bcy,cd,de,ea->xy";

fn network(options: NetworkOptions, dtype: DType) -> Network<'static> {
    let shapes = [&[11, 9, 5][..], &[9, 7, 4], &[7, 6], &[6, 6], &[6, 11]];
    let operand = |(shape, seed): (&&[usize], u64)| {
        let operand = Operand::from(random_tensor(shape, seed).cast(dtype).unwrap());
        if seed == 1 { operand.requiring_gradient() } else { operand.constant() }
    };
    Network::with_options(EXPRESSION, shapes.iter().zip(0..).map(operand), options).unwrap()
}

/// Work on constants comes first, and the slices cut an output mode and an uneven one too.
fn sliced() -> OptimizerOptions {
    let slices = [("a", 1), ("b", 2), ("c", 1), ("x", 1)].map(|(label, extent)| (Label::from(label), extent));
    OptimizerOptions::new().path(vec![[2, 3], [0, 1], [0, 1], [0, 1]]).slicing(slices.to_vec())
}

fn on_threads(threads: usize) -> NetworkOptions {
    NetworkOptions::new().handle(&Device::with_threads("simd", threads).unwrap())
}

fn wide(tensor: &Tensor) -> Vec<f64> {
    values(&tensor.cast(DType::F64).unwrap())
}

#[test]
fn every_task_is_right_with_1_3_16_and_64_threads() {
    let cotangent = random_tensor(&[5, 4], 9);
    let task = Task::value_and_gradients(&cotangent);
    let expected = network(NetworkOptions::new().handle(&Device::naive()), DType::F64).run(&task).unwrap();
    let [value, gradient] = [0, 1].map(|output| values(&expected[output].mantissa));
    for threads in [1, 3, 16, 64] {
        let mut network = network(on_threads(threads), DType::F64);
        network.contract_path(&sliced()).unwrap();
        let steps = network.profile().unwrap();
        assert_eq!(steps.last().unwrap().tasks, if threads == 1 { 1 } else { 11 * 5 * 7 * 5 });
        assert_eq!(StepReport::serial_share(&steps) == 1.0, threads == 1);

        let first = values(&network.contract().unwrap());
        assert_close(&first, &value);
        assert_eq!(values(&network.contract().unwrap()), first);

        let mut out = Tensor::ones(&[4, 5], DType::F64, &Device::default()).unwrap();
        network.contract_into(out.view_mut().unwrap().transpose(&[1, 0]).unwrap(), 2, 3).unwrap();
        let doubled: Vec<f64> = value.iter().map(|value| 2.0 * value + 3.0).collect();
        assert_close(&values(&out.transpose(&[1, 0]).unwrap()), &doubled);

        for task in [task.clone(), task.clone().scaled()] {
            let mut accumulator = network.accumulator(&task).unwrap();
            let mut sum = PartialSum::default();
            for end in [1, 3, 700, 1925] {
                accumulator.add(..end, &mut sum).unwrap();
            }
            let outputs = accumulator.finish(sum).unwrap().into_iter();
            for (output, expected) in outputs.zip([&value, &gradient]) {
                assert_close(&values(&output.into_tensor().unwrap()), expected);
            }
        }
    }
}

#[test]
fn slices_in_single_precision_are_added_up_in_double_by_every_thread() {
    let expected = wide(&network(NetworkOptions::new(), DType::F64).contract().unwrap());
    let mut network = network(on_threads(3), DType::F32);
    network.contract_path(&sliced()).unwrap();
    for (found, expected) in wide(&network.contract().unwrap()).iter().zip(&expected) {
        assert!((found - expected).abs() < 1e-4, "{found}, not {expected}");
    }
}

#[test]
fn the_memory_limit_bounds_the_threads_that_get_a_slice() {
    let expected = values(&network(NetworkOptions::new(), DType::F64).contract().unwrap());
    let peak = |threads| {
        network(on_threads(threads), DType::F64).contract_path(&sliced()).unwrap().peak_bytes as u64
    };
    assert!(peak(16) > 8 * peak(1));
    for limit in [peak(1), peak(16) / 3] {
        let mut network = network(on_threads(16).memory_limit(limit), DType::F64);
        assert!(network.contract_path(&sliced()).unwrap().peak_bytes as u64 <= limit);
        assert_close(&values(&network.contract().unwrap()), &expected);
    }
}

#[test]
fn any_number_of_uneven_modes_runs_within_the_planned_peak() {
    let operands = [
        random_tensor(&[3, 5, 3, 5, 3], 1),
        random_tensor(&[3, 5, 5, 3], 2),
        random_tensor(&[3, 3, 3, 3, 5], 3),
    ];
    let expression = "abcde,fdbg,ecfah->hg";
    let expected = values(&tn::einsum(expression, &operands).unwrap());
    let slices = "abcdefgh".chars().map(|label| (Label::from(label.to_string().as_str()), 2));
    let optimizer = OptimizerOptions::new().path(vec![[0, 1], [0, 1]]).slicing(slices.collect::<Vec<_>>());
    for device in [Device::default(), Device::naive(), Probe::device(Takes::Pairs).0] {
        let options = NetworkOptions::new().handle(&device);
        let mut roomy = Network::with_options(expression, &operands, options.clone()).unwrap();
        let peak = roomy.contract_path(&optimizer).unwrap().peak_bytes as u64;
        let mut tight = Network::with_options(expression, &operands, options.memory_limit(peak)).unwrap();
        tight.contract_path(&optimizer).unwrap();
        assert_close(&values(&tight.contract().unwrap()), &expected);
        assert_close(&values(&roomy.contract_scaled().unwrap().into_tensor().unwrap()), &expected);
    }
}

#[test]
fn a_run_in_timed_batches_has_the_bits_of_a_run_in_one_go() {
    let x = random_tensor(&[60_000], 1);
    let mut network = Network::with_options("i,i->", [&x, &x], on_threads(2)).unwrap();
    network.contract_path(&OptimizerOptions::new().slicing(vec![Label::from("i")])).unwrap();
    let whole = values(&network.contract().unwrap());
    let mut accumulator = network.accumulator(&Task::value()).unwrap();
    let mut batches = 0;
    let count = |_: &PartialSum| {
        batches += 1;
        Ok::<_, tn::Error>(())
    };
    let sum = accumulator.resume(0..60_000, PartialSum::default(), count).unwrap();
    assert!(batches > 1);
    assert_eq!(values(&accumulator.finish(sum).unwrap()[0].mantissa), whole);
}
