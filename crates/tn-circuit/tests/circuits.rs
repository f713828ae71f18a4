//! Circuits that are built gate by gate, against closed forms. `tn-formats` checks every gate against a simulator.

use std::f64::consts::FRAC_1_SQRT_2;

use tn::{Complex64, DType, Job, JobOptions, OptimizerOptions, PlanCache};
use tn_circuit::{BuildError, Circuit, CircuitBuilder, GateKind};

fn kind(name: &str) -> GateKind {
    GateKind::named(name).unwrap()
}

fn quick() -> JobOptions {
    JobOptions::new().optimizer(OptimizerOptions::new().samples(1).threads(1))
}

/// The uniform state with a sign for each pair of qubits that are both 1.
fn complete_graph_state(num_qubits: usize) -> Circuit {
    let mut builder = CircuitBuilder::default();
    builder.add_qubits(num_qubits).unwrap();
    for qubit in 0..num_qubits {
        builder.gate(kind("h"), &[], &[qubit]).unwrap();
        for other in 0..qubit {
            builder.gate(kind("z").controlled(1), &[], &[other, qubit]).unwrap();
        }
    }
    builder.finish().unwrap()
}

/// The amplitudes of that state for a bit string, with the first open qubit slowest.
fn graph_amplitudes(bits: &str) -> Vec<f64> {
    if bits.contains('*') {
        return ["0", "1"].iter().flat_map(|bit| graph_amplitudes(&bits.replacen('*', bit, 1))).collect();
    }
    let ones = bits.matches('1').count() as i32;
    vec![(-1_f64).powi(ones * (ones - 1) / 2) * FRAC_1_SQRT_2.powi(bits.len() as i32)]
}

#[test]
fn strings_with_different_open_qubits_come_back_in_order() {
    let circuit = complete_graph_state(4);
    let strings = ["1100", "1*0*", "0001", "*111", "0*1*"];
    let jobs = circuit.amplitude_jobs(&strings, &quick()).unwrap();
    let groups: Vec<_> = jobs.into_iter().map(|(positions, _)| positions).collect();
    assert_eq!(groups, [vec![0, 2], vec![3], vec![1, 4]]);

    let found = circuit.amplitudes_of_each(&strings, &quick()).unwrap();
    assert_eq!(found.len(), strings.len());
    for (bits, found) in strings.iter().zip(found) {
        assert_eq!(found.shape(), vec![2; bits.matches('*').count()]);
        for (found, wanted) in found.to_vec::<Complex64>().unwrap().iter().zip(graph_amplitudes(bits)) {
            assert!((found - wanted).norm() < 1e-15, "{bits}");
        }
    }
}

#[test]
fn a_circuit_searches_once_for_each_structure_and_request() {
    let circuit = complete_graph_state(6);
    for bits in ["000000", "101101", "111111"] {
        let found = circuit.clone().amplitudes(&[bits], &quick()).unwrap().to_vec::<Complex64>().unwrap();
        assert!((found[0] - graph_amplitudes(bits)[0]).norm() < 1e-15);
        assert_eq!(circuit.plan_cache().len(), 1);
    }
    circuit.amplitudes(&["00000*"], &quick()).unwrap();
    circuit.amplitudes(&["00000*"], &quick().dtype(DType::C64)).unwrap();
    assert!((circuit.expectation("XZZZZZ", &quick()).unwrap() - 1.0).abs() < 1e-14);
    assert_eq!(circuit.plan_cache().len(), 4);

    let own = PlanCache::new();
    let options = JobOptions::new().optimizer(OptimizerOptions::new().samples(1).cache(own.clone()));
    circuit.amplitudes(&["0000**"], &options).unwrap();
    assert_eq!((own.len(), circuit.plan_cache().len()), (1, 4));
    assert_eq!(circuit, complete_graph_state(6));
}

#[test]
fn a_job_gives_its_plan_and_its_profile() {
    let circuit = complete_graph_state(6);
    let job = circuit.amplitude_job(&["******"], &quick()).unwrap();
    let info = job.plan().unwrap();
    assert_eq!(info.width, 6.0);
    assert!(job.profile().unwrap().len() >= info.path().len());

    let ready = JobOptions::new().optimizer(OptimizerOptions::new().plan(&info.plan));
    let again = circuit.amplitudes(&["******"], &ready).unwrap();
    assert_eq!(again.to_vec::<Complex64>().unwrap(), job.run().unwrap().to_vec::<Complex64>().unwrap());
    assert!(job.answer(Vec::new()).unwrap_err().to_string().contains("not those of the job's task"));
}

#[test]
fn the_builder_refuses_what_does_not_fit_and_stays_as_it_was() {
    let mut builder = CircuitBuilder::default();
    assert_eq!(builder.clone().finish(), Err(BuildError::NoQubits));
    builder.add_qubits(2).unwrap();
    let before = builder.clone().finish();
    for (result, wanted) in [
        (builder.gate(kind("h"), &[], &[2]), "the circuit has no qubit 2"),
        (builder.gate(kind("cx"), &[], &[0]), "a gate takes 2 qubits, not 1"),
        (builder.gate(kind("cx"), &[], &[1, 1]), "a gate acts on qubit 1 twice"),
        (builder.gate(kind("rx"), &[], &[0]), "a gate takes 1 parameter, not 0"),
        (builder.gate(kind("rx"), &[f64::NAN], &[0]), "not finite"),
        (builder.gate(kind("rzz"), &[f64::INFINITY], &[0, 1]), "not finite"),
        (builder.gate(kind("pxz"), &[f64::MAX; 3], &[0]), "too large"),
        (builder.global_phase(f64::INFINITY), "not finite"),
        (builder.measure(7, None), "the circuit has no qubit 7"),
        (builder.reset(7), "the circuit has no qubit 7"),
        (builder.add_qubits(usize::MAX), "more than the limit"),
    ] {
        let message = result.unwrap_err().to_string();
        assert!(message.contains(wanted), "{message}");
    }
    assert_eq!(builder.finish(), before);
}
