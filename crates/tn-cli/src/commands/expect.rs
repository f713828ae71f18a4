//! `tn expect`: a circuit and a Pauli string, to its expectation value.

use std::path::PathBuf;

use anyhow::Result;
use tn::{Complex64, DType, Task};
use tn_formats::Circuit;

use crate::files::Files;
use crate::flags::{Run, Search};
use crate::job::{Job, Ranks};
use crate::output;

const EXAMPLES: &str = "\
Examples:
  tn expect circuit.qasm ZZII
  tn expect circuit.qsim XIYZ --json

The first character is qubit 0, as in Cirq and qsim. Qiskit prints the reverse.";

/// Compute the expectation value of a Pauli string after a quantum circuit
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// An OpenQASM 2 or qsim file
    circuit: PathBuf,
    /// One of I, X, Y and Z for each qubit, qubit 0 first
    paulis: String,
    /// Print the value and the plan's figures as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    search: Search,
    #[command(flatten)]
    run: Run,
}

pub(crate) fn run(args: &Args, ranks: &Ranks) -> Result<()> {
    let contraction = Circuit::read(&args.circuit)?.expectation_network(&args.paulis, args.search.dtype)?;
    let mut job = Job::new(&args.search, &args.run, ranks, Files::default().reads([&args.circuit]))?;
    let (mut network, task) = (contraction.network(job.options())?, Task::value());
    let Some(info) = job.plan(&mut network, &task, args.json)? else { return Ok(()) };
    let result = job.run(&mut network, &task)?.swap_remove(0).mantissa;
    // Adding 0 turns -0 into 0.
    let value = result.cast(DType::C128)?.item::<Complex64>()?.re + 0.0;
    if !args.json {
        return job.print(format_args!("{value:?}"));
    }
    let mut report = output::plan_json(&info);
    report["value"] = value.into();
    job.print(report)
}
