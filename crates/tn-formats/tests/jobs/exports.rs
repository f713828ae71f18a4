//! Circuits in the forms that other tools export, each against the plain circuit that it stands for.

use tn::Complex64;
use tn_formats::Circuit;

use crate::{assert_close, quick, state};

/// Checks that `written` has the state of `plain` times `exp(i phase)`, on three qubits.
#[track_caller]
fn check(written: &str, plain: &str, phase: f64) {
    let [found, wanted] = [written, plain].map(|text| state(&format!("qreg q[3]; creg c[3]; {text}")));
    let wanted: Vec<_> = wanted.iter().map(|amplitude| amplitude * Complex64::cis(phase)).collect();
    assert_close(&found, &wanted, written);
}

#[test]
fn a_qubit_that_is_still_zero_may_be_reset() {
    check("reset q; h q[0]; reset q[1]; cx q[0], q[1];", "h q[0]; cx q[0], q[1];", 0.0);
    check("delay(5) q; rz(1) q[0]; barrier q; reset q[0]; h q[0];", "h q[0];", -0.5);
    check("h q[1]; cx q[0], q[2]; cz q[1], q[2]; reset q[0]; reset q[2];", "h q[1];", 0.0);
    check("measure q -> c; reset q; x q[2];", "x q[2];", 0.0);
}

#[test]
fn qiskit_initialises_with_values_that_the_definition_ignores() {
    for values in ["0.6,0.8j", "pi/4j,-0.5-1.e-05j", "+,r", "-,XY", "1/(2*pi),(1+2j)"] {
        let written = format!(
            "gate state_preparation(param0,param1) q0 {{ ry(1) q0; }}
             gate initialize(param0,param1) q0 {{ reset q0; state_preparation({values}) q0; }}
             initialize({values}) q[1];"
        );
        check(&written, "ry(1) q[1];", 0.0);
    }
    check("gate g(a, b) t { ry(b) t; } gate f(a, b) t { g(a, b) t; } f(1j, 2) q;", "ry(2) q;", 0.0);
}

#[test]
fn qiskit_schedules_delays_also_after_measurements() {
    let written = "opaque delay(param0) q0; opaque delay_1403(param0) q0;
        delay(16.0) q[1]; h q[0]; measure q[0] -> c[0]; delay_1403(1.e-06) q[0]; delay(16.0) q[0];";
    check(written, "h q[0];", 0.0);
}

#[test]
fn cirq_inverts_a_measurement_between_two_flips() {
    let written = "ry(1) q; x q[0]; measure q[0] -> c[0]; x q[0]; x q[1]; measure q[1] -> c[1]; x q[2];";
    check(written, "ry(1) q; x q[1]; x q[2];", 0.0);
}

#[test]
fn pennylane_writes_phases_and_identities_on_any_number_of_qubits() {
    check("gphase(0.25) ; h q[0]; gphase(0.5) q[0],q[1]; id q[0],q[1]; id ;", "h q[0];", -0.75);
}

#[test]
fn pytket_includes_the_gates_of_quantinuum() {
    let written = "include \"hqslib1_dev.inc\"; U1q(0.5*pi,0.5*pi) q[0]; order2 q[0],q[1]; sleep(1) q[0];";
    check(written, "h q[0];", 0.0);
}

#[test]
fn bqskit_repeats_its_declarations() {
    check("gate g a { h a; } gate g a { h a; } creg c[3]; g q;", "h q;", 0.0);
}

#[test]
fn qsim_has_a_global_phase_that_controls_make_relative() {
    let found = state("3\n0 h 0\n0 h 1\n1 p 0.5\n2 c 0 p 1\n3 c 0 1 p 2\n");
    let wanted = state("qreg q[3]; h q[0]; h q[1]; gphase(-0.5); p(1) q[0]; cp(2) q[0], q[1];");
    assert_close(&found, &wanted, "qsim's phases");
    assert_close(&found[..1], &[Complex64::from_polar(0.5, 0.5)], "the amplitude of 000");
    let circuit = Circuit::parse("1\n0 x 0\n1 p 0.5").unwrap();
    assert_eq!(circuit.expectation("Z", &quick()).unwrap(), -1.0);
}
