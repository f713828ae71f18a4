//! A panic on one rank ends the job. The test starts its own program as the ranks, under Open MPI's `mpirun`.

use std::env;
use std::process::Command;

use tn::plan::Label;
use tn::{Error, Network, OptimizerOptions, PartialSum, Task, Tensor};
use tn_mpi::Cluster;

const TEST_NAME: &str = "a_panic_on_any_rank_ends_the_job";
/// Tells the ranks which of them is to panic.
const PANICKING_RANK: &str = "TN_TEST_PANICKING_RANK";

/// Rank 0 panics while it deals out slices, and any other before it asks for one.
fn work_and_panic(cluster: &Cluster, panicking: usize) -> tn::Result<PartialSum> {
    let x = Tensor::from(vec![1.0; 64]);
    let mut network = Network::new("i,i->", [&x, &x])?;
    network.contract_path(&OptimizerOptions::new().slicing(vec![Label::from("i")]))?;
    assert!(cluster.rank() == 0 || cluster.rank() != panicking, "a planted fault");
    let mut accumulator = network.accumulator(&Task::value())?;
    cluster.resume(&mut accumulator, 0..64, PartialSum::default(), None, |_, _| {
        assert!(panicking != 0, "a planted fault");
        Ok::<_, Error>(())
    })
}

#[test]
fn a_panic_on_any_rank_ends_the_job() {
    if let Ok(panicking) = env::var(PANICKING_RANK) {
        work_and_panic(&Cluster::join().unwrap(), panicking.parse().unwrap()).unwrap();
        return;
    }
    for panicking in ["0", "2"] {
        let output = Command::new("mpirun")
            .args([
                "--allow-run-as-root",
                "--oversubscribe",
                "--timeout",
                "60",
                "--mca",
                "btl",
                "self,vader",
                "-n",
                "3",
            ])
            .arg(env::current_exe().unwrap())
            .args(["--exact", TEST_NAME, "--nocapture"])
            .env(PANICKING_RANK, panicking)
            .output()
            .unwrap();
        // A job that runs into the timeout ends with another status.
        let log = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(1) && log.contains("a planted fault"),
            "{}: {log}",
            output.status
        );
    }
}
