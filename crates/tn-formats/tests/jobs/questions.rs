//! Files of observables and of bit strings.

use tn_circuit::Observable;
use tn_formats::{parse_observable, read_bit_strings};

use crate::refusals::check;

#[test]
fn an_observable_may_be_written_in_many_ways() {
    let terms = [("ZX", vec![0, 2], -0.5), ("Y", vec![1], 1.0), ("", vec![], 2.0)];
    let wanted = Observable::from_terms(terms).unwrap().for_qubits(3);
    for text in [
        "-0.5 ZIX\nIYI\n2 III",
        "\u{feff}# A comment.\r\n\r\nzix,-5e-1\r\n\tIYI, 1  # Another.\r\nIII,+2\r\n",
        "-0.25 * X2 * Z0\n1 Y1\n2 I0\n-0.25 ZIX",
        "- 0.5 * ZIX\n+ IYI\n+ 3 III\n-III",
        r#"{"ZIX": -1, "IYI": 1, "III": 2, "ZIX": 0.5}"#,
        "(-0.5+0j) [Z0 X2] +\n1.0 [Y1] +\n2.0 []",
        "\u{feff} [[\"XZ\", [2, 0], -0.5],\r\n [\"IYI\", 1], [\"\", [], 2]]",
    ] {
        assert_eq!(parse_observable(text, 3).unwrap(), wanted, "{text}");
    }
    assert_eq!(parse_observable("{\"ZIX\": 2}", 3).unwrap(), parse_observable("2 Z0 X2", 3).unwrap());
}

#[test]
fn a_bad_term_is_refused_with_its_place() {
    for (line, cause) in [
        ("0.5 ZZ", "'ZZ' has 2 characters, but the circuit has 3 qubits"),
        ("0.5 ZAZ", "'ZAZ' has 'A'"),
        ("0.5 Z0 W1", "'ZW' has 'W'"),
        ("0.5 Z3", "qubit 3 is out of range"),
        ("0.5 Z1 X1", "the term acts on qubit 1 twice"),
        ("0,5 ZZZ", "expected one weight, found '0' and '5'"),
        ("1/2 ZZZ", "expected a weight, found '1/2'"),
        ("1e999 ZZZ", "the weight is not finite"),
        ("ZII + IZI", "a sign is in the middle of a term"),
        ("ZII - 0.5", "a sign is in the middle of a term"),
        ("-", "the term has no Pauli operator"),
        ("0.5", "the term has no Pauli operator"),
        ("nan ZZZ", "expected one whole string"),
    ] {
        check(parse_observable(&format!("ZZZ\n\n{line}"), 3), &format!("line 3: {cause}"));
    }
    for (text, cause) in [
        ("# Nothing.", "the file has no term"),
        ("[Z0 Z1]", "the text starts as JSON does, but is not valid"),
        ("[[\"ZZZ\", 1]] 2", "trailing characters"),
        ("[]", "the file has no term"),
        ("1j ZZZ", "the observable is not Hermitian"),
        ("[[\"ZZZ\", 1],\n", "at line 2"),
        ("[[\"ZZZ\", 1], [\"ZZ\", [0, 1]]]", "term 1: expected a term such as"),
        ("[[\"ZZ\", [0], 1]]", "term 0: 'ZZ' is given 1 qubit"),
    ] {
        check(parse_observable(text, 3), cause);
    }
}

#[test]
fn bit_strings_come_one_on_each_line() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let read = |text: &str| {
        std::fs::write(&file, text).unwrap();
        read_bit_strings(&file, 3)
    };
    assert_eq!(read("\u{feff}010\r\n\r\n# A comment.\r\n 1*1 \r\n010").unwrap(), ["010", "1*1", "010"]);
    check(read("010\n\n01"), "line 3: '01' has 2 characters, but the circuit has 3 qubits");
    check(read("010\n012"), "line 2: '012' has '2'");
    check(read("010 0.5"), "line 1: unexpected '0.5' after the bit string");
    check(read("\n"), "the file has no bit string");
}
