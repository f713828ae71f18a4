//! Rows of evidence from CSV, and names that are written back.

use tn_formats::{CsvWriter, Model};

use crate::bif::mutate;
use crate::refusals::check;

fn named(variables: &[(&str, &[&str])]) -> Model {
    let extents = variables.iter().map(|(_, values)| values.len()).collect();
    let names = variables.iter().map(|&(name, _)| name.into()).collect();
    let values = variables.iter().map(|(_, values)| values.iter().map(|&value| value.into()).collect());
    tn_infer::Model::new(extents, Vec::new()).unwrap().with_names(names, values.collect()).unwrap().into()
}

fn model() -> Model {
    named(&[("wet", &["true", "false"]), ("die", &["1", "2", "3"]), ("a, b", &["é", "x;y", "say \"z\""])])
}

fn table(model: &Model, text: &str) -> Vec<i64> {
    let rows = model.parse_rows(text).unwrap();
    rows.table(0..rows.len())
}

#[test]
fn files_are_read_as_spreadsheets_save_them() {
    for text in [
        "wet,die,\"a, b\"\nfalse,1,x;y\n,3,\n",
        "\u{feff}\"a, b\",wet,die\r\n\"x;y\",FALSE,1.0\r\n\r\n  \r\n,,3\r\n\r\n",
        "die;a, b;wet;;\r1;\"x;y\";1;;\r3;;",
        "\nwet\tdie\ta, b\n false \t 1\t1\n\t3\t \n",
        "sep=|\n0|1|2\n1|1|1\n|3|\n",
    ] {
        assert_eq!(table(&model(), text), [1, 0, 1, -1, 2, -1], "{text:?}");
    }
    assert_eq!(table(&model(), "die,wet\n,\n2,\n"), [-1, -1, -1, -1, 1, -1]);
    assert!(model().parse_rows("die\n").unwrap().is_empty());
}

#[test]
fn rows_keep_their_numbers() {
    let rows = model().parse_rows("\ndie,wet\n1,\n\n\n\"2\n\",\n3,\n").unwrap();
    assert_eq!((rows.numbers(), rows.variables()), (&[3, 6, 7][..], &[1, 0][..]));
    assert_eq!(rows.table(1..3), [-1, 1, -1, -1, 2, -1]);
    // In a lone column, a blank line is an empty cell.
    assert_eq!(table(&model(), "die\n1\n\n3\n\n"), [-1, 0, -1, -1, -1, -1, -1, 2, -1]);
}

#[test]
fn a_file_that_is_not_unicode_is_western() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, b"a, b;wet\r\n\xe9;\r\n").unwrap();
    assert_eq!(model().read_rows(&file).unwrap().table(0..1), [-1, -1, 0]);
}

#[test]
fn faults_name_their_row_and_column() {
    for (text, wanted) in [
        ("", "need a header"),
        (",,\n", "row 1, column 1: the header names no variable"),
        ("wet;dice\n", "row 1, column 2: there is no variable 'dice'"),
        ("wet,die,wet\n", "row 1, column 3: variable 'wet' already has column 1"),
        (
            "wet,die\r\n\r\ntrue,0\r\n",
            "row 3, column 2: variable 'die' has no value '0'; it has '1', '2', '3'",
        ),
        ("wet,die\n2,1\n", "row 2, column 1: variable 'wet' has no value '2'"),
        ("wet,die\n0.5,1\n", "has no value '0.5'"),
        ("wet,die\ntrue\n", "row 2, column 2: the row ends after 1 cell, but the header has 2"),
        ("wet,die\ntrue,1,2\n", "row 2, column 3: '2' is in a column with no name"),
        ("wet,die\ntrue,\"1\ntrue,2\n", "row 2, column 2"),
    ] {
        check(model().parse_rows(text), wanted);
    }
    check(named(&[("v", &["ab", "AB"])]).find_value(0, "Ab"), "has no value 'Ab'");
    check(model().find_value(3, "1"), "variable 3 is out of range");
}

#[test]
fn written_names_stay_text_and_are_read_back() {
    let values = ["=1+2", "'=1+2", "@a", "+a", " -a", "\ta", "-1", "a,\"b\""];
    let mut text = Vec::new();
    let mut writer = CsvWriter::new(&mut text);
    for name in ["=v"].iter().chain(&values) {
        writer.name(name).unwrap();
        writer.end_row().unwrap();
    }
    writer.finish().unwrap();
    let text = String::from_utf8(text).unwrap();
    assert_eq!(text, "'=v\n'=1+2\n''=1+2\n'@a\n'+a\n' -a\n'\ta\n-1\n\"a,\"\"b\"\"\"\n");
    assert_eq!(table(&named(&[("=v", &values)]), &text), [0, 1, 2, 3, 4, 5, 6, 7]);
}

#[test]
fn damaged_files_are_read_or_refused() {
    let model = model();
    let read = |text: &str| model.parse_rows(text).map(|rows| rows.table(0..rows.len())).is_ok();
    mutate("sep=,\nwet,die,\"a, b\"\r\ntrue,1,é\r\n\r\n,3,\"say \"\"z\"\"\"\r\n", read);
    mutate("die\n1\n\n2\n", read);
}
