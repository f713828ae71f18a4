use std::path::Path;

use tn::plan::Label;
use tn::{Network, OptimizerOptions, Task, Tensor};
use tn_formats::Checkpoint;

use crate::{assert_refused, sample};

/// Sums the squares of 1 to `last` in four slices, and returns how many were saved already, and the sum.
fn squares(path: &Path, last: f64, task: &Task<'_>) -> tn_formats::Result<(u64, f64)> {
    let x = Tensor::from(vec![1.0, 2.0, 3.0, last]);
    let (mut network, mut checkpoint) = (Network::new("i,i->", [&x, &x])?, Checkpoint::open(path)?);
    network.contract_path(&match checkpoint.plan(network.structure())? {
        Some(plan) => OptimizerOptions::new().plan(&plan),
        None => OptimizerOptions::new().slicing(vec![Label::from("i")]),
    })?;
    let mut sum = checkpoint.begin(&network, task, 0..4)?;
    let (saved, mut accumulator) = (sum.slices.len(), network.accumulator(task)?);
    accumulator.add(.., &mut sum)?;
    checkpoint.update(&sum)?;
    Ok((saved, accumulator.finish(sum)?.remove(0).into_tensor()?.item()?))
}

#[test]
fn the_first_format_still_resumes() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run");
    std::fs::copy(sample("checkpoint-1.npz"), &path).unwrap();
    assert_eq!(squares(&path, 4.0, &Task::value()).unwrap(), (2, 30.0));
    assert_eq!(squares(&path, 4.0, &Task::value()).unwrap(), (4, 30.0));
}

#[test]
fn exponents_are_saved() {
    let folder = tempfile::tempdir().unwrap();
    for saved in [0, 4] {
        assert_eq!(
            squares(&folder.path().join("run"), 2f64.powi(200), &Task::value().scaled()).unwrap(),
            (saved, 2f64.powi(400))
        );
    }
}

#[test]
fn a_checkpoint_of_other_work_is_refused_and_left_intact() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run");
    squares(&path, 4.0, &Task::value()).unwrap();
    let before = std::fs::read(&path).unwrap();
    assert_refused(squares(&path, 5.0, &Task::value()), &["run", "other operands"]);
    assert_refused(squares(&path, 4.0, &Task::value().scaled()), &["other operands"]);

    let (mut checkpoint, x) = (Checkpoint::open(&path).unwrap(), Tensor::from(vec![1.0, 2.0, 3.0, 4.0]));
    assert_refused(
        checkpoint.plan(Network::new("i,i->i", [&x, &x]).unwrap().structure()),
        &["another network"],
    );
    let mut network = Network::new("i,i->", [&x, &x]).unwrap();
    network.contract_path(&OptimizerOptions::new()).unwrap();
    assert_refused(checkpoint.begin(&network, &Task::value(), 0..1), &["another plan"]);
    network.contract_path(&OptimizerOptions::new().slicing(vec![Label::from("i")])).unwrap();
    assert_refused(checkpoint.begin(&network, &Task::value(), 1..4), &["slices 0..4"]);
    assert_eq!(std::fs::read(&path).unwrap(), before);
}

#[test]
fn no_damage_gives_a_wrong_result() {
    let folder = tempfile::tempdir().unwrap();
    let (path, whole) = (folder.path().join("run"), std::fs::read(sample("checkpoint-1.npz")).unwrap());
    let flipped = |at: usize| [&whole[..at], &[whole[at] ^ 1], &whole[at + 1..]].concat();
    for damaged in (0..whole.len()).step_by(3).flat_map(|at| [flipped(at), whole[..at].to_vec()]) {
        std::fs::write(&path, &damaged).unwrap();
        match squares(&path, 4.0, &Task::value()) {
            // An archive has fields that mean nothing here, such as dates.
            Ok(outcome) => assert_eq!((outcome, damaged.len()), ((2, 30.0), whole.len())),
            refused => {
                assert_refused(refused, &["run", "cannot resume"]);
                assert_eq!(std::fs::read(&path).unwrap(), damaged);
            }
        }
    }
}

#[test]
fn a_run_does_only_the_slices_that_the_file_lacks() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run");
    let run = |x: &Tensor| {
        let mut network = Network::new("i,i->", [x, x]).unwrap();
        let mut checkpoint = Checkpoint::open_locked(&path).unwrap();
        assert_refused(Checkpoint::open_locked(&path), &["run", "another run"]);
        let mut reports = Vec::new();
        let watch = |done, total| reports.push((done, total));
        let outputs = checkpoint.run(&mut network, &Task::value(), &OptimizerOptions::new(), watch).unwrap();
        (outputs[0].mantissa.item::<f64>().unwrap(), reports)
    };
    // The sample has two of its four slices.
    std::fs::copy(sample("checkpoint-1.npz"), &path).unwrap();
    let (sum, reports) = run(&Tensor::from(vec![1.0, 2.0, 3.0, 4.0]));
    assert!(sum == 30.0 && reports[0].0 > 2 && reports.ends_with(&[(4, 4)]), "{sum} {reports:?}");

    std::fs::remove_file(&path).unwrap();
    let long = Tensor::from(vec![2.0; 1000]);
    let (sum, reports) = run(&long);
    assert!(sum == 4000.0 && reports[0].1 >= Checkpoint::MIN_SLICES, "{sum} {reports:?}");
    assert_eq!(run(&long), (4000.0, Vec::new()));
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}
