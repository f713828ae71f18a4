//! One executable under many threads, workspaces and operands.

use tn::plan::{Expression, Label, Plan};
use tn::{DType, Device, Error, Executable, Network, NetworkOptions, Operand, Task, Tensor, Workspace};

use crate::backends::{Probe, Takes};
use crate::{assert_refused, random_tensor, seq, values};

const RING: &str = "ab,bcx,cd,dax->x";

fn ring(extent: usize, seed: u64) -> Vec<Operand<'static>> {
    let shapes = [&[extent, extent][..], &[extent, extent, 3], &[extent, extent], &[extent, extent, 3]];
    shapes.iter().zip(seed * 4..).map(|(shape, seed)| random_tensor(shape, seed).into()).collect()
}

fn plan(expression: &str, operands: &[Operand<'_>], sliced: &[&str]) -> Plan {
    let shapes: Vec<Vec<usize>> = operands.iter().map(|operand| operand.view().shape().to_vec()).collect();
    let structure = Expression::parse(expression).unwrap().bind(&shapes).unwrap();
    let slices: Vec<_> = sliced.iter().map(|&label| (Label::from(label), 1)).collect();
    let path = vec![[0, 1]; operands.len() - 1];
    Plan::from_path(&structure, &path).unwrap().with_labelled_slices(&slices).unwrap()
}

fn bits(tensor: &Tensor) -> Vec<u64> {
    values(tensor).into_iter().map(f64::to_bits).collect()
}

fn reference(operands: &[Operand<'_>]) -> Vec<f64> {
    let options = NetworkOptions::new().handle(&Device::naive());
    values(&Network::with_options(RING, operands.to_vec(), options).unwrap().contract().unwrap())
}

#[test]
fn eight_threads_run_one_executable_and_get_the_bits_of_one() {
    let options = NetworkOptions::new().handle(&Device::with_threads("simd", 3).unwrap());
    // The first has steps that the threads share, and the second gives each slice a thread.
    for (extent, sliced) in [(72, &[][..]), (24, &["a", "c"])] {
        let runs: Vec<_> = (0..8).map(|seed| ring(extent, seed)).collect();
        let executable =
            Executable::new(&plan(RING, &runs[0], sliced), &runs[0], &Task::value(), &options).unwrap();
        let mut workspace = Workspace::new();
        let alone: Vec<_> =
            runs.iter().map(|run| executable.contract(run, &mut workspace).unwrap()).collect();
        crate::assert_close(&values(&alone[5]), &reference(&runs[5]));

        let start = std::sync::Barrier::new(8);
        std::thread::scope(|scope| {
            for (run, alone) in runs.iter().zip(&alone) {
                scope.spawn(|| {
                    let mut workspace = Workspace::new();
                    start.wait();
                    for _ in 0..2 {
                        assert_eq!(bits(&executable.contract(run, &mut workspace).unwrap()), bits(alone));
                    }
                });
            }
        });
    }
}

#[test]
fn whole_runs_get_a_thread_each_within_the_limit() {
    let runs: Vec<_> = (0..300).map(|seed| ring(5, seed)).collect();
    let plan = plan(RING, &runs[0], &[]);
    let device = Device::with_threads("simd", 4).unwrap();
    let compiled =
        |options: NetworkOptions| Executable::new(&plan, &runs[0], &Task::value(), &options.handle(&device));
    let peak = compiled(NetworkOptions::new()).unwrap().peak_bytes();
    let result_bytes = 3 * 8;
    for (limit, threads) in [(100 * peak, 4), (2 * peak, 2), (peak, 1)] {
        let executable = compiled(NetworkOptions::new().memory_limit(limit)).unwrap();
        let mut workspace = Workspace::new();
        let results = executable.contract_each(&runs, &mut workspace).unwrap();
        assert_eq!(workspace.bytes(), threads * (peak - result_bytes));
        assert_eq!(results.len(), runs.len());
        for (run, result) in runs.iter().zip(&results) {
            assert_eq!(bits(result), bits(&executable.contract(run, &mut workspace).unwrap()));
        }
        assert!(workspace.bytes() <= limit);
    }
    assert!(matches!(
        compiled(NetworkOptions::new().memory_limit(peak - 1)),
        Err(Error::PlanTooLarge { .. })
    ));
}

#[test]
fn one_workspace_serves_executables_in_turn() {
    let mut workspace = Workspace::new();
    for extent in [3, 9, 4, 9, 3] {
        let operands: Vec<_> = ring(extent, 1).into_iter().map(Operand::constant).collect();
        let executable = Executable::new(
            &plan(RING, &operands, &["x"]),
            &operands,
            &Task::value(),
            &NetworkOptions::new(),
        )
        .unwrap();
        crate::assert_close(
            &values(&executable.contract(&operands, &mut workspace).unwrap()),
            &reference(&operands),
        );
    }
    workspace.release();
    assert_eq!(workspace.bytes(), 0);
}

#[test]
fn work_on_constants_is_kept_only_for_the_same_tensors() {
    let (device, log) = Probe::device(Takes::Nothing);
    let operands = |matrix: &Tensor| {
        [Operand::from(matrix).constant(), Operand::from(matrix).constant(), seq(&[2]).into()]
    };
    let mut matrix = seq(&[2, 2]);
    let options = NetworkOptions::new().handle(&device);
    let plan = plan("ij,jk,k->i", &operands(&matrix), &[]);
    let executable = Executable::new(&plan, &operands(&matrix), &Task::value(), &options).unwrap();
    let mut workspace = Workspace::new();
    let mut run = |matrix: &Tensor| {
        let result = values(&executable.contract(&operands(matrix), &mut workspace).unwrap());
        (result, log.take_count("gemm"))
    };
    assert_eq!(run(&matrix), (vec![27.0, 59.0], 2));
    assert_eq!(run(&matrix), (vec![27.0, 59.0], 1));
    matrix.as_mut_slice::<f64>().unwrap().copy_from_slice(&[1.0, 0.0, 0.0, 1.0]);
    assert_eq!(run(&matrix), (vec![1.0, 2.0], 2));
}

#[test]
fn a_networks_executable_gives_gradients_slice_by_slice() {
    let operands = [Operand::from(seq(&[3])).requiring_gradient(), seq(&[3]).into()];
    let mut network = Network::new("i,i->", operands.clone()).unwrap();
    network.contract_path(&tn::OptimizerOptions::new().slicing(vec![Label::from("i")])).unwrap();
    let task = Task::value_and_gradients(Tensor::scalar(2.0));
    let executable = network.executable(&task).unwrap();
    let outputs = executable.run(&operands, &task, 1.., &mut Workspace::new()).unwrap();
    assert_eq!(
        [values(&outputs[0].mantissa), values(&outputs[1].mantissa)],
        [vec![13.0], vec![0.0, 4.0, 6.0]]
    );
}

#[test]
fn a_call_that_it_was_not_compiled_for_is_refused() {
    let matrix = seq(&[2, 2]);
    let pair = |second: Operand<'static>| [Operand::from(&matrix), second];
    let good = pair((&matrix).into());
    let plan = plan("ij,jk->ik", &good, &[]);
    let executable = Executable::new(&plan, &good, &Task::value(), &NetworkOptions::new()).unwrap();
    let workspace = &mut Workspace::new();
    let refused = |operands: &[Operand<'_>], words| {
        assert_refused(executable.contract(operands, &mut Workspace::new()), words)
    };
    refused(&good[..1], &["2 operands"]);
    refused(&pair(seq(&[2, 3]).into()), &["operand 1", "shape"]);
    refused(&pair(matrix.transpose(&[1, 0]).unwrap().into()), &["operand 1", "strides"]);
    refused(&pair(matrix.cast(DType::C128).unwrap().into()), &["float64", "complex128"]);
    assert_refused(executable.run(&good, &Task::value().scaled(), .., workspace), &["another task"]);
    assert_refused(executable.run(&good, &Task::value(), 1..2, workspace), &["1..2"]);
    let two = NetworkOptions::new().handles([Device::default(), Device::naive()]);
    assert_refused(Executable::new(&plan, &good, &Task::value(), &two), &["one device"]);
}
