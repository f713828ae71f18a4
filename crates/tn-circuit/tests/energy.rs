//! Energies and their gradients, against dense states, the parameter-shift rule and closed forms.

use std::f64::consts::{FRAC_PI_2, PI};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use fastrand::Rng;
use tn::plan::{Method, SlicerOptions};
use tn::{Complex64, DType, Device, JobOptions, NetworkOptions, OptimizerOptions};
use tn_circuit::EnergyMethod::{LightCones, StateVector};
use tn_circuit::{Angle, Circuit, CircuitBuilder, Energy, Function, GateKind, Observable};

const PARAMETRIC: &str = "rx ry rz r p u2 u pxz crx cry crz cp cu2 cu3 cu fsim rxx ryy rzz rzx Rxxyyzz \
                          xx_plus_yy xx_minus_yy diag ccp";
const FIXED: &str = "h x s t sx cx cy cz ch swap iswap ecr ccx cswap rccx";

type Terms = Vec<(String, Vec<usize>, f64)>;

fn kind(name: &str) -> GateKind {
    GateKind::named(name).unwrap()
}

fn builder(num_qubits: usize, num_parameters: usize) -> (CircuitBuilder, Vec<Angle>) {
    let mut builder = CircuitBuilder::default();
    builder.add_qubits(num_qubits).unwrap();
    let parameters = (0..num_parameters).map(|index| builder.parameter(&format!("t{index}"))).collect();
    (builder, parameters)
}

fn some_qubits(count: usize, num_qubits: usize, rng: &mut Rng) -> Vec<usize> {
    let mut qubits: Vec<usize> = (0..num_qubits).collect();
    rng.shuffle(&mut qubits);
    qubits[..count].into()
}

fn some_values(count: usize, rng: &mut Rng) -> Vec<f64> {
    (0..count).map(|_| 4.0 * rng.f64() - 2.0).collect()
}

fn some_terms(count: usize, num_qubits: usize, rng: &mut Rng) -> Terms {
    let term = |_| {
        let qubits = some_qubits(rng.usize(0..=num_qubits.min(4)), num_qubits, rng);
        let letters = qubits.iter().map(|_| rng.choice(['X', 'Y', 'Z', 'Z']).unwrap()).collect();
        (letters, qubits, 2.0 * rng.f64() - 1.0)
    };
    (0..count).map(term).collect()
}

fn observable(terms: &Terms) -> Observable {
    Observable::from_terms(terms.iter().cloned()).unwrap()
}

/// Gates of all kinds, whose angles are numbers and formulas in three shared parameters.
fn random_circuit(num_qubits: usize, num_gates: usize, rng: &mut Rng) -> Circuit {
    let (mut builder, parameters) = builder(num_qubits, 3);
    let names: Vec<&str> =
        [PARAMETRIC, FIXED, "h ry rx rz cx"].iter().flat_map(|names| names.split(' ')).collect();
    for _ in 0..num_gates {
        let kind = kind(names[rng.usize(..names.len())]);
        let angle = |_| {
            let [a, b] = [0; 2].map(|_| parameters[rng.usize(..3)].clone());
            match rng.u8(..6) {
                0 => rng.f64().into(),
                1 => (a * b).apply(Function::Sin),
                2 => a.pow(2.0) - b / 3.0,
                _ => a,
            }
        };
        let angles: Vec<Angle> = (0..kind.num_parameters()).map(angle).collect();
        builder.parametric_gate(kind, &angles, &some_qubits(kind.num_qubits(), num_qubits, rng)).unwrap();
    }
    builder.global_phase(&parameters[0]).unwrap();
    builder.finish().unwrap()
}

/// The energy from all amplitudes of the bound circuit.
fn dense_value(circuit: &Circuit, terms: &Terms, values: &[f64]) -> f64 {
    let num_qubits = circuit.num_qubits();
    let state = circuit.bind(values).unwrap().amplitudes(&["*".repeat(num_qubits)], &JobOptions::new());
    let state = state.unwrap().to_vec::<Complex64>().unwrap();
    let mut total = 0.0;
    for (letters, qubits, weight) in terms {
        for (index, &amplitude) in state.iter().enumerate() {
            let mut image = index;
            let mut moved = amplitude;
            for (letter, qubit) in letters.chars().zip(qubits) {
                let bit = 1 << (num_qubits - 1 - qubit);
                image ^= if letter == 'Z' { 0 } else { bit };
                moved *= if letter != 'X' && index & bit != 0 { -1.0 } else { 1.0 };
                moved *= if letter == 'Y' { Complex64::I } else { Complex64::ONE };
            }
            total += weight * (state[image].conj() * moved).re;
        }
    }
    total
}

fn step(energy: &mut Energy, values: &[f64]) -> (f64, Vec<f64>) {
    energy.value_and_gradient(values, &NetworkOptions::new()).unwrap()
}

/// The difference between the energies on either side of `values` along each parameter, times `scale`.
fn differences(energy: &mut Energy, values: &[f64], shift: f64, scale: f64) -> Vec<f64> {
    let mut moved = |index: usize, shift: f64| {
        let mut values = values.to_vec();
        values[index] += shift;
        energy.value(&values, &NetworkOptions::new()).unwrap()
    };
    (0..values.len()).map(|index| scale * (moved(index, shift) - moved(index, -shift))).collect()
}

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    let is_close = found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(is_close, "found {found:?}, expected {expected:?}");
}

#[track_caller]
fn assert_same_step(found: &(f64, Vec<f64>), expected: &(f64, Vec<f64>), tolerance: f64) {
    assert_close(&[found.0], &[expected.0], tolerance);
    assert_close(&found.1, &expected.1, tolerance);
}

/// Checks both methods against the dense state, against finite differences and against each other.
fn check(circuit: &Circuit, terms: &Terms, points: &[Vec<f64>]) {
    let plan = |method| circuit.energy_by(method, &observable(terms), &JobOptions::new()).unwrap();
    let [mut cones, mut state] = [LightCones, StateVector].map(plan);
    for values in points {
        let found = step(&mut cones, values);
        assert_close(&[found.0], &[dense_value(circuit, terms, values)], 1e-12);
        assert_close(&found.1, &differences(&mut cones, values, 1e-6, 5e5), 1e-6);
        assert_same_step(&step(&mut state, values), &found, 1e-11);
    }
}

/// Layers of `ry`, `rz` and `cx` on a line, each turn with its own parameter. The `cx` form bricks or a ladder.
fn layered(num_qubits: usize, num_layers: usize, is_ladder: bool) -> Circuit {
    let (mut builder, parameters) = builder(num_qubits, 2 * num_qubits * num_layers);
    let mut parameters = parameters.into_iter();
    for layer in 0..num_layers {
        for qubit in 0..num_qubits {
            for name in ["ry", "rz"] {
                builder.parametric_gate(kind(name), &[parameters.next().unwrap()], &[qubit]).unwrap();
            }
        }
        for qubit in (0..num_qubits - 1).filter(|qubit| is_ladder || qubit % 2 == layer % 2) {
            builder.gate(kind("cx"), &[], &[qubit, qubit + 1]).unwrap();
        }
    }
    builder.finish().unwrap()
}

fn heisenberg_ring(num_qubits: usize) -> Terms {
    let bond = |qubit| {
        ["XX", "YY", "ZZ"].map(|letters| (letters.into(), vec![qubit, (qubit + 1) % num_qubits], 1.0))
    };
    (0..num_qubits).flat_map(bond).collect()
}

/// One layer of QAOA on a ring whose qubits and gates are in a random order. The coupling is `rzz`, or `rxx` in the
/// other basis. The energy is `num_qubits sin(2 t0) sin(2 t1) / 2`.
fn qaoa_ring(num_qubits: usize, coupling: &str) -> (Circuit, Observable) {
    let mut rng = Rng::with_seed(5);
    let (mut builder, parameters) = builder(num_qubits, 2);
    let order = some_qubits(num_qubits, num_qubits, &mut rng);
    let mut edges: Vec<_> =
        (0..num_qubits).map(|place| [order[place], order[(place + 1) % num_qubits]]).collect();
    rng.shuffle(&mut edges);
    let (mixer, letters) = if coupling == "rzz" { ("rx", "ZZ") } else { ("rz", "XX") };
    for &qubit in order.iter().filter(|_| coupling == "rzz") {
        builder.gate(kind("h"), &[], &[qubit]).unwrap();
    }
    for edge in &edges {
        builder.parametric_gate(kind(coupling), &parameters[..1], edge).unwrap();
    }
    for &qubit in &order {
        builder.parametric_gate(kind(mixer), &parameters[1..], &[qubit]).unwrap();
    }
    (
        builder.finish().unwrap(),
        Observable::from_terms(edges.iter().map(|edge| (letters, edge, 1.0))).unwrap(),
    )
}

#[test]
fn every_kind_of_gate_has_the_right_gradient() {
    let mut rng = Rng::with_seed(1);
    let others = [kind("rxx").controlled(1), kind("ry").controlled(3), kind("cu").inverse()];
    for gate in PARAMETRIC.split(' ').map(kind).chain(others) {
        let num_qubits = gate.num_qubits();
        let count = gate.num_parameters();
        let (mut builder, parameters) = builder(num_qubits, count);
        for qubit in 0..num_qubits {
            builder.gate(kind("u"), &some_values(3, &mut rng), &[qubit]).unwrap();
        }
        builder.parametric_gate(gate, &parameters, &some_qubits(num_qubits, num_qubits, &mut rng)).unwrap();
        for qubit in 0..num_qubits {
            builder.gate(kind("u"), &some_values(3, &mut rng), &[qubit]).unwrap();
        }
        let terms = vec![("XYZZ"[..num_qubits].into(), (0..num_qubits).collect(), 0.7)];
        let points = [some_values(count, &mut rng), vec![0.0; count], vec![PI; count]];
        check(&builder.finish().unwrap(), &terms, &points);
    }
}

#[test]
fn random_circuits_with_shared_parameters_agree_with_dense_states() {
    for seed in 0..24 {
        let mut rng = Rng::with_seed(seed);
        let num_qubits = rng.usize(3..=5);
        let circuit = random_circuit(num_qubits, rng.usize(1..20), &mut rng);
        let terms = some_terms(4, num_qubits, &mut rng);
        let values = some_values(3, &mut rng);
        check(&circuit, &terms, &[values.clone(), vec![0.0, PI, FRAC_PI_2]]);

        let bound = circuit.bind(&values).unwrap();
        let mut cones = bound.energy_by(LightCones, &observable(&terms), &JobOptions::new()).unwrap();
        let expected = (dense_value(&circuit, &terms, &values), Vec::new());
        assert_same_step(&step(&mut cones, &[]), &expected, 1e-12);
        let chosen = bound.expectation_of(&observable(&terms), &JobOptions::new()).unwrap();
        assert_close(&[chosen], &[expected.0], 1e-12);
    }
}

#[test]
fn gates_that_cancel_only_at_equal_angles_keep_their_gradients() {
    let (mut builder, parameters) = builder(2, 2);
    builder.gate(kind("h"), &[], &[1]).unwrap();
    for (name, qubits) in [("ry", &[0][..]), ("cry", &[1, 0]), ("rxx", &[0, 1])] {
        builder.parametric_gate(kind(name), &parameters[..1], qubits).unwrap();
        builder.parametric_gate(kind(name).inverse(), &parameters[1..], qubits).unwrap();
    }
    let terms = vec![("Z".into(), vec![0], 1.0), ("XZ".into(), vec![0, 1], 0.5), ("Y".into(), vec![0], 0.3)];
    check(&builder.finish().unwrap(), &terms, &[vec![0.4, 0.4], vec![0.4, 1.3]]);
}

#[test]
fn gradients_follow_the_parameter_shift_rule() {
    let circuit = layered(4, 3, false);
    let values = some_values(24, &mut Rng::with_seed(2));
    for method in [LightCones, StateVector] {
        let energy = circuit.energy_by(method, &observable(&heisenberg_ring(4)), &JobOptions::new());
        let mut energy = energy.unwrap();
        assert_eq!(energy.method(), method);
        assert_close(
            &step(&mut energy, &values).1,
            &differences(&mut energy, &values, FRAC_PI_2, 0.5),
            1e-12,
        );
    }
}

#[test]
fn a_wide_ring_has_its_closed_form_and_plans_few_shapes() {
    for coupling in ["rzz", "rxx"] {
        let (circuit, observable) = qaoa_ring(60, coupling);
        let [gamma, beta] = [0.3_f64, 0.5];
        let [(sin_gamma, cos_gamma), (sin_beta, cos_beta)] =
            [gamma, beta].map(|angle| (2.0 * angle).sin_cos());
        let slopes = vec![60.0 * cos_gamma * sin_beta, 60.0 * sin_gamma * cos_beta];
        let expected = (30.0 * sin_gamma * sin_beta, slopes);
        let mut cones = circuit.energy_by(LightCones, &observable, &JobOptions::new()).unwrap();
        assert_same_step(&step(&mut cones, &[gamma, beta]), &expected, 1e-11);
        // A shape takes a few searches, each of which is remembered.
        assert!(circuit.plan_cache().len() <= 8, "{coupling}: {}", circuit.plan_cache().len());

        let mut chosen = circuit.energy(&observable, &JobOptions::new()).unwrap();
        assert_eq!(chosen.method().name(), "light_cones");
        assert_same_step(&step(&mut chosen, &[gamma, beta]), &expected, 1e-11);
    }
}

#[test]
fn cones_that_overlap_share_one_network() {
    let circuit = layered(12, 2, true);
    let mut terms = heisenberg_ring(12);
    terms.extend((0..12).map(|qubit| ("Z".into(), vec![qubit], 0.1 * qubit as f64)));
    terms.push(("XZZY".into(), vec![2, 3, 7, 9], 0.4));
    let values = some_values(48, &mut Rng::with_seed(3));
    let plan = |method| circuit.energy_by(method, &observable(&terms), &JobOptions::new()).unwrap();
    assert_same_step(&step(&mut plan(LightCones), &values), &step(&mut plan(StateVector), &values), 1e-11);
}

#[test]
fn deep_parts_of_a_wide_circuit_run_on_states() {
    // Copies of one circuit on eight qubits, side by side.
    let copies = |count: usize| {
        let (mut builder, parameters) = builder(8 * count, 2);
        for copy in 0..count {
            let mut rng = Rng::with_seed(9);
            for _ in 0..80 {
                let pair: Vec<usize> =
                    some_qubits(2, 8, &mut rng).iter().map(|qubit| 8 * copy + qubit).collect();
                builder.parametric_gate(kind("fsim"), &parameters, &pair).unwrap();
                builder.gate(kind("h"), &[], &pair[..1]).unwrap();
            }
        }
        builder.finish().unwrap()
    };
    let sum = |count: usize| {
        let terms = (0..count).flat_map(|copy| [("X", [8 * copy]), ("Z", [8 * copy + 5])]);
        Observable::from_terms(terms.map(|(letter, qubit)| (letter, qubit, 1.0 / count as f64))).unwrap()
    };
    let values = [0.4, 0.9];
    let expected = step(&mut copies(1).energy_by(StateVector, &sum(1), &JobOptions::new()).unwrap(), &values);
    let wide = copies(6);
    let mut all = wide.energy(&sum(6), &JobOptions::new()).unwrap();
    assert_eq!(all.method(), LightCones);
    assert_same_step(&step(&mut all, &values), &expected, 1e-12);
    let bound = wide.bind(&values).unwrap().expectation_of(&sum(6), &JobOptions::new());
    assert_close(&[bound.unwrap()], &[expected.0], 1e-12);
    // The qubits outside the cones take no room in a state vector.
    let mut part = wide.energy_by(StateVector, &sum(1), &JobOptions::new()).unwrap();
    assert_same_step(&step(&mut part, &values), &expected, 1e-12);
}

#[test]
fn a_deep_narrow_circuit_with_many_terms_takes_the_state_vector() {
    let terms = some_terms(200, 8, &mut Rng::with_seed(4));
    let circuit = layered(8, 20, false);
    let energy = circuit.energy(&observable(&terms), &JobOptions::new()).unwrap();
    assert_eq!(energy.method().name(), "state_vector");
    assert_eq!(energy.parameters(), circuit.parameters());
    // The first few cones show that the rest are not worth planning.
    assert!(circuit.plan_cache().len() <= 16);
}

#[test]
fn devices_precisions_and_slices_agree() {
    let circuit = layered(6, 3, false);
    let observable = observable(&heisenberg_ring(6));
    let values = some_values(36, &mut Rng::with_seed(6));
    let run = |options: JobOptions| {
        step(&mut circuit.energy_by(LightCones, &observable, &options).unwrap(), &values)
    };
    let on = |device: Device| JobOptions::new().network(NetworkOptions::new().handle(&device));
    let expected = run(on(Device::with_threads("simd", 1).unwrap()));
    assert_eq!(run(on(Device::with_threads("simd", 3).unwrap())), expected);
    assert_same_step(&run(on(Device::naive())), &expected, 1e-12);

    let single = run(JobOptions::new().dtype(DType::C64));
    assert_same_step(&single, &expected, 1e-4);
    assert_ne!(single, expected);

    let sliced = OptimizerOptions::new().method(Method::Greedy).slicing(SlicerOptions::new().min_slices(4));
    assert_same_step(&run(JobOptions::new().optimizer(sliced)), &expected, 1e-12);
}

#[test]
fn weights_beyond_single_precision_keep_their_digits() {
    let circuit = layered(3, 1, false);
    let values = some_values(6, &mut Rng::with_seed(9));
    let terms = |unit: f64| vec![("ZZ".into(), vec![0, 1], unit), ("X".into(), vec![2], -0.3 * unit)];
    let expected = step(&mut circuit.energy(&observable(&terms(1.0)), &JobOptions::new()).unwrap(), &values);
    let single = JobOptions::new().dtype(DType::C64);
    for method in [LightCones, StateVector] {
        for unit in [1e-60, 1e60] {
            let mut energy = circuit.energy_by(method, &observable(&terms(unit)), &single).unwrap();
            let (value, gradient) = step(&mut energy, &values);
            let in_units = (value / unit, gradient.iter().map(|slope| slope / unit).collect());
            assert_same_step(&in_units, &expected, 1e-5);
        }
    }
}

#[test]
fn constants_and_idle_qubits_need_no_gates() {
    let circuit = builder(3, 1).0.finish().unwrap();
    let terms = [("".into(), vec![], 2.0), ("ZZ".into(), vec![0, 2], 0.5), ("X".into(), vec![1], 7.0)];
    for (terms, value) in [(&terms[..0], 0.0), (&terms[..1], 2.0), (&terms[..], 2.5)] {
        for method in [LightCones, StateVector] {
            let mut energy =
                circuit.energy_by(method, &observable(&terms.into()), &JobOptions::new()).unwrap();
            assert_eq!(step(&mut energy, &[1.0]), (value, vec![0.0]));
        }
    }
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: tn_circuit::Result<T>, cause: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(cause), "{message}");
}

#[test]
fn bad_questions_are_refused() {
    let options = JobOptions::new();
    let circuit = layered(3, 2, false);
    let ring = observable(&heisenberg_ring(3));
    assert_refused(circuit.expectation_of(&ring, &options), "'t0' and 11 more have no value");
    assert_refused(circuit.energy(&observable(&heisenberg_ring(4)), &options), "acts on qubit 3");
    assert_refused(circuit.energy(&ring.clone().for_qubits(5), &options), "is for 5 qubits");
    assert_refused(Observable::from_strings([("XYZ", Complex64::I)]), "not Hermitian");
    assert_refused(circuit.energy(&ring, &options.clone().dtype(DType::F64)), "complex64 or complex128");
    let with_path = options.clone().optimizer(OptimizerOptions::new().path(vec![[0, 1]]));
    assert_refused(circuit.energy(&ring, &with_path), "no ready path");

    let (mut builder, parameters) = builder(3, 1);
    builder.parametric_gate(kind("ry"), &[parameters[0].clone().apply(Function::Sqrt) + 1.0], &[0]).unwrap();
    let mut energy = builder.clone().finish().unwrap().energy(&ring, &options).unwrap();
    let watch = NetworkOptions::new();
    assert_refused(energy.value(&[], &watch), "1 parameter, but is given 0 values");
    assert_refused(energy.value(&[-1.0], &watch), "not finite where t0 = -1");
    assert_refused(energy.value_and_gradient(&[0.0], &watch), "no finite derivative by 't0'");
    builder.reset(0).unwrap();
    assert_refused(builder.finish().unwrap().energy(&ring, &options), "can only be sampled");
}

#[test]
fn jobs_past_the_memory_limit_are_refused() {
    let (circuit, observable) = qaoa_ring(50, "rzz");
    assert_refused(circuit.energy_by(StateVector, &observable, &JobOptions::new()), "memory limit");
    let tight = JobOptions::new().network(NetworkOptions::new().memory_limit(16));
    assert_refused(circuit.energy(&observable, &tight), "memory limit");
}

#[test]
fn a_tight_limit_slices_a_cone() {
    let circuit = layered(4, 4, false);
    let observable = observable(&vec![("XZ".into(), vec![1, 2], 1.0)]);
    let values = some_values(32, &mut Rng::with_seed(7));
    let mut state = circuit.energy_by(StateVector, &observable, &JobOptions::new()).unwrap();
    let tight = JobOptions::new().network(NetworkOptions::new().handle(&Device::naive()).memory_limit(2400));
    let mut cones = circuit.energy_by(LightCones, &observable, &tight).unwrap();
    assert_same_step(&step(&mut cones, &values), &step(&mut state, &values), 1e-12);

    let unsliced =
        OptimizerOptions::new().method(Method::Greedy).slicing(SlicerOptions::new().disable_slicing(true));
    assert_refused(circuit.energy_by(LightCones, &observable, &tight.optimizer(unsliced)), "memory limit");
}

#[test]
fn a_hopeless_cone_is_refused() {
    let (mut builder, _) = builder(100, 0);
    for qubit in 0..100 {
        builder.gate(kind("ry"), &[0.3], &[qubit]).unwrap();
    }
    let mut rng = Rng::with_seed(8);
    for _ in 0..450 {
        builder.gate(kind("fsim"), &[0.5, 0.7], &some_qubits(2, 100, &mut rng)).unwrap();
    }
    let observable = Observable::from_strings([("X".repeat(100), 1.0)]).unwrap();
    let circuit = builder.finish().unwrap();
    assert_refused(
        circuit.expectation_of(&observable, &JobOptions::new()),
        "without slices: raise the limit",
    );
    assert_refused(circuit.probabilities(&[0, 1, 2, 3], &JobOptions::new()), "would take centuries");
}

#[test]
fn planning_and_running_can_be_cancelled() {
    fn is_shareable(_: &(impl Send + Sync)) {}

    let (circuit, observable) = qaoa_ring(6, "rzz");
    let cancelled = NetworkOptions::new().cancel(Arc::new(AtomicBool::new(true)));
    let options = JobOptions::new().network(cancelled.clone());
    assert_refused(circuit.energy_by(LightCones, &observable, &options), "cancelled");
    let mut energy = circuit.energy_by(LightCones, &observable, &JobOptions::new()).unwrap();
    is_shareable(&energy);
    assert_refused(energy.value_and_gradient(&[0.3, 0.5], &cancelled), "cancelled");
    assert_close(&[step(&mut energy, &[0.3, 0.5]).0], &[3.0 * 0.6_f64.sin() * 1.0_f64.sin()], 1e-12);
}
