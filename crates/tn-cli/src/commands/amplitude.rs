//! `tn amplitude`: a circuit and bit strings, to their amplitudes.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, bail};
use tn::Task;
use tn_formats::Circuit;

use crate::amplitudes::{self, Entry};
use crate::files::{Content, Files};
use crate::flags::{Run, Search};
use crate::job::{Job, Ranks};
use crate::output;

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
    let groups = groups(args)?;
    // Every string is checked before the first long run.
    let strings = |group: &[usize]| group.iter().map(|&index| &args.bits[index]).collect::<Vec<_>>();
    let contractions =
        groups.iter().map(|group| circuit.amplitude_network(&strings(group), args.search.dtype));
    let contractions = contractions.collect::<Result<Vec<_>, _>>()?;

    let files = Files::default().reads([&args.circuit]).writes("--out", args.out.as_deref(), Content::Array);
    let mut job = Job::new(&args.search, &args.run, ranks, files)?;
    let mut entries = BTreeMap::new();
    let mut plan = None;
    for (group, contraction) in groups.iter().zip(contractions) {
        let (mut network, task) = (contraction.network(job.options())?, Task::value());
        let Some(info) = job.plan_with(&mut network, &task, args.json, |network, options| {
            contraction.plan(network, options)
        })?
        else {
            continue;
        };
        let result = job.run(&mut network, &task)?.swap_remove(0).mantissa;
        drop(network);
        job.save(args.out.as_deref(), result.view())?;
        if let (Some(path), false) = (&args.out, args.json) {
            return job.print(format_args!("{} {:?} in {}", result.dtype(), result.shape(), path.display()));
        }
        for (row, &index) in group.iter().enumerate() {
            let values = result.narrow(0, row..row + 1)?;
            entries.insert(index, Entry { bits: args.bits[index].trim(), values });
        }
        plan = (groups.len() == 1).then(|| output::plan_json(&info));
    }
    if args.run.plan_only {
        return Ok(());
    }
    job.stream(|out| match args.json {
        true => amplitudes::write_json(out, entries.values(), &plan.unwrap_or_default()),
        false => entries.values().try_for_each(|entry| entry.write_lines(out)),
    })
}

/// The positions of the strings that leave the same qubits open. Each such group is one network.
fn groups(args: &Args) -> Result<Vec<Vec<usize>>> {
    let mut groups = BTreeMap::<Vec<usize>, Vec<usize>>::new();
    for (index, bits) in args.bits.iter().enumerate() {
        groups
            .entry(bits.trim().match_indices('*').map(|(qubit, _)| qubit).collect())
            .or_default()
            .push(index);
    }
    let Run { plan, save_plan, checkpoint, .. } = &args.run;
    let files =
        [("--out", &args.out), ("--plan", plan), ("--save-plan", save_plan), ("--checkpoint", checkpoint)];
    match files.iter().find(|(_, file)| file.is_some()) {
        Some((flag, _)) if groups.len() > 1 => {
            bail!("with {flag}, all bit strings must leave the same qubits open")
        }
        _ => Ok(groups.into_values().collect()),
    }
}
