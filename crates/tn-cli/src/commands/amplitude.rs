//! `tn amplitude`: a circuit and bit strings, to their amplitudes.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, bail};
use tn_formats::Circuit;

use crate::amplitudes::{self, Entry};
use crate::files::{Content, Files};
use crate::flags::{Run, Search};
use crate::session::{Ranks, Session, Solved};

const EXAMPLES: &str = "\
Examples:
  tn amplitude circuit.qasm 0101 1111
  tn amplitude circuit.qasm '01**' --out amplitudes.npy
  tn amplitude large.qsim $(cat strings.txt) --dtype complex64 --checkpoint run.ckpt --json

The first character is qubit 0, as in Cirq and qsim. Qiskit prints the reverse.";

/// Compute amplitudes of a quantum circuit
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// An OpenQASM 2 or qsim file
    circuit: PathBuf,
    /// Strings of 0 and 1, qubit 0 first; a * leaves its qubit open
    #[arg(required = true)]
    bits: Vec<String>,
    /// Save the amplitudes as npy or npz, with one axis for the strings and one for each open qubit
    #[arg(long, value_name = "RESULT.npy")]
    out: Option<PathBuf>,
    /// Print the amplitudes and the plan's figures as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    search: Search,
    #[command(flatten)]
    run: Run,
}

pub(crate) fn run(args: &Args, ranks: &Ranks) -> Result<()> {
    let circuit = Circuit::read(&args.circuit)?;
    // Every string is checked before the first long run.
    let jobs = circuit.amplitude_jobs(&args.bits, &args.search.job_options())?;
    let is_one_job = jobs.len() == 1;
    if !is_one_job && let Some(flag) = flag_for_one_network(args) {
        bail!("with {flag}, all bit strings must leave the same qubits open");
    }

    let files = Files::default().reads([&args.circuit]).writes("--out", args.out.as_deref(), Content::Array);
    let mut session = Session::new(&args.search, &args.run, ranks, files)?;
    let mut entries = BTreeMap::new();
    let mut only_report = None;
    for (positions, job) in jobs {
        let Some(Solved { answer: result, report }) = session.solve(&job, args.json)? else { continue };
        session.save(args.out.as_deref(), result.view())?;
        if let (Some(path), false) = (&args.out, args.json) {
            return session.print(format_args!(
                "{} {:?} in {}",
                result.dtype(),
                result.shape(),
                path.display()
            ));
        }
        for (row, index) in positions.into_iter().enumerate() {
            let values = result.narrow(0, row..row + 1)?;
            entries.insert(index, Entry { bits: args.bits[index].trim(), values });
        }
        only_report = is_one_job.then_some(report);
    }
    if args.run.plan_only {
        return Ok(());
    }
    session.stream(|out| match args.json {
        true => amplitudes::write_json(out, entries.values(), &only_report.unwrap_or_default()),
        false => entries.values().try_for_each(|entry| entry.write_lines(out)),
    })
}

/// A flag among those given that is about one network. Strings with different open qubits are several.
fn flag_for_one_network(args: &Args) -> Option<&'static str> {
    let flags = [
        ("--out", args.out.is_some()),
        ("--plan", args.run.plan.is_some()),
        ("--save-plan", args.run.save_plan.is_some()),
        ("--plot", args.run.plot.is_some()),
        ("--profile", args.run.profile),
        ("--checkpoint", args.run.checkpoint.is_some()),
    ];
    flags.into_iter().find_map(|(flag, is_given)| is_given.then_some(flag))
}
