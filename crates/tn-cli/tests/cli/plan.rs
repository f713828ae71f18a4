use serde_json::json;

use crate::Desk;

#[test]
fn a_plan_reports_its_cost_and_steps() {
    let desk = Desk::new();
    let report = desk.json("plan ab,bc,cd->ad --shapes 64x2,2x64,64x2 --no-slicing");
    assert_eq!(
        [&report["log2_cost"], &report["width"], &report["num_slices"]],
        [&json!(9.0), &json!(7.0), &json!(1)]
    );
    assert!(report["peak_bytes"].as_u64().unwrap() >= 128 * 8);
    let text = desk.run("plan ab,bc,cd->ad --shapes 64x2,2x64,64x2 --steps --plot tree.svg");
    assert!(text.contains("GEMM") && text.contains("slicing not needed"), "{text}");
    assert!(std::fs::read_to_string(desk.path("tree.svg")).unwrap().contains("</svg>"));
}

#[test]
fn planning_alone_takes_any_size_unless_limited() {
    let desk = Desk::new();
    let huge = "plan a,b,c,d->abcd --shapes 1000000,1000000,1000000,1000000 --no-slicing";
    assert!(desk.json(huge)["peak_bytes"].as_f64().unwrap() >= 8e24);
    desk.refuses(&format!("{huge} --memory-limit 1GiB"), &["too large"]);
}

#[test]
fn a_plan_made_under_a_limit_runs_under_it() {
    let desk = Desk::new();
    let peak = desk.json("plan dominoes.json --samples 1")["peak_bytes"].as_u64().unwrap();
    let planned =
        desk.json(&format!("plan dominoes.json --samples 1 --memory-limit {} --out plan.json", peak * 3 / 4));
    let limit = planned["peak_bytes"].as_u64().unwrap();
    assert!(limit <= peak * 3 / 4);
    let ran = desk.json(&format!(
        "contract dominoes.json dominoes.npz --plan plan.json --memory-limit {limit} --plan-only"
    ));
    assert_eq!(ran, planned);
}

#[test]
fn a_network_file_may_be_saved_by_any_editor() {
    let desk = Desk::new();
    desk.write("net", "\u{feff}{\r\n\t\"inputs\": [[\"i\", \"j\"], [\"j\"]],\r\n\"output\": [\"i\"], \"size_dict\": {\"i\": 4, \"j\": 8}}");
    assert_eq!(desk.json("plan net")["log2_cost"], 5.0);
}

#[cfg(unix)]
#[test]
fn ctrl_c_keeps_the_best_plan_so_far() {
    use std::process::{Command, Stdio};

    let desk = Desk::new();
    // A signal that comes before the search has begun ends the program, so each try waits longer.
    let interrupted = [300, 1500, 8000].into_iter().any(|millis| {
        let mut search = desk.command("plan dominoes.json --time 600 --threads 1 --out plan.json");
        let child = search.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        std::thread::sleep(std::time::Duration::from_millis(millis));
        Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
        let output = child.wait_with_output().unwrap();
        output.status.success() && crate::succeeded(output).1.contains("best plan so far")
    });
    assert!(interrupted);
    desk.run("contract dominoes.json dominoes.npz --plan plan.json --plan-only");
}

#[test]
fn bad_input_names_its_cause() {
    let desk = Desk::new();
    desk.write("cut.json", "{\"inputs\": [[0, 1],\n[1");
    desk.refuses("plan cut.json --out plan.json", &["cut.json", "line 2"]);
    desk.refuses("plan absent.json", &["absent.json"]);
    desk.refuses("plan ab,bc->ac", &["--shapes"]);
    desk.refuses("plan dominoes.json --shapes 2x2", &["--shapes"]);
    desk.refuses("plan ab,bc->ac --shapes 2x3,4x5", &["'b'", "3", "4"]);
    desk.refuses("plan ab,bc->ac --shapes 2x3,3y5", &["3y5"]);
    desk.refuses("plan dominoes.json --time -1", &["seconds"]);
    desk.refuses("plan dominoes.json --threads 0", &["threads"]);
    desk.refuses("plan dominoes.json --memory-limit lots", &["lots"]);
    desk.refuses("plan dominoes.json --time 600 --out absent/plan.json", &["absent/plan.json"]);
}

#[test]
fn a_folder_remembers_plans_from_run_to_run() {
    let desk = Desk::new();
    let plan = |flags: &str| {
        desk.run(&format!("contract dominoes.json dominoes.npz --time 0.2 --plan-cache plans {flags}"));
        let file = desk.path("plans").read_dir().unwrap().next().unwrap().unwrap();
        file.metadata().unwrap().modified().unwrap()
    };
    assert_eq!(plan("--plan-only"), plan("--out result.npy"), "a second search would write its plan again");
    assert_eq!(desk.scalar("result.npy"), crate::TILINGS);
    desk.run("plan dominoes.json --method greedy --plan-cache plans");
    assert_eq!(desk.path("plans").read_dir().unwrap().count(), 2);
    desk.refuses("plan dominoes.json --plan-cache dominoes.npz", &["cache", "dominoes.npz"]);
}
