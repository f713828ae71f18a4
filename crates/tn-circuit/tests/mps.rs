//! Matrix product states against a plain state vector and against closed forms.

#[path = "mps/support.rs"]
mod support;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fastrand::Rng;
use tn::{Complex64, DType, Device, JobOptions, NetworkOptions, Tensor};
use tn_circuit::{Error, GateKind, Mps, MpsOptions, Observable};

use self::support::*;

#[test]
fn with_no_truncation_the_state_is_exact() {
    for seed in 0..28 {
        let mut rng = Rng::with_seed(seed);
        let num_qubits = 1 + seed as usize % 7;
        let gates = random_gates(num_qubits, 24, seed % 2 == 0, &mut rng);
        let mut first = builder(num_qubits, &gates[..16]);
        first.global_phase(0.7).unwrap();
        let (dtype, tolerance) = if seed % 5 == 4 { (DType::C64, 1e-4) } else { (DType::C128, 1e-12) };
        let mut state =
            first.finish().unwrap().mps(&MpsOptions::new(), &JobOptions::new().dtype(dtype)).unwrap();
        state.apply(&circuit(num_qubits, &gates[16..])).unwrap();
        let expected: Vec<_> =
            simulated(num_qubits, &gates).iter().map(|a| a * Complex64::cis(0.7)).collect();
        assert_close(&vector(&state), &expected, tolerance);
        assert!(1.0 - state.fidelity() < tolerance * tolerance);
    }
}

#[test]
fn a_device_without_factorisations_says_so() {
    let options = JobOptions::new().network(NetworkOptions::new().handle(&Device::naive()));
    let result = circuit(2, &ghz(&[0, 1])).mps(&MpsOptions::new(), &options);
    assert_refused(result, "factoris");
}

#[test]
fn questions_are_answered_in_the_users_order() {
    for seed in 0..4 {
        let mut rng = Rng::with_seed(seed);
        let [gates, other_gates] = [0; 2].map(|_| random_gates(6, 20, false, &mut rng));
        let state = exact_mps(6, &gates);
        let other = exact_mps(6, &other_gates);
        assert_ne!(state.qubit_order(), other.qubit_order());
        let expected = simulated(6, &gates);
        let overlap = inner(&expected, &simulated(6, &other_gates));
        assert_close(&[state.overlap(&other).unwrap()], &[overlap], 1e-12);

        let found = state.amplitudes(&["1*01*0", "0*11*1", "1*01*0", "1*00*0"]).unwrap();
        assert_eq!(found.shape(), [4, 2, 2]);
        let indices =
            [0b100100, 0b001101, 0b100100, 0b100000].map(|base| [0, 2, 16, 18].map(|open| base + open));
        let picked: Vec<_> = indices.as_flattened().iter().map(|&index| expected[index]).collect();
        assert_close(&elements(&found), &picked, 1e-12);
        assert_close(
            &elements(&state.amplitudes(&["000011", "110000"]).unwrap()),
            &[expected[3], expected[48]],
            1e-12,
        );

        let mut terms = vec![("IIIIII".to_owned(), 0.25)];
        terms.extend(
            (0..20).map(|_| ((0..6).map(|_| b"IIIXYZ"[rng.usize(..6)] as char).collect(), rng.f64())),
        );
        let value = |(letters, weight): &(String, f64)| {
            let pauli =
                |(qubit, letter)| Some(([X, Y, Z]["XYZ".find::<char>(letter)?].to_vec(), vec![qubit]));
            let paulis: Vec<Gate> = letters.chars().enumerate().filter_map(pauli).collect();
            weight * inner(&expected, &applied(expected.clone(), &paulis)).re
        };
        let sum: f64 = terms.iter().map(value).sum();
        assert!((state.expectation(&Observable::from_strings(terms).unwrap()).unwrap() - sum).abs() < 1e-12);
    }
}

#[test]
fn tensors_are_canonical_and_come_back_in_any_gauge() {
    let gates = random_gates(5, 20, false, &mut Rng::with_seed(3));
    let mut state = Mps::zeros(5, &MpsOptions::new(), &JobOptions::new()).unwrap();
    state.apply(&circuit(5, &gates)).unwrap();
    assert_ne!(state.qubit_order(), [0, 1, 2, 3, 4]);
    for centre in [0, 2, 4] {
        let mut tensors = state.canonical_tensors(centre).unwrap();
        for (qubit, tensor) in tensors.iter().enumerate() {
            let expression = if qubit < centre { "asb,asc->bc" } else { "bsa,csa->bc" };
            let gram = tn::einsum(expression, [&tensor.conj().unwrap(), tensor]).unwrap();
            let identity = Tensor::eye(gram.shape()[0], DType::C128, gram.device()).unwrap();
            if qubit != centre {
                assert_close(&elements(&gram), &elements(&identity), 1e-12);
            }
        }
        tensors[1] = (&tensors[1] * 1e80).unwrap();
        let copy = Mps::from_tensors(tensors, &MpsOptions::new(), &JobOptions::new()).unwrap();
        assert_close(&vector(&copy), &simulated(5, &gates), 1e-12);
    }
}

#[test]
fn entropies_count_the_bell_pairs_across_each_cut() {
    let gates = [ghz(&[0, 5]), ghz(&[1, 3]), ghz(&[2, 6])].concat();
    let state = exact_mps(7, &gates);
    assert_eq!(state.bond_extents().into_iter().max(), Some(2));
    let entropies: Vec<Complex64> = state.entropies().unwrap().into_iter().map(Into::into).collect();
    assert_close(&entropies, &[1.0, 2.0, 3.0, 2.0, 2.0, 1.0].map(Into::into), 1e-12);

    // In the chain's own order, each bond is inside one pair or between two.
    let tensors = state.tensors_in_chain_order().unwrap();
    for (bond, entropy) in state.entropies_in_chain_order().unwrap().into_iter().enumerate() {
        assert!((entropy.exp2() - tensors[bond].shape()[2] as f64).abs() < 1e-12);
    }
}

#[test]
fn a_shuffled_line_is_found_and_simple_states_keep_small_bonds() {
    let mut line: Vec<usize> = (0..24).collect();
    Rng::with_seed(1).shuffle(&mut line);
    let mut state = exact_mps(24, &ghz(&line));
    assert!(state.qubit_order() == line || state.qubit_order().iter().eq(line.iter().rev()));
    assert_eq!(state.bond_extents(), [2; 23]);

    // Each gate is its own inverse, so this leads back to a product state.
    state.apply(&circuit(24, &ghz(&line).into_iter().rev().collect::<Vec<_>>())).unwrap();
    assert_eq!(state.bond_extents(), [1; 23]);
    assert_close(&elements(&state.amplitudes(&["0".repeat(24)]).unwrap()), &[ONE], 1e-12);
}

#[test]
fn a_swap_on_its_own_only_exchanges_two_names() {
    let mut gates = brickwork(4, 3, &mut Rng::with_seed(1));
    let mut state = exact_mps(4, &gates);
    let swaps = [(swap(), vec![0, 1]), (swap(), vec![3, 1])];
    swaps.chunks(1).for_each(|swap| state.apply(&circuit(4, swap)).unwrap());
    assert_eq!(state.qubit_order(), [3, 0, 2, 1]);
    gates.extend(swaps);
    assert_close(&vector(&state), &simulated(4, &gates), 1e-12);
}

#[test]
fn gates_on_neighbours_leave_the_users_order() {
    let mut rng = Rng::with_seed(6);
    let gates: Vec<Gate> = [0, 2, 4, 1, 3]
        .repeat(2)
        .into_iter()
        .map(|first| (unitary(2, &mut rng), vec![first + 1, first]))
        .collect();
    let state = exact_mps(6, &gates);
    assert_eq!(state.qubit_order(), [0, 1, 2, 3, 4, 5]);
    assert_close(&vector(&state), &simulated(6, &gates), 1e-12);
}

/// With a cutoff, tall matrices of 32 columns and more are split by their Gram matrix.
#[test]
fn a_cutoff_bounds_the_error_at_large_bonds() {
    let gates = brickwork(12, 14, &mut Rng::with_seed(4));
    let expected = simulated(12, &gates);
    for cutoff in [1e-12, 1e-7] {
        let limits = MpsOptions::new().discarded_weight_cutoff(cutoff);
        let state = circuit(12, &gates).mps(&limits, &JobOptions::new()).unwrap();
        assert!(state.bond_extents()[5] > 32, "{state:?}");
        let error = 1.0 - inner(&expected, &vector(&state)).norm_sqr();
        let estimate = 1.0 - state.fidelity();
        assert!(estimate < 77.0 * cutoff, "{estimate}");
        assert!((error - estimate).abs() < 0.3 * estimate + 1e-13, "{error} for {estimate}");
    }
}

#[test]
fn a_gate_may_have_many_controls_or_a_large_matrix() {
    let mut gates: Vec<Gate> =
        (0..30).filter(|&qubit| qubit != 11).map(|qubit| (X.to_vec(), vec![qubit])).collect();
    gates.push((hadamard(), vec![29]));
    gates.push((X.to_vec(), (0..30).filter(|&qubit| qubit != 11).chain([11]).collect()));
    let string = format!("{}*{}*", "1".repeat(11), "1".repeat(17));
    let half = 0.5_f64.sqrt();
    let found = elements(&exact_mps(30, &gates).amplitudes(&[string]).unwrap());
    assert_close(&found, &[half, 0.0, 0.0, -half].map(Into::into), 1e-12);

    let mut rng = Rng::with_seed(2);
    let mut gates = brickwork(7, 2, &mut rng);
    gates.push((unitary(5, &mut rng), vec![3, 6, 0, 4, 1, 5]));
    assert_close(&vector(&exact_mps(7, &gates)), &simulated(7, &gates), 1e-12);
}

#[test]
fn one_truncation_keeps_the_largest_schmidt_values_and_the_phase() {
    // The two branches have the weights 0.9 and 0.1.
    let [large, small] = [0.9_f64, 0.1].map(|weight| I * weight.sqrt());
    let pair = circuit(2, &[(vec![large, -small, small, large], vec![0]), (X.to_vec(), vec![0, 1])]);
    let cutoff = |cutoff| MpsOptions::new().discarded_weight_cutoff(cutoff);
    for limits in [MpsOptions::new().max_extent(1), cutoff(0.11)] {
        let whole = pair.mps(&cutoff(0.09), &JobOptions::new()).unwrap();
        assert_eq!((whole.bond_extents(), whole.fidelity()), (vec![2], 1.0));
        let from_tensors = Mps::from_tensors(whole.tensors().unwrap(), &limits, &JobOptions::new());
        for state in [pair.mps(&limits, &JobOptions::new()).unwrap(), from_tensors.unwrap()] {
            assert!((state.fidelity() - 0.9).abs() < 1e-12);
            assert_close(&vector(&state), &[I, ZERO, ZERO, ZERO], 1e-12);
        }
    }
}

#[test]
fn the_estimate_follows_the_true_fidelity_on_any_number_of_threads() {
    let gates = brickwork(10, 14, &mut Rng::with_seed(5));
    let expected = simulated(10, &gates);
    for extent in [4, 10] {
        let run = |threads| {
            let network = NetworkOptions::new().handle(&Device::with_threads("simd", threads).unwrap());
            let limits = MpsOptions::new().max_extent(extent);
            circuit(10, &gates).mps(&limits, &JobOptions::new().network(network)).unwrap()
        };
        let [state, threaded] = [1, 3].map(run);
        let found = vector(&state);
        assert_close(&vector(&threaded), &found, 1e-10);
        assert_eq!(threaded.sample(300, 1).unwrap(), state.sample(300, 1).unwrap());
        assert_eq!(state.bond_extents().into_iter().max(), Some(extent));
        assert!((inner(&found, &found).re - 1.0).abs() < 1e-12);
        let fidelity = inner(&expected, &found).norm_sqr();
        assert!(fidelity < 0.999, "{fidelity}");
        assert!((state.fidelity().ln() / fidelity.ln() - 1.0).abs() < 0.3, "{state:?} has {fidelity}");
    }
}

/// In a W state, each of these gates loses only its own small branch. Together those branches are the whole state.
#[test]
fn truncations_that_run_together_never_remove_the_whole_state() {
    let num_pairs = 16;
    let mut tensors = Vec::new();
    for qubit in 0..2 * num_pairs {
        // The bond says whether the excitation has come yet. Only the first qubit of a pair may hold it.
        let here = if qubit % 2 == 0 { 1.0 } else { 0.0 };
        let site = Tensor::from_vec(vec![1.0, 0.0, 0.0, here, 0.0, 1.0, 0.0, 0.0], &[2, 2, 2]).unwrap();
        let site = if qubit == 0 { site.narrow(0, 0..1).unwrap() } else { site };
        tensors.push(if qubit + 1 == 2 * num_pairs { site.narrow(2, 1..2).unwrap() } else { site });
    }
    let limits = MpsOptions::new().max_extent(2);
    let mut state = Mps::from_tensors(tensors, &limits, &JobOptions::new()).unwrap();
    let copies: Vec<Gate> = (0..num_pairs).map(|pair| (X.to_vec(), vec![2 * pair, 2 * pair + 1])).collect();
    state.apply(&circuit(2 * num_pairs, &copies)).unwrap();

    let string = |pair: usize| format!("{}11{}", "00".repeat(pair), "00".repeat(num_pairs - 1 - pair));
    let amplitudes = elements(&state.amplitudes(&(0..num_pairs).map(string).collect::<Vec<_>>()).unwrap());
    let fidelity = amplitudes.iter().sum::<Complex64>().norm_sqr() / num_pairs as f64;
    assert!(fidelity > 0.1 && (state.fidelity() - fidelity).abs() < 0.05, "{state:?} has {fidelity}");
}

#[test]
fn shots_follow_the_probabilities() {
    let gates = random_gates(5, 25, false, &mut Rng::with_seed(7));
    let state = exact_mps(5, &gates);
    let shots = 4000;
    let (from_circuit, fidelity) =
        circuit(5, &gates).sample_mps(shots, 2, &MpsOptions::new(), &JobOptions::new()).unwrap();
    assert_eq!(fidelity, 1.0);
    for counts in [state.sample(shots, 1).unwrap().counts(), from_circuit.counts()] {
        for (index, amplitude) in simulated(5, &gates).iter().enumerate() {
            let expected = shots as f64 * amplitude.norm_sqr();
            let count = counts.get(&format!("{index:05b}")).copied().unwrap_or(0);
            assert!(
                (count as f64 - expected).abs() <= 4.5 * expected.sqrt(),
                "{index}: {count} for {expected}"
            );
        }
    }
    assert_ne!(state.sample(50, 1).unwrap(), state.sample(50, 2).unwrap());
    assert_eq!(state.sample(0, 1).unwrap().num_shots(), 0);
}

/// The probability of each string is 2⁻⁴⁰⁰, of which even the root is below the range of single precision.
#[test]
fn long_chains_do_not_underflow() {
    let gates: Vec<Gate> = (0..400).map(|qubit| (hadamard(), vec![qubit])).collect();
    let state = circuit(400, &gates).mps(&MpsOptions::new(), &JobOptions::new().dtype(DType::C64)).unwrap();
    let samples = state.sample(4, 1).unwrap();
    let ones: usize =
        samples.bits().chunks(400).flat_map(|row| &row[320..]).map(|&bit| usize::from(bit)).sum();
    assert!((120..200).contains(&ones), "{ones}");
    let all = Observable::from_strings([("X".repeat(400), 1.0)]).unwrap();
    assert!((state.expectation(&all).unwrap() - 1.0).abs() < 1e-3);
}

#[test]
fn a_measurement_projects_the_state_and_gates_go_on() {
    let mut outcomes = Vec::new();
    for seed in 0..4 {
        let mut rng = Rng::with_seed(seed);
        let mut state = Mps::zeros(5, &MpsOptions::new(), &JobOptions::new()).unwrap();
        let mut expected = simulated(5, &[]);
        for _ in 0..3 {
            let gates = random_gates(5, 10, seed == 0, &mut rng);
            state.apply(&circuit(5, &gates)).unwrap();
            expected = applied(expected, &gates);
            for qubit in [rng.usize(..5), rng.usize(..5)] {
                let outcome = state.measure(qubit, rng.u64(..)).unwrap();
                outcomes.push(outcome);
                let projector = if outcome { [ZERO, ZERO, ZERO, ONE] } else { [ONE, ZERO, ZERO, ZERO] };
                expected = applied(expected, &[(projector.to_vec(), vec![qubit])]);
                let norm = inner(&expected, &expected).re.sqrt();
                expected.iter_mut().for_each(|amplitude| *amplitude /= norm);
            }
            assert_close(&vector(&state), &expected, 1e-11);
        }
    }
    assert!(outcomes.contains(&true) && outcomes.contains(&false));
}

#[test]
fn a_teleported_qubit_keeps_its_probabilities() {
    let named = |name| GateKind::named(name).unwrap();
    let mut builder = builder(4, &ghz(&[3, 1]));
    builder.add_bits(4).unwrap();
    builder.gate(named("ry"), &[2.0 * 0.2_f64.sqrt().asin()], &[0]).unwrap();
    builder.gate(named("cx"), &[], &[0, 3]).unwrap();
    builder.gate(named("h"), &[], &[0]).unwrap();
    for (bit, (qubit, correction)) in [(3, "x"), (0, "z")].into_iter().enumerate() {
        builder.measure(qubit, Some(bit)).unwrap();
        builder.begin_if(&[(bit, true)]).unwrap();
        builder.gate(named(correction), &[], &[1]).unwrap();
        builder.end_if().unwrap();
    }
    builder.reset(3).unwrap();
    builder.measure(1, Some(2)).unwrap();
    builder.measure(3, Some(3)).unwrap();
    let circuit = builder.finish().unwrap();
    let (samples, fidelity) = circuit.sample_mps(2000, 1, &MpsOptions::new(), &JobOptions::new()).unwrap();
    assert_eq!(fidelity, 1.0);
    for (column, expected) in [0.5, 0.5, 0.2, 0.0].into_iter().enumerate() {
        let mean = samples.bits().chunks(4).map(|row| f64::from(row[column])).sum::<f64>() / 2000.0;
        assert!((mean - expected).abs() <= 0.15 * expected, "column {column} has the mean {mean}");
    }
    let (_, fidelity) =
        circuit.sample_bits_mps(10, 1, &MpsOptions::new().max_extent(1), &JobOptions::new()).unwrap();
    assert!(fidelity < 0.51);
    assert_refused(circuit.mps(&MpsOptions::new(), &JobOptions::new()), "can only be sampled");
}

#[test]
fn a_call_that_fails_leaves_the_state_as_it_was() {
    let mut rng = Rng::with_seed(1);
    let mut state =
        circuit(12, &brickwork(12, 2, &mut rng)).mps(&MpsOptions::new(), &limited(40_000)).unwrap();
    let string = ["0101********"];
    let before = elements(&state.amplitudes(&string).unwrap());
    let deep = circuit(12, &brickwork(12, 20, &mut rng));
    assert_refused(state.apply(&deep), "a bond of up to");
    assert_refused(state.amplitudes(&["*".repeat(12)]), "memory limit");
    assert_refused(state.sample(1 << 40, 1), "memory limit");

    let flag = Arc::new(AtomicBool::new(true));
    state.watch(&NetworkOptions::new().cancel(Arc::clone(&flag)));
    assert!(matches!(state.apply(&deep), Err(Error::Tn(tn::Error::Cancelled))));
    assert!(matches!(state.sample(10, 1), Err(Error::Tn(tn::Error::Cancelled))));
    flag.store(false, Ordering::Relaxed);
    assert_refused(state.apply(&deep), "memory limit");
    assert_eq!(elements(&state.amplitudes(&string).unwrap()), before);
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let (limits, options) = (MpsOptions::new(), JobOptions::new());
    assert_refused(Mps::zeros(0, &limits, &options), "not 0");
    assert_refused(Mps::zeros(2, &limits.max_extent(0), &options), "max_extent");
    assert_refused(Mps::zeros(2, &limits.discarded_weight_cutoff(f64::NAN), &options), "from 0 to 1");
    assert_refused(Mps::zeros(2, &limits, &JobOptions::new().dtype(DType::F64)), "complex");

    let mut state = Mps::zeros(2, &limits, &options).unwrap();
    assert_refused(state.apply(&circuit(3, &[])), "3 qubits");
    assert_refused(state.overlap(&exact_mps(1, &[])), "1 qubit");
    assert_refused(state.measure(2, 0), "no qubit 2");
    assert_refused(state.canonical_tensors(2), "no qubit 2");
    assert_refused(state.amplitudes(&["012"]), "bit string");
    assert_refused(state.expectation(&Observable::from_terms([("Z", [2], 1.0)]).unwrap()), "qubit 2");

    let cases: [(&[&[usize]], f64, &str); 6] = [
        (&[&[2, 2]], 1.0, "three axes"),
        (&[&[2, 2, 1]], 1.0, "start with a bond of 1"),
        (&[&[1, 2, 2]], 1.0, "end with a bond of 1"),
        (&[&[1, 2, 2], &[3, 2, 1]], 1.0, "right bond is 2"),
        (&[&[1, 2, 1]], f64::NAN, "not finite"),
        (&[&[1, 2, 1]], 0.0, "norm is 0"),
    ];
    for (shapes, value, cause) in cases {
        let tensors =
            shapes.iter().map(|shape| Tensor::full(shape, value, DType::F64, &Device::default()).unwrap());
        assert_refused(Mps::from_tensors(tensors.collect(), &limits, &options), cause);
    }
}
