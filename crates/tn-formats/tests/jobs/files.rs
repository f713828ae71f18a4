//! The samples as people save them, and as they are damaged.

use fastrand::Rng;
use tn_formats::{Circuit, Error, Model, Result};

use crate::sample;

fn text(name: &str) -> String {
    std::fs::read_to_string(sample(name)).unwrap()
}

fn check_saved_forms<T: PartialEq>(name: &str, read: impl Fn(&std::path::Path) -> Result<T>) {
    let (clean, file) = (text(name), tempfile::NamedTempFile::new().unwrap());
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let forms = [
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.replace('\n', " \t\n\n  "),
        clean.replace(' ', "\t"),
        clean.replace(' ', "\u{a0}"),
        format!("\u{feff}\n{}", clean.trim_end()),
    ];
    for (index, bytes) in forms.map(String::into_bytes).into_iter().chain([utf16]).enumerate() {
        std::fs::write(&file, bytes).unwrap();
        assert!(read(file.path()).unwrap() == read(&sample(name)).unwrap(), "form {index} of {name}");
    }
}

#[test]
fn the_way_a_file_is_saved_changes_nothing() {
    check_saved_forms("qaoa.qasm", |path| Circuit::read(path));
    check_saved_forms("teleport.qasm", |path| Circuit::read(path));
    check_saved_forms("grid.qsim", |path| Circuit::read(path));
    check_saved_forms("ising.uai", |path| Model::read(path));
    let model = Model::read(sample("ising.uai")).unwrap();
    check_saved_forms("ising.uai.evid", |path| model.read_evidence(path));
}

#[test]
fn an_error_names_the_file_and_counts_any_line_end_once() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, b"// caf\xe9\r\nqreg q[1];\r\rfoo q;").unwrap();
    let message = Circuit::read(&file).unwrap_err().to_string();
    assert!(message.starts_with(&format!("{}: line 4: ", file.path().display())), "{message}");
}

/// Changes a few words of a text. `try_text` must accept each result or refuse it with a line of the text.
fn fuzz(clean: &str, try_text: impl Fn(&str) -> Result<()>) {
    const ODD: &[&str] = &[
        "",
        "0",
        "1",
        "2",
        "-1",
        "1e308",
        "1e-320",
        "nan",
        "18446744073709551615",
        "é",
        "\0",
        "\n",
        "(",
        ")",
        "[",
        "]",
        "{",
        "}",
        ";",
        ",",
        "\"",
        "//",
        "#",
        "^",
        "/*",
        "reset ",
        "c ",
        "m ",
        "gate ",
        "measure ",
        "ctrl @ ",
        "negctrl(2) @ ",
        "inv @ ",
        "pow(0.5) @ ",
        "if (message != 0) ",
        "else ",
        "for int i in [0:2] ",
        "$",
        "=",
        "!",
    ];
    let mut accepted = 0;
    let pieces: Vec<_> = clean.split_inclusive(|letter: char| !letter.is_alphanumeric()).collect();
    for seed in 0..200 {
        let (mut random, mut changed) = (Rng::with_seed(seed), pieces.clone());
        for _ in 0..random.usize(1..=2) {
            // Files are most varied at their start.
            let end = random.usize(1..=changed.len());
            let (at, from) = (random.usize(..end), if random.bool() { ODD } else { &pieces });
            match random.u8(..8) {
                0 => changed.truncate(at + 1),
                1..4 => changed.insert(at, random.choice(from).unwrap()),
                _ => changed[at] = random.choice(from).unwrap(),
            }
        }
        let changed = changed.concat();
        match try_text(&changed) {
            Ok(()) => accepted += 1,
            Err(Error::Syntax { line, .. }) => assert!((1..=changed.lines().count().max(1)).contains(&line)),
            Err(other) => panic!("{other} in\n{changed}"),
        }
    }
    assert!((1..200).contains(&accepted), "{accepted} changes were accepted of\n{clean}");
}

#[test]
fn damaged_circuits_are_read_or_refused() {
    for name in ["qaoa.qasm", "grid.qsim"] {
        fuzz(&text(name), |text| {
            let circuit = Circuit::parse(text)?;
            circuit.amplitude_network(&["0".repeat(circuit.num_qubits())], None).map(drop)
        });
    }
}

#[test]
fn damaged_openqasm_3_and_observables_are_read_or_refused() {
    const MODIFIED: &str = "OPENQASM 3.0; input float[64] θ; bit[2] c; bit message;
        gate g(a) s, t { gphase(a); negctrl @ pow(-2) @ rx(a ** 2) s, t; }
        ctrl(2) @ inv @ g(sin(θ)) $0, $1, $2, $3; delay[10ns] $0;
        #pragma braket unitary([[0, 1.0im], [0.6 - 0.8im, 0]]) $2
        x $1; c[0] = measure $1; x $1; box { reset $1; }
        for int i in [0:2:4] { if ((~c & 1) != 0 || uint[2](message) < c) rz(i) $0; else measure $0 -> c[1]; }
        pow(0.5) @ x $0;";
    for clean in [MODIFIED, &text("teleport.qasm")] {
        fuzz(clean, |text| Circuit::parse(text).map(|circuit| drop(circuit.check_unitary())));
    }
    fuzz(&text("ansatz.txt"), |text| match tn_formats::parse_observable(text, 6) {
        // JSON's own errors, and those of a whole sum, have no line of this crate's.
        Err(Error::Query(_)) => Ok(()),
        other => other.map(drop),
    });
}

#[test]
fn damaged_models_and_evidence_are_read_or_refused() {
    fuzz(&text("ising.uai"), |text| Model::parse(text)?.conditioned(&[], None).map(drop));
    let model = Model::read(sample("ising.uai")).unwrap();
    fuzz(&text("ising.uai.evid"), |text| model.conditioned(&model.parse_evidence(text)?, None).map(drop));
}
