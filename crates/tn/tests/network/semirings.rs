//! Other semirings, against a sum over every assignment of the modes.

use tn::backend::{Backend, Buffer, Download, Gemm, Info, Map, Naive, Reduce, Upload};
use tn::plan::Label;
use tn::{
    ComputeType, DType, Device, Network, NetworkOptions, Operand, OptimizerOptions, PartialSum, Semiring,
    Task, Tensor, einsum_over,
};

use crate::{assert_refused, hosts, random_tensor, values};

const OTHERS: [Semiring; 4] = [Semiring::MaxPlus, Semiring::MinPlus, Semiring::LogSumExp, Semiring::Boolean];

fn over(semiring: Semiring) -> NetworkOptions {
    NetworkOptions::new().semiring(semiring)
}

/// The extent of the modes `a`, `b` and so on.
fn extent(mode: u8) -> usize {
    [3, 5, 2, 4, 11, 1, 0, 32, 33][usize::from(mode - b'a')]
}

/// Operands far from 0, with some of the semiring's own zeros.
fn operands(expression: &str, semiring: Semiring) -> Vec<Tensor> {
    let inputs = expression.split_once("->").unwrap().0.split(',');
    let operand = |(seed, modes): (usize, &str)| {
        let shape: Vec<usize> = modes.bytes().map(extent).collect();
        let element = |draw: f64| match semiring {
            Semiring::Boolean if draw < 0.3 => 0.0,
            Semiring::Boolean => draw * 1e-200,
            _ if draw < -0.8 => semiring.zero(),
            _ => semiring.zero().signum() * 2000.0 + 4.0 * draw,
        };
        let draws = values(&random_tensor(&shape, seed as u64));
        Tensor::from_vec(draws.into_iter().map(element).collect(), &shape).unwrap()
    };
    inputs.enumerate().map(operand).collect()
}

fn brute_force(expression: &str, operands: &[Tensor], semiring: Semiring) -> Vec<f64> {
    let (inputs, output) = expression.split_once("->").unwrap();
    let modes: Vec<u8> = (b'a'..=b'i').filter(|&mode| inputs.contains(char::from(mode))).collect();
    let elements: Vec<Vec<f64>> = operands.iter().map(values).collect();
    let mut terms = vec![Vec::new(); output.bytes().map(extent).product()];
    for mut number in 0..modes.iter().map(|&mode| extent(mode)).product() {
        let mut indices = [0; 128];
        for &mode in &modes {
            indices[usize::from(mode)] = number % extent(mode);
            number /= extent(mode);
        }
        let place =
            |own: &str| own.bytes().fold(0, |place, mode| place * extent(mode) + indices[usize::from(mode)]);
        let mut factors = inputs.split(',').zip(&elements).map(|(own, elements)| elements[place(own)]);
        terms[place(output)].push(match semiring {
            Semiring::Boolean => f64::from(factors.all(|factor| factor != 0.0)),
            _ => factors.sum::<f64>(),
        });
    }
    let sum = |terms: Vec<f64>| {
        let greatest = terms.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        match semiring {
            Semiring::MinPlus => terms.into_iter().fold(f64::INFINITY, f64::min),
            Semiring::Boolean => greatest.max(0.0),
            Semiring::LogSumExp if greatest.is_finite() => {
                greatest + terms.iter().map(|term| (term - greatest).exp()).sum::<f64>().ln()
            }
            _ => greatest,
        }
    };
    terms.into_iter().map(sum).collect()
}

#[track_caller]
fn assert_near(found: &Tensor, expected: &[f64], tolerance: f64) {
    let found = values(&found.cast(DType::F64).unwrap());
    let is_near = |(found, expected): (&f64, &f64)| found == expected || (found - expected).abs() < tolerance;
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(is_near),
        "{found:?}, not {expected:?}"
    );
}

fn sliced(modes: &str) -> OptimizerOptions {
    OptimizerOptions::new()
        .slicing(modes.chars().map(|mode| Label::from(mode.to_string())).collect::<Vec<_>>())
}

#[test]
fn einsum_matches_a_brute_force_on_every_host() {
    let expressions = [
        "ab,be->ea",
        "ab,bc,cd,da->",
        "aab,e->a",
        "ab->ba",
        "abe->b",
        "e,e->",
        "af,fb->ab",
        "ag,gb->ab",
        "ag->g",
        "a,b->ab",
    ];
    for expression in expressions {
        // One expression and one set of shapes follow each other through the cache.
        for semiring in OTHERS {
            let operands = operands(expression, semiring);
            let expected = brute_force(expression, &operands, semiring);
            for device in hosts() {
                let moved: Vec<_> =
                    operands.iter().map(|operand| operand.to_device(&device).unwrap()).collect();
                assert_near(&einsum_over(semiring, expression, &moved).unwrap(), &expected, 1e-9);
            }
        }
    }
}

#[test]
fn slices_devices_and_partial_sums_join_with_the_semirings_sum() {
    let expression = "ab,bd,de,ec->ac";
    let threaded = Device::with_threads("simd", 3).unwrap();
    for semiring in OTHERS {
        let operands = operands(expression, semiring);
        let expected = brute_force(expression, &operands, semiring);
        for devices in
            [vec![Device::naive()], vec![threaded.clone()], vec![threaded.clone(), Device::naive()]]
        {
            let mut network =
                Network::with_options(expression, &operands, over(semiring).handles(devices)).unwrap();
            network.contract_path(&sliced("ab")).unwrap();
            assert_near(&network.contract().unwrap(), &expected, 1e-9);
            assert_near(&network.contract_slices(0..0).unwrap(), &[semiring.zero(); 6], 0.0);

            let mut out = Tensor::from_vec(vec![f64::NAN; 6], &[3, 2]).unwrap();
            network.contract_into(out.view_mut().unwrap(), 1, 0).unwrap();
            assert_near(&out, &expected, 1e-9);

            let mut accumulator = network.accumulator(&Task::value()).unwrap();
            let [mut total, mut early, mut late] = [(); 3].map(|()| PartialSum::default());
            accumulator.add(..7, &mut early).unwrap();
            accumulator.add(7.., &mut late).unwrap();
            total.merge(late).unwrap();
            assert_refused(total.merge(early.clone().over(Semiring::SumProduct)), &[semiring.name()]);
            total.merge(early).unwrap();
            assert_near(&accumulator.finish(total).unwrap()[0].mantissa, &expected, 1e-9);
        }
    }
}

#[test]
fn many_small_slices_in_single_precision_keep_their_digits() {
    let expression = "hi,hc,ic->c";
    for semiring in [Semiring::MaxPlus, Semiring::LogSumExp] {
        let operands = operands(expression, semiring);
        let options = over(semiring)
            .compute_type(ComputeType::Float32)
            .handle(&Device::with_threads("simd", 2).unwrap());
        let mut network = Network::with_options(expression, &operands, options).unwrap();
        network.contract_path(&sliced("hi")).unwrap();
        assert_near(&network.contract().unwrap(), &brute_force(expression, &operands, semiring), 1e-3);
    }
}

#[test]
fn zero_absorbs_an_infinity() {
    for semiring in [Semiring::MaxPlus, Semiring::MinPlus, Semiring::LogSumExp] {
        let zero = semiring.zero();
        let x = Tensor::from(vec![zero, zero, -zero, 1e300, -1e300]);
        let y = Tensor::from(vec![-zero, 1.0, 1.0, 1e300, -1e300]);
        for device in hosts() {
            let pair = [&x, &y].map(|operand| operand.to_device(&device).unwrap());
            assert_eq!(
                values(&einsum_over(semiring, "i,i->i", &pair).unwrap()),
                [zero, zero, -zero, 2e300, -2e300]
            );
            assert_eq!(values(&einsum_over(semiring, "i,i->", &pair).unwrap()), [-zero]);
        }
    }
}

#[test]
fn nan_is_refused_where_a_sum_would_drop_it() {
    let clean = Tensor::from(vec![1.0_f32; 100]);
    let mut spoilt = vec![1.0_f32; 100];
    spoilt[57] = f32::NAN;
    let spoilt = Tensor::from(spoilt);
    for semiring in [Semiring::MaxPlus, Semiring::MinPlus, Semiring::LogSumExp] {
        einsum_over(semiring, "i,i->", [&clean, &clean]).unwrap();
        let cached = einsum_over(semiring, "i,i->", [&clean, &spoilt]).unwrap_err();
        let options = NetworkOptions::new().semiring(semiring);
        let planned =
            Network::with_options("i,i->", [&clean, &spoilt], options).unwrap().contract().unwrap_err();
        for error in [cached, planned] {
            assert!(error.to_string().starts_with("operand 1 holds NaN"), "{error}");
        }
    }
}

#[test]
fn boolean_integers_neither_wrap_nor_change_their_type() {
    let many = Tensor::from(vec![16_u8; 256]);
    assert_eq!(einsum_over(Semiring::Boolean, "i,i->", [&many, &many]).unwrap().item::<u8>().unwrap(), 1);
}

#[test]
fn what_belongs_to_sum_product_is_refused_by_name() {
    let x = Tensor::from(vec![1.0, 2.0]);
    let network =
        |operand: Operand<'static>, semiring| Network::with_options("i->", [operand], over(semiring));
    let cast = |dtype| Operand::from(x.cast(dtype).unwrap());
    assert_refused(network(cast(DType::C64), Semiring::Boolean), &["boolean", "complex64"]);
    assert_refused(network(cast(DType::I32), Semiring::MaxPlus), &["max-plus", "int32"]);
    assert_refused(
        network(cast(DType::F64).requiring_gradient(), Semiring::MinPlus),
        &["min-plus", "gradients"],
    );
    assert_refused(
        network(cast(DType::U8), Semiring::Boolean).unwrap().contract_modulo(7),
        &["boolean", "modulo"],
    );

    let mut network = network(cast(DType::F64), Semiring::LogSumExp).unwrap();
    let mut scalar = Tensor::from_vec(vec![1.0], &[]).unwrap();
    assert_refused(network.contract_scaled(), &["log-sum-exp", "scaled"]);
    assert_refused(network.gradients(&scalar), &["log-sum-exp", "gradients"]);
    assert_refused(network.contract_into(scalar.view_mut().unwrap(), 2, 0), &["log-sum-exp", "alpha"]);
}

/// A backend with only the required methods.
struct Plain(Info);

impl Backend for Plain {
    fn info(&self) -> &Info {
        &self.0
    }

    fn alloc(&self, bytes: usize) -> tn::backend::Result<Buffer> {
        Buffer::host(bytes)
    }

    fn write(&self, upload: Upload<'_>) -> tn::backend::Result<()> {
        upload.run_on_host()
    }

    fn read(&self, download: Download<'_>) -> tn::backend::Result<()> {
        download.run_on_host()
    }

    fn map(&self, map: Map<'_>) -> tn::backend::Result<()> {
        Naive::new().map(map)
    }

    fn reduce(&self, reduce: Reduce<'_>) -> tn::backend::Result<()> {
        Naive::new().reduce(reduce)
    }

    fn gemm(&self, gemm: Gemm<'_>) -> tn::backend::Result<()> {
        Naive::new().gemm(gemm)
    }
}

#[test]
fn a_backend_without_the_semiring_never_computes_an_ordinary_sum_in_its_place() {
    // The first says nothing, and the second declares what it then declines.
    for info in [Info::new("released"), Naive::new().info().clone()] {
        let name = info.name.clone();
        let x = Tensor::from(vec![1.0, 2.0]).to_device(&Device::new(Plain(info))).unwrap();
        assert_refused(einsum_over(Semiring::MaxPlus, "i,i->", [&x, &x]), &[&name, "max-plus"]);
    }
}
