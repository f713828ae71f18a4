//! BIF files in each writer's style, and the faults in them.

use tn_formats::{Error, Factor, Model};

use crate::refusals::check;
use crate::sample;

const VARIABLES: &str = "network n {}
variable a { type discrete [ 2 ] { no, yes }; }
variable b { type discrete [ 3 ] { 2, 1, 0 }; }
variable c { type discrete [ 2 ] { <5, >=7.5/h }; }
probability ( a ) { table 0.25, 0.75; }
probability ( b ) { table 0.5, 0.25, 0.25; }
";

/// The network that every spelling below stands for.
fn wanted() -> Model {
    let c = [0.1, 0.9, 0.2, 0.8, 0.3, 0.7, 0.4, 0.6, 0.4, 0.6, 1.0, 0.0];
    let tables: [(Vec<usize>, &[f64]); 3] =
        [(vec![0], &[0.25, 0.75]), (vec![1], &[0.5, 0.25, 0.25]), (vec![0, 1, 2], &c)];
    let factors = tables.map(|(scope, weights)| Factor::new(scope, weights).unwrap());
    let names = |names: &str| names.split(' ').map(String::from).collect();
    let model = tn_infer::Model::new(vec![2, 3, 2], factors.into()).unwrap();
    model.with_names(names("a b c"), ["no yes", "2 1 0", "<5 >=7.5/h"].map(names).into()).unwrap().into()
}

/// JavaBayes quotes names, and writes no commas and no bar.
const QUOTED: &str = r#"// Bayesian network
network "A name" { //3 variables
    property "credal-set; } none" ;
}
variable "a" { type discrete[2] { "no" "yes" }; property "position = (218, 195)" ; }
variable "b" { property url = http://a.b/it's ; type discrete[3] { "2" "1" "0" }; }
/* Two lines
   of comment; */
variable "c" { type discrete[2] { "<5" ">=7.5/h" }; }
probability ( "c" "a" "b" ) { //3 variable(s)
    table 0.1 0.2 0.3 0.4 0.4 1 0.9 0.8 0.7 0.6 0.6 0 ;
}
probability ( "b" ) { default 0.5 2.5e-1 .25 ; property x ; }
probability ( "a" ) { table 0.25 0.75/**/; }
"#;

#[test]
fn every_spelling_gives_the_same_model() {
    for body in [
        "(no, 2) 0.1, 0.9; (no, 1) 0.2, 0.8; (no, 0) 0.3, 0.7; (yes, 2) 0.4, 0.6; (yes, 1) 0.4, 0.6; (yes, 0) 1, 0;",
        "(no, 2) 0.1 0.9; (yes, 2) 0.4 0.6; (no, 1) 0.2 0.8; (yes, 1) 0.4 0.6; (no, 0) 0.3 0.7; (yes, 0) 1 0;",
        "(yes 0) 1 0; default 0.4 0.6; (no 0) 0.3 0.7; (no 2) 0.1 0.9; (no 1) 0.2 0.8;",
        "table 0.1, 0.2, 0.3, 0.4, 0.4, 1, 0.9, 0.8, 0.7, 0.6, 0.6, 0;",
    ] {
        assert_eq!(
            Model::parse(&format!("{VARIABLES}probability ( c | a, b ) {{ {body} }}")).unwrap(),
            wanted()
        );
    }
    for text in [QUOTED.to_owned(), format!("\u{feff}{}", QUOTED.replace('\n', "\r\n"))] {
        assert_eq!(Model::parse(&text).unwrap(), wanted());
    }
}

#[test]
fn unquoted_values_may_have_blanks() {
    let model = Model::parse(
        "variable a { type discrete [ 2 ] { very low, high }; } variable b { type discrete [ 1 ] { x }; }
         probability ( a ) { table 1, 0; } probability ( b | a ) { ( very low ) 1; ( high ) 1; }",
    );
    assert_eq!(model.unwrap().values(0), ["very low", "high"]);
}

#[test]
fn faults_are_refused_with_their_line() {
    for (rest, wanted) in [
        ("", "line 4: 'c' has no probability block"),
        ("probability (c | a) {\n(no) 1 0; }", "line 7: the distribution of 'c' for ('yes') is missing"),
        (
            "probability (c | a) {\n(no) 1 0;\n(no) 1 0; }",
            "line 9: the distribution of 'c' for ('no') is given twice",
        ),
        ("probability (c | a) { (no) 1 0; table 1 1 0 0; }", "is given twice"),
        ("probability (c | a) { default 1 0; default 1 0; }", "'c' has a second default"),
        ("probability (c | a) {\n(0) 1 0; }", "line 8: 'a' has no value '0'"),
        ("probability (c | a) { (no, no) 1 0; }", "'c' has 1 parent, but this row names 2 values"),
        ("probability (c | a) { table 0.1 0.9 0.2 0.8; }", "sums to 1 only with 'c' fastest"),
        ("probability (c) { table 1 0 0; }", "'c' needs 2 numbers here, but has 3"),
        ("probability (c) { table 0,5 0,5; }", "'c' needs 2 numbers here, but has 4"),
        ("probability (c) { table 2 -1; }", "the probability '-1' is negative"),
        ("probability (c) { table nan 1; }", "the probability 'nan' is not finite"),
        ("probability (c) { table 1 0 }", "expected a probability or ';', found '}'"),
        ("probability (c) { table 1 0;", "found the end of the file"),
        ("probability (c | d) {}", "line 7: no variable 'd' is declared"),
        ("probability (c | c) {}", "names 'c' twice"),
        ("probability (a) {}", "line 7: 'a' has a second probability block"),
        ("variable a {}", "line 7: the variable 'a' is declared twice"),
        ("variable d { type discrete [3] {x, y}; }", "'d' announces 3 values, but lists 2"),
        ("variable d { type discrete [2] {x, x}; }", "'d' has the value 'x' twice"),
        ("variable d { type discrete [0] {}; }", "a number of values from 1 up"),
        ("variable d { type discrete [1] {\u{1b}c}; }", "has a control character"),
        ("variable d { type continuous; }", "expected 'type discrete', found 'continuous'"),
        ("variable \"d {\n}", "line 7: a quote is not closed"),
        (
            "/* probability",
            "line 7: expected 'variable' or 'probability', found a comment that is not closed",
        ),
        (
            "variable d { type discrete [1] {x}; } probability (c | d) { default 1 0; } probability (d | c) { default 1; }",
            "line 4: 'c' is among its own ancestors",
        ),
    ] {
        check(Model::parse(&format!("{VARIABLES}{rest}")), wanted);
    }
    check(Model::parse("network empty {}"), "declares no variable");
}

#[test]
fn a_default_cannot_ask_for_a_huge_table() {
    for count in [27, 70] {
        let names: Vec<_> = (0..count).map(|number| format!("v{number}")).collect();
        let variables: String =
            names.iter().map(|name| format!("variable {name} {{ type discrete [2] {{x, y}}; }}")).collect();
        let text = format!("{variables} probability ({}) {{ default 1 0; }}", names.join(" "));
        check(Model::parse(&text), "more entries than the limit");
    }
}

/// Calls `read` with many damaged copies of a text, and checks that it accepts some and refuses some.
pub(crate) fn mutate(clean: &str, read: impl Fn(&str) -> bool) {
    let odd: Vec<char> = "{}()[]|,;\"'/*\n\r\t -=e09é\0\u{feff}".chars().collect();
    let mut random = fastrand::Rng::with_seed(17);
    let mut outcomes = [false; 2];
    for _ in 0..1500 {
        let mut letters: Vec<char> = clean.chars().collect();
        for _ in 0..random.usize(1..=3) {
            let start = random.usize(..=letters.len());
            let end = letters.len().min(start + random.usize(..12));
            match random.u8(..8) {
                0 => letters.truncate(start),
                1 | 2 => drop(letters.drain(start..end)),
                3 => drop(letters.splice(start..start, letters[start..end].to_vec())),
                _ => letters.insert(start, odd[random.usize(..odd.len())]),
            }
        }
        outcomes[usize::from(read(&String::from_iter(letters)))] = true;
    }
    assert_eq!(outcomes, [true; 2]);
}

#[test]
fn damaged_files_are_read_or_refused_with_a_line() {
    for clean in [QUOTED, &tn_formats::read_text(sample("garden.bif")).unwrap()] {
        mutate(clean, |text| match Model::parse(text) {
            Ok(_) => true,
            Err(Error::Syntax { .. }) => false,
            Err(other) => panic!("{other} in\n{text}"),
        });
    }
}
