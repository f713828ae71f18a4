//! `tn infer`: a graphical model and evidence, to log10 Z and marginals.

use std::path::PathBuf;

use anyhow::Result;
use tn_formats::Model;

use crate::files::Files;
use crate::flags::{Run, Search};
use crate::job::{Job, Ranks};
use crate::output;

const EXAMPLES: &str = "\
Examples:
  tn infer model.uai
  tn infer model.uai --evidence model.uai.evid --marginals --json";

/// Compute log10 Z and the marginals of a graphical model, exactly
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// A Markov or Bayesian network in the UAI format
    #[arg(value_name = "MODEL.uai")]
    model: PathBuf,
    /// Observed values: a count, then that many pairs of a variable and its value
    #[arg(long, value_name = "FILE")]
    evidence: Option<PathBuf>,
    /// Also give the distribution of every variable
    #[arg(long)]
    marginals: bool,
    /// Print the answer and the plan's figures as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    search: Search,
    #[command(flatten)]
    run: Run,
}

pub(crate) fn run(args: &Args, ranks: &Ranks) -> Result<()> {
    let model = Model::read(&args.model)?;
    let evidence = args.evidence.as_ref().map(|path| model.read_evidence(path)).transpose()?;
    if let (Some(path), Some([])) = (&args.evidence, evidence.as_deref())
        && ranks.is_first()
    {
        // An empty file is valid evidence, and also what a failed export leaves.
        crate::output::note(format_args!("note: {} observes no variable", path.display()));
    }
    let model = model.conditioned(&evidence.unwrap_or_default(), args.search.dtype)?;
    let files = Files::default().reads([&args.model]).reads(&args.evidence);
    let mut job = Job::new(&args.search, &args.run, ranks, files)?;
    let (mut network, task) = (model.network(job.options())?, model.task(args.marginals));
    let Some(info) = job.plan(&mut network, &task, args.json)? else { return Ok(()) };
    let results = job.run(&mut network, &task)?;
    let log10_z = model.log10_z(&results)?;
    let marginals =
        args.marginals.then(|| model.marginals(&results)).transpose()?.map(|answer| answer.marginals);

    let is_zero = log10_z == f64::NEG_INFINITY;
    if args.json {
        // JSON has no infinity, so the logarithm of zero becomes null.
        let mut report = output::plan_json(&info);
        (report["log10_z"], report["zero_probability"]) = (log10_z.into(), is_zero.into());
        if let Some(marginals) = marginals {
            report["marginals"] = marginals.into();
        }
        return job.print(report);
    }
    let note = if is_zero && args.run.slices.is_none() { ": the evidence has probability zero" } else { "" };
    job.print(format_args!("log10 Z = {log10_z:?}{note}"))?;
    marginals.iter().flatten().enumerate().try_for_each(|(variable, marginal)| {
        let shown = |&p: &f64| if p > 0.0 && p < 1e-4 { format!("{p:.4e}") } else { format!("{p:.8}") };
        job.print(format_args!("{variable}: {}", marginal.iter().map(shown).collect::<Vec<_>>().join(" ")))
    })
}
