//! Scaled runs whose tensors span more than the range of their type.

use std::f64::consts::LN_2;

use tn::plan::{Label, Structure};
use tn::{
    Complex64, ComputeType, DType, Device, Network, NetworkOptions, Operand, OptimizerOptions, Scaled, Task,
    Tensor,
};

use crate::backends::Remote;
use crate::{assert_refused, values};

fn logarithms(scaled: &Scaled) -> Vec<f64> {
    let elements = scaled.mantissa.cast(DType::C128).unwrap().to_vec::<Complex64>().unwrap();
    elements.iter().map(|element| element.norm().ln() + scaled.exponent as f64 * LN_2).collect()
}

fn log_sum(terms: &[f64]) -> f64 {
    let most = terms.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    most + terms.iter().map(|term| (term - most).exp()).sum::<f64>().ln()
}

/// Spins that are all coupled to each other, with random signs.
struct Glass {
    spins: usize,
    couplings: Vec<([usize; 2], f64)>,
}

impl Glass {
    fn new(spins: usize, beta: f64, seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let pairs = (0..spins).flat_map(|i| (0..i).map(move |j| [i, j]));
        Self { spins, couplings: pairs.map(|pair| (pair, if rng.bool() { beta } else { -beta })).collect() }
    }

    /// The logarithm of the weight of all states that pass a filter, without the first `skipped` couplings.
    fn log_weight(&self, skipped: usize, filter: impl Fn(usize) -> bool) -> f64 {
        let energy = |state: usize| {
            let term =
                |&([i, j], k): &([usize; 2], f64)| if (state >> i ^ state >> j) & 1 == 0 { k } else { -k };
            self.couplings[skipped..].iter().map(term).sum::<f64>()
        };
        log_sum(&(0..1 << self.spins).filter(|&state| filter(state)).map(energy).collect::<Vec<_>>())
    }

    /// The first coupling's table is marked for a gradient.
    fn network(&self, dtype: DType, options: NetworkOptions) -> Network<'static> {
        let inputs: Vec<[usize; 2]> = self.couplings.iter().map(|coupling| coupling.0).collect();
        let table =
            |k: f64| Tensor::from_vec(vec![k.exp(), (-k).exp(), (-k).exp(), k.exp()], &[2, 2]).unwrap();
        let mut operands: Vec<Operand<'_>> =
            self.couplings.iter().map(|coupling| table(coupling.1).cast(dtype).unwrap().into()).collect();
        operands[0] = operands[0].clone().requiring_gradient();
        let structure = Structure::new(&inputs, &[], &vec![2; self.spins]).unwrap();
        Network::from_structure(structure, operands, options).unwrap()
    }
}

#[test]
fn a_spin_glass_is_right_at_any_temperature() {
    let devices = [Device::default(), Device::naive(), Remote::device("remote").0];
    let cases = [
        (DType::F64, 0.5),
        (DType::F64, 60.0),
        (DType::C128, 150.0),
        (DType::F64, 700.0),
        (DType::F32, 20.0),
    ];
    for (seed, ((dtype, beta), device)) in (0..).zip(cases.into_iter().zip(devices.iter().cycle())) {
        let glass = Glass::new(10, beta, seed);
        let tolerance = if dtype == DType::F32 { 1e-4 } else { 1e-9 };
        let mut network = glass.network(dtype, NetworkOptions::new().handle(device));
        for sliced in [0..0, 2..8] {
            let slices: Vec<Label> = sliced.map(|spin: usize| spin.into()).collect();
            network.contract_path(&OptimizerOptions::new().samples(1).slicing(slices)).unwrap();
            let outputs = network.run(&Task::value_and_gradients(Tensor::scalar(1_f32)).scaled()).unwrap();
            let log_z = glass.log_weight(0, |_| true);
            assert!((logarithms(&outputs[0])[0] - log_z).abs() < tolerance, "{dtype} at {beta}");

            // The first coupling is between spins 1 and 0, so a state's lowest bits index its table.
            let expected = [0, 1, 2, 3].map(|index| glass.log_weight(1, |state| state & 3 == index));
            let most = expected.iter().copied().fold(f64::NEG_INFINITY, f64::max);
            let range = if dtype == DType::F32 { 60.0 } else { 600.0 };
            for (found, expected) in logarithms(&outputs[1]).into_iter().zip(expected) {
                assert!(
                    (found - expected).abs() < tolerance || found.max(expected) < most - range,
                    "{dtype} at {beta}"
                );
            }
        }
    }
}

#[test]
fn the_exact_route_cuts_slices_to_keep_the_memory_limit() {
    let glass = Glass::new(15, 200.0, 7);
    let optimizer = OptimizerOptions::new().samples(1);
    let task = Task::value().scaled();
    let peak = glass
        .network(DType::F64, NetworkOptions::new())
        .contract_path_for(&task, &optimizer)
        .unwrap()
        .peak_bytes;
    let mut network = glass.network(DType::F64, NetworkOptions::new().memory_limit(peak as u64 + 30_000));
    network.contract_path_for(&task, &optimizer).unwrap();
    assert!(
        (logarithms(&network.contract_scaled().unwrap())[0] - glass.log_weight(0, |_| true)).abs() < 1e-8
    );

    let wide = Tensor::from([1e300, 1e-300].repeat(500));
    let flipped = Tensor::from([1e-300, 1e300].repeat(500));
    let options = NetworkOptions::new().memory_limit(20_000);
    let outcome = Network::with_options("i,i->", [wide, flipped], options).unwrap().contract_scaled();
    assert_refused(outcome, &["exactly", "memory limit"]);
}

#[test]
fn operands_may_span_the_whole_range_even_of_a_narrower_type() {
    let dot = |x: [f64; 2], y: [f64; 2], options: NetworkOptions| {
        let mut network =
            Network::with_options("i,i->", [x, y].map(|x| Tensor::from(x.to_vec())), options).unwrap();
        values(&network.contract_scaled().unwrap().into_tensor().unwrap())[0]
    };
    assert!((dot([1e300, 1e-300], [1e-300, 2e300], NetworkOptions::new()) - 3.0).abs() < 1e-14);
    let narrow = NetworkOptions::new().compute_type(ComputeType::Float32);
    assert!((dot([1e100, 2e100], [1e-100, 1e-100], narrow.clone()) - 3.0).abs() < 1e-6);
    assert!((dot([1.0, 1e-60], [0.0, 1e-60], narrow.clone()) / 1e-120 - 1.0).abs() < 1e-6);
    assert!(dot([f64::NAN, 1e-60], [1.0, 1e100], narrow).is_nan());
}

#[test]
fn an_element_that_is_small_but_in_range_keeps_its_digits() {
    let factors = [[1.0, 1e-200], [1.0, 1e-200], [1e-200, 1.0]].map(|factor| Tensor::from(factor.to_vec()));
    let mut network = Network::new("i,i,i->i", &factors).unwrap();
    network.contract_path(&OptimizerOptions::new().path(vec![[0, 1], [0, 1]])).unwrap();
    let found = logarithms(&network.contract_scaled().unwrap());
    assert!(
        (found[0] - 1e-200_f64.ln()).abs() < 1e-9 && (found[1] - 2.0 * 1e-200_f64.ln()).abs() < 1e-9,
        "{found:?}"
    );
}

#[test]
fn a_nan_or_an_infinity_spoils_only_its_own_element() {
    for (scale, special) in [(1e-200, f64::NAN), (1e200, f64::INFINITY)] {
        let rows = Tensor::from_vec(vec![scale, scale, special, 1.0], &[2, 2]).unwrap();
        let mut network = Network::new("bi,bi->b", [&rows, &rows]).unwrap();
        for sliced in [vec![], vec![Label::from("b"), Label::from("i")]] {
            network.contract_path(&OptimizerOptions::new().slicing(sliced)).unwrap();
            let result = network.contract_scaled().unwrap();
            assert!((logarithms(&result)[0] - (LN_2 + 2.0 * f64::ln(scale))).abs() < 1e-9);
            assert_eq!(values(&result.mantissa)[1].to_string(), special.to_string());
        }
    }
    // An infinity stays one beside a factor that rescaling would flush, and beside a far larger slice.
    let factors = [vec![1e200, 1e-200], vec![1e200, f64::INFINITY]].map(Tensor::from);
    let mut network = Network::new("i,i->", &factors).unwrap();
    for sliced in [vec![], vec![Label::from("i")]] {
        network.contract_path(&OptimizerOptions::new().slicing(sliced)).unwrap();
        assert_eq!(values(&network.contract_scaled().unwrap().mantissa), [f64::INFINITY]);
    }
    // A NaN is not dropped for coming after a far larger slice.
    let terms = Tensor::from(vec![1e300, f64::NAN]);
    let mut network = Network::new("i,i,i->", [&terms; 3]).unwrap();
    network.contract_path(&OptimizerOptions::new().slicing(vec![Label::from("i")])).unwrap();
    assert!(values(&network.contract_scaled().unwrap().mantissa)[0].is_nan());
}
