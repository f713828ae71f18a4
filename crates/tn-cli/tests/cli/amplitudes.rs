//! `tn amplitude` on many strings, with parameters, and on a state vector.

use serde_json::Value;

use crate::Desk;

const NUM_QUBITS: usize = 12;
/// A named method keeps the job from a state vector.
const SEARCH: &str = "--method annealing --samples 1 --threads 1";

/// A folder with an irregular circuit of so many layers, and 400 strings of which some are repeats.
fn desk(num_layers: usize) -> Desk {
    let mut circuit = format!("OPENQASM 2.0; qreg q[{NUM_QUBITS}];");
    for layer in 0..num_layers {
        let stride = [1, 5, 7, 1, 11][layer % 5];
        for pair in 0..NUM_QUBITS / 2 {
            let [a, b] = [2 * pair, 2 * pair + 1]
                .map(|place| (place * stride + layer * layer / 2 + layer) % NUM_QUBITS);
            let (y, x) = ((layer * NUM_QUBITS + pair) as f64).sin_cos();
            circuit +=
                &format!("ry({y}) q[{a}]; rx({x}) q[{b}]; rxx(0.9) q[{a}], q[{b}]; rzz(0.4) q[{a}], q[{b}];");
        }
    }
    let scattered = |row: usize| (row % 390).pow(3) * 7919 % 4093;
    let strings: Vec<String> = (0..400).map(|row| format!("{:012b}\n", scattered(row))).collect();
    let desk = Desk::new();
    desk.write("circuit.qasm", &circuit);
    desk.write("strings.txt", &strings.concat());
    desk
}

fn amplitudes(report: &Value) -> Vec<f64> {
    let pairs = report["amplitudes"].as_array().unwrap();
    pairs.iter().flat_map(|pair| [0, 1].map(|part| pair[part].as_f64().unwrap())).collect()
}

#[track_caller]
fn assert_close(found: &[f64], wanted: &[f64]) {
    assert_eq!(found.len(), wanted.len());
    assert!(found.iter().zip(wanted).all(|(found, wanted)| (found - wanted).abs() < 1e-12));
}

#[test]
fn shared_rows_have_plans_profiles_slices_and_checkpoints() {
    let desk = desk(11);
    let run = |flags: &str| desk.json(&format!("amplitude circuit.qasm --strings strings.txt {flags}"));
    let on_state = run("");
    assert_eq!(on_state["method"], "state_vector");
    let wanted = amplitudes(&on_state);

    let whole = run(&format!("{SEARCH} --min-slices 2 --save-plan plan.json --plot plan.svg --profile"));
    assert_eq!(whole["method"], "contraction");
    assert!(
        whole["profile"].as_array().unwrap().iter().any(|step| step["kernel"] == "pick rows from tables")
    );
    assert_close(&amplitudes(&whole), &wanted);

    let [first, rest] =
        ["..1", "1.."].map(|range| amplitudes(&run(&format!("--plan plan.json --slices {range}"))));
    assert_close(&first.iter().zip(&rest).map(|(a, b)| a + b).collect::<Vec<_>>(), &wanted);
    for _ in 0..2 {
        assert_close(&amplitudes(&run("--plan plan.json --checkpoint run.ckpt")), &wanted);
    }
}

#[test]
fn the_plan_of_a_deep_circuit_is_its_order_of_time() {
    let desk = desk(400);
    let run = |flags: &str| desk.json(&format!("amplitude circuit.qasm 000000000000 010000000011 {flags}"));
    let planned = run("--plan-only --save-plan plan.json");
    assert_eq!(planned["width"], NUM_QUBITS as f64);
    assert_close(&amplitudes(&run("--plan plan.json")), &amplitudes(&run("")));
}

#[test]
fn values_and_a_matrix_product_state_give_the_closed_form() {
    let desk = Desk::new();
    desk.write(
        "pair.qasm",
        "OPENQASM 3; include \"stdgates.inc\"; input float t; qubit[2] q; ry(t) q[0]; cx q[0], q[1];",
    );
    desk.write("strings.txt", "00\n11\n");
    let wanted = [0.3_f64.cos(), 0.0, -0.3_f64.sin(), 0.0];
    for flags in ["00 11", "--strings strings.txt", "--strings strings.txt --mps 2"] {
        assert_close(&amplitudes(&desk.json(&format!("amplitude pair.qasm {flags} --values -0.6"))), &wanted);
    }
    desk.refuses("amplitude pair.qasm 00", &["--values needs 1"]);
    desk.refuses("amplitude pair.qasm --values 1 --strings strings.txt --out strings.txt", &["strings.txt"]);
}
