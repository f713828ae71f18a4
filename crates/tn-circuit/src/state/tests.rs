//! State vectors and the adjoint method against a plain dense simulation.

use std::f64::consts::FRAC_PI_2;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use fastrand::Rng;
use tn::{Complex64, DType, Device, JobOptions, NetworkOptions, Resources};

use super::engine::Engine;
use super::fusion::{self, Limits};
use super::sweep::{Context, Sweep};
use super::tiles::ScratchPool;
use super::{Adjoint, StateVector, TimeOrdered};
use crate::gate::Gate;
use crate::matrix::{ONE, ZERO};
use crate::{Angle, Circuit, CircuitBuilder, GateKind, Observable};

const KINDS: &str = "x y z h s t sx rx ry rz r p u2 u pxz swap iswap syc fsim rxx ryy rzz rzx Rxxyyzz xx_plus_yy \
    ecr dcx diag cx cx cz cz ch crx crz cp cu ccx ccz cswap rccx rc3x c4x";

/// The amplitudes after one more gate, each computed from its own row of the gate's matrix.
fn dense_step(state: &[Complex64], gate: &Gate) -> Vec<Complex64> {
    let bit = |qubit: usize| state.len() >> (qubit + 1);
    let controls: usize = gate.controls().iter().map(|&qubit| bit(qubit)).sum();
    let mut columns = vec![0];
    for &qubit in gate.targets() {
        columns = columns.iter().flat_map(|&column| [column, column + bit(qubit)]).collect();
    }
    let targets = columns[columns.len() - 1];
    let mut after = state.to_vec();
    for (row, entries) in columns.iter().zip(gate.matrix.entries().chunks(columns.len())) {
        for index in 0..state.len() {
            if index & (controls | targets) == controls | row {
                after[index] = ZERO;
                for (column, entry) in columns.iter().zip(entries) {
                    after[index] += entry * state[index & !targets | column];
                }
            }
        }
    }
    after
}

fn dense_state(circuit: &Circuit) -> Vec<Complex64> {
    let mut zeros = vec![ZERO; 1 << circuit.num_qubits];
    zeros[0] = ONE;
    circuit.gates().unwrap().iter().fold(zeros, |state, gate| dense_step(&state, gate))
}

fn dense_energy(circuit: &Circuit, observable: &Observable) -> f64 {
    let state = dense_state(circuit);
    let mut energy = 0.0;
    for term in &observable.terms {
        let gates = term
            .factors
            .iter()
            .map(|&(qubit, pauli)| Gate { qubits: [qubit][..].into(), matrix: pauli.matrix() });
        let moved = gates.fold(state.clone(), |state, gate| dense_step(&state, &gate));
        energy += term.weight * state.iter().zip(moved).map(|(a, b)| (a.conj() * b).re).sum::<f64>();
    }
    energy
}

fn some_qubits(num_qubits: usize, count: usize, rng: &mut Rng) -> Vec<usize> {
    let mut qubits: Vec<usize> = (0..num_qubits).collect();
    rng.shuffle(&mut qubits);
    qubits[..count].to_vec()
}

/// A layer of turns and then gates of all kinds, some with many more controls. Angles use the parameters, if any.
fn random_circuit(
    num_qubits: usize,
    num_gates: usize,
    num_parameters: usize,
    rng: &mut Rng,
) -> CircuitBuilder {
    let mut builder = CircuitBuilder::default();
    builder.add_qubits(num_qubits).unwrap();
    let parameters: Vec<Angle> =
        (0..num_parameters).map(|index| builder.parameter(&format!("t{index}"))).collect();
    let kinds = KINDS.split_whitespace().map(|name| GateKind::named(name).unwrap());
    let kinds: Vec<_> = kinds.filter(|kind| kind.num_qubits() <= num_qubits).collect();
    for qubit in 0..num_qubits {
        builder.gate(GateKind::named("ry").unwrap(), &[1.0 + rng.f64()], &[qubit]).unwrap();
    }
    for _ in 0..num_gates {
        let mut kind = kinds[rng.usize(..kinds.len())];
        if rng.usize(..4) == 0 {
            kind = kind.controlled(rng.usize(..=num_qubits - kind.num_qubits()));
        }
        let angle = |_| match rng.choice(&parameters) {
            Some(parameter) if rng.usize(..4) > 0 => parameter.clone() * (0.5 + rng.f64()),
            _ => Angle::from(6.0 * rng.f64()),
        };
        let angles: Vec<Angle> = (0..kind.num_parameters()).map(angle).collect();
        builder.parametric_gate(kind, &angles, &some_qubits(num_qubits, kind.num_qubits(), rng)).unwrap();
    }
    builder
}

fn random_observable(num_qubits: usize, num_terms: usize, rng: &mut Rng) -> Observable {
    // Most strings have no X or Y, so that many share their flips.
    let term = |number: usize| {
        let alphabet = if number.is_multiple_of(3) { "IIXYZ" } else { "IIIZ" };
        let letters: String =
            (0..num_qubits).filter_map(|_| rng.choice(alphabet.as_bytes())).map(|&b| b as char).collect();
        (letters, rng.f64() - 0.5)
    };
    Observable::from_strings((0..num_terms).map(term)).unwrap()
}

fn resources(options: &JobOptions) -> Resources {
    Resources::new(options.network_options()).unwrap()
}

fn state_after(num_qubits: usize, gates: &[Gate], options: &JobOptions) -> StateVector {
    let mut state = StateVector::zeros(num_qubits, options).unwrap();
    state.apply(gates, &mut resources(options)).unwrap();
    state
}

fn distance(a: &[Complex64], b: &[Complex64]) -> f64 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| (a - b).norm_sqr()).sum::<f64>().sqrt()
}

fn on_threads(threads: usize) -> JobOptions {
    JobOptions::new().network(NetworkOptions::new().handle(&Device::with_threads("simd", threads).unwrap()))
}

#[test]
fn states_match_at_every_size_and_in_both_types() {
    let mut rng = Rng::with_seed(1);
    for (num_qubits, num_gates) in
        [(1, 0), (1, 9), (2, 30), (5, 200), (9, 200), (10, 100), (13, 50), (15, 25)]
    {
        let circuit = random_circuit(num_qubits, num_gates, 0, &mut rng).finish().unwrap();
        let expected = dense_state(&circuit);
        for (dtype, tolerance) in [(DType::C128, 1e-13), (DType::C64, 1e-5)] {
            let state = state_after(num_qubits, &circuit.gates().unwrap(), &JobOptions::new().dtype(dtype));
            let error = distance(&state.to_vec().unwrap(), &expected);
            assert!(error < tolerance, "{num_qubits} qubits in {dtype}: {error}");
        }
    }
}

/// Small tiles stand in for a large state: each share has several, and some gates have more targets than fit.
#[test]
fn small_tiles_give_the_same_state() {
    let options = JobOptions::new();
    let engine = Engine::new(&options).unwrap();
    let circuit = random_circuit(11, 30, 0, &mut Rng::with_seed(9)).finish().unwrap();
    let gates = circuit.gates().unwrap();
    let expected = dense_state(&circuit);
    for (run_qubits, lane_qubits) in [(1, 0), (3, 1), (4, 2)] {
        let mut state = vec![ZERO; 1 << 11];
        state[0] = ONE;
        let mut support = 0;
        for pass in
            fusion::passes(&gates, &Limits { tile_qubits: 4, run_qubits, lane_qubits, ..Limits::new(11) })
        {
            let sweep = Sweep::new(&pass, 11, &gates);
            let pool = &ScratchPool::default();
            let context =
                Context { engine: &engine, pool, resources: &mut resources(&options), progress: [0.0; 2] };
            sweep.forward(&sweep.tables(&gates), &mut state, support, context).unwrap();
            support |= sweep.flipped;
        }
        assert!(distance(&state, &expected) < 1e-13, "runs of {run_qubits} qubits");
    }
}

#[test]
fn a_state_of_no_qubits_is_the_number_one() {
    let state = state_after(0, &[], &JobOptions::new());
    assert_eq!(state.to_vec().unwrap(), [ONE]);
    assert_eq!(state.tensor().unwrap().item::<Complex64>().unwrap(), ONE);
}

#[test]
fn large_matrices_match() {
    let mut rng = Rng::with_seed(2);
    for (num_qubits, num_targets, is_diagonal) in
        [(9, 3, false), (13, 5, false), (10, 10, false), (11, 9, true)]
    {
        let mut gates = random_circuit(num_qubits, 5, 0, &mut rng).finish().unwrap().gates().unwrap();
        // The gate need not be unitary for this test.
        let order = 1 << num_targets;
        let entry = |row: usize, column: usize| match is_diagonal && row != column {
            true => ZERO,
            false => {
                Complex64::new((row * 7 + column * column) as f64 % 11.0, (row ^ (3 * column)) as f64 % 5.0)
                    / order as f64
            }
        };
        let matrix = crate::matrix::Matrix::from_fn(order, entry);
        let before = state_after(num_qubits, &gates, &JobOptions::new()).to_vec().unwrap();
        gates.push(Gate { qubits: some_qubits(num_qubits, num_targets, &mut rng).into(), matrix });
        let after = state_after(num_qubits, &gates, &JobOptions::new()).to_vec().unwrap();
        assert!(
            distance(&after, &dense_step(&before, &gates[gates.len() - 1])) < 1e-12,
            "{num_targets} targets"
        );
    }
}

#[test]
fn the_network_in_order_of_time_is_right_and_no_wider_than_the_state() {
    let mut rng = Rng::with_seed(8);
    for bit_strings in [&["1"][..], &["*0*"], &["1*00110", "0*00100"], &["010011010"]] {
        let num_qubits = bit_strings[0].len();
        let mut builder = random_circuit(num_qubits, 40, 0, &mut rng);
        for (name, angles) in [("x", &[][..]), ("u", &[1e-9, 2.0, 0.3]), ("p", &[0.4])] {
            let kind = GateKind::named(name).unwrap().controlled(num_qubits - 1);
            builder.gate(kind, angles, &some_qubits(num_qubits, num_qubits, &mut rng)).unwrap();
        }
        let mut gates = builder.finish().unwrap().gates().unwrap();
        gates.retain(|gate| gate.targets().len() == 1 || gate.qubits.len() + 2 <= num_qubits);
        let letters: Vec<&[u8]> = bit_strings.iter().map(|string| string.as_bytes()).collect();
        let ordered = TimeOrdered::new(&gates, ONE, &letters, DType::C128).unwrap();
        let mut network = ordered.contraction.network(NetworkOptions::new()).unwrap();
        assert!(ordered.plan(&mut network, &tn::OptimizerOptions::new()).unwrap().width <= num_qubits as f64);
        let found = ordered.amplitudes(network.run(&tn::Task::value()).unwrap()).unwrap();
        let expected = state_after(num_qubits, &gates, &JobOptions::new()).amplitudes(bit_strings).unwrap();
        assert_eq!(found.shape(), expected.shape());
        assert!(distance(&found.to_vec().unwrap(), &expected.to_vec().unwrap()) < 1e-13, "{bit_strings:?}");
    }
}

#[test]
fn measuring_and_reading_follow_the_amplitudes() {
    let options = JobOptions::new();
    let gates = random_circuit(13, 10, 0, &mut Rng::with_seed(3)).finish().unwrap().gates().unwrap();
    let whole = state_after(13, &gates, &options);
    let amplitudes = whole.to_vec().unwrap();
    for (qubit, outcome) in [(0, false), (12, true)] {
        let keeps = |index: usize| (index >> (12 - qubit) & 1 == 1) == outcome;
        let chance: f64 =
            (0..1 << 13).filter(|&index| keeps(index)).map(|index| amplitudes[index].norm_sqr()).sum();
        let of_one = if outcome { chance } else { 1.0 - chance };
        assert!((whole.probability_of_one(qubit).unwrap() - of_one).abs() < 1e-12);

        let mut collapsed = whole.clone();
        collapsed.collapse(qubit, outcome).unwrap();
        collapsed.apply(&gates[1..14], &mut resources(&options)).unwrap();
        let projected =
            (0..1 << 13).map(|index| if keeps(index) { amplitudes[index] / chance.sqrt() } else { ZERO });
        let expected =
            gates[1..14].iter().fold(projected.collect(), |state: Vec<_>, gate| dense_step(&state, gate));
        assert!(distance(&collapsed.to_vec().unwrap(), &expected) < 1e-12);
    }
    let rows = whole.amplitudes(&["*0000000001*1", "*1000000000*0"]).unwrap();
    let expected = [5, 7, 4101, 4103, 2048, 2050, 6144, 6146].map(|index| amplitudes[index]);
    assert_eq!((rows.shape(), rows.to_vec::<Complex64>().unwrap()), (&[2, 2, 2][..], expected.to_vec()));
}

#[test]
fn gradients_of_all_gates_match_differences() {
    let mut rng = Rng::with_seed(4);
    for (num_qubits, num_gates) in [(1, 0), (1, 8), (3, 40), (8, 80), (13, 20)] {
        let circuit = random_circuit(num_qubits, num_gates, 5, &mut rng).finish().unwrap();
        let observable = random_observable(num_qubits, if num_qubits < 10 { 20 } else { 2 }, &mut rng);
        let values: Vec<f64> = (0..5).map(|_| rng.f64()).collect();
        let direction: Vec<f64> = (0..5).map(|_| rng.f64() - 0.5).collect();
        let along = |step: f64| {
            let moved: Vec<f64> =
                values.iter().zip(&direction).map(|(value, slope)| value + step * slope).collect();
            dense_energy(&circuit.bind(&moved).unwrap(), &observable)
        };
        let [low, high] = [-1e-5, 1e-5].map(along);
        for (dtype, tolerance) in [(DType::C128, 1e-8), (DType::C64, 1e-4)] {
            let options = JobOptions::new().dtype(dtype);
            let mut adjoint = Adjoint::new(&circuit, &observable, &options).unwrap();
            // Angles of zero make gates diagonal, which must leave no trace in later calls.
            adjoint.value(&[0.0; 5], &mut resources(&options)).unwrap();
            let (value, gradient) = adjoint.value_and_gradient(&values, &mut resources(&options)).unwrap();
            let slope: f64 = gradient.iter().zip(&direction).map(|(a, b)| a * b).sum();
            assert!((value - (low + high) / 2.0).abs() < tolerance, "{num_qubits} qubits in {dtype}");
            assert!((slope - (high - low) / 2e-5).abs() < tolerance, "{num_qubits} qubits in {dtype}");
        }
    }
}

/// Layers of turns, each with a parameter of its own, and of `cx` and `rzz` gates.
fn ansatz(num_qubits: usize, num_layers: usize) -> Circuit {
    let mut builder = CircuitBuilder::default();
    builder.add_qubits(num_qubits).unwrap();
    let mut add = |name: &str, qubits: &[usize], number: usize| {
        let kind = GateKind::named(name).unwrap();
        let angles: Vec<_> =
            (0..kind.num_parameters()).map(|_| builder.parameter(&format!("{name}{number}"))).collect();
        builder.parametric_gate(kind, &angles, qubits).unwrap();
    };
    for number in 0..num_layers * num_qubits {
        let qubit = number % num_qubits;
        add("ry", &[qubit], number);
        add(if number % 2 == 0 { "cx" } else { "rzz" }, &[qubit, (qubit + 3) % num_qubits], number);
    }
    builder.finish().unwrap()
}

#[test]
fn gradients_follow_the_parameter_shift_rule() {
    let mut rng = Rng::with_seed(5);
    let circuit = ansatz(5, 3);
    let observable = random_observable(5, 12, &mut rng);
    let values: Vec<f64> = circuit.parameters().iter().map(|_| 6.0 * rng.f64()).collect();
    let options = JobOptions::new();
    let mut adjoint = Adjoint::new(&circuit, &observable, &options).unwrap();
    let gradient = adjoint.value_and_gradient(&values, &mut resources(&options)).unwrap().1;
    for (index, derivative) in gradient.iter().enumerate() {
        let [low, high] = [-FRAC_PI_2, FRAC_PI_2].map(|shift| {
            let mut shifted = values.clone();
            shifted[index] += shift;
            dense_energy(&circuit.bind(&shifted).unwrap(), &observable)
        });
        assert!((derivative - (high - low) / 2.0).abs() < 1e-13, "parameter {index}");
    }
}

#[test]
fn any_number_of_threads_gives_the_same_bits() {
    let circuit = ansatz(14, 1);
    let observable = random_observable(14, 4, &mut Rng::with_seed(6));
    let values = vec![0.7; circuit.parameters().len()];
    let [alone, shared] = [1, 3].map(on_threads).map(|options| {
        let mut adjoint = Adjoint::new(&circuit, &observable, &options).unwrap();
        adjoint.value_and_gradient(&values, &mut resources(&options)).unwrap()
    });
    assert_eq!(alone, shared);
}

#[test]
fn the_memory_limit_is_kept_and_a_run_can_be_cancelled() {
    let circuit = ansatz(20, 1);
    let observable = Observable::from_terms([("Z", [0], 1.0)]).unwrap();
    // One state of 20 qubits takes 16 MiB.
    let limited = |mebibytes: u64| {
        let options = on_threads(1);
        options.clone().network(options.network_options().clone().memory_limit(mebibytes << 20))
    };
    assert!(super::seconds(20, &[], &limited(24)).is_some());
    assert!(
        super::seconds(20, &[], &limited(16)).is_none() && super::seconds(1000, &[], &limited(24)).is_none()
    );
    assert!(Adjoint::seconds(&circuit, &observable, &limited(24)).is_none());
    let refusal = Adjoint::new(&circuit, &observable, &limited(24)).err().unwrap().to_string();
    assert!(refusal.contains("20 qubits needs") && refusal.contains("memory limit"), "{refusal}");

    let cancelled = JobOptions::new().network(NetworkOptions::new().cancel(Arc::new(AtomicBool::new(true))));
    for num_qubits in [3, 13] {
        let gates =
            random_circuit(num_qubits, 1, 0, &mut Rng::with_seed(7)).finish().unwrap().gates().unwrap();
        let outcome =
            StateVector::zeros(num_qubits, &cancelled).unwrap().apply(&gates, &mut resources(&cancelled));
        assert!(matches!(outcome, Err(crate::Error::Tn(tn::Error::Cancelled))));
    }
}
