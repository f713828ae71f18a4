//! The program under Open MPI's `mpirun`, on this machine.

use std::process::{Command, Stdio};

use crate::resume::resumed;
use crate::{Desk, TILINGS, succeeded};

impl Desk {
    /// `mpirun` with a group of ranks for each (count, words) pair.
    fn mpirun(&self, groups: &[(usize, &str)]) -> Command {
        let mut command = Command::new("mpirun");
        command.args(["--oversubscribe", "--timeout", "120"]).current_dir(self.0.path());
        command.envs([
            ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
            ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
            ("OMPI_MCA_btl", "self,vader"),
        ]);
        for (at, (count, words)) in groups.iter().enumerate() {
            command
                .args((at > 0).then_some(":"))
                .args(["-n", &count.to_string(), env!("CARGO_BIN_EXE_tn")])
                .args(words.split_whitespace());
        }
        command
    }

    fn json_on_three(&self, words: &str) -> serde_json::Value {
        let (out, _) = succeeded(self.mpirun(&[(3, &format!("{words} --json"))]).output().unwrap());
        serde_json::from_str(&out).unwrap()
    }
}

#[test]
fn three_ranks_give_one_ranks_result_once() {
    let desk = Desk::new();
    let report =
        desk.json_on_three("contract dominoes.json dominoes.npz --samples 1 --threads 1 --out result.npy");
    assert!(report["num_slices"].as_u64().unwrap() >= 3);
    assert_eq!(desk.scalar("result.npy"), TILINGS);

    std::fs::copy(concat!(env!("CARGO_MANIFEST_DIR"), "/../../samples/ising.uai"), desk.path("ising.uai"))
        .unwrap();
    let words = "infer ising.uai --marginals --samples 1";
    let (three, one) = (desk.json_on_three(words), desk.json(words));
    for place in ["/log10_z", "/marginals/4/1"] {
        assert!(
            (three.pointer(place).unwrap().as_f64().unwrap() - one.pointer(place).unwrap().as_f64().unwrap())
                .abs()
                < 1e-12
        );
    }
}

#[test]
fn ranks_join_their_sums_in_the_semiring() {
    let words = format!("{} --samples 1 --threads 1 --semiring max-plus", crate::semirings::TRIANGLE);
    assert_eq!(crate::semirings::desk().json_on_three(&words)["value"], 189.0);
}

#[test]
fn ranks_adopt_the_best_of_their_plans() {
    let desk = Desk::new();
    let words = "plan dominoes.json --method random-greedy --samples 1 --no-slicing";
    let own = (0..3u64)
        .map(|rank| desk.json(&format!("{words} --seed {}", rank << 32))["log2_cost"].as_f64().unwrap());
    assert_eq!(desk.json_on_three(words)["log2_cost"], own.fold(f64::INFINITY, f64::min));
}

#[test]
fn an_error_on_any_rank_ends_the_job_with_its_message() {
    let desk = Desk::new();
    let (good, bad) =
        ("contract dominoes.json dominoes.npz --samples 1", "contract dominoes.json absent.npz --samples 1");
    for groups in [[(2, good), (1, bad)], [(1, bad), (2, good)]] {
        let output = desk.mpirun(&groups).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(String::from_utf8(output.stderr).unwrap().contains("tn: absent.npz"));
    }
}

#[test]
fn ranks_with_different_operands_are_refused() {
    let desk = Desk::new();
    let output = desk
        .mpirun(&[
            (1, "contract dominoes.json dominoes.npz --samples 1"),
            (1, "contract dominoes.json --random --samples 1"),
        ])
        .output()
        .unwrap();
    assert!(!output.status.success() && String::from_utf8(output.stderr).unwrap().contains("other operands"));
}

#[test]
fn a_checkpoint_resumes_on_another_number_of_ranks() {
    let desk = Desk::new();
    let words = desk.long_run(4.0);
    let resuming = format!("{words} --checkpoint run.ckpt --out resumed.npy");
    let mut job = desk.mpirun(&[(3, &resuming)]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let plan_alone = desk.await_save(&mut job, &[]);
    let partial = desk.await_save(&mut job, &plan_alone);
    // The job runs to its end, and the checkpoint goes back to what a kill would have left.
    assert!(job.wait().unwrap().success());
    let unbroken = desk.load("resumed.npy").to_vec::<f64>().unwrap();
    std::fs::write(desk.path("run.ckpt"), partial).unwrap();

    let (_, stderr) = succeeded(desk.mpirun(&[(2, &resuming)]).output().unwrap());
    assert!(resumed(&stderr) > 0, "{stderr}");
    for (found, expected) in desk.load("resumed.npy").to_vec::<f64>().unwrap().iter().zip(unbroken) {
        assert!((found - expected).abs() < 1e-10, "{found}, not {expected}");
    }
}

#[test]
fn a_job_that_is_not_shared_out_prints_once() {
    let desk = Desk::with_circuits();
    for words in ["sample teleport.qasm --shots 50", "expect pair.qasm ZZI --values 1,2 --gradient"] {
        assert_eq!(desk.json_on_three(words), desk.json(words));
    }
}
