//! `tn amplitude`: a circuit and bit strings, to their amplitudes.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, bail};
use tn::Tensor;
use tn_circuit::AmplitudeJob;

use crate::amplitudes::{self, Entry};
use crate::approximate::{self, Approximation};
use crate::circuit_flags::{BitStrings, CircuitFile};
use crate::files::{Content, Files};
use crate::flags::{Run, Search};
use crate::output;
use crate::session::{Ranks, Session, Solved};
use crate::solo::{Solo, state_vector_json};

const EXAMPLES: &str = "\
Examples:
  tn amplitude circuit.qasm 0101 1111
  tn amplitude circuit.qasm '01**' --out amplitudes.npy
  tn amplitude ansatz.qasm 0101 --values 0.4,-1.1
  tn amplitude large.qsim --strings strings.txt --dtype complex64 --checkpoint run.ckpt --json
  tn amplitude deep.qasm --strings strings.txt --mps 64

The first character is qubit 0, as in Cirq and qsim. Qiskit prints the reverse.";

/// Compute amplitudes of a quantum circuit
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    circuit: CircuitFile,
    #[command(flatten)]
    strings: BitStrings,
    /// Save the amplitudes as npy or npz, with one axis for the strings and one for each open qubit
    #[arg(short, long, alias = "output", value_name = "RESULT.npy")]
    out: Option<PathBuf>,
    /// Print the amplitudes, the method and the plan's figures as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    approximation: Approximation,
    #[command(flatten)]
    search: Search,
    #[command(flatten)]
    run: Run,
}

pub(crate) fn run(args: &Args, ranks: &Ranks) -> Result<()> {
    let circuit = args.circuit.read_state()?;
    let strings = args.strings.read(&circuit)?;
    let files = Files::default().reads([&args.circuit.path]).reads(args.strings.file());
    let files = files.writes("--out", args.out.as_deref(), Content::Array);
    if let Some(mps) = args.approximation.options(&args.search)? {
        let Some(solo) = Solo::new("--mps", &args.search, &args.run, ranks, files)? else { return Ok(()) };
        return approximate::amplitudes(&solo, &circuit, &strings, &mps, args.out.as_deref(), args.json);
    }

    // Every string is checked before the first long run.
    let jobs = circuit.amplitude_jobs(&strings, &args.search.job_options())?;
    let is_one_job = jobs.len() == 1;
    if !is_one_job && let Some(flag) = flag_for_one_network(args) {
        bail!("with {flag}, all bit strings must leave the same qubits open: run each pattern of * apart");
    }
    let mut solo = Solo::of(Session::new(&args.search, &args.run, ranks, files)?, &args.search)?;
    let mut entries = BTreeMap::new();
    let mut only_report = None;
    for (positions, job) in jobs {
        let Some(Solved { answer: result, report }) = solve(args, &job, &mut solo, ranks)? else { continue };
        solo.session.save(args.out.as_deref(), result.view())?;
        if let (Some(path), false) = (&args.out, args.json) {
            return solo.session.print(output::saved(&result, path));
        }
        for (row, index) in positions.into_iter().enumerate() {
            let values = result.narrow(0, row..row + 1)?;
            entries.insert(index, Entry { bits: &strings[index], values });
        }
        only_report = is_one_job.then_some(report);
    }
    if args.run.plan_only {
        if args.out.is_some() {
            output::note(
                "note: --plan-only runs nothing, so --out is not written; --save-plan saves the plan",
            );
        }
        return Ok(());
    }
    solo.session.stream(|out| match args.json {
        true => amplitudes::write_json(out, entries.values(), &only_report.unwrap_or_default()),
        false => entries.values().try_for_each(|entry| entry.write_lines(out)),
    })
}

/// Answers one job in the fastest way that the flags allow. Returns `None` if the user asked only for its plan.
fn solve(
    args: &Args,
    job: &AmplitudeJob,
    solo: &mut Solo<'_>,
    ranks: &Ranks,
) -> Result<Option<Solved<Tensor>>> {
    // A choice depends on the device and its memory, but all workers and every resumed run must have the same network.
    let may_choose = ranks.count() == 1 && !args.run.has_several_devices() && args.run.checkpoint.is_none();
    let plan = args.run.plan.as_ref().map(tn_formats::read_text).transpose()?;
    let mut ordered = None;
    if may_choose
        && args.run.flag_for_a_plan().is_none()
        && solo.run(|options| Ok(job.allows_state_vector(options)?))?
    {
        if let Some(plan) = solo.run(|options| Ok(job.state_vector_plan(options)?))? {
            let answer = solo.run(|options| job.run_on_state_vector(options))?;
            return Ok(Some(Solved { answer, report: state_vector_json(&plan) }));
        }
    } else if may_choose || plan.is_some() {
        ordered = solo.run(|options| {
            let mut optimizer = options.optimizer_options().clone();
            optimizer.path = plan.map_or(optimizer.path, tn::plan::Path::Json);
            Ok(job.in_time_order(&options.clone().optimizer(optimizer))?)
        })?;
    }
    let mut solved = solo.session.solve(ordered.as_ref().unwrap_or(job), args.json)?;
    if let Some(Solved { report, .. }) = &mut solved {
        report["method"] = if ordered.is_some() { "state_vector" } else { "contraction" }.into();
    }
    Ok(solved)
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
