//! OpenQASM 3 programs, each against a plain circuit in OpenQASM 2 or a matrix that is written out.

use std::f64::consts::{FRAC_1_SQRT_2, PI};

use tn::Complex64;
use tn_formats::Circuit;

use crate::{amplitudes, assert_close, state};

/// Gates that leave three qubits in a state with no symmetry.
const PREPARE: &str = "u(1, 2, 3) q[0]; u(2, 1, 0) q[1]; u(0.7, -1, 0) q[2]; cx q[0], q[1]; ry(1) q[1];";

/// Checks that `written` does what `plain` does, times `exp(i phase)`.
#[track_caller]
fn check(written: &str, plain: &str, phase: f64) {
    let found = state(&format!("OPENQASM 3.0; include \"stdgates.inc\"; qubit[3] q; {PREPARE}\n{written}"));
    let wanted = state(&format!("OPENQASM 2.0; qreg q[3]; {PREPARE} {plain}"));
    let wanted: Vec<_> = wanted.iter().map(|amplitude| amplitude * Complex64::cis(phase)).collect();
    assert_close(&found, &wanted, written);
}

#[test]
fn controls_apply_to_gates_definitions_and_phases() {
    check("ctrl @ rx(1) q[2], q[0];", "crx(1) q[2], q[0];", 0.0);
    check("ctrl(2) @ x q[1], q[2], q[0];", "ccx q[1], q[2], q[0];", 0.0);
    check("negctrl @ ctrl @ z q[0], q[1], q[2];", "x q[0]; ccz q[0], q[1], q[2]; x q[0];", 0.0);
    check("gphase(0.5); ctrl @ gphase(1) q[1];", "p(1) q[1];", 0.5);
    check("negctrl @ gphase(1) q[1];", "p(-1) q[1];", 1.0);
    check(
        "gate g(θ) a, b { gphase(θ); negctrl @ h a, b; } ctrl @ g(2) q[2], q[0], q[1];",
        "p(2) q[2]; x q[0]; ry(-pi/4) q[1]; ccz q[2], q[0], q[1]; ry(pi/4) q[1]; x q[0];",
        0.0,
    );
}

#[test]
fn integer_powers_repeat_or_undo_a_gate() {
    let gate = "gate g a, b { t a; gphase(0.25); inv @ crx(1) a, b; h a; }";
    let forward = "t q[0]; crx(-1) q[0], q[1]; h q[0];";
    let backward = "h q[0]; crx(1) q[0], q[1]; tdg q[0];";
    check(&format!("{gate} inv @ g q[0], q[1];"), backward, -0.25);
    check(&format!("{gate} pow(3) @ g q[0], q[1];"), &forward.repeat(3), 0.75);
    check(&format!("{gate} inv @ pow(-2) @ g q[0], q[1];"), &forward.repeat(2), 0.5);
    check(&format!("{gate} pow(0) @ g q[0], q[1];"), "", 0.0);
    check("gate turn(n) a { pow(n) @ t a; } turn(2) q;", "s q;", 0.0);
}

#[test]
fn fractional_powers_take_the_principal_branch() {
    check("pow(0.5) @ x q[0]; pow(1/4) @ z q[1];", "sx q[0]; t q[1];", 0.0);
    check("inv @ pow(0.5) @ z q[0]; pow(0.5) @ inv @ z q[1];", "sdg q[0]; s q[1];", 0.0);
    check("pow(0.3) @ ry(2) q[0]; pow(0.5) @ p(5) q[1];", "ry(0.6) q[0]; p(2.5 - pi) q[1];", 0.0);
    check("pow(-0.5) @ ctrl @ x q[2], q[0];", "csxdg q[2], q[0];", 0.0);
    check("pow(0.5) @ iswap q[2], q[0];", "sqisw q[2], q[0];", 0.0);
    check("pow(0.5) @ gphase(4); ctrl @ pow(0.25) @ gphase(2) q[0];", "p(0.5) q[0];", 2.0 - PI);
    let body = "cx a, c; u(1, 2, 3) b; cswap b, a, c; h a;";
    let plain = "cx q[2], q[1]; u(1, 2, 3) q[0]; cswap q[0], q[2], q[1]; h q[2];";
    check(&format!("gate g a, b, c {{ {body} }} pow(3) @ pow(1/3) @ g q[2], q[0], q[1];"), plain, 0.0);
}

#[test]
fn loops_boxes_and_delays_are_unrolled() {
    check("for int _ in [0:2] { t q[0]; }", "t q[0]; s q[0];", 0.0);
    check("for i in [5:-2:0] for int[8] j in {-1, 2} rx(i * j / 10) q[1];", "rx(0.9) q[1];", 0.0);
    check("for uint i in [1:0] x q; for int i in [0:2:-1] x q;", "", 0.0);
    check("box[1ms] { delay[10dt] q[0]; delay[1.5µs] q; h q[2]; } barrier;", "h q[2];", 0.0);
    check("rz(τ / 4 + log(ℇ) + abs(-2) * sign(-3) + arccos(1)) q[0];", "rz(pi / 2 - 1) q[0];", 0.0);
}

/// The matrix of a gate on two qubits, by rows.
fn matrix(call: &str) -> Vec<Complex64> {
    let pairs = "OPENQASM 3; qubit[4] q; h q[0]; h q[1]; cnot q[0], q[2]; cnot q[1], q[3];";
    state(&format!("{pairs}\n{call}")).iter().map(|amplitude| 2.0 * amplitude).collect()
}

#[test]
fn brakets_gates_need_no_definition() {
    check("i q[0]; si q[0]; ti q[1]; v q[2]; vi q[0];", "sdg q[0]; tdg q[1]; sx q[2]; sxdg q[0];", 0.0);
    check("cv q[1], q[0]; ccnot q[2], q[0], q[1];", "csx q[1], q[0]; ccx q[2], q[0], q[1];", 0.0);
    check("phaseshift(1) q[0]; cphaseshift(2) q[0], q[1];", "p(1) q[0]; cp(2) q[0], q[1];", 0.0);
    check("prx(1, 2) q[0]; gpi2(1) q[1];", "r(1, 2) q[0]; r(pi / 2, 1) q[1];", 0.0);
    check("gpi(1) q[0];", "r(pi, 1) q[0];", PI / 2.0);
    for axes in ["xx", "yy", "zz"] {
        check(&format!("{axes}(1) q[0], q[2];"), &format!("r{axes}(1) q[0], q[2];"), 0.0);
    }
    let (o, l, e) = (Complex64::ZERO, Complex64::ONE, Complex64::cis(1.0));
    let (c, s) = (l * 0.5_f64.cos(), Complex64::I * 0.5_f64.sin());
    let hop = |angle: f64| -s * Complex64::cis(angle);
    for (gate, rows) in [
        ("cphaseshift00(1)", [[e, o, o, o], [o, l, o, o], [o, o, l, o], [o, o, o, l]]),
        ("cphaseshift01(1)", [[l, o, o, o], [o, e, o, o], [o, o, l, o], [o, o, o, l]]),
        ("cphaseshift10(1)", [[l, o, o, o], [o, l, o, o], [o, o, e, o], [o, o, o, l]]),
        ("pswap(1)", [[l, o, o, o], [o, o, e, o], [o, e, o, o], [o, o, o, l]]),
        ("xy(1)", [[l, o, o, o], [o, c, s, o], [o, s, c, o], [o, o, o, l]]),
        (
            "ms(2, 3, 1)",
            [[c, o, o, hop(-5.0)], [o, c, hop(1.0), o], [o, hop(-1.0), c, o], [hop(5.0), o, o, c]],
        ),
    ] {
        assert_close(&matrix(&format!("{gate} q[0], q[1];")), rows.as_flattened(), gate);
    }
    check("gate v a { h a; } v q[0];", "h q[0];", 0.0);
}

#[test]
fn brakets_pragmas_give_matrices_and_hints() {
    let written = "#pragma braket unitary([[0, -1.0im], [-0.6 + 0.8im, 0]]) q[1]
        #pragma braket verbatim
        box{ h q[0]; }
        #pragma braket result expectation z(q[0]) @ x(q[1])";
    check(written, "p(-pi / 2 - acos(-0.6)) q[1]; x q[1]; h q[0];", (-0.6_f64).acos());
    let cx = "#pragma braket unitary([[1.0, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1], [0, 0, 1, 0]]) q[2], q[0]";
    check(cx, "cx q[2], q[0];", 0.0);
}

#[test]
fn qubits_are_numbered_as_declared_or_by_their_physical_numbers() {
    let declared = Circuit::parse("qubit ψ; bit b; qubit[2] q; h q[1]; cx q[1], ψ; b = measure ψ;").unwrap();
    let physical = Circuit::parse("OPENQASM 3; bit[1] b; h $2; cx $2, $0; b[0] = measure $0;").unwrap();
    for circuit in [declared, physical] {
        assert_eq!((circuit.num_qubits(), circuit.num_bits()), (3, 1));
        assert_close(&amplitudes(&circuit, &["000", "101"]), &[FRAC_1_SQRT_2.into(); 2], "a Bell pair");
    }
}

#[test]
fn inputs_reach_angles_definitions_and_phases() {
    let text = |inputs: &str, a: &str, b: &str| {
        format!(
            "OPENQASM 3; {inputs} qubit[2] q; gate g(b) t {{ ry(b**2) t; gphase(b); }}
             h q[0]; ctrl @ inv @ g({a} - sin({b})) q[0], q[1]; pow(2) @ g({b}) q[0];"
        )
    };
    let circuit = Circuit::parse(&text("input float[64] b; input angle a;", "a", "b")).unwrap();
    let found = amplitudes(&circuit.bind(&[0.3, 0.8]).unwrap(), &["**"]);
    assert_close(&found, &state(&text("", "0.3", "0.8")), "two inputs");
}

#[test]
fn inputs_are_in_the_order_of_qiskits_parameters() {
    for (declared, wanted) in [
        ("theta Beta alpha_2 alpha_10", "Beta alpha_10 alpha_2 theta"),
        ("a _θ_2_ _θ_10_ θa", "a _θ_2_ _θ_10_ θa"),
        ("t_0 t1", "t_0 t1"),
    ] {
        let statements = |name| format!("input float {name}; rx({name}) q;");
        let text: String = declared.split(' ').map(statements).collect();
        assert_eq!(Circuit::parse(&format!("qubit q; {text}")).unwrap().parameters().join(" "), wanted);
    }
}

#[test]
fn openqasm_2_may_use_the_newer_keywords_as_names() {
    let text = "OPENQASM 2.0; qreg bit[1]; gate inv a { x a; } gate box a { inv a; h a; } box bit;";
    assert_close(&state(text), &state("qreg q[1]; x q; h q;"), text);
}
