//! No output costs an input, misnames its format or drops a result.

use std::fs;

use serde_json::json;
use tn::{Complex64, DType, Device, Tensor};
use tn_formats::{Arrays, Checkpoint};

use crate::{Desk, TILINGS, succeeded};

const DOMINOES: &str = "contract dominoes.json dominoes.npz --method greedy";

#[cfg(unix)]
#[test]
fn no_output_replaces_an_input_however_it_is_spelt() {
    let desk = Desk::new();
    desk.write("circuit", "1\n0 h 0\n");
    desk.write("model", "MARKOV 1 2 1 1 0 2 4 6");
    desk.write("evidence", "1 0 1");
    desk.run("plan dominoes.json --method greedy --out plan");
    fs::create_dir(desk.path("folder")).unwrap();
    std::os::unix::fs::symlink(".", desk.path("here")).unwrap();
    let cases = [
        ("dominoes.json", "plan dominoes.json", "--out --plot"),
        ("dominoes.json", DOMINOES, "--out --save-plan --checkpoint"),
        ("dominoes.npz", DOMINOES, "--out --save-plan --checkpoint"),
        ("plan", "contract dominoes.json dominoes.npz --plan plan", "--out --save-plan"),
        ("circuit", "amplitude circuit 0", "--out --save-plan"),
        ("circuit", "expect circuit Z", "--save-plan"),
        ("model", "infer model", "--save-plan"),
        ("evidence", "infer model --evidence evidence", "--save-plan"),
    ];
    for (number, (input, command, flags)) in cases.into_iter().enumerate() {
        let before = fs::read(desk.path(input)).unwrap();
        let links = [format!("soft{number}"), format!("hard{number}")];
        std::os::unix::fs::symlink(input, desk.path(&links[0])).unwrap();
        fs::hard_link(desk.path(input), desk.path(&links[1])).unwrap();
        let detours = ["", "./", "folder/../", "here/"].map(|detour| format!("{detour}{input}"));
        for flag in flags.split(' ') {
            for spelling in detours.iter().chain(&links) {
                desk.refuses(&format!("{command} {flag} {spelling}"), &[flag, "overwrite the input", input]);
            }
        }
        assert_eq!(fs::read(desk.path(input)).unwrap(), before);
    }
}

#[cfg(unix)]
#[test]
fn two_outputs_are_not_one_file_that_is_yet_to_be_written() {
    let desk = Desk::new();
    std::os::unix::fs::symlink(".", desk.path("here")).unwrap();
    std::os::unix::fs::symlink("new", desk.path("link")).unwrap();
    for other in ["here/new", "link", "here/link"] {
        desk.refuses(&format!("{DOMINOES} --out new --save-plan {other}"), &["two flags"]);
        desk.refuses(&format!("{DOMINOES} --checkpoint new --out {other}"), &["two flags"]);
    }
    desk.run(&format!("{DOMINOES} --out /dev/null --save-plan /dev/null"));
    desk.run(&format!("{DOMINOES} --out link"));
    assert_eq!(desk.scalar("new"), TILINGS);
}

#[test]
fn a_checkpoint_serves_one_run_at_a_time() {
    let desk = Desk::new();
    let other_run = Checkpoint::open_locked(desk.path("run.ckpt")).unwrap();
    desk.refuses(&format!("{DOMINOES} --checkpoint ./run.ckpt"), &["run.ckpt", "another run"]);
    drop(other_run);
    assert_eq!(desk.json(&format!("{DOMINOES} --checkpoint run.ckpt"))["value"], TILINGS);
}

#[test]
fn a_file_holds_what_its_name_says() {
    let desk = Desk::new();
    desk.refuses("plan dominoes.json --time 600 --plot tree.PNG", &["tree.PNG", ".svg"]);
    desk.refuses("plan dominoes.json --time 600 --out plan.npy", &["plan.npy", ".json"]);
    desk.refuses("contract dominoes.json dominoes.npz --time 600 --out result.csv", &["result.csv", ".npy"]);
    tn_formats::write_npy_mask(desk.path("mask.npy"), &Tensor::from(vec![1u8, 0])).unwrap();
    desk.write("circuit", "1\n0 x 0\n");
    let cases = [
        (DOMINOES, Some(DType::F64), vec![TILINGS]),
        ("contract i,i->i mask.npy mask.npy", None, vec![1.0, 0.0]),
        ("amplitude circuit *", Some(DType::C128), vec![0.0, 1.0]),
    ];
    for (command, dtype, expected) in cases {
        for (name, magic) in [("out.npz", &b"PK"[..]), ("out.npy", b"\x93NUMPY"), ("out.dat", b"\x93NUMPY")] {
            desk.run(&format!("{command} --out {name}"));
            assert!(fs::read(desk.path(name)).unwrap().starts_with(magic));
            assert_eq!(Arrays::open([desk.path(name)]).unwrap().dtype(), dtype);
            let values = desk.load(name).cast(DType::C128).unwrap().to_vec::<Complex64>().unwrap();
            assert_eq!(values.iter().map(|value| value.re).collect::<Vec<_>>(), expected);
        }
    }
}

#[test]
fn json_has_an_array_that_no_file_takes() {
    let desk = Desk::new();
    desk.save("a.npy", &Tensor::from_vec((0..6).collect::<Vec<i32>>(), &[2, 1, 3]).unwrap());
    desk.save("z.npy", &Tensor::from(vec![Complex64::new(1.0, 2.0)]));
    desk.save("long.npy", &Tensor::from_vec((0..70_000).collect::<Vec<i32>>(), &[7, 10_000]).unwrap());
    tn_formats::write_npy_mask(desk.path("mask.npy"), &Tensor::from(vec![1u8, 0])).unwrap();
    let report = desk.json("contract ijk->kji a.npy");
    assert_eq!(report["value"], json!([[[0, 3]], [[1, 4]], [[2, 5]]]));
    assert_eq!([&report["shape"], &report["dtype"]], [&json!([3, 1, 2]), &json!("int32")]);
    assert_eq!(desk.json("contract i,j->ij z.npy z.npy")["value"], json!([[[-3.0, 4.0]]]));
    assert_eq!(desk.json("contract i,i->i mask.npy mask.npy")["value"], json!([true, false]));
    let rows: Vec<Vec<i32>> = (0..7).map(|row| (row * 10_000..(row + 1) * 10_000).collect()).collect();
    assert_eq!(desk.json("contract ij->ij long.npy")["value"], json!(rows));
    assert!(desk.json("contract ijk->kji a.npy --out b.npy").get("value").is_none());

    let timing = desk.command("contract i,j->ij --random --shapes 300,300 --json").output().unwrap();
    let (report, note) = succeeded(timing);
    assert!(!report.contains("value") && note.contains("--out"), "{note}");
}

#[test]
fn many_amplitudes_are_printed_in_order() {
    let desk = Desk::new();
    desk.write("circuit", "17\n0 x 0\n0 x 15\n");
    let command = format!("amplitude circuit {}0* --method greedy", "*".repeat(15));
    let text = desk.run(&format!("amplitude circuit {}0 --method greedy", "*".repeat(16)));
    for (index, line) in text.lines().enumerate() {
        let amplitude = if index == (1 << 15) + 1 { "+1.0" } else { "+0.0" };
        assert!(line.starts_with(&format!("{index:016b}0  {amplitude}")), "{line}");
    }
    assert_eq!(text.lines().count(), 1 << 16);
    assert_eq!(desk.json(&command)["amplitudes"], json!([vec![[0.0, 0.0]; 1 << 16]]));
}

#[test]
fn a_plain_run_warns_of_an_overflow_that_a_scaled_run_avoids() {
    let desk = Desk::new();
    desk.save("huge.npy", &Tensor::from(vec![2f64.powi(600), 3.0 * 2f64.powi(600)]));
    desk.save("infinite.npy", &Tensor::from(vec![f64::INFINITY, 1.0]));
    let warning = |words: &str| succeeded(desk.command(words).output().unwrap()).1;
    assert!(warning("contract i,i-> huge.npy huge.npy").contains("--scaled"));
    assert_eq!(warning("contract i,i-> huge.npy infinite.npy"), "");

    let scaled = "contract i,i-> huge.npy huge.npy --scaled";
    assert_eq!(warning(scaled), "");
    let report = desk.json(&format!("{scaled} --out scaled.npz"));
    let [mantissa, exponent] = ["mantissa", "exponent"].map(|key| report[key].as_f64().unwrap());
    assert_eq!(mantissa * (exponent - 1200.0).exp2(), 10.0);
    let saved =
        Arrays::open([desk.path("scaled.npz")]).unwrap().load(DType::F64, &Device::default()).unwrap();
    assert_eq!(saved.iter().map(|array| array.item().unwrap()).collect::<Vec<f64>>(), [mantissa, exponent]);
    desk.refuses(&format!("{scaled} --out scaled.npy"), &["scaled.npy", ".npz"]);

    // In single precision the operands themselves are out of range.
    assert!(warning("contract i,i-> huge.npy huge.npy --dtype float32").contains("--scaled"));
    desk.save("tiny.npy", &Tensor::from(vec![2f64.powi(-600), 3.0 * 2f64.powi(-600)]));
    for (file, bits) in [("huge.npy", 1200.0), ("tiny.npy", -1200.0)] {
        let report = desk.json(&format!("contract i,i-> {file} {file} --scaled --dtype float32"));
        let [mantissa, exponent] = ["mantissa", "exponent"].map(|key| report[key].as_f64().unwrap());
        assert_eq!((mantissa * (exponent - bits).exp2(), report["dtype"].as_str()), (10.0, Some("float32")));
    }
}
