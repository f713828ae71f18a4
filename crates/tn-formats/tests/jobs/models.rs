//! What UAI files may hold, and the way from a model to its answer in steps.

use tn_formats::{Error, Model};

use crate::quick;

#[test]
fn weights_are_read_outside_the_floating_range() {
    let tiny = format!("0.{}25", "0".repeat(400));
    let huge = format!("25{}", "0".repeat(400));
    for (word, exponent) in
        [("2.5e-400", -400.0), ("+0.025E-320", -322.0), ("250e998", 1000.0), (&tiny, -401.0), (&huge, 401.0)]
    {
        let model = Model::parse(&format!("MARKOV 1 2 1 1 0 2 {word} 0e-400")).unwrap();
        let found = model.log10_z(&[], &quick()).unwrap();
        assert!((found - exponent - 2.5_f64.log10()).abs() < 1e-12, "{found} for {word}");
    }
}

#[test]
fn evidence_is_read_in_both_layouts() {
    let model = Model::parse("MARKOV 3 2 2 3 0").unwrap();
    for (text, pairs) in [
        ("", &[][..]),
        ("0", &[]),
        ("1\n0\n", &[]),
        ("1 2 1", &[(2, 1)]),
        ("1\n1 2 1", &[(2, 1)]),
        ("2 1 0 2 2", &[(1, 0), (2, 2)]),
        ("1\n2\n1 0\n2 2\n", &[(1, 0), (2, 2)]),
    ] {
        assert_eq!(model.parse_evidence(text).unwrap(), pairs, "{text:?}");
    }
}

#[test]
fn a_conditioned_model_is_run_by_its_caller() {
    let model = Model::parse("BAYES 2 2 2 2 1 0 2 0 1  2 0.75 0.25  4 1 0 0.6 0.4").unwrap();
    let dry = model.conditioned(&[(1, 0)], None).unwrap();
    let mut network = dry.network(tn::NetworkOptions::new()).unwrap();
    let log10_z = dry.log10_z(&network.run(&dry.task(false)).unwrap()).unwrap();
    assert!((log10_z - 0.9_f64.log10()).abs() < 1e-12);
    let inference = dry.marginals(&network.run(&dry.task(true)).unwrap()).unwrap();
    assert!((inference.marginals[0][1] - 1.0 / 6.0).abs() < 1e-12);

    assert!(matches!(model.marginals(&[(0, 0), (1, 1)], &quick()), Err(Error::ZeroProbability)));
    assert!(matches!(model.marginals(&[(2, 0)], &quick()), Err(Error::Query(_))));
}
