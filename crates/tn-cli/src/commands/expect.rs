//! `tn expect`: a circuit and a Pauli string, to its expectation value.

use std::path::PathBuf;

use anyhow::Result;
use tn_formats::Circuit;

use crate::files::Files;
use crate::flags::{Run, Search};
use crate::session::{Ranks, Session, Solved};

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
    let job = Circuit::read(&args.circuit)?.expectation_job(&args.paulis, &args.search.job_options())?;
    let mut session = Session::new(&args.search, &args.run, ranks, Files::default().reads([&args.circuit]))?;
    let Some(Solved { answer, mut report }) = session.solve(&job, args.json)? else { return Ok(()) };
    // Adding 0 turns -0 into 0.
    let value = answer + 0.0;
    if !args.json {
        return session.print(format_args!("{value:?}"));
    }
    report["value"] = value.into();
    session.print(report)
}
