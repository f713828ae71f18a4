//! Random networks on every kind of backend. Elements are small whole numbers, so results are exact.

use fastrand::Rng;
use tn::plan::{Expression, Plan, Slice, Structure};
use tn::{
    Complex64, Convention, DType, Device, Differentiable, Network, NetworkOptions, Operand, OptimizerOptions,
    PartialSum, Scaled, Select, Task, Tensor,
};

use crate::backends::{Probe, Remote, Takes};
use crate::hosts;

const DTYPES: [DType; 5] = [DType::F32, DType::F64, DType::C64, DType::C128, DType::I64];

struct Case {
    plan: Plan,
    dtype: DType,
    tensors: Vec<Tensor>,
    /// Conjugated, constant and requiring a gradient.
    marks: Vec<[bool; 3]>,
}

/// A tensor that may be transposed, reversed, strided or broadcast.
fn tensor(rng: &mut Rng, shape: &[usize], dtype: DType) -> Tensor {
    let mut axes: Vec<usize> = (0..shape.len()).collect();
    rng.shuffle(&mut axes);
    let steps: Vec<isize> = shape.iter().map(|_| [1, 1, 1, 1, 2, -1, 0][rng.usize(..7)]).collect();
    let extent = |axis: usize| if steps[axis] == 0 { 1 } else { shape[axis] * steps[axis].unsigned_abs() };
    let stored: Vec<usize> = axes.iter().map(|&axis| extent(axis)).collect();
    let mut numbers = |count: usize| (0..count).map(|_| f64::from(rng.i8(-2..=2))).collect::<Vec<_>>();
    let whole = match stored.iter().product::<usize>() {
        count if dtype.is_complex() => Tensor::from_vec(
            numbers(2 * count).chunks(2).map(|z| Complex64::new(z[0], z[1])).collect(),
            &stored,
        ),
        count => Tensor::from_vec(numbers(count), &stored),
    };
    let inverse: Vec<usize> =
        (0..shape.len()).map(|axis| axes.iter().position(|&a| a == axis).unwrap()).collect();
    let selects: Vec<Select> =
        steps.iter().map(|&step| Select::range(None, None, if step == 0 { 1 } else { step })).collect();
    let whole = whole.unwrap().cast(dtype).unwrap().transpose(&inverse).unwrap();
    whole.slice(&selects).unwrap().broadcast(shape).unwrap()
}

fn structure(rng: &mut Rng) -> Structure {
    let extent = |rng: &mut Rng| if rng.u8(..60) == 0 { 0 } else { [1, 2, 2, 2, 3, 3, 4, 5][rng.usize(..8)] };
    let extents: Vec<usize> = (0..rng.usize(1..=6)).map(|_| extent(rng)).collect();
    let labels = |rng: &mut Rng| (0..rng.usize(..=4)).map(|_| rng.usize(..extents.len())).collect::<Vec<_>>();
    let inputs: Vec<Vec<usize>> = (0..rng.usize(1..=5)).map(|_| labels(rng)).collect();
    let mut output: Vec<usize> =
        (0..extents.len()).filter(|label| inputs.concat().contains(label) && rng.bool()).collect();
    rng.shuffle(&mut output);
    let shape = |labels: &Vec<usize>| {
        let broadcast = rng.usize(..3 * extents.len());
        labels.iter().map(|&label| if label == broadcast { 1 } else { extents[label] }).collect::<Vec<_>>()
    };
    let shapes: Vec<_> = inputs.iter().map(shape).collect();
    Expression::from_labels(inputs, Some(output)).unwrap().bind(&shapes).unwrap()
}

impl Case {
    fn new(rng: &mut Rng, dtypes: &[DType]) -> Self {
        let structure = structure(rng);
        let pair = |live: usize| {
            let first = rng.usize(..live);
            [first, (first + rng.usize(1..live)) % live]
        };
        let path: Vec<_> = (2..=structure.num_operands()).rev().map(pair).collect();
        let sliced = rng.bool();
        let slice = |(mode, &whole): (usize, &usize)| {
            (sliced && whole > 0 && rng.bool()).then(|| Slice { mode, extent: rng.usize(1..=whole) })
        };
        let slices: Vec<_> = structure.extents().iter().enumerate().filter_map(slice).collect();
        let (dtype, operands) = (dtypes[rng.usize(..dtypes.len())], 0..structure.num_operands());
        let operand = |operand| {
            let dtype = if operand > 0 && rng.u8(..8) == 0 { DType::I8 } else { dtype };
            tensor(rng, structure.shape(operand), dtype)
        };
        let tensors = operands.clone().map(operand).collect();
        let marks = operands.map(|operand| [rng.bool(), rng.bool(), operand == 0 || rng.bool()]).collect();
        Self {
            plan: Plan::from_path(&structure, &path).unwrap().with_slices(slices).unwrap(),
            dtype,
            tensors,
            marks,
        }
    }

    fn network(&self, devices: &[Device]) -> Network<'static> {
        let operand = |(tensor, marks): (&Tensor, &[bool; 3])| {
            let markers = [Operand::conjugated, Operand::constant, Operand::requiring_gradient];
            markers
                .iter()
                .zip(marks)
                .filter(|mark| *mark.1)
                .fold(Operand::from(tensor), |operand, mark| mark.0(operand))
        };
        let (operands, options) = (
            self.tensors.iter().zip(&self.marks).map(operand),
            NetworkOptions::new().handles(devices.to_vec()),
        );
        let mut network = Network::from_structure(self.plan.structure().clone(), operands, options).unwrap();
        network.contract_path(&OptimizerOptions::new().plan(&self.plan)).unwrap();
        network
    }

    fn data(&self) -> Vec<Vec<Complex64>> {
        self.tensors.iter().map(elements).collect()
    }

    /// The definition: one product for each value of all the indices.
    fn sum(&self, data: &[Vec<Complex64>]) -> Vec<Complex64> {
        let structure = self.plan.structure();
        let (extents, shape) = (structure.extents(), structure.output_shape());
        let mut result = vec![Complex64::ZERO; shape.iter().product()];
        for mut number in 0..extents.iter().product() {
            let index: Vec<usize> =
                extents.iter().map(|extent| (number % extent, number /= extent).0).collect();
            let at = |modes: &[usize], shape: &[usize]| {
                modes.iter().zip(shape).fold(0, |at, (&mode, n)| at * n + index[mode] % n)
            };
            let factor = |operand: usize| {
                let value = data[operand][at(structure.modes(operand), structure.shape(operand))];
                if self.marks[operand][0] { value.conj() } else { value }
            };
            result[at(structure.output(), &shape)] += (0..data.len()).map(factor).product::<Complex64>();
        }
        result
    }
}

fn elements(tensor: &Tensor) -> Vec<Complex64> {
    tensor.cast(DType::C128).unwrap().to_vec().unwrap()
}

fn unscaled(scaled: Scaled) -> Vec<Complex64> {
    elements(&scaled.into_tensor().unwrap())
}

/// Checks `count` cases, each on every kind of backend and on several devices together.
fn for_each_case(seed: u64, count: u64, dtypes: &[DType], check: impl Fn(&Case, &mut Network<'_>, &mut Rng)) {
    let probes = [Takes::Nothing, Takes::Pairs, Takes::Blocks].map(|takes| Probe::device(takes).0);
    let remote = Remote::device("remote").0;
    let mut teams: Vec<Vec<Device>> =
        hosts().into_iter().chain(probes).chain([remote.clone()]).map(|device| vec![device]).collect();
    teams.push(vec![Device::default(), remote, Device::naive()]);
    for seed in seed..seed + count {
        let mut rng = Rng::with_seed(seed);
        let case = Case::new(&mut rng, dtypes);
        for team in &teams {
            println!("seed {seed} on {team:?}");
            check(&case, &mut case.network(team), &mut rng.clone());
        }
    }
}

#[test]
fn results_equal_the_sum_over_all_indices() {
    for_each_case(0, 120, &DTYPES, |case, network, rng| {
        let result = network.contract().unwrap();
        assert_eq!((result.dtype(), result.shape()), (case.dtype, &case.plan.structure().output_shape()[..]));
        assert!(result.layout().is_packed() && *result.device() == Device::default());
        assert_eq!(elements(&result), case.sum(&case.data()));

        let (index, mut data) = (rng.usize(..case.tensors.len()), case.data());
        let new = tensor(rng, case.tensors[index].shape(), case.tensors[index].dtype());
        data[index] = elements(&new);
        network.reset_operand(index, new).unwrap();
        assert_eq!(elements(&network.contract().unwrap()), case.sum(&data));
    });
}

#[test]
fn ranges_of_slices_add_up_in_a_strided_destination() {
    for_each_case(1000, 80, &DTYPES, |case, network, rng| {
        let shape = case.plan.structure().output_shape();
        let mut out = tensor(rng, &shape, case.dtype);
        let (before, cut) = (elements(&out), rng.u64(..=network.slice_range(..).unwrap().end));
        let alpha = Complex64::new(2.0, if case.dtype.is_complex() { 1.0 } else { 0.0 });
        network.contract_slices_into(cut.., out.view_mut().unwrap(), alpha, -3).unwrap();
        let rest = elements(&network.contract_slices(..cut).unwrap());
        let whole = case.sum(&case.data());
        let expected: Vec<_> =
            (0..whole.len()).map(|at| alpha * (whole[at] - rest[at]) - 3.0 * before[at]).collect();
        assert_eq!(elements(&out), expected);
    });
}

#[test]
fn gradients_equal_finite_differences() {
    for_each_case(2000, 60, &DTYPES[..4], |case, network, rng| {
        let cotangent = tensor(rng, &case.plan.structure().output_shape(), case.dtype);
        let weights = elements(&cotangent);
        let loss = |data: &[Vec<Complex64>]| {
            case.sum(data).iter().zip(&weights).map(|(y, w)| (w.conj() * y).re).sum::<f64>()
        };
        let (gradients, data) = (network.gradients(&cotangent).unwrap(), case.data());
        let base = loss(&data);
        for (operand, gradient) in gradients.iter().enumerate() {
            assert_eq!(
                gradient.as_ref().map(Tensor::shape),
                case.marks[operand][2].then(|| case.tensors[operand].shape())
            );
            let Some(gradient) = gradient.as_ref().map(elements).filter(|gradient| !gradient.is_empty())
            else {
                continue;
            };
            // The loss is linear in each operand, so a step of 1 is exact.
            for at in [gradient.len() - 1, rng.usize(..gradient.len())] {
                let slope = |step: Complex64| {
                    let mut moved = data.clone();
                    moved[operand][at] += step;
                    loss(&moved) - base
                };
                assert_eq!(gradient[at], Complex64::new(slope(Complex64::ONE), slope(Complex64::I)));
            }
        }
    });
}

#[test]
fn scaled_sums_in_instalments_equal_plain_ones() {
    for_each_case(3000, 60, &DTYPES[..4], |case, network, rng| {
        let cotangent = tensor(rng, &case.plan.structure().output_shape(), case.dtype);
        let gradients = case.network(&[Device::naive()]).gradients(&cotangent).unwrap();
        let expected: Vec<_> =
            [case.sum(&case.data())].into_iter().chain(gradients.iter().flatten().map(elements)).collect();

        let cut = rng.u64(..=network.slice_range(..).unwrap().end);
        let mut accumulator = network.accumulator(&Task::value_and_gradients(&cotangent).scaled()).unwrap();
        let (mut early, mut late) = (PartialSum::default(), PartialSum::default());
        accumulator.add(cut.., &mut late).unwrap();
        accumulator.add(..cut / 2, &mut early).unwrap();
        accumulator.add(..cut, &mut early).unwrap();
        late.merge(early).unwrap();
        assert_eq!(accumulator.finish(late).unwrap().into_iter().map(unscaled).collect::<Vec<_>>(), expected);
    });
}

#[test]
fn autotuning_and_profiling_change_no_result() {
    for_each_case(4000, 12, &DTYPES, |case, network, _| {
        network.autotune(1).unwrap();
        let steps = network.profile().unwrap();
        assert!(steps.len() >= case.plan.pairs().len() || case.plan.structure().extents().contains(&0));
        assert_eq!(elements(&network.contract().unwrap()), case.sum(&case.data()));
    });
}

/// A state of thousands of elements under a row of gates is what gets fused into blocks.
#[test]
fn fused_steps_take_short_slices() {
    let rng = &mut Rng::with_seed(7);
    let shapes: [&[usize]; 5] = [&[7, 5, 4, 4, 4, 4], &[4, 4], &[4, 4], &[4, 4], &[4, 4]];
    let structure = Expression::parse("xyabcd,ae,bf,cg,dh->yxefgh").unwrap().bind(&shapes).unwrap();
    let plan = Plan::from_path(&structure, &[[0, 1], [0, 3], [0, 2], [0, 1]]).unwrap();
    let plan = plan.with_labelled_slices(&[("x".into(), 4), ("y".into(), 3)]).unwrap();
    let tensors = shapes.iter().map(|shape| tensor(rng, shape, DType::F64)).collect();
    let case = Case { plan, dtype: DType::F64, tensors, marks: vec![[false; 3]; 5] };
    let on = |device: Device| elements(&case.network(&[device]).contract().unwrap());
    assert_eq!(on(Probe::device(Takes::Blocks).0), on(Device::naive()));
}

#[test]
fn both_passes_equal_the_sum_over_all_indices() {
    let devices =
        [Device::naive(), Device::default(), Probe::device(Takes::Pairs).0, Remote::device("remote").0];
    let mut taped = 0;
    for seed in 9000..9300 {
        let mut rng = Rng::with_seed(seed);
        let mut case = Case::new(&mut rng, &DTYPES[..4]);
        case.marks.iter_mut().for_each(|marks| marks[0] = false);
        let structure = case.plan.structure();
        let operand = |operand| tensor(&mut rng, structure.shape(operand), case.dtype);
        case.tensors = (0..structure.num_operands()).map(operand).collect();
        let cotangent = tensor(&mut rng, &structure.output_shape(), case.dtype);
        let wanted: Vec<bool> = case.marks.iter().map(|marks| marks[2]).collect();
        let network = NetworkOptions::new().handle(&devices[rng.usize(..devices.len())]);
        let optimizer = OptimizerOptions::new().plan(&case.plan);
        let passes = Differentiable::new(structure, case.dtype, &wanted, &network, &optimizer).unwrap();
        println!("seed {seed}: {passes:?}");
        taped += usize::from(passes.tape_len() > 0);

        let (result, tape) =
            passes.forward(&case.tensors.iter().map(Tensor::view).collect::<Vec<_>>()).unwrap();
        assert_eq!(elements(&result), case.sum(&case.data()));
        let packed: Vec<Tensor> = case.tensors.iter().map(|tensor| tensor.packed().unwrap()).collect();
        let views: Vec<_> = packed.iter().map(Tensor::view).collect();
        let convention = if rng.bool() { Convention::Adjoint } else { Convention::Transpose };
        let gradients = passes.backward(&views, tape.view(), cotangent.view(), convention).unwrap();
        assert_eq!(gradients.len(), passes.wanted().len());
        for (&operand, gradient) in passes.wanted().iter().zip(&gradients) {
            // The result is linear in the operand, so a unit tensor in its place gives one column of the Jacobian.
            let entry = |at: usize| {
                let mut data = case.data();
                data[operand].fill(Complex64::ZERO);
                data[operand][at] = Complex64::ONE;
                let column = case.sum(&data).into_iter();
                let column = column.map(|z| if convention == Convention::Adjoint { z.conj() } else { z });
                column.zip(elements(&cotangent)).map(|(z, weight)| z * weight).sum::<Complex64>()
            };
            assert_eq!(gradient.shape(), structure.shape(operand));
            let found = elements(gradient);
            for at in (0..found.len()).step_by(1 + found.len() / 20) {
                assert_eq!(found[at], entry(at));
            }
        }
    }
    assert!(taped > 10, "only {taped} cases have a tape");
}
