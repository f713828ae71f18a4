//! Every flag and JSON key that has been released. A release adds to these tests, and nothing leaves them.

use serde_json::{Value, json};

use crate::Desk;

/// Between them, these have every search flag and every word that one takes.
const SEARCHES: [&str; 7] = [
    "--time 0.01 --threads 1 --seed 3 --minimize flops --method auto --memory-limit 1GiB",
    "--samples 1 --minimize time --method exact --memory-limit 50% --max-width 20 --min-slices 2",
    "--no-slicing --method greedy --dtype SINGLE",
    "--method random-greedy --dtype DOUBLE",
    "--method elimination",
    "--method partition",
    "--method annealing",
];
/// Each follows from the one before.
const RUNS: [&str; 2] = [
    "--device simd --save-plan plan.json --plan-only",
    "--plan plan.json --slices 0..1 --checkpoint run.ckpt",
];

fn desk() -> Desk {
    let desk = Desk::new();
    desk.write("circuit.qsim", "2\n0 h 0\n1 cz 0 1\n");
    desk.write("model.uai", "MARKOV 2 2 2 1 2 0 1 4 1 2 3 4");
    desk.write("model.evid", "1 0 1");
    desk
}

/// Whether `found` has all the keys of `sample`, with values of the same kinds. One element stands for a list.
fn conforms(found: &Value, sample: &Value) -> bool {
    match (found, sample) {
        (Value::Object(_), Value::Object(keys)) => {
            keys.iter().all(|(key, sample)| conforms(&found[key], sample))
        }
        (Value::Array(items), Value::Array(sample)) => {
            !items.is_empty() && items.iter().all(|item| conforms(item, &sample[0]))
        }
        (Value::Number(number), Value::Number(sample)) => number.is_f64() == sample.is_f64(),
        (Value::String(_), Value::String(_)) | (Value::Bool(_), Value::Bool(_)) => true,
        _ => false,
    }
}

#[test]
fn released_flags_are_taken() {
    let commands = [
        ("plan ab,bc->ac --shapes 2x3,3x4", "float32", "float64"),
        ("contract ab,bc->ac --random --shapes 2x3,3x4", "float32", "float64"),
        ("amplitude circuit.qsim 0*", "complex64", "complex128"),
        ("expect circuit.qsim ZZ", "complex64", "complex128"),
        ("infer model.uai", "float32", "float64"),
    ];
    for (command, single, double) in commands {
        let desk = desk();
        let runs = if command.starts_with("plan") { &[][..] } else { &RUNS };
        for flags in SEARCHES.iter().chain(runs) {
            let flags = flags.replace("SINGLE", single).replace("DOUBLE", double);
            assert!(desk.json(&format!("{command} {flags}"))["log2_cost"].is_number(), "{command} {flags}");
        }
    }
    let desk = desk();
    for words in [
        "plan ab,bc->ac --shapes 2x3,3x4 --out plan.json --plot plan.svg --steps",
        "contract ab,bc->ac --random --shapes 2x3,3x4 --repeat 2 --profile --autotune --out result.npy",
        "amplitude circuit.qsim 00 01 --out result.npy",
        "devices",
        "check --device simd --help",
        "--version",
    ] {
        assert!(!desk.run(words).is_empty(), "{words}");
    }
}

#[test]
fn released_json_keys_are_given() {
    let plan = json!({"log2_cost": 0.0, "width": 0.0, "num_slices": 0, "peak_bytes": 0});
    let step = json!({
        "step": 0, "kernel": "", "batch": 0.0, "m": 0.0, "n": 0.0, "k": 0.0, "executions": 0,
        "seconds": 0.0, "flops": 0.0, "bytes": 0.0, "floor_seconds": 0.0,
    });
    let contract =
        json!({"backend": "", "plan_seconds": 0.0, "seconds": [0.0], "value": 0.0, "profile": [step]});
    let cases = [
        ("plan ab,bc->ac --shapes 2x3,3x4", json!({})),
        ("contract ab,ab-> --random --shapes 2x3,2x3 --profile", contract),
        ("contract a,a-> --random --shapes 2,2 --dtype complex64", json!({"value": [0.0]})),
        ("amplitude circuit.qsim 00 01", json!({"amplitudes": [[0.0]]})),
        ("amplitude circuit.qsim 0*", json!({"amplitudes": [[[0.0]]]})),
        ("expect circuit.qsim ZZ", json!({"value": 0.0})),
        (
            "infer model.uai --evidence model.evid --marginals",
            json!({"log10_z": 0.0, "zero_probability": false, "marginals": [[0.0]]}),
        ),
    ];
    let desk = desk();
    for (words, sample) in cases {
        let report = desk.json(words);
        assert!(conforms(&report, &plan) && conforms(&report, &sample), "{words}: {report}");
    }
}
