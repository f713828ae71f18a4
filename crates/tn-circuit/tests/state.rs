//! Expectation values of deep, narrow circuits, as a user asks for them.

use tn::plan::{Method, Path, SlicerOptions};
use tn::{DType, Device, Job, JobOptions, NetworkOptions, OptimizerOptions};
use tn_circuit::{Circuit, CircuitBuilder, GateKind};

const SEARCHED: usize = 6;
/// The circuit has this many more qubits, which no gate touches.
const IDLE: usize = 70;

/// Grover's search for all ones.
fn grover(num_rounds: usize) -> Circuit {
    let mut builder = CircuitBuilder::default();
    builder.add_qubits(SEARCHED + IDLE).unwrap();
    let qubits: Vec<usize> = (0..SEARCHED).collect();
    let steps = ["mark", "h", "x", "mark", "x", "h"].repeat(num_rounds);
    for step in ["h"].into_iter().chain(steps) {
        match GateKind::named(step) {
            Some(kind) => qubits.iter().for_each(|&qubit| builder.gate(kind, &[], &[qubit]).unwrap()),
            None => {
                builder.gate(GateKind::named("z").unwrap().controlled(SEARCHED - 1), &[], &qubits).unwrap()
            }
        }
    }
    builder.finish().unwrap()
}

/// The value of Z on one searched qubit. Half of the strings have a 0 there, and the marked one is not among them.
fn z_after(num_rounds: usize) -> f64 {
    let size = f64::from(1 << SEARCHED);
    let missed = ((2 * num_rounds + 1) as f64 * size.sqrt().recip().asin()).cos().powi(2);
    size * missed / (size - 1.0) - 1.0
}

fn paulis(on_idle: &str) -> String {
    format!("IIZIII{}", on_idle.repeat(IDLE))
}

fn searching(optimizer: OptimizerOptions) -> JobOptions {
    JobOptions::new().optimizer(optimizer)
}

#[test]
fn a_deep_circuit_gives_its_value_in_every_way() {
    let circuit = grover(75);
    let sliced = OptimizerOptions::new().slicing(SlicerOptions::new().min_slices(2));
    let elsewhere = NetworkOptions::new().handle(&Device::naive());
    for (options, tolerance) in [
        (JobOptions::new(), 1e-12),
        (JobOptions::new().dtype(DType::C64), 1e-4),
        (searching(sliced), 1e-12),
        (JobOptions::new().network(elsewhere), 1e-12),
    ] {
        assert!((circuit.expectation(&paulis("Z"), &options).unwrap() - z_after(75)).abs() < tolerance);
    }
    assert_eq!(circuit.expectation(&paulis("X"), &JobOptions::new()).unwrap(), 0.0);
    assert!(circuit.plan_cache().len() <= 2, "only the networks leave plans");
}

#[test]
fn its_plan_needs_no_search_and_can_be_given_back() {
    let circuit = grover(75);
    let job = circuit.expectation_job(&paulis("I"), &JobOptions::new()).unwrap();
    let info = job.plan().unwrap();
    assert_eq!((info.width, info.samples), (SEARCHED as f64, 0));
    assert_eq!(job.profile().unwrap().len(), info.path().len());
    let saved = OptimizerOptions::new().path(Path::Json(info.plan.to_json()));
    for ready in [saved, OptimizerOptions::new().plan(&info.plan)] {
        let again = circuit.expectation_job(&paulis("I"), &searching(ready)).unwrap();
        assert!((again.run().unwrap() - z_after(75)).abs() < 1e-12);
    }
}

#[test]
fn a_plan_for_the_simplified_network_is_still_followed() {
    let circuit = grover(6);
    let simplified = circuit.expectation_network(&paulis("I"), None).unwrap();
    let greedy = OptimizerOptions::new().method(Method::Greedy);
    let plan = simplified.network(NetworkOptions::new()).unwrap().contract_path(&greedy).unwrap().plan;
    for ready in
        [OptimizerOptions::new().plan(&plan), OptimizerOptions::new().path(Path::Json(plan.to_json()))]
    {
        let job = circuit.expectation_job(&paulis("I"), &searching(ready)).unwrap();
        assert_eq!(job.network(NetworkOptions::new()).unwrap().structure(), simplified.structure());
        assert_eq!(job.plan().unwrap().plan, plan);
        assert!((job.run().unwrap() - z_after(6)).abs() < 1e-12);
    }
}
