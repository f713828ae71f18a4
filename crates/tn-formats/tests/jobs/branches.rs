//! Measurements, resets and conditions, judged by the classical bits of shots.

use tn_formats::Circuit;

use crate::{quick, sample};

fn counts(text: &str) -> Vec<(String, usize)> {
    Circuit::parse(text).unwrap().sample_bits(8, 1, &quick()).unwrap().counts().into_iter().collect()
}

#[test]
fn conditions_hold_where_rusts_do() {
    type Rule = fn(u8, u8) -> bool;
    let rules: [(&str, Rule); 16] = [
        ("c == 5", |c, _| c == 5),
        ("c==9", |_, _| false),
        ("c!=0", |c, _| c != 0),
        ("c!=0 && d!=0", |c, d| c != 0 && d != 0),
        ("c[2]", |c, _| c & 4 != 0),
        ("!c[0] || d[1] == false && c[1]", |c, d| c & 1 == 0 || (d & 2 == 0 && c & 2 != 0)),
        ("c[0] ^ c[1] ^ d[0]", |c, d| (c ^ c >> 1 ^ d) & 1 == 1),
        ("c < 3", |c, _| c < 3),
        ("c >= 6 || 1 > d", |c, d| c >= 6 || d < 1),
        ("c <= d", |c, d| c <= d),
        ("c == uint[3](d)", |c, d| c == d),
        ("(c & 5 | d) == 3", |c, d| c & 5 | d == 3),
        ("~c == 2", |c, _| c == 5),
        ("bool(c) != bool(d)", |c, d| (c == 0) != (d == 0)),
        ("true", |_, _| true),
        ("c == 1267650600228229401496703205376", |_, _| false),
    ];
    for (condition, rule) in rules {
        // The branches overwrite the bits that were tested, which must not change the branch that runs.
        let text = format!(
            "OPENQASM 3; qubit[3] a; qubit[2] b; qubit[2] flags; bit[3] c; bit[2] d; h a; h b;
             bit[3] first = measure a; bit[2] second = measure b; c = measure a; measure b -> d;
             if ({condition}) {{ x flags[0]; x a; c = measure a; }} else {{ x flags[1]; x b; d = measure b; }}
             bit[2] taken = measure flags;"
        );
        let samples = Circuit::parse(&text).unwrap().sample(300, 1, &quick()).unwrap();
        let number = |bits: &[u8]| bits.iter().rev().fold(0, |number, bit| 2 * number + bit);
        assert_eq!(samples.counts().len(), 32);
        for row in samples.bits().chunks(12) {
            let holds = rule(number(&row[5..8]), number(&row[8..10]));
            assert_eq!(row[10..], [u8::from(holds), u8::from(!holds)], "{condition} in {row:?}");
        }
    }
}

#[test]
fn an_else_belongs_to_the_nearest_if() {
    let text = "qubit[3] q; bit[3] c; x q[0]; c = measure q; if (c[0]) if (c[1]) x q[1]; else x q[2]; c = measure q;";
    assert_eq!(counts(text), [("101".into(), 8)]);
}

#[test]
fn openqasm_2_resets_and_tests_whole_registers() {
    let text = "OPENQASM 2.0; qreg q[2]; creg a[2]; creg b[2]; x q[1]; measure q -> a; h q; reset q;
        if(a==2) x q[0]; if(a==1) x q[1]; if(a==2) measure q -> b;";
    assert_eq!(counts(text), [("0110".into(), 8)]);
}

#[test]
fn a_wide_register_is_compared_with_one_test() {
    let text = format!(
        "qreg q[1]; creg c[1000]; x q; measure q[0] -> c[100]; if(c=={}) x q; if(c!=0) measure q[0] -> c[100];",
        1_u128 << 100
    );
    assert_eq!(Circuit::parse(&text).unwrap().num_gates(), 2);
    assert_eq!(counts(&text), [("0".repeat(1000), 8)]);
}

#[test]
fn an_inverted_measurement_inverts_its_bit_but_not_its_qubit() {
    let text = "qubit[2] q; bit[2] m; x q[0]; m[0] = measure q[0]; x q[0]; m[1] = measure q[1];";
    assert!(Circuit::parse(text).unwrap().is_unitary());
    assert_eq!(counts(text), [("10".into(), 8)]);
    assert_eq!(counts(&format!("{text} if (m[0]) x q[1]; m = measure q;")), [("01".into(), 8)]);
}

#[test]
fn qsim_measures_into_one_new_bit_for_each_qubit() {
    assert_eq!(counts("3\n0 x 2\n1 m 2 0\n2 x 0\n3 m 0"), [("101".into(), 8)]);
}

#[test]
fn the_sample_teleports_its_state() {
    let samples = Circuit::read(sample("teleport.qasm")).unwrap().sample(4000, 1, &quick()).unwrap();
    let ones = samples.bits().chunks(3).filter(|row| row[2] == 1).count();
    assert!((880..1120).contains(&ones), "{ones}");
}
