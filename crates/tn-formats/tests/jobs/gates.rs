//! Each named gate, with its global phase, and the language around the gates.

use std::f64::consts::PI;

use tn::Complex64;

use crate::simulator::{QASM, QSIM, Twin};
use crate::{assert_close, state};

#[test]
fn every_gate_has_its_matrix() {
    let mut random = fastrand::Rng::with_seed(1);
    for (qsim, table) in [(false, QASM), (true, QSIM)] {
        for &(name, num_qubits, num_parameters) in table {
            let mut twin = Twin::new(qsim, num_qubits);
            for qubit in 0..num_qubits {
                twin.add("ry", 0, &[qubit], &[0.5 + 2.0 * random.f64()]);
                twin.add("rz", 0, &[qubit], &[0.5 + 2.0 * random.f64()]);
            }
            let parameters: Vec<_> = (0..num_parameters).map(|_| 6.0 * random.f64() - 3.0).collect();
            twin.add(name, 0, &(0..num_qubits).rev().collect::<Vec<_>>(), &parameters);
            assert_close(&state(&twin.text), &twin.state.0, &twin.text);
        }
    }
}

#[test]
fn expressions_follow_the_usual_precedence() {
    for (formula, value) in [
        ("1-2-3", -4.0),
        ("8/4/2+1*3", 4.0),
        ("-2^2", -4.0),
        ("2^3^0", 2.0),
        ("2^-1", 0.5),
        ("3*2**2**-1*2**.5", 6.0),
        ("π /* a comment\n // on two lines */ / 2 /**/", PI / 2.0),
        ("-(1+2)*-pi/4", 0.75 * PI),
        ("1.e-1 + .5 + 2E+0", 2.6),
        ("sin(pi/2) + cos(0) + tan(0) + ln(exp(2)) + sqrt(4)", 6.0),
        ("asin(1) + acos(1) + atan(1)", 0.75 * PI),
        ("1 // a comment\n / 2", 0.5),
    ] {
        let found = state(&format!("qreg q[1]; x q; p({formula}) q;"));
        assert_close(&found[1..], &[Complex64::cis(value)], formula);
    }
}

#[test]
fn definitions_registers_and_measurements_expand_to_plain_gates() {
    let written = "
        OPENQASM 2.0;
        include \"qelib1.inc\";
        opaque delay(param0) q0;
        opaque unused a, b;
        gate turn(a, b) q { ry(a) q; barrier q; rz(a * b) q; }
        gate pair(a) c, t { turn(a, 2) c; CX c, t; turn(-a, a) t; }
        gate nothing() q {}
        gate swap a, b { cz a, b; }
        qreg a[2]; creg c[2]; qreg b[2];
        h a; pair(0.5) a, b; cx a[1], b; nothing b; delay(10) a[0]; swap a[0], b[1];
        barrier a, b[0];
        measure a -> c; measure a[0] -> c[1];
        t b[1];";
    let plain = "
        qreg q[4];
        h q[0]; h q[1];
        ry(0.5) q[0]; rz(1) q[0]; cx q[0], q[2]; ry(-0.5) q[2]; rz(-0.25) q[2];
        ry(0.5) q[1]; rz(1) q[1]; cx q[1], q[3]; ry(-0.5) q[3]; rz(-0.25) q[3];
        cx q[1], q[2]; cx q[1], q[3]; cz q[0], q[3]; t q[3];";
    assert_close(&state(written), &state(plain), written);
}

#[test]
fn small_angles_are_not_rounded_away() {
    let found = state("qreg q[2]; ry(2e-30) q[0]; cx q[0], q[1];");
    assert!((found[3].re / 1e-30 - 1.0).abs() < 1e-12, "{found:?}");
}
