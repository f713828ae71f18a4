//! One model in the layouts and table orders of the tools that write UAI files.

use tn_formats::Model;

use crate::quick;

/// Variable 2 has the parents 0 and 1, of which 1 has three values.
const STANDARD: &str = "BAYES\n3\n2 3 2\n3\n1 0\n1 1\n3 0 1 2\n\n2\n0.3 0.7\n\n3\n0.2 0.3 0.5\n\n12\n\
    0.1 0.9\n0.2 0.8\n0.3 0.7\n0.4 0.6\n0.55 0.45\n1 0\n";
const PYAGRUM: &str = "BAYES\n3\n2 3 2 \n3\n1 0   # a\n1 1   # b\n3 0 1 2   # c\n\n\n2\n  0.3 0.7 \n\n\
    3\n  0.2 0.3 0.5 \n\n12\n  0.1 0.9 \n  0.4 0.6 \n  0.2 0.8 \n  0.55 0.45 \n  0.3 0.7 \n  1 0 \n\n";
const PGMPY: &str = "BAYES\n3\n2 3 2\n3\n1 0\n1 1\n3 1 0 2\n\n2\n0.3 0.7\n3\n0.2 0.3 0.5\n\
    12\n0.1 0.2 0.3 0.4 0.55 1.0 0.9 0.8 0.7 0.6 0.45 0.0";
const PYAGRUM_MARKOV: &str = "MARKOV\n3 # nbr Nodes\n2 3 2 \n3 # nbr Factors \n1 0 \n1 1 \n3 1 0 2 \n\n\
    2 # {0}\n  0.3 0.7 \n\n3 # {1}\n  0.2 0.3 0.5 \n\n\
    12 # {0, 1, 2}\n  0.1 0.4 \n  0.2 0.55 \n  0.3 1 \n  0.9 0.6 \n  0.8 0.45 \n  0.7 0 \n";

#[track_caller]
fn check(text: &str) {
    let model = Model::parse(text).unwrap();
    for (a, row) in [[0.1, 0.2, 0.3], [0.4, 0.55, 1.0]].iter().enumerate() {
        for (b, probability) in row.iter().enumerate() {
            let wanted: f64 = [0.3, 0.7][a] * [0.2, 0.3, 0.5][b] * probability;
            let found = model.log10_z(&[(0, a), (1, b), (2, 0)], &quick()).unwrap();
            assert!((found - wanted.log10()).abs() < 1e-12, "{a} and {b} in\n{text}");
        }
    }
}

#[track_caller]
fn check_refused(text: &str, wanted: &str) {
    let message = Model::parse(text).unwrap_err().to_string();
    assert!(message.contains(wanted), "{message}");
}

#[test]
fn each_tools_order_is_recognised() {
    for text in [STANDARD, PYAGRUM, PGMPY, PYAGRUM_MARKOV] {
        check(text);
        check(&format!("# From the lab.\n{text}").replace('\n', "\r\n"));
    }
    check(&PGMPY.replace('\n', " "));
    check(&PGMPY.replace("0.45", "0.46"));
    check(&PYAGRUM_MARKOV.replace(" \n", "\n").replace("  ", "").replace(' ', "\t"));
}

#[test]
fn comments_alone_leave_the_order_standard() {
    check(&STANDARD.replace("\n1 0\n1 1\n3 0 1 2", "\n1 0     # a\n1 1     # b\n3 0 1 2 # c"));
    check(&STANDARD.replace('\n', "# 1 2\n"));
    check(&STANDARD.replace("BAYES", "MARKOV").replace('\n', " # a note\n"));
    let model = Model::parse(STANDARD).unwrap();
    assert_eq!(model.parse_evidence("# Seen:\n1\n2 0 # c\n").unwrap(), [(2, 0)]);
}

#[test]
fn a_file_with_two_readings_is_refused_until_it_names_its_order() {
    let squeezed = PYAGRUM.replace("   #", " #").replace("\n  ", "\n");
    for edited in [PYAGRUM.replace(" \n", "\n"), PYAGRUM.replace(' ', "\t"), squeezed] {
        check_refused(&edited, "may be a file of pyAgrum's");
        check(&format!("# order: pyAgrum\n{edited}"));
    }
    check_refused(&PYAGRUM_MARKOV.replace("# {1}", ""), "a Markov network of pyAgrum's");
    check_refused(&format!("# order: libdai\n{STANDARD}"), "line 1: the order 'libdai' is none of");

    // Both the rows and the columns of this table sum to 1.
    let cycle = "BAYES\n2\n3 3\n2\n1 0\n2 0 1\n\n3\n1.0 0.0 0.0\n9\n0.0 1.0 0.0 0.0 0.0 1.0 1.0 0.0 0.0";
    check_refused(cycle, "may be a file of pgmpy's");
    for (order, value) in [("standard", 1), ("pgmpy", 2)] {
        let model = Model::parse(&format!("{cycle}\n# order: {order}")).unwrap();
        assert_eq!(model.marginals(&[], &quick()).unwrap().marginals[1][value], 1.0);
    }
}
