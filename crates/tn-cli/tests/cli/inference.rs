//! `tn infer` by name. The numbers are worked out from the sample's tables.

use serde_json::{Value, json};

use crate::Desk;

fn desk() -> Desk {
    let desk = Desk::new();
    desk.write("g.bif", include_str!("../../../../samples/garden.bif"));
    desk.write("cases.csv", "\u{feff}sprinkler;rain;grass\r\n;yes;\r\n\r\noff;no;wet\r\n");
    desk
}

#[track_caller]
fn assert_close(found: &Value, wanted: f64) {
    assert!((found.as_f64().unwrap() - wanted).abs() < 1e-12, "{found} is not {wanted}");
}

#[test]
fn posteriors_by_name() {
    let desk = desk();
    let text = desk.run("infer g.bif --observe rain=yes,sprinkler=0 --query path,grass");
    assert!(
        text.ends_with("\npath: firm=0.30000000 muddy=0.70000000\ngrass: dry=0.20000000 wet=0.80000000\n")
    );
    let all = desk.json("infer g.bif --observe rain=yes --marginals");
    assert_close(&all["log10_z"], 0.3_f64.log10());
    assert_close(&all["marginals"][0][2], 0.5);
    assert_eq!((&all["variables"][4], &all["values"][4]), (&json!("path"), &json!(["firm", "muddy"])));

    assert_close(&desk.json("infer g.bif --soft rain=1,2")["log10_z"], 1.3_f64.log10());
    assert_close(&desk.json("infer g.bif --soft rain=1,2 --marginals")["marginals"][1][1], 0.6 / 1.3);
    assert_close(&desk.json("infer g.bif --joint rain,season")["joint"][1][2], 0.15);
    assert!(desk.run("infer g.bif --joint rain,season").contains("\nrain=no season=summer  0.45000000\n"));
}

#[test]
fn z_follows_a_plan_with_or_without_the_tables_that_it_does_not_need() {
    let desk = desk();
    for flags in ["", "--marginals"] {
        desk.run(&format!("infer g.bif --observe path=muddy {flags} --save-plan plan.json"));
        assert_close(
            &desk.json("infer g.bif --observe path=muddy --plan plan.json")["log10_z"],
            0.245_f64.log10(),
        );
    }
}

#[test]
fn the_most_probable_assignment() {
    let desk = desk();
    let best = desk.json("infer g.bif --observe grass=wet --map");
    assert_eq!(best["assignment"], json!([1, 0, 1, 1, 0]));
    assert_close(&best["log10_weight"], (0.5_f64 * 0.9 * 0.6 * 0.9 * 0.95).log10());
    let text = desk.run("infer g.bif --observe rain=yes --map --over path,season");
    assert!(text.ends_with("\npath: muddy\nseason: autumn\n"), "{text}");
}

#[test]
fn rows_as_csv_and_as_json() {
    let desk = desk();
    let text = desk.run("infer g.bif --rows cases.csv --query path");
    let lines: Vec<_> = text.lines().collect();
    assert_eq!([lines[0], lines[2]], ["row,log10_z,path=firm,path=muddy", "4,-inf,NaN,NaN"]);
    for (cell, wanted) in lines[1].split(',').zip([2.0, 0.3_f64.log10(), 0.3, 0.7]) {
        assert_close(&cell.parse().unwrap(), wanted);
    }
    let rows = &desk.json("infer g.bif --rows cases.csv")["rows"];
    assert_close(&rows[0]["marginals"][4][1], 0.7);
    assert_eq!(rows[1], json!({ "row": 4, "log10_z": null, "zero_probability": true, "marginals": null }));
    desk.write("none.csv", "rain\n");
    assert_eq!(desk.json("infer g.bif --rows none.csv")["rows"], json!([]));
}

#[test]
fn draws_follow_the_seed_and_are_rows_of_evidence() {
    let desk = desk();
    let draw = |seed: u32| desk.run(&format!("infer g.bif --observe grass=wet --draw 50 --seed {seed}"));
    let text = draw(1);
    assert!(text == draw(1) && text != draw(2));
    assert!(text.starts_with("season,rain,sprinkler,grass,path\n") && text.matches(",wet,").count() == 50);
    desk.write("draws.csv", &text);
    let rows = desk.run("infer g.bif --rows draws.csv");
    assert!(rows.lines().count() == 51 && !rows.contains("inf"));
    assert_eq!(desk.json("infer g.bif --observe grass=wet --draw 2")["draws"][1][3], 1);
}

#[test]
fn a_model_without_weight_does_not_blame_evidence() {
    let desk = desk();
    desk.write("zero.uai", "MARKOV 1 2 1 1 0 2 0 0");
    assert_eq!(desk.run("infer zero.uai"), "log10 Z = -inf: the model gives every assignment weight zero\n");
    for flags in ["--marginals", "--map", "--draw 1", "--joint 0", "--query 0"] {
        desk.refuses(&format!("infer zero.uai {flags}"), &["the model gives every assignment weight zero"]);
    }
}

#[test]
fn what_cannot_apply_is_refused() {
    let desk = desk();
    desk.write("bad.csv", "rain,grass\nyes,damp\n");
    for (flags, cause) in [
        ("--rows bad.csv", "bad.csv: row 2, column 2: variable 'grass' has no value 'damp'"),
        ("--observe rain=maybe", "--observe rain=maybe: variable 'rain' has no value 'maybe'"),
        ("--observe rain", "expected a variable, then '='"),
        ("--observe rain=yes --observe rain=no", "already observed as 'yes'"),
        ("--evidence rain=yes", "go after --observe"),
        ("--soft rain=1,x", "'x' is not a number"),
        ("--soft rain=0e-5,1e-400", "'1e-400' is below the range of float64"),
        ("--soft rain=1", "1 likelihood"),
        ("--query snow", "--query: there is no variable 'snow'"),
        (
            "--observe rain=no,sprinkler=off,grass=wet --map",
            "the evidence has probability zero, so no assignment",
        ),
        ("--over rain", "--map"),
        ("--over rain --draw 1", "cannot be used with"),
        ("--map --marginals", "cannot be used with"),
        ("--map --draw 1", "cannot be used with"),
        ("--rows cases.csv --joint rain", "cannot be used with"),
        ("--rows cases.csv --observe rain=no", "cannot be used with"),
        ("--rows cases.csv --save-plan cases.csv", "--save-plan cannot go with --rows"),
        ("--draw 1 --checkpoint run.ckpt", "--checkpoint cannot go with --draw"),
        ("--save-plan g.bif", "would overwrite the input"),
    ] {
        desk.refuses(&format!("infer g.bif {flags}"), &[cause]);
    }
}
