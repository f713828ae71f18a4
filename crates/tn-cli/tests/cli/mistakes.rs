//! What new users type. If the intent is plain the program does it, and otherwise it says what to type next.

use tn::{DType, Tensor};

use crate::{Desk, succeeded};

const PRODUCT: &str = "ij,jk->ik";

/// A folder with a small file of every kind.
fn desk() -> Desk {
    let desk = Desk::new();
    let matrix = |rows, columns| Tensor::from_vec(vec![1.5; rows * columns], &[rows, columns]).unwrap();
    desk.save("a.npy", &matrix(2, 3));
    desk.save("b.npy", &matrix(3, 4));
    desk.write(
        "net.json",
        r#"{"inputs": [[0, 1], [1, 2]], "output": [0, 2], "sizes": {"0": 2, "1": 3, "2": 4}}"#,
    );
    desk.write("plan.json", r#"{"path": [[0, 1]], "slices": [[1, 1]]}"#);
    desk.write(
        "bell.qasm",
        "// A pair.\nOPENQASM 2.0;\ninclude \"qelib1.inc\";\nqreg q[2];\nry(1) q[0];\ncx q[0], q[1];\n",
    );
    desk.write("model.uai", "MARKOV 2 2 2 1 2 0 1 4 1 2 3 4");
    desk.write("model.evid", "1 0 1");
    desk.write("bits.txt", "00\n11\n");
    desk.write("terms.txt", "0.5 ZI\n2 XX\n");
    desk.write("empty", "");
    std::fs::create_dir(desk.path("folder")).unwrap();
    desk
}

#[test]
fn a_plain_intent_gives_the_answer_of_the_usual_form() {
    let desk = desk();
    let shapes = "plan ij,jk->ik --shapes 2x3,3x4";
    let product = "contract net.json a.npy b.npy --plan plan.json";
    for (typed, usual) in [
        ("plan ij,jk->ik a.npy b.npy", shapes),
        ("plan a.npy b.npy ij,jk->ik", shapes),
        ("plan ij,jk->ik 2x3 3x4", shapes),
        ("plan --shapes 2X3 3x4 ij,jk->ik", shapes),
        ("plan ij,jk->ik --shapes (2,3),(3,4)", shapes),
        ("plan ij,jk->ik --shapes [[2,3],[3,4]] --time 5ms --max-width 2^20", shapes),
        ("plan plan.json net.json", "plan net.json --plan plan.json"),
        (
            "plan dominoes.json --samples 1 --memory-limit 4 KiB",
            "plan dominoes.json --samples 1 --memory-limit 4096",
        ),
        ("einsum a.npy b.npy net.json plan.json --slices 1:3", &format!("{product} --slices 1..3")),
        ("amplitude 00,11 bell.qasm", "amplitude bell.qasm 00 11"),
        ("amplitude bell.qasm bits.txt", "amplitude bell.qasm 00 11"),
        ("amplitude bell.qasm 11 --max-extent 1", "amplitude bell.qasm 11 --mps 1"),
        ("expect bell.qasm terms.txt", "expect bell.qasm --observable terms.txt"),
        ("sample bell.qasm 1e2", "sample bell.qasm --shots 100"),
        ("infer model.evid model.uai", "infer model.uai --evidence model.evid"),
        ("infer model.uai 0=1", "infer model.uai --evidence model.evid"),
        ("infer --observe 0=1 1=0 model.uai", "infer model.uai --observe 0=1,1=0"),
        ("infer --query 1 0 model.uai", "infer model.uai --query 1,0"),
        ("infer model.uai --most-probable", "infer model.uai --map"),
    ] {
        let answer = |words| {
            let mut report = desk.json(words);
            report.as_object_mut().unwrap().retain(|key, _| !key.ends_with("seconds"));
            report
        };
        assert_eq!(answer(typed), answer(usual), "{typed}");
    }
    let value = desk.json("expect bell.qasm X0 X1")["value"].as_f64().unwrap();
    assert!((value - 1_f64.sin()).abs() < 1e-12);
}

#[test]
fn samples_that_may_be_meant_as_draws_get_a_note() {
    let desk = desk();
    let notes = |flags| succeeded(desk.command(&format!("infer model.uai {flags}")).output().unwrap()).1;
    assert!(notes("--samples 3").contains("--draw 3"));
    assert_eq!(notes("--samples 3 --draw 2") + &notes("--samples 3 --plan-only"), "");
}

#[test]
fn a_result_that_a_plan_does_not_write_gets_a_note() {
    let desk = desk();
    let output = desk.command("amplitude bell.qasm 00 --plan-only --out result.npy").output().unwrap();
    assert!(succeeded(output).1.contains("--out is not written"));
}

#[test]
fn the_tips_for_a_negative_weight_lead_to_the_answer() {
    let desk = desk();
    desk.refuses("expect bell.qasm -0.5 Z0 --seed 1", &["goes last"]);
    desk.refuses("expect bell.qasm -- Z0 --seed 1", &["put them all before it"]);
    let answer = succeeded(desk.command("expect bell.qasm --seed 1 --").arg("-0.5 Z0").output().unwrap()).0;
    assert!((answer.trim().parse::<f64>().unwrap() + 0.5 * 1_f64.cos()).abs() < 1e-12);
}

#[test]
fn a_saved_plan_is_shown_and_plotted_as_it_is() {
    let desk = desk();
    let found = desk.json("plan dominoes.json --samples 1 --min-slices 4 -o saved.json --plot first.svg");
    assert_eq!(desk.json("plan dominoes.json --plan saved.json --plot second.svg"), found);
    let picture = |name| std::fs::read_to_string(desk.path(name)).unwrap();
    assert_eq!(picture("first.svg"), picture("second.svg"));
    desk.refuses(
        "plan dominoes.json --plan saved.json --no-slicing",
        &[" slices of width", "--no-slicing", "drop"],
    );

    // The intermediate takes 8 TB, so this plan was made for a larger machine.
    desk.write("large.json", r#"{"path": [[0, 1], [0, 1]]}"#);
    let large = "plan i,j,ij-> --shapes 1000000,1000000,1000000x1000000 --plan large.json";
    assert_eq!(desk.json(large)["num_slices"], 1);
    assert!(desk.json(&format!("{large} --memory-limit 1GiB"))["num_slices"].as_u64().unwrap() > 1);
}

#[test]
fn a_plan_takes_its_element_type_from_the_operands() {
    let desk = desk();
    desk.save("wide.npy", &desk.load("b.npy").cast(DType::C128).unwrap());
    let bytes = |operands| desk.json(&format!("plan {PRODUCT} {operands}"))["peak_bytes"].clone();
    assert_eq!(bytes("a.npy wide.npy"), bytes("--shapes 2x3,3x4 --dtype complex128"));
    assert_ne!(bytes("a.npy wide.npy"), bytes("a.npy b.npy"));
}

#[test]
fn a_file_in_the_wrong_place_is_named_with_its_use() {
    let desk = desk();
    desk.write("bare.json", r#"{"inputs": [[0]], "output": []}"#);
    for (words, causes) in [
        ("plan bell.qasm", ["a quantum circuit, not a tensor network", "tn amplitude bell.qasm"]),
        ("plan model.uai", ["a graphical model", "tn infer model.uai"]),
        ("plan plan.json --plot tree.svg", ["this is a plan", "tn plan NETWORK --plan plan.json"]),
        ("plan dominoes.npz", ["a NumPy file", "before the operands"]),
        ("plan dominos.json", ["no such file", "did you mean dominoes.json?"]),
        ("plan net", ["no such file", "did you mean net.json?"]),
        ("plan bare.json", ["sizes", "looks like"]),
        ("plan folder", ["a folder", "JSON file"]),
        ("contract i-> empty", ["is empty", "numpy.save"]),
        (
            "contract net.json a.npy b.npy --plan net.json",
            ["a tensor network, not a plan", "tn plan net.json"],
        ),
        ("amplitude model.uai 00", ["a graphical model, not a quantum circuit", "tn infer"]),
        ("amplitude bell.qasm --strings 00", ["no such file", "a bit string on each line"]),
        ("amplitude bell.qasm a.npy b.npy", ["a.npy is a file", "in quotes"]),
        ("expect bell.qasm --observable bell.qasm", ["a quantum circuit", "--observable takes"]),
        ("infer bell.qasm", ["a quantum circuit, not a graphical model", "tn sample bell.qasm"]),
        ("infer model.uai --evidence terms.txt", ["line 1", "--observe"]),
        ("infer model.uai --map model.evid", ["model.evid", "after --evidence"]),
        ("contract net.json a.npy b.npy result.npy", ["no such file", "after --out"]),
        ("bell.qasm", ["subcommand", "tn sample bell.qasm"]),
    ] {
        desk.refuses(words, &causes);
    }
}

#[test]
fn a_refusal_names_the_next_thing_to_type() {
    let desk = desk();
    desk.write("reset.qasm", "qreg q[1]; h q[0]; reset q[0];");
    for (words, causes) in [
        ("plan ij,jk- --shapes 2x3,3x4", ["redirection", "in quotes"]),
        ("plan ij,jk->ik --shapes 2,3,3,4", ["got 4", "an x between extents"]),
        ("plan net.json --memory-limit 8", ["8 B", "a unit"]),
        ("plan dominoes.json --samples 1 --no-slicing --memory-limit 2KB", ["too low", "--memory-limit"]),
        ("plan net.json --max-width 1 --no-slicing", ["invalid --max-width", "would do is 3"]),
        ("plan net.json --time soon", ["seconds", "5min"]),
        ("plan net.json --profile", ["`tn contract`", "not of `tn plan`"]),
        ("contract ij,jk->ik b.npy a.npy", ["label 'j'", "[3, 4] in b.npy, [2, 3] in a.npy"]),
        ("contract net.json a.npy", ["2 operands", "[2, 3] in a.npy"]),
        ("contract net.json", ["OPERANDS", "--random"]),
        ("contract net.json --random --slices 0..1", ["--plan", "--save-plan"]),
        ("contract net.json --random --plan plan.json --slices 0..9", ["0..3", "--min-slices"]),
        ("contract net.json --random --plan plan.json --time 1", ["--time", "needs no search"]),
        ("contract net.json --random --device gpu", ["cuda:N", "tn devices"]),
        ("amplitude bell.qasm 0 1", ["one word", "write 01"]),
        ("amplitude bell.qasm ZZ", ["Pauli string", "tn expect"]),
        ("amplitude reset.qasm 0", ["no single final state", "tn sample"]),
        ("expect bell.qasm Z", ["2 qubit", "'Z0 Z1'"]),
        ("expect bell.qasm ZZ+XX", ["no Pauli product", "--observable"]),
        ("expect bell.qasm ZZ --out value.npy", ["--out", "> FILE"]),
        ("sample bell.qasm --samples 100", ["--shots 1000", "trials of the search"]),
        ("sample bell.qasm --shots 1.000", ["whole number", "1e6"]),
        ("sample bell.qasm 01", ["'01'", "tn help sample"]),
        ("marginal bell.qasm 2", ["no qubit 2", "counted from 0"]),
        ("infer model.uai --over 0", ["--map", "--query"]),
    ] {
        desk.refuses(words, &causes);
    }
}
