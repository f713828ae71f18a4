//! What the executor does, and leaves undone, as a backend sees it.

use tn::plan::Label;
use tn::{
    DType, Network, NetworkOptions, Operand, OptimizerOptions, PartialSum, Task, Tensor, TensorView, einsum,
};

use crate::backends::{Probe, Takes};
use crate::{assert_refused, seq, values};

#[test]
fn a_matrix_product_is_one_gemm_and_no_copy_however_it_is_transposed() {
    let (device, log) = Probe::device(Takes::Nothing);
    let matrix = |rows: usize, columns: usize, flipped: bool| {
        let stored =
            if flipped { seq(&[columns, rows]).transpose(&[1, 0]).unwrap() } else { seq(&[rows, columns]) };
        stored.to_device(&device).unwrap()
    };
    for flips in 0..32 {
        let [a, b, c, a_stored, b_stored] = [0, 1, 2, 3, 4].map(|bit| flips >> bit & 1 == 1);
        let expression =
            [["ij,", "ji,"][a as usize], ["jk->", "kj->"][b as usize], ["ik", "ki"][c as usize]].concat();
        let left = if a { matrix(4, 3, a_stored) } else { matrix(3, 4, a_stored) };
        let right = if b { matrix(5, 4, b_stored) } else { matrix(4, 5, b_stored) };
        let mut network = Network::new(&expression, [left, right]).unwrap();
        let peak_bytes = network.contract_path(&OptimizerOptions::new()).unwrap().peak_bytes;
        network.contract().unwrap();
        assert_eq!(
            log.take().into_iter().filter(|&call| call != "alloc").collect::<Vec<_>>(),
            ["gemm"],
            "{expression}"
        );
        assert_eq!(peak_bytes, 3.0 * 5.0 * 8.0);
    }
}

fn chain() -> [Tensor; 4] {
    [seq(&[3, 3]), seq(&[3, 3]), seq(&[3, 3]), seq(&[3, 3])]
}

fn in_order() -> OptimizerOptions {
    OptimizerOptions::new().path(vec![[0, 1], [2, 0], [1, 0]])
}

#[test]
fn later_runs_allocate_only_the_result_and_prepare_nothing() {
    for takes in [Takes::Nothing, Takes::Blocks] {
        let (device, log) = Probe::device(takes);
        let operands = chain().map(|tensor| tensor.to_device(&device).unwrap());
        let mut network = Network::new("ab,bc,cd,de->ae", &operands).unwrap();
        network.contract().unwrap();
        einsum("ab,bc,cd,de->ae", &operands).unwrap();
        log.take();
        network.reset_operands(chain()).unwrap();
        network.contract().unwrap();
        einsum("ab,bc,cd,de->ae", &operands).unwrap();
        assert_eq!(
            log.take().into_iter().filter(|&call| call != "gemm").collect::<Vec<_>>(),
            ["alloc", "alloc"]
        );
    }
}

#[test]
fn work_on_constants_is_kept_until_one_changes() {
    let (device, log) = Probe::device(Takes::Nothing);
    let operands = chain()
        .into_iter()
        .enumerate()
        .map(|(at, t)| if at < 3 { Operand::from(t).constant() } else { t.into() });
    let mut network =
        Network::with_options("ab,bc,cd,de->ae", operands, NetworkOptions::new().handle(&device)).unwrap();
    network.contract_path(&in_order()).unwrap();
    let products = |network: &mut Network<'_>| network.contract().map(|_| log.take_count("gemm")).unwrap();
    assert_eq!([products(&mut network), products(&mut network)], [3, 1]);
    network.reset_operand(3, seq(&[3, 3])).unwrap();
    assert_eq!(products(&mut network), 1);
    network.reset_operand(0, seq(&[3, 3])).unwrap();
    assert_eq!(products(&mut network), 3);
    network.release_workspace();
    assert_eq!(products(&mut network), 3);
}

#[test]
fn work_that_no_sliced_mode_touches_is_done_once_a_run() {
    let (device, log) = Probe::device(Takes::Nothing);
    let mut network =
        Network::with_options("ab,bc,cd,de->ae", chain(), NetworkOptions::new().handle(&device)).unwrap();
    network.contract_path(&in_order().slicing(vec![Label::from("e")])).unwrap();
    for _ in 0..2 {
        network.contract().unwrap();
        assert_eq!(log.take_count("gemm"), 2 + 3);
    }
    let (mut accumulator, mut sum) = (network.accumulator(&Task::value()).unwrap(), PartialSum::default());
    (0..3).for_each(|last| accumulator.add(..=last, &mut sum).unwrap());
    assert_eq!(log.take_count("gemm"), 2 + 3);
    assert_refused(sum.clone().merge(sum), &["0..3", "both sums"]);

    let executions: Vec<u64> = network.profile().unwrap().iter().map(|step| step.executions).collect();
    assert_eq!(executions, [1, 1, 3]);
}

#[test]
fn borrowed_memory_is_read_in_place() {
    let (device, log) = Probe::device(Takes::Nothing);
    let (x, y) = ([1.0, 2.0, 3.0], [4.0, 5.0, 6.0]);
    let [x, y] = [&x, &y].map(|values| TensorView::from_slice(values, &[3]).unwrap());
    let mut network =
        Network::with_options("i,i->", [&x, &x], NetworkOptions::new().handle(&device)).unwrap();
    assert_eq!(values(&network.contract().unwrap()), [14.0]);
    network.reset_operands([x, y]).unwrap();
    assert_eq!(values(&network.contract().unwrap()), [32.0]);
    assert_eq!(log.take_count("map"), 0);
}

#[test]
fn a_profile_counts_each_steps_operations_and_bytes() {
    let options = NetworkOptions::new().handle(&tn::Device::naive());
    let steps = Network::with_options("bij,bjk->bik", [seq(&[2, 3, 4]), seq(&[2, 4, 5])], options)
        .unwrap()
        .profile()
        .unwrap();
    let [step] = &steps[..] else { panic!("{steps:?}") };
    assert_eq!((step.extents[0], step.extents[1] * step.extents[2], step.extents[3]), (2.0, 15.0, 4.0));
    assert_eq!((step.flops, step.bytes, step.kernel.as_str()), (240.0, 8.0 * (24.0 + 40.0 + 30.0), "gemm"));
}

#[test]
fn threads_share_the_cache_of_einsum() {
    std::thread::scope(|scope| {
        for thread in 0..3 {
            scope.spawn(move || {
                for n in (1..20).chain(1..20) {
                    let x = seq(&[n + thread]);
                    assert_eq!(
                        values(&einsum("i,i->", [&x, &x]).unwrap()),
                        [values(&x).iter().map(|x| x * x).sum::<f64>()]
                    );
                }
            });
        }
    });
}

#[test]
fn many_slices_in_single_precision_are_added_up_in_double() {
    // In single precision, adding 1 to 2^24 changes nothing.
    let mut terms = vec![1f32; 2 * 1025];
    terms[..2].fill(16_777_216.0);
    let (x, one) = (Tensor::from_vec(terms, &[1025, 2]).unwrap(), Tensor::from(vec![1f32; 2]));
    let mut network = Network::new("ij,j->j", [x.into(), Operand::from(&one).requiring_gradient()]).unwrap();
    network
        .contract_path(&OptimizerOptions::new().slicing(vec![Label::from("i"), Label::from("j")]))
        .unwrap();
    let mut into = one.clone();
    network.contract_into(into.view_mut().unwrap(), 1, 0).unwrap();
    let (scaled, gradient) = (network.contract_scaled().unwrap(), network.gradients(&one).unwrap().remove(1));
    for sum in [network.contract().unwrap(), into, scaled.into_tensor().unwrap(), gradient.unwrap()] {
        assert_eq!(sum.to_vec::<f32>().unwrap(), [16_777_216.0 + 1024.0; 2]);
    }
    assert_eq!(network.profile().unwrap()[0].executions, 2050);
}

/// After a few new shapes in a row, an expression is no longer compiled.
#[test]
fn shapes_that_do_not_come_again_are_right_and_repeat_their_bits() {
    let mut rng = fastrand::Rng::with_seed(5);
    let expressions = [
        "awA,asb,wxsS,ASB->bxB",
        "zij,zjk->kzi",
        "iij,jk,q->k",
        "a,b->ba",
        "ab,bc,cd,de,ef,fa->",
        "...i,...i->...",
    ];
    for (expression, dtype) in expressions.into_iter().zip([DType::F64, DType::C128].into_iter().cycle()) {
        for round in 0..40 {
            let extents: Vec<usize> = (0..128).map(|_| rng.usize(1..8)).collect();
            let mut operand = |term: &str| {
                let mut shape: Vec<usize> =
                    term.replace("...", "x").bytes().map(|label| extents[label as usize]).collect();
                shape.reverse();
                // The last axis is broadcast now and then, and every operand is transposed.
                shape[0] = if rng.u8(..10) == 0 && term.starts_with("zj") { 1 } else { shape[0] };
                let axes: Vec<usize> = (0..shape.len()).rev().collect();
                crate::random_tensor(&shape, rng.u64(..)).cast(dtype).unwrap().transpose(&axes).unwrap()
            };
            let operands: Vec<Tensor> =
                expression.split("->").next().unwrap().split(',').map(&mut operand).collect();
            let real = |tensor: Tensor| {
                tensor.to_vec::<tn::Complex64>().unwrap().iter().map(|z| z.re).collect::<Vec<_>>()
            };
            let naive = NetworkOptions::new().handle(&tn::Device::naive());
            let expected = Network::with_options(expression, &operands, naive).unwrap().contract().unwrap();
            let mut call = tn::Einsum::new(expression, &operands).unwrap();
            let found = call.contract().unwrap();
            assert_eq!(call.info().unwrap().path().len(), operands.len() - 1);
            let [found, expected] = [found, expected].map(|result| real(result.cast(DType::C128).unwrap()));
            crate::assert_close(&found, &expected);
            if round % 20 == 19 {
                assert_eq!(real(call.contract().unwrap().cast(DType::C128).unwrap()), found);
            }
        }
    }
}
